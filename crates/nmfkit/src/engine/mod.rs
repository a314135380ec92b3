//! The general engine. Each module uses only those that are declared before it.

mod loss;
mod notes;

mod objective;
mod score;
mod settings;

mod cost;
mod storage;

mod model;

mod builder;
mod result;
pub(crate) mod saved;
mod scheduler;

mod checkpoint;
mod initialization;

mod solve;

mod fit;

mod minibatch;
mod rank;
mod replicate;

pub use builder::Nmf;
pub(crate) use cost::estimate_copy_memory;
pub use fit::fit_many;
pub use loss::Loss;
pub use minibatch::{MiniBatchNmf, MiniBatchState};
pub use model::Model;
pub use notes::Note;
pub use rank::{RankScore, RankSelection};
pub(crate) use replicate::{Replicator, Solution};
pub use result::Fit;
pub(crate) use scheduler::Scheduler;
pub(crate) use score::Score;
pub use settings::{ComponentNorm, Settings, Start};

pub(crate) fn register_tasks<T: nmf_core::Real>(table: &mut nmf_core::blocks::TaskTable) {
    table
        .add(objective::solve_block::<T>)
        .add(score::compute_item_losses::<T>)
        .add(score::compute_null_losses::<T>)
        .add(score::sum_pearson_errors::<T>);
}
