//! What every command shares: reading the input, logging, the summary and the report.

use std::fmt::Display;
use std::io::Write;
use std::path::Path;

use nmf_io::output::SUMMARY_FILE;
use nmf_io::{Axis, Element, LabelledMatrix, Order};
use nmfkit::nalgebra::{DMatrix, Scalar};
use nmfkit::{Real, Stop, with_threads};
use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::arguments::{CommonArgs, MatrixFormat};
use crate::error::{CliError, Result};
use crate::interrupt;
use crate::output::Output;
use crate::progress::ProgressDisplay;
use crate::report::Report;
use crate::streaming::MemoryPlan;

/// A working precision that files can also store.
pub(crate) trait Float: Real + Element {}

impl<T: Real + Element> Float for T {}

pub(crate) struct Job<'a> {
    name: &'static str,
    common: &'a CommonArgs,
    pub(crate) input_path: &'a Path,
    /// `None` for a job that never streams its input.
    pub(crate) memory: Option<MemoryPlan>,
    pub(crate) output: Output,
    pub(crate) report: Report,
    summary: Map<String, Value>,
    /// How the inputs were read.
    input_notes: Vec<String>,
    notes: Vec<String>,
    format: Option<MatrixFormat>,
    /// The feature labels of the main input in file order, before any alignment to a model.
    pub(crate) input_feature_labels: Option<Vec<String>>,
}

impl<'a> Job<'a> {
    /// Runs `command` on `input`, with the output directory reserved, and publishes what it wrote.
    /// `command` returns the result in a sentence.
    pub(crate) fn run(
        name: &'static str,
        input: &'a Path,
        common: &'a CommonArgs,
        command: impl FnOnce(&mut Self) -> Result<String> + Send,
    ) -> Result<()> {
        Self::run_with_force(name, input, common, common.runtime.force, command)
    }

    /// As [`run`](Self::run), with `force` in place of the flag.
    pub(crate) fn run_with_force(
        name: &'static str,
        input: &'a Path,
        common: &'a CommonArgs,
        force: bool,
        command: impl FnOnce(&mut Self) -> Result<String> + Send,
    ) -> Result<()> {
        interrupt::install_handler().map_err(|cause| CliError::Data(cause.to_string()))?;
        let common_keys =
            ["rank", "relative_error", "iterations", "stop"].map(|key| (key.into(), Value::Null));
        let mut job = Self {
            name,
            common,
            input_path: input,
            memory: None,
            output: Output::reserve(&common.output_directory, force)?,
            report: Report::new(format!("nmf {name}: {}", input.display())),
            summary: common_keys.into_iter().collect(),
            input_notes: Vec::new(),
            notes: Vec::new(),
            format: common.runtime.format,
            input_feature_labels: None,
        };
        job.record("input", input.to_string_lossy());
        let threads = common.runtime.threads.map(usize::from);
        let result =
            with_threads(threads, || command(&mut job))?.map_err(|error| match &job.memory {
                Some(plan) => plan.explain_error(error, input).with_path(input),
                None => error.with_path(input),
            })?;
        job.finish(&result)
    }

    pub(crate) fn seed(&self) -> u64 {
        self.common.runtime.seed
    }

    pub(crate) fn create_progress_bar(&self, first_stage: &'static str) -> ProgressDisplay {
        ProgressDisplay::new(first_stage, self.common.runtime.quiet)
    }

    pub(crate) fn print_status(&self, line: impl Display) {
        if !self.common.runtime.quiet {
            print_line(line);
        }
    }

    /// Reads the main input as the flags say. Its labels determine the format of the results.
    pub(crate) fn read(&mut self, path: &Path) -> Result<LabelledMatrix> {
        self.read_oriented(path, |_| false)
    }

    /// As [`read`](Self::read), and transposes the matrix if `has_features_in_rows` says so.
    pub(crate) fn read_oriented(
        &mut self,
        path: &Path,
        has_features_in_rows: impl Fn(&LabelledMatrix) -> bool,
    ) -> Result<LabelledMatrix> {
        let matrix = self.read_matrix(path)?;
        let matrix = if has_features_in_rows(&matrix) { matrix.transposed() } else { matrix };
        Ok(self.register_input(path, matrix))
    }

