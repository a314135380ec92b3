//! The conversion of stored values: a gain and an offset for each band, and no-data values.

use crate::values::Dtype;

/// A number that is printed with this many digits is taken to be rounded, as by C's `%g`.
const MIN_ROUNDED_DIGITS: usize = 6;
/// So is one above this, such as `-3.4e38` for the lowest `float32`.
const MIN_ROUNDED_MAGNITUDE: f64 = 1e15;

#[derive(Clone, Debug)]
pub(crate) struct Scaling {
    /// The bands that are read.
    pub(crate) bands: Vec<Band>,
    pub(crate) no_data: NoData,
}

/// value = stored × `gain` + `offset`. A NaN gain makes the whole band missing.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Band {
    pub(crate) index: usize,
    pub(crate) gain: f64,
    pub(crate) offset: f64,
}

/// The stored values that are missing. Each field is NaN, which compares false, if it is unused.
#[derive(Clone, Copy, Debug)]
pub(crate) struct NoData {
    /// The bounds of the fill value, inclusive.
    pub(crate) fill: [f64; 2],
    pub(crate) missing_value: f64,
    /// The bounds of the values that are not missing, inclusive.
    pub(crate) valid: [f64; 2],
}

impl Scaling {
    pub(crate) fn uniform(band_count: usize, gain: f64, offset: f64) -> Self {
        let bands = (0..band_count).map(|index| Band { index, gain, offset }).collect();
        Self { bands, no_data: NoData::NONE }
    }

    pub(crate) fn is_scaled(&self) -> bool {
        self.bands.iter().any(|band| (band.gain, band.offset) != (1.0, 0.0))
    }

    pub(crate) fn is_identity(&self) -> bool {
        let NoData { fill: [fill, _], missing_value, valid: [min, max] } = self.no_data;
        !self.is_scaled() && [fill, missing_value, min, max].iter().all(|bound| bound.is_nan())
    }
}

impl NoData {
    pub(crate) const NONE: Self =
        Self { fill: [f64::NAN; 2], missing_value: f64::NAN, valid: [f64::NAN; 2] };

    /// The values of `dtype` that print as `text`, at its precision.
    pub(crate) fn parse(text: &str, dtype: Dtype) -> Option<Self> {
        let text = text.trim();
        let mut value: f64 = text.parse().ok()?;
        let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let decimal_count = mantissa.split_once('.').map_or(0, |(_, decimals)| decimals.len());
        let digits = mantissa.trim_start_matches(['-', '+', '0', '.']).replace('.', "");
        let mut tolerance = 0.0;
        if mantissa.ends_with(|c: char| c.is_ascii_digit()) {
            // The largest float64 can round up to a decimal that overflows.
            value = value.clamp(f64::MIN, f64::MAX);
            if decimal_count > 0 && digits.len() >= MIN_ROUNDED_DIGITS
                || value.abs() > MIN_ROUNDED_MAGNITUDE
            {
                let unit = 10f64.powf(exponent.parse::<f64>().ok()? - decimal_count as f64);
                tolerance = unit.min(value.abs()) / 2.0;
            }
        }
        let stored = if dtype == Dtype::F32 { f64::from(value as f32) } else { value };
        let fill = [stored.min(value - tolerance), stored.max(value + tolerance)];
        Some(Self { fill, ..Self::NONE })
    }

    /// Without branches, so that the caller's loop is vectorized.
    #[inline(always)]
    pub(crate) fn contains(&self, stored: f64) -> bool {
        (stored >= self.fill[0]) & (stored <= self.fill[1])
            | (stored == self.missing_value)
            | (stored < self.valid[0])
            | (stored > self.valid[1])
    }
}
