//! The losses, their names, and the properties that the rest of the engine depends on.

use std::fmt;
use std::str::FromStr;

use nmf_core::losses::Divergence;
use nmf_core::{Data, Error, Real};
use nmf_robust::Kind as Robust;
use serde::{Deserialize, Serialize};

/// The function of X and WH that a fit minimizes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
#[non_exhaustive]
pub enum Loss {
    /// ½‖X − WH‖², for noise of constant variance.
    #[default]
    Frobenius,
    /// The Kullback-Leibler divergence, for counts.
    Kl,
    /// Any β-divergence: 0 is Itakura-Saito, 1 is [`Kl`](Self::Kl) and 2 is [`Frobenius`](Self::Frobenius).
    Beta(f64),
    /// A loss that downweights outliers.
    Robust(Robust),
}

/// Losses of one family share a solver, a default start and a cross-validation score.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Family {
    LeastSquares,
    Divergence(Divergence),
    Robust(Robust),
}

pub(super) struct LossProperties {
    pub(super) family: Family,
    /// The p for which loss(cX, cWH) = cᵖ·loss(X, WH).
    pub(super) degree: f64,
    /// Whether a pass over unweighted sparse data can skip the implicit zeros.
    pub(super) skips_zeros: bool,
}

const NAMED_LOSSES: [(&str, Loss); 3] =
    [("frobenius", Loss::Frobenius), ("kl", Loss::Kl), ("itakura-saito", Loss::Beta(0.0))];

impl Loss {
    /// The table of losses. No other code of the engine matches on a variant.
    pub(super) fn properties(self) -> LossProperties {
        let (family, degree, skips_zeros) = match self {
            Self::Frobenius | Self::Beta(2.0) => (Family::LeastSquares, 2.0, true),
            Self::Kl | Self::Beta(1.0) => (Family::Divergence(Divergence { beta: 1.0 }), 1.0, true),
            Self::Beta(beta) => (Family::Divergence(Divergence { beta }), beta, false),
            Self::Robust(kind) => (Family::Robust(kind), kind.degree(), false),
        };
        LossProperties { family, degree, skips_zeros }
    }

    /// Every loss that has a name, with that name.
    pub fn named() -> impl Iterator<Item = (&'static str, Self)> {
        NAMED_LOSSES.into_iter().chain(Robust::ALL.map(|kind| (kind.name(), Self::Robust(kind))))
    }

    /// Whether a negative entry is an error.
    pub fn requires_non_negative(self) -> bool {
        self.to_divergence().is_some()
    }

    /// Whether it downweights outliers, and so has a scale and outlier scores.
    pub fn is_robust(self) -> bool {
        matches!(self.family(), Family::Robust(_))
    }

    pub(super) fn family(self) -> Family {
        self.properties().family
    }

    pub(super) fn to_divergence(self) -> Option<Divergence> {
        if let Family::Divergence(divergence) = self.family() { Some(divergence) } else { None }
    }

    /// The same loss, as its own variant if it has one.
    pub(super) fn to_canonical(self) -> Self {
        Self::named()
            .map(|(_, loss)| loss)
            .find(|loss| loss.family() == self.family())
            .unwrap_or(self)
    }

    /// Whether `T` is `f32`, and this loss overflows it on the normalized `data`.
    pub(crate) fn needs_double_precision<T: Real>(self, data: &Data<'_, T>) -> Result<bool, Error> {
        let statistics = data.compute_statistics()?;
        let is_representable = statistics.max_abs * T::TINY.to_f64() < 1.0
            && self.to_divergence().is_none_or(|loss| loss.is_representable::<T>(&statistics));
        Ok(size_of::<T>() < size_of::<f64>() && !is_representable)
    }
}

impl fmt::Display for Loss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match Self::named().find(|(_, loss)| loss.family() == self.family()) {
            Some((name, _)) => f.write_str(name),
            None => write!(f, "beta={}", self.properties().degree),
        }
    }
}

impl From<Loss> for String {
    fn from(loss: Loss) -> Self {
        loss.to_string()
    }
}

impl TryFrom<String> for Loss {
    type Error = Error;

    fn try_from(text: String) -> Result<Self, Error> {
        text.parse()
    }
}

/// Parses a name, `kullback-leibler`, or `beta=` and a number.
impl FromStr for Loss {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let key = text.trim().to_lowercase().replace('_', "-").replace("kullback-leibler", "kl");
        let parse_beta =
            || key.strip_prefix("beta=")?.parse().ok().filter(|beta: &f64| beta.is_finite());
        let named = Self::named().find(|(name, _)| *name == key).map(|(_, loss)| loss);
        named.or_else(|| Some(Self::Beta(parse_beta()?).to_canonical())).ok_or_else(|| {
            let names: Vec<_> = Self::named().map(|(name, _)| name).collect();
            let requirement = format!("one of {}, or beta=NUMBER", names.join(", "));
            Error::parameter("loss", format!("{text:?}"), requirement)
        })
    }
}
