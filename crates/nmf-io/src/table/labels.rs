//! Labels that span several columns, or several header lines.
//!
//! Further fields are joined to a label only while the labels repeat, so a column of descriptions
//! beside unique identifiers is not part of them.

use std::collections::HashSet;

use nmf_core::data::LABEL_SEPARATOR;
use rayon::prelude::*;

use super::cell::{Cell, Kind};
use super::layout::{Layout, Role};

/// The most lines of numbers that can be levels of a header.
const MAX_NUMERIC_LEVELS: usize = 3;

fn count_distinct(labels: &[String]) -> usize {
    labels.iter().collect::<HashSet<_>>().len()
}

fn join_fields(first: &[String], second: &[String]) -> Vec<String> {
    first.iter().zip(second).map(|(a, b)| [a, LABEL_SEPARATOR, b].concat()).collect()
}

impl<'a> Layout<'a> {
    /// The label of each row. The further columns that it uses become [`Role::Labels`].
    pub(super) fn read_row_labels(&mut self) -> Option<Vec<String>> {
        let Self { rows, roles, dialect, .. } = self;
        let read_column = |column: usize| -> Vec<String> {
            let read_cell =
                |line: &&str| dialect.split_cells(line).nth(column).unwrap_or_default().to_label();
            rows.par_iter().map(read_cell).collect()
        };
        let mut labels = read_column(roles.iter().position(|&role| role == Role::Labels)?);
        for (column, role) in roles.iter_mut().enumerate() {
            if matches!(role, Role::Text | Role::Identifiers)
                && count_distinct(&labels) < labels.len()
            {
                labels = join_fields(&labels, &read_column(column));
                *role = Role::Labels;
            }
        }
        Some(labels)
    }

    /// Joins the lines around the header to `names`, the labels of the numeric columns, while that
    /// distinguishes repeated ones. Those lines move to [`Layout::header_levels`].
    pub(super) fn join_header_levels(&mut self, mut names: Vec<String>) -> Vec<String> {
        let (Some(header), Some(first_row)) = (&self.header, self.rows.first()) else {
            return names;
        };
        let lacks_label =
            |line: &&str| self.list_cells(line, Role::Labels).any(|cell| cell.text.is_empty());
        let leading_rows = &self.rows[..self.rows.len().min(MAX_NUMERIC_LEVELS + 1)];
        let index_name = leading_rows.iter().position(|line| self.is_index_name(line));
        let level_count =
            index_name.unwrap_or(leading_rows.iter().copied().take_while(lacks_label).count());
        let preamble = self.skipped.iter().filter(|line| line.as_ptr() < first_row.as_ptr());
        let mut has_levels = preamble.clone().any(|line| self.read_level(line).is_some());
        let (above, below): (Vec<&str>, Vec<&str>) = preamble
            .chain(&self.rows[..level_count])
            .partition(|line| line.as_ptr() < header.line.as_ptr());
        let above = above.into_iter().rev().map(|line| (line, true));
        for (line, is_above) in above.chain(below.into_iter().map(|line| (line, false))) {
            let Some(fields) = self.read_level(line) else { continue };
            let joined =
                if is_above { join_fields(&fields, &names) } else { join_fields(&names, &fields) };
            if count_distinct(&joined) > count_distinct(&names) {
                (names, has_levels) = (joined, true);
                self.skipped.retain(|&other| !std::ptr::eq(other, line));
                self.rows.retain(|&other| !std::ptr::eq(other, line));
                self.header_levels.push(line);
            }
        }
        if has_levels && self.rows.first().is_some_and(|line| self.is_index_name(line)) {
            self.skipped.push(self.rows.remove(0));
        }
        names
    }

    /// Below a header of several lines, pandas gives the name of the index a line of its own.
    fn is_index_name(&self, line: &str) -> bool {
        self.list_cells(line, Role::Numbers).all(|cell| cell.text.is_empty())
    }

    fn list_cells<'b>(&self, line: &'b str, role: Role) -> impl Iterator<Item = Cell<'b>> {
        let cells = self.dialect.split_cells(line).zip(&self.roles);
        cells.filter(move |pair| *pair.1 == role).map(|(cell, _)| cell)
    }

    /// The field of each numeric column, if `line` spans them all. An empty cell repeats the one on
    /// its left, which is how a spreadsheet saves merged cells.
    fn read_level(&self, line: &'a str) -> Option<Vec<String>> {
        let is_level = self.dialect.split_cells(line).count() >= self.roles.len()
            && self.list_cells(line, Role::Numbers).next()?.kind() != Kind::Missing;
        let fill = |previous: &mut String, cell: Cell| {
            if !cell.text.is_empty() {
                *previous = cell.to_label();
            }
            Some(previous.clone())
        };
        is_level.then(|| self.list_cells(line, Role::Numbers).scan(String::new(), fill).collect())
    }
}
