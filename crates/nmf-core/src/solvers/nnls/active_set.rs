//! Exact minimization of ½hᵀGh − cᵀh over h ≥ 0, and optionally Σh = 1, for one sample.
//!
//! This is the active-set method of Lawson and Hanson on the Gram matrix, started from any
//! feasible point. The Cholesky factor of the free variables grows a row at a time and outlives
//! the sample, so a solve costs O(r³) at worst and O(r²) when the support repeats.

use crate::kernels::{end_row, vectorize};

/// Relative size below which a pivot or a gradient is rounding error.
pub(super) const ROUNDING_TOLERANCE: f64 = 64.0 * f64::EPSILON;

#[derive(Default)]
pub(crate) struct ActiveSet {
    rank: usize,
    /// G, plus a multiple of 11ᵀ under the sum constraint. That is constant on the simplex, and
    /// keeps G definite for points that are only affinely independent.
    gram: Vec<f64>,
    sum_to_one: bool,
    /// The free variables, in the order of the factor's rows.
    free: Vec<usize>,
    /// Rows of the Cholesky factor, `rank` apart, each ending in its inverted diagonal.
    lower: Vec<f64>,
    /// Variables that are free, or that failed to enter since the last move.
    is_excluded: Vec<bool>,
    solution: Vec<f64>,
    ones: Vec<f64>,
}

#[inline(always)]
fn dot(a: &[f64], b: &[f64]) -> f64 {
    let length = a.len().min(b.len());
    let ((a_runs, a_rest), (b_runs, b_rest)) =
        (a[..length].as_chunks::<8>(), b[..length].as_chunks::<8>());
    let mut sums = [0.0; 8];
    for (a, b) in a_runs.iter().zip(b_runs) {
        (0..8).for_each(|i| sums[i] += a[i] * b[i]);
        end_row();
    }
    let sum = |i: usize| (sums[i] + sums[i + 4]) + (sums[i + 2] + sums[i + 6]);
    // The last terms are added last: in a substitution they are the last to be known.
    a_rest.iter().zip(b_rest).fold(sum(0) + sum(1), |sum, (a, b)| sum + a * b)
}

/// Solves LLᵀx = x in place.
fn solve_cholesky(lower: &[f64], stride: usize, x: &mut [f64]) {
    vectorize(
        #[inline(always)]
        || {
            for i in 0..x.len() {
                let row = &lower[i * stride..][..=i];
                x[i] = (x[i] - dot(&row[..i], x)) * row[i];
            }
            for i in (0..x.len()).rev() {
                let row = &lower[i * stride..][..=i];
                let value = x[i] * row[i];
                x[i] = value;
                x[..i].iter_mut().zip(row).for_each(|(x, l)| *x -= l * value);
            }
        },
    );
}

impl ActiveSet {
    pub(crate) fn new(sum_to_one: bool) -> Self {
        Self { sum_to_one, ..Self::default() }
    }

    /// Takes G, which has `rank` rows, from its lower triangle.
    pub(crate) fn set_gram(&mut self, rank: usize, entry: impl Fn(usize, usize) -> f64) {
        self.rank = rank;
        self.gram.resize(rank * rank, 0.0);
        self.lower.resize(rank * rank, 0.0);
        self.is_excluded.resize(rank, false);
        let shift = match self.sum_to_one {
            true => {
                (0..rank).map(|k| entry(k, k)).filter(|&d| d > 0.0).reduce(f64::min).unwrap_or(1.0)
            }
            false => 0.0,
        };
        for k in 0..rank {
            for l in 0..=k {
                let value = entry(k, l) + shift;
                (self.gram[k * rank + l], self.gram[l * rank + k]) = (value, value);
            }
        }
        self.free.clear();
    }

    /// Moves `h`, which is not negative, to the minimum.
    pub(crate) fn solve(&mut self, target: &[f64], h: &mut [f64]) {
        self.initialize_free_set(h);
        self.minimize_free_variables(target, h);
        self.exclude_free_variables();
        // Each move lowers the objective, so only rounding could reach this limit.
        for _ in 0..4 * self.rank + 16 {
            let Some(entering) = self.find_entering_variable(target, h) else {
                break;
            };
            if self.add_free_variable(entering) {
                self.minimize_free_variables(target, h);
            }
            if h[entering] > 0.0 {
                self.exclude_free_variables();
            }
            self.is_excluded[entering] = true;
        }
    }

    /// Frees the support of `h`, keeping the rows of the factor that it shares with the last sample.
    fn initialize_free_set(&mut self, h: &mut [f64]) {
        let support = (0..self.rank).filter(|&k| h[k] > 0.0);
        let shared = self.free.iter().zip(support).take_while(|&(&free, k)| free == k).count();
        self.free.truncate(shared);
        let first = self.free.last().map_or(0, |last| last + 1);
        for (k, value) in h.iter_mut().enumerate().skip(first) {
            if !(*value > 0.0 && self.add_free_variable(k)) {
                *value = 0.0;
            }
        }
        if self.sum_to_one {
            if self.free.is_empty() && self.add_free_variable(0) {
                h[0] = 1.0;
            }
            let sum: f64 = h.iter().sum();
            h.iter_mut().for_each(|value| *value /= sum);
        }
    }

