//! Estimates of the peak memory, beyond the input.
//!
//! The peak depends on the damage, so the minimum is checked at the start and each larger stage
//! before it allocates. The constants are from the peak resident size on single images and on
//! stacks of 4 to 4,000, gray and in color.

use nmf_core::Result;
use nmf_core::backend::check_memory;

use crate::detect::count_samples;
use crate::settings::{Method, Restore};
use crate::stack::StackShape;

/// Bytes per value of any run, besides one value of the caller's type.
const BASE_BYTES: u128 = 15;
/// Bytes per value of the classification of black and white values.
pub(crate) const EXTREME_CLASSIFICATION_BYTES: u128 = 32;
/// Bytes per value of the classification of random-valued impulses.
pub(crate) const IMPULSE_CLASSIFICATION_BYTES: u128 = 40;
/// Bytes per value that the detectors sample.
const SAMPLE_BYTES: u128 = 32;
/// Bytes per entry of the factors, which the solver copies.
const FACTOR_ENTRY_BYTES: u128 = 14;
/// Bytes per pixel of the squared differences that are pooled over a stack.
const POOLED_PIXEL_BYTES: u128 = 48;
/// Bytes per feature of WNMF's work arrays.
const WNMF_FEATURE_BYTES: u128 = 128;

/// Checks the minimum that a job needs for input values of `value_size` bytes.
pub(crate) fn check_job_memory(job: &Restore, shape: StackShape, value_size: usize) -> Result<()> {
    let (value_count, value_size) = (shape.values() as u128, value_size as u128);
    let feature_count = job.count_features(shape);
    let sample_count = shape.count as u128 * count_samples(shape) as u128;
    let array_bytes = match job.method {
        Method::Wnmf => {
            value_count * (5 + 2 * value_size) + WNMF_FEATURE_BYTES * feature_count as u128
        }
        // The samples are freed while only two arrays of f32 exist.
        Method::Auto if job.uses_detection(shape) => (value_count * (BASE_BYTES + value_size))
            .max(value_count * 8 + SAMPLE_BYTES * sample_count),
        Method::Auto => value_count * (BASE_BYTES + value_size),
    };
    let rank = job.rank.unwrap_or(job.get_min_rank());
    check_memory(array_bytes + estimate_factor_bytes(shape, feature_count, rank))
}

/// Checks what inpainting with a low-rank guide of `rank` needs.
pub(crate) fn check_guide_memory(shape: StackShape, rank: usize) -> Result<()> {
    let array_bytes = shape.values() as u128 * (BASE_BYTES + size_of::<f32>() as u128);
    let pooled_bytes = POOLED_PIXEL_BYTES * shape.pixels() as u128;
    check_memory(array_bytes + pooled_bytes + estimate_factor_bytes(shape, shape.features(), rank))
}

fn estimate_factor_bytes(shape: StackShape, feature_count: usize, rank: usize) -> u128 {
    let sample_count = shape.values() / feature_count;
    // A single sample is its own fit.
    let rank = if sample_count == 1 { 0 } else { rank.min(feature_count).min(sample_count) };
    FACTOR_ENTRY_BYTES * (feature_count + sample_count) as u128 * rank as u128
}
