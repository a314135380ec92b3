//! The noise in each band and the endmember count, from the Gram matrix G of m pixels of d bands.
//! It is taken over the smaller side n, at a cost of O(dmn).
//!
//! As in HySime (Bioucas-Dias and Nascimento 2008), a band's noise is the residual of its
//! regression on the other bands: σᵢ² = 1/((G⁻¹)ᵢᵢ·(m − d + 1)). After whitening, a direction is
//! signal if its variance exceeds the Marchenko-Pastur edge (1 + √(d/m))². HySime's threshold is 2,
//! which misses rare materials.
//!
//! In real scenes each material also varies, which adds a tail of weak signal directions that are
//! not materials. docs/methods/unmix.md has the ablation of each rule for such a tail.

use nalgebra::{DMatrix, DVector};
use nmf_core::linalg::{self, Eigen};
use nmf_core::parallel::monitor::check_cancelled;
use nmf_core::parallel::run_detached;
use nmf_core::quantile::{compute_median, compute_quantile};
use nmf_core::{Data, Error, Result};

use crate::scene::{PixelClass, Scene};

/// The noise variance is at least this fraction of the mean band power, so that G is invertible.
const MIN_RELATIVE_VARIANCE: f64 = 1e-10;
/// A direction is weak if its variance is under this multiple of the edge...
const WEAK_VARIANCE_RATIO: f64 = 4.0;
/// ...and this many weak signal directions are a tail (ablation: "tail test").
const MIN_TAIL_LENGTH: usize = 5;
/// With a tail, the endmembers may leave this fraction of the energy after the first direction,
/// which is the mean spectrum (ablation: "energy rule")...
const MAX_TAIL_ENERGY: f64 = 0.02;
/// ...or this fraction of all the energy, a relative error of 1% (ablation: "error floor").
const NEGLIGIBLE_ENERGY: f64 = 1e-4;
/// A direction with this multiple of the next one's variance is a material (ablation: "gap rule").
const MIN_GAP_RATIO: f64 = 9.0;
/// Variability is small if the endmembers' weakest direction has this multiple of its variance.
const SMALL_VARIABILITY_RATIO: f64 = 16.0;
/// With fewer bands for each endmember, variability is counted as noise and so cannot be ruled out.
const MIN_BANDS_PER_ENDMEMBER: usize = 3;
/// Without regression, noise varies by band if its 10% and 90% quantiles are this many standard
/// errors apart, in a scene of at least this many pixels.
const MAX_UNIFORM_SPREAD: f64 = 6.0;
const MIN_RESIDUAL_PIXELS: usize = 50;
/// A band's residual variance is at least this, after `whitening`.
const MIN_RESIDUAL_VARIANCE: f64 = 0.01;

pub(crate) struct Noise {
    /// σᵢ for each band.
    pub(crate) stds: DVector<f64>,
    pub(crate) median_std: f64,
    /// 1/max(σᵢ, `median_std`), since regression underestimates σᵢ in an interpolated band.
    pub(crate) whitening: DVector<f64>,
    /// Of the whitened pixels' second moments, with min(d, m) vectors.
    pub(crate) eigen: Eigen,
    /// The largest variance that noise alone gives a direction.
    pub(crate) edge: f64,
    pub(crate) signal_dimension: usize,
}

impl Noise {
    pub(crate) fn estimate(scene: &Scene<'_>) -> Result<Self> {
        let (bands, count) = (scene.bands.len(), scene.count_pixels(PixelClass::Usable));
        if count >= 2 * bands {
            let gram = scene.create_view(None, PixelClass::is_usable).gram();
            return run_detached(4 * bands.pow(3), move || Self::from_regression(&gram, count));
        }
        // With too few pixels to regress on, the noise is first taken to be uniform.
        let eigen = decompose_scene(scene, &DVector::repeat(bands, 1.0))?;
        let uniform = Self::from_uniform_noise(eigen, count);
        let rank = uniform.signal_dimension.min(uniform.eigen.values.len() / 8);
        let Some(stds) = uniform.estimate_noise_from_residuals(rank, count) else {
            return Ok(uniform);
        };
        let eigen = decompose_scene(scene, &compute_whitening(&stds))?;
        let by_band = Self::new(stds, eigen, count);
        // The residuals were noise only if the signal ends well before the directions left out.
        Ok(if 4 * by_band.signal_dimension <= 3 * rank { by_band } else { uniform })
    }

