//! Nesterov's accelerated gradient on ‖V − WH‖₁ over H ≥ 0, smoothed to Huber's loss at μ.
//!
//! With L = ‖WᵀW‖₂/μ, step k from H₀ is
//!
//! ```text
//! Gₖ = Wᵀ·clip((WH − V)/μ, −1, 1)
//! Y = [H − Gₖ/L]₊        Z = [H₀ − (1/L)·Σᵢ (i + 1)/2·Gᵢ]₊        H = (2Z + (k + 1)Y)/(k + 3)
//! ```
//!
//! It costs 2r multiply-adds for each entry. Samples do not interact, so a panel takes all of its
//! steps while its part of V is in cache.
//!
//! Unlike the paper, it may read V only at some steps. After such a step s, it follows the quadratic
//! upper bound of the loss at Hₛ, whose gradient Gₛ + WᵀW(H − Hₛ)/μ costs r² for each sample. The
//! bound is exact while every residual is within μ.

use nalgebra::DMatrix;
use nmf_core::backend::{LANES, Lanes, Rows, accumulate, cross, predict, vectorize};
use nmf_core::{Factor, Real, linalg};

pub(super) struct Nesterov<'w, T: Real> {
    basis: &'w Factor<T>,
    gram: Vec<T>,
    steps: usize,
    gradient_interval: usize,
    smoothing: T,
    /// 1/(Lμ), since the gradient is kept multiplied by μ.
    step_size: T,
}

impl<'w, T: Real> Nesterov<'w, T> {
    /// `gram` is WᵀW for the `basis` W.
    pub(super) fn new(
        basis: &'w Factor<T>,
        gram: &DMatrix<f64>,
        smoothing: f64,
        steps: usize,
        gradient_interval: usize,
    ) -> Self {
        let largest =
            linalg::symmetric_eigen(gram).map_or(gram.trace(), |eigen| eigen.values.max());
        let step_size = T::from_f64_lossy(1.0 / largest);
        Self {
            basis,
            gram: gram.iter().map(|&x| T::from_f64_lossy(x)).collect(),
            steps,
            gradient_interval,
            smoothing: T::from_f64_lossy(smoothing),
            step_size: if step_size.is_finite() { step_size } else { T::ZERO },
        }
    }

    /// Moves a panel `h` towards `v`, which has a row for each feature.
    pub(super) fn update_panel(&self, v: &[Lanes<T>], h: &mut [Lanes<T>]) {
        let [mut gradient, mut dual_average, mut change, mut tile] =
            [h.len(), h.len(), h.len(), LANES].map(Rows::zeros);
        // Z before its projection.
        dual_average.copy_from_slice(h);
        for k in 0..self.steps {
            if k.is_multiple_of(self.gradient_interval) {
                self.compute_gradient(v, h, &mut tile, &mut gradient);
            } else {
                accumulate(&change, &self.gram, h.len(), &mut gradient);
            }
            let (step_size, weight, blend) = (
                self.step_size,
                T::from_f64_lossy(0.5 * (k as f64 + 1.0)),
                T::from_f64_lossy(2.0 / (k as f64 + 3.0)),
            );
            let outputs = h.as_flattened_mut().iter_mut().zip(change.as_flattened_mut());
            let sums = dual_average.as_flattened_mut().iter_mut().zip(gradient.as_flattened());
            vectorize(
                #[inline(always)]
                move || {
                    for ((h, change), (dual_average, &gradient)) in outputs.zip(sums) {
                        *dual_average -= weight * step_size * gradient;
                        let (y, z) = (
                            (*h - step_size * gradient).clamp_min(T::ZERO),
                            dual_average.clamp_min(T::ZERO),
                        );
                        let next = blend * z + (T::ONE - blend) * y;
                        (*h, *change) = (next, next - *h);
                    }
                },
            );
        }
    }

    /// Writes μ·G to `gradient`.
    fn compute_gradient(
        &self,
        v: &[Lanes<T>],
        h: &[Lanes<T>],
        tile: &mut [Lanes<T>],
        gradient: &mut Rows<T>,
    ) {
        gradient.clear();
        for (panel, v) in v.chunks(LANES).enumerate() {
            let (w, tile, limit) = (self.basis.panel(panel), &mut tile[..v.len()], self.smoothing);
            predict(w, h, tile);
            let entries = tile.as_flattened_mut().iter_mut().zip(v.as_flattened());
            vectorize(
                #[inline(always)]
                move || {
                    entries.for_each(|(p, &v)| *p = (*p - v).clamp_max(limit).clamp_min(-limit))
                },
            );
            cross(w, tile, gradient);
        }
    }
}
