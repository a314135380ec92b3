//! The empirical Bayes prior that keeps a fit from overfitting the observed entries.
//!
//! With entries missing, a component that is near zero on a sample's observed features has an
//! ill-determined coefficient.
//!
//! Under Gaussian priors on both factors, with covariances estimated from the data
//! (Tipping and Bishop 1999; Nakajima et al. 2013), the posterior mean shrinks each singular value
//! γ of W(H − μ1ᵀ), where μ is the mean coefficient vector. The penalty with that effect is
//!
//! ```text
//! R = κ·Σ F(g),    κ = φ·(samples + features),    g² = γ²·q/κ,
//! F'(g) = 2a/(g + √(g² + 4)) + (t − a)·max(0, 1 − g/√2)
//! ```
//!
//! for a loss of dispersion φ and mean curvature q. At an activation a of one, the first term
//! multiplies a singular value g by 1 − 1/g². The second raises the value below which a direction
//! is removed to t ≤ √2, the largest that noise alone has (Marchenko and Pastur 1967). R leaves
//! the features' means free, depends on WH alone, and vanishes with φ on exact data.
//!
//! R is concave in each factor's scatter matrix, so its tangent there is a quadratic upper bound:
//! the [`Gaussian`] term of a half step. That costs one r × r eigendecomposition.

mod coverage;
mod estimate;
mod gaussian;

use std::f64::consts::SQRT_2;

pub(crate) use coverage::Coverage;
pub use estimate::Deviances;
use estimate::Schedule;
pub(super) use estimate::register_tasks;
pub use gaussian::Gaussian;
use nalgebra::{DMatrix, DVector};

use crate::factors::Moments;
use crate::kernels::Real;
use crate::linalg::{cholesky, product, symmetric_eigen, transpose_product};
use crate::losses::{Problem, Side};

/// g is taken as √(g² + this²). That bounds the prior's curvature by about ten times the loss's,
/// so a direction that was removed too early can return.
const SMOOTHING: f64 = 0.1;

/// F, as the weights of its two terms.
struct Shape {
    shrinkage: f64,
    threshold: f64,
}

impl Shape {
    fn compute_value(&self, g: f64) -> f64 {
        let inside = g.min(SQRT_2);
        self.shrinkage * (g / (g + g.hypot(2.0)) + (0.5 * g).asinh())
            + self.threshold * inside * (1.0 - 0.5 * inside / SQRT_2)
    }

    fn compute_slope(&self, g: f64) -> f64 {
        self.shrinkage * 2.0 / (g + g.hypot(2.0)) + self.threshold * (1.0 - g / SQRT_2).max(0.0)
    }
}

/// The prior at the current factors, for the update of one of them.
pub(crate) struct Linearization {
    pub(crate) gaussian: Gaussian,
    /// R.
    pub(crate) penalty: f64,
    /// The deviance that the shrinkage adds.
    pub(crate) bias: f64,
    /// The effective number of parameters of WH.
    pub(crate) degrees_of_freedom: f64,
}

/// The prior's parameters, which a [`Driver`](crate::Driver) estimates during a fit.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Prior {
    /// φ, which is zero until the first estimate.
    dispersion: f64,
    /// q.
    curvature: f64,
    /// The samples and features whose factors are estimated from entries.
    sample_count: f64,
    feature_count: f64,
    observed_count: f64,
    observed_fraction: f64,
    coverage: Coverage,
    activation: f64,
    /// The rows of the scatter matrix of H, empty samples included.
    row_count: f64,
    schedule: Schedule,
}

impl Prior {
    /// A prior of no strength, to be estimated on `problem`.
    pub fn new<T: Real>(problem: &Problem<'_, T>) -> Self {
        let (statistics, (features, samples)) = (problem.statistics(), problem.data().shape());
        let free_fraction = 1.0 - problem.constraints().fixed as f64 / problem.rank() as f64;
        let entry_count = features as f64 * samples as f64;
        let (coverage, activation) = Coverage::from_problem(problem);
        let schedule = Schedule::new(problem);
        Self {
            dispersion: 0.0,
            curvature: 1.0,
            sample_count: (samples - statistics.empty_samples.len()) as f64,
            feature_count: free_fraction * (features - statistics.empty_features.len()) as f64,
            observed_count: statistics.observed_count() as f64,
            coverage,
            activation,
            observed_fraction: statistics.observed_count() as f64 / entry_count,
            row_count: samples as f64,
            schedule,
        }
    }

    /// The prior that a fit of complete data, which needed none, implies for incomplete samples.
    /// The fit's loss had this `dispersion` and mean `curvature`.
    pub fn from_complete_fit<T: Real>(
        problem: &Problem<'_, T>,
        dispersion: f64,
        curvature: f64,
        components: &Moments,
        coefficients: &Moments,
    ) -> Option<Gaussian> {
        Self { dispersion, curvature, feature_count: 0.0, ..Self::new(problem) }
            .to_gaussian(components, coefficients)
    }

