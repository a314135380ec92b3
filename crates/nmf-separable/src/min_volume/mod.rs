//! Minimum-volume NMF: among the factorizations X ≈ WH with H ≥ 0, the one whose vertices W span
//! the smallest simplex (Craig 1994; Leplat, Ang and Gillis 2019). It is unique if the columns of H
//! are sufficiently scattered, which needs samples on the facets and none at the vertices.
//!
//! | Stage | Module |
//! |---|---|
//! | Reduce the samples to r coordinates, and estimate their noise | `coordinates` |
//! | Minimize the volume, with a penalty on what lies outside | `enclosure` |
//! | Move each facet to the edge of the samples' density | `facets` |
//!
//! The papers fix the weight of the volume and alternate between W and H. Here the unknown is the
//! inverse of the vertices, as in SISAL (Bioucas-Dias 2009), and the weights follow from the noise.

mod coordinates;
mod enclosure;
mod facets;

use coordinates::Coordinates;
use nalgebra::{DMatrix, DVector};
use nmf_core::backend::check_memory;
use nmf_core::linalg::product;
use nmf_core::parallel::run_in_thread_pool;
use nmf_core::{Data, Error, Real, Result};

use crate::memory::Shape;
use crate::points::Points;
use crate::{AnchorSearch, Method};

/// A step of the solver costs r⁶/3, which is a tenth of a second at this rank.
pub(crate) const MAX_RANK: usize = 32;
/// A sample is pure if it is within the noise of a mixture with this fraction of other vertices.
const MAX_IMPURITY: f64 = 0.05;
/// A darker sample is within the noise of any vertex's ray, and so is no evidence of purity.
const MIN_BRIGHTNESS: f64 = 0.5;

/// The result of [`min_volume`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Simplex<T: Real> {
    /// Features × rank, in the data's units, the most abundant first. They are non-negative if the
    /// data are, up to noise.
    pub vertices: DMatrix<T>,
    /// For each vertex, the column of the data that is nearest to it. None is repeated.
    pub nearest_samples: Vec<usize>,
    /// The fraction of each vertex in its nearest sample.
    pub purities: Vec<f64>,
    /// Whether every vertex has a sample that is at least 95% pure, within the noise.
    pub has_pure_samples: bool,
}

/// The `rank` vertices of the smallest simplex around the columns of `data`, up to their noise.
///
/// The samples may differ in brightness, and the noise is taken to be white. It fails on NaN and
/// infinity, when fewer samples than `rank` are independent, on a `rank` above 32, and when memory
/// is insufficient.
///
/// ```
/// use nmf_separable::{min_volume, nalgebra::DMatrix};
///
/// // Six samples on the edges of a triangle, none more than 80% pure.
/// let weights = [8., 2., 0., 2., 8., 0., 0., 8., 2., 0., 2., 8., 2., 0., 8., 8., 0., 2.];
/// let simplex = min_volume(DMatrix::from_column_slice(3, 6, &weights), 3)?;
/// assert!(simplex.vertices.column_iter().all(|vertex| (vertex.max() - 10f64).abs() < 1e-6));
/// assert!(!simplex.has_pure_samples);
/// # Ok::<(), nmf_separable::Error>(())
/// ```
pub fn min_volume<'a, T: Real>(data: impl Into<Data<'a, T>>, rank: usize) -> Result<Simplex<T>> {
    let Simplex { vertices, nearest_samples, purities, has_pure_samples } =
        run_type_erased(&data.into().cast(), rank, T::EPSILON.to_f64())?;
    let vertices = vertices.map(T::from_f64_lossy);
    Ok(Simplex { vertices, nearest_samples, purities, has_pure_samples })
}

/// Not generic, so that the method is compiled once, in this crate.
fn run_type_erased(data: &Data<'_, f64>, rank: usize, precision: f64) -> Result<Simplex<f64>> {
    if rank == 0 {
        return Err(Error::ZeroRank);
    }
    let search = AnchorSearch::new(rank).method(Method::MinVolume);
    check_memory(Shape::from_data(data).estimate_anchors_memory(&search) as u128)?;
    run_in_thread_pool(data.estimate_cost(rank.min(data.samples())), || {
        fit_simplex(Points::new(data, precision)?, rank, 0)
    })
}

