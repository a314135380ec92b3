//! A loss with its estimated parameters.

use nmf_core::factors::Moments;
use nmf_core::losses::{Divergence, Gaussian, Prior, SubproblemTerms, compute_squared_loss};
use nmf_core::solvers::solve_least_squares;
use nmf_core::{Data, Factor, Factors, Problem, Real, Result};
use nmf_robust::FittedLoss;
use serde::{Deserialize, Serialize};

/// Its parameters refer to the normalized training data.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Objective {
    LeastSquares,
    Divergence(Divergence),
    Robust(Box<FittedLoss>),
}

/// The moments of the components and of the coefficients.
pub(super) fn compute_moments<T: Real>(factors: &Factors<T>) -> [Moments; 2] {
    [&factors.components, &factors.coefficients].map(Moments::from_factor)
}

/// `scale`, or 1 if dividing by it would not be finite.
pub(super) fn replace_degenerate_scale(scale: f64) -> f64 {
    if scale.is_normal() { scale } else { 1.0 }
}

impl Objective {
    pub(super) fn as_robust(&self) -> Option<&FittedLoss> {
        if let Self::Robust(fitted) = self { Some(fitted) } else { None }
    }

    /// `problem` with its relative penalties scaled for this loss, at factors with these moments.
    pub(super) fn scale_penalties<'a, T: Real>(
        &self,
        problem: &Problem<'a, T>,
        components: &Moments,
        coefficients: &Moments,
    ) -> Problem<'a, T> {
        match self {
            Self::Robust(fitted) => fitted.scale_penalties(problem, components, coefficients),
            _ => problem.clone(),
        }
    }

    /// The ratio of the solvers' loss to the reported loss. A prior is in the solvers' units.
    pub(super) fn get_solver_gain(&self) -> f64 {
        self.as_robust().map_or(1.0, FittedLoss::solver_gain)
    }

    /// The prior for incomplete samples that follows from a fit of complete data with this `loss`.
    pub(super) fn infer_prior<T: Real>(
        &self,
        problem: &Problem<'_, T>,
        loss: f64,
        components: &Moments,
        coefficients: &Moments,
    ) -> Option<Gaussian> {
        let (features, samples) = problem.data().shape();
        let count_degrees_of_freedom =
            |count: usize| count.saturating_sub(problem.rank()).max(1) as f64;
        let deviance =
            2.0 * loss / count_degrees_of_freedom(features) / count_degrees_of_freedom(samples);
        let (dispersion, curvature) = match self {
            Self::LeastSquares => (deviance, 1.0),
            Self::Divergence(divergence) => (deviance, divergence.compute_mean_curvature(problem)),
            Self::Robust(fitted) => {
                let curvature = fitted.estimate_curvature();
                (curvature * fitted.noise_std().powi(2), curvature)
            }
        };
        Prior::from_complete_fit(problem, dispersion, curvature, components, coefficients)
    }

    /// The same objective for data with only these features.
    pub(super) fn select_features(&self, features: &[usize]) -> Self {
        match self {
            Self::Robust(fitted) => Self::Robust(Box::new(fitted.select_features(features))),
            other => other.clone(),
        }
    }

    /// Each sample's optimal coefficients, from a cold start.
    pub(super) fn solve_coefficients<T: Real>(
        &self,
        data: &Data<'_, T>,
        components: &Factor<f64>,
        terms: &SubproblemTerms,
    ) -> Result<Factor<T>> {
        data.map_blocks(solve_block, (self, components, terms))
    }

    /// The loss, without penalties.
    pub(super) fn evaluate_loss<T: Real>(
        &self,
        data: &Data<'_, T>,
        factors: &Factors<T>,
    ) -> Result<f64> {
        let Factors { components, coefficients } = factors;
        match self {
            Self::LeastSquares => compute_squared_loss(data, components, coefficients),
            Self::Divergence(divergence) => {
                divergence.compute_total(data, components, coefficients)
            }
            Self::Robust(fitted) => fitted.compute_total(data, components, coefficients),
        }
    }
}

pub(super) fn solve_block<T: Real>(
    data: &Data<'_, T>,
    objective: &Objective,
    components: &Factor<f64>,
    terms: &SubproblemTerms,
) -> Result<Factor<T>> {
    match objective {
        Objective::LeastSquares => solve_least_squares(data, components, terms),
        Objective::Divergence(divergence) => {
            divergence.solve_coefficients(data, &components.cast(), terms)
        }
        Objective::Robust(fitted) => fitted.solve_coefficients(data, &components.cast(), terms),
    }
}
