//! What a robust fit estimates besides its factors.

use nmf_core::backend::TileLoss;
use nmf_core::losses::compute_total_loss;
use nmf_core::{Data, Error, Factor, Real, Result};
use serde::{Deserialize, Serialize};

use crate::mixture::OutlierMixture;
use crate::residuals::ResidualStatistics;
use crate::{Kind, LossParameters};

/// The cutoff of a single scale, over σ. Gaussian noise exceeds it with probability 6·10⁻⁷.
const CUTOFF: f64 = 5.0;

/// A robust loss with its fitted scales, which treats new samples as it did the training ones.
///
/// Its scales, and the data and components that its methods take, are at the unit scale of the
/// problem that was fitted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FittedLoss {
    pub(crate) kind: Kind,
    /// The median magnitude of a nonzero entry.
    pub(crate) median_entry: f64,
    pub(crate) noise_std: f64,
    pub(crate) scale: f64,
    pub(crate) cutoff: f64,
    /// The odds that a zero is a dropout, for a nonconvex loss with a single scale.
    pub(crate) dropout_odds: f64,
    /// Replaces the three fields above where each entry has its own scale.
    pub(crate) mixture: Option<OutlierMixture>,
}

impl FittedLoss {
    /// The loss with these `parameters`, and estimates of the others.
    pub(crate) fn new(
        kind: Kind,
        parameters: LossParameters,
        residuals: ResidualStatistics,
    ) -> Self {
        let ResidualStatistics { median_entry, noise_std } = residuals;
        let scale = parameters.scale.unwrap_or(kind.tuning_constant() * noise_std);
        let cutoff = parameters.cutoff.unwrap_or(CUTOFF * noise_std);
        Self { kind, median_entry, noise_std, scale, cutoff, dropout_odds: 0.0, mixture: None }
    }

    /// σ, a robust standard deviation of the residuals.
    pub fn noise_std(&self) -> f64 {
        self.noise_std
    }

    /// The loss's scale, or the global factor of the scales if each entry has its own.
    pub fn scale(&self) -> f64 {
        self.scale
    }

    /// The truncation point, if the truncated Cauchy loss was fitted with a single scale.
    pub fn cutoff(&self) -> Option<f64> {
        (self.kind == Kind::TruncatedCauchy && self.mixture.is_none()).then_some(self.cutoff)
    }

    /// The estimated fraction of outliers, if the truncated Cauchy loss was fitted as a mixture.
    pub fn outlier_fraction(&self) -> Option<f64> {
        self.mixture.as_ref().map(OutlierMixture::total_outlier_fraction)
    }

    /// The solvers' loss over the stated one. They minimize |e| as Huber's loss, which is c·|e|.
    pub fn solver_gain(&self) -> f64 {
        if self.kind == Kind::L1 { self.scale } else { 1.0 }
    }

    /// Everything but the kind, as finite numbers for a model to store.
    pub fn to_parameters(&self) -> Vec<f64> {
        let rest = self.mixture.as_ref().map_or(vec![self.dropout_odds], |m| m.to_parameters());
        [vec![self.median_entry, self.noise_std, self.scale, self.cutoff], rest].concat()
    }

    /// The inverse of [`to_parameters`](Self::to_parameters), which also reads the lists in model
    /// files of format version 1. Fails on a list that no fit could have given.
    pub fn from_parameters(kind: Kind, parameters: &[f64], feature_count: usize) -> Result<Self> {
        let length_error =
            Error::Length { what: "loss_parameters", expected: 5, found: parameters.len() };
        let (&scalars, rest) = parameters.split_first_chunk().ok_or(length_error.clone())?;
        scalars.iter().try_for_each(|&value| Error::check_positive("loss_parameters", value))?;
        let (dropout_odds, mixture) = match (rest, kind) {
            ([], _) => (0.0, None),
            (&[odds], _) => (odds, None),
            (_, Kind::TruncatedCauchy) => {
                (0.0, Some(OutlierMixture::from_parameters(rest, feature_count)?))
            }
            _ => return Err(length_error),
        };
        Error::check_non_negative("dropout_odds", dropout_odds)?;
        let [median_entry, noise_std, scale, cutoff] = scalars;
        Ok(Self { kind, median_entry, noise_std, scale, cutoff, dropout_odds, mixture })
    }

    /// The loss over all entries of `data`. Fits to the same data can be compared by their totals
    /// under one `FittedLoss`.
    pub fn compute_total<T: Real>(
        &self,
        data: &Data<'_, T>,
        components: &Factor<T>,
        coefficients: &Factor<T>,
    ) -> Result<f64> {
        self.check_factors(data, components, coefficients)?;
        Ok(data.with_dense_iteration().map_blocks(sum_losses, (self, components, coefficients)))
    }

    /// The same loss for data that hold only these features, in this order.
    pub fn select_features(&self, features: &[usize]) -> Self {
        let mixture = self.mixture.as_ref().map(|mixture| mixture.select_features(features));
        Self { mixture, ..*self }
    }

    /// The same loss for data that are `factor` times as large.
    pub fn scaled(&self, factor: f64) -> Self {
        let [median_entry, noise_std, scale, cutoff] =
            [self.median_entry, self.noise_std, self.scale, self.cutoff]
                .map(|value| factor * value);
        let mixture = self.mixture.clone().map(|mixture| mixture.scaled(factor));
        Self { median_entry, noise_std, scale, cutoff, mixture, ..*self }
    }

    /// The loss with one scale for all entries.
    pub(crate) fn build_loss<T: Real>(&self) -> Box<dyn TileLoss<T>> {
        self.kind.build_loss(self.scale, self.cutoff)
    }

    pub(crate) fn check_components<T: Real>(
        &self,
        data: &Data<'_, T>,
        components: &Factor<T>,
    ) -> Result<()> {
        data.compute_statistics()?;
        if components.rank() == 0 {
            return Err(Error::ZeroRank);
        }
        let feature_count = self.mixture.as_ref().map_or(data.features(), |m| m.feature_count());
        Error::check_length("features in the data", feature_count, data.features())?;
        Error::check_length("features in the data", components.len(), data.features())
    }

    pub(crate) fn check_factors<T: Real>(
        &self,
        data: &Data<'_, T>,
        components: &Factor<T>,
        coefficients: &Factor<T>,
    ) -> Result<()> {
        self.check_components(data, components)?;
        Error::check_length("samples in the data", coefficients.len(), data.samples())?;
        Error::check_length("coefficients of a sample", components.rank(), coefficients.rank())
    }
}

pub(crate) fn sum_losses<T: Real>(
    data: &Data<'_, T>,
    fitted: &FittedLoss,
    components: &Factor<T>,
    coefficients: &Factor<T>,
) -> f64 {
    let sum = |loss: &dyn TileLoss<T>| compute_total_loss(data, components, coefficients, loss);
    match &fitted.mixture {
        Some(mixture) => sum(&mixture.build_loss(data, &mixture.build_average_samples(data))),
        None => sum(&*fitted.build_loss()) / fitted.solver_gain(),
    }
}
