//! Iteratively reweighted least squares: Σ Q∘(X − WH)², with the weights Q recomputed at each half
//! step. Missing entries and given weights are the case where Q does not depend on the fit.
//!
//! Sample j's own Gram matrix, Wᵀ·diag(Qⱼ)·W, would cost r²/2 for each entry. The step instead
//! takes the exact gradient, and approximates Q by the outer product of its row and column means,
//! so that all samples share one Gram matrix up to scale and HALS sweeps apply. An exact line search
//! for each sample then makes the step a descent. A half step costs 2r multiply-adds for each
//! entry, and 2r more where the weights are uneven enough to need the search.

use nalgebra::DMatrix;

use super::half_step::{DataAccess, PanelSolver, PanelUpdate, Subproblem};
use super::hals::choose_sweep_count;
use super::nnls::{Quadratic, SubproblemSolver};
use super::sums::{Query, SumSource, Totals};
use super::{BlockSolver, Momentum, SharedState, Solver, State, block};
use crate::data::{Data, Tile};
use crate::error::Result;
use crate::factors::{Factor, Moments};
use crate::kernels::{Lanes, Real, Rows, build_lanes, compute_lane_dots, for_lanes, vectorize};
use crate::losses::{Deviances, Problem, TileLoss, sum_by_sample};

/// A full step lowers the objective if every weight is below 2× its rank-one approximation. The
/// line search is skipped when the bound on that ratio is below this. With missing entries the
/// bound is a ratio of counts, which could equal a round number and leave the choice to rounding.
const MAX_WEIGHT_RATIO: f64 = 1.699_999_9;

/// Extrapolated, reweighted least squares.
pub struct Reweighted<'a, T: Real> {
    problem: Problem<'a, T>,
    data: Data<'a, T>,
    loss: &'a dyn TileLoss<T>,
    loss_gain: f64,
    /// See [`with_inlier_model`](Self::with_inlier_model).
    residual_limit: f64,
    inlier_curvature: f64,
}

impl<'a, T: Real> Reweighted<'a, T> {
    /// A solver of `loss`, whose parameters are at the problem's unit scale.
    pub fn new(problem: &Problem<'a, T>, loss: &'a dyn TileLoss<T>) -> Self {
        Self {
            problem: problem.clone(),
            data: problem.data().with_dense_iteration(),
            loss,
            loss_gain: 1.0,
            residual_limit: f64::INFINITY,
            inlier_curvature: 1.0,
        }
    }

    /// Declares that the loss is `gain` times the one that the penalties and the trace refer to.
    pub fn with_loss_gain(self, gain: f64) -> Self {
        Self { problem: self.problem.scale_penalties(gain), loss_gain: gain, ..self }
    }

    /// Describes a robust loss to a [`Prior`](crate::losses::Prior). The noise is then estimated
    /// from |ψ(e)|·min(|e|, `residual_limit`), where ψ is the loss's derivative, so that outliers do
    /// not inflate it. `curvature` is the mean of ψ′ on inliers, which the weights can exceed.
    pub fn with_inlier_model(self, residual_limit: f64, curvature: f64) -> Self {
        Self { residual_limit, inlier_curvature: curvature, ..self }
    }
}

impl<T: Real> Solver<T> for Reweighted<'_, T> {
    fn problem(&self) -> &Problem<'_, T> {
        &self.problem
    }

    fn step(&mut self, state: &mut State<T>) -> Result<f64> {
        Ok(block::step_in_memory(self, state))
    }

    fn compute_deviances(
        &self,
        shared: &SharedState<T>,
        coefficients: &Factor<T>,
    ) -> Option<Deviances> {
        let limit = T::from_f64_lossy(self.residual_limit);
        // |ψ(e)|·min(|e|, limit) for each entry.
        let write_deviances = |tile: &Tile<'_, T>, predicted: &[T], out: &mut [T]| {
            self.loss.weights(tile, predicted, out);
            vectorize(
                #[inline(always)]
                || {
                    for ((out, &x), &p) in out.iter_mut().zip(tile.values).zip(predicted) {
                        *out = *out * (x - p).abs() * (x - p).abs().clamp_max(limit);
                    }
                },
            );
        };
        let (w, h) = (shared.components.accepted(), coefficients);
        let weight_sum: f64 = shared.components.mean_weights.as_flattened().iter().sum();
        let max_curvature = self.inlier_curvature * self.problem.statistics().mean_weight();
        Some(Deviances {
            by_sample: sum_by_sample(&self.data, w, h, &write_deviances),
            by_feature: sum_by_sample(&self.data.transposed(), h, w, &write_deviances),
            curvature_exponent: 0.0,
            curvature: (weight_sum / w.len() as f64).min(max_curvature),
        })
    }

    fn initial_momentum(&self) -> Option<Momentum> {
        Some(Momentum::ADDITIVE)
    }
}

