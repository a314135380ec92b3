//! `unmix` on scenes whose materials are known.

mod abundances;
mod library;
mod public;
mod purity;
mod shapes;

use std::assert_matches;

use nalgebra::DMatrix;
use nmf_core::linalg::normalize_columns;
use nmf_core::parallel::with_threads;
use nmf_core::quantile::compute_median;
use nmf_core::{Error, Mixture};
use nmf_data::metrics::{mean_spectral_angle, spectral_angles};
use nmf_data::synthetic::{Scene, SceneSettings, spectra};
use nmf_separable::{AnchorSearch, Method, reduce};
use nmf_unmix::{Unmix, Unmixing, unmix};

const SHADED: SceneSettings = SceneSettings {
    width: 64,
    height: 64,
    patch_size: 12.0,
    purity: 4.0,
    brightness: 0.15,
    snr: 25.0,
    rare_fraction: None,
    hot_pixels: 0,
};

fn generate_scene(settings: SceneSettings, materials: usize, seed: u64) -> (DMatrix<f64>, Scene) {
    let truth = spectra(100, materials, seed);
    let scene = settings.generate(&truth, seed).unwrap();
    (truth, scene)
}

fn compute_unmix_angle(truth: &DMatrix<f64>, cube: &DMatrix<f64>) -> f64 {
    mean_spectral_angle(truth, &unmix(cube, Some(truth.ncols())).unwrap().endmembers).unwrap()
}

/// The median over three seeds.
fn compute_vca_angle(truth: &DMatrix<f64>, cube: &DMatrix<f64>) -> f64 {
    let mut angles = [0, 1, 2].map(|seed| {
        let found = AnchorSearch::new(truth.ncols()).method(Method::Vca).seed(seed).run(cube);
        mean_spectral_angle(truth, &found.unwrap().vertices).unwrap()
    });
    angles.sort_by(f64::total_cmp);
    angles[1]
}

/// The same for VCA as its paper has it: on normalized pixels, with its picks projected on the
/// signal subspace.
fn compute_denoised_vca_angle(truth: &DMatrix<f64>, cube: &DMatrix<f64>) -> f64 {
    let basis = reduce(cube, truth.ncols()).unwrap().basis;
    let mut angles = [0, 1, 2, 3, 4].map(|seed| {
        let search = AnchorSearch::new(truth.ncols()).method(Method::Vca).normalize(true);
        let picks = search.seed(seed).run(cube).unwrap().vertices;
        mean_spectral_angle(truth, &(&basis * basis.tr_mul(&picks))).unwrap()
    });
    compute_median(&mut angles)
}

/// The root mean square error of the abundances, with each true spectrum's nearest endmember.
fn compute_abundance_error(
    truth: &DMatrix<f64>,
    expected: &DMatrix<f64>,
    found: &Unmixing<f64>,
) -> f64 {
    let cosines = normalize_columns(found.endmembers.clone()).tr_mul(truth);
    let order: Vec<_> = cosines.column_iter().map(|column| column.imax()).collect();
    (found.abundances.select_rows(&order) - expected).norm() / (expected.len() as f64).sqrt()
}

#[test]
fn recovers_endmembers_count_and_snr_of_a_shaded_noisy_scene() {
    for materials in [1, 2, 4, 7] {
        let (truth, scene) = generate_scene(SHADED, materials, materials as u64);
        let found = unmix(&scene.data, None).unwrap();
        assert_eq!(found.rank(), materials);
        let angle = mean_spectral_angle(&truth, &found.endmembers).unwrap();
        assert!(angle < compute_vca_angle(&truth, &scene.data) / 3.0, "{materials}: {angle}");
        assert!((found.trust.snr - 25.0).abs() < 0.5, "{:?}", found.trust);
        assert!((found.relative_error / 10f64.powf(-25.0 / 20.0) - 1.0).abs() < 0.05);
        assert!(found.notes.is_empty(), "{:?}", found.notes);
    }
}

