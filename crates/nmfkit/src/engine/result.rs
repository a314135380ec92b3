//! The result of a fit, and its summary statistics.

use nalgebra::DMatrix;
use nmf_core::factors::Moments;
use nmf_core::linalg::{Eigen, product, symmetric_eigen, transpose_product};
use nmf_core::losses::compute_squared_loss;
use nmf_core::{Data, Error, Factors, Real, Result, Stop};
use serde::Serialize;

use super::model::Model;
use super::notes::Note;
use super::objective::Objective;

/// A fitted model, with the coefficients of its training data and a summary of the fit.
/// Serialization omits the model and the arrays.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Fit<T: Real> {
    /// The components, and all that is needed to apply them to other data.
    #[serde(skip)]
    pub model: Model,
    /// H, rank × samples: exactly what [`Model::transform`] gives for the training data. Where
    /// that would delay an interrupted fit, they are those of its last iteration. For data on a
    /// cluster it has no columns.
    #[serde(skip)]
    pub coefficients: DMatrix<T>,
    /// ‖X − WH‖/‖X‖, weighted and over the observed entries.
    pub relative_error: f64,
    /// The loss in the data's units, without penalties. The Frobenius loss is ½‖X − WH‖².
    pub loss: f64,
    /// The objective after each iteration of the best run. Extrapolation may raise it for a
    /// step, and it changes whenever a robust scale or the prior is re-estimated.
    #[serde(skip)]
    pub trace: Vec<f64>,
    /// Why that run stopped.
    pub stop: Stop,
    /// Its number of iterations.
    pub iterations: usize,
    /// Diagnostics on the data and the result.
    pub notes: Vec<Note>,
    /// For a robust loss, an outlier score from 0 to 1 for each sample. Above ½ it is an outlier.
    /// A large fit that was interrupted has none.
    #[serde(skip)]
    pub distrust: Option<Vec<f64>>,
    /// The seed that was used.
    pub seed: u64,
}

impl<T: Real> Fit<T> {
    /// The same fit with its coefficients in another precision.
    pub(super) fn cast<U: Real>(self) -> Fit<U> {
        let Self { model, relative_error, loss, trace, stop, iterations, notes, .. } = self;
        let (coefficients, distrust, seed) =
            (self.coefficients.map(T::to_real), self.distrust, self.seed);
        Fit {
            model,
            coefficients,
            relative_error,
            loss,
            trace,
            stop,
            iterations,
            notes,
            distrust,
            seed,
        }
    }
}

/// Factors in the solvers' representation, and their losses on normalized data.
pub(super) struct Evaluation<T: Real> {
    pub(super) factors: Factors<T>,
    /// ½‖X − WH‖².
    pub(super) squared_loss: f64,
    pub(super) loss: f64,
    pub(super) distrust: Option<Vec<f64>>,
}

impl<T: Real> Evaluation<T> {
    /// Solves for the coefficients of `data`. `scored_data` are `data` without their fill values,
    /// and `fitted_data` without any extreme value.
    pub(super) fn new(
        model: &Model,
        data: &Data<'_, T>,
        scored_data: &Data<'_, T>,
        fitted_data: &Data<'_, T>,
    ) -> Result<Self> {
        let factors = model.solve(data)?;
        let Factors { components, coefficients } = &factors;
        let squared_loss = compute_squared_loss(scored_data, components, coefficients)?;
        let loss = match model.objective {
            Objective::LeastSquares => squared_loss,
            Objective::Divergence(divergence) => {
                divergence.compute_accurate_total(data, components, coefficients)?
            }
            Objective::Robust(_) => model.objective.evaluate_loss(fitted_data, &factors)?,
        };
        Error::check_finite("the squared error", squared_loss)?;
        Error::check_finite("the loss", loss)?;
        let distrust = (model.objective.as_robust())
            .map(|fitted| fitted.distrust(data, components, coefficients))
            .transpose()?;
        Ok(Self { factors, squared_loss, loss, distrust })
    }
}

/// What each component explains. Under a β-divergence that is its fraction of ΣWH. Otherwise it
/// is its inner product with WH, scaled so that all sum to 1 − `relative_error`².
pub(super) fn compute_explained(
    objective: &Objective,
    w: &Moments,
    h: &Moments,
    relative_error: f64,
) -> Vec<f64> {
    let (contributions, explained_total): (Vec<f64>, f64) = match objective {
        Objective::Divergence(_) => (w.sums.iter().zip(&h.sums).map(|(w, h)| w * h).collect(), 1.0),
        _ => (
            w.gram.component_mul(&h.gram).column_iter().map(|column| column.sum()).collect(),
            // Positive, to preserve the order.
            (1.0 - relative_error.powi(2)).max(f64::EPSILON),
        ),
    };
    let total = contributions.iter().sum::<f64>().max(f64::MIN_POSITIVE);
    contributions.iter().map(|value| value / total * explained_total).collect()
}

/// The number of singular values of WH with σ² ≤ min(`MIN_RATIO`·σ₁², 10·‖X − WH‖² + 2ε·σ₁²).
pub(super) fn count_unused_components<T: Real>(
    w: &Moments,
    h: &Moments,
    squared_residual: f64,
) -> Result<usize> {
    const MIN_RATIO: f64 = 3e-7;
    let (rank, rounding) = (w.sums.len(), 2.0 * T::EPSILON.to_f64());
    let Eigen { values, mut vectors } = symmetric_eigen(&w.gram)?;
    vectors
        .column_iter_mut()
        .zip(&values)
        .for_each(|(mut vector, value)| vector *= value.max(0.0).sqrt());
    let squares =
        symmetric_eigen(&transpose_product(&vectors, &product(&h.gram, &vectors)))?.values;
    let threshold = (MIN_RATIO * squares[0]).min(10.0 * squared_residual + rounding * squares[0]);
    Ok(rank - squares.iter().filter(|&&square| square > threshold).count())
}
