//! `nmf fit`: factorize a matrix.

use std::path::{Path, PathBuf};

use clap::Args;
use nmf_io::LabelledMatrix;
use nmf_io::output::Manifest;
use nmfkit::{Model, Nmf, Stop, with_precision};

use crate::arguments::{CommonArgs, create_rank_parser};
use crate::checkpoint::{Checkpoint, is_checkpoint};
use crate::error::{CliError, Result};
use crate::factors::{Factors, write_outlier_scores};
use crate::job::{Float, Job};
use crate::labels::align_features;
use crate::model::{get_component_names, load_model};
use crate::output::FIT_CHECKPOINT;
use crate::reference::read_components;
use crate::report::charts::create_convergence_chart;
use crate::report::format_percent;
use crate::settings::SettingsArgs;
use crate::streaming::MemoryArgs;
use crate::weights::WeightArgs;

#[derive(Args)]
#[command(
    after_help = "Examples:\n  nmf fit spectra.csv -r 5 -o fit\n  nmf fit counts.h5ad -r 20 --loss kl -o programs"
)]
pub(crate) struct Fit {
    /// A table, array, sparse matrix, cube or directory, with a row for each sample
    input: PathBuf,
    /// The number of components; `nmf rank` chooses one from the data [default: those of --fixed]
    #[arg(short, long, value_name = "K", display_order = 0, required_unless_present_any = ["resume", "fixed"], value_parser = create_rank_parser())]
    rank: Option<usize>,
    /// Known components, as rows or columns; they count toward the rank and come first
    #[arg(long, value_name = "FILE")]
    fixed: Option<PathBuf>,
    /// Components to start from, one per row
    #[arg(long, value_name = "FILE", conflicts_with = "start")]
    start_from: Option<PathBuf>,
    /// Continue from a saved model or a .checkpoint file [default: the run that was killed or
    /// interrupted in the output directory]
    #[arg(long, value_name = "MODEL")]
    resume: Option<Option<PathBuf>>,
    /// With a robust loss, also write each entry's outlier score
    #[arg(long)]
    entry_distrust: bool,
    #[command(flatten)]
    settings: SettingsArgs,
    #[command(flatten)]
    weighting: WeightArgs,
    #[command(flatten)]
    common: CommonArgs,
    #[command(flatten)]
    memory: MemoryArgs,
}

impl Fit {
    pub(crate) fn run(&self) -> Result<()> {
        let (model_path, resume) = match &self.resume {
            Some(Some(path)) if !is_checkpoint(path) => (Some(path.clone()), None),
            Some(None) => (find_interrupted_model(&self.common.output_directory), Some(None)),
            other => (None, other.as_ref().map(Option::as_deref)),
        };
        // A bare `--resume` follows the flags of the first run, whose start is then in the past.
        let completes_result = model_path.is_some() && resume.is_some();
        let has_start = self.start_from.is_some() || self.settings.start.is_some();
        if model_path.is_some() && has_start && !completes_result {
            let message = "--resume MODEL cannot be used with --start or --start-from";
            return Err(CliError::Usage(message.into()));
        }
        let force = self.common.runtime.force || completes_result;
        Job::run_with_force("fit", &self.input, &self.common, force, |job| {
            let checkpoint = Checkpoint::reserve(job, FIT_CHECKPOINT, resume)?;
            if !completes_result {
                checkpoint.report_if_missing(job);
            }
            let resumed = model_path.as_deref().map(load_model).transpose()?;
            let nmf = self.build_estimator(job, resumed.as_ref())?.checkpoint(&checkpoint.path);
            self.memory.apply(job, nmf.settings().rank, 0);
            self.weighting.constrain_streaming(job);
            if self.entry_distrust {
                job.require_in_memory("--entry-distrust");
            }
            let input = job.read_for_solver(&self.input)?;
            let expected = resumed.as_ref().and_then(Model::feature_names);
            let input = align_features(input, expected, &self.input)?;
            let nmf = self.add_names_and_components(job, &input, nmf, resumed.is_some())?;
            with_precision!(input.dtype().fits_f32(), T => {
                self.fit_model::<T>(job, &input, &nmf, &checkpoint)
            })
        })
    }

