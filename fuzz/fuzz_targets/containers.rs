#![no_main]

// HDF5 and xlsx files, and the detection of formats, which all start from a path.
libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let path = std::env::temp_dir().join(format!("nmf-fuzz-{}", std::process::id()));
    std::fs::write(&path, bytes).unwrap();
    if let Ok(matrix) = nmf_io::read(&path, &Default::default()) {
        for (axis, length) in [&matrix.samples, &matrix.features].into_iter().zip(matrix.shape()) {
            assert!(axis.labels.as_ref().is_none_or(|labels| labels.len() == length));
        }
    }
    std::fs::remove_file(&path).unwrap();
});
