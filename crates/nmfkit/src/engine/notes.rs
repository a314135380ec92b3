//! Diagnostics on the data and the result that are not errors.

use std::ops::RangeInclusive;

use nmf_core::Stop;
use nmf_core::data::DataStatistics;
use nmf_core::quantile::{STD_PER_MAD, compute_median};
use serde::Serialize;

/// A diagnostic of a job. Indices count from zero.
// thiserror is for `Display`: unlike strum, it takes expressions as format arguments.
#[derive(Clone, Debug, PartialEq, Serialize, thiserror::Error)]
#[serde(tag = "kind", content = "value", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Note {
    /// These samples hold only zeros and missing entries.
    #[error(
        "Every entry is zero or missing in {}, counting from 0.",
        format_indices("sample", .0)
    )]
    EmptySamples(Vec<usize>),
    /// These features hold only zeros and missing entries.
    #[error(
        "Every entry is zero or missing in {}, counting from 0.",
        format_indices("feature", .0)
    )]
    EmptyFeatures(Vec<usize>),
    /// This fraction of the non-zero entries is negative, which non-negative factors cannot fit.
    #[error(
        "{:.0}% of the non-zero entries are negative, which non-negative factors cannot fit. If the data were centered or scaled, use the originals.",
        100.0 * *.0
    )]
    MostlyNegative(f64),
    /// This many components are zero, or linearly dependent on the others.
    #[error("Unused or redundant components: {0}. A lower rank fits about as well.")]
    UnusedComponents(usize),
    /// The fit stopped after this many iterations without converging.
    #[error(
        "The fit reached the limit of {0} iterations before it converged. Raise max_iter or tol."
    )]
    IterationLimit(usize),
    /// The job was cancelled, and the result is the best so far.
    #[error("The job was interrupted. This is the best result so far.")]
    Interrupted,
    /// These samples' outlier scores are far above the median. The highest is first.
    #[error(
        "The outlier score is far above the median in {}, counting from 0.",
        format_indices("sample", .0)
    )]
    DistrustedSamples(Vec<usize>),
    /// The truncated Cauchy loss has one scale, since the data are too few to estimate its mixture.
    #[error(
        "The loss has one scale and one cutoff for all entries: the data are too few at this rank to estimate a mixture."
    )]
    SingleScale,
    /// These ranks are too high to be tested on data of this shape.
    #[error("Skipped {}: too high to test on data of this shape.", format_indices("rank", .0))]
    SkippedRanks(Vec<usize>),
    /// The highest rank that was tried is the best, so a higher one may be better.
    #[error("The held-out error still decreases at rank {0}, the highest tried. Try higher ranks.")]
    HighestRankChosen(usize),
    /// The data do not distinguish the ranks in this range.
    #[error(
        "Resampling the samples gives ranks from {} to {}. More samples would narrow the choice.",
        .0.start(),
        .0.end()
    )]
    UncertainRank(RangeInclusive<usize>),
    /// The data are counts, so rank selection scaled them for least squares.
    #[error(
        "The data are counts, so the search scaled the samples and the features to equalize their noise. The errors are those of the scaled data."
    )]
    ScaledCounts,
    /// No rank above one is stable, and this rank is returned.
    #[error(
        "No rank above 1 is stable among those tried: the replicates disagree, or the last component fits only noise. The result has rank {0}."
    )]
    NoStableRank(usize),
    /// The highest rank that was tried is stable, so a higher one may be too.
    #[error("Rank {0}, the highest tried, is stable. Try higher ranks.")]
    HighestRankStable(usize),
    /// These components differ between the replicates.
    #[error(
        "The replicates do not agree on {}, counting from 0: the silhouette is below 0.5.",
        format_indices("component", .0)
    )]
    UnstableComponents(Vec<usize>),
    /// This many replicates of the chosen rank stopped at the iteration limit.
    #[error("Replicates that reached the iteration limit before they converged: {0}.")]
    UnconvergedReplicates(usize),
    /// This many replicates were read from a checkpoint.
    #[error("Replicates read from the checkpoint: {0}.")]
    ResumedReplicates(usize),
    /// These samples were scaled down to a total of `cap` to extract the signatures.
    #[error(
        "The extraction scaled {}, counting from 0, down to {cap} counts each. Their exposures are of the full counts.",
        format_indices("sample", .samples)
    )]
    CappedSamples {
        /// Their indices.
        samples: Vec<usize>,
        /// The total that they were given.
        cap: u64,
    },
    /// These samples have counts in features that no component of the reference has.
    #[error(
        "No reference component has some features that are counted in {}, counting from 0. Those counts are shared out in proportion to the rest.",
        format_indices("sample", .0)
    )]
    UnexplainedCounts(Vec<usize>),
    /// The data lack some of the genes that a model of programs uses.
    #[error(
        "The data lack {missing} of the model's {total} genes. The usages come from the others."
    )]
    MissingGenes {
        /// The number that the data lack.
        missing: usize,
        /// The number that the model uses.
        total: usize,
    },
}

