//! Progress and cancellation for every job.
//!
//! A [`Monitor`] applies to whatever runs inside [`Monitor::run`], so no numerical routine takes
//! one as a parameter. Routines call [`check_cancelled`] in their long loops, and reading a tile
//! does so for them. A cancelled job unwinds to `run`, so a partial sum never reaches a result.
//! Under `panic = "abort"` nothing can unwind, and only a fit stops early, between iterations.

use std::cell::RefCell;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::error::{Error, Result};

thread_local! {
    static CURRENT: RefCell<Option<Monitor>> = const { RefCell::new(None) };
}

/// What a running job reports.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Event {
    /// The job has advanced within a stage.
    Progress {
        /// What the job is doing, such as `fitting`.
        stage: &'static str,
        /// The steps of that stage that are done.
        completed: usize,
        /// Its maximum number of steps, or zero if that is unknown.
        total: usize,
    },
    /// A job that tries several ranks has begun this one.
    Rank(usize),
    /// Each iteration must visit the zeros of a large sparse matrix. Sent before the first one.
    DenseIteration {
        /// Features × samples.
        entry_count: u64,
        /// The entries that the matrix stores.
        stored_count: u64,
        /// A rough duration of one iteration on the current threads.
        seconds: f64,
    },
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Progress { stage, total: 0, .. } => f.write_str(stage),
            Self::Progress { stage, completed, total } => write!(f, "{stage} {completed}/{total}"),
            Self::Rank(rank) => write!(f, "rank {rank}"),
            Self::DenseIteration { entry_count, stored_count, seconds } => write!(
                f,
                "Each iteration visits all {entry_count} entries, of which {stored_count} are \
                 stored, and takes roughly {seconds:.1} s. The frobenius and kl losses visit only \
                 the stored entries of data with no weights or NaN."
            ),
        }
    }
}

#[derive(Default)]
struct MonitorState {
    is_cancelled: Arc<AtomicBool>,
    callback: Option<Box<dyn Fn(Event) + Send + Sync>>,
}

/// Receives the progress of a job, and cancels it from any thread. Clones share their state.
///
/// ```
/// use nmf_core::{Error, Mixture, Monitor, nalgebra::DMatrix, nnls};
///
/// let monitor = Monitor::with_callback(|event| eprintln!("{event}"));
/// monitor.cancel();
/// let data = DMatrix::from_element(4, 3, 1.0);
/// let result = monitor.run(|| nnls(&data, &data, Mixture::NonNegative));
/// assert_eq!(result, Err(Error::Interrupted));
/// ```
#[derive(Clone, Default)]
pub struct Monitor(Arc<MonitorState>);

impl Monitor {
    /// A monitor that only cancels.
    pub fn new() -> Self {
        Self::default()
    }

    /// A monitor that also passes each event to `callback`, on one of the job's threads.
    pub fn with_callback(callback: impl Fn(Event) + Send + Sync + 'static) -> Self {
        Self(Arc::new(MonitorState {
            callback: Some(Box::new(callback)),
            ..MonitorState::default()
        }))
    }

    /// Stops the job. A fit that has completed an iteration returns its best factors so far. A
    /// job with no partial result returns [`Error::Interrupted`].
    pub fn cancel(&self) {
        self.0.is_cancelled.store(true, Ordering::Relaxed);
    }

    /// Whether [`cancel`](Self::cancel) was called.
    pub fn is_cancelled(&self) -> bool {
        self.0.is_cancelled.load(Ordering::Relaxed)
    }

    /// Runs `job` under this monitor.
    pub fn run<R>(&self, job: impl FnOnce() -> Result<R>) -> Result<R> {
        Context(Some(self.clone())).enter(|| catch_cancellation(job))?
    }
}

/// The monitor of a job, if it has one, for use on another thread.
#[derive(Clone)]
pub struct Context(Option<Monitor>);

impl Context {
    /// Runs `task` as part of that job.
    pub fn enter<R>(&self, task: impl FnOnce() -> R) -> R {
        struct RestoreGuard(Option<Monitor>);
        impl Drop for RestoreGuard {
            fn drop(&mut self) {
                CURRENT.set(self.0.take());
            }
        }
        let _restore = RestoreGuard(CURRENT.replace(self.0.clone()));
        task()
    }
}

/// Runs `spawn`, whose tasks on other threads must each [`enter`](Context::enter) the context.
///
/// `spawn` itself runs under no monitor, since a waiting rayon thread may execute tasks of an
/// unrelated job.
pub fn fork_context<R>(spawn: impl FnOnce(&Context) -> R) -> R {
    let context = Context(CURRENT.with_borrow(Clone::clone));
    run_unmonitored(|| spawn(&context))
}

/// Runs `job` with no events and no cancellation.
pub fn run_unmonitored<R>(job: impl FnOnce() -> R) -> R {
    Context(None).enter(job)
}

/// Runs `job` as one step of a `stage`. It can be cancelled, and its own events are dropped.
pub fn run_as_step<R>(
    stage: &'static str,
    completed: usize,
    total: usize,
    job: impl FnOnce() -> R,
) -> R {
    report_progress(stage, completed, total);
    let disable_events = |monitor: &Monitor| {
        let is_cancelled = Arc::clone(&monitor.0.is_cancelled);
        Monitor(Arc::new(MonitorState { is_cancelled, callback: None }))
    };
    Context(CURRENT.with_borrow(|monitor| monitor.as_ref().map(disable_events))).enter(job)
}

/// Runs `job`, and returns [`Error::Interrupted`] if cancellation unwound it, or the error of a
/// block that could not be read. What `job` was writing to is then incomplete.
pub fn catch_cancellation<R>(job: impl FnOnce() -> R) -> Result<R> {
    catch_unwind(AssertUnwindSafe(job)).map_err(|payload| match payload.downcast::<Error>() {
        Ok(error) => *error,
        Err(panic) => resume_unwind(panic),
    })
}

/// Whether the current job has been cancelled.
pub fn is_cancelled() -> bool {
    CURRENT.with_borrow(|monitor| monitor.as_ref().is_some_and(Monitor::is_cancelled))
}

/// Unwinds if the current job has been cancelled. It takes a few nanoseconds otherwise.
pub fn check_cancelled() {
    if cfg!(panic = "unwind") && is_cancelled() {
        unwind_with_error(Error::Interrupted);
    }
}

/// Unwinds to the nearest [`catch_cancellation`], which returns `error`.
#[cold]
pub(crate) fn unwind_with_error(error: Error) -> ! {
    resume_unwind(Box::new(error))
}

/// Sends `event` to the current job's callback.
pub fn report_event(event: Event) {
    // The clone ends the borrow, so that the callback may run a job of its own.
    if let Some(monitor) = CURRENT.with_borrow(Clone::clone)
        && let Some(callback) = &monitor.0.callback
    {
        callback(event);
    }
}

/// Sends an [`Event::Progress`], and then calls [`check_cancelled`].
pub fn report_progress(stage: &'static str, completed: usize, total: usize) {
    report_event(Event::Progress { stage, completed, total });
    check_cancelled();
}
