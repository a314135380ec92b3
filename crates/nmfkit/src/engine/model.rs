//! A fitted model, and its application to other data.

use std::ops::Range;

use nalgebra::DMatrix;
use nmf_core::backend::check_memory;
use nmf_core::losses::SubproblemTerms;
use nmf_core::parallel::monitor::{catch_cancellation, report_progress};
use nmf_core::parallel::run_in_thread_pool;
use nmf_core::{Constraints, Data, Error, Factor, Factors, Real, Result};
use nmf_robust::{FittedLoss, mask_fill_values};

use super::cost;
use super::loss::Loss;
use super::objective::Objective;
use super::settings::Settings;
use super::storage::choose_storage;
use crate::blocks::retry_lost_blocks;
use crate::precision::precompiled;

/// Fitted components, with the loss and constraints that determine a sample's coefficients.
///
/// Components have a unit [`ComponentNorm`](super::ComponentNorm) and are ordered by [`explained`](Self::explained), so the coefficients
/// have the data's units. Fixed components stay first and unchanged. Under sum-to-one or absolute
/// penalties the objective determines the scale.
#[derive(Clone, Debug, PartialEq)]
pub struct Model {
    pub(super) components: DMatrix<f64>,
    pub(super) explained: Vec<f64>,
    pub(super) feature_names: Option<Vec<String>>,
    pub(super) is_single_precision: bool,
    pub(super) component_names: Option<Vec<String>>,
    pub(super) settings: Settings,
    pub(super) sample_count: Option<usize>,
    pub(super) objective: Objective,
    pub(super) normalization: Normalization,
}

/// The solvers' representation of the model: data divided by `data_scale`, and components in their
/// fitted order, at unit norm unless their coefficients sum to one. With that order, a transform of
/// the training data reproduces the fit's coefficients bit for bit.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Normalization {
    pub(super) data_scale: f64,
    /// The index in `Model::components` of each of the solvers' components.
    pub(super) permutation: Vec<usize>,
    pub(super) terms: SubproblemTerms,
}

impl Model {
    /// W, features × rank.
    pub fn components<T: Real>(&self) -> DMatrix<T> {
        self.components.map(T::from_f64_lossy)
    }

    /// The number of components.
    pub fn rank(&self) -> usize {
        self.components.ncols()
    }

    /// The number of features.
    pub fn features(&self) -> usize {
        self.components.nrows()
    }

    /// The loss that it was fitted with.
    pub fn loss(&self) -> Loss {
        self.settings.loss
    }

    /// The penalties and constraints that it was fitted with.
    pub fn constraints(&self) -> &Constraints {
        &self.settings.constraints
    }

    /// The settings of its fit. For a file of format version 1, those that it lacks are defaults.
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// The number of training samples. A file of format version 1 does not store it.
    pub fn sample_count(&self) -> Option<usize> {
        self.sample_count
    }

    /// The names of the components, if any were given.
    pub fn component_names(&self) -> Option<&[String]> {
        self.component_names.as_deref()
    }

    /// The scale of a robust loss, in the data's units.
    pub fn scale(&self) -> Option<f64> {
        self.objective.as_robust().map(|fitted| fitted.scale() * self.normalization.data_scale)
    }

    /// What each component explains of the training data. Under a β-divergence that is its fraction
    /// of the fitted total. Otherwise it is its fraction of ‖X‖², and they sum to one minus the
    /// square of the relative error.
    pub fn explained(&self) -> &[f64] {
        &self.explained
    }

    /// The names of the features, if any were given.
    pub fn feature_names(&self) -> Option<&[String]> {
        self.feature_names.as_deref()
    }

    /// Whether it was fitted in `f32`.
    pub fn is_single_precision(&self) -> bool {
        self.is_single_precision
    }

