//! The precision matrix Q of an edge-adaptive GMRF on one tile.
//!
//! xᵀQx = Σₚ Σₖ wₖ(p)·(dₖx)(p)², where the dₖ are the first and second differences along four
//! directions, the mixed difference, and the identity. With vₖ the local mean of (dₖx)² and s the
//! mean of the four second-order vₖ, wₖ = cₖ·s/vₖ². Directions of low variance get high weights, so
//! edges continue through a hole. Q has 17 entries a row, and building it costs about five
//! products. Each figure below is the most PSNR that a test photograph or face set loses without
//! the constant.

use nmf_core::Real;

use super::grid::{Array, Grid};

/// The index of each kind of dₖ in [`Terms`]. Directions are horizontal, vertical and two
/// diagonals.
const FIRST_ORDER: usize = 0;
const SECOND_ORDER: usize = 4;
const MIXED_TERM_INDEX: usize = 8;
const IDENTITY: usize = 9;

/// One array for each dₖ.
pub(super) type Terms = [Array; 10];

/// cₖ of a first difference, against 1 for a second. It prevents overshoot (0.9 dB).
const TENSION: f32 = 0.65;
/// The c on cₖ for a diagonal: the inverse of its length.
const DIAGONAL_WEIGHT: f32 = 0.7;
/// cₖ of the mixed difference (0.8 dB).
const MIXED_WEIGHT: f32 = 0.4;
/// The fraction of s added to each vₖ, which bounds the anisotropy (0.4 dB).
const LOCAL_FLOOR: f32 = 0.04;
/// The fraction of the tile's mean s added to each vₖ, which bounds the condition number (0.3 dB).
const TILE_FLOOR: f32 = 0.02;
/// The minimum vₖ: the squared quantization step of a 16-bit image.
const MIN_VARIANCE: f32 = 2e-10;
/// The constant wₖ of a thin plate under tension.
const THIN_PLATE: [f32; 10] = [0.3, 0.3, 0.0, 0.0, 1.0, 1.0, 0.0, 0.0, 2.0, 0.0];

/// The row of Q for the cell at `index`.
pub(super) struct Row {
    pub index: usize,
    pub diagonal: f32,
    /// Qᵢⱼ / Qᵢᵢ in each direction, at 1, −1, 2 and −2 steps.
    ratios: [[f32; 4]; 4],
}

impl Row {
    /// (Qx)ᵢ / Qᵢᵢ, where `stride` is the offset of the pixel below.
    #[inline(always)]
    pub(super) fn compute_error(&self, x: &[f32], stride: usize) -> f32 {
        let window = &x[self.index - 2 * stride - 2..][..4 * stride + 5];
        let get_row = |row: usize| &window[row * stride..][..5];
        let (a, b, c, d, e) = (get_row(0), get_row(1), get_row(2), get_row(3), get_row(4));
        let multiply =
            |r: [f32; 4], x: [f32; 4]| (r[0] * x[0] + r[1] * x[1]) + (r[2] * x[2] + r[3] * x[3]);
        let horizontal = multiply(self.ratios[0], [c[3], c[1], c[4], c[0]]);
        let vertical = multiply(self.ratios[1], [d[2], b[2], e[2], a[2]]);
        let diagonal = multiply(self.ratios[2], [d[3], b[1], e[4], a[0]]);
        let antidiagonal = multiply(self.ratios[3], [d[1], b[3], e[0], a[4]]);
        (c[2] + vertical) + (diagonal + antidiagonal) + horizontal
    }
}

pub(super) struct Precision {
    grid: Grid,
    /// One on the pixels, and zero in the padding.
    pub mask: Array,
    /// The squared differences, then their weights.
    pub terms: Terms,
    /// Q between adjacent pixels in each direction. At distance two, Q is the second-order wₖ.
    adjacent: [Array; 4],
    pub diagonal: Array,
    scratch: Array,
    /// Whether Q is the thin plate, which is the same in every tile.
    is_thin_plate: bool,
}

impl Precision {
    pub(super) fn new(grid: Grid) -> Self {
        Self {
            grid,
            mask: grid.create_mask(),
            terms: std::array::from_fn(|_| grid.create_array()),
            adjacent: std::array::from_fn(|_| grid.create_array()),
            diagonal: grid.create_array(),
            scratch: grid.create_array(),
            is_thin_plate: false,
        }
    }

