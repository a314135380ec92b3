use crate::writers::{encode_h5ad, gzip};
use crate::{
    TestDirectory, assert_error_contains, assert_note_contains, get_labels, get_values, read,
};

/// Three genes by two cells.
const COUNTS: &str =
    "%%MatrixMarket matrix coordinate integer general\n3 2 3\n1 1 5\n3 1 6\n2 2 7\n";

#[test]
fn every_kind_of_matrix_market_file_is_expanded() {
    for (text, expected) in [
        (
            "coordinate real general\n% note\n\n 2 2 3\n1 2 1.5\n\n2\t1  2e0\r\n1 2 1",
            [0.0, 2.5, 2.0, 0.0],
        ),
        ("Coordinate Integer Symmetric\n2 2 2\n1 1 4\n2 1 3\n", [4.0, 3.0, 3.0, 0.0]),
        ("coordinate pattern symmetric\n2 2 1\n2 1\n", [0.0, 1.0, 1.0, 0.0]),
        ("coordinate real skew-symmetric\n2 2 1\n2 1 3\n", [0.0, -3.0, 3.0, 0.0]),
        ("array real general\n2 2\n1\n2\n3\n4\n", [1.0, 3.0, 2.0, 4.0]),
        ("array integer symmetric\n2 2\n1\n2\n3\n", [1.0, 2.0, 2.0, 3.0]),
        ("array real skew-symmetric\n2 2\n5\n", [0.0, -5.0, 5.0, 0.0]),
    ] {
        let file = format!("%%MatrixMarket matrix {text}");
        assert_eq!(get_values(&read("a.mtx", &file).unwrap()), expected, "{text}");
        assert_eq!(get_values(&read("a.mtx.gz", gzip(&file)).unwrap()), expected, "{text}");
    }
}

#[test]
fn matrix_market_errors_report_the_line() {
    let parse_with = |from, to| read("a.mtx", COUNTS.replace(from, to));
    assert_error_contains(parse_with("3 1 6", "4 1 6"), &["line 4", "from 1 to 3", "\"4\""]);
    assert_error_contains(parse_with("1 1 5", "0 1 5"), &["line 3", "\"0\""]);
    assert_error_contains(parse_with("2 2 7", "2 2 7,5"), &["line 5", "7,5"]);
    assert_error_contains(parse_with("2 2 7\n", ""), &["expected 3 entries but found 2"]);
    assert_error_contains(parse_with("integer", "complex"), &["complex"]);
}

#[test]
fn error_in_a_later_chunk_reports_the_line() {
    let entries = "1 1 1\n".repeat(400_000);
    let file = format!("%%MatrixMarket matrix coordinate real general\n1 1 400000\n{entries}");
    assert_eq!(get_values(&read("a.mtx", &file).unwrap()), [400_000.0]);
    assert_error_contains(read("a.mtx", file + "1 1 x\n"), &["line 400003"]);
}

#[test]
fn tenx_directory_has_cells_as_rows_in_either_layout() {
    for (prefix, list, genes, is_gzipped) in [
        ("", "genes", "E1\tA\nE2\tB\nE3\tA\n", false),
        ("hg19/", "genes", "A\r\nB\r\nA\r\n\r\n", false),
        (
            "GSM1_",
            "features",
            "E1\tA\tGene Expression\nE2\tB\tGene Expression\nE3\tA\tGene Expression\n",
            true,
        ),
    ] {
        let directory = TestDirectory::new();
        for (name, text) in
            [("matrix.mtx", COUNTS), (&format!("{list}.tsv"), genes), ("barcodes.tsv", "c1\nc2\n")]
        {
            match is_gzipped {
                true => directory.write(&format!("{prefix}{name}.gz"), gzip(text)),
                false => directory.write(&format!("{prefix}{name}"), text),
            };
        }
        let matrix = directory.read("").unwrap();
        assert_eq!(get_values(&matrix), [5.0, 0.0, 6.0, 0.0, 7.0, 0.0]);
        assert_eq!(
            (get_labels(&matrix.samples), get_labels(&matrix.features)),
            (vec!["c1", "c2"], vec!["A", "B", "A-1"])
        );
    }
}

#[test]
fn several_10x_samples_are_listed() {
    let directory = TestDirectory::new();
    directory
        .write("a_matrix.mtx", COUNTS)
        .write("b_matrix.mtx", COUNTS)
        .write("b_barcodes.tsv", "c1\nc2\n");
    directory.write(
        "b_features.tsv",
        "1\tA\tGene Expression\n2\tB\tAntibody Capture\n3\tC\tGene Expression\n",
    );
    assert_error_contains(
        directory.read(""),
        &["ReadOptions::variable", "a (a_matrix.mtx)", "b (b_matrix.mtx)"],
    );
    assert_error_contains(directory.read_variable("", "a"), &["a_barcodes.tsv"]);
    let genes_only = directory.read_variable("", "b").unwrap();
    assert_eq!(get_values(&genes_only), [5.0, 6.0, 0.0, 0.0]);
    assert_note_contains(&genes_only, "Skipped 1 features");
    assert_error_contains(
        directory.write("b_barcodes.tsv", "c1\n").read_variable("", "b"),
        &["1 lines", "2 barcodes"],
    );
}

#[test]
fn h5ad_gives_x_unless_another_matrix_is_named() {
    let directory = TestDirectory::new();
    directory.write("a.h5ad", encode_h5ad(2, &[1.0, 0.0, 2.0, 3.0]));
    let x = directory.read("a.h5ad").unwrap();
    assert_eq!(
        (get_labels(&x.samples), get_labels(&x.features)),
        (vec!["cell0", "cell1"], vec!["gene0", "gene1"])
    );
    assert!(!x.account.join(" ").contains("centered"));
    assert!(directory.read_variable("a.h5ad", "counts").unwrap().as_sparse().is_some());
    assert_eq!(
        get_labels(&directory.read_variable("a.h5ad", "raw").unwrap().features),
        ["raw0", "raw1", "raw2"]
    );
    assert_error_contains(
        directory.read_variable("a.h5ad", "spliced"),
        &["layers/counts (2 × 2 sparse)"],
    );
}

#[test]
fn centered_x_lists_the_other_matrices() {
    let centered = read("a.h5ad", encode_h5ad(2, &[1.0, -2.0, -1.0, 2.0])).unwrap();
    assert_note_contains(&centered, "centered");
    assert_note_contains(&centered, "raw/X, layers/counts");
}

#[test]
fn atac_peaks_are_named_by_their_range() {
    let directory = TestDirectory::new();
    directory.write("matrix.mtx", COUNTS).write("barcodes.tsv", "c1\nc2\n");
    directory.write("peaks.bed", "chr1\t0\t5\nchr1\t10\t15\nchrX\t0\t9\n");
    assert_eq!(
        get_labels(&directory.read("").unwrap().features),
        ["chr1:0-5", "chr1:10-15", "chrX:0-9"]
    );
}
