//! TIFF, BigTIFF and GeoTIFF, on the `tiff` crate. Every page takes the same path, and gives its
//! stored values, as tifffile and rasterio do.

mod decode;
mod gdal;
mod page;
mod reader;
mod write;

use std::collections::HashSet;

use rayon::prelude::*;
use tiff::decoder::IfdDecoder;
use tiff::tags::{IfdPointer, Tag};

use self::decode::{PageReader, check_size};
use self::page::{
    FLOAT, PALETTE, Page, PixelFormat, RGB, UNSIGNED, WHITE_IS_ZERO, YCBCR, read_text,
};
use self::reader::{Container, open_file};
pub use self::write::write_geotiff;
use super::raster::{Raster, UPRIGHT};
use crate::array::count_elements;
use crate::error::{ErrorKind, Result};
use crate::note::{ItemList, Note, SkipReason};
use crate::random_access::RandomAccessFile;
use crate::values::{Dtype, Values};

/// MetaMorph's tag with an entry for each plane of an STK file.
const STK_PLANES_TAG: u16 = 33629;
const IMAGE_DEPTH_TAG: u16 = 32997;

pub(super) fn has_signature(prefix: &[u8]) -> bool {
    Container::parse(prefix).is_some()
}

pub(super) struct TiffFile {
    file: RandomAccessFile,
    container: Container,
    /// The pages of the stack, which have one format. There is at least one.
    pages: Vec<Page>,
    /// GDAL's internal mask, for a file of one page.
    mask: Option<Page>,
    thumbnails: Vec<Page>,
}

impl TiffFile {
    pub(super) fn open(file: RandomAccessFile) -> Result<Self, ErrorKind> {
        let container = Container::parse(&file.bytes)
            .ok_or_else(|| ErrorKind::malformed("header", "this is not a TIFF file"))?;
        let pages = list_pages(&file);
        // The `tiff` crate takes the extra chunks of a volume for corruption.
        if pages.is_err()
            && container.has_tag_in_first_page(&file, Tag::Unknown(IMAGE_DEPTH_TAG))?
        {
            return Err(create_volume_error());
        }
        let (masks, mut pages): (Vec<_>, Vec<_>) =
            pages?.into_iter().partition(|page| page.is_mask);
        let largest = pages.iter().rev().max_by_key(|page| page.format.height * page.format.width);
        let Some(&Page { format, number, is_overview, .. }) = largest else {
            return Err(ErrorKind::malformed("TIFF data", "every page is a mask"));
        };
        let is_thumbnail = |page: &mut Page| {
            page.format != format
                && (page.is_overview && !is_overview
                    || page.format.height <= format.height.div_ceil(2)
                        && page.format.width <= format.width.div_ceil(2))
        };
        let thumbnails = pages.extract_if(.., is_thumbnail).collect();
        if let Some(other) = pages.iter().find(|page| page.format != format) {
            return Err(ErrorKind::Mismatch(format!(
                "page {} is {}, but page {number} is {}; save the pages of one kind as a stack",
                other.number,
                describe_format(other.format),
                describe_format(format)
            )));
        }
        let mask_format = PixelFormat {
            band_count: 1,
            bit_depth: 1,
            sample_format: UNSIGNED,
            is_planar: false,
            ..format
        };
        let mask = masks.into_iter().find(|mask| pages.len() == 1 && mask.format == mask_format);
        for page in pages.iter().chain(&mask) {
            page.check_readable(file.bytes.len())?;
        }
        Ok(Self { file, container, pages, mask, thumbnails })
    }

    /// The EXIF code. A mask is not rotated, so its image is not either.
    pub(super) fn orientation(&self) -> u8 {
        if self.mask.is_some() { UPRIGHT } else { self.pages[0].orientation }
    }

    pub(super) fn decode(&self) -> Result<Raster, ErrorKind> {
        let Page { format, interpretation, has_alpha, pointer, .. } = self.pages[0];
        let PixelFormat { height, width, band_count, bit_depth, sample_format, is_planar } = format;
        let (dtype, is_half) = (format.get_dtype()?, (sample_format, bit_depth) == (FLOAT, 16));
        let mut decoder = open_file(&self.file)?;
        let directory = decoder.read_directory(IfdPointer(pointer))?;
        let mut tags = decoder.read_directory_tags(&directory);
        let mut metadata = gdal::read_metadata(&mut tags, band_count, dtype)?;
        let frame_count = count_declared_frames(&mut tags, format)?;
        let fill = read_text(&mut tags, gdal::NO_DATA_TAG)?.trim().parse().unwrap_or(0.0);
        let values = match self.find_contiguous_range(frame_count)? {
            Some((offset, size)) => {
                self.file.read_values(offset, size, dtype, self.container.endian)?
            }
            None => self.decode_pages(&self.pages, dtype, fill)?,
        };
        if let Some(mask) = &self.mask {
            let mask = self.decode_pages(std::slice::from_ref(mask), Dtype::U8, 0.0)?;
            metadata.mask = Some(mask.bytes().clone());
            metadata.notes.push(Note::MaskedPixels);
        }
        metadata.notes.extend(match interpretation {
            PALETTE => Some(Note::StoredLevels { interpretation: "color palette" }),
            WHITE_IS_ZERO => Some(Note::StoredLevels { interpretation: "inverted gray scale" }),
            _ => None,
        });
        let describe_page =
            |page: &Page| format!("page {} ({})", page.number, describe_format(page.format));
        let thumbnails = ItemList::new(&self.thumbnails, describe_page);
        metadata.notes.extend(Note::from_skipped(SkipReason::Thumbnail, thumbnails));
        Ok(Raster {
            values: if is_half { values.widen_half() } else { values },
            height,
            width,
            band_count,
            is_planar,
            is_color: matches!(interpretation, RGB | YCBCR)
                && band_count - usize::from(has_alpha) == 3,
            has_alpha,
            max_level: (sample_format == UNSIGNED && bit_depth <= 16)
                .then(|| u16::MAX >> (16 - bit_depth)),
            metadata,
        })
    }

