use nmf_data::metrics::relative_error;
use nmf_data::separable::{Generator, NoiseNorm};
use nmf_data::strategies::{create_seeded_config, low_rank, separable};
use nmf_data::synthetic::{SceneSettings, spectra};
use proptest::prelude::*;

proptest! {
    #![proptest_config(create_seeded_config(48))]

    #[test]
    fn separable_problem_contains_its_vertices(problem in separable(1..=6, 4, 1e6)) {
        prop_assert!(problem.weights.min() >= 0.0);
        prop_assert!(problem.weights.row_sum().add_scalar(-1.0).amax() < 1e-12);
        let exact = problem.with_noise_size(NoiseNorm::Spectral, 0.0);
        prop_assert_eq!(exact.data.select_columns(&exact.indices), exact.vertices);
    }

    #[test]
    fn noise_has_the_requested_norm(problem in separable(3..=6, 4, 10.0)) {
        let scaled = problem.with_noise_size(NoiseNorm::LargestColumn, 0.25);
        let noise = &scaled.data - &scaled.vertices * &scaled.weights;
        let max_norm = noise.column_iter().map(|column| column.norm()).fold(0.0, f64::max);
        prop_assert!((max_norm - 0.25).abs() < 1e-12);
        prop_assert!(scaled.compute_noise_norm(NoiseNorm::Spectral) >= 0.25 - 1e-12);
    }

    #[test]
    fn a_low_rank_matrix_has_no_empty_row_or_column(problem in low_rank(1..=5, 6)) {
        prop_assert!(problem.w.min() >= 0.0 && problem.h.min() >= 0.0);
        prop_assert!(problem.data.row_sum().min() > 0.0 && problem.data.column_sum().min() > 0.0);
    }
}

#[test]
fn middle_points_move_away_from_the_mean_vertex() {
    let problem = Generator::middle_points(7, 5).generate(0.3, 0).unwrap();
    assert_eq!(problem.data.shape(), (7, 15));
    let (clean, mean) = (&problem.vertices * &problem.weights, problem.vertices.column_mean());
    for j in 0..15 {
        let delta = if problem.indices.contains(&j) { 0.0 } else { 0.3 };
        assert!((problem.noise.column(j) - (clean.column(j) - &mean) * delta).amax() < 1e-12);
    }
}

#[test]
fn vertices_have_the_requested_condition_number() {
    let problem = Generator::dirichlet(9, 30, 4).condition(1e6).generate(0.0, 0).unwrap();
    let values = problem.vertices.singular_values();
    assert!((values.max() / values.min() / 1e6 - 1.0).abs() < 1e-6);
    assert!(Generator::dirichlet(9, 3, 4).generate(0.0, 0).is_err());
}

#[test]
fn a_scene_has_its_noise_level_and_smooth_abundances() {
    let endmembers = spectra(40, 4, 0);
    let scene =
        SceneSettings { snr: 20.0, ..SceneSettings::default() }.generate(&endmembers, 0).unwrap();
    let error = relative_error(&(&endmembers * &scene.abundances), &scene.data).unwrap();
    assert!((error - 0.1).abs() < 0.002);
    let change =
        |lag| (scene.abundances.columns(lag, 2000) - scene.abundances.columns(0, 2000)).norm();
    assert!(change(1) < 0.4 * change(20));
}

#[test]
fn scene_reports_rare_materials_and_hot_pixels() {
    let settings =
        SceneSettings { rare_fraction: Some(0.001), hot_pixels: 3, ..SceneSettings::default() };
    let mut scene = settings.generate(&spectra(40, 4, 0), 0).unwrap();
    assert_eq!(scene.abundances.row(3).sum(), 5.0);
    assert!(scene.abundances.row_sum().add_scalar(-1.0).amax() < 1e-12);
    let spike = scene.data.max();
    let spiked: Vec<usize> =
        (0..64 * 64).filter(|&j| scene.data.column(j).max() > spike / 2.0).collect();
    scene.hot_pixels.sort_unstable();
    assert_eq!(spiked, scene.hot_pixels);
}
