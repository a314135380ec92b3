//! Samples prepared for computing many Euclidean distances by matrix products.

use nalgebra::{DMatrix, DVectorView};

use crate::error::{Error, Result};
use crate::kernels::Real;
use crate::linalg;

/// Samples in a block: its distances to another block fit the cache.
pub(super) const BLOCK_SIZE: usize = 256;

/// Centered, so that ‖a‖² − 2aᵀb + ‖b‖² does not cancel, and scaled, so that it does not overflow.
pub(super) struct Points {
    pub(super) blocks: Vec<DMatrix<f64>>,
    pub(super) count: usize,
    pub(super) dimension: usize,
}

impl Points {
    /// Checks that `samples` can be split into `clusters` groups.
    pub(super) fn new<T: Real>(samples: &DMatrix<T>, clusters: usize) -> Result<Self> {
        let centered = center_columns(normalize_max_abs(samples)?);
        let (dimension, count) = centered.shape();
        let requirement = format!("from 1 to the number of samples, {count}");
        Error::check_parameter((1..=count).contains(&clusters), "clusters", clusters, requirement)?;
        let copy_block =
            |first: usize| centered.columns(first, BLOCK_SIZE.min(count - first)).into_owned();
        Ok(Self {
            blocks: (0..count).step_by(BLOCK_SIZE).map(copy_block).collect(),
            count,
            dimension,
        })
    }

    pub(super) fn get(&self, index: usize) -> DVectorView<'_, f64> {
        self.blocks[index / BLOCK_SIZE].column(index % BLOCK_SIZE)
    }

    pub(super) fn select(&self, indices: &[usize]) -> DMatrix<f64> {
        DMatrix::from_fn(self.dimension, indices.len(), |row, j| self.get(indices[j])[row])
    }

    /// The mean of each group, and zero for a group with no member.
    pub(super) fn compute_means(&self, labels: &[usize], group_count: usize) -> DMatrix<f64> {
        let sizes = count_labels(labels, group_count);
        let mut means = DMatrix::zeros(self.dimension, group_count);
        for (index, &label) in labels.iter().enumerate() {
            means.column_mut(label).axpy(1.0 / sizes[label] as f64, &self.get(index), 1.0);
        }
        means
    }
}

pub(super) fn count_labels(labels: &[usize], group_count: usize) -> Vec<usize> {
    let mut sizes = vec![0; group_count];
    labels.iter().for_each(|&label| sizes[label] += 1);
    sizes
}

/// A finite matrix in `f64`, divided by its largest magnitude.
pub(super) fn normalize_max_abs<T: Real>(samples: &DMatrix<T>) -> Result<DMatrix<f64>> {
    Error::check_non_empty(samples.shape())?;
    let features = samples.nrows();
    let values = samples.map(|value| value.to_f64());
    if let Some(index) = values.iter().position(|value| !value.is_finite()) {
        let requirement =
            format!("finite (sample {}, feature {})", index / features, index % features);
        return Err(Error::parameter("samples", values[index], requirement));
    }
    let max_abs = values.amax().max(f64::MIN_POSITIVE);
    Ok(values / max_abs)
}

pub(super) fn center_columns(mut samples: DMatrix<f64>) -> DMatrix<f64> {
    let mean = samples.column_mean();
    samples.column_iter_mut().for_each(|mut sample| sample -= &mean);
    samples
}

/// ‖aᵢ − bⱼ‖² for each column i of `a` and j of `b`.
pub(super) fn compute_squared_distances(a: &DMatrix<f64>, b: &DMatrix<f64>) -> DMatrix<f64> {
    let a_squares: Vec<f64> = a.column_iter().map(|column| column.norm_squared()).collect();
    let mut distances = linalg::transpose_product(a, b);
    for (products, b) in distances.as_mut_slice().chunks_mut(a.ncols()).zip(b.column_iter()) {
        let b_square = b.norm_squared();
        for (product, a_square) in products.iter_mut().zip(&a_squares) {
            *product = (a_square + b_square - 2.0 * *product).clamp_min(0.0);
        }
    }
    distances
}
