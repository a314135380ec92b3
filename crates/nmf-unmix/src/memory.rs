//! An estimate of the peak heap memory of unmixing, in bytes and without the cube.
//!
//! `crates/nmfkit/tests/memory.rs` compares it with a counting allocator. It omits minimum volume,
//! which only some scenes need, and whose sample of the pixels takes about 25 MB.

use std::collections::BTreeSet;

use nmf_core::Data;
use nmf_core::backend::estimate_nnls_solver_memory;
use nmf_core::solvers::svd::estimate_gram_eigen_memory;
use nmf_separable::memory::Shape;
use nmf_separable::{AnchorSearch, Method};

use crate::Unmix;
use crate::abundances::PRIOR_SAMPLE_COUNT;
use crate::endmembers::DISTANCE_SAMPLE_COUNT;
use crate::subspace::MAX_SAMPLED_PIXELS;

/// The sizes that the estimate depends on.
#[derive(Clone, Copy)]
pub(crate) struct Dimensions {
    pub(crate) bands: usize,
    pub(crate) pixels: usize,
    pub(crate) rank: usize,
    /// The number of directions in the subspace.
    pub(crate) width: usize,
    /// The bytes of a number in the result.
    pub(crate) value_size: usize,
}

impl Dimensions {
    /// Before the rank and the width are known.
    pub(crate) fn new(settings: &Unmix, cube: &Data<'_, f64>, value_size: usize) -> Self {
        let statistics = cube.is_sparse().then(|| cube.compute_statistics().ok()).flatten();
        let empty_bands = statistics.iter().flat_map(|statistics| &statistics.empty_features);
        let unused: BTreeSet<_> = empty_bands.chain(&settings.bad_bands).collect();
        let (bands, pixels) = (cube.features().saturating_sub(unused.len()), cube.samples());
        let rank = settings.rank.unwrap_or(1).min(pixels);
        Self { bands, pixels, rank, width: rank.min(bands), value_size }
    }

    pub(crate) fn estimate_peak(self) -> f64 {
        let (bands, short) = (self.bands as f64, self.bands.min(self.pixels));
        let vectors = 8.0 * bands * short as f64;
        // With fewer pixels than bands, they are copied, and the eigenvectors need several copies.
        let noise = match self.pixels < self.bands {
            true => estimate_gram_eigen_memory(short, self.bands).max(7.5 * vectors),
            false => estimate_gram_eigen_memory(short, self.pixels),
        };
        // Each pixel's class and band count.
        noise.max(vectors + 5.0 * self.pixels as f64 + self.estimate_after_subspace())
    }

    /// The peak of the stages that follow the subspace, beside what that holds.
    pub(crate) fn estimate_after_subspace(self) -> f64 {
        let sampled_count = self.pixels.min(MAX_SAMPLED_PIXELS);
        let method = if self.rank > self.width { Method::Snpa } else { Method::Lifted };
        let search = Shape::dense(self.width, sampled_count)
            .estimate_anchors_memory(&AnchorSearch::new(self.rank).method(method));
        let solvers = estimate_nnls_solver_memory(self.pixels, self.rank);
        let coordinates = 8.0 * sampled_count as f64 * self.width as f64;
        let averaging = coordinates + search + solvers;
        let tested_count = sampled_count.min(DISTANCE_SAMPLE_COUNT);
        let test = 8.0 * tested_count as f64 * (self.width + 3 * self.rank) as f64 + solvers;
        // Each pixel's three scores, and each sampled one's coordinates, index and norm.
        let endmembers = 12.0 * self.pixels as f64
            + coordinates
            + 16.0 * sampled_count as f64
            + averaging.max(test);
        let prior = 8.0 * (self.bands * self.pixels.min(PRIOR_SAMPLE_COUNT)) as f64;
        endmembers.max(prior + solvers).max(estimate_maps_memory(
            self.pixels,
            self.rank,
            self.value_size,
        ))
    }
}

/// The abundances, and five more numbers for each pixel.
pub(crate) fn estimate_maps_memory(pixels: usize, rank: usize, value_size: usize) -> f64 {
    pixels as f64 * (rank as f64 + 5.0) * value_size as f64
}
