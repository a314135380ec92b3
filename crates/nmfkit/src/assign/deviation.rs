//! The deviation of real samples from the reference, as a random effect.
//!
//! A sample's mean is μ∘(1 + Bu), with u ~ N(0, θI). Real signatures differ from those of a reference
//! in the way that these differ from each other, so B spans their leading log-profiles. A large
//! reference could fit much of that deviation, and would then report components that are absent.
//! θ is estimated by restricted maximum likelihood, and is near zero if the reference is exact.

use nalgebra::DMatrix;
use nmf_core::Result;
use nmf_core::linalg::{Svd, normalize_columns, svd};

/// The columns of B. At most a third of the features are used, which leaves the rest to estimate θ.
const MAX_DIRECTION_COUNT: usize = 32;
/// The initial √θ. It is above the estimates for PCAWG's cohorts, since a selection that starts
/// below the true value absorbs the deviation.
const INITIAL_SCALE: f64 = 0.3;

pub(super) struct Deviation {
    /// √θ·B. The rows of B have unit length, so θ is the relative variance of each feature.
    pub(super) loadings: DMatrix<f64>,
}

/// Twice the derivative of a sample's log-likelihood by ln θ, and twice its Fisher information.
#[derive(Clone, Copy)]
pub(super) struct DeviationScore {
    pub(super) gradient: f64,
    pub(super) information: f64,
}

impl Deviation {
    /// The initial deviation from a `reference` whose columns sum to one.
    pub(super) fn new(reference: &DMatrix<f64>) -> Result<Self> {
        let feature_count = reference.nrows();
        let mut profiles = reference.map(|value| (value * feature_count as f64).ln_1p());
        profiles.column_iter_mut().for_each(|mut column| column.add_scalar_mut(-column.mean()));
        let Svd { u, values, .. } = svd(&normalize_columns(profiles))?;
        let count = MAX_DIRECTION_COUNT.min(feature_count / 3).min(values.len());
        // The square root keeps the first few directions from dominating.
        let transposed =
            DMatrix::from_fn(count, feature_count, |k, i| u[(i, k)] * values[k].sqrt());
        Ok(Self { loadings: normalize_columns(transposed).transpose() * INITIAL_SCALE })
    }

    pub(super) fn is_zero(&self) -> bool {
        self.loadings.is_empty()
    }

    /// One step of Fisher scoring for θ, less its standard error: the noise of a few samples would
    /// otherwise be taken for a deviation. At zero the loadings have no columns.
    pub(super) fn update(&mut self, scores: &[DeviationScore]) {
        let gradient: f64 = scores.iter().map(|score| score.gradient).sum();
        let information: f64 = scores.iter().map(|score| score.information).sum();
        match 1.0 + gradient / information - (2.0 / information).sqrt() {
            ratio if ratio > 0.0 && ratio.is_finite() => self.loadings *= ratio.sqrt(),
            _ => self.loadings.resize_horizontally_mut(0, 0.0),
        }
    }
}
