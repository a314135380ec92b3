use std::assert_matches;

use nalgebra::DMatrix;
use nalgebra_sparse::CscMatrix;
use nmf_core::backend::create_rng;
use nmfkit::{Data, Error, Loss, Nmf, Note, RankScore};
use rand::RngExt;
use rand_distr::{Gamma, LogNormal, Poisson};

use crate::{generate_rank_three, generate_uniform};

/// Noise at 20 dB.
fn generate_noisy(features: usize, samples: usize, rank: usize, seed: u64) -> DMatrix<f64> {
    let clean =
        generate_uniform(features, rank, 0.4, seed) * generate_uniform(rank, samples, 0.4, seed);
    let noise = generate_uniform(features, samples, 0.0, !seed).add_scalar(-0.5);
    &noise * (0.1 * clean.norm() / noise.norm()) + clean
}

#[test]
fn the_true_rank_has_the_lowest_held_out_error() {
    for rank in [1, 3, 8, 15] {
        let found = Nmf::new(1)
            .select_rank(generate_noisy(80, 150, rank, 0).cast::<f32>(), rank.max(3) - 2..=rank + 2)
            .unwrap();
        assert_eq!(found.rank, rank, "{:?}", found.curve);
        assert!(
            found.curve.iter().all(|score| score.error > 0.09) && found.notes.is_empty(),
            "{found:?}"
        );
    }
}

#[test]
fn true_rank_is_selected_for_sparse_incomplete_and_corrupted_data() {
    let counts = (generate_uniform(120, 4, 0.8, 1) * generate_uniform(4, 150, 0.6, 1) * 8.0)
        .zip_map(&generate_uniform(120, 150, 0.0, 2), |x, u| (x + u).floor());
    let stored = CscMatrix::from(&counts);
    for loss in [Loss::Frobenius, Loss::Kl] {
        assert_eq!(
            Nmf::new(1).loss(loss).select_rank(Data::from(&stored), 2..7).unwrap().rank,
            4,
            "{loss}"
        );
    }
    for (corrupted, loss) in [(f64::NAN, "frobenius"), (10.0, "cauchy")] {
        let x = generate_noisy(50, 80, 3, 3)
            .zip_map(&generate_uniform(50, 80, 0.1, 4), |x, u| if u > 0.0 { x } else { corrupted });
        let found = Nmf::new(1).loss(loss.parse().unwrap()).select_rank(&x, 2..6).unwrap();
        assert_eq!(found.rank, 3, "{loss}: {:?}", found.curve);
    }
}

#[test]
fn extreme_values_do_not_affect_robust_rank_selection() {
    for count in [1, 3] {
        let mut x = generate_noisy(50, 80, 3, 3);
        (0..count).for_each(|k| x[(7 * k, 11 * k)] = 1e6);
        let found = Nmf::new(1).loss("cauchy".parse().unwrap()).select_rank(&x, 1..6).unwrap();
        assert_eq!(found.rank, 3, "{count}: {:?}", found.curve);
    }
}

#[test]
fn untestable_ranks_are_skipped_with_a_note() {
    let x = generate_rank_three(7, 40, 0.01, 5);
    let found = Nmf::new(1).select_rank(&x, 1..10).unwrap();
    assert_eq!(
        (found.rank, found.curve.len(), found.notes),
        (3, 6, vec![Note::SkippedRanks(vec![7, 8, 9])])
    );
    assert_matches!(Nmf::new(1).select_rank(&x, 8..10), Err(Error::Parameter { .. }));
}

#[test]
fn counts_are_scored_by_deviance() {
    // Squared error sees only the first twelve features, which two components explain.
    let mut components = generate_uniform(40, 4, 0.6, 6) * 30.0;
    components.view_mut((0, 0), (12, 4)).fill(0.0);
    components.view_mut((0, 0), (12, 2)).copy_from(&(generate_uniform(12, 2, 0.0, 6) * 2e3));
    let means = components * generate_uniform(4, 150, 0.3, 6).add_scalar(0.01);
    let noise = generate_uniform(40, 150, 0.0, 7);
    let counts =
        means.zip_map(&noise, |mean, u| (mean + (12.0 * mean).sqrt() * (u - 0.5)).max(0.0).round());
    let found = Nmf::new(1).loss(Loss::Kl).select_rank(&counts, 1..7).unwrap();
    assert_eq!(found.rank, 4, "{:?}", found.curve);
}

