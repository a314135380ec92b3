//! What a consensus keeps of one fit.

use nalgebra::DMatrix;
use nmf_core::factors::Moments;
use nmf_core::{Factor, Real, Stop};
use serde::{Deserialize, Serialize};

use crate::engine::{Loss, Model, Solution};

/// The part of one fit that a consensus needs. It is opaque, and serializable.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Replicate {
    /// One component after another, each of unit length or zero.
    pub(super) components: Vec<f32>,
    /// The dominant component of each sample of the subsample.
    pub(super) labels: Vec<u32>,
    pub(super) is_converged: bool,
}

impl Replicate {
    pub(super) fn new<T: Real>(solution: &Solution<T>, loss: Loss, subsample: &[usize]) -> Self {
        let (w, h) = (&solution.factors.components, &solution.factors.coefficients);
        let (moments, mut components) = (Moments::from_factor(w), w.clone());
        let scales: Vec<f64> =
            (0..w.rank()).map(|k| moments.norm(k).max(f64::MIN_POSITIVE).recip()).collect();
        components.scale(&scales);
        let sizes = compute_sizes(&moments, loss);
        let labels = find_dominant(&sizes, &h.select_items(subsample)).map(|k| k as u32).collect();
        Self {
            components: components.cast::<f32>().to_columns().data.into(),
            labels,
            is_converged: solution.stop == Stop::Converged,
        }
    }
}

/// The size of each component in the units of `loss`: its sum under a divergence, or its length.
fn compute_sizes(components: &Moments, loss: Loss) -> Vec<f64> {
    match loss.requires_non_negative() {
        true => components.sums.clone(),
        false => (0..components.sums.len()).map(|k| components.norm(k)).collect(),
    }
}

/// For each sample, the first component with the largest size·coefficient.
fn find_dominant<T: Real>(sizes: &[f64], coefficients: &DMatrix<T>) -> impl Iterator<Item = usize> {
    coefficients.column_iter().map(|sample| {
        let get_contribution = |k: usize| sizes[k] * sample[k].to_f64();
        let compare = |&a: &usize, &b: &usize| get_contribution(b).total_cmp(&get_contribution(a));
        (0..sizes.len()).min_by(compare).unwrap_or(0)
    })
}

/// The [labels](super::ConsensusFit::labels) of the samples with these `coefficients`, rank × samples.
pub fn find_labels<T: Real>(model: &Model, coefficients: &DMatrix<T>) -> Vec<usize> {
    let components = Factor::<f64>::from_columns(&model.components::<f64>());
    find_dominant(&compute_sizes(&Moments::from_factor(&components), model.loss()), coefficients)
        .collect()
}
