//! The E-step, and the mixture as a loss on tiles.

use std::f64::consts::FRAC_PI_2;

use nmf_core::backend::{LANES, TILE, Tile, TileLoss, build_lanes, transpose, vectorize};
use nmf_core::{Data, Factor, Real};

use super::neighbors::TARGET_SLOPE;
use super::{BIN_COUNT, OutlierMixture, SampleParameters};
use crate::dropout::{compute_em_weight, compute_log_loss};
use crate::losses::compute_squared_ratio;

/// The least range of a feature's outliers, in units of γ: the ±3σ that Gaussian noise spans. A
/// smaller range would be a better model of the feature's noise than the inliers' density is.
const MIN_RANGE_IN_SCALES: f64 = 4.0;
/// Keeps the prior on outliers' predictions weak while γ is still large.
const MAX_OUTLIER_PRIOR_WEIGHT: f64 = 0.05;
/// The distance from an end of the range, over its magnitude, that rounding in `f32` can explain.
const CLIPPING_TOLERANCE: f64 = 4.0 * f32::EPSILON as f64;

/// Runs `$body` for each `$entry` of a tile, with vector instructions. A body that selects between
/// captured scalars vectorizes only with `move`.
macro_rules! for_entries {
    ($entry:ident in $count:expr, $($capture:ident)? { $($body:tt)* }) => {
        nmf_core::backend::vectorize(
            #[inline(always)]
            $($capture)? || for $entry in 0..$count.min(nmf_core::backend::TILE) { $($body)* },
        )
    };
}

pub(super) use for_entries;

/// The loss ℓ(e) = ∫z·e de. With a [target](super::neighbors) t, the neighbors predict the residual
/// n = f·(t − p). Then e = x − p − n, and the loss is ℓ(e)/(1 − f) + n²/(2f).
pub(crate) struct MixtureLoss<'m, T: Real> {
    mixture: &'m OutlierMixture,
    /// Each feature's factors of γ and of c, and each sample's.
    factors: [Factor<T>; 2],
    targets: Option<&'m Factor<T>>,
    by_prediction: [T; BIN_COUNT],
    by_value: [T; BIN_COUNT],
    /// The orientation of tiles whose lanes are samples.
    is_transposed: bool,
}

/// The terms of z at each entry of a tile.
pub(super) struct TilePosterior<T> {
    pub value_bins: [u8; TILE],
    pub prediction_bins: [u8; TILE],
    /// γ.
    pub scales: [T; TILE],
    /// c.
    odds: [T; TILE],
    /// n, or zero.
    pub offsets: [T; TILE],
}

impl<T: Real> TilePosterior<T> {
    #[inline(always)]
    pub(super) fn zeros() -> Self {
        let (value_bins, prediction_bins, zeros) = ([0; TILE], [0; TILE], [T::ZERO; TILE]);
        Self { value_bins, prediction_bins, scales: zeros, odds: zeros, offsets: zeros }
    }
}

/// The ends of the data's range. Like zero, they are point masses where data are clipped, so their
/// residuals are not samples of the noise.
#[derive(Clone, Copy)]
pub(super) struct ClippingBounds<T>([T; 2]);

impl<T: Real> ClippingBounds<T> {
    pub(super) fn new(mixture: &OutlierMixture) -> Self {
        Self([mixture.min_entry, mixture.min_entry + mixture.range].map(T::from_f64_lossy))
    }

    /// Whether `value` is zero or the minimum, which takes zero's role in data with an offset.
    #[inline(always)]
    pub(super) fn is_dropout_value(self, value: T) -> bool {
        (value == T::ZERO) | Self::is_near(value, self.0[0])
    }

    #[inline(always)]
    pub(super) fn is_clipped(self, value: T) -> bool {
        self.is_dropout_value(value) | Self::is_near(value, self.0[1])
    }

    #[inline(always)]
    fn is_near(value: T, bound: T) -> bool {
        (value - bound).abs() < T::from_f64_lossy(CLIPPING_TOLERANCE) * bound.abs()
    }
}

