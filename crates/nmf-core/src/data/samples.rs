//! Access to one sample at a time, for preprocessing. Solvers read tiles.

use nalgebra::DMatrix;

use super::{Data, Storage, Weights};
use crate::error::Result;
use crate::kernels::{LANES, Real};
use crate::parallel::monitor::check_cancelled;
use crate::parallel::panel_range;

/// A feature's index, and its value in one sample.
pub type Entry = (u32, f64);

impl<T: Real> Data<'_, T> {
    /// Replaces `entries` by the stored entries of `sample`, in order and NaN included.
    pub fn read_sample(&self, sample: usize, entries: &mut Vec<Entry>) {
        check_cancelled();
        entries.clear();
        if let Storage::Sparse(sparse) = &self.values.storage {
            let lines = sparse.compressed_by_lane(self.values.transposed);
            let read = |entry| (lines.indices[entry], self.values.read_masked(lines.value(entry)));
            return entries.extend(lines.line(sample).map(read));
        }
        let mut row = [[0.0; LANES]];
        for panel in 0..self.features().div_ceil(LANES) {
            let features = panel_range(panel, self.features());
            let is_transposed = !self.values.transposed;
            self.values.read_window(sample..sample + 1, features.clone(), is_transposed, &mut row);
            entries.extend(features.map(|feature| feature as u32).zip(row[0]));
        }
    }

    /// `compute(sample, entries)` for each sample in order, in parallel. It takes about `cost`
    /// multiply-adds for each entry.
    pub fn map_samples<R: Send>(
        &self,
        cost: usize,
        compute: impl Fn(usize, &[Entry]) -> R + Sync,
    ) -> Vec<R> {
        let groups = self.build_pass(cost).map(|panels| {
            let mut entries = Vec::new();
            let compute_sample = |sample| {
                self.read_sample(sample, &mut entries);
                compute(sample, &entries)
            };
            let samples = panels.flat_map(|panel| panel_range(panel, self.samples()));
            samples.map(compute_sample).collect::<Vec<_>>()
        });
        groups.into_iter().flatten().collect()
    }

    /// A copy after `update(sample, entries)` has changed the values of each sample, in order. It
    /// has the same weights, and stays sparse if it was.
    pub fn copy_with(
        &self,
        mut update: impl FnMut(usize, &mut [Entry]),
    ) -> Result<Data<'static, T>> {
        let (features, samples) = self.shape();
        let updated = (0..samples).map(|sample| {
            let mut entries = Vec::new();
            self.read_sample(sample, &mut entries);
            update(sample, &mut entries);
            entries.into_iter()
        });
        let copy = match self.values.storage {
            Storage::Sparse(_) => Data::from_samples(features, 0, updated),
            _ => {
                let mut values = Vec::with_capacity(features * samples);
                values.extend(updated.flatten().map(|(_, value)| T::from_f64_lossy(value)));
                DMatrix::from_vec(features, samples, values).into()
            }
        };
        let copy = Data { declared_absent: self.declared_absent, ..copy.with_absent(self.absent) };
        match &self.weights {
            Some(Weights { dense, .. }) => {
                copy.with_weights(self.select_from(dense, &Vec::from_iter(0..samples)))
            }
            None => Ok(copy),
        }
    }
}
