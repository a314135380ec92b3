//! Scores of predictions that compare across ranks. A score follows the loss of the fit.

use nmf_core::losses::{Divergence, compute_sample_losses, compute_squared_losses};
use nmf_core::{Data, Factor, Real, Result};
use serde::{Deserialize, Serialize};

use super::loss::{Family, Loss};
use super::objective::replace_degenerate_scale;

/// Under a robust loss, an error counts as at most this many times the mean entry.
const RESIDUAL_CAP_FACTOR: f64 = 10.0;
/// The pseudocount, as a fraction of the smallest or the mean entry, whichever is less.
const PSEUDOCOUNT_FRACTION: f64 = 0.01;

/// Its parameters are in the data's units.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) enum Score {
    SquaredError,
    /// `pseudocount` is added to each prediction, since one count that was predicted to be zero
    /// would have infinite deviance. `mean` is the prediction of the null model.
    Deviance {
        divergence: Divergence,
        pseudocount: f64,
        mean: f64,
    },
    /// The cap keeps the outliers that a robust loss ignores from dominating the score.
    AbsoluteError {
        cap: f64,
    },
}

#[derive(Clone, Copy)]
struct CappedAbsoluteError {
    cap: f64,
}

impl<T: Real> nmf_core::Loss<T> for CappedAbsoluteError {
    #[inline(always)]
    fn value(&self, x: T, p: T) -> T {
        (x - p).abs().clamp_max(T::from_f64_lossy(self.cap))
    }

    #[inline(always)]
    fn weight(&self, x: T, p: T) -> T {
        T::ONE / (x - p).abs()
    }
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct PearsonError {
    beta: f64,
    pseudocount: f64,
}

impl<T: Real> nmf_core::Loss<T> for PearsonError {
    #[inline(always)]
    fn value(&self, x: T, p: T) -> T {
        T::from_f64_lossy(0.5) * (x - p) * (x - p) * nmf_core::Loss::weight(self, x, p)
    }

    #[inline(always)]
    fn weight(&self, _: T, p: T) -> T {
        let p = (p + T::from_f64_lossy(self.pseudocount)).clamp_min(T::TINY);
        (T::from_f64_lossy(self.beta - 2.0) * p.fast_ln()).fast_exp()
    }
}

impl Score {
    pub(crate) fn new<T: Real>(loss: Loss, data: &Data<'_, T>) -> Result<Self> {
        let statistics = data.compute_statistics()?;
        match loss.family() {
            Family::LeastSquares => return Ok(Self::SquaredError),
            Family::Divergence(divergence) => {
                // Checked here so that the position is in the whole data, not in a fold.
                data.require_non_negative("a beta-divergence")?;
                let mean = statistics.mean_abs();
                let pseudocount = PSEUDOCOUNT_FRACTION * mean.min(statistics.min_abs_nonzero);
                return Ok(Self::Deviance { divergence, pseudocount, mean });
            }
            Family::Robust(_) => {}
        }
        // Extreme values inflate the mean, so it is taken again without them until it converges.
        let mut cap = RESIDUAL_CAP_FACTOR * statistics.mean_abs_nonzero;
        loop {
            let lower =
                RESIDUAL_CAP_FACTOR * data.mask_above(cap).compute_statistics()?.mean_abs_nonzero;
            if 2.0 * lower >= cap {
                return Ok(Self::AbsoluteError { cap: lower });
            }
            cap = lower;
        }
    }

    /// Each sample's loss, for data that have been divided by `data_scale`.
    pub(crate) fn compute_losses<T: Real>(
        self,
        data_scale: f64,
        data: &Data<'_, T>,
        components: &Factor<T>,
        coefficients: &Factor<T>,
    ) -> Result<Vec<f64>> {
        let losses =
            data.map_blocks(compute_item_losses, (&self, &data_scale, components, coefficients))?;
        Ok(losses.to_columns().data.into())
    }

