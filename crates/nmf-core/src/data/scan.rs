//! The pass that computes the [`DataStatistics`].

use super::{Data, DataStatistics, Position, Tile, TileReader};
use crate::error::{Error, Result};
use crate::kernels::{LANES, Lanes, Real, end_row, sum_lanes, vectorize};
use crate::parallel::panel_range;

/// Running sums, one for each lane so that they vectorize.
#[derive(Clone, Copy, Default)]
struct Sums {
    min_abs: Lanes<f64>,
    squares: Lanes<f64>,
    magnitudes: Lanes<f64>,
    max_abs: Lanes<f64>,
    positives: Lanes<f64>,
    negatives: Lanes<f64>,
    observed: Lanes<f64>,
}

#[derive(Default)]
struct StatisticsAccumulator {
    sums: Sums,
    /// Summed only if weights were given.
    weights: Lanes<f64>,
    first_negative: Option<Position>,
    first_missing: Option<Position>,
    first_infinite: Option<Position>,
    used_features: Vec<bool>,
    empty_samples: Vec<usize>,
}

impl Sums {
    /// Returns whether any of the values is NaN.
    #[inline(always)]
    fn add(&mut self, values: &[f64], weights: &[f64]) -> bool {
        let ((rows, rest), (row_weights, rest_weights)) = (values.as_chunks(), weights.as_chunks());
        let mut has_nan = self.add_rows(rows, row_weights);
        if !rest.is_empty() {
            let [mut values, mut weights] = [[0.0; LANES]; 2];
            values[..rest.len()].copy_from_slice(rest);
            weights[..rest.len()].copy_from_slice(rest_weights);
            has_nan |= self.add_rows(&[values], &[weights]);
        }
        has_nan
    }

    /// Goes down a few lanes at a time, so that their sums stay in registers.
    #[inline(always)]
    fn add_rows(&mut self, rows: &[Lanes<f64>], weights: &[Lanes<f64>]) -> bool {
        const WIDTH: usize = 4;
        let count = |condition: bool| if condition { 1.0 } else { 0.0 };
        let mut missing = [0.0; WIDTH];
        for strip in 0..LANES / WIDTH {
            let Self { min_abs, squares, magnitudes, max_abs, positives, negatives, observed } =
                self;
            let mut fields =
                [min_abs, squares, magnitudes, max_abs, positives, negatives, observed]
                    .map(|lanes| &mut lanes.as_chunks_mut::<WIDTH>().0[strip]);
            let mut sums = fields.each_ref().map(|sums| **sums);
            let [min_abs, squares, magnitudes, max_abs, positives, negatives, observed] = &mut sums;
            for (values, weights) in rows.iter().zip(weights) {
                for i in 0..WIDTH {
                    let (value, weight) = (values[strip * WIDTH + i], weights[strip * WIDTH + i]);
                    let is_observed = (weight > 0.0) & !value.is_nan();
                    missing[i] += count(value.is_nan());
                    let value = if is_observed { value } else { 0.0 };
                    observed[i] += count(is_observed);
                    let nonzero = if value == 0.0 { f64::INFINITY } else { value.abs() };
                    min_abs[i] = nonzero.clamp_max(min_abs[i]);
                    squares[i] += weight * value * value;
                    magnitudes[i] += value.abs();
                    max_abs[i] = value.abs().clamp_min(max_abs[i]);
                    positives[i] += count(value > 0.0);
                    negatives[i] += count(value < 0.0);
                }
                end_row();
            }
            fields.iter_mut().zip(sums).for_each(|(field, sums)| **field = sums);
        }
        missing != [0.0; WIDTH]
    }
}

impl StatisticsAccumulator {
    fn add(&mut self, tile: &Tile<'_, f64>, used_samples: &mut Lanes<bool>) {
        let sums = &mut self.sums;
        let missing = vectorize(
            #[inline(always)]
            || sums.add(tile.values, tile.weights),
        );
        let is_observed = |entry: usize| tile.weights[entry] > 0.0;
        if missing && self.first_missing.is_none() {
            self.first_missing = find_first_position(tile, |entry| tile.values[entry].is_nan());
        }
        if self.first_negative.is_none() && sums.negatives != [0.0; LANES] {
            self.first_negative =
                find_first_position(tile, |entry| is_observed(entry) && tile.values[entry] < 0.0);
        }
        if self.first_infinite.is_none() && sums.max_abs.contains(&f64::INFINITY) {
            self.first_infinite = find_first_position(tile, |entry| {
                is_observed(entry) && tile.values[entry].is_infinite()
            });
        }
        let is_used = |value: f64, weight: f64| (weight > 0.0) & (value.abs() > 0.0);
        let Some(panel) = tile.feature_panel() else {
            return tile.for_each(|entry, feature, lane| {
                let used = is_used(tile.values[entry], tile.weights[entry]);
                self.used_features[feature] |= used;
                used_samples[lane] |= used;
            });
        };
        // In most dense data the first entry is not zero, which ends each search.
        let rows =
            || tile.values.as_chunks::<LANES>().0.iter().zip(tile.weights.as_chunks::<LANES>().0);
        for (used, (values, weights)) in self.used_features[panel * LANES..].iter_mut().zip(rows())
        {
            *used = *used || values.iter().zip(weights).any(|(&x, &weight)| is_used(x, weight));
        }
        for (lane, used) in used_samples.iter_mut().enumerate() {
            *used = *used || rows().any(|(values, weights)| is_used(values[lane], weights[lane]));
        }
    }
}

