//! Format version 2 of a [`Model`]: this struct as a map, keyed by the fields' names.
//!
//! A later release adds a part as an optional field that is left out when absent. Renaming a field,
//! or changing its meaning, needs a new version. That holds for [`Settings`] too.

use nalgebra::{DMatrix, DVector};
use nmf_core::losses::{Gaussian, SubproblemTerms};
use nmf_robust::FittedLoss;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::engine::loss::Family;
use crate::engine::model::{Model, Normalization};
use crate::engine::objective::Objective;
use crate::engine::settings::Settings;
use crate::saved::ModelError;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Version2 {
    pub(super) settings: Settings,
    pub(super) sample_count: Option<usize>,
    /// One component after another.
    pub(super) components: Vec<f64>,
    pub(super) explained: Vec<f64>,
    pub(super) feature_names: Option<Vec<String>>,
    pub(super) component_names: Option<Vec<String>>,
    pub(super) is_single_precision: bool,
    /// The fields from here on are the solvers' representation: see [`Normalization`].
    pub(super) data_scale: f64,
    pub(super) permutation: Vec<usize>,
    pub(super) loss_parameters: Vec<f64>,
    pub(super) coefficient_l1: Vec<f64>,
    pub(super) coefficient_l2: Vec<f64>,
    pub(super) prior: Option<SavedPrior>,
}

/// A [`Gaussian`].
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct SavedPrior {
    precision: Vec<f64>,
    mean: Vec<f64>,
    min_activation: f64,
    strength: [f64; 2],
}

impl SavedPrior {
    fn is_consistent(&self, rank: usize) -> bool {
        (self.mean.len(), Some(self.precision.len())) == (rank, rank.checked_mul(rank))
            && self.precision.iter().chain(&self.mean).all(|value| value.is_finite())
            && self.strength.iter().chain([&self.min_activation]).all(is_non_negative)
    }
}

fn is_non_negative(value: &f64) -> bool {
    value.is_finite() && *value >= 0.0
}

impl Serialize for Model {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Version2::from(self).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Model {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Version2::deserialize(deserializer)?.into_model().map_err(de::Error::custom)
    }
}

impl From<&Model> for Version2 {
    fn from(model: &Model) -> Self {
        let Normalization { data_scale, permutation, terms } = model.normalization.clone();
        Self {
            settings: model.settings.clone(),
            sample_count: model.sample_count,
            components: model.components.as_slice().to_vec(),
            explained: model.explained.clone(),
            feature_names: model.feature_names.clone(),
            component_names: model.component_names.clone(),
            is_single_precision: model.is_single_precision,
            data_scale,
            permutation,
            loss_parameters: model
                .objective
                .as_robust()
                .map(FittedLoss::to_parameters)
                .unwrap_or_default(),
            coefficient_l1: terms.l1,
            coefficient_l2: terms.l2,
            prior: terms.prior.map(|prior| SavedPrior {
                precision: prior.precision.data.into(),
                mean: prior.mean.data.into(),
                min_activation: prior.min_activation,
                strength: prior.strength,
            }),
        }
    }
}

impl Version2 {
    /// Whether all fields agree on the shape, and hold valid values.
    fn is_consistent(&self) -> bool {
        let (rank, size) = (self.settings.rank, self.components.len());
        let mut sorted = self.permutation.clone();
        sorted.sort_unstable();
        let penalties = [&self.coefficient_l1, &self.coefficient_l2];
        (1..=size).contains(&rank)
            && size.is_multiple_of(rank)
            && sorted.into_iter().eq(0..rank)
            && self.explained.len() == rank
            && penalties.iter().all(|part| part.len() == rank && part.iter().all(is_non_negative))
            && self.feature_names.as_ref().is_none_or(|names| names.len() == size / rank)
            && self.component_names.as_ref().is_none_or(|names| names.len() == rank)
            && self.prior.as_ref().is_none_or(|prior| prior.is_consistent(rank))
            && self.settings.validate().is_ok()
            && self.components.iter().chain(&self.explained).all(|value| value.is_finite())
            && self.data_scale.is_finite()
            && self.data_scale > 0.0
    }

    pub(super) fn into_model(self) -> Result<Model, ModelError> {
        if !self.is_consistent() {
            return Err(ModelError::from_damage("its fields are inconsistent or out of range"));
        }
        let (rank, features) = (self.settings.rank, self.components.len() / self.settings.rank);
        let objective = match self.settings.loss.family() {
            Family::LeastSquares => Objective::LeastSquares,
            Family::Robust(kind) => Objective::Robust(Box::new(
                FittedLoss::from_parameters(kind, &self.loss_parameters, features)
                    .map_err(ModelError::from_damage)?,
            )),
            Family::Divergence(divergence) => Objective::Divergence(divergence),
        };
        let terms = SubproblemTerms {
            l1: self.coefficient_l1,
            l2: self.coefficient_l2,
            prior: self.prior.map(|prior| Gaussian {
                precision: DMatrix::from_vec(rank, rank, prior.precision),
                mean: DVector::from_vec(prior.mean),
                min_activation: prior.min_activation,
                strength: prior.strength,
            }),
            fixed: 0,
            sum_to_one: self.settings.constraints.sum_to_one,
        };
        Ok(Model {
            components: DMatrix::from_vec(features, rank, self.components),
            explained: self.explained,
            feature_names: self.feature_names,
            component_names: self.component_names,
            is_single_precision: self.is_single_precision,
            settings: self.settings,
            sample_count: self.sample_count,
            objective,
            normalization: Normalization {
                data_scale: self.data_scale,
                permutation: self.permutation,
                terms,
            },
        })
    }
}
