//! Tiles: the runs of entries, dense or sparse, that a solver sees of one panel of samples.
//!
//! A tile is a flat slice of values with a weight each. Entrywise work is one plain loop over
//! such slices, and the few products that depend on the layout are methods here. A solver is
//! therefore written once for every kind of data.

use super::Data;
use super::sparse::Sparse;
use crate::kernels::{Entries, LANES, Lanes, Real, Rows, vectorize};
use crate::parallel::monitor::check_cancelled;
use crate::parallel::{Pass, panel_range};

/// The maximum number of entries in a tile.
pub const TILE: usize = LANES * LANES;

#[allow(clippy::large_enum_variant, reason = "one lives on the stack at a time")]
pub(crate) enum Layout<'t> {
    /// A row of lanes for each feature of this panel of features.
    Dense(usize),
    Sparse(Entries<'t>),
}

/// Some of the entries of a panel of samples.
pub struct Tile<'t, T> {
    /// The entries. A missing one is zero.
    pub values: &'t [T],
    /// The weight of each entry: zero if it is missing or is padding.
    pub weights: &'t [T],
    /// The panel of samples that the entries belong to.
    pub panel: usize,
    /// Whether the data it came from are [transposed](Data::is_transposed).
    pub transposed: bool,
    pub(crate) layout: Layout<'t>,
}

impl<T: Real> Tile<'_, T> {
    /// Calls `visit(entry, feature, lane)` for each entry, padding included.
    #[inline(always)]
    pub fn for_each(&self, mut visit: impl FnMut(usize, usize, usize)) {
        match &self.layout {
            Layout::Dense(panel) => {
                for row in 0..self.values.len() / LANES {
                    (0..LANES)
                        .for_each(|lane| visit(row * LANES + lane, panel * LANES + row, lane));
                }
            }
            Layout::Sparse(entries) => {
                for (lane, range) in entries.lanes() {
                    range.for_each(|entry| visit(entry, entries.features[entry] as usize, lane));
                }
            }
        }
    }

    /// For a dense tile, its panel of features. Its values are then a row of lanes for each one.
    pub fn feature_panel(&self) -> Option<usize> {
        match self.layout {
            Layout::Dense(panel) => Some(panel),
            Layout::Sparse(_) => None,
        }
    }

    /// Adds the `entry_values` at each sample's entries to that sample's lane of `out`.
    pub fn add_by_sample(&self, entry_values: &[T], out: &mut Lanes<f64>) {
        let entry_values = &entry_values[..self.values.len()];
        vectorize(
            #[inline(always)]
            || match &self.layout {
                Layout::Dense(_) => {
                    let mut sums = [T::ZERO; LANES];
                    for row in entry_values.as_chunks::<LANES>().0 {
                        sums.iter_mut().zip(row).for_each(|(sum, &term)| *sum += term);
                    }
                    out.iter_mut().zip(sums).for_each(|(out, sum)| *out += sum.to_f64());
                }
                Layout::Sparse(entries) => {
                    for (lane, range) in entries.lanes() {
                        let ((fours, rest), mut sums) =
                            (entry_values[range].as_chunks::<4>(), [0.0; 4]);
                        fours.iter().for_each(|four| {
                            sums.iter_mut().zip(four).for_each(|(sum, a)| *sum += a.to_f64())
                        });
                        out[lane] +=
                            sums.iter().sum::<f64>() + rest.iter().map(|a| a.to_f64()).sum::<f64>();
                    }
                }
            },
        );
    }
}

/// Reads the tiles of some data into buffers of its own. Each group of a pass needs one.
pub struct TileReader<'d, T: Real> {
    data: &'d Data<'d, T>,
    /// Whether values may be NaN, or have weights.
    masks: bool,
    values: Rows<T>,
    weights: Rows<T>,
    /// How many lanes of `weights` hold ones, in every row.
    ones: Option<usize>,
    /// A bit for each lane. Sparse tiles leave out the samples whose bit is clear.
    pub(crate) lane_mask: u32,
}

impl<'d, T: Real> TileReader<'d, T> {
    /// Until the [statistics](Data::compute_statistics) are cached, each tile is searched for NaN.
    pub fn new(data: &'d Data<'d, T>) -> Self {
        let complete = matches!(data.statistics.get(), Some(Ok(statistics)) if statistics.first_missing.is_none());
        Self::with_masks(data, !complete || data.weights.is_some())
    }

    /// A reader for data whose NaNs, if any, should reach the caller.
    pub fn unmasked(data: &'d Data<'d, T>) -> Self {
        Self::with_masks(data, false)
    }

    fn with_masks(data: &'d Data<'d, T>, masks: bool) -> Self {
        let [values, weights] = [(); 2].map(|()| Rows::zeros(LANES));
        Self { data, masks, values, weights, ones: None, lane_mask: u32::MAX }
    }

