//! Reads at any offset of a file, from any thread.
//!
//! Data that are decoded into a buffer are not read through the memory map, whose pages would
//! stay resident beside that buffer.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use crate::bytes::{Bytes, open_stream};
use crate::error::{ErrorKind, InFile, Result};
use crate::values::{Dtype, Endian, Values};

#[derive(Clone)]
pub(crate) struct RandomAccessFile {
    /// Empty if the file is streamed, since truncating a mapped file kills its reader.
    pub(crate) bytes: Bytes,
    /// `None` if `bytes` are in memory.
    file: Option<Arc<File>>,
    /// For a streamed file, its version when it was opened.
    version: Option<Version>,
}

#[derive(Clone, Copy, PartialEq)]
struct Version {
    size: u64,
    modified: Option<SystemTime>,
}

impl Version {
    fn read(file: &File) -> io::Result<Self> {
        let metadata = file.metadata()?;
        Ok(Self { size: metadata.len(), modified: metadata.modified().ok() })
    }
}

impl From<Bytes> for RandomAccessFile {
    fn from(bytes: Bytes) -> Self {
        Self { bytes, file: None, version: None }
    }
}

impl RandomAccessFile {
    /// Opens a file, and inflates it if it is gzipped.
    pub(crate) fn open(path: &Path) -> Result<Self> {
        let bytes = Bytes::open(path)?;
        let file = bytes.is_mapped().then(|| File::open(path)).transpose().in_file(path)?;
        Ok(Self { bytes, file: file.map(Arc::new), version: None })
    }

    /// Opens a regular file to be read in pieces, as it is stored. It stays readable if it is
    /// deleted or replaced.
    pub(crate) fn open_streamed(path: &Path) -> Option<Self> {
        let file = path.is_file().then(|| File::open(path))?.ok()?;
        // Windows does not let a mapped file be truncated.
        let bytes = if cfg!(unix) { Bytes::new([]) } else { Bytes::map(path).ok()? };
        Some(Self { bytes, version: Some(Version::read(&file).ok()?), file: Some(Arc::new(file)) })
    }

    pub(crate) fn is_streamed(&self) -> bool {
        self.version.is_some()
    }

    pub(crate) fn size(&self) -> usize {
        self.version.map_or(self.bytes.len(), |version| version.size as usize)
    }

    /// Fails if a streamed file has been written to since it was opened.
    pub(crate) fn check_unchanged(&self) -> Result<(), ErrorKind> {
        match self.file.as_deref().zip(self.version) {
            Some((file, version)) if Version::read(file)? != version => Err(ErrorKind::Changed),
            _ => Ok(()),
        }
    }

    pub(crate) fn create_cursor(&self) -> Cursor {
        Cursor { file: self.clone(), position: 0 }
    }

    /// The contents from the start, inflated if they are gzipped.
    pub(crate) fn open_stream(&self) -> Box<dyn Read> {
        open_stream(self.create_cursor())
    }

    /// The `size` bytes at `offset`, as declared by a header.
    pub(crate) fn slice(&self, offset: u64, size: u128) -> Result<Bytes, ErrorKind> {
        let mut bytes = self.bytes.clone().take(size.saturating_add(offset.into()), "bytes")?;
        bytes.take(offset.into(), "bytes")?;
        Ok(bytes)
    }

    pub(crate) fn read_exact_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        #[cfg(unix)]
        if let Some(file) = &self.file {
            return std::os::unix::fs::FileExt::read_exact_at(&**file, buffer, offset);
        }
        let bytes = self.slice(offset, buffer.len() as u128);
        buffer.copy_from_slice(&bytes.map_err(|_| io::ErrorKind::UnexpectedEof)?);
        Ok(())
    }

    /// The numbers in the `size` bytes at `offset`: mapped if they are aligned and native, and
    /// the file is not streamed.
    pub(crate) fn read_values(
        &self,
        offset: u64,
        size: u128,
        dtype: Dtype,
        endian: Endian,
    ) -> Result<Values, ErrorKind> {
        let (end, is_native) =
            (size.saturating_add(offset.into()), endian == Endian::NATIVE || dtype.size() == 1);
        if end > self.size() as u128 {
            return Err(ErrorKind::truncated("bytes", end, self.size()));
        }
        if is_native && !self.is_streamed() {
            let bytes = self.slice(offset, size)?;
            if bytes.as_ptr().addr().is_multiple_of(dtype.size()) {
                return Ok(Values::decode(bytes, dtype, endian));
            }
        }
        Values::fill(dtype, size / dtype.size() as u128, |buffer| {
            self.read_exact_at(offset, buffer)?;
            if !is_native {
                buffer.chunks_exact_mut(dtype.size()).for_each(<[u8]>::reverse);
            }
            Ok(())
        })
    }
}

/// A position in a file, independent of any other.
#[derive(Clone)]
pub(crate) struct Cursor {
    pub(crate) file: RandomAccessFile,
    pub(crate) position: u64,
}

impl Read for Cursor {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count =
            (self.file.size() as u64).saturating_sub(self.position).min(buffer.len() as u64);
        if count > 0 {
            self.file.read_exact_at(self.position, &mut buffer[..count as usize])?;
        }
        self.position += count;
        Ok(count as usize)
    }
}

impl Seek for Cursor {
    fn seek(&mut self, target: SeekFrom) -> io::Result<u64> {
        let position = match target {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::Current(distance) => self.position.checked_add_signed(distance),
            SeekFrom::End(distance) => (self.file.size() as u64).checked_add_signed(distance),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}
