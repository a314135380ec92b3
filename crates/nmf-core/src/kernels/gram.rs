//! Inner products between the rows of a run of panels.

#![allow(clippy::needless_range_loop, reason = "the indices name registers")]

use pulp::Simd;

use super::simd::{Isa, dispatch, load, width};
use super::{LANES, Lanes};
use crate::kernels::Real;

const BLOCK_SIZE: usize = 3;

/// Adds Σ over panels and lanes of `panel[k] · panel[l]` to `out[k·rank + l]`, for l ≤ k.
pub(super) fn gram<T: Real>(isa: Isa, panels: &[Lanes<T>], rank: usize, out: &mut [f64]) {
    dispatch!(isa, |simd| for row in (0..rank).step_by(BLOCK_SIZE) {
        for column in (0..=row).step_by(BLOCK_SIZE) {
            add_block(simd, panels, rank, row, column, out);
        }
    });
}

#[inline(always)]
fn add_block<T: Real, S: Simd>(
    simd: S,
    panels: &[Lanes<T>],
    rank: usize,
    row: usize,
    column: usize,
    out: &mut [f64],
) {
    // A block that overhangs the rank repeats the last row, and drops those sums.
    let last = rank - 1;
    let mut sums = [[T::vector_splat(simd, T::ZERO); BLOCK_SIZE]; BLOCK_SIZE];
    for panel in panels.chunks_exact(rank) {
        let left = [&panel[row], &panel[last.min(row + 1)], &panel[last.min(row + 2)]];
        let right = [&panel[column], &panel[last.min(column + 1)], &panel[last.min(column + 2)]];
        for vector in 0..LANES / width::<T, S>() {
            let lane = vector * width::<T, S>();
            for k in 0..BLOCK_SIZE {
                for l in 0..BLOCK_SIZE {
                    let ([a], [b]) =
                        (load::<T, S, 1>(left[k], lane), load::<T, S, 1>(right[l], lane));
                    sums[k][l] = T::vector_fma(simd, a, b, sums[k][l]);
                }
            }
        }
    }
    for k in 0..BLOCK_SIZE {
        for l in 0..BLOCK_SIZE {
            if row + k < rank && column + l <= row + k {
                out[(row + k) * rank + column + l] += T::vector_sum(simd, sums[k][l]).to_f64();
            }
        }
    }
}
