//! The gain of a rank: how much its last component lowers the loss, in units of what noise would.

use nalgebra::DVector;
use nmf_core::factors::Moments;
use nmf_core::{Data, Factors, Real, Result};

use super::noise::Noise;
use crate::engine::{Loss, Replicator, Score};

/// The fraction of the null model's loss that a fit leaves unconverged on exact data.
const NEGLIGIBLE_LOSS_FRACTION: f64 = 1e-7;

/// Tests ranks in ascending order, each against the best fit of a lower one.
pub(super) struct GainTest<'a, T: Real> {
    /// The data divided by `data_scale`.
    data: Data<'a, T>,
    data_scale: f64,
    score: Score,
    null_loss: f64,
    /// Each sample's loss in the best fit so far.
    best_losses: Vec<f64>,
}

impl<'a, T: Real> GainTest<'a, T> {
    pub(super) fn new(loss: Loss, data: &Data<'a, T>) -> Result<Self> {
        let score = Score::new(loss, data)?;
        let data_scale = score.compute_data_scale(data)?;
        let data = data.scaled(1.0 / data_scale);
        let best_losses = score.compute_null_losses(data_scale, &data)?;
        Ok(Self { data, data_scale, score, null_loss: best_losses.iter().sum(), best_losses })
    }

    /// The gain of `factors`, which are a fit by `replicator`.
    pub(super) fn compute_gain(
        &mut self,
        replicator: &Replicator<'_, T>,
        factors: &Factors<T>,
    ) -> Result<f64> {
        let (score, scale, rank) = (self.score, self.data_scale, factors.components.rank());
        if rank > 1 {
            // The rank below may not have been tried, or may have stopped in a worse minimum.
            let start = factors.components.to_columns().remove_column(find_weakest(factors));
            let lower = self.normalize(&replicator.fit_from(start.map(T::to_f64))?.factors);
            self.keep_best(score.compute_losses(
                scale,
                &self.data,
                &lower.components,
                &lower.coefficients,
            )?);
        }
        let Factors { components: w, coefficients: h } = self.normalize(factors);
        let by_sample = score.compute_losses(scale, &self.data, &w, &h)?;
        let by_feature = score.compute_losses(scale, &self.data.transposed(), &h, &w)?;
        let loss: f64 = by_sample.iter().sum();
        // At low counts the deviance understates the variance of the noise.
        let pearson = score.compute_pearson_loss(scale, &self.data, &w, &h);
        let correction = pearson.map_or(1.0, |pearson| (pearson / loss).max(1.0));
        let gain = self
            .compare_to_noise(&by_sample, Noise::new(&by_feature, &by_sample, rank, correction));
        self.keep_best(by_sample);
        Ok(gain)
    }

    /// A component can absorb one noisy sample whole, which `noise` then no longer shows. So the
    /// sample that gained most is either left out of the gain, or counted as noise.
    fn compare_to_noise(&self, losses: &[f64], mut noise: Noise) -> f64 {
        let gains =
            DVector::from_column_slice(&self.best_losses) - DVector::from_column_slice(losses);
        let (sample, largest) = gains.argmax();
        let min_gain = (NEGLIGIBLE_LOSS_FRACTION * self.null_loss).max(f64::MIN_POSITIVE);
        let without_sample = (gains.sum() - largest) / noise.estimate_gain().max(min_gain);
        noise.sample_losses[sample] = noise.sample_losses[sample].max(self.best_losses[sample]);
        without_sample.max(gains.sum() / noise.estimate_gain().max(min_gain))
    }

    fn keep_best(&mut self, losses: Vec<f64>) {
        if losses.iter().sum::<f64>() < self.best_losses.iter().sum() {
            self.best_losses = losses;
        }
    }

    fn normalize(&self, factors: &Factors<T>) -> Factors<T> {
        let mut factors = factors.clone();
        factors.coefficients.scale(&vec![1.0 / self.data_scale; factors.components.rank()]);
        factors
    }
}

/// The k with the least 1/((WᵀW)⁻¹ₖₖ·(HHᵀ)⁻¹ₖₖ): the part of wₖhₖ that is orthogonal to the others.
fn find_weakest<T: Real>(factors: &Factors<T>) -> usize {
    let [w, h] = [&factors.components, &factors.coefficients].map(|factor| {
        let mut gram = Moments::from_factor(factor).gram;
        // The ridge gives a zero or a duplicate component a large, finite entry.
        let ridge = (f64::from(f32::EPSILON).powi(2) * gram.trace()).max(f64::MIN_POSITIVE);
        gram.set_diagonal(&gram.diagonal().add_scalar(ridge));
        gram.try_inverse_mut();
        gram.diagonal().abs()
    });
    w.component_mul(&h).imax()
}
