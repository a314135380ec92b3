//! The settings of a fit. The builder, the model file, the command and Python all use this struct.

use nalgebra::DVectorView;
use nmf_core::{Absent, Constraints, Data, Error, PenaltyScale, Real, Result, Stopping};
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, IntoStaticStr};

use super::loss::Loss;

/// How the initial factors are computed. None depends on the data's units.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    Display,
    EnumString,
    IntoStaticStr,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
#[strum(parse_err_ty = Error, parse_err_fn = create_start_error)]
#[non_exhaustive]
pub enum Start {
    /// Random for a robust loss. Otherwise NNDSVD, refined by least squares on its sketch where
    /// that is faster.
    #[default]
    Auto,
    /// Seeded uniform random factors.
    Random,
    /// The non-negative parts of the leading singular vectors.
    Nndsvd,
    /// The samples that the successive projection algorithm selects.
    Spa,
}

impl Start {
    /// Every start.
    pub const ALL: [Self; 4] = [Self::Auto, Self::Random, Self::Nndsvd, Self::Spa];

    /// Its name, in lower case.
    pub fn name(self) -> &'static str {
        self.into()
    }
}

fn create_start_error(text: &str) -> Error {
    let names = Start::ALL.map(Start::name).join(", ");
    Error::parameter("start", format!("{text:?}"), format!("one of {names}"))
}

/// The norm that a model's components are scaled to one in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
#[non_exhaustive]
pub enum ComponentNorm {
    /// Unit length.
    #[default]
    L2,
    /// Unit sum, so that a component is a distribution and its coefficient is a total.
    L1,
}

impl ComponentNorm {
    /// Every norm.
    pub const ALL: [Self; 2] = [Self::L2, Self::L1];

    /// Its name, in lower case.
    pub fn name(self) -> &'static str {
        self.into()
    }

    pub(crate) fn evaluate(self, component: DVectorView<'_, f64>) -> f64 {
        match self {
            Self::L2 => component.norm(),
            Self::L1 => component.lp_norm(1),
        }
    }
}

/// Every setting of a fit other than matrices and names. The method of `Nmf` with the same name
/// documents each one. A field that serialized settings omit has its default.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Settings {
    /// The number of components.
    pub rank: usize,
    /// The loss.
    pub loss: Loss,
    /// A robust loss's scale, or `None` to estimate it.
    pub scale: Option<f64>,
    /// The truncated Cauchy loss's cutoff, or `None` to estimate it.
    pub cutoff: Option<f64>,
    /// The penalties and constraints.
    pub constraints: Constraints,
    /// The norm that the components are scaled to one in.
    pub component_norm: ComponentNorm,
    /// The meaning of the absent entries of sparse data.
    pub absent: Absent,
    /// Whether a prior is estimated for data with missing or weighted entries.
    pub prior: bool,
    /// The start. It is `None` after a fit from given factors or from a model.
    pub start: Option<Start>,
    /// The number of runs.
    pub restarts: usize,
    /// The random seed.
    pub seed: u64,
    /// The convergence tolerance.
    pub tol: f64,
    /// The iteration limit of a run.
    pub max_iter: usize,
}

impl Default for Settings {
    fn default() -> Self {
        let Stopping { tol, max_iter } = Stopping::default();
        Self {
            rank: 1,
            loss: Loss::default(),
            scale: None,
            cutoff: None,
            constraints: Constraints::default(),
            component_norm: ComponentNorm::default(),
            absent: Absent::Zero,
            prior: true,
            start: Some(Start::Auto),
            restarts: 1,
            seed: 0,
            tol,
            max_iter,
        }
    }
}

impl Settings {
    /// Fails if a setting is out of range. Every fit calls this first.
    pub fn validate(&self) -> Result<()> {
        if self.rank == 0 {
            return Err(Error::ZeroRank);
        }
        Error::check_parameter(self.restarts > 0, "restarts", self.restarts, "at least 1")?;
        Error::check_parameter(self.max_iter > 0, "max_iter", self.max_iter, "at least 1")?;
        let Constraints { components, coefficients, fixed, .. } = self.constraints;
        let requirement = format!("at most the rank, {}", self.rank);
        let is_valid = fixed <= self.rank;
        Error::check_parameter(is_valid, "fixed", format!("{fixed} components"), requirement)?;
        Error::check_non_negative("tol", self.tol)?;
        Error::check_non_negative("component_penalty.l1", components.l1)?;
        Error::check_non_negative("component_penalty.l2", components.l2)?;
        Error::check_non_negative("coefficient_penalty.l1", coefficients.l1)?;
        Error::check_non_negative("coefficient_penalty.l2", coefficients.l2)?;
        Error::check_parameter(
            self.component_norm == ComponentNorm::L2 || self.is_scale_invariant(),
            "component_norm",
            self.component_norm.name(),
            "l2, since sum_to_one or an absolute penalty determines the scale",
        )?;
        for (name, value) in [("scale", self.scale), ("cutoff", self.cutoff)] {
            let Some(value) = value else { continue };
            let requirement = format!("unset, since loss = {} is not robust", self.loss);
            Error::check_parameter(self.loss.is_robust(), name, value, requirement)?;
            Error::check_positive(name, value)?;
        }
        Ok(())
    }

    /// These settings of the objective, with the start and stopping settings of `other`.
    pub(super) fn with_solver_settings(&self, other: &Self) -> Self {
        let Self { start, restarts, seed, tol, max_iter, .. } = *other;
        Self { start, restarts, seed, tol, max_iter, ..self.clone() }
    }

    /// `data` with these settings' meaning of absent entries, unless they declare their own.
    pub(super) fn apply_absent<'a, T: Real>(&self, data: &Data<'a, T>) -> Data<'a, T> {
        data.clone().with_absent(data.declared_absent().unwrap_or(self.absent))
    }

    /// The start that [`Start::Auto`] stands for.
    pub(super) fn resolve_start(&self) -> Option<Start> {
        match self.start {
            // Singular vectors would fit the outliers.
            Some(Start::Auto) if self.loss.is_robust() => Some(Start::Random),
            Some(Start::Auto) => Some(Start::Nndsvd),
            other => other,
        }
    }

    /// Whether the objective is invariant under wₖ → c·wₖ, hₖ → hₖ/c.
    pub(super) fn is_scale_invariant(&self) -> bool {
        !self.has_absolute_penalty() && !self.constraints.sum_to_one
    }

    pub(super) fn has_absolute_penalty(&self) -> bool {
        self.constraints.scale == PenaltyScale::Absolute && self.constraints.is_penalised()
    }
}
