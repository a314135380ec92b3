//! Line charts, as SVG.

use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::axis::{Axis, Scale};
use super::error::FigureError;

/// plotters rounds to whole units, so the chart is drawn large and shown at half this size.
const PLOT_SIZE: (u32, u32) = (1240, 800);
const FONT: &str = "sans-serif";
const TEXT_SIZE: i32 = 32;
const LINE_WIDTH: u32 = 4;
const MARKER_RADIUS: i32 = 7;
/// Beyond this many points, markers would hide the line.
const MAX_MARKED_POINTS: usize = 30;
const LEGEND_TOP: i32 = 100;
const LEGEND_ROW: i32 = 44;
const LEGEND_KEY: i32 = 72;
const MAX_LEGEND_NAME_LENGTH: usize = 40;
/// Okabe and Ito's colors, which color-blind readers can tell apart, without the faint yellow.
const PALETTE: [RGBColor; 7] = [
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(230, 159, 0),
    RGBColor(86, 180, 233),
    RGBColor(0, 0, 0),
];

type Canvas<'a> = DrawingArea<SVGBackend<'a>, Shift>;
type DrawResult = Result<(), DrawingAreaErrorKind<std::io::Error>>;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Stroke {
    Solid,
    Dashed,
    None,
}

/// The red, green and blue of series number `index`, and how often the palette has repeated by then.
pub fn get_series_color(index: usize) -> ([u8; 3], usize) {
    let RGBColor(red, green, blue) = PALETTE[index % PALETTE.len()];
    ([red, green, blue], index / PALETTE.len())
}

/// One named sequence of (x, y) points.
///
/// A point that the axes cannot show (NaN, infinity, or zero on a log axis) leaves a gap.
#[derive(Clone, Debug)]
pub struct Series {
    name: String,
    points: Vec<(f64, f64)>,
    stroke: Stroke,
    color: Option<usize>,
}

impl Series {
    /// A solid line, with markers if its points are few. An empty name stays out of the legend.
    pub fn new(name: impl Into<String>, points: impl IntoIterator<Item = (f64, f64)>) -> Self {
        let points = points.into_iter().collect();
        Self { name: name.into(), points, stroke: Stroke::Solid, color: None }
    }

    /// Draws dashes and no markers, as suits a bound or a reference.
    #[must_use]
    pub fn dashed(self) -> Self {
        Self { stroke: Stroke::Dashed, ..self }
    }

    /// Draws markers and no line.
    #[must_use]
    pub fn scatter(self) -> Self {
        Self { stroke: Stroke::None, ..self }
    }

    /// Takes the color that the chart's series number `index` gets by default, to pair the two.
    #[must_use]
    pub fn color(self, index: usize) -> Self {
        Self { color: Some(index), ..self }
    }

    fn resolve_style(&self, position: usize) -> SeriesStyle {
        let index = self.color.unwrap_or(position);
        // Dashes distinguish the second cycle of the palette from the first.
        let is_second_cycle = self.stroke == Stroke::Solid && (index / PALETTE.len()) % 2 == 1;
        let has_markers = match self.stroke {
            Stroke::Solid => self.points.len() <= MAX_MARKED_POINTS,
            Stroke::Dashed => false,
            Stroke::None => true,
        };
        SeriesStyle {
            index,
            has_markers,
            stroke: if is_second_cycle { Stroke::Dashed } else { self.stroke },
        }
    }
}

/// The style of a series, in the plot and in the legend.
struct SeriesStyle {
    index: usize,
    stroke: Stroke,
    has_markers: bool,
}

impl SeriesStyle {
    fn color(&self) -> RGBColor {
        PALETTE[self.index % PALETTE.len()]
    }

    fn draw_line(&self, canvas: &Canvas, path: Vec<(i32, i32)>) -> DrawResult {
        let style = self.color().stroke_width(LINE_WIDTH);
        match self.stroke {
            Stroke::Solid => canvas.draw(&PathElement::new(path, style)),
            Stroke::Dashed => {
                canvas.draw(&plotters::element::DashedPathElement::new(path, 16, 10, style))
            }
            Stroke::None => Ok(()),
        }
    }

