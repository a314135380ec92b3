//! The result of a consensus, and the rule for its rank.

use nalgebra::DMatrix;
use nmf_core::Real;
use serde::Serialize;

use crate::engine::{Model, Note};

/// The mean silhouette from which replicates agree, as in Islam et al. (2022).
pub const MIN_SILHOUETTE: f64 = 0.8;
/// Below this silhouette a cluster is weak (Kaufman and Rousseeuw 1990).
const MIN_COMPONENT_SILHOUETTE: f64 = 0.5;

/// The scores of one rank.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct RankStability {
    /// The rank.
    pub rank: usize,
    /// The mean silhouette of the replicates' components, from −1 to 1.
    pub silhouette: f64,
    /// The mean silhouette of the least stable component.
    pub min_silhouette: f64,
    /// The cophenetic correlation of the samples' consensus matrix, on at most 500 samples.
    pub cophenetic: f64,
    /// ‖X − WH‖/‖X‖ of the refit.
    pub error: f64,
    /// How much the last component lowers the loss, over the most that fitting noise would.
    pub gain: f64,
    /// Whether `silhouette` is at least [`MIN_SILHOUETTE`] and `gain` is above 1.
    pub is_stable: bool,
}

impl RankStability {
    pub(super) fn new(silhouettes: &[f64], cophenetic: f64, error: f64, gain: f64) -> Self {
        let rank = silhouettes.len();
        let silhouette = silhouettes.iter().sum::<f64>() / rank as f64;
        let min_silhouette = silhouettes.iter().copied().fold(1.0, f64::min);
        let is_stable = silhouette >= MIN_SILHOUETTE && (gain > 1.0 || rank == 1);
        Self { rank, silhouette, min_silhouette, cophenetic, error, gain, is_stable }
    }

    /// Whether to choose this rank over a `lower` one. The highest stable rank wins. Without one,
    /// it is the best silhouette among ranks that fit more than noise, or else the lowest rank.
    pub(super) fn is_better_than(&self, lower: &Self) -> bool {
        let is_more_consistent = lower.gain <= 1.0 || self.silhouette > lower.silhouette;
        self.is_stable || (!lower.is_stable && self.gain > 1.0 && is_more_consistent)
    }
}

/// Whether an ascending search with these `scores` has passed the last stable rank.
pub(super) fn is_search_complete(scores: &[RankStability]) -> bool {
    /// Many ranks below the true one are unstable, since there are many ways to merge its components.
    const MIN_FINAL_RANK: usize = 20;
    scores.last_chunk::<3>().is_some_and(|last| {
        last.iter().all(|score| score.gain <= 1.0)
            || (last[2].rank >= MIN_FINAL_RANK && last.iter().all(|score| !score.is_stable))
    })
}

/// How well the replicates agree, at each rank and for each component of the chosen one.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Agreement {
    /// The chosen rank: the highest that is stable.
    pub rank: usize,
    /// Whether that rank is stable. If none is, a note says so.
    pub is_stable: bool,
    /// Each component's mean silhouette. Near 1, every replicate finds it.
    pub stability: Vec<f64>,
    /// For each component, the fraction of the replicates that were not filtered as outliers.
    pub inlier_fractions: Vec<f64>,
    /// The scores of each rank that was tried, in ascending order.
    pub rank_scores: Vec<RankStability>,
    /// The cosines between the components of the first replicates, for a figure. Each component of
    /// the result has an equal block of rows and columns, in order.
    #[serde(skip)]
    pub similarities: DMatrix<f32>,
}

impl Agreement {
    /// Names the components that the replicates do not agree on.
    pub(crate) fn create_note(&self) -> Option<Note> {
        let is_unstable = |&k: &usize| self.stability[k] < MIN_COMPONENT_SILHOUETTE;
        let unstable: Vec<usize> = (0..self.rank).filter(is_unstable).collect();
        (!unstable.is_empty()).then_some(Note::UnstableComponents(unstable))
    }
}

/// The components that recur, as a model, with the coefficients of the data.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ConsensusFit<T: Real> {
    /// The components, and all that is needed to apply them to other data.
    #[serde(skip)]
    pub model: Model,
    /// H, rank × samples: exactly what [`Model::transform`] gives for the data.
    #[serde(skip)]
    pub coefficients: DMatrix<T>,
    /// Each sample's dominant component.
    #[serde(skip)]
    pub labels: Vec<usize>,
    /// ‖X − WH‖/‖X‖.
    pub relative_error: f64,
    /// The stability of the components, and the scores of the ranks.
    #[serde(flatten)]
    pub agreement: Agreement,
    /// Diagnostics on the data and the result.
    pub notes: Vec<Note>,
}
