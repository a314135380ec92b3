//! The reduction of the samples to r coordinates by the truncated SVD: P = U_rᵀÃ = Σ_rV_rᵀ.

use nalgebra::{DMatrix, DVector};
use nmf_core::backend::{Lanes, Pass, build_lanes};
use nmf_core::solvers::svd::{Accuracy, RANK_TOLERANCE, TruncatedSvd};
use nmf_core::{Data, Error, Factor, Real, Result};

use crate::points::Points;

/// The best approximation of a given rank: data ≈ `basis`·`coordinates`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Reduction {
    /// Features × rank: the left singular vectors.
    pub basis: DMatrix<f64>,
    /// The singular values, largest first.
    pub values: DVector<f64>,
    /// Rank × samples: `basis`ᵀ times the data.
    pub coordinates: DMatrix<f64>,
}

/// The truncated SVD of `data`. It fails if they have fewer than `rank` independent samples.
pub fn reduce<'a, T: Real>(data: impl Into<Data<'a, T>>, rank: usize) -> Result<Reduction> {
    compute_reduction(Points::new(&data.into().cast(), T::EPSILON.to_f64())?, rank)
}

/// Not generic, so that the SVD is compiled once, in this crate.
fn compute_reduction(points: Points<'_, f64>, rank: usize) -> Result<Reduction> {
    let TruncatedSvd { left, values, mut right } = compute_svd(&points, rank)?;
    let values = DVector::from_vec(values) / points.scale;
    right.scale(values.as_slice());
    Ok(Reduction { basis: left.to_columns(), values, coordinates: right.to_rows() })
}

/// The leading `rank` singular triplets, none of which is rounding error.
pub(crate) fn compute_svd<T: Real>(points: &Points<'_, T>, rank: usize) -> Result<TruncatedSvd<T>> {
    let max_rank = rank.min(points.dimension()).min(points.len());
    let svd = TruncatedSvd::from_operator(points, max_rank, Accuracy::Converged, 0)
        .map_err(|error| points.explain_failure(error))?;
    let min_value =
        RANK_TOLERANCE * points.precision * (svd.values[0] + points.compute_mean_norm());
    match svd.values.iter().filter(|&&value| value > min_value).count() {
        independent if independent == rank => Ok(svd),
        independent => Err(Error::TooFewIndependent { requested: rank, independent }),
    }
}

/// Pᵀ = V_rΣ_r.
pub(crate) fn compute_coordinates<T: Real>(
    points: &Points<'_, T>,
    rank: usize,
) -> Result<Factor<f64>> {
    let TruncatedSvd { values, right, .. } = compute_svd(points, rank)?;
    let mut coordinates = Factor::zeros(right.len(), rank);
    let scale_panel = |(): &mut (), panel: usize, out: &mut [Lanes<f64>]| {
        for ((out, row), value) in out.iter_mut().zip(right.panel(panel)).zip(&values) {
            *out = build_lanes(|lane| row[lane].to_f64() * value);
        }
    };
    coordinates.for_panels(Pass::new(right.len(), 16 * right.len() * rank), || (), scale_panel);
    Ok(coordinates)
}
