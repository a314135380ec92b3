//! Clusters the components of the replicates, by cosine.
//!
//! This is spherical k-means under the constraint that a cluster takes one component from each
//! replicate (Alexandrov et al. 2013). The mean cosine to a cluster's members is the inner product
//! with their mean, so a round and the silhouettes each cost replicates·rank²·features.

use nalgebra::DMatrix;
use nmf_core::linalg::normalize_columns;
use nmf_core::parallel::map_independent;
use nmf_core::quantile::{STD_PER_MAD, compute_median};
use nmf_core::{Data, Factor, Result};

use crate::matching::match_columns;

/// The first replicates each seed a clustering, and the tightest is kept.
const START_COUNT: usize = 8;
const MAX_ROUNDS: usize = 20;
/// Hampel's rule: a member is an outlier beyond this many robust standard deviations.
const MAX_Z_SCORE: f64 = 3.0;
/// The error of a cosine in `f32`. Closer members are equal.
const MIN_DISTANCE: f64 = 1e-5;
/// The side of the similarity matrix, which is for a figure.
const MAX_SIMILARITY_SIZE: usize = 240;

pub(super) struct Clusters {
    /// Features × rank: the mean of each cluster without its outliers, at unit length.
    pub(super) centers: DMatrix<f64>,
    /// The mean silhouette of each cluster, outliers included.
    pub(super) silhouettes: Vec<f64>,
    /// The fraction of each cluster's members that are not outliers.
    pub(super) inlier_fractions: Vec<f64>,
    /// The members of the first replicates: for each cluster, features × replicates.
    pub(super) examples: Vec<DMatrix<f32>>,
}

/// For each cluster, its column of the stacked components in each replicate.
type Partition = Vec<Vec<usize>>;

struct StackedComponents<'a> {
    /// Features × (replicates·rank), a replicate after another.
    matrix: &'a DMatrix<f32>,
    data: Data<'a, f32>,
    rank: usize,
}

/// `matrix` holds `rank` columns for each replicate, of unit length or zero.
pub(super) fn cluster_components(matrix: &DMatrix<f32>, rank: usize) -> Result<Clusters> {
    let stacked = StackedComponents { matrix, data: matrix.into(), rank };
    stacked.data.compute_statistics()?;
    let replicate_count = matrix.ncols() / rank;
    let candidates =
        map_independent(START_COUNT.min(replicate_count), |start| stacked.partition(start));
    let (_, partition) =
        candidates.into_iter().min_by(|a, b| b.0.total_cmp(&a.0)).expect("a start");
    let inliers = map_independent(rank, |k| stacked.find_inliers(&partition[k]));
    let example_count = (MAX_SIMILARITY_SIZE / rank).clamp(2, replicate_count);
    Ok(Clusters {
        centers: normalize_columns(stacked.compute_means(&inliers).to_columns().cast()),
        silhouettes: stacked.compute_silhouettes(&partition),
        inlier_fractions: inliers
            .iter()
            .map(|kept| kept.len() as f64 / replicate_count as f64)
            .collect(),
        examples: partition
            .iter()
            .map(|members| matrix.select_columns(&members[..example_count]))
            .collect(),
    })
}

impl StackedComponents<'_> {
    fn compute_means(&self, clusters: &[Vec<usize>]) -> Factor<f32> {
        let mut weights = Factor::zeros(self.matrix.ncols(), clusters.len());
        for (k, members) in clusters.iter().enumerate() {
            members.iter().for_each(|&member| weights.set(member, k, 1.0 / members.len() as f32));
        }
        self.data.mul(&weights)
    }

    /// The partition that the replicate `start` leads to, after the sum of its clusters' mean cosines.
    fn partition(&self, start: usize) -> (f64, Partition) {
        let rank = self.rank;
        let mut partition: Partition = (0..rank).map(|k| vec![start * rank + k]).collect();
        let mut score = 0.0;
        for _ in 0..MAX_ROUNDS {
            let cosines = self.data.tr_mul(&self.compute_means(&partition));
            let mut next = vec![Vec::new(); rank];
            score = 0.0;
            for first in (0..self.matrix.ncols()).step_by(rank) {
                let block = DMatrix::from_fn(rank, rank, |j, k| cosines.get(first + j, k).into());
                for (k, j) in match_columns(&block).into_iter().enumerate() {
                    next[k].push(first + j);
                    score += block[(j, k)];
                }
            }
            if std::mem::replace(&mut partition, next) == partition {
                break;
            }
        }
        (score, partition)
    }

    /// Each cluster's mean of (b − a)/max(a, b), where a is a member's mean cosine distance to the
    /// rest of its cluster, and b that to the nearest other cluster (Rousseeuw 1987).
    fn compute_silhouettes(&self, partition: &Partition) -> Vec<f64> {
        let cosines = self.data.tr_mul(&self.compute_means(partition));
        let compute_mean = |(k, members): (usize, &Vec<usize>)| {
            let count = members.len() as f64;
            let compute_silhouette = |&member: &usize| {
                let get_distance = |cluster| 1.0 - f64::from(cosines.get(member, cluster));
                let own = get_distance(k) * count / (count - 1.0);
                let other =
                    (0..self.rank).filter(|&j| j != k).map(get_distance).fold(1.0, f64::min);
                ((other - own) / own.max(other).max(MIN_DISTANCE)).clamp(-1.0, 1.0)
            };
            members.iter().map(compute_silhouette).sum::<f64>() / count
        };
        partition.iter().enumerate().map(compute_mean).collect()
    }

    /// The `members` whose distance to their entrywise median passes Hampel's rule.
    fn find_inliers(&self, members: &[usize]) -> Vec<usize> {
        let columns = self.matrix.select_columns(members);
        let mut values = vec![0.0; members.len()];
        let mut median = DMatrix::from_fn(columns.nrows(), 1, |feature, _| {
            values.iter_mut().zip(columns.row(feature)).for_each(|(value, &x)| *value = x.into());
            compute_median(&mut values) as f32
        });
        median.try_normalize_mut(0.0);
        let distances: Vec<f64> = (columns.column_iter())
            .map(|column| (1.0 - f64::from(column.dot(&median))).max(MIN_DISTANCE).sqrt())
            .collect();
        let center = compute_median(&mut distances.clone());
        let mut deviations: Vec<f64> = distances.iter().map(|x| (x - center).abs()).collect();
        let limit = center + MAX_Z_SCORE * STD_PER_MAD * compute_median(&mut deviations);
        let pairs = members.iter().zip(distances);
        pairs.filter(|&(_, distance)| distance <= limit).map(|(&member, _)| member).collect()
    }
}
