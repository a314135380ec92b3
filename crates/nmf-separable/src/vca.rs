//! Vertex component analysis (Nascimento and Bioucas-Dias 2005): in the SVD's r coordinates, pick
//! the point that has the largest projection on a random direction orthogonal to the earlier picks.
//!
//! It costs O(mr²) after the SVD. The paper first scales or lifts the samples, according to an
//! estimate of the noise. Here scaling is the caller's choice, as for every method.

use nalgebra::{DMatrix, DVector};
use nmf_core::Factor;
use nmf_core::backend::create_rng;
use nmf_core::parallel::monitor::report_progress;
use rand::RngExt;
use rand_distr::StandardNormal;

use crate::orthonormal::OrthonormalBasis;
use crate::search::find_argmax;

pub(crate) fn run_vca(reduced: &Factor<f64>, seed: u64) -> Vec<usize> {
    let (rank, mut rng) = (reduced.rank(), create_rng(seed, 0));
    let (mut basis, mut picks) = (OrthonormalBasis::new(rank), Vec::new());
    for pick_count in 0..rank {
        report_progress("picking anchors", pick_count, rank);
        let direction =
            basis.compute_residual(DVector::from_fn(rank, |_, _| rng.sample(StandardNormal)));
        let mut products =
            reduced.mul_matrix(&DMatrix::from_column_slice(rank, 1, direction.as_slice()));
        picks.iter().for_each(|&j| products.set(j, 0, 0.0));
        let pick = find_argmax(products.rows().as_flattened().iter().map(|x| x.abs())).0;
        basis.push(DVector::from_fn(rank, |k, _| reduced.get(pick, k)));
        picks.push(pick);
    }
    picks
}
