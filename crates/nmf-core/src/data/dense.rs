//! Dense storage: strided slices of any real type, and sources that decode their own tiles.

use std::any::TypeId;
use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use nalgebra::{DMatrix, DMatrixView};

use super::{Data, Storage, Window};
use crate::error::{Error, Result};
use crate::kernels::{
    Element, Isa, LANES, Lanes, Lines, PrefetchOffset, Real, as_real, build_lanes, transpose,
    vectorize,
};

/// A dense features × samples matrix that decodes its own entries: a file with another byte order
/// or interleave, say, or other data centered on the fly.
pub trait Source: Send + Sync {
    /// The number of features and of samples.
    fn shape(&self) -> (usize, usize);

    /// Writes entry (`features.start + i`, `samples.start + j`) to `out[i][j]`, with NaN for a
    /// missing one. Neither range is longer than [`LANES`]. Other lanes are ignored.
    fn read(&self, features: Range<usize>, samples: Range<usize>, out: &mut [Lanes<f64>]);
}

/// The rows to fill, in either precision, so that [`Reader`] can be a trait object.
pub(super) enum Dense<'o> {
    Single(&'o mut [Lanes<f32>]),
    Double(&'o mut [Lanes<f64>]),
}

impl<'o> Dense<'o> {
    #[inline]
    pub(super) fn new<T: Real>(out: &'o mut [Lanes<T>]) -> Self {
        if size_of::<T>() == size_of::<f32>() {
            Self::Single(bytemuck::cast_slice_mut(out))
        } else {
            Self::Double(bytemuck::cast_slice_mut(out))
        }
    }
}

pub(super) trait Reader: Send + Sync {
    fn shape(&self) -> (usize, usize);
    fn read(&self, window: &Window, out: Dense<'_>);

    /// The values and their strides, if they are stored as `requested_type`.
    fn as_bytes(&self, _requested_type: TypeId) -> Option<(&[u8], (usize, usize))> {
        None
    }
}

struct Strided<'a, E: Element> {
    values: Cow<'a, [E]>,
    shape: (usize, usize),
    strides: (usize, usize),
}

impl<E: Element> Reader for Strided<'_, E> {
    fn shape(&self) -> (usize, usize) {
        self.shape
    }

    fn as_bytes(&self, requested_type: TypeId) -> Option<(&[u8], (usize, usize))> {
        (requested_type == TypeId::of::<E>())
            .then(|| (bytemuck::cast_slice(&self.values), self.strides))
    }

    fn read(&self, window: &Window, out: Dense<'_>) {
        let (feature, sample) = self.strides;
        let (row_stride, lane_stride) =
            if window.transposed { (sample, feature) } else { (feature, sample) };
        let values =
            &self.values[window.rows.start * row_stride + window.lanes.start * lane_stride..];
        let block = Block {
            values,
            row_stride,
            lane_stride,
            lanes: window.lanes.len(),
            scale: window.scale,
            prefetch_offset: compute_prefetch_offset::<E>(window, row_stride, lane_stride),
        };
        match out {
            Dense::Single(out) => block.copy_to(out),
            Dense::Double(out) => block.copy_to(out),
        }
    }
}

/// What to prefetch while `window` is read.
fn compute_prefetch_offset<E>(
    window: &Window,
    row_stride: usize,
    lane_stride: usize,
) -> PrefetchOffset {
    /// The bytes of a panel that can wait in the second-level cache.
    const MAX_PANEL_BYTES: usize = 1 << 17;
    if row_stride == 1 && lane_stride <= MAX_PANEL_BYTES / (LANES * size_of::<E>()) {
        // The next panel is one run of memory, which comes fastest in order.
        let start = LANES * lane_stride + (LANES - 1) * window.rows.start;
        PrefetchOffset { start, stride: window.rows.len() }
    } else {
        // Passes go down the rows, so the block below is the next one read.
        PrefetchOffset { start: LANES * row_stride, stride: row_stride.max(lane_stride) }
    }
}

/// A strided block that starts at `values[0]`.
struct Block<'v, E> {
    values: &'v [E],
    row_stride: usize,
    lane_stride: usize,
    lanes: usize,
    scale: f64,
    prefetch_offset: PrefetchOffset,
}

impl<E: Element> Block<'_, E> {
    fn copy_to<T: Real>(&self, out: &mut [Lanes<T>]) {
        let Self { values, row_stride, lane_stride, lanes, prefetch_offset, .. } = *self;
        let (isa, scale, rows) = (Isa::detect(), T::from_f64_lossy(self.scale), out.len());
        if lane_stride == 1 {
            copy_lines(isa, values, row_stride, lanes, prefetch_offset, scale, out);
        } else if row_stride != 1 {
            for (i, row) in out.iter_mut().enumerate() {
                let entry =
                    |j: usize| scale * values[i * row_stride + j * lane_stride].to_real::<T>();
                *row = std::array::from_fn(|j| if j < lanes { entry(j) } else { T::ZERO });
            }
        } else if let (Some(values), LANES) = (as_real::<E, T>(values), lanes) {
            (T::kernels().transpose)(
                isa,
                Lines { values, stride: lane_stride, prefetch_offset },
                scale,
                out.as_flattened_mut(),
                LANES,
                rows,
            );
        } else {
            let mut lines = [[T::ZERO; LANES]; LANES];
            copy_lines(isa, values, lane_stride, rows, prefetch_offset, scale, &mut lines[..lanes]);
            transpose(&lines, out);
        }
    }
}

