//! Confidence bounds on event rates and correlations.

use std::iter::Sum;
use std::ops::Add;

/// Every bound is one-sided, with an error rate of 2.3e-4.
const Z_SCORE: f64 = 3.5;

/// A Poisson count and its exposure: a number of trials, or the count that a model expects.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct EventCount {
    pub events: f64,
    pub exposure: f64,
}

impl Add for EventCount {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self::new(self.events + other.events, self.exposure + other.exposure)
    }
}

impl Sum for EventCount {
    fn sum<I: Iterator<Item = Self>>(counts: I) -> Self {
        counts.fold(Self::default(), Add::add)
    }
}

impl EventCount {
    pub(super) fn new(events: impl Into<f64>, exposure: impl Into<f64>) -> Self {
        Self { events: events.into(), exposure: exposure.into() }
    }

    /// Events per unit of exposure, or zero without exposure.
    pub(super) fn rate(self) -> f64 {
        if self.exposure > 0.0 { self.events / self.exposure } else { 0.0 }
    }

    pub(super) fn scale_exposure(self, factor: f64) -> Self {
        Self::new(self.events, self.exposure * factor)
    }

    /// Whether the rate is significantly above `rate`. The square root of a Poisson count has a
    /// standard deviation of one half.
    pub(super) fn is_above(self, rate: f64) -> bool {
        self.events.sqrt() - Z_SCORE / 2.0 > (rate * self.exposure).sqrt()
    }

    /// Whether the rate is significantly below `rate`.
    pub(super) fn is_below(self, rate: f64) -> bool {
        (self.events + 1.0).sqrt() + Z_SCORE / 2.0 < (rate * self.exposure).sqrt()
    }

    /// Whether events against their expected count show that impulses occur, which takes 13 events.
    /// Failure to reject the model does not show that, since a small sample rejects nothing.
    pub(super) fn has_significant_events(self) -> bool {
        self.exposure > 0.0 && self.is_above(0.25)
    }

    /// Whether the rate is significantly above `factor` times that of `other`, itself an estimate.
    /// Given their total, the events are binomial, and the arcsine transform fixes their variance.
    pub(super) fn exceeds_ratio(self, factor: f64, other: Self) -> bool {
        let total = self.events + other.events;
        let expected = factor * self.exposure / (factor * self.exposure + other.exposure);
        let [observed, expected] = [self.events / total, expected].map(|p| p.sqrt().asin());
        2.0 * total.sqrt() * (observed - expected) > Z_SCORE
    }
}

/// A lower confidence bound on Pearson's correlation, pooled over `groups` that each have their own
/// means, by Fisher's transform. It is NaN if there are too few pairs or a variable is constant.
pub(super) fn bound_correlation(
    groups: impl Iterator<Item = impl Iterator<Item = [f64; 2]>>,
) -> f64 {
    let [mut degrees_of_freedom, mut xx, mut yy, mut xy] = [0.0; 4];
    for mut pairs in groups {
        // Shifting by the first pair makes the variance of a constant exactly zero.
        let Some(origin) = pairs.next() else { continue };
        let (mut count, mut x_sum, mut y_sum) = (1.0, 0.0, 0.0);
        for [x, y] in pairs.map(|[x, y]| [x - origin[0], y - origin[1]]) {
            (count, x_sum, y_sum) = (count + 1.0, x_sum + x, y_sum + y);
            (xx, yy, xy) = (xx + x * x, yy + y * y, xy + x * y);
        }
        xx -= x_sum * x_sum / count;
        yy -= y_sum * y_sum / count;
        xy -= x_sum * y_sum / count;
        degrees_of_freedom += count - 1.0;
    }
    // Adjacent pixels predict each other, so each pair occurs twice and counts as half.
    let margin = Z_SCORE / f64::sqrt(degrees_of_freedom / 2.0 - 2.0);
    ((xy / f64::sqrt(xx * yy)).clamp(-1.0, 1.0).atanh() - margin).tanh()
}
