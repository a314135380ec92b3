//! Each sample's coefficients under any loss and weights, by projected Newton steps.
//!
//! A step builds the sample's own Gram matrix from the loss's curvatures, minimizes that model
//! exactly, and is halved if the objective rose. With a reweighted loss this is iteratively
//! reweighted least squares. A step costs r²/2 multiply-adds for each entry, so above
//! [`MAX_PIVOTING_RANK`] it is restricted to a [`WorkingSet`].
//!
//! Each sample stops on its own, so its result does not depend on its batch.

use super::block_pivoting::{BlockPivoting, MAX_PIVOTING_RANK, list_first_lanes};
use super::local_model::LocalModel;
use super::working_set::{PenaltyHessian, WorkingSet};
use crate::data::Data;
use crate::factors::{Basis, Factor};
use crate::kernels::{
    LANES, Lanes, Real, Rows, build_lanes, compute_lane_dots, for_lanes, for_lanes_with, packed,
    vectorize,
};
use crate::losses::{SubproblemTerms, TileLoss};
use crate::parallel::monitor::check_cancelled;
use crate::parallel::{Pass, panel_range};
use crate::solvers::sums::{Query, SumReader, SumSource, Totals};

/// The minimum ratio of a coefficient after [`NewtonStep::take_step`] to its value before.
pub(crate) const MIN_RATIO: f64 = 1.0 / 3.0;
/// Sweeps of coordinate descent on one model.
const SWEEP_COUNT: usize = 5;
/// Each one takes a quarter of the last step.
const MAX_BACKTRACKS: usize = 4;

/// Improves `coefficients` by at most `steps` Newton steps. They must start feasible, unless
/// `steps` is one: a single step is taken unchecked, and is exact for the squared loss.
///
/// Only the entries that a pass visits count, so zeros that it skips belong in `terms`.
pub fn refine_coefficients<T: Real>(
    data: &Data<'_, T>,
    components: &Factor<T>,
    terms: &SubproblemTerms,
    loss: &dyn TileLoss<T>,
    coefficients: &mut Factor<T>,
    steps: usize,
) {
    let mut buffer = Rows::default();
    let basis = Basis::new(data, components, &mut buffer);
    let [entry_cost, item_cost] = estimate_newton_costs(components.rank());
    let cost = steps.saturating_mul(data.estimate_cost(entry_cost) + data.samples() * item_cost);
    let norms: Option<Vec<f64>> = (components.rank() > MAX_PIVOTING_RANK).then(|| {
        components.sum_terms(components, |a, b| a * b).into_iter().map(f64::sqrt).collect()
    });
    let create_worker = || {
        let working_set =
            norms.as_ref().map(|norms| WorkingSet::new(&basis, norms, terms.sum_to_one));
        (
            NewtonStep::with_working_set(terms, loss.is_squared(), working_set),
            SumReader::new(data, &basis, loss, steps > 1),
        )
    };
    coefficients.for_panels(
        Pass::new(data.samples(), cost),
        create_worker,
        |(newton, reader), panel, h| {
            reader.predictor.reader.lane_mask = u32::MAX;
            newton.model.adapt_prior(data, &mut reader.predictor, panel);
            newton.solve(reader, panel, h, panel_range(panel, data.samples()).len(), steps);
        },
    );
}

/// The multiply-adds of a Newton step for each entry, and for each item.
pub(crate) fn estimate_newton_costs(rank: usize) -> [usize; 2] {
    [rank * (rank + 4) / 2, SWEEP_COUNT * rank * rank]
}

/// One thread's buffers for Newton steps on a panel.
pub(crate) struct NewtonStep<'n, T: Real> {
    model: LocalModel<'n, T>,
    terms: &'n SubproblemTerms,
    is_squared: bool,
    /// Built on first use: it holds r² values of `f64` for each lane.
    exact: Option<BlockPivoting>,
    /// Replaces `exact` and the model's Hessian.
    working_set: Option<WorkingSet<'n, T>>,
    /// Each sample's Σₖ √Gₖₖ·hₖ, at its last step on the working set.
    lengths: Lanes<f64>,
    /// The point that the current step started from.
    origin: Rows<T>,
    direction: Rows<T>,
    /// Minus the model's gradient at `origin` + `direction`.
    remaining: Rows<T>,
    target: Rows<f64>,
    candidate: Rows<f64>,
}