pub(crate) fn fit_simplex<T: Real>(
    points: Points<'_, T>,
    rank: usize,
    seed: u64,
) -> Result<Simplex<f64>> {
    let coordinates = Coordinates::new(&points, rank)?;
    let requirement = format!("at most {MAX_RANK} for minimum volume");
    Error::check_parameter(rank <= MAX_RANK, "rank", rank, requirement)?;
    let (mut inverse, is_non_negative) = enclosure::minimize_volume(&coordinates, seed)?;
    facets::refine_facets(&coordinates, &mut inverse);
    rescale_vertices(&mut inverse, &coordinates.fit_brightness().0);
    // The most abundant vertex comes first, whichever start found the simplex.
    let (means, mut order) = (&inverse * coordinates.values.column_mean(), Vec::from_iter(0..rank));
    order.sort_by(|&a, &b| means[b].total_cmp(&means[a]));
    let inverse = inverse.select_rows(&order);
    let vertices = invert(&inverse).ok_or(Error::NoConvergence("the minimum-volume simplex"))?;
    let mut simplex = find_nearest_samples(&coordinates, &inverse, &vertices);
    let min_value = if is_non_negative { 0.0 } else { f64::NEG_INFINITY };
    for (mut vertex, &sample) in simplex.vertices.column_iter_mut().zip(&simplex.nearest_samples) {
        vertex.apply(|value| *value = value.max(min_value) / points.get_sample_scale(sample));
    }
    Ok(simplex)
}

fn invert(matrix: &DMatrix<f64>) -> Option<DMatrix<f64>> {
    matrix.clone().lu().try_inverse()
}

/// Scales the vertices, whose `inverse` is given, so that the linear `form` is one on each. They
/// stay as they are unless it is clearly positive on all.
fn rescale_vertices(inverse: &mut DMatrix<f64>, form: &DVector<f64>) {
    let values = invert(inverse).map(|vertices| vertices.tr_mul(form));
    if let Some(values) = values.filter(|values| values.min() > 1e-3 * values.max()) {
        *inverse = DMatrix::from_diagonal(&values) * &*inverse;
    }
}

/// The simplex of `vertices`, with each one's nearest sample by the distance from its ray.
fn find_nearest_samples(
    coordinates: &Coordinates,
    inverse: &DMatrix<f64>,
    vertices: &DMatrix<f64>,
) -> Simplex<f64> {
    let (rank, coefficients) = (vertices.ncols(), product(inverse, &coordinates.values));
    let (sums, whitening) = (coefficients.row_sum(), coordinates.compute_whitening());
    // A pure sample's squared distance is χ² with n = r − 1. Its mean plus three standard
    // deviations is exceeded in about 1% of the draws.
    let n = (rank - 1) as f64;
    let max_noise = (n + 3.0 * (2.0 * n).sqrt()).sqrt();
    let (mut nearest, mut purities, mut has_pure_samples) = (Vec::new(), Vec::new(), true);
    for (k, vertex) in vertices.column_iter().enumerate() {
        let ray = vertex.component_mul(&whitening).normalize();
        let compute_distance = |point: &[f64]| {
            let whitened = || point.iter().zip(whitening.as_slice()).map(|(x, weight)| x * weight);
            let along: f64 = whitened().zip(ray.as_slice()).map(|(x, y)| x * y).sum();
            let squares = whitened().zip(ray.as_slice()).map(|(x, y)| (x - along * y).powi(2));
            squares.sum::<f64>().sqrt()
        };
        let distances = coordinates.values.as_slice().chunks(rank).map(compute_distance);
        let (sample, distance) = distances
            .enumerate()
            .filter(|(j, _)| !nearest.contains(j))
            .min_by(|&(i, first), &(j, second)| {
                let is_dark = |index: usize| sums[index] < MIN_BRIGHTNESS;
                let relative = |index: usize, distance: f64| distance / sums[index].max(0.0);
                is_dark(i).cmp(&is_dark(j)).then(relative(i, first).total_cmp(&relative(j, second)))
            })
            .expect("the samples are at least as many as the rank");
        let others: DVector<f64> = (vertices.column_sum() - vertex) / n.max(1.0);
        let tolerance = MAX_IMPURITY * sums[sample] * compute_distance(others.as_slice());
        has_pure_samples &= distance <= max_noise + tolerance || rank == 1;
        let positive = coefficients.column(sample).map(|value| value.max(0.0));
        purities.push(positive[k] / positive.sum().max(f64::MIN_POSITIVE));
        nearest.push(sample);
    }
    Simplex {
        vertices: product(&coordinates.basis, vertices),
        nearest_samples: nearest.iter().map(|&j| coordinates.samples[j]).collect(),
        purities,
        has_pure_samples,
    }
}
