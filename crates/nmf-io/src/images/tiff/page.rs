//! The tags of one page: its pixel format, and where its strips or tiles are.

use tiff::decoder::IfdDecoder;
use tiff::tags::{ByteOrder, Tag, Type, ValueBuffer};

use super::reader::CONVERT;
use crate::array::count_elements;
use crate::error::{ErrorKind, Result};
use crate::matrix::TiffField;
use crate::values::Dtype;

pub(super) const UNCOMPRESSED: u16 = 1;
const JPEG: u16 = 7;

pub(super) const WHITE_IS_ZERO: u16 = 0;
pub(super) const BLACK_IS_ZERO: u16 = 1;
pub(super) const RGB: u16 = 2;
pub(super) const PALETTE: u16 = 3;
pub(super) const YCBCR: u16 = 6;

pub(super) const UNSIGNED: u16 = 1;
pub(super) const SIGNED: u16 = 2;
pub(super) const FLOAT: u16 = 3;

/// What the pages of a stack must have in common.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct PixelFormat {
    pub(super) height: usize,
    pub(super) width: usize,
    pub(super) band_count: usize,
    pub(super) bit_depth: u16,
    pub(super) sample_format: u16,
    pub(super) is_planar: bool,
}

pub(super) struct Page {
    /// The 1-based position in the file.
    pub(super) number: usize,
    /// The offset of its directory.
    pub(super) pointer: u64,
    pub(super) format: PixelFormat,
    pub(super) interpretation: u16,
    pub(super) compression: u16,
    pub(super) has_alpha: bool,
    pub(super) is_overview: bool,
    pub(super) is_mask: bool,
    pub(super) orientation: u8,
    /// The offset and size of each strip or tile.
    pub(super) chunks: Vec<(u64, u64)>,
    /// The height and width of a tile, if the page has tiles.
    pub(super) tile_shape: Option<[usize; 2]>,
    /// Whether the chunks are strips of plain values.
    is_raw: bool,
    is_bit_order_reversed: bool,
}

impl PixelFormat {
    /// The type of a decoded sample. `float16` is decoded as its bits.
    pub(super) fn get_dtype(&self) -> Result<Dtype, ErrorKind> {
        let size = usize::from(self.bit_depth / 8);
        let dtype = match (self.sample_format, self.bit_depth) {
            (UNSIGNED, 1..8) => Some(Dtype::U8),
            (UNSIGNED | SIGNED, 8 | 16 | 32 | 64) => {
                Dtype::find_integer(size, self.sample_format == SIGNED)
            }
            (FLOAT, 16) => Some(Dtype::U16),
            (FLOAT, 32) => Some(Dtype::F32),
            (FLOAT, 64) => Some(Dtype::F64),
            _ => None,
        };
        dtype.ok_or_else(|| match self.sample_format {
            UNSIGNED | SIGNED | FLOAT => ErrorKind::unsupported(
                format!("the TIFF has packed {}-bit samples", self.bit_depth),
                "convert it with tifffile.imwrite(output, tifffile.imread(path))",
            ),
            _ => ErrorKind::unsupported(
                "the TIFF has complex or untyped samples",
                "save real numbers, such as the magnitudes",
            ),
        })
    }

    pub(super) fn count_values(&self) -> u128 {
        count_elements(&[self.height, self.width, self.band_count])
    }

    /// The values in one row of one plane.
    pub(super) fn count_row_values(&self) -> usize {
        self.width * if self.is_planar { 1 } else { self.band_count }
    }
}