fn find_first_position(tile: &Tile<'_, f64>, matches: impl Fn(usize) -> bool) -> Option<Position> {
    let mut first = None;
    tile.for_each(|entry, feature, lane| {
        let position = Position { sample: tile.panel * LANES + lane, feature };
        if matches(entry) && first.is_none_or(|first| position < first) {
            first = Some(position);
        }
    });
    first
}

fn accumulate_groups(data: &Data<'_, f64>) -> Vec<StatisticsAccumulator> {
    let (features, samples) = data.shape();
    data.prepare_pass();
    data.build_pass(16).map(|panels| {
        let mut reader = TileReader::unmasked(data);
        let mut accumulator = StatisticsAccumulator {
            used_features: vec![false; features],
            ..StatisticsAccumulator::default()
        };
        accumulator.sums.min_abs = [f64::INFINITY; LANES];
        for panel in panels {
            let mut used = [false; LANES];
            reader.visit(panel, |tile| {
                accumulator.add(tile, &mut used);
                if data.has_weights() {
                    tile.for_each(|entry, _, lane| {
                        let is_known = !tile.values[entry].is_nan();
                        accumulator.weights[lane] +=
                            if is_known { tile.weights[entry] } else { 0.0 };
                    });
                }
            });
            accumulator
                .empty_samples
                .extend(panel_range(panel, samples).filter(|sample| !used[sample % LANES]));
        }
        accumulator
    })
}

pub(super) fn scan_entries(data: &Data<'_, f64>) -> Result<DataStatistics> {
    let accumulators = accumulate_groups(data);
    if let Some(Position { sample, feature }) =
        accumulators.iter().find_map(|accumulator| accumulator.first_infinite)
    {
        return Err(Error::Infinite { what: "the data", feature, sample });
    }
    let total = |sum: fn(&Sums) -> &Lanes<f64>| {
        accumulators.iter().map(|accumulator| sum_lanes(sum(&accumulator.sums))).sum::<f64>()
    };
    let max_abs =
        accumulators.iter().flat_map(|accumulator| accumulator.sums.max_abs).fold(0.0, f64::max);
    if max_abs.is_normal() && !(1e-140..1e140).contains(&max_abs) {
        // The squares have overflowed or underflowed.
        return Ok(scan_entries(&data.scaled(1.0 / max_abs))?.scaled(max_abs));
    }
    let (positives, negatives) = (total(|sums| &sums.positives), total(|sums| &sums.negatives));
    let absent = if data.has_implicit_zeros() {
        data.features().saturating_mul(data.samples()) - data.entry_count()
    } else {
        0
    };
    let mut used_features = vec![false; data.features()];
    for accumulator in &accumulators {
        used_features.iter_mut().zip(&accumulator.used_features).for_each(|(all, one)| *all |= one);
    }
    Ok(DataStatistics {
        feature_count: data.features(),
        sample_count: data.samples(),
        has_weights: data.has_weights(),
        zero_count: absent + (total(|sums| &sums.observed) - positives - negatives) as usize,
        norm: total(|sums| &sums.squares).sqrt(),
        mean_abs_nonzero: total(|sums| &sums.magnitudes) / (positives + negatives).max(1.0),
        max_abs,
        min_abs_nonzero: accumulators
            .iter()
            .flat_map(|accumulator| accumulator.sums.min_abs)
            .fold(f64::INFINITY, f64::min),
        total_weight: match data.has_weights() {
            true => accumulators.iter().map(|accumulator| sum_lanes(&accumulator.weights)).sum(),
            false => absent as f64 + total(|sums| &sums.observed),
        },
        positive_count: positives as usize,
        negative_count: negatives as usize,
        first_negative: accumulators.iter().find_map(|accumulator| accumulator.first_negative),
        first_missing: accumulators.iter().find_map(|accumulator| accumulator.first_missing),
        empty_features: (0..data.features()).filter(|&i| !used_features[i]).collect(),
        empty_samples: accumulators
            .iter()
            .flat_map(|accumulator| &accumulator.empty_samples)
            .copied()
            .collect(),
    })
}
