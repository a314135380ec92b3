//! The update of one factor while the other is held, a panel of items at a time.

use super::partial_product::PartialProduct;
use super::sums::{Origin, Query, SumReader, SumSource, Totals};
use super::{BlockSolver, FactorState, Momentum, Statistics, StepParameters, WeightedMoments};
use crate::data::Data;
use crate::factors::{Basis, Factor, Moments};
use crate::kernels::{Lanes, Real, sum_lanes};
use crate::losses::{Side, SubproblemTerms, TileLoss};
use crate::parallel::Pass;

/// How a solver reads the data.
#[derive(Clone)]
pub struct DataAccess<'a, T: Real> {
    /// The data, with the items to update as their samples.
    pub data: Data<'a, T>,
    /// The loss of an entry.
    pub loss: &'a dyn TileLoss<T>,
    /// The first query of each panel.
    pub query: Query,
    /// The multiply-adds of a half step for each entry.
    pub entry_cost: usize,
    /// The multiply-adds for each item, excluding `entry_cost`.
    pub item_cost: usize,
}

impl<T: Real> DataAccess<'_, T> {
    /// The same access to the items of `side`.
    pub(super) fn orient_to(&self, side: Side) -> Self {
        Self { data: side.orient(&self.data), ..*self }
    }

    pub(super) fn build_pass(&self) -> Pass {
        let item_count = self.data.samples();
        let item_cost = item_count.saturating_mul(self.item_cost);
        Pass::new(item_count, self.data.estimate_cost(self.entry_cost).saturating_add(item_cost))
    }

    /// The weighted moments of `factor`, if the solver reweights.
    pub(super) fn compute_weighted_moments(
        &self,
        factor: &FactorState<T>,
    ) -> Option<WeightedMoments> {
        (self.query == Query::Gradient).then(|| WeightedMoments::new(factor))
    }
}

/// The problem of one factor, apart from the data.
pub struct Subproblem<'s> {
    /// The factor to update.
    pub side: Side,
    /// Whether the step takes its objective from this update.
    pub computes_loss: bool,
    /// Its penalties, prior and constraints.
    pub terms: SubproblemTerms,
    /// The moments of the other factor.
    pub other: &'s Moments,
    /// Its weighted moments, if the first query is [`Query::Gradient`].
    pub weighted_other: Option<&'s WeightedMoments>,
    /// Whether a step has been taken, and did not raise the objective.
    pub is_descending: bool,
}

/// Updates a panel in place from its sums, and returns each item's term of the loss and its mean
/// weight. If a query gives `None`, it leaves that query's argument in the panel and returns `None`.
pub type PanelUpdate<'u, T> =
    Box<dyn FnMut(&mut SumSource<'_, T>, &mut [Lanes<T>]) -> Option<Totals> + 'u>;

/// An algorithm, prepared for one [`Subproblem`].
pub trait PanelSolver<T: Real>: Sync {
    /// The update for one thread, with its buffers.
    fn create_update(&self) -> PanelUpdate<'_, T>;

    /// Whether the update reads each item's loss, as a backtracking search does.
    fn reads_loss(&self) -> bool {
        false
    }
}

/// The position of a half step in its step. The second gives the objective.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Order {
    First,
    Second,
}

/// A subproblem with its algorithm.
pub(super) struct HalfStep<T: Real> {
    computes_loss: bool,
    terms: SubproblemTerms,
    solver: Box<dyn PanelSolver<T>>,
    momentum: Momentum,
    /// The value of the penalties and the prior before the update.
    pub(super) penalty: f64,
}

impl<T: Real> HalfStep<T> {
    /// `own` are the moments of the whole factor of `side`.
    pub(super) fn new(
        solver: &(impl BlockSolver<T> + ?Sized),
        parameters: &StepParameters,
        side: Side,
        order: Order,
        [own, other]: [&Moments; 2],
        weighted_other: Option<&WeightedMoments>,
    ) -> Self {
        let mut terms = solver.problem().build_subproblem_terms(side, own, other);
        let mut penalty = solver.problem().compute_penalty(side, own, other);
        let prior = parameters.prior.as_ref().and_then(|prior| prior.linearize(side, own, other));
        if let Some(tangent) = prior {
            (terms.prior, penalty) = (Some(tangent.gaussian), penalty + tangent.penalty);
        }
        let (computes_loss, is_descending) = (order == Order::Second, parameters.is_descending());
        let subproblem = Subproblem {
            side,
            computes_loss,
            terms: terms.clone(),
            other,
            weighted_other,
            is_descending,
        };
        let solver = solver.build_panel_solver(subproblem);
        Self { computes_loss, terms, solver, momentum: parameters.momentum, penalty }
    }