/// Above this fraction of negative entries, the data are probably centered rather than noisy.
const MAX_NEGATIVE_FRACTION: f64 = 0.4;
/// The number of indices that a message lists.
const MAX_LISTED: usize = 5;

impl Note {
    /// Whether it calls for a change of the data or the settings.
    pub fn needs_action(&self) -> bool {
        matches!(
            self,
            Self::MostlyNegative(_)
                | Self::UnusedComponents(_)
                | Self::IterationLimit(_)
                | Self::HighestRankChosen(_)
                | Self::NoStableRank(_)
                | Self::HighestRankStable(_)
                | Self::UnexplainedCounts(_)
                | Self::MissingGenes { .. }
        )
    }

    pub(super) fn from_statistics(statistics: &DataStatistics) -> Vec<Self> {
        let DataStatistics { empty_samples, empty_features, negative_count, .. } = statistics;
        let fraction = *negative_count as f64 / statistics.nonzero_count().max(1) as f64;
        let notes = [
            (!empty_samples.is_empty()).then(|| Self::EmptySamples(empty_samples.clone())),
            (!empty_features.is_empty()).then(|| Self::EmptyFeatures(empty_features.clone())),
            (fraction > MAX_NEGATIVE_FRACTION).then_some(Self::MostlyNegative(fraction)),
        ];
        notes.into_iter().flatten().collect()
    }

    /// With `tol` = 0, reaching the iteration limit is expected.
    pub(super) fn from_stop(stop: Stop, iterations: usize, tol: f64) -> Option<Self> {
        match stop {
            Stop::IterationLimit if tol > 0.0 => Some(Self::IterationLimit(iterations)),
            Stop::Interrupted => Some(Self::Interrupted),
            _ => None,
        }
    }

    /// The samples with score > median + 6σ + 0.001, where σ is estimated from the MAD.
    pub(super) fn from_outlier_scores(scores: &[f64]) -> Option<Self> {
        let median = compute_median(&mut scores.to_vec());
        let mut deviations: Vec<_> = scores.iter().map(|score| (score - median).abs()).collect();
        let threshold = median + 6.0 * STD_PER_MAD * compute_median(&mut deviations) + 1e-3;
        let mut samples: Vec<_> = (0..scores.len()).filter(|&j| scores[j] > threshold).collect();
        samples.sort_by(|&a, &b| scores[b].total_cmp(&scores[a]));
        (!samples.is_empty()).then_some(Self::DistrustedSamples(samples))
    }
}

/// "sample 3", or "12 samples (0, 4, 5, 9, 11, …)".
fn format_indices(noun: &str, indices: &[usize]) -> String {
    let listed: Vec<_> = indices.iter().take(MAX_LISTED).map(usize::to_string).collect();
    let ellipsis = if indices.len() > MAX_LISTED { ", …" } else { "" };
    match indices {
        [index] => format!("{noun} {index}"),
        _ => format!("{} {noun}s ({}{ellipsis})", indices.len(), listed.join(", ")),
    }
}
