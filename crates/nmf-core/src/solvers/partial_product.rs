//! The product of dense data with the factor that a pass updates, summed while each panel is in cache.

use super::loss_tracker::{Estimate, QuadraticChange};
use crate::data::Data;
use crate::factors::{Factor, Moments};
use crate::kernels::{LANES, Lanes, Real, Rows};

/// The part of one group of the pass.
pub(super) struct PartialProduct<'p, T: Real> {
    sum: &'p mut Factor<T>,
    /// If the product is with the factor's change, the moments of the other factor.
    other: Option<&'p Moments>,
    /// That change's quadratic term of the loss.
    pub(super) quadratic_change: Estimate,
}

impl<'p, T: Real> PartialProduct<'p, T> {
    pub(super) fn new(sum: &'p mut Factor<T>, other: Option<&'p Moments>) -> Self {
        Self { sum, other, quadratic_change: Estimate::default() }
    }

    /// Clears the sum, and returns the function that adds a panel, given before and after its update.
    pub(super) fn start(&mut self, data: &Data<'_, T>) -> impl FnMut(usize, [&[Lanes<T>]; 2]) {
        self.sum.rows_mut().fill([T::ZERO; LANES]);
        let (mut tile, mut change) = (Rows::zeros(LANES), self.other.map(QuadraticChange::new));
        move |panel, [before, after]| {
            let rows = match &mut change {
                Some(change) => change.add_panel(before, after, &mut self.quadratic_change),
                None => after,
            };
            data.add_panel_product(panel, rows, &mut tile, self.sum);
        }
    }
}
