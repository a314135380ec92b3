//! Dropouts: outliers that replace an entry by exactly zero, whatever its clean value.
//!
//! An entry is a dropout with probability π₀. Otherwise it is zero with probability u⁻², where
//! u = 1 + p²/γ² and p is the prediction. A zero is therefore data with the posterior probability
//! z = 1/(1 + c·u²), where c = π₀/(1 − π₀).
//!
//! π₀ is estimated by EM, which alone explains binary data as all ones with dropouts. So it is at
//! most the limit π₀ of a least-squares fit to the rate of zeros,
//!
//! ```text
//! rate(p) = π₀ + (1 − π₀)·exp(−p/θ)
//! ```
//!
//! The zeros of Poisson or Bernoulli data give π₀ = 0, and dropouts give θ = 0.

use nmf_core::backend::fold_predictions;
use nmf_core::blocks::Sums;
use nmf_core::{Data, Factor, Factors, Loss, Problem, Real};
use serde::{Deserialize, Serialize};

use crate::losses::compute_squared_ratio;

/// The number of equal bins over a range of predictions or values.
pub(crate) const BIN_COUNT: usize = 32;
/// π₀ = ¼. From π₀ near zero, components fit the dropouts before EM has raised it. From ½, the
/// background of thresholded images is classified as dropouts.
pub(crate) const INITIAL_DROPOUT_ODDS: f64 = 1.0 / 3.0;
/// The range of the bins over the median entry. It holds 94% of exponentially distributed entries.
const RELATIVE_BIN_RANGE: f64 = 4.0;
/// The decrease in squared error that justifies a larger θ. An indicator's variance is at most ¼,
/// so this is a χ² of at least 4, the 5% level.
const MIN_ERROR_DECREASE: f64 = 1.0;

/// π₀ and c, from the `[entries, zeros]` in each bin of the prediction and the sum of 1 − z.
pub(crate) fn estimate_dropout_rate(
    counts: &[[f64; 2]; BIN_COUNT],
    dropout_count: f64,
) -> [f64; 2] {
    let [entry_count, zero_count] =
        [0, 1].map(|index| counts.iter().map(|bin| bin[index]).sum::<f64>());
    let fraction = (dropout_count / entry_count.max(1.0)).min(fit_rate_limit(counts, -0.5));
    // The second term is the rule of succession: after few zeros, a new one is unlikely to be
    // data. It also keeps c from zero, a fixed point of EM. Outliers are a minority, so c ≤ 1.
    [fraction, (fraction / (1.0 - fraction) + 1.0 / (1.0 + zero_count)).min(1.0)]
}

/// The limit π₀ of the rate of a value that lies at the bin `position`, from the `[entries,
/// occurrences]` in each bin of the prediction. Searches θ in half octaves, from a 32nd of a bin to three times the range.
pub(crate) fn fit_rate_limit(counts: &[[f64; 2]; BIN_COUNT], position: f64) -> f64 {
    let (mut best_error, mut best_limit) = (f64::INFINITY, 0.0);
    for decay_length in (-10..14).map(|half_octave| (0.5 * f64::from(half_octave)).exp2()) {
        let (mut cross, mut square, mut error) = (0.0, f64::MIN_POSITIVE, 0.0);
        for (bin, [entries, occurrences]) in counts.iter().enumerate() {
            let decay = (-(bin as f64 - position).abs() / decay_length).exp();
            cross += (1.0 - decay) * (occurrences - entries * decay);
            square += entries * (1.0 - decay).powi(2);
            error += decay * (entries * decay - 2.0 * occurrences);
        }
        let limit = (cross / square).clamp(0.0, 1.0);
        error += limit * (limit * square - 2.0 * cross);
        if error < best_error - MIN_ERROR_DECREASE {
            (best_error, best_limit) = (error, limit);
        }
    }
    best_limit
}

