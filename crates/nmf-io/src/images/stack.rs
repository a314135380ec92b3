//! Images of one size from one or more files, and writing them back in their original formats.

use std::io::Write;
use std::path::{Path, PathBuf};

use nmf_core::data::Element;
use rayon::prelude::*;

use super::file::ImageFile;
use super::layout::Layout;
use super::raster::Raster;
use crate::array::{Array, Order, check_element_count, count_elements};
use crate::bytes::write_file;
use crate::directory::format_path;
use crate::error::{Error, ErrorKind, InFile, Result};
use crate::matrix::{Grid, LabelledMatrix};
use crate::note::{Account, Note};
use crate::random_access::RandomAccessFile;
use crate::values::{Dtype, Values};

/// Images of one size. Each page of a TIFF is an image or, unless it is RGB, each of its bands.
///
/// Where files differ in depth or color, the stack has the greatest of each.
#[derive(Clone, Debug)]
pub struct ImageStack {
    root: PathBuf,
    /// Each path below `root`, with its number of images.
    files: Vec<(PathBuf, usize)>,
    layout: Layout,
    pixels: Array,
    account: Account,
}

impl ImageStack {
    pub(super) fn new(
        root: &Path,
        rasters: Vec<(PathBuf, Raster)>,
        notes: Vec<Note>,
    ) -> Result<Self> {
        let (layout, dtype) = find_common_layout(root, &rasters)?;
        let files: Vec<_> =
            rasters.iter().map(|(name, raster)| (name.clone(), raster.count_images())).collect();
        let count = files.iter().map(|(_, count)| count).sum();
        let Layout { height, width, channels, white } = layout;
        let bit_depth = white.map_or(8 * dtype.size() as u32, u16::count_ones);
        let summary = Note::Images { count, height, width, bit_depth, is_color: channels > 1 };
        let mut account = Account { notes: vec![summary] };
        for (_, raster) in &rasters {
            let band_count = raster.count_images_per_page();
            account.add_distinct(raster.metadata.notes.iter().cloned());
            account.add_distinct(raster.has_alpha.then_some(Note::AlphaSkipped));
            account.add_distinct((band_count > 1).then_some(Note::BandsAsImages { band_count }));
        }
        account.notes.extend(notes);
        let shape = [count, height, width, channels];
        let values = concatenate(rasters, layout, dtype, count_elements(&shape));
        let pixels = values.and_then(|values| Array::new(&shape, Order::RowMajor, values));
        Ok(Self { root: root.to_owned(), files, layout, pixels: pixels.in_file(root)?, account })
    }

    /// The number of images.
    pub fn count(&self) -> usize {
        self.pixels.shape()[0]
    }

    /// The size, color and depth of each image.
    pub fn layout(&self) -> Layout {
        self.layout
    }

    /// Each image's path below the directory that was read, with `/` between its parts. The images
    /// of one file are numbered, as in `stack.tif:2`.
    pub fn names(&self) -> Vec<String> {
        let list_names = |(path, count): &(PathBuf, usize)| match (format_path(path), *count) {
            (name, 1) => vec![name],
            (name, count) => (1..=count).map(|number| format!("{name}:{number}")).collect(),
        };
        self.files.iter().flat_map(list_names).collect()
    }

    /// The paths of the image files, below the directory that was read.
    pub fn files(&self) -> impl Iterator<Item = &Path> {
        self.files.iter().map(|(path, _)| path.as_path())
    }

    /// What was read and what was skipped.
    pub fn account(&self) -> Account {
        self.account.clone()
    }

    /// The pixels, as images × height × width × channels in row-major order. They are floats if a
    /// file is scaled or has no-data values, which are NaN.
    pub fn pixels(&self) -> &Array {
        &self.pixels
    }

    /// A row for each image. A single image is itself the matrix or, in color, the cube.
    pub(super) fn into_matrix(self) -> Result<LabelledMatrix, ErrorKind> {
        let (Layout { height, width, channels, .. }, names) = (self.layout, self.names());
        let shape = match (self.count(), channels) {
            (1, 1) => vec![height, width],
            (1, _) => vec![height, width, channels],
            (count, _) => vec![count, self.layout.value_count()],
        };
        let array = Array::new(&shape, Order::RowMajor, self.pixels.into_values())?;
        let mut matrix = LabelledMatrix::from_array(array)?;
        matrix.account.notes.splice(..0, self.account.notes);
        if names.len() > 1 {
            matrix.samples.labels = Some(names);
            matrix.features.grid = Some(Grid { height, width, channels, order: Order::RowMajor });
        }
        Ok(matrix)
    }

