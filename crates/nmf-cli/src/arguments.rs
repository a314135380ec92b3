//! The flags that every command shares.

use std::num::NonZeroUsize;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use clap::builder::{PossibleValuesParser, RangedU64ValueParser, TypedValueParser};
use clap::{Args, ValueEnum};
use nmf_io::{Decimal, Encoding, Grid, Hint, LabelledMatrix, Order, ReadOptions};

use crate::error::{CliError, Result};
use crate::streaming::MemoryPlan;

/// What a command that writes a directory takes, besides its own flags.
#[derive(Args)]
pub(crate) struct CommonArgs {
    /// The directory for the results
    #[arg(short, long = "output", value_name = "DIR", display_order = 1, help_heading = None)]
    pub(crate) output_directory: PathBuf,
    #[command(flatten)]
    pub(crate) input_args: InputArgs,
    #[command(flatten)]
    pub(crate) runtime: RuntimeArgs,
}

#[derive(Args)]
#[command(next_help_heading = "Running")]
pub(crate) struct RuntimeArgs {
    /// The seed of every random choice
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub(crate) seed: u64,
    /// Threads to use; the results do not depend on it [default: all cores]
    #[arg(long, value_name = "N")]
    pub(crate) threads: Option<NonZeroUsize>,
    /// How to write matrices [default: csv for labeled input, otherwise npy]
    #[arg(long)]
    pub(crate) format: Option<MatrixFormat>,
    /// Write into a directory that is not empty, replacing files of the same name
    #[arg(long)]
    pub(crate) force: bool,
    /// Print nothing but errors
    #[arg(short, long)]
    pub(crate) quiet: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum MatrixFormat {
    Npy,
    Csv,
}

#[derive(Args)]
#[command(next_help_heading = "Reading the input")]
pub(crate) struct InputArgs {
    /// The variable, HDF5 data set, layer, 10x sample or sheet to read
    #[arg(long, value_name = "NAME")]
    var: Option<String>,
    /// Take the file's columns as the samples
    #[arg(long)]
    pub(crate) transpose: bool,
    /// The size of the image whose pixels are the samples, or else the features
    #[arg(long, value_name = "HEIGHTxWIDTH", value_parser = parse_image_size)]
    shape: Option<(usize, usize)>,
    /// The input's format, if it is not detected
    #[arg(long, value_name = "FORMAT", value_parser = PossibleValuesParser::new(nmf_io::format_names()))]
    input_format: Option<String>,
    /// A table's first row names the columns
    #[arg(long, overrides_with = "no_header")]
    header: bool,
    /// A table's first row is data
    #[arg(long)]
    no_header: bool,
    /// A table's first column names the rows
    #[arg(long, overrides_with = "no_row_labels")]
    row_labels: bool,
    /// A table's first column is data
    #[arg(long)]
    no_row_labels: bool,
    /// A table's delimiter: one character, "tab" or "space"
    #[arg(long, value_name = "CHAR", value_parser = parse_delimiter)]
    delimiter: Option<u8>,
    /// A table's decimal mark
    #[arg(long, value_name = "MARK", value_parser = ["point", "comma"])]
    decimal: Option<String>,
    /// Lines to skip at the top of a table
    #[arg(long, value_name = "N", default_value_t = 0, hide_default_value = true)]
    skip_lines: usize,
    /// The name or number of a table's first column of data; earlier ones annotate the rows
    #[arg(long, value_name = "NAME")]
    first_data_column: Option<String>,
    /// The names or numbers of table columns to skip
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    drop_columns: Vec<String>,
    /// The name or number of a table's column of documents [default for topics: the one with prose]
    #[arg(long, value_name = "NAME")]
    text_column: Option<String>,
    /// The encoding of text, such as utf-8, cp1252 or shift_jis [default: detected]
    #[arg(long, value_name = "NAME")]
    encoding: Option<Encoding>,
    /// A file of words to exclude from documents, in place of the English list
    #[arg(long, value_name = "FILE")]
    stop_words: Option<PathBuf>,
}

impl InputArgs {
    pub(crate) fn to_read_options(&self) -> Result<ReadOptions> {
        let to_override = |yes: bool, no: bool| (yes || no).then_some(yes);
        let parse_decimal =
            |name: &str| if name == "comma" { Decimal::Comma } else { Decimal::Point };
        let mut options = ReadOptions {
            format: self.input_format.clone(),
            variable: self.var.clone(),
            transpose: self.transpose,
            header: to_override(self.header, self.no_header),
            row_labels: to_override(self.row_labels, self.no_row_labels),
            delimiter: self.delimiter,
            decimal: self.decimal.as_deref().map(parse_decimal),
            skip_lines: self.skip_lines,
            first_data_column: self.first_data_column.clone(),
            drop_columns: self.drop_columns.clone(),
            text_column: self.text_column.clone(),
            encoding: self.encoding,
            ..ReadOptions::default()
        };
        if let Some(path) = &self.stop_words {
            let list = nmf_io::read_text(path, &options)?;
            options.stop_words = Some(list.split(',').map(str::to_owned).collect());
        }
        Ok(options)
    }