    fn get_steps(&self) -> [isize; 4] {
        let stride = self.grid.stride();
        [1, stride, stride + 1, stride - 1]
    }

    /// Adds `weight` times the squared differences of `x` to the terms, or to zero if `is_first`.
    pub(super) fn add_squared_differences(&mut self, x: &[f32], weight: f32, is_first: bool) {
        self.is_thin_plate = false;
        let (grid, mask, stride) = (self.grid, &self.mask[..], self.grid.stride());
        let add = move |sum: f32, difference: f32, mask: f32| {
            weight * mask * difference * difference + if is_first { 0.0 } else { sum }
        };
        for (direction, step) in self.get_steps().into_iter().enumerate() {
            let inputs = [(x, 0), (x, step), (mask, 0), (mask, step)];
            let term = &mut self.terms[FIRST_ORDER + direction];
            grid.update(term, inputs, move |sum, [a, b, i, j]| add(sum, b - a, i * j));
            let inputs = [(x, -step), (x, 0), (x, step), (mask, -step), (mask, step)];
            let term = &mut self.terms[SECOND_ORDER + direction];
            grid.update(term, inputs, move |sum, [a, b, c, i, j]| add(sum, a + c - b - b, i * j));
        }
        let inputs = [(x, 0), (x, 1), (x, stride), (x, stride + 1), (mask, 0), (mask, stride + 1)];
        grid.update(&mut self.terms[MIXED_TERM_INDEX], inputs, move |sum, [a, b, c, d, i, j]| {
            add(sum, a - b - c + d, i * j)
        });
        grid.update(&mut self.terms[IDENTITY], [(x, 0)], move |sum, [a]| add(sum, a, 1.0));
    }

    /// Builds Q from the squared differences, blended with `pooled` ones at their weight. `ridge`
    /// is cₖ of the identity.
    pub(super) fn build_adaptive(&mut self, pooled: Option<(&Terms, f32)>, ridge: f32) {
        let grid = self.grid;
        let term_count = IDENTITY + usize::from(ridge > 0.0);
        for (index, term) in self.terms[..term_count].iter_mut().enumerate() {
            grid.blur(term, &mut self.scratch);
            if let Some((terms, weight)) = pooled {
                grid.update(term, [(&terms[index], 0)], move |v, [all]| v + weight * (all - v));
            }
        }
        let second_order =
            [0, 1, 2, 3].map(|direction| (&self.terms[SECOND_ORDER + direction][..], 0));
        grid.update(&mut self.scratch, second_order, |_, [a, b, c, d]| (a + b + c + d) * 0.25);
        let mean = grid.dot(&self.scratch, &self.mask) / (grid.height * grid.width) as f32;
        let tile_floor = TILE_FLOOR * mean.clamp_min(0.0) + MIN_VARIANCE;
        let (t, d) = (TENSION, DIAGONAL_WEIGHT);
        let factors = [t, t, t * d, t * d, 1.0, 1.0, d, d, MIXED_WEIGHT, ridge];
        self.assemble_stencil(factors, move |c, v, s| {
            let floor = LOCAL_FLOOR * s + tile_floor;
            c * (s + floor) / (v + floor).powi(2)
        });
    }

    /// Builds the same Q at every pixel.
    pub(super) fn build_thin_plate(&mut self) {
        if !std::mem::replace(&mut self.is_thin_plate, true) {
            self.assemble_stencil(THIN_PLATE, |c, _, _| c);
        }
    }