impl OutlierMixture {
    /// The loss for passes over `data` or their transpose.
    pub(crate) fn build_loss<'m, T: Real>(
        &'m self,
        data: &Data<'_, T>,
        samples: &'m SampleParameters<T>,
    ) -> MixtureLoss<'m, T> {
        let features = Factor::from_fn(data.features(), 2, |feature, index| {
            let scale = self.global_scale * self.feature_scales[feature];
            let min_range = (MIN_RANGE_IN_SCALES * scale / self.range).min(1.0);
            T::from_f64_lossy([scale, 1.0 / self.feature_ranges[feature].max(min_range)][index])
        });
        MixtureLoss {
            mixture: self,
            factors: [features, samples.scales_and_odds.cast()],
            targets: samples.targets.as_ref().map(|targets| &*targets.0),
            by_prediction: self.prediction_scales.map(T::from_f64_lossy),
            by_value: self
                .density
                .map(|density| T::from_f64_lossy(FRAC_PI_2 * density / self.range)),
            is_transposed: data.is_transposed(),
        }
    }
}

impl<T: Real> MixtureLoss<'_, T> {
    fn fill_posterior(
        &self,
        tile: &Tile<'_, T>,
        predicted: &[T],
        posterior: &mut TilePosterior<T>,
    ) {
        let TilePosterior { value_bins, prediction_bins, scales, odds, offsets } = posterior;
        let (mixture, is_flipped) = (self.mixture, tile.transposed != self.is_transposed);
        let [rows, lanes] = [is_flipped, !is_flipped].map(|side| &self.factors[usize::from(side)]);
        write_outer_product(tile, rows, lanes, 0, scales);
        write_outer_product(tile, rows, lanes, 1, odds);

        let [min_entry, bins_per_unit, min_scale, dropout_odds] = [
            mixture.min_entry,
            BIN_COUNT as f64 / mixture.range,
            mixture.min_scale(),
            mixture.dropout_odds,
        ]
        .map(T::from_f64_lossy);
        let (count, bounds) = (tile.values.len(), ClippingBounds::new(mixture));
        let (values, predicted) = (tile.values, &predicted[..count]);
        for_entries!(entry in count, {
            value_bins[entry] = to_bin((values[entry] - min_entry) * bins_per_unit);
            prediction_bins[entry] = to_bin((predicted[entry] - min_entry) * bins_per_unit);
        });
        let (mut by_prediction, mut by_value) = ([T::ZERO; TILE], [T::ZERO; TILE]);
        look_up_bins(&self.by_prediction, &prediction_bins[..count], &mut by_prediction);
        look_up_bins(&self.by_value, &value_bins[..count], &mut by_value);
        let (by_prediction, by_value) = (&by_prediction, &by_value);
        for_entries!(entry in count, move {
            scales[entry] = (scales[entry] * by_prediction[entry]).clamp_min(min_scale);
            let outlier_odds = odds[entry] * (scales[entry] * by_value[entry]);
            odds[entry] = if bounds.is_dropout_value(values[entry]) { dropout_odds } else { outlier_odds };
        });

        if let Some((targets, row_panel)) = self.targets.zip(tile.feature_panel()) {
            let rows = offsets[..count].as_chunks_mut::<LANES>().0;
            if is_flipped {
                transpose(&targets.panel(row_panel)[tile.panel * LANES..][..LANES], rows);
            } else {
                rows.copy_from_slice(&targets.panel(tile.panel)[row_panel * LANES..][..rows.len()]);
            }
            let slope = T::from_f64_lossy(TARGET_SLOPE);
            for_entries!(entry in count, { offsets[entry] = slope * (offsets[entry] - predicted[entry]) });
        }
    }

    /// The E-step. Writes each entry's z to `out`, and zero for a missing entry.
    pub(super) fn run_e_step(
        &self,
        tile: &Tile<'_, T>,
        predicted: &[T],
        posterior: &mut TilePosterior<T>,
        out: &mut [T],
    ) {
        self.fill_posterior(tile, predicted, posterior);
        let count = tile.values.len();
        let (values, weights, predicted, out) =
            (tile.values, &tile.weights[..count], &predicted[..count], &mut out[..count]);
        for_entries!(entry in count, {
            let residual = values[entry] - predicted[entry] - posterior.offsets[entry];
            let u = T::ONE + compute_squared_ratio(residual, T::ONE / posterior.scales[entry]);
            // The bound keeps z clear of the subnormal numbers, which are slow.
            let inverse = (T::ONE + posterior.odds[entry] * u * u).clamp_max(T::from_f64_lossy(1e20));
            out[entry] = if weights[entry] > T::ZERO { T::ONE / inverse } else { T::ZERO };
        });
    }

    /// Writes `formula(e, n, γ, c)` times each entry's weight to `out`.
    #[inline(always)]
    fn evaluate(
        &self,
        tile: &Tile<'_, T>,
        p: &[T],
        out: &mut [T],
        formula: impl Fn(T, T, T, T) -> T,
    ) {
        let (count, mut posterior) = (tile.values.len(), TilePosterior::zeros());
        self.fill_posterior(tile, p, &mut posterior);
        let (x, weights, p, out) =
            (tile.values, &tile.weights[..count], &p[..count], &mut out[..count]);
        let posterior = &posterior;
        for_entries!(entry in count, move {
            let (offset, scale) = (posterior.offsets[entry], posterior.scales[entry]);
            let residual = x[entry] - p[entry] - offset;
            out[entry] = weights[entry] * formula(residual, offset, scale, posterior.odds[entry]);
        });
    }

    /// f, or zero without targets.
    fn get_slope(&self) -> f64 {
        self.targets.map_or(0.0, |_| TARGET_SLOPE)
    }
}

