//! Selecting and reordering the features or samples of a matrix.

use nmf_core::data::Element;

use super::{LabelledMatrix, Storage};
use crate::array::{Array, Order};
use crate::error::{ErrorKind, Result};
use crate::sparse::{Sparse, Triplets};
use crate::values::{Values, with_dtype};

impl LabelledMatrix {
    /// A matrix whose feature `i` is this one's feature `sources[i]`, or zeros for `None`.
    /// The features lose their labels and their grid.
    ///
    /// # Panics
    /// If an index is out of range.
    pub fn select_features(mut self, sources: &[Option<usize>]) -> Result<Self, ErrorKind> {
        self.storage = self.select_columns(sources)?;
        (self.features.labels, self.features.grid) = (None, None);
        Ok(self)
    }

    /// As [`select_features`](Self::select_features), for the samples.
    pub fn select_samples(self, sources: &[Option<usize>]) -> Result<Self, ErrorKind> {
        self.swap_axes().select_features(sources).map(Self::swap_axes)
    }

    fn select_columns(&self, sources: &[Option<usize>]) -> Result<Storage, ErrorKind> {
        let [rows, columns] = self.shape();
        let shape = [rows, sources.len()];
        let select_dense = |array: &Array| {
            let values: Values =
                with_dtype!(array.values().dtype(), E => gather::<E>(array, sources).into());
            Array::new(&shape, Order::RowMajor, values).map(Storage::Dense)
        };
        Ok(match &self.storage {
            Storage::Dense(array) => select_dense(array)?,
            Storage::Sparse(sparse) => {
                let targets = invert_selection(sources, columns);
                let mut selected = Triplets::default();
                for (row, column, value) in sparse.entries() {
                    targets[column].inspect(|&target| selected.push(row as u32, target, value));
                }
                Storage::Sparse(Sparse::from_triplets(shape, &[selected])?)
            }
            Storage::Deferred(deferred) => {
                Storage::Deferred(Box::new(deferred.clone().select_columns(sources)))
            }
            Storage::Cube(cube) => match cube.select_bands(sources) {
                Some(selected) => Storage::Cube(selected),
                None => select_dense(&cube.to_converted_array())?,
            },
        })
    }
}

/// For each of `count` indices, its position in `sources`.
pub(super) fn invert_selection(sources: &[Option<usize>], count: usize) -> Vec<Option<u32>> {
    let mut targets = vec![None; count];
    for (target, source) in sources.iter().enumerate() {
        source.inspect(|&source| targets[source] = Some(target as u32));
    }
    targets
}

fn gather<E: Element>(array: &Array, sources: &[Option<usize>]) -> Vec<E> {
    let (stored, [row_stride, column_stride]) = (array.values().cast_slice::<E>(), array.strides());
    let gather_row = |row: usize| {
        let get_value = move |column: usize| stored[row * row_stride + column * column_stride];
        sources.iter().map(move |source| source.map_or(E::zeroed(), get_value))
    };
    (0..array.shape()[0]).flat_map(gather_row).collect()
}
