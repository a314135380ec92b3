//! When a fit stops.
//!
//! A slow objective alone is no proof of convergence: on a plateau it can gain a millionth in an
//! iteration while a component turns into another one. So the components must have stopped too.

use serde::{Deserialize, Serialize};

use crate::factors::Factor;
use crate::kernels::Real;

/// Iterations over which progress is averaged, since extrapolation makes it uneven.
const WINDOW_LENGTH: usize = 10;
/// Iterations without a new low, after which a descending solver's objective is only rounding.
const STALL_ITERATIONS: usize = 30;
/// The fraction of the loss of a zero prediction below which a loss is negligible.
const NEGLIGIBLE_LOSS_FRACTION: f64 = 1e-10;

/// When a fit stops.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stopping {
    /// A fit has converged once an iteration lowers the objective by less than this fraction of
    /// it, and turns no component by more than √`tol` radians, on average over about ten.
    /// Zero runs every iteration.
    pub tol: f64,
    /// The maximum number of iterations.
    pub max_iter: usize,
}

impl Default for Stopping {
    fn default() -> Self {
        Self { tol: 1e-5, max_iter: 2000 }
    }
}

impl Stopping {
    /// Exactly `count` iterations.
    pub fn after(count: usize) -> Self {
        Self { tol: 0.0, max_iter: count }
    }
}

/// Why a fit stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display, strum::IntoStaticStr)]
#[serde(into = "&'static str")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Stop {
    /// The objective and the components changed by less than the tolerance.
    Converged,
    /// The iteration limit came first.
    #[strum(serialize = "max_iter")]
    IterationLimit,
    /// An observer or a monitor cancelled it.
    Interrupted,
}

impl Stop {
    /// `converged`, `max_iter` or `interrupted`.
    pub fn name(self) -> &'static str {
        self.into()
    }
}

/// The values that one objective has taken.
pub(super) struct ObjectiveHistory {
    values: Vec<f64>,
    lowest_index: usize,
    negligible: f64,
}

impl ObjectiveHistory {
    /// `null_loss` is about the loss of predicting zero.
    pub(super) fn new(null_loss: f64) -> Self {
        Self {
            values: Vec::new(),
            lowest_index: 0,
            negligible: NEGLIGIBLE_LOSS_FRACTION * null_loss,
        }
    }

    pub(super) fn last(&self) -> Option<f64> {
        self.values.last().copied()
    }

    pub(super) fn push(&mut self, value: f64) {
        if self.values.get(self.lowest_index).is_none_or(|&lowest| value < lowest) {
            self.lowest_index = self.values.len();
        }
        self.values.push(value);
    }

    /// Clears the values, since the objective has changed.
    pub(super) fn clear(&mut self) {
        (self.values, self.lowest_index) = (Vec::new(), 0);
    }

    pub(super) fn has_stalled(&self) -> bool {
        self.values.len() > self.lowest_index + STALL_ITERATIONS
    }

    /// Whether the fit is exact, to the accuracy that matters.
    pub(super) fn is_negligible(&self) -> bool {
        self.last().is_some_and(|value| value <= self.negligible)
    }

    /// A rise counts as a change too, so that an overshoot is not taken for convergence.
    pub(super) fn is_flat(&self, tol: f64) -> bool {
        self.values.last_chunk::<{ WINDOW_LENGTH + 1 }>().is_some_and(|window| {
            let low = window.iter().copied().fold(f64::INFINITY, f64::min);
            let limit = low + WINDOW_LENGTH as f64 * tol * (low.abs() + self.negligible);
            window.iter().all(|&value| value <= limit)
        })
    }
}

/// Compares the components with a copy from up to [`WINDOW_LENGTH`] iterations before.
pub(super) struct MovementTest<T: Real> {
    checkpoint: Factor<T>,
    /// The iterations since the copy was made.
    age: usize,
    max_angle: f64,
}

impl<T: Real> MovementTest<T> {
    /// A test that no component turns by more than `max_angle` in an average iteration.
    pub(super) fn new(start: &Factor<T>, max_angle: f64) -> Self {
        Self { checkpoint: start.clone(), age: 0, max_angle }
    }

    /// Counts an iteration. Returns whether the test is met, if it `is_needed`.
    pub(super) fn record(&mut self, current: &Factor<T>, is_needed: bool) -> bool {
        self.age += 1;
        let is_met = is_needed
            && 2 * self.age >= WINDOW_LENGTH
            && compute_max_angle(&self.checkpoint, current) <= self.max_angle * self.age as f64;
        if self.age == WINDOW_LENGTH {
            self.checkpoint.rows_mut().copy_from_slice(current.rows());
            self.age = 0;
        }
        is_met
    }
}

/// The largest sine between a component of `a` and that of `b`. One that is zero in either has none.
fn compute_max_angle<T: Real>(a: &Factor<T>, b: &Factor<T>) -> f64 {
    let [aa, ab, bb] =
        [(a, a), (a, b), (b, b)].map(|(left, right)| left.sum_terms(right, |x, y| x * y));
    let sine = |k: usize| (1.0 - ab[k] / aa[k] * ab[k] / bb[k]).clamp_min(0.0).sqrt();
    (0..a.rank()).map(sine).fold(0.0, f64::max)
}
