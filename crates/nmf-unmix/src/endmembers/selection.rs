//! The subset of many candidate spectra that explains a scene best.
//!
//! Where materials vary, the most extreme pixels are shadows, glints and rare objects. So the
//! candidates are also the means of clusters of similar spectra, and the subset V minimizes
//! Σⱼ minₕ ‖(xⱼ − Vh, w·(1 − Σh))‖ over h ≥ 0. The norm is not squared, so that a few odd pixels
//! cannot claim an endmember. The last term makes a dark material worth one, and not shade.
//!
//! The search swaps one endmember at a time. A sweep costs about 4r NNLS solves of a sample.

use nalgebra::{DMatrix, DVector};
use nmf_core::cluster::KMeans;
use nmf_core::linalg::{self, normalize_columns, product, transpose_product};
use nmf_core::parallel::monitor::report_progress;
use nmf_core::{Mixture, Result, nnls};

use super::pixels::ProjectedPixels;

const SAMPLE_COUNT: usize = 3000;
const CLUSTERS_PER_ENDMEMBER: usize = 6;
/// w over the norm of a pixel's part outside the leading r directions. If that norm is the standard
/// deviation of the misfit, this is a standard deviation of 0.4 for the brightness.
const CLOSURE_RATIO: f64 = 2.5;
const MAX_SWEEPS: usize = 5;
/// Only this many candidates for a swap are solved exactly: the best by an unconstrained estimate.
const SHORTLIST_LENGTH: usize = 3;

pub(super) fn select_vertices(pixels: &ProjectedPixels) -> Result<DMatrix<f64>> {
    let (rank, (_, sample)) = (pixels.rank, pixels.subsample(SAMPLE_COUNT));
    let picks = match pixels.pick_extremes() {
        [Err(error), Err(_)] => return Err(error),
        starts => starts.into_iter().flatten().flatten(),
    };
    let mut columns: Vec<_> = picks.map(|j| pixels.coordinates.column(j).into_owned()).collect();
    let cluster_count = (CLUSTERS_PER_ENDMEMBER * rank).min(sample.ncols());
    let labels = KMeans::new(cluster_count).restarts(1).run(&normalize_columns(sample.clone()))?;
    for label in 0..cluster_count {
        let members: Vec<_> = (0..labels.len()).filter(|&j| labels[j] == label).collect();
        columns
            .extend((!members.is_empty()).then(|| sample.select_columns(&members).column_mean()));
    }

    let width = sample.nrows();
    let misfit = sample.rows(rank, width - rank).norm() / (sample.ncols() as f64).sqrt();
    let [sample, candidates] = [sample, DMatrix::from_columns(&columns)]
        .map(|matrix| matrix.insert_row(width, CLOSURE_RATIO * misfit));
    let compute_loss = |vertices: &DMatrix<f64>| -> Result<f64> {
        Ok(sum_norms(&compute_residuals(&sample, vertices)?))
    };
    let mut vertices = candidates.columns(0, rank).into_owned();
    let mut loss = compute_loss(&vertices)?;
    for sweep in 0..MAX_SWEEPS {
        report_progress("selecting endmembers", sweep, 0);
        let previous_loss = loss;
        for k in 0..rank {
            let others = vertices.clone().remove_column(k);
            for index in rank_candidates(&sample, &others, &candidates)? {
                let mut trial = vertices.clone();
                trial.set_column(k, &candidates.column(index));
                let trial_loss = compute_loss(&trial)?;
                if trial_loss < loss {
                    (vertices, loss) = (trial, trial_loss);
                }
            }
        }
        if loss == previous_loss {
            break;
        }
    }
    Ok(vertices.remove_row(width))
}

/// The sum of the pixels' distances from the cone of `vertices`, over a sample.
pub(super) fn compute_misfit(pixels: &ProjectedPixels, vertices: &DMatrix<f64>) -> Result<f64> {
    Ok(sum_norms(&compute_residuals(&pixels.subsample(SAMPLE_COUNT).1, vertices)?))
}

/// The smallest fraction of the pixels that one of `vertices` dominates.
pub(super) fn compute_min_coverage(
    pixels: &ProjectedPixels,
    vertices: &DMatrix<f64>,
) -> Result<f64> {
    let abundances = nnls(&pixels.subsample(SAMPLE_COUNT).1, vertices, Mixture::NonNegative)?;
    let mut counts = DVector::<f64>::zeros(vertices.ncols());
    abundances.column_iter().for_each(|pixel| counts[pixel.imax()] += 1.0);
    Ok(counts.min() / counts.sum())
}

/// The shortlist of `candidates` to add to `others`. The estimate lets a candidate's part outside
/// the span of `others` reduce each residual, with the pixel's other coefficients free in sign.
fn rank_candidates(
    sample: &DMatrix<f64>,
    others: &DMatrix<f64>,
    candidates: &DMatrix<f64>,
) -> Result<Vec<usize>> {
    let (residuals, basis) = (compute_residuals(sample, others)?, linalg::qr(others)?.q);
    let directions =
        normalize_columns(candidates - product(&basis, &transpose_product(&basis, candidates)));
    let squares: Vec<f64> = residuals.column_iter().map(|column| column.norm_squared()).collect();
    let gains = transpose_product(&residuals, &directions);
    let mut order: Vec<usize> = (0..candidates.ncols()).collect();
    // Losses are not negative, so their bits are in the same order.
    order.sort_by_cached_key(|&index| {
        let pairs = squares.iter().zip(&gains.as_slice()[index * squares.len()..]);
        let norms = pairs.map(|(square, gain)| (square - gain.max(0.0).powi(2)).max(0.0).sqrt());
        norms.sum::<f64>().to_bits()
    });
    order.truncate(SHORTLIST_LENGTH);
    Ok(order)
}

/// What the nearest non-negative mixture of `vertices` leaves of each of `points`.
pub(super) fn compute_residuals(
    points: &DMatrix<f64>,
    vertices: &DMatrix<f64>,
) -> Result<DMatrix<f64>> {
    Ok(points - product(vertices, &nnls(points, vertices, Mixture::NonNegative)?))
}

fn sum_norms(matrix: &DMatrix<f64>) -> f64 {
    matrix.column_iter().map(|column| column.norm()).sum()
}
