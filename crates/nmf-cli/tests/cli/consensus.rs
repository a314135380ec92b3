//! `consensus`, `programs`, `signatures` and `assign`, on the simulated counts in `datasets`.

use crate::{TestDirectory, assert_contains, get_repository_root};

impl TestDirectory {
    /// `catalog.csv` and `signatures.csv`, whose rows are channels, and `cells.csv`.
    pub(crate) fn write_counts(&self) {
        for name in ["catalog.csv", "signatures.csv", "cells.csv"] {
            self.write_file(
                name,
                std::fs::read(get_repository_root().join("datasets").join(name)).unwrap(),
            );
        }
    }

    /// A copy of a table of channels with its rows reversed, and each label split over two columns.
    fn write_respelled(&self, source: &str, name: &str) {
        let text = self.read_text(source);
        let (header, rows) = text.split_once('\n').unwrap();
        let respell = |row: &str| {
            format!("{},{}{}{}{}\n", &row[2..5], &row[..1], &row[2..3], &row[6..7], &row[7..])
        };
        self.write_file(
            name,
            format!(
                "Mutation type,Trinucleotide{header}\n{}",
                rows.lines().rev().map(respell).collect::<String>()
            ),
        );
    }
}

fn create_sandbox() -> TestDirectory {
    let sandbox = TestDirectory::new();
    sandbox.write_counts();
    sandbox
}

#[test]
fn signatures_are_matched_to_a_reference_in_another_spelling() {
    let sandbox = create_sandbox();
    sandbox.write_respelled("signatures.csv", "known.csv");
    let output = sandbox
        .run_nmf("signatures catalog.csv --ranks 3..5 --replicates 6 --reference known.csv -o out");
    assert_contains(&output, &["Rank 4 is the highest stable rank"]);
    assert_contains(
        &sandbox.read_text("out/matches.csv"),
        &["SimA,0.99", "SimB,0.99", "SimC,0.99", "SimD,0.99"],
    );
    assert!(
        sandbox
            .read_values("out/signatures.csv")
            .column_sum()
            .iter()
            .all(|sum| (sum - 1.0).abs() < 1e-9)
    );
    assert_eq!(sandbox.read_summary("out")["rank_scores"].as_array().unwrap().len(), 3);
    assert!(!sandbox.get_path("out/replicates.checkpoint").exists());

    sandbox.write_respelled("catalog.csv", "other.csv");
    sandbox.run_nmf("transform out/model.nmf other.csv -o new");
    assert_eq!(sandbox.read_text("new/W.csv"), sandbox.read_text("out/exposures.csv"));
}

#[test]
fn assigned_exposures_are_named_sparse_and_complete() {
    let sandbox = create_sandbox();
    sandbox.run_nmf("assign catalog.csv --reference signatures.csv -o out");
    let exposures = sandbox.read_values("out/exposures.csv");
    assert!(
        sandbox
            .read_text("out/exposures.csv")
            .starts_with(",SimA,SimB,SimC,SimD,SimE,SimF\ngenome_1,")
    );
    assert_eq!(exposures.columns(4, 2).sum(), 0.0);
    assert!(
        (exposures.column_sum() - sandbox.read_values("catalog.csv").row_sum().transpose()).amax()
            < 1e-6
    );

    let reference = sandbox.read_text("signatures.csv");
    let kept = reference.lines().filter(|line| !line.starts_with("G[C>T]A"));
    sandbox.write_file("short.csv", kept.collect::<Vec<_>>().join("\n"));
    sandbox
        .try_run_nmf("assign catalog.csv --reference short.csv -o short")
        .assert_fails(1, &["short.csv", "missing", "G[C>T]A"]);
}

#[test]
fn fixed_components_set_the_rank_and_keep_their_names() {
    let sandbox = create_sandbox();
    sandbox.run_nmf("fit catalog.csv --transpose --fixed signatures.csv --loss kl -o out");
    assert_eq!(sandbox.read_summary("out")["rank"], 6);
    assert_eq!(sandbox.read_summary("out")["component_names"][5], "SimF");
    // Only the labels show that a square file has its components in columns.
    sandbox.write_file("square.csv", ",p,q,r,s\nb,1,0,0,0\na,2,1,0,0\nd,0,0,1,0\nc,0,0,0,1\n");
    sandbox.run_nmf("fit x.csv --fixed square.csv -o square");
    assert!(sandbox.read_text("square/H.csv").starts_with(",a,b,c,d\np,2.0,1.0,0.0,0.0\n"));
}

