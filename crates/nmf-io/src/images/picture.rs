//! PNG, JPEG and PNM files, through the `image` crate.

use std::io::{Cursor, Write};

use image::codecs::jpeg::JpegEncoder;
use image::codecs::png::PngEncoder;
use image::codecs::pnm::PnmDecoder;
use image::{ColorType, ImageDecoder, ImageEncoder, ImageError, ImageFormat, ImageReader};

use super::raster::{Raster, RasterMetadata, UPRIGHT};
use super::segments;
use crate::bytes::Bytes;
use crate::error::{ErrorKind, Result};
use crate::values::{Dtype, Values};

/// Deflate's ratio is at most 1032, and one stored bit can expand to four bytes of color.
pub(super) const MAX_COMPRESSION_RATIO: u64 = 1032 * 32;
/// The maximum quality. JPEG has no lossless mode.
const JPEG_QUALITY: u8 = 100;

pub(super) struct Picture {
    source: Bytes,
    format: ImageFormat,
    color: ColorType,
    /// The EXIF code.
    pub(super) orientation: u8,
}

impl From<ImageError> for ErrorKind {
    fn from(error: ImageError) -> Self {
        match error {
            ImageError::Unsupported(cause) => Self::unsupported(cause, "convert the image to PNG"),
            other => Self::malformed("image data", format!("{other}; export the image again")),
        }
    }
}

/// A text table can start with `P5`, so a PNM file is recognized only by a line break after that.
pub(super) fn has_signature(prefix: &[u8]) -> bool {
    let signatures: [&[u8]; 4] = [b"\x89PNG\r\n", b"\xff\xd8\xff", b"P5\n", b"P6\n"];
    signatures.iter().any(|signature| prefix.starts_with(signature))
}

impl Picture {
    pub(super) fn decode(source: Bytes) -> Result<(Self, Raster), ErrorKind> {
        let format = image::guess_format(&source)?;
        let mut reader = ImageReader::with_format(Cursor::new(&source[..]), format);
        let mut limits = image::Limits::no_limits();
        limits.max_alloc = Some(source.len() as u64 * MAX_COMPRESSION_RATIO);
        reader.limits(limits);
        let mut decoder = reader.into_decoder()?;
        check_complete(&source, format, decoder.total_bytes())?;
        let (color, (width, height)) = (decoder.color_type(), decoder.dimensions());
        let orientation = decoder.orientation().map_or(UPRIGHT, |value| value.to_exif());
        let band_count = color.channel_count().into();
        let (dtype, max_level) = match color.bytes_per_pixel() == color.channel_count() {
            true => (Dtype::U8, u8::MAX.into()),
            false => (Dtype::U16, u16::MAX),
        };
        let count = u128::from(decoder.total_bytes()) / dtype.size() as u128;
        let raster = Raster {
            values: Values::fill(dtype, count, |buffer| Ok(decoder.read_image(buffer)?))?,
            height: height as usize,
            width: width as usize,
            band_count,
            is_planar: false,
            is_color: color.has_color(),
            has_alpha: color.has_alpha(),
            max_level: Some(max_level),
            metadata: RasterMetadata::new(band_count),
        };
        Ok((Self { source, format, color, orientation }, raster))
    }

    pub(super) fn encode(&self, raster: &Raster) -> Result<Vec<u8>, ErrorKind> {
        let (pixels, color) = (raster.values.bytes(), self.color.into());
        let (width, height, mut encoded) = (raster.width as u32, raster.height as u32, Vec::new());
        Ok(match self.format {
            ImageFormat::Pnm => self.encode_pnm(raster)?,
            ImageFormat::Jpeg => {
                let encoder = JpegEncoder::new_with_quality(&mut encoded, JPEG_QUALITY);
                encoder.write_image(pixels, width, height, color)?;
                segments::copy_jpeg_metadata(&self.source, &encoded)
            }
            _ => {
                PngEncoder::new(&mut encoded).write_image(pixels, width, height, color)?;
                segments::copy_png_metadata(&self.source, &encoded)
            }
        })
    }

    /// The decoder scales the file's maximum value to that of its type, which this reverses.
    fn encode_pnm(&self, raster: &Raster) -> Result<Vec<u8>, ErrorKind> {
        let maxval = PnmDecoder::new(&self.source[..])?.header().maximal_sample();
        let (Raster { height, width, band_count, .. }, mut encoded) = (raster, Vec::new());
        match (raster.has_alpha, raster.is_color) {
            (false, false) => write!(encoded, "P5\n{width} {height}\n{maxval}\n"),
            (false, true) => write!(encoded, "P6\n{width} {height}\n{maxval}\n"),
            (true, is_color) => write!(
                encoded,
                "P7\nWIDTH {width}\nHEIGHT {height}\nDEPTH {band_count}\nMAXVAL {maxval}\n\
                 TUPLTYPE {}_ALPHA\nENDHDR\n",
                if is_color { "RGB" } else { "GRAYSCALE" }
            ),
        }?;
        let scale = f64::from(maxval) / raster.max_level.map_or(1.0, f64::from);
        let skipped_byte_count = usize::from(maxval <= u8::MAX.into());
        for level in raster.values.to_vec::<f64>() {
            encoded.extend(&((level * scale).round() as u16).to_be_bytes()[skipped_byte_count..]);
        }
        Ok(encoded)
    }
}

/// Rejects a file that the decoder would read only in part, or that is too small for the pixels it
/// declares, before they are allocated.
fn check_complete(bytes: &[u8], format: ImageFormat, declared_size: u64) -> Result<(), ErrorKind> {
    let compression = match bytes {
        [b'P', b'5' | b'6', ..] => 1,
        _ => MAX_COMPRESSION_RATIO,
    };
    if declared_size == 0 {
        return Err(ErrorKind::malformed("image header", "the width or height is 0"));
    }
    if declared_size / compression > bytes.len() as u64 {
        return Err(ErrorKind::truncated("bytes of pixels", declared_size.into(), bytes.len()));
    }
    if format == ImageFormat::Jpeg && !segments::has_jpeg_end_marker(bytes) {
        let cause = "there is no end marker; the file is truncated, so copy it again";
        return Err(ErrorKind::malformed(format!("byte {}", bytes.len()), cause));
    }
    if format == ImageFormat::Png
        && let count @ 2.. = segments::count_png_frames(bytes)
    {
        return Err(ErrorKind::unsupported(
            format!("this PNG is animated, and only the first of its {count} frames could be read"),
            "save the frames as a TIFF stack or as separate images",
        ));
    }
    Ok(())
}
