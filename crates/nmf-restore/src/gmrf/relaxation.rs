//! Gauss–Seidel iteration on the rows of Q that belong to outliers.
//!
//! Scattered outliers are weakly coupled, so a few sweeps converge, and a sweep costs O(outliers)
//! where a product with Q costs O(pixels). Each sweep keeps only the rows that still changed.

use super::grid::Grid;
use super::precision::{Precision, Row};
use crate::estimate::INLIER_THRESHOLD;
use crate::parallel::find_where;

/// A row has converged if its step lowers xᵀQx by less than this fraction of the mean decrease in
/// the first sweep.
const TOLERANCE: f32 = 0.02;
const MAX_SWEEPS: usize = 24;

#[derive(Default)]
pub(super) struct Relaxation {
    /// The outliers that `rows` was gathered for. Channels often have the same.
    outliers: Vec<usize>,
    rows: Vec<Row>,
    active: Vec<usize>,
    decreases: Vec<f32>,
}

impl Relaxation {
    /// Must be called when Q changes.
    pub(super) fn clear_rows(&mut self) {
        self.outliers.clear();
        self.rows.clear();
    }

    /// Moves the outliers of `x` toward the minimum of xᵀQx, and adds what it subtracts to `errors`.
    /// Returns whether it converged.
    pub(super) fn solve_outliers(
        &mut self,
        grid: Grid,
        precision: &Precision,
        inlier_probabilities: &[f32],
        x: &mut [f32],
        errors: &mut [f32],
    ) -> bool {
        let outliers = find_where(inlier_probabilities, |p| p < INLIER_THRESHOLD);
        if outliers != self.outliers {
            self.rows.clear();
            precision.gather_rows(&outliers, &mut self.rows);
            self.outliers = outliers;
        }
        let stride = grid.stride().unsigned_abs();
        let Self { rows, active, decreases, .. } = self;
        let mut threshold = 0.0;
        active.clear();
        active.extend(0..rows.len());
        for sweep in 0..MAX_SWEEPS {
            decreases.resize(active.len(), 0.0);
            for (decrease, &row) in decreases.iter_mut().zip(&*active) {
                let row = &rows[row];
                let step = row.compute_error(x, stride);
                x[row.index] -= step;
                errors[row.index] += step;
                *decrease = row.diagonal * step * step;
            }
            if sweep == 0 {
                threshold = TOLERANCE * decreases.iter().sum::<f32>() / rows.len() as f32;
                continue;
            }
            let retained = find_where(decreases, |decrease| decrease > threshold);
            *active = retained.into_iter().map(|position| active[position]).collect();
            if active.is_empty() {
                return true;
            }
        }
        false
    }
}
