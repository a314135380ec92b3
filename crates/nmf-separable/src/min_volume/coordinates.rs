//! The samples in r coordinates whose second moments are the identity, and the noise in each.
//!
//! Mixtures that sum to one vary in r − 1 directions, and the first coordinate is then a constant.
//! That is more accurate than the uncentered SVD, in which similar vertices lose a direction to the
//! noise. If brightness varies too, the coordinates are those of the uncentered SVD, and the
//! simplex is the section of a cone across the first singular vector.

use nalgebra::{DMatrix, DVector};
use nmf_core::linalg::product;
use nmf_core::solvers::svd::{Accuracy, RANK_TOLERANCE, TruncatedSvd};
use nmf_core::{Real, Result};

use crate::points::Points;
use crate::reduce::compute_svd;

/// The r-th centered direction is brightness if its variance is this multiple of the next one's.
/// For noise that ratio is 1 + O(1/∛(dm)).
const MIN_VARIANCE_RATIO: f64 = 1.3;
/// A sample is background if its norm is under this multiple of the noise's, and under this
/// fraction of the root mean square.
const BACKGROUND_Z_SCORE: f64 = 4.0;
const MAX_BACKGROUND_BRIGHTNESS: f64 = 0.15;
/// A direction that is lost in the noise keeps this much, so that the vertices stay independent.
const MIN_SHRINKAGE: f64 = 0.1;
/// The noise is at least this fraction of the signal, so that the penalty's weights are finite.
const MIN_RELATIVE_NOISE: f64 = 1e-11;

pub(super) struct Coordinates {
    /// r × samples. The first row is positive for non-negative data.
    pub(super) values: DMatrix<f64>,
    /// The column of the data for each of those. Zeros and background are left out.
    pub(super) samples: Vec<usize>,
    /// Features × r: the points without their noise are about `basis`·`values`.
    pub(super) basis: DMatrix<f64>,
    /// The standard deviation of the noise in an entry of the points.
    pub(super) noise_std: f64,
    /// The same in each coordinate. It is zero for the constant.
    pub(super) noise_stds: DVector<f64>,
}

impl Coordinates {
    pub(super) fn new<T: Real>(points: &Points<'_, T>, rank: usize) -> Result<Self> {
        let centered = points.clone().into_centered()?;
        let samples: Vec<_> = (0..points.len()).filter(|&j| centered.is_nonempty(j)).collect();
        let svd_rank = rank.saturating_add(1).min(points.dimension()).min(points.len());
        let svd = TruncatedSvd::from_operator(&centered, svd_rank, Accuracy::Converged, 0)
            .map_err(|error| points.explain_failure(error))?;
        let precision = MIN_RELATIVE_NOISE.max(RANK_TOLERANCE * points.precision);
        let min_value = precision * (svd.values[0] + centered.compute_mean_norm());
        let get_value = |k: usize| svd.values.get(k).map_or(min_value, |x| x.max(min_value));
        let noise_value = get_value(rank);
        let is_closed = get_value(rank - 1) <= MIN_VARIANCE_RATIO.sqrt() * noise_value
            && (rank == 1 || get_value(rank - 2) > min_value)
            && rank <= points.dimension().min(samples.len());
        // The largest singular value of an n × m matrix of noise is about σ(√n + √m).
        let root_count = (samples.len() as f64).sqrt();
        let noise_dimension = points.dimension().saturating_sub(rank) as f64;
        let noise_std = noise_value / (noise_dimension.sqrt() + root_count);

        let svd = if is_closed { svd } else { compute_svd(points, rank)? };
        let sign = svd.right.sums()[0].signum();
        let find_direction = |k: usize| k.checked_sub(usize::from(is_closed));
        let values = DMatrix::from_fn(rank, samples.len(), |k, j| {
            let get_coordinate = |k| sign * root_count * svd.right.get(samples[j], k).to_f64();
            find_direction(k).map_or(1.0, get_coordinate)
        });
        let mean = centered.mean().expect("the points are centered");
        let aspect_ratio = noise_dimension / samples.len() as f64;
        let compute_gain = |&value: &f64| {
            let std = value / root_count;
            sign * std * compute_shrinkage((std / noise_std).powi(2), aspect_ratio)
        };
        let gains: Vec<f64> = svd.values.iter().map(compute_gain).collect();
        let basis = DMatrix::from_fn(points.dimension(), rank, |i, k| {
            let get_entry = |k| gains[k] * svd.left.get(i, k).to_f64();
            find_direction(k).map_or(mean[i], get_entry)
        });
        let noise_stds = DVector::from_fn(rank, |k, _| {
            find_direction(k).map_or(0.0, |k| noise_std * root_count / svd.values[k])
        });
        Ok(Self { values, samples, basis, noise_std, noise_stds }.drop_background())
    }