impl<'n, T: Real> NewtonStep<'n, T> {
    pub(crate) fn new(terms: &'n SubproblemTerms, is_squared: bool) -> Self {
        Self::with_working_set(terms, is_squared, None)
    }

    fn with_working_set(
        terms: &'n SubproblemTerms,
        is_squared: bool,
        working_set: Option<WorkingSet<'n, T>>,
    ) -> Self {
        let [origin, direction, remaining] = [(); 3].map(|()| Rows::zeros(terms.l1.len()));
        let [target, candidate] = [(); 2].map(|()| Rows::zeros(terms.l1.len()));
        Self {
            model: LocalModel::new(terms, working_set.is_none()),
            terms,
            is_squared,
            exact: None,
            working_set,
            lengths: [0.0; LANES],
            origin,
            direction,
            remaining,
            target,
            candidate,
        }
    }

    /// Builds the model at `h`, and returns each sample's loss.
    fn build_model(
        &mut self,
        reader: &mut SumReader<'_, T>,
        panel: usize,
        h: &[Lanes<T>],
    ) -> Lanes<f64> {
        let totals = self.model.build(h, |out| match &mut self.working_set {
            None => reader.add_sums(Query::Hessian, panel, [h, h], out),
            Some(working_set) => {
                working_set.clear_curvatures();
                reader.add_gradient(panel, h, out[0], &mut |tile, curvatures, _| {
                    working_set.push_curvatures(tile, curvatures);
                })
            }
        });
        totals.loss
    }

    fn solve(
        &mut self,
        reader: &mut SumReader<'_, T>,
        panel: usize,
        h: &mut [Lanes<T>],
        lanes: usize,
        steps: usize,
    ) {
        let (mut active_lanes, mut lowest) =
            (list_first_lanes(lanes).to_vec(), [f64::INFINITY; LANES]);
        self.lengths = [0.0; LANES];
        for step in 0..=steps {
            reader.predictor.reader.lane_mask = active_lanes.iter().map(|lane| 1 << lane).sum();
            let (losses, mut advancing_lanes) = (self.build_model(reader, panel, h), Vec::new());
            if steps == 1 {
                return self.move_to_model_minimum(h, &active_lanes, 1.0, None);
            }
            let objectives = self.model.add_penalties(losses, h);
            active_lanes.retain(|&lane| {
                let (gain, noise) =
                    (lowest[lane] - objectives[lane], estimate_noise::<T>(objectives[lane]));
                if gain >= -noise - self.estimate_rounding_error(h, lane, lowest[lane].abs()) {
                    lowest[lane] = objectives[lane];
                    self.origin.iter_mut().zip(&*h).for_each(|(best, row)| best[lane] = row[lane]);
                    advancing_lanes.extend((gain > noise && step < steps).then_some(lane));
                    return gain > noise;
                }
                let step_size = T::from_f64_lossy(if step < steps { 0.5 } else { 0.0 });
                h.iter_mut().zip(&*self.origin).for_each(|(row, best)| {
                    row[lane] = best[lane] + step_size * (row[lane] - best[lane])
                });
                true
            });
            if active_lanes.is_empty() {
                return;
            }
            self.move_to_model_minimum(h, &advancing_lanes, 1.0, Some(step));
        }
    }

    /// How far rounding may move a sample's objective, whose terms are about as large as hᵀGh.
    /// A prediction near zero can make that huge, hence the `limit`.
    fn estimate_rounding_error(&self, h: &[Lanes<T>], lane: usize, limit: f64) -> f64 {
        let length =
            |k: usize| self.model.grams[packed(k) + k][lane].to_f64().sqrt() * h[k][lane].to_f64();
        let total = match self.working_set {
            Some(_) => self.lengths[lane],
            None => (0..h.len()).map(length).sum(),
        };
        (T::EPSILON.to_f64() * total.powi(2)).min(limit)
    }

