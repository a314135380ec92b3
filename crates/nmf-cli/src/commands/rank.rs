//! `nmf rank`: choose the number of components by held-out entries.

use std::ops::RangeInclusive;
use std::path::PathBuf;

use clap::Args;
use nmf_io::LabelledMatrix;
use nmf_io::figure::{LineChart, Series};
use nmfkit::{Nmf, RankScore, Stop, with_precision};

use crate::arguments::{CommonArgs, parse_range};
use crate::error::Result;
use crate::job::{Float, Job, create_axis};
use crate::report::format_number;
use crate::settings::SettingsArgs;
use crate::weights::WeightArgs;

#[derive(Args)]
#[command(after_help = "Example:\n  nmf rank spectra.csv --ranks 1..12 -o rank")]
pub(crate) struct Rank {
    /// A table, array, sparse matrix, cube or directory, with a row for each sample
    input: PathBuf,
    /// The ranks to try: a range that includes both ends, or a list such as 2..5,10,20
    #[arg(long, default_value = "1..20", value_delimiter = ',', value_parser = parse_range)]
    ranks: Vec<RangeInclusive<usize>>,
    #[command(flatten)]
    settings: SettingsArgs,
    #[command(flatten)]
    weighting: WeightArgs,
    #[command(flatten)]
    common: CommonArgs,
}

impl Rank {
    pub(crate) fn run(&self) -> Result<()> {
        Job::run("rank", &self.input, &self.common, |job| {
            let nmf = self.settings.apply(Nmf::default(), job.seed())?;
            let input = job.read_for_solver(&self.input)?;
            with_precision!(input.dtype().fits_f32(), T => self.select_rank::<T>(job, &input, &nmf))
        })
    }

    fn select_rank<T: Float>(
        &self,
        job: &mut Job,
        input: &LabelledMatrix,
        nmf: &Nmf,
    ) -> Result<String> {
        let weights = self.weighting.read(job, input)?;
        let data = self.weighting.apply::<T>(job, input, weights.as_ref())?;
        let ranks = self.ranks.iter().cloned().flatten();
        let bar = job.create_progress_bar("Cross-validating");
        let selection =
            bar.run_observed(|observer| nmf.select_rank_observed(&data, ranks, observer))?;
        let (chosen, curve) = (selection.rank, &selection.curve);

        let rows = create_axis(curve.iter().map(|score| score.rank));
        let values: Vec<_> =
            curve.iter().flat_map(|score| [score.error, score.standard_error]).collect();
        job.write_table("ranks", &rows, &create_axis(["error", "standard_error"]), 2, &values)?;
        let caption = "Each fit predicts entries that it was not given. Too few components miss real structure, and too many fit noise.";
        job.report
            .add_section("Held-out error", caption)
            .add_chart(&create_chart(curve, chosen))?;
        let format_row = |score: &RankScore| {
            vec![
                score.rank.to_string(),
                format_number(score.error),
                format_number(score.standard_error),
            ]
        };
        job.report.add_table(&["Rank", "Error", "Standard error"], curve.iter().map(format_row));

        job.add_notes(&selection.notes);
        job.record_fields(&selection);
        let (lowest, highest) = selection.range.clone().into_inner();
        let scope = if selection.stop == Stop::Interrupted {
            " before the search was interrupted"
        } else {
            ""
        };
        let range = (lowest < highest)
            .then(|| format!(" The data support any rank from {lowest} to {highest}."));
        let range = range.unwrap_or_default();
        Ok(format!("Rank {chosen} is the best of the {} tried{scope}.{range}", curve.len()))
    }
}

fn create_chart(curve: &[RankScore], chosen: usize) -> LineChart {
    let to_point = |score: &RankScore| (score.rank as f64, score.error);
    let choice = curve.iter().filter(|score| score.rank == chosen).map(to_point);
    let chart = LineChart::new("Error on held-out entries", "Rank", "Error")
        .line("Each rank", curve.iter().map(to_point));
    let chart = chart.series(Series::new("Chosen", choice).scatter());
    if curve.iter().all(|score| score.error > 0.0) { chart.log_y() } else { chart }
}
