use std::assert_matches;

use nalgebra::{DMatrix, dmatrix};
use nmf_core::backend::create_rng;
use nmfkit::{Error, Note, assign, with_threads};
use rand::RngExt;
use rand_distr::{Gamma, StandardNormal};

use crate::{draw_counts, simulate};

#[test]
fn the_support_is_recovered_under_poisson_and_overdispersed_noise() {
    for (seed, dispersion) in [(0, 1e-9), (1, 0.05)] {
        let mut truth = simulate(96, 80, 30, seed);
        truth.exposures.rows_mut(6, 24).fill(0.0);
        truth.exposures.row_mut(0).add_scalar_mut(400.0);
        let (mut rng, gamma) =
            (create_rng(seed, 2), Gamma::new(1.0 / dispersion, dispersion).unwrap());
        let counts = draw_counts(
            &(&truth.components * &truth.exposures).map(|mean| mean * rng.sample(gamma)),
            seed,
        );
        let result = assign(&counts, &(7.0 * &truth.components)).unwrap();
        let pairs = result.exposures.iter().zip(&truth.exposures);
        let mistake_count =
            pairs.filter(|&(&found, &expected)| (found > 0.0) != (expected > 0.0)).count();
        assert!(mistake_count <= 3, "{mistake_count} mistakes at dispersion {dispersion}");
        assert!((&result.exposures - &truth.exposures).lp_norm(1) < 0.1 * truth.exposures.sum());
        assert!((result.exposures.row_sum() - counts.row_sum()).amax() < 1e-8);
        assert!(result.cosines.iter().all(|&cosine| cosine > 0.9));
        assert_eq!(
            with_threads(Some(3), || assign(&counts, &(7.0 * &truth.components))).unwrap().unwrap(),
            result
        );
    }
}

/// Each component is an exponential of 12 patterns, and each sample deviates along those patterns.
#[test]
fn a_deviation_from_the_reference_adds_few_components() {
    let mut rng = create_rng(0, 0);
    let mut draw = |rows, columns| {
        DMatrix::from_fn(rows, columns, |_, _| rng.sample::<f64, _>(StandardNormal))
    };
    let patterns = draw(96, 12) / 12_f64.sqrt();
    let mut reference = (&patterns * draw(12, 60) + 0.4 * draw(96, 60)).map(f64::exp);
    reference.column_iter_mut().for_each(|mut column| column /= column.sum());
    let exposures =
        DMatrix::from_fn(60, 60, |k, j| if k < 6 && (j + k) % 2 == 0 { 3e3 } else { 0.0 });
    let deviations = (0.15 * patterns * draw(12, 60)).map(f64::exp);
    let counts = draw_counts(&(&reference * &exposures).component_mul(&deviations), 0);
    let found = assign(&counts, &reference).unwrap().exposures;
    let pairs = found.iter().zip(&exposures);
    let mistake_count =
        pairs.filter(|&(&found, &expected)| (found > 0.0) != (expected > 0.0)).count();
    assert!(mistake_count <= 6, "{mistake_count} mistakes");
}

#[test]
fn exposures_sum_to_the_totals_for_any_small_input() {
    for seed in 0..200 {
        let mut rng = create_rng(seed, 0);
        let [features, rank] = [(); 2].map(|()| rng.random_range(1..8));
        let mut reference =
            DMatrix::from_fn(features, rank, |_, _| f64::from(rng.random_range(0..3)));
        (0..features.max(rank)).for_each(|i| reference[(i % features, i % rank)] += 1.0);
        let scale = 10_f64.powi(rng.random_range(0..7));
        let counts =
            DMatrix::from_fn(features, 4, |_, _| scale * f64::from(rng.random_range(0..3)));
        let exposures = assign(&counts, &reference).unwrap().exposures;
        assert!(exposures.iter().all(|&exposure| exposure >= 0.0), "seed {seed}");
        assert!((exposures.row_sum() - counts.row_sum()).amax() <= 1e-9 * scale, "seed {seed}");
    }
}

#[test]
fn empty_samples_and_unexplained_counts_are_noted() {
    let result =
        assign(dmatrix![90.0, 0.0; 0.0, 0.0; 10.0, 0.0], &dmatrix![1.0, 0.0; 0.0, 1.0; 0.0, 0.0])
            .unwrap();
    assert_eq!(result.exposures, dmatrix![100.0, 0.0; 0.0, 0.0]);
    assert_eq!(result.notes, [Note::EmptySamples(vec![1]), Note::UnexplainedCounts(vec![0])]);
    assert_eq!(result.cosines[1], 0.0);
}

#[test]
fn an_invalid_reference_is_rejected() {
    let run = |reference| assign(dmatrix![3.0; 4.0], &reference);
    assert_matches!(run(dmatrix![1.0]), Err(Error::Length { .. }));
    for value in [-1.0, 0.0, f64::NAN] {
        assert_matches!(run(dmatrix![value; 0.0]), Err(Error::Parameter { .. }));
    }
}
