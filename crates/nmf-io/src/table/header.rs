//! Decides whether a first line that has numbers in it names the columns.

use super::cell::{Cell, Kind};
use super::columns::{Columns, Header};
use super::evidence::{Class, Position, Series};

pub(super) fn classify_first_line<'a>(first: &Header<'a>, columns: &Columns<'a>) -> Class {
    let rows: Vec<_> = columns.sample.iter().filter(|cells| !first.contains(cells)).collect();
    let is_used = |&column: &usize| rows.iter().any(|cells| !cells[column].text.is_empty());
    let start = (0..columns.width()).find(is_used);
    let Some(start) = start.filter(|_| first.names.len() == columns.width()) else {
        return Class::Data;
    };
    let is_numeric =
        |&column: &usize| !columns.is_text[column] && first.names[column].kind() == Kind::Number;
    let numeric: Vec<_> = (start..columns.width()).filter(is_numeric).collect();
    let to_series = |cells: &Vec<Cell<'a>>| {
        Series::new(cells[start], numeric.iter().map(|&column| cells[column]).collect())
    };
    let (line, peers) =
        (to_series(&first.names), Vec::from_iter(rows.iter().copied().map(to_series)));
    let first_column =
        Series::new(Cell::default(), rows.iter().map(|cells| cells[start]).collect());
    match (first.names[start].text.is_empty(), columns.is_text[start]) {
        (true, true) => Class::Labels,
        // R omits the corner cell. A row that lacks a cell looks the same, but has no labels below.
        (true, false) if !first.is_short => match line.resembles(&peers)
            && first_column.resembles(&peers)
        {
            true => Class::Doubtful("its first cell is empty, but it looks like the other rows"),
            false => Class::Labels,
        },
        _ => line.classify(&peers, Position::FirstRow),
    }
}
