//! Logistic regression with noisy labels: which neighborhoods hold a truly black (or white) pixel.
//!
//! P(observed black | neighbors) = a + k·σ(θᵀf), with the rates a and k known. The features f
//! exclude the pixel itself, so its noise cannot leak in. θ maximizes the ridge-penalized
//! likelihood on a subsample of the damaged stack, by Fisher scoring. Prediction costs O(1) per
//! pixel.

use std::array::from_fn;
use std::num::Wrapping;

use nalgebra::{DMatrix, DVector, SVector};
use nmf_core::{Real, linalg};

use crate::parallel::{find_where, map_parallel, update_vectorized};
use crate::sampling::{get_quasi_random, sample_evenly, sample_stratified};
use crate::stack::StackShape;

/// The radii of the square windows. Without the smallest or the largest, shapes lose up to 0.9 dB.
const RADII: [usize; 3] = [1, 2, 4];
const PADDING: usize = RADII[2] + 1;
/// The 4-neighborhood and the squares.
const WINDOW_COUNT: usize = RADII.len() + 1;
/// Three for each window, one for the other images, and an intercept.
const FEATURE_COUNT: usize = 3 * WINDOW_COUNT + 2;
type Features = [f32; FEATURE_COUNT];

/// The maximum numbers of candidate pixels and of training examples, which bound the cost.
const MAX_CANDIDATES: usize = 1 << 16;
const MAX_EXAMPLES: usize = 1 << 13;
/// The sampling rate of candidates far from the boundary of a black area (0.5 dB on soft shapes).
const UNIFORM_AREA_RATE: f32 = 0.15;
/// Keeps the log-odds of a fraction finite.
const FRACTION_FLOOR: f32 = 0.02;
/// A normal prior on each weight, with a standard deviation of 3.2.
const RIDGE_WEIGHT: f64 = 0.1;
const MAX_ITERATIONS: usize = 14;
/// Fisher scoring stops once no weight changes by more than this.
const WEIGHT_TOLERANCE: f64 = 0.01;
/// The summed-area table holds values in this many levels, so that its sums are exact.
const LEVEL_COUNT: f32 = 255.0;
/// The number of rows in one task.
const BAND_HEIGHT: usize = 64;

/// The fractions of one image that noise set to an extreme, set to the other, and left unchanged.
#[derive(Clone, Copy)]
pub(super) struct NoiseRates {
    pub own: f32,
    pub opposite: f32,
    pub uncorrupted: f32,
}

impl NoiseRates {
    /// An unbiased estimate of whether a value is truly at the extreme.
    fn debias_label(self, is_extreme: bool) -> f32 {
        (f32::from(is_extreme) - self.own) / self.uncorrupted
    }
}

/// θᵀf for each value at `extreme`, given the noise `rates` of each image.
pub(super) fn predict_log_odds(
    shape: StackShape,
    observed: &[f32],
    extreme: f32,
    rates: &[NoiseRates],
) -> Vec<f32> {
    let (width, pixel_count) = (shape.width, shape.pixels());
    let mut label_sums = vec![0.0; shape.features()];
    for (image, rates) in observed.chunks(shape.features()).zip(rates) {
        let pairs = label_sums.iter_mut().zip(image);
        pairs.for_each(|(sum, &value)| *sum += rates.debias_label(value == extreme));
    }
    let create_plane = |index: usize| {
        let values = &observed[index * pixel_count..][..pixel_count];
        let label_sums = &label_sums[index % shape.channels * pixel_count..];
        let table = build_summed_area_table(values, width, extreme);
        Plane { shape, values, extreme, rates: rates[index / shape.channels], table, label_sums }
    };
    let planes = 0..shape.count * shape.channels;
    let noisy: Vec<usize> =
        planes.filter(|plane| rates[plane / shape.channels].own > 0.0).collect();
    let training = sample_evenly(noisy.len(), MAX_CANDIDATES.div_ceil(pixel_count.min(1024)));
    let examples = map_parallel(&training, |_, &index| {
        create_plane(noisy[index]).sample_examples(MAX_CANDIDATES / training.len())
    });
    let weights = fit_weights(&examples.concat());

    let mut log_odds = vec![0.0; observed.len()];
    map_parallel(log_odds.chunks_mut(pixel_count), |index, log_odds| {
        let plane = create_plane(index);
        map_parallel(log_odds.chunks_mut(BAND_HEIGHT * width), |band, log_odds| {
            let start = band * BAND_HEIGHT * width;
            for offset in find_where(&plane.values[start..][..log_odds.len()], |x| x == extreme) {
                let features = plane.compute_features(start + offset);
                log_odds[offset] = SVector::from(features).dot(&SVector::from(weights));
            }
        });
    });
    log_odds
}

