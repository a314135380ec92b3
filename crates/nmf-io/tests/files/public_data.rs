use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::PathBuf;

use nmf_io::{ErrorKind, LabelledMatrix, ReadOptions, Sparse};

/// The causes for which a valid file may be rejected.
const KNOWN_CAUSES: [&str; 4] = ["the limit is", "complex", "MAT v4", "no real numbers"];

#[test]
#[ignore = "needs the public data in NMF_DATA"]
fn public_files_are_read_or_rejected_for_a_known_cause() {
    let root =
        PathBuf::from(std::env::var_os("NMF_DATA").expect("NMF_DATA names the data directory"));
    let mut read = 0;
    for entry in walkdir::WalkDir::new(root) {
        let path = entry.unwrap().into_path();
        let name = path.file_name().unwrap().to_string_lossy();
        let is_set = name.starts_with("10x") || name == "orl-originals";
        if (path.is_dir() && !is_set) || name.contains(".tsv") || name.ends_with(".md") {
            continue;
        }
        match nmf_io::read(&path, &ReadOptions::default()) {
            Ok(matrix) => assert!(!matrix.shape().contains(&0), "{name}"),
            Err(nmf_io::Error { kind: ErrorKind::AmbiguousVariable { candidates }, .. }) => {
                for candidate in candidates {
                    let variable = Some(candidate.name);
                    nmf_io::read(&path, &ReadOptions { variable, ..Default::default() }).unwrap();
                }
            }
            Err(error) => {
                assert!(
                    KNOWN_CAUSES.iter().any(|cause| error.to_string().contains(cause)),
                    "{error}"
                )
            }
        }
        read += 1;
    }
    assert!(read > 0, "NMF_DATA is empty");
}

#[test]
#[ignore = "needs the public data in NMF_DATA"]
fn public_files_give_the_same_entries_in_blocks() {
    // The sum changes if an entry moves, and does not depend on the order of the entries.
    let hash_entries = |matrix: &LabelledMatrix, first_row: usize| {
        let sparse = matrix.as_sparse().into_iter().flat_map(Sparse::entries);
        let dense = (!matrix.is_sparse()).then(|| matrix.to_columns::<f64>());
        let width = matrix.shape()[1];
        let dense = dense.iter().flatten().enumerate().map(|(n, &x)| (n / width, n % width, x));
        let hash = |(row, column, value): (usize, usize, f64)| {
            BuildHasherDefault::<DefaultHasher>::new().hash_one((
                first_row + row,
                column,
                value.to_bits(),
            ))
        };
        sparse.chain(dense).map(hash).fold(0, u64::wrapping_add)
    };
    let mut deferred_count = 0;
    for entry in walkdir::WalkDir::new(std::env::var_os("NMF_DATA").unwrap()) {
        let path = entry.unwrap().into_path();
        let is_streamed = |name| ["10x", "h5ad", "hdf5", "mtx", "npy", "npz"].contains(&name);
        for transpose in [false, true] {
            let options = ReadOptions { transpose, ..Default::default() };
            let deferred = nmf_io::detect_format_name(&path, &options)
                .is_ok_and(is_streamed)
                .then(|| nmf_io::read_or_defer(&path, &options, |_| true).ok());
            let Some(deferred) = deferred.flatten().filter(LabelledMatrix::is_deferred) else {
                continue;
            };
            let whole = nmf_io::read(&path, &options).unwrap();
            let (mut row_count, mut hash) = (0, 0_u64);
            let add_block = |block: LabelledMatrix| {
                hash = hash.wrapping_add(hash_entries(&block, row_count));
                row_count += block.shape()[0];
                Ok(())
            };
            deferred.read_blocks(1 << 18, &std::env::temp_dir(), add_block).unwrap();
            assert_eq!((row_count, hash), (whole.shape()[0], hash_entries(&whole, 0)), "{path:?}");
            assert_eq!((deferred.samples, deferred.features), (whole.samples, whole.features));
            deferred_count += 1;
        }
    }
    assert!(deferred_count > 0, "NMF_DATA has no file to stream");
}
