//! Salt and pepper that replaces whole pixels of a color image.
//!
//! The mean of the channels is black or white only where all of them are, so such noise can be
//! detected in that one plane. A channel that is clipped alone is then known to be content.

use nmf_core::backend::vectorize;

use crate::estimate::{Estimate, INLIER_THRESHOLD};
use crate::parallel::{map_parallel, update_values};
use crate::pyramid::fill_missing;
use crate::stack::StackShape;

/// Noise replaces whole pixels if content can explain the impulses in single channels: if they are
/// under this fraction of all. Independent channels give over 0.75.
const MAX_PARTIAL_FRACTION: f64 = 0.01;

/// The mean of each pixel's known channels, if impulses affect all of its channels together.
pub(super) fn merge_channels(shape: StackShape, observed: &[f32]) -> Option<Vec<f32>> {
    if shape.channels == 1 {
        return None;
    }
    let mut means = vec![0.0; shape.count * shape.pixels()];
    let images = observed.chunks(shape.features()).zip(means.chunks_mut(shape.pixels()));
    let counts = map_parallel(images, |_, (image, means)| {
        let mut known_counts = vec![0.0; means.len()];
        for plane in image.chunks(shape.pixels()) {
            update_values(means, [plane], |sum, [x]| if x.is_nan() { sum } else { sum + x });
            update_values(&mut known_counts, [plane], |count, [x]| count + f32::from(!x.is_nan()));
        }
        update_values(means, [&known_counts], |sum, [count]| sum / count);
        map_parallel(image.chunks(shape.pixels()), |_, plane| {
            count_impulses(plane, means, shape.width)
        })
    });
    let [all, partial]: [f64; 2] =
        std::array::from_fn(|i| counts.iter().flatten().map(|count| count[i] as f64).sum());
    (partial < MAX_PARTIAL_FRACTION * all).then_some(means)
}

/// Gives each channel the inlier probabilities of `merged`, the estimate of the channels' mean. An
/// outlier starts at that mean plus the nearby difference from it, which is smoother than a channel.
pub(super) fn initialize_from_merged(estimate: &mut Estimate, merged: &Estimate) {
    let (shape, observed) = (estimate.shape, estimate.observed);
    estimate.values = vec![0.0; observed.len()];
    let planes = (estimate.values.chunks_mut(shape.pixels()))
        .zip(estimate.inlier_probabilities.chunks_mut(shape.pixels()));
    map_parallel(planes, |plane, (values, probabilities)| {
        let start = plane / shape.channels * shape.pixels();
        update_values(probabilities, [&merged.inlier_probabilities[start..]], |p, [shared]| {
            p * shared
        });
        let inputs = [&observed[plane * shape.pixels()..], &merged.values[start..], probabilities];
        update_values(
            values,
            inputs,
            |_, [x, mean, p]| {
                if p < INLIER_THRESHOLD { f32::NAN } else { x - mean }
            },
        );
        fill_missing(values, shape.width);
        update_values(
            values,
            inputs,
            |difference, [x, mean, p]| {
                if p < INLIER_THRESHOLD { mean + difference } else { x }
            },
        );
    });
    estimate.update_outlier_statistics();
}

/// The number of black or white values that are over half the range from their four neighbors, and
/// the number of those whose pixel has another value in some channel.
fn count_impulses(plane: &[f32], means: &[f32], width: usize) -> [usize; 2] {
    let length = plane.len() - 2 * width;
    let [up, left, center, right, down] =
        [0, width - 1, width, width + 1, 2 * width].map(|start| &plane[start..][..length]);
    vectorize(
        #[inline(always)]
        || {
            let (up, left, right, down) =
                (&up[..length], &left[..length], &right[..length], &down[..length]);
            let (center, means) = (&center[..length], &means[width..][..length]);
            let (mut all, mut partial) = (0u32, 0u32);
            for i in 0..length {
                let is_far = |neighbor: f32| (neighbor - center[i]).abs() > 0.5;
                let is_impulse = ((center[i] == 0.0) | (center[i] == 1.0))
                    & (is_far(up[i]) & is_far(left[i]) & is_far(right[i]) & is_far(down[i]));
                all += u32::from(is_impulse);
                partial += u32::from(is_impulse & (means[i] != center[i]));
            }
            [all as usize, partial as usize]
        },
    )
}
