//! Salt and pepper: values replaced by the stack's minimum or maximum.
//!
//! P(observed black) = a + k·π, where a is the rate of pepper, k the fraction of uncorrupted values
//! and π = P(truly black | neighbors). By Bayes' rule, a black value is an inlier with probability
//! π·(a + k) / (a + k·π). π is zero unless content takes that value too. White is symmetric.

use std::ops::RangeInclusive;

use nmf_core::backend::check_memory;
use nmf_core::{Real, Result};

use super::channels::{initialize_from_merged, merge_channels};
use super::extreme_rates::estimate_extreme_rates;
use super::logistic::{NoiseRates, predict_log_odds};
use crate::estimate::{Estimate, MIN_INLIER_PROBABILITY};
use crate::gmrf::{Prediction, Prior};
use crate::memory::EXTREME_CLASSIFICATION_BYTES;
use crate::parallel::{find_where, map_parallel, map_values, update_values, update_vectorized};
use crate::result::{DamageKind, Report};
use crate::stack::StackShape;

/// Keeps k positive where the estimated rates reach one.
const MAX_TOTAL_RATE: f32 = 0.98;
/// Reclassifications against the GMRF's prediction. They gain 2.8 dB on ORL on a black background.
const RECLASSIFICATION_ITERATIONS: usize = 2;
/// To save time, only tiles with a probability in this range are reclassified, and then only those
/// in which that moved a posterior mean by `MIN_CHANGE`.
const AMBIGUOUS_PROBABILITY_RANGE: RangeInclusive<f32> = MIN_INLIER_PROBABILITY..=0.995;
const MIN_CHANGE: f32 = 0.03;
/// The weights of the logistic model's and the GMRF's log-odds, which are correlated. Setting
/// either to 0.6 loses 0.3 dB on that set.
const LOGISTIC_WEIGHT: f32 = 0.68;
const GMRF_WEIGHT: f32 = 0.52;
/// The factor on a prediction's variance for its tail beyond an extreme (0.2 dB on soft shapes).
const TAIL_VARIANCE_FACTOR: f32 = 0.7;
/// The number of values in one task.
const BLOCK_SIZE: usize = 1 << 14;

/// The noise at black or at white.
struct ExtremeNoise {
    extreme: f32,
    rates: Vec<NoiseRates>,
    /// The log-odds of π at each value that equals `extreme`, if content takes that value.
    log_odds: Option<Vec<f32>>,
}

/// Also initializes the values of `estimate`.
pub(super) fn detect_salt_and_pepper(estimate: &mut Estimate, report: &mut Report) -> Result<()> {
    let Estimate { shape, observed, .. } = *estimate;
    let Some(means) = merge_channels(shape, observed) else {
        let ambiguity = classify_extremes(estimate, report)?;
        ambiguity.reclassify(estimate, false);
        return Ok(());
    };
    let mut merged = Estimate::new(StackShape { channels: 1, ..shape }, &means, None);
    let ambiguity = classify_extremes(&mut merged, report)?;
    // Edges are cheaper to refine in one plane than in each channel (0.8 dB on the coffee photograph).
    merged.interpolate_outliers(Prior::EdgeAdaptive);
    ambiguity.reclassify(&mut merged, true);
    initialize_from_merged(estimate, &merged);
    Ok(())
}

/// Sets the inlier probabilities from the rates and the logistic model, and initializes the values.
fn classify_extremes(estimate: &mut Estimate, report: &mut Report) -> Result<Ambiguity> {
    let Estimate { shape, observed, .. } = *estimate;
    let sides = estimate_extreme_rates(shape, observed).map(|(rates, in_content)| {
        (rates.add_to_report(DamageKind::SaltAndPepper, report), in_content)
    });
    let (mut ambiguous, mut uncertain) = (Vec::new(), Vec::new());
    for side in (0..2).filter(|&side| sides[side].0.iter().any(|&rate| rate > 0.0)) {
        let ((own_rates, in_content), extreme) = (&sides[side], side as f32);
        let rates = own_rates.iter().zip(&sides[1 - side].0).map(|(own, opposite)| {
            let scale = (MAX_TOTAL_RATE / (own + opposite)).min(1.0);
            let (own, opposite) = (scale * own, scale * opposite);
            NoiseRates { own, opposite, uncorrupted: 1.0 - own - opposite }
        });
        let mut noise = ExtremeNoise { extreme, rates: rates.collect(), log_odds: None };
        if *in_content {
            check_memory(shape.values() as u128 * EXTREME_CLASSIFICATION_BYTES)?;
            noise.log_odds = Some(predict_log_odds(shape, observed, extreme, &noise.rates));
        }
        uncertain.extend(noise.update_probabilities(estimate, None));
        ambiguous.extend(in_content.then_some(noise));
    }
    estimate.initialize_outliers();
    Ok(Ambiguity { extremes: ambiguous, indices: uncertain })
}