    fn draw_marker(&self, canvas: &Canvas, (x, y): (i32, i32)) -> DrawResult {
        let (r, style) = (MARKER_RADIUS, self.color().filled());
        match self.index % 3 {
            0 => canvas.draw(&Circle::new((x, y), r, style)),
            1 => canvas.draw(&Rectangle::new([(x - r, y - r), (x + r, y + r)], style)),
            _ => canvas.draw(&TriangleMarker::new((x, y), r + r / 2, style)),
        }
    }
}

/// A chart of one or more [`Series`], with its legend beside it.
///
/// ```
/// use nmf_io::figure::{LineChart, Series};
///
/// let svg = LineChart::new("Convergence", "Iteration", "Relative error")
///     .log_y()
///     .line("HALS", [(1.0, 0.3), (2.0, 0.02), (3.0, 0.004)])
///     .series(Series::new("Best possible", [(1.0, 0.003), (3.0, 0.003)]).dashed())
///     .to_svg()?;
/// assert!(svg.starts_with("<svg"));
/// # Ok::<(), nmf_io::figure::FigureError>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct LineChart {
    title: String,
    x_label: String,
    y_label: String,
    x_scale: Scale,
    y_scale: Scale,
    y_included: Vec<f64>,
    series: Vec<Series>,
}

impl LineChart {
    /// An empty chart with linear axes.
    pub fn new(
        title: impl Into<String>,
        x_label: impl Into<String>,
        y_label: impl Into<String>,
    ) -> Self {
        let (title, x_label, y_label) = (title.into(), x_label.into(), y_label.into());
        Self { title, x_label, y_label, ..Self::default() }
    }

    /// The chart's title.
    pub fn title(&self) -> &str {
        &self.title
    }

    /// Makes the horizontal axis logarithmic.
    #[must_use]
    pub fn log_x(self) -> Self {
        Self { x_scale: Scale::Log, ..self }
    }

    /// Makes the vertical axis logarithmic.
    #[must_use]
    pub fn log_y(self) -> Self {
        Self { y_scale: Scale::Log, ..self }
    }

    /// Extends the vertical axis to reach `value`, such as zero.
    #[must_use]
    pub fn include_y(mut self, value: f64) -> Self {
        self.y_included.push(value);
        self
    }

    /// Adds a solid line.
    #[must_use]
    pub fn line(
        self,
        name: impl Into<String>,
        points: impl IntoIterator<Item = (f64, f64)>,
    ) -> Self {
        self.series(Series::new(name, points))
    }

    /// Adds a series of any style.
    #[must_use]
    pub fn series(mut self, series: Series) -> Self {
        self.series.push(series);
        self
    }

