//! Factorizations of small matrices, in `f64`.
//!
//! They run on faer, or on the system's LAPACK with the `lapack` feature.

mod faer_backend;
#[cfg(feature = "lapack")]
mod lapack_backend;
#[cfg(test)]
mod tests;

#[cfg(not(feature = "lapack"))]
use faer_backend as backend;
pub(crate) use faer_backend::invert_positive_definite;
pub use faer_backend::{product, transpose_product};
#[cfg(feature = "lapack")]
use lapack_backend as backend;
use nalgebra::{DMatrix, DVector};

use crate::error::{Error, Result};

/// A = `vectors` · diag(`values`) · `vectors`ᵀ.
#[derive(Clone, Debug)]
pub struct Eigen {
    /// The eigenvalues, largest first.
    pub values: DVector<f64>,
    /// The orthonormal eigenvectors, as columns.
    pub vectors: DMatrix<f64>,
}

/// A = `u` · diag(`values`) · `v`ᵀ, with as many columns as the shorter side of A.
#[derive(Clone, Debug)]
pub struct Svd {
    /// The left singular vectors, as columns.
    pub u: DMatrix<f64>,
    /// The singular values, largest first.
    pub values: DVector<f64>,
    /// The right singular vectors, as columns.
    pub v: DMatrix<f64>,
}

/// A = `q` · `r`, with as many columns in `q` as the shorter side of A.
#[derive(Clone, Debug)]
pub struct Qr {
    /// Orthonormal columns.
    pub q: DMatrix<f64>,
    /// Upper triangular.
    pub r: DMatrix<f64>,
}

fn validate_matrix(matrix: &DMatrix<f64>) -> Result<()> {
    Error::check_non_empty(matrix.shape())?;
    match matrix.as_slice().iter().find(|value| !value.is_finite()) {
        Some(value) => Err(Error::parameter("matrix", value, "finite in every entry")),
        None => Ok(()),
    }
}

/// The eigendecomposition of a symmetric matrix, of which the lower triangle is read.
pub fn symmetric_eigen(matrix: &DMatrix<f64>) -> Result<Eigen> {
    validate_matrix(matrix)?;
    Error::check_length("columns of a symmetric matrix", matrix.nrows(), matrix.ncols())?;
    let Eigen { values, vectors } = backend::compute_ascending_eigen(matrix)
        .ok_or(Error::NoConvergence("the eigendecomposition"))?;
    let order: Vec<usize> = (0..values.len()).rev().collect();
    Ok(Eigen { values: values.select_rows(&order), vectors: vectors.select_columns(&order) })
}

/// The thin singular value decomposition.
pub fn svd(matrix: &DMatrix<f64>) -> Result<Svd> {
    validate_matrix(matrix)?;
    backend::svd(matrix).ok_or(Error::NoConvergence("the singular value decomposition"))
}

/// The thin Householder QR decomposition.
pub fn qr(matrix: &DMatrix<f64>) -> Result<Qr> {
    validate_matrix(matrix)?;
    backend::qr(matrix).ok_or(Error::NoConvergence("the QR decomposition"))
}

/// The lower triangular L with LLᵀ = `matrix`, if that is positive definite.
pub fn cholesky(matrix: &DMatrix<f64>) -> Option<DMatrix<f64>> {
    (matrix.is_square() && validate_matrix(matrix).is_ok()).then(|| backend::cholesky(matrix))?
}

/// Scales each non-zero column to unit norm.
pub fn normalize_columns(mut matrix: DMatrix<f64>) -> DMatrix<f64> {
    for mut column in matrix.column_iter_mut() {
        column.try_normalize_mut(0.0);
    }
    matrix
}
