//! Fits that update the components after each batch of samples.

mod passes;
mod state;

use std::ops::ControlFlow;

use nmf_core::factors::Moments;
use nmf_core::parallel::run_in_thread_pool;
use nmf_core::{Data, Error, Factor, Factors, Penalty, PenaltyScale, Real, Result, Stop};
use state::Forgetting;
pub use state::MiniBatchState;

use super::builder::Nmf;
use super::cost;
use super::fit::Run;
use super::model::Model;
use super::result::{Fit, compute_explained};
use super::settings::Settings;
use crate::precision::precompiled;

const METHOD: &str = "the mini-batch fit";

/// An incremental fit of least squares or a β-divergence, on data with no missing entries.
///
/// ```
/// use nmfkit::{MiniBatchNmf, Nmf, nalgebra::DMatrix};
///
/// let data = DMatrix::from_fn(20, 900, |i, j| (1 + i % 3 * (j % 5) + i % 4 * (j % 7)) as f32);
/// let mut incremental = MiniBatchNmf::new(Nmf::new(3));
/// for first in (0..900).step_by(100) {
///     let model = incremental.partial_fit(data.columns(first, 100))?;
///     assert!(model.relative_error(&data, &model.transform(&data)?)? < 0.01);
/// }
/// # Ok::<(), nmfkit::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct MiniBatchNmf {
    nmf: Nmf,
    batch_size: usize,
    forget_factor: Option<f64>,
    state: Option<MiniBatchState>,
}

impl MiniBatchNmf {
    /// The default of [`batch_size`](Self::batch_size).
    pub const DEFAULT_BATCH_SIZE: usize = 1024;

    /// Minimizes the objective of `nmf`, whose ordinary fit of the first samples is the start.
    pub fn new(nmf: Nmf) -> Self {
        Self { nmf, batch_size: Self::DEFAULT_BATCH_SIZE, forget_factor: None, state: None }
    }

    /// The maximum number of samples in a batch of [`fit`](Self::fit).
    pub fn batch_size(self, batch_size: usize) -> Self {
        Self { batch_size, ..self }
    }

    /// What the weight of earlier samples is multiplied by in each pass of [`fit`](Self::fit), or
    /// for each batch of the size of the first in [`partial_fit`](Self::partial_fit). By default
    /// forgetting slows as samples accumulate, so that the fit converges.
    pub fn forget_factor(self, factor: f64) -> Self {
        Self { forget_factor: Some(factor), ..self }
    }

    /// Continues from the [`state`](Self::state) of an earlier fit.
    pub fn resume(self, state: MiniBatchState) -> Self {
        Self { state: Some(state), ..self }
    }

    /// What the fit has learned, if it has seen any data.
    pub fn state(&self) -> Option<&MiniBatchState> {
        self.state.as_ref()
    }

