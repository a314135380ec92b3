//! A cursor over the lines of numbers in a MatrixMarket file.

use crate::error::ErrorKind;
use crate::text::{find_line_number, format_excerpt};

/// Any number with this many digits fits a `u64`.
const MAX_DIGITS: usize = 19;

pub(super) struct Scanner<'a> {
    rest: &'a [u8],
}

/// The expected token, and the input from the position where it is missing.
pub(super) struct ScanError<'a> {
    input: &'a [u8],
    expected: Expected,
}

enum Expected {
    Count,
    IndexUpTo(usize),
    Value,
    LineEnd,
}

impl ScanError<'_> {
    /// `text` contains the input, and follows `skipped_line_count` lines of the file.
    pub(super) fn into_error_kind(self, text: &[u8], skipped_line_count: usize) -> ErrorKind {
        let expected = match self.expected {
            Expected::Count => "an integer".to_owned(),
            Expected::IndexUpTo(max_index) => format!("an index from 1 to {max_index}"),
            Expected::Value => "a number".to_owned(),
            Expected::LineEnd => "the end of the line".to_owned(),
        };
        let found = match self.input.split(u8::is_ascii_whitespace).next().unwrap_or_default() {
            [] => "nothing; the file may be truncated".to_owned(),
            token => format_excerpt(&String::from_utf8_lossy(token)),
        };
        let location = format!("line {}", skipped_line_count + find_line_number(text, self.input));
        ErrorKind::malformed(location, format!("expected {expected} but found {found}"))
    }
}

impl<'a> Scanner<'a> {
    pub(super) fn new(text: &'a [u8]) -> Self {
        Self { rest: text }
    }

    pub(super) fn rest(&self) -> &'a [u8] {
        self.rest
    }

    /// Skips blank lines and comments. Returns whether any input remains.
    #[inline]
    pub(super) fn next_line(&mut self) -> bool {
        loop {
            self.rest = self.rest.trim_ascii_start();
            if self.rest.first() != Some(&b'%') {
                return !self.rest.is_empty();
            }
            let end = memchr::memchr2(b'\n', b'\r', self.rest).unwrap_or(self.rest.len());
            self.rest = &self.rest[end..];
        }
    }

    #[inline]
    pub(super) fn end_line(&mut self) -> Result<(), ScanError<'a>> {
        self.skip_whitespace();
        match self.rest.first() {
            None | Some(b'\n' | b'\r' | b'%') => Ok(()),
            _ => Err(ScanError { input: self.rest, expected: Expected::LineEnd }),
        }
    }

    pub(super) fn read_count(&mut self) -> Result<usize, ScanError<'a>> {
        self.skip_whitespace();
        let error = ScanError { input: self.rest, expected: Expected::Count };
        self.read_integer().and_then(|count| count.try_into().ok()).ok_or(error)
    }

    /// Reads an index in `1..=max_index` and makes it 0-based. `max_index` must fit a `u32`.
    #[inline]
    pub(super) fn read_index(&mut self, max_index: usize) -> Result<u32, ScanError<'a>> {
        self.skip_whitespace();
        let input = self.rest;
        match self.read_integer() {
            Some(index @ 1..) if index <= max_index as u64 => Ok(index as u32 - 1),
            _ => Err(ScanError { input, expected: Expected::IndexUpTo(max_index) }),
        }
    }

    #[inline]
    pub(super) fn read_value(&mut self) -> Result<f64, ScanError<'a>> {
        self.skip_whitespace();
        let parsed = fast_float2::parse_partial(self.rest).ok();
        let value = parsed.and_then(|(value, length)| self.consume_token(length).then_some(value));
        value.ok_or(ScanError { input: self.rest, expected: Expected::Value })
    }

    #[inline]
    fn read_integer(&mut self) -> Option<u64> {
        let (mut value, mut length) = (0u64, 0);
        while let Some(digit @ b'0'..=b'9') = self.rest.get(length) {
            value = value.wrapping_mul(10).wrapping_add(u64::from(digit - b'0'));
            length += 1;
        }
        ((1..=MAX_DIGITS).contains(&length) && self.consume_token(length)).then_some(value)
    }

    /// Consumes `length` bytes if they are a complete token.
    #[inline]
    fn consume_token(&mut self, length: usize) -> bool {
        let is_complete = self.rest.get(length).is_none_or(u8::is_ascii_whitespace);
        if is_complete {
            self.rest = &self.rest[length..];
        }
        is_complete
    }

    #[inline]
    fn skip_whitespace(&mut self) {
        while let [b' ' | b'\t', rest @ ..] = self.rest {
            self.rest = rest;
        }
    }
}
