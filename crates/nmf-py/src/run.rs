//! Runs a job without the GIL, while the calling thread checks for signals and reports progress.

use std::ops::ControlFlow;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use nmfkit::{Data, Event, Monitor, Observer, Progress, Real};
use pyo3::prelude::*;

use crate::output::to_value_error;

/// How often the caller checks for signals and reports progress.
const POLL_INTERVAL: Duration = Duration::from_millis(200);
/// Up to this many entries and this rank, waking a thread takes about as long as the job.
const SMALL_ENTRY_COUNT: usize = 1 << 15;
const SMALL_RANK: usize = 32;

/// How to run a job.
#[derive(FromPyObject)]
pub(crate) struct Runner {
    threads: Option<usize>,
    /// Called with the text of a stage.
    print_stage: Option<Py<PyAny>>,
    /// Called with the iteration and the objective.
    print_iteration: Option<Py<PyAny>>,
    /// Called with the text of any event other than progress.
    warn: Py<PyAny>,
    /// A `threading.Event`, for Python code that the job calls.
    cancelled: Py<PyAny>,
    /// The index, in errors, of the first sample of the data.
    first_sample: usize,
}

/// What the job has reported since the last poll.
#[derive(Default)]
struct PendingEvents {
    /// Of each stage, only the latest.
    events: Vec<Event>,
    iteration: Option<Progress>,
}

fn get_stage(event: &Event) -> Option<&'static str> {
    match event {
        Event::Progress { stage, .. } => Some(stage),
        Event::Rank(_) => Some("rank"),
        _ => None,
    }
}

impl PendingEvents {
    fn push_event(&mut self, event: Event) {
        if let Some(stage) = get_stage(&event) {
            self.events.retain(|previous| get_stage(previous) != Some(stage));
        }
        self.events.push(event);
    }

    /// An iteration replaces the solver's event for the same step, which lacks the objective.
    fn push_iteration(&mut self, progress: Progress) {
        self.events.pop_if(|event| {
            matches!(*event, Event::Progress { completed, total, .. } if (completed, total) == (progress.iteration, progress.max_iter))
        });
        self.iteration = Some(progress);
    }
}

fn lock_pending(pending: &Mutex<PendingEvents>) -> MutexGuard<'_, PendingEvents> {
    pending.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Runner {
    /// Runs `job`, whose first stage is called `stage`.
    ///
    /// Python handles signals on its main thread only, so the job runs on another. After Ctrl-C
    /// this still waits for the job to stop, because the job borrows the caller's arrays.
    pub(crate) fn run<R: Send>(
        &self,
        py: Python<'_>,
        stage: &'static str,
        job: impl FnOnce(Observer<'_>) -> nmfkit::Result<R> + Send,
    ) -> PyResult<R> {
        let pending = &Arc::new(Mutex::new(PendingEvents::default()));
        lock_pending(pending).push_event(Event::Progress { stage, completed: 0, total: 0 });
        let monitor = &Monitor::with_callback({
            let pending = Arc::clone(pending);
            move |event| lock_pending(&pending).push_event(event)
        });
        py.detach(|| {
            let (sender, receiver) = mpsc::channel();
            let worker = move || {
                let _sender = sender;
                let mut observer = |progress| {
                    lock_pending(pending).push_iteration(progress);
                    ControlFlow::Continue(())
                };
                monitor.run(|| job(&mut observer))
            };
            let supervise = || {
                self.poll_worker(pending, &receiver).or_else(|error| {
                    monitor.cancel();
                    Python::attach(|py| self.cancelled.call_method0(py, "set").and(Err(error)))
                })
            };
            let (result, polled) = nmfkit::with_threads_and(self.threads, worker, supervise)
                .map_err(to_value_error)?;
            polled.and(result.map_err(|error| self.convert_error(error)))
        })
    }

    /// As [`run`](Self::run), but a small job runs on the calling thread. `job` must use no
    /// threads other than those of its passes.
    pub(crate) fn run_sized<T: Real, R: Send>(
        &self,
        py: Python<'_>,
        stage: &'static str,
        (data, rank): (&Data<'_, T>, usize),
        job: impl FnOnce() -> nmfkit::Result<R> + Send,
    ) -> PyResult<R> {
        let size = data.entry_count().max(data.features()).max(data.samples());
        if size <= SMALL_ENTRY_COUNT && rank <= SMALL_RANK && self.print_stage.is_none() {
            py.detach(|| nmfkit::run_single_threaded(job))
                .map_err(|error| self.convert_error(error))
        } else {
            self.run(py, stage, |_| job())
        }
    }

    fn convert_error(&self, error: nmfkit::Error) -> PyErr {
        to_value_error(error.shift_sample(self.first_sample))
    }

    /// Returns when the worker drops its end of the channel, or as soon as Python raises.
    fn poll_worker(&self, pending: &Mutex<PendingEvents>, receiver: &Receiver<()>) -> PyResult<()> {
        loop {
            let is_running = receiver.recv_timeout(POLL_INTERVAL) == Err(RecvTimeoutError::Timeout);
            let reported = std::mem::take(&mut *lock_pending(pending));
            Python::attach(|py| {
                self.deliver_events(py, reported).and_then(|()| py.check_signals())
            })?;
            if !is_running {
                return Ok(());
            }
        }
    }

    fn deliver_events(
        &self,
        py: Python<'_>,
        PendingEvents { events, iteration }: PendingEvents,
    ) -> PyResult<()> {
        for event in events {
            let callback =
                get_stage(&event).map_or(Some(&self.warn), |_| self.print_stage.as_ref());
            if let Some(callback) = callback {
                callback.call1(py, (event.to_string(),))?;
            }
        }
        if let (Some(callback), Some(progress)) = (&self.print_iteration, iteration) {
            callback.call1(py, (progress.iteration, progress.loss))?;
        }
        Ok(())
    }
}
