//! Scenes without pure pixels, the verdict on them, and materials that vary.

use std::assert_matches;

use nmf_data::metrics::mean_spectral_angle;
use nmf_data::synthetic::{MixtureSettings, SceneSettings, spectra};
use nmf_unmix::{EndmemberMethod, UnmixNote, unmix};

use crate::{SHADED, compute_denoised_vca_angle, compute_unmix_angle, generate_scene};

fn create_settings() -> MixtureSettings {
    MixtureSettings { pixel_count: 3000, ..MixtureSettings::default() }
}

#[test]
fn endmembers_are_extrapolated_without_pure_pixels() {
    let even = MixtureSettings { max_abundance: 0.7, ..create_settings() };
    for settings in [
        even,
        MixtureSettings { brightness: 0.2, ..even },
        MixtureSettings { noise_ratio: 10.0, ..even },
        MixtureSettings { variability: 0.02, ..even },
    ] {
        let truth = spectra(100, 5, 2);
        let found = unmix(&settings.generate(&truth, 2).unwrap().data, Some(5)).unwrap();
        let angle = mean_spectral_angle(&truth, &found.endmembers).unwrap();
        assert!(angle < 0.7, "{settings:?}: {angle}");
        assert_eq!(found.method, EndmemberMethod::MinVolume);
        assert_matches!(found.notes[..], [UnmixNote::MinVolume { purity_percent: 60.0..80.0 }]);
    }
}

#[test]
fn missing_pure_pixels_are_reported_where_min_volume_cannot_run() {
    let settings =
        MixtureSettings { pixel_count: 45, max_abundance: 0.6, snr: 60.0, ..create_settings() };
    let found = unmix(&settings.generate(&spectra(100, 5, 2), 2).unwrap().data, Some(5)).unwrap();
    assert!(!found.trust.pure_pixels_likely && found.method == EndmemberMethod::PurePixels);
    assert_matches!(found.notes[..], [UnmixNote::NoPurePixels { .. }]);
    assert!(found.trust.pixel_noise > found.trust.pixel_noise_allowed.unwrap());
}

#[test]
fn verdict_on_pure_pixels_has_low_rates_of_both_errors() {
    let count_likely = |max_abundance: f64, concentrations: [f64; 2]| {
        let is_likely = |&draw: &usize| {
            let settings = MixtureSettings {
                max_abundance,
                concentration: concentrations[draw / 12],
                snr: [20.0, 30.0, 40.0][draw % 3],
                brightness: [0.0, 0.2][draw / 6 % 2],
                ..create_settings()
            };
            let (rank, seed) = (3 + draw % 5, draw as u64);
            let cube = settings.generate(&spectra(100, rank, seed), seed).unwrap().data;
            unmix(&cube, Some(rank)).unwrap().trust.pure_pixels_likely
        };
        (0..24).filter(is_likely).count()
    };
    let counts = (count_likely(1.0, [0.1, 0.2]), count_likely(0.8, [0.3, 1.0]));
    assert_matches!(counts, (23.., ..=1));
}

#[test]
fn an_excess_rank_does_not_displace_pure_endmembers() {
    let (truth, scene) = generate_scene(SHADED, 4, 9);
    for rank in [5, 8] {
        let found = unmix(&scene.data, Some(rank)).unwrap();
        assert_eq!(found.method, EndmemberMethod::PurePixels);
        assert!(mean_spectral_angle(&truth, &found.endmembers).unwrap() < 1.5);
    }
}

#[test]
fn varying_materials_give_their_mean_spectra_despite_stray_pixels() {
    let settings = MixtureSettings {
        concentration: 0.1,
        variability: 0.1,
        brightness: 0.2,
        ..create_settings()
    };
    for seed in 0..3 {
        let truth = spectra(100, 4, seed);
        let mut cube = settings.generate(&truth, seed).unwrap().data;
        let vca_angle = compute_denoised_vca_angle(&truth, &cube);
        // One pixel in 50 is a shadow, lit by a blue sky.
        for mut pixel in cube.column_iter_mut().step_by(50) {
            pixel.iter_mut().zip(0..).for_each(|(x, band)| *x *= 0.3 * 0.98f64.powi(band));
        }
        let angle = compute_unmix_angle(&truth, &cube);
        assert!(angle < vca_angle / 3.0, "seed {seed}: {angle}, VCA {vca_angle}");
    }
}

#[test]
fn patches_that_reach_no_facet_are_reported_and_nearer_than_by_vca() {
    let (truth, scene) = generate_scene(SceneSettings { purity: 0.5, snr: 45.0, ..SHADED }, 5, 2);
    let found = unmix(&scene.data, Some(5)).unwrap();
    let angle = mean_spectral_angle(&truth, &found.endmembers).unwrap();
    assert!(!found.trust.pure_pixels_likely);
    assert!(angle < compute_denoised_vca_angle(&truth, &scene.data));
}
