#![no_main]

use std::sync::LazyLock;

use nmfkit::nalgebra::DMatrix;
use nmfkit::{Model, Nmf};

/// The magic number and the version, which the body's length and checksum follow.
const PREFIX_LENGTH: usize = 12;
const HEADER: usize = PREFIX_LENGTH + size_of::<u64>() + size_of::<u32>();

static VALID_MODEL: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let data = DMatrix::from_fn(2, 5, |row, column| (row * column + column % 2) as f64);
    let nmf = Nmf::new(1).loss("truncated-cauchy".parse().unwrap()).feature_names(["a", "b"]);
    nmf.fit(&data).unwrap().model.to_bytes()
});

/// The checksum would reject almost every input before parsing, so each gets a valid one.
fn add_header(body: &[u8]) -> Vec<u8> {
    let (length, checksum) = (body.len() as u64, crc32fast::hash(body));
    [&VALID_MODEL[..PREFIX_LENGTH], &length.to_le_bytes(), &checksum.to_le_bytes(), body].concat()
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut edited = VALID_MODEL[HEADER..].to_vec();
    assert_eq!(add_header(&edited), *VALID_MODEL, "the header's layout has changed");
    for &[index, byte] in bytes.as_chunks().0 {
        let index = usize::from(index) % edited.len();
        edited[index] = byte;
    }
    for file in [bytes.to_vec(), add_header(bytes), add_header(&edited)] {
        if let Ok(model) = Model::from_bytes(&file) {
            model.transform(DMatrix::from_element(model.features(), 1, 1.0)).ok();
        }
    }
});
