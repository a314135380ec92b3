//! Summary statistics of the data, and the positions of invalid entries.

use serde::{Deserialize, Serialize};

use super::blocks::compute_block_statistics;
use super::scan::scan_entries;
use super::{Absent, Data, StorageView};
use crate::error::{Error, Result};
use crate::kernels::Real;

/// The zero-based index of an entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Position {
    /// The column.
    pub sample: usize,
    /// The row.
    pub feature: usize,
}

/// Statistics of the observed entries: those that are neither missing nor of weight zero.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct DataStatistics {
    /// The number of features.
    pub feature_count: usize,
    /// The number of samples.
    pub sample_count: usize,
    /// Whether weights were given.
    pub has_weights: bool,
    /// The root of the weighted sum of squares.
    pub norm: f64,
    /// The mean magnitude of the entries that are not zero; zero if there are none.
    pub mean_abs_nonzero: f64,
    /// The largest magnitude.
    pub max_abs: f64,
    /// The smallest magnitude above zero; infinity if there is none.
    pub min_abs_nonzero: f64,
    /// The sum of the weights.
    pub total_weight: f64,
    /// The number of positive entries.
    pub positive_count: usize,
    /// The number of negative entries.
    pub negative_count: usize,
    /// The number of zeros, absent ones included where they count as zeros.
    pub zero_count: usize,
    /// The position of a negative entry.
    pub first_negative: Option<Position>,
    /// The position of a NaN.
    pub first_missing: Option<Position>,
    /// The features with nothing but zeros and missing entries.
    pub empty_features: Vec<usize>,
    /// The samples with nothing but zeros and missing entries.
    pub empty_samples: Vec<usize>,
}

impl DataStatistics {
    /// The number of observed entries.
    pub fn observed_count(&self) -> usize {
        self.positive_count + self.negative_count + self.zero_count
    }

    /// How many of them are not zero.
    pub fn nonzero_count(&self) -> usize {
        self.positive_count + self.negative_count
    }

    /// Their mean magnitude, zeros included.
    pub fn mean_abs(&self) -> f64 {
        self.mean_abs_nonzero * self.nonzero_count() as f64 / self.observed_count().max(1) as f64
    }

    /// Whether under a quarter of them are not zero. Choices of algorithm follow this, never the
    /// storage, so that one matrix gives one result as a dense and as a sparse array.
    pub fn is_mostly_zero(&self) -> bool {
        self.nonzero_count() < self.observed_count() / 4
    }

    /// Whether the entries differ in weight: some are missing, or weights were given.
    pub fn is_weighted(&self) -> bool {
        self.has_weights
            || self.observed_count() < self.feature_count.saturating_mul(self.sample_count)
    }

    /// The mean weight over all entries, with zero for each missing one.
    pub fn mean_weight(&self) -> f64 {
        self.total_weight / (self.feature_count as f64 * self.sample_count as f64)
    }

    /// The statistics of these samples followed by those of `next`, which has the same features.
    pub fn merge(mut self, next: &Self) -> Result<Self> {
        Error::check_length("features in a block", self.feature_count, next.feature_count)?;
        let offset = self.sample_count;
        let shift = |at: Position| Position { sample: at.sample + offset, ..at };
        let nonzero_count = (self.nonzero_count() + next.nonzero_count()).max(1) as f64;
        let get_part = |of: &Self| of.nonzero_count() as f64 / nonzero_count * of.mean_abs_nonzero;
        self.empty_features.retain(|feature| next.empty_features.binary_search(feature).is_ok());
        self.empty_samples.extend(next.empty_samples.iter().map(|sample| sample + offset));
        Ok(Self {
            sample_count: offset + next.sample_count,
            has_weights: self.has_weights || next.has_weights,
            norm: self.norm.hypot(next.norm),
            mean_abs_nonzero: get_part(&self) + get_part(next),
            max_abs: self.max_abs.max(next.max_abs),
            min_abs_nonzero: self.min_abs_nonzero.min(next.min_abs_nonzero),
            total_weight: self.total_weight + next.total_weight,
            positive_count: self.positive_count + next.positive_count,
            negative_count: self.negative_count + next.negative_count,
            zero_count: self.zero_count + next.zero_count,
            first_negative: self.first_negative.or(next.first_negative.map(shift)),
            first_missing: self.first_missing.or(next.first_missing.map(shift)),
            ..self
        })
    }

