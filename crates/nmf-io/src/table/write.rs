//! Writes CSV that round-trips, and in which a spreadsheet evaluates no label.

use std::io::{self, Write};
use std::path::Path;

use nmf_core::data::Element;

use super::cell::{Cell, Kind, escape_formula};
use crate::array::check_element_count;
use crate::bytes::write_file;
use crate::error::{InFile, Result};
use crate::values::Dtype;

/// Writes `values`, given row after row, under a header and beside row labels.
///
/// The corner cell is empty, which marks both as labels even if they look like numbers. Rows
/// without labels are numbered from 0. Numbers get the fewest digits that read back exactly.
pub fn write<E: Element>(
    path: impl AsRef<Path>,
    row_labels: Option<&[String]>,
    column_labels: &[String],
    values: &[E],
) -> Result<()> {
    let (path, width) = (path.as_ref(), column_labels.len());
    let height = row_labels.map_or(values.len() / width.max(1), <[String]>::len);
    check_element_count(&[height, width], values.len()).in_file(path)?;
    let has_number = |labels: &[String]| {
        labels.iter().any(|text| Cell { text, quoted: false }.kind() != Kind::Text)
    };
    write_file(path, |file| {
        // With numbers on both axes, a bare corner could be a missing value.
        if row_labels.is_some_and(has_number) && has_number(column_labels) {
            file.write_all(b"\"\"")?;
        }
        for label in column_labels {
            file.write_all(b",")?;
            write_text(file, label)?;
        }
        let (mut digits, dtype) = (zmij::Buffer::new(), Dtype::of::<E>());
        for row in 0..height {
            file.write_all(b"\n")?;
            match row_labels {
                Some(labels) => write_text(file, &labels[row])?,
                None => write!(file, "{row}")?,
            }
            for value in &values[row * width..][..width] {
                let number = match dtype {
                    Dtype::F32 => digits.format(value.to_f64() as f32),
                    Dtype::F64 => digits.format(value.to_f64()),
                    _ => &format!("{value:?}"),
                };
                file.write_all(b",")?;
                file.write_all(number.as_bytes())?;
            }
        }
        file.write_all(b"\n")
    })
}

/// Writes rows of text, of which the first is usually a header.
pub fn write_records(
    path: impl AsRef<Path>,
    records: impl IntoIterator<Item = Vec<String>>,
) -> Result<()> {
    write_file(path.as_ref(), |file| {
        for record in records {
            for (index, cell) in record.iter().enumerate() {
                file.write_all(if index == 0 { b"" } else { b"," })?;
                write_text(file, cell)?;
            }
            file.write_all(b"\n")?;
        }
        Ok(())
    })
}

/// Quotes whatever any reader could take for a delimiter, a comment or padding.
fn write_text(file: &mut impl Write, text: &str) -> io::Result<()> {
    let text = escape_formula(text);
    match text.chars().all(|c| c.is_alphanumeric() || "_-./:+".contains(c)) {
        true => file.write_all(text.as_bytes()),
        false => write!(file, "\"{}\"", text.replace('"', "\"\"")),
    }
}
