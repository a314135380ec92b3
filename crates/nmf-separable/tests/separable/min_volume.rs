//! Minimum-volume NMF on data without pure samples.

use nalgebra::DMatrix;
use nmf_core::backend::create_rng;
use nmf_core::parallel::with_threads;
use nmf_data::metrics::mean_spectral_angle;
use nmf_data::strategies::create_seeded_config;
use nmf_data::synthetic::{MixtureSettings, spectra};
use nmf_separable::{Method, anchors, min_volume};
use proptest::prelude::*;
use rand::RngExt;

use crate::draw_normal;

/// A sample at `purity` from each vertex along each edge, and 20 inside. Their hull contains the
/// simplex's inscribed ball if `purity` exceeds 2/3, so they are sufficiently scattered.
fn generate_scattered_weights(rank: usize, purity: f64, seed: u64) -> DMatrix<f64> {
    let (edge_count, mut rng) = (rank * (rank - 1), create_rng(seed, 0));
    let mut weights = DMatrix::from_fn(rank, edge_count + 20, |k, j| {
        let (near, offset) = (j % rank, 1 + j / rank);
        match j < edge_count {
            true if k == near => purity,
            true => f64::from(k == (near + offset) % rank) * (1.0 - purity),
            false => rng.random_range(0.5..1.0),
        }
    });
    weights.column_iter_mut().for_each(|mut column| column /= column.sum());
    weights
}

proptest! {
    #![proptest_config(create_seeded_config(48))]

    #[test]
    fn scattered_data_give_the_exact_vertices(rank in 3..=7usize, purity in 0.72..0.9, is_signed: bool, seed: u64) {
        let truth = draw_normal(12, rank, seed).map(|x| if is_signed { x } else { x.abs() });
        let simplex = min_volume(&truth * generate_scattered_weights(rank, purity, seed), rank)?;
        for vertex in truth.column_iter() {
            prop_assert!(simplex.vertices.column_iter().any(|found| (found - vertex).amax() < 1e-6));
        }
        prop_assert!(!simplex.has_pure_samples);
        prop_assert!(simplex.purities.iter().all(|found| (found - purity).abs() < 1e-6));
    }

    #[test]
    fn recovery_is_exact_at_any_brightness_and_with_sparse_vertices(rank in 3..=6usize, seed: u64) {
        let truth = draw_normal(30, rank, seed).map(|x| x.max(0.0));
        let mut data = &truth * generate_scattered_weights(rank, 0.8, seed);
        let gains = draw_normal(1, data.ncols(), seed ^ 1);
        data.column_iter_mut().zip(&gains).for_each(|(mut sample, gain)| sample *= (0.5 * gain).exp());
        let vertices = min_volume(&data, rank)?.vertices;
        prop_assert!(vertices.min() >= 0.0 && mean_spectral_angle(&truth, &vertices)? < 1e-4);
    }
}

#[test]
fn noisy_mixtures_give_a_tenth_of_the_angle_of_the_best_samples() {
    for (concentration, brightness) in [(1.0, 0.0), (0.3, 0.0), (1.0, 0.2)] {
        let settings = MixtureSettings {
            pixel_count: 4000,
            max_abundance: 0.7,
            concentration,
            brightness,
            ..MixtureSettings::default()
        };
        let truth = spectra(80, 5, 1);
        let data = settings.generate(&truth, 1).unwrap().data;
        let [picked, extrapolated] = [Method::Preconditioned, Method::MinVolume].map(|method| {
            mean_spectral_angle(&truth, &anchors(&data, 5, method).unwrap().vertices).unwrap()
        });
        assert!(extrapolated < picked / 10.0, "{settings:?}: {extrapolated}, {picked}");
    }
}

#[test]
fn vertices_do_not_depend_on_threads_or_units() {
    let settings = MixtureSettings { pixel_count: 4000, max_abundance: 0.8, ..Default::default() };
    let data = settings.generate(&spectra(40, 4, 2), 2).unwrap().data;
    let [one, three] = [1, 3]
        .map(|threads| with_threads(Some(threads), || min_volume(&data, 4).unwrap()).unwrap());
    assert_eq!(one, three);
    let scale = 2f64.powi(-600);
    assert!((min_volume(&data * scale, 4).unwrap().vertices / scale - one.vertices).amax() < 1e-9);
}

#[test]
fn a_rank_above_the_limit_is_rejected() {
    let error = min_volume(DMatrix::<f64>::identity(40, 40), 33).unwrap_err();
    assert_eq!(error.to_string(), "rank is 33; it must be at most 32 for minimum volume");
}

#[test]
fn a_background_of_noise_does_not_widen_the_cone() {
    let truth = spectra(80, 4, 3);
    let settings = MixtureSettings {
        pixel_count: 3000,
        max_abundance: 0.7,
        snr: f64::INFINITY,
        ..Default::default()
    };
    let foreground = settings.generate(&truth, 3).unwrap().data;
    let data = foreground.resize_horizontally(9000, 0.0) + draw_normal(80, 9000, 3) * 0.005;
    let angle = mean_spectral_angle(&truth, &min_volume(&data, 4).unwrap().vertices).unwrap();
    assert!(angle < 0.5, "{angle}");
}
