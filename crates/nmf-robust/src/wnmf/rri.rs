//! Rank-one residual iteration: exact coordinate descent on Σ S∘|V − WH| over H ≥ 0.
//!
//! With R = V − WH + wₗhₗ, the best Hₗⱼ is the weighted median of Rᵢⱼ/Wᵢₗ with weights Sᵢⱼ·Wᵢₗ, or zero
//! if that is negative. A sweep takes r selections for each sample, each linear in the features.
//! It never raises the loss, but it can stall at a kink that is no minimum.

use nalgebra::DMatrix;
use nmf_core::Real;
use nmf_core::backend::Lanes;

use super::weighted_median;

/// One sweep over the components, for the first `lanes` of a panel `h`. Its `residuals` V − WH and
/// its `weights` have a row for each feature.
pub(super) fn sweep<T: Real>(
    w: &DMatrix<T>,
    residuals: &[Lanes<T>],
    weights: &[Lanes<T>],
    h: &mut [Lanes<T>],
    lanes: usize,
) {
    let mut points = Vec::with_capacity(w.nrows());
    for lane in 0..lanes {
        let mut entries: Vec<(T, T)> = residuals
            .iter()
            .zip(weights)
            .map(|(residual, weight)| (residual[lane], weight[lane]))
            .collect();
        for (component, row) in w.as_slice().chunks(w.nrows()).zip(&mut *h) {
            // Rᵢ/Wᵢ is the present coefficient plus these ratios, so their median is the move.
            let ratios = entries
                .iter()
                .zip(component)
                .map(|(&(residual, weight), &w)| (residual / w, weight * w));
            points.clear();
            points.extend(ratios.filter(|point| point.1 > T::ZERO));
            let Some(median) = weighted_median(&mut points).filter(|median| median.is_finite())
            else {
                continue;
            };
            let change = median.clamp_min(-row[lane]);
            row[lane] += change;
            entries.iter_mut().zip(component).for_each(|(entry, &w)| entry.0 -= change * w);
        }
    }
}
