//! Each point as Qy + n, for a few orthonormal directions Q that hold most of the data.
//!
//! Only y and ρ = ‖n‖ are kept. For a unit vector u whose part outside Q has length e,
//!
//! |uᵀp| ≥ |uᵀQy| − e·ρ,
//!
//! so at least the square of that may be subtracted from the point's squared residual, without
//! reading the point. When the data are near a subspace, e and ρ are both small and the bound is
//! tight.

use nalgebra::DMatrix;
use nmf_core::backend::{LANES, Lanes, vectorize};
use nmf_core::linalg::transpose_product;
use nmf_core::solvers::svd::LinearOperator;
use nmf_core::{Data, Factor, Real};

use crate::distances::Bounds;
use crate::orthonormal::OrthonormalBasis;
use crate::points::{Points, select_even_indices};
use crate::search::find_argmax;

/// Past this many directions, a step on the sketch is no longer cheap beside a pass.
const MAX_SKETCH_RANK: usize = 28;
/// The kernels work on three rows at a time, of which the norms take one.
const BLOCK_SIZE: usize = 3;
/// Q omits its last directions if that raises Σρ² by at most this factor. They fit only noise, which
/// dominates the last residuals of a real scene whatever Q is.
const MAX_RESIDUAL_GROWTH: f64 = 3.0;
/// Q is found on this many points for each of its directions.
const SAMPLES_PER_DIRECTION: usize = 6;
/// With fewer points, finding Q costs more than the passes that it saves.
const MIN_POINTS: usize = 1024;
/// A sample with less than this fraction of its squared norm remaining gives no direction.
const MIN_RESIDUAL_RATIO: f64 = 1e-12;

/// The maximum number of directions in Q, or zero where a sketch would not save time.
pub(crate) fn choose_sketch_width<T: Real>(data: &Data<'_, T>, rank: usize) -> usize {
    // A sparse pass costs less than the dense evaluations that a sketch leads to.
    if data.is_sparse() || data.samples() < MIN_POINTS || rank < 2 {
        return 0;
    }
    // Directions beyond the rank reduce ρ.
    ((rank.min(MAX_SKETCH_RANK) + 2).next_multiple_of(BLOCK_SIZE) - 1).min(data.features())
}

pub(crate) struct Sketch<'c, T: Real> {
    directions: DMatrix<f64>,
    coordinates: &'c Factor<T>,
    /// At least ρ, for each point.
    residual_norms: Vec<Lanes<T>>,
}

impl<'c, T: Real> Sketch<'c, T> {
    /// Q for a search for `rank` points: the `initial` directions, then those that SPA finds in a
    /// small sample. There are none of the latter where a sketch would not save time.
    pub(crate) fn find_directions(
        points: &Points<'_, T>,
        initial: &OrthonormalBasis,
        rank: usize,
    ) -> DMatrix<f64> {
        let width = choose_sketch_width(points.data(), rank);
        if width == 0 || points.is_factor() || rank - initial.len() < 2 {
            return initial.copy_columns_from(0);
        }
        let mut basis = initial.clone();
        let sample =
            points.columns(&select_even_indices(SAMPLES_PER_DIRECTION * width, points.len()));
        let residuals = basis.compute_residuals(sample.clone());
        let mut squared_residuals: Vec<f64> =
            residuals.column_iter().map(|residual| residual.norm_squared()).collect();
        // Σρ² over the sample, for each number of directions.
        let mut totals = vec![f64::INFINITY; basis.len() + 1];
        while basis.len() < width {
            let (best, distance) = find_argmax(squared_residuals.iter().copied());
            if !(distance.is_normal()
                && distance > MIN_RESIDUAL_RATIO * sample.column(best).norm_squared())
            {
                break;
            }
            basis.push(sample.column(best).into());
            let products = transpose_product(&residuals, &basis.copy_columns_from(basis.len() - 1));
            squared_residuals.iter_mut().zip(&products).for_each(|(square, x)| *square -= x * x);
            totals.push(squared_residuals.iter().sum());
        }
        let max_total = MAX_RESIDUAL_GROWTH * totals[basis.len()];
        let mut counts = (BLOCK_SIZE - 1..basis.len()).step_by(BLOCK_SIZE);
        let count = counts.find(|&count| totals[count] <= max_total).unwrap_or(basis.len());
        basis.copy_columns_from(0).resize_horizontally(count, 0.0)
    }

    /// From the points' `coordinates` on `directions`, and bounds on their squared `norms`.
    pub(crate) fn new(
        directions: DMatrix<f64>,
        coordinates: &'c Factor<T>,
        norms: &Bounds,
    ) -> Self {
        let mut residual_norms = vec![[T::ZERO; LANES]; coordinates.panels()];
        vectorize(
            #[inline(always)]
            || {
                for (panel, out) in residual_norms.iter_mut().enumerate() {
                    let mut squared_residuals = norms.get_row(panel);
                    for &row in coordinates.panel(panel) {
                        for lane in 0..LANES {
                            squared_residuals[lane] -= row[lane].to_f64() * row[lane].to_f64();
                        }
                    }
                    for lane in 0..LANES {
                        out[lane] =
                            T::from_f64_lossy(squared_residuals[lane].clamp_min(0.0).sqrt());
                    }
                }
            },
        );
        Self { directions, coordinates, residual_norms }
    }

    /// Subtracts (|uᵀQy| − e·ρ)₊² from `bounds`, for the unit column u = `direction`.
    pub(crate) fn subtract(&self, direction: &DMatrix<f64>, bounds: &mut Bounds) {
        let in_span = self.directions.tr_mul(direction);
        let out_of_span = T::from_f64_lossy((direction - &self.directions * &in_span).norm());
        let in_span: Vec<T> = in_span.iter().map(|&x| T::from_f64_lossy(x)).collect();
        bounds.subtract_squares(
            in_span.len(),
            #[inline(always)]
            |panel| {
                let mut products = [T::ZERO; LANES];
                for (&row, &weight) in self.coordinates.panel(panel).iter().zip(&in_span) {
                    for lane in 0..LANES {
                        products[lane] += weight * row[lane];
                    }
                }
                let residual_norms = self.residual_norms[panel];
                for lane in 0..LANES {
                    products[lane] = (products[lane].clamp_min(-products[lane])
                        - out_of_span * residual_norms[lane])
                        .clamp_min(T::ZERO);
                }
                products
            },
        );
    }
}
