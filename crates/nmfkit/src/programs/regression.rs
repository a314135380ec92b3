//! Regressions of every gene's counts per million on the cells' usages, from one pass over the counts.

use nalgebra::DMatrix;
use nmf_core::linalg::{Eigen, product, symmetric_eigen, transpose_product};
use nmf_core::{Data, Factor, Mixture, Result, nnls};

use super::genes::Gene;

/// Directions of the usages below this fraction of the largest eigenvalue are rounding error.
const MIN_EIGENVALUE_RATIO: f64 = 1e-12;

/// ‖y − Uᵀb‖² = ‖`targets` − `root`·b‖² + a constant, for the counts per million y of each gene.
pub(super) struct GeneRegression {
    /// A square root of UUᵀ.
    root: DMatrix<f64>,
    /// The pseudoinverse of `root`.
    inverse: DMatrix<f64>,
    /// Rank × genes.
    targets: DMatrix<f64>,
    /// The target of a gene that is one in every cell.
    constant_target: DMatrix<f64>,
}

impl GeneRegression {
    /// `usages` is U, rank × cells.
    pub(super) fn new(
        counts: &Data<'_, f32>,
        cell_scales: &[f64],
        usages: &DMatrix<f32>,
    ) -> Result<Self> {
        let usages = usages.transpose().cast::<f64>();
        let Eigen { values, vectors } = symmetric_eigen(&transpose_product(&usages, &usages))?;
        let scale_vectors = |power: f64| {
            let is_used = |k: usize| values[k] > MIN_EIGENVALUE_RATIO * values[0];
            vectors.map_with_location(
                |_, k, x| if is_used(k) { x * values[k].powf(power) } else { 0.0 },
            )
        };
        let (root, inverse) = (scale_vectors(0.5).transpose(), scale_vectors(-0.5));
        let whitened = product(&usages, &inverse);
        let weights = Factor::from_fn(usages.nrows(), usages.ncols(), |cell, k| {
            whitened[(cell, k)] * cell_scales[cell]
        });
        let targets = counts.cast::<f64>().mul(&weights).to_rows();
        let constant_target =
            DMatrix::from_iterator(usages.ncols(), 1, whitened.row_sum().iter().copied());
        Ok(Self { root, inverse, targets, constant_target })
    }

    /// Genes × rank: the non-negative coefficients.
    pub(super) fn solve_programs(&self) -> Result<DMatrix<f32>> {
        Ok(nnls(&self.targets, &self.root, Mixture::NonNegative)?.transpose().cast())
    }

    /// Genes × rank: the least-squares coefficients of the genes' z-scores.
    pub(super) fn solve_scores(&self, genes: &[Gene]) -> DMatrix<f32> {
        let standardized = self.targets.map_with_location(|k, index, target| match genes[index] {
            Gene { std: 0.0, .. } => 0.0,
            Gene { mean, std, .. } => (target - mean * self.constant_target[k]) / std,
        });
        product(&self.inverse, &standardized).transpose().cast()
    }
}