/// Four 16-bit sums over some pixels: the numbers that are known, at the extreme and at the opposite
/// one, and the midtones' summed distance from the extreme. Sums wrap, which leaves those of a window
/// exact.
type Sums = Wrapping<u64>;

#[inline(always)]
fn summarize_value(value: f32, extreme: f32) -> Sums {
    let distance = (value - extreme).abs();
    // Adding 2²³ leaves an integer in the low bits, and vectorizes, unlike a saturating cast.
    let level = (if distance < 1.0 { distance * LEVEL_COUNT } else { 0.0 } + 8388608.0).to_bits();
    let counts = u64::from(!value.is_nan())
        | u64::from(distance == 0.0) << 16
        | u64::from(distance == 1.0) << 32;
    Wrapping(counts | u64::from(level) << 48)
}

/// The table is of the plane with `PADDING` unknown pixels on every side.
fn build_summed_area_table(values: &[f32], width: usize, extreme: f32) -> Vec<Sums> {
    let stride = width + 2 * PADDING;
    let mut table = Vec::with_capacity((values.len() / width + 2 * PADDING) * stride);
    let (mut sums, mut summaries) = (vec![Sums::default(); stride], vec![Sums::default(); stride]);
    table.resize(PADDING * stride, Sums::default());
    for row in values.chunks(width) {
        update_vectorized(&mut summaries[PADDING..][..width], [row], move |_, [value]| {
            summarize_value(value, extreme)
        });
        let mut row_sum = Sums::default();
        for (sum, &summary) in sums.iter_mut().zip(&summaries) {
            row_sum += summary;
            *sum += row_sum;
        }
        table.extend_from_slice(&sums);
    }
    (0..PADDING).for_each(|_| table.extend_from_slice(&sums));
    table
}

#[derive(Clone, Copy)]
struct Example {
    features: Features,
    rates: NoiseRates,
    is_extreme: bool,
}

struct Plane<'a> {
    shape: StackShape,
    values: &'a [f32],
    extreme: f32,
    rates: NoiseRates,
    table: Vec<Sums>,
    /// For each pixel, the sum of the debiased labels of all images.
    label_sums: &'a [f32],
}

