//! Whether black and white values are salt and pepper, and at what rates.
//!
//! The rate of each extreme is its minimum over all contexts. Content can have such a floor too,
//! so it counts as damage only if, besides passing the test of independence,
//!
//! - the extreme is more frequent than the values near it, unlike the end of a clipped tail or the
//!   zero of a count;
//! - the midtones have spatial structure, over which independence can be observed;
//! - it was observed: both extremes have the same rate, or one occurs over dark and bright content;
//!   and
//! - isolated values outnumber those in thin strokes, unlike the dots and periods of text.
//!
//! A two-level image never qualifies: with salt and pepper it has the distribution of a thresholded
//! noisy scan. In this file, a sample's `value` and `context` are distances from the extreme.

use std::array::from_fn;
use std::ops::Range;

use nmf_core::Real;
use nmf_core::backend::vectorize;

use super::MIN_SPATIAL_CORRELATION;
use super::independence::{RateFit, Rates, Sample, count_events, fit_image_rates};
use super::statistics::{EventCount, bound_correlation};
use super::windows::{Lanes, SEGMENT_LENGTH, Segment, count_samples, is_midtone, sample_segments};
use crate::parallel::map_parallel;
use crate::stack::StackShape;

/// Salt and pepper have the same rate unless one is significantly above this multiple of the other.
const MAX_RATE_RATIO: f64 = 1.5;
/// Where midtones are poorly predicted, an extreme must outnumber the values near it by this
/// factor. Clipped normal noise reaches it at a standard deviation of 1.3 times the range.
const WEAK_STRUCTURE_GAP_RATIO: f64 = 2.0;
/// Content takes an extreme if the excluded contexts have this multiple of the rate (1.6 dB on Yale
/// B at 50%), and enough excess events to fit the classifier's 14 weights (1.0 dB at 0.3%).
const MIN_CONTENT_RATIO: f64 = 1.05;
const MIN_CONTENT_EVENTS: f64 = 32.0;
/// The number of classes of the fraction of the outer ring that is at an extreme.
const OUTER_CLASS_COUNT: u8 = 5;

/// The rates of pepper and of salt, and for each whether content takes that value too.
pub(super) fn estimate_extreme_rates(shape: StackShape, observed: &[f32]) -> [(Rates, bool); 2] {
    let samples = map_parallel(observed.chunks(shape.features()), |_, image| {
        vectorize(
            #[inline(always)]
            || sample_image(shape, image),
        )
    });
    let (pepper, salt): (Vec<_>, Vec<_>) = samples.into_iter().unzip();
    let has_events = |side: &[Vec<Sample>]| side.iter().flatten().any(|sample| sample.is_event);
    let gap_ratio =
        (has_events(&pepper) && has_events(&salt)).then(|| select_gap_ratio(&pepper)).flatten();
    let sides = map_parallel([pepper, salt], |_, samples| Extreme::new(samples));
    let sides = [&sides[0], &sides[1]];
    let mut rates = match gap_ratio {
        Some(ratio) if is_symmetric(sides, ratio) => fit_joint_rates(sides.map(|side| &side.fit)),
        _ => sides.map(Extreme::fit_one_sided_rates),
    };
    if let [black, white] = &mut rates
        && black.is_suspected()
        && white.is_suspected()
    {
        // Content only inflates an estimate, so the lower one applies to both.
        black.per_image.iter_mut().zip(&white.per_image).for_each(|(a, b)| *a = a.min(*b));
        white.per_image.clone_from(&black.per_image);
    }
    // The floor of suspected damage may be zero, which says nothing about the content.
    let in_content: [bool; 2] = from_fn(|i| sides[i].occurs_in_content || rates[i].is_suspected());
    let [black, white] = rates;
    [(black, in_content[0]), (white, in_content[1])]
}

