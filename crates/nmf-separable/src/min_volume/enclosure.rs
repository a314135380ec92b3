//! The smallest simplex with soft facets. For coordinates Z, their basis B and Q = V⁻¹, minimize
//!
//! ```text
//! −log |det Q| + ½·Σₖ ωₖ·meanⱼ min((QZ)ₖⱼ, 0)² + ½·ν·‖min(BV, 0)‖²
//! ```
//!
//! over vertices V in a fixed hyperplane. A Gauss-Newton step Q ← (I + E)Q stays in it if the
//! columns of E sum to zero, and costs O(mr² + r⁶).
//!
//! The problem has local minima, so it starts from several simplices with soft facets. Each ωₖ of
//! the best is then adjusted until the samples beyond facet k are as far out as noise puts them.

use nalgebra::{DMatrix, DVector};
use nmf_core::backend::create_rng;
use nmf_core::linalg::{self, product, transpose_product};
use nmf_core::parallel::map_independent;
use nmf_core::parallel::monitor::{check_cancelled, report_progress};
use nmf_core::{Error, Factor, Result};
use rand::RngExt;
use rand::seq::index;
use rand_distr::StandardNormal;

use super::coordinates::Coordinates;
use super::{invert, rescale_vertices};
use crate::points::Points;
use crate::spa::run_spa;

/// SPA's simplex, its reflection, and random regular ones.
const START_COUNT: usize = 4;
/// The starts are compared on this many samples, with ω = this × r.
const SEARCH_SAMPLE_COUNT: usize = 3000;
const SEARCH_WEIGHT: f64 = 500.0;
/// The root mean square distance of the samples beyond a facet, in units of the noise. It is 0.82
/// if their density is flat up to the facet, and 1 if they lie on it.
const TARGET_DEPTH: f64 = 0.9;
/// With this many samples, whose brightness has at most this relative standard deviation, the
/// hyperplane is that of their mean brightness, in which the volume pulls where the samples are.
/// Otherwise the vertices have equal sums, as in Leplat, Ang and Gillis.
const MIN_SAMPLES_PER_VERTEX: usize = 100;
const MAX_BRIGHTNESS_SPREAD: f64 = 0.3;
/// The Hessian of a stiffer penalty cannot be factored in `f64`.
const MAX_WEIGHT: f64 = 1e13;
const MAX_CALIBRATION_ROUNDS: usize = 40;
const MAX_NEWTON_STEPS: usize = 40;
/// A solve ends when a step gains less than this fraction of the penalty.
const TOLERANCE: f64 = 1e-3;

#[derive(Clone)]
struct Objective<'a> {
    values: &'a DMatrix<f64>,
    basis: &'a DMatrix<f64>,
    /// ω.
    facet_weights: DVector<f64>,
    /// ν is the lower of this and the weight that makes it as stiff as the facets.
    max_vertex_weight: f64,
}

struct Iterate {
    inverse: DMatrix<f64>,
    coefficients: DMatrix<f64>,
    /// BV.
    vertices: DMatrix<f64>,
    penalty: f64,
    objective: f64,
}

