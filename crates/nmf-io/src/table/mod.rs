//! CSV, TSV and space-separated tables, as people and spreadsheets save them.
//!
//! [`read`](crate::read) detects the delimiter, the decimal separator, the header and the row labels,
//! and lists each decision in its account. [`ReadOptions`] overrides each of these.

mod cell;
mod columns;
mod dialect;
mod evidence;
mod header;
mod labels;
mod layout;
mod names;
mod notes;
mod roles;
mod rows;
mod split;
#[cfg(feature = "documents")]
mod text_column;
mod write;

use nmf_core::data::LABEL_SEPARATOR;

use self::layout::{Layout, Role};
use self::rows::RowParser;
pub use self::write::{write, write_records};
use crate::array::{Array, Order};
use crate::bytes::Bytes;
use crate::error::{ErrorKind, InFile, Result};
use crate::format::{Format, Signature};
use crate::matrix::LabelledMatrix;
use crate::note::Note;
use crate::options::{Hint, ReadOptions};
use crate::text;

/// Tables have many extensions, so any file that no other format claims is parsed as one.
pub(crate) const FORMAT: Format = Format {
    name: "table",
    signature: Signature::None,
    matches_path: |path| !path.is_dir(),
    read: |path, options| parse(&Bytes::open(path)?, options).in_file(path),
    defer: None,
    list: None,
};

/// A file with a zero byte in a prefix of this length is binary.
const BINARY_PREFIX_LENGTH: usize = 4096;
/// The relative error allowed in a row of totals, whose terms were rounded for display.
const TOTAL_TOLERANCE: f64 = 0.01;

/// Reads a table from the bytes of a file.
pub fn parse(bytes: &[u8], options: &ReadOptions) -> Result<LabelledMatrix, ErrorKind> {
    let (text, encoding_note) = text::decode_labels(bytes, options.encoding)?;
    if text.bytes().take(BINARY_PREFIX_LENGTH).any(|byte| byte == 0) {
        let cause = "binary data of an unknown format, or UTF-16 with no byte-order mark; export \
                     the data as CSV";
        return Err(ErrorKind::misdetected("start of file", cause, Hint::Encoding));
    }
    let mut matrix = parse_text(&text, options)?;
    matrix.account.notes.extend(encoding_note);
    Ok(matrix)
}

pub(crate) fn parse_text(text: &str, options: &ReadOptions) -> Result<LabelledMatrix, ErrorKind> {
    #[cfg(feature = "documents")]
    if let Some(counts) = text_column::read_documents(text, options)? {
        return Ok(counts);
    }
    let mut layout = Layout::detect(text, options)?;
    let names = read_column_labels(&layout)?.map(|names| layout.join_header_levels(names));
    let width = layout.list_columns(Role::Numbers).len();
    if width == 0 || layout.rows.is_empty() {
        let cause = "there are no numbers besides the header and the row labels";
        return Err(ErrorKind::misdetected("table", cause, Hint::Delimiter));
    }
    let mut values = RowParser { layout: &layout }.parse_values(width)?;
    let mut labels = layout.read_row_labels();
    let has_total_label =
        labels.as_ref().and_then(|labels| labels.last()).is_some_and(|last| is_total_label(last));
    let has_total_row = has_total_label && is_last_row_sum(&values, width);
    if has_total_row {
        labels.as_mut().map(Vec::pop);
        values.truncate(values.len() - width);
        layout.skipped.extend(layout.rows.pop());
    }
    let mut notes = notes::list_notes(&layout, &values);
    notes.extend((has_total_label && !has_total_row).then_some(Note::TotalMismatch));
    let array = Array::new(&[layout.rows.len(), width], Order::RowMajor, values)?;
    let mut matrix = LabelledMatrix::from_array(array)?;
    (matrix.samples.labels, matrix.features.labels, matrix.account.notes) = (labels, names, notes);
    Ok(matrix)
}

fn read_column_labels(layout: &Layout) -> Result<Option<Vec<String>>, ErrorKind> {
    let Some(header) = &layout.header else {
        return Ok(None);
    };
    if header.names.len() != layout.roles.len() {
        let location = format!("line {}", text::find_line_number(layout.text, header.line));
        let cause = format!("{} names for {} columns", header.names.len(), layout.roles.len());
        return Err(ErrorKind::malformed(location, cause));
    }
    let numeric = layout.list_columns(Role::Numbers).into_iter();
    Ok(Some(numeric.map(|column| header.names[column].to_label()).collect()))
}

fn is_total_label(label: &str) -> bool {
    let label = label.trim_end_matches(LABEL_SEPARATOR).trim_end_matches(':').to_lowercase();
    ["total", "totals", "grand total", "sum"].contains(&label.as_str())
}

/// Whether the last row is the sum of several above it.
fn is_last_row_sum(values: &[f64], width: usize) -> bool {
    let (above, last) = values.split_at(values.len() - width);
    let matches_sum = |(column, total): (usize, &f64)| {
        let terms = above.iter().skip(column).step_by(width).filter(|value| !value.is_nan());
        total.is_nan() || (terms.sum::<f64>() - total).abs() <= TOTAL_TOLERANCE * total.abs()
    };
    above.len() > width
        && last.iter().any(|&total| total > 0.0)
        && last.iter().enumerate().all(matches_sum)
}
