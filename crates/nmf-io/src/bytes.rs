//! Shared, immutable bytes: a mapped file, an inflated stream, or a part of either.

use std::any::Any;
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::ops::{Deref, Range};
use std::path::Path;
use std::sync::Arc;

use crate::error::{ErrorKind, InFile, Result};

const GZIP_MAGIC: [u8; 3] = [0x1f, 0x8b, 0x08];
const STREAM_BUFFER_SIZE: usize = 1 << 16;

pub(crate) trait Owner: AsRef<[u8]> + Any + Send + Sync {}

impl<T: AsRef<[u8]> + Any + Send + Sync> Owner for T {}

#[derive(Clone)]
pub(crate) struct Bytes {
    owner: Arc<dyn Owner>,
    range: Range<usize>,
}

impl Bytes {
    pub(crate) fn new(owner: impl Owner) -> Self {
        Self { range: 0..owner.as_ref().len(), owner: Arc::new(owner) }
    }

    /// A file's bytes as they are on disk, memory-mapped unless it is a pipe.
    pub(crate) fn map(path: &Path) -> Result<Self> {
        let mut file = File::open(path).in_file(path)?;
        if !file.metadata().in_file(path)?.is_file() {
            let mut contents = Vec::new();
            file.read_to_end(&mut contents).in_file(path)?;
            return Ok(Self::new(contents));
        }
        #[allow(unsafe_code)]
        // SAFETY: the map is read-only, and the crate's documentation tells callers that a file
        // must not change while something read from it is alive.
        let map = unsafe { memmap2::Mmap::map(&file) };
        map.map(Self::new).in_file(path)
    }

    /// A file's contents, inflated if it is gzipped.
    pub(crate) fn open(path: &Path) -> Result<Self> {
        let stored = Self::map(path)?;
        if !stored.starts_with(&GZIP_MAGIC) {
            return Ok(stored);
        }
        Self::inflate(flate2::bufread::MultiGzDecoder::new(&stored[..])).in_file(path)
    }

    /// The first `count` bytes of what [`open`](Self::open) gives, or fewer if it cannot be read.
    pub(crate) fn read_prefix(path: &Path, count: usize) -> Result<Vec<u8>> {
        let mut prefix = Vec::new();
        let stream = open_stream(File::open(path).in_file(path)?);
        stream.take(count as u64).read_to_end(&mut prefix).ok();
        Ok(prefix)
    }

    /// Whether these bytes are in a memory-mapped file.
    pub(crate) fn is_mapped(&self) -> bool {
        (&*self.owner as &dyn Any).is::<memmap2::Mmap>()
    }

    pub(crate) fn get_heap_size(&self) -> usize {
        if self.is_mapped() { 0 } else { self.len() }
    }

    /// The owner, if it is a `T` that nothing else shares and these are all of its bytes.
    pub(crate) fn into_owner<T: Owner>(self) -> Result<T, Self> {
        let is_whole = self.range.len() == (*self.owner).as_ref().len();
        if !is_whole || !(&*self.owner as &dyn Any).is::<T>() {
            return Err(self);
        }
        let owner: Arc<dyn Any + Send + Sync> = self.owner;
        let owner = owner.downcast::<T>().expect("the type was checked");
        Arc::try_unwrap(owner).map_err(|owner| Self { owner, range: self.range })
    }

    /// Reads a decompressor to its end. The allocation follows its output, not a declared size.
    pub(crate) fn inflate(mut decoder: impl Read) -> Result<Self, ErrorKind> {
        let mut inflated = Vec::new();
        match decoder.read_to_end(&mut inflated) {
            Ok(_) => Ok(Self::new(inflated)),
            Err(error) => {
                let location = format!("compressed data, after {} bytes", inflated.len());
                Err(to_stream_error_at(&location, &error))
            }
        }
    }

    /// A part of these bytes, which must contain `range`.
    pub(crate) fn slice(&self, range: Range<usize>) -> Self {
        assert!(range.end <= self.len());
        let range = self.range.start + range.start..self.range.start + range.end;
        Self { owner: Arc::clone(&self.owner), range }
    }

    /// Splits off the first `count` bytes, as declared by a header.
    pub(crate) fn take(&mut self, count: u128, unit: &'static str) -> Result<Self, ErrorKind> {
        if count > self.len() as u128 {
            return Err(ErrorKind::truncated(unit, count, self.len()));
        }
        let start = self.range.start;
        self.range.start += count as usize;
        Ok(Self { owner: Arc::clone(&self.owner), range: start..self.range.start })
    }
}

impl Deref for Bytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &(*self.owner).as_ref()[self.range.clone()]
    }
}

/// The contents of `stored`, which are inflated if they are gzipped.
pub(crate) fn open_stream(stored: impl Read + 'static) -> Box<dyn Read> {
    let mut stored = BufReader::with_capacity(STREAM_BUFFER_SIZE, stored);
    match stored.fill_buf().is_ok_and(|prefix| prefix.starts_with(&GZIP_MAGIC)) {
        true => Box::new(flate2::bufread::MultiGzDecoder::new(stored)),
        false => Box::new(stored),
    }
}

pub(crate) fn to_stream_error(error: io::Error) -> ErrorKind {
    to_stream_error_at("data", &error)
}

fn to_stream_error_at(location: &str, error: &io::Error) -> ErrorKind {
    let cause = format!("{error}; the file is truncated or corrupt, so copy or export it again");
    ErrorKind::malformed(location, cause)
}

/// Creates and writes a file. An error in the final flush is reported too.
pub(crate) fn write_file(
    path: &Path,
    write_contents: impl FnOnce(&mut BufWriter<File>) -> io::Result<()>,
) -> Result<()> {
    let mut file = BufWriter::new(File::create(path).in_file(path)?);
    write_contents(&mut file).and_then(|()| file.flush()).in_file(path)
}
