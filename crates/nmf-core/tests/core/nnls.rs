use std::assert_matches;

use nalgebra::{DMatrix, DVector};
use nmf_core::losses::{Divergence, Gaussian, SubproblemTerms};
use nmf_core::solvers::MAX_PIVOTING_RANK;
use nmf_core::{Data, Error, Factor, Mixture, nnls};
use proptest::prelude::*;

use crate::{assert_near, create_config, generate_matrix, to_sparse};

/// The gradient is never below the multiplier, and equals it wherever the coefficient is positive.
#[track_caller]
fn assert_optimal(h: &DMatrix<f64>, gradient: &DMatrix<f64>, mixture: Mixture, tolerance: f64) {
    for (h, gradient) in h.column_iter().zip(gradient.column_iter()) {
        let multiplier = if mixture == Mixture::SumToOne { h.dot(&gradient) } else { 0.0 };
        assert!(
            h.min() >= 0.0 && (mixture != Mixture::SumToOne || (h.sum() - 1.0).abs() < 1e-9),
            "{h}"
        );
        for (&h, &slope) in h.iter().zip(gradient.iter()) {
            assert!(
                slope - multiplier > -tolerance && (h * (slope - multiplier)).abs() < tolerance,
                "{h} has slope {slope} beside {multiplier}"
            );
        }
    }
}

fn generate_mixture() -> impl Strategy<Value = Mixture> {
    prop_oneof![Just(Mixture::NonNegative), Just(Mixture::SumToOne)]
}

proptest! {
    #![proptest_config(create_config(96))]

    #[test]
    fn nnls_meets_the_optimality_conditions(d in 1..40usize, r in 1..24usize, shift in 0.0..0.6f64, mixture in generate_mixture(), seed: u64) {
        let (w, x) = (generate_matrix(d, r, 0.1, seed).add_scalar(-shift), generate_matrix(d, 37, 0.1, !seed).add_scalar(-0.1));
        let h = nnls(&x, &w, mixture).unwrap();
        assert_optimal(&h, &(w.transpose() * (&w * &h - &x)), mixture, 1e-7 * (1.0 + h.max().powi(2)));
    }

    #[test]
    fn weighted_nnls_meets_the_optimality_conditions(d in 1..40usize, r in 1..12usize, mixture in generate_mixture(), seed: u64) {
        let (w, x, weights) = (generate_matrix(d, r, 0.1, seed), generate_matrix(d, 37, 0.4, !seed), generate_matrix(d, 37, 0.3, seed ^ 1));
        let stored = to_sparse(&x);
        for data in [Data::from(&x), Data::from(&stored)] {
            let h = nnls(data.with_weights(Data::from(&weights)).unwrap(), &w, mixture).unwrap();
            assert_optimal(&h, &(w.transpose() * (&w * &h - &x).component_mul(&weights)), mixture, 1e-7 * (1.0 + h.max().powi(2)));
        }
    }

    #[test]
    fn divergence_coefficients_meet_the_optimality_conditions(d in 12..50usize, r in 1..9usize, beta in prop_oneof![Just(1.0), 0.0..3.0], mixture in generate_mixture(), seed: u64) {
        let (w, x) = (generate_matrix(d, r, 0.3, seed).add_scalar(0.01), generate_matrix(d, 37, if beta == 1.0 { 0.7 } else { 0.0 }, !seed) * 2.0);
        let terms = SubproblemTerms { sum_to_one: mixture == Mixture::SumToOne, ..SubproblemTerms::non_negative(r) };
        let stored = to_sparse(&x);
        let h = Divergence { beta }.solve_coefficients(&Data::from(&stored), &Factor::from_columns(&w), &terms).unwrap().to_rows();
        let slopes = (&w * &h).zip_map(&x, |p, x| if p > 0.0 { p.powf(beta - 2.0) * (p - x) } else { 1.0 });
        assert_optimal(&h, &(w.transpose() * slopes), mixture, 2e-3);
    }
}