/// Returns Q, and whether the vertices were constrained to be non-negative.
pub(super) fn minimize_volume(
    coordinates: &Coordinates,
    seed: u64,
) -> Result<(DMatrix<f64>, bool)> {
    let Coordinates { values, basis, noise_std, .. } = coordinates;
    let (rank, count) = values.shape();
    let picks = run_spa(&Points::from_factor(&Factor::from_rows(values))?, rank, &[])?;
    let extremes = values.select_columns(&picks);
    // If the data are non-negative but for noise, so are their extreme samples.
    let negative_energy = product(basis, &extremes).map(|x| x.min(0.0)).norm_squared();
    let is_non_negative = negative_energy <= noise_std.powi(2) * basis.len() as f64;
    if rank == 1 {
        return Ok((DMatrix::identity(1, 1), is_non_negative));
    }
    let objective = Objective {
        values,
        basis,
        facet_weights: DVector::from_element(rank, SEARCH_WEIGHT * rank as f64),
        // An entry of a vertex has a variance of about σ²r²/m, and the objective is for one sample.
        max_vertex_weight: f64::from(is_non_negative) / (noise_std * rank as f64).powi(2),
    };

    report_progress("searching for the smallest simplex", 0, 0);
    let subset = index::sample(&mut create_rng(seed, 0), count, count.min(SEARCH_SAMPLE_COUNT));
    let subset = values.select_columns(&subset.into_vec());
    let search = Objective { values: &subset, ..objective.clone() };
    let solutions = map_independent(START_COUNT, |start| {
        let mut vertices = match start {
            0 | 1 => extremes.clone(),
            _ => sample_regular_simplex(rank, seed, start as u64)?,
        };
        vertices.column_iter_mut().for_each(|mut vertex| vertex /= vertex[0]);
        if start == 1 {
            vertices = 2.0 * vertices.column_mean() * DMatrix::repeat(1, rank, 1.0) - &vertices;
        }
        let solution = search.minimize(invert(&vertices)?)?;
        Some((solution.objective, solution.inverse))
    });
    let best = solutions.into_iter().flatten().min_by(|a, b| a.0.total_cmp(&b.0));
    let inverse = best.and_then(|(_, mut inverse)| {
        let (brightness, spread) = coordinates.fit_brightness();
        if spread <= MAX_BRIGHTNESS_SPREAD && count >= MIN_SAMPLES_PER_VERTEX * rank {
            rescale_vertices(&mut inverse, &brightness);
        } else if is_non_negative {
            let sums = basis.row_sum_tr();
            rescale_vertices(&mut inverse, &(&sums / sums[0]));
        }
        objective.calibrate(coordinates, inverse)
    });
    Ok((inverse.ok_or(Error::NoConvergence("the minimum-volume simplex"))?, is_non_negative))
}

/// A regular simplex in a random orientation, whose uniform distribution has unit covariance.
fn sample_regular_simplex(rank: usize, seed: u64, stream: u64) -> Option<DMatrix<f64>> {
    let mut rng = create_rng(seed, stream);
    let sample_entry = |_, k: usize| if k == 0 { 1.0 } else { rng.sample(StandardNormal) };
    let rotation = linalg::qr(&DMatrix::from_fn(rank, rank, sample_entry)).ok()?.q;
    let mut vertices = rotation.transpose() * ((rank * (rank + 1)) as f64).sqrt();
    vertices.row_mut(0).fill(1.0);
    Some(vertices)
}

