//! One cell of a table: whether it is a number, and which.

use std::borrow::Cow;

use crate::options::Decimal;

/// How pandas, R, SQL and spreadsheets write a missing value, in lower case.
const MISSING_MARKERS: [&str; 9] =
    ["", "na", "n/a", "#n/a", "<na>", "null", "none", "missing", "?"];
/// Thousands separators under either decimal convention.
const THOUSANDS_SEPARATORS: [char; 5] = [' ', '\u{a0}', '\u{202f}', '\'', '’'];
const CURRENCIES: [char; 4] = ['$', '€', '£', '¥'];
/// A spreadsheet evaluates a cell that starts with one of these as a formula.
const FORMULA_PREFIXES: [char; 6] = ['=', '+', '-', '@', '\t', '\r'];

/// The text between two delimiters, without its padding or outer quotes.
#[derive(Clone, Copy, Default)]
pub(super) struct Cell<'a> {
    pub(super) text: &'a str,
    pub(super) quoted: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Missing,
    Number,
    Text,
}

impl Cell<'_> {
    /// The value, NaN if it is missing, or `None` for text. With no `decimal` known, `1.234` has
    /// a decimal point and `1,234` is not read.
    pub(super) fn parse_value(self, decimal: Option<Decimal>) -> Option<f64> {
        let text = self.text.trim();
        if let (Ok(value), None | Some(Decimal::Point)) = (text.parse(), decimal) {
            return Some(value);
        }
        if decimal.is_none() && text.contains(',') {
            return None;
        }
        parse_number(text, decimal.unwrap_or(Decimal::Point)).or_else(|| {
            let matches_word = |word: &str| word.eq_ignore_ascii_case(text);
            let boolean =
                ["false", "true"].into_iter().position(matches_word).map(|bit| bit as f64);
            boolean.or_else(|| MISSING_MARKERS.into_iter().any(matches_word).then_some(f64::NAN))
        })
    }

    fn parse_either(self) -> Option<f64> {
        self.parse_value(Some(Decimal::Point)).or_else(|| self.parse_value(Some(Decimal::Comma)))
    }

    /// The value under either decimal convention, or NaN.
    pub(super) fn to_number(self) -> f64 {
        self.parse_either().unwrap_or(f64::NAN)
    }

    /// Text that is not a malformed number, such as `about 5` or `#DIV/0!`.
    pub(super) fn is_word(self) -> bool {
        let last_word = Cell { text: self.text.rsplit(' ').next().unwrap_or_default(), ..self };
        last_word.kind() == Kind::Text
            && !self.text.ends_with('!')
            && self.text.contains(char::is_alphabetic)
    }

    pub(super) fn is_zero_padded(self) -> bool {
        self.text.len() > 1
            && self.text.starts_with('0')
            && self.text.bytes().all(|byte| byte.is_ascii_digit())
    }

    /// What the cell is under either decimal convention.
    pub(super) fn kind(self) -> Kind {
        match self.parse_either() {
            Some(value) if value.is_nan() => Kind::Missing,
            Some(_) => Kind::Number,
            None => Kind::Text,
        }
    }

    /// The convention under which this is a number, if there is only one.
    pub(super) fn infer_decimal(self) -> Option<Decimal> {
        match (self.parse_value(Some(Decimal::Point)), self.parse_value(Some(Decimal::Comma))) {
            (Some(_), None) => Some(Decimal::Point),
            (None, Some(_)) => Some(Decimal::Comma),
            _ => None,
        }
    }

    /// The cell as a name, reversing [`escape_formula`].
    pub(super) fn to_label(self) -> String {
        let text =
            self.text.strip_prefix('\'').filter(|rest| is_formula(rest)).unwrap_or(self.text);
        if self.quoted { text.replace("\"\"", "\"") } else { text.to_owned() }
    }
}

/// Prefixes an apostrophe if a spreadsheet would evaluate `label`.
pub(super) fn escape_formula(label: &str) -> Cow<'_, str> {
    if is_formula(label) { format!("'{label}").into() } else { label.into() }
}

/// Ignores leading apostrophes, so that a label that starts with one survives the round trip.
fn is_formula(label: &str) -> bool {
    let unquoted = label.trim_start_matches(['\'', ' ']);
    unquoted.starts_with(FORMULA_PREFIXES) && !unquoted.parse::<f64>().is_ok_and(f64::is_finite)
}

fn parse_number(text: &str, decimal: Decimal) -> Option<f64> {
    let (separator, grouping) = if decimal == Decimal::Point { ('.', ',') } else { (',', '.') };
    if let Some(percent) = text.strip_suffix('%').filter(|rest| !rest.ends_with('%')) {
        return parse_number(percent.trim_end(), decimal).map(|value| value / 100.0);
    }
    let text = text.trim_matches(CURRENCIES).trim();
    let (sign, digits) = match text.strip_prefix(['-', '−']) {
        Some(digits) => (-1.0, digits),
        None => (1.0, text),
    };
    let (integer, fraction) = digits.split_at(digits.find(separator).unwrap_or(digits.len()));
    let groups = integer.split(|c| c == grouping || THOUSANDS_SEPARATORS.contains(&c));
    if digits.starts_with('-') || !is_valid_grouping(groups.clone()) {
        return None;
    }
    let mut normalized: String = groups.collect();
    // Fortran writes the exponent of a double with a D.
    normalized.extend(fraction.chars().map(|c| match c {
        'D' | 'd' => 'e',
        _ if c == separator => '.',
        _ => c,
    }));
    // "1, 2" is two numbers, so a comma must have digits after it.
    let has_trailing_comma = decimal == Decimal::Comma && normalized.ends_with('.');
    normalized.parse::<f64>().ok().filter(|_| !has_trailing_comma).map(|value| sign * value)
}

/// Whether the integer part is one group, or groups of three digits after a first of one to three.
fn is_valid_grouping<'a>(mut groups: impl Iterator<Item = &'a str>) -> bool {
    let is_digits = |group: &str| group.bytes().all(|byte| byte.is_ascii_digit());
    let first = groups.next().unwrap_or_default();
    let is_valid_first =
        (1..=3).contains(&first.len()) && !first.starts_with('0') && is_digits(first);
    groups.all(|group| is_valid_first && group.len() == 3 && is_digits(group))
}
