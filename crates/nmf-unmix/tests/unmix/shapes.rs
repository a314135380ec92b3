//! Spectra with more channels than there are samples, and cubes whose axes are in another order.

use nalgebra::DMatrix;
use nmf_data::synthetic::{MixtureSettings, SceneSettings, spectra};
use nmf_unmix::{check_band_axis, unmix};

use crate::{SHADED, compute_unmix_angle, generate_scene};

/// The Gram matrix of the channels would take 3.2 GB.
#[test]
fn few_spectra_of_many_channels_are_unmixed() {
    let truth = spectra(20_000, 3, 0);
    let settings = MixtureSettings { pixel_count: 60, concentration: 0.1, ..Default::default() };
    let table = settings.generate(&truth, 0).unwrap().data;
    let found = unmix(&table, None).unwrap();
    assert!(found.rank() == 3 && (found.trust.snr - 30.0).abs() < 0.5, "{:?}", found.trust);
    assert!(compute_unmix_angle(&truth, &table) < 1.0);
}

#[test]
fn bands_along_an_image_axis_are_rejected() {
    for (band_count, snr) in [(100, 30.0), (100, f64::INFINITY), (6, 35.0)] {
        let settings = SceneSettings { width: 48, height: 40, snr, ..SHADED };
        let cube = settings.generate(&spectra(band_count, 3, 1), 1).unwrap().data;
        assert_eq!(check_band_axis(&cube, 48), Ok(()));
        // The arrays bands × height × width and height × bands × width, with the last axis as bands.
        let sequential =
            DMatrix::from_fn(48, 40 * band_count, |x, j| cube[(j / 40, j % 40 * 48 + x)]);
        let by_line = DMatrix::from_fn(48, 40 * band_count, |x, j| {
            cube[(j % band_count, j / band_count * 48 + x)]
        });
        for result in [check_band_axis(&sequential, 40), check_band_axis(&by_line, band_count)] {
            let expected =
                format!("an axis of length {band_count}, not along its last axis, of length 48");
            assert!(
                result.is_err_and(|error| error.to_string().contains(&expected)),
                "{band_count} bands, {snr} dB"
            );
        }
    }
}

#[test]
fn simple_images_with_bands_last_are_accepted() {
    let (_, scene) = generate_scene(SceneSettings { width: 40, height: 1, ..SHADED }, 12, 0);
    let repeated_line = DMatrix::from_fn(100, 1600, |band, j| scene.data[(band, j % 40)]);
    let ramp =
        DMatrix::from_fn(3, 1600, |band, j| ((band + 1) * (j % 40) + 9 * band * band) as f64);
    let (_, strip) = generate_scene(SceneSettings { width: 40, height: 3, ..SHADED }, 12, 0);
    for cube in [repeated_line, ramp, strip.data, DMatrix::zeros(5, 1600)] {
        assert_eq!(check_band_axis(&cube, 40), Ok(()));
    }
}

#[test]
fn noise_that_varies_by_band_is_found_in_few_pixels() {
    let settings = MixtureSettings {
        pixel_count: 150,
        concentration: 0.1,
        noise_ratio: 10.0,
        ..Default::default()
    };
    let found = unmix(&settings.generate(&spectra(200, 4, 0), 0).unwrap().data, None).unwrap();
    assert_eq!(found.rank(), 4);
    assert!((5.0..14.0).contains(&(found.noise[199] / found.noise[0])), "{:?}", found.noise);
}

#[test]
fn a_reaction_is_resolved_by_its_pure_bands() {
    // A → B → C → D with equal rates, so that B and C never reach half.
    let profiles = DMatrix::from_fn(4, 120, |k, step| {
        let time = step as f64 / 20.0;
        let early = [1.0, time, time * time / 2.0].map(|term| term * (-time).exp());
        early.get(k).copied().unwrap_or(1.0 - early.iter().sum::<f64>())
    });
    // Each species has three narrow peaks.
    let truth = DMatrix::from_fn(600, 4, |band, k| {
        let get_offset = |peak: usize| (band as f64 - (25 + 50 * (k + 4 * peak)) as f64) / 4.0;
        (0..3).map(|peak| (1 + peak) as f64 * (-get_offset(peak).powi(2)).exp()).sum()
    });
    let settings = MixtureSettings { pixel_count: 120, snr: 50.0, ..Default::default() };
    let noise = settings.generate(&DMatrix::repeat(600, 1, 0.2), 0).unwrap().data.add_scalar(-0.2);
    let angle = compute_unmix_angle(&truth, &(&truth * profiles + noise));
    assert!(angle < 2.0, "{angle}");
}
