//! Fractions and brightness, and a model's application to another scene.

use nalgebra::DMatrix;
use nmf_core::Mixture;
use nmf_data::synthetic::{MixtureSettings, spectra};
use nmf_unmix::{Unmix, unmix};

use crate::compute_abundance_error;

/// Four spectra, of which the first is as dark as water.
fn generate_spectra() -> DMatrix<f64> {
    spectra(100, 4, 5).map_with_location(|_, k, value| if k == 0 { 0.1 * value } else { value })
}

fn create_settings(brightness: f64) -> MixtureSettings {
    MixtureSettings {
        pixel_count: 3000,
        concentration: 0.1,
        snr: 40.0,
        brightness,
        ..Default::default()
    }
}

#[test]
fn fractions_are_as_accurate_as_the_better_of_the_strict_and_the_free_sum() {
    let truth = generate_spectra();
    for brightness in [0.0, 0.3] {
        let scene = create_settings(brightness).generate(&truth, 0).unwrap();
        let [fractions, strict, free] =
            [Mixture::Fractions, Mixture::SumToOne, Mixture::NonNegative].map(|mixture| {
                let found = Unmix::new().rank(4).mixture(mixture).run(&scene.data).unwrap();
                compute_abundance_error(&truth, &scene.abundances, &found)
            });
        assert!(fractions < 1.1 * strict.min(free), "{brightness}: {fractions} {strict} {free}");
    }
}

#[test]
fn brightness_is_the_shade_and_completes_the_prediction() {
    let truth = generate_spectra();
    let mut scene = create_settings(0.0).generate(&truth, 1).unwrap();
    let is_shaded = |j: usize| j.is_multiple_of(10) && scene.abundances[(0, j)] < 0.1;
    let shade: Vec<f64> = (0..3000).map(|j| if is_shaded(j) { 0.4 } else { 1.0 }).collect();
    scene.data.column_iter_mut().zip(&shade).for_each(|(mut pixel, &factor)| pixel *= factor);
    let found = unmix(&scene.data, Some(4)).unwrap();
    assert!(found.abundances.row_sum().iter().all(|sum| (sum - 1.0).abs() < 1e-12));
    assert!(compute_abundance_error(&truth, &scene.abundances, &found) < 0.02);
    let errors =
        found.brightness.iter().zip(&shade).map(|(found, expected)| (found - expected).abs());
    let mean_error = errors.sum::<f64>() / 3000.0;
    assert!(mean_error < 0.01, "{mean_error}");
    for j in [0, 10, 2999] {
        let prediction = &found.endmembers * found.abundances.column(j) * found.brightness[j];
        assert!(
            ((scene.data.column(j) - prediction).norm() / 10.0 - found.residual[j]).abs() < 1e-12
        );
    }
}

#[test]
fn transform_reproduces_the_scene_in_any_batch() {
    let mut cube = create_settings(0.2).generate(&generate_spectra(), 2).unwrap().data;
    cube[(9, 40)] = f64::NAN;
    for mixture in [Mixture::Fractions, Mixture::SumToOne, Mixture::NonNegative] {
        let found = Unmix::new().rank(4).mixture(mixture).bad_bands([3]).run(&cube).unwrap();
        let maps = found.transform(&cube).unwrap();
        assert!((&maps.abundances - &found.abundances).amax() < 1e-8);
        assert!((maps.relative_error - found.relative_error).abs() < 1e-9 && maps.bad_bands == [3]);
        let single = found.transform(cube.columns(40, 1)).unwrap().abundances;
        assert!((single - found.abundances.column(40)).amax() < 1e-8);
    }
}

#[test]
fn transform_gives_the_fractions_of_a_darker_scene() {
    let truth = generate_spectra();
    let [first, second] = [3, 4].map(|seed| create_settings(0.0).generate(&truth, seed).unwrap());
    let mut found = unmix(&first.data, Some(4)).unwrap();
    found.abundances = found.transform(&(0.6 * second.data)).unwrap().abundances;
    assert!(compute_abundance_error(&truth, &second.abundances, &found) < 0.04);
}

#[test]
fn transform_accepts_empty_tiles_and_rejects_other_bands() {
    let cube = create_settings(0.0).generate(&generate_spectra(), 2).unwrap().data;
    let found = unmix(&cube, Some(4)).unwrap();
    let maps = found.transform(DMatrix::from_element(100, 3, f64::NAN)).unwrap();
    assert!(maps.no_data == [0, 1, 2] && maps.abundances.iter().all(|value| value.is_nan()));
    let error = found.transform(cube.rows(0, 99)).unwrap_err();
    assert_eq!(error.to_string(), "bands in the cube: expected 100, found 99");
}
