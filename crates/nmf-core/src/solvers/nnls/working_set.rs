//! A Newton step on a few of one sample's coefficients, for high ranks.
//!
//! The whole Hessian costs r²/2 multiply-adds for each entry, though most coefficients are zero at
//! the optimum. The step is therefore restricted to n variables, at n²/2: the largest coefficients,
//! those with the steepest descent, and one multiple of all the others. That last variable keeps
//! the current point feasible, and lets a dense start become sparse in one step (compare simplicial
//! decomposition, von Hohenbalken 1977).

use super::active_set::ActiveSet;
use crate::data::Tile;
use crate::factors::Basis;
use crate::kernels::{
    Isa, LANES, Lanes, Real, Rows, accumulate, build_lanes, for_entries, transpose, vectorize,
};
use crate::parallel::panel_range;

/// The number of largest coefficients in the first step. It doubles with each step.
const INITIAL_RETAINED_COUNT: usize = 24;
const MIN_ENTERING_COUNT: usize = 16;
/// Rows of entries in one product, which then stays in the second-level cache.
pub(crate) const RUN_LENGTH: usize = 24;

/// The square root of the loss's curvature at each entry of one sample.
#[derive(Default)]
struct SampleCurvatures<T> {
    roots: Vec<T>,
    /// The feature of each entry, if the tiles are sparse.
    features: Vec<u32>,
}

/// One thread's buffers.
pub(super) struct WorkingSet<'w, T: Real> {
    basis: &'w Basis<'w, T>,
    /// The length of each component.
    norms: &'w [f64],
    samples: Lanes<SampleCurvatures<T>>,
    /// The coefficients that are variables of their own.
    indices: Vec<usize>,
    /// The other coefficients, scaled to sum to one. Empty if all of them are zero.
    remainder: Vec<T>,
    /// The value of each variable.
    point: Vec<f64>,
    /// A run of entries of each variable's component, times the roots.
    rows: Rows<T>,
    /// The loss's Hessian in the variables, as the lower triangle of a row-major matrix.
    gram: Vec<f64>,
    active_set: ActiveSet,
}

impl<'w, T: Real> WorkingSet<'w, T> {
    pub(super) fn new(basis: &'w Basis<'w, T>, norms: &'w [f64], sum_to_one: bool) -> Self {
        Self {
            basis,
            norms,
            samples: Default::default(),
            indices: Vec::new(),
            remainder: Vec::new(),
            point: Vec::new(),
            rows: Rows::zeros((RUN_LENGTH * norms.len()).max(LANES)),
            gram: Vec::new(),
            active_set: ActiveSet::new(sum_to_one),
        }
    }

    pub(super) fn clear_curvatures(&mut self) {
        for SampleCurvatures { roots, features } in &mut self.samples {
            roots.clear();
            features.clear();
        }
    }

    /// Stores the `curvatures` of the next tile of a panel. Its buffer has [`LANES`] rows.
    pub(super) fn push_curvatures(&mut self, tile: &Tile<'_, T>, buffer: &mut [Lanes<T>]) {
        let (curvatures, padding) = buffer.as_flattened_mut().split_at_mut(tile.values.len());
        for_entries(curvatures, tile.values, |curvature, _| curvature.sqrt());
        if tile.feature_panel().is_none() {
            return tile.for_each(|entry, feature, lane| {
                self.samples[lane].roots.push(curvatures[entry]);
                self.samples[lane].features.push(feature as u32);
            });
        }
        padding.fill(T::ZERO);
        transpose(buffer, &mut self.rows[..LANES]);
        (self.samples.iter_mut().zip(&*self.rows))
            .for_each(|(sample, row)| sample.roots.extend_from_slice(row));
    }

    /// Chooses the variables for the step numbered `step`, or every coefficient for `None`.
    /// `descents` is the negative gradient, less the multiplier of the sum constraint.
    pub(super) fn select_variables(&mut self, h: &[f64], descents: &[f64], step: Option<usize>) {
        let norms = self.norms;
        let take_largest = |mut indices: Vec<usize>, count: usize, key: &dyn Fn(usize) -> f64| {
            if count < indices.len() {
                indices.select_nth_unstable_by(count, |&a, &b| key(b).total_cmp(&key(a)));
                indices.truncate(count);
            }
            indices
        };
        let mut is_selected = vec![step.is_none(); h.len()];
        if let Some(step) = step {
            let support = (0..h.len()).filter(|&k| h[k] > 0.0).collect();
            let count = INITIAL_RETAINED_COUNT << step.min(16);
            let retained = take_largest(support, count, &|k| h[k] * norms[k]);
            retained.iter().for_each(|&k| is_selected[k] = true);
            let candidates = (0..h.len()).filter(|&k| !is_selected[k] && descents[k] > 0.0);
            let count = MIN_ENTERING_COUNT.max(retained.len() / 2);
            let entering = take_largest(candidates.collect(), count, &|k| descents[k] / norms[k]);
            entering.iter().for_each(|&k| is_selected[k] = true);
        }
        self.indices = (0..h.len()).filter(|&k| is_selected[k]).collect();
        self.point = self.indices.iter().map(|&k| h[k]).collect();
        let others = h.iter().zip(&is_selected).map(|(&h, &skip)| if skip { 0.0 } else { h });
        let sum: f64 = others.clone().sum();
        self.remainder.clear();
        if sum > 0.0 {
            self.remainder.extend(others.map(|h| T::from_f64_lossy(h / sum)));
            self.point.push(sum);
        }
    }

