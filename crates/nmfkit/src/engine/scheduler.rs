//! Runs independent fits in parallel. `fit_many`, restarts, rank selection and consensus reduce its results.

use std::collections::{HashMap, VecDeque};
use std::ops::{ControlFlow, Range};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, PoisonError};

use nmf_core::backend::check_memory;
use nmf_core::blocks::map_in_lockstep;
use nmf_core::parallel::map_independent;
use nmf_core::parallel::monitor::{catch_cancellation, check_cancelled, fork_context, run_as_step};
use nmf_core::{Error, Observer, Progress, Result};

/// Limits the results that await reduction. Threads idle only at the end of a batch.
const MAX_BATCH_SIZE_PER_THREAD: usize = 16;

/// With this many fits for each read of a block, reading is a small part of the time.
const MAX_LOCKSTEP_COUNT: usize = 16;

/// A number of independent fits.
pub(crate) struct Scheduler {
    /// The stage that a monitor sees in place of the fits' own events, unless there is one fit.
    pub(crate) stage: &'static str,
    pub(crate) task_count: usize,
    /// The peak memory of one fit.
    pub(crate) peak_bytes: u128,
    /// The memory of one result.
    pub(crate) result_bytes: u128,
    /// Whether the fits are of the same data in blocks, so that they can share each read.
    pub(crate) shares_blocks: bool,
}

impl Scheduler {
    /// The result of `task` for each index in order, computed a batch at a time.
    ///
    /// `observer` receives the same calls as if the tasks ran sequentially. After it returns
    /// `Break`, or after cancellation, a task that has not started is [`Error::Interrupted`].
    pub(crate) fn run<R: Send>(
        self,
        observer: Observer<'_>,
        task: impl Fn(usize, Observer<'_>) -> Result<R> + Sync,
    ) -> impl Iterator<Item = Result<R>> {
        let queue = ProgressQueue {
            observer,
            flow: ControlFlow::Continue(()),
            current_index: 0,
            pending: HashMap::new(),
        };
        let (queue, batch_size) = (Mutex::new(queue), self.select_batch_size());
        (0..self.task_count).step_by(batch_size).flat_map(move |first| {
            self.run_batch(first..self.task_count.min(first + batch_size), &queue, &task)
        })
    }

    /// One, unless memory holds a fit on every thread. For blocks, the fits that half of it holds.
    fn select_batch_size(&self) -> usize {
        if self.shares_blocks {
            let fits_in_memory =
                |&size: &usize| check_memory(2 * self.peak_bytes * size as u128).is_ok();
            return (1..=MAX_LOCKSTEP_COUNT.min(self.task_count))
                .rfind(fits_in_memory)
                .unwrap_or(1);
        }
        let thread_count = rayon::current_num_threads();
        let fits_in_memory = |&size: &usize| {
            let running_bytes = self.peak_bytes * thread_count.min(self.task_count) as u128;
            let pending_bytes = self.result_bytes * size.min(self.task_count) as u128;
            self.task_count > 1 && check_memory(running_bytes + pending_bytes).is_ok()
        };
        [MAX_BATCH_SIZE_PER_THREAD * thread_count, thread_count]
            .into_iter()
            .find(fits_in_memory)
            .unwrap_or(1)
    }

    fn run_batch<R: Send>(
        &self,
        indices: Range<usize>,
        queue: &Mutex<ProgressQueue<'_>>,
        task: &(impl Fn(usize, Observer<'_>) -> Result<R> + Sync),
    ) -> Vec<Result<R>> {
        let lock_queue = || queue.lock().unwrap_or_else(PoisonError::into_inner);
        let [started, completed] = [indices.start; 2].map(AtomicUsize::new);
        let run_task = |index: usize| {
            check_cancelled();
            lock_queue().flow.continue_value().ok_or(Error::Interrupted)?;
            let job = || task(index, &mut |progress| lock_queue().push(index, Some(progress)));
            match self.task_count {
                1 => job(),
                total => run_as_step(self.stage, completed.load(Ordering::Relaxed), total, job),
            }
        };
        // Only the tasks enter the monitor's context, so cancellation cannot unwind past a result.
        let mut results = fork_context(|context| {
            let run_next = |_| {
                // Tasks start in index order, so those that precede an interruption are a prefix.
                let index = started.fetch_add(1, Ordering::Relaxed);
                let result = context.enter(|| catch_cancellation(|| run_task(index))).flatten();
                completed.fetch_add(1, Ordering::Relaxed);
                _ = lock_queue().push(index, None);
                (index, result)
            };
            match self.shares_blocks {
                true => map_in_lockstep(indices.len(), run_next),
                false => map_independent(indices.len(), run_next),
            }
        });
        results.sort_by_key(|&(index, _)| index);
        results.into_iter().map(|(_, result)| result).collect()
    }
}

/// Delivers the progress of concurrent tasks to one observer, in the order of the tasks.
struct ProgressQueue<'o> {
    observer: Observer<'o>,
    /// The observer's last response. It is not called after a `Break`.
    flow: ControlFlow<()>,
    current_index: usize,
    /// For each task, what has not been delivered. `None` marks its end.
    pending: HashMap<usize, VecDeque<Option<Progress>>>,
}

impl ProgressQueue<'_> {
    fn push(&mut self, index: usize, progress: Option<Progress>) -> ControlFlow<()> {
        self.pending.entry(index).or_default().push_back(progress);
        while self.flow.is_continue()
            && let Some(next) =
                self.pending.get_mut(&self.current_index).and_then(VecDeque::pop_front)
        {
            match next {
                Some(progress) => self.flow = (self.observer)(progress),
                None => {
                    self.pending.remove(&self.current_index);
                    self.current_index += 1;
                }
            }
        }
        self.flow
    }
}
