//! Damage detection without a mask. Each detector first tests whether its kind of damage is
//! present. What may be either damage or content is reported as suspected, and is not repaired.

mod channels;
mod extreme_rates;
mod hot_pixels;
mod impulse_rates;
mod impulses;
mod independence;
mod logistic;
mod motion;
mod occlusions;
mod salt_and_pepper;
mod statistics;
mod windows;

use nmf_core::Result;
use nmf_core::parallel::monitor::report_progress;

use crate::estimate::Estimate;
use crate::low_rank::LowRank;
use crate::result::Report;
pub(crate) use hot_pixels::find_hot_pixels;
pub(crate) use windows::count_samples;

/// Values have spatial structure if they correlate this well with their neighbors. Photographs
/// exceed 0.7, and noise on a flat background has 0.
const MIN_SPATIAL_CORRELATION: f64 = 0.5;

/// Sets the inlier probabilities of `estimate`, and initializes its values.
pub(crate) fn detect_damage(
    estimate: &mut Estimate,
    factors: &LowRank,
    report: &mut Report,
) -> Result<()> {
    report_progress("detecting damage", 0, 3);
    salt_and_pepper::detect_salt_and_pepper(estimate, report)?;
    report_progress("detecting damage", 1, 3);
    impulses::detect_impulses(estimate, factors, report)?;
    report_progress("detecting damage", 2, 3);
    occlusions::detect_occlusions(estimate, report)
}
