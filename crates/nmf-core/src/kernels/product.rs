//! Register-blocked products of a small matrix with rows of lanes.

#![allow(clippy::needless_range_loop, reason = "the indices name registers")]

use pulp::Simd;

use super::simd::{Isa, dispatch, load, store, width};
use super::{LANES, Lanes};
use crate::kernels::Real;

/// The maximum number of vectors side by side in a register block.
const STRIP: usize = 4;

/// A row of a register block. Only its first [`get_strip_width`] vectors are used.
pub(super) type Strip<T, S> = [<T as super::Vectorized>::Vector<S>; STRIP];

/// Vectors side by side in a register block: fewer than [`STRIP`] if they span the lanes.
#[inline(always)]
pub(super) fn get_strip_width<T: Real, S: Simd>() -> usize {
    STRIP.min(LANES / width::<T, S>())
}

/// Rows in the next register block, of `remaining_rows` in all. Three rows, their broadcasts and one load
/// fill sixteen registers. Blocks are even, since a short one has too few sums to hide the latency
/// of a multiply-add.
#[inline(always)]
pub(super) fn choose_block_rows<S: Simd>(remaining_rows: usize) -> usize {
    let max_rows = if S::REGISTER_COUNT >= 32 { 6 } else { 3 };
    if remaining_rows > max_rows {
        remaining_rows.div_ceil(2).min(max_rows)
    } else {
        remaining_rows
    }
}

/// Runs `$body` over `0..$count` in register blocks of `$n` rows from `$first`.
macro_rules! for_row_blocks {
    ($simd:ty, $count:expr, |$first:ident, $n:ident| $body:expr) => {
        let mut $first = 0;
        while $first < $count {
            let rows = super::product::choose_block_rows::<$simd>($count - $first);
            super::simd::with_constant!(rows in [1, 2, 3, 4, 5, 6], |$n| $body);
            $first += rows;
        }
    };
}
pub(super) use for_row_blocks;

/// The first lane of each strip.
#[inline(always)]
pub(super) fn iter_strips<T: Real, S: Simd>() -> impl Iterator<Item = usize> {
    let lanes = get_strip_width::<T, S>() * width::<T, S>();
    (0..LANES / lanes).map(move |strip| strip * lanes)
}

#[inline(always)]
pub(super) fn load_strip<T: Real, S: Simd>(row: &Lanes<T>, lane: usize) -> Strip<T, S> {
    let mut vectors: Strip<T, S> = bytemuck::Zeroable::zeroed();
    for v in 0..get_strip_width::<T, S>() {
        [vectors[v]] = load::<T, S, 1>(row, lane + v * width::<T, S>());
    }
    vectors
}

#[inline(always)]
pub(super) fn store_strip<T: Real, S: Simd>(
    row: &mut Lanes<T>,
    lane: usize,
    vectors: &Strip<T, S>,
) {
    for v in 0..get_strip_width::<T, S>() {
        store::<T, S, 1>(row, lane + v * width::<T, S>(), &[vectors[v]]);
    }
}

/// `sums[n] += factors[n] · row`, on the strip from `lane`.
#[inline(always)]
fn add_outer<T: Real, S: Simd, const N: usize>(
    simd: S,
    sums: &mut [Strip<T, S>; N],
    factors: [T; N],
    row: &Lanes<T>,
    lane: usize,
) {
    let values = load_strip::<T, S>(row, lane);
    for v in 0..get_strip_width::<T, S>() {
        for n in 0..N {
            sums[n][v] =
                T::vector_fma(simd, T::vector_splat(simd, factors[n]), values[v], sums[n][v]);
        }
    }
}

/// `start[n] + Σₖ matrix[n·stride + k] · rows[k]`, on the strip from `lane`.
#[inline(always)]
pub(super) fn multiply_block<T: Real, S: Simd, const N: usize>(
    simd: S,
    start: &[Lanes<T>],
    matrix: &[T],
    stride: usize,
    rows: &[Lanes<T>],
    lane: usize,
) -> [Strip<T, S>; N] {
    let mut sums = [[T::vector_splat(simd, T::ZERO); STRIP]; N];
    let mut lines = [&matrix[..rows.len()]; N];
    for n in 0..N {
        sums[n] = load_strip::<T, S>(&start[n], lane);
        lines[n] = &matrix[n * stride..][..rows.len()];
    }
    for k in 0..rows.len() {
        let mut factors = [T::ZERO; N];
        for n in 0..N {
            factors[n] = lines[n][k];
        }
        add_outer(simd, &mut sums, factors, &rows[k], lane);
    }
    sums
}

pub(super) fn accumulate<T: Real>(
    isa: Isa,
    rows: &[Lanes<T>],
    matrix: &[T],
    stride: usize,
    out: &mut [Lanes<T>],
) {
    dispatch!(isa, |simd| accumulate_with(simd, rows, matrix, stride, out));
}

#[inline(always)]
fn accumulate_with<T: Real, S: Simd>(
    simd: S,
    rows: &[Lanes<T>],
    matrix: &[T],
    stride: usize,
    out: &mut [Lanes<T>],
) {
    for_row_blocks!(S, out.len(), |first, N| {
        let out = &mut out[first..][..N];
        for lane in iter_strips::<T, S>() {
            let sums =
                multiply_block::<T, S, N>(simd, out, &matrix[first * stride..], stride, rows, lane);
            for n in 0..N {
                store_strip::<T, S>(&mut out[n], lane, &sums[n]);
            }
        }
    });
}

pub(super) fn predict<T: Real>(
    isa: Isa,
    basis: &[Lanes<T>],
    coefficients: &[Lanes<T>],
    out: &mut [Lanes<T>],
) {
    dispatch!(isa, |simd| predict_with(simd, basis, coefficients, out));
}

#[inline(always)]
fn predict_with<T: Real, S: Simd>(
    simd: S,
    basis: &[Lanes<T>],
    coefficients: &[Lanes<T>],
    out: &mut [Lanes<T>],
) {
    for_row_blocks!(S, out.len(), |first, N| {
        assert!(first <= LANES - N);
        for lane in iter_strips::<T, S>() {
            let mut sums = [[T::vector_splat(simd, T::ZERO); STRIP]; N];
            for (component, row) in basis.iter().zip(coefficients) {
                let mut factors = [T::ZERO; N];
                factors.copy_from_slice(&component[first..][..N]);
                add_outer(simd, &mut sums, factors, row, lane);
            }
            for n in 0..N {
                store_strip::<T, S>(&mut out[first + n], lane, &sums[n]);
            }
        }
    });
}
