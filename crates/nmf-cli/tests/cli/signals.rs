//! Runs that overlap, are interrupted or are killed.

use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};

use crate::{NMF, TestDirectory, assert_contains};

/// Starts a fit that never ends, and returns once it has read its input.
fn start_non_terminating_fit(sandbox: &TestDirectory, shell_setup: &str) -> Child {
    start_fit_with(sandbox, shell_setup, "")
}

fn start_fit_with(sandbox: &TestDirectory, shell_setup: &str, flags: &str) -> Child {
    sandbox.write_array("x.npy", &[60, 40], |index| (index * index % 1009) as f32);
    let arguments = "fit x.npy -r 8 --tol 0 --max-iter 1000000000 -o out --force";
    let mut command = sandbox.create_command("sh");
    command.args(["-c", &format!("{shell_setup} exec \"$0\" {arguments} {flags}"), NMF]);
    let mut fit = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    // Both pipes are then closed, so writes fail as they do on a closed terminal.
    BufReader::new(fit.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();
    drop(fit.stderr.take());
    fit
}

fn send_signal(sandbox: &TestDirectory, process: &Child, signal: &str) {
    let status = sandbox.create_command("kill").args([signal, &process.id().to_string()]).status();
    assert!(status.unwrap().success());
}

fn interrupt_fit(sandbox: &TestDirectory, signal: &str) {
    let mut fit = start_non_terminating_fit(sandbox, "");
    send_signal(sandbox, &fit, signal);
    assert_eq!(fit.wait().unwrap().code(), Some(130), "{signal}");
}

#[test]
fn each_signal_keeps_the_partial_result() {
    for signal in ["-INT", "-TERM", "-HUP"] {
        let sandbox = TestDirectory::new();
        interrupt_fit(&sandbox, signal);
        let summary = sandbox.read_summary("out");
        assert_eq!(summary["stop"], "interrupted");
        assert!(summary["relative_error"].as_f64().unwrap() < 1.0);
        assert_eq!(sandbox.read_matrix("out/W.npy").shape(), [60, 8]);
        assert_eq!(sandbox.list_entries("out").len(), 5);
    }
}

#[test]
fn an_interrupted_run_replaces_nothing() {
    let sandbox = TestDirectory::new();
    sandbox.run_nmf("fit x.csv -r 2 -o out");
    sandbox.write_file("out/interrupted/notes.txt", "mine");
    let (summary, coefficients) = (sandbox.read_summary("out"), sandbox.read_text("out/W.csv"));
    interrupt_fit(&sandbox, "-INT");
    assert_eq!(
        (sandbox.read_summary("out"), sandbox.read_text("out/W.csv")),
        (summary, coefficients)
    );
    assert_eq!(sandbox.list_entries("out/interrupted"), ["notes.txt"]);
    assert_eq!(sandbox.read_summary("out/interrupted-2")["stop"], "interrupted");
}

#[test]
fn the_lock_excludes_other_runs_and_ends_with_a_kill() {
    let sandbox = TestDirectory::new();
    let mut fit = start_non_terminating_fit(&sandbox, "");
    let second = sandbox.try_run_nmf("fit x.csv -r 2 -o out --force");
    let entries = sandbox.list_entries("out");
    let entry_count = entries.iter().filter(|name| !name.contains("checkpoint")).count();
    fit.kill().unwrap();
    fit.wait().unwrap();
    // On a slow machine the fit has run long enough to write one.
    std::fs::remove_file(sandbox.get_path("out/fit.checkpoint")).ok();
    second.assert_fails(1, &["out", "locked"]);
    assert_eq!(entry_count, 2, "the lock file and the staging directory");
    sandbox.run_nmf("fit x.csv -r 2 -o out");
    assert_eq!(
        sandbox.list_entries("out"),
        ["H.csv", "W.csv", "model.nmf", "report.html", "summary.json"]
    );
}

#[test]
fn a_killed_fit_resumes_from_its_checkpoint() {
    for flags in ["", "--memory-limit 1kB"] {
        let sandbox = TestDirectory::new();
        let mut fit = start_fit_with(&sandbox, "", flags);
        while !sandbox.get_path("out/fit.checkpoint").exists() && fit.try_wait().unwrap().is_none()
        {
            std::thread::sleep(std::time::Duration::from_millis(10));
        }
        fit.kill().unwrap();
        fit.wait().unwrap();
        sandbox.write_file("out/.fit.checkpoint.a1B2c3", "as a kill during a write leaves it");
        let checkpoint = std::fs::read(sandbox.get_path("out/fit.checkpoint")).unwrap();

        sandbox
            .try_run_nmf("fit x.npy -r 7 -o out")
            .assert_fails(1, &["not a checkpoint", "--force"]);
        sandbox
            .try_run_nmf("fit x.npy -r 7 -o out --resume --force")
            .assert_fails(1, &["--resume needs"]);
        sandbox.try_run_nmf("fit x.npy -o out --resume").assert_fails(2, &["--rank"]);
        sandbox
            .try_run_nmf("fit x.npy -r 7 -o other --resume out/fit.checkpoint")
            .assert_fails(1, &["out/fit.checkpoint is not a checkpoint"]);
        assert!(!sandbox.get_path("other").exists());

        // One iteration reaches the converged loss only from the checkpoint.
        let command = format!("fit x.npy -r 8 --max-iter 1 {flags}");
        sandbox.run_nmf(&format!("{command} -o copy --resume out/fit.checkpoint"));
        assert_eq!(std::fs::read(sandbox.get_path("out/fit.checkpoint")).unwrap(), checkpoint);
        assert_contains(
            &sandbox.run_nmf(&format!("{command} -o out --resume")),
            &["continued from a checkpoint"],
        );
        let output = sandbox.run_nmf(&format!("{command} -o fresh --resume"));
        assert_contains(&output, &["no checkpoint to resume"]);
        sandbox.run_nmf("fit x.npy -r 8 -o undisturbed");
        let [resumed, copy, fresh, undisturbed] =
            ["out", "copy", "fresh", "undisturbed"].map(|name| {
                assert_eq!(sandbox.list_entries(name).len(), 5, "{name}");
                sandbox.read_summary(name)["objective"].as_f64().unwrap()
            });
        assert!(resumed == copy && resumed < 1.001 * undisturbed, "{resumed} {undisturbed}");
        assert!(fresh > 1.01 * undisturbed);
    }
}

#[test]
fn an_interrupted_fit_resumes_from_its_result() {
    let sandbox = TestDirectory::new();
    interrupt_fit(&sandbox, "-TERM");
    let interrupted = sandbox.read_summary("out")["objective"].as_f64().unwrap();
    sandbox.try_run_nmf("fit x.npy -r 8 -o out").assert_fails(1, &["not empty"]);
    sandbox.run_nmf("fit x.npy -o out --resume --start random");
    let summary = sandbox.read_summary("out");
    assert_eq!((&summary["stop"], &summary["rank"]), (&"converged".into(), &8.into()));
    assert!(summary["objective"].as_f64().unwrap() <= 1.001 * interrupted);
    sandbox.try_run_nmf("fit x.npy -r 8 -o out --resume").assert_fails(1, &["not empty"]);
}

#[cfg(target_os = "linux")]
#[test]
fn sighup_stays_ignored_under_nohup() {
    let sandbox = TestDirectory::new();
    let mut fit = start_non_terminating_fit(&sandbox, "trap '' HUP;");
    let status = std::fs::read_to_string(format!("/proc/{}/status", fit.id())).unwrap();
    fit.kill().unwrap();
    fit.wait().unwrap();
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:")).unwrap();
    assert_eq!(u64::from_str_radix(mask.trim(), 16).unwrap() & 1, 1);
}
