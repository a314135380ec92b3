//! Deterministic subsamples of a range of indices.

/// At most `max_count` indices below `length`, evenly spaced.
pub(crate) fn sample_evenly(length: usize, max_count: usize) -> Vec<usize> {
    let count = length.min(max_count);
    (0..count).map(|index| index * length / count).collect()
}

/// One index below `length` from each of at most `max_count` equal strata. The offsets are
/// quasi-random, so that the sample does not alias with rows or columns.
pub(crate) fn sample_stratified(length: usize, max_count: usize) -> impl Iterator<Item = usize> {
    let count = length.min(max_count);
    let stratum_length = length as f64 / count as f64;
    (0..count).map(move |index| {
        let [start, end] = [index, index + 1].map(|bound| (bound as f64 * stratum_length) as usize);
        (start + (get_quasi_random(index) * (end - start) as f32) as usize).min(length - 1)
    })
}

/// The golden-ratio low-discrepancy sequence on [0, 1).
pub(crate) fn get_quasi_random(index: usize) -> f32 {
    ((index as u32).wrapping_mul(0x9E37_79B9) >> 8) as f32 / (1 << 24) as f32
}