impl<T: Real> TileLoss<T> for MixtureLoss<'_, T> {
    fn values(&self, tile: &Tile<'_, T>, p: &[T], out: &mut [T]) {
        let [a, b] = [1.0 / (1.0 - self.get_slope()), 0.5 / TARGET_SLOPE].map(T::from_f64_lossy);
        self.evaluate(
            tile,
            p,
            out,
            #[inline(always)]
            move |e, n, scale, odds| a * compute_truncated_loss(e, scale, odds) + b * n * n,
        );
    }

    fn weights(&self, tile: &Tile<'_, T>, predicted: &[T], out: &mut [T]) {
        self.run_e_step(tile, predicted, &mut TilePosterior::zeros(), out);
        out.iter_mut().zip(tile.weights).for_each(|(z, &weight)| *z *= weight);
    }

    fn derivatives(&self, tile: &Tile<'_, T>, p: &mut [T], out: &mut [T]) {
        let (count, mut posterior) = (tile.values.len(), TilePosterior::zeros());
        self.run_e_step(tile, p, &mut posterior, out);
        let (x, weights, p, out) =
            (tile.values, &tile.weights[..count], &mut p[..count], &mut out[..count]);
        let OutlierMixture { global_scale, min_entry, range, median_entry, .. } = *self.mixture;
        let prior_weight = (2.0 * global_scale / range).powi(2).min(MAX_OUTLIER_PRIOR_WEIGHT);
        let prior_mean = median_entry.clamp(min_entry, min_entry + range);
        let [slope, prior_weight, prior_mean] =
            [self.get_slope(), prior_weight, prior_mean].map(T::from_f64_lossy);
        for_entries!(entry in count, {
            let (z, offset) = (out[entry], posterior.offsets[entry]);
            // The prior acts on the decrease of z from its value at a zero residual.
            let prior = prior_weight * (T::ONE / (T::ONE + posterior.odds[entry]) - z);
            let expected_residual = z * (x[entry] - p[entry]) + (T::ONE - z) * offset;
            p[entry] = weights[entry] * (expected_residual + prior * (prior_mean - p[entry]));
            out[entry] = weights[entry] * (z + (T::ONE - z) * slope + prior);
        });
    }
}

/// The loss of the continuation: the mixture's negative log-likelihood, times γ²/4. Its weight is
/// z/u, as in EM for Student's t distribution.
pub(crate) struct ContinuationLoss<'m, T: Real> {
    pub mixture: MixtureLoss<'m, T>,
    /// A further weight for each feature. Only for updates of the coefficients.
    pub feature_weights: Option<&'m [T]>,
}

