//! Whole products with the data. Missing entries count as zeros, and weights are not applied.

use super::blocks::multiply_data;
use crate::data::{Data, TileReader};
use crate::factors::{Basis, Factor};
use crate::kernels::{LANES, Lanes, Real, Rows, cross};
use crate::parallel::{Pass, panel_range};

impl<T: Real> Data<'_, T> {
    /// XᵀW, for a factor with an item for each feature. The result has one for each sample.
    pub fn tr_mul(&self, factor: &Factor<T>) -> Factor<T> {
        if self.has_blocks() {
            let factor = factor.clone();
            let factor = if self.is_transposed() { self.distribute(factor) } else { factor };
            return self.map_blocks(multiply_data, (&factor,));
        }
        let (features, samples) = self.shape();
        let rank = factor.rank();
        if self.is_dense_and_complete() && features > 4 * samples {
            return self.transposed().mul_by_group(factor);
        }
        let mut buffer = Rows::default();
        let basis = Basis::new(self, factor, &mut buffer);
        let mut product = Factor::zeros(samples, rank);
        product.for_panels(
            self.build_pass(rank),
            || TileReader::new(self),
            |reader, panel, out| {
                reader.visit(panel, |tile| tile.add_cross(&basis, tile.values, out));
            },
        );
        product
    }

    /// XHᵀ, for a factor with an item for each sample. The result has one for each feature.
    pub fn mul(&self, factor: &Factor<T>) -> Factor<T> {
        self.transposed().tr_mul(factor)
    }

    /// A pass whose groups each hold a features × `rank` sum. Each group is long enough for that
    /// to cost little.
    pub(crate) fn build_summing_pass(&self, per_entry: usize, rank: usize) -> Pass {
        self.build_pass(per_entry).limit_groups((self.samples() / (8 * rank).max(256)).max(2))
    }

    /// XHᵀ by groups of samples, since there are too few features to share among threads.
    fn mul_by_group(&self, factor: &Factor<T>) -> Factor<T> {
        let parts = self.build_summing_pass(factor.rank(), factor.rank()).map(|panels| {
            let (mut sum, mut tile) =
                (Factor::zeros(self.features(), factor.rank()), Rows::zeros(LANES));
            panels.for_each(|panel| {
                self.add_panel_product(panel, factor.panel(panel), &mut tile, &mut sum)
            });
            sum
        });
        Factor::sum(&parts)
    }

    /// Adds one panel of samples' part of XHᵀ to `sum`.
    pub(crate) fn add_panel_product(
        &self,
        panel: usize,
        coefficients: &[Lanes<T>],
        tile: &mut [Lanes<T>],
        sum: &mut Factor<T>,
    ) {
        let (samples, features) = (panel_range(panel, self.samples()), self.features());
        for (feature_panel, out) in sum.rows_mut().chunks_mut(coefficients.len()).enumerate() {
            self.read_transposed(panel_range(feature_panel, features), samples.clone(), tile);
            cross(coefficients, &tile[..samples.len()], out);
        }
    }
}
