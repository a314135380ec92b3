//! The default back end: pure Rust, and always on one thread.

#![cfg_attr(
    all(feature = "lapack", not(test)),
    allow(dead_code, reason = "LAPACK takes the factorizations")
)]

use faer::linalg::solvers::DenseSolveCore;
use faer::{Accum, MatMut, MatRef, Par, Side};
use nalgebra::{DMatrix, DVector};

use super::{Eigen, Qr, Svd};

fn as_faer_view(matrix: &DMatrix<f64>) -> MatRef<'_, f64> {
    MatRef::from_column_major_slice(matrix.as_slice(), matrix.nrows(), matrix.ncols())
}

fn to_matrix(matrix: MatRef<'_, f64>) -> DMatrix<f64> {
    DMatrix::from_fn(matrix.nrows(), matrix.ncols(), |i, j| matrix[(i, j)])
}

fn to_vector(values: faer::diag::DiagRef<'_, f64>) -> DVector<f64> {
    DVector::from_iterator(values.dim(), values.column_vector().iter().copied())
}

fn multiply(a: MatRef<'_, f64>, b: MatRef<'_, f64>) -> DMatrix<f64> {
    let mut result = DMatrix::zeros(a.nrows(), b.ncols());
    let target = MatMut::from_column_major_slice_mut(result.as_mut_slice(), a.nrows(), b.ncols());
    faer::linalg::matmul::matmul(target, Accum::Replace, a, b, 1.0, Par::Seq);
    result
}

/// AB, faster than nalgebra's. Like nalgebra's, it panics if the shapes do not fit.
pub fn product(a: &DMatrix<f64>, b: &DMatrix<f64>) -> DMatrix<f64> {
    multiply(as_faer_view(a), as_faer_view(b))
}

/// AᵀB, faster than nalgebra's. Like nalgebra's, it panics if the shapes do not fit.
pub fn transpose_product(a: &DMatrix<f64>, b: &DMatrix<f64>) -> DMatrix<f64> {
    multiply(as_faer_view(a).transpose(), as_faer_view(b))
}

/// The inverse of a symmetric matrix, if it is positive definite.
pub(crate) fn invert_positive_definite(matrix: &DMatrix<f64>) -> Option<DMatrix<f64>> {
    Some(to_matrix(as_faer_view(matrix).llt(Side::Lower).ok()?.inverse().as_ref()))
}

pub(super) fn compute_ascending_eigen(matrix: &DMatrix<f64>) -> Option<Eigen> {
    let eigen = as_faer_view(matrix).self_adjoint_eigen(Side::Lower).ok()?;
    Some(Eigen { values: to_vector(eigen.S()), vectors: to_matrix(eigen.U()) })
}

pub(super) fn svd(matrix: &DMatrix<f64>) -> Option<Svd> {
    let svd = as_faer_view(matrix).thin_svd().ok()?;
    Some(Svd { u: to_matrix(svd.U()), values: to_vector(svd.S()), v: to_matrix(svd.V()) })
}

pub(super) fn qr(matrix: &DMatrix<f64>) -> Option<Qr> {
    let qr = as_faer_view(matrix).qr();
    Some(Qr { q: to_matrix(qr.compute_thin_Q().as_ref()), r: to_matrix(qr.thin_R()) })
}

pub(super) fn cholesky(matrix: &DMatrix<f64>) -> Option<DMatrix<f64>> {
    Some(to_matrix(as_faer_view(matrix).llt(Side::Lower).ok()?.L()))
}
