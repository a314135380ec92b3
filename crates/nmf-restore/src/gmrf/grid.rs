//! Flat storage for one tile, in which a step to a neighbor is a constant offset.
//!
//! Each row and the whole array are padded, so every stencil is one loop with no boundary case.

use std::ops::{Deref, DerefMut};

use nmf_core::backend::{LANES, Rows, vectorize};

use crate::parallel::update_vectorized;

/// The radius of the largest stencil, in pixels.
pub(super) const STENCIL_RADIUS: usize = 2;

/// One value for each cell of a grid, aligned for vector stores.
#[derive(Clone)]
pub(super) struct Array(Rows<f32>);

impl Deref for Array {
    type Target = [f32];

    fn deref(&self) -> &[f32] {
        self.0.as_flattened()
    }
}

impl DerefMut for Array {
    fn deref_mut(&mut self) -> &mut [f32] {
        self.0.as_flattened_mut()
    }
}

/// The layout of a tile's arrays.
#[derive(Clone, Copy)]
pub(super) struct Grid {
    pub height: usize,
    pub width: usize,
    margin: usize,
    /// The cells between the margins: a whole number of vectors.
    len: usize,
}

impl Grid {
    pub(super) fn new(height: usize, width: usize) -> Self {
        let stride = width + STENCIL_RADIUS;
        let margin = (STENCIL_RADIUS * (stride + 1)).next_multiple_of(LANES);
        Self { height, width, margin, len: (height * stride).next_multiple_of(LANES) }
    }

    /// The offset of the pixel below.
    pub(super) fn stride(self) -> isize {
        (self.width + STENCIL_RADIUS) as isize
    }

    pub(super) fn create_array(self) -> Array {
        Array(Rows::zeros((self.len + 2 * self.margin) / LANES))
    }

    /// One on the pixels, and zero in the padding.
    pub(super) fn create_mask(self) -> Array {
        let mut mask = self.create_array();
        (0..self.height).for_each(|row| self.row_mut(&mut mask, row).fill(1.0));
        mask
    }

    /// Each cell's neighbor at `offset`.
    fn shift(self, array: &[f32], offset: isize) -> &[f32] {
        &array[self.margin.wrapping_add_signed(offset)..][..self.len]
    }

    /// The index of a pixel in an array.
    pub(super) fn get_index(self, row: usize, column: usize) -> usize {
        self.margin + row * (self.width + STENCIL_RADIUS) + column
    }

    pub(super) fn row_mut(self, array: &mut [f32], row: usize) -> &mut [f32] {
        &mut array[self.get_index(row, 0)..][..self.width]
    }

    /// Sets each cell of `out` to `kernel(old value, its inputs)`.
    pub(super) fn update<const N: usize>(
        self,
        out: &mut [f32],
        inputs: [(&[f32], isize); N],
        kernel: impl Fn(f32, [f32; N]) -> f32,
    ) {
        let sources = inputs.map(|(array, offset)| self.shift(array, offset));
        update_vectorized(&mut out[self.margin..][..self.len], sources, kernel);
    }

    pub(super) fn dot(self, left: &[f32], right: &[f32]) -> f32 {
        let [left, right] = [left, right].map(|array| self.shift(array, 0).as_chunks::<LANES>().0);
        vectorize(
            #[inline(always)]
            || {
                let mut sums = [0.0; LANES];
                for (left, right) in left.iter().zip(right) {
                    for lane in 0..LANES {
                        sums[lane] += left[lane] * right[lane];
                    }
                }
                sums.iter().sum()
            },
        )
    }

    /// The weight of a pixel in its own [`blur`](Self::blur).
    pub(super) const BLUR_CENTER_WEIGHT: f32 = 1.0 / 16.0;

    /// The separable filter [1, 2, 2, 2, 1] / 8. The padding must hold zeros.
    pub(super) fn blur(self, array: &mut [f32], scratch: &mut [f32]) {
        self.blur_along(1, array, scratch);
        self.blur_along(self.stride(), scratch, array);
    }

    fn blur_along(self, step: isize, source: &[f32], out: &mut [f32]) {
        let taps = [-2, -1, 0, 1, 2].map(|tap| (source, tap * step));
        self.update(out, taps, |_, [a, b, c, d, e]| (a + e) * 0.125 + (b + c + d) * 0.25);
    }
}
