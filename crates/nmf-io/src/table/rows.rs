//! Parses a table's rows in parallel, directly into the matrix.

use rayon::prelude::*;

use super::cell::{Cell, Kind};
use super::layout::{Layout, Role};
use crate::error::{ErrorKind, Result};
use crate::options::{Decimal, Hint};
use crate::text::{find_line_number, format_excerpt};

pub(super) struct RowParser<'a> {
    pub(super) layout: &'a Layout<'a>,
}

enum RowError<'a> {
    Width,
    Cell(usize, Cell<'a>),
}

impl<'a> RowParser<'a> {
    /// The numbers of the `width` numeric columns, row after row.
    pub(super) fn parse_values(&self, width: usize) -> Result<Vec<f64>, ErrorKind> {
        let rows = &self.layout.rows;
        // A cell takes at least its delimiter, so this also bounds the allocation.
        if let Some(line) = rows.iter().find(|line| line.len() + 1 < self.layout.roles.len()) {
            return Err(self.describe_error(line, RowError::Width));
        }
        let mut values = vec![0.0; rows.len() * width];
        let parse_row =
            |(row, line): (_, &&'a str)| self.parse(line, row).err().map(|error| (*line, error));
        match values.par_chunks_mut(width).zip(rows).find_map_first(parse_row) {
            Some((line, error)) => Err(self.describe_error(line, error)),
            None => Ok(values),
        }
    }

    fn parse(&self, line: &'a str, row: &mut [f64]) -> Result<(), RowError<'a>> {
        let mut cells = self.layout.dialect.split_cells(line);
        let has_decimal_point = self.layout.dialect.decimal != Some(Decimal::Comma);
        let mut value_count = 0;
        for (column, &role) in self.layout.roles.iter().enumerate() {
            if role != Role::Numbers {
                cells.next().ok_or(RowError::Width)?;
                continue;
            }
            row[value_count] = match has_decimal_point.then(|| cells.take_plain_number()).flatten()
            {
                Some(value) => value,
                None => {
                    let cell = cells.next().ok_or(RowError::Width)?;
                    let value = cell
                        .parse_value(self.layout.dialect.decimal)
                        .filter(|value| !value.is_infinite());
                    value.ok_or(RowError::Cell(column, cell))?
                }
            };
            value_count += 1;
        }
        if cells.all(|cell| cell.text.is_empty()) { Ok(()) } else { Err(RowError::Width) }
    }

    fn describe_error(&self, line: &str, error: RowError) -> ErrorKind {
        let location = format!("line {}", find_line_number(self.layout.text, line));
        let (cell_count, width) =
            (self.layout.dialect.split_cells(line).count(), self.layout.roles.len());
        let (column, cell) = match error {
            RowError::Cell(column, cell) if cell_count >= width => (column, cell),
            _ => {
                let suggestion = "give every row the same number, with NA where a value is missing";
                return ErrorKind::malformed(
                    location,
                    format!("{cell_count} cells where other rows have {width}; {suggestion}"),
                );
            }
        };
        let is_first_row = std::ptr::eq(line, self.layout.rows[0]);
        let (cause, hint) = match (cell.kind(), self.layout.dialect.decimal) {
            _ if cell.parse_value(self.layout.dialect.decimal).is_some() => {
                ("is infinite; write NA for a missing value", None)
            }
            (Kind::Number, None) => ("has a decimal or a thousands comma", Some(Hint::Decimal)),
            (Kind::Number, Some(_)) => {
                ("has a different decimal separator from the other numbers", Some(Hint::Decimal))
            }
            _ if is_first_row && self.layout.header.is_none() => {
                ("is not a number", Some(Hint::Header(true)))
            }
            _ if column == 0 => ("is not a number", Some(Hint::RowLabels(true))),
            _ => ("is not a number; correct it, or write NA for a missing value", None),
        };
        let location = format!("{location}, {}", self.layout.describe_column(column));
        let cause = format!("{} {cause}", format_excerpt(cell.text));
        match hint {
            Some(hint) => ErrorKind::misdetected(location, cause, hint),
            None => ErrorKind::malformed(location, cause),
        }
    }
}
