//! Text decoding, and the formatting of locations and excerpts in messages.

use std::borrow::Cow;

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};

use crate::error::ErrorKind;
use crate::note::Note;
use crate::options::{Encoding, Hint};

const MAX_EXCERPT_LENGTH: usize = 40;
/// The bytes that the detector sees after the leading ASCII. It is a hundred times slower than
/// the parsers on any other text.
const DETECTION_SAMPLE_SIZE: usize = 1 << 14;
/// In these encodings, Windows-1252 units such as `µg`, `µmol` and `cm³` are plausible words.
const AMBIGUOUS_ENCODINGS: [&str; 3] = ["Big5", "ISO-8859-2", "windows-1250"];
const PROSE_SAMPLE_SIZE: usize = 1 << 16;
/// A table with two columns of labels and one of numbers still has a number in every three cells.
const MIN_WORDS_PER_NUMBER: usize = 3;

/// Decodes text by its byte-order mark, else as `encoding`, else as chardetng guesses. Valid UTF-8
/// is not copied, and any other text has a note.
pub(crate) fn decode(bytes: &[u8], encoding: Option<Encoding>) -> (Cow<'_, str>, Option<Note>) {
    let detect_encoding = || {
        let end = encoding_rs::Encoding::ascii_valid_up_to(bytes) + DETECTION_SAMPLE_SIZE;
        let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
        detector.feed(&bytes[..end.min(bytes.len())], end >= bytes.len());
        detector.guess(None, Utf8Detection::Allow)
    };
    let (text, used, has_errors) =
        encoding.map_or_else(detect_encoding, |given| given.0).decode(bytes);
    let is_utf8 = used == encoding_rs::UTF_8 && !has_errors;
    (text, (!is_utf8).then(|| Note::Encoding { name: used.name(), has_errors }))
}

/// [`decode`] for text whose words are labels. Fails if the guessed encoding is ambiguous.
pub(crate) fn decode_labels(
    bytes: &[u8],
    encoding: Option<Encoding>,
) -> Result<(Cow<'_, str>, Option<Note>), ErrorKind> {
    match decode(bytes, encoding) {
        (_, Some(Note::Encoding { name, .. }))
            if encoding.is_none() && AMBIGUOUS_ENCODINGS.contains(&name) =>
        {
            let rest = &bytes[encoding_rs::Encoding::ascii_valid_up_to(bytes)..];
            let location = format!("line {}", find_line_number(bytes, rest));
            let cause = format!(
                "the text is not UTF-8, and its encoding is either cp1252, if it has units such \
                 as µg, or {name}"
            );
            Err(ErrorKind::misdetected(location, cause, Hint::Encoding))
        }
        decoded => Ok(decoded),
    }
}

/// Splits `text` at LF, CRLF and CR.
pub(crate) fn split_lines(text: &str) -> impl Iterator<Item = &str> {
    text.lines().flat_map(|line| line.split('\r'))
}

/// Whether the end of a file is sentences, not rows of numbers. Its start may be a header.
pub(crate) fn is_prose(bytes: &[u8]) -> bool {
    let (text, _) = decode(bytes, None);
    let sample = &text[text.ceil_char_boundary(text.len().saturating_sub(PROSE_SAMPLE_SIZE))..];
    let content = split_lines(sample).filter(|line| !line.starts_with(['#', '!']));
    let (mut words, mut numbers, mut rows, mut lines) = (0, 0, 0, 0);
    for line in content.filter(|line| !line.trim().is_empty()) {
        let mut ends_in_number = false;
        for cell in line.split([' ', '\t', ',', ';', '|', '"']).filter(|cell| !cell.is_empty()) {
            ends_in_number = cell == "NA" || !cell.ends_with('.') && cell.parse::<f64>().is_ok();
            *(if ends_in_number { &mut numbers } else { &mut words }) += 1;
        }
        rows += usize::from(ends_in_number);
        lines += 1;
    }
    words > MIN_WORDS_PER_NUMBER * numbers && 2 * rows < lines
}

/// The 1-based number of the line on which `slice`, a part of `text`, begins.
pub(crate) fn find_line_number(text: impl AsRef<[u8]>, slice: impl AsRef<[u8]>) -> usize {
    let text = text.as_ref();
    let prefix = &text[..slice.as_ref().as_ptr().addr() - text.as_ptr().addr()];
    let line_ends = memchr::memchr2_iter(b'\n', b'\r', prefix);
    1 + line_ends.filter(|&index| !prefix[index..].starts_with(b"\r\n")).count()
}

/// The start of `text`, quoted and escaped.
pub(crate) fn format_excerpt(text: &str) -> String {
    let start: String = text.chars().take(MAX_EXCERPT_LENGTH).collect();
    format!("{start:?}{}", if start.len() < text.len() { "…" } else { "" })
}