    /// Updates the components once from `batch`, whose columns are samples, and returns the model
    /// so far. After an error the state is unchanged.
    ///
    /// The components keep the order of the first model. An absolute penalty on them applies to
    /// each run of as many samples as the first batch has.
    pub fn partial_fit<'a, T: Real>(&mut self, batch: impl Into<Data<'a, T>>) -> Result<Model> {
        let fit = precompiled!(MiniBatchNmf::fit_batch:
            fn(&MiniBatchNmf, &Data<'_, T>) -> Result<(Model, MiniBatchState)>);
        let (model, state) = fit(self, &batch.into())?;
        self.state = Some(state);
        Ok(model)
    }

    /// Starts again, and passes over `data` in shuffled batches. `max_iter` limits the passes, and
    /// `tol` applies to the decrease of the objective for each renewal of the averages.
    ///
    /// Data that are no more than the start needs get an ordinary fit.
    pub fn fit<'a, T: Real>(&mut self, data: impl Into<Data<'a, T>>) -> Result<Fit<T>> {
        let fit = precompiled!(MiniBatchNmf::fit_data:
            fn(&MiniBatchNmf, &Data<'_, T>) -> Result<(Fit<T>, MiniBatchState)>);
        let (fit, state) = fit(self, &data.into())?;
        self.state = Some(state);
        Ok(fit)
    }

    fn resolve<'a, T: Real>(&self, data: &Data<'a, T>) -> Result<(Nmf, Data<'a, T>)> {
        data.require_in_memory(METHOD)?;
        let (nmf, data) = self.nmf.resolve(data);
        nmf.validate(data.features())?;
        let Settings { loss, .. } = nmf.settings;
        let requirement = format_args!("least squares or a beta-divergence for {METHOD}");
        Error::check_parameter(!loss.is_robust(), "loss", loss, requirement)?;
        Error::check_parameter(self.batch_size > 0, "batch_size", self.batch_size, "at least 1")?;
        let factor = self.forget_factor.unwrap_or(1.0);
        let is_valid = (0.0..=1.0).contains(&factor);
        Error::check_parameter(is_valid, "forget_factor", factor, "from 0 to 1")?;
        if data.require_complete(METHOD)?.is_weighted() {
            return Err(Error::Unsupported { method: METHOD, input: "weights or missing entries" });
        }
        Ok((nmf, data))
    }

    fn get_forgetting(&self, max_window: f64) -> Forgetting {
        self.forget_factor.map_or(Forgetting::Automatic { max_window }, Forgetting::Factor)
    }

    fn fit_batch<T: Real>(&self, batch: &Data<'_, T>) -> Result<(Model, MiniBatchState)> {
        let (nmf, batch) = self.resolve(batch)?;
        let (settings, forgetting) = (&nmf.settings, self.get_forgetting(f64::INFINITY));
        run_in_thread_pool(batch.estimate_cost(settings.rank.min(1 << 16)), || {
            // Batches of zeros give no scale and no components to continue from.
            let mut state = match self.state.clone().filter(MiniBatchState::has_data) {
                Some(mut state) => {
                    state.check_settings(settings)?;
                    let problem = state.build_problem(settings, &batch)?;
                    state.replace_unused_components(settings.constraints.fixed, &batch);
                    match settings.loss.needs_double_precision(problem.data())? {
                        true => state.update(settings, forgetting, &batch.cast::<f64>(), None)?.1,
                        false => state.update(settings, forgetting, &batch, None)?.1,
                    };
                    state
                }
                None if needs_double_precision(settings, &batch)? => {
                    let batch = batch.cast::<f64>();
                    let mut state = start_fit(&nmf, &batch, &batch)?.0;
                    state.is_single_precision = true;
                    state
                }
                None => start_fit(&nmf, &batch, &batch)?.0,
            };
            Ok((build_model(&nmf, &mut state, &batch.cast())?, state))
        })
    }
}

fn needs_double_precision<T: Real>(settings: &Settings, data: &Data<'_, T>) -> Result<bool> {
    settings.loss.needs_double_precision(nmf_core::Problem::new(data, settings.rank)?.data())
}

/// The same objective for `ratio` times the samples.
fn scale_sample_count(nmf: &Nmf, ratio: f64) -> Nmf {
    nmf.clone().configure(|Settings { constraints, .. }| {
        if constraints.scale == PenaltyScale::Absolute {
            let Penalty { l1, l2 } = constraints.components;
            constraints.components = Penalty { l1: ratio * l1, l2: ratio * l2 };
        }
    })
}

/// An ordinary fit of `subset`, some or all of the `reference` data, and the state after it.
fn start_fit<T: Real>(
    nmf: &Nmf,
    reference: &Data<'_, T>,
    subset: &Data<'_, T>,
) -> Result<(MiniBatchState, Run<T>)> {
    let fraction = subset.samples() as f64 / reference.samples() as f64;
    let subset_nmf = scale_sample_count(nmf, fraction);
    cost::check_fit_memory(&nmf.settings, subset, 0)?;
    let input = subset_nmf.prepare_input(subset)?;
    let run = subset_nmf.find_best_run(&input, true, None, &mut |_| ControlFlow::Continue(()))?;
    if run.stop == Stop::Interrupted {
        return Err(Error::Interrupted);
    }
    let mut state = MiniBatchState::new(&nmf.settings, reference, &input.problem, &run.factors)?;
    let coefficients = Some(run.factors.coefficients.clone());
    state.update(&nmf.settings, Forgetting::Factor(0.0), subset, coefficients)?;
    Ok((state, run))
}

/// The model of the current components, with the moving averages in place of the data's totals.
fn build_model(nmf: &Nmf, state: &mut MiniBatchState, batch: &Data<'_, f64>) -> Result<Model> {
    let problem = state.build_problem(&nmf.settings, batch)?;
    let (w, h) = (Moments::from_factor(&state.components), &state.coefficient_moments);
    let coefficients = Factor::zeros(0, nmf.settings.rank);
    let run = Run {
        factors: Factors { components: state.components.clone(), coefficients },
        objective: state.get_objective(),
        prior: None,
        trace: Vec::new(),
        stop: Stop::Converged,
    };
    let mut model = nmf.build_model_from_moments(
        &problem,
        state.is_single_precision,
        &run,
        [w.clone(), h.clone()],
    )?;
    if nmf.settings.prior {
        model.normalization.terms.prior =
            run.objective.infer_prior(&problem, state.average_loss, &w, h);
    }
    let squared_error =
        2.0 * state.average_loss / state.average_squared_norm.max(f64::MIN_POSITIVE);
    let explained = compute_explained(&run.objective, &w, h, squared_error.sqrt());
    match &state.permutation {
        None => model.sort_components(&explained),
        Some(permutation) => {
            model.sort_components(&permutation.iter().map(|&i| -(i as f64)).collect::<Vec<_>>());
            permutation.iter().zip(explained).for_each(|(&i, value)| model.explained[i] = value);
        }
    }
    state.permutation = Some(model.normalization.permutation.clone());
    let ratio = state.sample_count as f64 / state.reference.sample_count as f64;
    model.settings = scale_sample_count(nmf, ratio).settings;
    model.sample_count = Some(state.sample_count);
    Ok(model)
}
