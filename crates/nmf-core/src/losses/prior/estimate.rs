//! Estimates the prior's dispersion φ from the residuals, every few steps of a fit.

use std::borrow::Cow;

use nalgebra::DMatrix;

use super::{Gaussian, Linearization, Prior, factor_semidefinite};
use crate::data::blocks::{Sums, TaskTable};
use crate::factors::{Factor, Moments};
use crate::kernels::{Real, compute_lane_dots};
use crate::losses::{Problem, Side};
use crate::parallel::panel_range;

/// The logarithm of the minimum change of φ that is applied. Each change restarts the stopping test.
const INITIAL_DEAD_BAND: f64 = 0.05;
const MAX_DEAD_BAND: f64 = 1.0;
/// The factors lag behind φ, so an update takes this fraction of its logarithmic change.
const DAMPING: f64 = 0.7;
/// The maximum factor by which an update changes φ. If φ fell faster, the prior would vanish
/// on exact data before it had removed their spare directions.
const MAX_CHANGE: f64 = 2.0;
/// A φ from the residuals of a start can sustain itself on small data, by the bias that it causes.
const STEPS_BEFORE_PRIOR: usize = 10;
/// Accepted steps until the next update. The second is at most the stopping test's window.
const STEPS_AFTER_CHANGE: usize = 3;
const STEPS_AFTER_NO_CHANGE: usize = 10;

/// How well some factors fit the observed entries.
pub struct Deviances {
    /// For each sample, the sum whose expectation is φ for each residual degree of freedom. For
    /// least squares it is twice the loss.
    pub(crate) by_sample: Factor<f64>,
    /// The same for each feature.
    pub(crate) by_feature: Factor<f64>,
    /// The power of the prediction that the loss's curvature follows: β − 2, or zero.
    pub(crate) curvature_exponent: f64,
    /// q.
    pub(crate) curvature: f64,
}

/// When φ is next estimated, and how large a change is applied.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub(super) struct Schedule {
    dead_band: f64,
    was_rising: bool,
    steps_to_update: usize,
}

impl Schedule {
    pub(super) fn new<T: Real>(problem: &Problem<'_, T>) -> Self {
        let ((features, samples), rank) = (problem.data().shape(), problem.rank() as f64);
        let [features, samples] = [features as f64, samples as f64];
        let residual_count =
            problem.statistics().observed_count() as f64 - rank * (features + samples - rank);
        // Where one direction of noise is a large part of the residual, a true direction that was
        // removed would pass for noise, and raise φ enough to stay removed.
        let noise_direction = (features.sqrt() + samples.sqrt()).powi(2);
        let is_small = residual_count > 0.0 && residual_count < 5.0 * noise_direction;
        let steps_to_update = if is_small { 10 * STEPS_BEFORE_PRIOR } else { STEPS_BEFORE_PRIOR };
        Self { dead_band: INITIAL_DEAD_BAND, was_rising: false, steps_to_update }
    }
}

impl Prior {
    /// Whether φ has had its first estimate.
    pub(crate) fn is_estimated(&self) -> bool {
        self.dispersion > 0.0
    }

    /// Counts a step if it `is_accepted`, and returns whether an [`update`](Self::update) is due.
    /// A fit that `is_near_termination` needs a first estimate, however few its steps.
    pub(crate) fn is_update_due(&mut self, is_accepted: bool, is_near_termination: bool) -> bool {
        self.schedule.steps_to_update =
            self.schedule.steps_to_update.saturating_sub(is_accepted.into());
        self.schedule.steps_to_update == 0 || (is_near_termination && !self.is_estimated())
    }

    /// Moves φ towards its estimate from these factors. Returns whether the objective has changed.
    pub(crate) fn update<T: Real>(
        &mut self,
        deviances: &Deviances,
        components: &Factor<T>,
        coefficients: &Factor<T>,
    ) -> bool {
        let (target, curvature) =
            (self.estimate_dispersion(deviances, components, coefficients), deviances.curvature);
        let change = (target / self.dispersion).ln();
        let is_small =
            change.abs().max((curvature / self.curvature).ln().abs()) < self.schedule.dead_band;
        if is_small || !(target.is_normal() && target > 0.0) {
            self.schedule.steps_to_update = STEPS_AFTER_NO_CHANGE;
            return false;
        }
        // A wider band after each reversal ends an oscillation.
        let is_reversal = std::mem::replace(&mut self.schedule.was_rising, change > 0.0)
            != self.schedule.was_rising;
        self.schedule.dead_band =
            (self.schedule.dead_band * if is_reversal { 1.5 } else { 1.0 }).min(MAX_DEAD_BAND);
        self.dispersion = match self.dispersion {
            0.0 => target,
            current => current * (DAMPING * change).exp().clamp(1.0 / MAX_CHANGE, MAX_CHANGE),
        };
        (self.curvature, self.schedule.steps_to_update) = (curvature, STEPS_AFTER_CHANGE);
        true
    }

