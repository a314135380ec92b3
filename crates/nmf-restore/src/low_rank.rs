//! A warm-started NMF of a changing estimate X: min ‖X − WH‖² over W, H ≥ 0, by HALS.

use nalgebra::{DMatrix, DMatrixView, DMatrixViewMut};
use nmf_core::solvers::Hals;
use nmf_core::{Data, Driver, Error, Problem, Result, Stopping, start};
use nmf_robust::paper;
use nmf_robust::wnmf::Wnmf;

use crate::parallel::{map_parallel, map_values};
use crate::range::ValueRange;
use crate::sampling::sample_evenly;

/// The initial coefficients of a new component: small, so that WH barely changes.
const INITIAL_COEFFICIENT: f32 = 0.01;
/// The stopping rule of the fit that is returned to the caller.
const FINAL_STOPPING: Stopping = Stopping { tol: 5e-3, max_iter: 60 };
/// The range of values that the WNMF paper's settings are for.
const PAPER_RANGE: f64 = 255.0;
/// WNMF has the paper's rank if there are this many samples for each component.
const MIN_SAMPLES_PER_COMPONENT: usize = 4;
/// The number of samples that one task reconstructs.
const BLOCK_SIZE: usize = 64;

#[derive(Clone)]
pub(crate) struct LowRank {
    pub w: DMatrix<f32>,
    pub h: DMatrix<f32>,
    /// What normalization subtracted from positive data. The fit adds it back, so that WH has its
    /// rank in the caller's units too.
    offset: f32,
}

impl LowRank {
    /// A factorization of rank zero.
    pub(crate) fn new(feature_count: usize, sample_count: usize, range: ValueRange) -> Self {
        let offset = (range.min.max(0.0) / range.span()) as f32;
        Self { w: DMatrix::zeros(feature_count, 0), h: DMatrix::zeros(0, sample_count), offset }
    }

    pub(crate) fn max_rank(&self) -> usize {
        self.w.nrows().min(self.h.ncols())
    }

    /// Adds components up to `rank`, and runs HALS on `values` from the current factors.
    pub(crate) fn refit(&mut self, values: &[f32], rank: usize, stopping: Stopping) -> Result<()> {
        let shifted = (self.offset > 0.0).then(|| map_values([values], |[x]| x + self.offset));
        let values = shifted.as_deref().unwrap_or(values);
        let shape = (self.w.nrows(), self.h.ncols());
        self.add_components(DMatrixView::from_slice(values, shape.0, shape.1), rank);
        let data = Data::from_strided(values, shape, (1, shape.0))?;
        let problem = Problem::<f32>::new(data, self.w.ncols())?;
        let factors = Driver::new(stopping)
            .run(&mut Hals::new(&problem)?, problem.import(&self.w, &self.h)?)?;
        (self.w, self.h) = problem.export(&factors);
        Ok(())
    }

    /// Returns WH. A single sample is its own fit.
    pub(crate) fn fit_to_convergence(&mut self, values: &[f32], rank: usize) -> Result<Vec<f32>> {
        if self.h.ncols() == 1 {
            return Ok(values.to_vec());
        }
        // One component converges as fast as the power method.
        self.refit(values, rank, if rank == 1 { Stopping::after(2) } else { FINAL_STOPPING })?;
        Ok(self.reconstruct(1.0))
    }

    /// Runs WNMF from a random initialization, with `outliers` missing. Returns the rank.
    pub(crate) fn fit_wnmf(
        &mut self,
        observed: &[f32],
        outliers: &[bool],
        rank: Option<usize>,
        seed: u64,
    ) -> Result<usize> {
        if !outliers.contains(&false) {
            return Err(Error::Unsupported { method: "WNMF", input: "images without midtones" });
        }
        let supported_rank = self.max_rank().div_ceil(MIN_SAMPLES_PER_COMPONENT);
        let rank = rank.unwrap_or(paper::RANK.min(supported_rank));
        let values = observed.iter().zip(outliers);
        let values =
            values.map(|(x, &is_outlier)| if is_outlier { f32::NAN } else { x + self.offset });
        let problem =
            Problem::new(DMatrix::from_iterator(self.w.nrows(), self.h.ncols(), values), rank)?;
        let smoothing = Wnmf::PAPER.smoothing.map(|levels| levels / PAPER_RANGE);
        let settings = Wnmf { smoothing, ..Wnmf::default() };
        let mut driver = Driver::new(Stopping::after(paper::ITERATIONS));
        let factors = driver.run(&mut settings.solver(&problem)?, start::random(&problem, seed))?;
        (self.w, self.h) = problem.export(&factors);
        Ok(rank)
    }

    /// The first component is the mean sample. Each other is the positive residual of one sample.
    fn add_components(&mut self, data: DMatrixView<f32>, rank: usize) {
        let sample_count = data.ncols();
        if self.w.is_empty() {
            self.w = DMatrix::from_columns(&[data.column_mean().map(|mean| mean.max(0.0))]);
            self.h = DMatrix::repeat(1, sample_count, 1.0);
        }
        let old_rank = self.w.ncols();
        if rank <= old_rank {
            return;
        }
        let mut samples = sample_evenly(sample_count, rank - old_rank);
        samples.iter_mut().for_each(|sample| *sample = (*sample + old_rank) % sample_count);
        let residuals = data.select_columns(&samples) - &self.w * self.h.select_columns(&samples);
        self.w.resize_horizontally_mut(rank, 0.0);
        self.h.resize_vertically_mut(rank, INITIAL_COEFFICIENT);
        self.w.columns_range_mut(old_rank..).copy_from(&residuals.map(|x| x.max(0.0)));
    }

    /// `scale`·WH, in normalized units.
    pub(crate) fn reconstruct(&self, scale: f32) -> Vec<f32> {
        let feature_count = self.w.nrows();
        let mut product = vec![-self.offset; feature_count * self.h.ncols()];
        map_parallel(product.chunks_mut(BLOCK_SIZE * feature_count), |block, out| {
            let h = self.h.columns(block * BLOCK_SIZE, out.len() / feature_count);
            DMatrixViewMut::from_slice(out, feature_count, h.ncols())
                .gemm(scale, &self.w, &h, scale);
        });
        product
    }
}