    /// Moves some samples to the minima of their models, with the gradient multiplied by `gain`.
    /// `step` is that of [`WorkingSet::select_variables`].
    fn move_to_model_minimum(
        &mut self,
        h: &mut [Lanes<T>],
        lanes: &[usize],
        gain: f64,
        step: Option<usize>,
    ) {
        // Damping keeps the model definite despite rounding. It is centered on h, so it leaves the
        // optimum where it is.
        let damping = 1.0 + (32.0 * T::EPSILON.to_f64()).max(1e-12);
        widen(h, &mut self.candidate);
        widen(&self.model.negative_gradient, &mut self.target);
        // On the simplex a loss that is linear in some direction, as a zero sample's is, still has a
        // minimum. Least squares has no gradient along such a direction.
        let floor = if self.terms.sum_to_one && !self.is_squared { 1e-6 } else { 0.0 };
        let mut floors = [0.0; LANES];
        for (k, (&l1, &l2)) in self.terms.l1.iter().zip(&self.terms.l2).enumerate() {
            let (negative_gradient, h) = (self.target[k], self.candidate[k]);
            self.target[k] =
                build_lanes(|lane| gain * (negative_gradient[lane] - (l1 + l2 * h[lane])));
            floors =
                build_lanes(|lane| (floor * self.target[k][lane].abs()).clamp_min(floors[lane]));
        }
        if self.working_set.is_some() {
            lanes
                .iter()
                .for_each(|&lane| self.solve_working_set(lane, damping, floors[lane], step));
        } else {
            self.solve_panel(lanes, damping, &floors);
        }
        for (row, candidate) in h.iter_mut().zip(&*self.candidate) {
            lanes.iter().for_each(|&lane| row[lane] = T::from_f64_lossy(candidate[lane]));
        }
    }

    /// Moves `candidate` to the minima of the models whose negative gradients are in `target`.
    fn solve_panel(&mut self, lanes: &[usize], damping: f64, floors: &Lanes<f64>) {
        let SubproblemTerms { l2, sum_to_one, .. } = self.terms;
        let exact = self.exact.get_or_insert_with(|| BlockPivoting::new(l2.len(), *sum_to_one));
        let grams = exact.grams_mut();
        widen(&self.model.grams, grams);
        for (k, &l2) in l2.iter().enumerate() {
            let diagonal = grams[packed(k) + k];
            grams[packed(k) + k] = build_lanes(|lane| diagonal[lane] * damping + l2 + floors[lane]);
        }
        exact.add_products(&self.candidate, &mut self.target);
        exact.solve(&self.target, &mut self.candidate, lanes);
    }

    /// The same for one sample, over its working set.
    fn solve_working_set(&mut self, lane: usize, damping: f64, floor: f64, step: Option<usize>) {
        let Some(working_set) = &mut self.working_set else { return };
        // At a high rank one sample takes milliseconds.
        check_cancelled();
        let [mut h, negative_gradient] = [&self.candidate, &self.target]
            .map(|rows| rows.iter().map(|row| row[lane]).collect::<Vec<f64>>());
        let multiplier: f64 = match self.terms.sum_to_one {
            true => h.iter().zip(&negative_gradient).map(|(h, descent)| h * descent).sum(),
            false => 0.0,
        };
        let descents: Vec<f64> = negative_gradient.iter().map(|x| x - multiplier).collect();
        working_set.select_variables(&h, &descents, step);
        working_set.build_gram(lane);
        self.lengths[lane] = working_set.compute_length();
        let penalty = PenaltyHessian {
            diagonal: &self.terms.l2.iter().map(|l2| l2 + floor).collect::<Vec<_>>(),
            precision: &self.model.precision,
            strength: self.model.prior_strengths[lane].to_f64(),
        };
        working_set.minimize_model(&mut h, &negative_gradient, damping, &penalty);
        self.candidate.iter_mut().zip(h).for_each(|(row, value)| row[lane] = value);
    }

