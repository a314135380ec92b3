//! Public scenes and spectra, against their references. These print the figures of docs/methods/unmix.md.

use std::path::PathBuf;

use nalgebra::DMatrix;
use nmf_core::backend::create_rng;
use nmf_core::quantile::compute_median;
use nmf_data::metrics::{mean_spectral_angle, spectral_angles};
use nmf_data::synthetic::{MixtureSettings, SceneSettings};
use nmf_io::ReadOptions;
use nmf_unmix::unmix;
use rand::RngExt;
use rand_distr::StandardNormal;

use crate::{
    SHADED, compute_abundance_error, compute_denoised_vca_angle, compute_unmix_angle,
    compute_vca_angle,
};

/// A variable of a file, transposed if need be to have `row_count` rows.
fn read_matrix(file: &str, variable: &str, row_count: usize) -> DMatrix<f64> {
    let path = PathBuf::from(std::env::var_os("NMF_DATA").unwrap()).join(file);
    let options = ReadOptions { variable: Some(variable.to_owned()), ..ReadOptions::default() };
    let matrix = nmf_io::read(path, &options).unwrap().to_columns();
    if matrix.nrows() == row_count { matrix } else { matrix.transpose() }
}

fn draw_minerals(count: usize, draw: u64) -> DMatrix<f64> {
    let indices = rand::seq::index::sample(&mut create_rng(draw, 0), 62, count).into_vec();
    read_matrix("hyperspectral/usgs_minerals.mat", "B", 224).select_columns(&indices)
}

#[test]
#[ignore = "needs NMF_DATA"]
fn public_scenes_give_their_reference_spectra_and_abundances() {
    let scenes = [
        ("samson.mat", "V", 156, 3, 1.7, 0.15),
        ("jasper.mat", "Y", 198, 4, 3.0, 0.10),
        ("apex.npz", "cube", 285, 4, 4.9, 0.10),
        ("urban.npz", "cube", 162, 4, 4.0, 0.10),
        ("moffett.npz", "cube", 184, 3, 1.95, 0.06),
    ];
    let results = scenes.map(|(name, variable, bands, rank, max_angle, max_error)| {
        let file = format!("hyperspectral/{name}");
        let reference = file.replace(".mat", "_truth.mat");
        let names = if reference == file { ["endmembers", "abundances"] } else { ["M", "A"] };
        let cube = read_matrix(&file, variable, bands);
        let truth = read_matrix(&reference, names[0], bands);
        let found = unmix(&cube, Some(rank)).unwrap();
        let angle = mean_spectral_angle(&truth, &found.endmembers).unwrap();
        let error =
            compute_abundance_error(&truth, &read_matrix(&reference, names[1], rank), &found);
        let (vca, count) =
            (compute_denoised_vca_angle(&truth, &cube), unmix(&cube, None).unwrap().rank());
        println!("{name}: {angle:.2}°, VCA {vca:.2}°, RMSE {error:.3}, {count} materials");
        angle <= max_angle
            && error <= max_error
            && found.trust.pure_pixels_likely
            && count == rank + usize::from(name == "apex.npz")
    });
    assert_eq!(results, [true; 5]);
}

#[test]
#[ignore = "needs NMF_DATA"]
fn public_chromatograms_give_their_pure_spectra() {
    let [cube, truth] =
        ["MATRIX", "spure"].map(|name| read_matrix("spectroscopy/als2004dataset.MAT", name, 96));
    let angles = spectral_angles(&truth, &unmix(&cube, None).unwrap().endmembers).unwrap();
    println!("ALS 2004: {angles:.2?}, VCA {:.2}°", compute_denoised_vca_angle(&truth, &cube));
    assert!(angles.iter().all(|angle| angle.to_radians().cos() >= 0.99));
}

#[test]
#[ignore = "needs NMF_DATA"]
fn a_public_scene_without_pure_pixels_gives_its_spectra() {
    let clean = read_matrix("hyperspectral/misicnet_sim1/Y_clean.mat", "Y_clean", 224);
    let truth = read_matrix("hyperspectral/misicnet_sim1/E.mat", "E", 224);
    for (snr, max_angle) in [(20.0, 1.6), (30.0, 0.4), (40.0, 0.3)] {
        let std = clean.norm() / (clean.len() as f64).sqrt() * 10f64.powf(-snr / 20.0);
        let mut angles = [0, 1, 2, 3, 4].map(|seed| {
            let mut rng = create_rng(seed, 0);
            let cube = clean.map(|value| value + std * rng.sample::<f64, _>(StandardNormal));
            let found = unmix(&cube, Some(6)).unwrap();
            assert!(!found.trust.pure_pixels_likely, "{snr} dB, seed {seed}");
            mean_spectral_angle(&truth, &found.endmembers).unwrap()
        });
        println!("{snr} dB: {angles:.2?}");
        assert!(compute_median(&mut angles) <= max_angle);
    }
}

#[test]
#[ignore = "needs NMF_DATA"]
fn public_minerals_are_found_without_pure_pixels() {
    let even = MixtureSettings::default();
    let cases = [
        ("even light", even, 0.35),
        ("brightness ±20%", MixtureSettings { brightness: 0.2, ..even }, 1.0),
        ("noise that varies by band", MixtureSettings { noise_ratio: 10.0, ..even }, 1.0),
    ];
    for (name, settings, max_angle) in cases {
        let measure = |draw: usize| {
            let truth = draw_minerals(4 + draw % 7, 100 + draw as u64);
            let max_abundance = [0.6, 0.7, 0.8][draw % 3];
            let settings = MixtureSettings { max_abundance, ..settings };
            compute_unmix_angle(&truth, &settings.generate(&truth, draw as u64).unwrap().data)
        };
        let mut angles: Vec<f64> = (0..21).map(measure).collect();
        println!("{name}: {angles:.2?}");
        let median = compute_median(&mut angles);
        println!("{name}: median {median:.2}°");
        assert!(median <= max_angle);
    }
}

#[test]
#[ignore = "needs NMF_DATA"]
fn public_minerals_are_within_a_third_of_the_angle_of_vca() {
    for draw in 0..8 {
        let truth = draw_minerals(6, draw);
        let [clean, hot] = [0, 5].map(|hot_pixels| {
            SceneSettings { hot_pixels, ..SHADED }.generate(&truth, draw).unwrap().data
        });
        let (clean_angle, hot_angle, vca) = (
            compute_unmix_angle(&truth, &clean),
            compute_unmix_angle(&truth, &hot),
            compute_vca_angle(&truth, &clean),
        );
        println!("{clean_angle:.2}°, with hot pixels {hot_angle:.2}°, VCA without them {vca:.2}°");
        assert!(clean_angle.max(hot_angle) <= vca / 3.0);
    }
}

#[test]
#[ignore = "needs NMF_DATA"]
fn a_public_mineral_in_one_pixel_of_a_thousand_is_found() {
    let settings =
        SceneSettings { width: 100, height: 100, snr: 30.0, rare_fraction: Some(0.001), ..SHADED };
    let results: Vec<_> = (0..12)
        .map(|draw| {
            let truth = draw_minerals(6, draw);
            let found = unmix(&settings.generate(&truth, draw).unwrap().data, None).unwrap();
            (
                found.rank(),
                spectral_angles(&truth, &found.endmembers).map_or(90.0, |angles| angles[5]),
            )
        })
        .collect();
    assert!(results.iter().all(|&(count, angle)| count == 6 && angle <= 4.0), "{results:.2?}");
    println!("{results:.2?}");
}
