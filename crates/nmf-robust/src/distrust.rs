//! Outlier scores of entries and samples.

use nalgebra::DMatrix;
use nmf_core::backend::{Lanes, TileLoss, map_predictions};
use nmf_core::{Data, Factor, Real, Result};

use crate::losses::Huber;
use crate::{FittedLoss, Kind};

impl FittedLoss {
    /// The outlier score s/(s + σ) of each sample, where s is the root mean square of its entries'
    /// distrust times their residual. It exceeds ½ for many outliers, or for one extreme one.
    pub fn distrust<T: Real>(
        &self,
        data: &Data<'_, T>,
        components: &Factor<T>,
        coefficients: &Factor<T>,
    ) -> Result<Vec<f64>> {
        self.check_factors(data, components, coefficients)?;
        data.map_blocks(compute_outlier_scores, (self, components, coefficients))
    }

    /// One minus the weight that the loss gives each entry: 0 for an inlier or a missing entry, and
    /// 1 for a rejected one. The result is dense, so pass large data block by block.
    pub fn entry_distrust<T: Real>(
        &self,
        data: &Data<'_, T>,
        components: &Factor<T>,
        coefficients: &Factor<T>,
    ) -> Result<DMatrix<T>> {
        let store = |rows: &mut [Lanes<T>], lane: usize, feature: usize, _, distrust| {
            rows[feature][lane] = distrust;
        };
        Ok(self.map_distrust(data, components, coefficients, data.features(), store)?.to_rows())
    }

    /// `width` values for each sample, from `visit(rows, lane, feature, residual, distrust)` at
    /// each observed entry.
    fn map_distrust<T: Real, U: Real>(
        &self,
        data: &Data<'_, T>,
        components: &Factor<T>,
        coefficients: &Factor<T>,
        width: usize,
        visit: impl Fn(&mut [Lanes<U>], usize, usize, T, T) + Sync,
    ) -> Result<Factor<U>> {
        self.check_factors(data, components, coefficients)?;
        let data = &data.with_dense_iteration();
        let samples;
        let loss: Box<dyn TileLoss<T> + '_> = match (&self.mixture, self.kind) {
            (Some(mixture), _) => {
                samples = mixture.estimate_samples(data, components, coefficients);
                Box::new(mixture.build_loss(data, &samples))
            }
            // The L1 loss's weights are far below one for inliers too.
            (None, Kind::L1) => {
                Box::new(Huber { threshold: Kind::Huber.tuning_constant() * self.noise_std })
            }
            (None, _) => self.build_loss(),
        };
        Ok(map_predictions(data, components, coefficients, width, 32, |rows, tile, p, weights| {
            loss.weights(tile, p, weights);
            tile.for_each(|entry, feature, lane| {
                if tile.weights[entry] > T::ZERO {
                    let distrust =
                        (T::ONE - weights[entry] / tile.weights[entry]).clamp_min(T::ZERO);
                    visit(rows, lane, feature, tile.values[entry] - p[entry], distrust);
                }
            });
        }))
    }
}

pub(crate) fn compute_outlier_scores<T: Real>(
    data: &Data<'_, T>,
    fitted: &FittedLoss,
    components: &Factor<T>,
    coefficients: &Factor<T>,
) -> Result<Vec<f64>> {
    let add = |sums: &mut [Lanes<f64>], lane: usize, _, residual: T, distrust: T| {
        sums[0][lane] += (distrust * residual).to_f64().powi(2);
        sums[1][lane] += 1.0;
    };
    let sums = fitted.map_distrust(data, components, coefficients, 2, add)?;
    let compute_rms = |sample| (sums.get(sample, 0) / sums.get(sample, 1).max(1.0)).sqrt();
    let compute_score = |sample| 1.0 - fitted.noise_std / (fitted.noise_std + compute_rms(sample));
    Ok((0..data.samples()).map(compute_score).collect())
}
