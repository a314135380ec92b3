//! Which values are outliers, estimated from the joint histogram of values and predictions.
//!
//! An outlier's value does not depend on its prediction, so it keeps its frequency where the
//! prediction is far from it. A value that is merely common, such as a background, does not.
//! Plain EM cannot tell the two apart: on discrete data it converges to the data's own histogram.

use nmf_core::quantile::compute_median;

use crate::dropout::{BIN_COUNT, fit_rate_limit};

/// The distance in bins from which a prediction is far from a value: a quarter of the range.
const MIN_BIN_DISTANCE: usize = BIN_COUNT / 4;
/// A bin is a peak where its far rate exceeds the median bin's by this factor.
const PEAK_TO_MEDIAN_RATIO: f64 = 3.0;
/// A peak's far rate must be this fraction of its overall rate: halfway between a well predicted
/// value's 0 and an outlier's 1. Without this test, generated counts lose 0.5 dB.
const MIN_RATE_RATIO: f64 = 0.5;
/// A more frequent value is a background, which the tests above cannot detect at a random start.
/// Without this test, digits on a white background lose 6.5 dB.
const MAX_PEAK_RATE: f64 = 0.3;
/// No value is ruled out as an outlier, since new samples may have other outliers than these.
const MIN_DENSITY: f64 = 0.5;

/// The outliers' density in each bin, over that of a uniform distribution. `histogram` counts the
/// nonzero entries by value and then by prediction, and `totals` all entries by prediction.
pub(super) fn estimate_density(
    histogram: &[[f64; BIN_COUNT]],
    totals: &[f64; BIN_COUNT],
    outlier_fraction: f64,
) -> [f64; BIN_COUNT] {
    let entry_count = totals.iter().sum::<f64>().max(1.0);
    let count_distant_bins = |value: usize, counts: &[f64; BIN_COUNT]| -> f64 {
        (0..BIN_COUNT)
            .filter(|bin| bin.abs_diff(value) >= MIN_BIN_DISTANCE)
            .map(|b| counts[b])
            .sum()
    };
    // Shrinks the rate of a value that under 1% of the predictions are far from.
    let pseudocount = 5.0 + 0.01 * entry_count;
    let rates: [_; BIN_COUNT] = std::array::from_fn(|value| {
        let distant_bin_rate = count_distant_bins(value, &histogram[value])
            / (count_distant_bins(value, totals) + pseudocount);
        (histogram[value].iter().sum::<f64>() / entry_count, distant_bin_rate)
    });
    let mut occupied: Vec<f64> = rates
        .iter()
        .filter_map(|&(rate, distant_bin_rate)| (rate > 0.0).then_some(distant_bin_rate))
        .collect();
    let threshold = PEAK_TO_MEDIAN_RATIO * compute_median(&mut occupied);
    let peaks: [f64; BIN_COUNT] = std::array::from_fn(|value| {
        let (rate, distant_bin_rate) = rates[value];
        if distant_bin_rate > threshold.max(MIN_RATE_RATIO * rate) && rate < MAX_PEAK_RATE {
            let counts = std::array::from_fn(|bin| [totals[bin], histogram[value][bin]]);
            (distant_bin_rate - threshold).min(fit_rate_limit(&counts, value as f64))
        } else {
            0.0
        }
    });
    // Discrete data leave bins empty, and a peak's mass covers the gap between two values.
    let (bin_count, total) = (occupied.len() as f64, outlier_fraction + peaks.iter().sum::<f64>());
    peaks.map(|peak| ((outlier_fraction + bin_count * peak) / total).max(MIN_DENSITY))
}
