use crate::{NMF, Outcome, TestDirectory, assert_contains};

#[test]
fn a_non_empty_directory_is_unchanged_without_force() {
    let sandbox = TestDirectory::new();
    sandbox.write_file("out/W.csv", "mine");
    sandbox.try_run_nmf("fit x.csv -r 2 -o out").assert_fails(1, &["out", "--force"]);
    sandbox.try_run_nmf("fit x.csv -r 2 -o out/W.csv --force").assert_fails(1, &["is a file"]);
    assert_eq!(
        (sandbox.list_entries("out"), sandbox.read_text("out/W.csv")),
        (vec!["W.csv".into()], "mine".into())
    );
}

#[test]
fn an_empty_directory_and_a_nested_new_one_are_used() {
    let sandbox = TestDirectory::new();
    std::fs::create_dir(sandbox.get_path("empty")).unwrap();
    for directory in ["empty", "a/b/c/"] {
        sandbox.run_nmf(&format!("fit x.csv -r 2 -o {directory}"));
        assert_eq!(
            sandbox.list_entries(directory),
            ["H.csv", "W.csv", "model.nmf", "report.html", "summary.json"]
        );
    }
    assert_eq!(sandbox.list_entries(""), ["a", "empty", "x.csv"]);
}

#[test]
fn force_replaces_the_earlier_result_and_nothing_else() {
    let sandbox = TestDirectory::new();
    sandbox.run_nmf("fit x.csv -r 2 -o out");
    sandbox.write_file("out/thesis.tex", "mine");
    sandbox.run_nmf("fit x.csv -r 1 -o out --force --format npy");
    assert_eq!(
        sandbox.list_entries("out"),
        ["H.npy", "W.npy", "model.nmf", "report.html", "summary.json", "thesis.tex"]
    );
    sandbox.run_nmf("transform out/model.nmf x.csv -o out --force");
    assert!(sandbox.get_path("out/model.nmf").exists() && sandbox.get_path("out/H.npy").exists());
}

#[test]
fn force_never_replaces_an_input() {
    let sandbox = TestDirectory::new();
    let original = sandbox.read_text("x.csv");
    sandbox.write_file("out/W.csv", &original);
    sandbox
        .try_run_nmf("fit out/W.csv -r 2 -o out --force")
        .assert_fails(1, &["W.csv is an input"]);
    assert_eq!(sandbox.read_text("out/W.csv"), original);
    assert_eq!(sandbox.read_summary("out/unsaved")["rank"], 2);
}

#[test]
fn a_failed_run_leaves_the_previous_result_intact() {
    let sandbox = TestDirectory::new();
    sandbox.run_nmf("fit x.csv -r 2 -o out");
    let before = (sandbox.list_entries("out"), sandbox.read_summary("out"));
    sandbox.write_file("bad.csv", "1,2\n3\n4,5\n");
    sandbox.try_run_nmf("fit bad.csv -r 1 -o out --force").assert_fails(1, &["bad.csv", "line 2"]);
    assert_eq!((sandbox.list_entries("out"), sandbox.read_summary("out")), before);
}

/// A limit on file size fails a write part way through, as a full disk does.
#[cfg(unix)]
#[test]
fn a_full_disk_leaves_no_partial_output() {
    let sandbox = TestDirectory::new();
    let script = "trap '' XFSZ; ulimit -f 4; exec \"$0\" fit x.csv -r 2 -o out";
    Outcome::from_command(sandbox.create_command("sh").args(["-c", script, NMF]))
        .assert_fails(1, &["out/", "nothing was written"]);
    assert_eq!(sandbox.list_entries(""), ["x.csv"]);
}

#[test]
fn output_inside_the_input_directory_is_not_read() {
    let sandbox = TestDirectory::new();
    sandbox.write_images();
    sandbox.write_file("faces/s0/summary.json", r#"{"job": "export", "files": ["0.pgm"]}"#);
    sandbox.run_nmf("corrupt faces --block 2 -o faces/first");
    for directory in ["faces/first", "faces/second", "faces", "faces", "other"] {
        let printed = sandbox.run_nmf(&format!("corrupt faces --block 2 -o {directory} --force"));
        assert_contains(&printed, &["Read 12 ", "Skipped the output of nmf: "]);
    }
    assert_contains(&sandbox.run_nmf("info other"), &["Read 12 "]);
}
