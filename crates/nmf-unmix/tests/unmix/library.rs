//! Names for endmembers, from a library on other wavelengths.

use nalgebra::DMatrix;
use nmf_unmix::{SpectralLibrary, Unmix, UnmixModel};

/// Spectrum k has a broad peak at 600 + 300k nm.
fn sample_spectra(nanometers: &[f64], count: usize) -> DMatrix<f64> {
    DMatrix::from_fn(nanometers.len(), count, |band, k| {
        0.1 + (-((nanometers[band] - 600.0 - 300.0 * k as f64) / 200.0).powi(2)).exp()
    })
}

fn list_wavelengths(first: f64, step: f64, count: usize) -> Vec<f64> {
    (0..count).map(|index| first + step * index as f64).collect()
}

/// The model of a scene that is the first three spectra, in descending order of brightness.
fn fit_model(wavelengths: &[f64]) -> UnmixModel {
    let cube = sample_spectra(wavelengths, 3).map_with_location(|_, k, x| x * (3 - k) as f64);
    Unmix::new().rank(3).bad_bands([5]).run(&cube).unwrap().model
}

fn to_names(text: &str) -> Vec<String> {
    text.split(' ').map(String::from).collect()
}

#[test]
fn names_are_found_across_units_orders_and_resolutions() {
    let wavelengths = list_wavelengths(400.0, 25.0, 50);
    for source in [list_wavelengths(2000.0, -1.5, 1000), list_wavelengths(500.0, 40.0, 30)] {
        let micrometers = source.iter().map(|wavelength| wavelength / 1000.0).collect();
        let mut spectra = sample_spectra(&source, 4) * 1e4;
        spectra[(11, 0)] = f64::NAN;
        let library =
            SpectralLibrary::new(spectra, to_names("a b a d"), Some(micrometers)).unwrap();
        let found = library.identify(&fit_model(&wavelengths), Some(&wavelengths)).unwrap();
        assert_eq!(found.names, ["a", "b", "a 2"]);
        for (k, matches) in found.matches.iter().enumerate() {
            assert!(matches[0].index == k && matches[0].angle < 0.5 && matches[1].angle > 20.0);
        }
    }
}

/// The names that a library of `spectra` gives to the scene of [`fit_model`].
fn identify_with(spectra: DMatrix<f64>, names: &str) -> Vec<String> {
    let model = fit_model(&list_wavelengths(400.0, 25.0, 50));
    let library = SpectralLibrary::new(spectra, to_names(names), None).unwrap();
    let found = library.identify(&model, None).unwrap();
    for (name, matches) in found.names.iter().zip(&found.matches) {
        assert_eq!(matches[0].is_accepted, !name.starts_with("unidentified"));
    }
    found.names
}

#[test]
fn a_material_that_the_library_lacks_is_unidentified() {
    let spectra = sample_spectra(&list_wavelengths(400.0, 25.0, 50), 4);
    let names = identify_with(spectra.select_columns(&[0, 3]), "a d");
    assert_eq!(names, ["a", "unidentified", "unidentified 2"]);
    // The peaks are shifted by 30 nm, which is about 8°.
    let shifted = sample_spectra(&list_wavelengths(430.0, 25.0, 50), 3);
    assert!(identify_with(shifted, "a b c").iter().all(|name| name.starts_with("unidentified")));
}

#[test]
fn a_material_between_two_close_spectra_is_named_only_if_they_share_a_name() {
    let [below, above] =
        [393.0, 406.0].map(|first| sample_spectra(&list_wavelengths(first, 25.0, 50), 3));
    let mut spectra = below.insert_column(3, 0.0);
    spectra.set_column(3, &above.column(1));
    assert_eq!(identify_with(spectra.clone(), "a b c d"), ["a", "unidentified", "c"]);
    assert_eq!(identify_with(spectra, "a b c b"), ["a", "b", "c"]);
}

#[test]
fn gaps_of_the_library_and_bad_bands_are_not_compared() {
    let wavelengths = list_wavelengths(400.0, 25.0, 50);
    let source = [list_wavelengths(390.0, 10.0, 43), list_wavelengths(1090.0, 10.0, 56)].concat();
    let library = SpectralLibrary::new(sample_spectra(&source, 3), to_names("a b c"), Some(source));
    let found = library.unwrap().identify(&fit_model(&wavelengths), Some(&wavelengths)).unwrap();
    // The 11 bands from 825 to 1075 nm are in the gap.
    assert!(found.matches.iter().all(|list| list[0].band_count == 38 && list[0].angle < 0.2));
}

#[test]
fn a_library_that_cannot_be_aligned_is_rejected() {
    let (scene, source) = (list_wavelengths(400.0, 25.0, 50), list_wavelengths(3000.0, 10.0, 20));
    let library =
        SpectralLibrary::new(sample_spectra(&source, 1), to_names("a"), Some(source)).unwrap();
    let get_message = |wavelengths| library.check_bands(50, wavelengths).unwrap_err().to_string();
    assert!(get_message(Some(&scene)).contains("that the library covers is 0"));
    assert!(get_message(None).ends_with("has no wavelengths: expected 50, found 20"));
}
