#![no_main]

/// A valid header, whose keys the fuzzer's text overrides.
const HEADER: &[u8] = b"ENVI\nsamples = 3\nlines = 2\nbands = 2\ndata type = 2\n";

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    for header in [bytes, &[HEADER, bytes].concat()] {
        if let Ok(cube) = nmf_io::envi::parse(header, (0..=255).collect()) {
            assert_eq!(cube.features.labels.as_ref().map(Vec::len), Some(cube.shape()[1]));
            assert_eq!(cube.to_columns::<f32>().len(), cube.transposed().to_columns::<f64>().len());
        }
    }
});
