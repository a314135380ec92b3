//! The step that SPA and its relatives share: find the point farthest from a growing subspace.
//!
//! No residual matrix is kept. Each point has a squared distance νⱼ, from which (uᵀpⱼ)² is
//! subtracted for each new direction u. That subtraction cancels, so νⱼ starts with a margin for
//! all the rounding to come, and is always an upper bound. The few points whose bound reaches the
//! best distance seen are evaluated exactly in `f64`. The result is therefore exact in either
//! precision, whatever the condition number.

use nalgebra::{DMatrix, DVector};
use nmf_core::backend::LANES;
use nmf_core::parallel::monitor::report_progress;
use nmf_core::{Error, Factor, Real, Result};

use crate::distances::Bounds;
use crate::orthonormal::OrthonormalBasis;
use crate::points::Points;

/// Squared distances with a smaller relative difference are equal up to rounding.
const TIE_TOLERANCE: f64 = 1e-11;
/// A point is in the subspace when its distance is under this multiple of ε times its norm.
const ROUNDING_FACTOR: f64 = 16.0;
/// A bound that would fall by a smaller fraction is not updated, so that equal points keep equal
/// bounds.
const MIN_BOUND_REDUCTION: f64 = 1e-3;
/// How many of the largest bounds are evaluated before the competitors are counted.
const TOP_CANDIDATE_COUNT: usize = 8;

/// A point with its exact squared distance. Ties go to the larger norm, then the lower index.
#[derive(Clone, Copy)]
struct Candidate {
    distance: f64,
    norm: f64,
    index: std::cmp::Reverse<usize>,
}

/// The index and value of the maximum. Ties go to the lower index.
pub(crate) fn find_argmax(values: impl IntoIterator<Item = f64>) -> (usize, f64) {
    let keep_larger =
        |best: (usize, f64), next: (usize, f64)| if next.1 > best.1 { next } else { best };
    values.into_iter().enumerate().fold((0, f64::NEG_INFINITY), keep_larger)
}

pub(crate) struct Search<'p, T: Real> {
    points: &'p Points<'p, T>,
    rank: usize,
    pub(crate) basis: OrthonormalBasis,
    pub(crate) bounds: Bounds,
    norms: Vec<f64>,
    /// The error in a sum of squared coordinates, relative to ‖pⱼ‖ times the root of that sum.
    rounding: f64,
}

impl<'p, T: Real> Search<'p, T> {
    /// Starts a search for `rank` points with a pass, which also projects on `directions`.
    pub(crate) fn start(
        points: &'p Points<'p, T>,
        rank: usize,
        directions: &DMatrix<f64>,
    ) -> Result<(Self, Factor<T>)> {
        let mut norms = vec![[0.0; LANES]; points.len().div_ceil(LANES)];
        let coordinates = points.project_with_norms(&Factor::from_columns(directions), &mut norms);
        // Errors add like a random walk: over the terms of a product, and over the products.
        let (dimension, step_count) =
            (points.dimension() as f64, rank.min(points.dimension()) as f64);
        let rounding =
            T::EPSILON.to_f64() * (4.0 + dimension.sqrt()) * (1.0 + 2.0 * step_count.sqrt());
        let (bounds, sum) = Bounds::new(&norms, 1.0 + rounding);
        points.check_finite(sum)?;
        let basis = OrthonormalBasis::new(points.dimension());
        Ok((
            Self { points, rank, basis, bounds, norms: norms.into_flattened(), rounding },
            coordinates,
        ))
    }

    pub(crate) fn new(points: &'p Points<'p, T>, rank: usize) -> Result<Self> {
        Ok(Self::start(points, rank, &DMatrix::zeros(points.dimension(), 0))?.0)
    }

    /// Adds `vector` to the subspace, in one pass. Returns the coordinates on the new direction.
    pub(crate) fn deflate(&mut self, vector: DVector<f64>) -> Factor<T> {
        self.basis.push(vector);
        let coordinates = self.points.project(&self.basis.copy_columns_from(self.basis.len() - 1));
        self.bounds.subtract(&coordinates, 0);
        coordinates
    }

    /// Removes a point from the search.
    pub(crate) fn exclude(&mut self, sample: usize) {
        self.bounds.set(sample, f64::NEG_INFINITY);
    }

    /// Each point's squared distance, too large by at most its [margin](Self::compute_margin).
    pub(crate) fn copy_distances(&self) -> Vec<f64> {
        (0..self.points.len()).map(|j| self.bounds.get(j).max(0.0)).collect()
    }

