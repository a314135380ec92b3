//! Subspace iteration to convergence: Q ← qr(Z·R), for Z = AAᵀQ and the Ritz rotation R.
//!
//! R keeps Q close to the singular vectors, so a weak column of Z is computed from small numbers
//! alone, and the direction of σ is off by about ε·σ₁/σ. The start is the same iteration on a
//! subset of the samples, after which one or two passes usually suffice. Where σ_r has no gap below
//! it, the eigenvectors of AAᵀ are used instead, if they are cheaper and accurate enough.

use nalgebra::DMatrix;

use super::{LinearOperator, check_product, draw_random_basis, factor_cholesky};
use crate::data::Data;
use crate::error::Result;
use crate::factors::Factor;
use crate::kernels::Real;
use crate::linalg::{self, product, transpose_product};
use crate::memory::check_memory;
use crate::parallel::monitor::{check_cancelled, report_progress};
use crate::parallel::run_detached;

const STAGE: &str = "reducing the dimension";
/// The angle to the true subspace at which to stop. It changes the noise in the projected samples
/// by that fraction, and the signal not at all.
const TOLERANCE: f64 = 1e-4;
/// With no gap after σ_r the subspace is barely defined, and more iterations would not improve it.
const MAX_ITERATIONS: usize = 20;
/// These amplify any direction that the start nearly missed. To stop sooner, each residual must be
/// under 1% of σ_r², and each Cholesky pivot over 1% of its diagonal entry.
const MIN_ITERATIONS: usize = 3;
/// The start uses one sample in this many, if that leaves four for each direction.
const SAMPLING_STRIDE: usize = 48;
/// The assumed angle of that start, for the estimate of the remaining iterations.
const SAMPLING_ERROR: f64 = 0.05;
const MAX_GRAM_SIZE: usize = 1024;

struct Iterate {
    basis: DMatrix<f64>,
    /// The estimated angle between the leading columns of `basis` and the true subspace.
    error: f64,
    /// What an iteration multiplies `error` by.
    convergence_rate: f64,
    /// σ₁/σ_r.
    condition_number: f64,
    /// Whether `error` is reliable before [`MIN_ITERATIONS`].
    is_reliable: bool,
}

/// Orthonormal columns, of which the first `rank` are the leading left singular vectors.
pub(super) fn find_basis<T: Real>(
    operator: &dyn LinearOperator<T>,
    rank: usize,
    seed: u64,
) -> Result<DMatrix<f64>> {
    report_progress(STAGE, 0, MAX_ITERATIONS);
    let (data, (features, samples)) = (operator.data(), operator.data().shape());
    let (rank, width) = (rank.min(features), choose_width(data, rank));
    let orthonormalize = |matrix: DMatrix<f64>| {
        run_detached(matrix.len() * width, move || Ok(linalg::qr(&matrix)?.q))
    };
    let advance = |basis: DMatrix<f64>, subset: Option<&Data<'_, T>>| {
        let factor = Factor::from_columns(&basis);
        let image = check_product(match subset {
            Some(subset) => subset.mul_gram(&factor),
            None if operator.is_stored_dense() => data.mul_gram(&factor),
            None => operator.mul(operator.tr_mul(&factor)).cast::<f64>().to_columns(),
        })?;
        drop(factor);
        let cost = (2 * features + 10 * width) * width * width;
        run_detached(cost, move || Iterate::new(basis, image, rank, T::EPSILON.to_f64()))
    };
    let mut basis = orthonormalize(draw_random_basis(features, width, seed).to_columns())?;

    // Runs of four, because storage may be contiguous along the samples.
    let run_count = samples / SAMPLING_STRIDE / 4;
    if run_count >= width && !data.is_sparse() {
        let starts = (0..run_count).map(|run| (2 * run + 1) * (samples - 4) / (2 * run_count));
        let indices: Vec<usize> = starts.flat_map(|start| start..start + 4).collect();
        let subset = Data::from(operator.copy_columns(&indices));
        let mut iterate = advance(basis.clone(), Some(&subset))?;
        for _ in 1..MIN_ITERATIONS {
            iterate = advance(iterate.basis, Some(&subset))?;
        }
        drop(subset);
        if let Some(vectors) = iterate.try_gram_matrix(operator, SAMPLING_ERROR)? {
            return Ok(vectors);
        }
        // One random direction stays, for whatever the subset lacks.
        basis.columns_mut(0, width - 1).copy_from(&iterate.basis.columns(0, width - 1));
        basis = orthonormalize(basis)?;
    }

    for iteration in 1..=MAX_ITERATIONS {
        report_progress(STAGE, iteration - 1, MAX_ITERATIONS);
        let iterate = advance(basis, None)?;
        if iterate.error <= TOLERANCE && (iterate.is_reliable || iteration >= MIN_ITERATIONS) {
            return Ok(iterate.basis);
        }
        if iteration > 1
            && let Some(vectors) = iterate.try_gram_matrix(operator, iterate.error)?
        {
            return Ok(vectors);
        }
        basis = iterate.basis;
    }
    Ok(basis)
}

/// Oversampling speeds convergence. Sparse passes are cheap, and sparse spectra have narrow gaps.
fn choose_width<T: Real>(data: &Data<'_, T>, rank: usize) -> usize {
    let oversampling = if data.is_sparse() { 8.max(rank / 2) } else { 2.max(rank / 5) };
    (rank + oversampling).next_multiple_of(3).min(data.features())
}

