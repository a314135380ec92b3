//! The decoded pixels of one file, and their conversion to and from the images of a stack.

use super::layout::Layout;
use crate::array::Order;
use crate::bytes::Bytes;
use crate::cube::{Cube, Scaling};
use crate::matrix::Georeference;
use crate::note::Note;
use crate::values::{Dtype, Endian, Values};

/// The EXIF orientation of an image that is stored upright.
pub(super) const UPRIGHT: u8 = 1;

/// Pages of equal size, each with one or more bands.
#[derive(Clone)]
pub(super) struct Raster {
    /// The stored values, page after page.
    pub(super) values: Values,
    pub(super) height: usize,
    pub(super) width: usize,
    /// Including alpha.
    pub(super) band_count: usize,
    /// Whether a page is stored band after band, not pixel after pixel.
    pub(super) is_planar: bool,
    /// Whether the bands besides alpha are red, green and blue. Otherwise each is an image.
    pub(super) is_color: bool,
    /// Whether the last band is alpha.
    pub(super) has_alpha: bool,
    /// The largest stored value, for an unsigned type of up to 16 bits.
    pub(super) max_level: Option<u16>,
    pub(super) metadata: RasterMetadata,
}

/// What a file says about its stored values.
#[derive(Clone)]
pub(super) struct RasterMetadata {
    pub(super) scaling: Scaling,
    /// A byte for each pixel, which is zero where the pixel is missing.
    pub(super) mask: Option<Bytes>,
    pub(super) band_labels: Option<Vec<String>>,
    /// `None` unless the file is a TIFF.
    pub(super) georeference: Option<Georeference>,
    pub(super) notes: Vec<Note>,
}

impl RasterMetadata {
    pub(super) fn new(band_count: usize) -> Self {
        let scaling = Scaling::uniform(band_count, 1.0, 0.0);
        Self { scaling, mask: None, band_labels: None, georeference: None, notes: Vec::new() }
    }
}

impl Raster {
    fn count_pixels(&self) -> usize {
        self.height * self.width
    }

    pub(super) fn count_pages(&self) -> usize {
        self.values.len() / (self.count_pixels() * self.band_count)
    }

    pub(super) fn count_images_per_page(&self) -> usize {
        (self.band_count - usize::from(self.has_alpha)) / self.layout().channels
    }

    pub(super) fn count_images(&self) -> usize {
        self.count_pages() * self.count_images_per_page()
    }

    fn is_converted(&self) -> bool {
        !self.metadata.scaling.is_identity() || self.metadata.mask.is_some()
    }

    pub(super) fn layout(&self) -> Layout {
        let white = self.max_level.filter(|_| !self.is_converted());
        let channels = if self.is_color { 3 } else { 1 };
        Layout { height: self.height, width: self.width, channels, white }
    }

    /// The type that holds the values once they are scaled and masked.
    pub(super) fn get_level_dtype(&self) -> Dtype {
        match self.values.dtype() {
            dtype if !self.is_converted() => dtype,
            dtype if dtype.fits_f32() => Dtype::F32,
            _ => Dtype::F64,
        }
    }

    /// One page as pixels × bands.
    pub(super) fn view_page(&self, page: usize) -> Cube {
        let order = if self.is_planar { Order::ColumnMajor } else { Order::RowMajor };
        let RasterMetadata { scaling, mask, .. } = &self.metadata;
        let mut cube = Cube::from_values(&self.values, self.count_pixels(), order, scaling.clone());
        let size = cube.bytes.len() / self.count_pages();
        cube.bytes = cube.bytes.slice(page * size..(page + 1) * size);
        Cube { mask: mask.clone(), ..cube }
    }

    /// The factor from this file's levels to those of `stack`.
    fn compute_level_ratio(&self, stack: Layout) -> f64 {
        let whites = stack.white.zip(self.layout().white);
        whites.map_or(1.0, |(stack_white, white)| f64::from(stack_white) / f64::from(white))
    }

