//! MatrixMarket files, coordinate or array, plain or gzipped, parsed in parallel.

mod banner;
mod deferred;
mod scanner;

use std::path::Path;

use rayon::prelude::*;

use self::banner::{Banner, Symmetry};
pub(crate) use self::deferred::defer;
use self::scanner::{ScanError, Scanner};
use crate::array::{Array, Order, count_elements};
use crate::bytes::Bytes;
use crate::directory::extension;
use crate::error::{ErrorKind, InFile, Result};
use crate::format::{Format, Signature};
use crate::sparse::{Sparse, Triplets, check_shape};
use crate::text;
use crate::variable::Value;

pub(crate) const FORMAT: Format = Format {
    name: "mtx",
    signature: Signature::Text(|prefix| {
        text::decode(prefix, None).0.trim_start().to_lowercase().starts_with("%%matrixmarket")
    }),
    matches_path: |path| matches!(extension(path).as_str(), "mtx" | "mm"),
    read: |path, _| read(path)?.into_matrix().in_file(path),
    defer: Some(|path, _, should_defer| Ok(defer(path, should_defer))),
    list: None,
};

/// Bytes in one task: enough to hide the cost of scheduling, few enough to balance the load.
const CHUNK_SIZE: usize = 1 << 20;

/// Reads a coordinate file as a sparse matrix and an array file as a dense one, both `float64`.
/// Symmetric storage is expanded.
pub fn read(path: impl AsRef<Path>) -> Result<Value> {
    let path = path.as_ref();
    parse(&Bytes::open(path)?).in_file(path)
}

/// As [`read`], from the bytes of a file.
pub fn parse(bytes: &[u8]) -> Result<Value, ErrorKind> {
    // A file that opens with its banner needs no decoding, which would cost a serial pass.
    let decoded = (!bytes.starts_with(b"%%")).then(|| text::decode(bytes, None).0);
    let text = decoded.as_ref().map_or(bytes, |text| text.as_bytes());
    let into_error_kind = |error: ScanError| error.into_error_kind(text, 0);
    let (header, body) = Header::parse(text)?;
    let Some(declared_count) = header.entry_count else {
        let values = parse_in_parallel(body, parse_values).map_err(into_error_kind)?;
        return build_array(header.shape, header.banner.symmetry, values.concat())
            .map(Value::Dense);
    };
    let (batches, count) = header.parse_body(body).map_err(into_error_kind)?;
    check_count(declared_count as u128, count)?;
    Sparse::from_triplets(header.shape, &batches).map(Value::Sparse)
}

/// The banner and the size line.
struct Header {
    banner: Banner,
    shape: [usize; 2],
    /// The declared number of lines of a coordinate file.
    entry_count: Option<usize>,
}

impl Header {
    /// Also returns the rest of `text`.
    fn parse(text: &[u8]) -> Result<(Self, &[u8]), ErrorKind> {
        let into_error_kind = |error: ScanError| error.into_error_kind(text, 0);
        let banner = Banner::parse(text)?;
        let mut scanner = Scanner::new(text);
        scanner.next_line();
        let mut read_count = || scanner.read_count().map_err(into_error_kind);
        let shape = [read_count()?, read_count()?];
        if banner.symmetry != Symmetry::General && shape[0] != shape[1] {
            let cause =
                format!("a symmetric matrix must be square, not {} × {}", shape[0], shape[1]);
            return Err(ErrorKind::malformed("size line", cause));
        }
        let entry_count = banner.is_coordinate.then(read_count).transpose()?;
        scanner.end_line().map_err(into_error_kind)?;
        if banner.is_coordinate {
            check_shape(shape)?;
        }
        Ok((Self { banner, shape, entry_count }, scanner.rest()))
    }

