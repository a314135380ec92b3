//! The sizes of the solvers' buffers. Estimates are floats, which cannot overflow at any rank.

use crate::factors::Moments;
use crate::kernels::{LANES, Real};
use crate::parallel::Pass;
use crate::solvers::nnls::MAX_PIVOTING_RANK;
use crate::solvers::nnls::working_set::RUN_LENGTH;

/// The bytes of the Gram matrices of a factor, of which each group of a pass holds one.
pub fn estimate_gram_memory(length: usize, rank: usize) -> f64 {
    8.0 * (rank as f64).powi(2) * Moments::build_pass(length, rank).groups() as f64
}

/// The bytes of the solvers that NNLS holds for `samples` complete samples.
pub fn estimate_nnls_solver_memory(samples: usize, rank: usize) -> f64 {
    let (size, lanes) = (rank as f64, LANES as f64);
    let pivoting = if rank <= MAX_PIVOTING_RANK { size * (size + 5.0) * lanes } else { 0.0 };
    8.0 * (3.0 * size * size
        + count_solvers(samples, rank) * (2.0 * size * (size + lanes) + pivoting))
}

/// The same for Newton steps in precision `T`. They hold a Gram matrix for each lane, twice, or at
/// high ranks a working set, with up to `entry_count` curvatures for each lane.
pub fn estimate_newton_solver_memory<T: Real>(
    samples: usize,
    entry_count: usize,
    rank: usize,
) -> f64 {
    let (size, value_bytes) = (rank as f64, size_of::<T>() as f64);
    let bytes = match rank <= MAX_PIVOTING_RANK {
        true => 0.5 * size * size * LANES as f64 * (value_bytes + 8.0),
        false => LANES as f64 * value_bytes * (RUN_LENGTH as f64 * size + entry_count as f64),
    };
    estimate_nnls_solver_memory(samples, rank) + count_solvers(samples, rank) * bytes
}

/// The solvers that exist at one time.
fn count_solvers(samples: usize, rank: usize) -> f64 {
    let pass = Pass::new(samples, samples.saturating_mul(64 * rank.min(1 << 20).pow(2)));
    pass.groups().min(rayon::current_num_threads()) as f64
}
