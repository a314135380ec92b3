//! The initial factors of a run, adjusted to the constraints.

use nalgebra::DMatrix;
use nmf_core::driver::Snapshot;
use nmf_core::linalg::transpose_product;
use nmf_core::losses::SubproblemTerms;
use nmf_core::solvers::svd::{Accuracy, TruncatedSvd};
use nmf_core::{Error, Factor, Factors, Problem, Real, Result, start};
use nmf_separable::{Method, anchors};

use super::builder::{InitialFactors, Nmf};
use super::objective::{Objective, compute_moments, replace_degenerate_scale};
use super::settings::Start;

/// The least entry of given factors under a β-divergence, over its component's mean.
const GIVEN_FACTOR_FLOOR: f64 = 1e-6;

impl Nmf {
    pub(super) fn initialize_factors<T: Real>(
        &self,
        problem: &Problem<'_, T>,
        run_index: usize,
    ) -> Result<Factors<T>> {
        let settings = &self.settings;
        // The large multiplier keeps the runs of nearby seeds distinct.
        let seed =
            settings.seed.wrapping_add((run_index as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15));
        let method = if run_index == 0 { settings.resolve_start() } else { Some(Start::Random) };
        let factors = match (method, self.initial_factors.as_deref()) {
            (None, Some(given)) => import_factors(problem, given)?,
            (Some(Start::Nndsvd), _) => start::nndsvd(problem, seed)?,
            (Some(Start::Spa), _) => solve_nnls(problem, compute_spa_components(problem)?)?,
            _ => start::random(problem, seed),
        };
        problem.check_factors(&factors)?;
        let mut factors = start::reinitialize_zero_components(problem, factors, seed);
        // Random and NNDSVD starts already have ‖wₖ‖ = ‖hₖ‖. Given factors keep a scale that matters.
        let is_balanced = method.is_some_and(|method| method != Start::Spa);
        let needs_rescaling =
            if settings.is_scale_invariant() { !is_balanced } else { method.is_some() };
        if needs_rescaling {
            self.rescale_factors(problem, &mut factors);
        }
        if let Some(fixed) = &self.fixed {
            factors = self.insert_fixed(problem, &factors.components, fixed)?;
            factors = start::reinitialize_zero_components(problem, factors, seed);
        }
        if settings.loss.to_divergence().is_some() {
            let floor = if method.is_some() { 0.5 } else { GIVEN_FACTOR_FLOOR };
            factors = start::apply_entry_floor(problem, factors, floor);
        }
        problem.balance_scales(&mut factors);
        Ok(factors)
    }

    /// The factors of a run that continues from `snapshot`.
    pub(super) fn restore_factors<T: Real>(
        &self,
        problem: &Problem<'_, T>,
        snapshot: &Snapshot,
    ) -> Result<Factors<T>> {
        let Some(divergence) = self.settings.loss.to_divergence() else {
            return solve_nnls(problem, snapshot.components.cast());
        };
        let factors = solve_coefficients(
            problem,
            &Objective::Divergence(divergence),
            snapshot.components.cast(),
        )?;
        Ok(start::apply_entry_floor(problem, factors, GIVEN_FACTOR_FLOOR))
    }

    /// Divides each component's scale between W and H as the constraints require.
    fn rescale_factors<T: Real>(&self, problem: &Problem<'_, T>, factors: &mut Factors<T>) {
        let (settings, [w, h]) = (&self.settings, compute_moments(factors));
        let compute_scale =
            |k: usize| match (settings.constraints.sum_to_one, settings.is_scale_invariant()) {
                (true, _) => h.sums[k] * settings.rank as f64 / problem.data().samples() as f64,
                (false, true) => (h.norm(k) / w.norm(k)).sqrt(),
                // scikit-learn's starts have equal norms in the data's units.
                (false, false) => (h.norm(k) / (w.norm(k) * problem.data_scale())).sqrt(),
            };
        let scales = (0..settings.rank).map(compute_scale).map(replace_degenerate_scale);
        factors.rescale(&scales.collect::<Vec<_>>());
    }

