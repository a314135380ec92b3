//! Reading in blocks gives the labels, the notes and the numbers of reading whole.

use std::fs::File;

use hdf5_pure::{AttrValue, DeflateLevel, FileBuilder};
use nmf_io::{ErrorKind, LabelledMatrix, ReadOptions};

use crate::writers::{
    compress, encode_h5ad, encode_npy, encode_npy_vector, encode_npz, encode_sparse_npz, gzip,
    to_bytes,
};
use crate::{TestDirectory, assert_note_contains, get_values};

const HEIGHT: usize = 30;
const WIDTH: usize = 14;
const SHAPE: [i64; 2] = [HEIGHT as i64, WIDTH as i64];

/// Small integers and zeros. The first and the last rows are empty, and so is a column.
fn get_entry(row: usize, column: usize) -> f64 {
    let is_empty = !(2..HEIGHT - 1).contains(&row) || column == 5;
    if is_empty { 0.0 } else { ((row * 7 + column * column) % 11).saturating_sub(4) as f64 }
}

fn list_by_row() -> Vec<f64> {
    (0..HEIGHT * WIDTH).map(|index| get_entry(index / WIDTH, index % WIDTH)).collect()
}

fn list_by_column() -> Vec<f64> {
    (0..HEIGHT * WIDTH).map(|index| get_entry(index % HEIGHT, index / HEIGHT)).collect()
}

/// The non-zero entries in a shuffled order, with the first one repeated.
fn list_triplets() -> Vec<(usize, usize, f64)> {
    let positions = (0..HEIGHT * WIDTH).map(|index| index * 101 % (HEIGHT * WIDTH));
    let entries = positions.map(|index| (index / WIDTH, index % WIDTH));
    let mut triplets: Vec<_> = entries.map(|(i, j)| (i, j, get_entry(i, j))).collect();
    triplets.retain(|entry| entry.2 != 0.0);
    triplets.push(triplets[0]);
    triplets
}

fn encode_floats(shape: &str, is_fortran: bool, values: &[f64]) -> Vec<u8> {
    let values: Vec<f32> = values.iter().map(|&value| value as f32).collect();
    encode_npy(">f4", is_fortran, shape, &to_bytes(&values, true))
}

fn encode_matrix(is_fortran: bool) -> Vec<u8> {
    let values = if is_fortran { list_by_column() } else { list_by_row() };
    encode_floats(&format!("{HEIGHT}, {WIDTH}"), is_fortran, &values)
}

fn encode_mtx(line_end: &str) -> String {
    let triplets = list_triplets();
    let lines = triplets.iter().map(|(i, j, value)| format!("{} {} {value}\n", i + 1, j + 1));
    let header = "%%MatrixMarket matrix coordinate real general\n% comment";
    format!("{header}\n{HEIGHT} {WIDTH} {}\n{}", triplets.len(), lines.collect::<String>())
        .replace('\n', line_end)
}

fn defer(directory: &TestDirectory, name: &str, options: &ReadOptions) -> LabelledMatrix {
    let matrix = nmf_io::read_or_defer(directory.path(name), options, |_| true).unwrap();
    assert!(matrix.is_deferred(), "{name}");
    matrix
}

/// The numbers of all blocks, sample by sample.
fn collect_blocks(matrix: &LabelledMatrix, max_entries: usize) -> Result<Vec<f64>, ErrorKind> {
    let (mut values, scratch) = (Vec::new(), TestDirectory::new());
    matrix.read_blocks(max_entries, &scratch.path(""), |block| {
        let [height, width] = block.shape();
        let entry_count = block.as_sparse().map_or(height * width, |sparse| sparse.values().len());
        assert_eq!((block.dtype(), block.is_sparse()), (matrix.dtype(), matrix.is_sparse()));
        // A chunk of an HDF5 file, or a selection, may exceed a tiny limit.
        assert!(entry_count <= max_entries.max(2 * HEIGHT * 4) && width == matrix.shape()[1]);
        values.extend(get_values(&block));
        Ok(())
    })?;
    assert_eq!(scratch.path("").read_dir().unwrap().count(), 0);
    Ok(values)
}