impl<T: Real> ContinuationLoss<'_, T> {
    fn apply_feature_weights(&self, tile: &Tile<'_, T>, out: &mut [T]) {
        if let Some(weights) = self.feature_weights {
            tile.for_each(|entry, feature, _| out[entry] *= weights[feature]);
        }
    }
}

impl<T: Real> TileLoss<T> for ContinuationLoss<'_, T> {
    fn values(&self, tile: &Tile<'_, T>, predicted: &[T], out: &mut [T]) {
        self.mixture
            .evaluate(tile, predicted, out, |e, _, scale, odds| compute_log_loss(e, scale, odds));
        self.apply_feature_weights(tile, out);
    }

    fn weights(&self, tile: &Tile<'_, T>, predicted: &[T], out: &mut [T]) {
        self.mixture
            .evaluate(tile, predicted, out, |e, _, scale, odds| compute_em_weight(e, scale, odds));
        self.apply_feature_weights(tile, out);
    }

    fn derivatives(&self, tile: &Tile<'_, T>, predicted: &mut [T], curvatures: &mut [T]) {
        self.weights(tile, predicted, curvatures);
        for ((p, &x), &weight) in predicted.iter_mut().zip(tile.values).zip(&*curvatures) {
            *p = weight * (x - *p);
        }
    }
}

/// At each entry, the product of its row's and its lane's value at `index`.
fn write_outer_product<T: Real>(
    tile: &Tile<'_, T>,
    rows: &Factor<T>,
    lanes: &Factor<T>,
    index: usize,
    out: &mut [T; TILE],
) {
    let lanes = lanes.panel(tile.panel)[index];
    let Some(panel) = tile.feature_panel() else {
        return tile.for_each(|entry, row, lane| out[entry] = rows.get(row, index) * lanes[lane]);
    };
    vectorize(
        #[inline(always)]
        || {
            for (out, row) in out.as_chunks_mut().0.iter_mut().zip(rows.panel(panel)[index]) {
                *out = build_lanes(|lane| row * lanes[lane]);
            }
        },
    );
}

/// Not inlined, since the lookup would keep the arithmetic from vectorizing.
#[inline(never)]
fn look_up_bins<T: Real>(table: &[T; BIN_COUNT], bins: &[u8], out: &mut [T; TILE]) {
    out.iter_mut().zip(bins).for_each(|(out, &bin)| *out = table[usize::from(bin) % BIN_COUNT]);
}

/// The integer part of `position`, clamped to the bins.
#[inline(always)]
fn to_bin<T: Real>(position: T) -> u8 {
    /// Adding this leaves the nearest integer in the low bits. A cast would not vectorize.
    const ROUNDING_OFFSET: f32 = (1 << 23) as f32;
    let centered =
        (position.to_f64() as f32 - 0.5).clamp_min(0.0).clamp_max(BIN_COUNT as f32 - 1.0);
    (centered + ROUNDING_OFFSET).to_bits() as u8
}

/// ∫z·e de = ½γ²·arctan(a√c)/√c, where a = (u − 1)/(1 + c·u), to about seven digits.
#[inline(always)]
fn compute_truncated_loss<T: Real>(residual: T, scale: T, odds: T) -> T {
    let ratio = compute_squared_ratio(residual, T::ONE / scale);
    let a = ratio / (T::ONE + odds * (T::ONE + ratio));
    // Halving the angle twice brings its tangent below 0.42, where the series converges quickly.
    let mut square = (odds * a * a).clamp_max(T::from_f64_lossy(1e30));
    let mut factor = T::from_f64_lossy(4.0);
    for _ in 0..2 {
        let shrinkage = T::ONE / (T::ONE + (T::ONE + square).sqrt());
        (square, factor) = (square * shrinkage * shrinkage, factor * shrinkage);
    }
    let mut series = T::ZERO;
    for term in (0..8).rev() {
        series = T::from_f64_lossy(1.0 / f64::from(2 * term + 1)) - square * series;
    }
    T::from_f64_lossy(0.5) * scale * scale * a * (factor * series)
}