    /// Each band's noise outside the leading `rank` directions, if that shows that it is not uniform.
    fn estimate_noise_from_residuals(
        &self,
        rank: usize,
        pixel_count: usize,
    ) -> Option<DVector<f64>> {
        let degrees_of_freedom = (pixel_count - rank) as f64;
        let correction = (pixel_count as f64 / degrees_of_freedom).sqrt();
        let stds = self.compute_residual_whitening(rank).map(|factor| correction / factor);
        let mut sorted: Vec<f64> = stds.iter().copied().collect();
        let [low, high] = [0.1, 0.9].map(|fraction| compute_quantile(&mut sorted, fraction));
        // The logarithm of an estimate has a standard deviation of 1/√(2n), and these quantiles are
        // 2.6 of those apart.
        let is_uniform =
            (high / low).ln() <= MAX_UNIFORM_SPREAD / (2.0 * degrees_of_freedom).sqrt();
        (!is_uniform && rank > 0 && pixel_count >= MIN_RESIDUAL_PIXELS).then_some(stds)
    }

    fn from_regression(gram: &DMatrix<f64>, pixel_count: usize) -> Result<Self> {
        let stds = estimate_noise_by_regression(gram, pixel_count as f64)?;
        check_cancelled();
        let whitening = compute_whitening(&stds);
        let moments = gram.component_mul(&(&whitening * whitening.transpose()));
        Ok(Self::new(stds, linalg::symmetric_eigen(&moments)?, pixel_count))
    }

    /// Uniform noise comes from the median eigenvalue of G (Gavish
    /// and Donoho 2014). For an aspect ratio β, that is about 1 − β/3 times the mean of pure noise.
    fn from_uniform_noise(mut eigen: Eigen, pixel_count: usize) -> Self {
        let bands = eigen.vectors.nrows();
        let (short, long) = (bands.min(pixel_count) as f64, bands.max(pixel_count) as f64);
        let variance = compute_median(eigen.values.clone().as_mut_slice()) / (long - short / 3.0);
        let variance = variance.max(MIN_RELATIVE_VARIANCE * eigen.values.sum() / (short * long));
        eigen.values /= variance;
        Self::new(DVector::repeat(bands, variance.sqrt()), eigen, pixel_count)
    }

    /// `eigen` is of the Gram matrix of the whitened pixels.
    fn new(stds: DVector<f64>, mut eigen: Eigen, pixel_count: usize) -> Self {
        let (d, m) = (stds.len() as f64, pixel_count as f64);
        let median_std = compute_median(stds.clone().as_mut_slice());
        let whitening = compute_whitening(&stds);
        eigen.values /= m;
        let edge = (1.0 + (d / m).sqrt()).powi(2);
        // The Tracy-Widom scale of the largest noise eigenvalue is at most 0.63·edge/∛(dm), so this
        // is 8 such units, a false-positive rate under 1e-6. The 5% covers the error of σᵢ².
        let threshold = edge * (1.05 + 5.0 / (d * m).cbrt());
        let signal_dimension =
            eigen.values.iter().filter(|&&value| value > threshold).count().max(1);
        Self { stds, median_std, whitening, eigen, edge, signal_dimension }
    }

    /// The variance along an eigenvector, which is zero beyond the last.
    pub(crate) fn get_variance(&self, direction: usize) -> f64 {
        self.eigen.values.get(direction).map_or(0.0, |variance| variance.max(0.0))
    }

    /// Whether `rank` directions leave no more than noise, or a few weak directions.
    fn is_explained_by(&self, rank: usize) -> bool {
        self.signal_dimension <= rank || (self.is_weak(rank) && !self.has_tail())
    }

    /// Whether the pixels are known to be mixtures of `rank` fixed spectra, and noise.
    pub(crate) fn is_linear(&self, rank: usize) -> bool {
        self.is_explained_by(rank) && self.stds.len() >= MIN_BANDS_PER_ENDMEMBER * rank
    }

    /// Whether what `rank` materials leave unexplained is comparable to their differences.
    pub(crate) fn has_large_variability(&self, rank: usize) -> bool {
        !self.is_explained_by(rank)
            && self.get_variance(rank - 1) < SMALL_VARIABILITY_RATIO * self.get_variance(rank)
    }