#[track_caller]
fn assert_blocks_match(directory: &TestDirectory, name: &str, variable: Option<&str>) {
    for (transpose, is_selected) in [(false, false), (true, false), (false, true), (true, true)] {
        let variable = variable.map(str::to_owned);
        let options = ReadOptions { transpose, variable, ..Default::default() };
        let select = |matrix: LabelledMatrix| match is_selected {
            true => matrix.select_features(&[Some(6), None, Some(2), Some(3)]).unwrap(),
            false => matrix,
        };
        let whole = select(directory.read_with(name, &options).unwrap());
        let deferred = select(defer(directory, name, &options));
        let describe = |matrix: &LabelledMatrix| {
            let LabelledMatrix { samples, features, account, .. } = matrix;
            format!("{:?} {} {samples:?} {features:?} {account:?}", matrix.shape(), matrix.dtype())
        };
        assert_eq!(describe(&deferred), describe(&whole), "{name}");
        for max_entries in [1, 37, 150, 1 << 20] {
            let values = collect_blocks(&deferred, max_entries).unwrap();
            assert_eq!(values, get_values(&whole), "{name}, {options:?}, {max_entries}");
        }
    }
}

#[test]
fn npy_in_either_order_and_gzipped() {
    let directory = TestDirectory::new();
    for (name, contents) in [
        ("rows.npy", encode_matrix(false)),
        ("columns.npy", encode_matrix(true)),
        ("columns.npy.gz", gzip(encode_matrix(true))),
    ] {
        assert_blocks_match(directory.write(name, contents), name, None);
    }
}

#[test]
fn dense_npz_with_labels() {
    let names: String = (0..WIDTH).map(|index| format!("{index:02}")).collect();
    let members = [
        ("names", encode_npy("|S2", false, &format!("{WIDTH},"), names.as_bytes())),
        ("x", encode_matrix(true)),
        ("y", encode_npy_vector(&[1; HEIGHT])),
    ];
    let directory = TestDirectory::new();
    assert_blocks_match(directory.write("a.npz", encode_npz(&members)), "a.npz", None);
    assert!(defer(&directory, "a.npz", &Default::default()).features.labels.is_some());
}

#[test]
fn sparse_npz_in_each_layout() {
    let encode_vector =
        |values: &[f64]| encode_floats(&format!("{},", values.len()), false, values);
    let encode_compressed = |dense: Vec<f64>, length| {
        let (offsets, indices, values) = compress(&dense, length);
        let (offsets, indices) = (encode_npy_vector(&offsets), encode_npy_vector(&indices));
        vec![("indptr", offsets), ("indices", indices), ("data", encode_vector(&values))]
    };
    let (rows, columns, values): (Vec<_>, Vec<_>, Vec<_>) =
        list_triplets().into_iter().map(|(i, j, value)| (i as i64, j as i64, value)).collect();
    let (rows, columns) = (encode_npy_vector(&rows), encode_npy_vector(&columns));
    let block_offsets = encode_npy_vector(&[0, 0, 2, 2, 3, 3, 5]);
    let directory = TestDirectory::new();
    for (layout, members) in [
        ("csr", encode_compressed(list_by_row(), WIDTH)),
        ("csc", encode_compressed(list_by_column(), HEIGHT)),
        ("coo", vec![("row", rows), ("col", columns), ("data", encode_vector(&values))]),
        (
            "bsr",
            vec![
                ("indptr", block_offsets),
                ("indices", encode_npy_vector(&[1, 3, 0, 6, 3])),
                ("data", encode_floats("5, 5, 2", false, &values[..50])),
            ],
        ),
        (
            "dia",
            vec![
                ("offsets", encode_npy_vector(&[-20, 0, 3])),
                ("data", encode_floats("3, 15", false, &values[..45])),
            ],
        ),
    ] {
        let name = format!("{layout}.npz");
        directory.write(&name, encode_sparse_npz(layout, SHAPE, &members));
        assert_blocks_match(&directory, &name, None);
    }
}

