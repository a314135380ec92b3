//! Vector kernels, chosen at run time.
//!
//! Their unit is a row of [`LANES`] samples. Each sample stays in its own lane and sees the same
//! operations in the same order wherever it sits, so its result never depends on its neighbors.

pub(crate) mod dots;
mod gram;
mod lanes;
mod product;
mod real;
mod rows;
mod simd;
mod sparse;
mod sweep;
#[cfg(test)]
mod tests;
mod transpose;

use dots::{Directions, Samples};
pub use lanes::sum_lanes;
pub(crate) use lanes::{add_to, compute_lane_dots, for_entries, for_lanes, for_lanes_with};
pub(crate) use real::as_real;
pub use real::{Element, Real};
pub use rows::Rows;
pub(crate) use simd::{Isa, Vectorized};
pub(crate) use sparse::{Entries, pad_rank};
pub(crate) use transpose::{Lines, PrefetchOffset};

/// The number of samples that the kernels work on at once.
pub const LANES: usize = 32;

/// One value for each of [`LANES`] samples.
pub type Lanes<T> = [T; LANES];

/// Runs `work` compiled for the best vector instructions of this processor.
///
/// Mark the closure, and whatever it calls, `#[inline(always)]`: only inlined code is affected.
#[inline(always)]
pub fn vectorize<R>(work: impl FnOnce() -> R) -> R {
    simd::dispatch!(Isa::detect(), |_simd| work())
}

/// A row of `value(lane)`. Built apart from its destination, it needs no proof that the two do not
/// overlap, without which the compiler would go lane by lane.
#[inline(always)]
pub fn build_lanes<T: Real>(value: impl Fn(usize) -> T) -> Lanes<T> {
    let mut row = [T::ZERO; LANES];
    #[allow(clippy::needless_range_loop, reason = "an iterator's loop may stay out of line")]
    for lane in 0..LANES {
        row[lane] = value(lane);
    }
    end_row();
    row
}

/// Keeps the compiler from vectorizing the enclosing loop across rows, with slow gathers, in place
/// of along the lanes.
#[inline(always)]
pub(crate) fn end_row() {
    std::sync::atomic::compiler_fence(std::sync::atomic::Ordering::SeqCst);
}

/// Where row k of a lower triangle starts.
#[inline(always)]
pub(crate) fn packed(k: usize) -> usize {
    k * (k + 1) / 2
}

/// The kernels of one precision. As a static table they are compiled once, in this crate.
#[allow(clippy::type_complexity, reason = "each field repeats its kernel's signature")]
pub struct Table<T> {
    pub(crate) accumulate: fn(Isa, &[Lanes<T>], &[T], usize, &mut [Lanes<T>]),
    pub(crate) predict: fn(Isa, &[Lanes<T>], &[Lanes<T>], &mut [Lanes<T>]),
    pub(crate) sweep: fn(Isa, &[T], &[T], &[Lanes<T>], &mut [Lanes<T>], usize),
    pub(crate) gram: fn(Isa, &[Lanes<T>], usize, &mut [f64]),
    pub(crate) transpose: fn(Isa, Lines<'_, T>, T, &mut [T], usize, usize),
    pub(crate) dots:
        fn(Isa, Samples<'_, T>, &Directions<T>, &mut [Lanes<T>], Option<&mut Lanes<T>>),
    pub(crate) sparse_cross: fn(Isa, &Entries<'_>, &[T], &[T], &mut [Lanes<T>]),
    pub(crate) sparse_predict: fn(Isa, &Entries<'_>, &[T], &[Lanes<T>], &mut [T]),
    pub(crate) sparse_grams: fn(Isa, &Entries<'_>, &[T], &[T], usize, &mut [Lanes<T>]),
}

impl<T: Real> Table<T> {
    const fn new() -> Self {
        Self {
            accumulate: product::accumulate,
            predict: product::predict,
            sweep: sweep::sweep,
            gram: gram::gram,
            transpose: transpose::transpose,
            dots: dots::compute_dots,
            sparse_cross: sparse::add_cross,
            sparse_predict: sparse::predict,
            sparse_grams: sparse::add_grams,
        }
    }
}

static SINGLE: Table<f32> = Table::new();
static DOUBLE: Table<f64> = Table::new();

/// `out[n] += Σₖ matrix[n·stride + k] · rows[k]`.
#[inline]
pub fn accumulate<T: Real>(rows: &[Lanes<T>], matrix: &[T], stride: usize, out: &mut [Lanes<T>]) {
    (T::kernels().accumulate)(Isa::detect(), rows, matrix, stride, out);
}

/// Adds Wᵀ·tile to `out`, for a panel of W: `out[k] += Σᵢ basis[k][i] · tile[i]`.
#[inline]
pub fn cross<T: Real>(basis: &[Lanes<T>], tile: &[Lanes<T>], out: &mut [Lanes<T>]) {
    accumulate(tile, basis.as_flattened(), LANES, out);
}

/// Writes W·H to `out`, for a panel of each: `out[i] = Σₖ basis[k][i] · coefficients[k]`.
#[inline]
pub fn predict<T: Real>(basis: &[Lanes<T>], coefficients: &[Lanes<T>], out: &mut [Lanes<T>]) {
    (T::kernels().predict)(Isa::detect(), basis, coefficients, out);
}

/// Writes the first `out.len()` lanes of `tile`, which has [`LANES`] rows, as the rows of `out`.
#[inline]
pub fn transpose<T: Real>(tile: &[Lanes<T>], out: &mut [Lanes<T>]) {
    let count = out.len();
    let (source, target) = (Lines::from_rows(tile), out.as_flattened_mut());
    (T::kernels().transpose)(Isa::detect(), source, T::ONE, target, LANES, count);
}
