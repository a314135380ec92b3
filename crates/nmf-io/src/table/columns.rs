//! Infers the width and column types of a typical row, and classifies other lines against it.

use std::collections::{HashMap, HashSet};

use super::cell::{Cell, Kind};
use super::dialect::{Dialect, sample_lines};
use super::split::{WHITESPACE, has_attached_marker};
use crate::error::{ErrorKind, Result};

/// The maximum number of lines of titles and export metadata.
const MAX_PREAMBLE_LINES: usize = 200;

/// The width of a table and its columns of text, inferred from a sample of its rows.
pub(super) struct Columns<'a> {
    pub(super) dialect: Dialect,
    pub(super) sample: Vec<Vec<Cell<'a>>>,
    pub(super) is_text: Vec<bool>,
}

pub(super) struct Header<'a> {
    pub(super) line: &'a str,
    /// A cell for each column. The first is empty if the line is one short, as R writes it.
    pub(super) names: Vec<Cell<'a>>,
    pub(super) is_short: bool,
}

impl Header<'_> {
    /// Whether `cells` were split from this line.
    pub(super) fn contains(&self, cells: &[Cell]) -> bool {
        self.line.as_bytes().as_ptr_range().contains(&cells[0].text.as_ptr())
    }
}

/// One line. Numbers and texts are counted over the columns that should hold numbers.
struct CellCounts<'a> {
    cells: Vec<Cell<'a>>,
    non_empty_count: usize,
    number_count: usize,
    text_count: usize,
}

