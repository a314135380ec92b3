//! Noisy separable matrices Ã = FW + N, in which each column of F is also a column of FW.
//!
//! These are the experiments of Gillis and Vavasis (2014, 2015) and of Mizutani (arXiv:1506.08387).
//! F is uniform on [0, 1] and the columns are shuffled.

use nalgebra::{DMatrix, DVector};
use nmf_core::backend::SeededRng as Rng;
use nmf_core::{Error, Result};
use rand::RngExt;
use rand::seq::SliceRandom;

use crate::random::{self, Stream};

/// The fraction of δ that goes to Gaussian noise in [`Generator::noisy_middle_points`].
const GAUSSIAN_FRACTION: f64 = 0.1;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Mixing {
    MiddlePoints { gaussian_fraction: f64 },
    Dirichlet { samples: usize },
}

/// A family of separable problems, indexed by the noise level δ and a seed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Generator {
    features: usize,
    rank: usize,
    mixing: Mixing,
    condition: Option<f64>,
}

impl Generator {
    /// The vertices and the middle of every pair. Each middle point a moves outwards, by
    /// δ·(a − the mean vertex).
    pub fn middle_points(features: usize, rank: usize) -> Self {
        let mixing = Mixing::MiddlePoints { gaussian_fraction: 0.0 };
        Self { features, rank, mixing, condition: None }
    }

    /// Middle points that move 0.9 as far, plus Gaussian noise of deviation 0.1·δ on every entry.
    pub fn noisy_middle_points(features: usize, rank: usize) -> Self {
        let mixing = Mixing::MiddlePoints { gaussian_fraction: GAUSSIAN_FRACTION };
        Self { features, rank, mixing, condition: None }
    }

    /// The vertices and random mixtures of them, `samples` columns in all, plus Gaussian noise of
    /// deviation δ. The Dirichlet distribution's parameters are themselves uniform on (0, 1].
    pub fn dirichlet(features: usize, samples: usize, rank: usize) -> Self {
        Self { features, rank, mixing: Mixing::Dirichlet { samples }, condition: None }
    }

    /// Replaces F's singular values by a geometric sequence from 1 to 1/`condition`.
    /// F may then have negative entries.
    #[must_use]
    pub fn condition(self, condition: f64) -> Self {
        Self { condition: Some(condition), ..self }
    }

    /// One problem. For a given seed, only the size of the noise changes with `delta`.
    pub fn generate(self, delta: f64, seed: u64) -> Result<Separable> {
        self.validate(delta)?;
        let mut rng = Stream::Separable.create_rng(seed);
        let vertices = self.sample_vertices(&mut rng);
        let weights = self.sample_weights(&mut rng);
        let noise = self.sample_unit_noise(&vertices, &weights, &mut rng) * delta;

        let mut order: Vec<usize> = (0..weights.ncols()).collect();
        order.shuffle(&mut rng);
        let mut indices: Vec<usize> = (0..order.len()).filter(|&j| order[j] < self.rank).collect();
        indices.sort_by_key(|&j| order[j]);
        let (weights, noise) = (weights.select_columns(&order), noise.select_columns(&order));
        Ok(Separable { data: &vertices * &weights + &noise, vertices, weights, noise, indices })
    }

    fn validate(self, delta: f64) -> Result<()> {
        let Self { features, rank, .. } = self;
        Error::check_non_negative("delta", delta)?;
        Error::check_parameter(rank > 0, "rank", rank, "at least 1")?;
        Error::check_parameter(features > 0, "features", features, "at least 1")?;
        if let Mixing::Dirichlet { samples } = self.mixing {
            let requirement = format!("at least the rank, {rank}");
            Error::check_parameter(samples >= rank, "samples", samples, requirement)?;
        }
        let condition = self.condition.unwrap_or(1.0);
        Error::check_parameter(condition >= 1.0, "condition", condition, "at least 1")
    }

    fn sample_vertices(self, rng: &mut Rng) -> DMatrix<f64> {
        let uniform = random::sample_uniform(self.features, self.rank, rng);
        let Some(condition) = self.condition else {
            return uniform;
        };
        let mut svd = uniform.svd(true, true);
        let count = svd.singular_values.len();
        let ratio = condition.powf(-1.0 / (count - 1).max(1) as f64);
        svd.singular_values = DVector::from_fn(count, |i, _| ratio.powi(i as i32));
        svd.recompose().expect("both sets of singular vectors were computed")
    }

    /// W before the shuffle: the identity, then the mixtures.
    fn sample_weights(self, rng: &mut Rng) -> DMatrix<f64> {
        let r = self.rank;
        let mixtures = match self.mixing {
            Mixing::MiddlePoints { .. } => {
                let pairs: Vec<_> = (0..r).flat_map(|a| (0..a).map(move |b| [a, b])).collect();
                DMatrix::from_fn(r, pairs.len(), |i, j| 0.5 * f64::from(pairs[j].contains(&i)))
            }
            Mixing::Dirichlet { samples } => {
                let parameters: Vec<f64> = (0..r).map(|_| 1.0 - rng.random::<f64>()).collect();
                random::sample_dirichlet(&parameters, samples - r, rng)
            }
        };
        let mut weights = mixtures.insert_columns(0, r, 0.0);
        weights.fill_diagonal(1.0);
        weights
    }

    /// N for δ = 1.
    fn sample_unit_noise(self, f: &DMatrix<f64>, w: &DMatrix<f64>, rng: &mut Rng) -> DMatrix<f64> {
        let gaussian = random::sample_normal(self.features, w.ncols(), rng);
        let Mixing::MiddlePoints { gaussian_fraction } = self.mixing else {
            return gaussian;
        };
        let mut displacement = f * w.add_scalar(-1.0 / self.rank as f64);
        displacement.columns_mut(0, self.rank).fill(0.0);
        displacement * (1.0 - gaussian_fraction) + gaussian * gaussian_fraction
    }
}

/// The two ways in which the theorems measure noise.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NoiseNorm {
    /// ‖N‖₂, the largest singular value.
    Spectral,
    /// The largest Euclidean norm of a column.
    LargestColumn,
}

/// A separable problem with its ground truth.
#[derive(Clone, Debug, PartialEq)]
pub struct Separable {
    /// Ã = FW + N.
    pub data: DMatrix<f64>,
    /// F, a vertex in each column.
    pub vertices: DMatrix<f64>,
    /// W, whose columns sum to one.
    pub weights: DMatrix<f64>,
    /// N.
    pub noise: DMatrix<f64>,
    /// The column of `data` that holds each vertex.
    pub indices: Vec<usize>,
}

impl Separable {
    /// The size of the noise.
    pub fn compute_noise_norm(&self, norm: NoiseNorm) -> f64 {
        match norm {
            NoiseNorm::Spectral => self.noise.singular_values().max(),
            NoiseNorm::LargestColumn => {
                self.noise.column_iter().map(|n| n.norm()).fold(0.0, f64::max)
            }
        }
    }

    /// The same problem with its noise scaled to `size`. Zero noise is unchanged.
    #[must_use]
    pub fn with_noise_size(mut self, norm: NoiseNorm, size: f64) -> Self {
        let current_size = self.compute_noise_norm(norm);
        if current_size > 0.0 {
            self.noise *= size / current_size;
            self.data = &self.vertices * &self.weights + &self.noise;
        }
        self
    }
}