    /// One inexact step, which multiplies no coefficient by less than [`MIN_RATIO`] and leaves a
    /// positive one at `floor` or above. It is a [`PanelUpdate`](crate::backend::PanelUpdate).
    pub(crate) fn take_step(
        &mut self,
        source: &mut SumSource<'_, T>,
        h: &mut [Lanes<T>],
        floor: T,
        backtracks: bool,
    ) -> Option<Totals> {
        let lanes = source.lane_count();
        self.model.set_prior_strengths(lanes);
        let totals = self.model.build(h, |out| source.add_sums(Query::Hessian, [h, h], out))?;
        self.origin.copy_from_slice(h);
        let mut step_sizes = if self.terms.sum_to_one {
            // The bounds are those of a smaller simplex around h.
            self.move_to_model_minimum(h, list_first_lanes(lanes), 1.0 / (1.0 - MIN_RATIO), None);
            self.direction.copy_from_slice(h);
            for_lanes(&mut self.direction, &self.origin, |_, after, before| after - before);
            [T::from_f64_lossy(1.0 - MIN_RATIO); LANES]
        } else {
            self.sweep()
        };
        let before = backtracks.then(|| self.model.add_penalties(totals.loss, &self.origin));
        for attempt in 0..=MAX_BACKTRACKS {
            let (origin, fixed) = (&self.origin[self.terms.fixed..], self.terms.fixed);
            h[fixed..].copy_from_slice(&self.direction[fixed..]);
            for_lanes(&mut h[fixed..], origin, move |lane, direction, before| {
                let after = before + step_sizes[lane] * direction;
                after.clamp_min(if before > T::ZERO { floor } else { T::ZERO })
            });
            let Some(before) = before.filter(|_| attempt < MAX_BACKTRACKS) else { break };
            let after = source.add_sums(Query::Loss, [h, h], [&mut [], &mut []])?.loss;
            let after = self.model.add_penalties(after, h);
            let descends =
                |lane: usize| after[lane] <= before[lane] + estimate_noise::<T>(before[lane]);
            if (0..lanes).all(descends) {
                break;
            }
            (0..lanes)
                .filter(|&lane| !descends(lane))
                .for_each(|lane| step_sizes[lane] *= T::from_f64_lossy(0.25));
        }
        Some(totals)
    }

    /// Finds `direction` by coordinate descent, and returns the multiple of it, at most one, at which
    /// each sample's model is least.
    fn sweep(&mut self) -> Lanes<T> {
        let SubproblemTerms { l2, fixed, .. } = self.terms;
        let LocalModel { grams, negative_gradient, .. } = &mut self.model;
        let (origin, direction, remaining) =
            (&*self.origin, &mut *self.direction, &mut *self.remaining);
        let penalties = self.terms.list_penalties::<T>();
        for_lanes_with(
            negative_gradient,
            origin,
            penalties,
            |[l1, l2], _, negative_gradient, h| negative_gradient - l1 - l2 * h,
        );
        remaining.copy_from_slice(negative_gradient);
        direction.fill([T::ZERO; LANES]);
        let (grams, rank) = (&mut **grams, origin.len());
        vectorize(
            #[inline(always)]
            || {
                for k in 0..rank {
                    let diagonal = grams[packed(k) + k];
                    grams[packed(k) + k] = build_lanes(|lane| {
                        (diagonal[lane] + T::from_f64_lossy(l2[k])).clamp_min(T::TINY * T::TINY)
                    });
                }
                for k in (0..SWEEP_COUNT).flat_map(|_| *fixed..rank) {
                    let row = &grams[packed(k)..][..=k];
                    let next = build_lanes(|lane| {
                        (direction[k][lane] + remaining[k][lane] / row[k][lane])
                            .clamp_min(T::from_f64_lossy(MIN_RATIO - 1.0) * origin[k][lane])
                    });
                    let step = build_lanes(|lane| next[lane] - direction[k][lane]);
                    direction[k] = next;
                    for (l, out) in remaining.iter_mut().enumerate() {
                        let gram = if l <= k { &row[l] } else { &grams[packed(l) + k] };
                        *out = build_lanes(|lane| out[lane] - gram[lane] * step[lane]);
                    }
                }
            },
        );
        let (slopes, final_slopes) = (
            compute_lane_dots(negative_gradient, direction),
            compute_lane_dots(remaining, direction),
        );
        build_lanes(|lane| {
            let curvature = slopes[lane] - final_slopes[lane];
            T::from_f64_lossy(if curvature > slopes[lane] {
                (slopes[lane] / curvature).clamp_min(0.0)
            } else {
                1.0
            })
        })
    }
}

/// The change of an objective that rounding could explain.
fn estimate_noise<T: Real>(objective: f64) -> f64 {
    T::EPSILON.to_f64().powf(0.7) * objective.abs()
}

fn widen<T: Real>(rows: &[Lanes<T>], out: &mut [Lanes<f64>]) {
    vectorize(
        #[inline(always)]
        || {
            out.as_flattened_mut()
                .iter_mut()
                .zip(rows.as_flattened())
                .for_each(|(out, value)| *out = value.to_f64())
        },
    );
}
