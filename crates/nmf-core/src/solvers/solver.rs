//! The interface between a solver and the driver.

use super::{Momentum, SharedState, State};
use crate::error::Result;
use crate::factors::Factor;
use crate::kernels::Real;
use crate::losses::{Deviances, Problem};

/// An algorithm that improves both factors a step at a time.
pub trait Solver<T: Real>: Send {
    /// What it solves.
    fn problem(&self) -> &Problem<'_, T>;

    /// Updates each factor once, and returns the objective at unit scale as seen during the step.
    fn step(&mut self, state: &mut State<T>) -> Result<f64>;

    /// How well the accepted factors fit, if this solver applies the driver's
    /// [`Prior`](crate::losses::Prior).
    fn compute_deviances(
        &self,
        _shared: &SharedState<T>,
        _coefficients: &Factor<T>,
    ) -> Option<Deviances> {
        None
    }

    /// How far a step moves the factors, relative to one that nearly solves for each in turn.
    /// The stopping test allows movement in proportion.
    fn relative_step_length(&self) -> f64 {
        1.0
    }

    /// The momentum to start from, or `None` for plain steps, all of which are accepted.
    fn initial_momentum(&self) -> Option<Momentum> {
        None
    }
}
