use nmf_io::Axis;

use crate::{TestDirectory, assert_contains};

fn get_labels(axis: &Axis) -> &[String] {
    axis.labels.as_deref().unwrap()
}

#[test]
fn factors_reconstruct_the_table_and_keep_its_labels() {
    let sandbox = TestDirectory::new();
    let output = sandbox.run_nmf("fit x.csv -r 2 -o out");
    assert!(output.starts_with("x.csv: 12 samples × 4 features"), "{output}");
    let x = sandbox.read_values("x.csv");
    let error = (sandbox.read_values("out/W.csv") * sandbox.read_values("out/H.csv") - &x).norm()
        / x.norm();
    let summary = sandbox.read_summary("out");
    assert!(error < 1e-3, "{error}");
    assert!((summary["relative_error"].as_f64().unwrap() - error).abs() < 1e-6);
    assert_eq!(
        (&summary["rank"], &summary["stop"], &summary["seed"]),
        (&2.into(), &"converged".into(), &0.into())
    );
    assert_eq!(get_labels(&sandbox.read_matrix("out/W.csv").samples)[7], "007");
    assert_eq!(get_labels(&sandbox.read_matrix("out/H.csv").features), ["a", "b", "c", "d"]);
}

#[test]
fn unlabeled_input_gives_npy_in_its_own_precision_at_any_thread_count() {
    let sandbox = TestDirectory::new();
    sandbox.write_array("x.npy", &[2100, 400], |index| (index * index % 101) as f32);
    sandbox.run_nmf("fit x.npy -r 3 --max-iter 5 --threads 1 -o one");
    sandbox.run_nmf("fit x.npy -r 3 --max-iter 5 --threads 3 -o two");
    assert_eq!(sandbox.read_matrix("one/H.npy").dtype(), nmf_io::Dtype::F32);
    assert_eq!(sandbox.read_values("one/W.npy"), sandbox.read_values("two/W.npy"));
    assert_eq!(sandbox.read_summary("one")["stop"], "max_iter");
}

#[test]
fn a_missing_cell_is_predicted_under_every_loss() {
    let sandbox = TestDirectory::new();
    sandbox.write_file("missing.csv", "1,2\n2,\n3,6\n");
    for loss in ["frobenius", "kl", "l1", "huber", "hypersurface", "cauchy", "truncated-cauchy"] {
        sandbox.run_nmf(&format!("fit missing.csv -r 1 --loss {loss} -o {loss}"));
        let product = sandbox.read_values(&format!("{loss}/W.npy"))
            * sandbox.read_values(&format!("{loss}/H.npy"));
        assert!((product[(1, 1)] - 4.0).abs() < 0.05, "{loss}: {product}");
    }
}

#[test]
fn transform_matches_features_by_name() {
    let sandbox = TestDirectory::new();
    sandbox.run_nmf("fit x.csv -r 2 -o fit");
    let reversed = |line: &str| line.rsplit(',').collect::<Vec<_>>().join(",") + "\n";
    sandbox.write_file(
        "new.csv",
        sandbox
            .read_text("x.csv")
            .replace("\n0", "\ns")
            .replacen(',', "id,", 1)
            .lines()
            .map(reversed)
            .collect::<String>(),
    );
    sandbox.run_nmf("transform fit/model.nmf new.csv -o new");
    assert!((sandbox.read_values("new/W.csv") - sandbox.read_values("fit/W.csv")).norm() < 1e-6);

    sandbox.write_file("short.csv", "a,c\n1,2\n");
    sandbox
        .try_run_nmf("transform fit/model.nmf short.csv -o short")
        .assert_fails(1, &["short.csv", "\"b\", \"d\""]);
    sandbox.try_run_nmf("transform x.csv x.csv -o wrong").assert_fails(1, &["x.csv", "model"]);
}