    /// `weight(cₖ, vₖ, s)` gives wₖ, with s read from the scratch array.
    fn assemble_stencil(
        &mut self,
        factors: [f32; 10],
        weight: impl Fn(f32, f32, f32) -> f32 + Copy,
    ) {
        let (grid, mask, stride, steps) =
            (self.grid, &self.mask[..], self.grid.stride(), self.get_steps());
        for (index, (term, c)) in self.terms.iter_mut().zip(factors).enumerate() {
            // A difference counts only where both its ends are in the tile.
            let (start, end) = match index {
                IDENTITY => (0, 0),
                MIXED_TERM_INDEX => (0, stride + 1),
                SECOND_ORDER.. => (-steps[index - SECOND_ORDER], steps[index - SECOND_ORDER]),
                _ => (0, steps[index]),
            };
            let inputs = [(&self.scratch[..], 0), (mask, start), (mask, end)];
            grid.update(term, inputs, move |v, [s, i, j]| weight(c, v, s) * i * j);
        }
        let mixed = &self.terms[MIXED_TERM_INDEX][..];
        // The offsets of the two 2 × 2 blocks that contain a pair of pixels, and its coefficient.
        let blocks = [(0, -stride, -1.0), (0, -1, -1.0), (0, 0, 0.5), (-1, -1, 0.5)];
        self.diagonal.copy_from_slice(&self.terms[IDENTITY]);
        for (direction, (step, (one, other, sign))) in steps.into_iter().zip(blocks).enumerate() {
            let (first, second) = (
                &self.terms[FIRST_ORDER + direction][..],
                &self.terms[SECOND_ORDER + direction][..],
            );
            let adjacent = &mut self.adjacent[direction];
            let inputs = [(first, 0), (second, 0), (second, step), (mixed, one), (mixed, other)];
            grid.update(adjacent, inputs, move |_, [s, a, b, t, u]| {
                sign * (t + u) - s - 2.0 * (a + b)
            });
            // Differences vanish on a constant, so their rows of Q sum to zero.
            let inputs = [(&adjacent[..], 0), (adjacent, -step), (second, step), (second, -step)];
            grid.update(&mut self.diagonal, inputs, |sum, [a, b, c, d]| sum - (a + b + c + d));
        }
    }

    /// Appends the rows of the cells at `indices`, except those of the padding.
    pub(super) fn gather_rows(&self, indices: &[usize], rows: &mut Vec<Row>) {
        let steps = self.get_steps().map(isize::unsigned_abs);
        let adjacent = self.adjacent.each_ref().map(|array| &array[..]);
        let second = [0, 1, 2, 3].map(|direction| &self.terms[SECOND_ORDER + direction][..]);
        for &index in indices.iter().filter(|&&index| self.diagonal[index] > 0.0) {
            let (diagonal, mut ratios) = (self.diagonal[index], [[0.0; 4]; 4]);
            for direction in 0..4 {
                let (near, far, step) = (adjacent[direction], second[direction], steps[direction]);
                let entries =
                    [near[index], near[index - step], far[index + step], far[index - step]];
                for k in 0..4 {
                    ratios[direction][k] = entries[k] / diagonal;
                }
            }
            rows.push(Row { index, diagonal, ratios });
        }
    }

    /// `out` = Q·`x`.
    pub(super) fn mul_into(&self, x: &[f32], out: &mut [f32]) {
        self.grid.update(out, [(&self.diagonal, 0), (x, 0)], |_, [q, x]| q * x);
        for (direction, step) in self.get_steps().into_iter().enumerate() {
            let (adjacent, second) =
                (&self.adjacent[direction][..], &self.terms[SECOND_ORDER + direction][..]);
            let inputs = [
                (adjacent, 0),
                (x, step),
                (adjacent, -step),
                (x, -step),
                (second, step),
                (x, 2 * step),
                (second, -step),
                (x, -2 * step),
            ];
            self.grid.update(out, inputs, |sum, [p, a, q, b, r, c, s, d]| {
                sum + (p * a + q * b) + (r * c + s * d)
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::RngExt;

    use super::*;

    #[test]
    fn quadratic_form_equals_weighted_sum_of_squared_differences() {
        for (height, width) in [(1, 1), (1, 9), (6, 1), (2, 2), (7, 13)] {
            let grid = Grid::new(height, width);
            let mut rng = nmf_core::backend::create_rng(0, 0);
            let x: Vec<f32> =
                grid.create_mask().iter().map(|mask| mask * rng.random::<f32>()).collect();
            let (mut precision, mut squares, mut product) =
                (Precision::new(grid), Precision::new(grid), grid.create_array());
            squares.add_squared_differences(&x, 1.0, true);
            precision.add_squared_differences(&x, 1.0, true);
            precision.build_adaptive(None, 0.3);
            precision.mul_into(&x, &mut product);
            let expected: f32 =
                (0..=IDENTITY).map(|k| grid.dot(&precision.terms[k], &squares.terms[k])).sum();
            assert!(
                (grid.dot(&x, &product) - expected).abs() <= 1e-4 * expected,
                "{height}×{width}"
            );
        }
    }
}
