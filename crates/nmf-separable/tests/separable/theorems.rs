use nalgebra::{DMatrix, DVector};
use nmf_data::metrics::{compute_vertex_error, vertex_recall};
use nmf_data::separable::{Generator, NoiseNorm, Separable};
use nmf_data::strategies::{create_seeded_config, separable};
use nmf_separable::bounds::{self, Bound, Conditioning};
use nmf_separable::{AnchorSearch, Method, anchors};
use proptest::prelude::*;

use crate::{draw_normal, pick_indices, sort_indices};

/// Whether `method` satisfies `bound` with noise at `fraction` of the limit.
fn is_within_bound(
    problem: Separable,
    method: Method,
    norm: NoiseNorm,
    bound: Bound,
    fraction: f64,
) -> bool {
    let noise = fraction * bound.noise_allowed;
    let problem = problem.with_noise_size(norm, noise);
    let found = anchors(&problem.data, problem.indices.len(), method).unwrap();
    compute_vertex_error(&problem.vertices, &found.vertices).unwrap()
        <= bound.error_at(noise).unwrap()
}

fn generate_limit_fraction() -> impl Strategy<Value = f64> {
    prop_oneof![0.01..1.0, Just(0.999)]
}

proptest! {
    #![proptest_config(create_seeded_config(128))]

    #[test]
    fn theorem_1_holds(problem in separable(2..=8, 10, 1e4), fraction in generate_limit_fraction()) {
        let bound = bounds::theorem_1(Conditioning::of(&problem.vertices)?);
        prop_assert!(is_within_bound(problem, Method::Spa, NoiseNorm::LargestColumn, bound, fraction));
    }

    #[test]
    fn theorem_2_holds_up_to_a_condition_number_of_1e9(problem in separable(2..=8, 20, 1e9), fraction in generate_limit_fraction()) {
        let bound = bounds::theorem_2(Conditioning::of(&problem.vertices)?);
        prop_assert!(is_within_bound(problem, Method::Preconditioned, NoiseNorm::Spectral, bound, fraction));
    }

    #[test]
    fn corollary_1_holds_as_proven_and_as_printed(problem in separable(2..=8, 10, 1e6), fraction in generate_limit_fraction()) {
        let (vertices, samples) = (Conditioning::of(&problem.vertices)?, problem.data.ncols());
        for bound in [bounds::corollary_1(vertices, samples), bounds::corollary_1_as_printed(vertices, samples)] {
            prop_assert!(is_within_bound(problem.clone(), Method::Preconditioned, NoiseNorm::LargestColumn, bound, fraction));
        }
    }

    #[test]
    fn every_method_is_exact_without_noise(problem in separable(1..=7, 10, 1e9), method in prop::sample::select(&Method::ALL)) {
        let problem = problem.with_noise_size(NoiseNorm::Spectral, 0.0);
        let rank = problem.indices.len();
        let found = AnchorSearch::new(rank).method(method).neighbours(1).run(&problem.data)?;
        // A mixture may lie within rounding of a vertex, so compare weights and not indices.
        let weights = problem.weights.select_columns(&found.indices);
        prop_assert!(compute_vertex_error(&DMatrix::<f64>::identity(rank, rank), &weights)? < 1e-4);
    }

    #[test]
    fn picks_are_invariant_to_invertible_maps(rank in 2..8usize, seed: u64) {
        let data = Generator::noisy_middle_points(rank, rank).generate(0.3, seed)?.data;
        let stretch = DMatrix::from_diagonal(&DVector::from_fn(rank, |i, _| 8f64.powi(i as i32)));
        let mapped = draw_normal(rank, rank, seed) * stretch * &data;
        // With exactly r points on the ellipsoid the weights tie, so only the set is fixed.
        prop_assert_eq!(sort_indices(pick_indices(&mapped, rank, Method::Preconditioned)), sort_indices(pick_indices(&data, rank, Method::Preconditioned)));
    }
}

#[test]
fn the_bounds_have_the_published_constants() {
    let vertices = Conditioning::of(&DMatrix::from_diagonal(&DVector::from_fn(9, |i, _| {
        if i == 0 { 6.0 } else { 2.0 }
    })))
    .unwrap();
    let assert_bound = |bound: Bound, allowed: f64, growth: f64| {
        assert!((bound.noise_allowed / allowed - 1.0).abs() < 1e-12, "{bound:?}");
        assert!((bound.growth / growth - 1.0).abs() < 1e-12, "{bound:?}");
        assert_eq!(bound.error_at(1.01 * allowed), None);
    };
    assert_bound(bounds::theorem_1(vertices), 1.0 / (721.0 * 8f64.sqrt()), 721.0);
    assert_bound(bounds::theorem_2(vertices), 2.0 / 3675.0, 1300.0);
    assert_bound(bounds::corollary_1(vertices, 100), 2.0 / 36750.0, 13000.0);
    assert_bound(bounds::corollary_1_as_printed(vertices, 100), 2.0 / 36750.0, 1300.0);
    assert!(Conditioning::of(&DMatrix::from_element(3, 2, 1.0)).is_err());
}

fn compute_mean_recovery(generator: Generator, delta: f64, method: Method, trials: u64) -> f64 {
    let fraction = |seed| {
        let problem = generator.generate(delta, seed).unwrap();
        vertex_recall(&problem.indices, &pick_indices(&problem.data, problem.indices.len(), method))
    };
    (0..trials).map(fraction).sum::<f64>() / trials as f64
}

#[test]
fn middle_point_recovery_has_a_sharp_noise_threshold() {
    let generator = Generator::middle_points(20, 20);
    assert_eq!(compute_mean_recovery(generator, 0.44, Method::Preconditioned, 20), 1.0);
    assert!(compute_mean_recovery(generator, 0.47, Method::Preconditioned, 2) < 1.0);
    assert!(compute_mean_recovery(generator, 0.44, Method::Spa, 5) < 0.5);
}

#[test]
fn post_processing_finds_more_vertices_than_spa() {
    let fraction =
        |method| compute_mean_recovery(Generator::middle_points(20, 20), 0.25, method, 10);
    assert!(fraction(Method::PostProcessed) > fraction(Method::Spa) + 0.05);
}

#[test]
fn most_vertices_are_found_among_noisy_middle_points() {
    let fraction = compute_mean_recovery(
        Generator::noisy_middle_points(30, 20),
        0.37,
        Method::Preconditioned,
        200,
    );
    assert!(fraction >= 0.95, "{fraction}");
}

/// Theorem 2 allows an error as large as F itself when κ is large, so this is the sharper test.
#[test]
fn exact_vertices_are_found_at_a_condition_number_of_1e9() {
    for (features, samples) in [(8, 300), (60, 40), (50, 4000)] {
        let problem =
            Generator::dirichlet(features, samples, 8).condition(1e9).generate(1.0, 3).unwrap();
        let bound = bounds::theorem_2(Conditioning::of(&problem.vertices).unwrap());
        let problem = problem.with_noise_size(NoiseNorm::Spectral, bound.noise_allowed);
        assert_eq!(
            sort_indices(pick_indices(&problem.data, 8, Method::Preconditioned)),
            sort_indices(problem.indices)
        );
    }
}
