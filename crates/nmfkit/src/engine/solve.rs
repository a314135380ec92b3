//! One run of a fit: the solver for each family of losses, and the sequence of its stages.

use nmf_core::driver::Snapshot;
use nmf_core::losses::Divergence;
use nmf_core::parallel::monitor::run_as_step;
use nmf_core::solvers::svd::TruncatedSvd;
use nmf_core::solvers::{Algorithm, ChiSquared, Sketch};
use nmf_core::{Constraints, Driver, Factors, Problem, Real, Result, Solver, Stopping, start};
use nmf_robust::{FittedLoss, LossParameters};

use super::builder::Nmf;
use super::loss::Family;
use super::objective::Objective;
use super::settings::{Settings, Start};

/// Under absolute penalties, the factors are balanced again after this many iterations.
const ITERATIONS_BEFORE_BALANCING: usize = 20;
/// The relative decrease below which the sketch's approximation error dominates.
const SKETCH_TOL: f64 = 1e-3;
/// Together they cost at most about ten multiplicative updates.
const CHI_SQUARED_ITERATIONS: usize = 30;
/// The least entry of their result, over its component's mean. A multiplicative update keeps a zero.
const CHI_SQUARED_FLOOR: f64 = 0.03;
/// A Newton step costs about rank/5 multiplicative updates, and gains as much as about ten.
const MAX_NEWTON_RANK: usize = 48;
/// Newton steps overfit without a prior, so multiplicative updates precede its first estimate.
const UPDATES_BEFORE_PRIOR: usize = 9;
/// The relative decrease of a multiplicative update below which Newton steps replace them.
const WARM_UP_TOL: f64 = 1e-4;
/// On nearly exact data the decrease stays above `WARM_UP_TOL`, though Newton steps gain far more.
const MAX_WARM_UP_UPDATES: usize = 100;
/// From singular vectors, on data that are not mostly zeros, more updates reach no better minimum.
const MAX_DENSE_WARM_UP_UPDATES: usize = 10;

impl Nmf {
    /// The run numbered `run_index`, from its start or a `snapshot` until `driver` stops it.
    pub(super) fn solve<T: Real>(
        &self,
        problem: &Problem<'_, T>,
        run_index: usize,
        snapshot: Option<&Snapshot>,
        driver: &mut Driver<'_>,
    ) -> Result<(Factors<T>, Objective)> {
        let settings = &self.settings;
        let initialize = |problem: &Problem<'_, T>| match snapshot {
            Some(snapshot) => self.restore_factors(problem, snapshot),
            None => self.initialize_factors(problem, run_index),
        };
        let starts_from_sketch =
            run_index == 0 && snapshot.is_none() && uses_sketch(settings, problem)?;
        match settings.loss.family() {
            Family::LeastSquares => {
                let start = match starts_from_sketch {
                    true => initialize_from_sketch(settings, problem, driver)?,
                    false => initialize(problem)?,
                };
                let factors = run_solver(
                    settings,
                    &mut *Algorithm::LeastSquares.create_solver(problem)?,
                    start,
                    driver,
                )?;
                Ok((factors, Objective::LeastSquares))
            }
            Family::Divergence(divergence) => {
                let has_chi_squared_start = starts_from_sketch && settings.rank <= MAX_NEWTON_RANK;
                let initialize = |problem: &Problem<'_, T>| match has_chi_squared_start {
                    true => initialize_from_chi_squared_fit(problem, settings.seed),
                    false => initialize(problem),
                };
                let factors = minimize_divergence(
                    settings,
                    problem,
                    divergence,
                    run_index,
                    &initialize,
                    driver,
                )?;
                Ok((factors, Objective::Divergence(divergence)))
            }
            Family::Robust(kind) => {
                let [scale, cutoff] = [settings.scale, settings.cutoff]
                    .map(|value| Some(value? / problem.data_scale()));
                let (factors, fitted) =
                    match self.get_resumed_loss(problem).filter(|_| run_index == 0) {
                        Some(fitted) => (
                            nmf_robust::resume(problem, &fitted, initialize(problem)?, driver)?,
                            fitted,
                        ),
                        None => nmf_robust::fit_premasked(
                            problem,
                            kind,
                            LossParameters { scale, cutoff },
                            &initialize,
                            driver,
                        )?,
                    };
                Ok((factors, Objective::Robust(Box::new(fitted))))
            }
        }
    }

    /// The resumed model's robust loss at the scale of `problem`, unless the objective has changed.
    fn get_resumed_loss<T: Real>(&self, problem: &Problem<'_, T>) -> Option<FittedLoss> {
        let model = self.get_resumed_model()?;
        let is_unchanged = model.settings.with_solver_settings(&self.settings) == self.settings;
        let fitted = model.objective.as_robust().filter(|_| is_unchanged)?;
        Some(fitted.scaled(model.normalization.data_scale / problem.data_scale()))
    }
}

