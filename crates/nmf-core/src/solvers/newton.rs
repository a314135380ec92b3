//! β-divergences by alternating projected Newton steps.
//!
//! A half step builds each sample's own Hessian, Wᵀ·diag(d″)·W, and takes a few sweeps of
//! coordinate descent on that quadratic model (compare Hsieh and Dhillon 2011, who visit the data
//! for each coordinate). It costs r²/2 + 2r multiply-adds for each entry that it visits. Where
//! components overlap, it does the work of about ten multiplicative updates, and an entry that
//! has reached zero can leave it at once.
//!
//! No coefficient may fall below a third of its value in one step. No prediction can then, so the
//! remainder of −ln(1 + t) stays below t², and the step lowers the Kullback-Leibler divergence
//! with no line search. Other divergences backtrack.

use super::half_step::{DataAccess, PanelSolver, PanelUpdate, Subproblem};
use super::nnls::{MIN_RATIO, NewtonStep, estimate_newton_costs};
use super::sums::Query;
use super::{BlockSolver, Momentum, SharedState, Solver, State, block};
use crate::error::Result;
use crate::factors::{Factor, Moments};
use crate::kernels::Real;
use crate::losses::{Deviances, Divergence, PreparedDivergence, Problem, Side, SubproblemTerms};

/// Extrapolated Newton steps. They should start near a fit, as multiplicative updates leave it.
pub struct Newton<'a, T: Real> {
    problem: Problem<'a, T>,
    divergence: PreparedDivergence<'a, T>,
}

impl<'a, T: Real> Newton<'a, T> {
    /// Fails on negative data, and on zeros if β ≤ 0.
    pub fn new(problem: &Problem<'a, T>, divergence: Divergence) -> Result<Self> {
        Ok(Self {
            problem: problem.clone().with_homogeneity_degree(divergence.beta),
            divergence: divergence.prepare_block(problem.data(), problem.statistics())?,
        })
    }
}

impl<T: Real> Solver<T> for Newton<'_, T> {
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
        let divergence = Divergence { beta: self.divergence.beta };
        let compute = |side: Side, basis: &Factor<T>, items: &Factor<T>| {
            let data = side.orient(&self.divergence.data);
            let mut losses = divergence.compute_sample_losses(&data, basis, items).ok()?;
            losses.scale(&[2.0]);
            Some(losses)
        };
        let (w, h) = (shared.components.accepted(), coefficients);
        Some(Deviances {
            by_sample: compute(Side::Coefficients, w, h)?,
            by_feature: compute(Side::Components, h, w)?,
            curvature_exponent: divergence.beta - 2.0,
            curvature: divergence.compute_mean_curvature(&self.problem),
        })
    }

    /// The bound on each coefficient's decrease shortens a step.
    fn relative_step_length(&self) -> f64 {
        MIN_RATIO
    }

    fn initial_momentum(&self) -> Option<Momentum> {
        Some(Momentum { min_ratio: MIN_RATIO, ..Momentum::ADDITIVE })
    }
}

impl<T: Real> BlockSolver<T> for Newton<'_, T> {
    fn data_access(&self) -> DataAccess<'_, T> {
        let (data, loss) = (self.divergence.data.clone(), &*self.divergence.loss);
        let [entry_cost, item_cost] = estimate_newton_costs(self.problem.rank());
        DataAccess { data, loss, query: Query::Hessian, entry_cost, item_cost }
    }

    fn build_panel_solver(&self, subproblem: Subproblem<'_>) -> Box<dyn PanelSolver<T>> {
        let PreparedDivergence { beta, floor, .. } = self.divergence;
        let terms = self.divergence.complete_terms(subproblem.terms, subproblem.other);
        Box::new(NewtonUpdate { terms, beta, floor })
    }

    fn compute_objective(&self, loss: f64, penalty: f64, moments: [&Moments; 2]) -> f64 {
        self.divergence.complete_loss(loss, moments) + penalty
    }
}

struct NewtonUpdate<T> {
    terms: SubproblemTerms,
    beta: f64,
    floor: T,
}

impl<T: Real> PanelSolver<T> for NewtonUpdate<T> {
    fn create_update(&self) -> PanelUpdate<'_, T> {
        let mut newton = NewtonStep::new(&self.terms, self.beta == 2.0);
        Box::new(move |source, h| newton.take_step(source, h, self.floor, self.reads_loss()))
    }

    fn reads_loss(&self) -> bool {
        self.beta != 1.0
    }
}
