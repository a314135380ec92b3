//! Products at the stored entries of sparse data.
//!
//! The basis is held feature by feature, with its rank padded to whole vectors, so an entry costs
//! a few contiguous loads. Those loads set the pace, so vectors of over 32 bytes gain nothing.

#![allow(clippy::needless_range_loop, reason = "the indices name registers")]

use std::ops::Range;

use pulp::Simd;

use super::simd::{Isa, dispatch, load, prefetch, store, width, with_constant};
use super::transpose::sum_vectors;
use super::{LANES, Lanes, packed};
use crate::kernels::{Element, Real};

/// The widest vector in use here, in bytes.
const MAX_VECTOR_BYTES: usize = 32;
/// Rows of a Gram matrix in a register block.
const GRAM_ROWS: usize = 4;
/// Entries that are processed together, which hides the latency of each.
const UNROLL: usize = 4;
/// The entries between the prefetch of a row and its use, which cover the latency of main memory.
const PREFETCH_DISTANCE: usize = 24;
/// A smaller basis stays in the second-level cache, where prefetching only adds instructions.
const MIN_PREFETCHED_BYTES: usize = 1 << 20;

/// The length of one feature's row in the basis.
pub(crate) fn pad_rank<T>(rank: usize) -> usize {
    rank.next_multiple_of(MAX_VECTOR_BYTES / size_of::<T>())
}

/// Where a run of stored entries lies in a panel of samples.
#[derive(Clone, Debug)]
pub(crate) struct Entries<'a> {
    /// The feature of each entry.
    pub(crate) features: &'a [u32],
    /// Lane j holds the entries `bounds[j]..bounds[j + 1]`.
    pub(crate) bounds: [u32; LANES + 1],
}

impl Entries<'_> {
    /// Each lane that holds entries, with their range.
    #[inline(always)]
    pub(crate) fn lanes(&self) -> impl Iterator<Item = (usize, Range<usize>)> {
        let ranges = self.bounds.windows(2).map(|pair| pair[0] as usize..pair[1] as usize);
        ranges.enumerate().filter(|(_, range)| !range.is_empty())
    }
}

/// The basis from one component on.
#[derive(Clone, Copy)]
struct Columns<'b, T> {
    values: &'b [T],
    /// Narrow, so that no index can overflow and one comparison checks it.
    padded: u32,
    isa: Isa,
}

impl<'b, T: Real> Columns<'b, T> {
    #[inline(always)]
    fn new(isa: Isa, basis: &'b [T], rank: usize, first: usize) -> Self {
        Self { values: &basis[first..], padded: pad_rank::<T>(rank) as u32, isa }
    }

    /// The features to prefetch, a block for each block of the line that starts at `entry`.
    #[inline(always)]
    fn list_prefetched<'e>(self, entries: &Entries<'e>, entry: usize) -> &'e [[u32; UNROLL]] {
        let features = entries.features.get(entry + PREFETCH_DISTANCE..);
        let is_large = size_of_val(self.values) >= MIN_PREFETCHED_BYTES;
        features.filter(|_| is_large).unwrap_or_default().as_chunks().0
    }

    /// Asks for the first and, if it may be in another cache line, the last of `N` vectors.
    #[inline(always)]
    fn prefetch<S: Simd, const N: usize>(self, features: Option<&[u32; UNROLL]>) {
        let Some(features) = features else { return };
        for &feature in features {
            let start = feature as usize * self.padded as usize;
            prefetch(self.isa, self.values, start);
            if N > 2 {
                prefetch(self.isa, self.values, start + (N - 1) * width::<T, S>());
            }
        }
    }

    #[inline(always)]
    fn row(self, feature: u32, length: usize) -> &'b [T] {
        let start = feature as usize * self.padded as usize;
        &self.values[start..start + length]
    }

    #[inline(always)]
    fn vectors<S: Simd, const N: usize>(self, feature: u32) -> [T::Vector<S>; N] {
        load::<T, S, N>(self.row(feature, N * width::<T, S>()), 0)
    }
}

/// Runs `$body` over the rank in blocks of `$n` ≤ 4 vectors from component `$first`.
macro_rules! for_rank_blocks {
    ($rank:expr, $width:expr, |$first:ident, $n:ident| $body:expr) => {
        for $first in (0..$rank).step_by(4 * $width) {
            let vectors = ($rank - $first).div_ceil($width).min(4);
            with_constant!(vectors in [1, 2, 3, 4], |$n| $body)
        }
    };
}

