//! Relative penalties under a robust loss.
//!
//! They are calibrated for least squares, whose gradient grows with the residual until it balances
//! the penalty's. A robust loss has a bounded gradient. If the residuals that a penalty causes lie
//! beyond the loss's scale, nothing balances it, and the factors fall to zero.

use nmf_core::factors::Moments;
use nmf_core::{Constraints, Factors, Penalty, PenaltyScale, Problem, Real, Result};

use crate::FittedLoss;
use crate::residuals::{Term, sum_by_sample};

/// About the fraction by which the relative penalties shrink WH.
pub(crate) fn compute_shrinkage<T: Real>(problem: &Problem<'_, T>) -> f64 {
    let Constraints { components, coefficients, scale, .. } = *problem.constraints();
    let total = components.l1 + components.l2 + coefficients.l1 + coefficients.l2;
    if scale == PenaltyScale::Relative { total.min(1.0) } else { 0.0 }
}

/// `problem` without its relative penalties. A fit starts on this: the gradient at an entry that is
/// still far from its prediction is too small to overcome them.
pub(crate) fn remove_relative_penalties<'a, T: Real>(
    problem: &Problem<'a, T>,
) -> Result<Problem<'a, T>> {
    let mut constraints = *problem.constraints();
    if constraints.scale == PenaltyScale::Relative {
        (constraints.components, constraints.coefficients) = Default::default();
    }
    problem.clone().with_constraints(constraints)
}

/// Twice the root mean square residual that the relative penalties cause in each feature.
pub(crate) fn estimate_feature_floors<T: Real>(
    problem: &Problem<'_, T>,
    factors: &Factors<T>,
) -> Vec<f64> {
    let (w, samples) = (&factors.components, factors.coefficients.len() as f64);
    let (product, shrinkage) = (
        w.mul_matrix(&Moments::from_factor(&factors.coefficients).gram),
        compute_shrinkage(problem),
    );
    let sum_squares =
        |i| (0..w.rank()).map(|k| (w.get(i, k) * product.get(i, k)).to_f64()).sum::<f64>();
    (0..w.len()).map(|i| 2.0 * shrinkage * (sum_squares(i) / samples).sqrt()).collect()
}

/// Twice the residual that the relative penalties cause at the entries that dominate ‖WH‖. The
/// noise level is held above this, so that those entries stay inliers.
pub(crate) fn estimate_noise_floor<T: Real>(problem: &Problem<'_, T>, factors: &Factors<T>) -> f64 {
    let shrinkage = compute_shrinkage(problem);
    if shrinkage == 0.0 {
        return 0.0;
    }
    let Factors { components: w, coefficients: h } = factors;
    let [squares, fourth_powers] =
        [2, 4].map(|power| sum_by_sample(problem.data(), w, h, &Term::Power(power)).sums()[0]);
    let dominant = (fourth_powers / squares).sqrt();
    2.0 * shrinkage * dominant.clamp_min(0.0).clamp_max(problem.statistics().max_abs)
}

/// `problem` with its relative penalties scaled for a loss of this mean `curvature`.
pub(crate) fn scale_penalties<'a, T: Real>(
    problem: &Problem<'a, T>,
    curvature: f64,
    components: &Moments,
    coefficients: &Moments,
) -> Problem<'a, T> {
    // An L1 penalty is in units of ‖X‖, which outliers inflate. ‖WH‖ is free of them.
    let fitted_norm =
        (problem.statistics().mean_weight() * components.gram.dot(&coefficients.gram)).sqrt();
    let l1 = curvature * (fitted_norm / problem.statistics().norm).clamp_max(1.0);
    problem.clone().with_relative_gain(Penalty { l1, l2: curvature })
}

impl FittedLoss {
    /// `problem` with its relative penalties scaled for this loss, at factors with these moments.
    pub fn scale_penalties<'a, T: Real>(
        &self,
        problem: &Problem<'a, T>,
        components: &Moments,
        coefficients: &Moments,
    ) -> Problem<'a, T> {
        scale_penalties(
            problem,
            self.estimate_curvature() / self.solver_gain(),
            components,
            coefficients,
        )
    }

    /// About the mean second derivative of the solvers' loss on Gaussian noise. For Huber's
    /// with a threshold c below σ, it is the probability √(2/π)·c/σ of a residual within c.
    pub fn estimate_curvature(&self) -> f64 {
        if self.mixture.is_some() {
            return 1.0;
        }
        let scale = self.cutoff().map_or(self.scale, |cutoff| cutoff.min(self.scale));
        let probability = (0.8 * scale / self.noise_std).min(1.0);
        if self.kind.is_convex() { probability } else { probability * probability }
    }
}
