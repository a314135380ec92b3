//! The position of each facet, from the samples near it.
//!
//! The volume pulls on the middle of a facet, and its samples need not be there, so the smallest
//! simplex is off by a fraction of the noise. A vertex is off by about r times that.
//!
//! A sample's distance inside a facet, in units of the noise, is d = t + n for standard normal n.
//! The density of t ≥ 0 is modeled as a mixture of an atom at zero and half-normal densities, which
//! covers sparse and Dirichlet coefficients alike. The facet's offset is its posterior mean under
//! that model. Its tilt makes the score ψ(d) = p′(d)/p(d) uncorrelated with the position along the
//! facet, after Stein's correction for the noise that they share. A facet whose histogram rejects
//! the model does not move. An iteration costs O(mr²).

use std::f64::consts::SQRT_2;

use nalgebra::{DMatrix, DVector};
use nmf_core::linalg::product;
use nmf_core::parallel::map_independent;
use nmf_core::parallel::monitor::report_progress;

use super::coordinates::Coordinates;
use super::rescale_vertices;

const ITERATION_COUNT: usize = 6;
/// A facet's step changes the coordinates along the others, so each takes this part of its step.
const STEP_SIZE: f64 = 0.7;
/// The scales of the components, from the atom to a flat density.
const SCALES: [f64; 5] = [0.0, 1.0, 3.0, 9.0, 1e3];
/// The upper limits of d, of which the first that fits the model is used.
const WINDOWS: [f64; 4] = [16.0, 8.0, 4.0, 2.0];
/// Functions of d are tabulated with this spacing, from this value. A bin is two points wide.
const GRID_SPACING: f64 = 0.125;
const GRID_START: f64 = -7.0;
const GRID_LENGTH: usize = 240;
/// Offsets up to this many points either way are tried, and the first bin starts that far in.
const MAX_SHIFT: usize = 8;
const EM_ITERATION_COUNT: usize = 50;
/// A window needs this many samples for each unknown of the facet.
const MIN_SAMPLES_PER_UNKNOWN: usize = 10;

type Components = [f64; SCALES.len()];

/// The fitted density of d near a facet.
struct Edge {
    /// Where the density of t starts.
    offset: f64,
    window: f64,
    /// p′/p at each point of the grid.
    scores: Vec<f64>,
}

pub(super) fn refine_facets(coordinates: &Coordinates, inverse: &mut DMatrix<f64>) {
    let rank = inverse.nrows();
    let densities: Vec<Components> = (0..GRID_LENGTH)
        .map(|point| SCALES.map(|scale| compute_density(get_distance(point), scale)))
        .collect();
    for iteration in (0..ITERATION_COUNT).filter(|_| rank > 1) {
        report_progress("refining the facets", iteration, ITERATION_COUNT);
        let coefficients = product(inverse, &coordinates.values);
        let covariance = coordinates.compute_covariance(inverse);
        let steps =
            map_independent(rank, |k| compute_step(&coefficients, &covariance, k, &densities));
        let step = DMatrix::from_fn(rank, rank, |k, l| steps[k].as_ref().map_or(0.0, |row| row[l]));
        let hyperplane = inverse.row_sum_tr();
        *inverse += STEP_SIZE * step * &*inverse;
        rescale_vertices(inverse, &hyperplane);
    }
}

fn get_distance(point: usize) -> f64 {
    GRID_START + GRID_SPACING * point as f64
}

fn compute_normal_cdf(value: f64) -> f64 {
    0.5 * libm::erfc(-value / SQRT_2)
}

/// The skew-normal density of d for half-normal t, up to a factor.
fn compute_density(distance: f64, scale: f64) -> f64 {
    let standardized = distance / scale.hypot(1.0);
    (-0.5 * standardized.powi(2)).exp() * compute_normal_cdf(scale * standardized)
}

fn dot(first: &Components, second: &Components) -> f64 {
    first.iter().zip(second).map(|(a, b)| a * b).sum()
}

/// Central differences of a function on the grid.
fn differentiate(values: &[f64]) -> Vec<f64> {
    let get_value = |point: usize| values[point.min(values.len() - 1)];
    let difference = |point: usize| get_value(point + 1) - get_value(point.saturating_sub(1));
    (0..values.len()).map(|point| difference(point) / (2.0 * GRID_SPACING)).collect()
}

