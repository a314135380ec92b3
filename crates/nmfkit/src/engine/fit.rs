//! A fit from start to finish: its runs, the best run's model, and the final coefficients.

use std::ops::ControlFlow;

use nalgebra::DMatrix;
use nmf_core::factors::Moments;
use nmf_core::losses::{Prior, Side, compute_squared_loss};
use nmf_core::parallel::monitor::{catch_cancellation, report_progress, run_unmonitored};
use nmf_core::parallel::run_in_thread_pool;
use nmf_core::{Data, Driver, Error, Factors, Observer, Problem, Real, Result, Stop, Stopping};
use nmf_robust::{mask_extreme_values, mask_fill_values};

use super::builder::Nmf;
use super::checkpoint::Checkpoint;
use super::cost;
use super::model::{Model, Normalization};
use super::notes::Note;
use super::objective::{Objective, compute_moments, replace_degenerate_scale};
use super::result::{Evaluation, Fit, compute_explained, count_unused_components};
use super::scheduler::Scheduler;
use super::settings::Settings;
use super::storage::{SparseCopy, choose_storage};
use crate::blocks::retry_lost_blocks;
use crate::precision::precompiled;

/// Runs independent fits in parallel, and returns their results in order.
///
/// Each thread runs one fit at a time while there are enough of them and memory permits. Otherwise
/// the fits run sequentially, each on all threads. Either way a result is bit for bit that of
/// [`Nmf::fit`]. A monitor sees the number of completed fits. After cancellation, completed fits
/// are returned, a running one is marked [`Stop::Interrupted`], and the rest are
/// [`Error::Interrupted`].
///
/// ```
/// use nmfkit::{Nmf, Start, fit_many, nalgebra::DMatrix};
///
/// let data = DMatrix::from_fn(20, 30, |i, j| (i * j % 7) as f32);
/// let tasks = (0..10).map(|seed| (Nmf::new(3).start(Start::Random).seed(seed), &data));
/// let fits = fit_many(tasks).into_iter().collect::<Result<Vec<_>, _>>()?;
/// # Ok::<(), nmfkit::Error>(())
/// ```
pub fn fit_many<'a, T: Real>(
    tasks: impl IntoIterator<Item = (Nmf, impl Into<Data<'a, T>>)>,
) -> Vec<Result<Fit<T>>> {
    let tasks: Vec<_> = tasks.into_iter().map(|(nmf, data)| nmf.resolve(&data.into())).collect();
    // A task without an estimate fails in its own fit.
    let estimate_peak = |(nmf, data): &(Nmf, Data<'a, T>)| {
        catch_cancellation(|| cost::check_fit_memory(&nmf.settings, data, 0)).flatten().ok()
    };
    let peak_bytes = tasks.iter().filter_map(estimate_peak).max().unwrap_or(0);
    // Every result is returned, so the batch size does not affect their memory.
    let (stage, task_count) = ("fitting models", tasks.len());
    Scheduler { stage, task_count, peak_bytes, result_bytes: 0, shares_blocks: false }
        .run(&mut |_| ControlFlow::Continue(()), |index, _| tasks[index].0.fit(&tasks[index].1))
        .collect()
}

/// The result of the solver from one start.
pub(super) struct Run<T: Real> {
    pub(super) factors: Factors<T>,
    pub(super) objective: Objective,
    pub(super) prior: Option<Prior>,
    pub(super) trace: Vec<f64>,
    pub(super) stop: Stop,
}

/// The normalized data of a fit.
pub(super) struct Input<'a, T: Real> {
    /// The data that the components are fitted to. Under a robust loss, extreme values are masked
    /// here, so that they do not set the scale.
    pub(super) problem: Problem<'a, T>,
    /// Every entry.
    data: Data<'a, T>,
    /// The entries that the relative error includes: under a robust loss, all but the fill values.
    scored_data: Data<'a, T>,
    /// Whether the caller's precision is `f32`, whatever `T` is.
    pub(super) is_single_precision: bool,
}

