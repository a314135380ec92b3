//! The decisions of a fit, as a state machine that a caller with its own loop can run.
//!
//! Each update is extrapolated, as in Ang and Gillis (2019), "Accelerating nonnegative matrix
//! factorization algorithms using extrapolation". While the objective falls, the coefficient grows
//! as in Nesterov's method, which measured faster than their fixed rate. When it rises, the
//! extrapolation is dropped, one plain step follows, and the coefficient resumes a third lower.

use super::stopping::{MovementTest, ObjectiveHistory};
use crate::error::{Error, Result};
use crate::factors::Factor;
use crate::kernels::Real;
use crate::solvers::{Momentum, Solver};

/// What to do with the last step, in the shared state and in every block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decision {
    /// Keep its result as the one that the fit returns.
    Accept,
    /// Continue from its result without extrapolation, and return the earlier one if stopped.
    Restart,
}

/// Sets the momentum of each step, accepts or rejects the step, and tests for convergence.
///
/// ```text
/// loop {
///     shared.parameters.momentum = controller.momentum()
///     objective = one step of the solver
///     apply controller.record(objective) to the factors
///     if controller.test_convergence(accepted components) { break }
/// }
/// ```
pub struct Controller<T: Real> {
    tol: f64,
    pub(super) history: ObjectiveHistory,
    movement: Option<MovementTest<T>>,
    momentum: Option<Momentum>,
    /// Whether the next step has no momentum: the first, which mostly corrects the scale
    /// of the start, and the one after a rise, which must descend.
    skips_momentum: bool,
}

impl<T: Real> Controller<T> {
    /// `tol` is that of [`Stopping`](super::Stopping). Given the starting `components`,
    /// convergence also requires them to stop moving.
    pub fn new(solver: &dyn Solver<T>, tol: f64, components: Option<&Factor<T>>) -> Result<Self> {
        Error::check_non_negative("tol", tol)?;
        let max_angle = tol.sqrt() * solver.relative_step_length();
        Ok(Self {
            tol,
            history: ObjectiveHistory::new(solver.problem().estimate_null_loss()),
            movement: components.filter(|_| tol > 0.0).map(|w| MovementTest::new(w, max_angle)),
            momentum: solver.initial_momentum(),
            skips_momentum: true,
        })
    }

    /// The momentum of the next step.
    pub fn momentum(&self) -> Momentum {
        self.momentum.filter(|_| !self.skips_momentum).unwrap_or(Momentum::NONE)
    }

    /// Records the objective of a step. An extrapolated step is rejected if that is above the
    /// previous step's. Any other step is accepted, and fails if its objective is not finite.
    pub fn record(&mut self, objective: f64) -> Result<Decision> {
        let has_decreased = objective <= self.history.last().unwrap_or(f64::MAX);
        self.history.push(objective);
        if let Some(Momentum { coefficient, .. }) = &mut self.momentum {
            self.skips_momentum = !has_decreased && !self.skips_momentum;
            if self.skips_momentum {
                *coefficient /= 1.5;
                return Ok(Decision::Restart);
            }
            // From k/(k + 3) to (k + 1)/(k + 4).
            *coefficient = 1.0 - 3.0 / (3.0 / (1.0 - *coefficient) + 1.0);
        }
        Error::check_finite("the objective", objective).map(|_| Decision::Accept)
    }

    /// Discards the recorded objectives, since the function has changed.
    pub fn reset_objective(&mut self) {
        self.history.clear();
    }

    /// Whether the objective has stopped falling.
    pub(super) fn is_objective_converged(&self) -> bool {
        let has_stalled = self.momentum.is_some() && self.history.has_stalled();
        self.tol > 0.0 && (self.history.is_flat(self.tol) || has_stalled)
    }

    /// Whether the fit has converged. Call it once for each step, with the accepted components.
    pub fn test_convergence(&mut self, components: &Factor<T>) -> bool {
        let is_objective_converged = self.is_objective_converged();
        let is_stationary = self
            .movement
            .as_mut()
            .is_none_or(|test| test.record(components, is_objective_converged));
        // An exact fit is not unique, so its components may still move.
        is_objective_converged && (is_stationary || self.history.is_negligible())
    }
}
