//! Transposition in registers, which lets one product kernel serve both memory orders.

use pulp::Simd;

use super::simd::{Isa, prefetch};
use super::{LANES, Lanes};
use crate::kernels::Real;

/// The block to prefetch while another is read, placed from that one's start.
#[derive(Clone, Copy, Default)]
pub(crate) struct PrefetchOffset {
    pub(crate) start: usize,
    pub(crate) stride: usize,
}

impl PrefetchOffset {
    /// Call it beside each load: requests that come in a burst are dropped.
    #[inline(always)]
    pub(crate) fn fetch<E>(self, isa: Isa, values: &[E], line: usize, offset: usize) {
        prefetch(isa, values, self.start + line * self.stride + offset);
    }
}

/// Lines of values, `stride` apart.
#[derive(Clone, Copy)]
pub(crate) struct Lines<'v, T> {
    pub(crate) values: &'v [T],
    pub(crate) stride: usize,
    #[cfg_attr(not(target_arch = "x86_64"), allow(dead_code, reason = "only x86 prefetches"))]
    pub(crate) prefetch_offset: PrefetchOffset,
}

impl<'v, T> Lines<'v, T> {
    pub(crate) fn from_rows(rows: &'v [Lanes<T>]) -> Self {
        Self {
            values: rows.as_flattened(),
            stride: LANES,
            prefetch_offset: PrefetchOffset::default(),
        }
    }
}

/// `out[i·length + j] = scale · lines[j][i]`, for i < `count` and j < `length`.
pub(super) fn transpose<T: Real>(
    isa: Isa,
    lines: Lines<'_, T>,
    scale: T,
    out: &mut [T],
    length: usize,
    count: usize,
) {
    let wide = match isa {
        #[cfg(target_arch = "x86_64")]
        Isa::Avx512(simd) => super::simd::run_with(
            simd,
            #[inline(always)]
            || avx512::transpose_whole_lines(simd, lines, scale, out, length, count),
        ),
        _ => 0,
    };
    if wide == count {
        return;
    }
    let lines = Lines { values: &lines.values[wide..], ..lines };
    let (out, count) = (&mut out[wide * length..], count - wide);
    let (lines_done, length_done) = match isa.narrow() {
        #[cfg(target_arch = "x86_64")]
        Isa::Avx2(simd) => super::simd::run_with(
            simd,
            #[inline(always)]
            // Constant sizes remove the bounds checks, which would take most of the time.
            || match (length, count) {
                (LANES, LANES) => {
                    avx2::transpose_whole_blocks(simd, lines, scale, out, LANES, LANES)
                }
                (_, LANES) => avx2::transpose_whole_blocks(simd, lines, scale, out, length, LANES),
                _ => avx2::transpose_whole_blocks(simd, lines, scale, out, length, count),
            },
        ),
        _ => (0, 0),
    };
    let first_unfinished = if length_done == length { lines_done } else { 0 };
    for i in first_unfinished..count {
        let start = if i < lines_done { length_done } else { 0 };
        for j in start..length {
            out[i * length + j] = scale * lines.values[j * lines.stride + i];
        }
    }
}

/// The sum of each of four vectors. A transposition takes half the shuffles of four reductions.
#[inline(always)]
pub(super) fn sum_vectors<T: Real, S: Simd>(
    simd: S,
    isa: Isa,
    [a, b, c, d]: [T::Vector<S>; 4],
) -> [T; 4] {
    match isa {
        #[cfg(target_arch = "x86_64")]
        Isa::Avx2(simd) if size_of::<T>() == 4 && size_of_val(&a) == 32 => {
            bytemuck::cast(avx2::sum_vectors(simd, bytemuck::cast([a, b, c, d])))
        }
        _ => [
            T::vector_sum(simd, a),
            T::vector_sum(simd, b),
            T::vector_sum(simd, c),
            T::vector_sum(simd, d),
        ],
    }
}

#[cfg(target_arch = "x86_64")]
mod avx512 {
    #![allow(clippy::needless_range_loop, reason = "the indices name registers")]

    use std::arch::x86_64::{__m512, __m512i};

    use pulp::cast;
    use pulp::x86::V4;

    use super::{Isa, Lines};
    use crate::kernels::Real;
    use crate::kernels::simd::{load, store, unrolled, width};

    /// Writes the lines of `out` that whole squares cover, and returns their number.
    #[inline(always)]
    pub(super) fn transpose_whole_lines<T: Real>(
        simd: V4,
        Lines { values: source, stride, prefetch_offset }: Lines<'_, T>,
        scale: T,
        out: &mut [T],
        length: usize,
        count: usize,
    ) -> usize {
        let side = width::<T, V4>();
        let lines = if length.is_multiple_of(side) { count - count % side } else { 0 };
        let (scale, zero) = (T::vector_splat(simd, scale), T::vector_splat(simd, -T::ZERO));
        for j in (0..length).step_by(side) {
            for i in (0..lines).step_by(side) {
                let mut square = [zero; 16];
                for n in 0..side {
                    prefetch_offset.fetch(Isa::Avx512(simd), source, j + n, i);
                    let [line] = load::<T, V4, 1>(source, (j + n) * stride + i);
                    square[n] = T::vector_fma(simd, line, scale, zero);
                }
                // As many perfect shuffles as an index has bits exchange rows and columns.
                unrolled!(BIT in [0, 1, 2, 3], if 1 << BIT < side {
                    square = shuffle_lines::<T>(simd, square);
                });
                for n in 0..side {
                    store::<T, V4, 1>(out, (i + n) * length + j, &[square[n]]);
                }
            }
        }
        lines
    }

