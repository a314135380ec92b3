use nalgebra::DMatrix;
use nmf_data::metrics::{compute_vertex_error, vertex_recall};
use nmf_data::separable::Generator;
use nmf_data::strategies::create_seeded_config;
use nmf_separable::{AnchorSearch, Method, anchors};
use proptest::prelude::*;

use crate::spa::run_reference_spa;
use crate::{draw_normal, pick_indices, sort_indices};

fn compute_volume(data: &DMatrix<f64>, picks: &[usize]) -> f64 {
    data.select_columns(picks).singular_values().product()
}

proptest! {
    #![proptest_config(create_seeded_config(32))]

    #[test]
    fn prewhitening_is_spa_on_the_right_singular_vectors(seed: u64) {
        let data = Generator::dirichlet(8, 90, 6).generate(0.1, seed)?.data;
        let right = nmf_core::linalg::svd(&data)?.v.columns(0, 6).transpose();
        prop_assert_eq!(pick_indices(&data, 6, Method::Prewhitened), run_reference_spa(&right, 6));
    }

    #[test]
    fn post_processing_never_shrinks_the_volume(seed: u64) {
        let data = draw_normal(7, 80, seed);
        let (before, after) = (pick_indices(&data, 5, Method::Spa), pick_indices(&data, 5, Method::PostProcessed));
        prop_assert!(compute_volume(&data, &after) >= compute_volume(&data, &before) * (1.0 - 1e-12));
        for j in 0..80 {
            let swapped = [&after[..4], &[j]].concat();
            prop_assert!(compute_volume(&data, &swapped) <= compute_volume(&data, &after) * (1.0 + 1e-12));
        }
    }

    #[test]
    fn snpa_finds_more_vertices_than_features(seed: u64) {
        let weights = Generator::middle_points(7, 7).generate(0.0, seed)?;
        let arc = DMatrix::from_fn(2, 7, |i, k| (0.2 * k as f64 + 1.5 * i as f64).sin());
        prop_assert_eq!(sort_indices(pick_indices(&(arc * &weights.weights), 7, Method::Snpa)), sort_indices(weights.indices));
    }

    #[test]
    fn normalization_removes_sample_scale(seed: u64, method in prop::sample::select(&Method::ALL)) {
        let mut problem = Generator::middle_points(9, 5).generate(0.0, seed)?;
        for (mut sample, gain) in problem.data.column_iter_mut().zip(&draw_normal(1, 15, seed)) {
            sample *= (2.0 * gain).exp();
        }
        let found = AnchorSearch::new(5).method(method).normalize(true).run(&problem.data)?;
        prop_assert_eq!(sort_indices(found.indices), sort_indices(problem.indices));
    }
}

#[test]
fn lifting_finds_a_vertex_darker_than_the_noise_of_the_others() {
    let mut problem = Generator::middle_points(30, 5).generate(0.0, 4).unwrap();
    problem.vertices.column_mut(0).scale_mut(0.005);
    let successes = |method| {
        let data = |seed| &problem.vertices * &problem.weights + draw_normal(30, 15, seed) * 0.02;
        (0..10)
            .filter(|&seed| {
                vertex_recall(&problem.indices, &pick_indices(data(seed), 5, method)) == 1.0
            })
            .count()
    };
    assert_eq!(successes(Method::Lifted), 10);
    assert!(successes(Method::Preconditioned) < 5);
}

#[test]
fn smoothing_reduces_vertex_error() {
    let vertices = draw_normal(30, 4, 0).abs();
    let data =
        DMatrix::from_fn(30, 4000, |i, j| vertices[(i, j % 4)]) + draw_normal(30, 4000, 1) * 0.05;
    let error = |method| {
        compute_vertex_error(&vertices, &anchors(&data, 4, method).unwrap().vertices).unwrap()
    };
    assert!(error(Method::Smoothed) < 0.5 * error(Method::Spa));
    let unsmoothed = AnchorSearch::new(4).method(Method::Smoothed).neighbours(1);
    assert_eq!(unsmoothed.run(&data), anchors(&data, 4, Method::Spa));
}

#[test]
fn robust_spa_skips_outliers() {
    for seed in 0..5 {
        let problem = Generator::middle_points(40, 6).generate(0.0, seed).unwrap();
        let mut data = DMatrix::from_fn(40, 1008, |i, j| problem.data[(i, j % 21)]);
        data.columns_mut(1000, 8).copy_from(&draw_normal(40, 8, seed));
        assert_eq!(vertex_recall(&problem.indices, &pick_indices(&data, 6, Method::Robust)), 1.0);
        assert!(vertex_recall(&problem.indices, &pick_indices(&data, 6, Method::Spa)) < 0.5);
    }
}

#[test]
fn vca_is_determined_by_its_seed() {
    let data = draw_normal(6, 500, 0);
    let with_seed =
        |seed| AnchorSearch::new(6).method(Method::Vca).seed(seed).run(&data).unwrap().indices;
    assert_eq!(with_seed(1), with_seed(1));
    assert_ne!(with_seed(1), with_seed(2));
}

#[test]
fn robust_spa_is_exact_without_outliers() {
    let problem = Generator::dirichlet(100, 1000, 6).generate(0.01, 0).unwrap();
    assert_eq!(
        sort_indices(pick_indices(&problem.data, 6, Method::Robust)),
        sort_indices(problem.indices)
    );
}
