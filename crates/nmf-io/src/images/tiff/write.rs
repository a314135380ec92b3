//! Writes TIFF files: new pixels under the tags of an original, and maps as GeoTIFF.

use std::borrow::Cow;
use std::io::{Cursor, Seek, Write};
use std::path::Path;

use flate2::write::ZlibEncoder;
use nmf_core::data::Element;
use tiff::Directory;
use tiff::encoder::{TiffEncoder, TiffKind, TiffKindBig, TiffKindStandard};
use tiff::tags::{IfdPointer, Tag, Type};

use super::TiffFile;
use super::gdal::{METADATA_TAG, NO_DATA_TAG, format_band_names};
use super::page::{BLACK_IS_ZERO, FLOAT, PixelFormat, RGB, UNCOMPRESSED, YCBCR, read_field};
use super::reader::open_file;
use crate::array::check_element_count;
use crate::bytes::write_file;
use crate::error::{ErrorKind, InFile, Result};
use crate::images::raster::Raster;
use crate::matrix::{Georeference, Grid, TiffField};
use crate::values::Endian;

const DEFLATE: u16 = 8;
/// Readers that work by blocks hold a strip at a time.
const STRIP_SIZE: usize = 1 << 18;
/// The 32-bit offsets of a classic TIFF reach this far, with room for the directories.
const MAX_CLASSIC_SIZE: usize = 0xf000_0000;
/// Tags that describe the original's encoding or point into it: free blocks, fax options, the
/// predictor, tiles, SubIFDs, JPEG and YCbCr parameters, MetaMorph's and Zeiss's tables, EXIF and GPS.
const ENCODING_TAGS: [u16; 23] = [
    288, 289, 292, 293, 317, 322, 323, 324, 325, 330, 347, 513, 514, 529, 530, 531, 532, 33628,
    33631, 34412, 34665, 34853, 40965,
];
/// ImageJ's labels and lookup tables, which are opaque bytes in the original's byte order.
const IMAGEJ_METADATA_TAGS: [u16; 2] = [50838, 50839];

/// Frames of one format, and the tags of each directory besides those of the encoding.
struct Contents<'a> {
    format: PixelFormat,
    /// A byte or more for each sample, frame after frame.
    pixels: &'a [u8],
    is_compressed: bool,
    /// One for each frame, or one for the first of several contiguous frames.
    directories: Vec<Vec<TiffField>>,
}

impl TiffFile {
    /// A file with the tags of this one's pages, without its thumbnails and overviews.
    pub(in crate::images) fn encode(&self, raster: &Raster) -> Result<Vec<u8>, ErrorKind> {
        let is_copied = |tag: &u16| {
            !ENCODING_TAGS.contains(tag)
                && (self.container.endian == Endian::NATIVE || !IMAGEJ_METADATA_TAGS.contains(tag))
        };
        let (mut decoder, mut directories) = (open_file(&self.file)?, Vec::new());
        for page in &self.pages {
            let directory = decoder.read_directory(IfdPointer(page.pointer))?;
            let mut tags = decoder.read_directory_tags(&directory);
            let copied = directory.iter().map(|(tag, _)| tag.to_u16()).filter(is_copied);
            // A private tag that cannot be read is dropped.
            let mut fields: Vec<_> =
                copied.filter_map(|tag| read_field(&mut tags, tag).ok()?).collect();
            if page.interpretation == YCBCR {
                fields.push(create_shorts(Tag::PhotometricInterpretation, &[RGB]));
            }
            directories.push(fields);
        }
        let mut format = self.pages[0].format;
        if format.sample_format == FLOAT {
            format.bit_depth = format.bit_depth.max(32);
        }
        let is_compressed = self.pages[0].compression != UNCOMPRESSED;
        let mut encoded = Cursor::new(Vec::new());
        Contents { format, pixels: raster.values.bytes(), is_compressed, directories }
            .write(&mut encoded)?;
        Ok(encoded.into_inner())
    }
}

/// Writes a `float32` GeoTIFF with a band for each of `band_names`, and NaN as its no-data value.
///
/// `values` holds the bands of each pixel in turn, with pixels ordered as `grid` says.
pub fn write_geotiff<E: Element>(
    path: impl AsRef<Path>,
    grid: Grid,
    band_names: &[String],
    values: &[E],
    scene: &Georeference,
) -> Result<()> {
    let (path, band_count) = (path.as_ref(), band_names.len());
    let (height, width) = (grid.height, grid.width * grid.channels);
    check_element_count(&[height, width, band_count], values.len()).in_file(path)?;
    if values.is_empty() || band_count > u16::MAX.into() {
        let mismatch =
            format!("a TIFF cannot have {height} × {width} pixels of {band_count} bands");
        return Err(ErrorKind::Mismatch(mismatch)).in_file(path);
    }
    let pixels = grid.positions().flat_map(|pixel| &values[pixel * band_count..][..band_count]);
    let pixels: Vec<f32> = pixels.map(|value| value.to_f64() as f32).collect();
    let create_text = |tag, text: &str| TiffField {
        tag,
        field_type: Type::ASCII.to_u16(),
        bytes: [text.as_bytes(), &[0]].concat(),
    };
    let mut fields = scene.fields.clone();
    fields.push(create_shorts(Tag::PhotometricInterpretation, &[BLACK_IS_ZERO]));
    fields.extend(
        (band_count > 1).then(|| create_shorts(Tag::ExtraSamples, &vec![0; band_count - 1])),
    );
    fields.push(create_text(METADATA_TAG, &format_band_names(band_names)));
    fields.push(create_text(NO_DATA_TAG, "nan"));
    let contents = Contents {
        format: PixelFormat {
            height,
            width,
            band_count,
            bit_depth: 32,
            sample_format: FLOAT,
            is_planar: false,
        },
        pixels: bytemuck::cast_slice(&pixels),
        is_compressed: false,
        directories: vec![fields],
    };
    write_file(path, |file| contents.write(file).map_err(std::io::Error::other))
}

