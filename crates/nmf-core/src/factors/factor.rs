//! The factors, in the layout that the kernels work on.

use std::sync::Arc;

use nalgebra::DMatrix;

use super::blocks::{copy_scaled, multiply, sum_components};
use crate::data::blocks::Variable;
use crate::kernels::{
    Isa, LANES, Lanes, Lines, Real, Rows, accumulate, add_to, build_lanes, predict, sum_lanes,
    vectorize,
};
use crate::parallel::monitor::run_unmonitored;
use crate::parallel::{Pass, panel_range};

/// W or Hᵀ: `rank` values for each of `len` features or samples.
///
/// It is stored in panels of `rank` rows of [`LANES`] items. Lanes past the last item hold zeros.
#[derive(Clone, Debug)]
pub struct Factor<T: Real> {
    len: usize,
    rank: usize,
    rows: Rows<T>,
    /// In place of `rows`, if the values stay with the blocks of some data.
    pub(super) variable: Option<Arc<Variable>>,
}

/// Both factors of X ≈ WH.
#[derive(Clone, Debug)]
pub struct Factors<T: Real> {
    /// W, with an item for each feature.
    pub components: Factor<T>,
    /// Hᵀ, with an item for each sample.
    pub coefficients: Factor<T>,
}

impl<T: Real> Factors<T> {
    /// Multiplies each component by its entry of `scales`, and divides its coefficients by it.
    pub fn rescale(&mut self, scales: &[f64]) {
        self.components.scale(scales);
        self.coefficients.scale(&scales.iter().map(|scale| scale.recip()).collect::<Vec<_>>());
    }
}

impl<T: Real> Factor<T> {
    /// All zeros.
    pub fn zeros(len: usize, rank: usize) -> Self {
        Self { len, rank, rows: Rows::zeros(len.div_ceil(LANES) * rank), variable: None }
    }

    pub(super) fn from_variable(len: usize, rank: usize, variable: Variable) -> Self {
        Self { len, rank, rows: Rows::default(), variable: Some(Arc::new(variable)) }
    }

    /// `value(item, component)` at each index.
    pub fn from_fn(len: usize, rank: usize, mut value: impl FnMut(usize, usize) -> T) -> Self {
        let mut factor = Self::zeros(len, rank);
        factor.update(|item, component, _| value(item, component));
        factor
    }

    /// From a matrix with a column for each component, such as W.
    pub fn from_columns<U: Real>(matrix: &DMatrix<U>) -> Self {
        let mut factor = Self::zeros(matrix.nrows(), matrix.ncols());
        for (panel, rows) in factor.rows.chunks_mut(matrix.ncols().max(1)).enumerate() {
            let items = panel_range(panel, matrix.nrows());
            for (row, column) in rows.iter_mut().zip(matrix.as_slice().chunks(matrix.nrows())) {
                row.iter_mut().zip(&column[items.clone()]).for_each(|(out, x)| *out = x.to_real());
            }
        }
        factor
    }

    /// From a matrix with a row for each component, such as H.
    pub fn from_rows<U: Real>(matrix: &DMatrix<U>) -> Self {
        Self::from_fn(matrix.ncols(), matrix.nrows(), |item, k| matrix[(k, item)].to_real())
    }

    /// As a matrix with a column for each component, such as W.
    pub fn to_columns(&self) -> DMatrix<T> {
        if self.has_blocks() {
            return self.gather_rows().transpose();
        }
        let mut values = Vec::with_capacity(self.len * self.rank);
        for (k, panel) in
            (0..self.rank).flat_map(|k| (0..self.panels()).map(move |panel| (k, panel)))
        {
            values.extend_from_slice(&self.panel(panel)[k][..panel_range(panel, self.len).len()]);
        }
        DMatrix::from_vec(self.len, self.rank, values)
    }