impl Page {
    pub(super) fn parse(
        tags: &mut IfdDecoder,
        number: usize,
        pointer: u64,
    ) -> Result<Self, ErrorKind> {
        let is_tiled = tags.find_entry(Tag::TileOffsets).is_some();
        let mut get_list =
            |tag| tags.find_tag_unsigned_vec::<u64>(tag).map(Option::unwrap_or_default);
        let [offsets, sizes] = match is_tiled {
            true => [Tag::TileOffsets, Tag::TileByteCounts],
            false => [Tag::StripOffsets, Tag::StripByteCounts],
        };
        let chunks = get_list(offsets)?.into_iter().zip(get_list(sizes)?).collect();
        let extra_samples = get_list(Tag::ExtraSamples)?;
        let mut get =
            |tag, default| get_list(tag).map(|list| list.first().map_or(default, |&first| first));
        let band_count = usize::from(get(Tag::SamplesPerPixel, 1)? as u16);
        let format = PixelFormat {
            height: get(Tag::ImageLength, 0)? as u32 as usize,
            width: get(Tag::ImageWidth, 0)? as u32 as usize,
            band_count,
            bit_depth: get(Tag::BitsPerSample, 1)? as u16,
            sample_format: get(Tag::SampleFormat, UNSIGNED.into())? as u16,
            is_planar: band_count > 1 && get(Tag::PlanarConfiguration, 1)? == 2,
        };
        if format.count_values() == 0 {
            return Err(ErrorKind::malformed(format!("page {number}"), "the image is empty"));
        }
        let compression = get(Tag::Compression, UNCOMPRESSED.into())? as u16;
        let tile_shape = [get(Tag::TileLength, 1)?, get(Tag::TileWidth, 1)?];
        let subfile_type = get(Tag::NewSubfileType, 0)?;
        Ok(Self {
            number,
            pointer,
            format,
            interpretation: get(Tag::PhotometricInterpretation, BLACK_IS_ZERO.into())? as u16,
            compression,
            // tifffile writes any four frames as one planar RGBA page.
            has_alpha: matches!(extra_samples[..], [1 | 2]) && band_count > 1 && !format.is_planar,
            is_overview: subfile_type & 1 != 0,
            is_mask: subfile_type & 4 != 0,
            orientation: get(Tag::Orientation, 1)? as u8,
            chunks,
            tile_shape: is_tiled.then(|| tile_shape.map(|length| (length as u32).max(1) as usize)),
            is_raw: !is_tiled && compression == UNCOMPRESSED && get(Tag::Predictor, 1)? == 1,
            is_bit_order_reversed: get(Tag::FillOrder, 1)? == 2,
        })
    }

    /// Rejects what the decoder would misread, and chunks that end after the file does.
    pub(super) fn check_readable(&self, file_size: usize) -> Result<(), ErrorKind> {
        let PixelFormat { band_count, bit_depth, is_planar, .. } = self.format;
        let is_jpeg_color =
            (self.compression, band_count, bit_depth, is_planar) == (JPEG, 3, 8, false);
        if self.interpretation == YCBCR && !is_jpeg_color {
            return Err(ErrorKind::unsupported("the TIFF has YCbCr samples without JPEG", CONVERT));
        }
        if self.is_bit_order_reversed {
            return Err(ErrorKind::unsupported(
                "the TIFF has reversed bits (FillOrder 2)",
                CONVERT,
            ));
        }
        let ends = self.chunks.iter().map(|&(offset, size)| u128::from(offset) + u128::from(size));
        match ends.max() {
            Some(end) if end > file_size as u128 => {
                Err(ErrorKind::truncated("bytes", end, file_size))
            }
            _ => Ok(()),
        }
    }

    /// The offset and size of the pixels, if they are plain whole-byte values with no gaps.
    pub(super) fn find_contiguous_range(&self) -> Option<(u64, u128)> {
        let size = self.format.count_values() * u128::from(self.format.bit_depth / 8);
        let is_contiguous = self.is_raw
            && self.format.bit_depth >= 8
            && self.chunks.array_windows().all(|[(offset, size), next]| offset + size == next.0)
            && self.chunks.iter().map(|&(_, size)| u128::from(size)).sum::<u128>() == size;
        is_contiguous.then_some((self.chunks.first()?.0, size))
    }
}

pub(super) fn read_field(tags: &mut IfdDecoder, tag: u16) -> Result<Option<TiffField>, ErrorKind> {
    let mut buffer = ValueBuffer::empty(Type::BYTE);
    let entry = tags.find_tag_buf(Tag::from_u16_exhaustive(tag), &mut buffer)?;
    buffer.set_byte_order(ByteOrder::native());
    Ok(entry.map(|entry| TiffField {
        tag,
        field_type: entry.field_type().to_u16(),
        bytes: buffer.as_bytes().to_vec(),
    }))
}

/// The text of a tag, or an empty string.
pub(super) fn read_text(tags: &mut IfdDecoder, tag: u16) -> Result<String, ErrorKind> {
    let bytes = read_field(tags, tag)?.map(|field| field.bytes).unwrap_or_default();
    Ok(String::from_utf8_lossy(&bytes).trim_end_matches('\0').to_owned())
}
