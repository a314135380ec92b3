//! Color maps of a scene, each with its color bar or legend.

use base64::prelude::{BASE64_STANDARD, Engine};
use maud::{Html, html};
use nmf_io::Grid;
use nmf_io::figure::{ImageGrid, Levels, get_series_color};
use nmfkit::compute_quantile;

use super::images::subsample;
use super::{Report, format_number, truncate};
use crate::error::Result;

type Color = [u8; 3];

/// Nine evenly spaced colors of viridis (van der Walt and Smith, CC0).
const VIRIDIS: [Color; 9] = [
    [68, 1, 84],
    [71, 45, 123],
    [59, 82, 139],
    [44, 114, 142],
    [33, 145, 140],
    [40, 174, 128],
    [94, 201, 98],
    [173, 220, 48],
    [253, 231, 37],
];
/// More levels look the same, and compress worse.
const LEVEL_COUNT: f64 = 64.0;
const NO_DATA_COLOR: Color = [225; 3];
/// The quantile that a scale without a natural limit ends at.
const TOP_QUANTILE: f64 = 0.99;
/// The pixels on the longer side of a map, two of which fit across the page...
const MAX_SIDE: usize = 480;
/// ...and in a whole group of maps, which keeps it under about 2 MB.
const MAX_GROUP_PIXELS: usize = 4 * MAX_SIDE * MAX_SIDE;

/// Enough of an image's values to draw it.
pub(crate) struct Map {
    grid: Grid,
    values: Vec<f64>,
}

impl Map {
    /// One of `group_size` maps, whose value at each pixel comes from `get_value`.
    pub(crate) fn new(grid: Grid, group_size: usize, get_value: impl Fn(usize) -> f64) -> Self {
        let side = (MAX_GROUP_PIXELS / group_size).isqrt().min(MAX_SIDE);
        let step = grid.height.max(grid.width).div_ceil(side);
        let (grid, values) = subsample(grid, step, get_value);
        Self { grid, values }
    }

    /// A high quantile of the finite values, or one if that is not positive.
    pub(crate) fn find_top(&self) -> f64 {
        Some(self.compute_quantile(TOP_QUANTILE)).filter(|&top| top > 0.0).unwrap_or(1.0)
    }

    fn compute_quantile(&self, fraction: f64) -> f64 {
        let mut finite: Vec<_> = self.values.iter().copied().filter(|x| x.is_finite()).collect();
        compute_quantile(&mut finite, fraction)
    }

    /// The image, with the color of each index into `values`, above `caption` and `key`.
    fn render(&self, caption: &str, key: Html, get_color: impl Fn(usize) -> Color) -> Result<Html> {
        let get_pixel =
            |j: usize| if self.values[j].is_nan() { NO_DATA_COLOR } else { get_color(j) };
        let tile: Vec<u8> = (0..self.values.len()).flat_map(get_pixel).collect();
        let Grid { height, width, .. } = self.grid;
        let image = ImageGrid::new(width, height, Levels::EIGHT_BIT).tile_side(height.max(width));
        let png = BASE64_STANDARD.encode(image.borderless().row("", [tile]).to_png()?);
        let caption = truncate(caption);
        Ok(html! { figure {
            figcaption { (caption) }
            img alt=(caption) src={ "data:image/png;base64," (png) };
            (key)
        } })
    }

    /// The values from zero to `top`, with a color bar.
    pub(crate) fn draw_scale(&self, caption: &str, top: f64) -> Result<Html> {
        let get_color = |j: usize| {
            let level = (LEVEL_COUNT * (self.values[j] / top).clamp(0.0, 1.0)).round();
            let position = level / LEVEL_COUNT * (VIRIDIS.len() - 1) as f64;
            let [low, high] =
                [position.floor(), position.ceil()].map(|stop| VIRIDIS[stop as usize]);
            std::array::from_fn(|channel| {
                let [low, high] = [low[channel], high[channel]].map(f64::from);
                (low + position.fract() * (high - low)).round() as u8
            })
        };
        let stops = VIRIDIS.map(format_color).join(", ");
        let bar = html! { ol.color-bar style={ "background-image: linear-gradient(to right, " (stops) ")" } {
            @for fraction in [0.0, 0.5, 1.0] { li { (format_number(fraction * top)) } }
        } };
        self.render(caption, bar, get_color)
    }

