//! A fit of data in memory by passes over shuffled batches. It copies one batch at a time.

use nmf_core::backend::create_rng;
use nmf_core::parallel::monitor::{catch_cancellation, report_progress};
use nmf_core::parallel::run_in_thread_pool;
use nmf_core::solvers::Multiplicative;
use nmf_core::{Data, Error, Factor, Real, Result, Stop};
use rand::seq::SliceRandom;

use super::state::{MiniBatchState, compute_base_window};
use super::{MiniBatchNmf, needs_double_precision, start_fit};
use crate::engine::builder::{InitialFactors, Nmf};
use crate::engine::fit::Run;
use crate::engine::result::Fit;
use crate::engine::settings::Settings;

/// The starts use the streams below it.
const SHUFFLE_STREAM: u64 = 16;

impl MiniBatchNmf {
    pub(super) fn fit_data<T: Real>(&self, data: &Data<'_, T>) -> Result<(Fit<T>, MiniBatchState)> {
        let (nmf, data) = self.resolve(data)?;
        run_in_thread_pool(data.estimate_cost(nmf.settings.rank.min(1 << 16)), || {
            let is_single_precision = size_of::<T>() == size_of::<f32>();
            if !needs_double_precision(&nmf.settings, &data)? {
                return self.fit_resolved(&nmf, &data, is_single_precision);
            }
            let (fit, state) = self.fit_resolved(&nmf, &data.cast::<f64>(), true)?;
            Ok((fit.cast(), state))
        })
    }

    fn fit_resolved<T: Real>(
        &self,
        nmf: &Nmf,
        data: &Data<'_, T>,
        is_single_precision: bool,
    ) -> Result<(Fit<T>, MiniBatchState)> {
        let mut input = nmf.prepare_input(data)?;
        input.is_single_precision = is_single_precision;
        if let Some(divergence) = nmf.settings.loss.to_divergence() {
            // An error from a batch would give an entry's position in that batch.
            Multiplicative::new(&input.problem, divergence)?;
        }
        let base_window = compute_base_window(input.problem.statistics(), nmf.settings.rank);
        let start_size = self.batch_size.max(base_window as usize);
        let (mut state, run) = if start_size < data.samples() {
            self.run_passes(nmf, data, start_size)?
        } else {
            let (mut state, run) = start_fit(nmf, data, data)?;
            state.step_count = run.trace.len();
            (state, run)
        };
        let fit = nmf.finish_fit(&input, run)?;
        state.permutation = Some(fit.model.normalization.permutation.clone());
        state.is_single_precision = is_single_precision;
        Ok((fit, state))
    }

    fn run_passes<T: Real>(
        &self,
        nmf: &Nmf,
        data: &Data<'_, T>,
        start_size: usize,
    ) -> Result<(MiniBatchState, Run<T>)> {
        let Settings { rank, seed, tol, max_iter, .. } = nmf.settings;
        let samples = data.samples();
        let mut order: Vec<usize> = (0..samples).collect();
        order.shuffle(&mut create_rng(seed, SHUFFLE_STREAM));
        let mut subset = order[samples - start_size..].to_vec();
        subset.sort_unstable();
        let start = configure_start(nmf, &subset, samples)?;
        let (mut state, mut run) = start_fit(&start, data, &data.select_samples(&subset)?)?;
        (state.step_count, run.trace) = (0, Vec::new());

        let batch_size = samples.div_ceil(samples.div_ceil(self.batch_size));
        order.chunks_mut(batch_size).for_each(<[usize]>::sort_unstable);
        let forgetting = self.get_forgetting(samples as f64);
        let loss_scale = state.build_problem(&nmf.settings, data)?.loss_scale();
        let mut all = Factor::zeros(samples, rank);
        run.stop = Stop::IterationLimit;
        while run.trace.len() < max_iter {
            report_progress("fitting mini-batches", run.trace.len(), max_iter);
            let (mut objective, mut renewals, mut next) = (0.0, 0.0, state.clone());
            let run_batch = |indices: &[usize]| {
                let get_previous = |item: usize, k| all.get(indices[item], k);
                let previous = (!run.trace.is_empty())
                    .then(|| Factor::from_fn(indices.len(), rank, get_previous));
                let batch = data.select_samples(indices)?;
                let (updated, value) = next.update(&nmf.settings, forgetting, &batch, previous)?;
                for (item, &sample) in indices.iter().enumerate() {
                    (0..rank).for_each(|k| all.set(sample, k, updated.get(item, k)));
                }
                objective += loss_scale * value * indices.len() as f64 / samples as f64;
                renewals += indices.len() as f64 / next.window;
                Ok(())
            };
            match catch_cancellation(|| order.chunks(batch_size).try_for_each(run_batch)).flatten()
            {
                Err(Error::Interrupted) if !run.trace.is_empty() => {
                    run.stop = Stop::Interrupted;
                    break;
                }
                other => other?,
            }
            let previous = run.trace.last().copied().unwrap_or(f64::INFINITY);
            run.trace.push(objective);
            state = next;
            if tol > 0.0 && previous - objective <= tol * renewals * objective {
                run.stop = Stop::Converged;
                break;
            }
        }
        (run.factors.components, run.factors.coefficients) = (state.components.cast(), all);
        Ok((state, run))
    }
}

/// The settings for the ordinary fit of `subset`. It may visit as many samples as all passes do.
fn configure_start(nmf: &Nmf, subset: &[usize], sample_count: usize) -> Result<Nmf> {
    let mut start = nmf.clone().configure(|settings| {
        let limit = settings.max_iter.saturating_mul(sample_count) / subset.len();
        settings.max_iter = limit.min(Settings::default().max_iter);
        if settings.tol == 0.0 {
            settings.tol = Settings::default().tol;
        }
    });
    if let Some(InitialFactors::Matrices { components, coefficients: Some(coefficients) }) =
        nmf.initial_factors.as_deref()
    {
        Error::check_length("samples in the start", sample_count, coefficients.ncols())?;
        start = start.given(components.clone(), Some(coefficients.select_columns(subset)));
    }
    Ok(start)
}