impl Nmf {
    /// Factors `data`, whose columns are samples.
    pub fn fit<'a, T: Real>(&self, data: impl Into<Data<'a, T>>) -> Result<Fit<T>> {
        self.fit_observed(data, &mut |_| ControlFlow::Continue(()))
    }

    /// Factors `data`, and calls `observer` after each iteration. If it returns `Break`, the best
    /// fit so far is returned, marked [`Stop::Interrupted`].
    pub fn fit_observed<'a, T: Real>(
        &self,
        data: impl Into<Data<'a, T>>,
        observer: Observer<'_>,
    ) -> Result<Fit<T>> {
        let fit =
            precompiled!(Nmf::fit_data: fn(&Nmf, &Data<'_, T>, Observer<'_>) -> Result<Fit<T>>);
        fit(self, &data.into(), observer)
    }

    /// The estimated peak heap memory of a fit in bytes, without `data`. A fit fails at once if that
    /// much is not available. Restarts run concurrently only if it is available for each thread.
    pub fn estimate_memory<'a, T: Real>(&self, data: impl Into<Data<'a, T>>) -> Result<u128> {
        let (nmf, data) = self.resolve(&data.into());
        let copy_bytes = SparseCopy::plan(&nmf.settings, &data)?.map_or(0, |copy| copy.bytes);
        Ok(cost::estimate_fit_memory(&nmf.settings, &data, data.is_weighted()?) + copy_bytes)
    }

    fn fit_data<T: Real>(&self, data: &Data<'_, T>, observer: Observer<'_>) -> Result<Fit<T>> {
        let (nmf, data) = self.resolve(data);
        nmf.validate(data.features())?;
        run_in_thread_pool(data.estimate_cost(nmf.settings.rank.min(1 << 16)), || {
            let peak_bytes = retry_lost_blocks(|| cost::check_fit_memory(&nmf.settings, &data, 0))?;
            let data = choose_storage(&nmf.settings, &data, peak_bytes)?;
            let checkpoint = Checkpoint::open(&nmf, &data)?;
            retry_lost_blocks(|| nmf.fit_resolved(&data, &checkpoint, observer))
        })
    }

    fn fit_resolved<T: Real>(
        &self,
        data: &Data<'_, T>,
        checkpoint: &Checkpoint,
        observer: Observer<'_>,
    ) -> Result<Fit<T>> {
        let input = self.prepare_input(data)?;
        cost::report_dense_iteration(&self.settings, data)?;
        if !self.settings.loss.needs_double_precision(&input.data)? {
            return self
                .finish_fit(&input, self.find_best_run(&input, true, Some(checkpoint), observer)?);
        }
        let data = data.cast::<f64>();
        cost::check_fit_memory(&self.settings, &data, 0)?;
        let input = Input { is_single_precision: true, ..self.prepare_input(&data)? };
        let run = self.find_best_run(&input, true, Some(checkpoint), observer)?;
        Ok(self.finish_fit(&input, run)?.cast())
    }

    /// A model for prediction only: its components are unsorted, and need not have stopped
    /// rotating. The caller resolves and validates the settings, and checks the memory.
    pub(super) fn fit_model<T: Real>(
        &self,
        data: &Data<'_, T>,
        observer: Observer<'_>,
    ) -> Result<Model> {
        let input = self.prepare_input(&choose_storage(&self.settings, data, 0)?)?;
        match self.find_best_run(&input, false, None, observer)? {
            Run { stop: Stop::Interrupted, .. } => Err(Error::Interrupted),
            run => self.build_model(&input, &run),
        }
    }

    pub(super) fn prepare_input<'a, T: Real>(&self, data: &Data<'a, T>) -> Result<Input<'a, T>> {
        let Settings { rank, loss, constraints, .. } = self.settings;
        let training_data =
            if loss.is_robust() { mask_extreme_values(data)? } else { data.clone() };
        let mut problem = Problem::new(training_data, rank)?
            .with_constraints(constraints)?
            .with_homogeneity_degree(loss.properties().degree);
        if let Some(divergence) = loss.to_divergence() {
            divergence.check_conditioning(problem.statistics())?;
            if constraints.is_penalised() {
                let gain = divergence.compute_relative_gain(problem.data());
                problem = problem.with_relative_gain(gain);
            }
        }
        let is_single_precision = size_of::<T>() == size_of::<f32>();
        let data = data.scaled(1.0 / problem.data_scale());
        let scored_data =
            if loss.is_robust() { mask_fill_values(&data, 1.0)? } else { data.clone() };
        Ok(Input { data, problem, scored_data, is_single_precision })
    }

    pub(super) fn find_best_run<T: Real>(
        &self,
        input: &Input<'_, T>,
        tests_movement: bool,
        checkpoint: Option<&Checkpoint>,
        observer: Observer<'_>,
    ) -> Result<Run<T>> {
        let (problem, is_weighted) = (&input.problem, input.scored_data.is_weighted()?);
        let Settings { rank, restarts, tol, max_iter, .. } = self.settings;
        let value_count: f64 = cost::count_factor_values(rank, problem.data()).iter().sum();
        let scheduler = Scheduler {
            stage: "running restarts",
            task_count: restarts,
            peak_bytes: cost::estimate_fit_memory(&self.settings, problem.data(), is_weighted),
            result_bytes: value_count as u128 * size_of::<T>() as u128,
            shares_blocks: problem.data().has_blocks(),
        };
        let mut runs = scheduler.run(observer, |index, observer| {
            report_progress("initializing", 0, 0);
            let checkpoint = checkpoint.filter(|_| index == 0);
            let snapshot = checkpoint.and_then(Checkpoint::get_snapshot);
            let record = |build: &dyn Fn() -> _| checkpoint.map_or(Ok(()), |to| to.record(build));
            let driver = Driver::new(Stopping { tol, max_iter })
                .with_prior((self.settings.prior && is_weighted).then(|| Prior::new(problem)))
                .with_movement_test(tests_movement)
                .observed_by(observer)
                .recorded_by(&record);
            let mut driver = snapshot.iter().fold(driver, Driver::resume);
            let (factors, objective) =
                self.solve(problem, index, snapshot.as_ref(), &mut driver)?;
            if driver.trace().is_empty() {
                return Err(Error::Interrupted);
            }
            let (prior, trace) = (driver.prior().cloned(), driver.trace().to_vec());
            Ok(Run { factors, objective, prior, trace, stop: driver.stop() })
        });
        let mut best = runs.next().expect("restarts is at least 1")?;
        while best.stop != Stop::Interrupted
            && let Some(run) = runs.next()
        {
            match run {
                Err(Error::Interrupted) => best.stop = Stop::Interrupted,
                // A cancelled job still compares the runs that it completed.
                run => best = run_unmonitored(|| best.select_better(run?, problem))?,
            }
        }
        Ok(best)
    }

    pub(super) fn build_model<T: Real>(&self, input: &Input<'_, T>, run: &Run<T>) -> Result<Model> {
        let moments = compute_moments(&run.factors);
        self.build_model_from_moments(&input.problem, input.is_single_precision, run, moments)
    }

    /// Rescales the components as [`Model`] documents, and the coefficients' penalties to match.
    /// It does not read the coefficients of `run`.
    pub(super) fn build_model_from_moments<T: Real>(
        &self,
        problem: &Problem<'_, T>,
        is_single_precision: bool,
        run: &Run<T>,
        [w, h]: [Moments; 2],
    ) -> Result<Model> {
        let (rank, data_scale) = (self.settings.rank, problem.data_scale());
        Error::check_finite("‖W‖² + ‖H‖²", w.gram.trace() + h.gram.trace())?;
        let round = |value: f64| if is_single_precision { f64::from(value as f32) } else { value };
        let mut components = run.factors.components.to_columns().map(T::to_f64);
        for (k, mut component) in components.column_iter_mut().enumerate() {
            let is_used = w.norm(k) > 0.0 && h.norm(k) > 0.0;
            let scale = match self.settings.is_scale_invariant() {
                true => 1.0 / self.settings.component_norm.evaluate(component.as_view()),
                false => data_scale,
            };
            component.apply(|value| *value = if is_used { round(*value * scale) } else { 0.0 });
        }
        if let Some(fixed) = &self.fixed {
            components.columns_mut(0, fixed.ncols()).copy_from(fixed);
        }
        let problem = run.objective.scale_penalties(problem, &w, &h);
        let mut terms = problem.build_subproblem_terms(Side::Coefficients, &h, &w);
        let scales = self.compute_component_scales(&w);
        for (k, scale) in scales.iter().enumerate() {
            terms.l1[k] /= scale;
            terms.l2[k] /= scale * scale;
        }
        let prior = run.prior.as_ref().and_then(|prior| prior.to_gaussian(&w, &h));
        terms.prior = prior.map(|prior| prior.rescaled(&scales));
        Ok(Model {
            components,
            explained: vec![0.0; rank],
            feature_names: self.feature_names.as_deref().map(Vec::from),
            component_names: self.component_names.as_deref().map(Vec::from),
            is_single_precision,
            settings: self.settings.clone(),
            sample_count: Some(problem.data().samples()),
            objective: run.objective.clone(),
            normalization: Normalization { data_scale, permutation: (0..rank).collect(), terms },
        })
    }

    /// The divisor of each of a run's components in the model's [`Normalization`].
    fn compute_component_scales(&self, components: &Moments) -> Vec<f64> {
        let get_scale =
            |k| if self.settings.constraints.sum_to_one { 1.0 } else { components.norm(k) };
        (0..self.settings.rank).map(get_scale).map(replace_degenerate_scale).collect()
    }

    /// Builds the model of `run`, and transforms the data with it.
    pub(super) fn finish_fit<T: Real>(
        &self,
        input: &Input<'_, T>,
        mut run: Run<T>,
    ) -> Result<Fit<T>> {
        let model = run_unmonitored(|| self.build_model(input, &run))?;
        let evaluate =
            || Evaluation::new(&model, &input.data, &input.scored_data, input.problem.data());
        let mut evaluation = Err(Error::Interrupted);
        if run.stop != Stop::Interrupted {
            evaluation = catch_cancellation(evaluate).flatten();
        }
        if let Err(Error::Interrupted) = evaluation {
            run.stop = Stop::Interrupted;
            if cost::is_transform_fast(&self.settings, &input.data)? {
                evaluation = run_unmonitored(evaluate);
            }
        }
        let evaluation = match evaluation {
            Err(Error::Interrupted) => None,
            other => Some(other?),
        };
        run_unmonitored(|| self.build_fit(input, model, run, evaluation))
    }

    /// Without an `evaluation`, the coefficients and the loss are those of the last iteration.
    fn build_fit<T: Real>(
        &self,
        input: &Input<'_, T>,
        mut model: Model,
        Run { mut factors, trace, stop, .. }: Run<T>,
        evaluation: Option<Evaluation<T>>,
    ) -> Result<Fit<T>> {
        let (is_exact, loss_scale) = (evaluation.is_some(), input.problem.loss_scale());
        let Evaluation { factors, squared_loss, loss, distrust } = match evaluation {
            Some(evaluation) => evaluation,
            None => {
                let Factors { components, coefficients } = &mut factors;
                coefficients
                    .scale(&self.compute_component_scales(&Moments::from_factor(components)));
                *components = model.normalize_components().cast();
                let squared_loss =
                    compute_squared_loss(&input.scored_data, components, coefficients)?;
                let loss = trace.last().map_or(0.0, |last| last / loss_scale);
                Evaluation { factors, squared_loss, loss, distrust: None }
            }
        };
        let statistics = input.scored_data.compute_statistics()?;
        let residual_norm = (2.0 * squared_loss).sqrt();
        let relative_error =
            if statistics.norm > 0.0 { residual_norm / statistics.norm } else { 0.0 };
        if let (Objective::Divergence(divergence), Stop::Converged) = (&model.objective, stop) {
            divergence.check_relative_error(relative_error)?;
        }
        let [w, h] = compute_moments(&factors);
        if self.settings.prior && !input.scored_data.is_weighted()? {
            model.normalization.terms.prior =
                model.objective.infer_prior(&input.problem, loss, &w, &h);
        }
        model.sort_components(&compute_explained(&model.objective, &w, &h, relative_error));
        let unused_count =
            if is_exact { count_unused_components::<T>(&w, &h, 2.0 * squared_loss)? } else { 0 };
        let mut notes = Note::from_statistics(&statistics);
        notes.extend((unused_count > 0).then_some(Note::UnusedComponents(unused_count)));
        let has_cutoff = model.objective.as_robust().is_some_and(|loss| loss.cutoff().is_some());
        let is_estimated = self.settings.scale.or(self.settings.cutoff).is_none();
        notes.extend((has_cutoff && is_estimated).then_some(Note::SingleScale));
        notes.extend(Note::from_stop(stop, trace.len(), self.settings.tol));
        notes.extend(distrust.as_deref().and_then(Note::from_outlier_scores));
        Ok(Fit {
            coefficients: match input.data.is_remote() {
                true => DMatrix::zeros(model.rank(), 0),
                false => model.export_coefficients(factors.coefficients),
            },
            model,
            relative_error,
            loss: loss * loss_scale,
            iterations: trace.len(),
            trace,
            stop,
            notes,
            distrust,
            seed: self.settings.seed,
        })
    }
}

impl<T: Real> Run<T> {
    /// The run with the lower objective, marked interrupted if `next` was. Both are evaluated under
    /// this run's estimated scales and prior, which differ between runs.
    fn select_better(self, next: Self, problem: &Problem<'_, T>) -> Result<Self> {
        let evaluate = |factors: &Factors<T>| -> Result<f64> {
            let [w, h] = compute_moments(factors);
            let problem = self.objective.scale_penalties(problem, &w, &h);
            let prior = self.prior.as_ref().map_or(0.0, |prior| prior.compute_penalty(&w, &h));
            Ok(self.objective.evaluate_loss(problem.data(), factors)?
                + problem.compute_penalty(Side::Components, &w, &h)
                + prior / self.objective.get_solver_gain())
        };
        Ok(match (evaluate(&next.factors)? < evaluate(&self.factors)?, next.stop) {
            (true, _) => next,
            (false, stop @ Stop::Interrupted) => Self { stop, ..self },
            (false, _) => self,
        })
    }
}
