//! From the held-out losses to a rank, and to the range of ranks that the data support.

use std::ops::RangeInclusive;

use nmf_core::backend::create_rng;
use rand::RngExt;
use serde::Serialize;

/// A higher rank must lower the held-out loss by at least this fraction, however certain the gain.
const MIN_RELATIVE_IMPROVEMENT: f64 = 0.002;
/// A lower rank whose loss is higher by this fraction is rejected, however uncertain the excess.
const MAX_RELATIVE_EXCESS: f64 = 0.1;
/// The relative squared error below which held-out losses differ only by how far fits converged.
const NEGLIGIBLE_ERROR: f64 = 1e-5;
/// Bootstrap resamples of the held-out samples. The range excludes 2.5% of them at each end.
const RESAMPLE_COUNT: usize = 200;

/// The held-out error of one rank.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct RankScore {
    /// The rank.
    pub rank: usize,
    /// The error relative to the held-out entries: in the 2-norm, or for a robust loss the 1-norm
    /// with each error capped. For a β-divergence it is √(deviance/null deviance).
    pub error: f64,
    /// The standard error of its difference from the lowest error, across samples.
    pub standard_error: f64,
}

/// The loss of each held-out sample at each rank, over the total loss of the null model.
pub(super) struct HeldOutLosses {
    /// In ascending order, and not empty.
    pub(super) by_rank: Vec<(usize, Vec<f64>)>,
    /// The p for which the loss of a small residual e is proportional to |e|ᵖ.
    pub(super) power: f64,
}

impl HeldOutLosses {
    /// The index of the lowest rank within two standard errors of the best, and the curve, with each
    /// sample counted `counts` times.
    fn select_with_counts(&self, counts: &[f64]) -> (usize, Vec<RankScore>) {
        let sum_losses =
            |losses: &[f64]| losses.iter().zip(counts).map(|(loss, n)| loss * n).sum::<f64>();
        let totals: Vec<f64> = self.by_rank.iter().map(|(_, losses)| sum_losses(losses)).collect();
        let best = (0..totals.len()).min_by(|&a, &b| totals[a].total_cmp(&totals[b])).unwrap_or(0);
        let (mut chosen, mut curve) = (best, Vec::new());
        for ((rank, losses), &loss) in self.by_rank.iter().zip(&totals) {
            let excess = loss - totals[best];
            let mean = excess / counts.len() as f64;
            let pairs = losses.iter().zip(&self.by_rank[best].1).zip(counts);
            let deviation = pairs.map(|((a, b), n)| n * (a - b - mean).powi(2)).sum::<f64>().sqrt();
            let margin = (2.0 * deviation)
                .min(MAX_RELATIVE_EXCESS * loss)
                .max(MIN_RELATIVE_IMPROVEMENT * loss);
            if excess <= margin + NEGLIGIBLE_ERROR.powf(0.5 * self.power) {
                chosen = chosen.min(curve.len());
            }
            let to_error = |loss: f64| loss.max(0.0).powf(self.power.recip());
            let error = to_error(loss);
            curve.push(RankScore {
                rank: *rank,
                error,
                standard_error: to_error(loss + deviation) - error,
            });
        }
        (chosen, curve)
    }

    fn sample_count(&self) -> usize {
        self.by_rank[0].1.len()
    }

    pub(super) fn select_best_rank(&self) -> (RankScore, Vec<RankScore>) {
        let (index, curve) = self.select_with_counts(&vec![1.0; self.sample_count()]);
        (curve[index], curve)
    }

    /// The central 95% of the choices on resamples, widened to hold `chosen`.
    pub(super) fn estimate_range(&self, chosen: usize, seed: u64) -> RangeInclusive<usize> {
        let (mut rng, sample_count) = (create_rng(seed, 2), self.sample_count());
        let resample = |_| {
            let mut counts = vec![0.0; sample_count];
            (0..sample_count).for_each(|_| counts[rng.random_range(0..sample_count)] += 1.0);
            self.by_rank[self.select_with_counts(&counts).0].0
        };
        let mut choices: Vec<usize> = (0..RESAMPLE_COUNT).map(resample).collect();
        choices.sort_unstable();
        let tail = RESAMPLE_COUNT / 40;
        choices[tail].min(chosen)..=choices[RESAMPLE_COUNT - 1 - tail].max(chosen)
    }
}