/// The factor by which an extreme must outnumber the values near it, or `None` if the midtones
/// depend neither on the midtones around them nor, as in thin strokes, on the number of black
/// pixels.
fn select_gap_ratio(pepper: &[Vec<Sample>]) -> Option<f64> {
    let images = || pepper.iter().map(Vec::as_slice);
    let correlation = correlate_midtones(images(), |sample| sample.context);
    if correlation > MIN_SPATIAL_CORRELATION {
        return Some(1.0);
    }
    (correlation > 0.0 || correlate_midtones(images(), |s| -f32::from(s.classes[0])) > 0.0)
        .then_some(WEAK_STRUCTURE_GAP_RATIO)
}

fn is_symmetric(sides: [&Extreme; 2], gap_ratio: f64) -> bool {
    let totals = sides.map(|side| side.fit.sum_counts());
    let is_consistent = |index: usize| {
        totals[index].events > 0.0
            && !totals[index].exceeds_ratio(MAX_RATE_RATIO, totals[1 - index])
            && !sides[index].fit.is_rejected()
    };
    // If residuals have an exponential tail of scale s, or a lighter one, less of it is clipped
    // than lies within s·ln 2 of the extreme. Clipping hides part of s, so the width is 2s.
    let estimate_width =
        |side: &Extreme| 2.0 * side.average_midtones(|s| (s.value - s.context).abs());
    (0..2).all(is_consistent)
        && sides.iter().any(|side| !side.is_ink && side.has_gap(estimate_width(side), gap_ratio))
}

/// One factor for each image on the stack's two rates. Either extreme alone may have too few
/// samples to show that an image is clean.
fn fit_joint_rates([black, white]: [&RateFit; 2]) -> [Rates; 2] {
    let means = [black, white].map(|fit| fit.sum_counts().rate());
    let pairs = black.counts.iter().zip(&white.counts);
    let counts = pairs.map(|(a, b)| a.scale_exposure(means[0]) + b.scale_exposure(means[1]));
    let factors = fit_image_rates(&counts.collect::<Vec<_>>());
    means.map(|mean| Rates::new(factors.iter().map(|factor| factor * mean).collect(), true, 0.0))
}

/// The statistics of black, or of white.
struct Extreme {
    /// The fit to the contexts in which content does not take the extreme.
    fit: RateFit,
    /// Each image's samples that have no adjacent pixel at the extreme.
    isolated: Vec<EventCount>,
    /// The events among them whose context is over half the range away.
    high_contrast_events: f64,
    occurs_in_content: bool,
    is_ink: bool,
}

impl Extreme {
    fn new(samples: Vec<Vec<Sample>>) -> Self {
        let is_isolated = |sample: &Sample| sample.classes[0] < OUTER_CLASS_COUNT;
        let isolated = samples.iter().map(|image| count_events(image, is_isolated)).collect();
        let is_contrasting = |s: &Sample| is_isolated(s) & (get_context_or_max(s) > 0.5);
        let high_contrast_events =
            samples.iter().map(|image| count_events(image, is_contrasting).events).sum();
        let is_ink = is_mostly_strokes(&samples);
        let fit = RateFit::new(samples);
        let (all, fit) = (fit.counts.clone(), fit.exclude_content());
        let count_excluded = |(image, _, rate): (usize, _, f64)| {
            let (all, retained) = (all[image], fit.counts[image]);
            EventCount::new(all.events - retained.events, rate * (all.exposure - retained.exposure))
        };
        let excluded: EventCount = fit.iter_noisy_images().map(count_excluded).sum();
        let occurs_in_content = excluded.is_above(MIN_CONTENT_RATIO)
            && excluded.events - excluded.exposure > MIN_CONTENT_EVENTS;
        Self { fit, isolated, high_contrast_events, occurs_in_content, is_ink }
    }

    fn iter_samples(&self) -> impl Iterator<Item = &Sample> {
        self.fit.iter_noisy_images().flat_map(|(_, samples, _)| samples)
    }

