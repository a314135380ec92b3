//! Data in blocks: in a store, and behind an executor that stands for a cluster.

mod cluster;
mod consensus;
mod fits;
mod unsupported;

use nalgebra::DMatrix;
use nmf_core::backend::create_rng;
use nmfkit::blocks::{BlockStore, open_blocks};
use nmfkit::{Data, Real};
use rand::RngExt;
use rand_distr::Poisson;

/// A positive matrix of rank 3, times noise of up to 20%.
fn generate_matrix(features: usize, samples: usize, seed: u64) -> DMatrix<f64> {
    let mut rng = create_rng(seed, 0);
    let mut draw = |rows, columns| DMatrix::from_fn(rows, columns, |_, _| rng.random::<f64>());
    let [w, h] =
        [draw(features, 3), draw(3, samples)].map(|factor| factor.map(|x| x.powi(4) + 0.01));
    (w * h).zip_map(&draw(features, samples), |x, noise| x * (0.8 + 0.4 * noise))
}

/// Counts whose mean is `depth` times that matrix.
fn generate_counts(features: usize, samples: usize, depth: f64) -> DMatrix<f64> {
    let mut rng = create_rng(0, 1);
    generate_matrix(features, samples, 0).map(|x| rng.sample(Poisson::new(depth * x).unwrap()))
}

/// Three blocks of unequal sizes, none of them whole panels.
fn split_data<T: Real>(data: &Data<'_, T>) -> Vec<Data<'static, T>> {
    let bounds = [0, data.samples() / 5 + 1, data.samples() / 2 + 3, data.samples()];
    let select = |pair: &[usize]| data.select_samples(&Vec::from_iter(pair[0]..pair[1])).unwrap();
    bounds.windows(2).map(select).collect()
}

fn store_blocks<T: Real>(data: &Data<'_, T>) -> Data<'static, T> {
    let mut store = BlockStore::new_in(&std::env::temp_dir()).unwrap();
    split_data(data).iter().for_each(|block| store.push(block).unwrap());
    open_blocks(store).unwrap()
}

#[track_caller]
fn assert_near(found: f64, expected: f64, tolerance: f64, case: impl std::fmt::Debug) {
    assert!(
        (found - expected).abs() <= tolerance * expected.abs(),
        "{case:?}: {found} ≠ {expected}"
    );
}
