//! The successive projection algorithm (Gillis and Vavasis 2014; Algorithm 1 in Mizutani 2015):
//! r times, pick the longest point and project all points on its orthogonal complement.
//!
//! As written that is r passes over the data, each bound by memory. Here one pass takes a
//! [`Sketch`], which bounds each point's residual at every later step. Only the panels whose bound
//! could be the maximum are read again, and projected on the directions that are new to them, so
//! the picks are exactly SPA's. The arithmetic is O(dmr).

use nmf_core::{Real, Result};

use crate::distances::DeferredBounds;
use crate::orthonormal::OrthonormalBasis;
use crate::points::Points;
use crate::search::Search;
use crate::sketch::Sketch;

/// Evaluating this many points exactly costs about as much as preparing a pass.
const MAX_EVALUATIONS: usize = 32;

/// SPA's picks, in order, when the first of them are `initial`. Those must be independent.
pub(crate) fn run_spa<T: Real>(
    points: &Points<'_, T>,
    rank: usize,
    initial: &[usize],
) -> Result<Vec<usize>> {
    let mut picks = initial.to_vec();
    if picks.len() == rank {
        return Ok(picks);
    }
    let mut basis = OrthonormalBasis::new(points.dimension());
    initial.iter().for_each(|&j| basis.push(points.column(j)));
    let directions = Sketch::<T>::find_directions(points, &basis, rank);
    let (mut search, coordinates) = Search::start(points, rank, &directions)?;
    let sketch = (directions.ncols() > initial.len())
        .then(|| Sketch::new(directions, &coordinates, &search.bounds));
    (0..initial.len()).for_each(|k| search.bounds.subtract(&coordinates, k));
    initial.iter().for_each(|&j| search.exclude(j));
    search.basis = basis;

    if sketch.is_none() && !points.is_factor() {
        return run_with_whole_passes(points, search, picks, rank);
    }
    let mut deferred = DeferredBounds::new(&search.bounds, initial.len());
    loop {
        let pick = search.find_farthest_with(picks.len(), |search, threshold| {
            if search.bounds.find_above(threshold).nth(MAX_EVALUATIONS).is_some() {
                deferred.tighten_above(threshold, points, &search.basis, &mut search.bounds);
            }
        })?;
        picks.push(pick);
        if picks.len() == rank {
            return Ok(picks);
        }
        search.exclude(pick);
        search.basis.push(points.column(pick));
        if let Some(sketch) = &sketch {
            sketch.subtract(&search.basis.copy_columns_from(picks.len() - 1), &mut search.bounds);
        }
    }
}

/// The remaining picks among sparse or few points, with a pass between each and the next.
fn run_with_whole_passes<T: Real>(
    points: &Points<'_, T>,
    mut search: Search<'_, T>,
    mut picks: Vec<usize>,
    rank: usize,
) -> Result<Vec<usize>> {
    loop {
        let pick = search.find_farthest(picks.len())?;
        picks.push(pick);
        if picks.len() == rank {
            return Ok(picks);
        }
        search.exclude(pick);
        search.deflate(points.column(pick));
    }
}

/// SPA, then each pick in turn made again with the other r − 1 projected out (Arora et al. 2013).
/// It never shrinks the volume of the picks, and costs r more passes.
pub(crate) fn run_post_processed_spa<T: Real>(
    points: &Points<'_, T>,
    rank: usize,
) -> Result<Vec<usize>> {
    let mut picks = run_spa(points, rank, &[])?;
    for _ in 0..rank {
        // The oldest pick leaves from the front and returns at the back, so r iterations keep the
        // order.
        picks = run_spa(points, rank, &picks[1..])?;
    }
    Ok(picks)
}
