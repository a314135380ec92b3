//! Endmembers of linear mixtures with pure pixels: preconditioned SPA, then a mean shift along rays.
//!
//! SPA picks the most extreme pixel, and so the one with the most noise. A material is a ray, since
//! shade changes only its brightness. So each endmember moves to the mean of the pixels whose
//! distance from its ray the noise can explain, until that set is fixed: O(r²) for a pixel and
//! step. Of two starts, the one with the lower NNLS error is kept.

use nalgebra::{DMatrix, DVector};
use nmf_core::backend::{Pass, panel_range};
use nmf_core::losses::{Squared, compute_total_loss};
use nmf_core::parallel::monitor::report_progress;
use nmf_core::{Data, Factor, Mixture, Result, nnls};

use super::pixels::{PixelMeans, ProjectedPixels};

/// Where pure pixels are scarce, more would drift inwards.
const MAX_AVERAGING_ITERATIONS: usize = 15;
/// A pure pixel has at least this fraction of the lower of its endmember's norm and the median norm
/// (ablation in docs/methods/unmix.md: "shade limit").
const MIN_RELATIVE_BRIGHTNESS: f64 = 0.5;

pub(super) fn average_along_rays(pixels: &ProjectedPixels) -> Result<PixelMeans> {
    match pixels.pick_extremes().map(|picks| shift_means(pixels, &picks?)) {
        [Ok(first), Ok(second)] if second.1 < first.1 => Ok(second.0),
        [first, second] => Ok(first.or(second)?.0),
    }
}

/// Returns the means that `picks` converge to, and their loss.
fn shift_means(pixels: &ProjectedPixels, picks: &[usize]) -> Result<(PixelMeans, f64)> {
    let mut members: Vec<Vec<usize>> = picks.iter().map(|&j| vec![j]).collect();
    let mut vertices = pixels.coordinates.select_columns(picks);
    for iteration in 0..MAX_AVERAGING_ITERATIONS {
        report_progress("averaging pure pixels", iteration, MAX_AVERAGING_ITERATIONS);
        let mut has_changed = false;
        for (k, pure) in find_pure_pixels(pixels, &vertices).into_iter().enumerate() {
            if !pure.is_empty() && pure != members[k] {
                let zero = DVector::zeros(vertices.nrows());
                let sum = pure.iter().fold(zero, |sum, &j| sum + pixels.coordinates.column(j));
                vertices.set_column(k, &(sum / pure.len() as f64));
                (members[k], has_changed) = (pure, true);
            }
        }
        if !has_changed {
            break;
        }
    }
    let data = Data::from(&pixels.coordinates);
    let abundances = Factor::from_rows(&nnls(&data, &vertices, Mixture::NonNegative)?);
    let loss = compute_total_loss(&data, &Factor::from_columns(&vertices), &abundances, &Squared);
    Ok((PixelMeans { vertices, members }, loss))
}

/// For each vertex, the pixels that could be on its ray but for noise, and are nearest to it.
fn find_pure_pixels(pixels: &ProjectedPixels, vertices: &DMatrix<f64>) -> Vec<Vec<usize>> {
    // The squared distance from a ray is χ² with n = span − 1. Its mean plus two standard
    // deviations keeps about 95% of the pure pixels.
    let n = (pixels.span - 1) as f64;
    let max_chi_square = n + 2.0 * (2.0 * n).sqrt();
    let leading = vertices.rows(0, pixels.span);
    let rays: Vec<_> = leading.column_iter().map(|ray| (ray.normalize(), ray.norm())).collect();
    let find_nearest_ray = |j: usize| {
        let distances = rays.iter().enumerate().filter_map(|(k, (direction, norm))| {
            let projection = pixels.project(j, direction);
            let distance = (pixels.norms[j] - projection) * (pixels.norms[j] + projection);
            let is_pure = distance <= max_chi_square * pixels.compute_variance(*norm)
                && projection > MIN_RELATIVE_BRIGHTNESS * norm.min(pixels.median_norm);
            is_pure.then_some((k, distance))
        });
        distances.min_by(|a, b| a.1.total_cmp(&b.1)).map(|(k, _)| (k, j))
    };
    let count = pixels.len();
    let parts = Pass::new(count, 8 * count * pixels.span * rays.len()).map(|panels| {
        let indices = panels.flat_map(|panel| panel_range(panel, count));
        indices.filter_map(find_nearest_ray).collect::<Vec<_>>()
    });
    let mut members = vec![Vec::new(); rays.len()];
    parts.into_iter().flatten().for_each(|(k, j)| members[k].push(j));
    members
}
