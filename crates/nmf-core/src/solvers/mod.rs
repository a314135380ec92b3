//! The solvers, the starts, and exact coefficients on known components.
//!
//! A [`Solver`] supplies a step, and the [`Driver`](crate::Driver) does the rest. Each solver here
//! is also a [`BlockSolver`], whose step can be divided among blocks of samples.

mod block;
pub(crate) mod chi_squared;
pub(crate) mod coordinator;
pub(crate) mod factor_state;
pub(crate) mod half_step;
mod hals;
mod loss_tracker;
pub(crate) mod memory;
mod momentum;
mod multiplicative;
mod newton;
pub(crate) mod nnls;
mod partial_product;
mod reweighted;
mod solver;
pub mod start;
mod state;
mod statistics;
pub(crate) mod sums;
pub mod svd;

pub use block::BlockSolver;
pub use chi_squared::ChiSquared;
pub use coordinator::{Algorithm, Sketch};
pub use factor_state::FactorState;
pub use hals::Hals;
pub(crate) use memory::{estimate_newton_solver_memory, estimate_nnls_solver_memory};
pub use momentum::Momentum;
pub use multiplicative::Multiplicative;
pub use newton::Newton;
pub use nnls::{MAX_PIVOTING_RANK, refine_coefficients, solve_least_squares};
pub use reweighted::Reweighted;
pub use solver::Solver;
pub use state::{SharedState, State, StepParameters};
pub use statistics::{Statistics, WeightedMoments};

use crate::error::Result;
use crate::kernels::Real;
use crate::losses::{Problem, Squared};

/// The fastest solver of the Frobenius loss for these data.
pub fn create_least_squares_solver<'a, T: Real>(
    problem: &Problem<'a, T>,
) -> Result<Box<dyn BlockSolver<T> + 'a>> {
    Ok(if problem.statistics().is_weighted() {
        Box::new(Reweighted::new(problem, &Squared))
    } else {
        Box::new(Hals::new(problem)?)
    })
}
