//! `nmf assign`: sparse exposures to known components.

use std::path::PathBuf;

use clap::Args;
use nmfkit::compute_quantile;
use nmfkit::nalgebra::DMatrix;

use crate::arguments::CommonArgs;
use crate::error::Result;
use crate::factors::Factors;
use crate::job::{Job, create_axis, create_numbered_axis, get_label};
use crate::reference::{read_catalog, read_components};
use crate::report::format_percent;

/// The samples that the report lists.
const LISTED_SAMPLE_COUNT: usize = 10;

#[derive(Args)]
#[command(after_help = "Example:\n  nmf assign catalog.tsv --reference cosmic.tsv -o exposures")]
pub(crate) struct Assign {
    /// Counts, with a row for each sample. Channels labeled like A[C>T]G may also be the rows
    counts: PathBuf,
    /// The known components
    #[arg(long, value_name = "FILE")]
    reference: PathBuf,
    #[command(flatten)]
    common: CommonArgs,
}

impl Assign {
    pub(crate) fn run(&self) -> Result<()> {
        Job::run("assign", &self.counts, &self.common, |job| {
            let input = &read_catalog(job, &self.counts)?;
            let reference = read_components(job, &self.reference, input)?;
            let (components, rank) = (&reference.to_columns::<f64>(), reference.shape()[0]);
            let names = &match reference.samples.labels {
                Some(labels) => job.adopt_component_names(input, labels),
                None => create_numbered_axis("component", rank),
            };
            let bar = job.create_progress_bar("Assigning");
            let result = bar.run(|| nmfkit::assign(input.data::<f64>()?, components))?;
            let factors = Factors { input, names, components, coefficients: &result.exposures };
            factors.write_coefficients(job, "exposures")?;
            let cosines = DMatrix::from_row_slice(1, result.cosines.len(), &result.cosines);
            job.write_matrix("cosines", &input.samples, &create_axis(["cosine"]), &cosines)?;

            factors.draw_exposures(job);
            add_tables(job, &factors, &result.cosines);
            job.add_notes(&result.notes);
            job.record_fields(&result);
            job.record("rank", rank);
            let median = compute_quantile(&mut result.cosines.clone(), 0.5);
            let used_count = result.exposures.iter().filter(|&&exposure| exposure > 0.0).count();
            job.record("median_cosine", median);
            Ok(format!(
                "A sample has {:.1} of the {rank} components on average. The median cosine of the fits is {median:.3}.",
                used_count as f64 / cosines.len() as f64
            ))
        })
    }
}

fn add_tables(job: &mut Job, factors: &Factors<'_, f64>, cosines: &[f64]) {
    let (exposures, total) = (factors.coefficients, factors.coefficients.sum());
    let format_row = |k: usize| {
        let user_count = exposures.row(k).iter().filter(|&&exposure| exposure > 0.0).count();
        vec![
            get_label(factors.names, k),
            user_count.to_string(),
            format_percent(exposures.row(k).sum() / total),
        ]
    };
    let used = nmfkit::find_largest(exposures.column_sum().iter().copied(), exposures.nrows());
    let section = job.report.add_section("Components in use", "In order of their counts.");
    section.add_table(
        &["Component", "Samples", "Fraction of all counts"],
        used.into_iter().map(format_row),
    );

    let mut worst: Vec<usize> = (0..cosines.len()).collect();
    worst.sort_by(|&a, &b| cosines[a].total_cmp(&cosines[b]));
    worst.truncate(LISTED_SAMPLE_COUNT);
    let format_row = |sample: usize| {
        let total = exposures.column(sample).sum();
        vec![
            get_label(&factors.input.samples, sample),
            format!("{:.3}", cosines[sample]),
            format!("{total:.0}"),
        ]
    };
    let caption = "A low cosine means few counts, or a component that the reference lacks.";
    job.report
        .add_section("Worst fits", caption)
        .add_table(&["Sample", "Cosine", "Counts"], worst.into_iter().map(format_row));
}
