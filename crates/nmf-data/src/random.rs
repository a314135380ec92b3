//! The random draws that the generators share.

use nalgebra::DMatrix;
use nmf_core::backend::SeededRng as Rng;
use rand::RngExt;
use rand_distr::{Distribution, Gamma, StandardNormal};

/// Each generator has a stream of its own. An experiment may then give one seed to its data, its
/// noise and its solver, and the three stay independent.
#[derive(Clone, Copy)]
#[repr(u64)]
pub(crate) enum Stream {
    Noise = 1 << 48,
    Separable,
    LowRank,
    Spectra,
    Scene,
    Corpus,
    Mixtures,
}

impl Stream {
    pub(crate) fn create_rng(self, seed: u64) -> Rng {
        nmf_core::backend::create_rng(seed, self as u64)
    }
}

pub(crate) fn sample_uniform(rows: usize, columns: usize, rng: &mut Rng) -> DMatrix<f64> {
    DMatrix::from_fn(rows, columns, |_, _| rng.random())
}

pub(crate) fn sample_normal(rows: usize, columns: usize, rng: &mut Rng) -> DMatrix<f64> {
    DMatrix::from_fn(rows, columns, |_, _| rng.sample(StandardNormal))
}

/// Columns drawn from the Dirichlet distribution with the given positive parameters.
pub(crate) fn sample_dirichlet(parameters: &[f64], columns: usize, rng: &mut Rng) -> DMatrix<f64> {
    // Gamma(a) is Gamma(a + 1)·U^(1/a). Its logarithm does not underflow when a is small.
    let logarithms = DMatrix::from_fn(parameters.len(), columns, |row, _| {
        let a = parameters[row];
        let gamma = Gamma::new(a + 1.0, 1.0).expect("the shape is above one").sample(rng);
        gamma.ln() + (1.0 - rng.random::<f64>()).ln() / a
    });
    apply_softmax(logarithms)
}

/// Each column's exponential, scaled to sum to one.
pub(crate) fn apply_softmax(mut scores: DMatrix<f64>) -> DMatrix<f64> {
    for mut column in scores.column_iter_mut() {
        let largest = column.max();
        column.apply(|score| *score = (*score - largest).exp());
        column /= column.sum();
    }
    scores
}
