//! The size of the data and of their noise, from histograms taken in one pass.
//!
//! Entries that are exactly zero are excluded. In sparse data they are the majority and are fitted
//! almost exactly, which would make every other entry an outlier.

use nmf_core::backend::{fold_predictions, map_predictions};
use nmf_core::blocks::Merge;
use nmf_core::quantile::STD_PER_MAD;
use nmf_core::{Data, Factor, Factors, Real, Result};
use serde::{Deserialize, Serialize};

/// The least σ, over the median entry. An exact fit would drive it to zero.
pub(crate) const MIN_RELATIVE_NOISE: f64 = 1e-3;
/// The largest fraction of entries that is assumed to be fitted exactly.
const MAX_INTERPOLATED_FRACTION: f64 = 0.8;

#[derive(Clone, Copy, Debug)]
pub(crate) struct ResidualStatistics {
    /// The median magnitude of a nonzero entry.
    pub median_entry: f64,
    /// σ.
    pub noise_std: f64,
}

impl ResidualStatistics {
    pub(crate) fn compute<T: Real>(data: &Data<'_, T>, factors: &Factors<T>) -> Self {
        let Factors { components: w, coefficients: h } = factors;
        let (entries, residuals) = data.map_blocks(count_magnitudes, (w, h));
        if entries.count() == 0.0 {
            return Self { median_entry: 1.0, noise_std: MIN_RELATIVE_NOISE };
        }
        // A robust fit can interpolate one entry for each parameter, so those are excluded.
        let parameter_count = (w.rank() * (w.len() + h.len())) as f64;
        let interpolated = (parameter_count / entries.count()).min(MAX_INTERPOLATED_FRACTION);
        let noise_std = STD_PER_MAD * residuals.compute_quantile(0.5 + 0.5 * interpolated);
        let median_entry = entries.compute_quantile(0.5);
        Self { median_entry, noise_std: noise_std.max(MIN_RELATIVE_NOISE * median_entry) }
    }
}

/// The histograms of the nonzero entries, and of their residuals.
pub(crate) fn count_magnitudes<T: Real>(
    data: &Data<'_, T>,
    w: &Factor<T>,
    h: &Factor<T>,
) -> (Histogram, Histogram) {
    let pass = data.build_pass(w.rank() + 32);
    let histograms = std::iter::repeat_with(|| [Histogram::new(), Histogram::new()]);
    let parts =
        fold_predictions(data, w, h, pass, histograms, |[entries, residuals], tile, p, _| {
            // A missing entry reads as zero.
            for (&x, &p) in tile.values.iter().zip(&*p).filter(|(x, _)| **x != T::ZERO) {
                entries.add(x.to_f64());
                residuals.add(x.to_f64() - p.to_f64());
            }
        });
    let merge = |index: usize| {
        parts.iter().map(|part| &part[index]).fold(Histogram::new(), Histogram::add_counts)
    };
    (merge(0), merge(1))
}

/// A function of an entry x and its prediction p.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) enum Term {
    /// p to this power.
    Power(i32),
    /// One if |x − p| is above this, and otherwise zero.
    ResidualAbove(f64),
}

/// Each sample's weighted sum of `term`, zeros included.
pub(crate) fn sum_by_sample<T: Real>(
    data: &Data<'_, T>,
    components: &Factor<T>,
    coefficients: &Factor<T>,
    term: &Term,
) -> Factor<f64> {
    let data = data.with_dense_iteration();
    if data.has_blocks() {
        return data.map_blocks(sum_by_sample, (components, coefficients, term));
    }
    map_predictions(&data, components, coefficients, 1, 8, |sums, tile, predicted, _| {
        for ((p, &x), &weight) in predicted.iter_mut().zip(tile.values).zip(tile.weights) {
            *p = match *term {
                Term::Power(exponent) => weight * p.powi(exponent),
                Term::ResidualAbove(limit) if (x - *p).abs().to_f64() > limit => weight,
                Term::ResidualAbove(_) => T::ZERO,
            };
        }
        tile.add_by_sample(predicted, &mut sums[0]);
    })
}

/// Counts of magnitudes by the leading bits of their `f32` form: sixteen bins to an octave. Unlike
/// an exact quantile, it needs no copy of the data and merges over blocks.
#[derive(Serialize, Deserialize)]
pub(crate) struct Histogram(Vec<u64>);

impl Merge for Histogram {
    fn merge(self, next: Self) -> Result<Self> {
        Ok(self.add_counts(&next))
    }
}

impl Histogram {
    const DROPPED_BITS: u32 = 19;

    fn new() -> Self {
        Self(vec![0; 1 << (31 - Self::DROPPED_BITS)])
    }

    #[inline(always)]
    fn add(&mut self, value: f64) {
        self.0[((value as f32).abs().to_bits() >> Self::DROPPED_BITS) as usize] += 1;
    }

    fn add_counts(mut self, other: &Self) -> Self {
        self.0.iter_mut().zip(&other.0).for_each(|(count, other)| *count += other);
        self
    }

    fn count(&self) -> f64 {
        self.0.iter().sum::<u64>() as f64
    }

    /// Interpolated within its bin, so that it changes smoothly with the data.
    fn compute_quantile(&self, fraction: f64) -> f64 {
        let get_edge = |bin: usize| {
            f64::from(f32::from_bits((bin as u32) << Self::DROPPED_BITS).min(f32::MAX))
        };
        let mut remaining = fraction * self.count();
        for (bin, count) in self.0.iter().map(|&count| count as f64).enumerate() {
            if count >= remaining {
                return get_edge(bin) + remaining / count * (get_edge(bin + 1) - get_edge(bin));
            }
            remaining -= count;
        }
        f64::from(f32::MAX)
    }
}
