//! k-means: minimize Σⱼ ‖xⱼ − c(label j)‖² over the labels and the centers c.
//!
//! Lloyd's iteration from greedy k-means++ initializations (Arthur and Vassilvitskii 2007), keeping the best
//! restart. An iteration costs one product, of clusters × features × samples.

use nalgebra::DMatrix;
use rand::RngExt;
use rand::distr::weighted::WeightedIndex;
use rayon::prelude::*;

use super::encode_labels;
use super::points::{Points, compute_squared_distances, count_labels};
use crate::error::{Error, Result};
use crate::kernels::Real;
use crate::random::{SeededRng, create_rng};

const DEFAULT_RESTARTS: usize = 10;
/// Lloyd's iteration stops when the objective decreases by less than this fraction.
const TOLERANCE: f64 = 1e-6;
const MAX_ITERATIONS: usize = 300;

/// Settings for k-means clustering.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KMeans {
    clusters: usize,
    restarts: usize,
    seed: u64,
}

struct Assignment {
    labels: Vec<usize>,
    /// The squared distance from each point to its center.
    costs: Vec<f64>,
}

impl Assignment {
    fn sum_costs(&self) -> f64 {
        self.costs.iter().sum()
    }
}

impl KMeans {
    /// Ten restarts, from seed 0.
    pub fn new(clusters: usize) -> Self {
        Self { clusters, restarts: DEFAULT_RESTARTS, seed: 0 }
    }

    /// The number of initializations.
    #[must_use]
    pub fn restarts(self, restarts: usize) -> Self {
        Self { restarts, ..self }
    }

    /// The seed of the initializations.
    #[must_use]
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// The cluster of each column. Equal samples share a cluster, so there are fewer clusters than
    /// requested if there are fewer distinct samples.
    pub fn run<T: Real>(&self, samples: &DMatrix<T>) -> Result<Vec<usize>> {
        self.run_restarts(&Points::new(samples, self.clusters)?)
    }

    fn run_restarts(&self, points: &Points) -> Result<Vec<usize>> {
        let runs = (0..self.restarts).into_par_iter().map(|restart| {
            let centers =
                self.initialize_centers(points, &mut create_rng(self.seed, restart as u64));
            let assignment = run_lloyd(points, centers);
            (assignment.sum_costs(), restart, assignment.labels)
        });
        let best = runs.min_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
        let (.., labels) = best.ok_or_else(|| Error::parameter("restarts", 0, "at least 1"))?;
        Ok(encode_labels(labels))
    }

    /// Greedy k-means++: each new center is the best of 2 + ln k points, drawn in proportion to
    /// their current cost.
    fn initialize_centers(&self, points: &Points, rng: &mut SeededRng) -> DMatrix<f64> {
        let candidate_count = 2 + (self.clusters as f64).ln() as usize;
        let mut center_indices = vec![rng.random_range(0..points.count)];
        let mut costs = assign_points(points, &points.select(&center_indices)).costs;
        while center_indices.len() < self.clusters {
            let Ok(distribution) = WeightedIndex::new(&costs) else {
                break;
            };
            let candidates: Vec<usize> =
                (0..candidate_count).map(|_| rng.sample(&distribution)).collect();
            let centers = points.select(&candidates);
            let mut candidate_costs = vec![Vec::with_capacity(points.count); candidate_count];
            for block in &points.blocks {
                let distances = compute_squared_distances(block, &centers);
                for (new_costs, column) in candidate_costs.iter_mut().zip(distances.column_iter()) {
                    let current = &costs[new_costs.len()..];
                    new_costs.extend(column.iter().zip(current).map(|(new, old)| new.min(*old)));
                }
            }
            let (best, _) =
                find_argmin(candidate_costs.iter().map(|new_costs| new_costs.iter().sum()));
            center_indices.push(candidates[best]);
            costs = candidate_costs.swap_remove(best);
        }
        points.select(&center_indices)
    }
}

fn run_lloyd(points: &Points, centers: DMatrix<f64>) -> Assignment {
    let mut assignment = assign_points(points, &centers);
    for _ in 0..MAX_ITERATIONS {
        let previous = assignment.sum_costs();
        assignment = assign_points(points, &update_centers(points, assignment, centers.ncols()));
        if assignment.sum_costs() >= (1.0 - TOLERANCE) * previous {
            break;
        }
    }
    assignment
}

fn assign_points(points: &Points, centers: &DMatrix<f64>) -> Assignment {
    let (mut labels, mut costs) = (Vec::new(), Vec::new());
    for block in &points.blocks {
        for distances in
            compute_squared_distances(centers, block).as_slice().chunks(centers.ncols())
        {
            let (label, cost) = find_argmin(distances.iter().copied());
            labels.push(label);
            costs.push(cost);
        }
    }
    Assignment { labels, costs }
}

/// The mean of each cluster. An empty cluster moves to the point of highest cost.
fn update_centers(points: &Points, mut assignment: Assignment, clusters: usize) -> DMatrix<f64> {
    let mut centers = points.compute_means(&assignment.labels, clusters);
    let sizes = count_labels(&assignment.labels, clusters);
    for empty in (0..clusters).filter(|&cluster| sizes[cluster] == 0) {
        let (farthest, _) = find_argmin(assignment.costs.iter().map(|cost| -cost));
        centers.set_column(empty, &points.get(farthest));
        assignment.costs[farthest] = 0.0;
    }
    centers
}

/// The index and value of the first minimum.
fn find_argmin(values: impl Iterator<Item = f64>) -> (usize, f64) {
    values.enumerate().fold(
        (0, f64::INFINITY),
        |best, next| {
            if next.1 < best.1 { next } else { best }
        },
    )
}
