//! The factors during a fit: W, which all blocks of samples share, and each block's part of H.

use serde::{Deserialize, Serialize};

use super::sums::Query;
use super::{FactorState, Momentum, Solver, Statistics};
use crate::factors::{Factor, Factors, Moments};
use crate::kernels::Real;
use crate::losses::{Prior, Side};

/// What both half steps of an iteration depend on, besides the factors.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StepParameters {
    /// The extrapolation of this step.
    pub momentum: Momentum,
    /// The prior, as last estimated.
    pub prior: Option<Prior>,
    /// The objectives of the last two steps, the latest first.
    objectives: [Option<f64>; 2],
}

impl StepParameters {
    pub(super) fn record_objective(&mut self, objective: f64) {
        self.objectives = [Some(objective), self.objectives[0]];
    }

    /// Whether a step has been taken, and did not raise the objective.
    pub(super) fn is_descending(&self) -> bool {
        self.objectives[0].is_some_and(|last| last <= self.objectives[1].unwrap_or(f64::INFINITY))
    }
}

/// What every block of samples is given. Its size does not depend on the number of samples.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(bound = "")]
pub struct SharedState<T: Real> {
    /// W.
    pub components: FactorState<T>,
    /// The moments of the whole of H, as [`update_components`](super::BlockSolver::update_components)
    /// or a restart last merged them.
    pub coefficient_moments: Moments,
    /// The parameters of this step.
    pub parameters: StepParameters,
    /// If the update of W needs another round, the sums that it needs and their argument.
    pub request: Option<(Query, Factor<T>)>,
    /// The earlier rounds of this step, which no block reads. Save a checkpoint between steps.
    #[serde(skip)]
    pub(super) rounds: Vec<Statistics<T>>,
}

impl<T: Real> SharedState<T> {
    /// The state before the first step.
    pub fn new(components: Factor<T>, coefficient_moments: Moments, prior: Option<Prior>) -> Self {
        Self {
            components: FactorState::new(components),
            coefficient_moments,
            parameters: StepParameters { momentum: Momentum::NONE, prior, objectives: [None; 2] },
            request: None,
            rounds: Vec::new(),
        }
    }

    /// What a round needs, with `components` as the point that the blocks are to see.
    pub(super) fn to_broadcast(&self, components: Factor<T>) -> Self {
        Self {
            components: self.components.with_point_only(components),
            coefficient_moments: self.coefficient_moments.clone(),
            parameters: self.parameters.clone(),
            request: self.request.clone(),
            rounds: Vec::new(),
        }
    }
}

/// Both factors during a fit.
#[derive(Debug)]
pub struct State<T: Real> {
    /// W, the moments of H and the step parameters.
    pub shared: SharedState<T>,
    /// H. If the data are in blocks, it stays with them.
    pub coefficients: FactorState<T>,
}

impl<T: Real> State<T> {
    /// The state before the first step.
    pub fn new(start: Factors<T>, prior: Option<Prior>) -> Self {
        let coefficients = FactorState::new(start.coefficients);
        let shared = SharedState::new(start.components, coefficients.moments().clone(), prior);
        Self { shared, coefficients }
    }

    /// The factor of `side`, and then the other one.
    pub fn split_factors_mut(&mut self, side: Side) -> (&mut FactorState<T>, &FactorState<T>) {
        match side {
            Side::Components => (&mut self.shared.components, &self.coefficients),
            Side::Coefficients => (&mut self.coefficients, &self.shared.components),
        }
    }

    /// Accepts the last step's result.
    pub fn accept(&mut self) {
        self.shared.components.accept();
        self.coefficients.accept();
    }

    /// Drops the last step's extrapolation.
    pub fn restart(&mut self) {
        self.shared.components.restart();
        self.coefficients.restart();
        self.shared.coefficient_moments.clone_from(self.coefficients.moments());
    }

    /// Updates the prior, if there is one and an update is due, from the deviances of the accepted
    /// factors. Returns whether the objective has changed.
    pub fn update_prior(
        &mut self,
        solver: &dyn Solver<T>,
        is_accepted: bool,
        is_near_termination: bool,
    ) -> bool {
        let (prior, coefficients) =
            (self.shared.parameters.prior.as_mut(), self.coefficients.accepted());
        let deviances = prior
            .is_some_and(|prior| prior.is_update_due(is_accepted, is_near_termination))
            .then(|| solver.compute_deviances(&self.shared, coefficients));
        let (Some(deviances), Some(prior)) =
            (deviances.flatten(), &mut self.shared.parameters.prior)
        else {
            return false;
        };
        prior.update(&deviances, self.shared.components.accepted(), coefficients)
    }

    /// The factors of the last accepted step.
    pub fn into_accepted(self) -> Factors<T> {
        Factors {
            components: self.shared.components.into_accepted(),
            coefficients: self.coefficients.into_accepted(),
        }
    }
}