#[test]
fn recovery_is_exact_without_noise() {
    let truth = spectra(30, 3, 0);
    let weights =
        nmf_data::separable::Generator::dirichlet(3, 200, 3).generate(0.0, 0).unwrap().weights;
    let cube = &truth * weights;
    let found = Unmix::new().mixture(Mixture::SumToOne).run(&cube).unwrap();
    assert!(mean_spectral_angle(&truth, &found.endmembers).unwrap() < 1e-5);
    assert!(found.abundances.row_sum().iter().all(|sum| (sum - 1.0).abs() < 1e-9));
    assert!((&found.endmembers * &found.abundances - &cube).amax() < 1e-7);
    assert!(found.flagged.is_empty() && found.trust.pure_pixels_likely);
}

#[test]
fn hot_pixels_are_flagged_and_excluded_from_endmembers() {
    let (truth, scene) = generate_scene(SceneSettings { hot_pixels: 4, ..SHADED }, 5, 1);
    let mut cube = scene.data;
    cube.column_mut(10).scale_mut(1e6);
    cube.column_mut(11).scale_mut(8.0);
    cube.column_mut(12).copy_from(&spectra(100, 1, 99).map(|x| 3.0 * x * x));
    cube.columns_mut(20, 100).fill(-9999.0);
    for band in [3, 50, 51, 90] {
        cube.view_mut((band, 13), (1, 5)).fill(5.0);
    }
    let mut hot: Vec<usize> = (10..18).chain(20..120).chain(scene.hot_pixels).collect();
    hot.sort_unstable();
    hot.dedup();
    let found = unmix(&cube, None).unwrap();
    assert_eq!((found.rank(), &found.flagged), (5, &hot));
    assert!(mean_spectral_angle(&truth, &found.endmembers).unwrap() < 0.8);
}

#[test]
fn a_rare_material_is_counted_even_when_it_resembles_the_others() {
    let settings = SceneSettings { snr: 30.0, rare_fraction: Some(0.001), ..SHADED };
    for distinct_fraction in [1.0, 0.3, 0.2, 0.15] {
        let mut truth = spectra(200, 6, 3);
        let rare =
            truth.column(5) * distinct_fraction + truth.column(0) * (1.0 - distinct_fraction);
        truth.set_column(5, &rare);
        let found = unmix(&settings.generate(&truth, 3).unwrap().data, None).unwrap();
        assert_eq!(found.rank(), 6, "{distinct_fraction}");
        assert!(
            spectral_angles(&truth, &found.endmembers).unwrap()[5] < 1.5,
            "{distinct_fraction}"
        );
    }
}

#[test]
fn sampling_of_a_large_scene_keeps_a_rare_material() {
    let settings =
        SceneSettings { width: 1000, height: 400, snr: 40.0, rare_fraction: Some(1e-5), ..SHADED };
    let truth = spectra(12, 3, 8);
    let found = unmix(settings.generate(&truth, 8).unwrap().data.cast::<f32>(), None).unwrap();
    assert_eq!((found.rank(), found.abundances.ncols()), (3, 400_000));
    assert!(
        found.pure_pixels[2].len() >= 3
            && mean_spectral_angle(&truth, &found.endmembers).unwrap() < 0.5
    );
}

#[test]
fn dark_material_is_distinguished_from_shadows() {
    let settings = SceneSettings { snr: 35.0, ..SHADED };
    let (mut truth, mut shadowed) = generate_scene(settings, 4, 5);
    for (j, mut pixel) in shadowed.data.column_iter_mut().enumerate().step_by(9) {
        pixel *= 0.05 + 0.1 * (j % 5) as f64;
    }
    assert!(compute_unmix_angle(&truth, &shadowed.data) < 0.5);
    truth.column_mut(0).scale_mut(0.05);
    assert!(compute_unmix_angle(&truth, &settings.generate(&truth, 5).unwrap().data) < 2.0);
}