impl<T: Real> BlockSolver<T> for Reweighted<'_, T> {
    fn data_access(&self) -> DataAccess<'_, T> {
        let (data, rank) = (self.data.clone(), self.problem.rank());
        let (entry_cost, item_cost) = (3 * rank, 8 * rank * rank);
        DataAccess { data, loss: self.loss, query: Query::Gradient, entry_cost, item_cost }
    }

    fn build_panel_solver(&self, subproblem: Subproblem<'_>) -> Box<dyn PanelSolver<T>> {
        let Subproblem { side, mut terms, weighted_other, is_descending, .. } = subproblem;
        let (rank, statistics) = (self.problem.rank(), self.problem.statistics());
        let other = weighted_other.expect("a gradient query has weighted moments");
        let entry_count = self.problem.count_items(side.other()) as f64;
        let mean = (other.weight_sum / entry_count).max(f64::MIN_POSITIVE);
        let penalties = Quadratic::new(&DMatrix::zeros(rank, rank), &terms);
        terms.l2.iter_mut().for_each(|l2| *l2 = (*l2 / mean).min(1e30));
        terms.prior.iter_mut().for_each(|prior| prior.precision /= mean);
        // The ratio's bound holds for weights of at most one, which given weights need not be.
        let may_skip_search = is_descending && !statistics.has_weights;
        let threshold = mean / (MAX_WEIGHT_RATIO * other.min_weight.min(mean));
        Box::new(QuadraticSurrogate {
            quadratic: Quadratic::new(&(other.gram() / mean), &terms),
            penalties,
            entry_count,
            // The prior has curvature even where an item has no weight.
            min_mean_weight: if terms.prior.is_some() { mean / 32.0 } else { 0.0 },
            line_search_threshold: if may_skip_search { threshold } else { f64::INFINITY },
            sweep_count: choose_sweep_count(&self.problem),
        })
    }

    fn compute_objective(&self, loss: f64, penalty: f64, _: [&Moments; 2]) -> f64 {
        (loss + penalty) / self.loss_gain
    }
}

struct QuadraticSurrogate<T> {
    /// The model of an item whose mean weight is one.
    quadratic: Quadratic<T>,
    /// The penalties and the prior alone.
    penalties: Quadratic<T>,
    /// The number of entries of an item.
    entry_count: f64,
    min_mean_weight: f64,
    /// The mean weight above which an item needs no line search.
    line_search_threshold: f64,
    sweep_count: usize,
}

impl<T: Real> PanelSolver<T> for QuadraticSurrogate<T> {
    fn create_update(&self) -> PanelUpdate<'_, T> {
        let mut solver = self.quadratic.create_solver(self.sweep_count);
        let mut buffers = [(); 3].map(|()| Rows::zeros(self.quadratic.rank()));
        Box::new(move |source, h| self.update(&mut solver, &mut buffers, source, h))
    }
}

impl<T: Real> QuadraticSurrogate<T> {
    fn update(
        &self,
        solver: &mut SubproblemSolver<'_, T>,
        [negative_gradient, target, direction]: &mut [Rows<T>; 3],
        source: &mut SumSource<'_, T>,
        h: &mut [Lanes<T>],
    ) -> Option<Totals> {
        let lane_count = source.lane_count();
        self.penalties.initialize_target(negative_gradient);
        self.penalties.subtract_product(h, negative_gradient);
        let totals = source.add_sums(Query::Gradient, [h, h], [negative_gradient, &mut []])?;
        let means = totals.weight.map(|total| total / self.entry_count);
        let inverses: Lanes<T> = build_lanes(|lane| match means[lane].max(self.min_mean_weight) {
            mean if mean > 0.0 && lane < lane_count => T::from_f64_lossy((1.0 / mean).min(1e20)),
            _ => T::ZERO,
        });

        // The surrogate's minimum h' has Gh' = Gh − gradient/mean.
        target.clear();
        self.quadratic.subtract_product(h, target);
        for_lanes(target, negative_gradient, |lane, minus_product, negative_gradient| {
            negative_gradient * inverses[lane] - minus_product
        });
        direction.copy_from_slice(h);
        solver.run_sweeps(target, direction, lane_count);
        let takes_full_step = |lane: usize| means[lane] > self.line_search_threshold;
        if (0..lane_count).all(takes_full_step) {
            h.copy_from_slice(direction);
            return Some(Totals { weight: means, ..totals });
        }

        for_lanes(direction, h, |_, minimum, h| minimum - h);
        let Some(curvature_totals) =
            source.add_sums(Query::Curvature, [h, direction], [&mut [], &mut []])
        else {
            h.copy_from_slice(direction);
            return None;
        };
        target.clear();
        self.penalties.subtract_product(direction, target);
        let (slopes, negative_curvatures) =
            (compute_lane_dots(negative_gradient, direction), compute_lane_dots(target, direction));
        // An item that needs no search takes the full step, whatever its panel holds.
        let step_sizes: Lanes<T> = build_lanes(|lane| {
            let optimal_step = (slopes[lane]
                / (curvature_totals.weight[lane] - negative_curvatures[lane]))
                .clamp_min(0.0);
            T::from_f64_lossy(if takes_full_step(lane) { 1.0 } else { optimal_step.clamp_max(1.0) })
        });
        for_lanes(h, direction, |lane, h, direction| h + step_sizes[lane] * direction);
        Some(Totals { weight: means, ..totals })
    }
}
