//! The list of formats, and the entry points that detect a format and call its reader.

use std::path::Path;

use crate::bytes::Bytes;
use crate::deferred::{Extent, ShouldDefer};
use crate::error::{Error, ErrorKind, InFile, Result};
use crate::format::{Format, Signature};
use crate::matrix::LabelledMatrix;
use crate::options::{Entry, ReadOptions};
use crate::{text, unsupported};

/// A signature decides first. Then the first format that claims the path reads it, so the least
/// specific come last.
const FORMATS: &[Format] = &[
    #[cfg(feature = "npy")]
    crate::npy::FORMAT,
    #[cfg(feature = "npz")]
    crate::npz::FORMAT,
    #[cfg(feature = "mat")]
    crate::mat::FORMAT,
    #[cfg(feature = "mtx")]
    crate::mtx::FORMAT,
    #[cfg(feature = "mtx")]
    crate::tenx::FORMAT,
    #[cfg(feature = "hdf5")]
    crate::hdf5::FORMAT,
    #[cfg(feature = "h5ad")]
    crate::hdf5::H5AD_FORMAT,
    #[cfg(feature = "xlsx")]
    crate::xlsx::FORMAT,
    #[cfg(feature = "table")]
    crate::spectra::FORMAT,
    #[cfg(feature = "documents")]
    crate::documents::FORMAT,
    #[cfg(feature = "images")]
    crate::images::FORMAT,
    #[cfg(feature = "envi")]
    crate::envi::FORMAT,
    #[cfg(feature = "table")]
    crate::table::FORMAT,
];

/// The format and contents of a file.
#[derive(Debug)]
#[non_exhaustive]
pub struct Description {
    /// One of [`format_names`].
    pub format: &'static str,
    /// The variables, layers or samples. It is empty for a format that has one matrix.
    pub entries: Vec<Entry>,
    /// The result of [`read`], which is an error if one of `entries` must be selected.
    pub matrix: Result<LabelledMatrix>,
}

/// The values of [`ReadOptions::format`] in this build.
pub fn format_names() -> impl Iterator<Item = &'static str> {
    FORMATS.iter().map(|format| format.name)
}

/// The format that [`read`] would use: one of [`format_names`].
pub fn detect_format_name(path: impl AsRef<Path>, options: &ReadOptions) -> Result<&'static str> {
    Ok(detect_format(path.as_ref(), options)?.name)
}

/// Reads a text file, such as a list of stop words, in the encoding that [`read`] would use.
pub fn read_text(path: impl AsRef<Path>, options: &ReadOptions) -> Result<String> {
    Ok(text::decode(&Bytes::open(path.as_ref())?, options.encoding).0.into_owned())
}

/// Reads a file or directory of any format into a matrix whose rows are samples.
pub fn read(path: impl AsRef<Path>, options: &ReadOptions) -> Result<LabelledMatrix> {
    read_matrix(path.as_ref(), options, None)
}

/// As [`read`], but leaves the numbers in the file if `should_defer` accepts what its header
/// declares. The matrix then has its labels and notes, can be transposed and have its features
/// selected, and gives its numbers through [`LabelledMatrix::read_blocks`].
///
/// This applies to a matrix in an h5ad, 10x, loom, npy, npz or MatrixMarket file.
pub fn read_or_defer(
    path: impl AsRef<Path>,
    options: &ReadOptions,
    should_defer: impl Fn(&Extent) -> bool,
) -> Result<LabelledMatrix> {
    let should_defer = |extent: &Extent| extent.is_plausible() && should_defer(extent);
    read_matrix(path.as_ref(), options, Some(&should_defer))
}

fn read_matrix(
    path: &Path,
    options: &ReadOptions,
    should_defer: Option<ShouldDefer>,
) -> Result<LabelledMatrix> {
    let format = detect_format(path, options)?;
    if let (Some(name), None) = (&options.variable, format.list) {
        return Err(Error::new(path, ErrorKind::unresolved_variable(Some(name), Vec::new())));
    }
    let deferred = match format.defer.zip(should_defer) {
        Some((defer, should_defer)) => defer(path, options, should_defer)?,
        None => None,
    };
    let matrix = deferred.map_or_else(|| (format.read)(path, options), Ok)?;
    Ok(if options.transpose { matrix.transposed() } else { matrix })
}

/// Lists the contents of a file or directory, and tries to read it.
pub fn describe(path: impl AsRef<Path>, options: &ReadOptions) -> Result<Description> {
    let path = path.as_ref();
    let format = detect_format(path, options)?;
    let entries = format.list.map_or(Ok(Vec::new()), |list| list(path))?;
    Ok(Description { format: format.name, entries, matrix: read(path, options) })
}

fn detect_format(path: &Path, options: &ReadOptions) -> Result<&'static Format> {
    let metadata = path.metadata().in_file(path)?;
    let create_error = |cause: &str| {
        let names = format_names().collect::<Vec<_>>().join(", ");
        Error::new(path, ErrorKind::unsupported(cause, format!("the formats are {names}")))
    };
    if let Some(name) = &options.format {
        let format = FORMATS.iter().find(|format| format.name.eq_ignore_ascii_case(name));
        return format.ok_or_else(|| create_error(&format!("there is no format named {name}")));
    }
    // A pipe can be read only once.
    let prefix = match metadata.is_file() {
        true => Bytes::read_prefix(path, Signature::PREFIX_SIZE)?,
        false => Vec::new(),
    };
    let by_signature = FORMATS.iter().filter(|format| format.signature.matches(&prefix));
    // A MAT v7.3 file has the HDF5 signature too. Otherwise the name breaks a tie.
    let get_priority = |format: &&Format| (format.name != "mat", !(format.matches_path)(path));
    if let Some(format) = by_signature.min_by_key(get_priority) {
        return Ok(format);
    }
    let is_text = !prefix.is_empty() && !prefix.contains(&0);
    let is_candidate = |format: &&Format| {
        let is_excluded = is_text && matches!(format.signature, Signature::Binary(_))
            || format.name == "documents" && options.text_column.is_some() && !metadata.is_dir();
        !is_excluded && (format.matches_path)(path)
    };
    if let Some(kind) = unsupported::identify_directory(path) {
        return Err(Error::new(path, kind));
    }
    let format = FORMATS.iter().find(is_candidate);
    // The first member of an npz or xlsx archive need not identify it, and the raw values of an
    // ENVI cube may equal a signature by chance.
    if !format.is_some_and(|format| ["npz", "xlsx", "envi"].contains(&format.name))
        && let Some(kind) = unsupported::identify_file(&prefix)
    {
        return Err(Error::new(path, kind));
    }
    format.ok_or_else(|| {
        create_error(match metadata.is_dir() {
            true => "the directory has no images, spectra, text files or 10x matrix",
            false => "the format is not supported",
        })
    })
}
