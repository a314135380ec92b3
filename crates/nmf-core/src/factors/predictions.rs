//! The loop over the entries of X with their predictions WH.

use super::{Basis, Factor};
use crate::data::{Data, Tile, TileReader};
use crate::kernels::{LANES, Lanes, Real, Rows};
use crate::parallel::Pass;

/// Reads tiles together with their predictions. Each group of a pass needs one.
pub struct Predictor<'p, T: Real> {
    pub(crate) reader: TileReader<'p, T>,
    pub(crate) basis: &'p Basis<'p, T>,
    pub(crate) predicted: Rows<T>,
    pub(crate) scratch: Rows<T>,
}

impl<'p, T: Real> Predictor<'p, T> {
    /// `basis` must have been built for `data`.
    pub fn new(data: &'p Data<'p, T>, basis: &'p Basis<'p, T>) -> Self {
        let [predicted, scratch] = [(); 2].map(|()| Rows::zeros(LANES));
        Self { reader: TileReader::new(data), basis, predicted, scratch }
    }

    /// Calls `visit(tile, predicted, scratch)` on each tile of a panel with these `coefficients`.
    /// Both slices have a value for each entry of the tile.
    pub fn visit(
        &mut self,
        panel: usize,
        coefficients: &[Lanes<T>],
        mut visit: impl FnMut(&Tile<'_, T>, &mut [T], &mut [T]),
    ) {
        self.reader.visit(panel, |tile| {
            let predicted = tile.predict(self.basis, coefficients, &mut self.predicted);
            visit(tile, predicted, &mut self.scratch.as_flattened_mut()[..tile.values.len()]);
        });
    }
}

/// Calls `visit(accumulator, tile, predicted, scratch)` on every tile. Each group of `pass` takes
/// one of `accumulators`, which come back in order.
pub fn fold_predictions<T: Real, A: Send>(
    data: &Data<'_, T>,
    components: &Factor<T>,
    coefficients: &Factor<T>,
    pass: Pass,
    accumulators: impl IntoIterator<Item = A>,
    visit: impl Fn(&mut A, &Tile<'_, T>, &mut [T], &mut [T]) + Sync,
) -> Vec<A> {
    let mut buffer = Rows::default();
    let basis = Basis::new(data, components, &mut buffer);
    pass.map_with(accumulators, |panels, mut accumulator| {
        let mut predictor = Predictor::new(data, &basis);
        for panel in panels {
            predictor.visit(panel, coefficients.panel(panel), |tile, predicted, scratch| {
                visit(&mut accumulator, tile, predicted, scratch);
            });
        }
        accumulator
    })
}

/// `width` values for each sample, which start at zero. `visit(rows, tile, predicted, scratch)`
/// adds to the rows of the tile's panel, at about `cost` multiply-adds for each entry.
pub fn map_predictions<T: Real, U: Real>(
    data: &Data<'_, T>,
    components: &Factor<T>,
    coefficients: &Factor<T>,
    width: usize,
    cost: usize,
    visit: impl Fn(&mut [Lanes<U>], &Tile<'_, T>, &mut [T], &mut [T]) + Sync,
) -> Factor<U> {
    let (mut output, pass) =
        (Factor::zeros(data.samples(), width), data.build_pass(components.rank() + cost));
    let parts = pass.ranges().zip(pass.split(output.rows_mut(), width));
    fold_predictions(data, components, coefficients, pass, parts, |(panels, rows), tile, p, s| {
        visit(&mut rows[(tile.panel - panels.start) * width..][..width], tile, p, s);
    });
    output
}
