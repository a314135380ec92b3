//! One stage of a robust fit: reweighted least squares under a loss whose parameters are held.

use nmf_core::backend::TileLoss;
use nmf_core::blocks::SolverFactory;
use nmf_core::solvers::{BlockSolver, Reweighted};
use nmf_core::{Data, Driver, Factors, Problem, Real, Result, Stopping};
use serde::{Deserialize, Serialize};

use crate::FittedLoss;
use crate::dropout::DropoutCauchy;
use crate::mixture::{ContinuationLoss, OutlierMixture, SampleParameters};

/// The bound on a residual in the prior's estimate of the noise, over σ: 99.7% of Gaussian noise.
const INLIER_LIMIT: f64 = 3.0;

/// The loss of a stage.
#[derive(Clone, Serialize, Deserialize)]
#[serde(bound = "")]
pub(crate) enum Stage<T: Real> {
    /// A single scale, and the loss that replaces its own during the continuation, if one does.
    SingleScale(FittedLoss, Option<DropoutCauchy>),
    /// The mixture under the weight z/u.
    Continuation(OutlierMixture, SampleParameters<T>),
    /// The mixture under the weight z.
    Mixture(OutlierMixture, SampleParameters<T>),
}

impl<T: Real> Stage<T> {
    /// Minimizes the loss, for data in memory or in blocks.
    pub(crate) fn run(
        &self,
        problem: &Problem<'_, T>,
        factors: Factors<T>,
        stopping: Stopping,
        driver: &mut Driver<'_>,
    ) -> Result<Factors<T>> {
        let loss = self.build_loss(problem.data());
        // A block's problem comes from this solver's, so its penalties have the gain already.
        let gain = if let Self::SingleScale(fitted, _) = self { fitted.solver_gain() } else { 1.0 };
        let solver = self.create_solver(problem, &*loss).with_loss_gain(gain);
        driver.run_stage(&mut *self.adapt_solver(Box::new(solver)), factors, stopping)
    }

    fn build_loss(&self, data: &Data<'_, T>) -> Box<dyn TileLoss<T> + '_> {
        match self {
            Self::SingleScale(_, Some(dropout)) => Box::new(*dropout),
            Self::SingleScale(fitted, None) => fitted.build_loss(),
            Self::Continuation(mixture, samples) => Box::new(ContinuationLoss {
                mixture: mixture.build_loss(data, samples),
                feature_weights: None,
            }),
            Self::Mixture(mixture, samples) => Box::new(mixture.build_loss(data, samples)),
        }
    }

    fn create_solver<'a>(
        &self,
        problem: &Problem<'a, T>,
        loss: &'a dyn TileLoss<T>,
    ) -> Reweighted<'a, T> {
        let solver = Reweighted::new(problem, loss);
        let Self::SingleScale(fitted, _) = self else { return solver };
        solver.with_inlier_model(INLIER_LIMIT * fitted.noise_std, fitted.estimate_curvature())
    }
}

impl<T: Real> SolverFactory<T> for Stage<T> {
    fn visit_solver<R>(
        &self,
        problem: &Problem<'_, T>,
        visit: impl FnOnce(&mut dyn BlockSolver<T>) -> Result<R>,
    ) -> Result<R> {
        visit(&mut self.create_solver(problem, &*self.build_loss(problem.data())))
    }
}
