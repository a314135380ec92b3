//! Spectral clustering (Ng, Jordan and Weiss 2001) on a nearest-neighbor graph.
//!
//! It relaxes the normalized cut: each sample becomes its unit-norm row of the graph's leading
//! eigenvectors, and k-means clusters those rows. Memory grows with samples × (clusters +
//! neighbors). Departure: a graph with at least as many connected components as clusters has no
//! unique best cut, so the components are merged by k-means on their means.

use nalgebra::DMatrix;

use super::KMeans;
use super::graph::Graph;
use super::points::{Points, center_columns, normalize_max_abs};
use crate::error::{Error, Result};
use crate::kernels::Real;
use crate::linalg::{self, normalize_columns};
use crate::random::create_rng;

/// Enough to connect a cluster, and fewer than the nine other images of one ORL subject.
const DEFAULT_NEIGHBORS: usize = 6;

/// Settings for spectral clustering, which separates non-convex clusters, unlike k-means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Spectral {
    clusters: usize,
    neighbors: Option<usize>,
    seed: u64,
}

impl Spectral {
    /// Seed 0 and six neighbors, or fewer if a cluster of average size has fewer.
    pub fn new(clusters: usize) -> Self {
        Self { clusters, neighbors: None, seed: 0 }
    }

    /// The number of nearest neighbors that each sample is connected to.
    #[must_use]
    pub fn neighbors(self, neighbors: usize) -> Self {
        Self { neighbors: Some(neighbors), ..self }
    }

    /// The seed of the eigensolver and of k-means.
    #[must_use]
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// The cluster of each column. For a factorization, pass the result of
    /// [`compute_coordinates`].
    pub fn run<T: Real>(&self, samples: &DMatrix<T>) -> Result<Vec<usize>> {
        let points = Points::new(samples, self.clusters)?;
        if self.clusters == 1 {
            return Ok(vec![0; points.count]);
        }
        let graph =
            Graph::from_nearest_neighbors(&points, self.resolve_neighbor_count(points.count)?);
        let (components, count) = graph.find_components();
        let embedding = if count >= self.clusters {
            points.compute_means(&components, count).select_columns(&components)
        } else {
            normalize_columns(
                graph
                    .compute_eigenvectors(self.clusters, &mut create_rng(self.seed, 0))?
                    .transpose(),
            )
        };
        KMeans::new(self.clusters).seed(self.seed).run(&embedding)
    }

    fn resolve_neighbor_count(&self, samples: usize) -> Result<usize> {
        match self.neighbors {
            None => Ok((samples / self.clusters - 1).clamp(1, DEFAULT_NEIGHBORS)),
            Some(neighbors) if (1..samples).contains(&neighbors) => Ok(neighbors),
            Some(neighbors) => {
                Err(Error::parameter("neighbors", neighbors, format!("from 1 to {}", samples - 1)))
            }
        }
    }
}

/// Coordinates in which to cluster the columns of W·H, at most rank × samples.
///
/// They are the principal components of W·H, each divided by the root of its singular value so
/// that the strongest few (lighting, in faces) do not dominate; each sample then has unit norm.
/// Unlike H, they do not depend on how the product is split into factors.
pub fn compute_coordinates<T: Real>(w: &DMatrix<T>, h: &DMatrix<T>) -> Result<DMatrix<f64>> {
    Error::check_length("rows of H", w.ncols(), h.nrows())?;
    let triangle = linalg::qr(&normalize_max_abs(w)?)?.r;
    let svd = linalg::svd(&linalg::product(&triangle, &center_columns(normalize_max_abs(h)?)))?;
    let mut scores = svd.v.transpose();
    for (mut row, value) in scores.row_iter_mut().zip(&svd.values) {
        row *= value.sqrt();
    }
    Ok(normalize_columns(scores))
}