    pub(crate) fn read(&self, path: &Path) -> Result<LabelledMatrix> {
        self.read_or_defer(path, None)
    }

    /// As [`read`](Self::read), but leaves the numbers in the file if `plan` would stream them.
    pub(crate) fn read_or_defer(
        &self,
        path: &Path,
        plan: Option<&MemoryPlan>,
    ) -> Result<LabelledMatrix> {
        self.read_with(path, &self.to_read_options()?, plan)
    }

    /// As [`read`](Self::read), except that a table's column of prose is read as documents.
    pub(crate) fn read_documents(&self, path: &Path) -> Result<LabelledMatrix> {
        self.read_with(
            path,
            &ReadOptions { detect_text_column: true, ..self.to_read_options()? },
            None,
        )
    }

    fn read_with(
        &self,
        path: &Path,
        options: &ReadOptions,
        plan: Option<&MemoryPlan>,
    ) -> Result<LabelledMatrix> {
        let mut matrix = match plan {
            Some(plan) => {
                nmf_io::read_or_defer(path, options, |extent| plan.should_stream(extent))?
            }
            None => nmf_io::read(path, options)?,
        };
        let Some((height, width)) = self.shape else {
            return Ok(matrix);
        };
        let is_matlab = nmf_io::detect_format_name(path, options)? == "mat";
        let order = if is_matlab { Order::ColumnMajor } else { Order::RowMajor };
        let [samples, features] = matrix.shape();
        let axis = match height.saturating_mul(width) {
            pixels if pixels == samples => &mut matrix.samples,
            pixels if pixels == features => &mut matrix.features,
            pixels => {
                let cause = format!("--shape has {pixels} pixels, but there are {matrix}");
                return Err(CliError::from_path(path, cause));
            }
        };
        axis.grid = Some(Grid { height, width, channels: 1, order });
        Ok(matrix)
    }
}

fn parse_image_size(text: &str) -> Result<(usize, usize), &'static str> {
    let sides = text.split_once(['x', 'X', '×', ',']);
    let size = sides.and_then(|(height, width)| Some((height.parse().ok()?, width.parse().ok()?)));
    size.ok_or("expected a height and a width, such as 95x95")
}

fn parse_delimiter(text: &str) -> Result<u8, &'static str> {
    match text.as_bytes() {
        b"tab" | b"\\t" => Ok(b'\t'),
        b"space" => Ok(b' '),
        &[byte] => Ok(byte),
        _ => Err("expected one ASCII character, \"tab\" or \"space\""),
    }
}

/// Far beyond any rank in use, and small enough that a name for each component costs nothing.
const MAX_RANK: usize = 100_000;

pub(crate) fn create_rank_parser() -> RangedU64ValueParser<usize> {
    (1..=MAX_RANK as u64).into()
}

/// A number, or a range such as `1..20` or `1-20` that includes both ends.
pub(crate) fn parse_range(text: &str) -> Result<RangeInclusive<usize>, String> {
    let (first, last) = text.split_once("..").or(text.split_once('-')).unwrap_or((text, text));
    match (first.parse(), last.trim_start_matches('=').parse()) {
        (Ok(first @ 1..), Ok(last @ ..=MAX_RANK)) if first <= last => Ok(first..=last),
        _ => Err(format!("expected an ascending range between 1 and {MAX_RANK}, such as 1..20")),
    }
}

/// A finite number that is not negative.
pub(crate) fn parse_non_negative(text: &str) -> Result<f64, &'static str> {
    let number = text.parse().ok().filter(|number: &f64| number.is_finite() && *number >= 0.0);
    number.ok_or("expected a number that is not negative")
}

/// A number from 0 to 1, or a percentage.
pub(crate) fn parse_fraction(text: &str) -> Result<f64, &'static str> {
    let number = match text.strip_suffix('%') {
        Some(percent) => parse_non_negative(percent).map(|percent| percent / 100.0),
        None => parse_non_negative(text),
    };
    number.ok().filter(|&number| number <= 1.0).ok_or("expected a fraction, such as 0.25 or 25%")
}

/// One of a library's options, by name, so that a new one needs no change here.
pub(crate) fn create_enum_parser<T: Copy + Send + Sync>(
    all: &'static [T],
    name: fn(T) -> &'static str,
) -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(all.iter().map(|&option| name(option))).try_map(move |text| {
        all.iter().copied().find(|&option| name(option) == text).ok_or("not one of the choices")
    })
}

/// The flag that sets the read option of `hint`.
pub(crate) fn name_flag(hint: Hint) -> String {
    let flag = match hint {
        Hint::Format => "--input-format",
        Hint::Variable => "--var",
        Hint::Header(true) => "--header",
        Hint::Header(false) => "--no-header",
        Hint::RowLabels(true) => "--row-labels",
        Hint::RowLabels(false) => "--no-row-labels",
        Hint::Delimiter => "--delimiter",
        Hint::Decimal => "--decimal",
        Hint::AmbiguousHeader => "--header or --no-header",
        Hint::FirstDataColumn => "--first-data-column",
        Hint::DropColumns => "--drop-columns",
        Hint::TextColumn => "--text-column",
        Hint::Encoding => "--encoding",
    };
    flag.to_owned()
}
