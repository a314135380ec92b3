//! Validation of count data, their outlying totals, and their multinomial resampling.

use nmf_core::backend::create_rng;
use nmf_core::blocks::{SampleRange, TaskTable};
use nmf_core::data::Entry;
use nmf_core::quantile::compute_quantile;
use nmf_core::{Data, Error, Real, Result};
use rand::RngExt;
use rand_distr::Binomial;

/// Each sample's total. Fails on an entry that is missing, negative or not an integer, naming `method`.
pub(crate) fn validate_counts<T: Real>(
    data: &Data<'_, T>,
    method: &'static str,
) -> Result<Vec<f64>> {
    if data.has_weights() {
        return Err(Error::Unsupported { method, input: "weights" });
    }
    data.require_complete(method)?;
    data.require_non_negative(method)?;
    data.map_blocks(sum_counts, ()).map_err(|error| match error {
        Error::NonInteger { feature, sample, value, .. } => {
            Error::NonInteger { method, feature, sample, value }
        }
        other => other,
    })
}

fn sum_counts<T: Real>(data: &Data<'_, T>) -> Result<Vec<f64>> {
    let sum_entries = |sample, entries: &[Entry]| match find_fraction(entries) {
        Some(&(feature, value)) => {
            Err(Error::NonInteger { method: "this job", feature: feature as usize, sample, value })
        }
        None => Ok(entries.iter().map(|&(_, count)| count).sum()),
    };
    data.map_samples(1, sum_entries).into_iter().collect()
}

fn find_fraction(entries: &[Entry]) -> Option<&Entry> {
    // A cast is faster than `fract`, and every float beyond its range is an integer.
    entries.iter().find(|&&(_, value)| value < i64::MAX as f64 && value as i64 as f64 != value)
}

/// Whether the observed entries of `data`, which are in memory, are unweighted non-negative integers.
pub(crate) fn are_counts<T: Real>(data: &Data<'_, T>) -> Result<bool> {
    let (statistics, mut entries) = (data.compute_statistics()?, Vec::new());
    let is_integral = |sample| {
        data.read_sample(sample, &mut entries);
        find_fraction(&entries).is_none()
    };
    Ok(!data.has_weights()
        && statistics.negative_count == 0
        && (0..data.samples()).all(is_integral))
}

/// Tukey's fence of the positive `sizes`, Q3 + 1.5·(Q3 − Q1), beyond which one is an outlier.
pub(crate) fn compute_upper_fence(sizes: &[f64]) -> f64 {
    let mut positive: Vec<f64> = sizes.iter().copied().filter(|&size| size > 0.0).collect();
    let [lower, upper] = [0.25, 0.75].map(|fraction| compute_quantile(&mut positive, fraction));
    upper + 1.5 * (upper - lower)
}

/// A copy of `counts` in which each sample is redrawn from its own proportions, keeping its total.
pub(crate) fn resample<T: Real>(counts: &Data<'_, T>, seed: u64) -> Result<Data<'static, T>> {
    counts.map_blocks(resample_block, (&SampleRange::new(counts.samples()), &seed))
}

fn resample_block<T: Real>(
    counts: &Data<'_, T>,
    range: &SampleRange,
    &seed: &u64,
) -> Result<Data<'static, T>> {
    counts.copy_with(|sample, entries| {
        // A stream for each sample makes the result independent of the blocks.
        let mut rng = create_rng(seed, (range.samples.start + sample) as u64);
        let mut mass: f64 = entries.iter().map(|&(_, count)| count).sum();
        let mut draw_count = mass as u64;
        for (_, count) in entries.iter_mut().filter(|(_, count)| *count > 0.0) {
            // Conditional on the earlier entries, each one is binomial.
            let binomial = Binomial::new(draw_count, (*count / mass).clamp(0.0, 1.0));
            let drawn = binomial.map_or(0, |binomial| rng.sample(binomial));
            (mass, draw_count) = (mass - *count, draw_count - drawn);
            *count = drawn as f64;
        }
    })
}

pub(crate) fn register_tasks<T: Real>(table: &mut TaskTable) {
    table.add(sum_counts::<T>).add(resample_block::<T>);
}
