//! Estimates the mixture from the residuals of a fit, by expectation maximization.
//!
//! An iteration is one pass. At the right γ, the inliers' mean of 4e²/(γ² + e²) is one, so each
//! factor of γ² is multiplied by that mean over its entries.

use nmf_core::backend::{LANES, Lanes, Pass, TILE, Tile, fold_predictions, sum_lanes};
use nmf_core::blocks::Merge;
use nmf_core::{Data, Factor, Factors, Real, Result};
use serde::{Deserialize, Serialize};

use super::density::estimate_density;
use super::loss::{ClippingBounds, TilePosterior, for_entries};
use super::{BIN_COUNT, INITIAL_OUTLIER_FRACTION, OutlierMixture, SampleParameters, to_odds};
use crate::dropout::estimate_dropout_rate;
use crate::losses::compute_squared_ratio;

/// The EM iterations between two updates of the factors.
const EM_ITERATIONS: usize = 2;
/// Zero is a fixed point of EM, so the fraction stays above it.
const MIN_OUTLIER_FRACTION: f64 = 1e-5;
pub(super) const MAX_OUTLIER_FRACTION: f64 = 0.8;
/// Each factor of γ is estimated as if this many more entries had shown it to be one.
const PRIOR_ENTRY_COUNT: f64 = 5.0;

/// The statistics of a sample: Σz and Σz·4e²/(γ² + e²) over its unclipped entries, its number of
/// entries, its expected numbers of outliers and of dropouts, and the sum of its predictions.
const STATISTIC_COUNT: usize = 6;
type EntryTerms<T> = [[T; TILE]; STATISTIC_COUNT];

/// The statistics that all samples share.
#[derive(Serialize, Deserialize)]
pub(super) struct GlobalStatistics {
    /// The first two statistics of a sample, for each bin of the prediction and then each feature.
    scales: Vec<[f64; 2]>,
    /// Entry counts by the bin of the value, then of the prediction. The last row is for zeros.
    histogram: Vec<[f64; BIN_COUNT]>,
}

impl OutlierMixture {
    /// Updates the shared parameters and each sample's. A sample's outlier fraction exceeds the
    /// global one only up to `max_sample_fraction`.
    pub(super) fn run_em<T: Real>(
        &mut self,
        data: &Data<'_, T>,
        Factors { components, coefficients }: &Factors<T>,
        samples: &mut SampleParameters<T>,
        max_sample_fraction: f64,
    ) {
        for _ in 0..EM_ITERATIONS {
            let (by_sample, global) = data.map_blocks(
                compute_statistics,
                (&*self, components, coefficients, &*samples, &true),
            );
            let GlobalStatistics { scales, histogram } = global.expect("it was requested");
            let sums = by_sample.sums();
            let [weight, squares, entries, outliers, dropouts] = std::array::from_fn(|k| sums[k]);

            let growth = (squares + 1.0) / (weight + 1.0);
            self.global_scale = (self.global_scale * growth.sqrt()).max(self.min_scale());
            let factors = self.prediction_scales.iter_mut().chain(&mut self.feature_scales);
            factors
                .zip(scales)
                .for_each(|(factor, sums)| *factor = update_factor(*factor, sums, growth));

            let totals = std::array::from_fn(|bin| histogram.iter().map(|row| row[bin]).sum());
            let counts = std::array::from_fn(|bin| [totals[bin], histogram[BIN_COUNT][bin]]);
            [self.dropout_fraction, self.dropout_odds] = estimate_dropout_rate(&counts, dropouts);
            self.outlier_fraction = (outliers / (entries - dropouts).max(1.0))
                .clamp(MIN_OUTLIER_FRACTION, MAX_OUTLIER_FRACTION);
            self.density = estimate_density(&histogram, &totals, self.outlier_fraction);
            let arguments =
                (&*self, &samples.scales_and_odds, &by_sample, &growth, &max_sample_fraction);
            samples.scales_and_odds = by_sample.map_blocks(update_samples, arguments);
        }
    }