    /// Updates `factor` from the data, with `other` as the basis, and returns the total loss if it
    /// is computed. `products` is empty, or has an item for each group of `pass`.
    pub(super) fn update_from_data(
        &self,
        factor: &mut FactorState<T>,
        other: &Factor<T>,
        access: &DataAccess<'_, T>,
        (pass, products): (Pass, &mut [PartialProduct<'_, T>]),
    ) -> f64 {
        let (data, mut buffer) = (&access.data, std::mem::take(&mut factor.basis_buffer));
        let basis = Basis::new(data, other, &mut buffer);
        let computes_loss = self.computes_loss || self.solver.reads_loss();
        let create_origin =
            || Origin::Data(SumReader::new(data, &basis, access.loss, computes_loss));
        let loss = self.update(factor, access, pass, &create_origin, products);
        factor.basis_buffer = buffer;
        loss
    }

    /// Updates `factor` from statistics that answer all of its queries, and returns the total loss.
    pub(super) fn update_from_statistics(
        &self,
        factor: &mut FactorState<T>,
        access: &DataAccess<'_, T>,
        rounds: &[Statistics<T>],
    ) -> f64 {
        let pass = build_item_pass(factor.point(), access);
        self.update(factor, access, pass, &|| Origin::Merged(rounds), &mut [])
    }

    /// Runs the update on a copy of `factor`, and returns the first query that `rounds` cannot
    /// answer, with its argument. The next call replays the answered queries.
    pub(super) fn find_unanswered_query(
        &self,
        factor: &FactorState<T>,
        access: &DataAccess<'_, T>,
        rounds: &[Statistics<T>],
    ) -> Option<(Query, Factor<T>)> {
        let mut copy = factor.point().clone();
        let (pass, item_count, rank) = (build_item_pass(&copy, access), copy.len(), copy.rank());
        let queries = pass.map_with(pass.split(copy.rows_mut(), rank), |panels, rows| {
            let (mut update, mut source) =
                (self.solver.create_update(), SumSource::new(Origin::Merged(rounds)));
            for (panel, rows) in panels.zip(rows.chunks_mut(rank)) {
                update(source.select_panel(panel, item_count), rows);
            }
            source.unanswered
        });
        queries.into_iter().flatten().next().map(|query| (query, copy))
    }

    fn update<'o>(
        &self,
        factor: &mut FactorState<T>,
        access: &DataAccess<'_, T>,
        pass: Pass,
        create_origin: &(dyn Fn() -> Origin<'o, T> + Sync),
        products: &mut [PartialProduct<'_, T>],
    ) -> f64 {
        let (item_count, keeps_weights) = (factor.point().len(), access.query == Query::Gradient);
        let products = products.iter_mut().map(Some).chain(std::iter::repeat_with(|| None));
        let parts = factor.update(pass, &self.terms, self.momentum, products, |panels, product| {
            let (mut update, mut source) =
                (self.solver.create_update(), SumSource::new(create_origin()));
            let (mut add_panel, mut before) =
                (product.map(|product| product.start(&access.data)), Vec::new());
            let (mut loss, mut weights) = (0.0, Vec::new());
            for panel in panels {
                let index = panel.index;
                let point = panel.update(|rows| {
                    if add_panel.is_some() {
                        rows.clone_into(&mut before);
                    }
                    let totals = update(source.select_panel(index, item_count), rows)
                        .expect("the data, or complete statistics, answer every query");
                    loss += sum_lanes(&totals.loss);
                    weights.extend(keeps_weights.then_some(totals.weight));
                });
                add_panel.iter_mut().for_each(|add_panel| add_panel(index, [&before, point]));
            }
            (loss, weights)
        });
        factor.mean_weights = parts.iter().flat_map(|(_, weights)| weights).copied().collect();
        parts.iter().map(|(loss, _)| loss).sum()
    }
}

fn build_item_pass<T: Real>(factor: &Factor<T>, access: &DataAccess<'_, T>) -> Pass {
    let item_cost = access.item_cost + 8 * access.query.count_rows(factor.rank());
    Pass::new(factor.len(), factor.len().saturating_mul(item_cost))
}
