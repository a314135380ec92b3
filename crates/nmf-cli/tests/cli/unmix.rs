//! `nmf unmix`: its library, its saved model and its report.

use crate::{TestDirectory, assert_contains};

/// The spectra of the test scene and one more, at 20 nm spacing in micrometers, in columns.
fn write_library(sandbox: &TestDirectory) {
    let format_row = |index: usize| {
        let nanometers = 380.0 + 20.0 * index as f64;
        let values = [0.0, 6.0, 12.0, 3.0].map(|center| {
            let offset = (nanometers - 400.0) / 50.0 - center;
            (0.02 + 0.3 / (1.0 + offset * offset / 8.0)).to_string()
        });
        format!("{},{}\n", nanometers / 1000.0, values.join(","))
    };
    let header = "Wavelength,ice,\"<b>sand</b>, dry\",moss,rust\n".to_owned();
    sandbox.write_file("library.csv", header + &(0..42).map(format_row).collect::<String>());
}

#[test]
fn a_library_names_the_maps_of_unmix_and_of_transform() {
    let sandbox = TestDirectory::new();
    sandbox.write_scene();
    write_library(&sandbox);
    sandbox.run_nmf("unmix scene.hdr -r 3 --library library.csv -o out");
    let mut names = sandbox.read_matrix("out/endmembers.csv").samples.labels.unwrap();
    names.sort();
    assert_eq!(names, ["<b>sand</b>, dry", "ice", "moss"]);
    let matches = &sandbox.read_summary("out")["matches"];
    assert!((0..3).all(|k| matches[k][0]["angle"].as_f64().unwrap() < 1.0), "{matches}");
    assert_eq!(sandbox.read_text("out/matches.csv").lines().count(), 10);
    let report = sandbox.read_text("out/report.html");
    assert_contains(&report, &["Dominant material", "False color", "color-bar", "&lt;b&gt;sand"]);
    assert!(!report.contains("<b>") && !report.contains("theorem"));

    sandbox.run_nmf("transform out/model.nmf scene.hdr -o second");
    assert_contains(&sandbox.read_text("second/abundances.hdr"), &["moss", "map info"]);
    for name in ["abundances.hdr", "brightness.hdr"] {
        let [first, second] = ["out", "second"]
            .map(|directory| sandbox.read_values(&format!("{directory}/{name}")).remove_row(7));
        assert!((first - second).amax() < 1e-5, "{name}");
    }
    assert_contains(&sandbox.run_nmf("info out/model.nmf"), &["3 endmembers over 15 bands"]);
}

#[test]
fn a_library_of_other_bands_is_rejected_by_name() {
    let sandbox = TestDirectory::new();
    sandbox.write_scene();
    sandbox.write_file("library.csv", "name,3000,3100,3200\nice,1,2,3\nmoss,3,1,1\n");
    let outcome = sandbox.try_run_nmf("unmix scene.hdr --library library.csv -o out");
    outcome.assert_fails(1, &["library.csv", "that the library covers is 0"]);
}

#[test]
fn abundances_are_fractions_unless_the_sum_is_free() {
    let sandbox = TestDirectory::new();
    let get_value = |pixel: usize, band: usize| {
        let (fraction, shade) = ((pixel % 11) as f32 / 10.0, [1.0, 0.5][pixel % 7 / 6]);
        shade * (1.0 + fraction * band as f32 + (1.0 - fraction) * (band % 3) as f32)
    };
    sandbox.write_array("x.npy", &[9, 11, 8], |index| get_value(index / 8, index % 8));
    for (flag, expected) in [("", 1.0), ("--free-sum", 0.5)] {
        sandbox.run_nmf(&format!("unmix x.npy -r 2 {flag} -o out --force"));
        let [abundances, brightness] =
            ["out/abundances.hdr", "out/brightness.hdr"].map(|name| sandbox.read_values(name));
        assert!((abundances.row(6).sum() - expected).abs() < 0.06, "{flag}: {abundances}");
        assert!((brightness[6] - 0.5).abs() < 0.06, "{flag}: {brightness}");
    }
}

#[test]
fn an_array_with_bands_first_is_rejected() {
    let sandbox = TestDirectory::new();
    sandbox.write_array("x.npy", &[20, 30, 40], |index| {
        let (band, pixel) = (index / 1200, index % 1200);
        let fraction = (pixel * pixel % 101) as f32 / 100.0;
        1.0 + fraction * band as f32 + (1.0 - fraction) * (band % 3) as f32
    });
    sandbox.try_run_nmf("unmix x.npy -o out").assert_fails(1, &["x.npy", "an axis of length 20"]);
}
