//! Estimates of the memory and time of a fit or a transform.
//!
//! `tests/memory.rs` compares the memory estimates with a counting allocator.

use nmf_core::backend::{
    LANES, check_memory, estimate_gram_memory, estimate_newton_solver_memory,
    estimate_nnls_solver_memory,
};
use nmf_core::parallel::monitor::{Event, report_event};
use nmf_core::{Data, Real, Result};
use nmf_robust::Kind as Robust;

use super::loss::Family;
use super::settings::{Settings, Start};

/// Multiply-adds a second on one thread, as [`Data::estimate_cost`] counts them, on a slow core.
const COST_PER_SECOND: f64 = 1e10;
/// Fewer entries than this take under about a second an iteration, which needs no notice.
const MIN_REPORTED_ENTRIES: u64 = 50_000_000;

/// Whether passes must visit every entry, whatever the storage.
pub(super) fn visits_zeros(settings: &Settings, is_weighted: bool) -> bool {
    !settings.loss.properties().skips_zeros || is_weighted
}

/// Sends [`Event::DenseIteration`] if it applies.
pub(super) fn report_dense_iteration<T: Real>(
    settings: &Settings,
    data: &Data<'_, T>,
) -> Result<()> {
    let (stored_count, entry_count) =
        (data.entry_count() as u64, data.features() as u64 * data.samples() as u64);
    let is_large = entry_count >= MIN_REPORTED_ENTRIES.max(2 * stored_count);
    if is_large && data.has_implicit_zeros() && visits_zeros(settings, data.is_weighted()?) {
        let cost = entry_count as f64 * (3.0 * settings.rank as f64 + 40.0);
        let seconds = cost / COST_PER_SECOND / rayon::current_num_threads() as f64;
        report_event(Event::DenseIteration { entry_count, stored_count, seconds });
    }
    Ok(())
}

/// Whether each sample builds Gram matrices of its own.
fn uses_newton(settings: &Settings, is_weighted: bool) -> bool {
    settings.loss.family() != Family::LeastSquares || is_weighted
}

/// Whether a transform of `data` takes well under a second.
pub(super) fn is_transform_fast<T: Real>(settings: &Settings, data: &Data<'_, T>) -> Result<bool> {
    /// A usual number of Newton steps.
    const STEP_COUNT: f64 = 20.0;
    let rank = settings.rank;
    let data = if visits_zeros(settings, data.is_weighted()?) {
        data.with_dense_iteration()
    } else {
        data.clone()
    };
    let solves = data.samples() as f64 * (rank as f64).powi(2) * (rank as f64 + 64.0);
    let cost = if uses_newton(settings, data.is_weighted()?) {
        STEP_COUNT * (data.estimate_cost(rank * rank / 2 + 32) as f64 + solves)
    } else {
        data.estimate_cost(4 * rank) as f64 + solves
    };
    Ok(!data.has_blocks() && cost < 0.3 * COST_PER_SECOND)
}

/// The number of values in the components, and in the coefficients that this process holds.
pub(super) fn count_factor_values<T: Real>(rank: usize, data: &Data<'_, T>) -> [f64; 2] {
    [data.features(), if data.is_remote() { 0 } else { data.samples() }]
        .map(|item_count| item_count.next_multiple_of(LANES) as f64 * rank as f64)
}

/// What a robust loss holds beside the factors: histograms of the residuals, and for the mixture
/// either statistics for each item or the entries of a panel, whose medians it takes.
fn estimate_robust_memory<T: Real>(settings: &Settings, data: &Data<'_, T>) -> f64 {
    let Family::Robust(kind) = settings.loss.family() else { return 0.0 };
    let histograms = 65_536.0 * data.build_pass(settings.rank.min(1 << 16) + 32).groups() as f64;
    if kind != Robust::TruncatedCauchy || settings.scale.or(settings.cutoff).is_some() {
        return histograms;
    }
    let (longer, shorter) =
        (data.features().max(data.samples()), data.features().min(data.samples()));
    let panel_fraction = ((LANES * rayon::current_num_threads()) as f64 / shorter as f64).min(1.0);
    let medians = 12.0 * data.entry_count() as f64 * panel_fraction;
    histograms.max(medians).max(200.0 * (longer + shorter) as f64)
}

/// The peak of a transform in bytes, without its data and model.
pub(super) fn estimate_transform_memory<T: Real>(
    settings: &Settings,
    data: &Data<'_, T>,
    is_weighted: bool,
) -> f64 {
    let (rank, samples, value_bytes) = (settings.rank, data.samples(), size_of::<T>() as f64);
    let [components, coefficients] = count_factor_values(rank, data);
    if data.has_blocks() {
        return 32.0 * components + 3.0 * value_bytes * coefficients;
    }
    let is_least_squares = settings.loss.family() == Family::LeastSquares;
    // Least squares solves in `f64`.
    let solving = match (is_least_squares, uses_newton(settings, is_weighted)) {
        (true, false) => value_bytes * coefficients + estimate_nnls_solver_memory(samples, rank),
        (true, true) => {
            8.0 * coefficients
                + estimate_newton_solver_memory::<f64>(samples, data.features(), rank)
        }
        (false, _) => {
            value_bytes * coefficients
                + estimate_newton_solver_memory::<T>(samples, data.features(), rank)
        }
    };
    // A sparse pass has a padded copy of its basis.
    let basis = 8.0 + value_bytes + if data.is_sparse() { 8.0 } else { 0.0 };
    basis * components + solving.max(2.0 * value_bytes * coefficients)
}