    /// Each sample's loss under the null model: the mean entry for a deviance, and otherwise zero.
    pub(crate) fn compute_null_losses<T: Real>(
        self,
        data_scale: f64,
        data: &Data<'_, T>,
    ) -> Result<Vec<f64>> {
        data.map_blocks(compute_null_losses, (&self, &data_scale))
    }

    /// For a deviance, its quadratic approximation ½Σ(x − p)²·p^(β − 2), for the same arguments as
    /// [`compute_losses`](Self::compute_losses).
    pub(crate) fn compute_pearson_loss<T: Real>(
        self,
        data_scale: f64,
        data: &Data<'_, T>,
        components: &Factor<T>,
        coefficients: &Factor<T>,
    ) -> Option<f64> {
        let Self::Deviance { divergence, pseudocount, .. } = self else { return None };
        let loss = PearsonError { beta: divergence.beta, pseudocount: pseudocount / data_scale };
        Some(data.map_blocks(sum_pearson_errors, (&loss, components, coefficients)))
    }

    /// The mean magnitude of the non-zero entries, without extreme values if the score is robust.
    pub(crate) fn compute_data_scale<T: Real>(self, data: &Data<'_, T>) -> Result<f64> {
        Ok(replace_degenerate_scale(match self {
            Self::AbsoluteError { cap } => cap / RESIDUAL_CAP_FACTOR,
            _ => data.compute_statistics()?.mean_abs_nonzero,
        }))
    }

    /// The homogeneity degree of the score in the data.
    pub(crate) fn degree(self) -> f64 {
        match self {
            Self::SquaredError => 2.0,
            Self::Deviance { divergence, .. } => divergence.beta,
            Self::AbsoluteError { .. } => 1.0,
        }
    }

    /// The p for which the score of a small residual e is proportional to |e|ᵖ.
    pub(crate) fn residual_power(self) -> f64 {
        if let Self::AbsoluteError { .. } = self { 1.0 } else { 2.0 }
    }
}

pub(super) fn compute_item_losses<T: Real>(
    data: &Data<'_, T>,
    score: &Score,
    data_scale: &f64,
    components: &Factor<T>,
    coefficients: &Factor<T>,
) -> Result<Factor<f64>> {
    match *score {
        Score::SquaredError => compute_squared_losses(data, components, coefficients),
        Score::Deviance { divergence, pseudocount, .. } => divergence.compute_sample_losses(
            data,
            &append_constant(components, pseudocount / data_scale),
            &append_constant(coefficients, 1.0),
        ),
        Score::AbsoluteError { cap } => {
            let loss = CappedAbsoluteError { cap: cap / data_scale };
            Ok(compute_sample_losses(&data.with_dense_iteration(), components, coefficients, &loss))
        }
    }
}

pub(super) fn compute_null_losses<T: Real>(
    data: &Data<'_, T>,
    score: &Score,
    data_scale: &f64,
) -> Result<Vec<f64>> {
    let mean = if let Score::Deviance { mean, .. } = score { mean / data_scale } else { 0.0 };
    let [components, coefficients] = [(data.features(), mean), (data.samples(), 1.0)]
        .map(|(len, value)| Factor::from_fn(len, 1, |_, _| T::from_f64_lossy(value)));
    score.compute_losses(*data_scale, data, &components, &coefficients)
}

pub(super) fn sum_pearson_errors<T: Real>(
    data: &Data<'_, T>,
    loss: &PearsonError,
    components: &Factor<T>,
    coefficients: &Factor<T>,
) -> f64 {
    compute_sample_losses(&data.with_dense_iteration(), components, coefficients, loss).sums()[0]
}

fn append_constant<T: Real>(factor: &Factor<T>, value: f64) -> Factor<T> {
    let rank = factor.rank();
    let get = |item, k| if k < rank { factor.get(item, k) } else { T::from_f64_lossy(value) };
    Factor::from_fn(factor.len(), rank + 1, get)
}
