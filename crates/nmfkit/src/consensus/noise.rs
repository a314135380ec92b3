//! How much one more component would lower the loss of residuals that are only noise.
//!
//! Replicates agree on the leading direction of the noise too, so agreement alone is no evidence of
//! a component. That direction's gain is the largest squared singular value of the noise. For
//! independent entries of variance rᵢcⱼ/Σr, where r and c are the losses of the features and the
//! samples, it is the edge of the Marchenko-Pastur law for that profile (Hachem, Loubaton and Najim
//! 2007), with Tracy-Widom fluctuations (Johnstone 2001). For constant variance σ² the edge is
//! σ²(√features + √samples)².

/// The 99.9% quantile of the Tracy-Widom distribution for real matrices.
const TRACY_WIDOM_QUANTILE: f64 = 3.27;
const BISECTION_STEPS: usize = 12;
const MAX_ITERATIONS: usize = 200;
const TOLERANCE: f64 = 1e-5;

/// The noise of a fit: each feature's and each sample's loss, corrected for the fitted parameters.
pub(super) struct Noise {
    feature_losses: Vec<f64>,
    pub(super) sample_losses: Vec<f64>,
}

impl Noise {
    /// From the losses of a fit at `rank`, each multiplied by `factor`.
    pub(super) fn new(
        feature_losses: &[f64],
        sample_losses: &[f64],
        rank: usize,
        factor: f64,
    ) -> Self {
        let correct_for_fit =
            |losses| count_positive(losses) / (count_positive(losses) - rank as f64).max(1.0);
        let factor = factor * correct_for_fit(feature_losses) * correct_for_fit(sample_losses);
        let [feature_losses, sample_losses] = [feature_losses, sample_losses]
            .map(|losses| losses.iter().map(|loss| loss.max(0.0) * factor).collect());
        Self { feature_losses, sample_losses }
    }

    /// The gain that this noise exceeds once in 1,000 times.
    pub(super) fn estimate_gain(&self) -> f64 {
        let sides = [&self.feature_losses, &self.sample_losses];
        let [m, n] = sides.map(|losses| count_positive(losses).sqrt());
        if m * n == 0.0 {
            return 0.0;
        }
        let profiles = sides.map(|losses| {
            let total: f64 = losses.iter().sum();
            losses.iter().map(|loss| loss / total).collect()
        });
        let edge = self.sample_losses.iter().sum::<f64>() * find_edge(&profiles).powi(2);
        edge * (1.0 + TRACY_WIDOM_QUANTILE * (1.0 / m + 1.0 / n).cbrt() / (m + n))
    }
}

/// A feature or a sample without a residual, such as an empty one, adds no dimension.
fn count_positive(losses: &[f64]) -> f64 {
    losses.iter().filter(|&&loss| loss > 0.0).count() as f64
}

/// The largest singular value for profiles that each sum to one.
fn find_edge(profiles: &[Vec<f64>; 2]) -> f64 {
    let [r, c] =
        profiles.each_ref().map(|profile| profile.iter().copied().fold(0.0, f64::max).sqrt());
    let (mut low, mut high) = (r.max(c), r + c);
    for _ in 0..BISECTION_STEPS {
        let middle = 0.5 * (low + high);
        *if is_beyond_edge(middle, profiles) { &mut high } else { &mut low } = middle;
    }
    high
}

/// Whether u = Σ rᵢ/(z − rᵢv), v = Σ cⱼ/(z − cⱼu) has a positive solution. The iteration rises
/// from zero to that solution, or else past a pole.
fn is_beyond_edge(z: f64, [r, c]: &[Vec<f64>; 2]) -> bool {
    let sum_terms = |profile: &[f64], other: f64| -> f64 {
        profile.iter().map(|&x| x / (z - x * other).max(0.0)).sum()
    };
    let mut v = 0.0;
    for _ in 0..MAX_ITERATIONS {
        let next = sum_terms(c, sum_terms(r, v));
        if !next.is_finite() || next - v <= TOLERANCE * next {
            return next.is_finite();
        }
        v = next;
    }
    true
}

#[cfg(test)]
mod tests {
    use nalgebra::DMatrix;
    use nmf_core::backend::create_rng;
    use rand::RngExt;

    use super::*;

    #[test]
    fn bound_is_just_above_the_largest_singular_value() {
        for (seed, spread) in [(0, 0.0), (1, 1.0), (2, 3.0)] {
            let mut rng = create_rng(seed, 0);
            let noise = DMatrix::from_fn(150, 400, |i, j| {
                let std = (1.0 + spread * i as f64 / 150.0) * (1.0 + spread * (j % 7) as f64);
                std * rng.sample::<f64, _>(rand_distr::StandardNormal)
            });
            let squares = noise.map(|x| x * x);
            let (rows, columns) = (squares.column_sum(), squares.row_sum());
            let bound = Noise::new(rows.as_slice(), columns.as_slice(), 0, 1.0).estimate_gain();
            let ratio = bound / nmf_core::linalg::svd(&noise).unwrap().values[0].powi(2);
            assert!((1.0..1.2).contains(&ratio), "{ratio} at spread {spread}");
        }
    }
}
