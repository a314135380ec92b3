//! `nmf consensus`: the components that recur in many fits, at a rank that is stable.

use std::path::PathBuf;

use clap::Args;
use nmf_io::LabelledMatrix;
use nmfkit::consensus::{self, Resample};
use nmfkit::nalgebra::DMatrix;
use nmfkit::{ComponentNorm, Loss, with_precision};

use crate::arguments::{CommonArgs, create_enum_parser};
use crate::error::Result;
use crate::factors::Factors;
use crate::job::{Float, Job, create_axis};
use crate::model::get_component_names;
use crate::reference::{read_components, write_matches};
use crate::replicates::{ReplicateArgs, describe_choice, write_agreement};
use crate::streaming::MemoryArgs;
use crate::weights::WeightArgs;

#[derive(Args)]
#[command(
    after_help = "Example:\n  nmf consensus expression.csv --ranks 2..6 --loss kl -o classes"
)]
pub(crate) struct Consensus {
    /// A table, array, sparse matrix, cube or directory, with a row for each sample
    input: PathBuf,
    /// Any loss that `nmf fit` takes
    #[arg(long, default_value_t)]
    loss: Loss,
    /// Redraw each sample's counts for each replicate
    #[arg(long, default_value = "none", value_parser = ["none", "multinomial"])]
    resample: String,
    /// Scale each component to unit length (l2) or unit sum (l1)
    #[arg(long, default_value = "l2", value_parser = create_enum_parser(&ComponentNorm::ALL, ComponentNorm::name))]
    component_norm: ComponentNorm,
    /// Known components to match the result to
    #[arg(long, value_name = "FILE")]
    reference: Option<PathBuf>,
    #[command(flatten)]
    replicates: ReplicateArgs,
    #[command(flatten)]
    weighting: WeightArgs,
    #[command(flatten)]
    common: CommonArgs,
    #[command(flatten)]
    memory: MemoryArgs,
}

impl Consensus {
    pub(crate) fn run(&self) -> Result<()> {
        Job::run("consensus", &self.input, &self.common, |job| {
            // A replicate may have a resampled copy.
            self.memory.apply(job, self.replicates.get_max_rank(), 1);
            self.weighting.constrain_streaming(job);
            let input = job.read(&self.input)?;
            with_precision!(input.dtype().fits_f32(), T => self.find_consensus::<T>(job, &input))
        })
    }

    fn find_consensus<T: Float>(&self, job: &mut Job, input: &LabelledMatrix) -> Result<String> {
        let reference =
            self.reference.as_ref().map(|path| read_components(job, path, input)).transpose()?;
        let weights = self.weighting.read(job, input)?;
        let data = self.weighting.apply::<T>(job, input, weights.as_ref())?;
        let (fit, settings) = self.replicates.run(job, |replicates| {
            let settings = consensus::Consensus::new(replicates)
                .loss(self.loss)
                .resample((self.resample == "multinomial").then_some(Resample::Multinomial))
                .component_norm(self.component_norm)
                .feature_names(input.features.labels.clone());
            Ok((settings.run(&data)?, settings))
        })?;
        let (names, components) =
            (&get_component_names(job, input, &fit.model), &fit.model.components());
        let factors = Factors { input, names, components, coefficients: &fit.coefficients };
        factors.write_coefficients(job, "W")?;
        factors.write_components(job, "H")?;
        // Numbered from 1, as the components' names are.
        let labels =
            DMatrix::from_fn(1, fit.labels.len(), |_, sample| fit.labels[sample] as u32 + 1);
        job.write_matrix("labels", &input.samples, &create_axis(["component"]), &labels)?;
        job.output.write_bytes("model.nmf", fit.model.to_bytes())?;

        write_agreement(job, &fit.agreement, names)?;
        if let Some(reference) = reference {
            write_matches(job, names, &fit.model.components(), &reference)?;
        }
        factors.add_to_report(job, fit.model.explained())?;
        job.add_notes(&fit.notes);
        job.record_fields(&fit);
        job.record("settings", settings);
        Ok(describe_choice(&fit.agreement))
    }
}
