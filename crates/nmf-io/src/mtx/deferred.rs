//! Parsing a MatrixMarket file a segment of lines at a time.

use std::io::Read;
use std::path::Path;

use super::banner::Symmetry;
use super::scanner::ScanError;
use super::{CHUNK_SIZE, Header, check_count, parse_in_parallel, parse_values};
use crate::array::{Order, count_elements};
use crate::bytes::to_stream_error;
use crate::deferred::{Deferred, Extent, PIECES_PER_BLOCK, ShouldDefer, Sink};
use crate::error::{ErrorKind, Result};
use crate::matrix::LabelledMatrix;
use crate::random_access::RandomAccessFile;
use crate::text::find_line_number;
use crate::values::Dtype;

const UTF8_BOM: &[u8] = b"\xEF\xBB\xBF";
/// The bytes of the line `1 1`.
const MIN_ENTRY_SIZE: usize = 4;
/// The bytes of an entry while a whole file is parsed: a usual line, and its parsed coordinates.
const ENTRY_SCRATCH_SIZE: usize = 32;

/// `None` also if the header is not valid ASCII, which the reader of whole files then handles.
pub(crate) fn defer(path: &Path, should_defer: ShouldDefer) -> Option<LabelledMatrix> {
    let (file, mut prefix) = (RandomAccessFile::open_streamed(path)?, Vec::new());
    file.open_stream().take(CHUNK_SIZE as u64).read_to_end(&mut prefix).ok()?;
    let (header, body) = Header::parse(prefix.strip_prefix(UTF8_BOM).unwrap_or(&prefix)).ok()?;
    let is_general = header.banner.symmetry == Symmetry::General;
    if body.is_empty() || !is_general && header.entry_count.is_none() {
        return None;
    }
    let entry_count =
        header.entry_count.map(|count| count.saturating_mul(if is_general { 1 } else { 2 }));
    let extent =
        Extent::new(header.shape, Dtype::F64, entry_count).with_entry_scratch(ENTRY_SCRATCH_SIZE);
    let (header_size, line_count) =
        (prefix.len() - body.len(), find_line_number(&prefix, body) - 1);
    let deferred = Deferred::new(&file, extent, move |file, sink| {
        let mut reader = file.open_stream();
        reader.read_exact(&mut vec![0; header_size]).map_err(to_stream_error)?;
        let size = sink.max_entries().div_ceil(PIECES_PER_BLOCK) * MIN_ENTRY_SIZE;
        let segments = Segments { reader, size, text: Vec::new(), line_count };
        match header.entry_count {
            Some(count) => decode_entries(&header, count, segments, sink),
            None => decode_array(header.shape, segments, sink),
        }
    });
    should_defer(&extent).then(|| LabelledMatrix::from_deferred(deferred))
}

struct Segments {
    reader: Box<dyn Read>,
    size: usize,
    /// What has been read but not parsed.
    text: Vec<u8>,
    /// The number of lines before `text`.
    line_count: usize,
}

impl Segments {
    /// Parses about `size` bytes of whole lines, or returns `None` at the end of the file.
    fn parse_next<T>(
        &mut self,
        parse: impl Fn(&[u8]) -> Result<T, ScanError<'_>>,
    ) -> Result<Option<T>, ErrorKind> {
        let end = loop {
            let (start, mut reader) =
                (self.text.len(), self.reader.by_ref().take(self.size as u64));
            if reader.read_to_end(&mut self.text).map_err(to_stream_error)? == 0 {
                break self.text.len();
            }
            // The cut is before a line end, and never between its two bytes.
            if let Some(index) = memchr::memrchr2(b'\n', b'\r', &self.text[start..]) {
                let lines = &self.text[..start + index];
                match lines.strip_suffix(b"\r").unwrap_or(lines).len() {
                    0 => {}
                    end => break end,
                }
            }
        };
        if end == 0 {
            return Ok(None);
        }
        let (lines, rest) = self.text.split_at(end);
        let parsed = parse(lines).map_err(|error| error.into_error_kind(lines, self.line_count))?;
        self.line_count += find_line_number(&self.text, rest) - 1;
        self.text.drain(..end);
        Ok(Some(parsed))
    }
}

fn decode_entries(
    header: &Header,
    declared_count: usize,
    mut segments: Segments,
    sink: &mut dyn Sink,
) -> Result<(), ErrorKind> {
    let mut count = 0;
    while let Some((batches, line_count)) = segments.parse_next(|lines| header.parse_body(lines))? {
        count += line_count;
        batches.into_iter().try_for_each(|batch| sink.push_triplets(batch))?;
    }
    check_count(declared_count as u128, count)
}

fn decode_array(
    shape: [usize; 2],
    mut segments: Segments,
    sink: &mut dyn Sink,
) -> Result<(), ErrorKind> {
    let (mut parsed, mut taken_count) = (Vec::new(), 0);
    let mut parse_next = || segments.parse_next(|lines| parse_in_parallel(lines, parse_values));
    sink.push_flat(shape, Order::ColumnMajor, &mut |count| {
        while parsed.len() < count {
            match parse_next()? {
                Some(batches) => parsed.extend(batches.into_iter().flatten()),
                None => check_count(count_elements(&shape), taken_count + parsed.len())?,
            }
        }
        taken_count += count;
        let rest = parsed.split_off(count);
        Ok(std::mem::replace(&mut parsed, rest).into())
    })?;
    taken_count += parsed.len();
    while let Some(batches) = parse_next()? {
        taken_count += batches.iter().map(Vec::len).sum::<usize>();
    }
    check_count(count_elements(&shape), taken_count)
}
