//! The state that detection and inpainting refine: a value and an inlier probability per entry.

use nmf_core::Result;
use nmf_core::backend::vectorize;

use crate::gmrf::{Prior, Tiling};
use crate::parallel::{map_parallel, map_values, update_values};
use crate::pyramid::fill_missing;
use crate::rank::estimate_rank;
use crate::stack::StackShape;

/// A value with at least this inlier probability is returned unchanged.
pub(crate) const INLIER_THRESHOLD: f32 = 0.8;
/// A lower probability counts as zero, being mostly error in the estimated noise rate. This gains
/// 0.7 dB on the astronaut photograph.
pub(crate) const MIN_INLIER_PROBABILITY: f32 = 0.08;

/// All arrays are normalized and planar.
pub(crate) struct Estimate<'a> {
    pub shape: StackShape,
    pub observed: &'a [f32],
    pub values: Vec<f32>,
    pub inlier_probabilities: Vec<f32>,
    pub outlier_fraction: f32,
    pub tiling: Tiling,
    fixed_rank: Option<usize>,
}

impl<'a> Estimate<'a> {
    /// Every value but NaN is an inlier. `values` is empty until it is initialized.
    pub(crate) fn new(shape: StackShape, observed: &'a [f32], fixed_rank: Option<usize>) -> Self {
        Self {
            shape,
            observed,
            values: Vec::new(),
            inlier_probabilities: map_values([observed], |[value]| f32::from(!value.is_nan())),
            outlier_fraction: 0.0,
            tiling: Tiling::new(shape, 0.0),
            fixed_rank,
        }
    }

    /// Fills the outliers with a thin-plate spline, which uses neither edges nor other images.
    pub(crate) fn initialize_outliers(&mut self) {
        self.update_outlier_statistics();
        self.values = map_values([self.observed, &self.inlier_probabilities], |[value, p]| {
            if p < INLIER_THRESHOLD { f32::NAN } else { value }
        });
        if self.outlier_fraction > 0.0 {
            let planes = self.values.chunks_mut(self.shape.pixels());
            map_parallel(planes, |_, plane| fill_missing(plane, self.shape.width));
            self.interpolate_outliers(Prior::ThinPlate);
        }
    }

    pub(crate) fn interpolate_outliers(&mut self, prior: Prior) {
        self.values = self.tiling.interpolate(&self.values, &self.inlier_probabilities, prior);
    }

    /// Sets the inliers to their observed values, after the probabilities have changed.
    pub(crate) fn reset_inliers(&mut self) {
        let inputs = [self.observed, &self.inlier_probabilities];
        update_values(&mut self.values, inputs, |value, [observed, p]| {
            if p < INLIER_THRESHOLD { value } else { observed }
        });
        self.update_outlier_statistics();
    }

    pub(crate) fn update_outlier_statistics(&mut self) {
        let probabilities = &self.inlier_probabilities;
        let counts = map_parallel([0, 1, self.shape.width], |_, lag| {
            count_outlier_pairs(probabilities, &probabilities[lag..]) as f64
        });
        let (outlier_count, horizontal, vertical) = (counts[0], counts[1], counts[2]);
        self.outlier_fraction = (outlier_count / probabilities.len() as f64) as f32;
        let hole_density = (horizontal + vertical) / (2.0 * outlier_count.max(1.0));
        self.tiling = Tiling::new(self.shape, hole_density as f32);
    }

    /// The rank of the low-rank guide, or zero if the images share no detail.
    pub(crate) fn select_guide_rank(&self) -> Result<usize> {
        let rank = estimate_rank(self.shape, &self.values, 1.0 - self.outlier_fraction)?;
        Ok(self.fixed_rank.filter(|_| rank > 0).unwrap_or(rank))
    }

    pub(crate) fn compute_posterior_mean(&self) -> Vec<f32> {
        let inputs = [&self.values, self.observed, &self.inlier_probabilities];
        map_values(inputs, |[value, observed, p]| blend_observed(value, observed, p))
    }

    /// Replaces the values by their posterior mean.
    pub(crate) fn apply_posterior_mean(&mut self) {
        let inputs = [self.observed, &self.inlier_probabilities];
        update_values(&mut self.values, inputs, |value, [x, p]| blend_observed(value, x, p));
    }
}

/// p·`observed` + (1 − p)·`value`, where p is the inlier probability.
#[inline(always)]
fn blend_observed(value: f32, observed: f32, p: f32) -> f32 {
    let value = value.clamp(0.0, 1.0);
    if p > MIN_INLIER_PROBABILITY { value + p * (observed - value) } else { value }
}

/// The number of indices at which both probabilities are those of outliers.
fn count_outlier_pairs(left: &[f32], right: &[f32]) -> usize {
    vectorize(
        #[inline(always)]
        || {
            let mut count = 0;
            for (&a, &b) in left.iter().zip(right) {
                count += usize::from((a < INLIER_THRESHOLD) & (b < INLIER_THRESHOLD));
            }
            count
        },
    )
}