proptest! {
    #![proptest_config(create_config(12))]

    #[test]
    fn high_ranks_meet_the_optimality_conditions(d in 30..150usize, r in MAX_PIVOTING_RANK + 1..90, mixture in generate_mixture(), seed: u64) {
        let (mut w, x, weights) = (generate_matrix(d, r, 0.3, seed), generate_matrix(d, 35, 0.2, !seed), generate_matrix(d, 35, 0.3, seed ^ 1));
        w.column_mut(3).fill(0.0);
        let h = nnls(&x, &w, mixture).unwrap();
        assert_optimal(&h, &(w.transpose() * (&w * &h - &x)), mixture, 1e-7);
        let h = nnls(Data::from(&x).with_weights(Data::from(&weights)).unwrap(), &w, mixture).unwrap();
        assert_optimal(&h, &(w.transpose() * (&w * &h - &x).component_mul(&weights)), mixture, 1e-7);
    }

    #[test]
    fn working_sets_meet_the_optimality_conditions(d in prop_oneof![30..150usize, Just(1100)], r in MAX_PIVOTING_RANK + 1..90, l2 in prop_oneof![Just(0.0), Just(50.0)], mixture in generate_mixture(), seed: u64) {
        let w = generate_matrix(d, r, 0.5, seed).add_scalar(0.01);
        let x = (&w * generate_matrix(r, 35, 0.5, seed)).component_mul(&generate_matrix(d, 35, 0.1, !seed)) * (4.0 / r as f64);
        let terms = SubproblemTerms { l2: vec![l2; r], sum_to_one: mixture == Mixture::SumToOne, ..SubproblemTerms::non_negative(r) };
        let stored = to_sparse(&x);
        for data in [Data::from(&x), Data::from(&stored)] {
            let h = Divergence::KULLBACK_LEIBLER.solve_coefficients(&data, &Factor::from_columns(&w), &terms).unwrap().to_rows();
            let slopes = (&w * &h).zip_map(&x, |p, x| 1.0 - x / p);
            assert_optimal(&h, &(w.transpose() * slopes + &h * l2), mixture, 2e-3);
        }
    }
}

/// Components of zeros take the rank from that of pivoting to that of a working set.
#[test]
fn a_working_set_applies_the_prior() {
    let rank = MAX_PIVOTING_RANK;
    let (w, root) = (generate_matrix(90, rank, 0.5, 1), generate_matrix(rank, rank, 0.0, 2));
    let x = generate_matrix(90, 35, 0.0, 3).map(|x| if x < 0.2 { f64::NAN } else { 5.0 * x });
    let solve = |size: usize| {
        let prior = Gaussian {
            precision: (&root * root.transpose()).resize(size, size, 0.0),
            mean: DVector::from_element(size, 0.1),
            strength: [1.0, 1.0],
            min_activation: 0.5,
        };
        let terms = SubproblemTerms { prior: Some(prior), ..SubproblemTerms::non_negative(size) };
        let components = Factor::from_columns(&w.clone().resize_horizontally(size, 0.0));
        let h =
            Divergence::KULLBACK_LEIBLER.solve_coefficients(&Data::from(&x), &components, &terms);
        h.unwrap().to_rows().resize_vertically(rank, 0.0)
    };
    assert_near(&solve(rank + 2), &solve(rank), 1e-5);
}

#[test]
fn a_sample_gets_the_same_bytes_in_any_batch() {
    let (w, x) = (generate_matrix(50, 7, 0.1, 4), generate_matrix(50, 100, 0.1, 5));
    let all = nnls(&x, &w, Mixture::NonNegative).unwrap();
    assert_eq!(
        nnls(x.select_columns(&[77, 3]), &w, Mixture::NonNegative).unwrap(),
        all.select_columns(&[77, 3])
    );
}

#[test]
fn nearly_parallel_components_are_resolved() {
    let (w, h) = (generate_matrix(60, 6, 0.0, 6).add_scalar(300.0), generate_matrix(6, 40, 0.3, 7));
    assert_near(&nnls(&w * &h, &w, Mixture::NonNegative).unwrap(), &h, 1e-6);
}

#[test]
fn components_of_another_shape_are_rejected() {
    let error =
        nnls(generate_matrix(5, 3, 0.0, 0), &generate_matrix(4, 2, 0.0, 0), Mixture::NonNegative)
            .unwrap_err();
    assert_matches!(error, Error::Length { expected: 5, found: 4, .. });
}

#[test]
fn zero_coefficients_have_no_sign_bit() {
    let mut data = DMatrix::from_fn(12, 40, |i, j| ((7 * i + j * j + i * j) % 11) as f64);
    data.column_mut(9).fill(0.0);
    let incomplete = data.map_with_location(|i, j, x| if i == j { f64::NAN } else { x });
    for samples in [&data, &incomplete] {
        for mixture in [Mixture::NonNegative, Mixture::SumToOne] {
            let coefficients = nnls(samples, data.columns(0, 4), mixture).unwrap();
            assert!(coefficients.iter().all(|value| value.is_sign_positive()), "{mixture:?}");
        }
    }
}
