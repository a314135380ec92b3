//! `nmf transform`: the coefficients of new samples, under a saved model.

use std::path::PathBuf;

use clap::Args;
use nmf_io::LabelledMatrix;
use nmfkit::labels::needs_transpose;
use nmfkit::{Model, SavedModel, with_precision};

use super::{programs, topics, unmix};
use crate::arguments::CommonArgs;
use crate::error::{CliError, Result};
use crate::factors::{Factors, write_outlier_scores};
use crate::job::{Float, Job};
use crate::labels::align_features;
use crate::model::{describe_model, get_component_names, load_saved_model};
use crate::report::format_percent;
use crate::streaming::MemoryArgs;
use crate::weights::WeightArgs;

/// Matching the features to the model's by name copies the input, and sorts that copy.
const COPY_COUNT: usize = 3;

#[derive(Args)]
#[command(after_help = "Example:\n  nmf transform fit/model.nmf new.csv -o new")]
pub(crate) struct Transform {
    /// A model.nmf that another command wrote
    model: PathBuf,
    /// The new samples; labeled features are matched to the model's by name
    input: PathBuf,
    #[command(flatten)]
    weighting: WeightArgs,
    #[command(flatten)]
    common: CommonArgs,
    #[command(flatten)]
    memory: MemoryArgs,
}

impl Transform {
    pub(crate) fn run(&self) -> Result<()> {
        Job::run("transform", &self.input, &self.common, |job| {
            let saved = load_saved_model(&self.model)?;
            match &saved {
                SavedModel::Factorization(model) => {
                    self.memory.apply(job, model.rank(), COPY_COUNT)
                }
                SavedModel::Programs(model) => self.memory.apply(job, model.rank(), COPY_COUNT),
                _ => {
                    self.memory.apply(job, 0, 0);
                    job.require_in_memory("this kind of model");
                }
            }
            self.weighting.constrain_streaming(job);
            if !matches!(saved, SavedModel::Factorization(_)) {
                self.weighting.require_unset(&format!("a model of {}", saved.kind()))?;
                job.output.register_protected_input(&self.model);
            }
            match saved {
                SavedModel::Factorization(model) => self.run_factorization(job, &model),
                SavedModel::Programs(model) => programs::apply_model(job, &self.input, &model),
                SavedModel::Unmixing(model) => unmix::apply_model(job, &self.input, &model),
                SavedModel::Topics(model) => topics::apply_model(job, &self.input, &model),
                other => Err(CliError::from_path(
                    &self.model,
                    format!("cannot apply a model of {}", other.kind()),
                )),
            }
        })
    }

    fn run_factorization(&self, job: &mut Job, model: &Model) -> Result<String> {
        let input = job.read_oriented(&self.input, |matrix| {
            needs_transpose(
                model.feature_names(),
                matrix.samples.labels.as_deref(),
                matrix.features.labels.as_deref(),
            )
        })?;
        let logged_count = input.account.notes.len();
        let mut input = align_features(input, model.feature_names(), &self.input)?;
        job.add_notes(&input.account.notes[logged_count..]);
        if input.features.labels.is_none() && input.shape()[1] == model.features() {
            input.features.labels = model.feature_names().map(<[String]>::to_vec);
        }
        job.log_input(&self.model, describe_model(model), &Default::default());
        with_precision!(input.dtype().fits_f32(), T => self.apply_model::<T>(job, &input, model))
    }

    fn apply_model<T: Float>(
        &self,
        job: &mut Job,
        input: &LabelledMatrix,
        model: &Model,
    ) -> Result<String> {
        let weights = self.weighting.read(job, input)?;
        let data = self.weighting.apply::<T>(job, input, weights.as_ref())?;
        let (coefficients, error) = job.create_progress_bar("Transforming").run(|| {
            let coefficients = model.transform(&data)?;
            let error = model.relative_error(&data, &coefficients)?;
            Ok((coefficients, error))
        })?;
        let (names, components) = (&get_component_names(job, input, model), &model.components());
        let factors = Factors { input, names, components, coefficients: &coefficients };
        factors.write_coefficients(job, "W")?;
        factors.add_to_report(job, model.explained())?;
        if model.loss().is_robust() {
            write_outlier_scores(job, input, &model.distrust(&data, &coefficients)?)?;
        }
        job.record("settings", model.settings());
        job.record("rank", model.rank());
        job.record("relative_error", error);
        Ok(format!("The model has a relative error of {} on these samples.", format_percent(error)))
    }
}
