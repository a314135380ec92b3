//! Classifies a row or column of numbers as labels or data, by comparing it with its peers.
//!
//! One strong sign or two weak ones make it labels. One weak sign leaves it in doubt.

use std::collections::HashSet;

use super::cell::{Cell, Kind};
use super::names::{get_pattern, is_coordinate_name, is_identifier_name};

/// This many random numbers are monotonic with probability 2/8! ≈ 5e-5.
const MIN_SERIES_LENGTH: usize = 8;
/// An axis may have this fraction of irregular steps, as where detectors overlap or bands are cut.
const MAX_IRREGULAR_FRACTION: f64 = 0.1;
/// A step is regular within this fraction of the median step, which allows for calibration.
const STEP_TOLERANCE: f64 = 0.25;
/// Identifiers and wavelengths are typically this many times larger than any value beside them.
const MIN_MAGNITUDE_RATIO: f64 = 10.0;
/// With fewer peers, columns such as `x`, `y` and `length` are the measurements.
const MIN_PEERS_OF_COORDINATE: usize = 4;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Position {
    FirstRow,
    FirstColumn,
    /// Other labels precede it, so it may well be data that are sorted or of another type.
    LaterColumn,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Class {
    Data,
    /// With the sign that it may be labels.
    Doubtful(&'static str),
    Labels,
}

/// A column under its name, or a row beside its first cell.
pub(super) struct Series<'a> {
    name: Cell<'a>,
    cells: Vec<Cell<'a>>,
    values: Vec<f64>,
}

impl<'a> Series<'a> {
    pub(super) fn new(name: Cell<'a>, cells: Vec<Cell<'a>>) -> Self {
        Self { name, values: cells.iter().map(|cell| cell.to_number()).collect(), cells }
    }

    pub(super) fn classify(&self, peers: &[Self], position: Position) -> Class {
        let Self { name, cells, values } = self;
        let is_distinctive = |test: fn(&Self) -> bool| {
            test(self) && 2 * peers.iter().filter(|peer| test(peer)).count() < peers.len()
        };
        let (is_first, is_row) =
            (position != Position::LaterColumn, position == Position::FirstRow);
        // A row is compared with many peers, so fewer values suffice.
        let [has_several, is_long] =
            [if is_row { 3 } else { 5 }, MIN_SERIES_LENGTH].map(|length| values.len() >= length);
        let (is_large, is_integral_alone) =
            (self.exceeds(peers, MIN_MAGNITUDE_RATIO), is_distinctive(Self::is_integral));
        let count_names = |kind| peers.iter().filter(|peer| peer.name.kind() == kind).count();
        let has_numeric_peers = count_names(Kind::Number) > count_names(Kind::Text);
        if is_identifier_name(name.text)
            && (is_first || self.has_integer_codes() || is_long && self.is_monotonic())
            || name.is_word() && has_numeric_peers && (is_first || peers.len() >= MIN_SERIES_LENGTH)
            || cells.iter().any(|cell| cell.is_zero_padded())
            || is_distinctive(Self::is_quoted)
            || is_distinctive(Self::is_evenly_spaced)
                && (is_long || has_several && (is_large || is_integral_alone))
        {
            return Class::Labels;
        }
        let is_ordered = is_first
            && is_long
            && self.is_monotonic()
            && (is_distinctive(Self::is_monotonic) || is_large);
        let has_keys = (is_long || is_row && has_several)
            && self.is_integral()
            && self.count_distinct() == values.len();
        let patterns: HashSet<_> = peers.iter().map(|peer| get_pattern(peer.name.text)).collect();
        let has_odd_name = peers.len() >= MIN_SERIES_LENGTH
            && patterns.len() == 1
            && name.is_word()
            && !patterns.contains(&get_pattern(name.text));
        let is_coordinate = !is_row
            && is_coordinate_name(name.text)
            && peers.len() >= MIN_PEERS_OF_COORDINATE
            && peers.iter().all(|peer| peer.name.text != name.text);
        let has_default_names =
            is_row && matches!(values[..], [0.0, _, ..]) && is_distinctive(Self::is_consecutive);
        let weak_signs = [
            (has_default_names, "its numbers count from 0, as pandas' default column names do"),
            (is_ordered, "its numbers are in order"),
            (is_ordered && self.exceeds(peers, 1.0) && is_row, "its numbers are the largest"),
            (
                has_keys && (is_large || is_first && is_integral_alone),
                "its numbers are distinct integers, unlike the others",
            ),
            (has_keys && has_odd_name, "its name is unlike the others"),
            (is_coordinate, "it has the name of a coordinate"),
        ];
        match weak_signs.iter().filter(|sign| sign.0).collect::<Vec<_>>()[..] {
            [] => Class::Data,
            [(_, sign)] => Class::Doubtful(sign),
            _ => Class::Labels,
        }
    }

    /// Whether there is no sign, however weak, that these values are not data.
    pub(super) fn resembles(&self, peers: &[Self]) -> bool {
        self.classify(peers, Position::FirstRow) == Class::Data
            && !self.is_monotonic()
            && !self.exceeds(peers, 1.0)
    }

    /// Whether two columns scan a grid, as the coordinates of a map do: one is sorted, and their
    /// pairs are distinct and cover at least two thirds of the grid.
    pub(super) fn forms_grid(&self, other: &Self) -> bool {
        let (count, sides) = (self.values.len(), [self, other].map(Self::count_distinct));
        let pairs = self.values.iter().zip(&other.values).map(|(x, y)| (x.to_bits(), y.to_bits()));
        let is_sorted =
            |series: &&Self| series.values.is_sorted() || series.values.iter().rev().is_sorted();
        count >= MIN_SERIES_LENGTH
            && !sides.contains(&1)
            && 2 * sides[0] * sides[1] <= 3 * count
            && [self, other].iter().any(is_sorted)
            && pairs.collect::<HashSet<_>>().len() == count
    }

    /// Whether the median is above `ratio` times every value of the peers.
    fn exceeds(&self, peers: &[Self], ratio: f64) -> bool {
        let median = compute_median(self.values.clone());
        !peers.is_empty()
            && !peers.iter().flat_map(|peer| &peer.values).any(|&value| median <= ratio * value)
    }

    fn count_distinct(&self) -> usize {
        self.values.iter().map(|value| value.to_bits()).collect::<HashSet<_>>().len()
    }

    /// A decimal comma needs quotes in a CSV file, so those do not count.
    fn is_quoted(&self) -> bool {
        !self.cells.is_empty()
            && self.cells.iter().all(|cell| cell.quoted && !cell.text.contains(','))
    }

    fn is_integral(&self) -> bool {
        self.values.iter().all(|value| value.is_nan() || value.fract() == 0.0)
    }

    /// Written as integers, or as pandas writes integers when some are missing.
    fn has_integer_codes(&self) -> bool {
        self.cells.iter().all(|cell| cell.text.parse::<i64>().is_ok())
            || self.is_integral() && self.values.iter().any(|value| value.is_nan())
    }

    fn is_consecutive(&self) -> bool {
        self.values.array_windows().all(|[first, second]| second - first == 1.0)
    }

    fn is_monotonic(&self) -> bool {
        self.has_regular_steps(|ratio| ratio > 0.0 && ratio.is_finite())
    }

    fn is_evenly_spaced(&self) -> bool {
        self.has_regular_steps(|ratio| (ratio - 1.0).abs() <= STEP_TOLERANCE)
    }

    /// Whether nearly all steps satisfy `is_regular`, which is given a step over the median step.
    fn has_regular_steps(&self, is_regular: fn(f64) -> bool) -> bool {
        let steps: Vec<_> =
            self.values.array_windows().map(|[first, second]| second - first).collect();
        let median = compute_median(steps.clone());
        let irregular_count = steps.iter().filter(|&step| !is_regular(step / median)).count();
        irregular_count as f64 <= MAX_IRREGULAR_FRACTION * steps.len() as f64
    }
}

fn compute_median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied().unwrap_or(f64::NAN)
}
