//! Consensus NMF: the components that recur in many fits, and the rank at which they do.
//!
//! At each rank, replicates are fitted from random starts and their components are clustered. The
//! center of each cluster, without its outliers, starts one more fit of the data. A rank is stable
//! if the mean silhouette is at least [`MIN_SILHOUETTE`], and its last component lowers the loss by
//! more than fitting noise would. The highest stable rank is chosen.
//!
//! ```
//! use nmfkit::consensus::{Consensus, Replicates};
//! use nmfkit::nalgebra::DMatrix;
//!
//! let data = DMatrix::from_fn(30, 60, |i, j| if i % 3 == j % 3 { 1.0 + (j / 3) as f32 } else { 0.0 });
//! let fit = Consensus::new(Replicates::new(20).ranks(2..=5)).run(&data)?;
//! assert_eq!(fit.agreement.rank, 3);
//! # Ok::<(), nmfkit::Error>(())
//! ```

mod checkpoint;
mod clusters;
mod cophenetic;
mod evaluation;
mod gain;
mod noise;
mod replicate;
mod replicates;
mod result;

use evaluation::{Evaluation, Evaluator};
use nalgebra::DMatrix;
use nmf_core::factors::Moments;
use nmf_core::parallel::monitor::run_as_step;
use nmf_core::parallel::run_in_thread_pool;
use nmf_core::{Data, Error, Factor, Real, Result, Stop};
pub use replicate::{Replicate, find_labels};
pub use replicates::Replicates;
use result::is_search_complete;
pub use result::{Agreement, ConsensusFit, MIN_SILHOUETTE, RankStability};
use serde::{Deserialize, Serialize};

use crate::blocks::retry_lost_blocks;
use crate::counts::validate_counts;
use crate::engine::{ComponentNorm, Loss, Nmf, Note};
use crate::matching::match_components;
use crate::precision::precompiled;

/// Given a rank and some indices, returns those replicates in order.
pub type ReplicateSource<'s> = &'s (dyn Fn(usize, &[usize]) -> Result<Vec<Replicate>> + Sync);

/// How the data are redrawn for each replicate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Resample {
    /// Each sample's counts are drawn from its own proportions, and keep their total.
    Multinomial,
}

/// The settings of a consensus.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[must_use]
pub struct Consensus {
    replicates: Replicates,
    loss: Loss,
    resample: Option<Resample>,
    component_norm: ComponentNorm,
    #[serde(skip_serializing)]
    feature_names: Option<Vec<String>>,
}

impl Consensus {
    /// Least squares, with no resampling.
    pub fn new(replicates: Replicates) -> Self {
        Self { replicates, ..Self::default() }
    }

    /// The loss.
    pub fn loss(self, loss: Loss) -> Self {
        Self { loss, ..self }
    }

    /// Redraws the data for each replicate, so that stability includes the noise of counting.
    pub fn resample(self, resample: impl Into<Option<Resample>>) -> Self {
        Self { resample: resample.into(), ..self }
    }

    /// The norm that the components are scaled to one in.
    pub fn component_norm(self, component_norm: ComponentNorm) -> Self {
        Self { component_norm, ..self }
    }

    /// Names for the features, which the model stores.
    pub fn feature_names(self, names: impl Into<Option<Vec<String>>>) -> Self {
        Self { feature_names: names.into(), ..self }
    }

