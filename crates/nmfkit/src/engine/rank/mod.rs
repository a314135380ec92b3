//! Rank selection by bi-cross-validation (Owen and Perry 2009).
//!
//! The components are fitted to the training samples. The coefficients of the test samples are
//! solved for on the training features, and the block of test samples × test features is scored.
//! Holding out blocks rather than scattered entries keeps the data complete and sparse, so the cost
//! is one ordinary fit for each rank and fold.

mod choice;
mod scaling;
mod sketch;

use std::ops::{ControlFlow, RangeInclusive};

use choice::HeldOutLosses;
pub use choice::RankScore;
use nmf_core::backend::create_rng;
use nmf_core::parallel::run_in_thread_pool;
use nmf_core::{Constraints, Data, Error, Factor, Observer, Progress, Real, Result, Stop};
use rand::seq::SliceRandom;
use serde::{Serialize, Serializer};
use sketch::SharedSketch;

use super::builder::Nmf;
use super::cost;
use super::loss::Loss;
use super::model::Model;
use super::notes::Note;
use super::objective::{Objective, replace_degenerate_scale};
use super::scheduler::Scheduler;
use super::score::Score;
use super::settings::Settings;
use crate::counts::are_counts;
use crate::precision::precompiled;

const SAMPLE_FOLD_COUNT: usize = 5;
/// Folds are used until this many entries are held out, so large data need fewer of them.
const TARGET_TEST_ENTRY_COUNT: usize = 200_000;

/// The selected rank, and the held-out error of each rank.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct RankSelection {
    /// The lowest rank that has a held-out loss within two standard errors of the lowest.
    pub rank: usize,
    /// The held-out error at that rank.
    pub relative_error: f64,
    /// The ranks that the data support: the central 95% of the choices on bootstrap resamples of
    /// the held-out samples.
    #[serde(serialize_with = "serialize_bounds")]
    pub range: RangeInclusive<usize>,
    /// A score for each rank that was tried, in ascending order.
    pub curve: Vec<RankScore>,
    /// [`Stop::Interrupted`] if some ranks were not tried because of cancellation.
    pub stop: Stop,
    /// Diagnostics on the data and the search.
    pub notes: Vec<Note>,
}

fn serialize_bounds<S: Serializer>(
    range: &RangeInclusive<usize>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    (range.start(), range.end()).serialize(serializer)
}

/// A partition of the samples or the features.
struct Fold {
    test: Vec<usize>,
    train: Vec<usize>,
}

/// The copies of the data for one fold of the samples, which all ranks share.
struct FoldData<T: Real> {
    train: Data<'static, T>,
    sketch: Option<SharedSketch<T>>,
    test: Data<'static, T>,
    /// The test features of `test`, for each fold of the features.
    test_blocks: Vec<Data<'static, T>>,
}

/// Random folds of `0..count`, each in ascending order.
fn create_folds(count: usize, fold_count: usize, seed: u64, stream: u64) -> Vec<Fold> {
    let mut labels: Vec<usize> = (0..count).map(|index| index % fold_count).collect();
    labels.shuffle(&mut create_rng(seed, stream));
    let partition = |fold: usize| (0..count).partition(|&index| labels[index] == fold);
    (0..fold_count.min(count)).map(partition).map(|(test, train)| Fold { test, train }).collect()
}

struct CrossValidation {
    sample_folds: Vec<Fold>,
    feature_folds: Vec<Fold>,
    score: Score,
    /// The scale of the whole data, in which the losses of all folds are summed.
    data_scale: f64,
    /// The loss of the null model on all test samples.
    null_loss: f64,
}

impl CrossValidation {
    fn new<T: Real>(data: &Data<'_, T>, settings: &Settings) -> Result<Self> {
        let ((features, samples), statistics) = (data.shape(), data.compute_statistics()?);
        let entry_count = match statistics.is_mostly_zero() {
            true => statistics.nonzero_count(),
            false => statistics.observed_count(),
        };
        let mut sample_folds = create_folds(samples, SAMPLE_FOLD_COUNT, settings.seed, 0);
        sample_folds
            .truncate((SAMPLE_FOLD_COUNT * TARGET_TEST_ENTRY_COUNT).div_ceil(entry_count.max(1)));
        // With few features the coefficients need nearly all of them, so the folds are smaller.
        let feature_folds = create_folds(features, (400 / features).max(4), settings.seed, 1);
        let score = Score::new(settings.loss, data)?;
        let data_scale = score.compute_data_scale(data)?;
        let null_losses = score.compute_null_losses(data_scale, &data.scaled(1.0 / data_scale))?;
        let test_samples = sample_folds.iter().flat_map(|fold| &fold.test);
        let null_loss =
            test_samples.map(|&sample| null_losses[sample]).sum::<f64>().max(f64::MIN_POSITIVE);
        Ok(Self { sample_folds, feature_folds, score, data_scale, null_loss })
    }

