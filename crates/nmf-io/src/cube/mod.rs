//! A raster in the layout of its file, scaled and masked a tile at a time.

#[cfg(feature = "envi")]
mod header;
mod scaling;

use std::fmt;
use std::ops::Range;

use nmf_core::backend::{LANES, Lanes, vectorize};
use nmf_core::data::{Element, Source};
use rayon::prelude::*;

#[cfg(feature = "envi")]
pub use self::header::Header;
pub(crate) use self::scaling::{Band, NoData, Scaling};
use crate::array::{Array, Order};
use crate::bytes::Bytes;
use crate::values::{Dtype, Endian, Values, with_dtype};

/// Rows in one task of a copy.
const TASK_ROW_COUNT: usize = 8 * LANES;

/// Pixels by good bands or, once transposed, the reverse.
#[derive(Clone)]
pub(crate) struct Cube {
    /// Long enough for every position that `strides` reach.
    pub(crate) bytes: Bytes,
    pub(crate) dtype: Dtype,
    pub(crate) endian: Endian,
    pub(crate) lines: usize,
    pub(crate) width: usize,
    pub(crate) strides: Strides,
    pub(crate) scaling: Scaling,
    /// A byte for each pixel, which is zero where the pixel is missing.
    pub(crate) mask: Option<Bytes>,
    pub(crate) transposed: bool,
}

/// The stride of each axis, in stored values.
#[derive(Clone, Copy)]
pub(crate) struct Strides {
    pub(crate) line: usize,
    pub(crate) pixel: usize,
    pub(crate) band: usize,
}

impl Cube {
    /// A view of `pixel_count` × `scaling.bands` values, in which a pixel is a row.
    pub(crate) fn from_values(
        values: &Values,
        pixel_count: usize,
        order: Order,
        scaling: Scaling,
    ) -> Self {
        let [pixel, band] = match order {
            Order::RowMajor => [scaling.bands.len(), 1],
            Order::ColumnMajor => [1, pixel_count],
        };
        Self {
            bytes: values.bytes().clone(),
            dtype: values.dtype(),
            endian: Endian::NATIVE,
            lines: 1,
            width: pixel_count,
            strides: Strides { line: pixel * pixel_count, pixel, band },
            scaling,
            mask: None,
            transposed: false,
        }
    }

    /// A cube that needs no conversion is a dense array, which solvers read fastest.
    pub(crate) fn to_array(&self) -> Option<Array> {
        let [pixels, bands] = self.shape();
        let is_identity = self.bytes.len() == pixels * bands * self.dtype.size()
            && self.scaling.is_identity()
            && self.mask.is_none()
            && self.endian == Endian::NATIVE
            && self.bytes.as_ptr().addr().is_multiple_of(self.dtype.size());
        let order = match self.strides {
            Strides { band: 1, pixel, .. } if is_identity && pixel == bands => Order::RowMajor,
            Strides { band, .. } if is_identity && band == pixels => Order::ColumnMajor,
            _ => return None,
        };
        let values = Values::decode(self.bytes.clone(), self.dtype, self.endian);
        Array::new(&[pixels, bands], order, values).ok()
    }

    /// The converted values in row-major order.
    pub(crate) fn to_vec<T: Element>(&self) -> Vec<T> {
        let [row_count, column_count] = self.shape();
        let mut values = bytemuck::zeroed_vec(row_count * column_count);
        let tasks = values.par_chunks_mut(TASK_ROW_COUNT * column_count.max(1)).enumerate();
        tasks.for_each(|(task, tile)| {
            let start = task * TASK_ROW_COUNT;
            let rows = start..start + tile.len() / column_count;
            self.read_tile(rows, 0..column_count, tile, [column_count, 1]);
        });
        values
    }

    /// The converted values, in the working precision.
    pub(crate) fn to_converted_array(&self) -> Array {
        let values: Values = match self.dtype.fits_f32() {
            true => self.to_vec::<f32>().into(),
            false => self.to_vec::<f64>().into(),
        };
        Array::new(&self.shape(), Order::RowMajor, values).expect("to_vec fills the shape")
    }

    pub(crate) fn shape(&self) -> [usize; 2] {
        let (pixels, bands) = (self.lines * self.width, self.scaling.bands.len());
        if self.transposed { [bands, pixels] } else { [pixels, bands] }
    }