    /// Calls `visit` on each tile of a panel of samples, unless the job has been cancelled.
    pub fn visit(&mut self, panel: usize, mut visit: impl FnMut(&Tile<'_, T>)) {
        check_cancelled();
        match self.data.sparse() {
            Some(sparse) => self.visit_sparse(sparse, panel, &mut visit),
            None => self.visit_dense(panel, &mut visit),
        }
    }

    fn visit_dense(&mut self, panel: usize, visit: &mut dyn FnMut(&Tile<'_, T>)) {
        let (data, samples) = (self.data, panel_range(panel, self.data.samples()));
        for feature_panel in 0..data.features().div_ceil(LANES) {
            let features = panel_range(feature_panel, data.features());
            data.values.read(features.clone(), samples.clone(), &mut self.values);
            if let Some(weights) = &data.weights {
                weights.dense.read(features.clone(), samples.clone(), &mut self.weights);
            }
            visit(&self.build_tile(
                features.len() * LANES,
                samples.len(),
                panel,
                Layout::Dense(feature_panel),
            ));
        }
    }

    fn visit_sparse(
        &mut self,
        sparse: &Sparse<'_>,
        panel: usize,
        visit: &mut dyn FnMut(&Tile<'_, T>),
    ) {
        let (data, samples) = (self.data, panel_range(panel, self.data.samples()));
        let lines = sparse.compressed_by_lane(data.values.transposed);
        let offsets = &lines.offsets[samples.start..=samples.end];
        let get_offset = |lane: u32| offsets[samples.len().min(lane as usize)];
        let (mut first, mut end, mut unread_lanes) = (0, 0, u64::from(self.lane_mask));
        while first < end || unread_lanes != 0 {
            if first == end {
                let start_lane = unread_lanes.trailing_zeros();
                let end_lane = start_lane + (unread_lanes >> start_lane).trailing_ones();
                (first, end) = (get_offset(start_lane), get_offset(end_lane));
                unread_lanes &= u64::MAX << end_lane;
                continue;
            }
            // Tiles end where a sample does, unless it is longer than a tile. A sample is then
            // cut at the same entries whatever its neighbors are.
            let limit = end.min(first + TILE);
            let last_boundary = match limit == end {
                true => end,
                false => offsets[offsets.partition_point(|&offset| offset <= limit) - 1],
            };
            let last = if last_boundary > first { last_boundary } else { limit };
            let bound = |lane: usize| (get_offset(lane as u32).max(first).min(last) - first) as u32;
            let entries = Entries {
                features: &lines.indices[first..last],
                bounds: std::array::from_fn(bound),
            };
            lines.copy_values(
                first,
                data.values.scale,
                &mut self.values.as_flattened_mut()[..last - first],
            );
            data.values.apply_mask(&mut self.values.as_flattened_mut()[..last - first]);
            if let Some(weights) =
                data.weights.as_ref().and_then(|weights| weights.sparse_pattern.as_ref())
            {
                let out = &mut self.weights.as_flattened_mut()[..last - first];
                weights.compressed_by_lane(data.values.transposed).copy_values(first, 1.0, out);
            }
            visit(&self.build_tile(last - first, LANES, panel, Layout::Sparse(entries)));
            first = last;
        }
    }

    /// Sets the weights of the `count` entries just read, of which `lanes` in each row are real.
    fn build_tile<'t>(
        &'t mut self,
        count: usize,
        lanes: usize,
        panel: usize,
        layout: Layout<'t>,
    ) -> Tile<'t, T> {
        // Masking a full tile without given weights overwrites every weight.
        let overwrites = self.masks && self.data.weights.is_none() && lanes == LANES;
        if !overwrites && self.data.weights.is_none() && self.ones != Some(lanes) {
            self.weights.fill(std::array::from_fn(
                |lane| {
                    if lane < lanes { T::ONE } else { T::ZERO }
                },
            ));
            self.ones = Some(lanes);
        }
        let values = &mut self.values.as_flattened_mut()[..count];
        let weights = &mut self.weights.as_flattened_mut()[..count];
        if self.masks {
            self.ones = None;
            let entries = values.iter_mut().zip(weights.iter_mut());
            vectorize(
                #[inline(always)]
                move || {
                    for (value, weight) in entries {
                        let given = if overwrites { T::ONE } else { *weight };
                        let is_observed = (given > T::ZERO) & !value.is_nan();
                        // Adding zero prevents a masked store, which is slow on AMD's AVX2.
                        (*value, *weight) = if is_observed {
                            (*value + T::ZERO, given)
                        } else {
                            (T::ZERO, T::ZERO)
                        };
                    }
                },
            );
        }
        Tile { values, weights, panel, transposed: self.data.values.transposed, layout }
    }
}

impl<T: Real> Data<'_, T> {
    /// A pass over the samples that spends `per_entry` multiply-adds on each entry.
    pub fn build_pass(&self, per_entry: usize) -> Pass {
        Pass::new(self.samples(), self.estimate_cost(per_entry))
    }

    /// The cost of such a pass, counting the reading of an entry and the higher cost of a sparse one.
    pub fn estimate_cost(&self, per_entry: usize) -> usize {
        let factor = if self.is_sparse() { 4 } else { 1 };
        self.entry_count().saturating_mul(factor * (per_entry + 8))
    }

    /// Whether the entries differ in weight: some are missing, or weights were given.
    pub fn is_weighted(&self) -> crate::error::Result<bool> {
        Ok(self.weights.is_some() || self.compute_statistics()?.is_weighted())
    }
}
