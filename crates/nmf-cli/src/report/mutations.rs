//! The figures of mutational signatures: 96-channel bars, and stacked exposures.

use maud::html;
use nmfkit::channels::{CHANNEL_COUNT, Channel, SUBSTITUTIONS};
use nmfkit::find_largest;
use nmfkit::nalgebra::{DMatrix, DVectorView};

use super::heat_maps::sort_samples;
use super::{Report, format_number, format_percent, truncate};

/// The plot area of both figures, in SVG units.
const LEFT: f64 = 60.0;
const WIDTH: f64 = 912.0;
const BAR_HEIGHT: f64 = 110.0;
const STACK_HEIGHT: f64 = 260.0;
const MAX_STACKS: usize = 150;
/// Paul Tol's muted and light colors. The last is for all smaller components together.
const COLORS: [&str; 14] = [
    "#332288", "#88ccee", "#117733", "#ddcc77", "#cc6677", "#44aa99", "#882255", "#999933",
    "#aa4499", "#ee8866", "#0077bb", "#ffaabb", "#000000", "#dddddd",
];

impl Report {
    /// A bar for each of the sorted `channels`, with its fraction of `values`.
    pub(crate) fn add_channel_bars(
        &mut self,
        title: &str,
        channels: &[(Channel, usize)],
        values: DVectorView<'_, f64>,
    ) {
        let (max, step) = (values.max().max(f64::MIN_POSITIVE), WIDTH / CHANNEL_COUNT as f64);
        let (top, band_width) = (30.0, WIDTH / SUBSTITUTIONS.len() as f64);
        let bottom = top + BAR_HEIGHT;
        let figure = html! { figure.wide {
            figcaption { strong { (truncate(title)) } }
            svg viewBox={ "0 0 " (LEFT + WIDTH) " " (bottom + 28.0) } font-size="13" {
                @for (index, (name, color)) in SUBSTITUTIONS.into_iter().enumerate() {
                    @let x = LEFT + band_width * index as f64;
                    text x=(x + band_width / 2.0) y="13" text-anchor="middle" { (name) }
                    rect x=(x + 1.0) y="17" width=(band_width - 2.0) height="7" fill=(color) {}
                }
                (render_axis(top, bottom, &format_percent(max / values.sum().max(max))))
                @for (position, &(channel, index)) in channels.iter().enumerate() {
                    @let (x, height) = (LEFT + step * position as f64, (BAR_HEIGHT * values[index] / max).round());
                    rect x=(x + 1.5) y=(bottom - height) width=(step - 3.0) height=(height)
                        fill=(SUBSTITUTIONS[channel.substitution()].1) { title { (channel.to_string()) } }
                    text transform={ "translate(" (x + step - 2.0) " " (bottom + 24.0) ")rotate(-90)" }
                        font-size="9" font-family="monospace" { (channel.context()) }
                }
            }
        } };
        self.add_figures(None, [figure]);
    }

    /// A stack for each sample, of its fractions of the rows of `exposures`.
    pub(crate) fn add_stacked_exposures(
        &mut self,
        names: &[String],
        sample_names: &dyn Fn(usize) -> String,
        exposures: &DMatrix<f64>,
    ) {
        let samples =
            sort_samples(exposures.ncols(), &|sample| exposures.column(sample).into(), MAX_STACKS);
        let mut fractions = exposures.select_columns(&samples);
        fractions
            .column_iter_mut()
            .for_each(|mut sample| sample /= sample.sum().max(f64::MIN_POSITIVE));
        let mut shown = find_largest(fractions.column_sum().iter().copied(), COLORS.len() - 1);
        shown.sort_unstable();
        let has_others = fractions.row_iter().filter(|row| row.sum() > 0.0).count() > shown.len();
        let (step, top, other_color) =
            (WIDTH / samples.len() as f64, 10.0, COLORS[COLORS.len() - 1]);
        let round = |value: f64| (100.0 * value).round() / 100.0;
        let render_stack = |column: usize| {
            let (x, mut y) = (round(LEFT + step * column as f64), top + STACK_HEIGHT);
            let (width, total) = (round(0.9 * step), exposures.column(samples[column]).sum());
            let mut segments = Vec::new();
            for (&k, color) in
                shown.iter().zip(COLORS).filter(|&(&k, _)| fractions[(k, column)] > 0.0)
            {
                let height = STACK_HEIGHT * fractions[(k, column)];
                y -= height;
                segments.push((round(y), round(height), color));
            }
            html! { g {
                title { (truncate(&sample_names(samples[column]))) ": " (format_number(total)) }
                @if has_others && total > 0.0 {
                    rect x=(x) y=(top) width=(width) height=(STACK_HEIGHT) fill=(other_color) {}
                }
                @for (y, height, color) in segments {
                    rect x=(x) y=(y) width=(width) height=(height) fill=(color) {}
                }
            } }
        };
        let legend = shown.iter().map(|&k| names[k].as_str()).zip(COLORS);
        let figure = html! { figure.wide {
            svg viewBox={ "0 0 " (LEFT + WIDTH) " " (STACK_HEIGHT + 2.0 * top) } font-size="13" {
                (render_axis(top, top + STACK_HEIGHT, "100%"))
                @for column in 0..samples.len() { (render_stack(column)) }
            }
            ul.legend { @for (name, color) in legend.chain(has_others.then_some(("others", other_color))) {
                li style={ "border-color: " (color) } { (truncate(name)) }
            } }
            figcaption.caption {
                (samples.len()) " of " (exposures.ncols()) " samples, grouped by their largest "
                "component. Point at a bar for its sample and total."
            }
        } };
        self.add_figures(None, [figure]);
    }
}

/// A vertical axis from 0 to `top_label`, and the baseline.
fn render_axis(top: f64, bottom: f64, top_label: &str) -> maud::Html {
    html! {
        path d={ "M" (LEFT - 1.0) " " (top) "V" (bottom) "h" (WIDTH) } fill="none" stroke="#999" {}
        @for (y, label) in [(top, top_label), (bottom, "0")] {
            text x=(LEFT - 6.0) y=(y + 4.0) text-anchor="end" { (label) }
        }
    }
}
