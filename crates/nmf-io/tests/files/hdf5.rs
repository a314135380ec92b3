use hdf5_pure::{AttrValue, FileBuilder};

use crate::writers::encode_h5ad;
use crate::{
    TestDirectory, assert_error_contains, assert_note_contains, format_values, get_labels,
    get_values, read,
};

const NUMBERS: [f64; 6] = [1.0, 2.0, 3.0, 4.0, 5.0, 6.0];

fn to_attribute(text: &str) -> AttrValue {
    AttrValue::String(text.into())
}

/// Three genes by two cells, in Cell Ranger's layout.
fn add_tenx_group(file: &mut FileBuilder, name: &str, types: &[&str]) {
    let mut group = file.create_group(name);
    group.create_dataset("shape").with_i32_data(&[3, 2]);
    group.create_dataset("indptr").with_i64_data(&[0, 2, 3]);
    group.create_dataset("indices").with_i64_data(&[0, 2, 1]);
    group.create_dataset("data").with_i32_data(&[5, 6, 7]);
    group.create_dataset("barcodes").with_vlen_strings(&["c1", "c2"]);
    if types.is_empty() {
        group.create_dataset("gene_names").with_vlen_strings(&["A", "B", "A"]);
    } else {
        let mut features = group.create_group("features");
        features.create_dataset("name").with_vlen_strings(&["A", "B", "C"]);
        features.create_dataset("feature_type").with_vlen_strings(types);
        group.add_group(features.finish());
    }
    file.add_group(group.finish());
}

#[test]
fn tenx_file_has_cells_as_rows_and_only_genes() {
    let mut file = FileBuilder::new();
    add_tenx_group(
        &mut file,
        "matrix",
        &["Gene Expression", "Antibody Capture", "Gene Expression"],
    );
    let matrix = read("a.h5", file.finish().unwrap()).unwrap();
    assert_eq!(get_values(&matrix), [5.0, 6.0, 0.0, 0.0]);
    assert_eq!(
        (get_labels(&matrix.samples), get_labels(&matrix.features)),
        (vec!["c1", "c2"], vec!["A", "C"])
    );
}

#[test]
fn old_tenx_file_lists_its_genomes() {
    let (mut file, directory) = (FileBuilder::new(), TestDirectory::new());
    ["hg19", "mm10"].iter().for_each(|genome| add_tenx_group(&mut file, genome, &[]));
    directory.write("a.h5", file.finish().unwrap());
    assert_error_contains(directory.read("a.h5"), &["hg19 (2 × 3 sparse)", "mm10"]);
    assert_eq!(
        get_labels(&directory.read_variable("a.h5", "mm10").unwrap().features),
        ["A", "B", "A-1"]
    );
}

#[test]
fn loom_file_is_transposed() {
    let mut file = FileBuilder::new();
    file.create_dataset("matrix").with_f64_data(&NUMBERS).with_shape(&[3, 2]);
    for (group, name, labels) in
        [("row_attrs", "Gene", &["A", "B", "C"][..]), ("col_attrs", "CellID", &["c1", "c2"])]
    {
        let mut group = file.create_group(group);
        group.create_dataset(name).with_vlen_strings(labels);
        file.add_group(group.finish());
    }
    let matrix = read("a.loom", file.finish().unwrap()).unwrap();
    assert_eq!(get_values(&matrix), [1.0, 3.0, 5.0, 2.0, 4.0, 6.0]);
    assert_eq!(
        (get_labels(&matrix.samples), get_labels(&matrix.features)),
        (vec!["c1", "c2"], vec!["A", "B", "C"])
    );
}

#[test]
fn h5ad_reads_a_categorical_index_and_reports_an_unreadable_one() {
    let mut file = FileBuilder::new();
    file.create_dataset("X").with_f64_data(&NUMBERS).with_shape(&[2, 3]);
    let (obs, mut var) = (file.create_group("obs"), file.create_group("var"));
    let mut index = var.create_group("_index");
    index.create_dataset("codes").with_i8_data(&[1, 0, 1]);
    index.create_dataset("categories").with_vlen_strings(&["A", "B"]);
    var.add_group(index.finish());
    [obs, var].into_iter().for_each(|group| file.add_group(group.finish()));
    let matrix = read("a.h5ad", file.finish().unwrap()).unwrap();
    assert_eq!(
        (get_values(&matrix), get_labels(&matrix.features)),
        (NUMBERS.to_vec(), vec!["B", "A", "B"])
    );
    assert_note_contains(&matrix, "The names in obs cannot be read");
}