/// The weight z/u of a `residual` whose prior `odds` of being an outlier are c.
#[inline(always)]
pub(crate) fn compute_em_weight<T: Real>(residual: T, scale: T, odds: T) -> T {
    let u = T::ONE + compute_squared_ratio(residual, T::ONE / scale);
    T::ONE / (u * (T::ONE + odds * u * u)).clamp_max(T::from_f64_lossy(1e30))
}

/// The loss with that weight, ¼γ²·ln((1 + c)/(u⁻² + c)). At c = 0 it is the Cauchy loss.
#[inline(always)]
pub(crate) fn compute_log_loss<T: Real>(residual: T, scale: T, odds: T) -> T {
    // The bound keeps c·u² finite in `f32`.
    let u =
        T::ONE + compute_squared_ratio(residual, T::ONE / scale).clamp_max(T::from_f64_lossy(1e12));
    let likelihood_ratio = (T::ONE + odds) * u * u / (T::ONE + odds * u * u);
    T::from_f64_lossy(0.25) * scale * scale * likelihood_ratio.fast_ln()
}

/// The Cauchy loss of scale γ, with the weight of each zero multiplied by its z.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct DropoutCauchy {
    pub scale: f64,
    pub dropout_odds: f64,
}

impl DropoutCauchy {
    /// One EM iteration for c.
    pub(crate) fn update_odds<T: Real>(
        &mut self,
        problem: &Problem<'_, T>,
        Factors { components: w, coefficients: h }: &Factors<T>,
        median_entry: f64,
    ) {
        if problem.statistics().zero_count == 0 {
            self.dropout_odds = 1.0;
            return;
        }
        let bins_per_unit = BIN_COUNT as f64 / (RELATIVE_BIN_RANGE * median_entry);
        let data = problem.data().with_dense_iteration();
        let Sums(sums) = data.map_blocks(count_dropouts, (&*self, w, h, &bins_per_unit));
        let bins = sums.as_chunks::<3>().0;
        let counts = std::array::from_fn(|bin| [bins[bin][0], bins[bin][1]]);
        [_, self.dropout_odds] =
            estimate_dropout_rate(&counts, bins.iter().map(|bin| bin[2]).sum());
    }

    #[inline(always)]
    fn get_odds<T: Real>(&self, x: T) -> T {
        if x == T::ZERO { T::from_f64_lossy(self.dropout_odds) } else { T::ZERO }
    }
}

/// For each bin of the prediction, its entries, its zeros and their sum of 1 − z.
pub(crate) fn count_dropouts<T: Real>(
    data: &Data<'_, T>,
    loss: &DropoutCauchy,
    w: &Factor<T>,
    h: &Factor<T>,
    bins_per_unit: &f64,
) -> Sums {
    let (pass, sums) = (data.build_pass(w.rank() + 32), std::iter::repeat([[0.0; 3]; BIN_COUNT]));
    let parts = fold_predictions(data, w, h, pass, sums, |bins, tile, predicted, _| {
        for ((&x, &weight), p) in tile.values.iter().zip(tile.weights).zip(predicted) {
            let (p, observed) = (p.to_f64(), f64::from(weight > T::ZERO));
            let zero = observed * f64::from(x == T::ZERO);
            let u = 1.0 + compute_squared_ratio(p, 1.0 / loss.scale);
            let dropout = zero - zero / (1.0 + loss.dropout_odds * u * u);
            let sums = &mut bins[((p * bins_per_unit) as usize).min(BIN_COUNT - 1)];
            *sums = [sums[0] + observed, sums[1] + zero, sums[2] + dropout];
        }
    });
    Sums::from_parts(parts.iter().map(|bins| bins.as_flattened()))
}

impl<T: Real> Loss<T> for DropoutCauchy {
    #[inline(always)]
    fn value(&self, x: T, p: T) -> T {
        compute_log_loss(x - p, T::from_f64_lossy(self.scale), self.get_odds(x))
    }

    #[inline(always)]
    fn weight(&self, x: T, p: T) -> T {
        compute_em_weight(x - p, T::from_f64_lossy(self.scale), self.get_odds(x))
    }
}