    /// The chart as one `<svg>` element, for a file or an HTML page. All text is escaped.
    pub fn to_svg(&self) -> Result<String, FigureError> {
        let (width, height) = self.compute_size();
        let mut svg = String::new();
        self.draw(SVGBackend::with_string(&mut svg, (width, height)).into_drawing_area())
            .map_err(|cause| FigureError(cause.to_string()))?;
        let format_size =
            |divisor| format!(r#"width="{}" height="{}""#, width / divisor, height / divisor);
        Ok(svg.replacen(&format_size(1), &format_size(2), 1))
    }

    fn legend(&self) -> impl Iterator<Item = (String, SeriesStyle)> {
        let named = self.series.iter().enumerate().filter(|(_, series)| !series.name.is_empty());
        named
            .map(|(position, series)| (truncate_name(&series.name), series.resolve_style(position)))
    }

    fn compute_size(&self) -> (u32, u32) {
        // There are no font metrics; a sans-serif letter is about half as wide as the type size.
        let name_width = |name: &str| name.chars().count() as i32 * TEXT_SIZE / 2;
        let widths = self.legend().map(|(name, _)| LEGEND_KEY + name_width(&name) + 2 * TEXT_SIZE);
        let legend_height = LEGEND_TOP + LEGEND_ROW * self.legend().count() as i32;
        (PLOT_SIZE.0 + widths.max().unwrap_or(0) as u32, PLOT_SIZE.1.max(legend_height as u32))
    }

    fn is_plottable(&self, &(x, y): &(f64, f64)) -> bool {
        self.x_scale.position(x).is_finite() && self.y_scale.position(y).is_finite()
    }

    fn fit_axes(&self) -> (Axis, Axis) {
        let points = || self.series.iter().flat_map(|s| &s.points).filter(|p| self.is_plottable(p));
        let included = self.y_included.iter().filter(|&&y| self.is_plottable(&(1.0, y)));
        (
            Axis::from_values(points().map(|point| point.0), self.x_scale),
            Axis::from_values(points().map(|point| point.1).chain(included.copied()), self.y_scale),
        )
    }

    fn draw(&self, canvas: Canvas) -> DrawResult {
        canvas.fill(&WHITE)?;
        let (plot, legend) = canvas.split_horizontally(PLOT_SIZE.0);
        let (x_axis, y_axis) = self.fit_axes();
        let mut chart = ChartBuilder::on(&plot)
            .caption(replace_control_characters(&self.title), (FONT, TEXT_SIZE * 5 / 4))
            .margin(TEXT_SIZE)
            .x_label_area_size(3 * TEXT_SIZE)
            .y_label_area_size(9 * TEXT_SIZE / 2)
            .build_cartesian_2d(x_axis, y_axis)?;
        chart
            .configure_mesh()
            .bold_line_style(RGBColor(228, 228, 228).stroke_width(2))
            .axis_style(RGBColor(90, 90, 90).stroke_width(2))
            .set_all_tick_mark_size(8)
            .label_style((FONT, TEXT_SIZE))
            .x_desc(replace_control_characters(&self.x_label))
            .y_desc(replace_control_characters(&self.y_label))
            .draw()?;

        for (position, series) in self.series.iter().enumerate() {
            let series_style = series.resolve_style(position);
            for segment in series.points.split(|point| !self.is_plottable(point)) {
                let path: Vec<_> = segment.iter().map(|point| chart.backend_coord(point)).collect();
                if series_style.has_markers || path.len() == 1 {
                    path.iter().try_for_each(|&point| series_style.draw_marker(&canvas, point))?;
                }
                series_style.draw_line(&canvas, path)?;
            }
        }
        self.draw_legend(&legend)?;
        canvas.present()
    }

    fn draw_legend(&self, canvas: &Canvas) -> DrawResult {
        let style = TextStyle::from((FONT, TEXT_SIZE)).pos(Pos::new(HPos::Left, VPos::Center));
        for ((name, series_style), y) in
            self.legend().zip((LEGEND_TOP..).step_by(LEGEND_ROW as usize))
        {
            series_style.draw_line(canvas, vec![(0, y), (LEGEND_KEY, y)])?;
            if series_style.has_markers {
                series_style.draw_marker(canvas, (LEGEND_KEY / 2, y))?;
            }
            canvas.draw_text(&name, &style, (LEGEND_KEY + TEXT_SIZE / 2, y))?;
        }
        Ok(())
    }
}

/// XML has no escape for control characters.
fn replace_control_characters(text: &str) -> String {
    text.replace(char::is_control, " ")
}

fn truncate_name(name: &str) -> String {
    match name.char_indices().nth(MAX_LEGEND_NAME_LENGTH) {
        Some((end, _)) => replace_control_characters(&name[..end]) + "…",
        None => replace_control_characters(name),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn markup_is_escaped() {
        let chart = LineChart::new("<b>", "<b>", "<b>").line("<b>&\0", [(0.0, 1.0), (1.0, 2.0)]);
        let svg = chart.to_svg().unwrap();
        assert_eq!(svg.matches("&lt;b&gt;").count(), 4);
        assert!(svg.contains("&amp;") && !svg.contains("<b>") && !svg.contains('\0'));
    }

    #[test]
    fn unplottable_point_breaks_the_line() {
        let count_lines = |middle: f64| {
            let points = (1..).map(f64::from).zip([1.0, 2.0, middle, 4.0, 5.0]);
            let svg = LineChart::default().log_y().line("", points).to_svg().unwrap();
            svg.matches(r##"stroke="#0072B2""##).count()
        };
        assert_eq!([3.0, f64::NAN, f64::INFINITY, 0.0].map(count_lines), [1, 2, 2, 2]);
    }

    #[test]
    fn empty_and_extreme_data_render() {
        for values in [&[][..], &[f64::NAN], &[1e-300, 2e-300], &[-1e308, 1e308], &[5e-324]] {
            let chart = LineChart::default().line("a", values.iter().map(|&v| (v, v)));
            for chart in [chart.clone(), chart.log_x().log_y()] {
                assert!(chart.to_svg().unwrap().trim_end().ends_with("</svg>"));
            }
        }
    }
}
