//! Endmembers of materials that vary: the fixed point of a mean weighted by purity.
//!
//! Such a material is a cloud of spectra, and its endmember should be typical of that cloud, not at
//! its edge. A pixel's weight in endmember k is aₖ⁸·exp(−½·(log₂ b)²), where aₖ is its fraction of
//! that endmember among those of unit norm, and b is its brightness relative to it. The second
//! factor keeps an endmember from following shadows or glints. A step costs one NNLS solve.

use nalgebra::DMatrix;
use nmf_core::linalg::{normalize_columns, product};
use nmf_core::parallel::monitor::report_progress;
use nmf_core::{Mixture, Result, nnls};

use super::pixels::{PixelMeans, ProjectedPixels};

const SAMPLE_COUNT: usize = 20_000;
const ITERATION_COUNT: usize = 20;
/// A pixel with 8% of other materials has half the weight of a pure one. That is about how far a
/// material's variability moves its fraction in airborne scenes.
pub(super) const EXPONENT: i32 = 8;
/// Where pure pixels are scarce, that mean is a mixture. This halves the weight at 1% instead.
pub(super) const NARROW_EXPONENT: i32 = 64;
/// A pixel is listed as pure if it has this fraction of the largest weight.
const MIN_LISTED_WEIGHT: f64 = 0.5;

pub(super) fn average_by_purity(
    pixels: &ProjectedPixels,
    mut vertices: DMatrix<f64>,
    exponent: i32,
) -> Result<PixelMeans> {
    let (indices, sample) = pixels.subsample(SAMPLE_COUNT);
    let log_norms: Vec<f64> = sample.column_iter().map(|pixel| pixel.norm().log2()).collect();
    let mut weights = DMatrix::zeros(0, 0);
    for iteration in 0..ITERATION_COUNT {
        report_progress("averaging pure pixels", iteration, ITERATION_COUNT);
        let fractions = nnls(&sample, &normalize_columns(vertices.clone()), Mixture::Fractions)?;
        let log_vertex_norms: Vec<f64> = vertices.column_iter().map(|x| x.norm().log2()).collect();
        weights = DMatrix::from_fn(sample.ncols(), vertices.ncols(), |j, k| {
            let brightness_weight = (-0.5 * (log_norms[j] - log_vertex_norms[k]).powi(2)).exp();
            fractions[(k, j)].powi(exponent) * brightness_weight
        });
        let (sums, totals) = (product(&sample, &weights), weights.row_sum());
        for k in (0..vertices.ncols()).filter(|&k| totals[k].is_normal()) {
            vertices.set_column(k, &(sums.column(k) / totals[k]));
        }
    }
    let list_members = |k: usize| {
        let min_weight = MIN_LISTED_WEIGHT * weights.column(k).max();
        (0..indices.len()).filter(|&j| weights[(j, k)] >= min_weight).map(|j| indices[j]).collect()
    };
    Ok(PixelMeans { members: (0..vertices.ncols()).map(list_members).collect(), vertices })
}
