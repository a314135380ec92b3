use std::fmt::Write;

use nmf_io::{Array, Dtype, Grid, Order, envi, images, npy, table};
use proptest::collection::vec;
use proptest::prelude::*;

use crate::writers::{self, MatWriter, compress, encode_npy_vector, encode_sparse_npz, to_bytes};
use crate::{TestDirectory, create_config, get_labels, get_values, read};

/// Rows, columns, and row-major values of every size, about half of them zero.
fn generate_matrices() -> impl Strategy<Value = (usize, usize, Vec<f64>)> {
    let entry = prop_oneof![Just(0.0), prop::num::f64::NORMAL, (0..1000).prop_map(f64::from)];
    (1..7usize, 1..7usize).prop_flat_map(move |(rows, columns)| {
        (Just(rows), Just(columns), vec(entry.clone(), rows * columns))
    })
}

fn column_major(shape: &[usize], row_major: &[f64]) -> Vec<f64> {
    let [rows, columns] = [shape[0], shape[1]];
    (0..rows * columns).map(|index| row_major[index % rows * columns + index / rows]).collect()
}

fn names() -> impl Strategy<Value = Vec<String>> {
    vec("[a-c0-9=+@#'\",;.\t\n é-]{0,3}[a1=]|NA|id|1[,.]5", 6)
}

proptest! {
    #![proptest_config(create_config(1500))]

    #[test]
    fn csv_round_trips((rows, columns, x) in generate_matrices(), row_names in names(), column_names in names()) {
        let directory = TestDirectory::new();
        let (row_names, column_names) = (&row_names[..rows], &column_names[..columns]);
        table::write(directory.path("t.csv"), Some(row_names), column_names, &x).unwrap();
        let round_tripped = directory.read("t.csv").unwrap();
        prop_assert_eq!(get_labels(&round_tripped.samples), row_names);
        prop_assert_eq!(get_labels(&round_tripped.features), column_names);
        prop_assert_eq!(get_values(&round_tripped), x);
    }
}

