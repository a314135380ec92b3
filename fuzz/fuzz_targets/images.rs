#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(matrix) = nmf_io::images::parse(bytes.into()) {
        let [samples, features] = matrix.shape();
        assert!(matrix.features.labels.as_ref().is_none_or(|labels| labels.len() == features));
        if samples * features <= 1 << 16 {
            assert_eq!(matrix.to_columns::<f32>().len(), samples * features);
        }
    }
});