    /// As a matrix with a row for each component, such as H.
    pub fn to_rows(&self) -> DMatrix<T> {
        if self.has_blocks() {
            return self.gather_rows();
        }
        let mut matrix = DMatrix::zeros(self.rank, self.len);
        for (panel, out) in matrix.as_mut_slice().chunks_mut(LANES * self.rank.max(1)).enumerate() {
            let (source, count) = (Lines::from_rows(self.panel(panel)), out.len() / self.rank);
            (T::kernels().transpose)(Isa::detect(), source, T::ONE, out, self.rank, count);
        }
        matrix
    }

    /// Adds a factor of the same shape.
    pub(crate) fn add(&mut self, other: &Self) {
        add_to(self.rows.as_flattened_mut(), other.rows.as_flattened());
    }

    /// The sum of one or more factors of one shape, in order.
    pub(crate) fn sum(parts: &[Self]) -> Self {
        let mut total = Self::zeros(parts[0].len, parts[0].rank);
        let pass = Pass::new(total.len, 8 * parts.len() * total.len * total.rank);
        let add_parts = |(): &mut (), panel: usize, out: &mut [Lanes<T>]| {
            parts
                .iter()
                .for_each(|part| add_to(out.as_flattened_mut(), part.panel(panel).as_flattened()));
        };
        total.for_panels(pass, || (), add_parts);
        total
    }

    /// The same values in another precision.
    pub fn cast<U: Real>(&self) -> Factor<U> {
        if self.has_blocks() {
            return self.map_blocks(Self::cast::<U>, (self,));
        }
        let mut copy = Factor::zeros(self.len, self.rank);
        let convert_panel = |(): &mut (), panel: usize, rows: &mut [Lanes<U>]| {
            let pairs = rows.as_flattened_mut().iter_mut().zip(self.panel(panel).as_flattened());
            pairs.for_each(|(target, value)| *target = value.to_real());
        };
        // A cancelled fit converts its factors to finish.
        run_unmonitored(|| copy.for_panels(self.build_pass(), || (), convert_panel));
        copy
    }

    /// The number of features or samples.
    #[allow(clippy::len_without_is_empty, reason = "solvers reject empty data")]
    pub fn len(&self) -> usize {
        self.len
    }

    /// The number of components.
    pub fn rank(&self) -> usize {
        self.rank
    }

    /// The number of panels.
    pub fn panels(&self) -> usize {
        self.len.div_ceil(LANES)
    }

    /// The rows of one panel.
    #[inline]
    pub fn panel(&self, panel: usize) -> &[Lanes<T>] {
        &self.rows[panel * self.rank..][..self.rank]
    }

    /// The rows of every panel, in turn.
    pub fn rows(&self) -> &[Lanes<T>] {
        assert!(!self.has_blocks(), "the rows of a factor in blocks are not in memory");
        &self.rows
    }

    /// The rows of every panel, in turn. Lanes past the last item must stay zero.
    pub fn rows_mut(&mut self) -> &mut [Lanes<T>] {
        assert!(!self.has_blocks(), "the rows of a factor in blocks are not in memory");
        &mut self.rows
    }

    /// One value.
    #[inline]
    pub fn get(&self, item: usize, component: usize) -> T {
        self.panel(item / LANES)[component][item % LANES]
    }

    /// Changes one value.
    #[inline]
    pub fn set(&mut self, item: usize, component: usize, value: T) {
        self.rows[item / LANES * self.rank + component][item % LANES] = value;
    }

    /// Replaces each value by `change(item, component, value)`.
    pub fn update(&mut self, mut change: impl FnMut(usize, usize, T) -> T) {
        let (len, rank) = (self.len, self.rank.max(1));
        for (panel, rows) in self.rows_mut().chunks_mut(rank).enumerate() {
            let items = panel_range(panel, len);
            for (k, row) in rows.iter_mut().enumerate() {
                for (value, item) in row.iter_mut().zip(items.clone()) {
                    *value = change(item, k, *value);
                }
            }
        }
    }

