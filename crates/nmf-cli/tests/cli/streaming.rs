//! Input that does not fit in `--memory-limit`.

use std::fmt::Write;

use crate::{NMF, Outcome, TestDirectory, assert_contains};

const CELL_COUNT: usize = 400;
const GENE_COUNT: usize = 60;

/// Counts of three cell types, with noise.
fn get_count(cell: usize, gene: usize) -> usize {
    let noise = (cell * cell * 31 + gene * gene * 17 + cell * gene) % 101 % 3;
    noise + usize::from(gene % 3 == cell % 3) * (2 + gene % 7 + cell % 4)
}

impl TestDirectory {
    /// A 10x directory with the genes in the order of `genes`.
    fn write_tenx(&self, name: &str, genes: &[usize]) {
        let (mut lines, mut count) = (String::new(), 0);
        for (row, &gene) in genes.iter().enumerate() {
            for cell in (0..CELL_COUNT).filter(|&cell| get_count(cell, gene) > 0) {
                writeln!(lines, "{} {} {}", row + 1, cell + 1, get_count(cell, gene)).unwrap();
                count += 1;
            }
        }
        let banner = "%%MatrixMarket matrix coordinate integer general";
        let matrix = format!("{banner}\n{} {CELL_COUNT} {count}\n{lines}", genes.len());
        self.write_file(&format!("{name}/matrix.mtx"), matrix);
        let features: String = genes.iter().map(|gene| format!("id\tgene{gene}\n")).collect();
        self.write_file(&format!("{name}/features.tsv"), features);
        let barcodes: String = (0..CELL_COUNT).map(|cell| format!("cell{cell}\n")).collect();
        self.write_file(&format!("{name}/barcodes.tsv"), barcodes);
    }

    /// Runs a command into `whole` and, under a limit, into `streamed`.
    #[track_caller]
    fn assert_streaming_matches(&self, arguments: &str, results: &[&str]) {
        self.run_nmf(&format!("{arguments} -o whole --force"));
        let output = self.run_nmf(&format!("{arguments} -o streamed --force --memory-limit 50kB"));
        assert_contains(&output, &["Streaming in blocks"]);
        assert!(self.read_summary("whole").get("streaming").is_none());
        assert!(self.read_summary("streamed")["streaming"]["blocks"].as_u64().unwrap() > 1);
        assert_eq!(self.list_entries("streamed"), self.list_entries("whole"));
        for name in results {
            let [whole, streamed] = ["whole", "streamed"].map(|run| format!("{run}/{name}"));
            assert_eq!(self.read_matrix(&streamed).samples, self.read_matrix(&whole).samples);
            let (whole, streamed) = (self.read_values(&whole), self.read_values(&streamed));
            let difference = (&whole - streamed).norm() / whole.norm();
            assert!(difference < 0.01, "{arguments}: {name} differs by {difference}");
        }
    }
}

fn create_sandbox() -> TestDirectory {
    let sandbox = TestDirectory::new();
    sandbox.write_tenx("cells", &Vec::from_iter(0..GENE_COUNT));
    sandbox.write_array("x.npy", &[CELL_COUNT, GENE_COUNT], |index| {
        get_count(index / GENE_COUNT, index % GENE_COUNT) as f32
    });
    sandbox
}

#[test]
fn a_streamed_fit_matches_the_fit_in_memory() {
    let sandbox = create_sandbox();
    for loss in ["frobenius", "kl"] {
        sandbox.assert_streaming_matches(
            &format!("fit cells -r 3 --loss {loss}"),
            &["W.csv", "H.csv"],
        );
    }
    for flags in ["--transpose", "--shape 20x20", "--loss huber"] {
        sandbox.assert_streaming_matches(&format!("fit x.npy -r 3 {flags}"), &["W.npy", "H.npy"]);
    }
}

#[test]
fn a_streamed_transform_matches_features_by_name() {
    let sandbox = create_sandbox();
    sandbox.write_tenx("reordered", &Vec::from_iter((0..GENE_COUNT + 2).rev()));
    sandbox.run_nmf("fit cells -r 3 -o fit");
    sandbox.assert_streaming_matches("transform fit/model.nmf reordered", &["W.csv"]);
    assert!(
        (sandbox.read_values("streamed/W.csv") - sandbox.read_values("fit/W.csv")).amax() < 1e-6
    );
}

#[test]
fn consensus_and_programs_stream() {
    let sandbox = create_sandbox();
    sandbox.assert_streaming_matches("consensus cells -r 3 --replicates 4", &["W.csv", "H.csv"]);
    let sandbox = create_sandbox();
    let results = ["usages.csv", "programs.csv"];
    sandbox.assert_streaming_matches("programs cells -r 3 --replicates 4 --genes 40", &results);
    std::fs::copy(sandbox.get_path("whole/model.nmf"), sandbox.get_path("model.nmf")).unwrap();
    sandbox.assert_streaming_matches("transform model.nmf cells", &["usages.csv"]);
}

#[test]
fn input_that_cannot_stream_names_the_cause() {
    let sandbox = create_sandbox();
    for (arguments, phrases) in [
        ("fit x.csv -r 2", &["x.csv", "--memory-limit 100 B", "h5ad", "MatrixMarket"][..]),
        ("fit cells -r 2 --weights cells", &["cannot be streamed with --weights"]),
        ("fit cells -r 2 --loss huber --entry-distrust", &["with --entry-distrust"]),
    ] {
        sandbox
            .try_run_nmf(&format!("{arguments} -o out --memory-limit 100"))
            .assert_fails(1, phrases);
    }
    sandbox.try_run_nmf("fit x.csv -r 2 -o out --memory-limit much").assert_fails(2, &["600M"]);
    sandbox.run_nmf("fit x.csv -r 2 -o out --memory-limit 1.5GiB");
}

#[cfg(unix)]
#[test]
fn a_full_disk_under_the_store_is_an_error_that_leaves_nothing() {
    let sandbox = create_sandbox();
    std::fs::create_dir(sandbox.get_path("scratch")).unwrap();
    let entries = sandbox.list_entries("");
    for (input, temporary, named) in [("cells", "scratch", "scratch"), ("x.npy", "", "out")] {
        let script = format!(
            "trap '' XFSZ; ulimit -f 40; exec \"$0\" fit {input} -r 2 -o out --memory-limit 50k"
        );
        let mut command = sandbox.create_command("sh");
        Outcome::from_command(command.args(["-c", &script, NMF]).env("TMPDIR", temporary))
            .assert_fails(1, &[&format!("cannot use a temporary file in {named}:"), "TMPDIR"]);
        assert_eq!(sandbox.list_entries(""), entries);
        assert!(sandbox.list_entries("scratch").is_empty());
    }
}