    /// Updates each sample's parameters from its own residuals alone.
    pub(super) fn run_sample_em<T: Real>(
        &self,
        data: &Data<'_, T>,
        components: &Factor<T>,
        coefficients: &Factor<T>,
        samples: &mut SampleParameters<T>,
    ) {
        self.update_targets(data, components, coefficients, samples);
        for _ in 0..EM_ITERATIONS {
            let (by_sample, _) = data.map_blocks(
                compute_statistics,
                (self, components, coefficients, &*samples, &false),
            );
            let arguments =
                (self, &samples.scales_and_odds, &by_sample, &1.0, &MAX_OUTLIER_FRACTION);
            samples.scales_and_odds = by_sample.map_blocks(update_samples, arguments);
        }
    }

    /// Each sample's parameters, for a finished fit.
    pub(crate) fn estimate_samples<T: Real>(
        &self,
        data: &Data<'_, T>,
        components: &Factor<T>,
        coefficients: &Factor<T>,
    ) -> SampleParameters<T> {
        let (data, odds) = (data.with_dense_iteration(), to_odds(INITIAL_OUTLIER_FRACTION));
        let mut samples = SampleParameters::from_odds(&data, odds);
        (0..3).for_each(|_| self.run_sample_em(&data, components, coefficients, &mut samples));
        samples
    }

    /// Statistics by feature are as large as a few samples, so each group needs many samples.
    pub(super) fn build_statistics_pass<T: Real>(
        data: &Data<'_, T>,
        components: &Factor<T>,
    ) -> Pass {
        data.build_pass(components.rank() + 64).limit_groups((data.samples() / 128).max(2))
    }
}

/// The next `scales_and_odds` of the samples. `global_growth` is that of the global γ².
pub(super) fn update_samples(
    mixture: &OutlierMixture,
    scales_and_odds: &Factor<f64>,
    by_sample: &Factor<f64>,
    &global_growth: &f64,
    &max_fraction: &f64,
) -> Factor<f64> {
    let mut updated = scales_and_odds.clone();
    updated.update(|sample, index, scale| {
        let [weight, squares, entries, outliers, _, predicted] =
            std::array::from_fn(|k| by_sample.get(sample, k));
        if index == 0 {
            return update_factor(scale, [weight, squares], global_growth);
        }
        // One standard error below the sample's own fraction, and at least the global one.
        let lower_bound = (outliers - outliers.sqrt()) / entries.max(1.0);
        // The outliers of a sample above the training data's range have a lower density.
        let sample_range = 2.0 * (predicted / entries.max(1.0) - mixture.min_entry);
        to_odds(lower_bound.min(max_fraction).max(mixture.outlier_fraction))
            / (sample_range / mixture.range).max(1.0)
    });
    updated
}

