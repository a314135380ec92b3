use nmf_io::{Dtype, ReadOptions};

use crate::writers::{
    MatWriter, encode_npy, encode_npy_vector, encode_npz, encode_sparse_npz, to_bytes,
};
use crate::{
    TestDirectory, assert_error_contains, assert_note_contains, get_labels, get_values, read,
};

#[test]
fn npy_preserves_precision_for_every_dtype_and_order() {
    let halves = [0x3c00u16, 0, 0x3c00, 0x3c00];
    for (descr, fortran, data, dtype) in [
        ("|b1", false, vec![1, 0, 1, 1], Dtype::U8),
        (">i2", true, to_bytes(&[1i16, 1, 0, 1], true), Dtype::I16),
        ("<u8", false, to_bytes(&[1u64, 0, 1, 1], false), Dtype::U64),
        (">f2", false, to_bytes(&halves, true), Dtype::F32),
        ("<f4", true, to_bytes(&[1f32, 1.0, 0.0, 1.0], false), Dtype::F32),
    ] {
        let matrix = read("a.npy", encode_npy(descr, fortran, "2L, 2L", &data)).unwrap();
        assert_eq!(
            (get_values(&matrix), matrix.dtype()),
            (vec![1.0, 0.0, 1.0, 1.0], dtype),
            "{descr}"
        );
        assert_eq!(matrix.dtype().fits_f32(), dtype != Dtype::U64);
    }
}

#[test]
fn a_cube_in_either_order_has_its_pixels_as_samples() {
    let c_order =
        encode_npy("|u1", false, "2, 3, 2", &[0, 1, 10, 11, 20, 21, 30, 31, 40, 41, 50, 51]);
    let fortran =
        encode_npy("|u1", true, "2, 3, 2", &[0, 30, 10, 40, 20, 50, 1, 31, 11, 41, 21, 51]);
    for file in [c_order, fortran] {
        let cube = read("a.npy", file).unwrap();
        assert_eq!((cube.shape(), &get_values(&cube)[..4]), ([6, 2], &[0.0, 1.0, 10.0, 11.0][..]));
    }
}

#[test]
fn non_real_arrays_are_rejected_with_their_type() {
    assert_error_contains(read("a.npy", encode_npy("<c16", false, "1,", &[0; 16])), &["complex"]);
    assert_error_contains(read("a.npy", encode_npy("|O", false, "1,", &[])), &["pickled"]);
    assert_error_contains(
        read("a.npy", encode_npy("|u1", false, "1,1,1,2", &[0; 2])),
        &["1 × 1 × 1 × 2", "reshape"],
    );
}

#[test]
fn every_scipy_sparse_layout_is_read() {
    let data = |shape: &str, values: &[u8]| ("data", encode_npy("|u1", false, shape, values));
    let list = |name, values: &[i64]| (name, encode_npy_vector(values));
    for (layout, members) in [
        (
            "csr",
            vec![
                data("4,", &[150, 1, 150, 3]),
                list("indices", &[1, 0, 1, 1]),
                list("indptr", &[0, 3, 4]),
            ],
        ),
        (
            "coo",
            vec![
                data("4,", &[3, 150, 1, 150]),
                list("row", &[1, 0, 0, 0]),
                list("col", &[1, 1, 0, 1]),
            ],
        ),
        (
            "csc",
            vec![
                list("data", &[1, 300, 3]),
                list("indices", &[0, 0, 1]),
                list("indptr", &[0, 1, 3]),
            ],
        ),
        (
            "dia",
            vec![
                ("data", encode_npy("<i2", false, "2,2", &to_bytes(&[1i16, 3, 9, 300], false))),
                list("offsets", &[0, 1]),
            ],
        ),
        (
            "bsr",
            vec![
                data("3,1,2", &[1, 150, 0, 150, 0, 3]),
                list("indices", &[0, 0, 0]),
                list("indptr", &[0, 2, 3]),
            ],
        ),
    ] {
        let matrix = read("a.npz", encode_sparse_npz(layout, [2, 2], &members)).unwrap();
        assert_eq!(get_values(&matrix), [1.0, 300.0, 0.0, 3.0], "{layout}");
        assert!(matrix.as_sparse().is_some());
    }
}

#[test]
fn single_matrix_is_selected_and_several_are_listed() {
    let square = || encode_npy("|u1", false, "2,2", &[1, 2, 3, 4]);
    assert_note_contains(
        &read("a.npz", encode_npz(&[("y", encode_npy_vector(&[1, 2])), ("x", square())])).unwrap(),
        "variable x",
    );

    let directory = TestDirectory::new();
    directory.write("a.npz", encode_npz(&[("x", square()), ("z", square())]));
    assert_error_contains(
        directory.read("a.npz"),
        &["ReadOptions::variable", "x (2 × 2 uint8)", "z (2 × 2 uint8)"],
    );
    assert_error_contains(directory.read_variable("a.npz", "w"), &["no variable named w", "x ("]);
    assert_note_contains(&directory.read_variable("a.npz", "z").unwrap(), "variable z");
    let description = nmf_io::describe(directory.path("a.npz"), &ReadOptions::default()).unwrap();
    assert_eq!((description.format, description.entries.len()), ("npz", 2));
}

#[test]
fn mat_variables_supply_labels_and_grid() {
    let mat = MatWriter::default();
    let file = mat.file(&[
        mat.encode_dense("nRow", &[1, 1], &[3.0]),
        mat.encode_dense("nCol", &[1, 1], &[1.0]),
        mat.encode_strings("terms", &["café", "tea"]),
        mat.encode_structure(
            "scene",
            mat.encode_dense("", &[3, 2], &[1.0, 2.0, 3.0, 4.0, 5.0, 6.0]),
        ),
    ]);
    let matrix = read("a.mat", file).unwrap();
    assert_note_contains(&matrix, "variable scene.x");
    assert_eq!(get_labels(&matrix.features), ["café", "tea"]);
    assert_eq!(matrix.samples.grid.map(|grid| (grid.height, grid.width)), Some((3, 1)));
}

#[test]
fn unsupported_mat_versions_suggest_conversion() {
    let hdf5 = [format!("{:124}", "MATLAB 7.3 MAT-file").as_bytes(), b"\0\x02IM"].concat();
    assert_error_contains(read("a.mat", hdf5), &["v7.3", "truncated"]);
    assert_error_contains(read("a.mat", [0; 40]), &["v4", "-v7"]);
}
