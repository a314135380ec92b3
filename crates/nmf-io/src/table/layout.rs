//! Detects a table's titles, header, rows and footer.

use super::cell::Cell;
use super::columns::{Columns, Header};
use super::dialect::Dialect;
use super::evidence::Class;
use super::header::classify_first_line;
use super::split::{Lines, has_attached_marker};
use crate::error::{ErrorKind, Result};
use crate::note::ItemList;
use crate::options::{Hint, ReadOptions};
use crate::text::{find_line_number, format_excerpt};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Numbers,
    Labels,
    /// Text besides the labels, which is skipped.
    Text,
    /// Numbers that identify or locate the rows, besides the labels. They are skipped.
    Identifiers,
    /// An empty, nameless column beside the table, as spreadsheets save them.
    Empty,
    Dropped,
}

pub(super) struct Layout<'a> {
    pub(super) text: &'a str,
    pub(super) dialect: Dialect,
    pub(super) header: Option<Header<'a>>,
    /// Further header lines, whose cells are part of the column labels.
    pub(super) header_levels: Vec<&'a str>,
    pub(super) rows: Vec<&'a str>,
    pub(super) roles: Vec<Role>,
    pub(super) comments: Vec<&'a str>,
    pub(super) empty_rows: Vec<&'a str>,
    /// Titles, units and footers.
    pub(super) skipped: Vec<&'a str>,
}

impl<'a> Layout<'a> {
    /// Comments are set aside first, and then those that fit the table are taken as rows.
    pub(super) fn detect(text: &'a str, options: &ReadOptions) -> Result<Self, ErrorKind> {
        let lines = Lines::split(text, options.skip_lines, true);
        let first_pass = Self::detect_in(text, lines.clone(), options);
        let is_row = |line: &'a str| match &first_pass {
            Ok((layout, columns)) => {
                layout.roles[0] == Role::Labels
                    && layout
                        .header
                        .as_ref()
                        .is_none_or(|header| header.line.as_ptr() < line.as_ptr())
                    && columns.is_marked_row(line)
            }
            // There are no rows of numbers, so every label may have a marker.
            Err(ErrorKind::Unsupported { .. }) => has_attached_marker(line),
            Err(_) => false,
        };
        let second_pass = lines.with_rows_from_comments(is_row);
        Ok(second_pass.map_or(first_pass, |lines| Self::detect_in(text, lines, options))?.0)
    }

    fn detect_in(
        text: &'a str,
        lines: Lines<'a>,
        options: &ReadOptions,
    ) -> Result<(Self, Columns<'a>), ErrorKind> {
        let Lines { content: rows, comments, empty_rows } = lines;
        let dialect = Dialect::detect(&rows, options);
        let columns = Columns::infer(&rows, dialect, options.row_labels)?;
        let get_role = |&is_text: &bool| if is_text { Role::Text } else { Role::Numbers };
        let roles = columns.is_text.iter().map(get_role).collect();
        let (header_levels, skipped) = (Vec::new(), Vec::new());
        let mut layout = Self {
            text,
            dialect,
            header: None,
            header_levels,
            rows,
            roles,
            comments,
            empty_rows,
            skipped,
        };
        layout.take_preamble(&columns, options.header);
        let footer_length =
            layout.rows.iter().rev().take_while(|line| columns.is_footer(line)).count();
        layout.skipped.extend(layout.rows.drain(layout.rows.len() - footer_length..));
        if layout.header.is_none() && options.header != Some(false) {
            layout.take_commented_or_numeric_header(&columns, options)?;
        }
        layout.mark_empty_columns();
        layout.assign_roles(options)?;
        Ok((layout, columns))
    }

    pub(super) fn list_columns(&self, role: Role) -> Vec<usize> {
        (0..self.roles.len()).filter(|&column| self.roles[column] == role).collect()
    }

    pub(super) fn get_name(&self, column: usize) -> Option<Cell<'a>> {
        self.header.as_ref()?.names.get(column).copied()
    }

    pub(super) fn find_column(&self, name: &str, hint: Hint) -> Result<usize, ErrorKind> {
        let names = self.header.as_ref().map_or(&[][..], |header| &header.names);
        find_column(names, self.roles.len(), name, hint)
    }

    /// A column's 1-based number and its name, for a message.
    pub(super) fn describe_column(&self, column: usize) -> String {
        describe_column(column, self.get_name(column))
    }

    /// Classifies the lines above the first data row as a header, titles or rows with few numbers.
    fn take_preamble(&mut self, columns: &Columns<'a>, has_header: Option<bool>) {
        let above: Vec<_> = self.rows.drain(..columns.find_first_data_row(&self.rows)).collect();
        let header_index = columns.find_header(&above).filter(|_| has_header != Some(false));
        self.header = header_index.map(|index| columns.parse_header(above[index]));
        let mut rows = Vec::new();
        for (index, line) in above.into_iter().enumerate() {
            match header_index {
                Some(header_index) if index == header_index => {}
                Some(header_index) if index > header_index && !columns.is_annotation(line) => {
                    rows.push(line)
                }
                None if !columns.is_title(line) => rows.push(line),
                _ => self.skipped.push(line),
            }
        }
        self.rows.splice(..0, rows);
    }

    /// Looks for a header behind a `#`, as NumPy and biology tools write it, or made of numbers.
    fn take_commented_or_numeric_header(
        &mut self,
        columns: &Columns<'a>,
        options: &ReadOptions,
    ) -> Result<(), ErrorKind> {
        let Some(&first) = self.rows.first() else {
            return Ok(());
        };
        let last_comment = self.comments.iter().rposition(|line| line.as_ptr() < first.as_ptr());
        if let Some(index) = last_comment
            && let Some(header) = columns.parse_commented_header(self.comments[index])
        {
            self.comments.remove(index);
            self.header = Some(header);
            return Ok(());
        }
        let header = columns.parse_header(first);
        match options
            .header
            .map_or_else(|| classify_first_line(&header, columns), |_| Class::Labels)
        {
            Class::Labels => {
                self.rows.remove(0);
                self.header = Some(header);
            }
            Class::Data => {}
            Class::Doubtful(sign) => {
                let location = format!("line {}", find_line_number(self.text, first));
                let cause = format!("this is either a header or data: {sign}");
                return Err(ErrorKind::misdetected(location, cause, Hint::AmbiguousHeader));
            }
        }
        Ok(())
    }

    fn mark_empty_columns(&mut self) {
        let width = self.roles.len();
        let names = self.header.iter().flat_map(|header| header.names.iter().copied());
        let mut used = extend_range(names, width, (width, 0));
        for line in &self.rows {
            if used == (0, width) {
                return;
            }
            used = extend_range(self.dialect.split_cells(line), width, used);
        }
        for column in (0..width).filter(|column| !(used.0..used.1).contains(column)) {
            self.roles[column] = Role::Empty;
        }
    }
}

