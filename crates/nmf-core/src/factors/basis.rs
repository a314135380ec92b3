//! Products of a tile with the factor that a pass holds fixed.

use super::Factor;
use crate::data::tile::Layout;
use crate::data::{Data, Tile};
use crate::kernels::{self, Isa, LANES, Lanes, Lines, Real, Rows, for_lanes, packed, pad_rank};
use crate::parallel::Pass;

/// The minimum number of rows of a Gram matrix in one product. Fewer would be bound by latency.
pub(crate) const GRAM_BATCH_ROWS: usize = 36;

/// The factor that a pass holds fixed, arranged for that pass's tiles.
pub struct Basis<'f, T: Real> {
    factor: &'f Factor<T>,
    /// For sparse tiles, a padded row for each feature.
    by_feature: &'f [T],
}

impl<'f, T: Real> Basis<'f, T> {
    /// `factor` has an item for each feature of `data`. `buffer` may start empty, and grows as needed.
    pub fn new(data: &Data<'_, T>, factor: &'f Factor<T>, buffer: &'f mut Rows<T>) -> Self {
        data.prepare_pass();
        if !data.is_sparse() {
            return Self { factor, by_feature: &[] };
        }
        let padded = pad_rank::<T>(factor.rank());
        if buffer.len() != factor.panels() * padded {
            *buffer = Rows::zeros(factor.panels() * padded);
        }
        let pass = Pass::new(factor.len(), 16 * factor.len() * padded);
        pass.map_with(pass.split(buffer, padded), |panels, rows| {
            let mut source = Rows::zeros(padded);
            for (panel, out) in panels.zip(rows.chunks_mut(padded)) {
                source[..factor.rank()].copy_from_slice(factor.panel(panel));
                (T::kernels().transpose)(
                    Isa::detect(),
                    Lines::from_rows(&source),
                    T::ONE,
                    out.as_flattened_mut(),
                    padded,
                    LANES,
                );
            }
        });
        Self { factor, by_feature: buffer.as_flattened() }
    }

    /// The factor itself.
    pub fn factor(&self) -> &'f Factor<T> {
        self.factor
    }

    /// The values of one feature, and then padding. The data must be sparse.
    pub(crate) fn get_feature_row(&self, feature: usize) -> &'f [T] {
        let padded = pad_rank::<T>(self.factor.rank());
        &self.by_feature[feature * padded..][..padded]
    }
}

impl<T: Real> Tile<'_, T> {
    /// WH at each entry, for this panel's `coefficients`, in the first part of `buffer`.
    pub fn predict<'b>(
        &self,
        basis: &Basis<'_, T>,
        coefficients: &[Lanes<T>],
        buffer: &'b mut [Lanes<T>],
    ) -> &'b mut [T] {
        let out = &mut buffer.as_flattened_mut()[..self.values.len()];
        match &self.layout {
            Layout::Dense(panel) => {
                kernels::predict(basis.factor.panel(*panel), coefficients, out.as_chunks_mut().0)
            }
            Layout::Sparse(entries) => (T::kernels().sparse_predict)(
                Isa::detect(),
                entries,
                basis.by_feature,
                coefficients,
                out,
            ),
        }
        out
    }

    /// Adds WᵀE to `out`, where E holds one of `entry_values` at each entry.
    pub fn add_cross(&self, basis: &Basis<'_, T>, entry_values: &[T], out: &mut [Lanes<T>]) {
        let entry_values = &entry_values[..self.values.len()];
        match &self.layout {
            Layout::Dense(panel) => {
                kernels::cross(basis.factor.panel(*panel), entry_values.as_chunks().0, out)
            }
            Layout::Sparse(entries) => {
                (T::kernels().sparse_cross)(
                    Isa::detect(),
                    entries,
                    entry_values,
                    basis.by_feature,
                    out,
                );
            }
        }
    }

    /// Adds each sample's Wᵀ·diag(`entry_values`)·W to `out`, as a lower triangle packed row by row.
    /// `scratch` has `rank` + [`GRAM_BATCH_ROWS`] rows.
    pub(crate) fn add_grams(
        &self,
        basis: &Basis<'_, T>,
        entry_values: &[T],
        out: &mut [Lanes<T>],
        scratch: &mut [Lanes<T>],
    ) {
        let (rank, entry_values) = (basis.factor.rank(), &entry_values[..self.values.len()]);
        match &self.layout {
            Layout::Dense(panel) => {
                let w = basis.factor.panel(*panel);
                let mut first = 0;
                for k in 0..rank {
                    let products = &mut scratch[packed(k) - first..];
                    let row = w[k];
                    for_lanes(products, &w[..=k], move |i, _, other| row[i] * other);
                    let end = packed(k + 1);
                    if end - first >= GRAM_BATCH_ROWS || k + 1 == rank {
                        let weights = entry_values.as_chunks().0;
                        kernels::cross(&scratch[..end - first], weights, &mut out[first..end]);
                        first = end;
                    }
                }
            }
            Layout::Sparse(entries) => (T::kernels().sparse_grams)(
                Isa::detect(),
                entries,
                entry_values,
                basis.by_feature,
                rank,
                out,
            ),
        }
    }
}