/// The extremes that are both noise and content, and the values whose class is uncertain.
struct Ambiguity {
    extremes: Vec<ExtremeNoise>,
    indices: Vec<usize>,
}

impl Ambiguity {
    /// `is_interpolated` says whether the outliers of `estimate` already follow its edges.
    fn reclassify(mut self, estimate: &mut Estimate, is_interpolated: bool) {
        for iteration in 0..RECLASSIFICATION_ITERATIONS {
            if self.indices.is_empty() {
                break;
            }
            estimate.tiling.select_tiles(&self.indices);
            if iteration > 0 || !is_interpolated {
                estimate.interpolate_outliers(Prior::EdgeAdaptive);
            }
            let (mean, inliers) =
                (estimate.compute_posterior_mean(), &estimate.inlier_probabilities);
            let predictions = estimate.tiling.predict(&mean, inliers, Prior::EdgeAdaptive);
            let update =
                |noise: &ExtremeNoise| noise.update_probabilities(estimate, Some(&predictions));
            self.indices = self.extremes.iter().flat_map(update).collect();
            estimate.reset_inliers();
        }
    }
}

impl ExtremeNoise {
    /// Sets the inlier probability of each value at the extreme, except in skipped tiles. Returns
    /// the indices of the values that need another reclassification.
    fn update_probabilities(
        &self,
        estimate: &mut Estimate,
        predictions: Option<&[Prediction]>,
    ) -> Vec<usize> {
        let (feature_count, extreme) = (estimate.shape.features(), self.extreme);
        let images = estimate.inlier_probabilities.chunks_mut(feature_count).zip(&self.rates);
        let uncertain = map_parallel(images, |image, (probabilities, rates)| {
            let NoiseRates { own, uncorrupted, .. } = *rates;
            let start = image * feature_count;
            let observed = &estimate.observed[start..];
            let Some(log_odds) = self.log_odds.as_ref().filter(|_| own > 0.0) else {
                update_values(probabilities, [observed], move |p, [x]| {
                    if (x == extreme) & (own > 0.0) { 0.0 } else { p }
                });
                return Vec::new();
            };
            let noise_odds = own / (own + uncorrupted);
            map_parallel(probabilities.chunks_mut(BLOCK_SIZE), |block, probabilities| {
                let first = start + block * BLOCK_SIZE;
                let observed = &estimate.observed[first..][..probabilities.len()];
                let mut offsets = find_where(observed, |value| value == extreme);
                let predictions = predictions.map(|all| &all[first..]);
                offsets.retain(|&i| predictions.is_none_or(|all| all[i].variance > 0.0));
                let gather = |get: &dyn Fn(usize) -> f32| -> Vec<f32> {
                    offsets.iter().map(|&offset| get(offset)).collect()
                };
                let mut combined = gather(&|i| log_odds[first + i]);
                if let Some(all) = predictions {
                    let inputs = [&gather(&|i| all[i].mean)[..], &gather(&|i| all[i].variance)];
                    update_vectorized(
                        &mut combined,
                        inputs,
                        #[inline(always)]
                        move |own, [mean, variance]| {
                            let tail = compute_tail_log_odds(mean, variance, extreme);
                            LOGISTIC_WEIGHT * own + GMRF_WEIGHT * tail
                        },
                    );
                }
                let results = map_values(
                    [&combined],
                    #[inline(always)]
                    move |[log_odds]: [f32; 1]| 1.0 / (1.0 + (-log_odds).fast_exp() * noise_odds),
                );
                let mut uncertain = Vec::new();
                for (&offset, p) in offsets.iter().zip(results) {
                    let step = p - std::mem::replace(&mut probabilities[offset], p);
                    let is_uncertain = match predictions {
                        Some(all) => (step * (extreme - all[offset].mean)).abs() > MIN_CHANGE,
                        None => AMBIGUOUS_PROBABILITY_RANGE.contains(&p),
                    };
                    uncertain.extend(is_uncertain.then_some(first + offset));
                }
                uncertain
            })
        });
        uncertain.concat().concat()
    }
}

/// The log-odds that a pixel is at or beyond `extreme`, under Student's t with 4 degrees of
/// freedom.
#[inline(always)]
fn compute_tail_log_odds(mean: f32, variance: f32, extreme: f32) -> f32 {
    let distance = (mean - extreme) * (1.0 - 2.0 * extreme);
    let sine = distance / (4.0 * TAIL_VARIANCE_FACTOR * variance + distance * distance).sqrt();
    let compute_tail = |sine: f32| (1.0 - sine).powi(2) * (2.0 + sine);
    let (beyond, within) = (compute_tail(sine), compute_tail(-sine));
    (beyond.clamp_min(f32::EPSILON) / within.clamp_min(f32::EPSILON)).fast_ln()
}
