//! Whether isolated values are random-valued impulses, and at what rates.
//!
//! An event is an isolated value in a flat neighborhood. rate = events / (events when each value is
//! replaced by a uniform draw). It counts as damage only if it passes the test of independence, and
//!
//! - events are both darker and brighter than their neighbors, unlike stars and ink;
//! - they reach the ends of the range, unlike the tail of a distribution;
//! - the other values agree closely with their neighbors, unlike noise on every pixel; and
//! - they outnumber the tail of those other values' residuals, or the histogram has a floor, unlike
//!   fine texture.

use std::array::from_fn;

use nmf_core::Real;
use nmf_core::backend::vectorize;

use super::independence::{MAX_TEXTURE_RATE, RateFit, Rates, Sample};
use super::statistics::EventCount;
use super::windows::{Lanes, SEGMENT_LENGTH, is_midtone, sample_segments};
use crate::estimate::{Estimate, INLIER_THRESHOLD};
use crate::parallel::{count_where, map_parallel};
use crate::sampling::get_quasi_random;
use crate::stack::{INNER_RING, StackShape};

// These three define an event, in fractions of the range. The uniform draws are subject to them
// too, so they set the power of the test and do not bias the rate.
/// The range of the middle four of the eight neighbors.
const MAX_NEIGHBOR_RANGE: f32 = 0.1;
/// The distance from their median.
const MIN_MEDIAN_DIFFERENCE: f32 = 0.3;
/// The distance from each of them.
const MIN_NEIGHBOR_DIFFERENCE: f32 = 0.12;

/// Residuals within `PEAK_WIDTH` must be `MIN_PEAK_RATIO` times as dense as those at two to three
/// widths. Normal noise then has a standard deviation under 0.14, and its tail visibly decays.
const PEAK_WIDTH: f32 = 0.05;
const MIN_PEAK_RATIO: f64 = 1.5;

/// The width of the two bins at an end of the histogram, and the least ratio of the outer count to
/// the inner one in a floor. A tail that ends without clipping has under 0.42 in scikit-image's
/// textures.
const END_BIN_WIDTH: f32 = 1.0 / 16.0;
const MIN_FLOOR_RATIO: f64 = 0.5;

/// The (row, column) of the pixels on the border of a 5 × 5 window.
#[rustfmt::skip]
const OUTER_RING: [(usize, usize); 16] = [
    (0, 0), (0, 1), (0, 2), (0, 3), (0, 4), (1, 0), (1, 4), (2, 0),
    (2, 4), (3, 0), (3, 4), (4, 0), (4, 1), (4, 2), (4, 3), (4, 4),
];

pub(super) fn estimate_impulse_rates(estimate: &Estimate) -> Rates {
    let Estimate { shape, values, inlier_probabilities, .. } = estimate;
    let images = values.chunks(shape.features()).zip(inlier_probabilities.chunks(shape.features()));
    let results = map_parallel(images, |_, (image, inliers)| {
        vectorize(
            #[inline(always)]
            || sample_image(*shape, image, inliers),
        )
    });
    let (samples, residuals): (Vec<_>, Vec<_>) = results.into_iter().unzip();
    let fit = RateFit::new(samples);
    let [peak, adjacent_count]: [EventCount; 2] =
        from_fn(|bin| fit.iter_noisy_images().map(|(image, ..)| residuals[image][bin]).sum());
    let is_plausible = !fit.is_rejected()
        && fit.sum_counts().rate() > MAX_TEXTURE_RATE
        && fit.count_where(|sample| sample.value < sample.context).is_above(0.0)
        && fit.count_where(|sample| sample.value > sample.context).is_above(0.0)
        && fit
            .count_where(|sample| !(0.125..0.875).contains(&sample.value))
            .has_significant_events()
        && peak.exceeds_ratio(MIN_PEAK_RATIO, adjacent_count);
    // Where texture causes many of the events, only the floor measures the rate.
    let rate_factor = if !is_plausible {
        None
    } else if count_against_tail(&fit, peak, adjacent_count).is_above(1.0) {
        Some(1.0)
    } else {
        measure_histogram_floor(estimate, &fit)
    };
    let high_contrast = fit.count_where(|sample| (sample.value - sample.context).abs() > 2.0 / 3.0);
    let rates = fit.rates.iter().map(|rate| rate * rate_factor.unwrap_or(1.0)).collect();
    Rates::new(rates, rate_factor.is_some(), high_contrast.events)
}

