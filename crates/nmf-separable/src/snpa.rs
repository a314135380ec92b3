//! The successive non-negative projection algorithm (Gillis 2014): pick the point farthest from
//! the convex hull of the origin and the earlier picks. The vertices need not be independent.
//!
//! The squared distance is that from the picks' span, as in SPA, plus that from the hull within
//! the span. So each step is one pass, and m small exact least-squares problems where the paper has
//! a gradient method. Distances lost in rounding are resolved by SPA's exact search.

use nalgebra::DMatrix;
use nmf_core::linalg::product;
use nmf_core::{Factor, Mixture, Real, Result, nnls};

use crate::points::Points;
use crate::search::{Search, find_argmax};

pub(crate) fn run_snpa<T: Real>(points: &Points<'_, T>, rank: usize) -> Result<Vec<usize>> {
    let mut search = Search::new(points, rank)?;
    let mut picks = vec![search.find_farthest(0)?];
    let mut coordinates: Vec<Factor<T>> = Vec::new();
    while picks.len() < rank {
        search.report_pick(picks.len());
        let newest = points.column(picks[picks.len() - 1]);
        if search.is_outside(&newest) {
            coordinates.push(search.deflate(newest));
        }
        let projected = DMatrix::from_fn(coordinates.len(), points.len(), |k, j| {
            coordinates[k].get(j, 0).to_f64()
        });
        let hull = projected.select_columns(&picks).insert_column(0, 0.0);
        let residuals = &projected - product(&hull, &nnls(&projected, &hull, Mixture::SumToOne)?);
        let mut distances = search.copy_distances();
        for (j, (distance, residual)) in
            distances.iter_mut().zip(residuals.column_iter()).enumerate()
        {
            *distance += residual.norm_squared() - search.compute_margin(j);
        }
        picks.iter().for_each(|&j| distances[j] = 0.0);
        let (farthest, distance) = find_argmax(distances);
        picks.push(if distance > 0.0 { farthest } else { search.find_farthest(picks.len())? });
    }
    Ok(picks)
}
