//! proptest strategies for matrices and for problems with known ground truth.
//!
//! Large values are generated from a few numbers and a seed, so a failure shrinks towards small
//! sizes and mild condition numbers.

use std::ops::{Range, RangeInclusive};

use nalgebra::DMatrix;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::separable::{Generator, Separable};
use crate::synthetic::LowRank;

/// Runs the same `cases` cases every time and writes no regression file. Use it as
/// `#![proptest_config(create_seeded_config(64))]`. Setting `PROPTEST_RNG_SEED` tries other cases.
pub fn create_seeded_config(cases: u32) -> ProptestConfig {
    let from_environment = ProptestConfig::default();
    let rng_seed = match from_environment.rng_seed {
        RngSeed::Random => RngSeed::Fixed(0),
        fixed => fixed,
    };
    ProptestConfig { cases, rng_seed, failure_persistence: None, ..from_environment }
}

/// Sizes from 1 to `max_size`, half of them next to a power of two, where kernels have edge cases.
pub fn boundary_size(max_size: usize) -> impl Strategy<Value = usize> {
    let near_power_of_two = (0..=max_size.max(1).ilog2(), 0..3usize)
        .prop_map(move |(exponent, step)| ((1 << exponent) + step - 1).min(max_size).max(1));
    prop_oneof![1..=max_size.max(1), near_power_of_two]
}

/// A scale factor from 1e-12 to 1e12 and uniform in its logarithm.
pub fn scale_factor() -> impl Strategy<Value = f64> {
    (-12.0..12.0).prop_map(|exponent| 10f64.powf(exponent))
}

/// A matrix whose entries are uniform in `values`.
pub fn matrix(
    rows: impl Strategy<Value = usize>,
    columns: impl Strategy<Value = usize>,
    values: Range<f64>,
) -> impl Strategy<Value = DMatrix<f64>> {
    (rows, columns).prop_flat_map(move |(rows, columns)| {
        prop::collection::vec(values.clone(), rows * columns)
            .prop_map(move |entries| DMatrix::from_vec(rows, columns, entries))
    })
}

/// An exact non-negative product, with up to `max_extra` more features and samples than its rank.
pub fn low_rank(rank: RangeInclusive<usize>, max_extra: usize) -> impl Strategy<Value = LowRank> {
    (rank, 0..=max_extra, 0..=max_extra, any::<u64>())
        .prop_map(|(r, features, samples, seed)| LowRank::new(r + features, r + samples, r, seed))
}

/// A separable problem from any of the three generators, with up to `max_extra_features` more features
/// than its rank, and a condition number from 1 to `max_condition`.
///
/// It has noise at δ = 1: give that the size you need, zero included, with
/// [`Separable::with_noise_size`].
pub fn separable(
    rank: RangeInclusive<usize>,
    max_extra_features: usize,
    max_condition: f64,
) -> impl Strategy<Value = Separable> {
    let generator =
        (rank, 0..=max_extra_features, 1..60usize).prop_flat_map(|(r, max_extra, mixtures)| {
            prop_oneof![
                Just(Generator::dirichlet(r + max_extra, r + mixtures, r)),
                Just(Generator::middle_points(r + max_extra, r)),
                Just(Generator::noisy_middle_points(r + max_extra, r)),
            ]
        });
    (generator, 0.0..=1.0, any::<u64>()).prop_filter_map(
        "the rank and the condition number must be at least 1",
        move |(generator, exponent, seed)| {
            generator.condition(max_condition.powf(exponent)).generate(1.0, seed).ok()
        },
    )
}