#[test]
fn mat_v73_has_the_axes_of_older_versions() {
    let mut file = FileBuilder::new();
    file.with_userblock(512.try_into().unwrap());
    let dataset = file.create_dataset("x").with_f64_data(&NUMBERS).with_shape(&[3, 2]);
    dataset.set_attr("MATLAB_class", to_attribute("double"));
    let names = file.create_dataset("names").with_u16_data(&[97, 99, 98, 32]).with_shape(&[2, 2]);
    names.set_attr("MATLAB_class", to_attribute("char"));
    let mut bytes = file.finish().unwrap();
    bytes[..128].copy_from_slice(format!("{:124}\0\x02IM", "MATLAB 7.3 MAT-file").as_bytes());
    let matrix = read("a.mat", bytes).unwrap();
    assert_eq!(
        (get_values(&matrix), get_labels(&matrix.samples)),
        (vec![1.0, 3.0, 5.0, 2.0, 4.0, 6.0], vec!["ab", "c"])
    );
}

#[test]
fn netcdf_cube_is_scaled_masked_and_labeled_in_either_axis_order() {
    for (shape, stored) in [([1, 2, 3], [2, 4, 6, -9, 10, 12]), ([3, 1, 2], [2, -9, 4, 10, 6, 12])]
    {
        let mut file = FileBuilder::new();
        let cube = file.create_dataset("reflectance").with_i16_data(&stored).with_shape(&shape);
        cube.set_attr("_FillValue", AttrValue::I16(-9))
            .set_attr("scale_factor", AttrValue::F32(0.5));
        file.create_dataset("elevation").with_f64_data(&NUMBERS).with_shape(&[1, 6]);
        let mut bands = file.create_group("sensor_band_parameters");
        bands.create_dataset("wavelengths").with_f32_data(&[400.1, 410.0, 420.0]);
        bands.create_dataset("good_wavelengths").with_u8_data(&[1, 1, 0]);
        file.add_group(bands.finish());
        let directory = TestDirectory::new();
        let cube = directory.write("a.nc", file.finish().unwrap()).read("a.nc").unwrap();
        assert_eq!(format_values(&cube), "[1.0, 2.0, NaN, NaN, 5.0, NaN]");
        assert_eq!(get_labels(&cube.features), ["400.1", "410", "420"]);
        assert_eq!(get_values(&directory.read_variable("a.nc", "/elevation").unwrap()), NUMBERS);
    }
}

#[test]
fn chunks_are_decoded_block_by_block() {
    let (height, width) = (1100, 4096);
    let values: Vec<u64> = (0..height * width).collect();
    let mut file = FileBuilder::new();
    file.create_dataset("x")
        .with_u64_data(&values)
        .with_shape(&[height, width])
        .with_chunks(&[50, 1000]);
    let nmf_io::Value::Dense(array) =
        read("a.h5", file.finish().unwrap()).unwrap().into_value().unwrap()
    else {
        panic!("the data set is dense");
    };
    assert!(array.into_values().into_vec::<u64>() == values);
}

#[test]
fn truncated_or_oversized_file_is_rejected() {
    let mut file = FileBuilder::new();
    file.create_dataset("x").with_f64_data(&[0.0; 1000]).with_shape(&[10, 100]);
    let bytes = file.finish().unwrap();
    assert_error_contains(read("a.h5", &bytes[..bytes.len() - 100]), &["truncated"]);

    let mut file = FileBuilder::new();
    let mut group = file.create_group("x");
    group.set_attr("encoding-type", to_attribute("csr_matrix"));
    group.set_attr("shape", AttrValue::I64Array(vec![1 << 40, 1 << 40]));
    ["indptr", "indices", "data"]
        .iter()
        .for_each(|name| _ = group.create_dataset(name).with_i32_data(&[0]));
    file.add_group(group.finish());
    assert_error_contains(read("a.h5", file.finish().unwrap()), &["1099511627776"]);
}

#[test]
fn a_long_list_of_labels_is_read_in_order() {
    let cell_count = 70_000;
    let matrix = read("a.h5ad", encode_h5ad(cell_count, &vec![1.0; cell_count])).unwrap();
    let expected = (0..cell_count).map(|index| format!("cell{index}"));
    assert!(expected.eq(matrix.samples.labels.unwrap()));
}
