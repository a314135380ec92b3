//! The mixture as a list of numbers, for model files.
//!
//! Format version 1 has six scalars, `prediction_scales`, `density` and `feature_scales`. Version 2
//! appends `feature_ranges`, `correlations`, `dropout_fraction` and `dropout_odds`, and leaves the
//! second scalar, version 1's regression coefficient for all features, at zero.

use std::f64::consts::FRAC_PI_2;

use nmf_core::{Error, Result};

use super::neighbors::MAX_CORRELATION;
use super::{BIN_COUNT, OutlierMixture, to_odds};

const HEADER_LENGTH: usize = 6 + 2 * BIN_COUNT;

impl OutlierMixture {
    pub(crate) fn to_parameters(&self) -> Vec<f64> {
        let Self { min_entry, range, global_scale, median_entry, outlier_fraction, .. } = *self;
        let scalars = [min_entry, 0.0, range, global_scale, median_entry, outlier_fraction];
        let by_feature =
            [&self.feature_scales[..], &self.feature_ranges, &self.correlations].concat();
        let dropouts = [self.dropout_fraction, self.dropout_odds];
        [&scalars[..], &self.prediction_scales, &self.density, &by_feature, &dropouts].concat()
    }

    pub(crate) fn from_parameters(parameters: &[f64], feature_count: usize) -> Result<Self> {
        let is_version_1 = parameters.len() == HEADER_LENGTH + feature_count;
        if !is_version_1 {
            let expected = HEADER_LENGTH + 3 * feature_count + 2;
            Error::check_length("loss_parameters of the mixture", expected, parameters.len())?;
        }
        let mut values = parameters.iter().copied();
        let mut read = || values.next().unwrap_or_default();
        let [min_entry, coupling, range, global_scale, median_entry, outlier_fraction] =
            std::array::from_fn(|_| read());
        let [prediction_scales, density] = [(); 2].map(|()| std::array::from_fn(|_| read()));
        let [feature_scales, mut feature_ranges, mut correlations] =
            [(); 3].map(|()| (0..feature_count).map(|_| read()).collect::<Vec<_>>());
        let [dropout_fraction, mut dropout_odds] = [read(), read()];
        if is_version_1 {
            // It has one range and one correlation, and gives zero the c of any other value.
            feature_ranges.fill(1.0);
            correlations.fill(coupling * MAX_CORRELATION);
            let zero_density = density[0] / range;
            dropout_odds =
                (FRAC_PI_2 * global_scale * zero_density * to_odds(outlier_fraction)).min(1.0);
        }
        let scalars = [range, global_scale, median_entry, outlier_fraction, 1.0 - outlier_fraction];
        for value in
            [&scalars[..], &prediction_scales, &density, &feature_scales, &feature_ranges].concat()
        {
            Error::check_positive("loss_parameters", value)?;
        }
        for value in [coupling, dropout_fraction, dropout_odds, min_entry.abs()] {
            Error::check_non_negative("loss_parameters", value)?;
        }
        if let Some(value) = correlations.iter().find(|x| !(0.0..=MAX_CORRELATION).contains(*x)) {
            return Err(Error::parameter("correlations", value, format!("0 to {MAX_CORRELATION}")));
        }
        Ok(Self {
            min_entry,
            range,
            median_entry,
            global_scale,
            feature_scales,
            prediction_scales,
            outlier_fraction,
            feature_ranges,
            density,
            dropout_fraction,
            dropout_odds,
            correlations,
        })
    }
}
