//! The χ² approximation of a β-divergence, whose minimum is a start for the divergence itself.
//!
//! Near a fit, the Kullback-Leibler divergence is ½Σ(x − p)²/p. With the product of a feature's
//! mean aᵢ and a sample's mean bⱼ as that denominator, it is least squares on yᵢⱼ = xᵢⱼ/√(aᵢbⱼ), as
//! in correspondence analysis. HALS can then run on a truncated SVD of Y, which is never stored.
//! The same weights serve every β: those of Itakura-Saito let the noise of faint samples dominate.

use super::start::{SUBSPACE_ACCURACY, choose_subspace_width};
use super::svd::{LinearOperator, TruncatedSvd};
use crate::data::blocks::TaskTable;
use crate::data::{Data, DataStatistics};
use crate::error::Result;
use crate::factors::{Factor, Factors};
use crate::kernels::{Lanes, Real, for_lanes};
use crate::losses::Problem;

/// Complete, non-negative data, divided by the square roots of their means.
pub struct ChiSquared<'p, T: Real> {
    problem: &'p Problem<'p, T>,
    /// a and b, each over the mean of all entries.
    feature_means: Factor<T>,
    sample_means: Factor<T>,
}

impl<'p, T: Real> ChiSquared<'p, T> {
    /// Reads the data twice.
    pub fn new(problem: &'p Problem<'p, T>) -> Self {
        let (data, mean) = (problem.data(), problem.statistics().mean_abs());
        let weight = T::from_f64_lossy(1.0 / (mean * data.features() as f64));
        let sample_means = data.tr_mul(&Factor::from_fn(data.features(), 1, |_, _| weight));
        let mut feature_means = data.mul(&scale_items(&sample_means, &sample_means, -1.0));
        feature_means.scale(&[1.0 / (mean * data.samples() as f64)]);
        Self { problem, feature_means, sample_means }
    }

    /// The truncated SVD of Y, and the problem with which to fit it as a [`Sketch`](super::Sketch).
    pub fn compute_sketch(&self, seed: u64) -> Result<(Problem<'p, T>, TruncatedSvd<T>)> {
        let (problem, width) = (self.problem, choose_subspace_width(self.problem));
        let svd = TruncatedSvd::from_operator(self, width, SUBSPACE_ACCURACY, seed)?;
        // The norm adds only a constant to the loss. This one keeps the loss far above its rounding
        // error, so that HALS never measures it on the data, which are not Y.
        let norm = 2.0 * svd.values.iter().map(|value| value * value).sum::<f64>().sqrt();
        let statistics = DataStatistics { norm, ..problem.statistics().clone() };
        Ok((Problem::from_statistics(problem.data(), statistics, problem.rank())?, svd))
    }

    /// The factors of the data, from those of Y.
    pub fn restore_factors(&self, factors: &Factors<T>) -> Factors<T> {
        Factors {
            components: scale_items(&factors.components, &self.feature_means, 0.5),
            coefficients: scale_items(&factors.coefficients, &self.sample_means, 0.5),
        }
    }
}

impl<T: Real> LinearOperator<T> for ChiSquared<'_, T> {
    fn data(&self) -> &Data<'_, T> {
        self.problem.data()
    }

    fn is_stored_dense(&self) -> bool {
        false
    }

    fn tr_mul(&self, factor: &Factor<T>) -> Factor<T> {
        let product = self.data().tr_mul(&scale_items(factor, &self.feature_means, -0.5));
        scale_items(&product, &self.sample_means, -0.5)
    }

    fn mul(&self, factor: Factor<T>) -> Factor<T> {
        let product = self.data().mul(&scale_items(&factor, &self.sample_means, -0.5));
        scale_items(&product, &self.feature_means, -0.5)
    }
}

/// Each item of `factor` times its mean to the power `exponent`, or zero if that mean is negligible.
fn scale_items<T: Real>(factor: &Factor<T>, means: &Factor<T>, exponent: f64) -> Factor<T> {
    factor.map_blocks(scale_block_items, (factor, means, &exponent))
}

fn scale_block_items<T: Real>(factor: &Factor<T>, means: &Factor<T>, &exponent: &f64) -> Factor<T> {
    let (mut scaled, exponent) =
        (Factor::zeros(factor.len(), factor.rank()), T::from_f64_lossy(exponent));
    let write_panel = |(): &mut (), panel: usize, rows: &mut [Lanes<T>]| {
        let mut scales = [means.panel(panel)[0]];
        for_lanes(&mut scales, means.panel(panel), move |_, mean, _| {
            let power = (exponent * mean.fast_ln()).fast_exp();
            if mean > T::TINY { power } else { T::ZERO }
        });
        for_lanes(rows, factor.panel(panel), move |lane, _, value| scales[0][lane] * value);
    };
    scaled.for_panels(factor.build_pass(), || (), write_panel);
    scaled
}

pub(crate) fn register_tasks<T: Real>(table: &mut TaskTable) {
    table.add_without_data(scale_block_items::<T>);
}