fn create_shorts(tag: Tag, values: &[u16]) -> TiffField {
    let bytes = bytemuck::cast_slice(values).to_vec();
    TiffField { tag: tag.to_u16(), field_type: Type::SHORT.to_u16(), bytes }
}

trait SeekableWriter: Write + Seek {}

impl<W: Write + Seek> SeekableWriter for W {}

impl Contents<'_> {
    fn write(&self, file: &mut dyn SeekableWriter) -> tiff::TiffResult<()> {
        match self.pixels.len() <= MAX_CLASSIC_SIZE {
            true => self.write_as::<TiffKindStandard>(file),
            false => self.write_as::<TiffKindBig>(file),
        }
    }

    /// All pixels precede the directories, because ImageJ reads a stack as one contiguous block.
    fn write_as<K: TiffKind>(&self, file: &mut dyn SeekableWriter) -> tiff::TiffResult<()> {
        let PixelFormat { height, width, band_count, bit_depth, sample_format, is_planar } =
            self.format;
        let row_size = self.format.count_row_values() * usize::from(bit_depth.div_ceil(8));
        let strip_height = (STRIP_SIZE / row_size).clamp(1, height);
        let strips_per_frame =
            height.div_ceil(strip_height) * if is_planar { band_count } else { 1 };
        let planes = self.pixels.chunks(height * row_size);
        let mut strips = planes.flat_map(|plane| plane.chunks(strip_height * row_size));
        let (mut encoder, mut offsets, mut sizes) =
            (TiffEncoder::<_, K>::new_generic(file)?, Vec::new(), Vec::new());
        for (frame, fields) in self.directories.iter().enumerate() {
            let mut directory = encoder.image_directory()?;
            for strip in strips.by_ref() {
                let strip = self.encode_strip(strip, row_size)?;
                offsets.push(K::convert_offset(directory.write_data(&strip[..])?)?);
                sizes.push(K::convert_offset(strip.len() as u64)?);
            }
            let compression = if self.is_compressed { DEFLATE } else { UNCOMPRESSED };
            let encoding = [
                create_shorts(Tag::Compression, &[compression]),
                create_shorts(Tag::BitsPerSample, &vec![bit_depth; band_count]),
                create_shorts(Tag::SampleFormat, &vec![sample_format; band_count]),
                create_shorts(Tag::SamplesPerPixel, &[band_count as u16]),
                create_shorts(Tag::PlanarConfiguration, &[1 + u16::from(is_planar)]),
            ];
            let mut entries = Directory::empty();
            for field in fields.iter().chain(&encoding) {
                let field_type = Type::from_u16(field.field_type).unwrap_or(Type::UNDEFINED);
                let entry = directory.write_entry_bytes(field_type, &field.bytes)?;
                entries.extend([(Tag::from_u16_exhaustive(field.tag), entry)]);
            }
            directory.extend_from(&entries);
            let range = frame * strips_per_frame..(frame + 1) * strips_per_frame;
            directory.write_tag(Tag::ImageWidth, u32::try_from(width)?)?;
            directory.write_tag(Tag::ImageLength, u32::try_from(height)?)?;
            directory.write_tag(Tag::RowsPerStrip, strip_height as u32)?;
            directory.write_tag(Tag::StripOffsets, K::convert_slice(&offsets[range.clone()]))?;
            directory.write_tag(Tag::StripByteCounts, K::convert_slice(&sizes[range]))?;
            directory.finish()?;
        }
        Ok(())
    }

    fn encode_strip<'a>(&self, strip: &'a [u8], row_size: usize) -> std::io::Result<Cow<'a, [u8]>> {
        let mut strip = Cow::Borrowed(strip);
        if self.format.bit_depth < 8 {
            strip = strip
                .chunks(row_size)
                .flat_map(|row| pack_bits(row, self.format.bit_depth))
                .collect();
        }
        if self.is_compressed {
            let mut encoder = ZlibEncoder::new(Vec::new(), flate2::Compression::default());
            encoder.write_all(&strip)?;
            strip = encoder.finish()?.into();
        }
        Ok(strip)
    }
}

/// Packs samples of under 8 bits, most significant first.
fn pack_bits(samples: &[u8], bit_depth: u16) -> Vec<u8> {
    let bits =
        samples.iter().flat_map(|sample| (0..bit_depth).rev().map(move |bit| sample >> bit & 1));
    let mut packed = vec![0; (samples.len() * usize::from(bit_depth)).div_ceil(8)];
    bits.enumerate().for_each(|(index, bit)| packed[index / 8] |= bit << (7 - index % 8));
    packed
}
