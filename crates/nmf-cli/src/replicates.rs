//! What `consensus`, `programs` and `signatures` share: their flags, the checkpoint, and the
//! results on stability.

use std::ops::RangeInclusive;
use std::path::PathBuf;

use clap::Args;
use nmf_io::Axis;
use nmf_io::figure::{LineChart, Series};
use nmfkit::consensus::{Agreement, MIN_SILHOUETTE, RankStability, Replicates};

use crate::arguments::{create_rank_parser, parse_range};
use crate::checkpoint::Checkpoint;
use crate::error::Result;
use crate::job::{Job, create_axis, get_label};
use crate::output::REPLICATES_CHECKPOINT;
use crate::report::format_number;

const USUAL_MAX_RANK: usize = 30;

#[derive(Args)]
#[command(next_help_heading = "The replicates")]
pub(crate) struct ReplicateArgs {
    /// The number of components [default: the highest stable rank]
    #[arg(short, long, value_name = "K", conflicts_with = "ranks", value_parser = create_rank_parser())]
    rank: Option<usize>,
    /// The ranks to choose from: a range that includes both ends, or a list such as 2..5,10,20
    /// [default: from 1 until they are unstable]
    #[arg(long, value_delimiter = ',', value_parser = parse_range)]
    ranks: Vec<RangeInclusive<usize>>,
    /// Fits at each rank. After an interruption, the same command resumes from those that finished
    #[arg(long, value_name = "N", default_value_t = Replicates::DEFAULT_COUNT as u32, value_parser = clap::value_parser!(u32).range(2..))]
    replicates: u32,
    /// Continue from the replicates in a .checkpoint file [default: that of the output directory]
    #[arg(long, value_name = "CHECKPOINT")]
    resume: Option<Option<PathBuf>>,
}

impl ReplicateArgs {
    /// Runs `search` with a progress bar, and with a checkpoint in the output directory.
    pub(crate) fn run<R>(
        &self,
        job: &mut Job,
        search: impl Fn(Replicates) -> nmfkit::Result<R>,
    ) -> Result<R> {
        let ranks: Vec<usize> = self.ranks.iter().cloned().flatten().chain(self.rank).collect();
        let replicates = Replicates::new(self.replicates as usize).seed(job.seed());
        let replicates = if ranks.is_empty() { replicates } else { replicates.ranks(ranks) };
        let resume = self.resume.as_ref().map(Option::as_deref);
        let checkpoint = Checkpoint::reserve(job, REPLICATES_CHECKPOINT, resume)?;
        checkpoint.report_if_missing(job);
        let replicates = replicates.checkpoint(&checkpoint.path);
        checkpoint
            .run(job, |job| job.create_progress_bar("Starting").run(|| search(replicates.clone())))
    }

    /// The highest rank that will be fitted, or a usual one if the search has no upper bound.
    pub(crate) fn get_max_rank(&self) -> usize {
        self.ranks.iter().map(|range| *range.end()).chain(self.rank).max().unwrap_or(USUAL_MAX_RANK)
    }
}

/// The choice of the rank, in a sentence.
pub(crate) fn describe_choice(agreement: &Agreement) -> String {
    let (rank, count) = (agreement.rank, agreement.rank_scores.len());
    let silhouette = agreement.stability.iter().sum::<f64>() / rank as f64;
    let status = match (agreement.is_stable, count) {
        (false, _) => "is not stable".to_owned(),
        (true, 1) => "is stable".to_owned(),
        (true, _) => format!("is the highest stable rank of the {count} tried"),
    };
    format!("Rank {rank} {status}, with a mean silhouette of {silhouette:.2}.")
}

/// Writes ranks.csv and stability.csv, and shows both and the clustered replicates in the report.
pub(crate) fn write_agreement(job: &mut Job, agreement: &Agreement, names: &Axis) -> Result<()> {
    let scores = &agreement.rank_scores;
    let to_values = |score: &RankStability| {
        let RankStability { silhouette, min_silhouette, cophenetic, error, gain, .. } = *score;
        [silhouette, min_silhouette, cophenetic, error, gain, f64::from(score.is_stable)]
    };
    let columns =
        create_axis(["silhouette", "min_silhouette", "cophenetic", "error", "gain", "is_stable"]);
    let values: Vec<f64> = scores.iter().flat_map(to_values).collect();
    job.write_table(
        "ranks",
        &create_axis(scores.iter().map(|score| score.rank)),
        &columns,
        6,
        &values,
    )?;
    let pairs =
        || agreement.stability.iter().zip(&agreement.inlier_fractions).map(|(&a, &b)| [a, b]);
    let values: Vec<f64> = pairs().flatten().collect();
    job.write_table(
        "stability",
        names,
        &create_axis(["silhouette", "inlier_fraction"]),
        2,
        &values,
    )?;

    let caption = format!(
        "A rank is stable if its mean silhouette is at least {MIN_SILHOUETTE}, and its gain is above 1: its last component lowers the loss by more than fitting noise would. The highest stable rank is chosen."
    );
    let section = job.report.add_section("Stability and error by rank", &caption);
    if scores.len() > 1 {
        create_charts(agreement).iter().try_for_each(|chart| section.add_chart(chart))?;
    }
    let format_row = |score: &RankStability| {
        let numbers = to_values(score).into_iter().take(5).map(format_number);
        let stable_text = if score.is_stable { "yes" } else { "no" };
        [score.rank.to_string()]
            .into_iter()
            .chain(numbers)
            .chain([stable_text.to_owned()])
            .collect()
    };
    let header =
        ["Rank", "Mean silhouette", "Least silhouette", "Cophenetic", "Error", "Gain", "Stable"];
    section.add_table(&header, scores.iter().map(format_row));

    let caption = "A component that every replicate finds is a solid block on the diagonal, with a silhouette near 1.";
    let labels: Vec<String> = (0..agreement.rank).map(|k| get_label(names, k)).collect();
    let section = job.report.add_section("Clustered replicates", caption);
    section.add_similarity_map(&labels, &agreement.similarities)?;
    let format_row = |(name, [silhouette, fraction]): (&String, [f64; 2])| {
        vec![name.clone(), format!("{silhouette:.2}"), format!("{:.0}%", 100.0 * fraction)]
    };
    section.add_table(
        &["Component", "Silhouette", "Replicates kept"],
        labels.iter().zip(pairs()).map(format_row),
    );
    Ok(())
}

fn create_charts(agreement: &Agreement) -> [LineChart; 2] {
    let list_points = |get_value: fn(&RankStability) -> f64| -> Vec<(f64, f64)> {
        agreement.rank_scores.iter().map(|score| (score.rank as f64, get_value(score))).collect()
    };
    let stability = LineChart::new("Stability", "Rank", "Score")
        .line("Mean silhouette", list_points(|score| score.silhouette))
        .line("Least silhouette", list_points(|score| score.min_silhouette))
        .line("Cophenetic correlation", list_points(|score| score.cophenetic))
        .series(
            Series::new("Threshold for the mean", list_points(|_| MIN_SILHOUETTE))
                .dashed()
                .color(0),
        );
    let errors = list_points(|score| score.error);
    let choice = errors.iter().copied().filter(|&(rank, _)| rank == agreement.rank as f64);
    let choice = Series::new("Chosen", choice).scatter();
    [
        stability,
        LineChart::new("Error", "Rank", "Relative error").line("Each rank", errors).series(choice),
    ]
}
