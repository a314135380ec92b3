//! Extrapolation of an update: x ← max(x + c·(x − x_accepted), ρ·x).

use serde::{Deserialize, Serialize};

/// The extrapolation of one step.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Momentum {
    /// c, the fraction of the last change that is added again.
    pub coefficient: f64,
    /// ρ. At one, only increases are extrapolated.
    pub min_ratio: f64,
}

impl Momentum {
    /// A plain step.
    pub const NONE: Self = Self { coefficient: 0.0, min_ratio: 0.0 };
    /// The initial value for additive updates, which can leave zero again.
    pub const ADDITIVE: Self = Self { coefficient: 0.5, min_ratio: 0.0 };
    /// The initial value for multiplicative updates, which are slow to undo a move towards zero
    /// (Hien, Leplat and Gillis 2025).
    pub const MULTIPLICATIVE: Self = Self { coefficient: 0.5, min_ratio: 1.0 };
}