/// The events against the number that texture would cause, if the density of the residuals kept
/// decaying exponentially as it does from the `peak` to the `adjacent` bin. Only the residuals at
/// which impulses would outnumber that tail count.
fn count_against_tail(fit: &RateFit, peak: EventCount, adjacent: EventCount) -> EventCount {
    let decay_per_width = (adjacent.rate() / peak.rate()).sqrt();
    let counts = fit.iter_noisy_images().flat_map(|(_, samples, rate)| {
        samples.iter().filter_map(move |sample| {
            let widths = f64::from((sample.value - sample.context).abs() / PEAK_WIDTH);
            let density = adjacent.rate() * decay_per_width.powf(widths - 2.5);
            let count = EventCount::new(sample.is_event, sample.is_exposed);
            (density < rate).then(|| count.scale_exposure(density))
        })
    });
    counts.sum()
}

/// The density at an end of the range over that of the fitted impulses, if the histogram is flat up to
/// that end and no higher. The tail of a texture decays toward the end, or else is clipped to it.
fn measure_histogram_floor(estimate: &Estimate, fit: &RateFit) -> Option<f64> {
    let feature_count = estimate.shape.features();
    [0.0, 1.0].into_iter().find_map(|extreme: f32| {
        let ([mut clipped, mut outer, mut inner], mut expected) = ([0.0; 3], 0.0);
        for (image, _, rate) in fit.iter_noisy_images() {
            let values = &estimate.values[image * feature_count..][..feature_count];
            let count_within = |width| count_where(values, |x| (x - extreme).abs() <= width) as f64;
            let counts = [0.0, END_BIN_WIDTH, 2.0 * END_BIN_WIDTH].map(count_within);
            clipped += counts[0];
            outer += counts[1] - counts[0];
            inner += counts[2] - counts[1];
            expected += rate * f64::from(END_BIN_WIDTH) * feature_count as f64;
        }
        // An exponential tail with that ratio has at least as many values beyond the outer bin as in it.
        let is_floor = EventCount::new(outer, 1).exceeds_ratio(1.0, EventCount::new(clipped, 1))
            && outer > MIN_FLOOR_RATIO * inner
            && !EventCount::new(outer, expected).is_above(1.0);
        is_floor.then(|| (outer / expected).min(1.0))
    })
}