    /// Leaves out the samples that are mostly noise. They lie outside any cone, and would widen it.
    fn drop_background(self) -> Self {
        let rank = self.values.nrows();
        let min_norm = (BACKGROUND_Z_SCORE * self.noise_stds.norm())
            .min(MAX_BACKGROUND_BRIGHTNESS * (rank as f64).sqrt());
        let is_bright = |&j: &usize| self.values.column(j).norm() >= min_norm;
        let kept: Vec<_> = (0..self.samples.len()).filter(is_bright).collect();
        let scale = (kept.len() as f64 / self.samples.len() as f64).sqrt();
        Self {
            values: self.values.select_columns(&kept) * scale,
            samples: kept.iter().map(|&j| self.samples[j]).collect(),
            basis: self.basis / scale,
            noise_stds: self.noise_stds * scale,
            ..self
        }
    }

    /// The linear form that is most nearly one on the samples, and its relative standard deviation.
    pub(super) fn fit_brightness(&self) -> (DVector<f64>, f64) {
        let (values, mean) = (&self.values, self.values.column_mean());
        let moments = product(values, &values.transpose()) / values.ncols() as f64;
        let form = moments.lu().solve(&mean).unwrap_or_else(|| mean.clone());
        let spread = (form.dot(&mean).recip() - 1.0).max(0.0).sqrt();
        (form, spread)
    }

    /// The covariance of the noise in the coefficients `inverse`·`values`.
    pub(super) fn compute_covariance(&self, inverse: &DMatrix<f64>) -> DMatrix<f64> {
        let factor = inverse * DMatrix::from_diagonal(&self.noise_stds);
        &factor * factor.transpose()
    }

    /// The factors that give each coordinate unit noise. That of the constant is large but finite.
    pub(super) fn compute_whitening(&self) -> DVector<f64> {
        let positive = self.noise_stds.iter().filter(|&&std| std > 0.0);
        let min_std = 1e-3 * positive.fold(1.0, |min, &std| std.min(min));
        self.noise_stds.map(|std| std.max(min_std).recip())
    }
}

/// The factor that makes a direction's coordinates estimate the signal's, if its `variance` is in
/// units of the noise's. Near the noise a singular vector is partly noise, and its variance is
/// inflated: for signal variance s it is (1 + s)(1 + β/s), and the squared cosine with the true
/// direction is (1 − β/s²)/(1 + β/s) (Paul 2007).
fn compute_shrinkage(variance: f64, aspect_ratio: f64) -> f64 {
    let half_sum = (variance - 1.0 - aspect_ratio) / 2.0;
    if half_sum.is_nan() || half_sum <= aspect_ratio.sqrt() {
        return MIN_SHRINKAGE;
    }
    let signal = half_sum * (1.0 + (1.0 - aspect_ratio / half_sum.powi(2)).sqrt());
    let squared_cosine = (1.0 - aspect_ratio / signal.powi(2)) / (1.0 + aspect_ratio / signal);
    (squared_cosine * signal / (variance - 1.0)).sqrt().max(MIN_SHRINKAGE)
}
