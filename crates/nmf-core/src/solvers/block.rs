//! The block solver: an iteration as a map over blocks of samples, a merge, and an update of W.
//!
//! ```text
//! loop {
//!     statistics = merge of update_block(shared, block), over the blocks in order
//!     if let Some(objective) = update_components(shared, statistics) { break objective }
//! }
//! ```
//!
//! The first round updates the coefficients. A line search, or an exact loss, takes further rounds
//! that only read the data. With one block in memory, [`step_in_memory`] does the same arithmetic
//! a panel of features at a time, so the statistics never leave the cache.

use super::half_step::{DataAccess, HalfStep, Order, PanelSolver, Subproblem};
use super::sums::{Query, SumReader};
use super::{FactorState, SharedState, Solver, State, Statistics};
use crate::error::{Error, Result};
use crate::factors::{Basis, Factor, Moments};
use crate::kernels::{Real, Rows};
use crate::losses::{Problem, Side};

/// A solver whose update of the components needs only sums over the samples.
///
/// Each block has a solver of its own, on a [`Problem::from_statistics`]. It holds the block's data,
/// and any parameters that the loss has for each sample.
pub trait BlockSolver<T: Real>: Solver<T> {
    /// How it reads its block.
    fn data_access(&self) -> DataAccess<'_, T>;

    /// Prepares the algorithm for the update of one factor.
    fn build_panel_solver(&self, subproblem: Subproblem<'_>) -> Box<dyn PanelSolver<T>>;

    /// The objective of factors with these moments, from the `loss` over the visited entries.
    fn compute_objective(&self, loss: f64, penalty: f64, _moments: [&Moments; 2]) -> f64 {
        loss + penalty
    }

    /// Updates the block's coefficients, in the first round of a step, and returns the statistics
    /// that the update of the components needs next.
    fn update_block(
        &mut self,
        shared: &SharedState<T>,
        block: &mut FactorState<T>,
    ) -> Result<Statistics<T>> {
        check_block(self.problem(), shared, block)?;
        let (access, components) = (self.data_access(), &shared.components);
        let (query, argument) = match &shared.request {
            Some((query, argument)) => (*query, argument),
            None => {
                let moments = [&shared.coefficient_moments, components.moments()];
                let weighted = access.compute_weighted_moments(components);
                HalfStep::new(
                    self,
                    &shared.parameters,
                    Side::Coefficients,
                    Order::First,
                    moments,
                    weighted.as_ref(),
                )
                .update_from_data(
                    block,
                    components.point(),
                    &access,
                    (access.build_pass(), &mut []),
                );
                block.basis_buffer = Rows::default();
                (access.query, components.point())
            }
        };
        let (access, rank) = (access.orient_to(Side::Components), argument.rank());
        let (pass, row_count, mut buffer) =
            (access.build_pass(), query.count_rows(rank), Rows::default());
        let basis = Basis::new(&access.data, block.point(), &mut buffer);
        let mut statistics =
            Statistics::new(block, query, Factor::zeros(argument.len(), row_count));
        let Statistics { sums, totals, .. } = &mut statistics;
        let parts = pass.split(sums.rows_mut(), row_count).zip(pass.split(totals.rows_mut(), 2));
        pass.map_with(parts, |panels, (sums, totals)| {
            let mut reader = SumReader::new(&access.data, &basis, access.loss, true);
            for (index, panel) in panels.enumerate() {
                let arguments = [components.point().panel(panel), argument.panel(panel)];
                let rows = &mut sums[index * row_count..][..row_count];
                let out = rows.split_at_mut(rank.min(row_count));
                let panel_totals = reader.add_sums(query, panel, arguments, out.into());
                totals[2 * index..][..2].copy_from_slice(&[panel_totals.loss, panel_totals.weight]);
            }
        });
        if shared.request.is_none() {
            statistics.weighted_moments = access.compute_weighted_moments(block);
        }
        Ok(statistics)
    }

    /// Updates the components from the merged `statistics` of all blocks, and returns the objective
    /// at unit scale. `None` asks for another round. It reads no data, so it may run on any block's
    /// solver, but on the same one throughout a fit.
    fn update_components(
        &mut self,
        shared: &mut SharedState<T>,
        statistics: Statistics<T>,
    ) -> Result<Option<f64>> {
        // A state that was serialized between rounds has lost the earlier ones, and fails here.
        let request = shared.request.as_ref().filter(|_| !shared.rounds.is_empty());
        let query = request.map_or(self.data_access().query, |(query, _)| *query);
        check_statistics(shared, &statistics, query)?;
        shared.rounds.push(statistics);
        let SharedState { components, parameters, rounds, .. } = shared;
        let (access, before) = (self.data_access(), components.moments().clone());
        let (moments, weighted) = ([&before, &rounds[0].moments], &rounds[0].weighted_moments);
        let half_step = HalfStep::new(
            self,
            parameters,
            Side::Components,
            Order::Second,
            moments,
            weighted.as_ref(),
        );
        shared.request = half_step.find_unanswered_query(components, &access, rounds);
        if shared.request.is_some() {
            return Ok(None);
        }
        let loss = half_step.update_from_statistics(components, &access, rounds);
        let objective = self.compute_objective(loss, half_step.penalty, moments);
        parameters.record_objective(objective);
        shared.coefficient_moments = std::mem::take(rounds).swap_remove(0).moments;
        Ok(Some(objective))
    }
}

pub(super) fn check_block<T: Real>(
    problem: &Problem<'_, T>,
    shared: &SharedState<T>,
    block: &FactorState<T>,
) -> Result<()> {
    let (w, h) = (shared.components.point(), block.point());
    if (w.len(), h.len()) != problem.data().shape() {
        let (expected, found) = (problem.data().shape(), (w.len(), h.len()));
        return Err(Error::Shape { what: "the factors of a block", expected, found });
    }
    [w, h].iter().try_for_each(|factor| Error::check_length("rank", problem.rank(), factor.rank()))
}

pub(super) fn check_statistics<T: Real>(
    shared: &SharedState<T>,
    statistics: &Statistics<T>,
    query: Query,
) -> Result<()> {
    statistics.check_query(query)?;
    let w = shared.components.point();
    Error::check_length("features in the statistics", w.len(), statistics.sums.len())?;
    Error::check_length("rank of the statistics", w.rank(), statistics.moments.sums.len())
}

/// One step on a single block.
pub(super) fn step_in_memory<T: Real>(solver: &dyn BlockSolver<T>, state: &mut State<T>) -> f64 {
    let parameters = state.shared.parameters.clone();
    let half_steps = [(Side::Coefficients, Order::First), (Side::Components, Order::Second)];
    let [_, objective] = half_steps.map(|(side, order)| {
        let ((own, other), access) =
            (state.split_factors_mut(side), solver.data_access().orient_to(side));
        let (before, weighted) = (own.moments().clone(), access.compute_weighted_moments(other));
        let moments = [&before, other.moments()];
        let half_step = HalfStep::new(solver, &parameters, side, order, moments, weighted.as_ref());
        let pass = (access.build_pass(), &mut [][..]);
        let loss = half_step.update_from_data(own, other.point(), &access, pass);
        solver.compute_objective(loss, half_step.penalty, moments)
    });
    state.shared.parameters.record_objective(objective);
    objective
}
