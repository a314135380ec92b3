//! Penalties and constraints on the factors.

use serde::{Deserialize, Serialize};

use super::Gaussian;
use crate::data::Data;
use crate::kernels::Real;

/// One of the two factors.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    /// W.
    Components,
    /// H.
    Coefficients,
}

impl Side {
    /// The other factor.
    pub fn other(self) -> Self {
        match self {
            Self::Components => Self::Coefficients,
            Self::Coefficients => Self::Components,
        }
    }

    /// `data` with the items of this factor as their samples.
    pub fn orient<'a, T: Real>(self, data: &Data<'a, T>) -> Data<'a, T> {
        if self == Self::Components { data.transposed() } else { data.clone() }
    }
}

/// The strengths of `l1`·‖·‖₁ + ½·`l2`·‖·‖² on one factor.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Penalty {
    /// Makes the factor sparse.
    pub l1: f64,
    /// Makes the factor small.
    pub l2: f64,
}

/// What the strengths of the penalties are measured against.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum PenaltyScale {
    /// A factor is measured with the other's components at unit length, so that inflating the
    /// other gains nothing. `l1` is in units of the typical length of a sample (for the
    /// coefficients) or of a feature (for the components), and `l2` has no units.
    #[default]
    Relative,
    /// The factors are measured as they are, in the data's units, as scikit-learn does.
    Absolute,
}

/// The penalties, and the constraints besides non-negativity.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Constraints {
    /// The penalty on W.
    pub components: Penalty,
    /// The penalty on H.
    pub coefficients: Penalty,
    /// The units of both penalties.
    pub scale: PenaltyScale,
    /// How many of the first components stay as they start.
    pub fixed: usize,
    /// Whether each sample's coefficients sum to one.
    pub sum_to_one: bool,
}

impl Constraints {
    /// Whether any penalty is above zero.
    pub fn is_penalised(&self) -> bool {
        self.components != Penalty::default() || self.coefficients != Penalty::default()
    }

    pub(super) fn penalty(&self, side: Side) -> Penalty {
        match side {
            Side::Components => self.components,
            Side::Coefficients => self.coefficients,
        }
    }
}

/// The penalties and constraints of one factor's update while the other is fixed: the objective gains
/// Σₖ `l1[k]`·hₖ + ½·`l2[k]`·hₖ² and the prior's penalty for each item h.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SubproblemTerms {
    /// The linear penalty on each component.
    pub l1: Vec<f64>,
    /// The quadratic penalty on each component.
    pub l2: Vec<f64>,
    /// The prior, if there is one.
    pub prior: Option<Gaussian>,
    /// How many of the first components do not move.
    pub fixed: usize,
    /// Whether each item sums to one.
    pub sum_to_one: bool,
}

impl SubproblemTerms {
    /// Each component's `l1` and `l2`, in the working precision.
    #[inline(always)]
    pub(crate) fn list_penalties<T: Real>(&self) -> impl Iterator<Item = [T; 2]> {
        self.l1
            .iter()
            .zip(&self.l2)
            .map(|(&l1, &l2)| [T::from_f64_lossy(l1), T::from_f64_lossy(l2)])
    }

    /// Non-negativity alone.
    pub fn non_negative(rank: usize) -> Self {
        Self { l1: vec![0.0; rank], l2: vec![0.0; rank], prior: None, fixed: 0, sum_to_one: false }
    }
}
