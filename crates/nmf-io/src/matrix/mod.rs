//! The one type that every format is read into.

mod axis;
mod blocks;
mod data;
mod georeference;
mod select;

use std::fmt;

use nalgebra::DMatrix;
use nmf_core::data::Element;

pub use self::axis::{Axis, Grid};
pub use self::georeference::Georeference;
pub(crate) use self::georeference::TiffField;
use crate::array::{Array, Order, format_shape};
use crate::cube::Cube;
use crate::deferred::Deferred;
use crate::error::{ErrorKind, Result};
use crate::note::{Account, Note};
use crate::sparse::Sparse;
use crate::values::Dtype;

pub(crate) const DEFERRED_MESSAGE: &str = "the numbers of a deferred matrix are not in memory";

/// A matrix whose rows are samples, with its labels and an account of how it was read.
///
/// The numbers stay in the type and layout of their file, mapped where the format allows.
/// It prints as a short description, such as `400 samples × 1024 features, uint8`.
#[derive(Clone, Debug)]
pub struct LabelledMatrix {
    /// The metadata of the rows.
    pub samples: Axis,
    /// The metadata of the columns.
    pub features: Axis,
    /// How the file was read and what was skipped.
    pub account: Account,
    /// The header, if this was an ENVI file.
    #[cfg(feature = "envi")]
    pub envi: Option<crate::cube::Header>,
    /// The georeferencing, if this was a TIFF file of several bands, or a stack of GeoTIFF images.
    pub geotiff: Option<Georeference>,
    /// The beginning of each sample's text, if this was read from documents.
    pub excerpts: Option<Vec<String>>,
    pub(crate) storage: Storage,
}

#[derive(Clone, Debug)]
pub(crate) enum Storage {
    /// Always has two axes.
    Dense(Array),
    Sparse(Sparse),
    /// A raster that has to be converted as it is read.
    Cube(Cube),
    Deferred(Box<Deferred>),
}

impl LabelledMatrix {
    pub(crate) fn new(storage: Storage) -> Self {
        Self {
            samples: Axis::default(),
            features: Axis::default(),
            account: Account::default(),
            #[cfg(feature = "envi")]
            envi: None,
            geotiff: None,
            excerpts: None,
            storage,
        }
    }

    pub(crate) fn from_cube(cube: Cube) -> Self {
        Self::new(cube.to_array().map_or(Storage::Cube(cube), Storage::Dense))
    }

    pub(crate) fn from_deferred(deferred: Deferred) -> Self {
        Self::new(Storage::Deferred(Box::new(deferred)))
    }

    /// Declares the rows to be the pixels of an image, in row-major order.
    pub(crate) fn set_pixel_grid(&mut self, height: usize, width: usize) {
        self.samples.grid = Some(Grid { height, width, channels: 1, order: Order::RowMajor });
        self.add_note(Note::Cube { height, width, band_count: self.shape()[1] });
    }

    /// A vector becomes one column, the pixels of a cube become rows, and so do color images.
    pub(crate) fn from_array(array: Array) -> Result<Self, ErrorKind> {
        // Pixels are always numbered row by row, so that files in either order agree.
        let array = if array.shape().len() > 2 { array.into_row_major() } else { array };
        let grid = |height, width, channels| {
            Some(Grid { height, width, channels, order: Order::RowMajor })
        };
        let (shape, sample_grid, feature_grid) = match *array.shape() {
            [] => ([1, 1], None, None),
            [rows] => ([rows, 1], None, None),
            [rows, columns] => ([rows, columns], None, None),
            ref shape if shape.contains(&0) => ([0, 0], None, None),
            [height, width, bands] => ([height * width, bands], grid(height, width, 1), None),
            [images, height, width, channels @ (1 | 3)] => {
                ([images, height * width * channels], None, grid(height, width, channels))
            }
            ref shape => {
                let cause = format!("the array is {}", format_shape(shape));
                return Err(ErrorKind::unsupported(cause, "reshape it to samples × features"));
            }
        };
        let flattened = Array::new(&shape, array.order(), array.values().clone())?;
        let mut matrix = Self::new(Storage::Dense(flattened));
        matrix.features.grid = feature_grid;
        if let Some(Grid { height, width, .. }) = sample_grid {
            matrix.set_pixel_grid(height, width);
        }
        Ok(matrix)
    }

