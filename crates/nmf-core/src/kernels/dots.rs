//! Inner products of contiguous samples with a few directions, with vectors along the features.
//!
//! A sample is read as its whole runs of [`MIN_FEATURE_COUNT`] values, and then its last such run, which
//! overlaps them. The directions hold zeros at the overlap.

#![allow(clippy::needless_range_loop, reason = "the indices name registers")]

use pulp::Simd;

use super::product::{choose_block_rows, for_row_blocks};
use super::simd::{Isa, dispatch, load, prefetch, width};
use super::{LANES, Lanes};
use crate::kernels::{Real, Rows};

/// Samples in a register block.
const SAMPLES: usize = 4;
/// The minimum number of features: the values in the widest vector.
pub(crate) const MIN_FEATURE_COUNT: usize = 16;

type Run<T> = [T; MIN_FEATURE_COUNT];

/// Up to [`LANES`] samples of `features` values each, `stride` apart.
#[derive(Clone, Copy)]
pub(crate) struct Samples<'v, T> {
    pub(crate) values: &'v [T],
    pub(crate) stride: usize,
    pub(crate) features: usize,
    pub(crate) count: usize,
}

/// Directions in the order that samples are read, after one of all ones.
pub(crate) struct Directions<T> {
    rows: Rows<T>,
    /// The values in whole runs.
    aligned_length: usize,
}

impl<T: Real> Directions<T> {
    /// `get(feature, k)` is an entry of direction k.
    pub(crate) fn new(features: usize, rank: usize, get: impl Fn(usize, usize) -> T) -> Self {
        let count = rank + 1;
        let aligned_length = (features - 1) / MIN_FEATURE_COUNT * MIN_FEATURE_COUNT;
        let mut rows = Rows::zeros((count * (aligned_length + MIN_FEATURE_COUNT)).div_ceil(LANES));
        let lines = rows.as_flattened_mut().chunks_exact_mut(aligned_length + MIN_FEATURE_COUNT);
        for (k, line) in lines.take(count).enumerate() {
            for feature in 0..features {
                let overlap = if feature < aligned_length {
                    0
                } else {
                    aligned_length + MIN_FEATURE_COUNT - features
                };
                line[feature + overlap] = if k == 0 { T::ONE } else { get(feature, k - 1) };
            }
        }
        Self { rows, aligned_length }
    }

    /// The runs of each direction in turn.
    #[inline(always)]
    fn as_runs(&self) -> &[Run<T>] {
        self.rows.as_flattened().as_chunks().0
    }
}

/// The whole runs of a sample or a direction, and its last run.
type Line<'v, T> = (&'v [Run<T>], &'v Run<T>);

/// Writes each sample's product with direction k to `products[k]`, and its squared norm to `norms`.
/// Lanes past the last sample get values that mean nothing.
pub(super) fn compute_dots<T: Real>(
    isa: Isa,
    samples: Samples<'_, T>,
    directions: &Directions<T>,
    products: &mut [Lanes<T>],
    norms: Option<&mut Lanes<T>>,
) {
    dispatch!(isa, |simd| compute_dots_with(simd, isa, samples, directions, products, norms));
}