    pub(crate) fn transposed(self) -> Self {
        Self { transposed: !self.transposed, ..self }
    }

    /// `None` unless each of `sources` is a band.
    pub(crate) fn select_bands(&self, sources: &[Option<usize>]) -> Option<Self> {
        let get_band = |source: &Option<usize>| {
            source.filter(|_| !self.transposed).map(|column| self.scaling.bands[column])
        };
        let bands = sources.iter().map(get_band).collect::<Option<_>>()?;
        Some(Self { scaling: Scaling { bands, no_data: self.scaling.no_data }, ..self.clone() })
    }

    /// Fills `tile`, which has the given strides, with scaled values or NaN.
    fn read_tile<T: Element>(
        &self,
        rows: Range<usize>,
        columns: Range<usize>,
        tile: &mut [T],
        [row_stride, column_stride]: [usize; 2],
    ) {
        with_dtype!(self.dtype, E => match self.transposed {
            false => self.convert::<E, T>(rows, columns, tile, [row_stride, column_stride]),
            true => self.convert::<E, T>(columns, rows, tile, [column_stride, row_stride]),
        })
    }

    fn convert<E: Element, T: Element>(
        &self,
        pixels: Range<usize>,
        bands: Range<usize>,
        tile: &mut [T],
        [pixel_stride, band_stride]: [usize; 2],
    ) {
        let (bytes, bands): (&[u8], _) = (&self.bytes, &self.scaling.bands[bands]);
        let mut pixel = pixels.start;
        while pixel < pixels.end {
            let (line, first) = (pixel / self.width, pixel % self.width);
            let run_length = (self.width - first).min(pixels.end - pixel).min(LANES);
            let stored =
                &bytes[(line * self.strides.line + first * self.strides.pixel) * size_of::<E>()..];
            let tile = &mut tile[(pixel - pixels.start) * pixel_stride..];
            vectorize(
                #[inline(always)]
                || {
                    for (index, band) in bands.iter().enumerate() {
                        let stored = &stored[band.index * self.strides.band * size_of::<E>()..];
                        self.convert_run::<E, T>(
                            stored,
                            band,
                            run_length,
                            &mut tile[index * band_stride..],
                            pixel_stride,
                        );
                    }
                },
            );
            pixel += run_length;
        }
        let Some(mask) = &self.mask else { return };
        for (row, _) in mask[pixels].iter().enumerate().filter(|(_, is_valid)| **is_valid == 0) {
            for column in 0..bands.len() {
                tile[row * pixel_stride + column * band_stride] = T::from_f64_lossy(f64::NAN);
            }
        }
    }

    /// Converts one band of `run_length` adjacent pixels into `out`, which has the given `stride`.
    #[inline(always)]
    fn convert_run<E: Element, T: Element>(
        &self,
        stored: &[u8],
        band: &Band,
        run_length: usize,
        out: &mut [T],
        stride: usize,
    ) {
        let (Band { gain, offset, .. }, no_data) = (*band, self.scaling.no_data);
        let scale_value = |raw: E| {
            let raw = raw.to_f64();
            T::from_f64_lossy(if no_data.contains(raw) { f64::NAN } else { raw * gain + offset })
        };
        // The contiguous case, which the compiler vectorizes.
        if (self.strides.pixel, stride, self.endian) == (1, 1, Endian::NATIVE) {
            for (out, raw) in out[..run_length].iter_mut().zip(stored.chunks_exact(size_of::<E>()))
            {
                *out = scale_value(Endian::NATIVE.read(raw));
            }
        } else {
            let byte_stride = self.strides.pixel * size_of::<E>();
            (0..run_length).for_each(|k| {
                out[k * stride] = scale_value(self.endian.read(&stored[k * byte_stride..]))
            });
        }
    }
}

impl Source for Cube {
    fn shape(&self) -> (usize, usize) {
        let [samples, features] = Self::shape(self);
        (features, samples)
    }

    fn read(&self, features: Range<usize>, samples: Range<usize>, out: &mut [Lanes<f64>]) {
        self.read_tile(samples, features, out.as_flattened_mut(), [1, LANES]);
    }
}

impl fmt::Debug for Cube {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} {} cube", self.shape(), self.dtype)
    }
}