#[test]
fn matrix_market_in_each_layout() {
    let array: String = list_by_column().iter().map(|value| format!("\n{value}")).collect();
    let banner = "%%MatrixMarket matrix";
    let directory = TestDirectory::new();
    for (name, contents) in [
        ("unix.mtx", encode_mtx("\n").into_bytes()),
        ("windows.mtx.gz", gzip(format!("\u{feff}{}", encode_mtx("\r\n")))),
        ("mac.mtx", encode_mtx("\r").into_bytes()),
        ("array.mtx", format!("{banner} array real general\n{HEIGHT} {WIDTH}{array}").into()),
        ("mirror.mtx", format!("{banner} coordinate pattern symmetric\n8 8 2\n7 3\n4 4").into()),
        ("empty.mtx", format!("{banner} coordinate real general\n8 9 0\n").into()),
    ] {
        assert_blocks_match(directory.write(name, contents), name, None);
    }
}

#[test]
fn tenx_directory_skips_other_features() {
    let format_feature = |index: usize| {
        let kind = if index % 7 == 3 { "Antibody Capture" } else { "Gene Expression" };
        format!("id{index}\tgene{index}\t{kind}\n")
    };
    let directory = TestDirectory::new();
    directory
        .write("run/matrix.mtx.gz", gzip(encode_mtx("\n")))
        .write("run/features.tsv", (0..HEIGHT).map(format_feature).collect::<String>())
        .write("run/barcodes.tsv", (0..WIDTH).map(|n| format!("cell{n}\n")).collect::<String>());
    assert_blocks_match(&directory, "run", None);
}

#[test]
fn h5ad_with_each_storage() {
    let directory = TestDirectory::new();
    directory.write("a.h5ad", encode_h5ad(HEIGHT, &list_by_row()));
    for variable in [None, Some("counts"), Some("raw")] {
        assert_blocks_match(&directory, "a.h5ad", variable);
    }

    let mut file = FileBuilder::new();
    let dense = file.create_dataset("X").with_f64_data(&list_by_row());
    dense
        .with_shape(&[HEIGHT as u64, WIDTH as u64])
        .with_chunks(&[8, 3])
        .with_deflate(DeflateLevel::One);
    let (offsets, indices, values) = compress(&list_by_column(), HEIGHT);
    let mut layers = file.create_group("layers");
    let mut layer = layers.create_group("by_gene");
    layer.set_attr("encoding-type", AttrValue::String("csc_matrix".into()));
    layer.set_attr("shape", AttrValue::I64Array(SHAPE.into()));
    layer.create_dataset("indptr").with_i64_data(&offsets);
    layer
        .create_dataset("indices")
        .with_i64_data(&indices)
        .with_chunks(&[16])
        .with_deflate(DeflateLevel::One);
    layer.create_dataset("data").with_f64_data(&values).with_chunks(&[25]);
    layers.add_group(layer.finish());
    for group in [layers, file.create_group("obs"), file.create_group("var")] {
        file.add_group(group.finish());
    }
    directory.write("b.h5ad", file.finish().unwrap());
    for variable in [None, Some("by_gene")] {
        assert_blocks_match(&directory, "b.h5ad", variable);
    }
}

