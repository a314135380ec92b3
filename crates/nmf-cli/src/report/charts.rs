//! Line charts for the report.

use nmf_io::figure::LineChart;

/// A chart is about this many pixels wide, so a line needs no more points.
const MAX_POINTS: usize = 600;

/// Keeps the lowest and the highest point of each chunk, so that no peak is lost.
pub(crate) fn downsample(points: Vec<(f64, f64)>) -> Vec<(f64, f64)> {
    if points.len() <= MAX_POINTS {
        return points;
    }
    let select_extremes = |chunk: &[(f64, f64)]| {
        let compare_y = |a: &usize, b: &usize| chunk[*a].1.total_cmp(&chunk[*b].1);
        let mut kept = [(0..chunk.len()).min_by(compare_y), (0..chunk.len()).max_by(compare_y)];
        kept.sort();
        kept.map(|index| chunk[index.unwrap_or(0)])
    };
    points.chunks(points.len().div_ceil(MAX_POINTS / 2)).flat_map(select_extremes).collect()
}

pub(crate) fn create_convergence_chart(trace: &[f64]) -> LineChart {
    let points = (1..).map(f64::from).zip(trace.iter().copied()).collect();
    let chart = LineChart::new("Loss after each iteration", "Iteration", "Loss")
        .line("", downsample(points));
    if trace.iter().all(|&loss| loss > 0.0) { chart.log_y() } else { chart }
}