    /// The inner product of variable `index`'s direction with a vector over the coefficients.
    fn project(&self, index: usize, get: impl Fn(usize) -> f64) -> f64 {
        match self.indices.get(index) {
            Some(&k) => get(k),
            None => self.remainder.iter().enumerate().map(|(k, v)| v.to_f64() * get(k)).sum(),
        }
    }

    /// Builds the Hessian of the loss of the sample in `lane`.
    pub(super) fn build_gram(&mut self, lane: usize) {
        let (size, SampleCurvatures { roots, features }) = (self.point.len(), &self.samples[lane]);
        self.gram.clear();
        self.gram.resize(size * size, 0.0);
        let row_count = if size == 0 { 0 } else { roots.len().div_ceil(LANES) };
        for first in (0..row_count).step_by(RUN_LENGTH) {
            let run = &mut self.rows[..RUN_LENGTH.min(row_count - first) * size];
            for (panel, rows) in (first..).zip(run.chunks_mut(size)) {
                let entries = panel_range(panel, roots.len());
                let (selected, combined) = rows.split_at_mut(self.indices.len());
                combined.fill([T::ZERO; LANES]);
                if features.is_empty() {
                    let w = self.basis.factor().panel(panel);
                    selected.iter_mut().zip(&self.indices).for_each(|(row, &k)| *row = w[k]);
                    accumulate(w, &self.remainder, w.len(), combined);
                } else {
                    selected.fill([T::ZERO; LANES]);
                    for (entry, &feature) in features[entries.clone()].iter().enumerate() {
                        let w = self.basis.get_feature_row(feature as usize);
                        let pairs = selected.iter_mut().zip(&self.indices);
                        pairs.for_each(|(row, &k)| row[entry] = w[k]);
                        if let [row] = combined {
                            row[entry] = w.iter().zip(&self.remainder).map(|(&w, &v)| w * v).sum();
                        }
                    }
                }
                scale_lanes(rows, &roots[entries]);
            }
            (T::kernels().gram)(Isa::detect(), run, size, &mut self.gram);
        }
    }

    /// Σₖ √Gₖₖ·hₖ, whose square bounds hᵀGh.
    pub(super) fn compute_length(&self) -> f64 {
        let diagonal = self.gram.iter().step_by(self.point.len() + 1);
        diagonal.zip(&self.point).map(|(gram, h)| gram.sqrt() * h).sum()
    }

    /// Moves `h` to the minimum of the model with this `negative_gradient`. Its Hessian is the loss's
    /// with the diagonal multiplied by `damping`, plus `penalty`.
    pub(super) fn minimize_model(
        &mut self,
        h: &mut [f64],
        negative_gradient: &[f64],
        damping: f64,
        penalty: &PenaltyHessian<'_, T>,
    ) {
        let (size, rank) = (self.point.len(), h.len());
        for i in 0..size {
            let ridge = match self.indices.get(i) {
                Some(&k) => penalty.diagonal[k],
                None => self.project(i, |k| self.remainder[k].to_f64() * penalty.diagonal[k]),
            };
            for j in (0..=i).filter(|_| !penalty.precision.is_empty()) {
                let get_row =
                    |k: usize| self.project(j, |l| penalty.precision[k * rank + l].to_f64());
                self.gram[i * size + j] += penalty.strength * self.project(i, get_row);
            }
            self.gram[i * size + i] = self.gram[i * size + i] * damping + ridge;
        }
        self.active_set.set_gram(size, |k, l| self.gram[k * size + l]);
        let mut target: Vec<f64> =
            (0..size).map(|i| self.project(i, |k| negative_gradient[k])).collect();
        let get_gram = |i: usize, j: usize| self.gram[i.max(j) * size + i.min(j)];
        for (i, target) in target.iter_mut().enumerate() {
            *target += (0..size).map(|j| get_gram(i, j) * self.point[j]).sum::<f64>();
        }
        self.active_set.solve(&target, &mut self.point);
        let multiple = self.point.get(self.indices.len()).copied().unwrap_or_default();
        h.iter_mut().zip(&self.remainder).for_each(|(h, v)| *h = multiple * v.to_f64());
        self.indices.iter().zip(&self.point).for_each(|(&k, &value)| h[k] = value);
    }
}

/// diag(`diagonal`) + `strength`·`precision`, where `precision` may be empty.
pub(super) struct PenaltyHessian<'p, T> {
    pub(super) diagonal: &'p [f64],
    pub(super) precision: &'p [T],
    pub(super) strength: f64,
}

/// Multiplies each lane of `rows` by its entry of `scales`, and the other lanes by zero.
fn scale_lanes<T: Real>(rows: &mut [Lanes<T>], scales: &[T]) {
    let mut padded = [T::ZERO; LANES];
    padded[..scales.len()].copy_from_slice(scales);
    vectorize(
        #[inline(always)]
        || rows.iter_mut().for_each(|row| *row = build_lanes(|lane| row[lane] * padded[lane])),
    );
}
