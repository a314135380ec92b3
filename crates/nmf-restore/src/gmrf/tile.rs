//! The two computations on a tile with residuals x and precision matrix Q. Each sets `errors` so
//! that x − `errors` is its result.

use nmf_core::Real;

use super::grid::{Array, Grid};
use super::precision::Precision;
use super::relaxation::Relaxation;
use crate::estimate::INLIER_THRESHOLD;

/// Below this hole density, Gauss–Seidel iteration is faster than conjugate gradients.
const MAX_RELAXATION_DENSITY: f32 = 0.3;
/// Conjugate gradients stop when xᵀQx falls by a fraction below this·(1 − hole density)², or below
/// `MIN_TOLERANCE`. Wide holes converge slowly, and lose up to 1.3 dB at a fixed tolerance.
const TOLERANCE: f32 = 1e-3;
const MIN_TOLERANCE: f32 = 1e-5;
const MAX_ITERATIONS: usize = 300;

/// The weight of a pixel in its own prediction through each adjacent outlier that was interpolated
/// from it. The correction gains 0.85 dB on the camera photograph with impulses.
const SELF_INFLUENCE: f32 = 0.16;
/// A prediction's variance is a weighted sum of 1/Qᵢᵢ and the local mean squared error. The second
/// term gains 4.4 dB on that image.
const MODEL_VARIANCE_WEIGHT: f32 = 1.2;
const LOCAL_VARIANCE_WEIGHT: f32 = 0.47;
/// Keeps the local mean finite where no neighbor is an inlier.
const MIN_LOCAL_WEIGHT: f32 = 0.01;

/// The arrays of one tile, which are reused for the next.
pub(super) struct Tile {
    grid: Grid,
    pub precision: Precision,
    pub relaxation: Relaxation,
    pub residuals: Array,
    pub inlier_probabilities: Array,
    pub errors: Array,
    pub variances: Array,
    scratch: [Array; 3],
}

impl Tile {
    pub(super) fn new(grid: Grid) -> Self {
        let [residuals, inlier_probabilities, errors, variances, scratch @ ..] =
            std::array::from_fn::<_, 7, _>(|_| grid.create_array());
        let (precision, relaxation) = (Precision::new(grid), Relaxation::default());
        Self {
            grid,
            precision,
            relaxation,
            residuals,
            inlier_probabilities,
            errors,
            variances,
            scratch,
        }
    }

    /// Minimizes xᵀQx over the outliers.
    pub(super) fn solve_outliers(&mut self, hole_density: f32) {
        let Self { grid, precision, relaxation, inlier_probabilities, residuals, errors, .. } =
            self;
        errors.fill(0.0);
        let has_converged = hole_density < MAX_RELAXATION_DENSITY
            && relaxation.solve_outliers(*grid, precision, inlier_probabilities, residuals, errors);
        if !has_converged {
            self.run_conjugate_gradients(hole_density);
        }
    }

    /// Uses a Jacobi preconditioner, and adds to the errors.
    fn run_conjugate_gradients(&mut self, hole_density: f32) {
        let tolerance = (TOLERANCE * (1.0 - hole_density).powi(2)).max(MIN_TOLERANCE);
        let Self { grid, precision, errors, scratch: [gradient, direction, product], .. } = self;
        let preconditioner = &mut self.variances;
        let inputs = [(&self.inlier_probabilities[..], 0), (&precision.diagonal, 0)];
        grid.update(preconditioner, inputs, |_, [probability, q]| {
            if (probability < INLIER_THRESHOLD) & (q > 0.0) { 1.0 / q } else { 0.0 }
        });
        precision.mul_into(&self.residuals, gradient);
        let (mut energy, mut previous_norm) = (grid.dot(&self.residuals, gradient), f32::INFINITY);
        direction.fill(0.0);
        for _ in 0..MAX_ITERATIONS {
            grid.update(product, [(preconditioner, 0), (gradient, 0)], |_, [m, g]| m * g);
            let norm = grid.dot(product, gradient);
            let beta = norm / previous_norm;
            grid.update(direction, [(product, 0)], move |d, [z]| z + beta * d);
            precision.mul_into(direction, product);
            let step_size = norm / grid.dot(direction, product);
            if !(step_size.is_finite() && step_size > 0.0) {
                break;
            }
            grid.update(errors, [(direction, 0)], move |e, [d]| e + step_size * d);
            energy -= step_size * norm;
            if step_size * norm <= tolerance * energy.abs() {
                break;
            }
            grid.update(gradient, [(product, 0)], move |g, [q]| g - step_size * q);
            previous_norm = norm;
        }
    }

    /// The leave-one-out errors (Qx)ᵢ / Qᵢᵢ, and their variances.
    pub(super) fn compute_prediction_errors(&mut self) {
        let Self { grid, precision, errors, variances, scratch, .. } = self;
        let [corrected_diagonal, weights, scratch] = scratch;
        let (stride, diagonal, mask) =
            (grid.stride(), &precision.diagonal[..], &precision.mask[..]);
        let inliers = &self.inlier_probabilities[..];
        grid.update(scratch, [(mask, 0), (inliers, 0)], |_, [mask, p]| mask - p);
        let [up, left, right, down] = [-stride, -1, 1, stride].map(|step| (&scratch[..], step));
        let inputs = [(diagonal, 0), up, left, right, down];
        grid.update(corrected_diagonal, inputs, |_, [q, a, b, c, d]| {
            (q * (1.0 - SELF_INFLUENCE * (a + b + c + d))).clamp_min(f32::EPSILON)
        });
        precision.mul_into(&self.residuals, errors);
        grid.update(errors, [(corrected_diagonal, 0), (mask, 0)], |e, [q, mask]| mask * e / q);

        grid.update(variances, [(errors, 0), (inliers, 0)], |_, [e, p]| p * e * e);
        grid.blur(variances, scratch);
        weights.copy_from_slice(inliers);
        grid.blur(weights, scratch);
        let inputs = [&errors[..], inliers, weights, diagonal, corrected_diagonal].map(|x| (x, 0));
        grid.update(variances, inputs, |squares, [e, p, weight, q, corrected_q]| {
            let own = Grid::BLUR_CENTER_WEIGHT * p;
            let local = (squares - own * e * e).clamp_min(0.0) / (weight - own + MIN_LOCAL_WEIGHT);
            (MODEL_VARIANCE_WEIGHT + LOCAL_VARIANCE_WEIGHT * local * q) / corrected_q
        });
    }
}
