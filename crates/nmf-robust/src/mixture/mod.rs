//! The truncated Cauchy loss with a scale and a truncation point for each entry.
//!
//! An entry is an inlier, whose residual e has the density 2/(πγ)·u⁻² with u = 1 + e²/γ², or else
//! an outlier, whose value x does not depend on the prediction. Its inlier probability is
//!
//! ```text
//! z = 1/(1 + c·u²),    c = (πγ/2) · (the outliers' density at x) · (the odds of an outlier)
//! ```
//!
//! which is a soft truncation of the Cauchy loss ln u at −½·ln c.
//!
//! - γ is a product of factors for the feature, the sample and the bin of the prediction.
//! - The outliers' [density] is uniform over each feature's range, plus peaks at recurring values.
//! - A zero is data or a [dropout](crate::dropout), so its c is the odds of a dropout.
//! - Where adjacent features have correlated residuals, e is what remains after a regression on
//!   the [neighbors].
//! - An outlier's clean value has a weak prior: the median entry, with a deviation of half the range.
//!
//! A finished fit weights an entry by z, so clean data are fitted by least squares. The EM weight
//! z/u would discount their detail, and is used only in the continuation.

mod density;
mod em;
mod loss;
mod neighbors;
mod order_statistics;
mod parameters;
mod schedule;

use nmf_core::blocks::TaskTable;
use nmf_core::{Data, Factor, Problem, Real};
use serde::{Deserialize, Serialize};

use crate::dropout::{BIN_COUNT, INITIAL_DROPOUT_ODDS};
use crate::residuals::{MIN_RELATIVE_NOISE, ResidualStatistics};
pub(crate) use loss::ContinuationLoss;
use neighbors::Targets;
use order_statistics::{OrderStatistics, summarize_features};
pub(crate) use schedule::fit_mixture;

/// The highest fraction that the loss is documented for. EM must approach it from above: an
/// outlier that is fitted early has a small residual from then on.
const INITIAL_OUTLIER_FRACTION: f64 = 0.4;

/// The parameters of the mixture that all samples share.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct OutlierMixture {
    /// The lowest entry, and the distance from there to the highest.
    min_entry: f64,
    range: f64,
    median_entry: f64,
    /// γ is the product of this, the next two and the sample's factor.
    global_scale: f64,
    feature_scales: Vec<f64>,
    prediction_scales: [f64; BIN_COUNT],
    /// The probability that an entry which is not a dropout is an outlier.
    outlier_fraction: f64,
    /// The range of each feature's nonzero entries, over `range`.
    feature_ranges: Vec<f64>,
    /// The outliers' density in each bin, over that of a uniform distribution.
    density: [f64; BIN_COUNT],
    dropout_fraction: f64,
    dropout_odds: f64,
    /// The correlation of each feature's residuals with the previous feature's. All zeros disable
    /// the regression.
    correlations: Vec<f64>,
}

/// The parameters that belong to single samples.
#[derive(Clone, Serialize, Deserialize)]
#[serde(bound = "")]
pub(crate) struct SampleParameters<T: Real> {
    /// Each sample's factor of γ, and the odds that one of its entries is an outlier.
    scales_and_odds: Factor<f64>,
    targets: Option<Targets<T>>,
}

impl<T: Real> SampleParameters<T> {
    fn from_fn(sample_count: usize, get_scale_and_odds: impl Fn(usize) -> [f64; 2]) -> Self {
        let scales_and_odds = Factor::from_fn(sample_count, 2, |j, k| get_scale_and_odds(j)[k]);
        Self { scales_and_odds, targets: None }
    }

    /// A factor of one, and the same `odds`, for every sample of `data`.
    fn from_odds(data: &Data<'_, T>, odds: f64) -> Self {
        Self { scales_and_odds: data.cast().map_blocks(repeat_odds, (&odds,)), targets: None }
    }
}

fn repeat_odds(data: &Data<'_, f64>, &odds: &f64) -> Factor<f64> {
    SampleParameters::<f64>::from_fn(data.samples(), |_| [1.0, odds]).scales_and_odds
}

pub(crate) fn register_tasks<T: Real>(table: &mut TaskTable) {
    table
        .add(repeat_odds)
        .add(summarize_features::<T>)
        .add(em::compute_statistics::<T>)
        .add_without_data(em::update_samples)
        .add(neighbors::sum_adjacent_products::<T>)
        .add(neighbors::compute_targets::<T>);
}

impl OutlierMixture {
    /// A mixture whose scale covers the `residuals` of the initial factors.
    fn new<T: Real>(problem: &Problem<'_, T>, residuals: ResidualStatistics) -> Self {
        let ResidualStatistics { median_entry, noise_std } = residuals;
        let features = problem.data().map_blocks(summarize_features, (&median_entry,)).features;
        let zero = (problem.statistics().zero_count > 0).then_some(0.0);
        let extremes = || features.iter().flat_map(|f| f.extremes).flatten().chain(zero);
        let min_entry = extremes().fold(f64::INFINITY, f64::min);
        let range = (extremes().fold(min_entry, f64::max) - min_entry)
            .max(MIN_RELATIVE_NOISE * median_entry);
        let get_relative_range = |feature: &OrderStatistics| match feature.extremes {
            Some([min, max]) if max > min => (max - min) / range,
            _ => 1.0,
        };
        Self {
            min_entry,
            range,
            median_entry,
            global_scale: noise_std,
            feature_scales: features.iter().map(|feature| feature.initial_scale).collect(),
            prediction_scales: [1.0; BIN_COUNT],
            outlier_fraction: INITIAL_OUTLIER_FRACTION,
            feature_ranges: features.iter().map(get_relative_range).collect(),
            density: [1.0; BIN_COUNT],
            dropout_fraction: 0.0,
            dropout_odds: INITIAL_DROPOUT_ODDS,
            correlations: vec![0.0; features.len()],
        }
    }

    pub(crate) fn feature_count(&self) -> usize {
        self.feature_scales.len()
    }

    /// The fraction of entries that are outliers of either kind.
    pub(crate) fn total_outlier_fraction(&self) -> f64 {
        self.dropout_fraction + (1.0 - self.dropout_fraction) * self.outlier_fraction
    }

    fn min_scale(&self) -> f64 {
        MIN_RELATIVE_NOISE * self.median_entry
    }

    /// The mixture of some features, which need not be adjacent any more.
    pub(crate) fn select_features(&self, features: &[usize]) -> Self {
        let [feature_scales, feature_ranges] = [&self.feature_scales, &self.feature_ranges]
            .map(|values| features.iter().map(|&i| values.get(i).map_or(1.0, |&v| v)).collect());
        Self { feature_scales, feature_ranges, correlations: vec![0.0; features.len()], ..*self }
    }

    /// The same mixture for data that are `factor` times as large.
    pub(crate) fn scaled(self, factor: f64) -> Self {
        let [min_entry, range, global_scale, median_entry] =
            [self.min_entry, self.range, self.global_scale, self.median_entry].map(|x| factor * x);
        Self { min_entry, range, global_scale, median_entry, ..self }
    }

    /// The parameters of samples that do not differ from the training data as a whole.
    pub(crate) fn build_average_samples<T: Real>(&self, data: &Data<'_, T>) -> SampleParameters<T> {
        SampleParameters::from_odds(data, to_odds(self.outlier_fraction))
    }
}

fn to_odds(probability: f64) -> f64 {
    probability / (1.0 - probability)
}
