//! Clustering of samples, which are columns.
//!
//! Labels count from 0 in order of first appearance, so one partition has one labeling.

mod graph;
mod kmeans;
mod points;
mod spectral;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

pub use kmeans::KMeans;
pub use spectral::{Spectral, compute_coordinates};

/// Encodes names of any type as labels that count from 0 in order of first appearance.
pub fn encode_labels<Name: Ord>(names: impl IntoIterator<Item = Name>) -> Vec<usize> {
    let mut labels = BTreeMap::new();
    let encode = |name| {
        let next = labels.len();
        *labels.entry(name).or_insert(next)
    };
    names.into_iter().map(encode).collect()
}