#[inline(always)]
fn compute_dots_with<T: Real, S: Simd>(
    simd: S,
    isa: Isa,
    Samples { values, stride, features, count }: Samples<'_, T>,
    directions: &Directions<T>,
    products: &mut [Lanes<T>],
    mut norms: Option<&mut Lanes<T>>,
) {
    // The norms take the row of the direction of ones, in the first register block.
    let first_row = usize::from(norms.is_none());
    let row_count = products.len() + 1 - first_row;
    let block_count = row_count.div_ceil(choose_block_rows::<S>(usize::MAX)).max(1);
    let (runs, run_count) = (directions.as_runs(), directions.aligned_length / MIN_FEATURE_COUNT);
    let step = features.div_ceil(block_count * (run_count + 1) * count_cache_lines::<T>());
    let placeholder = (&runs[..run_count], &runs[0]);
    for lane in (0..count.min(LANES)).step_by(SAMPLES) {
        let mut lines = [placeholder; SAMPLES];
        for s in 0..SAMPLES {
            let line = &values[(lane + s).min(count - 1) * stride..][..features];
            let last = line.last_chunk().expect("a sample has at least one run");
            lines[s] = (&line.as_chunks().0[..run_count], last);
        }
        let mut cursor = Cursor { isa, values, index: (lane + 4 * SAMPLES) * stride, step };
        for_row_blocks!(S, row_count, |offset, N| {
            let first = first_row + offset;
            let mut along = [placeholder; N];
            for n in 0..N {
                let line = &runs[(first + n) * (run_count + 1)..];
                along[n] = (&line[..run_count], &line[run_count]);
            }
            let totals = match first {
                0 => compute_block::<T, S, N, true>(simd, lines, along, &mut cursor),
                _ => compute_block::<T, S, N, false>(simd, lines, along, &mut cursor),
            };
            for n in 0..N {
                let out = match (first + n, norms.as_deref_mut()) {
                    (0, Some(norms)) => norms,
                    (row, _) => &mut products[row - 1],
                };
                out[lane..][..SAMPLES].copy_from_slice(&totals[n]);
            }
        });
    }
}

/// The cache lines in a run.
const fn count_cache_lines<T>() -> usize {
    size_of::<Run<T>>() / 64
}

/// Prefetches later samples in storage order, at an even rate over the register blocks.
struct Cursor<'v, T> {
    isa: Isa,
    values: &'v [T],
    index: usize,
    step: usize,
}

impl<T> Cursor<'_, T> {
    /// Advances by the part that is due for one run of each sample.
    #[inline(always)]
    fn prefetch_next(&mut self) {
        for _ in 0..SAMPLES * count_cache_lines::<T>() {
            prefetch(self.isa, self.values, self.index);
            self.index += self.step;
        }
    }
}

/// Each direction's product with each sample. With `HAS_NORMS`, the first direction is that of
/// ones, and its product is with the squares.
#[inline(always)]
fn compute_block<T: Real, S: Simd, const N: usize, const HAS_NORMS: bool>(
    simd: S,
    lines: [Line<'_, T>; SAMPLES],
    along: [Line<'_, T>; N],
    cursor: &mut Cursor<'_, T>,
) -> [[T; SAMPLES]; N] {
    let (zero, lanes) = (T::vector_splat(simd, T::ZERO), width::<T, S>());
    let mut sums = [[zero; SAMPLES]; N];
    macro_rules! add_run {
        (|$line:ident| $run:expr, $is_last:expr) => {
            cursor.prefetch_next();
            for vector in 0..MIN_FEATURE_COUNT / lanes {
                // Holding the directions, and not the samples, fits in sixteen registers.
                let mut w = [zero; N];
                for n in 0..N {
                    let $line = along[n];
                    [w[n]] = load::<T, S, 1>($run, vector * lanes);
                }
                for s in 0..SAMPLES {
                    let $line = lines[s];
                    let [x] = load::<T, S, 1>($run, vector * lanes);
                    for n in 0..N {
                        let factor = match (HAS_NORMS && n == 0, $is_last) {
                            (false, _) => w[n],
                            (true, false) => x,
                            (true, true) => T::vector_fma(simd, w[n], x, zero),
                        };
                        sums[n][s] = T::vector_fma(simd, factor, x, sums[n][s]);
                    }
                }
            }
        };
    }
    for run in 0..lines[0].0.len() {
        add_run!(|line| &line.0[run], false);
    }
    add_run!(|line| line.1, true);
    let mut totals = [[T::ZERO; SAMPLES]; N];
    for n in 0..N {
        for s in 0..SAMPLES {
            totals[n][s] = T::vector_sum(simd, sums[n][s]);
        }
    }
    totals
}
