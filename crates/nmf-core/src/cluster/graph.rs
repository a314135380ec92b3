//! The nearest-neighbor graph, and the leading eigenvectors of its normalized adjacency.
//!
//! The search is exact and goes block by block: it takes O(samples²) time and
//! O(samples × neighbors) memory. The eigenvectors come from Chebyshev-filtered subspace iteration (Zhou,
//! Saad, Tiago and Chelikowsky 2006). Unlike Lanczos, it handles repeated eigenvalues, which
//! well-separated clusters always give.

use nalgebra::DMatrix;
use rand::RngExt;
use rayon::prelude::*;

use super::points::{BLOCK_SIZE, Points, compute_squared_distances};
use crate::error::Result;
use crate::linalg;
use crate::random::SeededRng;

/// The filter then amplifies by at most 1e9, so that weak directions survive in `f64`.
const FILTER_DEGREE: usize = 12;
/// The residual of a unit eigenvector, for a matrix of norm 1.
const TOLERANCE: f64 = 1e-6;
/// Only nearly equal eigenvalues need more, and any combination of their vectors is as useful.
const MAX_ITERATIONS: usize = 200;
/// The subspace has 2·`eigenvector_count` vectors and this many more. They widen the spectral gap
/// that sets the convergence rate.
const OVERSAMPLING: usize = 8;

/// The adjacency lists of A = K + Kᵀ, where Kᵢⱼ = 1 if j is among the nearest neighbors of i.
pub(super) struct Graph {
    adjacency: Vec<Vec<usize>>,
}

impl Graph {
    pub(super) fn from_nearest_neighbors(points: &Points, neighbor_count: usize) -> Self {
        let blocks = 0..points.blocks.len();
        let nearest: Vec<_> = blocks
            .into_par_iter()
            .flat_map_iter(|block| find_neighbors(points, block, neighbor_count))
            .collect();
        let mut adjacency = vec![Vec::new(); points.count];
        for (point, nearest) in nearest.into_iter().enumerate() {
            for (_, neighbor) in nearest {
                adjacency[point].push(neighbor);
                adjacency[neighbor].push(point);
            }
        }
        Self { adjacency }
    }

    /// The connected component of each point, and the number of components.
    pub(super) fn find_components(&self) -> (Vec<usize>, usize) {
        const UNVISITED: usize = usize::MAX;
        let (mut labels, mut count) = (vec![UNVISITED; self.adjacency.len()], 0);
        for root in 0..labels.len() {
            if labels[root] != UNVISITED {
                continue;
            }
            let mut stack = vec![root];
            while let Some(point) = stack.pop() {
                if labels[point] == UNVISITED {
                    labels[point] = count;
                    stack.extend(&self.adjacency[point]);
                }
            }
            count += 1;
        }
        (labels, count)
    }

    /// The leading eigenvectors of S = D^-½ A D^-½, as columns.
    pub(super) fn compute_eigenvectors(
        &self,
        eigenvector_count: usize,
        rng: &mut SeededRng,
    ) -> Result<DMatrix<f64>> {
        let count = self.adjacency.len();
        // The filter finds only positive eigenvalues, and a small graph may have too few of them.
        let basis_size = 2 * eigenvector_count + OVERSAMPLING;
        let basis_size = if 2 * basis_size > count { count } else { basis_size };
        let mut vectors = DMatrix::from_fn(count, basis_size, |_, _| rng.random_range(-1.0..1.0));
        let mut leading = DMatrix::zeros(count, eigenvector_count);
        for _ in 0..MAX_ITERATIONS {
            let basis = linalg::qr(&vectors)?.q;
            let ritz = linalg::symmetric_eigen(&linalg::transpose_product(
                &basis,
                &self.mul_adjacency(&basis),
            ))?;
            vectors = linalg::product(&basis, &ritz.vectors);
            leading = vectors.columns(0, eigenvector_count).into_owned();
            let products = self.mul_adjacency(&leading);
            let compute_residual =
                |j| (products.column(j) - leading.column(j) * ritz.values[j]).norm();
            if (0..eigenvector_count).all(|j| compute_residual(j) <= TOLERANCE) {
                break;
            }
            vectors = self.apply_chebyshev_filter(vectors, ritz.values[basis_size - 1].max(0.0));
        }
        Ok(leading)
    }

