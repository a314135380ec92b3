//! The back end in use reconstructs its input, and agrees with the default one.

use std::assert_matches;

use rand::RngExt;

use super::*;
use crate::random::create_rng;

fn generate_matrices() -> impl Iterator<Item = DMatrix<f64>> {
    [(1, 1), (7, 7), (41, 5), (5, 41)].into_iter().map(|(rows, columns)| {
        let mut rng = create_rng(3, 0);
        DMatrix::from_fn(rows, columns, |_, _| rng.random())
    })
}

#[track_caller]
fn assert_close(actual: &[f64], expected: &[f64]) {
    assert_eq!(actual.len(), expected.len());
    assert!(
        actual.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-10),
        "{actual:?} is not {expected:?}"
    );
}

#[test]
fn svd_and_qr_reconstruct_the_matrix() {
    for matrix in generate_matrices() {
        let (Svd { u, values, v }, Qr { q, r }) = (svd(&matrix).unwrap(), qr(&matrix).unwrap());
        assert_close(
            (u * DMatrix::from_diagonal(&values) * v.transpose()).as_slice(),
            matrix.as_slice(),
        );
        assert_close(values.as_slice(), faer_backend::svd(&matrix).unwrap().values.as_slice());
        assert_close(product(&q, &r).as_slice(), matrix.as_slice());
        assert_close(r.abs().as_slice(), faer_backend::qr(&matrix).unwrap().r.abs().as_slice());
    }
}

#[test]
fn eigen_and_cholesky_reconstruct_a_positive_definite_matrix() {
    for matrix in generate_matrices() {
        let gram =
            transpose_product(&matrix, &matrix) + DMatrix::identity(matrix.ncols(), matrix.ncols());
        let Eigen { values, vectors } = symmetric_eigen(&gram).unwrap();
        assert_close(
            (&vectors * DMatrix::from_diagonal(&values) * vectors.transpose()).as_slice(),
            gram.as_slice(),
        );
        let ascending: Vec<f64> = values.iter().rev().copied().collect();
        assert_close(
            &ascending,
            faer_backend::compute_ascending_eigen(&gram).unwrap().values.as_slice(),
        );
        let lower = cholesky(&gram).unwrap();
        assert_close((&lower * lower.transpose()).as_slice(), gram.as_slice());
        assert_close(lower.as_slice(), faer_backend::cholesky(&gram).unwrap().as_slice());
        assert!(cholesky(&-gram).is_none());
    }
}

#[test]
fn empty_and_non_finite_matrices_are_rejected() {
    assert_matches!(svd(&DMatrix::zeros(0, 3)), Err(Error::Empty { .. }));
    assert_matches!(qr(&DMatrix::repeat(2, 2, f64::NAN)), Err(Error::Parameter { .. }));
}
