//! Smoothed SPA (Nadisic, Gillis and Kervazo 2023): SPA's pick gives a direction, and the vertex is
//! the entrywise median of the p points that have the largest projection on it.
//!
//! With many nearly pure samples that removes most of the noise; with few it pulls the vertex
//! inwards. It takes two passes for each vertex, and p = 1 is SPA. Unlike the paper, no sample
//! anchors two vertices, and a median that adds no new direction is replaced by the pick itself.

use nalgebra::{DMatrix, DVector};
use nmf_core::quantile::compute_median;
use nmf_core::{Error, Real, Result};

use crate::anchors::Groups;
use crate::points::Points;
use crate::search::Search;

/// By default, one in this many of the m/r samples of a vertex is assumed to be nearly pure.
const SAMPLES_PER_NEIGHBOR: usize = 20;
/// A median of n has 1.25/√n of the noise, under a tenth here, and more would only add bias.
const MAX_DEFAULT_NEIGHBORS: usize = 200;

pub(crate) fn choose_neighbor_count(
    samples: usize,
    rank: usize,
    requested: Option<usize>,
) -> usize {
    requested.unwrap_or((samples / SAMPLES_PER_NEIGHBOR / rank).clamp(1, MAX_DEFAULT_NEIGHBORS))
}

/// For each vertex, SPA's pick and then its neighbors.
pub(crate) fn run_smoothed_spa<T: Real>(
    points: &Points<'_, T>,
    rank: usize,
    requested: Option<usize>,
) -> Result<Groups> {
    let count = choose_neighbor_count(points.len(), rank, requested);
    let requirement = format!("from 1 to the number of samples, {}", points.len());
    Error::check_parameter((1..=points.len()).contains(&count), "neighbours", count, requirement)?;
    let mut search = Search::new(points, rank)?;
    let mut groups = Vec::new();
    while groups.len() < rank {
        let pick = search.find_farthest(groups.len())?;
        search.exclude(pick);
        let direction = search.basis.compute_residual(points.column(pick)).normalize();
        let along = points.project(&DMatrix::from_columns(&[direction]));
        let mut group: Vec<usize> = (0..points.len()).collect();
        group.swap(0, pick);
        if (2..points.len()).contains(&count) {
            group[1..].select_nth_unstable_by(count - 1, |&a, &b| {
                along.get(b, 0).to_f64().total_cmp(&along.get(a, 0).to_f64())
            });
        }
        group.truncate(count);
        let mut vertex = compute_row_medians(&points.columns(&group));
        if !search.is_outside(&vertex) {
            (vertex, group) = (points.column(pick), vec![pick]);
        }
        search.deflate(vertex);
        group.shrink_to_fit();
        groups.push(group);
    }
    Ok(groups)
}

pub(crate) fn compute_row_medians(samples: &DMatrix<f64>) -> DVector<f64> {
    let mut by_feature = samples.transpose();
    let medians = by_feature.as_mut_slice().chunks_mut(samples.ncols()).map(compute_median);
    DVector::from_iterator(samples.nrows(), medians)
}