    /// Runs the consensus on `data`, whose columns are samples. A [`Monitor`](crate::Monitor) sees
    /// each rank and its completed replicates, and can cancel the run.
    pub fn run<'a, T: Real>(&self, data: impl Into<Data<'a, T>>) -> Result<ConsensusFit<T>> {
        self.run_precompiled(&data.into(), None)
    }

    /// [`run`](Self::run), with the same result, where `fit_replicates(rank, indices)` gives that of
    /// [`fit_replicates`](Self::fit_replicates), from other machines for example.
    pub fn run_with<'a, T: Real>(
        &self,
        data: impl Into<Data<'a, T>>,
        fit_replicates: ReplicateSource<'_>,
    ) -> Result<ConsensusFit<T>> {
        self.run_precompiled(&data.into(), Some(fit_replicates))
    }

    /// The replicates of `rank` with these `indices`, for [`run_with`](Self::run_with).
    pub fn fit_replicates<'a, T: Real>(
        &self,
        data: impl Into<Data<'a, T>>,
        rank: usize,
        indices: &[usize],
    ) -> Result<Vec<Replicate>> {
        let fit = precompiled!(evaluation::fit_replicates: fn(&Consensus, &Data<'_, T>, usize, &[usize]) -> Result<Vec<Replicate>>);
        let data = data.into();
        if self.needs_double_precision(&data)? {
            return self.fit_replicates(data.cast::<f64>(), rank, indices);
        }
        run_in_thread_pool(usize::MAX, || fit(self, &data, rank, indices))
    }

    fn run_precompiled<T: Real>(
        &self,
        data: &Data<'_, T>,
        source: Option<ReplicateSource<'_>>,
    ) -> Result<ConsensusFit<T>> {
        let run = precompiled!(Consensus::run_data: fn(&Consensus, &Data<'_, T>, Option<ReplicateSource<'_>>) -> Result<ConsensusFit<T>>);
        run_in_thread_pool(usize::MAX, || run(self, data, source))
    }

    fn run_data<T: Real>(
        &self,
        data: &Data<'_, T>,
        source: Option<ReplicateSource<'_>>,
    ) -> Result<ConsensusFit<T>> {
        let (best, rank_scores, notes) = retry_lost_blocks(|| self.select_rank(data, source))?;
        self.build_fit(data, best, rank_scores, notes)
    }

    fn needs_double_precision<T: Real>(&self, data: &Data<'_, T>) -> Result<bool> {
        let data_scale = data.compute_statistics()?.mean_abs_nonzero;
        self.loss.needs_double_precision(&data.scaled(1.0 / data_scale))
    }

    /// For counts: the replicates in `f32`, which halves their time, and the result in `f64`.
    pub(crate) fn run_mixed_precision(&self, counts: &Data<'_, f64>) -> Result<ConsensusFit<f64>> {
        run_in_thread_pool(usize::MAX, || {
            let (best, rank_scores, notes) = self.select_rank(&counts.cast::<f32>(), None)?;
            self.build_fit(counts, best, rank_scores, notes)
        })
    }

    fn build_nmf(&self, rank: usize) -> Nmf {
        Nmf::new(rank).loss(self.loss).seed(self.replicates.seed)
    }

    /// The ranks that the data permit in ascending order, and the requested ones that they do not.
    fn list_ranks(&self, (features, samples): (usize, usize)) -> Result<[Vec<usize>; 2]> {
        let max_rank = features.min(samples);
        let mut ranks = self.replicates.ranks.clone().unwrap_or_else(|| (1..=max_rank).collect());
        ranks.sort_unstable();
        ranks.dedup();
        let requirement =
            format!("at most {max_rank}, for {samples} samples of {features} features");
        Error::check_parameter(ranks[0] <= max_rank, "rank", ranks[0], requirement)?;
        let skipped = ranks.split_off(ranks.partition_point(|&rank| rank <= max_rank));
        Ok([ranks, skipped])
    }

    fn select_rank<T: Real>(
        &self,
        data: &Data<'_, T>,
        source: Option<ReplicateSource<'_>>,
    ) -> Result<(Evaluation, Vec<RankStability>, Vec<Note>)> {
        self.replicates.validate()?;
        if let Some(names) = &self.feature_names {
            Error::check_length("feature_names", data.features(), names.len())?;
        }
        let statistics = data.compute_statistics()?;
        if statistics.positive_count == 0 {
            return Err(Error::Unsupported {
                method: "consensus",
                input: "data with no positive entry",
            });
        }
        if self.needs_double_precision(data)? {
            return self.select_rank(&data.cast::<f64>(), source);
        }
        if self.resample.is_some() {
            validate_counts(data, "resampling")?;
        }
        let [ranks, skipped] = self.list_ranks(data.shape())?;
        let mut evaluator = Evaluator::new(self, data)?;
        let (mut best, mut scores) = (None::<Evaluation>, Vec::<RankStability>::new());
        let mut resumed_count = 0;
        for &rank in &ranks {
            let evaluation = retry_lost_blocks(|| evaluator.evaluate(rank, source))?;
            resumed_count += evaluation.resumed_count;
            scores.push(evaluation.scores);
            if best.as_ref().is_none_or(|best| evaluation.scores.is_better_than(&best.scores)) {
                best = Some(evaluation);
            }
            if self.replicates.ranks.is_none() && is_search_complete(&scores) {
                break;
            }
        }
        let best = best.expect("there is at least one rank");
        let (rank, highest) = (best.scores.rank, scores[scores.len() - 1]);
        let has_no_stable_rank = highest.rank > 1 && (rank == 1 || !best.scores.is_stable);
        let may_be_higher = scores.len() > 1 && rank < data.features().min(data.samples());
        let notes = [
            (!skipped.is_empty()).then_some(Note::SkippedRanks(skipped)),
            has_no_stable_rank.then_some(Note::NoStableRank(rank)),
            (may_be_higher && highest.is_stable).then_some(Note::HighestRankStable(rank)),
            (best.unconverged_count > 0)
                .then_some(Note::UnconvergedReplicates(best.unconverged_count)),
            (resumed_count > 0).then_some(Note::ResumedReplicates(resumed_count)),
        ];
        Ok((best, scores, notes.into_iter().flatten().collect()))
    }

    fn build_fit<T: Real>(
        &self,
        data: &Data<'_, T>,
        Evaluation { scores, clusters, components, .. }: Evaluation,
        rank_scores: Vec<RankStability>,
        mut notes: Vec<Note>,
    ) -> Result<ConsensusFit<T>> {
        let nmf = self.build_nmf(scores.rank).component_norm(self.component_norm);
        let nmf = self.feature_names.iter().fold(nmf.given(components, None), Nmf::feature_names);
        let fit = run_as_step("refitting", 0, 0, || nmf.fit(data))?;
        if fit.stop == Stop::Interrupted {
            return Err(Error::Interrupted);
        }
        let components = fit.model.components::<f64>();
        let order = match_components(&components, &clusters.centers)?.indices;
        let reorder = |values: &[f64]| order.iter().map(|&k| values[k]).collect::<Vec<_>>();
        let examples: Vec<_> =
            order.iter().flat_map(|&k| clusters.examples[k].column_iter()).collect();
        let examples = Factor::<f32>::from_columns(&DMatrix::from_columns(&examples));
        let agreement = Agreement {
            rank: scores.rank,
            is_stable: scores.is_stable,
            stability: reorder(&clusters.silhouettes),
            inlier_fractions: reorder(&clusters.inlier_fractions),
            rank_scores,
            similarities: Moments::from_factor(&examples).gram.cast(),
        };
        notes.splice(..0, fit.notes);
        notes.extend(agreement.create_note());
        let (labels, relative_error) =
            (find_labels(&fit.model, &fit.coefficients), fit.relative_error);
        let (model, coefficients) = (fit.model, fit.coefficients);
        Ok(ConsensusFit { model, coefficients, labels, relative_error, agreement, notes })
    }
}

pub(crate) fn register_tasks<T: Real>(table: &mut nmf_core::blocks::TaskTable) {
    table.add(checkpoint::hash_samples::<T>);
}
