//! XXᵀ and products with it. Weights are not applied, and NaN spreads to the result.

use nalgebra::DMatrix;

use crate::data::Data;
use crate::factors::{Factor, Moments, Projector, RUN_LENGTH};
use crate::kernels::{LANES, Real, Rows};
use crate::parallel::panel_range;

impl<T: Real> Data<'_, T> {
    /// XXᵀ, features × features, in one pass that visits the zeros of sparse data too.
    pub fn gram(&self) -> DMatrix<f64> {
        let (features, samples) = self.shape();
        let pass = self.with_dense_iteration().build_summing_pass(features / 2, features);
        let parts = pass.map(|panels| {
            let (mut sum, mut run) = (Moments::zeros(features), Rows::zeros(RUN_LENGTH * features));
            for first in panels.clone().step_by(RUN_LENGTH) {
                let count = RUN_LENGTH.min(panels.end - first);
                for (panel, rows) in (first..first + count).zip(run.chunks_mut(features.max(1))) {
                    for (block, rows) in rows.chunks_mut(LANES).enumerate() {
                        self.read(panel_range(block, features), panel_range(panel, samples), rows);
                    }
                }
                sum.add_run(&run[..count * features]);
            }
            sum
        });
        Moments::merge_all(parts, features).gram
    }

    /// X(XᵀW), for a factor with an item for each feature. Each panel of samples is read from
    /// memory once, and the zeros of sparse data are visited too.
    pub fn mul_gram(&self, factor: &Factor<T>) -> DMatrix<f64> {
        let (data, rank) = (self.with_dense_iteration(), factor.rank());
        let mut buffer = Rows::default();
        let projector = Projector::new(&data, factor, &mut buffer);
        let parts = data.build_summing_pass(2 * rank, rank).map(|panels| {
            let (mut project, mut sum) =
                (projector.create_worker(), Factor::zeros(data.features(), rank));
            let (mut along, mut tile) = (Rows::zeros(rank), Rows::zeros(LANES));
            for panel in panels {
                project(panel, &mut along, None);
                data.add_panel_product(panel, &along, &mut tile, &mut sum);
            }
            sum.cast::<f64>().to_columns()
        });
        parts.into_iter().fold(DMatrix::zeros(data.features(), rank), |total, part| total + part)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gram_products_match_the_plain_ones() {
        for (features, samples) in [(1, 1), (3, 700), (33, 31), (70, 3001)] {
            let x = DMatrix::from_fn(features, samples, |i, j| ((i * 7 + j * j) % 11) as f64 - 4.0);
            let w = DMatrix::from_fn(features, 4, |i, k| ((i + 3 * k) % 5) as f64);
            let (data, gram) = (Data::from(&x), &x * x.transpose());
            assert_eq!(data.gram(), gram);
            assert_eq!(data.mul_gram(&Factor::from_columns(&w)), gram * w);
        }
    }
}
