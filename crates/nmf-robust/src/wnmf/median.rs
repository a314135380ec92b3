//! The weighted median, by selection in linear time.

use nmf_core::Real;

/// The least t that minimizes Σ weight·|value − t| over `points` of (value, weight), which are
/// reordered. Weights are not negative, and there is no median if they are all zero.
pub fn weighted_median<T: Real>(mut points: &mut [(T, T)]) -> Option<T> {
    let weight = |points: &[(T, T)]| points.iter().map(|point| point.1.to_f64()).sum::<f64>();
    // The weight that must lie at or below the median, among the points that remain.
    let mut remaining_weight = 0.5 * weight(points);
    let mut median = None;
    while remaining_weight > 0.0 && !points.is_empty() {
        let (below, pivot, above) = points
            .select_nth_unstable_by(points.len() / 2, |a, b| a.0.to_f64().total_cmp(&b.0.to_f64()));
        let weight_below = weight(below);
        if weight_below >= remaining_weight {
            points = below;
        } else {
            (median, remaining_weight, points) =
                (Some(pivot.0), remaining_weight - weight_below - pivot.1.to_f64(), above);
        }
    }
    median
}