    /// The mean of `measure` over the midtones, apart from NaN.
    fn average_midtones(&self, measure: impl Fn(&Sample) -> f32) -> f32 {
        let (sum, count) = self.iter_samples().fold((0.0, 0.0), |(sum, count), sample| {
            let value = measure(sample);
            let is_used = is_midtone(sample.value) & !value.is_nan();
            (sum + f64::from(if is_used { value } else { 0.0 }), count + f64::from(is_used))
        });
        (sum / count) as f32
    }

    /// Whether the extreme is significantly more frequent than the midtones that are closer to it
    /// than `width` and than to their context, or are at the next level of a quantized image.
    /// Content near the extreme would hide the gap, so only contexts beyond the mean count.
    fn has_gap(&self, width: f32, min_ratio: f64) -> bool {
        let mean_context = self.average_midtones(|sample| sample.context);
        let midtones = self.iter_samples().map(|s| if s.value > 0.0 { s.value } else { 1.0 });
        let next_level = midtones.fold(1.0, f32::clamp_max);
        let (mut events, mut near_events) = (0, 0);
        self.iter_samples().for_each(|sample| {
            let context = get_context_or_max(sample);
            let is_near = sample.value <= width.clamp_max(0.5 * context).clamp_min(next_level);
            events += u32::from((context >= mean_context) & sample.is_event);
            near_events +=
                u32::from((context >= mean_context) & is_midtone(sample.value) & is_near);
        });
        EventCount::new(events, 1).exceeds_ratio(min_ratio, EventCount::new(near_events, 1))
    }

    /// Whether the events occur over both the darker and the brighter parts of a structured image.
    fn spans_content(&self) -> bool {
        let mean_context = self.average_midtones(|sample| sample.context);
        let images = self.fit.iter_noisy_images().map(|(_, samples, _)| samples);
        self.fit.count_where(|sample| sample.context <= mean_context).has_significant_events()
            && self.fit.count_where(|sample| sample.context > mean_context).has_significant_events()
            && correlate_midtones(images, |sample| sample.context) > MIN_SPATIAL_CORRELATION
    }

    /// Saturated stars are one-sided too, and their brightness has a heavy tail, so the gap has no
    /// maximum width. The floor of unconfirmed damage may be zero, so isolated events count too.
    fn fit_one_sided_rates(&self) -> Rates {
        let is_confirmed = !self.is_ink
            && !self.fit.is_rejected()
            && self.has_gap(f32::INFINITY, 1.0)
            && self.spans_content();
        let mut rates = self.fit.rates.clone();
        if !is_confirmed {
            rates.iter_mut().zip(fit_image_rates(&self.isolated)).for_each(|(a, b)| *a = a.max(b));
        }
        Rates::new(rates, is_confirmed, self.high_contrast_events)
    }
}

/// Whether thin strokes have more events than impulses do. A pixel of a stroke has one or two
/// neighbors at the extreme, and one on the boundary of an area has more. Impulses have the same rate
/// there as among isolated pixels.
fn is_mostly_strokes(samples: &[Vec<Sample>]) -> bool {
    let (mut impulse_count, mut stroke_count) = (0.0, 0.0);
    for image in samples {
        // Clipped shadows are thin too, but their context is near the extreme.
        let min_context =
            0.5 * image.iter().map(get_context_or_max).sum::<f32>() / image.len() as f32;
        let count_with_neighbors = |counts: Range<u8>| {
            let classes = counts.start * OUTER_CLASS_COUNT..counts.end * OUTER_CLASS_COUNT;
            count_events(image, |s| classes.contains(&s.classes[0]) & (s.context > min_context))
        };
        let (isolated, thin) = (count_with_neighbors(0..1), count_with_neighbors(1..3));
        impulse_count += isolated.rate() * (isolated.exposure + thin.exposure);
        stroke_count += thin.events - isolated.rate() * thin.exposure;
    }
    stroke_count > impulse_count
}

/// A context without midtones counts as the farthest from the extreme.
fn get_context_or_max(sample: &Sample) -> f32 {
    sample.context.clamp_max(1.0)
}

