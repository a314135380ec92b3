//! The dual of the ellipsoid problem, on a working set of n points.
//!
//! Maximize log det M(u) − r·Σuᵢ over u ≥ 0, where M(u) = Σ uᵢpᵢpᵢᵀ. The gradient is ω − r with
//! ωᵢ = pᵢᵀM⁻¹pᵢ, and the optimum has Σuᵢ = 1.
//!
//! Coordinate steps, at O(nr) each, find the support. They are the Wolfe-Atwood steps without the
//! rescaling, so r = 1 needs no special case. They converge only linearly, so each batch
//! is followed by a Newton step on the support that costs about as much as the batch did.

use nalgebra::{DMatrix, DVector};
use nmf_core::Result;
use nmf_core::backend::check_memory;
use nmf_core::parallel::monitor::check_cancelled;

use super::NO_CONVERGENCE;

/// Batches and Newton steps alternate. A few dozen are enough in practice.
const MAX_ITERATIONS: usize = 2000;
/// Added to the Hessian's diagonal, relative to it: repeated points make it singular.
const RIDGE: f64 = 1e-10;

/// Weights on a working set, with what the steps need of them.
pub(super) struct Dual {
    /// n×r: a point is a row, so that a step runs down contiguous columns.
    points: DMatrix<f64>,
    pub(super) weights: DVector<f64>,
    /// The r×r map that has taken the given points to `points`. After `whiten`, M = I.
    pub(super) map: DMatrix<f64>,
    omega: DVector<f64>,
}

impl Dual {
    /// Starts from `weights` on the columns of `points`, transformed by `map`.
    /// `None` if the weighted points do not span the space.
    pub(super) fn new(
        points: &DMatrix<f64>,
        weights: DVector<f64>,
        map: DMatrix<f64>,
    ) -> Option<Self> {
        let mut dual = Self {
            points: (&map * points).transpose(),
            omega: DVector::zeros(weights.len()),
            weights,
            map,
        };
        dual.whiten()?;
        Some(dual)
    }

    /// Ascends until every ω is at most (1 + tolerance)·r, and every supported ω at least (1 −
    /// tolerance)·r.
    pub(super) fn solve(&mut self, tolerance: f64) -> Result<()> {
        for iteration in 0..MAX_ITERATIONS {
            if self.find_max_violation().1 <= tolerance {
                break;
            }
            if iteration % 2 == 0 {
                self.run_coordinate_steps(tolerance);
            } else {
                // The Hessian, and the product that it is computed from.
                check_memory(16 * (self.find_support().len() as u128).pow(2))?;
                self.run_newton_step();
            }
            self.whiten().ok_or(NO_CONVERGENCE)?;
        }
        Ok(())
    }

    /// Indices in the working set of the points with positive weight.
    pub(super) fn find_support(&self) -> Vec<usize> {
        let indices = 0..self.weights.len();
        indices.filter(|&i| self.weights[i] > 0.0).collect()
    }

    fn dimension(&self) -> f64 {
        self.points.ncols() as f64
    }

    /// Scales the weights to sum to one and changes coordinates so that M = I, which also clears
    /// the rounding that the steps have accumulated.
    fn whiten(&mut self) -> Option<()> {
        check_cancelled();
        self.weights /= self.weights.sum();
        let r = self.points.ncols();
        let mut weighted = self.points.transpose();
        for (mut point, &weight) in weighted.column_iter_mut().zip(&self.weights) {
            point *= weight;
        }
        let factor = (weighted * &self.points).cholesky()?.unpack();
        let change = factor.solve_lower_triangular(&DMatrix::identity(r, r))?;
        self.points *= change.transpose();
        self.map = change * &self.map;
        self.omega.fill(0.0);
        for coordinate in self.points.column_iter() {
            self.omega.zip_apply(&coordinate, |omega, x| *omega += x * x);
        }
        Some(())
    }

    /// The index and size of the largest violation of the optimality conditions, relative to r.
    fn find_max_violation(&self) -> (usize, f64) {
        let r = self.dimension();
        let mut max_violation = (0, 0.0);
        let pairs = self.omega.as_slice().iter().zip(self.weights.as_slice());
        for (i, (&omega, &weight)) in pairs.enumerate() {
            let slack = if weight > 0.0 { r - omega } else { 0.0 };
            let violation = slack.max(omega - r);
            if violation > max_violation.1 {
                max_violation = (i, violation);
            }
        }
        (max_violation.0, max_violation.1 / r)
    }

    fn run_coordinate_steps(&mut self, tolerance: f64) {
        let (n, rank) = self.points.shape();
        let r = self.dimension();
        let newton_cost = self.find_support().len().pow(3) / 3;
        let mut inverse = DMatrix::identity(rank, rank);
        let (mut point, mut z) = (DVector::zeros(rank), DVector::zeros(rank));
        let mut products = DVector::zeros(n);
        for _ in 0..n + newton_cost / (n * rank) {
            check_cancelled();
            let (j, violation) = self.find_max_violation();
            if violation <= tolerance {
                break;
            }
            let omega = self.omega[j];
            let step = ((omega - r) / (r * omega)).max(-self.weights[j]);
            let c = step / (1.0 + step * omega);
            point.tr_copy_from(&self.points.row(j));
            z.gemv(1.0, &inverse, &point, 0.0);
            products.gemv(1.0, &self.points, &z, 0.0);
            self.weights[j] += step;
            inverse.ger(-c, &z, &z, 1.0);
            let pairs = self.omega.as_mut_slice().iter_mut().zip(products.as_slice());
            pairs.for_each(|(omega, x)| *omega -= c * x * x);
        }
    }

    /// Solves (B∘B)Δ = ω − r on the support, with B = PᵀM⁻¹P. The objective is self-concordant,
    /// so the step 1/(1 + λ), for the Newton decrement λ, ascends without a line search.
    fn run_newton_step(&mut self) {
        let support = self.find_support();
        let points = self.points.select_rows(&support);
        let mut hessian = (&points * points.transpose()).map(|b| b * b);
        hessian.set_diagonal(&(hessian.diagonal() * (1.0 + RIDGE)));
        let Some(hessian) = hessian.cholesky() else {
            return;
        };
        let gradient = self.omega.select_rows(&support);
        let gradient = gradient.add_scalar(-self.dimension());
        let direction = hessian.solve(&gradient);
        let damped = 1.0 / (1.0 + gradient.dot(&direction).max(0.0).sqrt());
        let compute_max_step = |weight: f64, change: f64| match change < 0.0 {
            true => weight / -change,
            false => f64::INFINITY,
        };
        let changes = || support.iter().zip(&direction);
        let max_steps = changes().map(|(&i, &change)| compute_max_step(self.weights[i], change));
        let step = max_steps.fold(damped, f64::min);
        for (&i, &change) in changes() {
            let weight = &mut self.weights[i];
            let becomes_zero = compute_max_step(*weight, change) <= step;
            *weight = if becomes_zero { 0.0 } else { *weight + step * change };
        }
    }
}
