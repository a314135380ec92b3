//! Least-squares NMF in one call.

use nalgebra::DMatrix;

use super::{Driver, Stopping};
use crate::data::Data;
use crate::error::Result;
use crate::kernels::Real;
use crate::losses::{Prior, Problem};
use crate::solvers::{Algorithm, start};

/// The W ≥ 0 and H ≥ 0 of this `rank` at a local minimum of ½‖X − WH‖², from an NNDSVD start.
/// Data with NaN or weights are fitted under the [`Prior`].
pub fn factorize<'a, T: Real>(
    data: impl Into<Data<'a, T>>,
    rank: usize,
    stopping: Stopping,
) -> Result<(DMatrix<T>, DMatrix<T>)> {
    let problem = Problem::new(data, rank)?;
    let prior = problem.statistics().is_weighted().then(|| Prior::new(&problem));
    let start = start::reinitialize_zero_components(&problem, start::nndsvd(&problem, 0)?, 0);
    let mut solver = Algorithm::LeastSquares.create_solver(&problem)?;
    Ok(problem.export(&Driver::new(stopping).with_prior(prior).run(&mut *solver, start)?))
}
