//! Order statistics of the nonzero entries of each sample, or of each feature.

use nmf_core::backend::{LANES, TileReader, panel_range};
use nmf_core::blocks::Merge;
use nmf_core::quantile::compute_median;
use nmf_core::{Data, Real, Result};
use serde::{Deserialize, Serialize};

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct OrderStatistics {
    /// The lowest and the highest entry, if there is one.
    pub extremes: Option<[f64; 2]>,
    /// The first factor of γ: max(1, median |x| / `median_entry`). With a factor of one, all
    /// entries of a large sample would be classified as outliers.
    pub initial_scale: f64,
}

impl OrderStatistics {
    pub(super) fn compute<T: Real>(data: &Data<'_, T>, median_entry: f64) -> Vec<Self> {
        let parts = data.build_pass(32).map(|panels| {
            let (mut reader, mut samples) = (TileReader::new(data), vec![Vec::new(); LANES]);
            let mut statistics = Vec::with_capacity(panels.len() * LANES);
            for panel in panels {
                reader.visit(panel, |tile| {
                    // Missing entries and padding read as zero.
                    tile.for_each(|entry, _, lane| {
                        if tile.values[entry] != T::ZERO {
                            samples[lane].push(tile.values[entry].to_f64());
                        }
                    });
                });
                for values in &mut samples[..panel_range(panel, data.samples()).len()] {
                    let [min, max] = [f64::min, f64::max].map(|f| values.iter().copied().reduce(f));
                    values.iter_mut().for_each(|value| *value = value.abs());
                    let initial_scale = (compute_median(values) / median_entry).max(1.0);
                    statistics.push(Self { extremes: min.zip(max).map(Into::into), initial_scale });
                    values.clear();
                }
            }
            statistics
        });
        parts.concat()
    }
}

/// The statistics of each feature. Over several blocks, a scale is the mean of theirs.
#[derive(Serialize, Deserialize)]
pub(super) struct FeatureSummary {
    pub features: Vec<OrderStatistics>,
    sample_count: usize,
}

impl Merge for FeatureSummary {
    fn merge(mut self, next: Self) -> Result<Self> {
        self.sample_count += next.sample_count;
        let fraction = next.sample_count as f64 / self.sample_count as f64;
        for (own, next) in self.features.iter_mut().zip(next.features) {
            let extremes = own.extremes.into_iter().chain(next.extremes);
            own.extremes = extremes.reduce(|a, b| [a[0].min(b[0]), a[1].max(b[1])]);
            own.initial_scale += fraction * (next.initial_scale - own.initial_scale);
        }
        Ok(self)
    }
}

pub(super) fn summarize_features<T: Real>(
    data: &Data<'_, T>,
    &median_entry: &f64,
) -> FeatureSummary {
    let features = OrderStatistics::compute(&data.transposed(), median_entry);
    FeatureSummary { features, sample_count: data.samples() }
}
