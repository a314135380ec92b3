//! Data that do not fit in one process's memory: blocks of samples, in a file or on a cluster.
//!
//! [`Data::from_executor`](crate::Data::from_executor) gives data whose samples stay in their
//! blocks, and whose coefficients do too. A [`LocalExecutor`] reads the blocks of a [`BlockSource`]
//! in turn. Any other [`Executor`] carries bytes to workers, which run a [`Request`].

pub use crate::data::blocks::{
    Argument, Block, BlockSource, BlockState, BlockStore, Executor, LocalExecutor, Merge, Output,
    Reply, Request, SampleRange, Session, Sums, Task, TaskTable, map_in_lockstep,
};
pub use crate::factors::FeatureSums;
use crate::kernels::Real;
pub use crate::solvers::coordinator::SolverFactory;
use crate::solvers::coordinator::{Algorithm, convert_to_data};
use crate::solvers::solve_least_squares;

/// Adds the tasks of this crate in precision `T`. A job in `f32` also needs those in `f64`.
pub fn register_tasks<T: Real>(table: &mut TaskTable) {
    crate::data::blocks::register_tasks::<T>(table);
    crate::factors::blocks::register_tasks::<T>(table);
    crate::losses::register_tasks::<T>(table);
    crate::solvers::chi_squared::register_tasks::<T>(table);
    crate::solvers::start::register_tasks::<T>(table);
    <Algorithm as SolverFactory<T>>::register_tasks(table);
    table.add(solve_least_squares::<T>).add_without_data(convert_to_data::<T>);
}
