//! Outlier-robust SPA (Gillis 2019): of several candidates for each pick, keep the one that leaves
//! the least Σⱼ‖residualⱼ‖. An outlier explains only itself, so a vertex leaves less.
//!
//! Each candidate is the longest point after space has been shrunk along the earlier ones, just
//! enough for another point to become the longest. Without noise every candidate is therefore a
//! vertex. The shrunk points are never formed: a candidate costs one pass with two directions.

use nalgebra::{DMatrix, DVector};
use nmf_core::{Real, Result};

use crate::points::Points;
use crate::search::{Search, find_argmax};

/// For each pick. Somewhat fewer outliers than this are skipped.
const CANDIDATE_COUNT: usize = 20;
/// β in the paper: shrinking leaves the competitor's squared norm this many times the candidate's.
const SHRINK_RATIO: f64 = 4.0;
/// A candidate with less than this fraction of its squared norm left lies along earlier candidates,
/// and may be a mixture that is longest only by its noise. Unlike the paper, we never pick it.
const MIN_REMAINING_NORM_RATIO: f64 = 1.0 / 16.0;

pub(crate) fn run_robust_spa<T: Real>(points: &Points<'_, T>, rank: usize) -> Result<Vec<usize>> {
    let mut search = Search::new(points, rank)?;
    let mut picks = Vec::new();
    while picks.len() < rank {
        let farthest = search.find_farthest(picks.len())?;
        let pick = select_candidate(points, &search, farthest);
        search.exclude(pick);
        search.deflate(points.column(pick));
        picks.push(pick);
    }
    Ok(picks)
}

/// The map v ← v − α·u·uᵀv.
struct ShrinkOperator {
    direction: DVector<f64>,
    alpha: f64,
}

fn apply_shrinks<'s>(
    mut vector: DVector<f64>,
    shrinks: impl Iterator<Item = &'s ShrinkOperator>,
) -> DVector<f64> {
    for ShrinkOperator { direction, alpha } in shrinks {
        vector.axpy(-alpha * direction.dot(&vector), direction, 1.0);
    }
    vector
}

fn select_candidate<T: Real>(
    points: &Points<'_, T>,
    search: &Search<'_, T>,
    farthest: usize,
) -> usize {
    let distances = search.copy_distances();
    let rounding_tolerance: f64 = (0..points.len()).map(|j| search.compute_margin(j).sqrt()).sum();
    let (mut norms, mut shrinks) = (distances.clone(), Vec::new());
    let (mut candidate, mut best) = (farthest, (farthest, f64::INFINITY));
    for _ in 0..CANDIDATE_COUNT {
        let residual = search.basis.compute_residual(points.column(candidate));
        let direction = apply_shrinks(residual.clone(), shrinks.iter()).normalize();
        let adjoint_direction = apply_shrinks(direction.clone(), shrinks.iter().rev());
        let products =
            points.project(&DMatrix::from_columns(&[residual.normalize(), adjoint_direction]));
        let squared = |j: usize, k: usize| products.get(j, k).to_f64().powi(2);

        let remaining = || (0..points.len()).map(|j| (distances[j] - squared(j, 0)).max(0.0));
        let cost: f64 = remaining().map(f64::sqrt).sum();
        if cost + rounding_tolerance < best.1
            && norms[candidate] >= MIN_REMAINING_NORM_RATIO * distances[candidate]
        {
            best = (candidate, cost);
        }

        // A shrink removes the fraction α(2 − α) of each squared coordinate along its direction.
        let competitor = find_argmax(remaining()).0;
        let target = SHRINK_RATIO * norms[candidate];
        let fraction = (target - norms[competitor]) / (target - squared(competitor, 1));
        if !(0.0..1.0).contains(&fraction) {
            break;
        }
        norms.iter_mut().enumerate().for_each(|(j, norm)| *norm -= fraction * squared(j, 1));
        shrinks.push(ShrinkOperator { direction, alpha: 1.0 - (1.0 - fraction).sqrt() });
        let (next, max_norm) =
            find_argmax(norms.iter().enumerate().map(|(j, norm)| norm - search.compute_margin(j)));
        if max_norm <= search.compute_margin(next) {
            break;
        }
        candidate = next;
    }
    best.0
}
