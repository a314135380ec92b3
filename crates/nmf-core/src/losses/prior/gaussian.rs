//! The prior as one quadratic term, which is what a half step and a saved model hold.

use nalgebra::{DMatrix, DVector};
use serde::{Deserialize, Serialize};

use super::coverage::Coverage;
use crate::error::{Error, Result};
use crate::kernels::Real;

/// A sample keeps the training data's mean down to this fraction of its size.
const MIN_RELATIVE_SIZE: f64 = 0.5;

/// The penalty ½·s·(h − tμ)ᵀP(h − tμ) on each item h of a factor.
///
/// In a fit, s and t are one. In a transform they follow each sample, so that the result does not
/// depend on the scale of its weights, and a small sample is not drawn up to the mean.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(into = "Fields", try_from = "Fields")]
pub struct Gaussian {
    /// P.
    pub precision: DMatrix<f64>,
    /// μ.
    pub mean: DVector<f64>,
    /// s = (`strength[0]` + `strength[1]` × the sample's observed fraction) × its activation × its
    /// typical weight. The second term stands for the uncertainty of the components.
    pub strength: [f64; 2],
    /// The activation of the training data, which is the minimum for a sample.
    pub min_activation: f64,
}

/// The fields of a [`Gaussian`] in order, with its matrices as lists.
type Fields = (Vec<f64>, Vec<f64>, [f64; 2], f64);

impl From<Gaussian> for Fields {
    fn from(Gaussian { precision, mean, strength, min_activation }: Gaussian) -> Self {
        (precision.data.into(), mean.data.into(), strength, min_activation)
    }
}

impl TryFrom<Fields> for Gaussian {
    type Error = Error;

    fn try_from((precision, mean, strength, min_activation): Fields) -> Result<Self> {
        let rank = mean.len();
        Error::check_length("entries of the precision", rank * rank, precision.len())?;
        let precision = DMatrix::from_vec(rank, rank, precision);
        Ok(Self { precision, mean: mean.into(), strength, min_activation })
    }
}

impl Gaussian {
    /// The same penalty on coefficients that are multiplied by `scales`.
    pub fn rescaled(mut self, scales: &[f64]) -> Self {
        let scales = DVector::from_column_slice(scales);
        self.precision.component_div_assign(&(&scales * scales.transpose()));
        self.mean.component_mul_assign(&scales);
        self
    }

    /// s for a sample.
    pub(crate) fn compute_strength(&self, coverage: Coverage) -> f64 {
        let activation = coverage.compute_activation().max(self.min_activation);
        let [constant, slope] = self.strength;
        activation * coverage.typical_weight * (constant + slope * coverage.fraction)
    }

    /// t for a sample whose regression on the mean sample Wμ has this coefficient. That is NaN if
    /// no entry is observed, and the sample is then the mean.
    pub(crate) fn compute_mean_scale(size: f64) -> f64 {
        (size / MIN_RELATIVE_SIZE).clamp_max(1.0).clamp_min(0.0)
    }
}
