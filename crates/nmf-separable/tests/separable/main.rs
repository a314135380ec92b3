//! Tests of the theorems, of exact properties and of input handling.

mod ellipsoid;
mod inputs;
mod min_volume;
mod relatives;
mod scenes;
mod spa;
mod svd;
mod theorems;

use nalgebra::DMatrix;
use nmf_core::Real;
use nmf_core::backend::create_rng;
use nmf_separable::{Data, Method, anchors};
use rand::RngExt;

fn pick_indices<'a, T: Real>(
    data: impl Into<Data<'a, T>>,
    rank: usize,
    method: Method,
) -> Vec<usize> {
    anchors(data, rank, method).unwrap().indices
}

fn sort_indices(mut indices: Vec<usize>) -> Vec<usize> {
    indices.sort_unstable();
    indices
}

fn draw_normal(rows: usize, columns: usize, seed: u64) -> DMatrix<f64> {
    let mut generator = create_rng(seed, 0);
    DMatrix::from_fn(rows, columns, |_, _| generator.sample(rand_distr::StandardNormal))
}

fn compute_condition_number(matrix: &DMatrix<f64>) -> f64 {
    let values = matrix.singular_values();
    values.max() / values.min()
}
