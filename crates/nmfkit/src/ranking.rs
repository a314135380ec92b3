//! The largest entries of a component or of its coefficients.

/// The indices of the `count` largest positive `values`, in descending order of value.
pub fn find_largest(values: impl IntoIterator<Item = f64>, count: usize) -> Vec<usize> {
    let mut entries: Vec<_> =
        values.into_iter().enumerate().filter(|entry| entry.1 > 0.0).collect();
    let compare = |a: &(usize, f64), b: &(usize, f64)| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0));
    if count < entries.len() {
        entries.select_nth_unstable_by(count, compare);
        entries.truncate(count);
    }
    entries.sort_unstable_by(compare);
    entries.into_iter().map(|(index, _)| index).collect()
}