/// `out[k][lane] += Σ values[e] · basis[feature(e)][k]`, over the entries e of each lane.
pub(super) fn add_cross<T: Real>(
    isa: Isa,
    entries: &Entries<'_>,
    values: &[T],
    basis: &[T],
    out: &mut [Lanes<T>],
) {
    let isa = isa.narrow();
    dispatch!(isa, |simd| add_cross_with(simd, isa, entries, values, basis, out));
}

#[inline(always)]
fn add_cross_with<T: Real, S: Simd>(
    simd: S,
    isa: Isa,
    entries: &Entries<'_>,
    values: &[T],
    basis: &[T],
    out: &mut [Lanes<T>],
) {
    for_rank_blocks!(out.len(), width::<T, S>(), |first, N| {
        let columns = Columns::new(isa, basis, out.len(), first);
        for (lane, range) in entries.lanes() {
            let (features, prefetched) =
                (&entries.features[range.clone()], columns.list_prefetched(entries, range.start));
            let sums =
                sum_weighted_rows::<T, S, N>(simd, features, &values[range], columns, prefetched);
            add_to_lane::<T, S, N>(&sums, &mut out[first..], lane);
        }
    });
}

/// Adds the values in `sums` to one lane of each of the first `rows`.
#[inline(always)]
fn add_to_lane<T: Real, S: Simd, const N: usize>(
    sums: &[T::Vector<S>; N],
    rows: &mut [Lanes<T>],
    lane: usize,
) {
    let mut spilled = [T::ZERO; 2 * LANES];
    store::<T, S, N>(&mut spilled, 0, sums);
    for (row, &sum) in rows.iter_mut().zip(&spilled[..N * width::<T, S>()]) {
        row[lane % LANES] += sum;
    }
}

/// Splits a line of `length` > 0 entries into a number of whole blocks, and the indices of a last
/// block that repeats the last entry. A loop over the remainder would be mispredicted on most lines.
#[inline(always)]
fn split_line(length: usize) -> (usize, [usize; UNROLL]) {
    let (block_count, mut last) = ((length - 1) / UNROLL, [0; UNROLL]);
    for i in 0..UNROLL {
        last[i] = (block_count * UNROLL + i).min(length - 1);
    }
    (block_count, last)
}

/// `Σₑ values[e] · basis[features[e]]`, in as many chains of multiply-adds as fit the registers.
#[inline(always)]
fn sum_weighted_rows<T: Real, S: Simd, const N: usize>(
    simd: S,
    features: &[u32],
    values: &[T],
    columns: Columns<'_, T>,
    prefetched: &[[u32; UNROLL]],
) -> [T::Vector<S>; N] {
    let chain_count = if N == 1 { UNROLL } else { 2 };
    let mut sums = [[T::vector_splat(simd, T::ZERO); N]; UNROLL];
    let (values, (block_count, last)) = (&values[..features.len()], split_line(features.len()));
    let blocks = features.as_chunks::<UNROLL>().0.iter().zip(values.as_chunks::<UNROLL>().0);
    for (block, (features, values)) in blocks.take(block_count).enumerate() {
        columns.prefetch::<S, N>(prefetched.get(block));
        for i in 0..UNROLL {
            let row = columns.vectors::<S, N>(features[i]);
            add_row(simd, &mut sums[i % chain_count], values[i], row);
        }
    }
    columns.prefetch::<S, N>(prefetched.get(block_count));
    for i in 0..UNROLL {
        // A lookup, since a select of floats compiles to a branch.
        let mask = (const { &[1.0f32, 0.0] })[usize::from(last[i] < last[0] + i)].to_real::<T>();
        let row = columns.vectors::<S, N>(features[last[i]]);
        add_row(simd, &mut sums[i % chain_count], mask * values[last[i]], row);
    }
    for chain in 1..chain_count {
        for n in 0..N {
            sums[0][n] = T::vector_add(simd, sums[0][n], sums[chain][n]);
        }
    }
    sums[0]
}

#[inline(always)]
fn add_row<T: Real, S: Simd, const N: usize>(
    simd: S,
    sums: &mut [T::Vector<S>; N],
    value: T,
    row: [T::Vector<S>; N],
) {
    for n in 0..N {
        sums[n] = T::vector_fma(simd, T::vector_splat(simd, value), row[n], sums[n]);
    }
}

/// `out[e] = Σₖ basis[feature(e)][k] · coefficients[k][lane(e)]`.
pub(super) fn predict<T: Real>(
    isa: Isa,
    entries: &Entries<'_>,
    basis: &[T],
    coefficients: &[Lanes<T>],
    out: &mut [T],
) {
    let isa = isa.narrow();
    dispatch!(isa, |simd| predict_with(simd, isa, entries, basis, coefficients, out));
}

