use crate::{TestDirectory, assert_contains};

#[test]
fn rank_finds_the_rank_and_gives_the_curve() {
    let sandbox = TestDirectory::new();
    let part = |k: usize, index: usize| ((index + 3) * (index + 7 * k) * (k + 2) % 17) as f32;
    let noise = |index: usize| (index * index * index % 10_007) as f32 / 250.0 - 20.0;
    sandbox.write_array("x.npy", &[60, 30], |index| {
        (0..3).map(|k| part(k, index / 30) * part(k + 3, index % 30)).sum::<f32>() + noise(index)
    });
    sandbox.run_nmf("rank x.npy --ranks 1..6 -o out");
    assert_eq!(sandbox.read_summary("out")["rank"], 3);
    assert_eq!(sandbox.read_matrix("out/ranks.csv").shape()[0], 6);
}

#[test]
fn anchors_are_rows_counted_from_zero() {
    let sandbox = TestDirectory::new();
    sandbox.write_file("x.csv", ",a,b,c\nmix,1,1,1\nleft,2,0,1\nalso,1.5,0.5,1\nright,0,2,1\n");
    for method in ["preconditioned", "spa"] {
        assert_contains(
            &sandbox.run_nmf(&format!("anchors x.csv -r 2 --method {method} -o {method}")),
            &["left", "right"],
        );
        let mut anchors: Vec<usize> =
            serde_json::from_value(sandbox.read_summary(method)["anchors"].clone()).unwrap();
        anchors.sort();
        assert_eq!(anchors, [1, 3]);
    }
    sandbox.try_run_nmf("anchors x.csv -r 3 -o out").assert_fails(1, &["only 2"]);
}

#[test]
fn unmix_keeps_wavelengths_no_data_and_georeferencing() {
    let sandbox = TestDirectory::new();
    sandbox.write_scene();
    sandbox.run_nmf("unmix scene.hdr -r 3 -o out");
    let endmembers = sandbox.read_matrix("out/endmembers.csv");
    assert_eq!(endmembers.features.coordinates().unwrap()[..4], [400.0, 450.0, 500.0, 550.0]);
    let (spectra, abundances) =
        (sandbox.read_values("out/endmembers.csv"), sandbox.read_values("out/abundances.hdr"));
    assert!(spectra.column(3).iter().all(|value| value.is_nan()));
    assert!(abundances.row(7).iter().all(|value| value.is_nan()) && abundances.shape() == (120, 3));
    let error =
        (abundances * spectra.remove_column(3) - sandbox.read_values("scene.hdr")).remove_row(7);
    assert!(error.amax() < 0.005, "{}", error.amax());
    for name in ["out/abundances.hdr", "out/residual.hdr"] {
        assert_contains(
            &sandbox.read_text(name),
            &["map info = {UTM, 1, 1, 500.5, 700.5}", "lines = 12", "-9999"],
        );
    }
}

#[test]
fn restore_undoes_corrupt_under_the_same_names() {
    let sandbox = TestDirectory::new();
    sandbox.write_images();
    sandbox.run_nmf("corrupt faces --salt-and-pepper 20% -o noisy");
    assert_eq!(sandbox.read_values("noisy/damaged.npy").sum(), 12.0 * 64.0);
    let error =
        |directory: &str| (sandbox.read_values(directory) - sandbox.read_values("faces")).norm();
    for (flags, directory) in [
        ("--clusters 2", "blind"),
        ("--mask noisy/damaged.npy", "masked"),
        ("--method wnmf -r 3", "paper"),
    ] {
        sandbox.run_nmf(&format!("restore noisy/corrupted {flags} -o {directory}"));
        assert!(
            error(&format!("{directory}/restored")) < 0.1 * error("noisy/corrupted"),
            "{flags}"
        );
    }
    let damage = &sandbox.read_summary("blind")["damage"];
    assert_eq!(damage[0]["kind"], "salt_and_pepper");
    assert!((damage[0]["rate"].as_f64().unwrap() - 0.2).abs() < 0.02, "{damage}");
    assert_eq!(sandbox.read_matrix("blind/restored").samples, sandbox.read_matrix("faces").samples);
    assert_eq!(sandbox.read_matrix("blind/clusters.csv").shape(), [12, 1]);
}

#[test]
fn restore_leaves_clean_images_with_true_black_as_they_are() {
    let sandbox = TestDirectory::new();
    sandbox.write_array("stack.npy", &[6, 16, 16], |index| {
        if index % 16 < 5 { 0.0 } else { (index % 16 * (1 + index / 256)) as f32 }
    });
    sandbox.run_nmf("restore stack.npy -o out");
    assert_eq!(sandbox.read_values("out/restored/stack.npy"), sandbox.read_values("stack.npy"));
}

#[test]
fn restore_repairs_a_two_level_image_only_when_forced() {
    let sandbox = TestDirectory::new();
    sandbox.write_array("specks.npy", &[1, 64, 64], |index| f32::from(index % 37 == 0));
    assert_contains(
        &sandbox.run_nmf("restore specks.npy -o kept"),
        &["found: none", "--force-repair"],
    );
    assert_eq!(sandbox.read_summary("kept")["suspected_damage"][0]["kind"], "salt_and_pepper");
    assert_contains(
        &sandbox.run_nmf("restore specks.npy --force-repair -o forced"),
        &["found: salt and pepper"],
    );
    assert!(sandbox.read_values("forced/restored/specks.npy").max() < 0.5);
}

#[test]
fn topics_separates_two_subjects_in_plain_text() {
    let sandbox = TestDirectory::new();
    sandbox.write_documents();
    assert_contains(&sandbox.run_nmf("topics news.txt -r 2 -o out"), &["harbour", "loan"]);
    let fractions = sandbox.read_values("out/document_topics.csv");
    let top: Vec<_> = fractions.row_iter().map(|row| row[0] > row[1]).collect();
    assert!(top.len() == 40 && top.windows(2).all(|pair| pair[0] != pair[1]));
}
