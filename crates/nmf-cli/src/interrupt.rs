//! Ctrl-C, SIGTERM and SIGHUP. The first signal stops a solver that has a partial result, and that
//! result is written. At any other time the process exits at once and writes nothing.

use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use nmfkit::Monitor;

use crate::output::discard_and_exit;

/// What shells report for a process that Ctrl-C ended.
pub(crate) const EXIT_STATUS: u8 = 130;
/// How long the current iteration may continue before it is cancelled.
const GRACE_PERIOD: Duration = Duration::from_millis(250);
/// `timeout` and a closing terminal each send their signal twice, within this interval.
const DUPLICATE_INTERVAL: Duration = Duration::from_millis(50);

static IS_GRACEFUL: AtomicBool = AtomicBool::new(false);
static HAS_PARTIAL_RESULT: AtomicBool = AtomicBool::new(false);
static FIRST_SIGNAL: OnceLock<Instant> = OnceLock::new();
static MONITOR: Mutex<Option<Monitor>> = Mutex::new(None);

#[cfg(not(unix))]
pub(crate) fn install_handler() -> Result<(), ctrlc::Error> {
    ctrlc::set_handler(handle_signal)
}

/// `ctrlc` would override `nohup`, so an ignored SIGHUP is restored.
#[cfg(unix)]
#[allow(unsafe_code, reason = "std cannot set a signal's disposition")]
pub(crate) fn install_handler() -> Result<(), ctrlc::Error> {
    // SAFETY: SIG_IGN is a valid disposition for SIGHUP, and runs no code.
    let ignore_hangup = || unsafe { libc::signal(libc::SIGHUP, libc::SIG_IGN) };
    let inherited = ignore_hangup();
    ctrlc::set_handler(handle_signal)?;
    if inherited == libc::SIG_IGN {
        ignore_hangup();
    }
    Ok(())
}

/// Runs on a thread of `ctrlc`, not in signal context.
fn handle_signal() {
    match FIRST_SIGNAL.get() {
        Some(first) if first.elapsed() < DUPLICATE_INTERVAL => {}
        None if IS_GRACEFUL.load(Ordering::SeqCst) => {
            FIRST_SIGNAL.get_or_init(Instant::now);
            std::thread::spawn(cancel_after_grace_period);
        }
        _ => discard_and_exit(EXIT_STATUS),
    }
}

fn cancel_after_grace_period() {
    if HAS_PARTIAL_RESULT.load(Ordering::SeqCst) {
        // The terminal may be closed, where `eprintln!` would panic.
        let message = "\nStopping, and keeping the best result so far. Ctrl-C again discards it.";
        writeln!(std::io::stderr(), "{message}").ok();
    }
    std::thread::sleep(GRACE_PERIOD);
    if !HAS_PARTIAL_RESULT.load(Ordering::SeqCst) {
        discard_and_exit(EXIT_STATUS);
    }
    MONITOR.lock().unwrap_or_else(PoisonError::into_inner).iter().for_each(Monitor::cancel);
}

/// From now on, the first signal lets the solver return its partial result.
pub(crate) fn enable_graceful_shutdown() {
    IS_GRACEFUL.store(true, Ordering::SeqCst);
}

/// Sets the monitor that a signal cancels.
pub(crate) fn register_monitor(monitor: Monitor) {
    *MONITOR.lock().unwrap_or_else(PoisonError::into_inner) = Some(monitor);
}

/// Records that the solver has completed an iteration.
pub(crate) fn mark_partial_result() {
    HAS_PARTIAL_RESULT.store(true, Ordering::SeqCst);
}

pub(crate) fn is_requested() -> bool {
    FIRST_SIGNAL.get().is_some()
}
