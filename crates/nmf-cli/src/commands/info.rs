//! `nmf info`: what a file holds, and how it would be read.

use std::path::PathBuf;

use clap::Args;
use nmf_io::{ErrorKind, LabelledMatrix};
use nmfkit::SavedModel;
use serde_json::{Value, json};

use crate::arguments::{InputArgs, name_flag};

use crate::error::{CliError, Result};
use crate::job::print_line;
use crate::model::{describe_model, describe_saved_model, load_saved_model};
use crate::report::{format_number, format_percent};

const MAX_LISTED_LABELS: usize = 6;

#[derive(Args)]
#[command(after_help = "Example:\n  nmf info counts.h5ad --var raw")]
pub(crate) struct Info {
    /// Any file or directory that the other commands read, or a saved model
    input: PathBuf,
    /// Print nothing but errors
    #[arg(short, long)]
    quiet: bool,
    #[command(flatten)]
    input_args: InputArgs,
}

impl Info {
    pub(crate) fn run(&self) -> Result<()> {
        let mut lines = Vec::new();
        let outcome = self.describe_input(&mut lines);
        lines.iter().filter(|_| !self.quiet).for_each(print_line);
        outcome.map_err(|error| error.with_path(&self.input))
    }

    fn describe_input(&self, lines: &mut Vec<String>) -> Result<()> {
        if self.input.extension().is_some_and(|extension| extension == "nmf") {
            let model = match load_saved_model(&self.input)? {
                SavedModel::Factorization(model) => model,
                other => {
                    lines.push(format!(
                        "{}: {}",
                        self.input.display(),
                        describe_saved_model(&other)
                    ));
                    return Ok(());
                }
            };
            let fractions: Vec<_> =
                model.explained().iter().map(|&fraction| format_percent(fraction)).collect();
            lines.push(format!("{}: {}", self.input.display(), describe_model(&model)));
            lines.push(format!("The components explain {}.", fractions.join(", ")));
            lines.extend(format_labels("Components", model.component_names()));
            lines.extend(format_labels("Features", model.feature_names()));
            lines.push(match model.sample_count() {
                Some(count) => format!("Settings of its fit to {count} samples:"),
                None => "Settings, with defaults for those that format version 1 lacks:".to_owned(),
            });
            list_fields("", &json!(model.settings()), lines);
            return Ok(());
        }
        let options = self.input_args.to_read_options()?;
        let description = nmf_io::describe(&self.input, &options)?;
        lines.push(format!("{}: {}", self.input.display(), description.format));
        lines.extend(
            description.entries.iter().map(|entry| format!("  {}: {}", entry.name, entry.contents)),
        );
        match description.matrix {
            Ok(matrix) => describe_matrix(&matrix, lines),
            Err(nmf_io::Error { kind: ErrorKind::AmbiguousVariable { .. }, .. }) => {
                lines.push("Choose one with --var, since there are several matrices.".to_owned());
                Ok(())
            }
            Err(error) => Err(CliError::File(error)),
        }
    }
}

/// A line for each value within `value` that is not null, under its dotted path.
fn list_fields(path: &str, value: &Value, lines: &mut Vec<String>) {
    match value {
        Value::Null => {}
        Value::Object(fields) => fields.iter().for_each(|(name, field)| {
            list_fields(format!("{path}.{name}").trim_start_matches('.'), field, lines);
        }),
        _ => lines.push(format!("  {path}: {}", value.to_string().trim_matches('"'))),
    }
}

fn describe_matrix(matrix: &LabelledMatrix, lines: &mut Vec<String>) -> Result<()> {
    lines.push(matrix.to_string());
    lines.extend(
        matrix.account.notes.iter().map(|note| format!("  {}", note.format_with(name_flag))),
    );
    lines.extend(format_labels("Samples", matrix.samples.labels.as_deref()));
    lines.extend(format_labels("Features", matrix.features.labels.as_deref()));
    let statistics = matrix.data::<f64>()?.compute_statistics()?;
    let (positives, negatives, largest) =
        (statistics.positive_count, statistics.negative_count, format_number(statistics.max_abs));
    lines.push(format!("{positives} values are positive and {negatives} negative; the largest magnitude is {largest}."));
    if let Some(position) = statistics.first_missing {
        lines.push(format!(
            "Some are missing, such as sample {}, feature {}.",
            position.sample, position.feature
        ));
    }
    Ok(())
}

fn format_labels(title: &str, labels: Option<&[String]>) -> Option<String> {
    let labels = labels?;
    let more = if labels.len() > MAX_LISTED_LABELS { ", …" } else { "" };
    Some(format!("{title}: {}{more}", labels[..labels.len().min(MAX_LISTED_LABELS)].join(", ")))
}
