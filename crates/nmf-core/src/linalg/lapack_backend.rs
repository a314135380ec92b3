//! The back end on the system's LAPACK, as OpenBLAS provides it.

use nalgebra::DMatrix;
use nalgebra_lapack::{Cholesky, QR, QrDecomposition, SVD, SymmetricEigen};

use super::{Eigen, Qr, Svd, product, transpose_product};

#[allow(unsafe_code, reason = "the block declares nothing; it only names the library to link")]
#[link(name = "openblas")]
unsafe extern "C" {}

pub(super) fn compute_ascending_eigen(matrix: &DMatrix<f64>) -> Option<Eigen> {
    let eigen = SymmetricEigen::try_new(matrix.clone())?;
    Some(Eigen { values: eigen.eigenvalues, vectors: eigen.eigenvectors })
}

/// nalgebra-lapack's SVD is always full, so it is given only the square factor of a QR.
pub(super) fn svd(matrix: &DMatrix<f64>) -> Option<Svd> {
    if matrix.nrows() < matrix.ncols() {
        let Svd { u, values, v } = svd(&matrix.transpose())?;
        return Some(Svd { u: v, values, v: u });
    }
    let Qr { q, r } = qr(matrix)?;
    let square = SVD::new(r)?;
    Some(Svd {
        u: product(&q, &square.u),
        values: square.singular_values,
        v: square.vt.transpose(),
    })
}

pub(super) fn qr(matrix: &DMatrix<f64>) -> Option<Qr> {
    if matrix.nrows() < matrix.ncols() {
        let q = qr(&matrix.columns(0, matrix.nrows()).into_owned())?.q;
        return Some(Qr { r: transpose_product(&q, matrix).upper_triangle(), q });
    }
    let qr = QR::new(matrix.clone()).ok()?;
    Some(Qr { q: qr.q(), r: qr.r() })
}

pub(super) fn cholesky(matrix: &DMatrix<f64>) -> Option<DMatrix<f64>> {
    Cholesky::new(matrix.clone()).map(Cholesky::unpack)
}
