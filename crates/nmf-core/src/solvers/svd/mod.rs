//! The truncated SVD A ≈ UΣVᵀ of a d × m linear operator, by randomized subspace iteration (Halko,
//! Martinsson and Tropp 2011). An iteration on k vectors costs 2k multiply-adds for each entry.
//!
//! [`Accuracy`] selects how U is found, and one more product gives VΣ = AᵀU.

mod adaptive;

pub use adaptive::{estimate_gram_eigen_memory, estimate_svd_memory};
use nalgebra::DMatrix;
use rand::RngExt;

use crate::data::Data;
use crate::error::{Error, Result};
use crate::factors::{Factor, Moments};
use crate::kernels::Real;
use crate::linalg::symmetric_eigen;
use crate::parallel::monitor::check_cancelled;
use crate::parallel::run_detached;
use crate::random::create_rng;

/// A singular value under this multiple of ε·σ₁ is rounding error.
pub const RANK_TOLERANCE: f64 = 8.0;

/// A matrix A that is known by its products: stored data, or an implicit transformation of them
/// such as centering. The provided methods are for the former, where missing entries count as
/// zeros.
pub trait LinearOperator<T: Real> {
    /// The stored data, which have the shape of A.
    fn data(&self) -> &Data<'_, T>;

    /// Whether A is [`data`](Self::data) itself, dense and without missing entries.
    fn is_stored_dense(&self) -> bool {
        self.data().is_dense_and_complete()
    }

    /// Aᵀ·`factor`.
    fn tr_mul(&self, factor: &Factor<T>) -> Factor<T> {
        self.data().tr_mul(factor)
    }

    /// A·`factor`.
    fn mul(&self, factor: Factor<T>) -> Factor<T> {
        self.data().mul(&factor)
    }

    /// A dense copy of some columns.
    fn copy_columns(&self, indices: &[usize]) -> DMatrix<T> {
        self.data().columns(indices).map(|value| if value.is_nan() { T::ZERO } else { value })
    }
}

impl<T: Real> LinearOperator<T> for Data<'_, T> {
    fn data(&self) -> &Data<'_, T> {
        self
    }
}

/// When the subspace iteration stops.
#[derive(Clone, Copy, Debug)]
pub enum Accuracy {
    /// After this many iterations, with Cholesky QR in the working precision. Directions under
    /// √ε·σ₁ may be lost, and the last few are inexact, so request more than are needed.
    Iterations(usize),
    /// Within an estimated 1e-4 radians of the leading subspace, or after 20 iterations.
    Converged,
}

/// A ≈ `left` · diag(`values`) · `right`ᵀ.
#[derive(Clone, Debug)]
pub struct TruncatedSvd<T: Real> {
    /// Orthonormal vectors over the features.
    pub left: Factor<T>,
    /// The singular values, largest first. Beyond the rank of A, values and vectors are zero.
    pub values: Vec<f64>,
    /// Orthonormal vectors over the samples.
    pub right: Factor<T>,
}

impl<T: Real> TruncatedSvd<T> {
    /// The leading `rank` singular triplets of `data`, iterating on its shorter side.
    pub fn from_data(
        data: &Data<'_, T>,
        rank: usize,
        accuracy: Accuracy,
        seed: u64,
    ) -> Result<Self> {
        data.compute_statistics()?;
        if data.features() <= data.samples() {
            return Self::from_operator(data, rank, accuracy, seed);
        }
        let Self { left, values, right } =
            Self::from_operator(&data.transposed(), rank, accuracy, seed)?;
        Ok(Self { left: right, values, right: left })
    }

