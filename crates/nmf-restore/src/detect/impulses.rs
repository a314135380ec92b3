//! Random-valued impulses, by expectation-maximization (EM) on a two-component mixture.
//!
//! With rate r, a value has the density r + (1 − r)·t₃(value | leave-one-out prediction). Each
//! iteration predicts every value from the GMRF, and moves it toward its posterior mean.

use std::ops::Range;

use nmf_core::backend::check_memory;
use nmf_core::parallel::monitor::report_progress;
use nmf_core::{Real, Result, Stopping};

use super::impulse_rates::{estimate_impulse_rates, sort_ring};
use crate::estimate::{Estimate, INLIER_THRESHOLD};
use crate::gmrf::{Prediction, Prior};
use crate::low_rank::LowRank;
use crate::memory::IMPULSE_CLASSIFICATION_BYTES;
use crate::parallel::map_parallel;
use crate::result::{DamageKind, Report};

const ITERATION_COUNT: usize = 20;
/// The iterations before the rank of the guide is selected (0.8 dB on ORL at 25%).
const UNGUIDED_ITERATIONS: usize = 4;
/// With fewer images, a component can fit the impulses of one image.
const MIN_IMAGES_PER_COMPONENT: usize = 10;
/// The scale of the guide (0.1 dB on ORL), and the weight of the stack's edges (0.4 dB).
const GUIDE_SCALE: f32 = 0.9;
const POOLING_WEIGHT: f32 = 0.45;
/// The damping of the simultaneous update of all values (2.0 dB on the camera photograph).
const STEP_SIZE: f32 = 0.6;

/// A forced repair can have a rate of one, at which no value would be an inlier.
const MAX_RATE: f32 = 0.8;
/// The degrees of freedom of Student's t, and its density at zero.
const DEGREES_OF_FREEDOM: f32 = 3.0;
const PEAK_DENSITY: f32 = 0.3676;
/// Black or white in a larger fraction of the values is clipped content (0.5 dB on soft shapes).
const MIN_CLIPPED_FRACTION: f32 = 0.01;
/// Impulses are assumed to have 8 bits, and predictions to have at least their rounding variance.
const LEVEL_COUNT: f32 = 256.0;
const MIN_VARIANCE: f32 = 1.0 / (12.0 * LEVEL_COUNT * LEVEL_COUNT);
/// The weight, in images, of the prior that each of a feature's scales is one.
const SCALE_PSEUDOCOUNT: f32 = 5.0;
/// The number of features in one task.
const BLOCK_SIZE: usize = 256;

const STAGE: &str = "locating impulses";

/// `factors` has rank zero, and gives the guide its shape.
pub(super) fn detect_impulses(
    estimate: &mut Estimate,
    factors: &LowRank,
    report: &mut Report,
) -> Result<()> {
    let rates = estimate_impulse_rates(estimate).add_to_report(DamageKind::RandomImpulses, report);
    let max_rate = rates.iter().copied().fold(0.0, f32::max);
    if max_rate == 0.0 {
        return Ok(());
    }
    // Two levels of the impulses are black and white. Salt and pepper at up to twice their rate is
    // attributed to them.
    let explained = f64::from(max_rate * 4.0 / LEVEL_COUNT);
    report.suspected.retain(|d| d.kind != DamageKind::SaltAndPepper || d.rate > explained);
    check_memory(estimate.shape.values() as u128 * IMPULSE_CLASSIFICATION_BYTES)?;

    let (mut mixture, noisy_values) = (Mixture::new(estimate, rates), estimate.values.clone());
    mixture.apply_median_filter(estimate, None);
    mixture.run_unguided(estimate, 0..UNGUIDED_ITERATIONS);
    estimate.update_outlier_statistics();
    let rank = estimate.select_guide_rank()?.min(estimate.shape.count / MIN_IMAGES_PER_COMPONENT);
    if rank == 0 {
        drop(noisy_values);
        mixture.run_unguided(estimate, UNGUIDED_ITERATIONS..ITERATION_COUNT);
    } else {
        // The median filter has removed small features that all images share, so EM restarts.
        estimate.values = noisy_values;
        estimate.inlier_probabilities.copy_from_slice(&mixture.prior_probabilities);
        mixture.run_guided(estimate, factors.clone(), rank)?;
    }
    estimate.reset_inliers();
    Ok(())
}

struct Mixture {
    /// The rate in each image.
    rates: Vec<f32>,
    /// The inlier probabilities from the earlier detectors.
    prior_probabilities: Vec<f32>,
    /// Each feature's scales of negative and positive errors, in predicted standard deviations.
    scales: Vec<[f32; 2]>,
    /// Black and white if content is clipped to them, and otherwise NaN.
    clipped: [f32; 2],
}

impl Mixture {
    fn new(estimate: &Estimate, rates: Vec<f32>) -> Self {
        let clipped = [0.0, 1.0].map(|extreme| {
            let pairs = estimate.observed.iter().zip(&estimate.inlier_probabilities);
            let count = pairs.filter(|&(&x, &p)| x == extreme && p >= INLIER_THRESHOLD).count();
            let fraction = count as f32 / estimate.observed.len() as f32;
            if fraction > MIN_CLIPPED_FRACTION { extreme } else { f32::NAN }
        });
        Self {
            rates: rates.into_iter().map(|rate| rate.min(MAX_RATE)).collect(),
            prior_probabilities: estimate.inlier_probabilities.clone(),
            scales: vec![[1.0; 2]; estimate.shape.features()],
            clipped,
        }
    }

    fn run_unguided(&self, estimate: &mut Estimate, iterations: Range<usize>) {
        for iteration in iterations {
            report_progress(STAGE, iteration, ITERATION_COUNT);
            self.run_e_step(estimate, Prior::EdgeAdaptive);
        }
    }

