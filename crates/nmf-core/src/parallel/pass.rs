//! The blocked pass: how work on samples is shared among threads.

use std::cell::Cell;
use std::ops::Range;

use rayon::prelude::*;

use crate::kernels::LANES;
use crate::parallel::monitor::{check_cancelled, fork_context};

/// Multiply-adds that are worth handing to another thread.
const GRAIN_SIZE: usize = 1 << 20;
/// Beyond 2⁵ groups, their number grows as the cube root of the possible number. Each holds buffers
/// and partial sums, whose part of the time and memory then falls as problems grow.
const LINEAR_GROUP_BITS: u32 = 5;

thread_local! {
    static IS_SINGLE_THREADED: Cell<bool> = const { Cell::new(false) };
}

/// A division of samples into groups of whole panels, each panel [`LANES`] samples wide.
///
/// The division depends on the problem alone, and results come back in the groups' order. Sums
/// are therefore the same, to the last bit, on any number of threads.
#[derive(Clone, Copy, Debug)]
pub struct Pass {
    panels: usize,
    groups: usize,
}

impl Pass {
    /// A pass over `samples` that takes about `cost` multiply-adds in all.
    pub fn new(samples: usize, cost: usize) -> Self {
        Self { panels: samples.div_ceil(LANES), groups: usize::MAX }.limit_groups(cost / GRAIN_SIZE)
    }

    /// A pass with one index in each of its `groups`.
    pub(crate) fn from_groups(groups: usize) -> Self {
        Self { panels: groups, groups }
    }

    /// The same pass in at most `groups` groups, for a task whose groups each need much memory.
    pub fn limit_groups(self, groups: usize) -> Self {
        // A power of two divides evenly among the usual numbers of cores.
        let bits = groups.min(self.panels).max(1).ilog2();
        let excess = bits.saturating_sub(LINEAR_GROUP_BITS);
        let groups = self.groups.min(1 << (bits - excess + excess / 3));
        Self { groups, ..self }
    }

    /// The number of groups.
    pub fn groups(self) -> usize {
        self.groups
    }

    /// The panels of each group.
    pub fn ranges(self) -> impl Iterator<Item = Range<usize>> {
        let bound = move |group: usize| (group * self.panels).div_ceil(self.groups);
        (0..self.groups).map(move |group| bound(group)..bound(group + 1))
    }

    /// Each group's part of `items`, of which a whole panel owns `per_panel`.
    pub fn split<U>(self, mut items: &mut [U], per_panel: usize) -> impl Iterator<Item = &mut [U]> {
        self.ranges().map(move |panels| {
            let count = items.len().min(panels.len() * per_panel);
            items.split_off_mut(..count).unwrap_or_default()
        })
    }

    /// Calls `work` with each group's panels, in parallel.
    pub fn map<R: Send>(self, work: impl Fn(Range<usize>) -> R + Sync) -> Vec<R> {
        self.map_with(std::iter::repeat(()), |panels, ()| work(panels))
    }

    /// Calls `work` with each group's panels and its item of `parts`, in parallel.
    pub fn map_with<P: Send, R: Send>(
        self,
        parts: impl IntoIterator<Item = P>,
        work: impl Fn(Range<usize>, P) -> R + Sync,
    ) -> Vec<R> {
        let mut slots: Vec<_> = self.ranges().zip(parts).map(|input| (Some(input), None)).collect();
        let work = &work;
        let mut tasks: Vec<_> = slots
            .iter_mut()
            .map(|(input, output)| {
                move || *output = input.take().map(|(panels, part)| work(panels, part))
            })
            .collect();
        run_all(tasks.iter_mut().map(|task| task as _).collect());
        slots.into_iter().filter_map(|(_, output)| output).collect()
    }
}

/// Not generic, so that rayon is compiled once.
fn run_all(mut tasks: Vec<&mut (dyn FnMut() + Send)>) {
    let run = |task: &mut &mut (dyn FnMut() + Send)| {
        check_cancelled();
        task();
    };
    if tasks.len() <= 1 || IS_SINGLE_THREADED.get() {
        tasks.iter_mut().for_each(run);
    } else {
        fork_context(|context| {
            tasks.par_iter_mut().with_max_len(1).for_each(|task| context.enter(|| run(task)));
        });
    }
}

/// Runs `job`, whose passes take about `cost` multiply-adds each, on a thread of the current pool.
///
/// Passes that start there hand out their groups without putting a thread to sleep and waking it.
/// A job too small to share stays on the calling thread.
pub fn run_in_thread_pool<R: Send>(cost: usize, job: impl FnOnce() -> R + Send) -> R {
    if cost < 2 * GRAIN_SIZE || IS_SINGLE_THREADED.get() {
        job()
    } else {
        fork_context(|context| rayon::scope(|_| context.enter(job)))
    }
}

/// Runs `job` with all its passes on the calling thread, so that it wakes no other.
pub fn run_single_threaded<R>(job: impl FnOnce() -> R) -> R {
    struct RestoreGuard(bool);
    impl Drop for RestoreGuard {
        fn drop(&mut self) {
            IS_SINGLE_THREADED.set(self.0);
        }
    }
    let _restore = RestoreGuard(IS_SINGLE_THREADED.replace(true));
    job()
}

/// The number of threads that a pass may use.
pub(crate) fn count_threads() -> usize {
    if IS_SINGLE_THREADED.get() { 1 } else { rayon::current_num_threads() }
}

/// `task(index)` for each index below `count`, in order.
///
/// Each thread takes one task at a time and runs its passes itself, which needs no
/// synchronization. The tasks that would leave threads idle at the end run in turn, on all threads.
/// Since no pass depends on its threads, neither do the results.
pub fn map_independent<R: Send>(count: usize, task: impl Fn(usize) -> R + Sync) -> Vec<R> {
    let thread_count = count_threads();
    let remainder = count % thread_count;
    let concurrent = if 2 * remainder > thread_count { count } else { count - remainder };
    let pass = Pass::from_groups(concurrent);
    let mut results = pass.map(|indices| run_single_threaded(|| task(indices.start)));
    results.extend((concurrent..count).map(task));
    results
}

/// The samples of `panel`, out of `samples` in all.
#[inline]
pub fn panel_range(panel: usize, samples: usize) -> Range<usize> {
    panel * LANES..samples.min((panel + 1) * LANES)
}
