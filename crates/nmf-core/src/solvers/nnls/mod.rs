//! Non-negative least squares: each sample's exact coefficients on known components.

mod active_set;
mod admm;
mod block_pivoting;
mod local_model;
mod newton;
mod quadratic;
pub(crate) mod working_set;

pub use block_pivoting::MAX_PIVOTING_RANK;
use nalgebra::{DMatrix, DMatrixView};
pub use newton::refine_coefficients;
pub(crate) use newton::{MIN_RATIO, NewtonStep, estimate_newton_costs};
pub use quadratic::Quadratic;
pub(crate) use quadratic::SubproblemSolver;
use serde::{Deserialize, Serialize};

use crate::data::{Data, TileReader};
use crate::error::{Error, Result};
use crate::factors::{Basis, Factor, Moments};
use crate::kernels::{LANES, Real, Rows};
use crate::losses::{Coverage, Gaussian, Squared, SubproblemTerms};
use crate::memory::check_memory;
use crate::solvers::{estimate_newton_solver_memory, estimate_nnls_solver_memory};

/// Sweeps that find most of the support, so that the exact method has few moves left.
const WARM_START_SWEEPS: usize = 12;

/// The constraint on a sample's coefficients.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mixture {
    /// None is negative.
    #[default]
    NonNegative,
    /// None is negative, and they sum to one.
    SumToOne,
    /// None is negative, and they sum to one after the sample's overall scale is divided out. A
    /// sample of zeros has zero coefficients.
    Fractions,
}

impl Mixture {
    /// [`SumToOne`](Self::SumToOne) if `sum_to_one`, and otherwise [`NonNegative`](Self::NonNegative).
    pub fn from_sum_to_one(sum_to_one: bool) -> Self {
        if sum_to_one { Self::SumToOne } else { Self::NonNegative }
    }
}

/// The H ≥ 0 that minimizes ‖X − WH‖, for `components` W of any sign.
///
/// Missing entries and weights are honored. The result meets the optimality conditions to
/// rounding, and a sample's column does not depend on the other samples.
pub fn nnls<'a, 'c, T: Real>(
    data: impl Into<Data<'a, T>>,
    components: impl Into<DMatrixView<'c, T>>,
    mixture: Mixture,
) -> Result<DMatrix<T>> {
    let (data, components) = (data.into(), components.into());
    Error::check_length("features in the components", data.features(), components.nrows())?;
    if components.ncols() == 0 {
        return Err(Error::ZeroRank);
    }
    if let Some(value) = components.iter().find(|value| !value.is_finite()) {
        return Err(Error::parameter("an entry of components", value, "finite"));
    }
    let (rank, samples) = (components.ncols(), data.samples());
    let solvers = if data.is_weighted()? {
        estimate_newton_solver_memory::<f64>(samples, data.features(), rank)
    } else {
        estimate_nnls_solver_memory(samples, rank)
    };
    let factors =
        8.0 * components.len() as f64 + 2.0 * (size_of::<T>() * rank) as f64 * samples as f64;
    check_memory((solvers + factors) as u128)?;
    let largest = components.amax().to_f64();
    let scale = if largest > 0.0 { 1.0 / largest } else { 1.0 };
    let basis = Factor::from_fn(components.nrows(), components.ncols(), |i, k| {
        components[(i, k)].to_f64() * scale
    });
    let terms = SubproblemTerms {
        sum_to_one: mixture == Mixture::SumToOne,
        ..SubproblemTerms::non_negative(components.ncols())
    };
    let mut coefficients = solve_least_squares(&data.scaled(scale), &basis, &terms)?.to_rows();
    if mixture == Mixture::Fractions {
        for column in coefficients.as_mut_slice().chunks_mut(rank) {
            let sum: f64 = column.iter().map(|value| value.to_f64()).sum();
            for value in column.iter_mut().filter(|_| sum > 0.0) {
                *value = T::from_f64_lossy(value.to_f64() / sum);
            }
        }
    }
    Ok(coefficients)
}

/// [`nnls`] on a factor, with the penalties and constraints of `terms`. It works in `f64`, since
/// the Gram matrix squares the condition number.
pub fn solve_least_squares<T: Real>(
    data: &Data<'_, T>,
    components: &Factor<f64>,
    terms: &SubproblemTerms,
) -> Result<Factor<T>> {
    if data.is_transposed() {
        data.require_in_memory("a solution for each feature")?;
    } else if data.has_blocks() {
        return data.map_blocks(solve_least_squares, (components, terms));
    }
    let (data, rank) = (data.cast::<f64>(), components.rank());
    if data.is_weighted()? {
        let mut coefficients = Factor::zeros(data.samples(), rank);
        refine_coefficients(
            &data.with_dense_iteration(),
            components,
            terms,
            &Squared,
            &mut coefficients,
            1,
        );
        return Ok(coefficients.cast());
    }
    let gram = Moments::from_factor(components).gram;
    let quadratic = Quadratic::new(&gram, terms);
    // For the prior: μ/‖Wμ‖², whose product with Wᵀx is a sample's size, and sPμ.
    let prior =
        (terms.prior.as_ref().filter(|prior| prior.min_activation > 0.0 && !terms.sum_to_one)).map(
            |prior| {
                let prior_gradient =
                    &prior.precision * &prior.mean * prior.compute_strength(Coverage::COMPLETE);
                (&prior.mean / prior.mean.dot(&(&gram * &prior.mean)), prior_gradient)
            },
        );
    let mut buffer = Rows::default();
    let basis = Basis::new(&data, components, &mut buffer);
    let mut coefficients = Factor::zeros(data.samples(), rank);
    let pass = crate::parallel::Pass::new(
        data.samples(),
        data.estimate_cost(rank) + 64 * data.samples() * rank * rank,
    );
    let admm = quadratic.create_admm()?;
    let scratch = || {
        let buffers = [(); 3].map(|()| Rows::zeros(rank));
        (TileReader::new(&data), quadratic.create_exact_solver(), buffers)
    };
    coefficients.for_panels(pass, scratch, |(reader, solver, [target, h, scratch]), panel, out| {
        quadratic.initialize_target(target);
        reader.visit(panel, |tile| tile.add_cross(&basis, tile.values, target));
        if let Some((regression, prior_gradient)) = &prior {
            for lane in 0..LANES {
                let cross = |k: usize| target[k][lane] + terms.l1[k] - prior_gradient[k];
                let size = (0..rank).map(|k| regression[k] * cross(k)).sum();
                let deficit = 1.0 - Gaussian::compute_mean_scale(size);
                (0..rank).for_each(|k| target[k][lane] -= deficit * prior_gradient[k]);
            }
        }
        h.clear();
        match &admm {
            Some(admm) => admm.solve(target, h, scratch),
            None => quadratic.sweep(target, h, WARM_START_SWEEPS),
        }
        solver.solve(
            target,
            h,
            block_pivoting::list_first_lanes(
                crate::parallel::panel_range(panel, data.samples()).len(),
            ),
        );
        out.as_flattened_mut()
            .iter_mut()
            .zip(h.as_flattened())
            .for_each(|(out, &value)| *out = T::from_f64_lossy(value));
    });
    // Rounding leaves a trace of the prior's mean in a sample of zeros.
    for sample in prior
        .iter()
        .flat_map(|_| data.compute_statistics())
        .flat_map(|statistics| statistics.empty_samples)
    {
        (0..rank).for_each(|k| coefficients.set(sample, k, T::ZERO));
    }
    Ok(coefficients)
}
