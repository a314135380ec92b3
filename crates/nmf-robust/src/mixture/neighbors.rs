//! The regression of each residual on those of the two adjacent features.
//!
//! Along the features, residuals r (in units of the feature's scale) are a first-order
//! autoregression. With the correlations ρ₁ and ρ₂ to the two neighbors, and their inlier
//! probabilities z₁ and z₂, an entry's expected residual is
//!
//! ```text
//! (ρ₁z₁r₁·(1 − q₂) + ρ₂z₂r₂·(1 − q₁)) / (1 − q₁q₂),    qₖ = zₖρₖ²
//! ```
//!
//! This is exact for z of 0 or 1. The expected residual n classifies the entry, and imputes it if
//! it is an outlier. A tile's loss cannot read the adjacent tiles, so n is computed between stages,
//! at the prediction p₀, and linearized: n(p) = f·(t − p), with the target t = p₀ + n(p₀)/f. The
//! targets take one number for each entry.

use std::sync::Arc;

use nmf_core::backend::{Basis, LANES, Predictor, Rows, check_memory, fold_predictions};
use nmf_core::blocks::Sums;
use nmf_core::parallel::monitor::catch_cancellation;
use nmf_core::{Data, Factor, Factors, Problem, Real, Result};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::loss::TilePosterior;
use super::{OutlierMixture, SampleParameters};

/// With fewer outliers there is nothing to impute, and the targets are not worth their memory.
const MIN_OUTLIER_FRACTION: f64 = 0.02;
/// Below this mean correlation, the two neighbors explain under 1% of a residual's variance.
const MIN_CORRELATION: f64 = 0.07;
/// γ is the scale of the conditional residuals, yet also classifies the neighbors by their plain
/// ones. This bound keeps the two deviations within √((1 + ρ²)/(1 − ρ²)) = 1.3 of each other.
pub(super) const MAX_CORRELATION: f64 = 0.5;
/// f. A larger one ties the fit to p₀: on faces with 25% impulses, 0.5 loses 0.04 dB and 1 loses
/// 0.2 dB. A smaller one gains nothing, and takes more iterations.
pub(super) const TARGET_SLOPE: f64 = 0.2;
/// The weight of the mean correlation in each feature's, in samples: a prior deviation of 0.2.
const PRIOR_SAMPLE_COUNT: f64 = 25.0;

/// Each entry's t, with a row for each feature. It is as large as the data, so clones share it.
#[derive(Clone)]
pub(super) struct Targets<T: Real>(pub Arc<Factor<T>>);

impl<T: Real> Serialize for Targets<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (*self.0).serialize(serializer)
    }
}

impl<'de, T: Real> Deserialize<'de> for Targets<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Factor::deserialize(deserializer).map(Arc::new).map(Self)
    }
}

/// Fails unless the targets of `data` fit in memory.
pub(super) fn check_target_memory<T: Real>(data: &Data<'_, T>) -> Result<()> {
    let entry_count = if data.is_sparse() || data.is_remote() { 0 } else { data.entry_count() };
    check_memory(entry_count as u128 * size_of::<T>() as u128)
}

impl OutlierMixture {
    pub(super) fn has_correlations(&self) -> bool {
        self.correlations.iter().any(|&correlation| correlation > 0.0)
    }

    /// Whether the residuals of `factors` are correlated. After a cancellation they are not.
    pub(super) fn detect_correlations<T: Real>(
        &self,
        problem: &Problem<'_, T>,
        factors: &Factors<T>,
        samples: &SampleParameters<T>,
    ) -> bool {
        let mut copy = self.clone();
        catch_cancellation(|| copy.update_correlations(problem, factors, samples)).is_ok()
            && copy.has_correlations()
    }

    /// Estimates the correlations, which are zero unless their mean is four standard errors above.
    pub(super) fn update_correlations<T: Real>(
        &mut self,
        problem: &Problem<'_, T>,
        Factors { components: w, coefficients: h }: &Factors<T>,
        samples: &SampleParameters<T>,
    ) {
        let (data, statistics) = (&problem.data().with_dense_iteration(), problem.statistics());
        self.correlations.fill(0.0);
        if self.total_outlier_fraction() < MIN_OUTLIER_FRACTION
            || statistics.is_mostly_zero()
            || data.is_sparse()
            // Data are streamed because an array of their size does not fit.
            || (data.has_blocks() && check_target_memory(data).is_err())
        {
            return;
        }
        let Sums(sums) = data.map_blocks(sum_adjacent_products, (&*self, w, h, samples));
        let sum = |feature: usize| sums.as_chunks::<2>().0[feature];
        let entry_count = statistics.observed_count() as f64;
        let [cross, square] =
            [0, 1].map(|k| (1..w.len()).map(|i| sum(i)[k]).sum::<f64>() / entry_count);
        if cross > MIN_CORRELATION.max(4.0 / entry_count.sqrt()) * square {
            for (feature, correlation) in self.correlations.iter_mut().enumerate().skip(1) {
                let [own_cross, own_square] = sum(feature);
                let estimate = (own_cross + PRIOR_SAMPLE_COUNT * cross)
                    / (own_square + PRIOR_SAMPLE_COUNT * square);
                *correlation = estimate.clamp(0.0, MAX_CORRELATION);
            }
        }
    }

