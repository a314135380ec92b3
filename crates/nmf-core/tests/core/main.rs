//! The public behavior of nmf-core.

mod blocks;
mod data;
mod layers;
mod nnls;
mod solvers;

use nalgebra::DMatrix;
use nalgebra_sparse::CscMatrix;
use proptest::prelude::ProptestConfig;
use proptest::test_runner::RngSeed;
use rand::RngExt;

fn create_config(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(0),
        failure_persistence: None,
        ..Default::default()
    }
}

/// Uniform on (0, 1), with `zeros` of the entries zero.
fn generate_matrix(rows: usize, columns: usize, zeros: f64, seed: u64) -> DMatrix<f64> {
    let mut rng = nmf_core::backend::create_rng(seed, (rows * 1000 + columns) as u64);
    DMatrix::from_fn(rows, columns, |_, _| if rng.random_bool(zeros) { 0.0 } else { rng.random() })
}

fn to_sparse(matrix: &DMatrix<f64>) -> CscMatrix<f64> {
    CscMatrix::from(matrix)
}

#[track_caller]
fn assert_near(found: &DMatrix<f64>, expected: &DMatrix<f64>, tolerance: f64) {
    assert_eq!(found.shape(), expected.shape());
    let error = (found - expected).norm();
    assert!(error <= tolerance * expected.norm(), "off by {error} in {}", expected.norm());
}
