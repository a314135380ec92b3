//! Products of a panel of samples with a few directions, by the fastest method that storage allows.
//!
//! Tiles put a sample in each lane, so samples stored one after another must be transposed. For a
//! few directions that costs more than the product, and such samples are read in place.

use crate::data::{Data, TileReader};
use crate::factors::{Basis, Factor};
use crate::kernels::dots::{Directions, MIN_FEATURE_COUNT, Samples};
use crate::kernels::{Isa, LANES, Lanes, Real, Rows, build_lanes, vectorize};
use crate::parallel::panel_range;

/// Samples read in place are scaled after their products, which must not overflow before that.
const MAX_SCALE: f64 = 1e9;

enum ReadStrategy<'d, T: Real> {
    InPlace {
        values: &'d [T],
        stride: usize,
        directions: Directions<T>,
    },
    /// With no basis if there are no directions.
    Tiles(Option<Basis<'d, T>>),
}

/// Projects samples on the components of a factor. Weights are not applied, and NaN spreads.
pub struct Projector<'d, T: Real> {
    data: &'d Data<'d, T>,
    strategy: ReadStrategy<'d, T>,
}

impl<'d, T: Real> Projector<'d, T> {
    /// `directions` has an item for each feature, and may have no components. `buffer` may be empty.
    pub fn new(data: &'d Data<'d, T>, directions: &'d Factor<T>, buffer: &'d mut Rows<T>) -> Self {
        let is_direct = (1.0 / MAX_SCALE..MAX_SCALE).contains(&data.scale())
            && data.features() >= MIN_FEATURE_COUNT;
        let strategy = match data.as_contiguous_samples().filter(|_| is_direct) {
            Some((values, stride)) => ReadStrategy::InPlace {
                values,
                stride,
                directions: Directions::new(directions.len(), directions.rank(), |i, k| {
                    directions.get(i, k)
                }),
            },
            None => ReadStrategy::Tiles(
                (directions.rank() > 0).then(|| Basis::new(data, directions, buffer)),
            ),
        };
        Self { data, strategy }
    }

    /// A function for one thread. Given a panel, it writes a row of products for each direction
    /// and, if asked, the squared norms. For dense data, fewer rows select the first directions.
    pub fn create_worker(&self) -> impl FnMut(usize, &mut [Lanes<T>], Option<&mut Lanes<f64>>) {
        let mut tiles = None;
        move |panel, products, norms| match &self.strategy {
            ReadStrategy::InPlace { values, stride, directions } => {
                self.read_in_place(values, *stride, directions, panel, products, norms)
            }
            ReadStrategy::Tiles(basis) => {
                let (reader, squares) = tiles
                    .get_or_insert_with(|| (TileReader::unmasked(self.data), Rows::zeros(LANES)));
                read_tiles(
                    reader,
                    squares.as_flattened_mut(),
                    basis.as_ref(),
                    panel,
                    products,
                    norms,
                );
            }
        }
    }

    fn read_in_place(
        &self,
        values: &[T],
        stride: usize,
        directions: &Directions<T>,
        panel: usize,
        products: &mut [Lanes<T>],
        norms: Option<&mut Lanes<f64>>,
    ) {
        let (range, scale) = (panel_range(panel, self.data.samples()), self.data.scale());
        let samples = Samples {
            values: &values[range.start * stride..],
            stride,
            features: self.data.features(),
            count: range.len(),
        };
        let mut squares = [T::ZERO; LANES];
        (T::kernels().dots)(
            Isa::detect(),
            samples,
            directions,
            products,
            norms.is_some().then_some(&mut squares),
        );
        squares[range.len()..].fill(T::ZERO);
        vectorize(
            #[inline(always)]
            || {
                for row in products {
                    *row = build_lanes(|lane| row[lane] * T::from_f64_lossy(scale));
                    if range.len() < LANES {
                        row[range.len()..].fill(T::ZERO);
                    }
                }
                if let Some(norms) = norms {
                    *norms = build_lanes(|lane| squares[lane].to_f64() * scale * scale);
                }
            },
        );
    }
}

fn read_tiles<T: Real>(
    reader: &mut TileReader<'_, T>,
    squares: &mut [T],
    basis: Option<&Basis<'_, T>>,
    panel: usize,
    products: &mut [Lanes<T>],
    norms: Option<&mut Lanes<f64>>,
) {
    let mut sums = [0.0; LANES];
    products.fill([T::ZERO; LANES]);
    reader.visit(panel, |tile| {
        if let Some(basis) = basis {
            tile.add_cross(basis, tile.values, products);
        }
        if norms.is_some() {
            vectorize(
                #[inline(always)]
                || {
                    squares
                        .iter_mut()
                        .zip(tile.values)
                        .for_each(|(square, &value)| *square = value * value)
                },
            );
            tile.add_by_sample(squares, &mut sums);
        }
    });
    if let Some(norms) = norms {
        *norms = sums;
    }
}

#[cfg(test)]
mod tests {
    use nalgebra::DMatrix;

    use super::*;

    fn check<T: Real>(data: &Data<'_, T>, x: &DMatrix<f64>, rank: usize) {
        let w = DMatrix::from_fn(x.nrows(), rank, |i, k| ((i + 3 * k) % 5) as f64);
        let (directions, mut buffer) = (Factor::from_columns(&w), Rows::default());
        let projector = Projector::new(data, &directions, &mut buffer);
        let (mut project, expected) =
            (projector.create_worker(), Factor::<T>::from_columns(&x.tr_mul(&w)));
        for panel in 0..expected.panels() {
            let (mut products, mut norms) = (vec![[T::ONE; LANES]; rank], [1.0; LANES]);
            project(panel, &mut products, Some(&mut norms));
            assert_eq!(products, expected.panel(panel));
            for (j, norm) in (panel * LANES..).zip(norms) {
                assert_eq!(norm, if j < x.ncols() { x.column(j).norm_squared() } else { 0.0 });
            }
            project(panel, &mut products[..rank / 2], None);
            assert_eq!(products, expected.panel(panel));
        }
    }

    #[test]
    fn both_strategies_match_the_plain_products() {
        for (features, samples, rank) in
            [(3, 5, 2), (16, 1, 0), (17, 33, 1), (31, 70, 5), (64, 31, 7)]
        {
            let x = DMatrix::from_fn(features, samples, |i, j| ((i * 7 + j * j) % 11) as f64 - 4.0);
            check(&Data::from(&x).scaled(2.0), &(&x * 2.0), rank);
            check(&Data::from(x.clone().cast::<f32>()), &x, rank);
            check(&Data::from(x.transpose()).transposed(), &x, rank);
        }
    }
}