    fn get_max_rank(&self) -> usize {
        let folds = self.sample_folds.iter().chain(&self.feature_folds);
        folds.map(|fold| fold.train.len()).min().unwrap_or(0)
    }

    /// The loss of each test sample at each of `ranks`, or at a prefix of them after cancellation.
    fn evaluate_ranks<T: Real>(
        &self,
        nmf: &Nmf,
        data: &Data<'_, T>,
        ranks: &[usize],
        observer: Observer<'_>,
    ) -> Result<Vec<(usize, Vec<f64>)>> {
        let with_rank = |rank: usize| nmf.clone().configure(|settings| settings.rank = rank);
        let (largest, fold_count) = (with_rank(ranks[ranks.len() - 1]), self.sample_folds.len());
        largest.validate(data.features())?;
        let copy_bytes = cost::estimate_copy_memory(data);
        let fold_bytes = copy_bytes + copy_bytes / SAMPLE_FOLD_COUNT as u128;
        let fit_bytes =
            cost::check_fit_memory(&largest.settings, data, fold_bytes * fold_count as u128)?;
        cost::report_dense_iteration(&largest.settings, data)?;
        let copy_fold = |Fold { test, train }: &Fold| {
            let train = data.select_samples(train)?;
            let sketch = SharedSketch::new(&largest, &train)?;
            // Scoring reads one feature of many samples, which this makes contiguous.
            let features = Vec::from_iter(0..data.features());
            let test = data.select_samples(test)?.select_features(&features)?;
            let blocks = self.feature_folds.iter().map(|fold| test.select_features(&fold.test));
            let test_blocks = blocks.collect::<Result<_>>()?;
            Ok(FoldData { train, sketch, test, test_blocks })
        };
        let folds = self.sample_folds.iter().map(copy_fold).collect::<Result<Vec<_>>>()?;
        let scheduler = Scheduler {
            stage: "cross-validating",
            task_count: ranks.len() * fold_count,
            // Scoring copies the test samples once more.
            peak_bytes: fit_bytes + copy_bytes / SAMPLE_FOLD_COUNT as u128,
            result_bytes: (size_of::<f64>() * data.samples() / SAMPLE_FOLD_COUNT) as u128,
            shares_blocks: false,
        };
        let mut results = scheduler.run(observer, |index, observer| {
            let (rank_index, fold) = (index / fold_count, &folds[index % fold_count]);
            let mut report_rank = |mut progress: Progress| {
                (progress.iteration, progress.max_iter) = (rank_index, ranks.len());
                observer(progress)
            };
            let nmf = with_rank(ranks[rank_index]);
            let model = match &fold.sketch {
                Some(sketch) => sketch.fit_model(&nmf, &fold.train, &mut report_rank),
                None => nmf.fit_model(&fold.train, &mut report_rank),
            }?;
            self.compute_test_losses(&model, fold)
        });
        let mut by_rank = Vec::new();
        for &rank in ranks {
            match results.by_ref().take(fold_count).collect::<Result<Vec<_>>>() {
                Err(Error::Interrupted) if !by_rank.is_empty() => break,
                losses => by_rank.push((rank, losses?.concat())),
            }
        }
        Ok(by_rank)
    }

    /// The loss of each test sample of `fold`, relative to `null_loss`.
    fn compute_test_losses<T: Real>(&self, model: &Model, fold: &FoldData<T>) -> Result<Vec<f64>> {
        let (basis, model_scale) = (model.normalize_components(), model.normalization.data_scale);
        let select_rows = |features: &[usize]| {
            Factor::from_fn(features.len(), model.rank(), |i, k| basis.get(features[i], k))
        };
        let loss_scale = (model_scale / self.data_scale).powf(self.score.degree());
        let (test, terms) = (model.normalize(&fold.test)?, &model.normalization.terms);
        let mut totals = vec![0.0; test.samples()];
        for (features, block) in self.feature_folds.iter().zip(&fold.test_blocks) {
            let (inputs, rows) = match model.objective {
                // A row of zeros excludes a feature from least squares, with no copy of the data.
                Objective::LeastSquares => {
                    let mut rows = basis.clone();
                    for &feature in &features.test {
                        (0..model.rank()).for_each(|k| rows.set(feature, k, 0.0));
                    }
                    (test.clone(), rows)
                }
                _ => (test.select_features(&features.train)?, select_rows(&features.train)),
            };
            let objective = model.objective.select_features(&features.train);
            let coefficients = objective.solve_coefficients(&inputs, &rows, terms)?;
            let (block, components) =
                (block.scaled(1.0 / model_scale), select_rows(&features.test).cast());
            let losses =
                self.score.compute_losses(model_scale, &block, &components, &coefficients)?;
            totals.iter_mut().zip(losses).for_each(|(total, loss)| *total += loss_scale * loss);
        }
        Error::check_finite("the held-out loss", totals.iter().sum())?;
        Ok(totals.iter().map(|loss| loss / self.null_loss).collect())
    }
}

