//! Stepwise weighted regression with positive coefficients, by the sweep operator (Goodnight 1979).
//!
//! After the columns of a subset are swept, the matrix [R x]ᵀV⁻¹[R x] holds their coefficients, and
//! for every column the change in the weighted squared error from adding or removing it. One move
//! then costs rank² multiply-adds. Random effects are further columns, with a ridge of one, which
//! stay swept.

use nalgebra::{DMatrix, DVector};
use nmf_core::backend::vectorize;
use nmf_core::linalg::transpose_product;

use super::deviation::DeviationScore;

/// A column whose squared sine to the subset is below this depends on the subset.
const MIN_PIVOT_RATIO: f64 = 1e-10;
/// A move must gain this much, so that rounding cannot cycle.
const MIN_GAIN: f64 = 1e-6;
/// Removing a negative coefficient can raise the objective, so the additions are limited.
const MAX_ADDITIONS_PER_COLUMN: usize = 2;

pub(super) struct Regression {
    matrix: DMatrix<f64>,
    /// The diagonal before any sweep.
    squared_norms: DVector<f64>,
    /// For each column of the reference.
    is_selected: Vec<bool>,
    pivot_column: DVector<f64>,
}

impl Regression {
    /// Regresses `counts`, which have these `variances`, on the columns whose `start` is positive.
    /// The columns of `effects` have standard normal coefficients.
    pub(super) fn new(
        reference: &DMatrix<f64>,
        effects: &DMatrix<f64>,
        counts: &DVector<f64>,
        variances: &DVector<f64>,
        start: &DVector<f64>,
    ) -> Self {
        let (rank, scales) = (reference.ncols(), variances.map(|variance| variance.sqrt().recip()));
        let size = rank + effects.ncols() + 1;
        let mut values = Vec::with_capacity(counts.len() * size);
        let parts = [reference.as_slice(), effects.as_slice(), counts.as_slice()];
        for column in parts.into_iter().flat_map(|part| part.chunks(counts.len())) {
            values.extend(column.iter().zip(scales.as_slice()).map(|(value, scale)| value * scale));
        }
        let whitened = DMatrix::from_vec(counts.len(), size, values);
        let matrix = transpose_product(&whitened, &whitened);
        let (squared_norms, pivot_column) = (matrix.diagonal(), DVector::zeros(size));
        let mut regression =
            Self { matrix, squared_norms, is_selected: vec![false; rank], pivot_column };
        for k in rank..size - 1 {
            regression.matrix[(k, k)] += 1.0;
            regression.sweep(k);
        }
        for k in 0..rank {
            if start[k] > 0.0 && regression.is_independent(k) {
                regression.toggle(k);
            }
        }
        regression
    }

    fn is_independent(&self, k: usize) -> bool {
        self.matrix[(k, k)] > MIN_PIVOT_RATIO * self.squared_norms[k]
    }

    /// Adds column `k` to the subset, or removes it.
    fn toggle(&mut self, k: usize) {
        self.sweep(k);
        self.is_selected[k] ^= true;
    }

    fn sweep(&mut self, k: usize) {
        self.pivot_column.copy_from(&self.matrix.column(k));
        let (pivots, pivot) = (self.pivot_column.as_slice(), self.pivot_column[k]);
        let columns = self.matrix.as_mut_slice().chunks_exact_mut(pivots.len());
        vectorize(
            #[inline(always)]
            || {
                for (column, &entry) in columns.zip(pivots) {
                    let factor = entry / pivot;
                    column.iter_mut().zip(pivots).for_each(|(value, p)| *value -= factor * p);
                }
            },
        );
        for (j, entry) in pivots.iter().enumerate() {
            let value = if j == k { -1.0 / pivot } else { entry / pivot.abs() };
            (self.matrix[(j, k)], self.matrix[(k, j)]) = (value, value);
        }
    }

    /// The evidence for a larger variance of the random effects, given the current subset.
    pub(super) fn score_deviation(&self) -> DeviationScore {
        let (rank, response) = (self.is_selected.len(), self.matrix.ncols() - 1);
        // The swept block is minus the posterior covariance, so this is the prior's minus that.
        let mut reduction = self.matrix.view_range(rank..response, rank..response).into_owned();
        reduction.set_diagonal(&reduction.diagonal().add_scalar(1.0));
        let means = self.matrix.view_range(rank..response, response);
        DeviationScore {
            gradient: means.norm_squared() - reduction.trace(),
            information: reduction.norm_squared(),
        }
    }

    /// Makes the best single move until none lowers the weighted squared error plus the penalties,
    /// and returns the coefficients. `compute_penalty(k, precision)` is the cost of including
    /// column `k`, where `precision` is the inverse variance of its coefficient.
    pub(super) fn select(&mut self, compute_penalty: impl Fn(usize, f64) -> f64) -> DVector<f64> {
        let (rank, response) = (self.is_selected.len(), self.matrix.ncols() - 1);
        let mut additions_left = MAX_ADDITIONS_PER_COLUMN * rank;
        loop {
            let selected_count =
                self.is_selected.iter().filter(|&&is_selected| is_selected).count();
            // Negative coefficients go first, so each move is a pair: whether it is one, and its gain.
            let evaluate_move = |k: usize| {
                let (pivot, slope) = (self.matrix[(k, k)].abs(), self.matrix[(k, response)]);
                let statistic = slope * slope / pivot;
                match (self.is_selected[k], slope > 0.0) {
                    (true, false) => (true, statistic),
                    (true, true) if selected_count > 1 => {
                        (false, compute_penalty(k, 1.0 / pivot) - statistic)
                    }
                    (false, true) if selected_count == 0 && self.is_independent(k) => {
                        (true, statistic)
                    }
                    (false, true) if additions_left > 0 && self.is_independent(k) => {
                        (false, statistic - compute_penalty(k, pivot))
                    }
                    _ => (false, 0.0),
                }
            };
            let moves = (0..rank).map(|k| (k, evaluate_move(k)));
            let useful = moves.filter(|&(_, (is_forced, gain))| is_forced || gain > MIN_GAIN);
            let Some((k, _)) =
                useful.max_by(|(_, a), (_, b)| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)))
            else {
                let get = |k: usize, _| {
                    if self.is_selected[k] { self.matrix[(k, response)] } else { 0.0 }
                };
                return DVector::from_fn(rank, get);
            };
            additions_left = additions_left.saturating_sub(usize::from(!self.is_selected[k]));
            self.toggle(k);
        }
    }
}