    /// The same for any operator. A product that is not finite gives [`Error::Numerical`].
    pub fn from_operator(
        operator: &dyn LinearOperator<T>,
        rank: usize,
        accuracy: Accuracy,
        seed: u64,
    ) -> Result<Self> {
        if rank == 0 {
            return Err(Error::ZeroRank);
        }
        let mut left = match accuracy {
            Accuracy::Iterations(count) => find_approximate_basis(operator, rank, count, seed),
            Accuracy::Converged => Factor::from_columns(
                &adaptive::find_basis(operator, rank, seed)?.resize_horizontally(rank, 0.0),
            ),
        };
        let mut right = operator.tr_mul(&left);
        let gram = check_product(Moments::from_factor(&right).gram)?;
        let epsilon = T::EPSILON.to_f64();
        let (values, rotation) = match accuracy {
            Accuracy::Iterations(_) => {
                let eigen = run_detached(rank.saturating_pow(3), move || symmetric_eigen(&gram))?;
                (eigen.values.map(f64::sqrt), Some(eigen.vectors))
            }
            // The basis holds singular vectors already, and eigenvalues would square σ₁/σ_r.
            Accuracy::Converged => (factor_cholesky(&gram, 4.0 * epsilon).diagonal(), None),
        };
        let min_value = RANK_TOLERANCE * epsilon * values[0];
        let raise = |power| values.map(|x| if x > min_value { x.powi(power) } else { 0.0 });
        for (vectors, scales) in [(&mut left, raise(0)), (&mut right, raise(-1))] {
            match &rotation {
                Some(rotation) => {
                    *vectors =
                        vectors.mul_matrix(&rotation.map_with_location(|_, k, x| x * scales[k]))
                }
                None => vectors.scale(scales.as_slice()),
            }
        }
        Ok(Self { left, values: raise(1).data.into(), right })
    }
}

fn find_approximate_basis<T: Real>(
    operator: &dyn LinearOperator<T>,
    rank: usize,
    iteration_count: usize,
    seed: u64,
) -> Factor<T> {
    let mut basis = draw_random_basis(operator.data().features(), rank, seed);
    for iteration in 0..iteration_count.max(1) {
        // Two products in a row would leave the weak directions of a random basis below rounding.
        let right = operator.tr_mul(&basis);
        let right = if iteration == 0 { orthonormalize(&right) } else { right };
        basis = orthonormalize(&operator.mul(right));
    }
    orthonormalize(&basis)
}

fn draw_random_basis<T: Real>(length: usize, width: usize, seed: u64) -> Factor<T> {
    let mut rng = create_rng(seed, 0);
    Factor::from_fn(length, width, |_, _| T::from_f64_lossy(f64::from(rng.random::<f32>() - 0.5)))
}

fn check_product(product: DMatrix<f64>) -> Result<DMatrix<f64>> {
    Error::check_finite("a sum of squares of the data", product.sum()).map(|_| product)
}

/// Cholesky QR. A vector that depends on earlier ones becomes zero.
fn orthonormalize<T: Real>(basis: &Factor<T>) -> Factor<T> {
    let mut lower = factor_cholesky(&Moments::from_factor(basis).gram, 4.0 * T::EPSILON.to_f64());
    // An infinite pivot gives a zero row in the inverse.
    lower.set_diagonal(&lower.map_diagonal(|x| if x == 0.0 { f64::INFINITY } else { x }));
    let mut inverse = DMatrix::identity(basis.rank(), basis.rank());
    for k in 0..basis.rank() {
        check_cancelled();
        let mut column = inverse.view_range_mut(k.., k);
        lower.view_range(k.., k..).solve_lower_triangular_unchecked_mut(&mut column);
    }
    basis.mul_matrix(&inverse.transpose())
}

/// The lower triangular L with LLᵀ = `gram`, of which the upper triangle is read. A column is zero
/// if its pivot is at most `tolerance` times its diagonal entry.
fn factor_cholesky(gram: &DMatrix<f64>, tolerance: f64) -> DMatrix<f64> {
    let mut lower = gram.transpose().lower_triangle();
    for k in 0..gram.nrows() {
        check_cancelled();
        let pivot = lower[(k, k)];
        let is_dependent = pivot <= tolerance * gram[(k, k)].abs();
        lower.column_mut(k).scale_mut(if is_dependent { 0.0 } else { 1.0 / pivot.sqrt() });
        for later in k + 1..gram.nrows() {
            let (source, mut column) = lower.columns_range_pair_mut(k, later);
            column.rows_range_mut(later..).axpy(-source[later], &source.rows_range(later..), 1.0);
        }
    }
    lower
}
