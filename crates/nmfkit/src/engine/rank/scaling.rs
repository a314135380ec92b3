//! Scales the samples and the features of counts, so that their noise has about equal variance.
//!
//! The variance of a count grows with its mean, so least squares would spend its components on the
//! noise of the largest entries. Positive scales leave the non-negative rank unchanged.

use nmf_core::data::Entry;
use nmf_core::losses::compute_squared_losses;
use nmf_core::parallel::monitor::run_as_step;
use nmf_core::{Data, Factor, Real, Result};

use crate::engine::builder::Nmf;
use crate::engine::objective::replace_degenerate_scale;

/// The variance of additive noise is the power 0 of the mean, and that of counts at least the power 1.
const MIN_VARIANCE_EXPONENT: f64 = 0.5;
/// These leave residuals that are mostly noise.
const PILOT_ITERATIONS: usize = 30;

/// Whether the residuals of a short fit grow with the means of the samples and the features, as
/// those of counts do and those of rounded intensities need not.
pub(super) fn has_noise_of_counts<T: Real>(data: &Data<'_, T>, max_rank: usize) -> Result<bool> {
    let rank = max_rank.min(data.features().min(data.samples()) / 4).max(1);
    let pilot = Nmf::new(rank).tol(0.0).max_iter(PILOT_ITERATIONS);
    let fit = run_as_step("estimating the noise", 0, 0, || pilot.fit(data))?;
    let w = Factor::<f64>::from_columns(&fit.model.components::<T>());
    let h = Factor::<f64>::from_rows(&fit.coefficients);
    // The slope of ln(loss) on ln(mean), pooled over both sides.
    let (mut covariance, mut variance) = (0.0, 0.0);
    for (data, basis, items) in [(data, &w, &h), (&data.transposed(), &h, &w)] {
        let losses = compute_squared_losses(&data.cast::<f64>(), basis, items)?;
        let means = compute_sample_means(data, |_, count| count);
        let points = means.iter().zip(losses.rows().as_flattened());
        let points: Vec<_> = (points.map(|(mean, loss)| (mean.ln(), loss.ln())))
            .filter(|(x, y)| x.is_finite() && y.is_finite())
            .collect();
        let count = points.len() as f64;
        let center = points.iter().map(|(x, _)| x).sum::<f64>() / count;
        for (x, y) in points {
            covariance += (x - center) * y / count;
            variance += (x - center).powi(2) / count;
        }
    }
    Ok(covariance > MIN_VARIANCE_EXPONENT * variance)
}

/// A copy of `counts` with the entries xᵢⱼ/√(sⱼ·vᵢ). The size sⱼ is the mean of sample j over that
/// of all samples. The noise variance of feature i at size 1 is at least its mean, as for Poisson
/// noise, and at most its whole variance. vᵢ is the geometric mean of these bounds.
pub(super) fn equalize_noise<T: Real>(counts: &Data<'_, T>) -> Result<Data<'static, T>> {
    let sample_means = compute_sample_means(counts, |_, count| count);
    let mean = sample_means.iter().sum::<f64>() / sample_means.len() as f64;
    let to_scale = |variance: f64| replace_degenerate_scale(variance).sqrt().recip();
    let sample_scales = Vec::from_iter(sample_means.iter().map(|size| to_scale(size / mean)));

    let by_feature = counts.transposed();
    let means = compute_sample_means(&by_feature, |_, count| count);
    let squares = compute_sample_means(&by_feature, |j, count| (count * sample_scales[j]).powi(2));
    let compute_scale =
        |(&mean, square): (&f64, f64)| to_scale((mean * (square - mean * mean).max(mean)).sqrt());
    let feature_scales = Vec::from_iter(means.iter().zip(squares).map(compute_scale));
    counts.copy_with(|sample, entries| {
        for (feature, count) in entries {
            *count *= sample_scales[sample] * feature_scales[*feature as usize];
        }
    })
}

/// Each sample's mean of `transform(feature, value)` over its observed entries. It must map 0 to 0.
fn compute_sample_means<T: Real>(
    data: &Data<'_, T>,
    transform: impl Fn(usize, f64) -> f64 + Sync,
) -> Vec<f64> {
    data.map_samples(1, |_, entries: &[Entry]| {
        let observed = entries.iter().filter(|(_, value)| !value.is_nan());
        let sum: f64 = observed.clone().map(|&(i, value)| transform(i as usize, value)).sum();
        let zero_count =
            if data.has_implicit_zeros() { data.features() - entries.len() } else { 0 };
        sum / (observed.count() + zero_count).max(1) as f64
    })
}