    pub(crate) fn add_note(&mut self, note: Note) {
        self.account.notes.push(note);
    }

    /// The number of samples, then of features.
    pub fn shape(&self) -> [usize; 2] {
        match &self.storage {
            Storage::Dense(array) => [array.shape()[0], array.shape()[1]],
            Storage::Sparse(sparse) => sparse.shape(),
            Storage::Cube(cube) => cube.shape(),
            Storage::Deferred(deferred) => deferred.shape(),
        }
    }

    /// The type of the stored numbers. [`Dtype::fits_f32`] gives the precision to compute in.
    pub fn dtype(&self) -> Dtype {
        match &self.storage {
            Storage::Dense(array) => array.values().dtype(),
            Storage::Sparse(sparse) => sparse.values().dtype(),
            Storage::Cube(cube) => cube.dtype,
            Storage::Deferred(deferred) => deferred.dtype(),
        }
    }

    /// The bytes of numbers that are in memory, and neither mapped nor deferred.
    pub fn get_heap_size(&self) -> usize {
        match &self.storage {
            Storage::Dense(array) => array.values().bytes().get_heap_size(),
            Storage::Sparse(sparse) => sparse.get_heap_size(),
            Storage::Cube(cube) => cube.bytes.get_heap_size(),
            Storage::Deferred(_) => 0,
        }
    }

    /// Whether only some entries are stored.
    pub fn is_sparse(&self) -> bool {
        match &self.storage {
            Storage::Deferred(deferred) => deferred.extent.entry_count.is_some(),
            _ => self.as_sparse().is_some(),
        }
    }

    /// The stored entries, if the matrix is sparse and not deferred.
    pub fn as_sparse(&self) -> Option<&Sparse> {
        match &self.storage {
            Storage::Sparse(sparse) => Some(sparse),
            _ => None,
        }
    }

    /// Exchanges samples and features. Nothing is copied.
    pub fn transposed(mut self) -> Self {
        self.add_note(Note::Transposed);
        self.swap_axes()
    }

    pub(crate) fn swap_axes(mut self) -> Self {
        self.storage = match self.storage {
            Storage::Dense(array) => Storage::Dense(array.transposed()),
            Storage::Sparse(sparse) => Storage::Sparse(sparse.transposed()),
            Storage::Cube(cube) => Storage::Cube(cube.transposed()),
            Storage::Deferred(deferred) => Storage::Deferred(Box::new(deferred.transposed())),
        };
        std::mem::swap(&mut self.samples, &mut self.features);
        self.excerpts = None;
        self
    }

    /// A dense copy in the orientation of the Rust libraries: a column for each sample.
    ///
    /// # Panics
    /// If the matrix is deferred.
    pub fn to_columns<E: Element>(&self) -> DMatrix<E> {
        let [samples, features] = self.shape();
        match &self.storage {
            Storage::Dense(array) => {
                DMatrix::from_vec(features, samples, array.to_vec(Order::RowMajor))
            }
            Storage::Sparse(sparse) => sparse.clone().transposed().to_matrix(),
            Storage::Cube(cube) => DMatrix::from_vec(features, samples, cube.to_vec()),
            Storage::Deferred(_) => panic!("{DEFERRED_MESSAGE}"),
        }
    }
}

impl fmt::Display for LabelledMatrix {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [samples, features] = self.shape();
        write!(f, "{samples} samples × {features} features, {}", self.dtype())?;
        let entry_count = match &self.storage {
            Storage::Deferred(deferred) if !deferred.has_selection() => deferred.extent.entry_count,
            _ => self.as_sparse().map(|sparse| sparse.values().len()),
        };
        f.write_str(if self.is_sparse() { ", sparse" } else { "" })?;
        entry_count.map_or(Ok(()), |count| write!(f, " with {count} entries"))
    }
}