    /// As [`read`](Self::read), for a solver that can stop early. From here on, Ctrl-C asks it to.
    pub(crate) fn read_for_solver(&mut self, path: &Path) -> Result<LabelledMatrix> {
        let matrix = self.read_matrix(path)?;
        interrupt::enable_graceful_shutdown();
        Ok(self.register_input(path, matrix))
    }

    /// As [`read_for_solver`](Self::read_for_solver), but a table's column of prose is documents.
    pub(crate) fn read_documents(&mut self, path: &Path) -> Result<LabelledMatrix> {
        let bar = self.create_progress_bar("Reading");
        let matrix = self.common.input_args.read_documents(path)?;
        drop(bar);
        interrupt::enable_graceful_shutdown();
        Ok(self.register_input(path, matrix))
    }

    /// Prevents streaming, which `obstacle` cannot take. It must precede the read.
    pub(crate) fn require_in_memory(&mut self, obstacle: &'static str) {
        self.memory.iter_mut().for_each(|plan| plan.obstacle = Some(obstacle));
    }

    pub(crate) fn get_read_options(&self) -> Result<nmf_io::ReadOptions> {
        self.common.input_args.to_read_options()
    }

    fn read_matrix(&mut self, path: &Path) -> Result<LabelledMatrix> {
        let _bar = self.create_progress_bar("Reading");
        let matrix = self.common.input_args.read_or_defer(path, self.memory.as_ref())?;
        self.memory.iter_mut().try_for_each(|plan| plan.register_input(&matrix))?;
        Ok(matrix)
    }

    fn register_input(&mut self, path: &Path, matrix: LabelledMatrix) -> LabelledMatrix {
        self.log_input(path, &matrix, &matrix.account);
        let [samples, features] = matrix.shape();
        self.record("samples", samples);
        self.record("features", features);
        self.input_feature_labels.clone_from(&matrix.features.labels);
        // A cube has band names, but too many pixels for CSV output.
        let is_labeled_table = matrix.features.labels.is_some() && matrix.samples.grid.is_none();
        if matrix.samples.labels.is_some() || is_labeled_table {
            self.format.get_or_insert(MatrixFormat::Csv);
        }
        matrix
    }

    /// Logs how a file was read, and protects it from being overwritten.
    pub(crate) fn log_input(
        &mut self,
        path: &Path,
        contents: impl Display,
        account: &nmf_io::Account,
    ) {
        let format_note = |note: &nmf_io::Note| note.format_with(crate::arguments::name_flag);
        let account: &[String] = &account.notes.iter().map(format_note).collect::<Vec<_>>();
        self.output.register_protected_input(path);
        self.print_status(format_args!("{}: {contents}", path.display()));
        account.iter().for_each(|note| self.print_status(format_args!("  {note}")));
        self.report.add_input(&format!("{}: {contents}", path.display()), account);
        self.input_notes.extend_from_slice(account);
    }

    /// Records the user's names for the components. Results are then CSV, which keeps the names,
    /// unless the samples are pixels.
    pub(crate) fn adopt_component_names(
        &mut self,
        input: &LabelledMatrix,
        names: Vec<String>,
    ) -> Axis {
        if input.samples.grid.is_none() {
            self.format.get_or_insert(MatrixFormat::Csv);
        }
        self.record("component_names", &names);
        create_axis(names)
    }

    /// Sets one key of summary.json.
    pub(crate) fn record(&mut self, key: &str, value: impl Serialize) {
        self.summary.insert(key.to_owned(), json!(value));
    }

    /// Copies each serialized field of the struct `result` to summary.json, where a later
    /// [`record`](Self::record) replaces it. Notes go through [`add_notes`](Self::add_notes).
    pub(crate) fn record_fields(&mut self, result: &impl Serialize) {
        if let Value::Object(fields) = json!(result) {
            self.summary.extend(fields);
        }
    }

    pub(crate) fn add_notes(&mut self, notes: impl IntoIterator<Item = impl Display>) {
        self.notes.extend(notes.into_iter().map(|note| note.to_string()));
    }

    pub(crate) fn writes_csv(&self) -> bool {
        self.format == Some(MatrixFormat::Csv)
    }