#[test]
fn least_squares_finds_the_rank_of_overdispersed_counts_with_unequal_features() {
    let mut rng = create_rng(0, 0);
    let levels = DMatrix::from_fn(300, 1, |_, _| rng.sample(LogNormal::new(-2.0, 2.0).unwrap()));
    let profiles =
        DMatrix::from_fn(300, 6, |i, _| levels[i] * if rng.random_bool(0.1) { 4.0 } else { 1.0 });
    let noise = Gamma::new(3.0, 1.0 / 3.0).unwrap();
    let counts: DMatrix<f64> = DMatrix::from_fn(300, 400, |i, j| {
        let mean = profiles[(i, j % 6)] * (1 + j % 5) as f64 * rng.sample(noise);
        rng.sample(Poisson::new(mean).unwrap())
    });
    let (stored, incomplete) = (
        CscMatrix::from(&counts),
        counts.map(|count| if rng.random_bool(0.02) { f64::NAN } else { count }),
    );
    for data in [Data::from(&counts), Data::from(&stored), Data::from(&incomplete)] {
        let found = Nmf::new(1).select_rank(data, 3..=8).unwrap();
        assert_eq!(found.rank, 6, "{:?}", found.curve);
        assert!(found.notes.contains(&Note::ScaledCounts));
    }
    // Fractions are not scaled, and their largest features decide the rank.
    assert!(Nmf::new(1).select_rank(&counts / 7.0, 3..=8).unwrap().rank < 6);
}

#[test]
fn few_samples_give_a_range_and_many_give_one_rank() {
    let select = |samples: usize| {
        let mut coefficients = generate_uniform(8, samples, 0.6, 8);
        (0..8).for_each(|k| coefficients.row_mut(k).scale_mut(0.7f64.powi(k as i32)));
        let data = generate_uniform(60, 8, 0.5, 8) * coefficients
            + generate_uniform(60, samples, 0.0, 9).add_scalar(-0.5) * 0.1;
        Nmf::new(1).select_rank(&data, 1..12).unwrap()
    };
    let (few, many) = (select(15), select(600));
    assert!(few.range.contains(&few.rank) && few.range.start() < few.range.end(), "{few:?}");
    assert!(few.notes.contains(&Note::UncertainRank(few.range.clone())));
    assert_eq!(many.range, many.rank..=many.rank);
}

#[test]
fn rounded_intensities_with_additive_noise_are_not_scaled() {
    let mut components = generate_uniform(80, 5, 0.5, 1);
    for (i, mut feature) in components.row_iter_mut().enumerate() {
        feature *= 40.0 * (1 + i % 8) as f64;
    }
    let clean = components * generate_uniform(5, 300, 0.5, 2);
    let data = (clean + 100.0 * generate_uniform(80, 300, 0.0, 3)).map(f64::round);
    let [found, expected] =
        [&data, &(&data / 7.0)].map(|data| Nmf::new(1).select_rank(data, 3..=8).unwrap());
    assert!(!found.notes.contains(&Note::ScaledCounts));
    assert_eq!(found.rank, expected.rank);
}

/// The last singular value is about 20% above those of the noise.
#[test]
fn the_sketch_keeps_a_weak_component() {
    let mut components = generate_uniform(2000, 3, 0.5, 12);
    components.column_mut(2).scale_mut(0.13);
    let data = components * generate_uniform(3, 200, 0.5, 13)
        + generate_uniform(2000, 200, 0.0, 14).add_scalar(-0.5) * 0.8;
    // A search with restarts uses no sketch.
    let [found, expected] =
        [1, 2].map(|restarts| Nmf::new(1).restarts(restarts).select_rank(&data, 2..=3).unwrap());
    let compute_gain = |curve: &[RankScore]| curve[0].error - curve[1].error;
    assert!(compute_gain(&expected.curve) > 0.0, "{expected:?}");
    assert!(
        compute_gain(&found.curve) > 0.9 * compute_gain(&expected.curve),
        "{found:?}, not {expected:?}"
    );
}

#[test]
fn many_samples_of_few_features_give_the_errors_of_full_fits() {
    let data = generate_noisy(12, 12_000, 3, 15);
    let [found, expected] =
        [1, 2].map(|restarts| Nmf::new(1).restarts(restarts).select_rank(&data, 2..=4).unwrap());
    assert_eq!(found.rank, expected.rank);
    let ratio = found.relative_error / expected.relative_error;
    assert!((ratio - 1.0).abs() < 0.01, "{found:?}, not {expected:?}");
}

/// The fits converge on a fifth of the training samples, which must include those of the last component.
#[test]
fn a_rare_component_of_many_samples_is_found() {
    let mut coefficients = generate_uniform(4, 6000, 0.3, 10);
    for (sample, value) in coefficients.row_mut(3).iter_mut().enumerate() {
        *value = if sample % 200 == 7 { 3.0 } else { 0.0 };
    }
    let data = generate_uniform(60, 4, 0.4, 10) * coefficients
        + generate_uniform(60, 6000, 0.0, 11).add_scalar(-0.5) * 0.1;
    let found = Nmf::new(1).select_rank(&data, 2..=6).unwrap();
    assert_eq!(found.rank, 4, "{:?}", found.curve);
    // A search with restarts uses no sketch.
    let expected = Nmf::new(1).restarts(2).select_rank(&data, [4]).unwrap().relative_error;
    assert!((found.relative_error / expected - 1.0).abs() < 2e-3, "{found:?}, not {expected}");
}
