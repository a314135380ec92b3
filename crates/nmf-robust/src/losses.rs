//! Robust losses of the residual e = x − p, for [`Reweighted`](nmf_core::solvers::Reweighted).
//!
//! Each is ½e² near zero, so its weight there is one and penalties mean what they do in least
//! squares. Their parameters are positive, and at the problem's unit scale.

use nmf_core::{Loss, Real};

/// ½e² up to the threshold c, and c·|e| − ½c² beyond it.
///
/// This is also RNMF's loss, the minimum of ½(e − o)² + c·|o| over an outlier term o.
#[derive(Clone, Copy, Debug)]
pub struct Huber {
    /// c.
    pub threshold: f64,
}

impl<T: Real> Loss<T> for Huber {
    #[inline(always)]
    fn value(&self, x: T, p: T) -> T {
        let magnitude = (x - p).abs();
        let clipped = magnitude.clamp_max(T::from_f64_lossy(self.threshold));
        clipped * (magnitude - T::from_f64_lossy(0.5) * clipped)
    }

    #[inline(always)]
    fn weight(&self, x: T, p: T) -> T {
        (T::from_f64_lossy(self.threshold) / (x - p).abs()).clamp_max(T::ONE)
    }
}

/// δ²(√(1 + e²/δ²) − 1), the loss of HCNMF. It is also called pseudo-Huber.
#[derive(Clone, Copy, Debug)]
pub struct Hypersurface {
    /// δ.
    pub scale: f64,
}

impl<T: Real> Loss<T> for Hypersurface {
    #[inline(always)]
    fn value(&self, x: T, p: T) -> T {
        // This form does not cancel for a small residual.
        let root =
            (T::ONE + compute_squared_ratio(x - p, T::from_f64_lossy(1.0 / self.scale))).sqrt();
        (x - p) * ((x - p) / (T::ONE + root))
    }

    #[inline(always)]
    fn weight(&self, x: T, p: T) -> T {
        T::ONE / (T::ONE + compute_squared_ratio(x - p, T::from_f64_lossy(1.0 / self.scale))).sqrt()
    }
}

/// ½γ²·ln(1 + min(e², τ²)/γ²), the loss of CauchyNMF. It is truncated if τ is finite.
#[derive(Clone, Copy, Debug)]
pub struct Cauchy {
    /// γ.
    pub scale: f64,
    /// τ, the residual beyond which an entry has no weight.
    pub cutoff: f64,
}

impl Cauchy {
    /// The loss with no truncation.
    pub fn new(scale: f64) -> Self {
        Self { scale, cutoff: f64::INFINITY }
    }
}

impl<T: Real> Loss<T> for Cauchy {
    #[inline(always)]
    fn value(&self, x: T, p: T) -> T {
        let magnitude = (x - p).abs().clamp_max(T::from_f64_lossy(self.cutoff));
        let ratio = compute_squared_ratio(magnitude, T::from_f64_lossy(1.0 / self.scale));
        // The second term compensates for the rounding of 1 + ratio.
        let sum = T::ONE + ratio;
        T::from_f64_lossy(0.5 * self.scale * self.scale)
            * (sum.fast_ln() + (ratio - (sum - T::ONE)) / sum)
    }

    #[inline(always)]
    fn weight(&self, x: T, p: T) -> T {
        let weight =
            T::ONE / (T::ONE + compute_squared_ratio(x - p, T::from_f64_lossy(1.0 / self.scale)));
        if (x - p).abs() <= T::from_f64_lossy(self.cutoff) { weight } else { T::ZERO }
    }
}

/// (e/scale)², kept finite in `f32`.
#[inline(always)]
pub(crate) fn compute_squared_ratio<T: Real>(residual: T, inverse_scale: T) -> T {
    let ratio = residual * inverse_scale;
    (ratio * ratio).clamp_max(T::from_f64_lossy(1e36))
}
