//! Detects a table's delimiter and decimal separator by majority vote of its rows.

use std::cmp::Reverse;

use super::cell::{Cell, Kind};
use super::split::{Cells, DELIMITERS, WHITESPACE};
use crate::options::{Decimal, ReadOptions};

/// The number of sampled lines: enough to outvote titles and malformed cells.
const SAMPLE_LINES: usize = 100;
/// The number of sampled cells in a line, which bounds the cost for a wide table.
const SAMPLE_CELLS: usize = 64;

#[derive(Clone, Copy)]
pub(super) struct Dialect {
    pub(super) delimiter: u8,
    /// `None` if no cell determines it.
    pub(super) decimal: Option<Decimal>,
}

impl Dialect {
    pub(super) fn detect(lines: &[&str], options: &ReadOptions) -> Self {
        // The first line is usually a header, whose names could look like anything.
        let rows = if lines.len() > 1 { &lines[1..] } else { lines };
        let delimiter = options
            .delimiter
            .or_else(|| detect_delimiter(rows))
            .or_else(|| detect_delimiter(lines));
        let delimiter = delimiter.unwrap_or(b',');
        let decimal = options.decimal.or_else(|| detect_decimal(rows, delimiter));
        Self { delimiter, decimal }
    }

    pub(super) fn split_cells(self, line: &str) -> Cells<'_> {
        Cells::new(line, self.delimiter)
    }
}

/// Lines spread evenly through a table.
pub(super) fn sample_lines<'a>(lines: &[&'a str]) -> impl Iterator<Item = &'a str> + Clone {
    lines.iter().copied().step_by(lines.len().div_ceil(SAMPLE_LINES).max(1))
}

/// Each line votes for the delimiter that gives it the fewest text cells, once for each number.
fn detect_delimiter(rows: &[&str]) -> Option<u8> {
    let mut votes = [0; DELIMITERS.len()];
    for line in sample_lines(rows) {
        let score_delimiter = |index: usize| {
            let cells = Cells::new(line, DELIMITERS[index]).take(SAMPLE_CELLS);
            let kinds: Vec<_> = cells.clone().map(|cell| cell.kind()).collect();
            let count_cells = |expected| kinds.iter().filter(|&&kind| kind == expected).count();
            let has_several_cells = kinds.len() > 1 || DELIMITERS[index] == WHITESPACE;
            // Split at its spaces, the header `id,Band 1,Band 2` would seem to end in a number.
            let contains_delimiter = |cell: &Cell| {
                DELIMITERS[index] == WHITESPACE
                    && cell.kind() == Kind::Text
                    && cell.text.contains([',', ';'])
            };
            (has_several_cells
                && count_cells(Kind::Number) > cells.filter(contains_delimiter).count())
            .then(|| (count_cells(Kind::Text), index, count_cells(Kind::Number)))
        };
        if let Some((_, index, numbers)) = (0..DELIMITERS.len()).filter_map(score_delimiter).min() {
            votes[index] += numbers;
        }
    }
    let best = (0..votes.len())
        .min_by_key(|&index| Reverse(votes[index]))
        .filter(|&index| votes[index] > 0)?;
    // A single column needs no delimiter, and its header may well have spaces in it.
    let is_single_column = sample_lines(rows).all(|line| Cells::new(line, WHITESPACE).count() == 1);
    Some(if DELIMITERS[best] == WHITESPACE && is_single_column { b'\t' } else { DELIMITERS[best] })
}

/// Cells such as `0.5` and `1.234,5` vote. `1,234` could be either, and so has no vote.
fn detect_decimal(rows: &[&str], delimiter: u8) -> Option<Decimal> {
    let other = if delimiter == b',' { b'"' } else { b',' };
    let has_separator = |line: &&&str| memchr::memchr2(b'.', other, line.as_bytes()).is_some();
    let (mut points, mut commas, mut has_ambiguous_comma) = (0, 0, false);
    for line in rows.iter().filter(has_separator).take(SAMPLE_LINES) {
        let cells = Cells::new(line, delimiter);
        // A quoted first cell is a label, whose punctuation says nothing about the numbers.
        let label = usize::from(line.starts_with('"') && cells.clone().nth(1).is_some());
        for cell in
            cells.skip(label).filter(|cell| cell.text.contains(['.', ','])).take(SAMPLE_CELLS)
        {
            match cell.infer_decimal() {
                Some(Decimal::Point) => points += 1,
                Some(Decimal::Comma) => commas += 1,
                None => {
                    has_ambiguous_comma |= cell.text.contains(',') && cell.kind() == Kind::Number
                }
            }
        }
    }
    // A semicolon delimiter suggests a decimal comma.
    if commas > points || (points == 0 && has_ambiguous_comma && delimiter == b';') {
        return Some(Decimal::Comma);
    }
    (points > 0).then_some(Decimal::Point)
}