    /// Values that are indices into `names`, in the colors of a chart's lines, with a legend.
    pub(crate) fn draw_classes(&self, caption: &str, names: &[String]) -> Result<Html> {
        let legend = html! { ul.legend { @for (index, name) in names.iter().enumerate() {
            li style={ "border-color: " (format_color(get_class_color(index))) } { (truncate(name)) }
        } } };
        self.render(caption, legend, |j| get_class_color(self.values[j] as usize))
    }

    /// Three maps as red, green and blue, each stretched over its own range.
    pub(crate) fn draw_composite(caption: &str, channels: &[Self; 3]) -> Result<Html> {
        let ranges = channels.each_ref().map(|map| {
            [1.0 - TOP_QUANTILE, TOP_QUANTILE].map(|fraction| map.compute_quantile(fraction))
        });
        channels[0].render(caption, html! {}, |j| {
            std::array::from_fn(|channel| {
                let [low, high] = ranges[channel];
                let fraction = ((channels[channel].values[j] - low) / (high - low)).clamp(0.0, 1.0);
                // The square root approximates a display's gamma.
                (255.0 * (LEVEL_COUNT * fraction.sqrt()).round() / LEVEL_COUNT) as u8
            })
        })
    }
}

/// A chart's colors repeat, so each later cycle is darker.
fn get_class_color(index: usize) -> Color {
    let (color, cycle) = get_series_color(index);
    color.map(|channel| (f64::from(channel) * 0.6f64.powi(cycle as i32)) as u8)
}

fn format_color([red, green, blue]: Color) -> String {
    format!("#{red:02x}{green:02x}{blue:02x}")
}

impl Report {
    /// Maps from [`Map`], two across.
    pub(crate) fn add_maps(&mut self, maps: impl IntoIterator<Item = Result<Html>>) -> Result<()> {
        self.add_figures(Some("maps"), maps.into_iter().collect::<Result<Vec<_>>>()?);
        Ok(())
    }
}

/// Breaks a line where `points` skip some positions, as a spectrum does at removed bands.
pub(crate) fn insert_gaps(points: Vec<(f64, f64)>) -> Vec<(f64, f64)> {
    /// A step of this multiple of both its neighbors is a gap.
    const MIN_GAP_RATIO: f64 = 2.5;
    let get_step =
        |index: usize| Some((points.get(index.checked_add(1)?)?.0 - points[index].0).abs());
    let extend_point = |(index, &point): (usize, &(f64, f64))| {
        let neighbors = get_step(index.wrapping_sub(1)).zip(get_step(index + 1));
        let is_gap =
            neighbors.is_some_and(|(a, b)| get_step(index) > Some(MIN_GAP_RATIO * a.max(b)));
        std::iter::once(point).chain(is_gap.then_some((point.0, f64::NAN)))
    };
    points.iter().enumerate().flat_map(extend_point).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_isolated_long_step_is_a_gap() {
        let find_gaps = |positions: &[f64]| -> Vec<f64> {
            let points = insert_gaps(positions.iter().map(|&x| (x, 1.0)).collect());
            points.into_iter().filter(|point| point.1.is_nan()).map(|point| point.0).collect()
        };
        assert_eq!(find_gaps(&[1.0, 2.0, 3.0, 9.0, 10.0]), [3.0]);
        assert_eq!(find_gaps(&[1.0, 10.0, 100.0, 1000.0]), [0.0; 0]);
    }
}
