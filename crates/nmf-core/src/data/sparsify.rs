//! A sparse copy of dense data that are mostly zeros, or mostly missing.

use super::{Absent, Data};
use crate::kernels::{LANES, Lanes, Real, Rows, vectorize};
use crate::parallel::monitor::check_cancelled;
use crate::parallel::panel_range;

impl<T: Real> Data<'_, T> {
    /// A sparse copy without the entries that `absent` stands for: the zeros, or the NaNs. It has
    /// no weights.
    pub fn to_sparse(&self, absent: Absent) -> Data<'static, T> {
        let (features, samples) = self.shape();
        let groups = self.build_pass(16).map(|panels| {
            let (mut tile, mut lines) = (Rows::zeros(LANES), vec![Vec::new(); LANES]);
            let (mut entries, mut ends) = (Vec::new(), vec![0]);
            for samples in panels.map(|panel| panel_range(panel, samples)) {
                check_cancelled();
                let lines = &mut lines[..samples.len()];
                for features in (0..features.div_ceil(LANES)).map(|p| panel_range(p, features)) {
                    self.read_transposed(features.clone(), samples.clone(), &mut tile);
                    for (line, row) in lines.iter_mut().zip(&*tile) {
                        let mut mask =
                            mark_stored(row, absent) & u32::MAX >> (LANES - features.len());
                        while mask != 0 {
                            let lane = mask.trailing_zeros() as usize;
                            line.push(((features.start + lane) as u32, row[lane]));
                            mask &= mask - 1;
                        }
                    }
                }
                for line in lines {
                    entries.append(line);
                    ends.push(entries.len());
                }
            }
            (entries, ends)
        });
        let lines = groups.iter().flat_map(|(entries, ends)| {
            ends.array_windows().map(|&[start, end]| entries[start..end].iter().copied())
        });
        let entry_count = groups.iter().map(|(entries, _)| entries.len()).sum();
        Data::from_samples(features, entry_count, lines).with_absent(absent)
    }
}

/// A bit for each value of `row` that is not absent.
#[inline]
fn mark_stored<T: Real>(row: &Lanes<T>, absent: Absent) -> u32 {
    vectorize(
        #[inline(always)]
        move || {
            let is_stored = |x: T| if absent == Absent::Zero { x != T::ZERO } else { !x.is_nan() };
            (0..LANES).fold(0, |mask, lane| mask | u32::from(is_stored(row[lane])) << lane)
        },
    )
}