impl<'a> Columns<'a> {
    pub(super) fn infer(
        lines: &[&'a str],
        dialect: Dialect,
        row_labels: Option<bool>,
    ) -> Result<Self, ErrorKind> {
        let split = sample_lines(lines).map(|line| dialect.split_cells(line).collect::<Vec<_>>());
        let mut rows: Vec<_> = split.enumerate().collect();
        rows.retain(|(_, cells)| cells.iter().any(|cell| cell.kind() == Kind::Number));
        let Some(width) = find_most_common(rows.iter().map(|(_, cells)| cells.len())) else {
            let cause =
                if lines.is_empty() { "the file is empty" } else { "there are no rows of numbers" };
            return Err(ErrorKind::unsupported(
                cause,
                "a table needs a row of numbers for each sample",
            ));
        };
        rows.retain(|(_, cells)| cells.len() == width);
        // The first line may be a header with numbers in it.
        let skip_count = usize::from(rows.len() > 1 && rows[0].0 == 0);
        let sample: Vec<_> = rows.into_iter().skip(skip_count).map(|(_, cells)| cells).collect();
        let is_mostly_text = |column: usize| {
            let count_kind =
                |kind| sample.iter().filter(|cells| cells[column].kind() == kind).count();
            let text_count = count_kind(Kind::Text);
            text_count > 0
                && (text_count > count_kind(Kind::Number)
                    || column == 0 && 2 * text_count >= sample.len())
        };
        let mut is_text: Vec<_> = (0..width).map(is_mostly_text).collect();
        // An empty corner that is quoted, or is beside words, is above labels of any kind.
        let first: Vec<_> = dialect.split_cells(lines[0]).collect();
        let has_corner = first.len() == width
            && first[0].text.is_empty()
            && (first[0].quoted || first.iter().any(|cell| cell.kind() == Kind::Text))
            && sample.iter().any(|cells| !cells[0].text.is_empty());
        is_text[0] = row_labels.unwrap_or(is_text[0] || has_corner);
        Ok(Self { dialect, sample, is_text })
    }

    pub(super) fn width(&self) -> usize {
        self.is_text.len()
    }

    fn compute_numeric_width(&self) -> usize {
        self.is_text.iter().filter(|&&is_text| !is_text).count()
    }

    fn count_cells(&self, line: &'a str) -> CellCounts<'a> {
        let mut cells: Vec<_> = self.dialect.split_cells(line).collect();
        while cells.len() > self.width() && cells.last().is_some_and(|cell| cell.text.is_empty()) {
            cells.pop();
        }
        let missing_count = usize::from(cells.len() + 1 == self.width());
        let numeric = cells.iter().zip(&self.is_text[missing_count..]).filter(|pair| !pair.1);
        let kinds: Vec<_> = numeric.map(|pair| pair.0.kind()).collect();
        let count_kind = |expected| kinds.iter().filter(|&&kind| kind == expected).count();
        let non_empty_count = cells.iter().filter(|cell| !cell.text.is_empty()).count();
        CellCounts {
            cells,
            non_empty_count,
            number_count: count_kind(Kind::Number),
            text_count: count_kind(Kind::Text),
        }
    }

    /// The first line that is mostly numbers or, if there is none, the first with a number.
    pub(super) fn find_first_data_row(&self, lines: &[&'a str]) -> usize {
        let find_row = |threshold: usize| {
            lines.iter().take(MAX_PREAMBLE_LINES).position(|line| {
                let counts = self.count_cells(line);
                counts.cells.len() == self.width()
                    && counts.number_count > threshold.max(counts.text_count)
            })
        };
        find_row(self.compute_numeric_width() / 2).or_else(|| find_row(0)).unwrap_or(0)
    }

    /// Of the lines of words above the data, the one with the most distinct names. That skips
    /// a row of groups above it and a row of units below.
    pub(super) fn find_header(&self, above: &[&'a str]) -> Option<usize> {
        let score_line = |(index, line): (usize, &&'a str)| {
            let CellCounts { cells, non_empty_count, number_count, text_count } =
                self.count_cells(line);
            let has_valid_width = (self.width() - 1..=self.width()).contains(&cells.len());
            let is_title = cells.len() == 1 && self.compute_numeric_width() > 1;
            let is_textual = text_count >= number_count.max(1)
                && (number_count == 0 || index == 0 || non_empty_count == cells.len());
            let is_name = |text: &&str| !text.is_empty() && !text.starts_with(['(', '[']);
            let names: HashSet<_> = cells.iter().map(|cell| cell.text).filter(is_name).collect();
            let is_header_candidate = has_valid_width
                && is_textual
                && !is_title
                && 2 * non_empty_count >= self.compute_numeric_width();
            is_header_candidate.then_some((number_count == 0, names.len(), index))
        };
        above.iter().enumerate().filter_map(score_line).max().map(|(_, _, index)| index)
    }

    pub(super) fn parse_header(&self, line: &'a str) -> Header<'a> {
        let mut names = self.count_cells(line).cells;
        let is_short = names.len() + 1 == self.width();
        if is_short {
            // Rows that end in a delimiter are one longer than their header too.
            let has_trailing_delimiter =
                self.sample.iter().all(|cells| cells[names.len()].text.is_empty());
            names.insert(if has_trailing_delimiter { names.len() } else { 0 }, Cell::default());
        }
        Header { line, names, is_short }
    }

    /// A comment with a name for each column, unless it could as well be a sentence.
    pub(super) fn parse_commented_header(&self, comment: &'a str) -> Option<Header<'a>> {
        let line = comment.trim_start().strip_prefix('#')?.trim_start_matches(' ');
        let CellCounts { cells, number_count, .. } = self.count_cells(line);
        let is_prose =
            self.dialect.delimiter == WHITESPACE || line.contains(", ") || self.width() == 1;
        (!is_prose && number_count == 0 && cells.len() == self.width())
            .then(|| self.parse_header(line))
    }

    /// A line that starts like a comment, but whose first cell is a row label such as `#3`.
    pub(super) fn is_marked_row(&self, line: &'a str) -> bool {
        let CellCounts { cells, number_count, text_count, .. } = self.count_cells(line);
        has_attached_marker(line) && cells.len() == self.width() && number_count > text_count
    }

    /// Above a table with no header: words that do not fill a row.
    pub(super) fn is_title(&self, line: &'a str) -> bool {
        let CellCounts { cells, non_empty_count, number_count, .. } = self.count_cells(line);
        let differs_from_rows = match cells.len() == self.width() {
            true => self.width() > 1 && (non_empty_count == 1 || cells[0].text.ends_with(':')),
            false => 2 * number_count <= cells.len(),
        };
        differs_from_rows && cells.iter().any(|cell| cell.kind() == Kind::Text)
    }

    /// Below a header: words, such as units, and no numbers.
    pub(super) fn is_annotation(&self, line: &'a str) -> bool {
        let counts = self.count_cells(line);
        counts.number_count == 0 && (counts.text_count > 0 || counts.cells.len() != self.width())
    }

    /// Below the rows: a sentence. A short row of numbers would mean a truncated file.
    pub(super) fn is_footer(&self, line: &'a str) -> bool {
        let CellCounts { cells, non_empty_count, number_count, text_count } =
            self.count_cells(line);
        let is_sentence = match self.dialect.delimiter {
            WHITESPACE => text_count > 1,
            _ => non_empty_count == 1 && cells.iter().any(|cell| cell.text.contains(' ')),
        };
        let is_labeled_row = cells.len() == self.width() && self.is_text[0] && !line.contains(':');
        is_sentence && number_count == 0 && !is_labeled_row
    }
}

/// A tie goes to the larger width, since headers and titles are short.
pub(super) fn find_most_common(widths: impl Iterator<Item = usize>) -> Option<usize> {
    let mut counts: HashMap<usize, usize> = HashMap::new();
    widths.for_each(|width| *counts.entry(width).or_default() += 1);
    counts.into_iter().max_by_key(|&(width, count)| (count, width)).map(|(width, _)| width)
}