#[test]
fn tenx_file_skips_other_features() {
    let mut file = FileBuilder::new();
    let types = ["Gene Expression", "Antibody Capture"].repeat(WIDTH / 2);
    let (offsets, indices, values) = compress(&list_by_row(), WIDTH);
    let mut group = file.create_group("matrix");
    group.create_dataset("shape").with_i64_data(&[SHAPE[1], SHAPE[0]]);
    group.create_dataset("indptr").with_i64_data(&offsets);
    group.create_dataset("indices").with_i64_data(&indices);
    group.create_dataset("data").with_f64_data(&values);
    group.create_dataset("barcodes").with_vlen_strings(&["cell"; HEIGHT]);
    let mut features = group.create_group("features");
    features.create_dataset("name").with_vlen_strings(&["gene"; WIDTH]);
    features.create_dataset("feature_type").with_vlen_strings(&types);
    group.add_group(features.finish());
    file.add_group(group.finish());
    assert_blocks_match(TestDirectory::new().write("a.h5", file.finish().unwrap()), "a.h5", None);
}

#[test]
fn centered_h5ad_has_its_note() {
    let directory = TestDirectory::new();
    directory.write("a.h5ad", encode_h5ad(2, &[1.0, -2.0, -1.0, 2.0]));
    assert_note_contains(&defer(&directory, "a.h5ad", &Default::default()), "layers/counts");
}

#[test]
fn the_header_gives_the_extent_and_a_refusal_reads_whole() {
    let directory = TestDirectory::new();
    directory.write("a.mtx.gz", gzip(encode_mtx("\n")));
    let seen = std::cell::Cell::new(None);
    let matrix = nmf_io::read_or_defer(directory.path("a.mtx.gz"), &Default::default(), |extent| {
        seen.set(Some((extent.shape, extent.estimate_memory(extent.dtype))));
        false
    });
    assert!(!matrix.unwrap().is_deferred());
    assert_eq!(seen.get(), Some(([HEIGHT, WIDTH], 12 * list_triplets().len() as u128)));
}

#[test]
fn a_bad_line_or_count_gives_the_error_of_a_whole_read() {
    let directory = TestDirectory::new();
    for line_end in ["\n", "\r\n"] {
        let text = encode_mtx(line_end);
        let last_line = text.trim_end().rfind('\n').unwrap() + 1;
        for contents in [format!("{}3 x 1", &text[..last_line]), text[..last_line].to_owned()] {
            let expected = directory.write("a.mtx", contents).read("a.mtx").unwrap_err().kind;
            for max_entries in [1, 100] {
                let deferred = defer(&directory, "a.mtx", &Default::default());
                let error = collect_blocks(&deferred, max_entries).unwrap_err();
                assert_eq!(error.to_string(), expected.to_string());
            }
        }
    }
}

#[test]
fn a_wrong_checksum_is_an_error() {
    let mut contents = gzip(encode_matrix(false));
    *contents.iter_mut().nth_back(5).unwrap() ^= 1;
    let directory = TestDirectory::new();
    let deferred = defer(directory.write("a.npy.gz", contents), "a.npy.gz", &Default::default());
    assert!(collect_blocks(&deferred, 100).unwrap_err().to_string().contains("corrupt"));
}

#[cfg(unix)]
#[test]
fn a_file_that_changes_is_an_error_and_one_that_is_deleted_is_read() {
    let directory = TestDirectory::new();
    for (name, contents) in [
        ("a.h5ad", encode_h5ad(HEIGHT, &list_by_row())),
        ("a.npy", encode_matrix(false)),
        ("a.npz", encode_npz(&[("x", encode_matrix(false))])),
    ] {
        let truncate: fn(&File) -> std::io::Result<()> = |file| file.set_len(100);
        for modify in [truncate, |file| file.set_modified(std::time::UNIX_EPOCH)] {
            let deferred = defer(directory.write(name, &contents), name, &Default::default());
            let file = File::options().write(true).open(directory.path(name)).unwrap();
            let result = deferred.read_blocks(50, &directory.path(""), |_| Ok(modify(&file)?));
            assert!(matches!(result, Err(ErrorKind::Changed)), "{name}: {result:?}");
        }
        let deferred = defer(directory.write(name, &contents), name, &Default::default());
        std::fs::remove_file(directory.path(name)).unwrap();
        assert_eq!(collect_blocks(&deferred, 50).unwrap(), list_by_row());
    }
}
