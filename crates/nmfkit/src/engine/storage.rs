//! The choice of sparse storage for a dense array that is mostly zeros, or mostly missing.

use nmf_core::backend::check_memory;
use nmf_core::{Absent, Data, Real, Result};

use super::cost::visits_zeros;
use super::settings::Settings;

/// A sparse pass takes about four times as long for each entry as a dense one.
const MAX_STORED_FRACTION: f64 = 1.0 / 6.0;

/// A sparse copy that would make a job faster.
pub(super) struct SparseCopy {
    absent: Absent,
    /// With its transpose, or with the buffers that it is built from.
    pub(super) bytes: u128,
}

impl SparseCopy {
    pub(super) fn plan<T: Real>(settings: &Settings, data: &Data<'_, T>) -> Result<Option<Self>> {
        // A robust loss may read the neighbors of an entry.
        if data.is_sparse() || data.has_blocks() || data.has_weights() || settings.loss.is_robust()
        {
            return Ok(None);
        }
        let statistics = data.compute_statistics()?;
        let (absent, stored_count) = match visits_zeros(settings, statistics.is_weighted()) {
            true => (Absent::Unknown, statistics.observed_count()),
            false => (Absent::Zero, statistics.nonzero_count()),
        };
        let is_faster = (stored_count as f64) < MAX_STORED_FRACTION * data.entry_count() as f64;
        let bytes = (stored_count * (4 + 5 * size_of::<T>())) as u128;
        Ok(is_faster.then_some(Self { absent, bytes }))
    }
}

/// A sparse copy of `data` if that is faster, and memory permits it beside `peak_bytes`.
pub(super) fn choose_storage<'a, T: Real>(
    settings: &Settings,
    data: &Data<'a, T>,
    peak_bytes: u128,
) -> Result<Data<'a, T>> {
    let copy = SparseCopy::plan(settings, data)?;
    Ok(match copy.filter(|copy| check_memory(peak_bytes + copy.bytes).is_ok()) {
        Some(copy) => data.to_sparse(copy.absent),
        None => data.clone(),
    })
}
