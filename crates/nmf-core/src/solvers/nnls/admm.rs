//! A warm start for ½hᵀGh − cᵀh over h ≥ 0 at high ranks, by the alternating direction method of
//! multipliers (Boyd et al. 2011), for every lane at once.
//!
//! With D = diag(G), an iteration is v ← v + α·((G + ρD)⁻¹(c + ρD|v|) − v₊), and v₊ converges to h.
//! It costs r² multiply-adds, as a sweep of coordinate descent does, but correlated components do
//! not slow it: at rank 200 it finds the support in 25 iterations, where 50 sweeps miss 30 variables.

use nalgebra::{DMatrix, DVector};

use crate::kernels::{LANES, Lanes, Real, accumulate, for_lanes, for_lanes_with};
use crate::linalg::{cholesky, invert_positive_definite};
use crate::parallel::monitor::check_cancelled;

const ITERATION_COUNT: usize = 25;
/// α.
const RELAXATION: f64 = 1.7;
/// ρ over the geometric mean of the eigenvalues of G, scaled to a unit diagonal.
const RELATIVE_PENALTY: f64 = 0.35;
/// Added to those eigenvalues, since G may be singular.
const EIGENVALUE_SHIFT: f64 = 0.01;

pub(super) struct Admm {
    /// α·(G + ρD)⁻¹, with zeros for a component that is not in use.
    inverse: DMatrix<f64>,
    /// The diagonal of ρD.
    penalties: DVector<f64>,
}

impl Admm {
    /// Returns `None` if `gram` is not finite.
    pub(super) fn new(gram: DMatrix<f64>) -> Option<Self> {
        let (rank, diagonal) = (gram.nrows(), gram.diagonal());
        let scales = diagonal.map(|x| if x.is_normal() { x.sqrt().recip() } else { 0.0 });
        let mut scaled = gram.map_with_location(|k, l, x| x * scales[k] * scales[l]);
        scaled.fill_diagonal(1.0 + EIGENVALUE_SHIFT);
        let log_determinant = 2.0 * cholesky(&scaled)?.map_diagonal(f64::ln).sum();
        let penalty = RELATIVE_PENALTY * (log_determinant / rank as f64).exp();
        scaled.fill_diagonal(1.0 + penalty);
        let inverse = invert_positive_definite(&scaled)?
            .map_with_location(|k, l, x| RELAXATION * x * scales[k] * scales[l]);
        Some(Self { inverse, penalties: diagonal * penalty })
    }

    /// Overwrites `h` with an approximate minimum. `scratch` has as many rows.
    pub(super) fn solve(
        &self,
        target: &[Lanes<f64>],
        h: &mut [Lanes<f64>],
        scratch: &mut [Lanes<f64>],
    ) {
        h.fill([0.0; LANES]);
        for _ in 0..ITERATION_COUNT {
            check_cancelled();
            let rows = target.iter().zip(&self.penalties);
            for_lanes_with(scratch, h, rows, |(target, penalty), lane, _, v| {
                target[lane] + penalty * v.abs()
            });
            for_lanes(h, target, |_, v, _| v - RELAXATION * v.clamp_min(0.0));
            accumulate(scratch, self.inverse.as_slice(), h.len(), h);
        }
        for_lanes(h, target, |_, v, _| v.clamp_min(0.0));
    }
}