    /// The entries that whole lines of a coordinate file stand for, and the number of those lines.
    fn parse_body<'a>(&self, body: &'a [u8]) -> Result<(Vec<Triplets<f64>>, usize), ScanError<'a>> {
        let mut batches = parse_in_parallel(body, |chunk| {
            parse_entries(chunk, self.shape, self.banner.is_pattern)
        })?;
        let count = batches.iter().map(|batch| batch.values.len()).sum();
        if let Some(sign) = self.banner.symmetry.mirror_sign() {
            let mirrored: Vec<_> =
                batches.iter().map(|batch| mirror_entries(batch, sign)).collect();
            batches.extend(mirrored);
        }
        Ok((batches, count))
    }
}

/// Parses chunks of whole lines in parallel, and reports the first error in file order.
fn parse_in_parallel<'a, T: Send>(
    mut body: &'a [u8],
    parse: impl Fn(Scanner<'a>) -> Result<T, ScanError<'a>> + Send + Sync,
) -> Result<Vec<T>, ScanError<'a>> {
    let mut chunks = Vec::new();
    while !body.is_empty() {
        let tail = body.get(CHUNK_SIZE..).unwrap_or_default();
        let end =
            memchr::memchr2(b'\n', b'\r', tail).map_or(body.len(), |offset| CHUNK_SIZE + offset);
        chunks.push(Scanner::new(&body[..end]));
        body = &body[end..];
    }
    let parsed: Vec<_> = chunks.into_par_iter().map(parse).collect();
    parsed.into_iter().collect()
}

fn parse_entries(
    mut lines: Scanner,
    shape: [usize; 2],
    is_pattern: bool,
) -> Result<Triplets<f64>, ScanError> {
    let mut triplets =
        Triplets::with_capacity(memchr::memchr_iter(b'\n', lines.rest()).count() + 1);
    while lines.next_line() {
        let (row, column) = (lines.read_index(shape[0])?, lines.read_index(shape[1])?);
        triplets.push(row, column, if is_pattern { 1.0 } else { lines.read_value()? });
        lines.end_line()?;
    }
    Ok(triplets)
}

fn parse_values(mut lines: Scanner) -> Result<Vec<f64>, ScanError> {
    let mut values = Vec::new();
    while lines.next_line() {
        values.push(lines.read_value()?);
        lines.end_line()?;
    }
    Ok(values)
}

fn mirror_entries(triangle: &Triplets<f64>, sign: f64) -> Triplets<f64> {
    let mut mirrored = Triplets::with_capacity(triangle.values.len());
    for (row, column, value) in triangle.entries() {
        if row != column {
            mirrored.push(column, row, sign * value);
        }
    }
    mirrored
}

/// An array file lists its columns in turn, or only their lower parts if it is symmetric.
fn build_array(
    shape: [usize; 2],
    symmetry: Symmetry,
    stored_values: Vec<f64>,
) -> Result<Array, ErrorKind> {
    let Some(sign) = symmetry.mirror_sign() else {
        check_count(count_elements(&shape), stored_values.len())?;
        return Array::new(&shape, Order::ColumnMajor, stored_values);
    };
    let (size, diagonal_offset) = (shape[0], usize::from(symmetry == Symmetry::SkewSymmetric));
    let triangle_size = size.saturating_sub(diagonal_offset) as u128;
    check_count(triangle_size * (triangle_size + 1) / 2, stored_values.len())?;
    let mut full = vec![0.0; size * size];
    let positions =
        (0..size).flat_map(|column| (column + diagonal_offset..size).map(move |row| (row, column)));
    for ((row, column), value) in positions.zip(stored_values) {
        full[row * size + column] = sign * value;
        full[column * size + row] = value;
    }
    Array::new(&shape, Order::ColumnMajor, full)
}

fn check_count(declared_count: u128, actual_count: usize) -> Result<(), ErrorKind> {
    match declared_count == actual_count as u128 {
        true => Ok(()),
        false => Err(ErrorKind::truncated("entries", declared_count, actual_count)),
    }
}