    /// The sum of each component.
    pub fn sums(&self) -> Vec<f64> {
        self.map_blocks(sum_components, (self,)).0
    }

    /// For each component, the sum of `term` over its values and those of `other`, which has the
    /// same shape. `term` must be zero for two zeros.
    pub(crate) fn sum_terms(&self, other: &Self, term: impl Fn(f64, f64) -> f64) -> Vec<f64> {
        let (mut totals, rank) = (Rows::<f64>::zeros(self.rank), self.rank.max(1));
        vectorize(
            #[inline(always)]
            || {
                for (left, right) in self.rows().chunks(rank).zip(other.rows().chunks(rank)) {
                    for ((total, a), b) in totals.iter_mut().zip(left).zip(right) {
                        *total = build_lanes(|i| total[i] + term(a[i].to_f64(), b[i].to_f64()));
                    }
                }
            },
        );
        totals.iter().map(sum_lanes).collect()
    }

    /// Multiplies each component by its entry of `scales`.
    pub fn scale(&mut self, scales: &[f64]) {
        if self.has_blocks() {
            *self = self.map_blocks(copy_scaled, (self, scales));
            return;
        }
        for (row, &scale) in self.rows.iter_mut().zip(scales.iter().cycle()) {
            row.iter_mut().for_each(|value| *value = T::from_f64_lossy(value.to_f64() * scale));
        }
    }

    /// WH as a dense matrix, where this is W.
    pub fn reconstruct(&self, coefficients: &Self) -> DMatrix<T> {
        let mut matrix = DMatrix::zeros(self.len, coefficients.len);
        let pass = Pass::new(coefficients.len, matrix.len() * (self.rank + 8));
        pass.map_with(pass.split(matrix.as_mut_slice(), LANES * self.len), |panels, columns| {
            let mut tile = Rows::zeros(LANES);
            for (panel, columns) in panels.zip(columns.chunks_mut(LANES * self.len.max(1))) {
                for feature_panel in 0..self.panels() {
                    predict(coefficients.panel(panel), self.panel(feature_panel), &mut tile);
                    let features = panel_range(feature_panel, self.len);
                    for (column, row) in columns.chunks_mut(self.len).zip(tile.iter()) {
                        column[features.clone()].copy_from_slice(&row[..features.len()]);
                    }
                }
            }
        });
        matrix
    }

    /// A pass that does a few operations on each value.
    pub(crate) fn build_pass(&self) -> Pass {
        Pass::new(self.len, 16 * self.len * self.rank)
    }

    /// Calls `work(scratch, panel, rows)` on each panel in parallel, with a scratch for each group.
    pub fn for_panels<S>(
        &mut self,
        pass: Pass,
        scratch: impl Fn() -> S + Sync,
        work: impl Fn(&mut S, usize, &mut [Lanes<T>]) + Sync,
    ) {
        let rank = self.rank.max(1);
        pass.map_with(pass.split(self.rows_mut(), rank), |panels, rows| {
            let mut scratch = scratch();
            panels
                .zip(rows.chunks_mut(rank))
                .for_each(|(panel, rows)| work(&mut scratch, panel, rows));
        });
    }

    /// The product with a matrix that has a row for each component.
    pub fn mul_matrix(&self, matrix: &DMatrix<f64>) -> Self {
        if self.has_blocks() {
            return self.map_blocks(multiply, (self, &Factor::from_columns(matrix)));
        }
        let columns: Vec<T> =
            matrix.as_slice().iter().map(|&value| T::from_f64_lossy(value)).collect();
        let mut product = Self::zeros(self.len, matrix.ncols());
        let pass = Pass::new(self.len, self.len * matrix.len());
        product.for_panels(
            pass,
            || (),
            |(), panel, out| accumulate(self.panel(panel), &columns, matrix.nrows(), out),
        );
        product
    }
}
