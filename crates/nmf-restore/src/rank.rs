//! The rank of the fine detail that the images share, by generalized cross-validation.
//!
//! Spatial interpolation needs no guide for smooth shading, so the spectrum λ is that of the Gram
//! matrix of the images' gradients, each scaled to unit norm. With n images of d known values, the
//! rank r minimizes Σ_{i>r} λᵢ / ((1 − r/n)(1 − r/d))². That takes half of the spectrum, so a full
//! eigendecomposition of the small Gram matrix costs less than a truncated SVD.

use nalgebra::DMatrix;
use nmf_core::{Result, linalg};

use crate::sampling::{sample_evenly, sample_stratified};
use crate::stack::StackShape;

/// The size of the subsample, which bounds the cost. The rank is at most `MAX_IMAGES / 2`.
const MAX_IMAGES: usize = 160;
const MAX_PIXELS: usize = 1024;
/// A smaller fraction of the energy is rounding error.
const MIN_ENERGY_FRACTION: f64 = 1e-9;

/// Zero if the images share no detail. `known_fraction` of `values` was observed.
pub(crate) fn estimate_rank(
    shape: StackShape,
    values: &[f32],
    known_fraction: f32,
) -> Result<usize> {
    let gradients = sample_gradients(shape, values);
    let (n, d) = (gradients.ncols() as f64, f64::from(known_fraction) * shape.features() as f64);
    let max_rank = (n.min(d) / 2.0) as usize;
    if max_rank == 0 {
        return Ok(0);
    }
    let gram = linalg::transpose_product(&gradients, &gradients);
    let spectrum = linalg::symmetric_eigen(&gram)?.values;
    let compute_score = |rank: usize| {
        let residual = spectrum.iter().skip(rank).sum::<f64>().max(MIN_ENERGY_FRACTION * n);
        residual / ((1.0 - rank as f64 / n) * (1.0 - rank as f64 / d)).powi(2)
    };
    Ok((0..=max_rank).min_by(|&a, &b| compute_score(a).total_cmp(&compute_score(b))).unwrap_or(0))
}

/// A unit column for each sampled image that is not constant.
fn sample_gradients(shape: StackShape, values: &[f32]) -> DMatrix<f64> {
    let mut pairs = Vec::new();
    for index in sample_stratified(shape.features(), MAX_PIXELS) {
        pairs.extend((index % shape.width > 0).then(|| (index, index - 1)));
        pairs.extend((index % shape.pixels() >= shape.width).then(|| (index, index - shape.width)));
    }
    let mut columns = Vec::new();
    for image in sample_evenly(shape.count, MAX_IMAGES) {
        let image = &values[image * shape.features()..];
        let differences = pairs.iter().map(|&(a, b)| f64::from(image[a] - image[b]));
        let norm = differences.clone().map(|x| x * x).sum::<f64>().sqrt();
        if norm > 0.0 {
            columns.extend(differences.map(|x| x / norm));
        }
    }
    DMatrix::from_vec(pairs.len(), columns.len() / pairs.len().max(1), columns)
}