#[inline(always)]
fn predict_with<T: Real, S: Simd>(
    simd: S,
    isa: Isa,
    entries: &Entries<'_>,
    basis: &[T],
    coefficients: &[Lanes<T>],
    out: &mut [T],
) {
    out.fill(T::ZERO);
    for_rank_blocks!(coefficients.len(), width::<T, S>(), |first, N| {
        let columns = Columns::new(isa, basis, coefficients.len(), first);
        let mut gathered = [T::ZERO; 2 * LANES];
        for (lane, range) in entries.lanes() {
            for (value, row) in
                gathered[..N * width::<T, S>()].iter_mut().zip(&coefficients[first..])
            {
                *value = row[lane % LANES];
            }
            let sample = load::<T, S, N>(&gathered, 0);
            let prefetched = columns.list_prefetched(entries, range.start);
            let (features, out) = (&entries.features[range.clone()], &mut out[range]);
            let (block_count, last) = split_line(features.len());
            let blocks = features.as_chunks().0.iter().zip(out.as_chunks_mut::<UNROLL>().0);
            for (block, (&features, out)) in blocks.take(block_count).enumerate() {
                columns.prefetch::<S, N>(prefetched.get(block));
                *out = add_dots::<T, S, N>(simd, features, columns, &sample, *out);
            }
            columns.prefetch::<S, N>(prefetched.get(block_count));
            let (mut last_features, mut sums) = ([0; UNROLL], [T::ZERO; UNROLL]);
            for i in 0..UNROLL {
                (last_features[i], sums[i]) = (features[last[i]], out[last[i]]);
            }
            sums = add_dots::<T, S, N>(simd, last_features, columns, &sample, sums);
            for i in 0..UNROLL {
                out[last[i]] = sums[i];
            }
        }
    });
}

/// `sums[i] + basis[features[i]] · sample`.
#[inline(always)]
fn add_dots<T: Real, S: Simd, const N: usize>(
    simd: S,
    features: [u32; UNROLL],
    columns: Columns<'_, T>,
    sample: &[T::Vector<S>; N],
    mut sums: [T; UNROLL],
) -> [T; UNROLL] {
    let mut products = [T::vector_splat(simd, T::ZERO); UNROLL];
    for i in 0..UNROLL {
        let row = columns.vectors::<S, N>(features[i]);
        for n in 0..N {
            products[i] = T::vector_fma(simd, row[n], sample[n], products[i]);
        }
    }
    let dots = sum_vectors::<T, S>(simd, columns.isa, products);
    for i in 0..UNROLL {
        sums[i] += dots[i];
    }
    sums
}

/// `out[packed(k) + l][lane] += Σ values[e] · basis[feature(e)][k] · basis[feature(e)][l]`, for l ≤ k.
pub(super) fn add_grams<T: Real>(
    isa: Isa,
    entries: &Entries<'_>,
    values: &[T],
    basis: &[T],
    rank: usize,
    out: &mut [Lanes<T>],
) {
    dispatch!(isa.narrow(), |simd| add_grams_with(simd, isa, entries, values, basis, rank, out));
}

#[inline(always)]
fn add_grams_with<T: Real, S: Simd>(
    simd: S,
    isa: Isa,
    entries: &Entries<'_>,
    values: &[T],
    basis: &[T],
    rank: usize,
    out: &mut [Lanes<T>],
) {
    let zero = T::vector_splat(simd, T::ZERO);
    for top in (0..rank).step_by(GRAM_ROWS) {
        let bottom = rank.min(top + GRAM_ROWS);
        for first in (0..bottom).step_by(2 * width::<T, S>()) {
            let (left, right) =
                (Columns::new(isa, basis, rank, top), Columns::new(isa, basis, rank, first));
            let vectors = (bottom - first).div_ceil(width::<T, S>()).min(2);
            with_constant!(vectors in [1, 2], |N| for (lane, range) in entries.lanes() {
                let mut sums = [[zero; N]; GRAM_ROWS];
                for (&feature, &value) in entries.features[range.clone()].iter().zip(&values[range]) {
                    let mut scaled = [zero; N];
                    add_row(simd, &mut scaled, value, right.vectors::<S, N>(feature));
                    for (sums, &factor) in sums.iter_mut().zip(left.row(feature, GRAM_ROWS)) {
                        add_row(simd, sums, factor, scaled);
                    }
                }
                for (k, sums) in (top..bottom).zip(sums).filter(|&(k, _)| k >= first) {
                    add_to_lane::<T, S, N>(&sums, &mut out[packed(k) + first..packed(k + 1)], lane);
                }
            });
        }
    }
}
