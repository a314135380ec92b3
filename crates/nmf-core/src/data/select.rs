//! Copies of part of the data.

use nalgebra::DMatrix;

use super::{Data, Storage, StorageView, Weights};
use crate::error::Result;
use crate::kernels::{LANES, Real};
use crate::parallel::monitor::unwind_with_error;
use crate::parallel::panel_range;

impl<T: Real> Data<'_, T> {
    /// A copy of some samples, in the order given, with their weights. It stays sparse if it was.
    pub fn select_samples(&self, samples: &[usize]) -> Result<Data<'static, T>> {
        if let Some(outside) = samples.iter().find(|&&sample| sample >= self.samples()) {
            return Err(crate::error::Error::parameter(
                "a selected sample",
                outside,
                format!("below {}", self.samples()),
            ));
        }
        let selected = match self.has_blocks() {
            true => self.gather_samples(samples)?,
            false => self.select_from(&self.values, samples),
        };
        let selected = selected.with_absent(self.absent);
        let selected = Data {
            has_dense_iteration: self.has_dense_iteration,
            declared_absent: self.declared_absent,
            ..selected
        };
        match &self.weights {
            Some(Weights { dense, .. }) => selected.with_weights(self.select_from(dense, samples)),
            None => Ok(selected),
        }
    }

    /// A copy of some features, in the order given, with their weights. It stays sparse if it was.
    pub fn select_features(&self, features: &[usize]) -> Result<Data<'static, T>> {
        Ok(self.transposed().select_samples(features)?.transposed())
    }

    /// Some samples as they are, NaN included, as the columns of a dense matrix.
    pub fn columns(&self, samples: &[usize]) -> DMatrix<T> {
        if self.has_blocks() {
            let copy =
                self.gather_samples(samples).unwrap_or_else(|error| unwind_with_error(error));
            return copy.columns(&Vec::from_iter(0..samples.len()));
        }
        let features = self.features();
        let mut matrix = DMatrix::zeros(features, samples.len());
        let (to_transposed, mut row) = (self.values.to_transposed(), [[T::ZERO; LANES]]);
        for (&sample, column) in
            samples.iter().zip(matrix.as_mut_slice().chunks_mut(features.max(1)))
        {
            if let Storage::Sparse(sparse) = &self.values.storage {
                let lines = sparse.compressed_by_lane(self.values.transposed);
                lines.line(sample).for_each(|e| {
                    column[lines.indices[e] as usize] =
                        T::from_f64_lossy(self.values.read_masked(lines.value(e)))
                });
                continue;
            }
            for (panel, out) in column.chunks_mut(LANES).enumerate() {
                to_transposed.read(sample..sample + 1, panel_range(panel, features), &mut row);
                out.copy_from_slice(&row[0][..out.len()]);
            }
        }
        matrix
    }

    pub(super) fn select_from(
        &self,
        view: &StorageView<'_>,
        samples: &[usize],
    ) -> Data<'static, T> {
        let Storage::Sparse(sparse) = &view.storage else {
            let unweighted = Data::<T> { values: view.clone(), ..Data::new(view.storage.clone()) };
            return unweighted.columns(samples).into();
        };
        let lines = sparse.compressed_by_lane(view.transposed);
        let entries = |&sample: &usize| {
            lines.line(sample).map(|e| (lines.indices[e], view.read_masked(lines.value(e))))
        };
        Data::from_samples(self.features(), 0, samples.iter().map(entries))
    }
}