/// The column called `name`, or else the one whose 1-based number it is.
pub(super) fn find_column(
    names: &[Cell],
    width: usize,
    name: &str,
    hint: Hint,
) -> Result<usize, ErrorKind> {
    let by_name = names.iter().position(|cell| cell.to_label() == name);
    let column = by_name
        .or_else(|| names.iter().position(|cell| cell.text.eq_ignore_ascii_case(name)))
        .or_else(|| name.parse::<usize>().ok()?.checked_sub(1));
    column.filter(|&column| column < width).ok_or_else(|| {
        let names = match names {
            [] => format!("numbered 1 to {width}"),
            _ => ItemList::new(names, |cell| format_excerpt(cell.text)).to_string(),
        };
        let cause = format!("there is no column {name:?}; the columns are {names}");
        ErrorKind::misdetected("table", cause, hint)
    })
}

pub(super) fn describe_column(column: usize, name: Option<Cell>) -> String {
    match name.filter(|name| !name.text.is_empty()) {
        Some(name) => format!("column {} {}", column + 1, format_excerpt(name.text)),
        None => format!("column {}", column + 1),
    }
}

/// Widens a range of columns to cover the cells that are not empty.
fn extend_range<'a>(
    cells: impl Iterator<Item = Cell<'a>>,
    width: usize,
    range: (usize, usize),
) -> (usize, usize) {
    let non_empty = (0..width).zip(cells).filter(|(_, cell)| !cell.text.is_empty());
    non_empty.fold(range, |(start, end), (column, _)| (start.min(column), end.max(column + 1)))
}
