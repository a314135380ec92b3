//! Choosing the number of threads for a job.

use std::sync::{Arc, Mutex};

use crate::error::{Error, Result};
use crate::parallel::monitor::fork_context;
use rayon::{ThreadPool, ThreadPoolBuilder};

struct CachedPool {
    process: u32,
    threads: Option<usize>,
    pool: Arc<ThreadPool>,
}

static CACHED_POOL: Mutex<Option<CachedPool>> = Mutex::new(None);

/// Runs `job` on `threads` threads, or on all cores. Results do not depend on the number.
///
/// Without this, jobs run on rayon's current pool. Unlike rayon's global pool, this one also works
/// in a forked process.
pub fn with_threads<R: Send>(threads: Option<usize>, job: impl FnOnce() -> R + Send) -> Result<R> {
    let pool = get_pool(threads)?;
    Ok(fork_context(|context| pool.install(|| context.enter(job))))
}

/// [`with_threads`], while the calling thread runs `foreground_task`. It returns once both are done.
pub fn with_threads_and<R: Send, M>(
    threads: Option<usize>,
    job: impl FnOnce() -> R + Send,
    foreground_task: impl FnOnce() -> M,
) -> Result<(R, M)> {
    let mut result = None;
    let pool = get_pool(threads)?;
    let other = fork_context(|context| {
        pool.in_place_scope(|scope| {
            scope.spawn(|_| result = Some(context.enter(job)));
            foreground_task()
        })
    });
    Ok((result.expect("a scope waits for its job"), other))
}

fn get_pool(threads: Option<usize>) -> Result<Arc<ThreadPool>> {
    Error::check_parameter(threads != Some(0), "threads", 0, "at least 1")?;
    let build = || {
        let built = ThreadPoolBuilder::new().num_threads(threads.unwrap_or(0)).build();
        built.map(Arc::new).map_err(|cause| Error::ThreadSpawn(cause.to_string()))
    };
    // A lock that was held during a fork is never released in the child.
    let Ok(mut cached_pool) = CACHED_POOL.try_lock() else {
        return build();
    };
    let process = std::process::id();
    // A fork copies a pool without its threads, so it can be neither used nor shut down.
    std::mem::forget(cached_pool.take_if(|cached| cached.process != process));
    match &*cached_pool {
        // A pool that another caller is using would make this job wait for that one.
        Some(cached) if cached.threads == threads && Arc::strong_count(&cached.pool) == 1 => {
            Ok(Arc::clone(&cached.pool))
        }
        _ => Ok(Arc::clone(
            &cached_pool.insert(CachedPool { process, threads, pool: build()? }).pool,
        )),
    }
}