/// Converts `length` contiguous values into each row of `out`, and prefetches those `prefetch_offset`.
fn copy_lines<E: Element, T: Real>(
    isa: Isa,
    values: &[E],
    stride: usize,
    length: usize,
    prefetch_offset: PrefetchOffset,
    scale: T,
    out: &mut [Lanes<T>],
) {
    vectorize(
        #[inline(always)]
        move || {
            for (line, row) in out.iter_mut().enumerate() {
                for cache_line in 0..(LANES * size_of::<E>()).div_ceil(64) {
                    prefetch_offset.fetch(isa, values, line, cache_line * 64 / size_of::<E>());
                }
                // A short line is read with the values after it, unless the array ends.
                let source = &values[line * stride..];
                if let Some(whole) = source.first_chunk::<LANES>() {
                    *row = build_lanes(|lane| {
                        let value = scale * whole[lane].to_real::<T>();
                        if (lane as u32) < length as u32 { value } else { T::ZERO }
                    });
                } else {
                    *row = [T::ZERO; LANES];
                    row.iter_mut()
                        .zip(&source[..length])
                        .for_each(|(out, value)| *out = scale * value.to_real::<T>());
                }
            }
        },
    );
}

struct Decoded<S>(S);

impl<S: Source> Reader for Decoded<S> {
    fn shape(&self) -> (usize, usize) {
        self.0.shape()
    }

    fn read(&self, window: &Window, out: Dense<'_>) {
        let (features, samples) = window.get_stored_ranges();
        let mut decoded = [[0.0; LANES]; LANES];
        self.0.read(features.clone(), samples, &mut decoded[..features.len()]);
        window.read_block(&decoded, (LANES, 1), out);
    }
}

impl Window {
    /// The stored features and samples that it covers.
    fn get_stored_ranges(&self) -> (Range<usize>, Range<usize>) {
        let (rows, lanes) = (self.rows.clone(), self.lanes.clone());
        if self.transposed { (lanes, rows) } else { (rows, lanes) }
    }

    /// Reads from a copy of the stored entries that it covers.
    fn read_block<E: Element>(&self, block: &[Lanes<E>], strides: (usize, usize), out: Dense<'_>) {
        let window = Self { rows: 0..self.rows.len(), lanes: 0..self.lanes.len(), ..*self };
        Strided { values: block.as_flattened().into(), shape: (LANES, LANES), strides }
            .read(&window, out);
    }
}

impl<'a, T: Real> Data<'a, T> {
    /// A view of `shape` = (features, samples), whose entry (i, j) is
    /// `values[i·strides.0 + j·strides.1]`.
    ///
    /// An array with a row for each sample has strides (1, features) in C order, and
    /// (samples, 1) in Fortran order.
    pub fn from_strided<E: Element>(
        values: impl Into<Cow<'a, [E]>>,
        shape: (usize, usize),
        strides: (usize, usize),
    ) -> Result<Self> {
        let values = values.into();
        if shape.0 > 0 && shape.1 > 0 {
            let last = (shape.0 - 1)
                .saturating_mul(strides.0)
                .saturating_add((shape.1 - 1).saturating_mul(strides.1));
            if last >= values.len() {
                let expected = last.saturating_add(1);
                return Err(Error::Length {
                    what: "values for this shape",
                    expected,
                    found: values.len(),
                });
            }
        }
        // The stride of an axis of length one is arbitrary, and may be huge.
        let strides =
            (if shape.0 > 1 { strides.0 } else { 1 }, if shape.1 > 1 { strides.1 } else { 1 });
        Ok(Self::from_reader(Strided { values, shape, strides }))
    }

    /// A view of a matrix that decodes its own tiles.
    pub fn from_source(source: impl Source + 'a) -> Self {
        Self::from_reader(Decoded(source))
    }

    fn from_reader(reader: impl Reader + 'a) -> Self {
        Self::new(Storage::Dense(Arc::new(reader)))
    }
}

impl<'a, T: Real> From<&'a DMatrix<T>> for Data<'a, T> {
    fn from(matrix: &'a DMatrix<T>) -> Self {
        Self::from_reader(Strided {
            values: matrix.as_slice().into(),
            shape: matrix.shape(),
            strides: matrix.strides(),
        })
    }
}

impl<T: Real> From<DMatrix<T>> for Data<'_, T> {
    fn from(matrix: DMatrix<T>) -> Self {
        let (shape, strides) = (matrix.shape(), matrix.strides());
        Self::from_reader(Strided { values: Vec::from(matrix.data).into(), shape, strides })
    }
}

impl<'a, T: Real> From<DMatrixView<'a, T>> for Data<'a, T> {
    fn from(view: DMatrixView<'a, T>) -> Self {
        Self::from_reader(view)
    }
}

/// A view gives no safe access to the gaps between its columns, so each block is copied first.
impl<T: Real> Reader for DMatrixView<'_, T> {
    fn shape(&self) -> (usize, usize) {
        (self.nrows(), self.ncols())
    }

    fn read(&self, window: &Window, out: Dense<'_>) {
        let (features, samples) = window.get_stored_ranges();
        let mut block = [[T::ZERO; LANES]; LANES];
        for (line, sample) in block.iter_mut().zip(samples) {
            line[..features.len()]
                .copy_from_slice(&self.column(sample).as_slice()[features.clone()]);
        }
        window.read_block(&block, (1, LANES), out);
    }
}