proptest! {
    #![proptest_config(create_config(48))]

    #[test]
    fn npy_in_either_order((rows, columns, x) in generate_matrices(), fortran: bool) {
        let (directory, shape) = (TestDirectory::new(), [rows, columns]);
        match fortran {
            true => npy::write(directory.path("a.npy"), &shape, Order::ColumnMajor, &column_major(&shape, &x)),
            false => npy::write(directory.path("a.npy"), &shape, Order::RowMajor, &x),
        }.unwrap();
        prop_assert_eq!(get_values(&directory.read("a.npy").unwrap()), x);
    }

    #[test]
    fn sparse_npz_archives((rows, columns, x) in generate_matrices()) {
        let (offsets, indices, data) = compress(&x, columns);
        let data = writers::encode_npy(">f8", false, &format!("{},", data.len()), &to_bytes(&data, true));
        let members = [("indptr", encode_npy_vector(&offsets)), ("indices", encode_npy_vector(&indices)), ("data", data)];
        let file = encode_sparse_npz("csr", [rows as i64, columns as i64], &members);
        prop_assert_eq!(get_values(&read("a.npz", file).unwrap()), x);
    }

    #[test]
    fn mat_round_trips((rows, columns, x) in generate_matrices(), big_endian: bool, compressed: bool, sparse: bool) {
        let (mat, shape) = (MatWriter { big_endian, compressed }, [rows, columns]);
        let write = if sparse { MatWriter::encode_sparse } else { MatWriter::encode_dense };
        let file = mat.file(&[mat.encode_strings("note", &["hi"]), write(mat, "x", &shape, &column_major(&shape, &x))]);
        prop_assert_eq!(get_values(&read("a.mat", file).unwrap()), x);
    }

    #[test]
    fn matrix_market_round_trips((rows, columns, x) in generate_matrices(), shuffle in vec(any::<u8>(), 36)) {
        let mut entries: Vec<_> = x.iter().enumerate().filter(|entry| *entry.1 != 0.0).collect();
        entries.sort_by_key(|entry| shuffle[entry.0]);
        let mut file = format!("%%MatrixMarket matrix coordinate real general\n{rows} {columns} {}\n", entries.len());
        for (index, value) in entries {
            writeln!(file, "{} {} {value:e}", index / columns + 1, index % columns + 1).unwrap();
        }
        prop_assert_eq!(get_values(&read("a.mtx", file).unwrap()), x);
    }

    #[test]
    fn h5ad_round_trips((rows, _, x) in generate_matrices()) {
        let directory = TestDirectory::new();
        directory.write("a.h5ad", writers::encode_h5ad(rows, &x));
        prop_assert_eq!(&get_values(&directory.read("a.h5ad").unwrap()), &x);
        prop_assert_eq!(get_values(&directory.read_variable("a.h5ad", "counts").unwrap()), x);
    }

    #[test]
    fn envi_of_any_interleave_type_and_byte_order(
        [lines, samples, bands] in [1..4usize, 1..150usize, 1..4usize],
        interleave in prop::sample::select(&["bsq", "bil", "bip"][..]),
        code in prop::sample::select(&[1, 2, 3, 4, 5, 12, 13, 14, 15][..]),
        big_endian: bool,
        offset in 0..3usize,
    ) {
        let x: Vec<f64> = (0..lines * samples * bands).map(|index| (index * 7 % 251) as f64).collect();
        let mut order: Vec<_> = (0..x.len()).collect();
        order.sort_by_key(|index| match interleave {
            "bsq" => (0, index % bands),
            "bil" => (index / bands / samples, index % bands),
            _ => (0, 0),
        });
        let on_disk = nmf_io::Values::from(order.iter().map(|&index| x[index]).collect::<Vec<_>>());
        let data = match code {
            1 => to_bytes::<u8>(&on_disk.to_vec(), big_endian),
            2 | 12 => to_bytes::<u16>(&on_disk.to_vec(), big_endian),
            3 | 13 => to_bytes::<u32>(&on_disk.to_vec(), big_endian),
            4 => to_bytes::<f32>(&on_disk.to_vec(), big_endian),
            5 => to_bytes::<f64>(&on_disk.to_vec(), big_endian),
            _ => to_bytes::<u64>(&on_disk.to_vec(), big_endian),
        };
        let header = format!(
            "ENVI\nsamples = {samples}\nlines = {lines}\nbands = {bands}\ndata type = {code}\n\
             interleave = {interleave}\nbyte order = {}\nheader offset = {offset}", u8::from(big_endian)
        );
        let cube = envi::parse(header.as_bytes(), [vec![0; offset], data].concat()).unwrap();
        prop_assert_eq!(&get_values(&cube), &x);

        let directory = TestDirectory::new();
        let grid = Grid { height: lines, width: samples, channels: 1, order: Order::RowMajor };
        envi::write(directory.path("m.hdr"), grid, cube.features.labels.as_ref().unwrap(), &x, None).unwrap();
        prop_assert_eq!(get_values(&directory.read("m.img").unwrap()), x);
    }

    #[test]
    fn sixteen_bit_images(levels in vec(any::<u16>(), 6), name in "a\\.(pgm|png|tif)") {
        let (directory, output) = (TestDirectory::new(), TestDirectory::new());
        match name.as_str() {
            "a.pgm" => _ = directory.write(&name, [&b"P5 3 2 65535 "[..], &[0; 12]].concat()),
            _ => directory.write_image(&name, &image::DynamicImage::new_luma16(3, 2)),
        }
        images::read(directory.path(&name)).unwrap().write(output.path(""), &levels).unwrap();
        let round_tripped = images::read(output.path(&name)).unwrap();
        prop_assert_eq!(round_tripped.pixels().values().dtype(), Dtype::U16);
        prop_assert_eq!(round_tripped.pixels().values().to_vec::<u16>(), levels);
    }

    #[test]
    fn reordering_axes_twice_restores_an_array(shape in vec(1..4usize, 0..5)) {
        let x: Vec<u32> = (0..shape.iter().product::<usize>() as u32).collect();
        let fortran = Array::new(&shape, Order::RowMajor, x.clone()).unwrap().to_vec::<u32>(Order::ColumnMajor);
        prop_assert_eq!(Array::new(&shape, Order::ColumnMajor, fortran).unwrap().to_vec::<u32>(Order::RowMajor), x);
    }
}
