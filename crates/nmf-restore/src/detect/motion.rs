//! Whether flat patches may be objects in a video.
//!
//! An occlusion falls at an independent position on each of several different images. An object
//! follows a path, or is all that differs between the images.

use nalgebra::{DVector, Vector2};
use nmf_core::quantile::compute_median;

use crate::estimate::{Estimate, INLIER_THRESHOLD};
use crate::sampling::{sample_evenly, sample_stratified};
use crate::stack::StackShape;

/// On a path, the mean squared step is below this fraction of that between independent positions.
/// Four independent positions fall below it with a probability of about 0.01, and more with less.
const MAX_STEP_RATIO: f64 = 1.0 / 3.0;
/// A background is fixed if each image explains all but this fraction of the next one's structure.
const MAX_UNEXPLAINED_FRACTION: f64 = 0.01;
/// The size of the subsample, which bounds the cost.
const MAX_IMAGE_PAIRS: usize = 32;
const MAX_VALUES: usize = 4096;

/// `occluded` has the indices of the patches, ordered by image. They are outliers in `estimate`.
pub(super) fn is_video(estimate: &Estimate, occluded: &[usize]) -> bool {
    let images = sample_evenly(estimate.shape.count - 1, MAX_IMAGE_PAIRS).into_iter();
    let fractions = images.map(|image| measure_unexplained_fraction(estimate, image));
    let mut fractions: Vec<f64> = fractions.filter(|fraction| !fraction.is_nan()).collect();
    compute_median(&mut fractions) < MAX_UNEXPLAINED_FRACTION
        || follows_path(estimate.shape, occluded)
}

/// Von Neumann's ratio test on the centroid of each image's patches.
fn follows_path(shape: StackShape, occluded: &[usize]) -> bool {
    let compute_centroid = |indices: &[usize]| {
        let pixels = indices.iter().map(|index| index % shape.pixels());
        let points = pixels.map(|i| Vector2::new(i / shape.width, i % shape.width).cast::<f64>());
        points.sum::<Vector2<f64>>() / indices.len() as f64
    };
    let images = occluded.chunk_by(|a, b| a / shape.features() == b / shape.features());
    let centroids: Vec<_> = images.map(compute_centroid).collect();
    let mean = centroids.iter().sum::<Vector2<f64>>() / centroids.len() as f64;
    let steps: f64 = centroids.array_windows().map(|[a, b]| (a - b).norm_squared()).sum();
    let deviations: f64 = centroids.iter().map(|point| (point - mean).norm_squared()).sum();
    // With a floor of one pixel, the rounding error of equal centroids is not a path.
    steps + 1.0 < MAX_STEP_RATIO * 2.0 * deviations
}

/// The fraction of the structure of `image` that is left after its regression on the next image.
/// Structure is the covariance of adjacent inliers, to which independent noise adds nothing.
fn measure_unexplained_fraction(estimate: &Estimate, image: usize) -> f64 {
    let feature_count = estimate.shape.features();
    let offsets = [0, 1, feature_count, feature_count + 1];
    let is_inlier = |index: usize| estimate.inlier_probabilities[index] >= INLIER_THRESHOLD;
    let indices: Vec<usize> = sample_stratified(feature_count - 1, MAX_VALUES)
        .map(|feature| image * feature_count + feature)
        .filter(|index| offsets.iter().all(|offset| is_inlier(index + offset)))
        .collect();
    let [x, x_adjacent, y, y_adjacent] = offsets.map(|offset| {
        let values = indices.iter().map(|index| f64::from(estimate.values[index + offset]));
        let values = DVector::from_iterator(indices.len(), values);
        values.add_scalar(-values.mean())
    });
    let covariance = 0.5 * (x.dot(&y_adjacent) + y.dot(&x_adjacent));
    1.0 - covariance.powi(2) / (x.dot(&x_adjacent) * y.dot(&y_adjacent))
}