pub(super) fn uses_sketch<T: Real>(settings: &Settings, problem: &Problem<'_, T>) -> Result<bool> {
    let (features, samples) = problem.data().shape();
    Ok(features.min(samples) >= 4 * (settings.rank + 8) && allows_sketch(settings, problem)?)
}

/// The conditions of [`uses_sketch`] other than the shape.
pub(super) fn allows_sketch<T: Real>(
    settings: &Settings,
    problem: &Problem<'_, T>,
) -> Result<bool> {
    Ok(settings.start == Some(Start::Auto)
        && settings.constraints == Constraints::default()
        && !problem.statistics().is_mostly_zero()
        && !problem.data().is_weighted()?)
}

fn initialize_from_sketch<T: Real>(
    settings: &Settings,
    problem: &Problem<'_, T>,
    driver: &mut Driver<'_>,
) -> Result<Factors<T>> {
    let Settings { seed, tol, max_iter, .. } = *settings;
    // A tenth of the iterations is reserved for the full data.
    let stage = Stopping { tol: tol.max(SKETCH_TOL), max_iter: max_iter - max_iter.div_ceil(10) };
    fit_sketch(problem, start::compute_subspace(problem, seed)?, seed, stage, driver)
}

/// A start for a β-divergence. Its iterations lower another objective, so the trace omits them.
fn initialize_from_chi_squared_fit<T: Real>(
    problem: &Problem<'_, T>,
    seed: u64,
) -> Result<Factors<T>> {
    let (chi_squared, stage) = (ChiSquared::new(problem), Stopping::after(CHI_SQUARED_ITERATIONS));
    let (sketch_problem, subspace) = chi_squared.compute_sketch(seed)?;
    let fit = || fit_sketch(&sketch_problem, subspace, seed, stage, &mut Driver::new(stage));
    let factors = run_as_step("initializing", 0, 0, fit)?;
    let factors = start::reinitialize_zero_components(problem, factors, seed);
    Ok(chi_squared.restore_factors(&start::apply_entry_floor(problem, factors, CHI_SQUARED_FLOOR)))
}

/// NNDSVD, followed by HALS on the truncated SVD that it came from.
pub(super) fn fit_sketch<T: Real>(
    problem: &Problem<'_, T>,
    subspace: TruncatedSvd<T>,
    seed: u64,
    stage: Stopping,
    driver: &mut Driver<'_>,
) -> Result<Factors<T>> {
    let factors = start::nndsvd_from_svd(problem, &subspace);
    let factors = start::reinitialize_zero_components(problem, factors, seed);
    driver.run_warm_up(&mut *Sketch::new(subspace).into_solver(problem)?, factors, stage)
}

/// Multiplicative updates while they gain more for their cost, and then Newton steps.
fn minimize_divergence<T: Real>(
    settings: &Settings,
    problem: &Problem<'_, T>,
    divergence: Divergence,
    run_index: usize,
    initialize: &dyn Fn(&Problem<'_, T>) -> Result<Factors<T>>,
    driver: &mut Driver<'_>,
) -> Result<Factors<T>> {
    // The constructor validates the data, so it precedes the initialization.
    let mut multiplicative = Algorithm::Multiplicative(divergence).create_solver(problem)?;
    let mut factors = initialize(problem)?;
    // Multiplicative updates take no prior, and cannot move a zero sample on the simplex.
    let needs_newton = driver.prior().is_some() || settings.constraints.sum_to_one;
    if !needs_newton && settings.rank > MAX_NEWTON_RANK {
        return run_solver(settings, &mut *multiplicative, factors, driver);
    }
    let is_dense_svd_start = run_index == 0
        && settings.resolve_start() == Some(Start::Nndsvd)
        && !problem.statistics().is_mostly_zero();
    let max_iter = if is_dense_svd_start { MAX_DENSE_WARM_UP_UPDATES } else { MAX_WARM_UP_UPDATES };
    let stage = match driver.prior() {
        Some(_) => Stopping::after(UPDATES_BEFORE_PRIOR.min(settings.max_iter - 1)),
        None => Stopping { tol: settings.tol.max(WARM_UP_TOL), max_iter },
    };
    factors = driver.run_warm_up(&mut *multiplicative, factors, stage)?;
    run_solver(
        settings,
        &mut *Algorithm::Newton(divergence).create_solver(problem)?,
        factors,
        driver,
    )
}

fn run_solver<T: Real>(
    settings: &Settings,
    solver: &mut dyn Solver<T>,
    mut factors: Factors<T>,
    driver: &mut Driver<'_>,
) -> Result<Factors<T>> {
    if settings.has_absolute_penalty() && !settings.constraints.sum_to_one {
        factors =
            driver.run_stage(solver, factors, Stopping::after(ITERATIONS_BEFORE_BALANCING))?;
        solver.problem().balance_scales(&mut factors);
    }
    factors = driver.run(solver, factors)?;
    solver.problem().balance_scales(&mut factors);
    Ok(factors)
}
