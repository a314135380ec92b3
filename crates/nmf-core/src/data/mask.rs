//! Views that mask the entries above a magnitude threshold.

use std::sync::Arc;

use super::{Data, StorageView};
use crate::kernels::Real;

impl<T: Real> Data<'_, T> {
    /// The same data, with every entry of a magnitude above `mask_threshold` read as missing.
    pub fn mask_above(&self, mask_threshold: f64) -> Self {
        let mask_threshold = self.values.mask_threshold.min(mask_threshold / self.values.scale);
        Self {
            values: StorageView { mask_threshold, ..self.values.clone() },
            statistics: Arc::default(),
            ..self.clone()
        }
    }
}

impl StorageView<'_> {
    /// A stored value, scaled and masked.
    pub(super) fn read_masked(&self, stored: f64) -> f64 {
        if stored.abs() > self.mask_threshold { f64::NAN } else { self.scale * stored }
    }

    /// Sets those of `values`, already scaled, that exceed the mask threshold to NaN.
    #[inline]
    pub(super) fn apply_mask<T: Real>(&self, values: &mut [T]) {
        if self.mask_threshold.is_finite() {
            let (mask_threshold, missing) =
                (T::from_f64_lossy(self.mask_threshold * self.scale), T::from_f64_lossy(f64::NAN));
            values.iter_mut().for_each(|value| {
                *value = if value.abs() > mask_threshold { missing } else { *value }
            });
        }
    }
}
