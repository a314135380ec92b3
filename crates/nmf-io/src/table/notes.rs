//! The notes on how a table was read.

use rayon::prelude::*;

use super::cell::Kind;
use super::layout::{Layout, Role};
use crate::note::{ItemList, Note, SkipReason};
use crate::text::{find_line_number, format_excerpt};

pub(super) fn list_notes(layout: &Layout, values: &[f64]) -> Vec<Note> {
    let Layout { text, dialect, ref rows, .. } = *layout;
    let body = layout.header.as_ref().map_or(rows[0], |header| header.line).as_ptr()
        ..rows[rows.len() - 1].as_ptr();
    let is_in_body = |line: &&str| body.contains(&line.as_ptr());
    let empty_rows: Vec<_> = layout.empty_rows.iter().copied().filter(is_in_body).collect();
    let describe_lines = |lines: &[&str]| {
        ItemList::new(lines, |line| {
            format!("line {} {}", find_line_number(text, line), format_excerpt(line))
        })
    };
    let mut notes = vec![Note::Dialect { delimiter: dialect.delimiter, decimal: dialect.decimal }];
    notes.push(match &layout.header {
        Some(header) => Note::Header {
            line: find_line_number(text, header.line),
            is_numeric: header.names.iter().any(|name| name.kind() == Kind::Number),
        },
        None => Note::NoHeader { first_line: find_line_number(text, layout.rows[0]) },
    });
    let columns = describe_columns(layout, Role::Labels);
    notes.push(match layout.roles.iter().position(|&role| role == Role::Labels) {
        Some(column) => {
            let first_label = dialect.split_cells(layout.rows[0]).nth(column).unwrap_or_default();
            let is_numeric = columns.count == 1 && first_label.kind() == Kind::Number;
            Note::RowLabels { columns, is_numeric }
        }
        None => Note::NoRowLabels { first_column: layout.describe_column(0) },
    });
    let lines = describe_lines(&layout.header_levels);
    notes.extend((lines.count > 0).then_some(Note::HeaderLevels { lines }));
    for (reason, items) in [
        (SkipReason::Comment, describe_lines(&layout.comments)),
        (SkipReason::Annotation, describe_lines(&layout.skipped)),
        (SkipReason::EmptyRow, describe_lines(&empty_rows)),
        (SkipReason::IdentifierColumn, describe_columns(layout, Role::Identifiers)),
        (SkipReason::DroppedColumn, describe_columns(layout, Role::Dropped)),
        (SkipReason::TextColumn, describe_columns(layout, Role::Text)),
        (SkipReason::EmptyColumn, describe_columns(layout, Role::Empty)),
    ] {
        notes.extend(Note::from_skipped(reason, items));
    }
    let count = values.par_iter().filter(|value| value.is_nan()).count();
    notes.extend((count > 0).then_some(Note::MissingCells { count }));
    notes
}

fn describe_columns(layout: &Layout, role: Role) -> ItemList {
    ItemList::new(&layout.list_columns(role), |&column| layout.describe_column(column))
}
