//! Decodes the strips or tiles of a page in parallel, directly into the pixels of its raster.

use rayon::prelude::*;

use super::page::{Page, PixelFormat, YCBCR};
use super::reader::{Container, PageDecoder};
use crate::array::count_elements;
use crate::error::{ErrorKind, Result};
use crate::images::picture::MAX_COMPRESSION_RATIO;
use crate::random_access::RandomAccessFile;

/// Rejects a header that declares more decoded bytes than the file can hold.
pub(super) fn check_size(size: u128, file: &RandomAccessFile) -> Result<(), ErrorKind> {
    match size / u128::from(MAX_COMPRESSION_RATIO) > file.bytes.len() as u128 {
        true => Err(ErrorKind::truncated("bytes of pixels", size, file.bytes.len())),
        false => Ok(nmf_core::backend::check_memory(size)?),
    }
}

pub(super) struct PageReader<'a> {
    pub(super) file: &'a RandomAccessFile,
    pub(super) container: Container,
    pub(super) page: &'a Page,
    /// The bytes of one sample of a chunk that is absent, as in GDAL's sparse files.
    pub(super) fill: &'a [u8],
}

impl PageReader<'_> {
    /// Fills `pixels` with the page's samples in native byte order, each in whole bytes.
    pub(super) fn decode(&self, pixels: &mut [u8]) -> Result<(), ErrorKind> {
        let PixelFormat { height, width, .. } = self.page.format;
        let [tile_height, tile_width] = self.page.tile_shape.unwrap_or([1, 1]);
        let padded_shape =
            [height.next_multiple_of(tile_height), width.next_multiple_of(tile_width)];
        let open_decoder = || self.container.open_page(self.file, self.page.pointer, padded_shape);
        let (chunk_width, chunk_height) = open_decoder()?.chunk_dimensions();
        let row_size = self.page.format.count_row_values() * self.fill.len();
        let chunks_across = width.div_ceil(chunk_width as usize);
        let tasks: Vec<_> = pixels
            .chunks_mut(height * row_size)
            .flat_map(|plane| plane.chunks_mut(height.min(chunk_height as usize) * row_size))
            .collect();
        if tasks.len() * chunks_across != self.page.chunks.len() {
            let cause = "the number of strips or tiles does not match the image size";
            return Err(ErrorKind::malformed(format!("page {}", self.page.number), cause));
        }
        let decode_row = |state: &mut Option<_>, (row, rows): (usize, &mut [u8])| {
            let (decoder, scratch) = match state {
                Some(state) => state,
                None => state.insert((open_decoder()?, Vec::new())),
            };
            (0..chunks_across).try_for_each(|column| {
                let start = column * chunk_width as usize;
                self.decode_chunk(decoder, row * chunks_across + column, start, rows, scratch)
            })
        };
        tasks.into_par_iter().enumerate().try_for_each_init(|| None, decode_row)?;
        if self.page.interpretation == YCBCR {
            pixels.as_chunks_mut().0.iter_mut().for_each(convert_to_rgb);
        }
        Ok(())
    }

    /// Decodes one chunk into `rows` of the image, from the pixel column `first_column`.
    fn decode_chunk(
        &self,
        decoder: &mut PageDecoder,
        index: usize,
        first_column: usize,
        rows: &mut [u8],
        scratch: &mut Vec<u8>,
    ) -> Result<(), ErrorKind> {
        let format = self.page.format;
        let (sample_size, bit_depth) = (self.fill.len(), usize::from(format.bit_depth));
        let samples_per_pixel = format.count_row_values() / format.width;
        let (width, height) = decoder.chunk_data_dimensions(index as u32);
        let sample_count = (format.width - first_column).min(width as usize) * samples_per_pixel;
        let stored_row_size = (width as usize * samples_per_pixel * bit_depth).div_ceil(8);
        let stored_size = count_elements(&[stored_row_size, height as usize]);
        let is_absent = self.page.chunks[index].1 == 0;
        if !is_absent
            && bit_depth >= 8
            && stored_size == rows.len() as u128
            && width as usize == format.width
        {
            return Ok(decoder.read_chunk_bytes(index as u32, rows)?);
        }
        let start = first_column * samples_per_pixel * sample_size;
        let rows = rows.chunks_exact_mut(format.count_row_values() * sample_size);
        let targets = rows.map(|row| &mut row[start..][..sample_count * sample_size]);
        if is_absent {
            let samples = targets.flat_map(|target| target.chunks_exact_mut(sample_size));
            samples.for_each(|sample| sample.copy_from_slice(self.fill));
            return Ok(());
        }
        if scratch.len() as u128 != stored_size {
            check_size(stored_size, self.file)?;
            scratch.resize(stored_size as usize, 0);
        }
        decoder.read_chunk_bytes(index as u32, scratch)?;
        for (target, stored) in targets.zip(scratch.chunks_exact(stored_row_size)) {
            match bit_depth {
                8.. => target.copy_from_slice(&stored[..target.len()]),
                _ => unpack_bits(stored, bit_depth, target),
            }
        }
        Ok(())
    }
}

/// Expands samples of under 8 bits, most significant first, to a byte each.
fn unpack_bits(packed: &[u8], bit_depth: usize, samples: &mut [u8]) {
    for (index, sample) in samples.iter_mut().enumerate() {
        let (byte, bit) = (index * bit_depth / 8, index * bit_depth % 8);
        let window = u16::from_be_bytes([packed[byte], packed.get(byte + 1).copied().unwrap_or(0)]);
        *sample = (window << bit >> (16 - bit_depth)) as u8;
    }
}

/// The JFIF color transform, which the `tiff` crate leaves to its caller.
fn convert_to_rgb(pixel: &mut [u8; 3]) {
    let [luma, blue, red] = pixel.map(f32::from);
    let (blue, red) = (blue - 128.0, red - 128.0);
    let rgb = [luma + 1.402 * red, luma - 0.344_136 * blue - 0.714_136 * red, luma + 1.772 * blue];
    *pixel = rgb.map(|level| level.round() as u8);
}
