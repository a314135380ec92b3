//! `nmf signatures`: the mutational signatures of a catalog.

use std::path::PathBuf;

use clap::Args;
use nmfkit::signatures;

use crate::arguments::CommonArgs;
use crate::error::Result;
use crate::factors::Factors;
use crate::job::{Job, create_numbered_axis};
use crate::reference::{read_catalog, read_components, write_matches};
use crate::replicates::{ReplicateArgs, describe_choice, write_agreement};

#[derive(Args)]
#[command(
    after_help = "Example:\n  nmf signatures catalog.tsv --reference cosmic.tsv -o signatures"
)]
pub(crate) struct Signatures {
    /// Mutation counts. Channels labeled like A[C>T]G may be the rows or the columns
    catalog: PathBuf,
    /// Known signatures to match the result to
    #[arg(long, value_name = "FILE")]
    reference: Option<PathBuf>,
    #[command(flatten)]
    replicates: ReplicateArgs,
    #[command(flatten)]
    common: CommonArgs,
}

impl Signatures {
    pub(crate) fn run(&self) -> Result<()> {
        Job::run("signatures", &self.catalog, &self.common, |job| {
            let input = &read_catalog(job, &self.catalog)?;
            let reference = self
                .reference
                .as_ref()
                .map(|path| read_components(job, path, input))
                .transpose()?;
            let (fit, settings) = self.replicates.run(job, |replicates| {
                let settings = signatures::Signatures::new(replicates)
                    .channel_names(input.features.labels.clone());
                Ok((settings.run(input.data::<f64>()?)?, settings))
            })?;
            let (names, components) =
                (&create_numbered_axis("signature", fit.model.rank()), &fit.model.components());
            let factors = Factors { input, names, components, coefficients: &fit.coefficients };
            factors.write_coefficients(job, "exposures")?;
            factors.write_components(job, "signatures")?;
            job.output.write_bytes("model.nmf", fit.model.to_bytes())?;

            let matches = reference
                .map(|reference| write_matches(job, names, components, &reference))
                .transpose()?;
            job.report.add_section(
                "Signatures",
                "Each signature's fraction of mutations in each channel.",
            );
            factors.draw_feature_bars(job, &matches.unwrap_or_default());
            factors.draw_exposures(job);
            write_agreement(job, &fit.agreement, names)?;
            job.add_notes(&fit.notes);
            job.record_fields(&fit);
            job.record("settings", settings);
            Ok(describe_choice(&fit.agreement))
        })
    }
}
