use crate::{TestDirectory, assert_contains};

const COMMANDS: [&str; 9] =
    ["fit", "transform", "rank", "anchors", "unmix", "restore", "topics", "corrupt", "info"];

#[test]
fn every_command_has_an_example_and_a_completion() {
    let sandbox = TestDirectory::new();
    for command in COMMANDS {
        assert_contains(
            &sandbox.run_nmf(&format!("{command} --help")),
            &["Example", &format!("  nmf {command} ")],
        );
    }
    assert_contains(&sandbox.run_nmf("completions bash"), &COMMANDS);
}

#[test]
fn bad_usage_exits_with_2() {
    let sandbox = TestDirectory::new();
    for (arguments, phrase) in [
        ("fit x.csv -o out", "--rank"),
        ("fit x.csv -r 0 -o out", "'0'"),
        ("fit x.csv -r 2 --loss l3 -o out", "truncated-cauchy"),
        ("fit x.csv -r 2 --tol=-1 -o out", "not negative"),
        ("rank x.csv --ranks 5..2 -o out", "5..2"),
        ("corrupt faces --salt-and-pepper 25 -o out", "25%"),
    ] {
        sandbox.try_run_nmf(arguments).assert_fails(2, &[phrase]);
    }
}

#[test]
fn bad_data_exit_with_1_and_name_the_file_and_position() {
    let sandbox = TestDirectory::new();
    sandbox.write_file("negative.csv", "1,-0.01\n2,0.01\n");
    sandbox.write_array(
        "infinite.npy",
        &[2, 2],
        |index| if index == 2 { f32::INFINITY } else { 1.0 },
    );
    sandbox.write_file(
        "wide.mtx",
        "%%MatrixMarket matrix coordinate real general\n2 2000000000 1\n1 1 1\n",
    );
    for (arguments, phrases) in [
        ("absent.csv -r 1", &["absent.csv"][..]),
        ("negative.csv -r 1 --loss kl", &["negative.csv", "sample 0, feature 1"]),
        ("infinite.npy -r 1", &["infinite.npy", "sample 1, feature 0"]),
        ("wide.mtx -r 10000", &["wide.mtx", "TB of memory"]),
    ] {
        sandbox.try_run_nmf(&format!("fit {arguments} -o out")).assert_fails(1, phrases);
        assert!(!sandbox.get_path("out").exists());
    }
}

#[test]
fn quiet_prints_nothing_and_the_summary_keeps_the_input_notes() {
    let sandbox = TestDirectory::new();
    assert_eq!(sandbox.run_nmf("fit x.csv -r 2 -o out --quiet"), "");
    assert_contains(&sandbox.read_summary("out")["notes"].to_string(), &["Line 1 is a header"]);
}

#[test]
fn info_describes_files_and_models() {
    let sandbox = TestDirectory::new();
    assert_contains(
        &sandbox.run_nmf("info x.csv"),
        &["12 samples × 4 features", "Line 1 is a header", "000, 001"],
    );
    assert_contains(&sandbox.run_nmf("info x.csv --transpose"), &["4 samples × 12 features"]);
    sandbox.run_nmf("fit x.csv -r 2 --loss kl -o out");
    assert_contains(&sandbox.run_nmf("info out/model.nmf"), &["rank 2", "kl", "a, b, c, d"]);
}
