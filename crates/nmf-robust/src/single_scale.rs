//! A fit with one scale for all entries, proportional to the noise level σ of the residuals.

use nmf_core::factors::Moments;
use nmf_core::parallel::monitor::catch_cancellation;
use nmf_core::{Driver, Factors, Problem, Real, Result, Stopping};

use crate::dropout::{DropoutCauchy, INITIAL_DROPOUT_ODDS};
use crate::fit::{ITERATIONS_PER_STAGE, has_scale_converged, is_last_stage};
use crate::penalty::{compute_shrinkage, estimate_noise_floor, remove_relative_penalties};
use crate::residuals::ResidualStatistics;
use crate::stage::Stage;
use crate::{FittedLoss, Kind, LossParameters};

/// The smoothing width of the L1 loss starts at σ, and is multiplied by this after each stage.
const SMOOTHING_DECAY: f64 = 0.7;

pub(crate) fn fit_single_scale<T: Real>(
    problem: &Problem<'_, T>,
    kind: Kind,
    parameters: LossParameters,
    mut factors: Factors<T>,
    residuals: ResidualStatistics,
    driver: &mut Driver<'_>,
) -> Result<(Factors<T>, FittedLoss)> {
    let mut loss = FittedLoss::new(kind, parameters, residuals);
    loss.dropout_odds = if kind.is_convex() { 0.0 } else { INITIAL_DROPOUT_ODDS };
    if compute_shrinkage(problem) > 0.0 {
        let unpenalized = remove_relative_penalties(problem)?;
        factors = loss.run_continuation(&unpenalized, parameters, factors, driver)?;
        loss.update_scales(problem, parameters, &factors);
    }
    factors = loss.run_continuation(problem, parameters, factors, driver)?;
    Ok((loss.run_stage(problem, None, factors, driver.stopping(), driver)?, loss))
}

impl FittedLoss {
    /// Alternates short stages with new estimates of the scales, until those converge.
    fn run_continuation<T: Real>(
        &mut self,
        problem: &Problem<'_, T>,
        parameters: LossParameters,
        mut factors: Factors<T>,
        driver: &mut Driver<'_>,
    ) -> Result<Factors<T>> {
        let (stopping, mut previous) = (Stopping::after(ITERATIONS_PER_STAGE), f64::INFINITY);
        for stage in 0.. {
            // Until the last stage there is no cutoff, and a given scale is at least the estimate.
            let ratio = self.kind.tuning_constant().max(SMOOTHING_DECAY.powi(stage as i32));
            let scale = self.scale.max(ratio * self.noise_std);
            if has_scale_converged(previous, scale) || is_last_stage(stage, driver) {
                break;
            }
            previous = scale;
            let current = Self { scale, cutoff: f64::INFINITY, ..self.clone() };
            // Dropouts are all equal, so a local minimum can fit them in place of the data.
            let dropout = (!self.kind.is_convex()).then(|| {
                let mut loss = DropoutCauchy { scale, dropout_odds: self.dropout_odds };
                catch_cancellation(|| loss.update_odds(problem, &factors, self.median_entry)).ok();
                self.dropout_odds = loss.dropout_odds;
                loss
            });
            factors = current.run_stage(problem, dropout, factors, stopping, driver)?;
            self.update_scales(problem, parameters, &factors);
        }
        Ok(factors)
    }

    /// Estimates the scales from the residuals and the penalties, unless the job is cancelled.
    fn update_scales<T: Real>(
        &mut self,
        problem: &Problem<'_, T>,
        parameters: LossParameters,
        factors: &Factors<T>,
    ) {
        _ = catch_cancellation(|| {
            let mut residuals = ResidualStatistics::compute(problem.data(), factors);
            let floor = estimate_noise_floor(problem, factors);
            residuals.noise_std = residuals.noise_std.max(floor);
            let next = Self::new(self.kind, parameters, residuals);
            let scale = parameters.scale.unwrap_or(next.scale.max(floor));
            *self = Self { scale, dropout_odds: self.dropout_odds, ..next };
        });
    }

    /// Minimizes this loss, or the `dropout` loss with this scale and noise level.
    pub(crate) fn run_stage<T: Real>(
        &self,
        problem: &Problem<'_, T>,
        dropout: Option<DropoutCauchy>,
        factors: Factors<T>,
        stopping: Stopping,
        driver: &mut Driver<'_>,
    ) -> Result<Factors<T>> {
        let [w, h] = [&factors.components, &factors.coefficients].map(Moments::from_factor);
        let problem = self.scale_penalties(problem, &w, &h);
        Stage::SingleScale(self.clone(), dropout).run(&problem, factors, stopping, driver)
    }
}
