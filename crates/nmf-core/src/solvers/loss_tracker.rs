//! The least-squares loss of a close fit, from its changes.
//!
//! ½‖X‖² − ⟨X, WH⟩ + ½⟨WᵀW, HHᵀ⟩ has a rounding error of ε·‖X‖², and the residuals take a pass over
//! the data. But when an item moves from a to a + d, the loss changes by ½dᵀG(2a + d) − dᵀc, where
//! G is the other factor's Gram matrix and c its product with the data. The error of that is in
//! proportion to d, and it costs r² multiply-adds for each item.

use std::ops::AddAssign;

use super::FactorState;
use crate::factors::{Factor, Moments};
use crate::kernels::{Lanes, Real, Rows, accumulate, compute_lane_dots, for_lanes, sum_lanes};
use crate::parallel::Pass;

/// A loss or a change of it, with a bound on its rounding error.
#[derive(Clone, Copy, Default)]
pub(super) struct Estimate {
    pub(super) value: f64,
    pub(super) error: f64,
}

impl AddAssign for Estimate {
    fn add_assign(&mut self, other: Self) {
        (self.value, self.error) = (self.value + other.value, self.error + other.error);
    }
}

/// Computes ½dᵀG(2a + d) for the panels of one group.
pub(super) struct QuadraticChange<T> {
    gram: Vec<T>,
    /// d, a + d/2, and G times that.
    buffers: [Rows<T>; 3],
}

impl<T: Real> QuadraticChange<T> {
    /// G is the Gram matrix of `other`.
    pub(super) fn new(other: &Moments) -> Self {
        let gram = other.gram.as_slice().iter().map(|&entry| T::from_f64_lossy(entry)).collect();
        let buffers = [(); 3].map(|()| Rows::zeros(other.sums.len()));
        Self { gram, buffers }
    }

    /// Adds the term of one panel to `total`, and returns its d.
    pub(super) fn add_panel(
        &mut self,
        before: &[Lanes<T>],
        after: &[Lanes<T>],
        total: &mut Estimate,
    ) -> &[Lanes<T>] {
        let [difference, midpoint, product] = &mut self.buffers;
        difference.copy_from_slice(after);
        for_lanes(difference, before, |_, after, before| after - before);
        midpoint.copy_from_slice(after);
        for_lanes(midpoint, before, |_, after, before| T::from_f64_lossy(0.5) * (after + before));
        product.clear();
        accumulate(midpoint, &self.gram, after.len(), product);
        let value = sum_products(difference, product);
        for_lanes(midpoint, difference, |_, _, difference| difference.abs());
        let error = T::EPSILON.to_f64() * sum_products(midpoint, product).abs();
        *total += Estimate { value, error };
        difference
    }
}

fn sum_products<T: Real>(a: &[Lanes<T>], b: &[Lanes<T>]) -> f64 {
    sum_lanes(&compute_lane_dots(a, b))
}

/// The loss at the points of the factors that a step updates first and second.
pub(super) struct LossTracker<T: Real> {
    /// The product of the data with the first factor, as the sum of its changes.
    product: Factor<T>,
    /// The largest sum of each component of that factor, which sets the product's rounding error.
    peak_sums: Vec<f64>,
    /// Where the second factor is.
    point: Factor<T>,
    loss: Estimate,
    /// The sums of both points, which a restart changes.
    sums: [Vec<f64>; 2],
}

impl<T: Real> LossTracker<T> {
    /// Starts from the exact `loss` at the first factor's point and the second one's last update.
    pub(super) fn new(product: Factor<T>, loss: f64, factors: [&FactorState<T>; 2]) -> Self {
        let (peak_sums, point) = (factors[0].moments().sums.clone(), factors[1].updated().clone());
        let loss = Estimate { value: loss, error: 0.0 };
        let mut tracker = Self { product, peak_sums, point, loss, sums: Default::default() };
        tracker.move_second(factors);
        tracker
    }

    /// Whether the factors are where the last step left them.
    pub(super) fn is_current(&self, factors: [&FactorState<T>; 2]) -> bool {
        factors.iter().zip(&self.sums).all(|(factor, sums)| factor.moments().sums == *sums)
    }

    /// Follows the `first` factor, given the product of the data with its change. Returns the
    /// product with the factor, unless a component has shrunk so far that it is inexact.
    pub(super) fn move_first(
        &mut self,
        first: &Moments,
        product_change: &Factor<T>,
        quadratic_changes: impl IntoIterator<Item = Estimate>,
    ) -> Option<Factor<T>> {
        quadratic_changes.into_iter().for_each(|change| self.loss += change);
        self.loss.value -= sum_products(product_change.rows(), self.point.rows());
        self.product.add(product_change);
        let is_exact = self.peak_sums.iter_mut().zip(&first.sums).all(|(peak, &sum)| {
            *peak = peak.max(sum);
            2.0 * sum >= *peak
        });
        is_exact.then(|| self.product.clone())
    }

    /// Follows the second factor, and returns the loss at its update before extrapolation.
    pub(super) fn move_second(
        &mut self,
        factors @ [first, second]: [&FactorState<T>; 2],
    ) -> Estimate {
        let (length, rank) = (self.point.len(), self.point.rank());
        let parts = Pass::new(length, 2 * length * rank * (rank + 32)).map(|panels| {
            let (mut change, mut totals) =
                (QuadraticChange::new(first.moments()), [Estimate::default(); 2]);
            for panel in panels {
                for (total, target) in totals.iter_mut().zip([second.updated(), second.point()]) {
                    let difference =
                        change.add_panel(self.point.panel(panel), target.panel(panel), total);
                    total.value -= sum_products(difference, self.product.panel(panel));
                }
            }
            totals
        });
        let mut loss = self.loss;
        for [to_update, to_point] in parts {
            loss += to_update;
            self.loss += to_point;
        }
        self.point.rows_mut().copy_from_slice(second.point().rows());
        self.sums = factors.map(|factor| factor.moments().sums.clone());
        loss
    }
}
