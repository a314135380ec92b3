//! The subproblem that every sample of a half step shares: ½hᵀGh − cᵀh with [`SubproblemTerms`].

use nalgebra::{DMatrix, DVector};

use super::admm::Admm;
use super::block_pivoting::{BlockPivoting, MAX_PIVOTING_RANK, list_first_lanes};
use crate::error::Result;
use crate::kernels::{Isa, LANES, Lanes, Real, accumulate};
use crate::losses::{Coverage, SubproblemTerms};
use crate::parallel::run_detached;

/// A diagonal entry below this, at unit scale, belongs to a component that is not in use.
const MIN_DIAGONAL: f64 = 1e-30;

/// A Gram matrix with the penalties folded in, ready for sweeps.
pub struct Quadratic<T> {
    gram: DMatrix<f64>,
    negated: Vec<T>,
    steps: Vec<T>,
    l1: Vec<T>,
    sum_to_one: bool,
}

impl<T: Real> Quadratic<T> {
    /// G is `gram` plus the quadratic penalty, and the prior on a complete sample.
    pub fn new(gram: &DMatrix<f64>, terms: &SubproblemTerms) -> Self {
        let mut gram = gram.clone();
        terms.l2.iter().enumerate().for_each(|(k, l2)| gram[(k, k)] += l2);
        let mut l1 = DVector::from_column_slice(&terms.l1);
        if let Some(prior) = &terms.prior {
            let precision = &prior.precision * prior.compute_strength(Coverage::COMPLETE);
            l1 -= &precision * &prior.mean;
            gram += precision;
        }
        let step = |k: usize| {
            if k >= terms.fixed && gram[(k, k)] > MIN_DIAGONAL {
                T::from_f64_lossy(1.0 / gram[(k, k)])
            } else {
                T::ZERO
            }
        };
        Self {
            negated: gram.as_slice().iter().map(|&entry| T::from_f64_lossy(-entry)).collect(),
            steps: (0..gram.nrows()).map(step).collect(),
            l1: l1.iter().map(|&l1| T::from_f64_lossy(l1)).collect(),
            sum_to_one: terms.sum_to_one,
            gram,
        }
    }

    pub(crate) fn rank(&self) -> usize {
        self.steps.len()
    }

    /// Sets `target` to minus the linear penalty. Adding Wᵀx to it gives c.
    pub fn initialize_target(&self, target: &mut [Lanes<T>]) {
        target.iter_mut().zip(&self.l1).for_each(|(row, &l1)| *row = [-l1; LANES]);
    }

    /// Subtracts Gh from `out`.
    pub(crate) fn subtract_product(&self, h: &[Lanes<T>], out: &mut [Lanes<T>]) {
        accumulate(h, &self.negated, h.len(), out);
    }

    /// Sweeps of coordinate descent (HALS) on each lane, which ignore the sum constraint.
    pub fn sweep(&self, target: &[Lanes<T>], h: &mut [Lanes<T>], sweeps: usize) {
        (T::kernels().sweep)(Isa::detect(), &self.negated, &self.steps, target, h, sweeps);
    }

    /// The warm start of the exact solver, if the rank is too high for sweeps to find the support.
    pub(super) fn create_admm(&self) -> Result<Option<Admm>> {
        if self.rank() <= MAX_PIVOTING_RANK {
            return Ok(None);
        }
        let gram = self.gram.clone();
        run_detached(self.rank().saturating_pow(3), move || Ok(Admm::new(gram)))
    }

    pub(crate) fn create_exact_solver(&self) -> BlockPivoting {
        BlockPivoting::with_shared_gram(self.steps.len(), self.sum_to_one, |k, l| self.gram[(k, l)])
    }

    /// What one thread needs to lower the subproblem of a panel.
    pub(crate) fn create_solver(&self, sweeps: usize) -> SubproblemSolver<'_, T> {
        SubproblemSolver {
            quadratic: self,
            sweeps,
            exact: self.sum_to_one.then(|| self.create_exact_solver()),
        }
    }
}

/// Sweeps, or the exact method under the sum constraint, which single coordinates cannot keep.
pub(crate) struct SubproblemSolver<'q, T> {
    quadratic: &'q Quadratic<T>,
    sweeps: usize,
    exact: Option<BlockPivoting>,
}

impl<T: Real> SubproblemSolver<'_, T> {
    pub(crate) fn run_sweeps(&mut self, target: &[Lanes<T>], h: &mut [Lanes<T>], lanes: usize) {
        match &mut self.exact {
            Some(exact) => exact.solve(target, h, list_first_lanes(lanes)),
            None => self.quadratic.sweep(target, h, self.sweeps),
        }
    }
}
