//! Threads: deterministic parallel passes, thread pools, progress and cancellation.

mod detached;
pub mod monitor;
pub(crate) mod pass;
mod pool;

pub use detached::run_detached;
pub(crate) use pass::{Pass, count_threads, panel_range};
pub use pass::{map_independent, run_in_thread_pool, run_single_threaded};
pub use pool::{with_threads, with_threads_and};
