//! Elementwise operations and sums on rows of lanes.

use super::{LANES, Lanes, Real, build_lanes, vectorize};

/// The sum of the lanes, in `f64`.
#[inline(always)]
pub fn sum_lanes<T: Real>(lanes: &Lanes<T>) -> f64 {
    let mut sums = [0.0; 4];
    for values in lanes.as_chunks::<4>().0 {
        sums.iter_mut().zip(values).for_each(|(sum, value)| *sum += value.to_f64());
    }
    (sums[0] + sums[1]) + (sums[2] + sums[3])
}

/// `total += part`, entry by entry.
pub(crate) fn add_to<T: Real>(total: &mut [T], part: &[T]) {
    for_entries(total, part, |total, part| total + part);
}

/// For each lane, Σₖ a[k]·b[k] in `f64`.
pub(crate) fn compute_lane_dots<T: Real>(a: &[Lanes<T>], b: &[Lanes<T>]) -> Lanes<f64> {
    vectorize(
        #[inline(always)]
        || {
            let mut sums = [0.0; LANES];
            for (a, b) in a.iter().zip(b) {
                sums = build_lanes(|lane| sums[lane] + a[lane].to_f64() * b[lane].to_f64());
            }
            sums
        },
    )
}

/// `out[k][lane] = value(lane, out[k][lane], other[k][lane])`, with vector instructions.
#[inline(always)]
pub(crate) fn for_lanes<T: Real>(
    out: &mut [Lanes<T>],
    other: &[Lanes<T>],
    value: impl Fn(usize, T, T) -> T,
) {
    for_lanes_with(
        out,
        other,
        std::iter::repeat(()),
        #[inline(always)]
        move |(), lane, out, other| value(lane, out, other),
    );
}

/// [`for_lanes`] with one of `items` for each row. A bounds check in `value`, or a captured
/// reference that it reads in a branch, would make the loop scalar.
#[inline(always)]
pub(crate) fn for_lanes_with<T: Real, I: Copy>(
    out: &mut [Lanes<T>],
    other: &[Lanes<T>],
    items: impl IntoIterator<Item = I>,
    value: impl Fn(I, usize, T, T) -> T,
) {
    vectorize(
        #[inline(always)]
        move || {
            let mut items = items.into_iter();
            for k in 0..out.len().min(other.len()) {
                let Some(item) = items.next() else { return };
                let (row, other) = (&out[k], &other[k]);
                out[k] = build_lanes(
                    #[inline(always)]
                    |lane| value(item, lane, row[lane], other[lane]),
                );
            }
        },
    );
}

/// `out[i] = value(out[i], other[i])`, with vector instructions.
#[inline(always)]
pub(crate) fn for_entries<T: Real>(out: &mut [T], other: &[T], value: impl Fn(T, T) -> T) {
    vectorize(
        #[inline(always)]
        || out.iter_mut().zip(other).for_each(|(out, &other)| *out = value(*out, other)),
    );
}
