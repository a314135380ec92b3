//! Excel workbooks. A sheet is rendered as tab-separated text with a line for each of its rows, so
//! that the rules of [`table`] apply and their line numbers are the sheet's.

use std::fmt::Write;
use std::io::Cursor;
use std::path::Path;

use calamine::{DataRef, Reader, SheetType, SheetVisible, Xlsx, XlsxError};

use crate::bytes::Bytes;
use crate::directory::extension;
use crate::error::{ErrorKind, InFile, Result};
use crate::format::{Format, Signature, get_first_zip_member};
use crate::matrix::LabelledMatrix;
use crate::note::Note;
use crate::options::{Entry, ReadOptions};
use crate::table;

pub(crate) const FORMAT: Format = Format {
    name: "xlsx",
    signature: Signature::Binary(|prefix| {
        get_first_zip_member(prefix).is_some() && prefix.windows(3).any(|name| name == b"xl/")
    }),
    matches_path: |path| matches!(extension(path).as_str(), "xlsx" | "xlsm"),
    read: |path, options| Workbook::open(path)?.read(options).in_file(path),
    defer: None,
    list: Some(|path| Ok(Workbook::open(path)?.list_entries())),
};

/// A sheet of more cells than this, counting the empty ones, must have a value in every
/// `MAX_CELLS_PER_VALUE`. That bounds the text for a sheet with one distant cell.
const MAX_UNCHECKED_CELL_COUNT: usize = 1 << 22;
const MAX_CELLS_PER_VALUE: usize = 1024;

impl From<XlsxError> for ErrorKind {
    fn from(error: XlsxError) -> Self {
        Self::malformed(
            "workbook",
            format!("{error}; copy the file again, or save it as .xlsx or CSV"),
        )
    }
}

struct Workbook(Xlsx<Cursor<WorkbookBytes>>);

struct WorkbookBytes(Bytes);

impl AsRef<[u8]> for WorkbookBytes {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Workbook {
    fn open(path: &Path) -> Result<Self> {
        Xlsx::new(Cursor::new(WorkbookBytes(Bytes::open(path)?))).map(Self).in_file(path)
    }

    /// The worksheets, hidden ones last.
    fn list_entries(&self) -> Vec<Entry> {
        let sheets = self.0.sheets_metadata().iter();
        let mut sheets: Vec<_> = sheets.filter(|sheet| sheet.typ == SheetType::WorkSheet).collect();
        sheets.sort_by_key(|sheet| sheet.visible != SheetVisible::Visible);
        let to_entry = |sheet: &calamine::Sheet| Entry {
            name: sheet.name.clone(),
            contents: if sheet.visible == SheetVisible::Visible { "sheet" } else { "hidden sheet" }
                .into(),
        };
        sheets.into_iter().map(to_entry).collect()
    }

    /// The requested sheet, or else the first that has rows of numbers.
    fn read(&mut self, options: &ReadOptions) -> Result<LabelledMatrix, ErrorKind> {
        let (entries, requested_name) = (self.list_entries(), options.variable.as_deref());
        let options = ReadOptions { delimiter: Some(b'\t'), ..options.clone() };
        let mut first_error = None;
        for Entry { name, .. } in
            entries.iter().filter(|entry| requested_name.is_none_or(|name| name == entry.name))
        {
            match table::parse_text(&self.render_sheet(name)?, &options) {
                Ok(mut matrix) => {
                    let others = entries.iter().filter(|entry| entry.name != *name);
                    let alternatives = others.map(|entry| entry.name.clone()).collect();
                    matrix.account.notes.retain(|note| !matches!(note, Note::Dialect { .. }));
                    matrix
                        .account
                        .notes
                        .insert(0, Note::Sheet { name: name.clone(), alternatives });
                    return Ok(matrix);
                }
                Err(error @ ErrorKind::Unsupported { .. }) => {
                    first_error = first_error.or(Some(error))
                }
                Err(error) => return Err(error.within(&format!("sheet {name}"))),
            }
        }
        Err(first_error.unwrap_or_else(|| ErrorKind::unresolved_variable(requested_name, entries)))
    }

    fn render_sheet(&mut self, name: &str) -> Result<String, ErrorKind> {
        // Each cell's position, and the range of its text in `contents`.
        let (mut contents, mut cells) = (String::new(), Vec::new());
        let mut reader = self.0.worksheet_cells_reader(name)?;
        while let Some(cell) = reader.next_cell()? {
            let start = contents.len();
            write_value(&mut contents, cell.get_value()).expect("a string can be written to");
            cells.extend(
                (contents.len() > start).then(|| (cell.get_position(), start..contents.len())),
            );
        }
        cells.sort_by_key(|(position, _)| *position);
        let height = cells.last().map_or(0, |((row, _), _)| *row as usize + 1);
        let width = cells.iter().map(|((_, column), _)| *column as usize + 1).max().unwrap_or(0);
        if height.saturating_mul(width)
            > MAX_UNCHECKED_CELL_COUNT.max(cells.len() * MAX_CELLS_PER_VALUE)
        {
            let cause = format!(
                "sheet {name} spans {height} × {width} cells for only {} values",
                cells.len()
            );
            return Err(ErrorKind::unsupported(cause, "delete the cells outside the table"));
        }
        let (mut text, mut cells) = (String::new(), cells.into_iter().peekable());
        for position in
            (0..height as u32).flat_map(|row| (0..width as u32).map(move |column| (row, column)))
        {
            while let Some((_, range)) = cells.next_if(|cell| cell.0 == position) {
                text += &contents[range];
            }
            text.push(if position.1 as usize + 1 == width { '\n' } else { '\t' });
        }
        Ok(text)
    }
}

/// Strings are quoted, so that numbers stored as text can be recognized as labels.
fn write_value(text: &mut String, value: &DataRef) -> std::fmt::Result {
    let quote =
        |string: &str| format!("\"{}\"", string.replace('"', "\"\"").replace(['\r', '\n'], " "));
    match value {
        DataRef::Int(number) => write!(text, "{number}"),
        DataRef::Float(number) => write!(text, "{number}"),
        DataRef::Bool(flag) => write!(text, "{flag}"),
        DataRef::SharedString(string) => text.write_str(&quote(string)),
        DataRef::String(string) | DataRef::DateTimeIso(string) | DataRef::DurationIso(string) => {
            text.write_str(&quote(string))
        }
        DataRef::DateTime(time) => match time.to_ymd_hms_milli() {
            (year, month, day, 0, 0, 0, _) => write!(text, "{year}-{month:02}-{day:02}"),
            (year, month, day, hour, minute, second, _) => {
                write!(text, "{year}-{month:02}-{day:02} {hour:02}:{minute:02}:{second:02}")
            }
        },
        DataRef::Error(error) => write!(text, "{error}"),
        DataRef::Empty => Ok(()),
    }
}