#[test]
fn the_l1_norm_makes_components_sum_to_one() {
    let sandbox = TestDirectory::new();
    for command in ["fit", "consensus --replicates 3"] {
        sandbox.run_nmf(&format!("{command} x.csv -r 2 --component-norm l1 -o out --force"));
        let (w, h) = (sandbox.read_values("out/W.csv"), sandbox.read_values("out/H.csv"));
        assert!(h.column_sum().iter().all(|sum| (sum - 1.0).abs() < 1e-9));
        assert!((w * h - sandbox.read_values("x.csv")).amax() < 1e-2);
    }
    sandbox
        .try_run_nmf("fit x.csv -r 2 --component-norm l1 --sum-to-one -o other")
        .assert_fails(2, &["component_norm"]);
}

#[test]
fn programs_have_a_row_for_each_gene_and_apply_to_new_cells() {
    let sandbox = create_sandbox();
    sandbox.run_nmf("programs cells.csv --ranks 3..6 --replicates 6 --genes 100 -o out");
    assert_eq!(sandbox.read_matrix("out/usages.csv").shape(), [300, 4]);
    for name in ["out/programs.csv", "out/gene_scores.csv"] {
        assert_eq!(
            sandbox.read_matrix(name).samples.labels,
            sandbox.read_matrix("cells.csv").features.labels
        );
    }
    let top_genes = sandbox.read_text("out/top_genes.csv");
    let mut types: Vec<_> =
        top_genes.lines().nth(1).unwrap().split(',').map(|gene| &gene[..1]).collect();
    types.sort_unstable();
    assert_eq!(types, ["A", "B", "C", "D"]);

    sandbox.write_file("new.csv", sandbox.read_text("cells.csv").replacen(",A1,", ",other,", 1));
    assert_contains(
        &sandbox.run_nmf("transform out/model.nmf new.csv -o new"),
        &["lack 1 of the model's 100 genes"],
    );
    assert!(
        (sandbox.read_values("new/usages.csv") - sandbox.read_values("out/usages.csv"))
            .abs()
            .mean()
            < 0.01
    );
    assert_contains(&sandbox.run_nmf("info out/model.nmf"), &["4 gene programs"]);
}

#[test]
fn rank_reports_that_least_squares_scales_counts() {
    let sandbox = TestDirectory::new();
    sandbox.write_array("counts.npy", &[40, 30], |index| {
        ((index * index % 23).saturating_sub(15) * (1 + index / 30 % 8)) as f32
    });
    assert_contains(&sandbox.run_nmf("rank counts.npy --ranks 1..2 -o out"), &["scaled"]);
    assert!(!sandbox.run_nmf("rank counts.npy --ranks 1..2 --loss kl -o kl").contains("scaled"));
}

#[cfg(unix)]
#[test]
fn a_killed_run_resumes_to_the_same_result() {
    let sandbox = create_sandbox();
    let command = |count: usize, directory: &str| {
        format!("consensus cells.csv -r 4 --replicates {count} -o {directory}")
    };
    let mut process = sandbox.create_command(crate::NMF);
    let mut process = process.args(command(20_000, "out").split(' ')).arg("-q").spawn().unwrap();
    let get_size =
        || sandbox.get_path("out/replicates.checkpoint").metadata().map_or(0, |file| file.len());
    while get_size() < 50_000 && process.try_wait().unwrap().is_none() {
        std::thread::sleep(std::time::Duration::from_millis(2));
    }
    process.kill().unwrap();
    process.wait().unwrap();

    sandbox
        .try_run_nmf(&(command(30, "out") + " --seed 1"))
        .assert_fails(1, &["not a checkpoint of these data", "--force"]);
    assert_contains(
        &sandbox.run_nmf(&(command(30, "copy") + " --resume out/replicates.checkpoint")),
        &["read from the checkpoint"],
    );
    assert_contains(&sandbox.run_nmf(&command(30, "out")), &["read from the checkpoint"]);
    sandbox.run_nmf(&command(30, "undisturbed"));
    assert_eq!(sandbox.list_entries("out"), sandbox.list_entries("undisturbed"));
    for name in ["W.csv", "H.csv", "labels.csv", "ranks.csv", "stability.csv"] {
        assert_eq!(
            sandbox.read_text(&format!("out/{name}")),
            sandbox.read_text(&format!("undisturbed/{name}"))
        );
    }
}