pub(super) fn compute_statistics<T: Real>(
    data: &Data<'_, T>,
    mixture: &OutlierMixture,
    w: &Factor<T>,
    h: &Factor<T>,
    samples: &SampleParameters<T>,
    needs_global: &bool,
) -> (Factor<f64>, Option<GlobalStatistics>) {
    let (loss, bounds) = (mixture.build_loss(data, samples), ClippingBounds::new(mixture));
    let (mut by_sample, pass) =
        (Factor::zeros(h.len(), STATISTIC_COUNT), OutlierMixture::build_statistics_pass(data, w));
    let groups = pass.ranges().zip(pass.split(by_sample.rows_mut(), STATISTIC_COUNT));
    let groups = groups.map(|(panels, rows)| {
        (panels.start, rows, needs_global.then(|| GlobalStatistics::new(w.len())))
    });
    let parts =
        fold_predictions(data, w, h, pass, groups, |(first_panel, rows, global), tile, p, z| {
            let (count, posterior) = (p.len(), &mut TilePosterior::zeros());
            loss.run_e_step(tile, p, posterior, z);
            let (x, weights, z) = (&tile.values[..count], &tile.weights[..count], &z[..count]);
            let mut all_terms: EntryTerms<T> = [[T::ZERO; TILE]; STATISTIC_COUNT];
            let (terms, posterior, p) = (&mut all_terms, &*posterior, &p[..count]);
            for_entries!(entry in count, move {
                let residual = x[entry] - p[entry] - posterior.offsets[entry];
                let ratio = compute_squared_ratio(residual, T::ONE / posterior.scales[entry]);
                let (x, z, p) = (x[entry], z[entry], p[entry]);
                let weight = if bounds.is_clipped(x) { T::ZERO } else { z };
                let observed = if weights[entry] > T::ZERO { T::ONE } else { T::ZERO };
                let dropout = if bounds.is_dropout_value(x) { observed - z } else { T::ZERO };
                terms[0][entry] = weight;
                terms[1][entry] = T::from_f64_lossy(4.0) * weight * (ratio / (T::ONE + ratio));
                terms[2][entry] = observed;
                terms[3][entry] = observed - z - dropout;
                terms[4][entry] = dropout;
                terms[5][entry] = observed * p;
            });
            let sums: &mut [Lanes<f64>] =
                &mut rows[(tile.panel - *first_panel) * STATISTIC_COUNT..];
            all_terms.iter().zip(sums).for_each(|(terms, sums)| tile.add_by_sample(terms, sums));
            if let Some(global) = global {
                global.add_tile(tile, posterior, &all_terms, bounds);
            }
        });
    let global =
        parts.into_iter().filter_map(|(_, _, global)| global).reduce(GlobalStatistics::add);
    (by_sample, global)
}

impl Merge for GlobalStatistics {
    fn merge(self, next: Self) -> Result<Self> {
        Ok(self.add(next))
    }
}

impl GlobalStatistics {
    fn new(feature_count: usize) -> Self {
        let scales = vec![[0.0; 2]; BIN_COUNT + feature_count];
        Self { scales, histogram: vec![[0.0; BIN_COUNT]; BIN_COUNT + 1] }
    }

    fn add_tile<T: Real>(
        &mut self,
        tile: &Tile<'_, T>,
        posterior: &TilePosterior<T>,
        [weights, squares, observed, ..]: &EntryTerms<T>,
        bounds: ClippingBounds<T>,
    ) {
        let mut add = |index: usize, weight: f64, square: f64| {
            self.scales[index] = [self.scales[index][0] + weight, self.scales[index][1] + square];
        };
        for (entry, &value) in tile.values.iter().enumerate().take(TILE) {
            let (row, bin) =
                (posterior.value_bins[entry].into(), posterior.prediction_bins[entry].into());
            add(bin, weights[entry].to_f64(), squares[entry].to_f64());
            let row = if bounds.is_dropout_value(value) { BIN_COUNT } else { row };
            self.histogram[row][bin] += observed[entry].to_f64();
        }
        let Some(panel) = tile.feature_panel() else {
            return tile.for_each(|entry, feature, _| {
                add(BIN_COUNT + feature, weights[entry].to_f64(), squares[entry].to_f64());
            });
        };
        let rows = weights[..tile.values.len()].as_chunks().0.iter().zip(squares.as_chunks().0);
        for (index, (weights, squares)) in (BIN_COUNT + panel * LANES..).zip(rows) {
            add(index, sum_lanes(weights), sum_lanes(squares));
        }
    }

    fn add(mut self, other: Self) -> Self {
        let sums = self.scales.iter_mut().flatten().chain(self.histogram.as_flattened_mut());
        let terms = other.scales.iter().flatten().chain(other.histogram.as_flattened());
        sums.zip(terms).for_each(|(sum, term)| *sum += term);
        self
    }
}

/// The next value of a `factor` of γ, where the global γ² grows by `global_growth`.
fn update_factor(factor: f64, [weight, squares]: [f64; 2], global_growth: f64) -> f64 {
    let squares = factor * factor * squares / global_growth;
    ((squares + PRIOR_ENTRY_COUNT) / (weight + PRIOR_ENTRY_COUNT)).sqrt()
}