    /// The offset and size of all pixels, if they are plain values with no gaps. That is so when
    /// there is one directory for `frame_count` frames.
    fn find_contiguous_range(&self, frame_count: usize) -> Result<Option<(u64, u128)>, ErrorKind> {
        let first = self.pages[0].find_contiguous_range();
        if frame_count > self.pages.len() {
            let (offset, size) = first.filter(|_| self.pages.len() == 1).ok_or_else(|| {
                ErrorKind::truncated("frames", frame_count as u128, self.pages.len())
            })?;
            return Ok(Some((offset, size.saturating_mul(frame_count as u128))));
        }
        let extend = |(offset, size): (u64, u128), page: &Page| {
            let (next_offset, next_size) = page.find_contiguous_range()?;
            (u128::from(next_offset) == u128::from(offset) + size)
                .then_some((offset, size + next_size))
        };
        Ok(first.and_then(|first| self.pages[1..].iter().try_fold(first, extend)))
    }

    fn decode_pages(&self, pages: &[Page], dtype: Dtype, fill: f64) -> Result<Values, ErrorKind> {
        let count = pages[0].format.count_values() * pages.len() as u128;
        check_size(count * dtype.size() as u128, &self.file)?;
        let (Self { file, container, .. }, fill) = (self, Values::from_f64(dtype, &[fill]));
        Values::fill(dtype, count, |pixels| {
            let page_size = pixels.len() / pages.len();
            let error =
                pixels.par_chunks_mut(page_size).zip(pages).find_map_first(|(pixels, page)| {
                    PageReader { file, container: *container, page, fill: fill.bytes() }
                        .decode(pixels)
                        .err()
                });
            error.map_or(Ok(()), Err)
        })
    }
}

fn create_volume_error() -> ErrorKind {
    let suggestion = "save it as pages with tifffile.imwrite(output, tifffile.imread(path))";
    ErrorKind::unsupported("the TIFF is volumetric (ImageDepth)", suggestion)
}

fn list_pages(file: &RandomAccessFile) -> Result<Vec<Page>, ErrorKind> {
    let mut decoder = open_file(file)?;
    let (mut pages, mut visited, mut next) = (Vec::new(), HashSet::new(), decoder.ifd_pointer());
    while let Some(pointer) = next.filter(|pointer| visited.insert(pointer.0)) {
        let directory = decoder.read_directory(pointer)?;
        let mut tags = decoder.read_directory_tags(&directory);
        if tags.find_tag_unsigned::<u32>(Tag::Unknown(IMAGE_DEPTH_TAG))? > Some(1) {
            return Err(create_volume_error());
        }
        pages.push(Page::parse(&mut tags, pages.len() + 1, pointer.0)?);
        next = directory.next();
    }
    Ok(pages)
}

/// The frames that ImageJ, tifffile or MetaMorph declares. Each may write only the first directory.
fn count_declared_frames(tags: &mut IfdDecoder, format: PixelFormat) -> Result<usize, ErrorKind> {
    #[derive(serde::Deserialize)]
    struct ShapeDescription {
        shape: Vec<usize>,
        truncated: bool,
    }
    let description = read_text(tags, Tag::ImageDescription.to_u16())?;
    let count = if description.starts_with("ImageJ=") {
        // ImageJ counts each plane of a page as an image.
        let count = description.lines().find_map(|line| line.strip_prefix("images=")?.parse().ok());
        count.map(|count: usize| count / if format.is_planar { format.band_count } else { 1 })
    } else if let Ok(ShapeDescription { shape, truncated: true }) =
        serde_json::from_str(&description)
    {
        (count_elements(&shape) / format.count_values()).try_into().ok()
    } else {
        tags.find_entry(Tag::from_u16_exhaustive(STK_PLANES_TAG))
            .map(|entry| entry.count() as usize)
    };
    Ok(count.unwrap_or(0))
}

fn describe_format(format: PixelFormat) -> String {
    let PixelFormat { height, width, band_count, bit_depth, sample_format, .. } = format;
    let kind = if sample_format == FLOAT { "float" } else { "integer" };
    format!("{width} × {height} pixels of {band_count} × {bit_depth}-bit {kind}")
}
