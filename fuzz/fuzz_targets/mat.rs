#![no_main]

use nmf_io::Value;

/// A valid little-endian header, so that the fuzzer spends its time on the variables.
const HEADER: [u8; 128] = {
    let mut header = [b' '; 128];
    (header[124], header[125], header[126], header[127]) = (0, 1, b'I', b'M');
    header
};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    for file in [bytes.to_vec(), [&HEADER, bytes].concat()] {
        for variable in nmf_io::mat::parse(file).unwrap_or_default() {
            match variable.value {
                Value::Dense(array) => drop(array.to_vec::<f64>(nmf_io::Order::RowMajor)),
                Value::Sparse(sparse) => {
                    let [rows, columns] = sparse.shape();
                    assert!(
                        sparse.entries().all(|(row, column, _)| row < rows && column < columns)
                    );
                }
                _ => {}
            }
        }
    }
});