    /// Writes `pixels`, laid out like [`pixels`](Self::pixels) and in the same units, under
    /// `directory`. Each file keeps its name, range, color, alpha and metadata, which are read from
    /// the original. Values are rounded and clamped. A file in which none changes is copied.
    pub fn write<E: Element>(&self, directory: impl AsRef<Path>, pixels: &[E]) -> Result<()> {
        let directory = directory.as_ref();
        check_element_count(self.pixels.shape(), pixels.len()).in_file(directory)?;
        let (mut jobs, mut end) = (Vec::new(), 0);
        for (name, count) in &self.files {
            let start = end;
            end += count * self.layout.value_count();
            jobs.push((name, start..end));
        }
        jobs.into_par_iter().try_for_each(|(name, range)| {
            let original: Vec<_> =
                range.clone().map(|index| self.pixels.values().get(index)).collect();
            let levels: Vec<_> = pixels[range].iter().map(|level| level.to_f64()).collect();
            let encoded = self.encode_file(&self.root.join(name), &original, &levels)?;
            let path = directory.join(name);
            std::fs::create_dir_all(path.parent().unwrap_or(directory)).in_file(directory)?;
            write_file(&path, |file| file.write_all(&encoded))
        })
    }

    fn encode_file(&self, source: &Path, original: &[f64], levels: &[f64]) -> Result<Vec<u8>> {
        let (file, mut raster) =
            ImageFile::decode(RandomAccessFile::open(source)?).in_file(source)?;
        let size = (raster.height, raster.width, raster.count_images() * self.layout.value_count());
        if size != (self.layout.height, self.layout.width, levels.len()) {
            let mismatch = "the file has changed since it was read".into();
            return Err(Error::new(source, ErrorKind::Mismatch(mismatch)));
        }
        let stored = raster.values.clone();
        raster.update_values(original, levels, self.layout);
        match stored.bytes()[..] == raster.values.bytes()[..] || original == levels {
            true => std::fs::read(source).in_file(source),
            false => file.encode(raster).in_file(source),
        }
    }
}

/// Each raster is freed once it is copied, so that the images are not in memory twice.
fn concatenate(
    rasters: Vec<(PathBuf, Raster)>,
    layout: Layout,
    dtype: Dtype,
    count: u128,
) -> Result<Values, ErrorKind> {
    if let [(_, raster)] = &rasters[..]
        && let Some(values) = raster.view_images(layout, dtype)
    {
        return Ok(values);
    }
    Values::fill(dtype, count, |mut buffer| {
        for (_, raster) in rasters {
            raster.convert_images(layout, dtype, |images| {
                buffer.write_all(images.bytes()).expect("the buffer fits every image");
            });
        }
        Ok(())
    })
}

fn find_common_layout(root: &Path, rasters: &[(PathBuf, Raster)]) -> Result<(Layout, Dtype)> {
    let Some((first_name, first)) = rasters.first() else {
        let suggestion = "PGM, PPM, PNG, TIFF and JPEG are read";
        let kind = ErrorKind::unsupported("the directory has no images", suggestion);
        return Err(Error::new(root, kind));
    };
    let (mut common, mut common_dtype) = (first.layout(), first.get_level_dtype());
    for (name, raster) in rasters {
        let (Layout { height, width, channels, white }, dtype) =
            (raster.layout(), raster.get_level_dtype());
        if (height, width) != (common.height, common.width) {
            let mismatch = format!(
                "this image is {width} × {height} pixels, but {} is {} × {}; resize it or move it \
                 out of the directory",
                first_name.display(),
                common.width,
                common.height
            );
            return Err(Error::new(root.join(name), ErrorKind::Mismatch(mismatch)));
        }
        common.channels = common.channels.max(channels);
        common.white = common.white.zip(white).map(|(common, white)| common.max(white));
        common_dtype = match common.white {
            _ if dtype == common_dtype => dtype,
            Some(_) => Dtype::U16,
            None if dtype.fits_f32() && common_dtype.fits_f32() => Dtype::F32,
            None => Dtype::F64,
        };
    }
    Ok((common, common_dtype))
}
