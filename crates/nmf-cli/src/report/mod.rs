//! `report.html`: one file with no scripts and no links, built from templates that escape all text.

pub(crate) mod charts;
mod heat_maps;
pub(crate) mod images;
mod mutations;
pub(crate) mod scene;

use base64::prelude::{BASE64_STANDARD, Engine};
use maud::{DOCTYPE, Html, html};
use nmf_io::figure::{ImageGrid, LineChart};

use crate::error::Result;

const STYLE: Html = Html::from_already_escaped_const(include_str!("style.css"));
const CONTENT_SECURITY_POLICY: &str =
    "default-src 'none'; img-src data:; style-src 'unsafe-inline'";
/// Figures are omitted beyond this size, which keeps the whole report under 5 MB.
const MAX_FIGURE_BYTES: usize = 4_000_000;
/// Text from a file is truncated to this size.
const MAX_TEXT_BYTES: usize = 1000;
/// Tables show this many rows. The files beside the report have the rest.
const MAX_ROWS: usize = 200;

#[derive(Default)]
pub(crate) struct Report {
    title: String,
    inputs: Vec<Html>,
    body: Vec<Html>,
    figure_bytes: usize,
    omitted_count: usize,
}

impl Report {
    pub(crate) fn new(title: String) -> Self {
        Self { title, ..Self::default() }
    }

    pub(crate) fn add_input(&mut self, description: &str, notes: &[String]) {
        self.inputs.push(html! { p { (truncate(description)) } (render_list("account", notes)) });
    }

    pub(crate) fn add_section(&mut self, title: &str, caption: &str) -> &mut Self {
        self.body.push(html! { h2 { (title) } p.caption { (caption) } });
        self
    }

    pub(crate) fn add_chart(&mut self, chart: &LineChart) -> Result<()> {
        self.add_figures(
            None,
            [html! { figure { (Html::from_already_escaped(chart.to_svg()?)) } }],
        );
        Ok(())
    }

    /// Images side by side, each above its caption.
    pub(crate) fn add_images(
        &mut self,
        images: impl IntoIterator<Item = (String, ImageGrid)>,
    ) -> Result<()> {
        let render = |(caption, image): (String, ImageGrid)| {
            let (caption, png) = (truncate(&caption), BASE64_STANDARD.encode(image.to_png()?));
            Ok(html! {
                figure { img alt=(caption) src={ "data:image/png;base64," (png) }; figcaption { (caption) } }
            })
        };
        self.add_figures(
            Some("tiles"),
            images.into_iter().map(render).collect::<Result<Vec<_>>>()?,
        );
        Ok(())
    }

    /// Bar charts side by side. Each is a title, and labels with their weights.
    pub(crate) fn add_bar_charts(&mut self, charts: Vec<(String, Vec<(String, f64)>)>) {
        let render = |(title, bars): (String, Vec<(String, f64)>)| {
            let max_weight = bars.iter().fold(0.0, |max, (_, weight)| weight.max(max));
            html! { figure {
                figcaption { (title) }
                ol.bars { @for (label, weight) in bars {
                    @let percent = (100.0 * weight / max_weight).round();
                    li style={ "background-size: " (percent) "% 100%" } { (truncate(&label)) }
                } }
            } }
        };
        self.add_figures(Some("tiles"), charts.into_iter().map(render));
    }

    pub(crate) fn add_table(
        &mut self,
        header: &[&str],
        rows: impl ExactSizeIterator<Item = Vec<String>>,
    ) {
        let extra_count = rows.len().saturating_sub(MAX_ROWS);
        let table = html! {
            table {
                tr { @for name in header { th { (name) } } }
                @for row in rows.take(MAX_ROWS) { tr { @for cell in row { td { (truncate(&cell)) } } } }
            }
            @if extra_count > 0 { p { "There are " (extra_count) " more rows." } }
        };
        self.add_figures(None, [table]);
    }

    /// Adds those of `figures` that fit within `MAX_FIGURE_BYTES`.
    fn add_figures(&mut self, class: Option<&str>, figures: impl IntoIterator<Item = Html>) {
        let kept = figures.into_iter().filter(|figure| {
            let total_bytes = self.figure_bytes + figure.clone().into_string().len();
            match total_bytes <= MAX_FIGURE_BYTES {
                true => self.figure_bytes = total_bytes,
                false => self.omitted_count += 1,
            }
            total_bytes <= MAX_FIGURE_BYTES
        });
        self.body.push(html! { div class=[class] { @for figure in kept { (figure) } } });
    }

    pub(crate) fn to_html(&self, result: &str, notes: &[String], command: &str) -> String {
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    meta http-equiv="Content-Security-Policy" content=(CONTENT_SECURITY_POLICY);
                    title { (self.title) }
                    style { (STYLE) }
                }
                body {
                    h1 { (self.title) }
                    p.result { (truncate(result)) }
                    (render_list("notes", notes))
                    @for part in &self.body { (part) }
                    h2 { "Command and inputs" }
                    pre { (truncate(command)) }
                    @for part in &self.inputs { (part) }
                    footer {
                        "Made by nmfkit " (env!("CARGO_PKG_VERSION")) "."
                        @if self.omitted_count > 0 {
                            " " (self.omitted_count) " figures were omitted to limit the file's size."
                        }
                    }
                }
            }
        };
        page.into_string()
    }
}

fn render_list(class: &str, items: &[String]) -> Html {
    html! {
        @if !items.is_empty() {
            ul class=(class) { @for item in items.iter().take(MAX_ROWS) { li { (truncate(item)) } } }
        }
    }
}

fn truncate(text: &str) -> String {
    let end = text.floor_char_boundary(MAX_TEXT_BYTES);
    text[..end].to_owned() + if end < text.len() { "…" } else { "" }
}

/// A fraction as a percentage with three significant digits.
pub(crate) fn format_percent(fraction: f64) -> String {
    format!("{}%", format_number(100.0 * fraction))
}

/// A number with three significant digits.
pub(crate) fn format_number(value: f64) -> String {
    match value.abs().log10().floor() {
        _ if value == 0.0 => "0".to_owned(),
        magnitude @ -3.0..6.0 => format!("{value:.*}", (2.0 - magnitude).max(0.0) as usize),
        _ => format!("{value:.2e}"),
    }
}
