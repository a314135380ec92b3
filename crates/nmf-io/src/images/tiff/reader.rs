//! Opens any page of a TIFF file with the `tiff` crate, as plain bands.
//!
//! The crate rejects palette images, inverts `WhiteIsZero`, and drops the extra samples of an RGB
//! image. It passes every sample through unchanged only for `BlackIsZero`, so it is given a view of
//! the file in which the page has that interpretation and comes first. That view also includes the
//! padding of edge tiles, which the crate fails to skip in some LZW streams.

use std::io::{self, BufReader, Read, Seek, SeekFrom};

use tiff::decoder::{Decoder, Limits};
use tiff::tags::{PhotometricInterpretation, Tag, Type};
use tiff::{TiffError, TiffUnsupportedError};

use crate::error::{ErrorKind, Result};
use crate::random_access::{Cursor, RandomAccessFile};
use crate::values::Endian;

pub(super) type PageDecoder = Decoder<BufReader<PatchedReader>>;

pub(super) const CONVERT: &str = "convert it with gdal_translate -co COMPRESS=DEFLATE, or with \
                                  tifffile.imwrite(output, tifffile.imread(path))";

impl From<TiffError> for ErrorKind {
    fn from(error: TiffError) -> Self {
        match error {
            TiffError::UnsupportedError(TiffUnsupportedError::UnsupportedCompressionMethod(
                method,
            )) => {
                let name = match method.to_u16() {
                    2 | 3 => "CCITT Group 3".into(),
                    6 => "old-style JPEG".into(),
                    33003..=33005 | 34712 => "JPEG 2000".into(),
                    34887 => "LERC".into(),
                    34925 => "LZMA".into(),
                    50001 => "WebP".into(),
                    50002 | 52546 => "JPEG XL".into(),
                    code => format!("type {code}"),
                };
                Self::unsupported(format!("the TIFF has {name} compression"), CONVERT)
            }
            TiffError::UnsupportedError(cause) => Self::unsupported(cause, CONVERT),
            other => Self::malformed(
                "TIFF data",
                format!("{other}; the file is truncated or corrupt, so copy or export it again"),
            ),
        }
    }
}

/// A file with some of its bytes replaced.
pub(super) struct PatchedReader {
    cursor: Cursor,
    /// Each offset, with the bytes that are read there.
    patches: Vec<(u64, Vec<u8>)>,
}

/// The integer encoding of a file, from its header.
#[derive(Clone, Copy)]
pub(super) struct Container {
    pub(super) endian: Endian,
    /// 4, or 8 in BigTIFF. The header has the first directory's offset at this offset.
    offset_size: usize,
}

impl Container {
    pub(super) fn parse(prefix: &[u8]) -> Option<Self> {
        let (endian, offset_size) = match prefix.first_chunk()? {
            b"II*\0" => (Endian::Little, 4),
            b"MM\0*" => (Endian::Big, 4),
            b"II+\0" => (Endian::Little, 8),
            b"MM\0+" => (Endian::Big, 8),
            _ => return None,
        };
        Some(Self { endian, offset_size })
    }

    fn encode(self, value: u64, size: usize) -> Vec<u8> {
        match self.endian {
            Endian::Little => value.to_le_bytes()[..size].to_vec(),
            Endian::Big => value.to_be_bytes()[8 - size..].to_vec(),
        }
    }

    fn read(self, file: &RandomAccessFile, offset: u64, size: usize) -> Result<u64, ErrorKind> {
        let bytes = file.slice(offset, size as u128)?;
        Ok(match size {
            2 => self.endian.read::<u16>(&bytes).into(),
            4 => self.endian.read::<u32>(&bytes).into(),
            _ => self.endian.read(&bytes),
        })
    }

    /// The offset of the entry for `tag` in the directory at `pointer`.
    fn find_entry(
        self,
        file: &RandomAccessFile,
        pointer: u64,
        tag: Tag,
    ) -> Result<Option<u64>, ErrorKind> {
        let (count_size, entry_size) = if self.offset_size == 4 { (2, 12) } else { (8, 20) };
        for entry in 0..self.read(file, pointer, count_size)? {
            let offset = pointer + count_size as u64 + entry * entry_size;
            if self.read(file, offset, 2)? == u64::from(tag.to_u16()) {
                return Ok(Some(offset));
            }
        }
        Ok(None)
    }

    pub(super) fn has_tag_in_first_page(
        self,
        file: &RandomAccessFile,
        tag: Tag,
    ) -> Result<bool, ErrorKind> {
        let pointer = self.read(file, self.offset_size as u64, self.offset_size)?;
        Ok(self.find_entry(file, pointer, tag)?.is_some())
    }

    /// A decoder of the page whose directory is at `pointer`, as if it had `[height, width]` pixels.
    pub(super) fn open_page(
        self,
        file: &RandomAccessFile,
        pointer: u64,
        [height, width]: [usize; 2],
    ) -> Result<PageDecoder, ErrorKind> {
        let size = self.offset_size;
        let mut patches = vec![(size as u64, self.encode(pointer, size))];
        for (tag, value) in [
            (
                Tag::PhotometricInterpretation,
                PhotometricInterpretation::BlackIsZero.to_u16().into(),
            ),
            (Tag::ImageLength, height as u64),
            (Tag::ImageWidth, width as u64),
        ] {
            let entry = [
                self.encode(Type::LONG.to_u16().into(), 2),
                self.encode(1, size),
                self.encode(value, 4),
            ];
            patches.extend(
                self.find_entry(file, pointer, tag)?.map(|offset| (offset + 2, entry.concat())),
            );
        }
        open_decoder(PatchedReader { cursor: file.create_cursor(), patches })
    }
}

/// A decoder of the unchanged file, for its tags.
pub(super) fn open_file(file: &RandomAccessFile) -> Result<PageDecoder, ErrorKind> {
    open_decoder(PatchedReader { cursor: file.create_cursor(), patches: Vec::new() })
}

fn open_decoder(reader: PatchedReader) -> Result<PageDecoder, ErrorKind> {
    let (mut limits, size) = (Limits::default(), reader.cursor.file.size());
    (limits.intermediate_buffer_size, limits.ifd_value_size) = (size, size);
    limits.decoding_buffer_size = size.saturating_mul(size_of::<tiff::decoder::ifd::Value>());
    Ok(Decoder::new(BufReader::new(reader))?.with_limits(limits))
}

impl Read for PatchedReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (start, count) = (self.cursor.position, self.cursor.read(buffer)?);
        for (offset, bytes) in &self.patches {
            for position in
                start.max(*offset)..self.cursor.position.min(offset + bytes.len() as u64)
            {
                buffer[(position - start) as usize] = bytes[(position - offset) as usize];
            }
        }
        Ok(count)
    }
}

impl Seek for PatchedReader {
    fn seek(&mut self, target: SeekFrom) -> io::Result<u64> {
        self.cursor.seek(target)
    }
}
