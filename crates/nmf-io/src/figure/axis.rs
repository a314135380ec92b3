//! A linear or logarithmic axis whose range and ticks follow the data at any scale.

use std::ops::Range;

use plotters::coord::ranged1d::{KeyPointHint, NoDefaultFormatting, Ranged, ValueFormatter};

/// The approximate number of ticks.
const TICK_COUNT: f64 = 8.0;
/// The fraction of the data's span that is added at each end, so that markers are drawn whole.
const PADDING: f64 = 0.03;
/// A span below this fraction of the values themselves is drawn as a constant.
const MIN_RELATIVE_SPAN: f64 = 1e-9;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Scale {
    #[default]
    Linear,
    Log,
}

impl Scale {
    /// Where a value lies along the axis. It is not finite if the axis cannot show the value.
    pub(super) fn position(self, value: f64) -> f64 {
        match self {
            Self::Linear => value,
            Self::Log => value.log10(),
        }
    }

    fn value(self, position: f64) -> f64 {
        match self {
            Self::Linear => position,
            Self::Log => 10f64.powf(position),
        }
    }
}

/// `low` and `high` are positions, not values.
pub(super) struct Axis {
    scale: Scale,
    low: f64,
    high: f64,
    is_integral: bool,
}

impl Axis {
    /// The axis that shows all of `values`, whose positions must be finite.
    pub(super) fn from_values(values: impl Iterator<Item = f64>, scale: Scale) -> Self {
        let (mut low, mut high, mut is_integral) = (f64::INFINITY, f64::NEG_INFINITY, true);
        for value in values {
            low = low.min(scale.position(value));
            high = high.max(scale.position(value));
            is_integral &= value.fract() == 0.0;
        }
        if low > high {
            (low, high) = (0.0, 1.0);
        }
        let magnitude = if scale == Scale::Log { 1.0 } else { high.abs() };
        let padding = if high - low > MIN_RELATIVE_SPAN * magnitude {
            PADDING * high - PADDING * low
        } else if scale == Scale::Log || high == 0.0 {
            1.0
        } else {
            0.5 * high.abs()
        };
        Self { scale, low: low - padding, high: high + padding, is_integral }
    }

    fn compute_ticks(&self) -> Vec<f64> {
        let decades = self.high - self.low;
        if self.scale == Scale::Linear || decades < 1.0 {
            let min_step = if self.is_integral { 1.0 } else { 0.0 };
            return list_round_numbers(self.range(), min_step);
        }
        let mantissas: &[f64] = if decades < TICK_COUNT / 3.0 { &[1.0, 2.0, 5.0] } else { &[1.0] };
        list_round_numbers(self.low.floor()..self.high, 1.0)
            .into_iter()
            .flat_map(|exponent| mantissas.iter().map(move |m| m * 10f64.powf(exponent)))
            .filter(|tick| self.range().contains(tick))
            .collect()
    }
}

/// The multiples in `range` of a step that is 1, 2 or 5 times a power of ten.
fn list_round_numbers(range: Range<f64>, min_step: f64) -> Vec<f64> {
    let approximate_step = (range.end / TICK_COUNT - range.start / TICK_COUNT).max(min_step);
    let power = 10f64.powf(approximate_step.log10().floor());
    let mantissa = [1.0, 2.0, 5.0].into_iter().find(|m| m * power >= 0.8 * approximate_step);
    let step = mantissa.unwrap_or(10.0) * power;
    let multiples = (range.start / step).ceil() as i64..=(range.end / step).floor() as i64;
    multiples.take(2 * TICK_COUNT as usize).map(|k| k as f64 * step).collect()
}

impl Ranged for Axis {
    type FormatOption = NoDefaultFormatting;
    type ValueType = f64;

    fn map(&self, value: &f64, (first, last): (i32, i32)) -> i32 {
        let fraction = (self.scale.position(*value) - self.low) / (self.high - self.low);
        first + (fraction.clamp(0.0, 1.0) * f64::from(last - first)).round() as i32
    }

    fn key_points<Hint: KeyPointHint>(&self, hint: Hint) -> Vec<f64> {
        if hint.weight().allow_light_points() { Vec::new() } else { self.compute_ticks() }
    }

    fn range(&self) -> Range<f64> {
        self.scale.value(self.low)..self.scale.value(self.high)
    }
}

impl ValueFormatter<f64> for Axis {
    fn format_ext(&self, value: &f64) -> String {
        // Twelve digits hide the rounding in 3 × 0.1.
        let rounded: f64 = format!("{value:.11e}").parse().unwrap_or(*value);
        let Range { start, end } = self.range();
        let min_magnitude =
            if self.scale == Scale::Log { start } else { start.abs().max(end.abs()) };
        if rounded == 0.0 || (min_magnitude >= 1e-3 && start.abs().max(end.abs()) < 1e6) {
            format!("{rounded}")
        } else {
            format!("{rounded:e}")
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn format_ticks(values: [f64; 2], scale: Scale) -> String {
        let axis = Axis::from_values(values.into_iter(), scale);
        axis.compute_ticks().iter().map(|tick| axis.format_ext(tick)).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn ticks_are_round_at_any_scale() {
        assert_eq!(format_ticks([0.0, 0.5], Scale::Linear), "0 0.1 0.2 0.3 0.4 0.5");
        assert_eq!(format_ticks([0.0, 5e-20], Scale::Linear), "0 1e-20 2e-20 3e-20 4e-20 5e-20");
        assert_eq!(format_ticks([1.0, 3.0], Scale::Linear), "1 2 3");
        assert_eq!(format_ticks([0.5, 20.0], Scale::Log), "0.5 1 2 5 10 20");
        assert_eq!(format_ticks([1e-9, 1.0], Scale::Log), "1e-8 1e-6 1e-4 1e-2 1e0");
    }

    #[test]
    fn constant_data_get_a_padded_axis() {
        assert_eq!(format_ticks([0.0, 0.0], Scale::Linear), "-1 0 1");
        assert!(format_ticks([1.0, 1.0], Scale::Log).contains(" 1 "));
    }
}