#[test]
fn bad_bands_and_no_data_pixels_do_not_affect_the_rest() {
    let clean = generate_scene(SHADED, 3, 4).1.data;
    let expected = unmix(&clean, None).unwrap();
    let mut cube = clean.clone().insert_rows(40, 3, 0.0).resize_horizontally(4099, 0.0);
    cube.row_mut(40).fill(f64::NAN);
    cube.row_mut(41).fill(f64::INFINITY);
    cube.column_mut(4096).fill(f64::NAN);
    let copy = cube.column(7).into_owned();
    cube.set_column(4097, &copy);
    cube[(3, 4097)] = f64::NAN;

    let found = Unmix::new().bad_bands([41]).run(&cube).unwrap();
    assert_eq!((&found.bad_bands[..], &found.no_data[..]), (&[40, 41, 42][..], &[4096][..]));
    assert!((found.endmembers.clone().remove_rows(40, 3) - &expected.endmembers).amax() < 1e-9);
    assert!((found.abundances.columns(0, 4096) - &expected.abundances).amax() < 1e-6);
    assert!(found.abundances[(0, 4096)].is_nan() && found.residual[4096].is_nan());
    assert!((found.abundances.column(4097) - found.abundances.column(7)).amax() < 0.05);
    assert_eq!(found.abundances.column(4098).sum(), 0.0);
}

#[test]
fn result_is_invariant_to_scale_precision_and_threads() {
    let cube = generate_scene(SHADED, 3, 6).1.data;
    let [one, three] =
        [1, 3].map(|threads| with_threads(Some(threads), || unmix(&cube, None).unwrap()).unwrap());
    assert_eq!((&one.endmembers, &one.abundances), (&three.endmembers, &three.abundances));
    for scale in [1e-200, 1e200] {
        assert!(
            (unmix(&cube * scale, None).unwrap().endmembers / scale - &one.endmembers).amax()
                < 1e-9
        );
    }
    let single = unmix((&cube * 1e20).cast::<f32>(), None).unwrap();
    assert!((single.abundances.cast::<f64>() - &one.abundances).amax() < 1e-3);
}

#[test]
fn recovers_endmembers_from_few_pixels_or_few_bands() {
    let small =
        SceneSettings { width: 8, height: 8, patch_size: 3.0, purity: 8.0, snr: 35.0, ..SHADED };
    let (truth, patch) = generate_scene(small, 3, 0);
    assert_eq!(unmix(&patch.data, None).unwrap().rank(), 3);
    assert!(compute_unmix_angle(&truth, &patch.data) < 1.0);
    assert!(compute_unmix_angle(&truth, &truth) < 1e-6);

    let high_purity = SceneSettings { purity: 8.0, brightness: 0.0, snr: 50.0, ..SHADED };
    for bands in [3, 4, 6] {
        let truth =
            DMatrix::from_fn(bands, 4, |i, k| 1.0 + (1.3 * ((i + 1) * (k + 1)) as f64).sin().abs());
        assert!(
            compute_unmix_angle(&truth, &high_purity.generate(&truth, 0).unwrap().data) < 1.0,
            "{bands}"
        );
    }
    assert_eq!(unmix(DMatrix::from_element(1, 1, 2.0), None).unwrap().endmembers[0], 2.0);
}

#[test]
fn invalid_input_returns_typed_errors() {
    let mut cube = spectra(20, 2, 0) * spectra(2, 50, 1);
    assert_eq!(unmix(&cube, Some(0)).unwrap_err(), Error::ZeroRank);
    assert_matches!(unmix(&cube, Some(4)), Err(Error::TooFewIndependent { requested: 4, .. }));
    assert!(unmix(&cube, Some(51)).unwrap_err().to_string().contains("usable pixels, 50"));
    assert_matches!(unmix(DMatrix::<f32>::zeros(0, 3), None), Err(Error::Empty { .. }));
    for constant in [0.0, f64::NAN, 7.0] {
        assert_matches!(
            unmix(DMatrix::from_element(9, 30, constant), None),
            Err(Error::Parameter { .. })
        );
    }
    for bad_bands in [20..21, 0..20] {
        assert_matches!(Unmix::new().bad_bands(bad_bands).run(&cube), Err(Error::Parameter { .. }));
    }
    cube[(4, 9)] = f64::INFINITY;
    assert_matches!(unmix(&cube, None), Err(Error::Infinite { feature: 4, sample: 9, .. }));
}
