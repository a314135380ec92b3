//! A table with a document in each row, such as an export of reviews.

use super::cell::{Cell, Kind};
use super::columns::find_most_common;
use super::dialect::sample_lines;
use super::layout::{describe_column, find_column};
use super::split::{Cells, DELIMITERS, Lines, WHITESPACE};
use crate::documents::{count_words, split_words};
use crate::error::{ErrorKind, Result};
use crate::matrix::LabelledMatrix;
use crate::note::{ItemList, Note, SkipReason};
use crate::options::{Hint, ReadOptions};
use crate::text::{find_line_number, format_excerpt};

/// Labels have fewer words than this on average, and documents have at least as many.
const MIN_DOCUMENT_WORDS: usize = 4;
/// A table with this many numeric columns holds word counts, beside which prose is a title.
const MIN_VOCABULARY_SIZE: usize = 20;
/// The delimiter of a table with one column. It does not occur in text.
const NO_DELIMITER: u8 = 0;

/// The word counts of the text column. `None` if none is requested, or none is detected.
pub(super) fn read_documents(
    text: &str,
    options: &ReadOptions,
) -> Result<Option<LabelledMatrix>, ErrorKind> {
    if options.text_column.is_none() && !options.detect_text_column {
        return Ok(None);
    }
    let lines = Lines::split(text, options.skip_lines, false).content;
    let delimiter = options.delimiter.unwrap_or_else(|| detect_delimiter(&lines));
    let split_line = |line| Cells::new(line, delimiter).collect::<Vec<_>>();
    let width =
        find_most_common(sample_lines(&lines).map(|line| split_line(line).len())).unwrap_or(1);
    let is_title = |line| {
        let cells = split_line(line);
        cells.len() != width
            || width > 2 && 2 * cells.iter().filter(|cell| !cell.text.is_empty()).count() <= width
    };
    let (titles, lines) = lines.split_at(lines.iter().take_while(|&&line| is_title(line)).count());
    let first_cells = lines.first().map_or(Vec::new(), |&line| split_line(line));
    let is_name = |cell: &Cell| {
        cell.kind() != Kind::Number && split_words(cell.text).count() < MIN_DOCUMENT_WORDS
    };
    let is_requested = |cell: &Cell| options.text_column.as_deref() == Some(cell.text);
    let has_header = options
        .header
        .unwrap_or(first_cells.iter().all(is_name) || first_cells.iter().any(is_requested));
    let (names, rows) = match lines.split_first() {
        Some((_, rows)) if has_header => (&first_cells[..], rows),
        _ => (&[][..], lines),
    };
    let describe = |&column: &usize| describe_column(column, names.get(column).copied());
    let sample: Vec<_> =
        sample_lines(rows).map(split_line).filter(|cells| cells.len() == width).collect();
    let column = match (&options.text_column, &list_prose_columns(&sample, width)[..]) {
        (Some(name), _) => find_column(names, width, name, Hint::TextColumn)?,
        (None, []) => return Ok(None),
        (None, &[column]) => column,
        (None, columns) => {
            let cause = "each of these may hold the documents";
            return Err(ErrorKind::misdetected(
                ItemList::new(columns, describe),
                cause,
                Hint::TextColumn,
            ));
        }
    };
    let (mut labels, mut documents) = (Vec::new(), Vec::new());
    for &line in rows {
        let cells = split_line(line);
        if cells.len() < width || cells[width..].iter().any(|cell| !cell.text.is_empty()) {
            let cause = format!(
                "{} cells where other rows have {width}; quote any text that contains the delimiter",
                cells.len()
            );
            return Err(ErrorKind::malformed(
                format!("line {}", find_line_number(text, line)),
                cause,
            ));
        }
        labels.push(cells[0].to_label());
        documents.push(cells[column].text);
    }
    let mut matrix = count_words(&documents, "row", options)?;
    let is_unique = labels.iter().collect::<std::collections::HashSet<_>>().len() == labels.len();
    matrix.samples.labels = options.row_labels.unwrap_or(column > 0 && is_unique).then_some(labels);
    matrix.account.notes.insert(0, Note::TextColumn { column: describe(&column) });
    matrix.account.notes.extend(lines.first().map(|line| {
        match (has_header, find_line_number(text, line)) {
            (true, line) => Note::Header { line, is_numeric: false },
            (false, first_line) => Note::NoHeader { first_line },
        }
    }));
    let titles = ItemList::new(titles, |line| {
        format!("line {} {}", find_line_number(text, line), format_excerpt(line))
    });
    matrix.account.notes.extend(Note::from_skipped(SkipReason::Annotation, titles));
    Ok(Some(matrix))
}

/// The delimiter that splits nine in ten lines into the same number of cells. Commas in prose do not.
fn detect_delimiter(lines: &[&str]) -> u8 {
    let is_consistent = |&delimiter: &u8| {
        let widths: Vec<_> =
            sample_lines(lines).map(|line| Cells::new(line, delimiter).count()).collect();
        let width = find_most_common(widths.iter().copied()).filter(|&width| width > 1);
        let outlier_count = widths.iter().filter(|&&other| Some(other) != width).count();
        delimiter != WHITESPACE && width.is_some() && outlier_count <= widths.len().div_ceil(10) + 1
    };
    DELIMITERS.into_iter().find(is_consistent).unwrap_or(NO_DELIMITER)
}

/// The columns that have at least half as many words as the one with the most, if that is prose.
fn list_prose_columns(sample: &[Vec<Cell>], width: usize) -> Vec<usize> {
    let count_column_words = |column: usize| -> usize {
        let texts =
            sample.iter().map(|cells| cells[column]).filter(|cell| cell.kind() == Kind::Text);
        texts.map(|cell| split_words(cell.text).count()).sum()
    };
    let word_counts: Vec<_> = (0..width).map(count_column_words).collect();
    let max_count = word_counts.iter().copied().max().unwrap_or(0);
    let numeric_count = word_counts.iter().filter(|&&count| count == 0).count();
    let min_count =
        if numeric_count == 0 && width > 1 { 1 } else { MIN_DOCUMENT_WORDS * sample.len() };
    if max_count < min_count.max(1) || numeric_count >= MIN_VOCABULARY_SIZE {
        return Vec::new();
    }
    (0..width).filter(|&column| 2 * word_counts[column] >= max_count).collect()
}