/// Returns the peak of a fit in bytes, and fails unless that and `extra_bytes` are available.
pub(super) fn check_fit_memory<T: Real>(
    settings: &Settings,
    data: &Data<'_, T>,
    extra_bytes: u128,
) -> Result<u128> {
    let check = |is_weighted| {
        let peak_bytes = estimate_fit_memory(settings, data, is_weighted);
        check_memory(peak_bytes.saturating_add(extra_bytes)).map(|()| peak_bytes)
    };
    // `is_weighted` computes statistics with a list of features, which may itself not fit.
    let unweighted = check(false)?;
    if data.is_weighted()? { check(true) } else { Ok(unweighted) }
}

/// The peak of a fit in bytes, without its data.
pub(super) fn estimate_fit_memory<T: Real>(
    settings: &Settings,
    data: &Data<'_, T>,
    is_weighted: bool,
) -> u128 {
    let value_bytes = size_of::<T>() as f64;
    let (rank, longer_side) = (settings.rank, data.features().max(data.samples()));
    let [components, coefficients] = count_factor_values(rank, data);
    if data.has_blocks() {
        // A step holds four iterates of H, and the start two factors that are wider. The statistics
        // exist merged, from one block and encoded, with a Hessian for each feature at most.
        let coefficient_copies = (2.0 + 16.0 / rank as f64).max(4.0);
        let row_count =
            if settings.loss.to_divergence().is_some() { 2.0 + 0.5 * rank as f64 } else { 2.0 };
        return (value_bytes
            * (coefficient_copies * coefficients + (12.0 + 4.0 * row_count) * components))
            as u128;
    }
    let factors = value_bytes * (components + coefficients);
    let is_sparse =
        data.is_sparse() && !(data.has_implicit_zeros() && visits_zeros(settings, is_weighted));
    // The rows of a sparse pass's basis are padded to whole vectors.
    let pad_row = |rank: usize| (rank as f64 * value_bytes / 32.0).ceil() * 32.0;
    let item_count = data.features() as f64 + data.samples() as f64;
    let basis = if is_sparse { pad_row(rank) * item_count } else { 0.0 };
    let vectors = if uses_newton(settings, is_weighted) { 24.0 * item_count } else { 0.0 };

    let width = rank.saturating_add(8).min(data.features()).min(data.samples());
    let starting = match settings.resolve_start() {
        Some(Start::Nndsvd) => {
            (2.0 * value_bytes * width as f64 + if is_sparse { pad_row(width) } else { 0.0 })
                * item_count
                + estimate_gram_memory(longer_side, width)
                + 48.0 * (width as f64).powi(2)
        }
        _ => 0.0,
    };
    // The prior's leverages take a copy of one factor, and under a β-divergence a weighted one.
    let copy_count = 1.0 + f64::from(settings.loss.to_divergence().is_some());
    let leverages = f64::from(is_weighted && settings.prior)
        * copy_count
        * value_bytes
        * components.max(coefficients);
    // Newton steps on a prior or on the simplex hold a Hessian for each lane at any rank, and on the
    // simplex a copy in `f64`.
    let sum_to_one = settings.constraints.sum_to_one;
    let needs_newton =
        settings.loss.to_divergence().is_some() && (sum_to_one || (is_weighted && settings.prior));
    let lane_count = longer_side.next_multiple_of(LANES).min(LANES * rayon::current_num_threads());
    let hessian_bytes = f64::from(needs_newton)
        * lane_count as f64
        * (0.5 * value_bytes + 4.0 * f64::from(sum_to_one));
    // Three iterates, the checkpoint of the stopping test, and the best run so far.
    let iterating = (3.0 + f64::from(settings.restarts > 1)) * factors
        + value_bytes * components
        + basis
        + vectors
        + leverages
        + estimate_gram_memory(longer_side, rank)
        + (64.0 + hessian_bytes) * (rank as f64).powi(2);
    let estimating = 1.5 * factors + estimate_robust_memory(settings, data);
    // The loss of a close fit under a β-divergence is summed in `f64`.
    let is_widened = settings.loss.to_divergence().is_some() && value_bytes < 8.0;
    let evaluating = 2.0 * factors + f64::from(is_widened) * 8.0 * (components + coefficients);
    let finishing =
        factors + 16.0 * components + estimate_transform_memory(settings, data, is_weighted);
    let transposed = if data.is_sparse() {
        data.entry_count() as f64 * (4.0 + value_bytes) + 8.0 * item_count
    } else {
        0.0
    };
    let stages = [starting, iterating, estimating, evaluating, finishing];
    (1.05 * (stages.into_iter().fold(0.0, f64::max) + transposed)) as u128
}

/// The bytes of a copy of `data`.
pub(crate) fn estimate_copy_memory<T: Real>(data: &Data<'_, T>) -> u128 {
    let entry_bytes = match data.is_sparse() {
        true => 4 + size_of::<T>(),
        false => size_of::<T>() * (1 + usize::from(data.has_weights())),
    };
    data.entry_count() as u128 * entry_bytes as u128
}