impl Objective<'_> {
    /// Solves for a sequence of weights, until each facet has the target depth.
    fn calibrate(
        mut self,
        coordinates: &Coordinates,
        mut inverse: DMatrix<f64>,
    ) -> Option<DMatrix<f64>> {
        let rank = inverse.nrows();
        // The depth falls as ω^(−1/4) where noise dominates, and as 1/ω where samples are few.
        let (mut exponents, mut steps) = (vec![3.0; rank], vec![0.0; rank]);
        for round in 0..MAX_CALIBRATION_ROUNDS {
            report_progress("fitting the simplex to the noise", round, 0);
            let solution = self.minimize(inverse)?;
            inverse = solution.inverse;
            let variances = coordinates.compute_covariance(&inverse).diagonal();
            for (k, row) in solution.coefficients.row_iter().enumerate() {
                let outside = row.iter().filter(|&&value| value < 0.0);
                let (count, sum) = outside.fold((0.0, 0.0), |(n, sum), x| (n + 1.0, sum + x * x));
                let depth = (sum / f64::max(count, 1.0) / variances[k]).sqrt();
                let error = if count > 0.0 { (depth / TARGET_DEPTH).ln() } else { 0.0 };
                if error * steps[k] < 0.0 {
                    exponents[k] *= 0.5;
                }
                let weight = self.facet_weights[k];
                let factor = (exponents[k] * error).exp().clamp(0.3, 10.0);
                self.facet_weights[k] = (weight * factor).clamp((rank * rank) as f64, MAX_WEIGHT);
                steps[k] = (self.facet_weights[k] / weight).ln();
            }
            if steps.iter().all(|step| step.abs() < 0.1) {
                break;
            }
        }
        Some(inverse)
    }

    fn compute_vertex_weight(&self) -> f64 {
        let stiffness = self.facet_weights.map(f64::ln).mean().exp();
        self.max_vertex_weight.min(stiffness / self.basis.norm_squared())
    }

    fn evaluate(&self, inverse: DMatrix<f64>) -> Option<Iterate> {
        let (lu, weights) = (inverse.clone().lu(), self.facet_weights.as_slice());
        let vertices = product(self.basis, &lu.try_inverse()?);
        let coefficients = product(&inverse, self.values);
        let mut squares = vec![0.0; weights.len()];
        for column in coefficients.as_slice().chunks_exact(weights.len()) {
            squares.iter_mut().zip(column).for_each(|(sum, x)| *sum += x.min(0.0).powi(2));
        }
        let outside: f64 = squares.iter().zip(weights).map(|(sum, weight)| sum * weight).sum();
        let negative: f64 = vertices.as_slice().iter().map(|x| x.min(0.0).powi(2)).sum();
        let penalty =
            0.5 * (outside / self.values.ncols() as f64 + self.compute_vertex_weight() * negative);
        let objective = penalty - lu.u().diagonal().map(|pivot| pivot.abs().ln()).sum();
        objective.is_finite().then_some(Iterate {
            inverse,
            coefficients,
            vertices,
            penalty,
            objective,
        })
    }

    fn minimize(&self, inverse: DMatrix<f64>) -> Option<Iterate> {
        let mut current = self.evaluate(inverse)?;
        for _ in 0..MAX_NEWTON_STEPS {
            check_cancelled();
            let Some((step, slope)) = self.compute_step(&current) else { break };
            let direction = step * &current.inverse;
            // The identity overstates the curvature of the volume, so the first trial is doubled.
            let accepted = (-1..40).map(|power| 0.5f64.powi(power)).find_map(|size| {
                let next = self.evaluate(&current.inverse + size * &direction)?;
                (next.objective < current.objective + 0.3 * size * slope).then_some(next)
            });
            let Some(next) = accepted else { break };
            let decrease = current.objective - next.objective;
            current = next;
            if decrease < TOLERANCE * current.penalty {
                break;
            }
        }
        Some(current)
    }

    /// The step E, and the derivative of the objective along it.
    fn compute_step(&self, current: &Iterate) -> Option<(DMatrix<f64>, f64)> {
        let (rank, count) = self.values.shape();
        let size = rank * rank;
        let mut gradient = -DMatrix::<f64>::identity(rank, rank);
        // Eₖₗ is unknown number k + r·l.
        let mut hessian = DMatrix::<f64>::identity(size, size);
        let transposed = current.vertices.transpose();
        for k in 0..rank {
            // Row k of E moves facet k, and column k moves vertex k.
            let moments = compute_negative_moments(&current.coefficients, k)
                * (self.facet_weights[k] / count as f64);
            let vertex_moments =
                compute_negative_moments(&transposed, k) * self.compute_vertex_weight();
            for a in 0..rank {
                gradient[(k, a)] += moments[(k, a)];
                gradient[(a, k)] -= vertex_moments[(a, k)];
                for b in 0..rank {
                    hessian[(k + rank * a, k + rank * b)] += moments[(a, b)];
                    hessian[(a + rank * k, b + rank * k)] += vertex_moments[(a, b)];
                }
            }
        }
        // With P the projection on zero column sums, solve (PHP + c(I − P))·E = −P·gradient.
        let project = |matrix: &mut DMatrix<f64>| {
            for column in matrix.as_mut_slice().chunks_mut(rank) {
                let mean = column.iter().sum::<f64>() / rank as f64;
                column.iter_mut().for_each(|value| *value -= mean);
            }
        };
        let shift = hessian.trace() / (size * rank) as f64;
        project(&mut hessian);
        hessian.transpose_mut();
        project(&mut hessian);
        for first in (0..size).step_by(rank) {
            hessian.view_mut((first, first), (rank, rank)).add_scalar_mut(shift);
        }
        project(&mut gradient);
        let factor = linalg::cholesky(&hessian)?;
        let half =
            factor.solve_lower_triangular(&DVector::from_column_slice(gradient.as_slice()))?;
        let solution = factor.tr_solve_lower_triangular(&half)?;
        let mut step = -DMatrix::from_column_slice(rank, rank, solution.as_slice());
        project(&mut step);
        Some((step, -half.norm_squared()))
    }
}

/// Σ xxᵀ over the columns x of `matrix` whose entry in `row` is negative.
fn compute_negative_moments(matrix: &DMatrix<f64>, row: usize) -> DMatrix<f64> {
    let rank = matrix.nrows();
    let negative = matrix.as_slice().chunks_exact(rank).filter(|column| column[row] < 0.0);
    let values: Vec<f64> = negative.flatten().copied().collect();
    let transposed = DMatrix::from_row_slice(values.len() / rank, rank, &values);
    transpose_product(&transposed, &transposed)
}