    /// The rank increases gradually, since a full fit would reproduce the remaining impulses.
    fn run_guided(&mut self, estimate: &mut Estimate, mut fit: LowRank, rank: usize) -> Result<()> {
        fit.refit(&estimate.values, rank.div_ceil(2), Stopping::after(6))?;
        self.apply_median_filter(estimate, Some(&fit.reconstruct(1.0)));
        for iteration in 1..=ITERATION_COUNT {
            report_progress(STAGE, (iteration - 1).max(UNGUIDED_ITERATIONS), ITERATION_COUNT);
            let current_rank = (rank * iteration).div_ceil(ITERATION_COUNT);
            fit.refit(&estimate.values, current_rank, Stopping::after(3))?;
            let guide = &fit.reconstruct(GUIDE_SCALE);
            let prior = Prior::Guided { guide, pooling: POOLING_WEIGHT, ridge: 0.0 };
            let predictions = self.run_e_step(estimate, prior);
            self.update_scales(estimate, &predictions);
        }
        Ok(())
    }

    /// Replaces the residuals from a `fit` of the noisy images by their 3 × 3 median, except at
    /// clipped values.
    fn apply_median_filter(&self, estimate: &mut Estimate, fit: Option<&[f32]>) {
        let shape = estimate.shape;
        map_parallel(estimate.values.chunks_mut(shape.pixels()), |plane, values| {
            let (rate, start) = (self.rates[plane / shape.channels], plane * shape.pixels());
            if rate == 0.0 {
                return;
            }
            // Impulses reduce the contrast of the fit by the factor 1 − r.
            let get_fit = |pixel: usize| fit.map_or(0.0, |fit| fit[start + pixel] / (1.0 - rate));
            let residuals: Vec<f32> = (0..).zip(&*values).map(|(i, x)| x - get_fit(i)).collect();
            for (pixel, value) in (0..).zip(values).filter(|(_, x)| !self.clipped.contains(x)) {
                let ring = shape.get_neighbors(pixel).map(|neighbor| residuals[neighbor]);
                let ring = sort_ring(ring, |a, b| (a.clamp_max(b), b.clamp_min(a)));
                *value = get_fit(pixel) + residuals[pixel].clamp_min(ring[3]).clamp_max(ring[4]);
            }
        });
    }

    /// Updates the inlier probabilities and the values, and returns the predictions that it used.
    fn run_e_step(&self, estimate: &mut Estimate, prior: Prior) -> Vec<Prediction> {
        let Estimate { shape, observed, values, inlier_probabilities, tiling, .. } = estimate;
        let (predictions, n) =
            (tiling.predict(values, inlier_probabilities, prior), shape.features());
        let images = values.chunks_mut(n).zip(inlier_probabilities.chunks_mut(n));
        map_parallel(images, |image, (values, probabilities)| {
            let (rate, start) = (self.rates[image], image * n);
            let outputs = values.iter_mut().zip(probabilities).zip(&self.scales);
            let inputs = observed[start..].iter().zip(&self.prior_probabilities[start..]);
            for (((value, probability), &[below, above]), ((&x, &prior), prediction)) in
                outputs.zip(inputs.zip(&predictions[start..]))
            {
                let error = if prior > 0.0 { x - prediction.mean } else { 0.0 };
                let std = (prediction.variance + MIN_VARIANCE).sqrt();
                let t = error / (std * if error > 0.0 { above } else { below });
                let kernel = (1.0 + t * t / DEGREES_OF_FREEDOM).powi(2);
                let density = PEAK_DENSITY / (std * 0.5 * (below + above) * kernel);
                // A clipped value is censored: it has the probability of the whole tail beyond it.
                let is_clipped = (x == self.clipped[0]) | (x == self.clipped[1]);
                let levels = 1.0 + f32::from(is_clipped) * LEVEL_COUNT * std;
                let likelihood = (1.0 - rate) * density * levels;
                *probability =
                    prior * if rate > 0.0 { likelihood / (likelihood + rate) } else { 1.0 };
                *value += STEP_SIZE * (prediction.mean + *probability * error - *value);
            }
        });
        predictions
    }

    /// The M-step of a two-piece t distribution for each feature (0.8 dB on Yale B). A nostril is
    /// often much darker than its neighbors predict, and never much brighter.
    fn update_scales(&mut self, estimate: &Estimate, predictions: &[Prediction]) {
        let Estimate { shape, observed, inlier_probabilities, .. } = estimate;
        map_parallel(self.scales.chunks_mut(BLOCK_SIZE), |block, scales| {
            let mut sums = [([SCALE_PSEUDOCOUNT; 2], 2.0 * SCALE_PSEUDOCOUNT); BLOCK_SIZE];
            for start in (block * BLOCK_SIZE..observed.len()).step_by(shape.features()) {
                let inputs = observed[start..].iter().zip(&inlier_probabilities[start..]);
                for (((squares, count), scale), ((x, &probability), prediction)) in
                    sums.iter_mut().zip(&*scales).zip(inputs.zip(&predictions[start..]))
                {
                    let error = if probability > 0.0 { x - prediction.mean } else { 0.0 };
                    let side = usize::from(error > 0.0);
                    let square = error * error / (prediction.variance + MIN_VARIANCE);
                    let denominator = DEGREES_OF_FREEDOM + square / scale[side].powi(2);
                    squares[side] +=
                        probability * (DEGREES_OF_FREEDOM + 1.0) / denominator * square;
                    *count += probability;
                }
            }
            for (scale, (squares, count)) in scales.iter_mut().zip(sums) {
                let roots = squares.map(f32::cbrt);
                *scale = roots.map(|root| root * ((roots[0] + roots[1]) / count).sqrt());
            }
        });
    }
}
