//! The minimum-volume enclosing ellipsoid centered on the origin:
//!
//! minimize −log det L, subject to pᵀLp ≤ 1 for each of m points p in r dimensions.
//!
//! The dual puts a weight u on each point, and few are positive at the optimum. So it is solved on
//! a working set that starts from SPA's picks. One O(mr²) pass then checks every point, the worst
//! violators join the support, and this repeats: a few passes in all. Mizutani uses an
//! interior-point method on the same kind of working set.

mod dual;

use dual::Dual;
use nalgebra::{DMatrix, DVector};
use nmf_core::backend::{
    LANES, Lanes, Pass, Rows, accumulate, build_lanes, check_memory, vectorize,
};
use nmf_core::parallel::monitor::{check_cancelled, report_progress};
use nmf_core::parallel::run_detached;
use nmf_core::{Error, Factor, Real, Result};

use crate::memory::{Shape, estimate_dual_memory};
use crate::points::Points;
use crate::spa::run_spa;

/// How many violators join the working set in an iteration.
const NEW_POINTS_PER_DIMENSION: usize = 4;
/// While other points still violate it by a relative amount v, the working set is solved to this
/// fraction of v.
const INITIAL_RELATIVE_TOLERANCE: f64 = 0.01;
/// Rounding in pᵀLp keeps a tighter tolerance out of reach.
const MIN_TOLERANCE: f64 = 1e-12;
const MAX_ITERATIONS: usize = 500;
const NO_CONVERGENCE: Error = Error::NoConvergence("the enclosing ellipsoid");

/// The ellipsoid ‖Cp‖ ≤ 1, with the evidence that no other is much smaller.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Ellipsoid {
    /// C, with CᵀC = L. It maps every point into the unit ball.
    pub factor: DMatrix<f64>,
    /// The points with a positive dual weight. Each touches the ellipsoid, within the tolerance.
    pub support: Vec<usize>,
    /// Their weights u, which sum to one. L is a multiple of (Σ uᵢpᵢpᵢᵀ)⁻¹.
    pub weights: Vec<f64>,
    /// The certificate: −log det L is at most this far above its minimum.
    pub gap: f64,
}

impl Ellipsoid {
    /// L. Its condition number is the square of the points', so prefer [`Self::factor`].
    pub fn matrix(&self) -> DMatrix<f64> {
        self.factor.tr_mul(&self.factor)
    }
}

/// The smallest origin-centered ellipsoid around the columns of `points`, which must span their
/// space.
///
/// For r dimensions, the [gap](Ellipsoid::gap) is about r·`tolerance` at most.
pub fn mvee(points: &DMatrix<f64>, tolerance: f64) -> Result<Ellipsoid> {
    let requirement = format!("from {MIN_TOLERANCE:e} up to 1");
    let is_valid = (MIN_TOLERANCE..1.0).contains(&tolerance);
    Error::check_parameter(is_valid, "tolerance", tolerance, requirement)?;
    check_memory(Shape::dense(points.nrows(), points.ncols()).estimate_mvee_memory() as u128)?;
    let start = run_spa(&Points::new(&points.into(), f64::EPSILON)?, points.nrows(), &[])?;
    solve_mvee(&Factor::from_rows(points), start, tolerance)
}

/// From a `working` set of r independent points.
pub(crate) fn solve_mvee(
    points: &Factor<f64>,
    mut working: Vec<usize>,
    tolerance: f64,
) -> Result<Ellipsoid> {
    let (rank, r) = (points.rank(), points.rank() as f64);
    let gather = |set: &[usize]| DMatrix::from_fn(rank, set.len(), |k, i| points.get(set[i], k));

    // With those r points as the axes, no later step sees the condition number.
    let axes = gather(&working);
    let mut map = run_detached(rank.pow(3), move || axes.lu().try_inverse().ok_or(NO_CONVERGENCE))?;
    let mut weights = vec![1.0; rank];
    let mut omega = Factor::zeros(points.len(), 1);
    let mut accuracy = tolerance;
    for _ in 0..MAX_ITERATIONS {
        report_progress("fitting the ellipsoid", 0, 0);
        // The size of the working set depends on the data, so no estimate at the start covers it.
        check_memory(estimate_dual_memory(rank, working.len()) as u128)?;
        let subset = gather(&working);
        // The longest step is the Cholesky factorization of a Hessian over the working set.
        let dual = run_detached(working.len().saturating_pow(3), move || {
            let mut dual =
                Dual::new(&subset, DVector::from_vec(weights), map).ok_or(NO_CONVERGENCE)?;
            dual.solve(accuracy)?;
            Ok(dual)
        })?;
        let active = dual.find_support();
        weights = active.iter().map(|&i| dual.weights[i]).collect();
        let support: Vec<usize> = active.iter().map(|&i| working[i]).collect();
        map = dual.map;

        let max_omega = compute_squared_norms(points, &map, &mut omega);
        // The working set's own norms are more accurate when the points are ill-conditioned.
        let working_max = working.iter().map(|&j| omega.get(j, 0)).fold(0.0, f64::max);
        if accuracy <= tolerance && max_omega <= working_max.max((1.0 + tolerance) * r) {
            let gap = r * (max_omega / r).ln().max(0.0);
            return Ok(Ellipsoid { factor: map / max_omega.sqrt(), support, weights, gap });
        }
        accuracy = if max_omega > working_max {
            tolerance.max(INITIAL_RELATIVE_TOLERANCE * (max_omega / r - 1.0).min(1.0))
        } else {
            tolerance
        };
        support.iter().for_each(|&j| omega.set(j, 0, 0.0));
        working = support;
        working.extend(find_outermost(&omega, r, NEW_POINTS_PER_DIMENSION * rank + working.len()));
        weights.resize(working.len(), 0.0);
    }
    Err(NO_CONVERGENCE)
}

/// Writes ωⱼ = ‖`map`·pⱼ‖² for every point, and returns the largest.
fn compute_squared_norms(points: &Factor<f64>, map: &DMatrix<f64>, omega: &mut Factor<f64>) -> f64 {
    let (rank, by_row) = (points.rank(), map.transpose());
    let pass = Pass::new(points.len(), points.len() * rank * (rank + 8));
    let scratch = || Rows::zeros(rank);
    omega.for_panels(pass, scratch, |mapped, panel, out| {
        check_cancelled();
        mapped.clear();
        accumulate(points.panel(panel), by_row.as_slice(), rank, mapped);
        vectorize(
            #[inline(always)]
            || {
                let mut sums = [0.0; LANES];
                mapped
                    .iter()
                    .for_each(|row| sums.iter_mut().zip(row).for_each(|(sum, x)| *sum += x * x));
                out[0] = sums;
            },
        );
    });
    let keep_larger = |largest: Lanes<f64>, row: &Lanes<f64>| {
        build_lanes(|lane| row[lane].clamp_min(largest[lane]))
    };
    omega.rows().iter().fold([0.0; LANES], keep_larger).into_iter().fold(0.0, f64::max)
}

/// Up to `count` points with the largest ω. Those a little inside the ellipsoid count too, since
/// they are the next to leave it.
fn find_outermost(omega: &Factor<f64>, r: f64, count: usize) -> Vec<usize> {
    const MIN_RELATIVE_NORM: f64 = 0.9;
    let omega = omega.rows().as_flattened();
    let mut outer: Vec<usize> =
        (0..omega.len()).filter(|&j| omega[j] > MIN_RELATIVE_NORM * r).collect();
    if count < outer.len() {
        outer.select_nth_unstable_by(count, |&a, &b| omega[b].total_cmp(&omega[a]));
        outer.truncate(count);
    }
    outer
}
