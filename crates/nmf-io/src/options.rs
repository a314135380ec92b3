//! The options that override format detection, and how messages refer to them.

use std::fmt;
use std::str::FromStr;

use serde::Deserialize;

/// How to read a file. By default everything is detected, and
/// [`LabelledMatrix::account`](crate::LabelledMatrix::account) lists the decisions.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ReadOptions {
    /// One of [`format_names`](crate::format_names). It overrides the detected format.
    pub format: Option<String>,
    /// The variable, HDF5 data set, layer, 10x sample or sheet to read.
    pub variable: Option<String>,
    /// Whether the file's columns are the samples.
    pub transpose: bool,
    /// Whether a table's first row names its columns.
    pub header: Option<bool>,
    /// Whether a table's first column names its rows.
    pub row_labels: Option<bool>,
    /// The ASCII character between a table's cells. A space matches any run of spaces and tabs.
    pub delimiter: Option<u8>,
    /// A table's decimal separator.
    pub decimal: Option<Decimal>,
    /// The number of lines to skip at the start of a table.
    pub skip_lines: usize,
    /// The name or 1-based number of a table's first column of data. Earlier ones are annotations.
    pub first_data_column: Option<String>,
    /// The names or 1-based numbers of table columns to skip.
    pub drop_columns: Vec<String>,
    /// The name or 1-based number of a table's column of documents, whose words are counted.
    pub text_column: Option<String>,
    /// Whether a table's column of prose, if it has one, is taken as `text_column`.
    pub detect_text_column: bool,
    /// The encoding of text that has no byte-order mark.
    pub encoding: Option<Encoding>,
    /// Words to exclude from documents. They replace the built-in English list.
    pub stop_words: Option<Vec<String>>,
}

/// The separator between the integer and fractional parts of a number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString, Deserialize)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
#[serde(rename_all = "lowercase")]
pub enum Decimal {
    /// `1,234.5`
    Point,
    /// `1.234,5`
    Comma,
}

/// A text encoding, parsed from a label of the WHATWG Encoding Standard such as `cp1252`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct Encoding(pub(crate) &'static encoding_rs::Encoding);

impl FromStr for Encoding {
    type Err = String;

    fn from_str(label: &str) -> Result<Self, String> {
        encoding_rs::Encoding::for_label_no_replacement(label.as_bytes()).map(Self).ok_or_else(
            || {
                format!(
                    "{label:?} is not an encoding such as utf-8, utf-16le, cp1252, gbk or shift_jis"
                )
            },
        )
    }
}

impl TryFrom<String> for Encoding {
    type Error = String;

    fn try_from(label: String) -> Result<Self, String> {
        label.parse()
    }
}

/// One of several variables, layers or samples in a file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    /// The value of [`ReadOptions::variable`] that selects it.
    pub name: String,
    /// A description of its shape and type.
    pub contents: String,
}

impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.name, self.contents)
    }
}

/// The field of [`ReadOptions`] that resolves an error or reverses a decision. It prints as that
/// field; an application passes its own names to `format_with`. It is exhaustive, so that a new
/// option cannot go unnamed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[allow(missing_docs, reason = "each variant is the field that it prints")]
pub enum Hint {
    #[strum(to_string = "ReadOptions::format")]
    Format,
    #[strum(to_string = "ReadOptions::variable")]
    Variable,
    #[strum(to_string = "ReadOptions::header = Some({0})")]
    Header(bool),
    /// The option must be set, to either value.
    #[strum(to_string = "ReadOptions::header")]
    AmbiguousHeader,
    #[strum(to_string = "ReadOptions::row_labels = Some({0})")]
    RowLabels(bool),
    #[strum(to_string = "ReadOptions::delimiter")]
    Delimiter,
    #[strum(to_string = "ReadOptions::decimal")]
    Decimal,
    #[strum(to_string = "ReadOptions::first_data_column")]
    FirstDataColumn,
    #[strum(to_string = "ReadOptions::drop_columns")]
    DropColumns,
    #[strum(to_string = "ReadOptions::text_column")]
    TextColumn,
    #[strum(to_string = "ReadOptions::encoding")]
    Encoding,
}

/// The suffix of a message that has `hint`, such as ` (--header makes it a header)`.
pub(crate) fn format_hint(hint: Option<Hint>, name_option: impl Fn(Hint) -> String) -> String {
    let Some(hint) = hint else { return String::new() };
    let effect = match hint {
        Hint::Format => "sets the format",
        Hint::Variable => "selects one of several matrices",
        Hint::Header(true) => "makes the line a header",
        Hint::RowLabels(true) => "makes the column row labels",
        Hint::Header(false) | Hint::RowLabels(false) => "makes it data",
        Hint::AmbiguousHeader => "decides",
        Hint::Delimiter => "sets the delimiter",
        Hint::Decimal => "sets the decimal separator to point or comma",
        Hint::FirstDataColumn => &format!(
            "sets the column where the data start; {} skips columns",
            name_option(Hint::DropColumns)
        ),
        Hint::DropColumns => "skips columns",
        Hint::TextColumn => "selects the column of documents",
        Hint::Encoding => "sets the encoding",
    };
    format!(" ({} {effect})", name_option(hint))
}
