//! Data that do not fit in one process's memory: blocks of samples, in a file or on a cluster.
//!
//! [`open_blocks`] gives an ordinary [`Data`], which fits, transforms, consensus and gene programs
//! read a block at a time. They take the same steps as on the whole matrix.
//!
//! ```
//! use nmfkit::blocks::{BlockStore, open_blocks};
//! use nmfkit::{Data, Nmf, nalgebra::DMatrix};
//!
//! let mut store = BlockStore::new_in(&std::env::temp_dir())?;
//! for first in [0, 100, 200] {
//!     let block = DMatrix::from_fn(20, 100, |i, j| (i * (first + j) % 7) as f32);
//!     store.push(&Data::from(&block))?;
//! }
//! let fit = Nmf::new(3).fit(open_blocks::<f32>(store)?)?;
//! assert_eq!(fit.coefficients.shape(), (3, 300));
//! # Ok::<(), nmfkit::Error>(())
//! ```
//!
//! For a cluster, implement [`Executor`] and [`connect`] to it. It carries each request's bytes to
//! the workers, which [decode](decode_request) it, [run](Request::run) it on each of their blocks,
//! and [merge](Reply::merge) the replies.

use std::sync::{Arc, LazyLock};

pub use nmf_core::blocks::{BlockSource, BlockState, BlockStore, Executor, Reply, Request};
use nmf_core::blocks::{LocalExecutor, TaskTable};
use nmf_core::parallel::monitor::catch_cancellation;
use nmf_core::{Data, Error, Real, Result};

/// A worker that fails this often in one fit would keep failing.
const MAX_ATTEMPTS: usize = 10;

static TASKS: LazyLock<TaskTable> = LazyLock::new(|| {
    let mut table = TaskTable::default();
    register_tasks::<f32>(&mut table);
    register_tasks::<f64>(&mut table);
    table
});

fn register_tasks<T: Real>(table: &mut TaskTable) {
    nmf_core::blocks::register_tasks::<T>(table);
    nmf_robust::register_tasks::<T>(table);
    crate::counts::register_tasks::<T>(table);
    crate::engine::register_tasks::<T>(table);
    crate::consensus::register_tasks::<T>(table);
    crate::programs::register_tasks(table);
}

/// The data in `source`. It reads them once, and fails if they are empty or hold infinity.
pub fn open_blocks<T: Real>(source: impl BlockSource + 'static) -> Result<Data<'static, T>> {
    connect(Arc::new(LocalExecutor::new(Box::new(source), &TASKS)))
}

/// The data whose blocks `executor` holds. Unless it [is local](Executor::is_local), the
/// coefficients of a result have no columns: transform each block where it is.
pub fn connect<T: Real>(executor: Arc<dyn Executor>) -> Result<Data<'static, T>> {
    Data::from_executor(executor)
}

/// The request that an [`Executor`] was given.
pub fn decode_request(bytes: &[u8]) -> Result<Request> {
    Request::decode(bytes, &TASKS)
}

/// Runs `job` again each time that a block loses its coefficients.
pub(crate) fn retry_lost_blocks<R>(mut job: impl FnMut() -> Result<R>) -> Result<R> {
    let mut attempts = (0..MAX_ATTEMPTS).map(|_| catch_cancellation(&mut job).flatten());
    attempts
        .find(|result| !matches!(result, Err(Error::BlockLost)))
        .unwrap_or(Err(Error::BlockLost))
}