    /// Puts the fixed components first, in place of the initial ones most similar to them.
    fn insert_fixed<T: Real>(
        &self,
        problem: &Problem<'_, T>,
        start: &Factor<T>,
        fixed: &DMatrix<f64>,
    ) -> Result<Factors<T>> {
        let start = start.to_columns().map(T::to_f64);
        let inner_products = transpose_product(&start, fixed);
        let mut kept: Vec<usize> = (0..self.settings.rank).collect();
        let mut components = DMatrix::zeros(start.nrows(), self.settings.rank);
        for (k, known) in fixed.column_iter().enumerate() {
            let compute_similarity =
                |j: usize| (inner_products[(j, k)] / start.column(j).norm()).clamp_min(0.0);
            let nearest = kept
                .iter()
                .copied()
                .max_by(|&a, &b| compute_similarity(a).total_cmp(&compute_similarity(b)));
            kept.retain(|&index| Some(index) != nearest);
            // Under scale invariance, the known components may have any units.
            let is_rescaled = self.settings.is_scale_invariant() && known.norm().is_normal();
            let scale = if is_rescaled { problem.data_scale() / known.norm() } else { 1.0 };
            components.set_column(k, &(known * scale));
        }
        for (k, &index) in kept.iter().enumerate() {
            components.set_column(fixed.ncols() + k, &(start.column(index) * problem.data_scale()));
        }
        solve_nnls(problem, problem.import_components(&components)?)
    }
}

fn import_factors<T: Real>(problem: &Problem<'_, T>, given: &InitialFactors) -> Result<Factors<T>> {
    match given {
        InitialFactors::Matrices { components, coefficients: None } => {
            solve_nnls(problem, problem.import_components(components)?)
        }
        InitialFactors::Matrices { components, coefficients: Some(coefficients) } => {
            problem.import(components, coefficients)
        }
        InitialFactors::Model(model) => {
            let coefficients = model.transform(problem.data().scaled(problem.data_scale()))?;
            problem.import(&model.components, &coefficients.map(T::to_f64))
        }
    }
}

fn solve_nnls<T: Real>(problem: &Problem<'_, T>, components: Factor<T>) -> Result<Factors<T>> {
    solve_coefficients(problem, &Objective::LeastSquares, components)
}

fn solve_coefficients<T: Real>(
    problem: &Problem<'_, T>,
    objective: &Objective,
    components: Factor<T>,
) -> Result<Factors<T>> {
    Error::check_length("components in the start", problem.rank(), components.rank())?;
    let terms = SubproblemTerms {
        sum_to_one: problem.constraints().sum_to_one,
        ..SubproblemTerms::non_negative(problem.rank())
    };
    Ok(Factors {
        coefficients: objective.solve_coefficients(problem.data(), &components.cast(), &terms)?,
        components,
    })
}

/// SPA's anchors, with negative and missing entries as zeros. Components past the data's rank are zero.
fn compute_spa_components<T: Real>(problem: &Problem<'_, T>) -> Result<Factor<T>> {
    let selected = problem.data().columns(&select_spa_anchors(problem)?);
    let value = |feature, k| {
        if k < selected.ncols() { selected[(feature, k)].clamp_min(T::ZERO) } else { T::ZERO }
    };
    Ok(Factor::from_fn(selected.nrows(), problem.rank(), value))
}

fn select_spa_anchors<T: Real>(problem: &Problem<'_, T>) -> Result<Vec<usize>> {
    let (mut data, rank) = (problem.data().clone(), problem.rank().min(problem.data().features()));
    if data.is_weighted()? || data.has_blocks() {
        // SPA needs every entry in memory, so it gets the samples' coordinates in the leading subspace.
        let svd = TruncatedSvd::from_data(&data, rank, Accuracy::Iterations(2), 0)?;
        data = data.tr_mul(&svd.left).to_rows().into();
    }
    match anchors(&data, rank, Method::Spa) {
        Err(Error::TooFewIndependent { independent: 0, .. }) => Ok(Vec::new()),
        Err(Error::TooFewIndependent { independent, .. }) => {
            Ok(anchors(&data, independent, Method::Spa)?.indices)
        }
        other => Ok(other?.indices),
    }
}