#[test]
fn fixed_components_are_matched_by_name_and_returned_unchanged() {
    let sandbox = TestDirectory::new();
    sandbox.write_file("known.csv", ",d,c,b,a\nquartz,4,0,1,2\n");
    sandbox.run_nmf("fit x.csv -r 2 --fixed known.csv -o out");
    assert!(
        sandbox.read_text("out/H.csv").starts_with(",a,b,c,d\nquartz,2.0,1.0,0.0,4.0\n"),
        "{}",
        sandbox.read_text("out/H.csv")
    );
}

#[test]
fn weights_are_matched_by_name_on_both_axes() {
    let sandbox = TestDirectory::new();
    sandbox.write_file("outlier.csv", ",a,b\np,1,2\nq,2,1000\nr,3,6\n");
    sandbox.write_file("weights.csv", ",b,a\nq,0,1\nr,1,1\np,1,1\n");
    sandbox.run_nmf("fit outlier.csv -r 1 --weights weights.csv -o out");
    assert!(
        ((sandbox.read_values("out/W.csv") * sandbox.read_values("out/H.csv"))[(1, 1)] - 4.0).abs()
            < 0.01
    );

    sandbox.write_file("small.csv", "1,1\n1,1\n");
    let outcome = sandbox.try_run_nmf("fit outlier.csv -r 1 --weights small.csv -o other");
    outcome.assert_fails(1, &["small.csv", "3 samples × 2 features", "2 samples × 2 features"]);
}

#[test]
fn labels_are_escaped_in_the_csv_and_in_the_report() {
    let sandbox = TestDirectory::new();
    sandbox.write_file("x.csv", ",=1+1,<b>\n@cmd,1,2\n<script>,2,5\n");
    sandbox.run_nmf("fit x.csv -r 1 -o out");
    assert_contains(&sandbox.read_text("out/H.csv"), &["'=1+1"]);
    assert_contains(&sandbox.read_text("out/W.csv"), &["'@cmd"]);
    let report = sandbox.read_text("out/report.html");
    assert!(report.contains("&lt;b&gt;") && !report.contains("<b>") && !report.contains("<script"));
}

#[test]
fn the_report_of_a_wide_fit_stays_small() {
    let sandbox = TestDirectory::new();
    sandbox.write_array("x.npy", &[40, 90_000], |index| (index.wrapping_mul(index) % 251) as f32);
    for (shape, directory) in [("", "lines"), ("--shape 300x300", "images")] {
        sandbox.run_nmf(&format!("fit x.npy -r 30 --max-iter 1 {shape} -o {directory}"));
        assert!(sandbox.read_text(&format!("{directory}/report.html")).len() < 5_000_000);
    }
}

#[test]
fn a_model_keeps_its_settings_through_resume_transform_and_info() {
    let sandbox = TestDirectory::new();
    let stored =
        (0..40 * 12).map(|index| (index / 12, index % 12)).filter(|(i, j)| (i * 7 + j * j) % 5 < 3);
    let lines: Vec<String> =
        stored.map(|(i, j)| format!("{} {} {}\n", i + 1, j + 1, (i % 7 + 1) * (j + 2))).collect();
    let header = format!("%%MatrixMarket matrix coordinate real general\n40 12 {}\n", lines.len());
    sandbox.write_file("x.mtx", header + &lines.concat());
    sandbox.run_nmf("fit x.mtx -r 1 --absent unknown --l1-w 0.002 --l2-w 0.001 --seed 5 -o first");
    sandbox.run_nmf("fit x.mtx --resume first/model.nmf --l2-w 0.003 -o second");
    sandbox.run_nmf("transform second/model.nmf x.mtx -o third");
    for directory in ["second", "third"] {
        let summary = sandbox.read_summary(directory);
        let settings = &summary["settings"];
        assert_eq!(settings["absent"], "unknown");
        assert_eq!(
            settings["constraints"]["coefficients"],
            serde_json::json!({"l1": 0.002, "l2": 0.003})
        );
        assert!(summary["relative_error"].as_f64().unwrap() < 0.05, "{summary}");
    }
    let info = sandbox.run_nmf("info first/model.nmf");
    assert_contains(&info, &["absent: unknown", "coefficients.l1: 0.002", "seed: 5"]);
}
