//! Splits a table's text into lines, and lines into cells.

use memchr::{memchr, memchr2, memchr3};

use super::cell::Cell;

/// The delimiter that matches any run of spaces and tabs.
pub(super) const WHITESPACE: u8 = b' ';
/// The candidate delimiters, in order of precedence.
pub(super) const DELIMITERS: [u8; 5] = [b'\t', b';', b',', b'|', WHITESPACE];

/// The lines of a table. One may span several lines of the file, inside quotes.
#[derive(Clone, Default)]
pub(super) struct Lines<'a> {
    pub(super) content: Vec<&'a str>,
    pub(super) comments: Vec<&'a str>,
    /// Those that have delimiters and nothing else.
    pub(super) empty_rows: Vec<&'a str>,
}

impl<'a> Lines<'a> {
    /// Skips `skip_count` lines and the blank ones. Unless `has_comments`, all others are content.
    pub(super) fn split(mut text: &'a str, skip_count: usize, has_comments: bool) -> Self {
        let mut lines = Self::default();
        let mut number = 0;
        while !text.is_empty() {
            number += 1;
            let comment = has_comments && is_comment(text);
            let end = match comment || number <= skip_count {
                true => memchr2(b'\n', b'\r', text.as_bytes()).unwrap_or(text.len()),
                false => find_line_end(text.as_bytes()),
            };
            let (line, rest) = text.split_at(end);
            text = rest.strip_prefix("\r\n").or(rest.get(1..)).unwrap_or(rest);
            let is_blank =
                line.bytes().all(|byte| DELIMITERS.contains(&byte) || b"\"\x1a".contains(&byte));
            match (is_blank, comment) {
                _ if number <= skip_count || line.trim_matches(' ').is_empty() => {}
                (true, _) => lines.empty_rows.push(line),
                (_, true) => lines.comments.push(line),
                _ => lines.content.push(line),
            }
        }
        lines
    }

    /// Makes content of the comments for which `is_row` holds. `None` if there are none.
    pub(super) fn with_rows_from_comments(&self, is_row: impl Fn(&'a str) -> bool) -> Option<Self> {
        let (rows, comments): (Vec<_>, _) = self.comments.iter().partition(|line| is_row(line));
        (!rows.is_empty()).then(|| {
            let mut content = [&self.content[..], &rows].concat();
            content.sort_by_key(|line| line.as_ptr());
            Self { content, comments, empty_rows: self.empty_rows.clone() }
        })
    }
}

/// `#` lines except a spreadsheet's `#N/A`, GEO's `!` lines, Excel's `sep=` line, and Markdown's
/// code fence.
fn is_comment(text: &str) -> bool {
    let text = text.trim_start_matches(' ');
    let spreadsheet_error = ["#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?"];
    ["#", "!", "sep=", "```"].iter().any(|start| text.starts_with(start))
        && !spreadsheet_error.iter().any(|start| text.starts_with(start))
}

/// Whether a comment's `#` or `!` is joined to a word, and so may be part of a label.
pub(super) fn has_attached_marker(comment: &str) -> bool {
    let rest = comment.trim_start().strip_prefix(['#', '!']);
    rest.is_some_and(|rest| rest.starts_with(char::is_alphanumeric))
}

fn find_line_end(text: &[u8]) -> usize {
    let mut start = 0;
    while let Some(index) = memchr3(b'\n', b'\r', b'"', &text[start..]).map(|index| start + index) {
        if text[index] != b'"' {
            return index;
        }
        // A quote inside a cell, as in 5" disk, opens nothing.
        let opens_quote = index == 0 || DELIMITERS.contains(&text[index - 1]);
        start = index + 1;
        if opens_quote && let Some(length) = find_closing_quote(&text[start..]) {
            start += length + 1;
        }
    }
    text.len()
}

/// The distance to the quote that closes a cell, if that quote is at the cell's end.
fn find_closing_quote(quoted_text: &[u8]) -> Option<usize> {
    let mut start = 0;
    loop {
        let index = start + memchr(b'"', &quoted_text[start..])?;
        match quoted_text.get(index + 1) {
            Some(b'"') => start = index + 2,
            Some(next) if next.is_ascii_alphanumeric() => return None,
            _ => return Some(index),
        }
    }
}

/// The cells of one line.
#[derive(Clone)]
pub(super) struct Cells<'a> {
    rest: Option<&'a str>,
    delimiter: u8,
    line_length: usize,
}

impl<'a> Cells<'a> {
    pub(super) fn new(line: &'a str, delimiter: u8) -> Self {
        Self { rest: Some(line), delimiter, line_length: line.trim_start().len() }
    }

    /// Takes the next cell if it is a plain finite number, which is the fast path.
    #[inline]
    pub(super) fn take_plain_number(&mut self) -> Option<f64> {
        let rest = self.trim_padding(self.rest?);
        let (value, length) = fast_float2::parse_partial::<f64, _>(rest).ok()?;
        let is_complete = rest.as_bytes().get(length).is_none_or(|&byte| self.is_delimiter(byte));
        (is_complete && value.is_finite()).then(|| {
            self.rest = rest.get(length + 1..);
            value
        })
    }

    #[inline]
    fn is_delimiter(&self, byte: u8) -> bool {
        byte == self.delimiter || (self.delimiter == WHITESPACE && byte == b'\t')
    }

    #[inline]
    fn trim_padding(&self, text: &'a str) -> &'a str {
        let is_padding = |&byte: &u8| byte == b' ' || (byte == b'\t' && self.delimiter != b'\t');
        &text[text.bytes().take_while(is_padding).count()..]
    }
}

impl<'a> Iterator for Cells<'a> {
    type Item = Cell<'a>;

    fn next(&mut self) -> Option<Cell<'a>> {
        let rest = self.rest.take().map(|rest| self.trim_padding(rest))?;
        let is_inline_comment = rest.starts_with('#') && rest.len() < self.line_length;
        if self.delimiter == WHITESPACE && (rest.is_empty() || is_inline_comment) {
            return None;
        }
        let quoted_text = rest.strip_prefix('"').and_then(|quoted_text| {
            find_closing_quote(quoted_text.as_bytes()).map(|length| &quoted_text[..length])
        });
        let start = quoted_text.map_or(0, |quoted_text| quoted_text.len() + 2);
        let length = rest[start..].bytes().take_while(|&byte| !self.is_delimiter(byte)).count();
        self.rest = rest.get(start + length + 1..);
        Some(match quoted_text {
            Some(text) if rest[start..start + length].trim().is_empty() => {
                Cell { text, quoted: true }
            }
            _ => Cell { text: rest[..start + length].trim(), quoted: false },
        })
    }
}
