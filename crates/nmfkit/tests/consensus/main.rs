//! Consensus, and the jobs on counts that build on it.

mod assign;
mod checkpoint;
mod programs;
mod public_data;
mod signatures;
mod stability;

use nalgebra::DMatrix;
use nmf_core::backend::create_rng;
use nmfkit::consensus::Replicates;
use nmfkit::match_components;
use rand::RngExt;
use rand_distr::{Gamma, Poisson};

/// Poisson counts with mean `components`·`exposures`.
struct Simulation {
    counts: DMatrix<f64>,
    /// Its columns sum to one.
    components: DMatrix<f64>,
    /// About half are zero, and no sample is empty.
    exposures: DMatrix<f64>,
}

fn simulate(features: usize, samples: usize, rank: usize, seed: u64) -> Simulation {
    let (mut rng, gamma) = (create_rng(seed, 0), Gamma::new(0.3, 1.0).unwrap());
    let mut components = DMatrix::from_fn(features, rank, |_, _| rng.sample(gamma));
    components.column_iter_mut().for_each(|mut column| column /= column.sum());
    let exposures = DMatrix::from_fn(rank, samples, |k, j| {
        if k == j % rank || rng.random_bool(0.3) { rng.random_range(300.0..1500.0) } else { 0.0 }
    });
    Simulation { counts: draw_counts(&(&components * &exposures), seed), components, exposures }
}

fn draw_counts(means: &DMatrix<f64>, seed: u64) -> DMatrix<f64> {
    let mut rng = create_rng(seed, 1);
    means.map(|mean| Poisson::new(mean).map_or(0.0, |poisson| rng.sample(poisson)))
}

fn create_replicates(ranks: impl IntoIterator<Item = usize>) -> Replicates {
    Replicates::new(8).ranks(ranks)
}

/// The least cosine between a column of `expected` and its match in `found`.
fn compute_min_cosine(expected: &DMatrix<f64>, found: &DMatrix<f64>) -> f64 {
    match_components(expected, found).unwrap().cosines.into_iter().fold(1.0, f64::min)
}