    /// The squared distance below which [`Self::copy_distances`] is only rounding error.
    pub(crate) fn compute_margin(&self, sample: usize) -> f64 {
        (4.0 * self.rounding + self.compute_resolution()) * self.norms[sample]
    }

    /// The fraction of a squared norm that the data's own rounding can put outside the subspace.
    fn compute_resolution(&self) -> f64 {
        (ROUNDING_FACTOR * self.points.precision).powi(2) * (self.basis.len() + 1) as f64
    }

    /// Whether `vector` leaves the subspace by more than rounding.
    pub(crate) fn is_outside(&self, vector: &DVector<f64>) -> bool {
        self.basis.compute_residual(vector.clone()).norm_squared()
            > self.compute_resolution() * vector.norm_squared()
    }

    /// The point farthest from the subspace. Fails if all are in it, after `pick_count` picks.
    pub(crate) fn find_farthest(&mut self, pick_count: usize) -> Result<usize> {
        self.find_farthest_with(pick_count, |_, _| ())
    }

    /// The same, where `tighten(search, threshold)` may lower the bounds that exceed the best
    /// distance seen, before their points are evaluated.
    pub(crate) fn find_farthest_with(
        &mut self,
        pick_count: usize,
        tighten: impl FnOnce(&mut Self, f64),
    ) -> Result<usize> {
        self.report_pick(pick_count);
        let mut best = self.evaluate(self.bounds.find_top().as_slice(), None);
        if self.bounds.find_panels_above(compute_threshold(best)).nth(TOP_CANDIDATE_COUNT).is_some()
        {
            // A loose bound can be the largest, and a better candidate has far fewer competitors.
            let top_indices: Vec<usize> = self.bounds.find_largest(TOP_CANDIDATE_COUNT).collect();
            best = self.evaluate(&top_indices, best);
        }
        tighten(self, compute_threshold(best));
        let best_index = best.map(|best| best.index.0);
        let competitors = self.bounds.find_above(compute_threshold(best));
        let competitors = competitors.filter(|&j| Some(j) != best_index).collect();
        self.select_farthest(best, competitors, pick_count)
    }

    /// Reports that `pick_count` anchors have been picked.
    pub(crate) fn report_pick(&self, pick_count: usize) {
        report_progress("picking anchors", pick_count, self.rank);
    }

    fn select_farthest(
        &mut self,
        mut best: Option<Candidate>,
        mut competitors: Vec<usize>,
        pick_count: usize,
    ) -> Result<usize> {
        competitors.sort_by(|&a, &b| self.bounds.get(b).total_cmp(&self.bounds.get(a)));
        for batch in competitors.chunks(LANES) {
            if self.bounds.get(batch[0]) > compute_threshold(best) {
                best = self.evaluate(batch, best);
            }
        }
        best.map(|best| best.index.0)
            .ok_or(Error::TooFewIndependent { requested: self.rank, independent: pick_count })
    }

    /// The best of `best` and `samples`, whose bounds are updated where they were loose.
    fn evaluate(&mut self, samples: &[usize], mut best: Option<Candidate>) -> Option<Candidate> {
        let residuals = self.basis.compute_residuals(self.points.columns(samples));
        for (residual, &j) in residuals.column_iter().zip(samples) {
            let (distance, norm) = (residual.norm_squared(), self.norms[j]);
            if distance <= self.compute_resolution() * norm {
                self.exclude(j);
                continue;
            }
            let new_bound =
                distance + self.rounding * ((distance * norm).sqrt() + self.rounding * norm);
            if new_bound < (1.0 - MIN_BOUND_REDUCTION) * self.bounds.get(j) {
                self.bounds.set(j, new_bound);
            }
            let candidate = Candidate { distance, norm, index: std::cmp::Reverse(j) };
            if best.is_none_or(|best| candidate.is_better_than(best)) {
                best = Some(candidate);
            }
        }
        best
    }
}

impl Candidate {
    fn is_better_than(self, other: Self) -> bool {
        if (self.distance - other.distance).abs() > TIE_TOLERANCE * other.distance {
            return self.distance > other.distance;
        }
        (self.norm, self.index) > (other.norm, other.index)
    }
}

/// The bound that a point must exceed to replace `best`.
fn compute_threshold(best: Option<Candidate>) -> f64 {
    best.map_or(0.0, |best| best.distance * (1.0 + TIE_TOLERANCE))
}