    /// Passes `write` the images in the layout and type of a stack, one or more at a time.
    pub(super) fn convert_images(
        &self,
        stack: Layout,
        dtype: Dtype,
        mut write: impl FnMut(Values),
    ) {
        if let Some(values) = self.view_images(stack, dtype) {
            return write(values);
        }
        let (channels, ratio) = (self.layout().channels, self.compute_level_ratio(stack));
        for page in 0..self.count_pages() {
            let cube = self.view_page(page);
            for image in 0..self.count_images_per_page() {
                let get_band = |channel| Some(image * channels + channel % channels);
                let bands: Vec<_> = (0..stack.channels).map(get_band).collect();
                let image = cube.select_bands(&bands).expect("the cube is not transposed");
                let mut levels = image.to_vec::<f64>();
                levels.iter_mut().for_each(|level| *level *= ratio);
                write(Values::from_f64(dtype, &levels));
            }
        }
    }

    /// The stored values, if they already have the layout and type of a stack.
    pub(super) fn view_images(&self, stack: Layout, dtype: Dtype) -> Option<Values> {
        let is_image_major = self.band_count == 1 || self.is_planar != self.is_color;
        let is_identity = is_image_major
            && !self.has_alpha
            && !self.is_converted()
            && (self.layout().channels, self.values.dtype()) == (stack.channels, dtype)
            && self.compute_level_ratio(stack) == 1.0;
        is_identity.then(|| self.values.clone())
    }

    /// Stores each pixel of `levels`, which have the layout of `stack`, that differs from `original`.
    pub(super) fn update_values(&mut self, original: &[f64], levels: &[f64], stack: Layout) {
        let (channels, pixel_count) = (self.layout().channels, self.count_pixels());
        let (ratio, images_per_page) =
            (self.compute_level_ratio(stack), self.count_images_per_page());
        let [pixel_stride, band_stride] =
            if self.is_planar { [1, pixel_count] } else { [self.band_count, 1] };
        let max_level = self.max_level.map_or(f64::INFINITY, f64::from);
        let mut stored = self.values.to_vec::<f64>();
        // The three channels of a gray file in a color stack are averaged.
        let group_size = stack.channels / channels;
        let groups = levels.chunks_exact(group_size).zip(original.chunks_exact(group_size));
        for (index, (group, _)) in groups.enumerate().filter(|(_, (new, old))| new != old) {
            let (pixel, image) = (index / channels % pixel_count, index / channels / pixel_count);
            let band =
                self.metadata.scaling.bands[image % images_per_page * channels + index % channels];
            let level = group.iter().sum::<f64>() / group_size as f64 / ratio;
            let value = (level - band.offset) / band.gain;
            if !value.is_nan() {
                let page_start = image / images_per_page * pixel_count * self.band_count;
                stored[page_start + pixel * pixel_stride + band.index * band_stride] =
                    value.min(max_level);
            }
        }
        self.values = Values::from_f64(self.values.dtype(), &stored);
    }

    /// Rotates and mirrors the pixels as an EXIF `orientation` says, so that they are upright.
    pub(super) fn apply_orientation(&mut self, orientation: u8) {
        let (swaps_axes, flips_rows, flips_columns) = match orientation {
            2 => (false, false, true),
            3 => (false, true, true),
            4 => (false, true, false),
            5 => (true, false, false),
            6 => (true, true, false),
            7 => (true, true, true),
            8 => (true, false, true),
            _ => return,
        };
        let (stored_height, stored_width, dtype) = (self.height, self.width, self.values.dtype());
        if swaps_axes {
            (self.height, self.width) = (stored_width, stored_height);
        }
        let pixel_size = dtype.size() * if self.is_planar { 1 } else { self.band_count };
        let mut upright = Vec::with_capacity(self.values.bytes().len());
        for plane in self.values.bytes().chunks_exact(self.count_pixels() * pixel_size) {
            for pixel in 0..self.count_pixels() {
                let (y, x) = (pixel / self.width, pixel % self.width);
                let (row, column) = if swaps_axes { (x, y) } else { (y, x) };
                let row = if flips_rows { stored_height - 1 - row } else { row };
                let column = if flips_columns { stored_width - 1 - column } else { column };
                upright.extend(&plane[(row * stored_width + column) * pixel_size..][..pixel_size]);
            }
        }
        self.values = Values::decode(Bytes::new(upright), dtype, Endian::NATIVE);
        self.metadata.notes.push(Note::Oriented);
    }

    /// The inverse of [`apply_orientation`](Self::apply_orientation).
    pub(super) fn revert_orientation(&mut self, orientation: u8) {
        self.apply_orientation(match orientation {
            6 => 8,
            8 => 6,
            self_inverse => self_inverse,
        });
    }
}
