//! What a fit minimizes: the losses, the penalties and constraints, and the prior for missing entries.

mod constraints;
mod divergence;
pub(crate) mod loss;
mod prior;
mod problem;
mod relative_error;
mod squared;

pub use constraints::{Constraints, Penalty, PenaltyScale, Side, SubproblemTerms};
pub use divergence::Divergence;
pub(crate) use divergence::PreparedDivergence;
pub use loss::{Loss, compute_sample_losses, compute_total_loss};
pub(crate) use loss::{TileLoss, sum_by_sample};
pub(crate) use prior::Coverage;
pub use prior::{Deviances, Gaussian, Prior};
pub use problem::{Problem, ProblemParameters};
pub use relative_error::{compute_relative_error, relative_error};
pub use squared::{Squared, compute_squared_loss, compute_squared_losses};

use crate::data::blocks::TaskTable;
use crate::kernels::Real;

pub(crate) fn register_tasks<T: Real>(table: &mut TaskTable) {
    table.add(compute_squared_losses::<T>);
    divergence::register_tasks::<T>(table);
    prior::register_tasks::<T>(table);
}
