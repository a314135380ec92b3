//! The decisions that a reader made, so that no data is dropped or reinterpreted silently.

use std::fmt;

use crate::options::{Decimal, Hint, format_hint};

const MAX_LISTED_ITEMS: usize = 8;

/// One decision of a reader. It prints as a sentence. Line numbers start at 1.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message explains its fields")]
pub enum Note {
    Transposed,
    Skipped { reason: SkipReason, items: ItemList },
    Variable { name: String },
    LabelsFromVariable { axis: &'static str, name: String },
    GridFromVariables { axis: &'static str, height: usize, width: usize },
    Cube { height: usize, width: usize, band_count: usize },
    CellsAsRows { name: String },
    Centered { name: String, alternatives: Vec<String> },
    NonGeneFeatures { count: usize },
    EnviCube { height: usize, width: usize, band_count: usize, interleave: String },
    EnviLibrary { spectrum_count: usize, band_count: usize },
    BadBands { count: usize },
    NoDataValue { value: String },
    Scaled { keys: Vec<&'static str> },
    MissingBands { count: usize },
    MaskedPixels,
    StoredLevels { interpretation: &'static str },
    Oriented,
    AlphaSkipped,
    BandsAsImages { band_count: usize },
    BandsFirst,
    UnreadableLabels { path: String, cause: String },
    Sheet { name: String, alternatives: Vec<String> },
    Spectra { count: usize },
    TextColumn { column: String },
    TrailingBytes { count: usize },
    Images { count: usize, height: usize, width: usize, bit_depth: u32, is_color: bool },
    Documents { unit: &'static str, stop_word_count: usize },
    Dialect { delimiter: u8, decimal: Option<Decimal> },
    Header { line: usize, is_numeric: bool },
    NoHeader { first_line: usize },
    HeaderLevels { lines: ItemList },
    RowLabels { columns: ItemList, is_numeric: bool },
    NoRowLabels { first_column: String },
    MissingCells { count: usize },
    Encoding { name: &'static str, has_errors: bool },
    TotalMismatch,
    Custom(String),
}

/// Why lines, columns or files are not part of the matrix.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant prints its meaning")]
pub enum SkipReason {
    #[strum(to_string = "comments")]
    Comment,
    #[strum(to_string = "titles, units or totals")]
    Annotation,
    #[strum(to_string = "text columns")]
    TextColumn,
    #[strum(to_string = "columns of identifiers or coordinates")]
    IdentifierColumn,
    #[strum(to_string = "the dropped columns")]
    DroppedColumn,
    #[strum(to_string = "rows of empty cells")]
    EmptyRow,
    #[strum(to_string = "reduced-size pages")]
    Thumbnail,
    #[strum(to_string = "empty columns")]
    EmptyColumn,
    #[strum(to_string = "files of other types")]
    FileType,
    #[strum(to_string = "the output of nmf")]
    Output,
}

/// The first few items of a list, and its length.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ItemList {
    /// The descriptions of at most eight items.
    pub first_items: Vec<String>,
    /// The number of items.
    pub count: usize,
}

impl ItemList {
    pub(crate) fn new<T>(items: &[T], describe: impl Fn(&T) -> String) -> Self {
        let first_items = items.iter().take(MAX_LISTED_ITEMS).map(describe).collect();
        Self { first_items, count: items.len() }
    }
}

impl fmt::Display for ItemList {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.first_items.join(", "))?;
        match self.count.saturating_sub(self.first_items.len()) {
            0 => Ok(()),
            omitted_count => write!(f, " and {omitted_count} more"),
        }
    }
}

impl Note {
    /// `None` if no items were skipped.
    pub(crate) fn from_skipped(reason: SkipReason, items: ItemList) -> Option<Self> {
        (items.count > 0).then_some(Self::Skipped { reason, items })
    }

    /// The option that changes the decision, if the file leaves it uncertain.
    pub fn hint(&self) -> Option<Hint> {
        Some(match self {
            Self::Centered { alternatives, .. } if !alternatives.is_empty() => Hint::Variable,
            Self::Sheet { alternatives, .. } if !alternatives.is_empty() => Hint::Variable,
            Self::Skipped { reason: SkipReason::IdentifierColumn, .. } => Hint::FirstDataColumn,
            Self::TextColumn { .. } => Hint::TextColumn,
            Self::Encoding { .. } => Hint::Encoding,
            Self::Dialect { decimal: Some(Decimal::Comma), .. }
            | Self::Dialect { decimal: None, delimiter: b';' } => Hint::Decimal,
            Self::Header { is_numeric: true, .. } => Hint::Header(false),
            Self::NoHeader { .. } => Hint::Header(true),
            Self::RowLabels { is_numeric: true, .. } => Hint::RowLabels(false),
            Self::NoRowLabels { .. } => Hint::RowLabels(true),
            _ => return None,
        })
    }

    /// The sentence, with `name_option` naming the option in [`hint`](Self::hint).
    pub fn format_with(&self, name_option: impl Fn(Hint) -> String) -> String {
        let sentence = self.describe();
        format!("{}{}.", sentence.trim_end_matches('.'), format_hint(self.hint(), name_option))
    }

    fn describe(&self) -> String {
        match self {
            Self::Transposed => "Transposed: the file's columns are the samples".into(),
            Self::Skipped { reason, items } => format!("Skipped {reason}: {items}"),
            Self::Variable { name } => format!("Read the variable {name}"),
            Self::LabelsFromVariable { axis, name } => format!("The {axis} are named by {name}"),
            Self::GridFromVariables { axis, height, width } => {
                format!("The {axis} are {height} × {width} pixels, by nRow and nCol")
            }
            Self::Cube { height, width, band_count } => {
                format!("Read as a cube of {height} × {width} pixels and {band_count} bands")
            }
            Self::CellsAsRows { name } => format!("Read {name}, with a row for each cell"),
            Self::Centered { name, alternatives } => format!(
                "{name} is centered, but NMF needs unscaled counts. Other matrices in the file: {}",
                if alternatives.is_empty() { "none".into() } else { alternatives.join(", ") }
            ),
            Self::NonGeneFeatures { count } => {
                format!("Skipped {count} features whose type is not Gene Expression")
            }
            Self::EnviCube { height, width, band_count, interleave } => format!(
                "Read an ENVI cube of {height} lines, {width} samples and {band_count} bands \
                 ({interleave})"
            ),
            Self::EnviLibrary { spectrum_count, band_count } => {
                format!("Read an ENVI library of {spectrum_count} spectra and {band_count} bands")
            }
            Self::BadBands { count } => format!("Skipped {count} bands that bbl marks as bad"),
            Self::NoDataValue { value } => format!("A stored value of {value} is read as missing"),
            Self::Scaled { keys } => format!("Applied the {}", keys.join(" and the ")),
            Self::MissingBands { count } => {
                format!("{count} bands are marked as bad, and are missing")
            }
            Self::MaskedPixels => "Pixels outside the file's mask are missing".into(),
            Self::StoredLevels { interpretation } => {
                format!("Read the stored values, without applying the {interpretation}")
            }
            Self::Oriented => "Rotated or mirrored by the EXIF orientation".into(),
            Self::AlphaSkipped => "The alpha channel is not part of the data".into(),
            Self::BandsAsImages { band_count } => {
                format!("Each of a page's {band_count} bands is an image")
            }
            Self::BandsFirst => "The first axis is the bands".into(),
            Self::UnreadableLabels { path, cause } => {
                format!("The names in {path} cannot be read, so that axis has no labels: {cause}")
            }
            Self::Sheet { name, alternatives } => match alternatives.join(", ") {
                others if others.is_empty() => format!("Read the sheet {name}"),
                others => format!("Read the sheet {name}. Other sheets: {others}"),
            },
            Self::Spectra { count } => {
                format!("Read {count} files as spectra, each with the axis in its first column")
            }
            Self::TextColumn { column } => format!("The documents are {column}"),
            Self::TrailingBytes { count } => {
                format!("The data file has {count} extra bytes; check the header's sizes and type")
            }
            Self::Images { count, height, width, bit_depth, is_color } => {
                let color = if *is_color { "color" } else { "grayscale" };
                let noun = if *count == 1 { "image" } else { "images" };
                format!(
                    "Read {count} {bit_depth}-bit {color} {noun}, {width} wide and {height} high"
                )
            }
            Self::Documents { unit, stop_word_count } => format!(
                "Read each {unit} as a document. Counted words in lower case, without numbers, single \
                 letters and {stop_word_count} stop words"
            ),
            Self::Dialect { delimiter, decimal } => {
                let mut sentence = match delimiter {
                    b'\t' => "tabs".into(),
                    b';' => "semicolons".into(),
                    b',' => "commas".into(),
                    b' ' => "spaces".into(),
                    &other => format!("{:?}", char::from(other)),
                };
                if self.hint().is_some() {
                    sentence += &format!(", with decimal {}s", decimal.unwrap_or(Decimal::Point));
                }
                format!("Read a table separated by {sentence}")
            }
            Self::Header { line, .. } => format!("Line {line} is a header"),
            Self::NoHeader { first_line } => format!("Line {first_line} is data"),
            Self::HeaderLevels { lines } => {
                format!("Joined to the header, whose names repeat: {lines}")
            }
            Self::RowLabels { columns, .. } => {
                format!(
                    "The row labels {} {columns}",
                    if columns.count > 1 { "join" } else { "are" }
                )
            }
            Self::NoRowLabels { first_column } => format!("No row labels: {first_column} is data"),
            Self::MissingCells { count: 1 } => "1 cell is empty or NA, and is missing".into(),
            Self::MissingCells { count } => {
                format!("{count} cells are empty or NA, and are missing")
            }
            Self::Encoding { name, has_errors: false } => format!("Decoded the text as {name}"),
            Self::Encoding { name, .. } => format!("Replaced bytes that are not valid {name}"),
            Self::TotalMismatch => "The last row is labeled as a total but is not the sum of the \
                                    others, so it is data"
                .into(),
            Self::Custom(sentence) => sentence.clone(),
        }
    }
}

impl fmt::Display for Note {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.format_with(|hint| hint.to_string()))
    }
}

/// How a file was read.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Account {
    /// The reader's decisions, in order. A caller may append a [`Note::Custom`].
    pub notes: Vec<Note>,
}

impl Account {
    /// Appends each of `notes` that is not already present.
    pub(crate) fn add_distinct(&mut self, notes: impl IntoIterator<Item = Note>) {
        for note in notes {
            if !self.notes.contains(&note) {
                self.notes.push(note);
            }
        }
    }

    /// The sentences of the notes, joined by `separator`.
    pub fn join(&self, separator: &str) -> String {
        self.notes.iter().map(Note::to_string).collect::<Vec<_>>().join(separator)
    }
}