    /// Writes the transpose of `matrix` as `name.csv` or `name.npy`.
    pub(crate) fn write_matrix<E: Element + Scalar>(
        &self,
        name: &str,
        rows: &Axis,
        columns: &Axis,
        matrix: &DMatrix<E>,
    ) -> Result<()> {
        let (shape, values) = ([matrix.ncols(), matrix.nrows()], matrix.as_slice());
        match self.format.unwrap_or(MatrixFormat::Npy) {
            MatrixFormat::Csv => self.write_table(name, rows, columns, shape[1], values),
            MatrixFormat::Npy => self.output.write(&format!("{name}.npy"), |path| {
                nmf_io::npy::write(path, &shape, Order::RowMajor, values)
            }),
        }
    }

    /// Writes `values`, in row-major order, as `name.csv`.
    pub(crate) fn write_table<E: Element>(
        &self,
        name: &str,
        rows: &Axis,
        columns: &Axis,
        width: usize,
        values: &[E],
    ) -> Result<()> {
        let names: Vec<_> = (0..width).map(|column| get_label(columns, column)).collect();
        self.output.write(&format!("{name}.csv"), |path| {
            nmf_io::table::write(path, rows.labels.as_deref(), &names, values)
        })
    }

    fn finish(mut self, result: &str) -> Result<()> {
        let command = format_command_line();
        self.output
            .write_bytes("report.html", self.report.to_html(result, &self.notes, &command))?;
        let files = self.output.list_files();
        self.record("job", self.name);
        self.record("command", command);
        self.record("version", env!("CARGO_PKG_VERSION"));
        self.record("seed", self.seed());
        self.record("notes", [&self.input_notes[..], &self.notes].concat());
        self.record("files", files.iter().map(|file| file.to_string_lossy()).collect::<Vec<_>>());
        let is_interrupted = self.summary["stop"] == json!(Stop::Interrupted);
        self.output.write_bytes(SUMMARY_FILE, format!("{:#}\n", Value::Object(self.summary)))?;

        let mut names: Vec<_> =
            files.iter().filter_map(|file| Some(file.iter().next()?.to_string_lossy())).collect();
        names.dedup();
        let directory = self.output.commit(self.name, is_interrupted)?;
        let message =
            format!("Wrote {} and {SUMMARY_FILE} to {}", names.join(", "), directory.display());
        if !self.common.runtime.quiet {
            print_line(result);
            self.notes.iter().for_each(|note| print_line(format_args!("Note: {note}")));
            print_line(message);
        } else if directory != self.output.target() {
            // Even under --quiet, since the result is not where -o says.
            writeln!(std::io::stderr(), "{message}").ok();
        }
        Ok(())
    }
}

/// The label at `position`, or else that index.
pub(crate) fn get_label(axis: &Axis, position: usize) -> String {
    axis.labels.as_ref().map_or_else(|| position.to_string(), |labels| labels[position].clone())
}

pub(crate) fn create_axis(names: impl IntoIterator<Item = impl ToString>) -> Axis {
    let labels = Some(names.into_iter().map(|name| name.to_string()).collect());
    Axis { labels, ..Axis::default() }
}

/// An axis labeled `noun_1`, `noun_2` and so on.
pub(crate) fn create_numbered_axis(noun: &str, count: usize) -> Axis {
    create_axis((1..=count).map(|number| format!("{noun}_{number}")))
}

/// Labels come from files, so their control characters must not reach the terminal. A closed pipe
/// must not abort the job.
pub(crate) fn print_line(line: impl Display) {
    writeln!(std::io::stdout(), "{}", line.to_string().replace(char::is_control, " ")).ok();
}

/// The command quoted for a shell.
fn format_command_line() -> String {
    let quote = |argument: std::ffi::OsString| {
        let text = argument.to_string_lossy();
        match !text.is_empty()
            && text.chars().all(|c| c.is_alphanumeric() || "-_./=:,%".contains(c))
        {
            true => text.into_owned(),
            false => format!("'{}'", text.replace('\'', r"'\''")),
        }
    };
    let arguments: Vec<_> = std::env::args_os().skip(1).map(quote).collect();
    format!("nmf {}", arguments.join(" "))
}
