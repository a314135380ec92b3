use proptest::prelude::*;

use crate::writers::{
    MatWriter, encode_h5ad, encode_npy, encode_npy_vector, encode_sparse_npz, gzip,
};
use crate::{TestDirectory, assert_error_contains, create_config, read};

#[test]
fn oversized_header_reports_declared_and_actual_size() {
    let huge = encode_npy("<f8", false, "1000000, 1000000", &[0; 16]);
    assert_error_contains(
        read("a.npy", huge),
        &["a.npy", "expected 8000000000000 bytes", "found 16"],
    );
    let overflowing = encode_npy("<f8", false, &"4294967296,".repeat(5), &[]);
    assert_error_contains(read("a.npy", overflowing), &["found 0"]);

    let mtx = |rest: &str| read("a.mtx", format!("%%MatrixMarket matrix {rest}"));
    assert_error_contains(
        mtx("array real general\n1000000 1000000\n1\n"),
        &["1000000000000 entries", "found 1"],
    );
    assert_error_contains(
        mtx("coordinate real general\n9 9 1000000000000\n1 1 1\n"),
        &["1000000000000 entries"],
    );
    assert_error_contains(
        mtx("coordinate real general\n4000000000 4000000000 1\n1 1 1\n"),
        &["only 1 entries"],
    );

    let mat = MatWriter::default();
    let file = mat.file(&[mat.encode_dense("x", &[1_000_000, 1_000_000], &[1.0])]);
    assert_error_contains(read("a.mat", file), &["1000000000000 values, not 1"]);
    assert_error_contains(read("a.pgm", "P5 60000 60000 255 x"), &["3600000000 bytes", "found 20"]);

    let directory = TestDirectory::new();
    directory.write("s.hdr", "ENVI\nsamples = 100000\nlines = 100000\nbands = 100\ndata type = 4");
    assert_error_contains(
        directory.write("s.img", [0; 8]).read("s.hdr"),
        &["s.img", "4000000000000 bytes", "found 8"],
    );
}

#[test]
fn missing_and_truncated_files_report_the_path() {
    assert_error_contains(TestDirectory::new().read("absent.csv"), &["absent.csv"]);
    let compressed = gzip("1,2\n3,4\n");
    assert_error_contains(
        read("a.csv.gz", &compressed[..compressed.len() - 6]),
        &["a.csv.gz", "truncated"],
    );
}

#[test]
fn mat_structure_depth_is_limited() {
    let mat = MatWriter::default();
    let nested = (0..500)
        .fold(mat.encode_dense("", &[1, 1], &[1.0]), |inner, _| mat.encode_structure("s", inner));
    assert_error_contains(read("a.mat", mat.file(&[nested])), &["1 × 1 structure"]);
}

fn create_valid_files() -> Vec<(&'static str, Vec<u8>)> {
    let (mat, x) = (MatWriter::default(), [1.0, 0.0, 2.0, 3.0]);
    let csr = [
        ("data", encode_npy_vector(&[1, 2])),
        ("indices", encode_npy_vector(&[0, 1])),
        ("indptr", encode_npy_vector(&[0, 1, 2])),
    ];
    vec![
        ("a.npy", encode_npy("<u2", true, "2, 2", &[1; 8])),
        ("a.npz", encode_sparse_npz("csr", [2, 2], &csr)),
        (
            "a.mat",
            mat.file(&[mat.encode_sparse("s", &[2, 2], &x), mat.encode_strings("t", &["a", "b"])]),
        ),
        ("a.h5ad", encode_h5ad(2, &x)),
        (
            "a.mtx",
            b"%%MatrixMarket matrix coordinate real symmetric\n2 2 2\n1 1 1\n2 1 2.5\n".into(),
        ),
        ("a.pgm", b"P2 2 2 300 1 2 3 4 ".into()),
    ]
}

proptest! {
    #![proptest_config(create_config(200))]

    #[test]
    fn mutated_or_truncated_file_does_not_panic(index: prop::sample::Index, byte: u8, truncate: bool) {
        for (name, mut file) in create_valid_files() {
            let index = index.index(file.len());
            if truncate { file.truncate(index) } else { file[index] = byte }
            let directory = TestDirectory::new();
            if let Err(error) = directory.write(name, file).read(name) {
                prop_assert!(error.to_string().contains(name));
            }
            match nmf_io::read_or_defer(directory.path(name), &Default::default(), |_| true) {
                Ok(matrix) => _ = matrix.read_blocks(1 << 20, &directory.path(""), |_| Ok(())),
                Err(error) => prop_assert!(error.to_string().contains(name)),
            }
        }
    }
}

proptest! {
    #![proptest_config(create_config(5000))]

    #[test]
    fn parsed_table_labels_match_its_shape(
        text in "([1-3,,;\t \"#é.-]|\n|\n|\r|,1|NA|id){0,30}",
        header: Option<bool>,
        row_labels: Option<bool>,
    ) {
        let options = nmf_io::ReadOptions { header, row_labels, ..Default::default() };
        if let Ok(table) = nmf_io::table::parse(text.as_bytes(), &options) {
            for (axis, length) in [&table.samples, &table.features].into_iter().zip(table.shape()) {
                prop_assert!(axis.labels.as_ref().is_none_or(|labels| labels.len() == length));
            }
        }
    }
}