    /// Interleaves each line in the first half of a square with its match in the second.
    #[inline(always)]
    fn shuffle_lines<T: Real>(simd: V4, square: [T::Vector<V4>; 16]) -> [T::Vector<V4>; 16] {
        let (half, mut out) = (width::<T, V4>() / 2, square);
        let orders: [__m512i; 2] = cast(const { build_interleave_indices(size_of::<T>() / 4) });
        for n in 0..half {
            let [a, b]: [__m512; 2] = bytemuck::cast([square[n], square[n + half]]);
            for part in 0..2 {
                let mixed = simd.avx512f._mm512_permutex2var_ps(a, orders[part], b);
                out[2 * n + part] = bytemuck::cast(mixed);
            }
        }
        out
    }

    /// Where each 32-bit word of two interleaved vectors comes from, for values of `words` words.
    const fn build_interleave_indices(words: usize) -> [u32; 32] {
        let (mut origins, mut word) = ([0; 32], 0);
        while word < 32 {
            let value = word / words;
            origins[word] = (value % 2 * 16 + value / 2 * words + word % words) as u32;
            word += 1;
        }
        origins
    }
}

#[cfg(target_arch = "x86_64")]
mod avx2 {
    use std::arch::x86_64::{__m128, __m256};

    use pulp::cast;
    use pulp::x86::V3;

    use super::{Isa, Lines};
    use crate::kernels::Real;

    /// Transposes the part that whole blocks cover, and returns its `count` and `length`.
    /// A block is half a vector of each of `width` source lines.
    #[inline(always)]
    pub(super) fn transpose_whole_blocks<T: Real>(
        simd: V3,
        Lines { values: source, stride, prefetch_offset }: Lines<'_, T>,
        scale: T,
        out: &mut [T],
        length: usize,
        count: usize,
    ) -> (usize, usize) {
        let width = size_of::<__m256>() / size_of::<T>();
        let half = width / 2;
        let (lines_done, length_done) = (count - count % half, length - length % width);
        let (scale, zero) = (T::vector_splat(simd, scale), T::vector_splat(simd, -T::ZERO));
        let out = &mut out[..lines_done * length];
        for j in (0..length / width).map(|group| group * width) {
            let mut lines = [&source[..0]; 8];
            for (n, line) in lines.iter_mut().enumerate().take(width) {
                *line = &source[(j + n) * stride..][..lines_done];
            }
            for block in 0..lines_done / half {
                // A block reads a quarter of a cache line from each line.
                if block % 4 == 0 {
                    (j..j + width).for_each(|line| {
                        prefetch_offset.fetch(Isa::Avx2(simd), source, line, block * half)
                    });
                }
                let mut halves = [cast([0f32; 8]); 4];
                for (n, pair) in halves.iter_mut().enumerate().take(half) {
                    let (low, high) = (
                        &lines[n][block * half..][..half],
                        &lines[n + half][block * half..][..half],
                    );
                    *pair = simd.avx._mm256_set_m128(load_half_vector(high), load_half_vector(low));
                }
                for (n, &line) in transpose_halves::<T>(simd, halves).iter().enumerate().take(half)
                {
                    let scaled = T::vector_fma(
                        simd,
                        bytemuck::cast(cast::<__m256, [u8; 32]>(line)),
                        scale,
                        zero,
                    );
                    out[(block * half + n) * length + j..][..width]
                        .copy_from_slice(bytemuck::cast_slice(&[scaled]));
                }
            }
        }
        (lines_done, length_done)
    }

    #[inline(always)]
    pub(super) fn sum_vectors(simd: V3, vectors: [__m256; 4]) -> __m128 {
        let (avx, [a, b, c, d]) = (simd.avx, transpose_halves::<f32>(simd, vectors));
        let sums = avx._mm256_add_ps(avx._mm256_add_ps(a, b), avx._mm256_add_ps(c, d));
        simd.sse._mm_add_ps(avx._mm256_castps256_ps128(sums), avx._mm256_extractf128_ps::<1>(sums))
    }

    #[inline(always)]
    fn load_half_vector<T: Real>(values: &[T]) -> __m128 {
        bytemuck::pod_read_unaligned(bytemuck::cast_slice(values))
    }

    /// Transposes the square in the low halves and the square in the high halves.
    #[inline(always)]
    fn transpose_halves<T>(simd: V3, [a, b, c, d]: [__m256; 4]) -> [__m256; 4] {
        let avx = simd.avx;
        if size_of::<T>() == size_of::<f64>() {
            return [
                avx._mm256_shuffle_ps::<0x44>(a, b),
                avx._mm256_shuffle_ps::<0xEE>(a, b),
                c,
                d,
            ];
        }
        let (ab_low, ab_high) = (avx._mm256_unpacklo_ps(a, b), avx._mm256_unpackhi_ps(a, b));
        let (cd_low, cd_high) = (avx._mm256_unpacklo_ps(c, d), avx._mm256_unpackhi_ps(c, d));
        [
            avx._mm256_shuffle_ps::<0x44>(ab_low, cd_low),
            avx._mm256_shuffle_ps::<0xEE>(ab_low, cd_low),
            avx._mm256_shuffle_ps::<0x44>(ab_high, cd_high),
            avx._mm256_shuffle_ps::<0xEE>(ab_high, cd_high),
        ]
    }
}
