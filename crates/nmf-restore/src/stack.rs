//! The shape of a stack of images, and masks over it.

use std::fmt;
use std::iter::repeat_n;

use nalgebra::{Dim, Dyn, MatrixView, MatrixViewMut, Scalar, U3};
use nmf_core::{Error, Real, Result};

use crate::parallel::{map_parallel, map_values};

/// The shape of a stack of images. Values are ordered by image, row, column and then channel, as in
/// a C-ordered NumPy array.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StackShape {
    /// The number of images.
    pub count: usize,
    /// The rows of an image.
    pub height: usize,
    /// The columns of an image.
    pub width: usize,
    /// The values of a pixel: 1 for gray, 3 for color.
    pub channels: usize,
}

impl StackShape {
    /// A stack of gray images.
    pub fn grey(count: usize, height: usize, width: usize) -> Self {
        Self { count, height, width, channels: 1 }
    }

    /// The number of values in the stack.
    pub fn values(self) -> usize {
        self.count.saturating_mul(self.features())
    }

    /// The number of values in an image.
    pub fn features(self) -> usize {
        self.pixels().saturating_mul(self.channels)
    }

    /// The number of pixels in an image.
    pub fn pixels(self) -> usize {
        self.height.saturating_mul(self.width)
    }

    /// Reorders each image from height × width × channels to channels × height × width.
    pub(crate) fn to_planar<V: Scalar>(self, values: Vec<V>) -> Vec<V> {
        transpose_each(values, self.channels, self.pixels())
    }

    /// The inverse of [`to_planar`](Self::to_planar).
    pub(crate) fn to_interleaved<V: Scalar>(self, values: Vec<V>) -> Vec<V> {
        transpose_each(values, self.pixels(), self.channels)
    }

    /// The indices in its plane of a pixel's 8-neighborhood, mirrored at the border. The plane must
    /// be at least 2 × 2.
    #[inline]
    pub(crate) fn get_neighbors(self, pixel: usize) -> [usize; 8] {
        let mirror = |i: usize, length: usize| {
            [i.abs_diff(1), i, if i + 1 < length { i + 1 } else { i - 1 }]
        };
        let rows = mirror(pixel / self.width, self.height);
        let columns = mirror(pixel % self.width, self.width);
        INNER_RING.map(|(row, column)| rows[row] * self.width + columns[column])
    }
}

/// The (row, column) of the 8-neighborhood in a 3 × 3 window.
pub(crate) const INNER_RING: [(usize, usize); 8] =
    [(0, 0), (0, 1), (0, 2), (1, 0), (1, 2), (2, 0), (2, 1), (2, 2)];

/// Transposes each of the consecutive column-major matrices in `values`.
fn transpose_each<V: Scalar>(values: Vec<V>, rows: usize, columns: usize) -> Vec<V> {
    if rows == 1 || columns == 1 {
        return values;
    }
    let mut transposed = values.clone();
    for (source, out) in values.chunks(rows * columns).zip(transposed.chunks_mut(rows * columns)) {
        // A dimension that is known at compile time lets the loop vectorize.
        match (rows, columns) {
            (3, _) => transpose_into(source, out, U3, Dyn(columns)),
            (_, 3) => transpose_into(source, out, Dyn(rows), U3),
            _ => transpose_into(source, out, Dyn(rows), Dyn(columns)),
        }
    }
    transposed
}

fn transpose_into<V: Scalar>(source: &[V], out: &mut [V], rows: impl Dim, columns: impl Dim) {
    let mut out = MatrixViewMut::from_slice_generic(out, columns, rows);
    MatrixView::from_slice_generic(source, rows, columns).transpose_to(&mut out);
}

impl fmt::Display for StackShape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} × {} × {} × {}", self.count, self.height, self.width, self.channels)
    }
}

/// Which values are damaged. A mask of one image, or of one channel, is broadcast.
#[derive(Clone, Copy, Debug)]
pub struct Mask<'a> {
    /// True where a value is to be replaced.
    pub damaged: &'a [bool],
    /// The shape of `damaged`.
    pub shape: StackShape,
}

impl Mask<'_> {
    /// A copy of `images` with NaN under the mask.
    pub(crate) fn apply_to<T: Real>(self, images: &[T], shape: StackShape) -> Result<Vec<T>> {
        let StackShape { count, height, width, channels } = self.shape;
        if (height, width) != (shape.height, shape.width)
            || ![1, shape.count].contains(&count)
            || ![1, shape.channels].contains(&channels)
        {
            let requirement = format!("the images' shape, {shape}, or have one image or channel");
            return Err(Error::parameter("mask.shape", self.shape, requirement));
        }
        Error::check_length("values in the mask", self.shape.values(), self.damaged.len())?;
        let broadcast: Option<Vec<bool>> = (channels < shape.channels).then(|| {
            self.damaged.iter().flat_map(|&flag| repeat_n(flag, shape.channels)).collect()
        });
        let masks = broadcast.as_deref().unwrap_or(self.damaged).chunks(shape.features()).cycle();
        let mut masked = map_values([images], |[value]| value);
        map_parallel(masked.chunks_mut(shape.features()).zip(masks), |_, (image, mask)| {
            for (value, &is_damaged) in image.iter_mut().zip(mask) {
                *value = [*value, T::from_f64_lossy(f64::NAN)][usize::from(is_damaged)];
            }
        });
        Ok(masked)
    }
}