    pub(crate) fn scaled(self, factor: f64) -> Self {
        Self {
            norm: self.norm * factor,
            mean_abs_nonzero: self.mean_abs_nonzero * factor,
            max_abs: self.max_abs * factor,
            min_abs_nonzero: self.min_abs_nonzero * factor,
            ..self
        }
    }

    fn transposed(self) -> Self {
        let transpose_position =
            |Position { sample, feature }| Position { sample: feature, feature: sample };
        Self {
            feature_count: self.sample_count,
            sample_count: self.feature_count,
            first_negative: self.first_negative.map(transpose_position),
            first_missing: self.first_missing.map(transpose_position),
            empty_features: self.empty_samples,
            empty_samples: self.empty_features,
            ..self
        }
    }
}

impl<'a, T: Real> Data<'a, T> {
    /// Reads every entry, once for all views of these data. Fails if they are empty or hold infinity.
    pub fn compute_statistics(&self) -> Result<DataStatistics> {
        Error::check_non_empty(self.shape())?;
        let transposed = self.values.transposed;
        // Not `get_or_init`: a thread that waits inside a pass may pick up a task that asks again.
        let stored = match self.statistics.get() {
            Some(stored) => stored,
            None => {
                let mut stored = if transposed { self.transposed().cast() } else { self.cast() };
                // The weights of absent zeros are only seen by visiting them.
                (stored.values.scale, stored.has_dense_iteration) = (1.0, self.weights.is_some());
                let found = match self.has_blocks() {
                    // A failure to reach the blocks may not recur, so it is not cached.
                    true => Ok(stored.map_blocks(compute_block_statistics, ())?),
                    false => scan_entries(&stored),
                };
                self.statistics.get_or_init(|| found)
            }
        };
        match stored.clone() {
            Ok(statistics) if transposed => Ok(statistics.transposed().scaled(self.values.scale)),
            Ok(statistics) => Ok(statistics.scaled(self.values.scale)),
            Err(Error::Infinite { what, feature, sample }) if transposed => {
                Err(Error::Infinite { what, feature: sample, sample: feature })
            }
            Err(error) => Err(error),
        }
    }

    /// The statistics, unless an entry is NaN, which `method` cannot take.
    pub fn require_complete(&self, method: &'static str) -> Result<DataStatistics> {
        let statistics = self.compute_statistics()?;
        match statistics.first_missing {
            Some(Position { sample, feature }) => Err(Error::Missing { method, feature, sample }),
            None => Ok(statistics),
        }
    }

    /// The statistics, unless an entry is negative, which `method` cannot take.
    pub fn require_non_negative(&self, method: &'static str) -> Result<DataStatistics> {
        let statistics = self.compute_statistics()?;
        let Some(Position { sample, feature }) = statistics.first_negative else {
            return Ok(statistics);
        };
        let mut stored = self.cast::<f64>();
        stored.values.scale = 1.0;
        let value = match stored.has_blocks() {
            true => stored.select_samples(&[sample])?.values.get(feature, 0),
            false => stored.values.get(feature, sample),
        };
        Err(Error::Negative { method, feature, sample, value })
    }

    /// These data as weights, or `None` if they are all one and so change nothing.
    pub(super) fn validate_as_weights(self) -> Result<Option<StorageView<'a>>> {
        let unweighted =
            Self { weights: None, absent: Absent::Zero, statistics: Default::default(), ..self };
        let invalid_position = match unweighted.compute_statistics() {
            Ok(statistics) => match statistics.first_negative.or(statistics.first_missing) {
                None if (
                    statistics.zero_count,
                    statistics.mean_abs_nonzero,
                    statistics.max_abs,
                ) == (0, 1.0, 1.0) =>
                {
                    return Ok(None);
                }
                invalid_position => invalid_position,
            },
            Err(Error::Infinite { feature, sample, .. }) => Some(Position { sample, feature }),
            Err(error) => return Err(error),
        };
        match invalid_position {
            Some(Position { sample, feature }) => {
                let value = format!(
                    "{} at sample {sample}, feature {feature}",
                    unweighted.values.get(feature, sample)
                );
                Err(Error::parameter("a weight", value, "finite and not negative"))
            }
            None => Ok(Some(unweighted.values)),
        }
    }
}