    /// The coefficients of each sample, rank × samples, under the model's loss and constraints.
    /// A sample's result does not depend on the other samples, up to the solver's tolerance.
    pub fn transform<'a, T: Real>(&self, data: impl Into<Data<'a, T>>) -> Result<DMatrix<T>> {
        precompiled!(Model::transform_data: fn(&Model, &Data<'_, T>) -> Result<DMatrix<T>>)(
            self,
            &data.into(),
        )
    }

    fn transform_data<T: Real>(&self, data: &Data<'_, T>) -> Result<DMatrix<T>> {
        let data = &choose_storage(&self.settings, &self.settings.apply_absent(data), 0)?;
        if self.needs_double_precision(data)? {
            return Ok(self.transform(data.cast::<f64>())?.map(T::from_f64_lossy));
        }
        let data = self.normalize(data)?;
        let peak = cost::estimate_transform_memory(&self.settings, &data, data.is_weighted()?);
        check_memory(peak as u128)?;
        run_in_thread_pool(data.estimate_cost(self.rank()), || {
            retry_lost_blocks(|| Ok(self.export_coefficients(self.solve(&data)?.coefficients)))
        })
    }

    /// WH: the reconstruction from `coefficients`.
    pub fn inverse_transform<T: Real>(&self, coefficients: &DMatrix<T>) -> Result<DMatrix<T>> {
        Error::check_length("coefficients of a sample", self.rank(), coefficients.nrows())?;
        check_memory(
            self.features() as u128 * coefficients.ncols() as u128 * size_of::<T>() as u128,
        )?;
        Ok(Factor::from_columns(&self.components).reconstruct(&Factor::from_rows(coefficients)))
    }

    /// ‖X − WH‖/‖X‖, weighted and over the observed entries.
    pub fn relative_error<'a, T: Real>(
        &self,
        data: impl Into<Data<'a, T>>,
        coefficients: &DMatrix<T>,
    ) -> Result<f64> {
        let mut data = self.settings.apply_absent(&data.into());
        if self.loss().is_robust() {
            data = mask_fill_values(&data, self.normalization.data_scale)?;
        }
        nmf_core::relative_error(data, &self.components(), coefficients)
    }

    /// For a robust loss, an outlier score from 0 to 1 for each sample. Above ½ it is an outlier.
    pub fn distrust<'a, T: Real>(
        &self,
        data: impl Into<Data<'a, T>>,
        coefficients: &DMatrix<T>,
    ) -> Result<Vec<f64>> {
        let data = data.into();
        if self.needs_double_precision(&data)? {
            return self.distrust(data.cast::<f64>(), &coefficients.map(T::to_f64));
        }
        let (data, factors) = self.normalize_factors(&data, coefficients)?;
        self.require_robust()?.distrust(&data, &factors.components, &factors.coefficients)
    }

    /// For a robust loss, the outlier score of each entry of some samples, as features × samples.
    /// Request a block at a time to limit memory.
    pub fn entry_distrust<'a, T: Real>(
        &self,
        data: impl Into<Data<'a, T>>,
        coefficients: &DMatrix<T>,
        samples: Range<usize>,
    ) -> Result<DMatrix<T>> {
        let data = data.into();
        if self.needs_double_precision(&data)? {
            let (data, coefficients) = (data.cast::<f64>(), coefficients.map(T::to_f64));
            return Ok(self.entry_distrust(data, &coefficients, samples)?.map(T::from_f64_lossy));
        }
        Error::check_length("samples in the coefficients", data.samples(), coefficients.ncols())?;
        let requirement = format!("at most {}", data.samples());
        let is_valid = samples.end <= data.samples();
        Error::check_parameter(is_valid, "samples.end", samples.end, requirement)?;
        check_memory(2 * self.features() as u128 * samples.len() as u128 * size_of::<T>() as u128)?;
        let samples: Vec<usize> = samples.collect();
        let (block, factors) = self.normalize_factors(
            &data.select_samples(&samples)?,
            &coefficients.select_columns(&samples),
        )?;
        self.require_robust()?.entry_distrust(&block, &factors.components, &factors.coefficients)
    }

    fn require_robust(&self) -> Result<&FittedLoss> {
        let create_error = || Error::parameter("loss", self.loss(), "robust, for outlier scores");
        self.objective.as_robust().ok_or_else(create_error)
    }

    fn needs_double_precision<T: Real>(&self, data: &Data<'_, T>) -> Result<bool> {
        self.loss().needs_double_precision(&self.normalize(data)?)
    }

    /// Validates `data`, and converts them to the solvers' representation.
    pub(super) fn normalize<'a, T: Real>(&self, data: &Data<'a, T>) -> Result<Data<'a, T>> {
        Error::check_length("features in the data", self.features(), data.features())?;
        let data = self.settings.apply_absent(data);
        data.compute_statistics()?;
        Ok(data.scaled(1.0 / self.normalization.data_scale))
    }

    /// The factor from each of the solvers' components to the model's.
    fn compute_scales(&self) -> Vec<f64> {
        let compute_scale = |&index: &usize| match self.components.column(index).norm() {
            norm if norm.is_normal() && !self.normalization.terms.sum_to_one => norm,
            _ => self.normalization.data_scale,
        };
        self.normalization.permutation.iter().map(compute_scale).collect()
    }

    /// The components in the solvers' representation.
    pub(super) fn normalize_components(&self) -> Factor<f64> {
        let (scales, permutation) = (self.compute_scales(), &self.normalization.permutation);
        let mut components = self.components.select_columns(permutation);
        components.column_iter_mut().zip(scales).for_each(|(mut column, scale)| column /= scale);
        Factor::from_columns(&components)
    }

    /// Both factors in the solvers' representation, for normalized data.
    pub(super) fn solve<T: Real>(&self, data: &Data<'_, T>) -> Result<Factors<T>> {
        report_progress("solving for the coefficients", 0, 0);
        let basis = self.normalize_components();
        Ok(Factors {
            coefficients: self.objective.solve_coefficients(
                data,
                &basis,
                &self.normalization.terms,
            )?,
            components: basis.cast(),
        })
    }

    pub(super) fn export_coefficients<T: Real>(&self, mut coefficients: Factor<T>) -> DMatrix<T> {
        let scales =
            self.compute_scales().into_iter().map(|scale| self.normalization.data_scale / scale);
        coefficients.scale(&scales.collect::<Vec<_>>());
        let (mut matrix, mut solved) = (coefficients.to_rows(), vec![T::ZERO; self.rank()]);
        for sample in matrix.as_mut_slice().chunks_mut(self.rank()) {
            solved.copy_from_slice(sample);
            self.normalization
                .permutation
                .iter()
                .zip(&solved)
                .for_each(|(&k, &value)| sample[k] = value);
        }
        matrix
    }

    fn normalize_factors<'a, T: Real>(
        &self,
        data: &Data<'a, T>,
        coefficients: &DMatrix<T>,
    ) -> Result<(Data<'a, T>, Factors<T>)> {
        Error::check_length("coefficients of a sample", self.rank(), coefficients.nrows())?;
        Error::check_length("samples in the coefficients", data.samples(), coefficients.ncols())?;
        let (scales, Normalization { data_scale, permutation, .. }) =
            (self.compute_scales(), &self.normalization);
        let value = |sample, k: usize| {
            T::from_f64_lossy(
                coefficients[(permutation[k], sample)].to_f64() * scales[k] / data_scale,
            )
        };
        let coefficients = Factor::from_fn(data.samples(), self.rank(), value);
        let coefficients = catch_cancellation(|| data.distribute(coefficients))?;
        Ok((
            self.normalize(data)?,
            Factors { components: self.normalize_components().cast(), coefficients },
        ))
    }

    /// Names the components `noun_1`, `noun_2` and so on.
    pub(crate) fn with_component_names(self, noun: &str) -> Self {
        let names = (1..=self.rank()).map(|number| format!("{noun}_{number}")).collect();
        Self { component_names: Some(names), ..self }
    }

    /// Sorts the free components of a new model by `explained`, in descending order.
    pub(super) fn sort_components(&mut self, explained: &[f64]) {
        let mut order: Vec<usize> = (0..self.rank()).collect();
        order[self.constraints().fixed..].sort_by(|&a, &b| explained[b].total_cmp(&explained[a]));
        self.components = self.components.select_columns(&order);
        self.explained = order.iter().map(|&k| explained[k]).collect();
        order.iter().enumerate().for_each(|(index, &k)| self.normalization.permutation[k] = index);
    }
}
