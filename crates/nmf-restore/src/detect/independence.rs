//! Estimation of impulse rates, and the test that impulses are independent of the content.
//!
//! An event is a sampled value that resembles an impulse. The samples are partitioned in several
//! ways, such as by their neighbors and by position. Impulses at rate r cause events at rate r in
//! every class, and content can only add to that. A class with significantly fewer events rejects
//! the model: text has blank margins, dithered dots are evenly spaced, and counts follow the
//! intensity.

use nmf_core::parallel::monitor::check_cancelled;

use super::statistics::EventCount;
use crate::result::{DamageKind, Report};

const PARTITION_COUNT: usize = 5;
/// The maximum number of classes in a partition.
const MAX_CLASSES: usize = 64;
/// A class rejects the model if its rate is significantly below this multiple of the fitted one.
/// The margin allows for content that is too rare to exclude, and makes a false rejection far less
/// likely than the error rate of one bound.
const MIN_RATE_RATIO: f64 = 0.6;
/// The texture of Yale B and of scikit-learn's sample images mimics impulses at up to 0.3%.
pub(super) const MAX_TEXTURE_RATE: f64 = 0.005;

#[derive(Clone, Copy)]
pub(super) struct Sample {
    /// The class in each partition.
    pub classes: [u8; PARTITION_COUNT],
    pub is_event: bool,
    /// Whether an impulse would have been an event.
    pub is_exposed: bool,
    pub channel: u8,
    pub value: f32,
    /// The value that the neighbors predict, or NaN.
    pub context: f32,
}

/// The events and the exposure among the `samples` that satisfy `filter`.
pub(super) fn count_events(samples: &[Sample], filter: impl Fn(&Sample) -> bool) -> EventCount {
    let (mut events, mut exposure) = (0, 0);
    for sample in samples {
        events += u32::from(filter(sample) & sample.is_event);
        exposure += u32::from(filter(sample) & sample.is_exposed);
    }
    EventCount::new(events, exposure)
}

/// The rate of each image: its own if that differs significantly from the rate of the others, and
/// otherwise their pooled one. A rate that is not significantly positive is zero.
pub(super) fn fit_image_rates(counts: &[EventCount]) -> Vec<f64> {
    let mut members: Vec<usize> = (0..counts.len()).collect();
    loop {
        let pooled: EventCount = members.iter().map(|&image| counts[image]).sum();
        let (rate, member_count) = (pooled.rate(), members.len());
        members.retain(|&image| !counts[image].is_above(rate) && !counts[image].is_below(rate));
        if members.len() == member_count {
            let mut counts = counts.to_vec();
            members.into_iter().for_each(|image| counts[image] = pooled);
            return counts.iter().map(|c| if c.is_above(0.0) { c.rate() } else { 0.0 }).collect();
        }
    }
}

/// Impulse rates, fitted to the samples of each image.
pub(super) struct RateFit {
    samples: Vec<Vec<Sample>>,
    pub counts: Vec<EventCount>,
    pub rates: Vec<f64>,
    /// Each class's events against its expected count.
    classes: [[EventCount; MAX_CLASSES]; PARTITION_COUNT],
}

impl RateFit {
    pub(super) fn new(samples: Vec<Vec<Sample>>) -> Self {
        let counts: Vec<_> = samples.iter().map(|image| count_events(image, |_| true)).collect();
        let rates = fit_image_rates(&counts);
        let mut classes = [[EventCount::default(); MAX_CLASSES]; PARTITION_COUNT];
        for (image, &rate) in samples.iter().zip(&rates).filter(|(_, rate)| **rate > 0.0) {
            check_cancelled();
            for sample in image {
                let count =
                    EventCount::new(sample.is_event, sample.is_exposed).scale_exposure(rate);
                for (partition, class) in classes.iter_mut().zip(sample.classes) {
                    let total = &mut partition[usize::from(class) % MAX_CLASSES];
                    *total = *total + count;
                }
            }
        }
        Self { samples, counts, rates, classes }
    }

    /// Refits without the classes that have a significant excess of events, until none is left.
    pub(super) fn exclude_content(mut self) -> Self {
        loop {
            // Events of probability p have a binomial variance, 1 − p times Poisson's. Above one
            // half, the normal approximation of a small class fails.
            let factor = 1.0 / (1.0 - self.sum_counts().rate().min(0.5));
            let has_excess = self.classes.map(|partition| {
                partition.map(|c| EventCount::new(factor * c.events, c.exposure).is_above(factor))
            });
            if !has_excess.as_flattened().contains(&true) {
                return self;
            }
            let is_retained = |sample: &Sample| {
                let classes = sample.classes.map(|class| usize::from(class) % MAX_CLASSES);
                (0..PARTITION_COUNT)
                    .fold(true, |all, index| all & !has_excess[index][classes[index]])
            };
            self.samples.iter_mut().for_each(|image| image.retain(is_retained));
            self = Self::new(self.samples);
        }
    }

    /// Whether some class has too few events for impulses at these rates.
    pub(super) fn is_rejected(&self) -> bool {
        self.classes.as_flattened().iter().any(|class| class.is_below(MIN_RATE_RATIO))
    }

    /// The index, samples and rate of each image that has a positive rate.
    pub(super) fn iter_noisy_images(&self) -> impl Iterator<Item = (usize, &[Sample], f64)> {
        let indices = (0..self.rates.len()).filter(|&image| self.rates[image] > 0.0);
        indices.map(|image| (image, &self.samples[image][..], self.rates[image]))
    }

    /// The events and the exposure of those images.
    pub(super) fn sum_counts(&self) -> EventCount {
        self.iter_noisy_images().map(|(image, ..)| self.counts[image]).sum()
    }

    /// The events against their expected count, among their samples that satisfy `filter`.
    pub(super) fn count_where(&self, filter: impl Fn(&Sample) -> bool) -> EventCount {
        let images = self.iter_noisy_images();
        images.map(|(_, samples, rate)| count_events(samples, &filter).scale_exposure(rate)).sum()
    }
}

/// The rate of one kind of impulse in each image.
pub(super) struct Rates {
    pub per_image: Vec<f64>,
    pub is_confirmed: bool,
}

impl Rates {
    /// Unconfirmed rates become zero unless they exceed those of clean photographs, or enough of
    /// the sampled events have a high contrast.
    pub(super) fn new(per_image: Vec<f64>, is_confirmed: bool, high_contrast_events: f64) -> Self {
        let mut rates = Self { per_image, is_confirmed };
        let events = EventCount::new(high_contrast_events, high_contrast_events);
        if !is_confirmed && rates.mean() <= MAX_TEXTURE_RATE && !events.has_significant_events() {
            rates.per_image.fill(0.0);
        }
        rates
    }

    fn mean(&self) -> f64 {
        self.per_image.iter().sum::<f64>() / self.per_image.len() as f64
    }

    pub(super) fn is_suspected(&self) -> bool {
        !self.is_confirmed && self.mean() > 0.0
    }

    /// Adds the damage to `report`. Returns the rates to repair at, which are zero if it is not to
    /// be repaired.
    pub(super) fn add_to_report(&self, kind: DamageKind, report: &mut Report) -> Vec<f32> {
        let is_repaired = report.add_damage(kind, self.mean(), self.is_confirmed);
        self.per_image.iter().map(|&rate| if is_repaired { rate as f32 } else { 0.0 }).collect()
    }
}
