//! Cancellation of dense factorizations, which have no loop of ours to check in.

use std::panic::resume_unwind;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use crate::error::{Error, Result};
use crate::parallel::monitor::{Monitor, check_cancelled, is_cancelled};

/// Multiply-adds that take about 0.1 s in an unblocked factorization.
const MIN_DETACHED_COST: usize = 1 << 28;
const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// Runs `task`, of about `cost` multiply-adds, so that a cancelled job need not wait for it.
///
/// A costly task runs on its own thread while this one waits. After cancellation that thread
/// continues to its next check, and its result is dropped. `task` must not use the rayon pool.
pub fn run_detached<R: Send + 'static>(
    cost: usize,
    task: impl FnOnce() -> Result<R> + Send + 'static,
) -> Result<R> {
    check_cancelled();
    if cost < MIN_DETACHED_COST {
        return task();
    }
    let (monitor, (sender, receiver)) = (Monitor::new(), mpsc::channel::<()>());
    let worker = std::thread::Builder::new().spawn({
        let monitor = monitor.clone();
        move || {
            let _sender = sender;
            monitor.run(task)
        }
    });
    let worker = worker.map_err(|cause| Error::ThreadSpawn(cause.to_string()))?;
    while receiver.recv_timeout(POLL_INTERVAL) == Err(RecvTimeoutError::Timeout) {
        if is_cancelled() {
            monitor.cancel();
            check_cancelled();
        }
    }
    worker.join().unwrap_or_else(|panic| resume_unwind(panic))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cancelled_job_does_not_wait_for_its_task() {
        let (monitor, (release, blocked)) = (Monitor::new(), mpsc::channel::<()>());
        let canceller = monitor.clone();
        let task = move || {
            canceller.cancel();
            Ok(blocked.recv())
        };
        assert_eq!(monitor.run(|| run_detached(usize::MAX, task)), Err(Error::Interrupted));
        drop(release);
        assert_eq!(run_detached(usize::MAX, || Ok(7)), Ok(7));
    }
}
