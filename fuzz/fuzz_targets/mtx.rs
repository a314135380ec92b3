#![no_main]

const LAYOUTS: [&str; 3] = ["coordinate real", "coordinate pattern", "array real"];
const SYMMETRIES: [&str; 3] = ["general", "symmetric", "skew-symmetric"];

// The first byte picks a banner, so that the fuzzer spends its time on the entries.
libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some((&selector, body)) = bytes.split_first() else {
        return;
    };
    let (layout, symmetry) =
        (LAYOUTS[selector as usize % 3], SYMMETRIES[selector as usize / 3 % 3]);
    let banner = format!("%%MatrixMarket matrix {layout} {symmetry}\n");
    for file in [bytes, &[banner.as_bytes(), body].concat()] {
        if let Ok(nmf_io::Value::Sparse(sparse)) = nmf_io::mtx::parse(file) {
            let [rows, columns] = sparse.shape();
            assert!(sparse.entries().all(|(row, column, _)| row < rows && column < columns));
        }
    }
});
