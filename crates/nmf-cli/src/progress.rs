//! The progress bar, which indicatif draws only on a terminal.

use std::ops::ControlFlow;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use nmfkit::{Event, Monitor, Observer, Progress, Result};

use crate::interrupt;
use crate::job::print_line;

const TICK_INTERVAL: Duration = Duration::from_millis(200);
const SPINNER_TEMPLATE: &str = "{spinner} {prefix} {elapsed}";
/// A stage often converges before its last step, so the time left is an upper bound.
const BAR_TEMPLATE: &str = "{prefix} [{bar:30}] {pos}/{len}, at most {eta} left {msg}";

/// A spinner, or a bar while the number of steps is known. It is erased when dropped.
pub(crate) struct ProgressDisplay {
    bar: ProgressBar,
    is_quiet: bool,
}

impl ProgressDisplay {
    pub(crate) fn new(first_stage: &str, is_quiet: bool) -> Self {
        let bar = if is_quiet { ProgressBar::hidden() } else { ProgressBar::no_length() };
        let display = Self { bar: bar.with_finish(ProgressFinish::AndClear), is_quiet };
        if !display.bar.is_hidden() {
            display.show_step(first_stage, 0, 0);
            display.bar.enable_steady_tick(TICK_INTERVAL);
        }
        display
    }

    /// Runs `job`, shows its events, and lets a signal cancel it.
    pub(crate) fn run<R>(self, job: impl FnOnce() -> Result<R>) -> Result<R> {
        self.run_observed(|_| job())
    }

    /// As [`run`](Self::run), for a job that reports its iterations to an observer.
    pub(crate) fn run_observed<R>(self, job: impl FnOnce(Observer<'_>) -> Result<R>) -> Result<R> {
        let bar = self.bar.clone();
        let monitor = Monitor::with_callback(move |event| match event {
            Event::Progress { .. } if self.bar.is_hidden() => {}
            Event::Progress { stage, completed, total } => self.show_step(stage, completed, total),
            Event::Rank(rank) => self.bar.set_message(format!("(rank {rank})")),
            _ if self.is_quiet => {}
            _ => self.bar.suspend(|| print_line(event)),
        });
        interrupt::register_monitor(monitor.clone());
        let mut observer = |progress: Progress| {
            interrupt::mark_partial_result();
            bar.set_message(format!("(loss {:.4e})", progress.loss));
            if interrupt::is_requested() {
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(())
            }
        };
        let result = monitor.run(|| job(&mut observer));
        bar.finish_and_clear();
        result
    }

    pub(crate) fn show_step(&self, stage: &str, completed: usize, total: usize) {
        let (first, rest) = stage.split_at_checked(1).unwrap_or(("", stage));
        let prefix = first.to_uppercase() + rest;
        if self.bar.prefix() != prefix || self.bar.length() != Some(total as u64) {
            let template = if total == 0 { SPINNER_TEMPLATE } else { BAR_TEMPLATE };
            let style = ProgressStyle::with_template(template).expect("a valid template");
            self.bar.set_style(style.progress_chars("=> "));
            self.bar.set_length(total as u64);
            self.bar.set_prefix(prefix);
            self.bar.reset_eta();
        }
        if total == 0 {
            self.bar.set_message("");
        }
        self.bar.set_position(completed as u64);
    }
}
