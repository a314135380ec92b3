//! The flags that weight the entries, for `fit`, `rank`, `consensus` and `transform`.

use std::path::PathBuf;

use clap::Args;
use nmf_io::LabelledMatrix;
use nmfkit::{Absent, Data, Real};

use crate::arguments::create_enum_parser;
use crate::error::{CliError, Result};
use crate::job::Job;
use crate::labels::{align_features, align_samples};
use crate::streaming::load_data;

#[derive(Args)]
#[command(next_help_heading = "The entries")]
pub(crate) struct WeightArgs {
    /// A weight for each entry, laid out like the input or labeled with its names
    #[arg(long, value_name = "FILE")]
    weights: Option<PathBuf>,
    /// The variable to take from the file of weights
    #[arg(long, value_name = "NAME", requires = "weights")]
    weights_var: Option<String>,
    /// The meaning of an entry that a sparse file does not store [default: as in the model, or zero]
    #[arg(long, value_parser = create_enum_parser(&[Absent::Zero, Absent::Unknown], get_absent_name))]
    absent: Option<Absent>,
}

fn get_absent_name(absent: Absent) -> &'static str {
    if absent == Absent::Zero { "zero" } else { "unknown" }
}

impl WeightArgs {
    /// Fails if any of the flags was given, since `subject` would ignore it.
    pub(crate) fn require_unset(&self, subject: &str) -> Result<()> {
        match self.weights.is_some() || self.absent.is_some() {
            true => {
                Err(CliError::Usage(format!("--weights and --absent do not apply to {subject}")))
            }
            false => Ok(()),
        }
    }

    /// Prevents streaming if there are weights. It must precede the read of the input.
    pub(crate) fn constrain_streaming(&self, job: &mut Job) {
        if self.weights.is_some() {
            job.require_in_memory("--weights");
        }
    }

    /// The weights, in the order of `input`'s samples and features.
    pub(crate) fn read(
        &self,
        job: &mut Job,
        input: &LabelledMatrix,
    ) -> Result<Option<LabelledMatrix>> {
        let Some(path) = &self.weights else {
            return Ok(None);
        };
        let options = nmf_io::ReadOptions {
            variable: self.weights_var.clone(),
            format: None,
            ..job.get_read_options()?
        };
        let mut weights = nmf_io::read(path, &options)?;
        // Weights without labels are laid out like the input file, which may have been
        // reordered to match a model.
        let file_labels = job.input_feature_labels.as_deref();
        if let Some(labels) = file_labels.filter(|labels| labels.len() == weights.shape()[1]) {
            weights.features.labels.get_or_insert_with(|| labels.to_vec());
            weights = align_features(weights, file_labels, path)?;
        }
        let weights = align_features(weights, input.features.labels.as_deref(), path)?;
        let weights = align_samples(weights, input.samples.labels.as_deref(), path)?;
        job.log_input(path, &weights, &weights.account);
        Ok(Some(weights))
    }

    pub(crate) fn apply<'a, T: Real>(
        &self,
        job: &mut Job,
        input: &'a LabelledMatrix,
        weights: Option<&'a LabelledMatrix>,
    ) -> Result<Data<'a, T>> {
        let data = self.absent.into_iter().fold(load_data(job, input)?, Data::with_absent);
        let Some((weights, path)) = weights.zip(self.weights.as_ref()) else {
            return Ok(data);
        };
        weights
            .data::<f64>()
            .and_then(|weights| data.with_weights(weights))
            .map_err(|cause| CliError::from_path(path, cause))
    }
}