impl Plane<'_> {
    #[inline(always)]
    fn compute_features(&self, pixel: usize) -> Features {
        let StackShape { count, width, .. } = self.shape;
        let (stride, value) = (width + 2 * PADDING, self.values[pixel]);
        let table = &self.table[pixel + pixel / width * 2 * PADDING..];
        let center = summarize_value(value, self.extreme);
        let sum_window = |y_radius: usize, x_radius: usize| {
            let (left, right) = (PADDING - x_radius - 1, PADDING + x_radius);
            let (top, bottom) = ((PADDING - y_radius - 1) * stride, (PADDING + y_radius) * stride);
            table[bottom + right] + table[top + left]
                - table[bottom + left]
                - table[top + right]
                - center
        };
        let mut windows = [sum_window(0, 1) + sum_window(1, 0); WINDOW_COUNT];
        for (sums, radius) in windows[1..].iter_mut().zip(RADII) {
            *sums = sum_window(radius, radius);
        }
        let get_field = |shift: usize| -> [f32; WINDOW_COUNT] {
            from_fn(|window| f32::from((windows[window] >> shift).0 as u16))
        };
        let (known, at_extreme, at_opposite, levels) =
            (get_field(0), get_field(16), get_field(32), get_field(48));

        let NoiseRates { own, opposite, uncorrupted } = self.rates;
        let mut features = [1.0; FEATURE_COUNT];
        for i in 0..WINDOW_COUNT {
            let scale = 1.0 / (known[i].clamp_min(1.0) * uncorrupted);
            features[i] = (at_extreme[i] - at_opposite[i] - known[i] * (own - opposite)) * scale;
            features[WINDOW_COUNT + i] = (known[i] - at_extreme[i] - at_opposite[i]) * scale;
            features[2 * WINDOW_COUNT + i] = levels[i] * (1.0 / LEVEL_COUNT) * scale;
        }
        // The log-odds of the extreme at this pixel of the other images, scaled like a fraction.
        features[FEATURE_COUNT - 2] = if count > 1 {
            let other_sum = self.label_sums[pixel] - self.rates.debias_label(value == self.extreme);
            let p = (other_sum / (count - 1) as f32).clamp(0.0, 1.0);
            0.25 * ((p + FRACTION_FLOOR) / (1.0 - p + FRACTION_FLOOR)).fast_ln()
        } else {
            0.0
        };
        features
    }

    /// Examples are selected by their features alone, which leaves the fit unbiased.
    fn sample_examples(&self, candidate_count: usize) -> Vec<Example> {
        let create_example = |pixel: usize| {
            let (features, value) = (self.compute_features(pixel), self.values[pixel]);
            // Feature 2 is the excess of this extreme over the opposite one in the 5 × 5 window.
            let is_selected =
                (0.1..0.9).contains(&features[2]) || get_quasi_random(pixel) < UNIFORM_AREA_RATE;
            let example =
                Example { features, rates: self.rates, is_extreme: value == self.extreme };
            (is_selected && !value.is_nan()).then_some(example)
        };
        sample_stratified(self.values.len(), candidate_count).filter_map(create_example).collect()
    }
}

fn fit_weights(examples: &[Example]) -> Features {
    let examples: Vec<&Example> =
        sample_stratified(examples.len(), MAX_EXAMPLES).map(|index| &examples[index]).collect();
    let design =
        DMatrix::from_fn(examples.len(), FEATURE_COUNT, |i, j| f64::from(examples[i].features[j]));
    let (mut weights, mut weighted_design) = (DVector::zeros(FEATURE_COUNT), design.clone());
    for _ in 0..MAX_ITERATIONS {
        let log_odds: DVector<f64> = &design * &weights;
        let (mut scores, mut row_scales) = (log_odds.clone(), log_odds.clone());
        for (row, Example { rates, is_extreme, .. }) in examples.iter().enumerate() {
            let prior = 1.0 / (1.0 + (-log_odds[row]).fast_exp());
            let mean = f64::from(rates.own) + f64::from(rates.uncorrupted) * prior;
            let derivative = f64::from(rates.uncorrupted) * prior * (1.0 - prior);
            let variance = (mean * (1.0 - mean)).clamp_min(f64::from(f32::EPSILON));
            scores[row] = derivative * (f64::from(*is_extreme) - mean) / variance;
            row_scales[row] = derivative / variance.sqrt();
        }
        for (mut weighted, column) in weighted_design.column_iter_mut().zip(design.column_iter()) {
            weighted.cmpy(1.0, &column, &row_scales, 0.0);
        }
        let information = linalg::transpose_product(&weighted_design, &weighted_design)
            + DMatrix::identity(FEATURE_COUNT, FEATURE_COUNT) * RIDGE_WEIGHT;
        let Some(cholesky) = information.cholesky() else { break };
        let step = cholesky.solve(&(design.tr_mul(&scores) - &weights * RIDGE_WEIGHT));
        weights += &step;
        if step.amax() < WEIGHT_TOLERANCE {
            break;
        }
    }
    from_fn(|index| weights[index] as f32)
}
