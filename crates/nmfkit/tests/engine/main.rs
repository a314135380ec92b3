//! The general engine, as its users see it.

mod constraints;
mod every_loss;
mod fit_many;
mod inputs;
mod invariants;
mod minibatch;
mod missing;
mod numerics;
mod quality;
mod rank;
mod saved;
mod saved_robust;

use nalgebra::DMatrix;
use nmf_core::backend::create_rng;
use nmfkit::{Fit, Loss, Nmf, Real};
use rand::RngExt;

/// Uniform on (0, 1), with `zero_fraction` of the entries zero.
fn generate_uniform(rows: usize, columns: usize, zero_fraction: f64, seed: u64) -> DMatrix<f64> {
    let mut rng = create_rng(seed, (rows * 1000 + columns) as u64);
    DMatrix::from_fn(
        rows,
        columns,
        |_, _| {
            if rng.random_bool(zero_fraction) { 0.0 } else { rng.random() }
        },
    )
}

fn generate_rank_three(features: usize, samples: usize, noise: f64, seed: u64) -> DMatrix<f64> {
    generate_low_rank(features, samples, 3, noise, seed)
}

/// A positive matrix of this rank, times noise of up to this relative size.
fn generate_low_rank(
    features: usize,
    samples: usize,
    rank: usize,
    noise: f64,
    seed: u64,
) -> DMatrix<f64> {
    let clean = generate_uniform(features, rank, 0.3, seed).add_scalar(0.02)
        * generate_uniform(rank, samples, 0.3, seed).add_scalar(0.02);
    clean.zip_map(&generate_uniform(features, samples, 0.0, !seed), |x, u| {
        x * (1.0 + noise * (2.0 * u - 1.0))
    })
}

/// The settings for each named loss.
fn list_losses(rank: usize) -> impl Iterator<Item = (Loss, Nmf)> {
    Loss::named().map(move |(_, loss)| (loss, Nmf::new(rank).loss(loss)))
}

/// Itakura-Saito is the one loss that cannot take a zero.
fn list_losses_allowing_zeros(rank: usize) -> impl Iterator<Item = (Loss, Nmf)> {
    list_losses(rank).filter(|(loss, _)| *loss != Loss::Beta(0.0))
}

fn reconstruct<T: Real>(fit: &Fit<T>) -> DMatrix<f64> {
    fit.model.inverse_transform(&fit.coefficients).unwrap().map(T::to_f64)
}

#[track_caller]
fn assert_near(
    found: &DMatrix<f64>,
    expected: &DMatrix<f64>,
    tolerance: f64,
    case: impl std::fmt::Debug,
) {
    assert_eq!(found.shape(), expected.shape(), "{case:?}");
    let error = (found - expected).norm();
    assert!(
        error <= tolerance * expected.norm(),
        "{case:?}: relative error {}",
        error / expected.norm()
    );
}