/// The peak heap bytes of [`Accuracy::Converged`](super::Accuracy) on an operator like `data`,
/// without the Gram matrix, which is checked when it is needed. `is_stored` is
/// [`LinearOperator::is_stored_dense`], and `value_size` is the size of the working precision.
pub fn estimate_svd_memory(
    data: &Data<'_, f64>,
    value_size: usize,
    rank: usize,
    is_stored: bool,
) -> f64 {
    let ((features, samples), value_size) = (data.shape(), value_size as f64);
    let width = choose_width(data, rank);
    let groups = data.build_summing_pass(2 * width, width).groups() as f64;
    let (features, samples, width) = (features as f64, samples as f64, width as f64);
    let (basis, projected) = (8.0 * features * width, value_size * samples * width);
    let product = match (data.is_sparse(), is_stored) {
        (true, _) => 3.0 * basis + projected + 8.0 * samples * (width + 4.0),
        (false, true) => (groups + 3.0) * basis,
        (false, false) => (groups + 2.0) * basis + projected,
    };
    let subset = value_size * features * samples / SAMPLING_STRIDE as f64;
    let is_sampled = !data.is_sparse() && samples >= 4.0 * width * SAMPLING_STRIDE as f64;
    // A blocked QR decomposition has a workspace of 350 kB.
    let iteration = 5.0 * basis + 24.0 * width * width + 3.5e5;
    product.max(iteration + f64::from(is_sampled) * subset)
}

/// The peak heap bytes of [`Data::gram`], which has a matrix for each group and a buffer of 256
/// samples for each thread, and then of its eigendecomposition, which has eight matrices.
pub fn estimate_gram_eigen_memory(features: usize, samples: usize) -> f64 {
    let zeros = Data::<f64>::from_strided(&[0.0][..], (features, samples), (0, 0));
    let groups = zeros.map_or(1, |data| data.build_summing_pass(features / 2, features).groups());
    let buffered_count = 256 * groups.min(rayon::current_num_threads());
    8.0 * features as f64 * (features as f64 * groups.max(8) as f64 + buffered_count as f64)
}

impl Iterate {
    /// The next iterate, from `image` = AAᵀ·`basis`, computed to a precision of `epsilon`.
    fn new(basis: DMatrix<f64>, image: DMatrix<f64>, rank: usize, epsilon: f64) -> Result<Self> {
        let inner = transpose_product(&basis, &image);
        let lower = factor_cholesky(&inner, inner.nrows() as f64 * epsilon);
        let linalg::Svd { u: rotation, values: sigma, .. } = linalg::svd(&lower)?;
        check_cancelled();
        let residuals = product(&(&image - product(&basis, &inner)), &rotation);
        let residual_norms: Vec<f64> = residuals.column_iter().map(|x| x.norm()).collect();
        let rotated = product(&image, &rotation);
        // The QR decomposition needs two more matrices of this size.
        drop((basis, image, residuals));
        check_cancelled();

        let compute_rate = |k: usize| (sigma.min() / sigma[k]).powi(2).min(0.99);
        let estimate_error = |k: usize| {
            let angle = (residual_norms[k] / sigma[k] - 8.0 * epsilon * sigma[0]) / sigma[k];
            angle * compute_rate(k).max(angle * angle) / (1.0 - compute_rate(k))
        };
        let errors = (0..rank).filter(|&k| sigma[k] > epsilon * sigma[0]).map(estimate_error);
        Ok(Self {
            basis: linalg::qr(&rotated)?.q,
            error: errors.fold(0.0, f64::max),
            convergence_rate: compute_rate(rank - 1),
            condition_number: sigma[0] / sigma[rank - 1],
            is_reliable: (0..rank).all(|k| lower[(k, k)].powi(2) > 0.01 * inner[(k, k)])
                && residual_norms.iter().all(|&norm| norm < 0.01 * sigma[rank - 1].powi(2)),
        })
    }

    /// The eigenvectors of AAᵀ, if they are accurate and cheaper than iterating from `error`.
    fn try_gram_matrix<T: Real>(
        &self,
        operator: &dyn LinearOperator<T>,
        error: f64,
    ) -> Result<Option<DMatrix<f64>>> {
        let (data, (size, samples)) = (operator.data(), operator.data().shape());
        // Multiply-adds for each entry. An eigendecomposition runs far below the peak rate.
        let gram_cost = size as f64 * (0.75 + 50.0 * size as f64 / samples as f64);
        let remaining = ((TOLERANCE / error.min(1.0)).ln() / self.convergence_rate.ln()).ceil();
        let iteration_cost = 2.0 * self.basis.ncols() as f64 * remaining.min(MAX_ITERATIONS as f64);
        // Rounding is spread over all directions and averaged over samples, which gains two digits.
        let max_epsilon = 100.0 * TOLERANCE / self.condition_number.powi(2);
        let is_possible = operator.is_stored_dense() && size <= MAX_GRAM_SIZE;
        if !(is_possible && gram_cost < iteration_cost && f64::EPSILON < max_epsilon) {
            return Ok(None);
        }
        check_memory(estimate_gram_eigen_memory(size, samples) as u128)?;
        let is_accurate = T::EPSILON.to_f64() < max_epsilon;
        let gram =
            check_product(if is_accurate { data.gram() } else { data.cast::<f64>().gram() })?;
        run_detached(2 * size.pow(3), move || Ok(Some(linalg::symmetric_eigen(&gram)?.vectors)))
    }
}
