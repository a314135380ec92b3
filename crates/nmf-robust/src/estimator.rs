//! A robust factorization in one call, from a random start.

use nalgebra::DMatrix;
use nmf_core::backend::check_memory;
use nmf_core::{Data, Driver, Problem, Real, Result, Stop, Stopping, start};
use serde::Serialize;

use crate::residuals::ResidualStatistics;
use crate::wnmf::Wnmf;
use crate::{FittedLoss, Kind, LossParameters, fit};

/// The settings of a robust factorization. The crate `nmfkit` adds restarts, other starts,
/// penalties and saved models.
#[derive(Clone, Copy, Debug)]
pub struct RobustNmf {
    rank: usize,
    algorithm: Algorithm,
    seed: u64,
    stopping: Stopping,
}

#[derive(Clone, Copy, Debug)]
enum Algorithm {
    Reweighted(Kind),
    Wnmf(Wnmf),
}

/// X ≈ `components` · `coefficients`, in the data's units. Serialization omits the matrices.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct RobustFit<T: Real> {
    /// W, features × rank.
    #[serde(skip)]
    pub components: DMatrix<T>,
    /// H, rank × samples.
    #[serde(skip)]
    pub coefficients: DMatrix<T>,
    /// Each entry's outlier score. See [`FittedLoss::entry_distrust`].
    #[serde(skip)]
    pub entry_distrust: DMatrix<T>,
    /// Each sample's outlier score. See [`FittedLoss::distrust`].
    pub distrust: Vec<f64>,
    /// See [`FittedLoss::outlier_fraction`].
    pub outlier_fraction: Option<f64>,
    /// The number of iterations.
    pub iterations: usize,
    /// Why the fit stopped.
    pub stop: Stop,
}

impl RobustNmf {
    /// `rank` components under [`Kind::TruncatedCauchy`].
    pub fn new(rank: usize) -> Self {
        let algorithm = Algorithm::Reweighted(Kind::TruncatedCauchy);
        Self { rank, algorithm, seed: 0, stopping: Stopping::default() }
    }

    /// Sets the loss, whose scales are estimated from the data.
    pub fn loss(self, kind: Kind) -> Self {
        Self { algorithm: Algorithm::Reweighted(kind), ..self }
    }

    /// Sets the seed of the random start.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Sets the tolerance and the iteration limit.
    pub fn stopping(self, stopping: Stopping) -> Self {
        Self { stopping, ..self }
    }

    /// Factors `data`, whose columns are samples. NaN marks a missing entry.
    pub fn fit<'a, T: Real>(&self, data: impl Into<Data<'a, T>>) -> Result<RobustFit<T>> {
        let (problem, mut driver) = (Problem::new(data, self.rank)?, Driver::new(self.stopping));
        let data = problem.data();
        check_memory(
            2 * data.features() as u128 * data.samples() as u128 * size_of::<T>() as u128,
        )?;
        let start = |problem: &Problem<'_, T>| Ok(start::random(problem, self.seed));
        let (factors, loss) = match self.algorithm {
            Algorithm::Reweighted(kind) => fit(&problem, kind, None, &start, &mut driver)?,
            Algorithm::Wnmf(wnmf) => {
                let factors = driver.run(&mut wnmf.solver(&problem)?, start(&problem)?)?;
                let residuals = ResidualStatistics::compute(data, &factors);
                (factors, FittedLoss::new(Kind::L1, LossParameters::default(), residuals))
            }
        };
        let (components, coefficients) = problem.export(&factors);
        Ok(RobustFit {
            components,
            coefficients,
            entry_distrust: loss.entry_distrust(
                data,
                &factors.components,
                &factors.coefficients,
            )?,
            distrust: loss.distrust(data, &factors.components, &factors.coefficients)?,
            outlier_fraction: loss.outlier_fraction(),
            iterations: driver.trace().len(),
            stop: driver.stop(),
        })
    }
}

impl Wnmf {
    /// An estimator of `rank` components that runs WNMF with these settings.
    pub fn with_rank(self, rank: usize) -> RobustNmf {
        RobustNmf { algorithm: Algorithm::Wnmf(self), ..RobustNmf::new(rank) }
    }
}
