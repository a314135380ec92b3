//! An orthonormal basis that grows by one vector at a time.

use nalgebra::{DMatrix, DVector};
use nmf_core::linalg::{product, transpose_product};
use nmf_core::parallel::monitor::check_cancelled;

#[derive(Clone)]
pub(crate) struct OrthonormalBasis(DMatrix<f64>);

impl OrthonormalBasis {
    pub(crate) fn new(dimension: usize) -> Self {
        Self(DMatrix::zeros(dimension, 0))
    }

    pub(crate) fn len(&self) -> usize {
        self.0.ncols()
    }

    /// The vectors from index `first` on.
    pub(crate) fn copy_columns_from(&self, first: usize) -> DMatrix<f64> {
        let (rows, values) = (self.0.nrows(), self.0.as_slice());
        DMatrix::from_vec(rows, self.len() - first, values[first * rows..].to_vec())
    }

    /// The component of each column that is orthogonal to the span, to within rounding of the
    /// column.
    pub(crate) fn compute_residuals(&self, columns: DMatrix<f64>) -> DMatrix<f64> {
        check_cancelled();
        let projection = product(&self.0, &transpose_product(&self.0, &columns));
        columns - projection
    }

    /// The same for one `vector`. The second projection makes it orthogonal to
    /// within its own rounding, however small it is.
    pub(crate) fn compute_residual(&self, vector: DVector<f64>) -> DVector<f64> {
        let column = DMatrix::from_vec(vector.len(), 1, vector.data.into());
        DVector::from_vec(self.compute_residuals(self.compute_residuals(column)).data.into())
    }

    /// Adds the direction of `vector`'s residual, which must not be zero.
    pub(crate) fn push(&mut self, vector: DVector<f64>) {
        let direction = self.compute_residual(vector).normalize();
        // `resize_horizontally_mut` would hold three copies at once.
        let values = [self.0.as_slice(), direction.as_slice()].concat();
        self.0 = DMatrix::from_vec(direction.len(), self.len() + 1, values);
    }
}
