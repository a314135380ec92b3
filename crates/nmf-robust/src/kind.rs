//! The robust losses by name.

use nmf_core::Real;
use nmf_core::backend::TileLoss;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, IntoStaticStr, VariantArray};

use crate::losses::{Cauchy, Huber, Hypersurface};

/// A robust loss of the residual e. See [`losses`](crate::losses) for the formulas.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Display,
    EnumString,
    IntoStaticStr,
    VariantArray,
    Serialize,
    Deserialize,
)]
#[strum(serialize_all = "kebab-case", ascii_case_insensitive)]
#[non_exhaustive]
pub enum Kind {
    /// |e|, smoothed within 0.05σ of zero.
    L1,
    /// Quadratic near zero, and linear beyond a threshold.
    Huber,
    /// Like Huber's loss, with a smooth transition between the two.
    Hypersurface,
    /// Grows as ln |e|, so the gradient at an outlier decays as 1/|e|.
    Cauchy,
    /// Bounded, so the gradient at an outlier is zero. Unless a scale or a cutoff is given, each
    /// entry has its own, and clean data are fitted by least squares.
    TruncatedCauchy,
}

impl Kind {
    /// Every loss.
    pub const ALL: [Self; Self::VARIANTS.len()] = *Self::VARIANTS.first_chunk().unwrap();

    /// Its name on the command line and in Python.
    pub fn name(self) -> &'static str {
        self.into()
    }

    /// The power of the data's units that the loss is in.
    pub fn degree(self) -> f64 {
        if self == Self::L1 { 1.0 } else { 2.0 }
    }

    pub(crate) fn is_convex(self) -> bool {
        matches!(self, Self::L1 | Self::Huber | Self::Hypersurface)
    }

    /// The scale over σ. Except for L1, it gives 95% of the efficiency of least squares on
    /// Gaussian noise.
    pub(crate) fn tuning_constant(self) -> f64 {
        match self {
            Self::L1 => 0.05,
            Self::Huber => 1.345,
            Self::Hypersurface => 1.287,
            Self::Cauchy | Self::TruncatedCauchy => 2.385,
        }
    }

    /// The loss with one scale for all entries.
    pub(crate) fn build_loss<T: Real>(self, scale: f64, cutoff: f64) -> Box<dyn TileLoss<T>> {
        match self {
            Self::L1 | Self::Huber => Box::new(Huber { threshold: scale }),
            Self::Hypersurface => Box::new(Hypersurface { scale }),
            Self::Cauchy => Box::new(Cauchy::new(scale)),
            Self::TruncatedCauchy => Box::new(Cauchy { scale, cutoff }),
        }
    }
}
