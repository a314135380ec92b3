//! How much noise each algorithm is proven to tolerate, and the error bound that follows.
//!
//! The model is Ã = FW + N, with F of rank r ≥ 2 among the columns of FW, and no column of W
//! summing to more than 1. The error is maxⱼ ‖ã_I(j) − fⱼ‖₂, under the best matching of the picks
//! I. The numbering is that of Mizutani, arXiv:1506.08387.

use nalgebra::DMatrix;
use nmf_core::{Error, Result, linalg};

/// The rank, smallest singular value and condition number of F.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Conditioning {
    rank: usize,
    sigma_min: f64,
    kappa: f64,
}

impl Conditioning {
    /// Measures F, which must have at least two columns, all independent.
    pub fn of(vertices: &DMatrix<f64>) -> Result<Self> {
        let rank = vertices.ncols();
        Error::check_parameter(rank >= 2, "rank", rank, "at least 2 for the theorems")?;
        let values = linalg::svd(vertices)?.values;
        let min_value = values[0] * f64::EPSILON * rank as f64;
        let independent = values.iter().filter(|&&value| value > min_value).count();
        if independent < rank {
            return Err(Error::TooFewIndependent { requested: rank, independent });
        }
        Ok(Self { rank, sigma_min: values[rank - 1], kappa: values[0] / values[rank - 1] })
    }

    /// The smallest singular value of F.
    pub fn sigma_min(&self) -> f64 {
        self.sigma_min
    }

    /// κ, the largest singular value of F over its smallest.
    pub fn kappa(&self) -> f64 {
        self.kappa
    }
}

/// A guarantee: noise of size ε, up to `noise_allowed`, gives an error of at most `growth`·ε.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Bound {
    /// The limit on ε, in the data's units. Each theorem says how ε is measured.
    pub noise_allowed: f64,
    /// The largest ratio of the error to ε.
    pub growth: f64,
}

impl Bound {
    /// The largest error at this noise, or `None` if it exceeds the theorem's limit.
    pub fn error_at(&self, noise: f64) -> Option<f64> {
        let is_covered = (0.0..self.noise_allowed).contains(&noise);
        is_covered.then_some(self.growth * noise)
    }
}

/// Theorem 1, for SPA. ε is the largest norm of a column of N.
pub fn theorem_1(vertices: Conditioning) -> Bound {
    let growth = 1.0 + 80.0 * vertices.kappa.powi(2);
    let fraction = (0.5 / (vertices.rank as f64 - 1.0).sqrt()).min(0.25);
    Bound { noise_allowed: fraction * vertices.sigma_min / growth, growth }
}

/// Theorem 2, for preconditioned SPA. ε is the spectral norm of N.
pub fn theorem_2(vertices: Conditioning) -> Bound {
    Bound {
        noise_allowed: vertices.sigma_min / (1225.0 * (vertices.rank as f64).sqrt()),
        growth: 432.0 * vertices.kappa + 4.0,
    }
}

/// Corollary 1 in the form that its proof gives, for preconditioned SPA on m `samples`.
/// ε is the largest norm of a column of N, and the bound is Theorem 2 with ‖N‖₂ ≤ √m·ε.
pub fn corollary_1(vertices: Conditioning, samples: usize) -> Bound {
    let printed = corollary_1_as_printed(vertices, samples);
    Bound { growth: printed.growth * (samples as f64).sqrt(), ..printed }
}

/// Corollary 1 as the paper prints it, without the factor √m on the error. It holds in all our
/// tests, but the paper's argument does not prove it: rely on [`corollary_1`].
pub fn corollary_1_as_printed(vertices: Conditioning, samples: usize) -> Bound {
    let spectral = theorem_2(vertices);
    Bound { noise_allowed: spectral.noise_allowed / (samples as f64).sqrt(), ..spectral }
}
