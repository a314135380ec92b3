//! The endmembers.
//!
//! | The scene | Method | Module |
//! |---|---|---|
//! | Linear mixtures and noise | Average the pixels within the noise of each extreme ray | `rays` |
//! | Materials that vary | Select among cluster means, then average by purity | `selection`, `purity` |
//! | Too many pixels outside that result, and sharp facets | Minimum volume | `outside`, `volume` |

mod outside;
mod pixels;
mod purity;
mod rays;
mod selection;
mod volume;

use nalgebra::DMatrix;
use nmf_core::Result;
use nmf_core::parallel::monitor::report_progress;
pub(crate) use outside::DISTANCE_SAMPLE_COUNT;
use outside::Outside;
use pixels::{PixelMeans, ProjectedPixels};
use serde::Serialize;

use crate::scene::Scene;
use crate::subspace::Subspace;

/// With fewer pixels for each material, its variability cannot be told from mixing.
const MIN_PIXELS_PER_VARYING_MATERIAL: usize = 50;
/// An endmember is minor if it dominates under this fraction of the mean endmember's pixels.
const MAX_MINOR_COVERAGE: f64 = 0.25;

/// How the endmembers were found.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum EndmemberMethod {
    /// Each is the mean of its purest pixels.
    PurePixels,
    /// They are the vertices of the smallest simplex around the pixels.
    MinVolume,
}

pub(crate) struct Endmembers {
    /// The bands in use × rank, in units of the scene's scale.
    pub(crate) spectra: DMatrix<f64>,
    /// The purest pixels of each, nearest to it first.
    pub(crate) pure_pixels: Vec<Vec<usize>>,
    pub(crate) method: EndmemberMethod,
    /// The fraction of the pixels that no mixture of the purest pixels reaches.
    pub(crate) outside_fraction: f64,
    pub(crate) has_pure_pixels: bool,
    /// The lowest fraction of an endmember in its purest pixel.
    pub(crate) min_purity: f64,
}

/// Finds `subspace.rank` endmembers. If `is_rank_estimated`, minor ones are dropped.
pub(crate) fn find_endmembers(
    scene: &Scene<'_>,
    subspace: &Subspace,
    is_rank_estimated: bool,
) -> Result<Endmembers> {
    report_progress("finding endmembers", 0, 0);
    let (indices, coordinates) = subspace.sample_pixels(scene);
    let mut pixels = ProjectedPixels::new(&subspace.noise, coordinates, subspace.rank);
    let mut means = average_pure_pixels(subspace, &pixels)?;
    if is_rank_estimated {
        (pixels, means) = drop_minor_endmembers(subspace, pixels, means)?;
    }
    let outside = Outside::measure(&pixels, &means.vertices, subspace.count_signal_directions())?;
    let is_too_small = outside.rejects_pure_pixels(subspace.noise.is_linear(pixels.rank));
    // The facets of a real scene are too blurred and curved to extrapolate from.
    let is_blurred = subspace.noise.has_tail() && subspace.noise.has_large_variability(pixels.rank);
    if is_too_small && is_blurred {
        means = purity::average_by_purity(&pixels, means.vertices, purity::NARROW_EXPONENT)?;
    }
    let PixelMeans { vertices, mut members } = means;
    for (members, vertex) in members.iter_mut().zip(vertices.column_iter()) {
        // Distances are not negative, so their bits are in the same order.
        members.sort_by_cached_key(|&j| {
            pixels.coordinates.column(j).metric_distance(&vertex).to_bits()
        });
        members.iter_mut().for_each(|j| *j = indices[*j]);
    }
    let mut endmembers = Endmembers {
        spectra: subspace.to_spectra(&vertices),
        pure_pixels: members,
        method: EndmemberMethod::PurePixels,
        outside_fraction: outside.fraction,
        has_pure_pixels: !is_too_small || outside.has_few_pixels(pixels.rank),
        min_purity: 1.0,
    };
    if is_too_small && !is_blurred {
        let simplex = volume::fit_simplex(scene, subspace, &pixels, &vertices, &endmembers)?;
        endmembers = simplex.unwrap_or(endmembers);
    }
    if scene.is_non_negative {
        endmembers.spectra.apply(|value| *value = value.max(0.0));
    }
    Ok(endmembers)
}

fn average_pure_pixels(subspace: &Subspace, pixels: &ProjectedPixels) -> Result<PixelMeans> {
    let has_enough_pixels = pixels.len() >= MIN_PIXELS_PER_VARYING_MATERIAL * pixels.rank;
    if pixels.rank > 1 && has_enough_pixels && subspace.noise.has_large_variability(pixels.rank) {
        purity::average_by_purity(pixels, selection::select_vertices(pixels)?, purity::EXPONENT)
    } else {
        rays::average_along_rays(pixels)
    }
}

/// Where materials vary, the eigenvalues also count directions of their variability. So if one of r
/// endmembers dominates few pixels, it must remove over 1/(r + 1) of the misfit of the best r − 1.
fn drop_minor_endmembers(
    subspace: &Subspace,
    mut pixels: ProjectedPixels,
    mut means: PixelMeans,
) -> Result<(ProjectedPixels, PixelMeans)> {
    while pixels.rank > 1
        && subspace.noise.has_large_variability(pixels.rank)
        && selection::compute_min_coverage(&pixels, &means.vertices)?
            < MAX_MINOR_COVERAGE / pixels.rank as f64
    {
        let fewer =
            ProjectedPixels::new(&subspace.noise, pixels.coordinates.clone(), pixels.rank - 1);
        let fewer_means = average_pure_pixels(subspace, &fewer)?;
        let ratio = selection::compute_misfit(&pixels, &means.vertices)?
            / selection::compute_misfit(&fewer, &fewer_means.vertices)?;
        if ratio < pixels.rank as f64 / (pixels.rank + 1) as f64 {
            break;
        }
        (pixels, means) = (fewer, fewer_means);
    }
    Ok((pixels, means))
}