/// The multiples of the other coefficients to add to coefficient `facet`.
fn compute_step(
    coefficients: &DMatrix<f64>,
    covariance: &DMatrix<f64>,
    facet: usize,
    densities: &[Components],
) -> Option<DVector<f64>> {
    let (rank, std) = (coefficients.nrows(), covariance[(facet, facet)].sqrt());
    // Each near sample, with its position on the grid.
    let columns = coefficients.as_slice().chunks_exact(rank);
    let near: Vec<(&[f64], f64)> = columns
        .map(|column| (column, ((column[facet] / std - GRID_START) / GRID_SPACING).max(0.0)))
        .filter(|&(_, position)| position < (GRID_LENGTH - 1) as f64)
        .collect();
    let mut counts = vec![0.0; GRID_LENGTH / 2];
    for (_, position) in &near {
        counts[(*position as usize).saturating_sub(MAX_SHIFT) / 2] += 1.0;
    }
    let edge = WINDOWS.iter().find_map(|&window| {
        let counts = &counts[..((window - get_distance(MAX_SHIFT)) / GRID_SPACING) as usize / 2];
        let has_enough = counts.iter().sum::<f64>() >= (MIN_SAMPLES_PER_UNKNOWN * rank) as f64;
        has_enough.then(|| fit_edge(counts, window, densities))?
    })?;

    let interpolate = |values: &[f64], position: f64| {
        let (point, fraction) = (position as usize, position.fract());
        values[point] + fraction * (values[point + 1] - values[point])
    };
    let sum_over_samples = |values: &[f64]| {
        near.iter().map(|&(_, position)| interpolate(values, position)).sum::<f64>()
    };
    let taper: Vec<f64> = (0..GRID_LENGTH)
        .map(|point| compute_normal_cdf(3.5 - 5.0 * get_distance(point) / edge.window))
        .collect();
    let apply_taper = |shift: f64| -> Vec<f64> {
        taper.iter().zip(&edge.scores).map(|(taper, score)| taper * (score - shift)).collect()
    };
    // The score sums to zero over the samples, and so says nothing about the offset.
    let total_weight = sum_over_samples(&taper);
    let scores = apply_taper(sum_over_samples(&apply_taper(0.0)) / total_weight);

    let mut gradient =
        covariance.column(facet) * (-sum_over_samples(&differentiate(&scores)) / std);
    let (mut moments, mut information) = (DMatrix::zeros(rank, rank), 0.0);
    let (mut center, mut sample) = (DVector::zeros(rank), DVector::zeros(rank));
    for &(column, position) in &near {
        let (score, weight) = (interpolate(&scores, position), interpolate(&taper, position));
        sample.copy_from_slice(column);
        gradient.axpy(score, &sample, 1.0);
        center.axpy(weight / total_weight, &sample, 1.0);
        moments.syger(weight / total_weight, &sample, &sample, 1.0);
        information += score * score;
    }
    let factor = moments.remove_row(facet).remove_column(facet).cholesky()?;
    let center = center.remove_row(facet);
    let tilt = factor.solve(&gradient.remove_row(facet)) / f64::max(information, 1.0);
    let translation = factor.solve(&center);
    let shift = (edge.offset + center.dot(&tilt)) / center.dot(&translation);
    Some(((tilt - translation * shift) * std).insert_row(facet, 0.0))
}

/// Fits the model to a histogram, unless a G-test rejects it by three standard deviations.
fn fit_edge(counts: &[f64], window: f64, densities: &[Components]) -> Option<Edge> {
    // With `shift` = `MAX_SHIFT` the offset is zero, and a larger `shift` moves the edge outward.
    let fits: Vec<_> = (0..=2 * MAX_SHIFT)
        .map(|shift| {
            let bins = densities[shift + 1..].iter().step_by(2).take(counts.len());
            fit_weights(counts, bins.copied().collect())
        })
        .collect();
    let max_likelihood = fits.iter().map(|fit| fit.0).fold(f64::NEG_INFINITY, f64::max);
    let (total, nonzero) =
        (counts.iter().sum::<f64>(), counts.iter().filter(|&&count| count > 0.0));
    let saturated: f64 = nonzero.clone().map(|count| count * (count / total).ln()).sum();
    let degrees_of_freedom = nonzero.count() as f64;
    let limit = degrees_of_freedom + 3.0 * (2.0 * degrees_of_freedom).sqrt();
    if 2.0 * (saturated - max_likelihood) > limit {
        return None;
    }
    let posterior = || fits.iter().map(|fit| (fit.0 - max_likelihood).exp());
    let mean_shift =
        posterior().zip(0..).map(|(weight, shift)| weight * f64::from(shift)).sum::<f64>()
            / posterior().sum::<f64>();
    let offset = (MAX_SHIFT as f64 - mean_shift) * GRID_SPACING;
    let weights = &fits[mean_shift.round() as usize].1;
    let compute_log_density = |point: usize| {
        let components = SCALES.map(|scale| compute_density(get_distance(point) - offset, scale));
        dot(weights, &components).max(f64::MIN_POSITIVE).ln()
    };
    let scores = differentiate(&(0..GRID_LENGTH).map(compute_log_density).collect::<Vec<_>>());
    Some(Edge { offset, window, scores })
}

/// The log-likelihood of a histogram, and the weights of the components' `densities` in its bins
/// that maximize it, by EM.
fn fit_weights(counts: &[f64], densities: Vec<Components>) -> (f64, Components) {
    let total: f64 = counts.iter().sum();
    let masses: Components = std::array::from_fn(|c| densities.iter().map(|bin| bin[c]).sum());
    let bins = || counts.iter().zip(&densities).filter(|&(&count, _)| count > 0.0);
    let mut weights = masses.map(|mass| (mass * SCALES.len() as f64).recip());
    for _ in 0..EM_ITERATION_COUNT {
        let mut sums = [0.0; SCALES.len()];
        for (count, bin) in bins() {
            let ratio = count / dot(&weights, bin).max(1e-200);
            sums.iter_mut().zip(bin).for_each(|(sum, density)| *sum += ratio * density);
        }
        weights = std::array::from_fn(|c| weights[c] * sums[c] / (total * masses[c]));
    }
    (bins().map(|(count, bin)| count * dot(&weights, bin).max(1e-200).ln()).sum(), weights)
}
