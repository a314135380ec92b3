//! SPA after a change of coordinates that makes the vertices nearly orthonormal.
//!
//! Preconditioned SPA is Algorithm 2 in Mizutani 2015: reduce the samples to r coordinates P by
//! the SVD, find the smallest ellipsoid pᵀLp ≤ 1 around them, and run SPA on L^½·P. The SVD is
//! most of the cost.
//!
//! We use a triangular C with CᵀC = L, which gives the same picks. Every point that touches the
//! ellipsoid then has norm 1, so the paper's first pick is a tie: we take the largest dual weight.

use nmf_core::{Error, Factor, Real, Result};

use crate::mvee::solve_mvee;
use crate::points::Points;
use crate::reduce::{compute_coordinates, compute_svd};
use crate::search::find_argmax;
use crate::spa::run_spa;

/// The relative error of the norms in the ellipsoid, far below the noise that Theorem 2 allows.
const ELLIPSOID_TOLERANCE: f64 = 1e-7;

pub(crate) fn run_preconditioned_spa<T: Real>(
    points: &Points<'_, T>,
    rank: usize,
) -> Result<Vec<usize>> {
    run_spa_in_ellipsoid(compute_coordinates(points, rank)?)
}

/// SPA on the right singular vectors (Gillis and Ma 2015).
pub(crate) fn run_prewhitened_spa<T: Real>(
    points: &Points<'_, T>,
    rank: usize,
) -> Result<Vec<usize>> {
    let whitened = compute_svd(points, rank)?.right.cast();
    run_spa(&Points::from_factor(&whitened)?, rank, &[])
}

/// Preconditioned SPA on r − 1 principal components and a constant. A vertex near the origin is
/// then as far out as any other. The constant's size has no effect, as the ellipsoid adapts to it.
pub(crate) fn run_lifted_spa<T: Real>(points: Points<'_, T>, rank: usize) -> Result<Vec<usize>> {
    if rank == 1 {
        return run_preconditioned_spa(&points, rank);
    }
    let points = points.into_centered()?;
    let svd = compute_svd(&points, rank - 1).map_err(|error| match error {
        Error::TooFewIndependent { independent, .. } => {
            let has_sample = (0..points.len()).any(|j| points.is_nonempty(j));
            Error::TooFewIndependent {
                requested: rank,
                independent: independent + usize::from(has_sample),
            }
        }
        other => other,
    })?;
    let constant = svd.values[0] / (points.len() as f64).sqrt();
    let lifted = Factor::from_fn(points.len(), rank, |j, k| match k + 1 < rank {
        true => svd.values[k] * svd.right.get(j, k).to_f64(),
        false => constant * f64::from(points.is_nonempty(j)),
    });
    drop(svd);
    run_spa_in_ellipsoid(lifted)
}

fn run_spa_in_ellipsoid(reduced: Factor<f64>) -> Result<Vec<usize>> {
    let start = run_spa(&Points::from_factor(&reduced)?, reduced.rank(), &[])?;
    let ellipsoid = solve_mvee(&reduced, start, ELLIPSOID_TOLERANCE)?;
    if ellipsoid.support.len() == reduced.rank() {
        // C makes these r points orthonormal and no other longer, so they are SPA's picks.
        return Ok(ellipsoid.support);
    }
    let first = ellipsoid.support[find_argmax(ellipsoid.weights).0];
    let transformed = { reduced }.mul_matrix(&ellipsoid.factor.transpose());
    run_spa(&Points::from_factor(&transformed)?, transformed.rank(), &[first])
}
