//! Stacks of equally sized images, and multiband rasters: PNM, PNG, JPEG, TIFF and GeoTIFF.

mod file;
mod layout;
mod picture;
mod raster;
mod segments;
mod stack;
mod tiff;

use std::path::{Path, PathBuf};

use rayon::prelude::*;

use self::file::ImageFile;
pub use self::layout::Layout;
use self::raster::Raster;
pub use self::stack::ImageStack;
pub use self::tiff::write_geotiff;
use crate::bytes::Bytes;
use crate::directory;
pub use crate::directory::is_image;
use crate::error::{ErrorKind, InFile, Result};
use crate::format::{Format, Signature};
use crate::matrix::LabelledMatrix;
use crate::note::Note;
use crate::random_access::RandomAccessFile;

pub(crate) const FORMAT: Format = Format {
    name: "images",
    signature: Signature::Text(|prefix| {
        tiff::has_signature(prefix) || picture::has_signature(prefix)
    }),
    matches_path: |path| match path.is_dir() {
        true => directory::list_contents(path)
            .is_ok_and(|contents| contents.files.iter().any(|file| is_image(file))),
        false => is_image(path),
    },
    read: |path, _| {
        let (root, rasters, notes) = decode_files(path)?;
        build_matrix(root, rasters, notes)
    },
    defer: None,
    list: None,
};

/// The contents of each file, under its path below the root directory.
type Rasters = Vec<(PathBuf, Raster)>;

/// Reads one image, or all those under a directory in natural order (`s2` before `s10`).
pub fn read(path: impl AsRef<Path>) -> Result<ImageStack> {
    let (root, rasters, notes) = decode_files(path.as_ref())?;
    ImageStack::new(root, rasters, notes)
}

/// Reads the bytes of one file as [`read`](crate::read) reads that file.
pub fn parse(bytes: Vec<u8>) -> Result<LabelledMatrix, ErrorKind> {
    let (_, raster) = ImageFile::decode(Bytes::new(bytes).into())?;
    build_matrix(Path::new(""), vec![("image".into(), raster)], Vec::new())
        .map_err(|error| error.kind)
}

fn decode_files(path: &Path) -> Result<(&Path, Rasters, Vec<Note>)> {
    let (root, directory::Contents { files, notes }) = if path.is_dir() {
        (path, directory::list_contents(path)?.filter_type(is_image))
    } else {
        let files = vec![path.file_name().unwrap_or_default().into()];
        (path.parent().unwrap_or(path), directory::Contents { files, notes: Vec::new() })
    };
    let is_single_file = files.len() == 1;
    let decode_file = |name: PathBuf| {
        let path = root.join(&name);
        let (_, mut raster) = ImageFile::decode(RandomAccessFile::open(&path)?).in_file(&path)?;
        // A process can map only some 65,000 files at a time.
        if !is_single_file {
            raster.values = raster.values.into_unmapped();
        }
        Ok((name, raster))
    };
    let decoded: Vec<Result<_>> = files.into_par_iter().map(decode_file).collect();
    Ok((root, decoded.into_iter().collect::<Result<_>>()?, notes))
}

/// One page of several bands is a cube, whose samples are its pixels. Anything else is a stack.
fn build_matrix(root: &Path, rasters: Rasters, notes: Vec<Note>) -> Result<LabelledMatrix> {
    // GDAL marks the last of four 8-bit bands as alpha by default, so a TIFF keeps every band.
    if let [(_, raster)] = &rasters[..]
        && raster.metadata.georeference.is_some()
        && raster.band_count > 1
        && raster.count_pages() == 1
    {
        let mut matrix = LabelledMatrix::from_cube(raster.view_page(0));
        matrix.set_pixel_grid(raster.height, raster.width);
        matrix.features.labels = raster.metadata.band_labels.clone();
        matrix.geotiff = raster.metadata.georeference.clone();
        matrix.account.notes.extend(raster.metadata.notes.iter().cloned().chain(notes));
        return Ok(matrix);
    }
    let georeference = rasters.first().and_then(|(_, raster)| raster.metadata.georeference.clone());
    let mut matrix = ImageStack::new(root, rasters, notes)?.into_matrix().in_file(root)?;
    matrix.geotiff = georeference.filter(|georeference| !georeference.fields.is_empty());
    Ok(matrix)
}
