//! Upper bounds on each point's squared distance from a growing subspace, stored by panel.

use nmf_core::backend::{LANES, Lanes, Pass, Rows, build_lanes, sum_lanes, vectorize};
use nmf_core::{Factor, Real};

use crate::orthonormal::OrthonormalBasis;
use crate::points::Points;
use crate::search::find_argmax;

/// Upper bounds on the squared distances. A point that is excluded has −∞.
pub(crate) struct Bounds {
    rows: Vec<Lanes<f64>>,
    /// At least the largest of each row.
    maxima: Vec<f64>,
}

#[inline(always)]
fn compute_max(row: &Lanes<f64>) -> f64 {
    let mut maxima = [f64::NEG_INFINITY; 4];
    for values in row.as_chunks::<4>().0 {
        maxima.iter_mut().zip(values).for_each(|(max, &value)| *max = value.clamp_min(*max));
    }
    maxima[0].clamp_min(maxima[1]).clamp_min(maxima[2].clamp_min(maxima[3]))
}

impl Bounds {
    /// `factor` times each of `norms`, and the sum of those.
    pub(crate) fn new(norms: &[Lanes<f64>], factor: f64) -> (Self, f64) {
        let (mut rows, mut maxima) = (norms.to_vec(), vec![0.0; norms.len()]);
        let sum = vectorize(
            #[inline(always)]
            || {
                let mut sums = [0.0; LANES];
                for (row, maximum) in rows.iter_mut().zip(&mut maxima) {
                    *row = build_lanes(|lane| factor * row[lane]);
                    sums = build_lanes(|lane| sums[lane] + row[lane]);
                    *maximum = compute_max(row);
                }
                sum_lanes(&sums)
            },
        );
        (Self { rows, maxima }, sum)
    }

    /// Subtracts the squares of component `k` of `coordinates`.
    pub(crate) fn subtract<T: Real>(&mut self, coordinates: &Factor<T>, k: usize) {
        self.subtract_squares(
            1,
            #[inline(always)]
            |panel| coordinates.panel(panel)[k],
        );
    }

    /// Subtracts the squares of `project(panel)`, which reads `read_count` numbers for each point.
    pub(crate) fn subtract_squares<T: Real>(
        &mut self,
        read_count: usize,
        project: impl Fn(usize) -> Lanes<T> + Sync,
    ) {
        let points = self.rows.len() * LANES;
        // The work is bound by memory, at about eight multiply-adds for a number.
        let pass = Pass::new(points, 8 * (read_count + 4) * points);
        let parts = pass.split(&mut self.rows, 1).zip(pass.split(&mut self.maxima, 1));
        pass.map_with(parts, |panels, (rows, maxima)| {
            vectorize(
                #[inline(always)]
                || {
                    for ((panel, row), maximum) in panels.zip(rows).zip(maxima) {
                        subtract_row_squares(row, &project(panel));
                        *maximum = compute_max(row);
                    }
                },
            );
        });
    }

    #[inline(always)]
    pub(crate) fn get_row(&self, panel: usize) -> Lanes<f64> {
        self.rows[panel]
    }

    /// The argmax of each of the `count` panels with the largest bounds, in no order.
    pub(crate) fn find_largest(&self, count: usize) -> impl Iterator<Item = usize> {
        let mut panels: Vec<usize> = (0..self.maxima.len()).collect();
        if count < panels.len() {
            panels
                .select_nth_unstable_by(count, |&a, &b| self.maxima[b].total_cmp(&self.maxima[a]));
            panels.truncate(count);
        }
        panels.into_iter().filter_map(|panel| self.find_panel_argmax(panel))
    }

    /// The point with the largest bound, if that is positive.
    pub(crate) fn find_top(&self) -> Option<usize> {
        self.find_panel_argmax(find_argmax(self.maxima.iter().copied()).0)
    }

    /// The points whose bounds exceed `threshold`.
    pub(crate) fn find_above(&self, threshold: f64) -> impl Iterator<Item = usize> {
        let panels = self.find_panels_above(threshold);
        let samples = panels.flat_map(|panel| panel * LANES..(panel + 1) * LANES);
        samples.filter(move |&j| self.get(j) > threshold)
    }