/// The samples of one image, and its residuals in the peak and beside it against those of the
/// draws.
#[inline(always)]
fn sample_image(
    shape: StackShape,
    image: &[f32],
    inliers: &[f32],
) -> (Vec<Sample>, [EventCount; 2]) {
    let (mut samples, mut peak, mut adjacent_count) = (Vec::new(), [0u32; 2], [0u32; 2]);
    for segment in sample_segments(shape, image) {
        let start = segment.start;
        let mut ring = [[0.0; SEGMENT_LENGTH]; 8];
        for (lanes, (row, column)) in ring.iter_mut().zip(INNER_RING) {
            *lanes = segment.get_lanes(row + 1, column + 1);
        }
        let sorted = sort_ring(ring, |a: Lanes, b: Lanes| {
            (from_fn(|lane| a[lane].clamp_max(b[lane])), from_fn(|lane| b[lane].clamp_min(a[lane])))
        });
        let medians: Lanes = from_fn(|lane| 0.5 * (sorted[3][lane] + sorted[4][lane]));
        let mut is_flat = [false; SEGMENT_LENGTH];
        for (lane, &probability) in inliers[start..].iter().take(SEGMENT_LENGTH).enumerate() {
            is_flat[lane] = (sorted[5][lane] - sorted[2][lane] < MAX_NEIGHBOR_RANGE)
                & !(ring[0][lane] + ring[7][lane]).is_nan()
                & (probability >= INLIER_THRESHOLD);
        }
        let (positions, channel) = (segment.classify_positions(), segment.channel);
        let outer = OUTER_RING.iter().map(|&(row, column)| segment.get_lanes(row, column));
        let outlier_counts = count_lanes(outer, &medians, |x| x > MIN_MEDIAN_DIFFERENCE);
        let draws = from_fn(|lane| get_quasi_random((start ^ (start >> 3)) + lane));
        for (source, values) in [segment.get_lanes(2, 2), draws].into_iter().enumerate() {
            let distant_counts = count_lanes(ring, &values, |x| x > MIN_NEIGHBOR_DIFFERENCE);
            let mut isolated_lanes = 0u32;
            for lane in 0..SEGMENT_LENGTH {
                // Clipping puts a whole tail at black or white, so only midtones count.
                let is_used = is_flat[lane] & is_midtone(values[lane]);
                let residual = (values[lane] - medians[lane]).abs();
                peak[source] += u32::from(is_used & (residual < PEAK_WIDTH));
                adjacent_count[source] +=
                    u32::from(is_used & (2.0..3.0).contains(&(residual / PEAK_WIDTH)));
                let is_isolated = (residual > MIN_MEDIAN_DIFFERENCE) & (distant_counts[lane] == 8);
                isolated_lanes |= u32::from(is_used & is_isolated) << lane;
            }
            if isolated_lanes == 0 {
                continue;
            }
            let is_equal = |distance: f32| distance < 0.5 / 255.0;
            let nearby = segment.window.as_flattened().iter().map(|&x| [x; SEGMENT_LENGTH]);
            let equal_counts = count_lanes(nearby, &values, is_equal);
            let own_counts = count_lanes([segment.get_lanes(2, 2)], &values, is_equal);
            while isolated_lanes != 0 {
                let lane = isolated_lanes.trailing_zeros() as usize;
                isolated_lanes &= isolated_lanes - 1;
                let (value, context, is_event) = (values[lane], medians[lane], source == 0);
                // Classed by contrast, by value, by whether the value recurs nearby as a label does,
                // by position, and by the outliers in the outer ring, which cluster in speckle.
                let classes = [
                    (6.0 * (1.0 + value - context)) as u8,
                    (16.0 * value) as u8,
                    u8::from(equal_counts[lane] > own_counts[lane]),
                    positions[lane][0],
                    outlier_counts[lane] as u8,
                ];
                let is_exposed = !is_event;
                samples.push(Sample { classes, is_event, is_exposed, channel, value, context });
            }
        }
    }
    (samples, [peak, adjacent_count].map(|[events, draws]| EventCount::new(events, draws)))
}

/// For each lane, the number of `neighbors` whose distance from `centers` satisfies `predicate`.
#[inline(always)]
fn count_lanes(
    neighbors: impl IntoIterator<Item = Lanes>,
    centers: &Lanes,
    predicate: impl Fn(f32) -> bool,
) -> [u32; SEGMENT_LENGTH] {
    let mut counts = [0; SEGMENT_LENGTH];
    for values in neighbors {
        for lane in 0..SEGMENT_LENGTH {
            counts[lane] += u32::from(predicate((values[lane] - centers[lane]).abs()));
        }
    }
    counts
}

/// Batcher's sorting network, which has no branches. `order` returns the smaller argument first.
#[inline(always)]
pub(super) fn sort_ring<V: Copy>(mut ring: [V; 8], order: impl Fn(V, V) -> (V, V)) -> [V; 8] {
    #[rustfmt::skip]
    const PAIRS: [(usize, usize); 19] = [
        (0, 1), (2, 3), (4, 5), (6, 7), (0, 2), (1, 3), (4, 6), (5, 7), (1, 2), (5, 6),
        (0, 4), (1, 5), (2, 6), (3, 7), (2, 4), (3, 5), (1, 2), (3, 4), (5, 6),
    ];
    for (low, high) in PAIRS {
        (ring[low], ring[high]) = order(ring[low], ring[high]);
    }
    ring
}
