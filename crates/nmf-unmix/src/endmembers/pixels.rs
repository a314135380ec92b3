//! A sample of the pixels in the signal subspace, with a model of their scatter.

use nalgebra::{DMatrix, DVector};
use nmf_core::Result;
use nmf_core::quantile::compute_median;
use nmf_separable::{Method, anchors};

use crate::noise::Noise;
use crate::scene::select_evenly;

/// A pixel is divided by at least this fraction of the median norm (ablation in docs/methods/unmix.md:
/// "normalization floor").
const MIN_NORMALIZATION_RATIO: f64 = 0.1;

/// Endmembers that are means of pixels.
pub(super) struct PixelMeans {
    /// Their coordinates.
    pub(super) vertices: DMatrix<f64>,
    /// For each, the columns of the sample that it averages.
    pub(super) members: Vec<Vec<usize>>,
}

pub(super) struct ProjectedPixels {
    pub(super) coordinates: DMatrix<f64>,
    /// The number of endmembers.
    pub(super) rank: usize,
    /// How many leading coordinates they span.
    pub(super) span: usize,
    /// Each pixel's norm in those.
    pub(super) norms: Vec<f64>,
    pub(super) median_norm: f64,
    /// The variance of a coordinate is `noise_variance` + `variability` × the pixel's norm.
    noise_variance: f64,
    variability: f64,
}

impl ProjectedPixels {
    pub(super) fn new(noise: &Noise, coordinates: DMatrix<f64>, rank: usize) -> Self {
        let span = rank.min(coordinates.nrows());
        let norms: Vec<f64> = coordinates.column_iter().map(|x| x.rows(0, span).norm()).collect();
        let mean_norm = norms.iter().sum::<f64>() / norms.len() as f64;
        // The unexplained variance is assumed to be as large inside the span as just outside it.
        let unexplained = noise.get_variance(span);
        Self {
            coordinates,
            rank,
            span,
            median_norm: compute_median(&mut norms.clone()),
            norms,
            noise_variance: unexplained.min(1.0),
            variability: (unexplained - noise.edge).max(0.0) / mean_norm,
        }
    }

    pub(super) fn len(&self) -> usize {
        self.norms.len()
    }

    pub(super) fn compute_variance(&self, norm: f64) -> f64 {
        self.noise_variance + self.variability * norm
    }

    /// The inner product of a pixel's leading coordinates with `direction`.
    pub(super) fn project(&self, pixel: usize, direction: &DVector<f64>) -> f64 {
        let coordinates = &self.coordinates.as_slice()[pixel * self.coordinates.nrows()..];
        direction.as_slice().iter().zip(coordinates).map(|(a, b)| a * b).sum()
    }

    /// The indices and the coordinates of at most `count` pixels.
    pub(super) fn subsample(&self, count: usize) -> (Vec<usize>, DMatrix<f64>) {
        let indices: Vec<_> = select_evenly(self.len(), count).collect();
        let coordinates = self.coordinates.select_columns(&indices);
        (indices, coordinates)
    }

    /// Two sets of extreme pixels. Lifted picks find dark materials but can mistake shade for one;
    /// picks among normalized pixels do the reverse.
    pub(super) fn pick_extremes(&self) -> [Result<Vec<usize>>; 2] {
        let lifted = anchors(&self.coordinates, self.rank, Method::Lifted);
        // Only SNPA can find more materials than there are bands.
        let second = if self.rank > self.span {
            anchors(&self.coordinates, self.rank, Method::Snpa)
        } else {
            let min_norm = MIN_NORMALIZATION_RATIO * self.median_norm;
            let normalize = |k, j| self.coordinates[(k, j)] / self.norms[j].max(min_norm);
            let normalized = DMatrix::from_fn(self.rank, self.len(), normalize);
            anchors(normalized, self.rank, Method::Preconditioned)
        };
        [lifted, second].map(|start| Ok(start?.indices))
    }
}