impl Nmf {
    /// Finds which of `ranks` best predicts held-out entries, with all other settings unchanged.
    pub fn select_rank<'a, T: Real>(
        &self,
        data: impl Into<Data<'a, T>>,
        ranks: impl IntoIterator<Item = usize>,
    ) -> Result<RankSelection> {
        self.select_rank_observed(data, ranks, &mut |_| ControlFlow::Continue(()))
    }

    /// [`select_rank`](Self::select_rank), calling `observer` after each iteration with the number of
    /// completed ranks and their total. If it returns `Break`, the choice is among completed ranks.
    pub fn select_rank_observed<'a, T: Real>(
        &self,
        data: impl Into<Data<'a, T>>,
        ranks: impl IntoIterator<Item = usize>,
        observer: Observer<'_>,
    ) -> Result<RankSelection> {
        let mut ranks: Vec<usize> = ranks.into_iter().take(1 << 20).collect();
        ranks.sort_unstable();
        ranks.dedup();
        let search = precompiled!(Nmf::search_ranks: fn(&Nmf, &Data<'_, T>, &[usize], Observer<'_>) -> Result<RankSelection>);
        let data = data.into();
        run_in_thread_pool(data.estimate_cost(8), || search(self, &data, &ranks, observer))
    }

    fn search_ranks<T: Real>(
        &self,
        data: &Data<'_, T>,
        ranks: &[usize],
        observer: Observer<'_>,
    ) -> Result<RankSelection> {
        data.require_in_memory("rank selection")?;
        let (nmf, data) = self.resolve(data);
        // Given factors and component names belong to one rank.
        let start = nmf.settings.start.unwrap_or_default();
        let nmf = Self { component_names: None, ..nmf.start(start) };
        cost::check_fit_memory(&Settings { rank: 1, ..nmf.settings }, &data, 0)?;
        let statistics = data.compute_statistics()?;
        let normalized = data.scaled(1.0 / replace_degenerate_scale(statistics.mean_abs_nonzero));
        if nmf.settings.loss.needs_double_precision(&normalized)? {
            return nmf.search_ranks(&data.cast::<f64>(), ranks, observer);
        }
        if ranks.first() == Some(&0) {
            return Err(Error::ZeroRank);
        }
        // Scales would change the meaning of a constraint.
        let is_scaled = nmf.settings.loss == Loss::Frobenius
            && nmf.settings.constraints == Constraints::default()
            && are_counts(&data)?
            && scaling::has_noise_of_counts(&data, ranks.last().copied().unwrap_or(1))?;
        let data = if is_scaled { scaling::equalize_noise(&data)? } else { data };
        let validation = CrossValidation::new(&data, &nmf.settings)?;
        let allowed = nmf.settings.constraints.fixed.max(1)..=validation.get_max_rank();
        let (testable, skipped): (Vec<usize>, Vec<usize>) =
            ranks.iter().partition(|rank| allowed.contains(rank));
        if testable.is_empty() {
            let (features, samples) = data.shape();
            let value = ranks.first().map_or("empty".into(), |first| format!("[{first}, …]"));
            let requirement =
                format!("within {allowed:?}, for {samples} samples of {features} features");
            return Err(Error::parameter("ranks", value, requirement));
        }
        let by_rank = validation.evaluate_ranks(&nmf, &data, &testable, observer)?;
        let losses = HeldOutLosses { by_rank, power: validation.score.residual_power() };
        let (RankScore { rank, error: relative_error, .. }, curve) = losses.select_best_rank();
        let range = losses.estimate_range(rank, nmf.settings.seed);
        let stop = if curve.len() < testable.len() { Stop::Interrupted } else { Stop::Converged };
        let is_highest =
            testable.len() > 1 && testable.last() == Some(&rank) && rank < *allowed.end();
        let mut notes = Note::from_statistics(&statistics);
        notes.extend(is_scaled.then_some(Note::ScaledCounts));
        notes.extend((!skipped.is_empty()).then_some(Note::SkippedRanks(skipped)));
        notes.extend((stop == Stop::Interrupted).then_some(Note::Interrupted));
        notes.extend(is_highest.then_some(Note::HighestRankChosen(rank)));
        notes.extend((range.start() < range.end()).then(|| Note::UncertainRank(range.clone())));
        Ok(RankSelection { rank, relative_error, range, curve, stop, notes })
    }
}
