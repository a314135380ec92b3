//! Inpainting by alternation: fit a guide G to the estimate X, then interpolate X − G in space.
//!
//! G is an NMF of the stack or, if the images share no detail, a regression on the other channels.
//! The schedule scales with the hole density ρ = P(neighbor is an outlier | outlier). Each figure
//! below is the PSNR that is lost when the constant is disabled.

use nmf_core::parallel::monitor::report_progress;
use nmf_core::{Result, Stopping};

use crate::estimate::{Estimate, INLIER_THRESHOLD};
use crate::gmrf::{Prior, TileFilter};
use crate::low_rank::LowRank;
use crate::memory::check_guide_memory;
use crate::parallel::map_parallel;
use crate::stack::StackShape;

/// The NMF overfits its own inpainted values, so G = (1 − `SHRINKAGE`·(1 − ρ))·WH until the fit
/// proves to be nearly exact (0.3 dB on ORL at 10%).
const SHRINKAGE: f32 = 0.2;
/// The ridge weight on X − G at ρ = 1 (0.14 dB on occluded ORL).
const RIDGE_WEIGHT: f32 = 0.4;
/// The rank increases over 1 + this·ρ iterations (4.1 dB on occluded Yale B).
const RANK_GROWTH_ITERATIONS: f32 = 7.0;
/// Iteration continues while ‖X − WH‖² falls by this factor (0.4 dB on Yale B).
const MAX_RESIDUAL_RATIO: f64 = 0.85;
const MAX_ITERATIONS: usize = 40;
/// HALS iterations per refit. The estimate is about to change, so the fit need not converge.
const HALS_ITERATIONS: usize = 6;
/// Without an NMF, the edge weights are estimated 1 + this·ρ times (0.7 dB on coins at 70%).
const REWEIGHTING_ITERATIONS: f32 = 5.0;

const STAGE: &str = "filling";

/// Sets the outliers to their posterior mean. Returns the rank of the guide.
pub(crate) fn inpaint_outliers(estimate: &mut Estimate, factors: &mut LowRank) -> Result<usize> {
    let rank = estimate.select_guide_rank()?;
    if estimate.outlier_fraction > 0.0 {
        match rank {
            0 => inpaint_each_image(estimate),
            _ => inpaint_with_nmf(estimate, factors, rank)?,
        }
        estimate.apply_posterior_mean();
    }
    Ok(rank)
}

fn inpaint_with_nmf(estimate: &mut Estimate, factors: &mut LowRank, rank: usize) -> Result<()> {
    check_guide_memory(estimate.shape, rank)?;
    let density = estimate.tiling.hole_density;
    let growth_count = 1 + (RANK_GROWTH_ITERATIONS * density).round() as usize;
    let mut previous_residual = 0.0;
    for iteration in 1..=MAX_ITERATIONS {
        report_progress(STAGE, iteration - 1, MAX_ITERATIONS);
        let current_rank = (rank * iteration.min(growth_count)).div_ceil(growth_count);
        factors.refit(&estimate.values, current_rank, Stopping::after(HALS_ITERATIONS))?;
        let shrinkage = if iteration > growth_count + 1 { 0.0 } else { SHRINKAGE };
        let scale = 1.0 - shrinkage * (1.0 - density);
        let (guide, ridge) = (&factors.reconstruct(scale), RIDGE_WEIGHT * density);
        estimate.interpolate_outliers(Prior::Guided { guide, pooling: density, ridge });
        let pairs = guide.iter().zip(&estimate.values).step_by(7);
        let residual: f64 = pairs.map(|(g, x)| f64::from(g / scale - x).powi(2)).sum();
        if iteration > growth_count && residual >= MAX_RESIDUAL_RATIO * previous_residual {
            break;
        }
        previous_residual = residual;
    }
    Ok(())
}

fn inpaint_each_image(estimate: &mut Estimate) {
    let shape = estimate.shape;
    let count = 1 + (REWEIGHTING_ITERATIONS * estimate.tiling.hole_density) as usize;
    // Other channels help only if some pixel is an outlier in one channel and an inlier in another.
    let uses_channels = estimate.inlier_probabilities.chunks(shape.features()).any(|image| {
        let pairs = image.iter().zip(&image[shape.pixels()..]);
        pairs.fold(false, |any, (&a, &b)| any | ((a < INLIER_THRESHOLD) != (b < INLIER_THRESHOLD)))
    });
    let total = if uses_channels { 2 * count } else { count };
    for iteration in 0..total {
        report_progress(STAGE, iteration, total);
        if iteration < count {
            estimate.interpolate_outliers(Prior::EdgeAdaptive);
        } else {
            estimate.tiling.filter = Some(TileFilter::MixedChannels);
            let guide = &regress_on_other_channels(shape, &estimate.values);
            estimate.interpolate_outliers(Prior::Guided { guide, pooling: 0.0, ridge: 0.0 });
        }
    }
}

/// β·S for each plane X, where S is the sum of the other channels and β minimizes ‖∇X − β∇S‖².
fn regress_on_other_channels(shape: StackShape, values: &[f32]) -> Vec<f32> {
    let (pixel_count, mut guide) = (shape.pixels(), vec![0.0; values.len()]);
    map_parallel(guide.chunks_mut(pixel_count), |plane, sums| {
        let get_plane = |index: usize| &values[index * pixel_count..][..pixel_count];
        let first = plane - plane % shape.channels;
        for other in (first..first + shape.channels).filter(|&other| other != plane) {
            sums.iter_mut().zip(get_plane(other)).for_each(|(sum, value)| *sum += value);
        }
        let (mut covariance, mut variance) = (0.0, 0.0);
        for (x, s) in get_plane(plane).windows(2).zip(sums.windows(2)) {
            let (dx, ds) = (f64::from(x[1] - x[0]), f64::from(s[1] - s[0]));
            (covariance, variance) = (covariance + dx * ds, variance + ds * ds);
        }
        let slope = if variance > 0.0 { (covariance / variance) as f32 } else { 0.0 };
        sums.iter_mut().for_each(|sum| *sum *= slope);
    });
    guide
}