    fn build_estimator(&self, job: &Job, resumed: Option<&Model>) -> Result<Nmf> {
        if self.rank.is_none() && self.fixed.is_none() && resumed.is_none() {
            let message = "--resume needs --rank and the other flags of the run to continue";
            return Err(CliError::Usage(message.into()));
        }
        let nmf = resumed.into_iter().fold(Nmf::new(self.rank.unwrap_or(1)), Nmf::resume);
        let rank = nmf.settings().rank;
        if let Some(requested) = self.rank.filter(|&requested| requested != rank) {
            let message = format!("--rank is {requested}, but the model to resume has rank {rank}");
            return Err(CliError::Usage(message));
        }
        self.settings.apply(nmf, job.seed())
    }

    fn add_names_and_components(
        &self,
        job: &mut Job,
        input: &LabelledMatrix,
        mut nmf: Nmf,
        has_model: bool,
    ) -> Result<Nmf> {
        if let Some(labels) = &input.features.labels {
            nmf = nmf.feature_names(labels);
        }
        if let Some(path) = self.start_from.as_ref().filter(|_| !has_model) {
            nmf = nmf.given(read_components(job, path, input)?.to_columns::<f64>(), None);
        }
        if let Some(path) = &self.fixed {
            let fixed = read_components(job, path, input)?;
            if self.rank.is_none() && !has_model {
                nmf = nmf.configure(|settings| settings.rank = fixed.shape()[0]);
            }
            nmf = nmf.fixed(fixed.to_columns::<f64>());
            if let Some(names) = fixed.samples.labels {
                nmf = nmf.fixed_names(names);
            }
        }
        Ok(nmf)
    }

    fn fit_model<T: Float>(
        &self,
        job: &mut Job,
        input: &LabelledMatrix,
        nmf: &Nmf,
        checkpoint: &Checkpoint,
    ) -> Result<String> {
        let weights = self.weighting.read(job, input)?;
        let data = self.weighting.apply::<T>(job, input, weights.as_ref())?;
        let fit = checkpoint.run(job, |job| {
            let bar = job.create_progress_bar("Fitting");
            bar.run_observed(|observer| nmf.fit_observed(&data, observer))
        })?;
        let (model, coefficients) = (&fit.model, &fit.coefficients);
        let (names, components) = (&get_component_names(job, input, model), &model.components());
        let factors = Factors { input, names, components, coefficients };
        factors.write_coefficients(job, "W")?;
        factors.write_components(job, "H")?;
        job.output.write_bytes("model.nmf", model.to_bytes())?;

        factors.add_to_report(job, model.explained())?;
        if let Some(scores) = &fit.distrust {
            write_outlier_scores(job, input, scores)?;
            if self.entry_distrust {
                let scores = model.entry_distrust(&data, coefficients, 0..data.samples())?;
                job.write_matrix("entry_distrust", &input.samples, &input.features, &scores)?;
            }
        } else if self.entry_distrust {
            job.add_notes(["--entry-distrust has no effect without a robust loss."]);
        }
        let section =
            job.report.add_section("Convergence", &format!("The loss is {}.", model.loss()));
        section.add_chart(&create_convergence_chart(&fit.trace))?;

        job.add_notes(&fit.notes);
        job.record_fields(&fit);
        job.record("rank", model.rank());
        job.record("loss", model.loss());
        job.record("objective", fit.loss);
        job.record("settings", model.settings());
        job.record("explained", model.explained());
        Ok(describe_outcome(model.rank(), fit.relative_error, fit.iterations, fit.stop))
    }
}

/// The model of an interrupted fit whose results are in `directory`.
fn find_interrupted_model(directory: &Path) -> Option<PathBuf> {
    let manifest = Manifest::read(directory)?;
    (manifest.job == "fit" && manifest.is_interrupted()).then(|| directory.join("model.nmf"))
}

/// How an iterative fit ended, in a sentence.
pub(super) fn describe_outcome(rank: usize, error: f64, iterations: usize, stop: Stop) -> String {
    let ending = match stop {
        Stop::Converged => "converged",
        Stop::IterationLimit => "reached the iteration limit",
        _ => "was interrupted",
    };
    let error = format_percent(error);
    format!(
        "Rank {rank} has a relative error of {error}. The fit {ending} after {iterations} iterations."
    )
}
