//! The cophenetic correlation of the samples' consensus matrix (Brunet et al. 2004).
//!
//! The distance between two samples is the fraction of the replicates in which their dominant
//! components differ. The score is the correlation of those distances with the heights at which
//! average linkage joins each pair. It is 1 if every replicate gives the same partition.

use nmf_core::backend::{create_rng, vectorize};

/// The distances take this number squared in memory, so larger data are subsampled.
const MAX_SAMPLE_COUNT: usize = 500;

/// The samples that the score is computed on, in ascending order.
pub(super) fn select_subsample(sample_count: usize, seed: u64) -> Vec<usize> {
    let count = sample_count.min(MAX_SAMPLE_COUNT);
    let mut samples =
        rand::seq::index::sample(&mut create_rng(seed, 0), sample_count, count).into_vec();
    samples.sort_unstable();
    samples
}

/// `labels` has each replicate's dominant component of each sample.
pub(super) fn compute_cophenetic_correlation(labels: &[Vec<u32>]) -> f64 {
    let count = labels[0].len();
    let mut distances = Vec::with_capacity(count * count / 2);
    for sample in 0..count {
        let mut row = vec![0_u32; count - sample - 1];
        vectorize(
            #[inline(always)]
            || {
                for labels in labels {
                    let pairs = row.iter_mut().zip(&labels[sample + 1..]);
                    pairs.for_each(|(total, &label)| *total += u32::from(label != labels[sample]));
                }
            },
        );
        distances.extend(row.into_iter().map(f64::from));
    }
    let mean = distances.iter().sum::<f64>() / distances.len() as f64;
    let variation: f64 = distances.iter().map(|distance| (distance - mean).powi(2)).sum();
    if variation <= 0.0 {
        return 1.0;
    }
    // A height is the mean distance of the pairs that it joins, so the squared correlation is the
    // fraction of the variation that lies between the joins.
    let tree = kodama::linkage(&mut distances, count, kodama::Method::Average);
    let compute_variation = |step: &kodama::Step<f64>| {
        let pair_count = tree.cluster_size(step.cluster1) * tree.cluster_size(step.cluster2);
        pair_count as f64 * (step.dissimilarity - mean).powi(2)
    };
    (tree.steps().iter().map(compute_variation).sum::<f64>() / variation).sqrt().min(1.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The expected value is that of SciPy's `cophenet` on the Hamming distances.
    #[test]
    fn correlation_equals_scipys() {
        let replicates = ["001122", "000111", "100011", "001111", "000011", "000001", "000011"];
        let labels = replicates.map(|labels| labels.bytes().map(u32::from).collect());
        assert!((compute_cophenetic_correlation(&labels) - 0.927084018586).abs() < 1e-9);
    }
}
