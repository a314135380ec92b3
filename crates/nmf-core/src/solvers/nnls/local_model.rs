//! The second-order model of each sample's objective, for one panel.

use nalgebra::DMatrix;

use crate::data::Data;
use crate::factors::{Moments, Predictor};
use crate::kernels::{
    LANES, Lanes, Real, Rows, accumulate, build_lanes, compute_lane_dots, for_lanes,
    for_lanes_with, packed,
};
use crate::losses::{Coverage, Gaussian, SubproblemTerms};

/// The gradient and Hessian of the loss and the prior. The L1 and L2 terms are left to the
/// caller, which adds them in its own precision.
pub(super) struct LocalModel<'n, T: Real> {
    /// Minus the gradient.
    pub(super) negative_gradient: Rows<T>,
    /// The Hessian, as a lower triangle packed row by row. Empty if a working set replaces it.
    pub(super) grams: Rows<T>,
    terms: &'n SubproblemTerms,
    /// The prior's P, and each sample's multiple of it.
    pub(super) precision: Vec<T>,
    pub(super) prior_strengths: Lanes<T>,
    /// Each sample's multiple of μ, and ‖Wμ‖² if a pass skips zeros.
    mean_scales: Lanes<T>,
    mean_norm: f64,
    /// h − μ, and P times that.
    deviation: Rows<T>,
    prior_gradient: Rows<T>,
}

impl<'n, T: Real> LocalModel<'n, T> {
    pub(super) fn new(terms: &'n SubproblemTerms, has_hessian: bool) -> Self {
        let rank = terms.l1.len();
        let [negative_gradient, deviation, prior_gradient] = [(); 3].map(|()| Rows::zeros(rank));
        let precision = terms.prior.iter().flat_map(|prior| &prior.precision);
        Self {
            negative_gradient,
            grams: Rows::zeros(if has_hessian { packed(rank) } else { 0 }),
            terms,
            precision: precision.map(|&value| T::from_f64_lossy(value)).collect(),
            prior_strengths: [T::ZERO; LANES],
            mean_scales: [T::ONE; LANES],
            mean_norm: 0.0,
            deviation,
            prior_gradient,
        }
    }

    /// Gives the first `lanes` samples the prior in full.
    pub(super) fn set_prior_strengths(&mut self, lanes: usize) {
        self.prior_strengths = build_lanes(|lane| if lane < lanes { T::ONE } else { T::ZERO });
    }

    /// Gives each sample the strength and the mean that its weights and its size call for.
    pub(super) fn adapt_prior(
        &mut self,
        data: &Data<'_, T>,
        predictor: &mut Predictor<'_, T>,
        panel: usize,
    ) {
        let Some(prior) = &self.terms.prior else { return };
        // Σw, Σw², Σw·x·m and Σw·m², for the mean sample m.
        let mut sums = [[0.0; LANES]; 4];
        self.deviation
            .iter_mut()
            .zip(&prior.mean)
            .for_each(|(row, &mean)| *row = [T::from_f64_lossy(mean); LANES]);
        predictor.visit(panel, &self.deviation, |tile, means, terms| {
            tile.add_by_sample(tile.weights, &mut sums[0]);
            for (sum, (a, b)) in sums[1..].iter_mut().zip([
                (None, tile.weights),
                (Some(&*means), tile.values),
                (Some(&*means), &*means),
            ]) {
                terms
                    .iter_mut()
                    .zip(tile.weights)
                    .zip(b)
                    .for_each(|((term, &w), &b)| *term = w * b);
                terms.iter_mut().zip(a.unwrap_or_default()).for_each(|(term, &a)| *term *= a);
                tile.add_by_sample(terms, sum);
            }
        });
        let [weights, squares, cross, norms] = sums;
        if data.has_implicit_zeros() && self.mean_norm == 0.0 {
            let mean = DMatrix::from_column_slice(prior.mean.len(), 1, prior.mean.as_slice());
            self.mean_norm =
                Moments::from_factor(&predictor.basis.factor().mul_matrix(&mean)).gram[0];
        }
        // A pass that skips zeros is over complete data.
        let has_implicit_zeros = data.has_implicit_zeros();
        let cover = |lane: usize| match has_implicit_zeros {
            true => Coverage::COMPLETE,
            false => Coverage::new(weights[lane], squares[lane], data.features() as f64),
        };
        self.prior_strengths =
            build_lanes(|lane| T::from_f64_lossy(prior.compute_strength(cover(lane))));
        if !self.terms.sum_to_one {
            let get_norm =
                |lane: usize| if has_implicit_zeros { self.mean_norm } else { norms[lane] };
            self.mean_scales = build_lanes(|lane| {
                T::from_f64_lossy(Gaussian::compute_mean_scale(cross[lane] / get_norm(lane)))
            });
        }
    }

    /// Builds the model at `h`, where `add_sums` adds the loss's negative gradient and Hessian.
    pub(super) fn build<R>(
        &mut self,
        h: &[Lanes<T>],
        add_sums: impl FnOnce([&mut [Lanes<T>]; 2]) -> R,
    ) -> R {
        self.negative_gradient.clear();
        self.grams.clear();
        let result = add_sums([&mut self.negative_gradient, &mut self.grams]);
        if self.evaluate_prior(h) {
            let strengths = self.prior_strengths;
            for_lanes(
                &mut self.negative_gradient,
                &self.prior_gradient,
                |lane, negative_gradient, gradient| negative_gradient - strengths[lane] * gradient,
            );
            let row_count = if self.grams.is_empty() { 0 } else { h.len() };
            for (k, precision) in self.precision.chunks(h.len()).take(row_count).enumerate() {
                for_lanes_with(
                    &mut self.grams[packed(k)..][..=k],
                    h,
                    precision,
                    |&entry, lane, gram, _| gram + strengths[lane] * entry,
                );
            }
        }
        result
    }

    /// `losses` plus the penalties and the prior at `h`.
    pub(super) fn add_penalties(&mut self, mut losses: Lanes<f64>, h: &[Lanes<T>]) -> Lanes<f64> {
        for ((row, l1), l2) in h.iter().zip(&self.terms.l1).zip(&self.terms.l2) {
            losses
                .iter_mut()
                .zip(row)
                .for_each(|(sum, h)| *sum += h.to_f64() * (l1 + 0.5 * l2 * h.to_f64()));
        }
        if !self.evaluate_prior(h) {
            return losses;
        }
        let squares = compute_lane_dots(&self.deviation, &self.prior_gradient);
        build_lanes(|lane| losses[lane] + 0.5 * self.prior_strengths[lane].to_f64() * squares[lane])
    }

    /// Fills `deviation` and `prior_gradient`, if there is a prior.
    fn evaluate_prior(&mut self, h: &[Lanes<T>]) -> bool {
        let Some(prior) = &self.terms.prior else { return false };
        let scales = self.mean_scales;
        for_lanes_with(&mut self.deviation, h, prior.mean.as_slice(), |&mean, lane, _, h| {
            h - scales[lane] * T::from_f64_lossy(mean)
        });
        self.prior_gradient.clear();
        accumulate(&self.deviation, &self.precision, h.len(), &mut self.prior_gradient);
        true
    }
}