/// A lower bound on the correlation of midtones with a `predictor`. It is taken within each plane,
/// since constant planes of different levels have no spatial structure.
fn correlate_midtones<'a>(
    images: impl Iterator<Item = &'a [Sample]>,
    predictor: fn(&Sample) -> f32,
) -> f64 {
    let planes = images.flat_map(|samples| samples.chunk_by(|a, b| a.channel == b.channel));
    bound_correlation(planes.map(|plane| {
        let pairs = plane.iter().map(|sample| [sample.value, predictor(sample)]);
        pairs.filter(|&[x, y]| is_midtone(x) & !y.is_nan()).map(|pair| pair.map(f64::from))
    }))
}

/// The samples of one image for black and for white. They are classed by the neighbors at the
/// extreme, by the mean of the nearby midtones, and in two ways by position.
#[inline(always)]
fn sample_image(shape: StackShape, image: &[f32]) -> (Vec<Sample>, Vec<Sample>) {
    let mut sides: [Vec<Sample>; 2] = from_fn(|_| Vec::with_capacity(count_samples(shape)));
    for segment in sample_segments(shape, image) {
        let (inner, [inner_sums, inner_counts]) = summarize_ring(&segment, 1);
        let (outer, [outer_sums, outer_counts]) = summarize_ring(&segment, 2);
        // The outer ring matters only where the inner one has no midtone.
        let means: Lanes = from_fn(|i| {
            (64.0 * inner_sums[i] + outer_sums[i]) / (64.0 * inner_counts[i] + outer_counts[i])
        });
        let (values, channel) = (segment.get_lanes(2, 2), segment.channel);
        let positions = segment.classify_positions();
        for (side, samples) in sides.iter_mut().enumerate() {
            let [mut contexts, mut context_classes, mut ring_classes] = [[0.0; SEGMENT_LENGTH]; 3];
            for lane in 0..SEGMENT_LENGTH {
                contexts[lane] = (means[lane] - side as f32).abs();
                // Square roots give finer classes near zero, and NaN has class 0.
                context_classes[lane] = 1.0 + 12.0 * contexts[lane].sqrt();
                let inner = (8.0 * inner[side][lane]).ceil() * f32::from(OUTER_CLASS_COUNT);
                ring_classes[lane] = inner + (4.0 * outer[side][lane].sqrt()).ceil();
            }
            for lane in (0..SEGMENT_LENGTH).filter(|&lane| !values[lane].is_nan()) {
                let [cell, radius] = positions[lane];
                let [ring, context] = [ring_classes[lane] as u8, context_classes[lane] as u8];
                let classes = [ring, context, cell, radius, 0];
                let (value, context) = ((values[lane] - side as f32).abs(), contexts[lane]);
                let (is_event, is_exposed) = (value == 0.0, true);
                samples.push(Sample { classes, is_event, is_exposed, channel, value, context });
            }
        }
    }
    sides.into()
}

/// Over the known pixels at Chebyshev distance `radius` from each value: the fractions that are
/// black and white, and the sum and the number of the midtones.
#[inline(always)]
fn summarize_ring(segment: &Segment, radius: usize) -> ([Lanes; 2], [Lanes; 2]) {
    let [mut black, mut white, mut midtones, mut sums] = [[0.0; SEGMENT_LENGTH]; 4];
    for row in 0..5usize {
        for column in (0..5usize).filter(|column| row.abs_diff(2).max(column.abs_diff(2)) == radius)
        {
            for (lane, value) in segment.get_lanes(row, column).into_iter().enumerate() {
                black[lane] += f32::from(value == 0.0);
                white[lane] += f32::from(value == 1.0);
                midtones[lane] += f32::from(is_midtone(value));
                sums[lane] += if is_midtone(value) { value } else { 0.0 };
            }
        }
    }
    let known: Lanes = from_fn(|lane| (black[lane] + white[lane] + midtones[lane]).max(1.0));
    let fractions = [black, white].map(|counts| from_fn(|lane| counts[lane] / known[lane]));
    (fractions, [sums, midtones])
}