    /// The prior of a new sample's coefficients, unless φ is zero.
    pub fn to_gaussian(&self, components: &Moments, coefficients: &Moments) -> Option<Gaussian> {
        // n samples vary in at most n − 1 directions. Pseudo-samples leave the others free.
        let mut coefficients = coefficients.clone();
        let deficit = (coefficients.sums.len() as f64 + 1.0 - self.sample_count).max(0.0);
        let diagonal = coefficients.gram.diagonal() * (1.0 + deficit / self.row_count);
        coefficients.gram.set_diagonal(&diagonal);
        // P is stored for an activation of one.
        let activation = if self.activation > 0.0 { self.activation } else { 1.0 };
        let tangent = Self { activation, ..self.clone() }.linearize(
            Side::Coefficients,
            &coefficients,
            components,
        );
        let mut gaussian = tangent?.gaussian;
        gaussian.precision /= activation;
        let fraction = self.sample_count / (self.sample_count + self.feature_count);
        let strength = [fraction, (1.0 - fraction) / self.coverage.fraction]
            .map(|part| part / self.coverage.typical_weight);
        Some(Gaussian { strength, min_activation: self.activation, ..gaussian })
    }

    /// R at these factors.
    pub fn compute_penalty(&self, components: &Moments, coefficients: &Moments) -> f64 {
        self.linearize(Side::Components, components, coefficients).map_or(0.0, |at| at.penalty)
    }

    fn get_shape(&self) -> Shape {
        let (samples, features) = (self.sample_count, self.feature_count);
        let noise_edge = (samples.sqrt() + features.sqrt()) / (samples + features).sqrt();
        // The threshold is in full from a ninth missing.
        let threshold = noise_edge * (3.0 * self.activation).min(1.0);
        Shape { shrinkage: self.activation, threshold: threshold - self.activation }
    }

    /// The tangent for the update of `side`, whose moments are `own`.
    pub(crate) fn linearize(
        &self,
        side: Side,
        own: &Moments,
        other: &Moments,
    ) -> Option<Linearization> {
        let (item_count, rank) = (self.sample_count + self.feature_count, own.sums.len());
        let weight = self.dispersion * item_count;
        if !(weight.is_normal() && self.curvature.is_normal()) {
            return None;
        }
        let center = |side: Side, moments: &Moments| {
            let sums = DVector::from_column_slice(&moments.sums);
            let mean = &sums * if side == Side::Coefficients { 1.0 / self.row_count } else { 0.0 };
            (&moments.gram - &mean * sums.transpose(), mean)
        };
        let (scatter, mean) = center(side, own);
        let root = factor_semidefinite(center(side.other(), other).0, &other.gram)?;
        let eigen = symmetric_eigen(&transpose_product(&root, &product(&scatter, &root))).ok()?;

        let curvature = self.curvature;
        let shape = self.get_shape();
        let mut directions = product(&root, &eigen.vectors);
        let (mut penalty, mut effective_rank, mut bias) = (0.0, 0.0, 0.0);
        for (mut direction, &value) in directions.column_iter_mut().zip(&eigen.values) {
            let g = (value.max(0.0) * curvature / weight).sqrt().hypot(SMOOTHING);
            let ridge = shape.compute_slope(g) / g;
            direction *= (curvature * ridge).sqrt();
            penalty += weight * (shape.compute_value(g) - shape.compute_value(SMOOTHING));
            bias += curvature * ridge * ridge * value.max(0.0);
            effective_rank += 1.0 / (1.0 + ridge);
        }
        let precision = product(&directions, &directions.transpose());
        let per_direction = (item_count - (rank as f64).min(self.feature_count)).max(0.0);
        Some(Linearization {
            gaussian: Gaussian { precision, mean, min_activation: 1.0, strength: [1.0, 0.0] },
            penalty,
            bias,
            // The means add one parameter for each feature, unless they lie in the directions' span.
            degrees_of_freedom: (effective_rank * per_direction + self.feature_count)
                .min(rank as f64 * per_direction),
        })
    }
}

/// An L with LLᵀ = `matrix`, which is semidefinite up to the rounding of `gram`.
fn factor_semidefinite(mut matrix: DMatrix<f64>, gram: &DMatrix<f64>) -> Option<DMatrix<f64>> {
    [1e-12, 1e-9, 1e-6, 1e-4].into_iter().find_map(|jitter| {
        for k in 0..matrix.nrows() {
            matrix[(k, k)] += jitter * gram[(k, k)] + f64::MIN_POSITIVE;
        }
        cholesky(&matrix)
    })
}