    /// Replaces the targets in `samples`.
    pub(super) fn update_targets<T: Real>(
        &self,
        data: &Data<'_, T>,
        components: &Factor<T>,
        coefficients: &Factor<T>,
        samples: &mut SampleParameters<T>,
    ) {
        samples.targets = None;
        if data.is_sparse() || !self.has_correlations() {
            return;
        }
        let targets = data.map_blocks(compute_targets, (self, components, coefficients, &*samples));
        samples.targets = Some(Targets(Arc::new(targets)));
    }
}

/// For each feature, the numerator and the denominator of its correlation with the previous one.
pub(super) fn sum_adjacent_products<T: Real>(
    data: &Data<'_, T>,
    mixture: &OutlierMixture,
    w: &Factor<T>,
    h: &Factor<T>,
    samples: &SampleParameters<T>,
) -> Sums {
    let (loss, pass) =
        (mixture.build_loss(data, samples), OutlierMixture::build_statistics_pass(data, w));
    // The regressions of r on z′r′ and of r′ on zr, pooled, where ′ is the previous feature:
    // ρ = Σzz′rr′ / ½Σzz′(zr² + z′r′²).
    let sums = std::iter::repeat((vec![[0.0; 2]; data.features()], [[0.0; 2]; LANES]));
    let parts = fold_predictions(data, w, h, pass, sums, |(sums, previous), tile, p, z| {
        let mut posterior = TilePosterior::zeros();
        loss.run_e_step(tile, p, &mut posterior, z);
        tile.for_each(|entry, feature, lane| {
            let r = ((tile.values[entry] - p[entry]) / posterior.scales[entry]).to_f64();
            let [previous_z, previous_r] =
                std::mem::replace(&mut previous[lane], [z[entry].to_f64(), r]);
            let weight = z[entry].to_f64() * previous_z;
            sums[feature][0] += weight * r * previous_r;
            sums[feature][1] +=
                weight * 0.5 * (z[entry].to_f64() * r * r + previous_z * previous_r * previous_r);
        });
    });
    Sums::from_parts(parts.iter().map(|(sums, _)| sums.as_flattened()))
}

pub(super) fn compute_targets<T: Real>(
    data: &Data<'_, T>,
    mixture: &OutlierMixture,
    components: &Factor<T>,
    coefficients: &Factor<T>,
    samples: &SampleParameters<T>,
) -> Factor<T> {
    let (loss, mut buffer) = (mixture.build_loss(data, samples), Rows::default());
    let (basis, feature_count) = (Basis::new(data, components, &mut buffer), data.features());
    // Whole tiles of rows, so that a tile can be transposed.
    let mut targets = Factor::zeros(data.samples(), feature_count.next_multiple_of(LANES));
    // The rows of z and z·r have a row of zeros at each end, for the absent neighbors.
    let create_scratch =
        || (Predictor::new(data, &basis), [(); 2].map(|()| Rows::zeros(feature_count + 2)));
    let pass = data.build_pass(components.rank() + 64);
    targets.for_panels(pass, create_scratch, |(predictor, [z, zr]), panel, targets| {
        predictor.visit(panel, coefficients.panel(panel), |tile, p, probabilities| {
            loss.run_e_step(tile, p, &mut TilePosterior::zeros(), probabilities);
            tile.for_each(|entry, i, lane| {
                let r =
                    (tile.values[entry] - p[entry]) / T::from_f64_lossy(mixture.feature_scales[i]);
                (z[i + 1][lane], zr[i + 1][lane]) =
                    (probabilities[entry], probabilities[entry] * r);
                targets[i][lane] = p[entry];
            });
        });
        for (i, &scale) in mixture.feature_scales.iter().enumerate() {
            let next = mixture.correlations.get(i + 1).map_or(0.0, |&next| next);
            let [before, after, scale] =
                [mixture.correlations[i], next, scale / TARGET_SLOPE].map(T::from_f64_lossy);
            for lane in 0..LANES {
                let (q1, q2) = (z[i][lane] * before * before, z[i + 2][lane] * after * after);
                let sum =
                    before * zr[i][lane] * (T::ONE - q2) + after * zr[i + 2][lane] * (T::ONE - q1);
                targets[i][lane] += scale * sum / (T::ONE - q1 * q2);
            }
        }
    });
    targets
}
