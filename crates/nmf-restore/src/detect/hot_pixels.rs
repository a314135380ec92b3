//! Isolated values far outside the range of the stack, which would set the scale of all the rest.
//!
//! Point sources are isolated too. These values therefore count as damage only if a gap separates
//! them from the rest, and if light cannot explain them: they exceed the dynamic range of a sensor or,
//! over an image with spatial structure, are stuck at one value or lie on both sides of the range.

use std::iter::once;

use nmf_core::parallel::monitor::check_cancelled;
use nmf_core::quantile::compute_quantile;

use super::MIN_SPATIAL_CORRELATION;
use super::statistics::bound_correlation;
use crate::range::ValueRange;
use crate::result::{DamageKind, Report};
use crate::sampling::sample_stratified;
use crate::stack::StackShape;

/// The central range is that of a sample of this size, without one value and `TAIL_FRACTION` at
/// each end.
const SAMPLE_COUNT: usize = 2048;
const TAIL_FRACTION: f64 = 0.02;
/// A hot pixel is this many times as far from the central range as that is wide, and as its
/// neighbors are. That is 43 standard deviations of normal noise.
const MIN_EXCESS: f64 = 10.0;

/// No exposure resolves both a background and a source that exceeds its width by this factor.
const MAX_DYNAMIC_RANGE: f64 = 65536.0;

/// The indices of the hot pixels, if they are to be repaired. `get_value` reads the caller's
/// images.
pub(crate) fn find_hot_pixels(
    get_value: &dyn Fn(usize) -> f64,
    shape: StackShape,
    range: ValueRange,
    report: &mut Report,
) -> Option<Vec<usize>> {
    let sample_indices = || sample_stratified(shape.values(), SAMPLE_COUNT);
    let mut sample: Vec<f64> = sample_indices().map(get_value).filter(|x| !x.is_nan()).collect();
    let tail = TAIL_FRACTION + 1.0 / sample.len() as f64;
    let [low, high] = [tail, 1.0 - tail].map(|fraction| compute_quantile(&mut sample, fraction));
    // The distance from the central range in widths of it, which is negative inside.
    let measure_excess = |value: f64| (low - value).max(value - high) / (high - low);
    if !(low < high && measure_excess(range.min).max(measure_excess(range.max)) > MIN_EXCESS) {
        return None;
    }
    let get_neighbors = |index: usize| {
        let pixel = index % shape.features() / shape.channels;
        let start = index - pixel * shape.channels;
        shape.get_neighbors(pixel).map(|neighbor| get_value(start + neighbor * shape.channels))
    };
    let (mut hot, mut gap_count) = (Vec::new(), 0);
    for index in 0..shape.values() {
        if index.is_multiple_of(4096) {
            check_cancelled();
        }
        let excess = measure_excess(get_value(index));
        let is_comparable = |&value: &f64| MIN_EXCESS * measure_excess(value) > excess;
        if excess > 1.0 && get_neighbors(index).into_iter().filter(is_comparable).count() <= 1 {
            if excess > MIN_EXCESS { hot.push(index) } else { gap_count += 1 }
        }
    }
    let is_inlier = |value: &f64| measure_excess(*value) <= 1.0;
    let pairs = sample_indices().map(|index| {
        let inliers = get_neighbors(index).into_iter().filter(is_inlier);
        let (sum, count) = inliers.fold((0.0, 0.0), |(sum, n), value| (sum + value, n + 1.0));
        [get_value(index), sum / count]
    });
    let correlation = bound_correlation(once(pairs.filter(|pair| pair.iter().all(is_inlier))));
    let is_bright = |&index: &usize| get_value(index) > high;
    let is_stuck = hot.iter().all(|&index| get_value(index) == get_value(hot[0]));
    let is_two_sided = hot.iter().any(is_bright) && !hot.iter().all(is_bright);
    let is_out_of_range = hot.iter().all(|&i| measure_excess(get_value(i)) > MAX_DYNAMIC_RANGE);
    let is_structured = correlation > MIN_SPATIAL_CORRELATION;
    let is_confirmed =
        gap_count < hot.len() && (is_out_of_range || is_structured && (is_stuck || is_two_sided));
    let rate = hot.len() as f64 / shape.values() as f64;
    report.add_damage(DamageKind::HotPixels, rate, is_confirmed).then_some(hot)
}
