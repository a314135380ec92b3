//! Estimates of a job's peak heap memory, in bytes and without its input.
//!
//! Each is the largest of its stages, and a stage is the sum of the arrays that it holds at once.
//! `crates/nmfkit/tests/memory.rs` compares them with a counting allocator.

use nmf_core::backend::estimate_nnls_solver_memory;
use nmf_core::solvers::MAX_PIVOTING_RANK;
use nmf_core::solvers::svd::estimate_svd_memory;
use nmf_core::{Data, Real};

use crate::min_volume::MAX_RANK;
use crate::sketch::choose_sketch_width;
use crate::smoothed::choose_neighbor_count;
use crate::{AnchorSearch, Method};

/// A matrix of which only the size and the storage format are used.
#[derive(Clone, Debug)]
pub struct Shape<'a> {
    data: Data<'a, f64>,
    /// The bytes of a number in the working precision.
    value_size: usize,
}

/// The bytes that the dual solver of the ellipsoid holds for a working set, without its Hessian.
pub(crate) fn estimate_dual_memory(rank: usize, working_count: usize) -> f64 {
    32.0 * rank as f64 * (working_count + rank) as f64
}

impl<'a> Shape<'a> {
    /// The shape of `data`.
    pub fn from_data<T: Real>(data: &Data<'a, T>) -> Self {
        Self { data: data.cast(), value_size: size_of::<T>() }
    }

    /// A dense matrix of `f64`.
    pub fn dense(features: usize, samples: usize) -> Self {
        let zeros = Data::<f64>::from_strided(&[0.0][..], (features, samples), (0, 0));
        Self::from_data(&zeros.expect("zero strides fit any shape"))
    }

    /// The peak of [`anchors`](crate::anchors()) on a matrix of this shape.
    pub fn estimate_anchors_memory(mut self, settings: &AnchorSearch) -> f64 {
        let ((features, samples), &AnchorSearch { rank, method, .. }) =
            (self.data.shape(), settings);
        // Only SNPA can pick more anchors than there are features.
        let rank = rank.min(if method == Method::Snpa { samples } else { samples.min(features) });
        let (rank, stored_size) = (rank.max(1), self.value_size);
        let vertices = self.count_bytes(0, 2 * rank * stored_size);
        if settings.needs_double_precision(self.data.is_sparse()) {
            self.value_size = 8;
        }
        let search = self.estimate_search(rank);
        let selection_bytes = match method {
            Method::Spa => self.estimate_spa(rank),
            Method::PostProcessed => {
                let size = self.value_size * rank;
                self.estimate_spa(rank).max(self.count_bytes(16 + size, 16 * rank + 2 * size))
            }
            // It keeps a direction for each candidate.
            Method::Robust => self.count_bytes(56, 8 * (2 * rank + 2).max(rank + 28)),
            Method::Smoothed => {
                let count = choose_neighbor_count(samples, rank, settings.neighbours).min(samples);
                search + self.count_bytes(16, 16 * count)
            }
            Method::Snpa => search
                .max(self.estimate_hull_projection(rank))
                .max(self.estimate_hull_projection(rank.min(MAX_PIVOTING_RANK))),
            Method::MinVolume => {
                let svd = estimate_svd_memory(&self.data, self.value_size, rank + 1, false);
                // Four arrays of coordinates, and three copies of a Hessian over rank² unknowns.
                self.count_transpose_bytes(stored_size)
                    + svd.max(
                        self.count_bytes(32 * rank, 32 * rank)
                            + 24.0 * (rank.min(MAX_RANK) as f64).powi(4),
                    )
            }
            _ => self.estimate_reduced(rank, settings, stored_size),
        };
        vertices.max(selection_bytes + self.count_bytes(8 * usize::from(settings.normalize), 0))
    }

    /// The peak of [`mvee`](crate::mvee()), until its support outgrows the first working set.
    pub fn estimate_mvee_memory(&self) -> f64 {
        let rank = self.data.features().min(self.data.samples());
        self.estimate_spa(rank).max(self.estimate_ellipsoid(rank))
    }

    fn estimate_ellipsoid(&self, rank: usize) -> f64 {
        self.count_bytes(8 * rank + 16, 0) + estimate_dual_memory(rank, rank)
    }

    /// The peak of solving for every sample's coefficients on `rank` anchors, with those anchors.
    pub fn estimate_coefficients_memory(&self, rank: usize) -> f64 {
        let (rank, size) = (rank.min(self.data.samples()), self.value_size);
        self.count_bytes(2 * size * rank, (size + 8) * rank)
            + estimate_nnls_solver_memory(self.data.samples(), rank)
    }

    /// The result is a float, which cannot overflow at any rank.
    fn count_bytes(&self, per_sample: usize, per_feature: usize) -> f64 {
        self.data.samples() as f64 * per_sample as f64
            + self.data.features() as f64 * per_feature as f64
    }

    /// The SVD, and then a search among the coordinates beside a copy of them.
    fn estimate_reduced(&self, rank: usize, settings: &AnchorSearch, stored_size: usize) -> f64 {
        let is_stored = !settings.normalize && settings.method != Method::Lifted;
        let svd = estimate_svd_memory(&self.data, self.value_size, rank, is_stored);
        let reduced = Self::dense(rank, self.data.samples());
        let coordinates = reduced.count_bytes(8 * rank, 0);
        // SPA also holds its deferred bounds and their competitors.
        let spa = reduced.estimate_search(rank) + reduced.count_bytes(16, 0);
        let search = match settings.method {
            Method::Vca => coordinates + reduced.count_bytes(self.value_size * rank, 0),
            _ => (coordinates + spa.max(coordinates)).max(reduced.estimate_ellipsoid(rank)),
        };
        self.count_transpose_bytes(stored_size) + svd.max(search)
    }

    /// A sparse matrix keeps the transposed copy that the SVD makes.
    fn count_transpose_bytes(&self, stored_size: usize) -> f64 {
        let transpose = self.data.entry_count() as f64 * (4 + stored_size) as f64;
        f64::from(self.data.is_sparse()) * (transpose + self.count_bytes(16, 16))
    }

    /// The norms, the bounds, one pass, and the basis while it grows.
    fn estimate_search(&self, rank: usize) -> f64 {
        let padding = if self.data.is_sparse() { 8 } else { 0 };
        self.count_bytes(16 + self.value_size, 8 * (rank + rank.max(padding) + 2))
    }

    /// The step of SNPA that makes pick number `rank`.
    fn estimate_hull_projection(&self, rank: usize) -> f64 {
        let span = (rank - 1).min(self.data.features());
        self.count_bytes(16 * (1 + span + rank), 8 * span)
            + estimate_nnls_solver_memory(self.data.samples(), rank)
    }

    fn estimate_spa(&self, rank: usize) -> f64 {
        let (search, width) = (self.estimate_search(rank), choose_sketch_width(&self.data, rank));
        if width == 0 {
            return search;
        }
        let sketch_size = self.value_size * (width + 1);
        // The sample that the directions come from, its residuals, and a product of that size.
        let directions = self.count_bytes(0, 3 * 8 * 6 * width);
        directions.max(search + self.count_bytes(sketch_size + 16, 2 * sketch_size))
    }
}
