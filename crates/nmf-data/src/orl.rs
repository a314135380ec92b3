//! The ORL faces of the Olivetti Research Laboratory, at the 32 × 32 size that papers use.

use std::path::Path;

use nalgebra::DMatrix;
use nmf_core::cluster::encode_labels;
use nmf_io::{Error, ErrorKind, Order, Result, Value, images, mat};

/// The width and height of a loaded face.
pub const SIDE: usize = 32;
/// The value of white in a loaded face.
pub const PEAK: f64 = 255.0;

/// Which version of the faces was loaded. The cropped one is easier to approximate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// A directory of photographs, averaged down from this size.
    Photographs {
        /// The width in pixels.
        width: usize,
        /// The height in pixels.
        height: usize,
    },
    /// A MAT file, such as Deng Cai's of aligned and cropped faces.
    Cropped,
}

/// Face images and their subjects.
#[derive(Clone, Debug, PartialEq)]
pub struct Faces {
    /// A face in each column: 32 × 32 gray levels from 0 to 255, row by row.
    pub pixels: DMatrix<f64>,
    /// The person in each column, counted from 0.
    pub subjects: Vec<usize>,
    /// The version of the data set.
    pub source: Source,
}

impl Faces {
    /// The number of subjects.
    pub fn subject_count(&self) -> usize {
        self.subjects.iter().max().map_or(0, |last| last + 1)
    }
}

/// Loads a directory with a subdirectory of gray images for each person, as the official archive and
/// this project's `datasets/orl` have, or a MAT file with `fea` and `gnd` (or `X` and `Y`).
///
/// Other face sets in either layout, such as Yale B, load as well.
pub fn load(path: impl AsRef<Path>) -> Result<Faces> {
    let path = path.as_ref();
    if path.is_dir() { load_directory(path) } else { load_mat(path) }
}

fn load_directory(directory: &Path) -> Result<Faces> {
    let stack = images::read(directory)?;
    let images::Layout { height, width, channels, white } = stack.layout();
    let Some(white) = white.filter(|_| channels == 1) else {
        let cause = "the faces are not 8- or 16-bit grayscale images";
        return Err(create_mismatch_error(directory, cause.into()));
    };
    let (row_weights, column_weights) = (compute_area_weights(height), compute_area_weights(width));
    let row_weights = row_weights.transpose() * (PEAK / f64::from(white));
    let levels = stack.pixels().to_vec::<f64>(Order::RowMajor);
    let mut pixels = DMatrix::zeros(SIDE * SIDE, stack.count());
    for (mut face, photograph) in pixels.column_iter_mut().zip(levels.chunks(width * height)) {
        let downsampled =
            &column_weights * DMatrix::from_column_slice(width, height, photograph) * &row_weights;
        face.copy_from_slice(downsampled.map(f64::round).as_slice());
    }
    let names = stack.names();
    let subjects = encode_labels(names.iter().map(|name| Path::new(name).parent()));
    Ok(Faces { pixels, subjects, source: Source::Photographs { width, height } })
}

/// The fraction of each of the 32 new pixels (the rows) that each of `length` old pixels covers.
fn compute_area_weights(length: usize) -> DMatrix<f64> {
    DMatrix::from_fn(SIDE, length, |new, old| {
        let (start, end) =
            ((new * length).max(old * SIDE), ((new + 1) * length).min((old + 1) * SIDE));
        end.saturating_sub(start) as f64 / length as f64
    })
}

fn load_mat(file: &Path) -> Result<Faces> {
    let read_dense = |names: [&str; 2]| match mat::read_variable(file, &names)? {
        Value::Dense(array) => Ok(array.to_matrix::<f64>()),
        other => Err(create_mismatch_error(
            file,
            format!("{} is {other}, not a dense matrix", names.join(" or ")),
        )),
    };
    let (faces, subjects) = (read_dense(["fea", "X"])?, read_dense(["gnd", "Y"])?);
    if faces.shape() != (subjects.len(), SIDE * SIDE) || faces.is_empty() {
        let ((rows, columns), labels) = (faces.shape(), subjects.len());
        let cause = format!(
            "expected a row of 1024 pixels for each of {labels} labels, found {rows} × {columns}"
        );
        return Err(create_mismatch_error(file, cause));
    }
    if faces.min() < 0.0 || faces.max() <= 1.0 || faces.max() > PEAK {
        let cause =
            format!("expected gray levels from 0 to 255, found {} to {}", faces.min(), faces.max());
        return Err(create_mismatch_error(file, cause));
    }
    // MATLAB stores each face column by column.
    let pixels = DMatrix::from_fn(SIDE * SIDE, faces.nrows(), |pixel, face| {
        faces[(face, pixel % SIDE * SIDE + pixel / SIDE)]
    });
    let subjects = encode_labels(subjects.iter().map(|subject| subject.to_bits()));
    Ok(Faces { pixels, subjects, source: Source::Cropped })
}

fn create_mismatch_error(path: &Path, cause: String) -> Error {
    Error::new(path, ErrorKind::Mismatch(cause))
}
