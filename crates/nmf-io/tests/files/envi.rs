use nmf_io::{Order, envi};

use crate::writers::to_bytes;
use crate::{
    TestDirectory, assert_error_contains, assert_note_contains, format_values, get_labels,
    get_values,
};

/// One line of two pixels, in three bands of `int16`.
const HEADER: &str = "ENVI\nsamples = 2\nlines = 1\nbands = 3\ndata type = 2\ninterleave = bip\n";

fn write_scene(extra: &str) -> TestDirectory {
    let directory = TestDirectory::new();
    directory.write("s.hdr", format!("{HEADER}{extra}"));
    directory.write("s.img", to_bytes(&[10i16, 20, 30, -99, -99, -99], false));
    directory
}

#[test]
fn irregular_header_is_parsed() {
    let header = "\u{feff}ENVI\r\n; lines = 9\r\nDescription = {a = b,\r\n c}\r\nSAMPLES=2\r\nLines   = 1\r\n\
        bands = 1 ; just one\r\nData  Type = 1\r\nInterleave = BIL\r\nbyte order =\r\nbbl = { }\r\nheader offset = 1\r\n";
    let matrix = envi::parse(header.as_bytes(), vec![0, 7, 8]).unwrap();
    assert_eq!(get_values(&matrix), [7.0, 8.0]);
}

#[test]
fn header_or_data_path_is_accepted() {
    for (header, data) in
        [("s.hdr", "s"), ("s.hdr", "s.dat"), ("s.img.hdr", "s.img"), ("s.HDR", "s.BIP")]
    {
        let directory = TestDirectory::new();
        directory.write(header, HEADER).write(data, [0; 12]);
        assert_eq!([header, data].map(|name| directory.read(name).unwrap().shape()), [[2, 3]; 2]);
    }
    assert_error_contains(
        TestDirectory::new().write("s.hdr", HEADER).read("s.hdr"),
        &["pair is missing"],
    );
}

#[test]
fn bad_bands_are_skipped_and_wavelengths_kept() {
    for bbl in ["{1, 0, 1}", "{ 1.0,\n0.000e+00, 1.0 }"] {
        let matrix = write_scene(&format!("bbl = {bbl}\nwavelength = {{400, 500, 600.5}}"))
            .read("s.hdr")
            .unwrap();
        assert_eq!(get_values(&matrix), [10.0, 30.0, -99.0, -99.0]);
        assert_eq!(get_labels(&matrix.features), ["400", "600.5"]);
        assert_note_contains(&matrix, "1 bands");
        assert_eq!(get_values(&matrix.transposed()), [10.0, -99.0, 30.0, -99.0]);
    }
    assert_error_contains(
        write_scene("bbl = {1, 0}").read("s.hdr"),
        &["bbl", "2 values for 3 bands"],
    );
}

#[test]
fn no_data_is_detected_before_scaling() {
    let extra = "data ignore value = -99\nreflectance scale factor = 2\n\
        data gain values = {1, 2, 3}\ndata offset values = {0, 0, 10}";
    assert_eq!(
        format_values(&write_scene(extra).read("s.img").unwrap()),
        "[5.0, 20.0, 50.0, NaN, NaN, NaN]"
    );
}

#[test]
fn a_spectral_library_has_a_spectrum_on_each_line() {
    let header = "ENVI\nfile type = ENVI Spectral Library\nsamples = 3\nlines = 2\nbands = 1\n\
        data type = 1\ninterleave = bsq\nspectra names = {soil, water}";
    let library = envi::parse(header.as_bytes(), vec![1, 2, 3, 4, 5, 6]).unwrap();
    assert_eq!((library.shape(), get_labels(&library.samples)), ([2, 3], vec!["soil", "water"]));
}

#[test]
fn written_maps_keep_no_data_and_georeferencing() {
    let directory =
        write_scene("data ignore value = -99\nmap info = {UTM, 1, 1, 353128.75, 3813729.77}");
    let scene = directory.read("s.hdr").unwrap();
    let grid = nmf_io::Grid { height: 2, width: 2, channels: 1, order: Order::ColumnMajor };
    let map = [1.0, f32::NAN, 2.0, 4.0];
    envi::write(directory.path("m.hdr"), grid, &["a, b".into()], &map, scene.envi.as_ref())
        .unwrap();
    let written = directory.read("m.hdr").unwrap();
    assert_eq!(format_values(&written), "[1.0, 2.0, NaN, 4.0]");
    let header = written.envi.unwrap();
    assert_eq!(header.get("map info"), Some("UTM, 1, 1, 353128.75, 3813729.77"));
    assert_eq!(header.get("data ignore value"), Some("-99.0"));
}

#[test]
fn frame_offsets_are_skipped() {
    let header = "ENVI\nsamples = 2\nlines = 2\nbands = 1\ndata type = 1\ninterleave = bil\nmajor frame offsets = {1, 2}\n";
    let cube = nmf_io::envi::parse(header.as_bytes(), vec![9, 1, 2, 9, 9, 9, 3, 4, 9, 9]).unwrap();
    assert_eq!(crate::get_values(&cube), [1.0, 2.0, 3.0, 4.0]);
    let minor = nmf_io::envi::parse(header.replace("major", "minor").as_bytes(), vec![0; 99]);
    assert!(minor.unwrap_err().to_string().contains("minor frame offsets"));
}

#[test]
fn no_data_value_is_compared_at_its_printed_precision() {
    for (text, stored, is_missing) in [
        ("-3.40282e+38", f32::MIN, true),
        ("-3.4e38", f32::MIN, true),
        ("0.00000000e+000", 1e-20, false),
        ("-9999", -9999.25, false),
    ] {
        let header = format!(
            "ENVI\nsamples = 1\nlines = 1\nbands = 1\ndata type = 4\ndata ignore value = {text}"
        );
        let cube = nmf_io::envi::parse(header.as_bytes(), stored.to_le_bytes().into()).unwrap();
        assert_eq!(crate::get_values(&cube)[0].is_nan(), is_missing, "{text}");
    }
}

#[test]
fn data_file_may_have_any_extension() {
    let directory = TestDirectory::new();
    directory.write("s.hdr", "ENVI\nsamples = 1\nlines = 1\nbands = 2\ndata type = 1");
    directory.write("s.ref", [1, 2]).write("s.png", [0; 99]);
    assert_eq!(crate::get_values(&directory.read("s.hdr").unwrap()), [1.0, 2.0]);
}
