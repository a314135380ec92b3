//! Tables of results, as Markdown, CSV or a chart.

use nmf_io::figure::LineChart;

use crate::Result;

/// One entry of a [`Table`].
#[derive(Clone, Debug, PartialEq)]
pub enum Cell {
    /// Shown as it is.
    Text(String),
    /// Rounded in the report, and at full precision in the CSV file. NaN is left blank.
    Number(f64),
}

impl From<f64> for Cell {
    fn from(number: f64) -> Self {
        Self::Number(number)
    }
}

impl From<String> for Cell {
    fn from(text: String) -> Self {
        Self::Text(text)
    }
}

impl Cell {
    fn to_text(&self, format: impl Fn(f64) -> String) -> String {
        match self {
            Self::Text(text) => text.clone(),
            Self::Number(number) if number.is_nan() => String::new(),
            Self::Number(number) => format(*number),
        }
    }

    fn to_number(&self) -> f64 {
        match self {
            Self::Text(text) => text.parse().unwrap_or(f64::NAN),
            Self::Number(number) => *number,
        }
    }
}

/// Rows of results. The first column labels them.
#[derive(Clone, Debug)]
pub struct Table {
    title: String,
    columns: Vec<String>,
    rows: Vec<Vec<Cell>>,
    decimals: usize,
    scientific: bool,
}

impl Table {
    /// An empty table that shows two decimals. `columns` includes the labels' column.
    pub fn new(
        title: impl Into<String>,
        columns: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        let columns = columns.into_iter().map(Into::into).collect();
        Self { title: title.into(), columns, rows: Vec::new(), decimals: 2, scientific: false }
    }

    /// How many decimals the report shows.
    #[must_use]
    pub fn decimals(self, decimals: usize) -> Self {
        Self { decimals, ..self }
    }

    /// Shows numbers as `1.23e-4`.
    #[must_use]
    pub fn scientific(self) -> Self {
        Self { scientific: true, ..self }
    }

    /// Adds a row.
    ///
    /// # Panics
    /// If the row does not fill the columns.
    pub fn add_row(
        &mut self,
        label: impl ToString,
        cells: impl IntoIterator<Item = impl Into<Cell>>,
    ) {
        let mut row = vec![Cell::Text(label.to_string())];
        row.extend(cells.into_iter().map(Into::into));
        assert_eq!(row.len(), self.columns.len(), "a row of \"{}\"", self.title);
        self.rows.push(row);
    }

    /// A chart with a line for each column, against the rows' labels read as numbers.
    pub fn to_chart(&self, x_label: &str, y_label: &str) -> LineChart {
        let chart = LineChart::new(&self.title, x_label, y_label);
        self.columns.iter().enumerate().skip(1).fold(chart, |chart, (column, name)| {
            chart.line(
                name,
                self.rows.iter().map(|row| (row[0].to_number(), row[column].to_number())),
            )
        })
    }

    pub(crate) fn title(&self) -> &str {
        &self.title
    }

    /// Padded, so that it reads as well in a terminal.
    pub(crate) fn to_markdown(&self) -> String {
        let format_number = |number: f64| match self.scientific {
            true => format!("{number:.*e}", self.decimals),
            false => format!("{number:.*}", self.decimals),
        };
        let mut lines = vec![self.columns.clone()];
        lines.extend(
            self.rows
                .iter()
                .map(|row| row.iter().map(|cell| cell.to_text(format_number)).collect()),
        );
        let compute_width = |column: usize| {
            lines.iter().map(|line| line[column].chars().count()).fold(3, usize::max)
        };
        let widths: Vec<usize> = (0..self.columns.len()).map(compute_width).collect();
        lines.insert(1, widths.iter().map(|width| "-".repeat(width - 1) + ":").collect());
        let pad_line = |line: &Vec<String>| {
            let cells = line.iter().zip(&widths).map(|(cell, width)| format!("| {cell:>width$} "));
            cells.collect::<String>() + "|"
        };
        lines.iter().map(pad_line).collect::<Vec<_>>().join("\n")
    }

    pub(crate) fn to_csv(&self) -> Result<Vec<u8>> {
        let mut writer = csv::Writer::from_writer(Vec::new());
        writer.write_record(&self.columns)?;
        for row in &self.rows {
            writer.write_record(
                row.iter().map(|cell| cell.to_text(|number| format!("{number:?}"))),
            )?;
        }
        Ok(writer.into_inner()?)
    }
}
