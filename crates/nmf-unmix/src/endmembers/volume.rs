//! Endmembers by minimum volume, on a sample of the pixels whose noise is white.
//!
//! A factorization is unique if either factor is sufficiently scattered. In an image that is the
//! abundances. In a reaction followed by Raman spectroscopy it is the spectra, each of which has
//! bands of its own, and the simplex is then fitted around the bands.

use nalgebra::DMatrix;
use nmf_core::linalg::transpose_product;
use nmf_core::{Data, Error, Mixture, Result, nnls};
use nmf_separable::{Simplex, min_volume};

use super::pixels::ProjectedPixels;
use super::selection::compute_residuals;
use super::{EndmemberMethod, Endmembers};
use crate::scene::Scene;
use crate::subspace::Subspace;

/// A step of the solver costs r⁶/3, which is a few milliseconds at this rank.
const MAX_VOLUME_RANK: usize = 20;
/// The sample has about this many entries, within these limits on its pixels.
const SAMPLE_ENTRY_COUNT: usize = 3 << 20;
const SAMPLE_COUNT_RANGE: (usize, usize) = (2048, 32_768);
/// With fewer pixels for each facet, the smallest simplex is too small.
const MIN_PIXELS_PER_FACET: usize = 10;
/// Where directions of the simplex are lost in the noise, its facets are nearly parallel and its
/// vertices uncertain. On USGS mixtures at 15 and 20 dB it beat the purest pixels within these
/// limits, the second of which is for each endmember.
const MAX_LOST_DIRECTIONS: usize = 2;
const PIXELS_PER_LOST_DIRECTION: usize = 200;
/// The most extreme of a million pixels is this many standard deviations outside.
const MAX_DEPTH: f64 = 5.0;
/// A vertex may also fall short of a pure pixel by this fraction of its distance from the center.
const MAX_OVERSHOOT: f64 = 0.05;
/// A spectrum reaches zero if its lowest value is under this fraction of its highest.
const MAX_BASELINE: f64 = 0.005;
/// A band is a material's own if that has this fraction of it. Noise in weak bands widens the cone.
const MIN_BAND_PURITY: f64 = 0.8;
/// A pixel with this fraction of a material is pure, as in [`Simplex::has_pure_samples`].
const MIN_PURITY: f64 = 0.95;

fn choose_sample_count(bands: usize) -> usize {
    (SAMPLE_ENTRY_COUNT / bands.max(1)).clamp(SAMPLE_COUNT_RANGE.0, SAMPLE_COUNT_RANGE.1)
}

/// The smallest simplex around the pixels, to replace `averaged`, whose coordinates are `means`.
/// There is none if it cannot be found, or if it leaves one of those out, as it does a rare material.
pub(super) fn fit_simplex(
    scene: &Scene<'_>,
    subspace: &Subspace,
    pixels: &ProjectedPixels,
    means: &DMatrix<f64>,
    averaged: &Endmembers,
) -> Result<Option<Endmembers>> {
    let (rank, bands) = (pixels.rank, scene.bands.len());
    let signal_dimension = subspace.count_signal_directions();
    let max_lost_count =
        (pixels.len() / (PIXELS_PER_LOST_DIRECTION * rank)).min(MAX_LOST_DIRECTIONS);
    let is_feasible = rank < bands
        && pixels.len() >= MIN_PIXELS_PER_FACET * rank
        && rank <= signal_dimension + max_lost_count;
    if !is_feasible || !(2..=MAX_VOLUME_RANK).contains(&rank) {
        return Ok(None);
    }
    // The purest pixels are included, since the verdict on them must not depend on the sampling.
    let mut indices = scene.sample_usable(choose_sample_count(bands));
    indices.extend(averaged.pure_pixels.iter().map(|members| members[0]));
    indices.sort_unstable();
    indices.dedup();
    let whitening = subspace.noise.compute_residual_whitening(rank);
    let sample = Data::from(scene.copy_pixels(&indices, &whitening));
    let Some(mut simplex) = try_min_volume(&sample, rank)? else { return Ok(None) };
    if !simplex.has_pure_samples {
        apply_pure_bands(&sample, &mut simplex)?;
    }

    let spectra = simplex.vertices.map_with_location(|band, _, value| value / whitening[band]);
    let whitened = spectra.map_with_location(|band, _, x| x * subspace.noise.whitening[band]);
    let [means, vertices] = [means, &transpose_product(&subspace.basis, &whitened)]
        .map(|coordinates| coordinates.rows(0, pixels.span.min(signal_dimension)).into_owned());
    let residuals = compute_residuals(&means, &vertices)?;
    let is_enclosed = |k: usize| {
        let std = pixels.compute_variance(means.column(k).norm()).max(1.0).sqrt();
        let distance = (means.column(k).normalize() - means.column_mean().normalize()).norm();
        let tolerance = MAX_OVERSHOOT * distance * means.column(k).norm();
        residuals.column(k).norm() <= MAX_DEPTH * std + tolerance
    };
    Ok((0..rank).all(is_enclosed).then(|| Endmembers {
        spectra,
        pure_pixels: simplex.nearest_samples.iter().map(|&j| vec![indices[j]]).collect(),
        method: EndmemberMethod::MinVolume,
        outside_fraction: averaged.outside_fraction,
        has_pure_pixels: simplex.has_pure_samples,
        min_purity: simplex.purities.into_iter().fold(1.0, f64::min),
    }))
}

fn try_min_volume(data: &Data<'_, f64>, rank: usize) -> Result<Option<Simplex<f64>>> {
    match min_volume(data, rank) {
        Err(Error::TooFewIndependent { .. } | Error::NoConvergence(_)) => Ok(None),
        result => result.map(Some),
    }
}

/// Replaces `simplex` by the solution for the bands, if each material has a pure band in that.
/// Spectra with a baseline can also seem to have such bands, so every vertex must reach zero.
fn apply_pure_bands(sample: &Data<'_, f64>, simplex: &mut Simplex<f64>) -> Result<()> {
    let (rank, bands) = (simplex.vertices.ncols(), sample.transposed());
    let mut vertices = simplex.vertices.column_iter();
    if !vertices.all(|vertex| (0.0..=MAX_BASELINE * vertex.max()).contains(&vertex.min())) {
        return Ok(());
    }
    let has_pure_bands =
        |solution: &Simplex<f64>| solution.purities.iter().all(|&purity| purity >= MIN_BAND_PURITY);
    let solution = try_min_volume(&bands, rank)?.filter(has_pure_bands);
    let Some(Simplex { vertices: mut profiles, .. }) = solution else { return Ok(()) };
    // The profiles are scaled so that they sum most nearly to one, if positive scales do that.
    let scales = nnls(DMatrix::repeat(profiles.nrows(), 1, 1.0), &profiles, Mixture::NonNegative)?;
    for (k, mut profile) in profiles.column_iter_mut().enumerate() {
        profile *= if scales.min() > 0.0 { scales[k] } else { profile.max().recip() };
    }
    let sums = profiles.column_sum();
    let min_sum = 0.5 * sums.mean();
    let fractions = profiles.map_with_location(|j, _, value| value / sums[j].max(min_sum));
    simplex.vertices = nnls(&bands, &profiles, Mixture::NonNegative)?.transpose();
    (simplex.nearest_samples, simplex.purities) =
        fractions.column_iter().map(|column| column.argmax()).unzip();
    simplex.has_pure_samples = simplex.purities.iter().all(|&purity| purity >= MIN_PURITY);
    Ok(())
}