    /// deviance/(observed entries − degrees of freedom), which is MacKay's estimate, times the
    /// leverage factors of the features and of the samples.
    fn estimate_dispersion<T: Real>(
        &self,
        deviances: &Deviances,
        components: &Factor<T>,
        coefficients: &Factor<T>,
    ) -> f64 {
        let (w, h) = (Moments::from_factor(components), Moments::from_factor(coefficients));
        let deviance = deviances.by_sample.sums()[0];
        let on_w = self.linearize(Side::Components, &w, &h);
        let Some((on_w, on_h)) = on_w.zip(self.linearize(Side::Coefficients, &h, &w)) else {
            return deviance / self.observed_count;
        };
        let dispersion = deviance / (self.observed_count - on_w.degrees_of_freedom).max(1.0);
        let compute_factor = |factor: &Factor<T>, other: &Moments, at: &Linearization, by_item| {
            let weighted = weigh_by_curvature(factor, other, deviances.curvature_exponent);
            self.compute_leverage_factor(&weighted, &at.gaussian, by_item)
        };
        let of_features = compute_factor(components, &h, &on_h, &deviances.by_feature);
        let of_samples = compute_factor(coefficients, &w, &on_w, &deviances.by_sample);
        // Shrinkage takes a dominant feature to its own mean, which is safe, but a dominant sample
        // to the mean of the others. There the residual that it causes is no reason to strengthen it.
        let unbiased = (1.0 - on_w.bias / deviance).clamp(0.0, 1.0);
        dispersion * of_features * (1.0 + (of_samples - 1.0) * unbiased)
    }

    /// The leave-one-out deviance, over what it would be if all items had the same leverage.
    ///
    /// A fit passes through a feature or sample that dominates a component, so its residuals hide
    /// how badly its missing entries are predicted. Leaving out an entry of item a multiplies its
    /// residual by 1 + q'·aᵀ(q·AᵀA − q·aaᵀ + P)⁻¹a, where q' is the curvature at an observed entry.
    fn compute_leverage_factor<T: Real>(
        &self,
        factor: &Factor<T>,
        prior: &Gaussian,
        deviances: &Factor<f64>,
    ) -> f64 {
        let (hessian, rank) =
            (Moments::from_factor(factor).gram * self.curvature + &prior.precision, factor.rank());
        let inverse_root = factor_semidefinite(hessian.clone(), &hessian)
            .and_then(|root| root.solve_lower_triangular(&DMatrix::identity(rank, rank)));
        let Some(inverse_root) = inverse_root else { return 1.0 };
        let whitened = factor.mul_matrix(&(inverse_root.transpose() * self.curvature.sqrt()));
        let arguments = (&whitened, deviances, &self.observed_fraction);
        let Sums(sums) = whitened.map_blocks(sum_leverage_terms, arguments);
        (sums[0] / sums[1] * (sums[2] / factor.len() as f64).powi(2)).clamp_min(1.0)
    }
}

/// Over the items, the leave-one-out deviance, the deviance, and the ratio of their residuals.
fn sum_leverage_terms<T: Real>(
    whitened: &Factor<T>,
    deviances: &Factor<f64>,
    observed_fraction: &f64,
) -> Sums {
    let (mut leave_one_out, mut total, mut ratio_sum) = (0.0, 0.0, 0.0);
    for panel in 0..whitened.panels() {
        let leverages = compute_lane_dots(whitened.panel(panel), whitened.panel(panel));
        let lanes = panel_range(panel, whitened.len()).len();
        for (leverage, deviance) in leverages[..lanes].iter().zip(deviances.panel(panel)[0]) {
            let complement = (1.0 - leverage).max(T::EPSILON.to_f64().sqrt());
            let ratio = complement / (complement + leverage / observed_fraction);
            (leave_one_out, total) = (leave_one_out + deviance / (ratio * ratio), total + deviance);
            ratio_sum += ratio;
        }
    }
    Sums(vec![leave_one_out, total, ratio_sum])
}

/// `factor` with each item multiplied by the root of its relative curvature, which is its mean
/// prediction over that of all items, to the power `exponent`.
fn weigh_by_curvature<'f, T: Real>(
    factor: &'f Factor<T>,
    other: &Moments,
    exponent: f64,
) -> Cow<'f, Factor<T>> {
    if exponent == 0.0 {
        return Cow::Borrowed(factor);
    }
    let sizes = factor.mul_matrix(&DMatrix::from_column_slice(factor.rank(), 1, &other.sums));
    let inverse_mean = factor.len() as f64 / sizes.sums()[0];
    Cow::Owned(factor.map_blocks(weigh_items, (factor, &sizes, &inverse_mean, &(0.5 * exponent))))
}

/// `factor` with each item multiplied by (`scale` × its size) to the power `exponent`.
fn weigh_items<T: Real>(
    factor: &Factor<T>,
    sizes: &Factor<T>,
    scale: &f64,
    &exponent: &f64,
) -> Factor<T> {
    let weights = Factor::from_fn(sizes.len(), 1, |item, _| {
        let relative = sizes.get(item, 0).to_f64() * scale;
        T::from_f64_lossy(if relative > T::TINY.to_f64().sqrt() {
            relative.powf(exponent)
        } else {
            0.0
        })
    });
    Factor::from_fn(factor.len(), factor.rank(), |item, k| {
        factor.get(item, k) * weights.get(item, 0)
    })
}

pub(crate) fn register_tasks<T: Real>(table: &mut TaskTable) {
    table.add_without_data(sum_leverage_terms::<T>).add_without_data(weigh_items::<T>);
}
