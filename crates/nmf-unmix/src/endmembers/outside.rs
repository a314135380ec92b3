//! A test of whether endmembers that are means of pixels are pure.
//!
//! If they are, a pixel is beyond a facet of their cone only by noise. Its depth, in units of the
//! noise, is then at most half-normal, with a mean square of one. If they are mixtures, the depths
//! are larger, and end abruptly at the true facet. Materials that vary also make them larger, but
//! with a tail that is heavier than normal.
//!
//! Where the cone is thinner than the noise, its facets show only noise. So a linear scene is also
//! tested by the pixels' distances from the cone.

use std::f64::consts::FRAC_2_PI;

use nalgebra::DMatrix;
use nmf_core::Result;
use nmf_core::parallel::monitor::check_cancelled;

use super::pixels::ProjectedPixels;
use super::selection::compute_residuals;

/// Noise puts a pixel that lies on a facet this far outside at a rate of Φ(−3) = 0.13%...
const OUTSIDE_Z_SCORE: f64 = 3.0;
/// ...and this is three times that rate.
const MAX_FRACTION_PER_FACET: f64 = 0.004;
/// The mean of n squared depths has a standard deviation of √(2/n). The test allows this many...
const MAX_Z_SCORE: f64 = 3.0;
/// ...beyond this mean, which covers the error of the noise estimate.
const MAX_MEAN_SQUARE: f64 = 1.1;
/// A pixel is far from the cone if its squared distance exceeds the mean of χ² with r degrees of
/// freedom by this many standard deviations. Noise does that at a rate well under this fraction.
const FAR_Z_SCORE: f64 = 4.5;
const MAX_FAR_FRACTION: f64 = 0.003;
pub(crate) const DISTANCE_SAMPLE_COUNT: usize = 20_000;

#[derive(Default)]
pub(super) struct Outside {
    /// The fraction of the pixels that are clearly beyond some facet.
    pub(super) fraction: f64,
    /// The number of depths, over all facets.
    count: f64,
    mean_square: f64,
    /// The squared mean of a facet's depths over their mean square, averaged over the facets. It is
    /// 2/π if they are half-normal, and higher for a lighter tail.
    lightness: f64,
    has_far_pixels: bool,
}

impl Outside {
    /// Directions beyond `signal_dimension` hold only noise, and are no evidence.
    pub(super) fn measure(
        pixels: &ProjectedPixels,
        vertices: &DMatrix<f64>,
        signal_dimension: usize,
    ) -> Result<Self> {
        let span = pixels.span.min(signal_dimension);
        let leading = vertices.rows(0, span).into_owned();
        let sample = pixels.subsample(DISTANCE_SAMPLE_COUNT).1.rows(0, span).into_owned();
        let limit = span as f64 + FAR_Z_SCORE * (2.0 * span as f64).sqrt();
        let residuals = compute_residuals(&sample, &leading)?;
        let is_far = |&j: &usize| {
            let variance = pixels.compute_variance(sample.column(j).norm()).max(1.0);
            residuals.column(j).norm_squared() > limit * variance
        };
        let far_count = (0..sample.ncols()).filter(is_far).count() as f64;
        let far_fraction = far_count / sample.ncols() as f64;
        let depths = Self::measure_depths(pixels, leading);
        Ok(Self {
            fraction: depths.fraction.max(far_fraction),
            has_far_pixels: far_count > 1.0 && far_fraction > MAX_FAR_FRACTION,
            ..depths
        })
    }

    fn measure_depths(pixels: &ProjectedPixels, leading: DMatrix<f64>) -> Self {
        let Some(inverse) = leading.is_square().then(|| leading.lu().try_inverse()).flatten()
        else {
            return Self::default();
        };
        let (mut outside, mut is_outside) = (Self::default(), vec![false; pixels.len()]);
        let stds: Vec<f64> = pixels
            .norms
            .iter()
            .map(|&norm| pixels.compute_variance(norm).max(1.0).sqrt())
            .collect();
        for row in inverse.row_iter() {
            check_cancelled();
            let (normal, mut sum, mut sum_of_squares) = (row.transpose().normalize(), 0.0, 0.0);
            for (j, is_outside) in is_outside.iter_mut().enumerate() {
                let depth = (-pixels.project(j, &normal) / stds[j]).max(0.0);
                *is_outside |= depth > OUTSIDE_Z_SCORE;
                outside.count += f64::from(depth > 0.0);
                (sum, sum_of_squares) = (sum + depth, sum_of_squares + depth * depth);
            }
            outside.mean_square += sum_of_squares;
            outside.lightness += sum * sum / sum_of_squares.max(f64::MIN_POSITIVE);
        }
        outside.mean_square /= outside.count.max(1.0);
        outside.lightness /= outside.count.max(1.0);
        outside.fraction = is_outside.iter().filter(|&&x| x).count() as f64 / pixels.len() as f64;
        outside
    }

    /// Whether the depths exceed the noise and, unless the scene `is_linear`, end abruptly.
    pub(super) fn rejects_pure_pixels(&self, is_linear: bool) -> bool {
        let is_deep = self.mean_square > MAX_MEAN_SQUARE + MAX_Z_SCORE * (2.0 / self.count).sqrt();
        if is_linear {
            is_deep || self.has_far_pixels
        } else {
            is_deep && self.lightness > FRAC_2_PI
        }
    }

    /// Whether so few pixels are outside that the endmembers are pure to about the noise.
    pub(super) fn has_few_pixels(&self, rank: usize) -> bool {
        !self.has_far_pixels && self.fraction <= MAX_FRACTION_PER_FACET * rank as f64
    }
}
