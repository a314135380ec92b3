//! One factor during a fit, with the history that extrapolation needs.

use serde::{Deserialize, Serialize};

use super::Momentum;
use crate::factors::{Factor, Moments};
use crate::kernels::{LANES, Lanes, Real, Rows, vectorize};
use crate::losses::SubproblemTerms;
use crate::parallel::Pass;
use crate::parallel::monitor::check_cancelled;

/// W, or the coefficients of one block of samples.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(bound = "")]
pub struct FactorState<T: Real> {
    /// Where the next update of either factor starts: `updated`, extrapolated.
    point: Factor<T>,
    /// The result of the last update.
    updated: Factor<T>,
    /// The result of the last accepted step.
    accepted: Factor<T>,
    moments: Moments,
    /// For reweighted least squares, the mean weight of each item's entries at its last update.
    pub mean_weights: Vec<Lanes<f64>>,
    /// Holds the other factor as a sparse pass reads it, so that no step allocates that again.
    #[serde(skip)]
    pub(super) basis_buffer: Rows<T>,
}

/// One panel of a factor, before its update.
pub struct Panel<'p, T> {
    /// Its index among the factor's panels.
    pub index: usize,
    point: &'p mut [Lanes<T>],
    updated: &'p mut [Lanes<T>],
    accepted: &'p [Lanes<T>],
    momentum: Momentum,
    terms: &'p SubproblemTerms,
}

impl<'p, T: Real> Panel<'p, T> {
    /// Lets `update` change the panel in place, and returns the result extrapolated.
    pub fn update(self, update: impl FnOnce(&mut [Lanes<T>])) -> &'p [Lanes<T>] {
        check_cancelled();
        update(self.point);
        self.updated.copy_from_slice(self.point);
        let (Momentum { coefficient, min_ratio }, fixed) = (self.momentum, self.terms.fixed);
        let [coefficient, min_ratio] = [coefficient, min_ratio].map(T::from_f64_lossy);
        let (point, accepted) =
            (self.point[fixed..].as_flattened_mut(), self.accepted[fixed..].as_flattened());
        vectorize(
            #[inline(always)]
            || {
                for (x, &before) in point.iter_mut().zip(accepted) {
                    *x = (*x + coefficient * (*x - before)).clamp_min(min_ratio * *x);
                }
            },
        );
        if self.terms.sum_to_one {
            normalize_lanes(self.point);
        }
        self.point
    }
}

/// Scales each lane that is not all zero to sum to one.
pub(super) fn normalize_lanes<T: Real>(panel: &mut [Lanes<T>]) {
    for lane in 0..LANES {
        let sum: T = panel.iter().map(|row| row[lane]).sum();
        if sum > T::ZERO {
            panel.iter_mut().for_each(|row| row[lane] /= sum);
        }
    }
}

impl<T: Real> FactorState<T> {
    /// The state before the first step.
    pub fn new(start: Factor<T>) -> Self {
        let moments = Moments::from_factor(&start);
        Self::from_parts([start.clone(), start.clone(), start], moments)
    }

    fn from_parts([point, updated, accepted]: [Factor<T>; 3], moments: Moments) -> Self {
        let (mean_weights, basis_buffer) = Default::default();
        Self { point, updated, accepted, moments, mean_weights, basis_buffer }
    }

    /// A block's state in mid-fit. Its moments are zero until its next update.
    pub(super) fn from_iterates(point: &Factor<T>, accepted: &Factor<T>) -> Self {
        let updated = Factor::zeros(point.len(), point.rank());
        Self::from_parts([point.clone(), updated, accepted.clone()], Moments::zeros(point.rank()))
    }

    /// A factor that is only read, with moments of zero.
    pub(super) fn from_point(point: Factor<T>) -> Self {
        let moments = Moments::zeros(point.rank());
        Self::from_parts([point, Factor::zeros(0, 0), Factor::zeros(0, 0)], moments)
    }

    /// The same moments and weights with `point`, for a factor that is only read.
    pub(super) fn with_point_only(&self, point: Factor<T>) -> Self {
        let (moments, mean_weights) = (self.moments.clone(), self.mean_weights.clone());
        Self { moments, mean_weights, ..Self::from_point(point) }
    }

    /// The point, and the update that it extrapolates.
    pub(super) fn into_update(self) -> (Factor<T>, Factor<T>) {
        (self.point, self.updated)
    }

    /// Frees the last update, for a factor in blocks whose next one is about to be computed.
    pub(super) fn release_update(&mut self) {
        self.updated = Factor::zeros(0, 0);
    }

    /// Takes the update that the blocks computed. `moments` are those of `point`.
    pub(super) fn set_update(&mut self, point: Factor<T>, updated: Factor<T>, moments: Moments) {
        (self.point, self.updated, self.moments) = (point, updated, moments);
    }

    /// The current value, extrapolated.
    pub fn point(&self) -> &Factor<T> {
        &self.point
    }

    /// The result of this step's update, before extrapolation.
    pub fn updated(&self) -> &Factor<T> {
        &self.updated
    }

    /// The result of the last accepted step.
    pub fn accepted(&self) -> &Factor<T> {
        &self.accepted
    }

    /// The moments of [`point`](Self::point).
    pub fn moments(&self) -> &Moments {
        &self.moments
    }

    /// Calls `work` in parallel with each group's panels, all of which it must
    /// [`update`](Panel::update), and that group's item of `parts`.
    pub fn update<P: Send, R: Send>(
        &mut self,
        pass: Pass,
        terms: &SubproblemTerms,
        momentum: Momentum,
        parts: impl IntoIterator<Item = P>,
        work: impl Fn(&mut dyn Iterator<Item = Panel<'_, T>>, P) -> R + Sync,
    ) -> Vec<R> {
        let (rank, accepted) = (self.point.rank(), &self.accepted);
        let is_fused = pass.groups() <= Moments::count_max_groups(accepted.len(), rank);
        let rows =
            pass.split(self.point.rows_mut(), rank).zip(pass.split(self.updated.rows_mut(), rank));
        let results = pass.map_with(rows.zip(parts), |indices, ((point, updated), part)| {
            let rows = point.chunks_mut(rank).zip(updated.chunks_mut(rank));
            let mut panels = indices.zip(rows).map(|(index, (point, updated))| Panel {
                index,
                point,
                updated,
                accepted: accepted.panel(index),
                momentum,
                terms,
            });
            (work(&mut panels, part), is_fused.then(|| Moments::from_panels(point, rank)))
        });
        let (results, moments): (Vec<R>, Vec<_>) = results.into_iter().unzip();
        self.moments = match is_fused {
            true => Moments::merge_all(moments.into_iter().flatten(), rank),
            false => Moments::from_factor(&self.point),
        };
        results
    }

    /// Accepts the last update.
    pub fn accept(&mut self) {
        std::mem::swap(&mut self.accepted, &mut self.updated);
    }

    /// Drops the last update's extrapolation, which changes the moments.
    pub fn restart(&mut self) {
        std::mem::swap(&mut self.point, &mut self.updated);
        self.moments = Moments::from_factor(&self.point);
    }

    pub(super) fn into_accepted(self) -> Factor<T> {
        self.accepted
    }
}
