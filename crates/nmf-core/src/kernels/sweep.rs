//! Coordinate descent on ½hᵀGh − cᵀh over h ≥ 0, for every lane at once.
//!
//! The descent directions of a few coordinates come from one register-blocked product. Each move
//! is then folded into the directions after it, so the result is that of one coordinate at a time.

#![allow(clippy::needless_range_loop, reason = "the indices name registers")]

use pulp::Simd;

use super::Lanes;
use super::product::{
    Strip, for_row_blocks, get_strip_width, iter_strips, load_strip, multiply_block, store_strip,
};
use super::simd::{Isa, dispatch, unrolled};
use crate::kernels::Real;

/// `negated` is −G, and `steps[k]` is 1/Gₖₖ, or zero for a coordinate that must not move.
pub(super) fn sweep<T: Real>(
    isa: Isa,
    negated: &[T],
    steps: &[T],
    target: &[Lanes<T>],
    h: &mut [Lanes<T>],
    sweeps: usize,
) {
    dispatch!(isa, |simd| for _ in 0..sweeps {
        sweep_once(simd, negated, steps, target, h);
    });
}

#[inline(always)]
fn sweep_once<T: Real, S: Simd>(
    simd: S,
    negated: &[T],
    steps: &[T],
    target: &[Lanes<T>],
    h: &mut [Lanes<T>],
) {
    let rank = h.len();

    for_row_blocks!(S, rank, |first, N| {
        let lines = &negated[first * rank..];
        for lane in iter_strips::<T, S>() {
            let mut negative_gradient =
                multiply_block::<T, S, N>(simd, &target[first..], lines, rank, h, lane);
            // As a loop this would be too long to unroll, and `negative_gradient` would leave the registers.
            unrolled!(K in [0, 1, 2, 3, 4, 5], if K < N && steps[first + K] != T::ZERO {
                let couplings = &lines[first + K..];
                let row = &mut h[first + K];
                step::<T, S, N, K>(simd, &mut negative_gradient, steps[first + K], couplings, rank, row, lane);
            });
        }
    });
}

/// Moves coordinate `K` of a block, which is `row`, and corrects the directions after it.
#[inline(always)]
fn step<T: Real, S: Simd, const N: usize, const K: usize>(
    simd: S,
    negative_gradient: &mut [Strip<T, S>; N],
    size: T,
    couplings: &[T],
    rank: usize,
    row: &mut Lanes<T>,
    lane: usize,
) {
    let (size, zero) = (T::vector_splat(simd, size), T::vector_splat(simd, T::ZERO));
    let before = load_strip::<T, S>(row, lane);
    let mut after = before;
    for v in 0..get_strip_width::<T, S>() {
        after[v] = T::vector_max(
            simd,
            T::vector_fma(simd, negative_gradient[K % N][v], size, before[v]),
            zero,
        );
    }
    store_strip::<T, S>(row, lane, &after);
    for later in K + 1..N {
        let coupling = T::vector_splat(simd, couplings[later * rank]);
        for v in 0..get_strip_width::<T, S>() {
            let change = T::vector_sub(simd, after[v], before[v]);
            negative_gradient[later][v] =
                T::vector_fma(simd, coupling, change, negative_gradient[later][v]);
        }
    }
}