    fn exclude_free_variables(&mut self) {
        self.is_excluded.fill(false);
        self.free.iter().for_each(|&k| self.is_excluded[k] = true);
    }

    /// Frees variable `k`, unless it depends on those already free.
    fn add_free_variable(&mut self, k: usize) -> bool {
        let (rank, count) = (self.rank, self.free.len());
        let gram = &self.gram[k * rank..][..rank];
        let (earlier, row) = self.lower.split_at_mut(count * rank);
        vectorize(
            #[inline(always)]
            || {
                for (i, above) in earlier.chunks_exact(rank).enumerate() {
                    row[i] = (gram[self.free[i]] - dot(&above[..i], row)) * above[i];
                }
            },
        );
        let pivot = gram[k] - dot(&row[..count], row);
        let independent = pivot > ROUNDING_TOLERANCE * gram[k];
        if independent {
            row[count] = 1.0 / pivot.sqrt();
            self.free.push(k);
        }
        independent
    }

    /// Moves to the minimum over the free variables, binding each one that reaches zero on the way.
    fn minimize_free_variables(&mut self, target: &[f64], h: &mut [f64]) {
        loop {
            self.solve_free(target);
            let compute_step_to_bound = |(position, (&k, &minimizer)): (usize, (&usize, &f64))| {
                (minimizer <= 0.0)
                    .then(|| (if h[k] > 0.0 { h[k] / (h[k] - minimizer) } else { 0.0 }, position))
            };
            let blocked = self
                .free
                .iter()
                .zip(&self.solution)
                .enumerate()
                .filter_map(compute_step_to_bound)
                .min_by(|a, b| a.0.total_cmp(&b.0));
            let Some((step, position)) = blocked else {
                return self
                    .free
                    .iter()
                    .zip(&self.solution)
                    .for_each(|(&k, &minimizer)| h[k] = minimizer);
            };
            self.free
                .iter()
                .zip(&self.solution)
                .for_each(|(&k, &minimizer)| h[k] = (h[k] + step * (minimizer - h[k])).max(0.0));
            h[self.free[position]] = 0.0;
            self.remove_free_variable(position);
        }
    }

    /// Removes the free variable at `position`, and restores the triangle by Givens rotations.
    fn remove_free_variable(&mut self, position: usize) {
        let rank = self.rank;
        self.free.remove(position);
        let count = self.free.len();
        for i in position..count {
            self.lower.copy_within((i + 1) * rank..(i + 1) * rank + i + 2, i * rank);
        }
        for i in position..count {
            let (a, b) = (self.lower[i * rank + i], 1.0 / self.lower[i * rank + i + 1]);
            let inverse = 1.0 / (a * a + b * b).sqrt();
            let (cos, sin) = (a * inverse, b * inverse);
            self.lower[i * rank + i] = inverse;
            for row in self.lower.chunks_exact_mut(rank).take(count).skip(i + 1) {
                (row[i], row[i + 1]) =
                    (cos * row[i] + sin * row[i + 1], cos * row[i + 1] - sin * row[i]);
            }
        }
    }

    fn solve_free(&mut self, target: &[f64]) {
        self.solution.clear();
        self.solution.extend(self.free.iter().map(|&k| target[k]));
        solve_cholesky(&self.lower, self.rank, &mut self.solution);
        if self.sum_to_one {
            self.ones.clear();
            self.ones.resize(self.free.len(), 1.0);
            solve_cholesky(&self.lower, self.rank, &mut self.ones);
            let multiplier =
                (1.0 - self.solution.iter().sum::<f64>()) / self.ones.iter().sum::<f64>();
            self.solution
                .iter_mut()
                .zip(&self.ones)
                .for_each(|(value, one)| *value += multiplier * one);
            if let [only] = self.solution.as_mut_slice() {
                *only = 1.0;
            }
        }
    }

    /// The bound variable along which the objective falls fastest, if it falls along any.
    fn find_entering_variable(&self, target: &[f64], h: &[f64]) -> Option<usize> {
        let fitted = |k: usize| {
            vectorize(
                #[inline(always)]
                || dot(&self.gram[k * self.rank..][..self.rank], h),
            )
        };
        let multiplier = match self.free.first() {
            Some(&k) if self.sum_to_one => target[k] - fitted(k),
            _ => 0.0,
        };
        let mut best = (0.0, None);
        for k in (0..self.rank).filter(|&k| !self.is_excluded[k]) {
            let fitted = fitted(k);
            let negative_gradient = target[k] - fitted - multiplier;
            let gain = negative_gradient * negative_gradient / self.gram[k * self.rank + k];
            if negative_gradient > ROUNDING_TOLERANCE * (target[k].abs() + fitted.abs())
                && gain > best.0
            {
                best = (gain, Some(k));
            }
        }
        best.1
    }
}