    /// S·`vectors`.
    fn mul_adjacency(&self, vectors: &DMatrix<f64>) -> DMatrix<f64> {
        let scales: Vec<f64> =
            self.adjacency.iter().map(|l| (l.len() as f64).sqrt().recip()).collect();
        let mut products = vectors.clone();
        products.as_mut_slice().par_chunks_mut(scales.len()).for_each(|column| {
            let scaled: Vec<f64> = column.iter().zip(&scales).map(|(x, scale)| x * scale).collect();
            for ((product, adjacency), scale) in column.iter_mut().zip(&self.adjacency).zip(&scales)
            {
                *product = scale * adjacency.iter().map(|&other| scaled[other]).sum::<f64>();
            }
        });
        products
    }

    /// Applies the Chebyshev polynomial of S that is small on [−1, `cutoff`] and grows fastest above.
    fn apply_chebyshev_filter(&self, vectors: DMatrix<f64>, cutoff: f64) -> DMatrix<f64> {
        let (center, radius) = ((cutoff - 1.0) / 2.0, (cutoff + 1.0) / 2.0);
        let mul_shifted = |x: &DMatrix<f64>| (self.mul_adjacency(x) - x * center) / radius;
        let (mut current, mut previous) = (mul_shifted(&vectors), vectors);
        for _ in 1..FILTER_DEGREE {
            (current, previous) = (mul_shifted(&current) * 2.0 - previous, current);
        }
        current
    }
}

/// For each point of one block, its nearest other points as (squared distance, index).
fn find_neighbors(points: &Points, block: usize, neighbor_count: usize) -> Vec<Vec<(f64, usize)>> {
    let queries = &points.blocks[block];
    let mut nearest = vec![vec![(f64::INFINITY, 0); neighbor_count]; queries.ncols()];
    for (others, first) in points.blocks.iter().zip((0..).step_by(BLOCK_SIZE)) {
        let distances = compute_squared_distances(others, queries);
        let columns = distances.as_slice().chunks(others.ncols());
        for ((best, column), query) in nearest.iter_mut().zip(columns).zip(block * BLOCK_SIZE..) {
            for (&distance, other) in column.iter().zip(first..) {
                if distance < best[neighbor_count - 1].0 && other != query {
                    best.pop();
                    best.insert(best.partition_point(|pair| pair.0 <= distance), (distance, other));
                }
            }
        }
    }
    nearest
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random::create_rng;

    fn generate_uniform_points(count: usize) -> DMatrix<f64> {
        let mut rng = create_rng(1, 0);
        DMatrix::from_fn(3, count, |_, _| rng.random())
    }

    #[test]
    fn neighbors_match_brute_force_across_blocks() {
        let samples = generate_uniform_points(BLOCK_SIZE + 9);
        let results = find_neighbors(&Points::new(&samples, 1).unwrap(), 1, 4);
        for (actual, query) in results.iter().zip(BLOCK_SIZE..) {
            let compute_distance =
                |other: usize| (samples.column(other) - samples.column(query)).norm();
            let mut all: Vec<usize> = (0..samples.ncols()).collect();
            all.sort_by(|&a, &b| compute_distance(a).total_cmp(&compute_distance(b)));
            assert_eq!(actual.iter().map(|pair| pair.1).collect::<Vec<_>>(), all[1..5]);
        }
    }

    #[test]
    fn eigenvectors_match_a_dense_solver() {
        let graph = Graph::from_nearest_neighbors(
            &Points::new(&generate_uniform_points(150), 1).unwrap(),
            5,
        );
        let dense =
            linalg::symmetric_eigen(&graph.mul_adjacency(&DMatrix::identity(150, 150))).unwrap();
        let actual = graph.compute_eigenvectors(7, &mut create_rng(0, 0)).unwrap();
        let overlap = dense.vectors.columns(0, 7).tr_mul(&actual).norm_squared();
        assert!((overlap - 7.0).abs() < 1e-6, "{overlap}");
    }
}