    /// The standard deviation of the pixels, times `weights`, along the strongest direction that
    /// `rank` endmembers leave.
    pub(crate) fn compute_misfit_std(&self, rank: usize, weights: &DVector<f64>) -> f64 {
        self.eigen.vectors.column_iter().nth(rank).map_or(0.0, |direction| {
            let norm = direction.component_mul(weights).component_div(&self.whitening).norm();
            norm * self.get_variance(rank).sqrt()
        })
    }

    /// The factors that give each band unit variance outside the leading `rank` directions. Unlike
    /// the regression, that is not biased by interpolated bands, and so needs no high floor.
    pub(crate) fn compute_residual_whitening(&self, rank: usize) -> DVector<f64> {
        self.whitening.map_with_location(|band, _, factor| {
            let squares = self.eigen.vectors.row(band).map(|x| x * x);
            let residual: f64 =
                (rank..squares.len()).map(|k| squares[k] * self.get_variance(k)).sum();
            let leverage: f64 = squares.iter().take(rank).sum();
            factor
                / (residual / (1.0 - leverage).max(f64::EPSILON)).max(MIN_RESIDUAL_VARIANCE).sqrt()
        })
    }

    pub(crate) fn is_weak(&self, direction: usize) -> bool {
        self.eigen.values[direction] <= WEAK_VARIANCE_RATIO * self.edge
    }

    pub(crate) fn has_tail(&self) -> bool {
        (0..self.signal_dimension).filter(|&k| self.is_weak(k)).count() >= MIN_TAIL_LENGTH
    }

    pub(crate) fn estimate_endmember_count(&self) -> usize {
        let dimension = self.signal_dimension;
        if !self.has_tail() {
            return dimension;
        }
        let variances = &self.eigen.values.as_slice()[..dimension];
        let energy_after = |count: usize| variances[count..].iter().map(|x| x - 1.0).sum::<f64>();
        let max_energy =
            (MAX_TAIL_ENERGY * energy_after(1)).max(NEGLIGIBLE_ENERGY * energy_after(0));
        let by_energy = (1..dimension).find(|&count| energy_after(count) <= max_energy);
        let by_gap = (1..dimension).rfind(|&k| variances[k - 1] >= MIN_GAP_RATIO * variances[k]);
        by_energy.unwrap_or(dimension).max(by_gap.unwrap_or(1))
    }
}

fn estimate_noise_by_regression(gram: &DMatrix<f64>, pixel_count: f64) -> Result<DVector<f64>> {
    let identity = || DMatrix::identity(gram.nrows(), gram.nrows());
    let ridge = MIN_RELATIVE_VARIANCE * gram.diagonal().mean();
    let inverse_factor = linalg::cholesky(&(gram + identity() * ridge))
        .and_then(|factor| factor.solve_lower_triangular(&identity()))
        .ok_or(Error::NoConvergence("the estimate of the noise"))?;
    let degrees_of_freedom = pixel_count - gram.nrows() as f64 + 1.0;
    Ok(DVector::from_fn(gram.nrows(), |band, _| {
        (inverse_factor.column(band).norm_squared() * degrees_of_freedom).sqrt().recip()
    }))
}

/// The eigenvectors of the Gram matrix of the usable pixels times `weights`, by its smaller side.
fn decompose_scene(scene: &Scene<'_>, weights: &DVector<f64>) -> Result<Eigen> {
    let (bands, count) = (scene.bands.len(), scene.count_pixels(PixelClass::Usable));
    let cost = 4 * bands * bands.min(count).pow(2);
    if count >= bands {
        let gram = scene.create_view(Some(weights), PixelClass::is_usable).gram();
        return run_detached(cost, move || linalg::symmetric_eigen(&gram));
    }
    let pixels = scene.copy_pixels(&scene.find_pixels(PixelClass::Usable), weights);
    let gram = Data::from(&pixels).transposed().gram();
    run_detached(cost, move || {
        let Eigen { values, vectors } = linalg::symmetric_eigen(&gram)?;
        // QR also gives the directions of zero eigenvalues, which the product does not.
        Ok(Eigen { values, vectors: linalg::qr(&linalg::product(&pixels, &vectors))?.q })
    })
}

fn compute_whitening(stds: &DVector<f64>) -> DVector<f64> {
    let median_std = compute_median(stds.clone().as_mut_slice());
    stds.map(|std| 1.0 / std.max(median_std))
}