    fn find_panel_argmax(&self, panel: usize) -> Option<usize> {
        let (lane, bound) = find_argmax(self.rows[panel].iter().copied());
        (bound > 0.0).then_some(panel * LANES + lane)
    }

    pub(crate) fn find_panels_above(&self, threshold: f64) -> impl Iterator<Item = usize> {
        (0..self.maxima.len()).filter(move |&panel| self.maxima[panel] > threshold)
    }

    pub(crate) fn get(&self, sample: usize) -> f64 {
        self.rows[sample / LANES][sample % LANES]
    }

    pub(crate) fn set(&mut self, sample: usize, bound: f64) {
        let row = &mut self.rows[sample / LANES];
        row[sample % LANES] = bound;
        self.maxima[sample / LANES] = compute_max(row);
    }
}

/// Bounds from which each panel's coordinates are subtracted only when the search needs them.
pub(crate) struct DeferredBounds {
    rows: Vec<Lanes<f64>>,
    /// For each panel, the number of directions that its row accounts for.
    direction_counts: Vec<usize>,
}

impl DeferredBounds {
    /// From `bounds` that account for the first `direction_count` directions.
    pub(crate) fn new(bounds: &Bounds, direction_count: usize) -> Self {
        let direction_counts = vec![direction_count; bounds.rows.len()];
        Self { rows: bounds.rows.clone(), direction_counts }
    }

    /// Lowers `bounds` to the distances from `basis`, in each panel that exceeds `threshold`. The
    /// `points` must be dense.
    pub(crate) fn tighten_above<T: Real>(
        &mut self,
        threshold: f64,
        points: &Points<'_, T>,
        basis: &OrthonormalBasis,
        bounds: &mut Bounds,
    ) {
        let panels = bounds.find_panels_above(threshold);
        let counts = panels.map(|panel| basis.len() - self.direction_counts[panel]);
        let (max_count, total) = counts.fold((0, 0), |(max, sum), n| (n.max(max), sum + n + 1));
        // With the newest first, the directions that a panel lacks are a prefix.
        let newest = basis.copy_columns_from(basis.len() - max_count);
        let directions = Factor::from_fn(newest.nrows(), max_count, |i, k| {
            T::from_f64_lossy(newest[(i, max_count - 1 - k)])
        });
        let pass = Pass::new(points.len(), total * LANES * points.dimension());
        let own = pass.split(&mut self.rows, 1).zip(pass.split(&mut self.direction_counts, 1));
        let parts = own.zip(pass.split(&mut bounds.rows, 1).zip(pass.split(&mut bounds.maxima, 1)));
        points.project_panels(&directions, pass, parts, |panels, part, project| {
            let ((rows, counts), (bounds, maxima)) = part;
            let mut products = Rows::zeros(max_count);
            for (offset, panel) in panels.enumerate() {
                if maxima[offset] > threshold {
                    let products = &mut products[..basis.len() - counts[offset]];
                    project(panel, products, None);
                    counts[offset] = basis.len();
                    maxima[offset] = tighten_row(&mut rows[offset], products, &mut bounds[offset]);
                }
            }
        });
    }
}

/// Subtracts the squares of `products` from `row`, lowers `bounds` to it, and returns their maximum.
fn tighten_row<T: Real>(
    row: &mut Lanes<f64>,
    products: &[Lanes<T>],
    bounds: &mut Lanes<f64>,
) -> f64 {
    vectorize(
        #[inline(always)]
        || {
            for products in products {
                subtract_row_squares(row, products);
            }
            *bounds = build_lanes(|lane| bounds[lane].clamp_max(row[lane]));
            compute_max(bounds)
        },
    )
}

#[inline(always)]
fn subtract_row_squares<T: Real>(row: &mut Lanes<f64>, products: &Lanes<T>) {
    *row = build_lanes(|lane| row[lane] - products[lane].to_f64() * products[lane].to_f64());
}
