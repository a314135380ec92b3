//! Exact minimization of ½hᵀGh − cᵀh over h ≥ 0, and optionally Σh = 1, for a panel of samples.
//!
//! This is block principal pivoting (Kim and Park 2011) with one sample in each vector lane. A
//! round factors every lane's free variables, solves, and then frees or binds each variable that
//! breaks the optimality conditions. Pivoting can cycle, so a lane that is not optimal after a few
//! rounds goes to the [`ActiveSet`] method, which cannot.

use super::active_set::{ActiveSet, ROUNDING_TOLERANCE};
use crate::kernels::{LANES, Lanes, Real, Rows, build_lanes, packed, vectorize};
use crate::parallel::monitor::check_cancelled;

const MAX_PIVOTING_STEPS: usize = 7;
/// A round costs r³/6 however few variables are free. Above this rank the active set is faster.
pub const MAX_PIVOTING_RANK: usize = 48;

type Row = Lanes<f64>;

/// The lanes `0..count`.
pub(crate) fn list_first_lanes(count: usize) -> &'static [usize] {
    static ALL: std::sync::LazyLock<Lanes<usize>> =
        std::sync::LazyLock::new(|| std::array::from_fn(|lane| lane));
    &ALL[..count]
}

/// `start − Σ a[j]·b[j]`.
#[inline(always)]
fn subtract_products<'r>(mut start: Row, pairs: impl Iterator<Item = (&'r Row, &'r Row)>) -> Row {
    for (a, b) in pairs {
        start = build_lanes(|lane| start[lane] - a[lane] * b[lane]);
    }
    start
}

pub(crate) struct BlockPivoting {
    sum_to_one: bool,
    /// Each lane's G, as a lower triangle. Empty at high ranks if all lanes share one.
    grams: Rows<f64>,
    is_shared: bool,
    active_set: ActiveSet,
    /// The Cholesky factor, with an inverted diagonal that is zero for a bound variable.
    lower: Rows<f64>,
    /// One for a free variable, and zero for a bound one.
    free: Rows<f64>,
    target: Rows<f64>,
    solution: Rows<f64>,
    ones: Rows<f64>,
    sample: [Vec<f64>; 2],
}

impl BlockPivoting {
    /// A solver whose lanes get their own G, through [`grams_mut`](Self::grams_mut).
    pub(crate) fn new(rank: usize, sum_to_one: bool) -> Self {
        Self {
            grams: Rows::zeros(packed(rank)),
            is_shared: false,
            ..Self::with_shared_gram(rank, sum_to_one, |_, _| 0.0)
        }
    }

    /// A solver whose lanes all have this G.
    pub(crate) fn with_shared_gram(
        rank: usize,
        sum_to_one: bool,
        gram: impl Fn(usize, usize) -> f64,
    ) -> Self {
        let size = if rank <= MAX_PIVOTING_RANK { rank } else { 0 };
        let mut grams = Rows::zeros(packed(size));
        (0..size).for_each(|k| (0..=k).for_each(|l| grams[packed(k) + l] = [gram(k, l); LANES]));
        let mut active_set = ActiveSet::new(sum_to_one);
        active_set.set_gram(rank, gram);
        let [free, target, solution, ones] = [(); 4].map(|()| Rows::zeros(size));
        let sample = [vec![0.0; rank], vec![0.0; rank]];
        Self {
            sum_to_one,
            grams,
            is_shared: true,
            active_set,
            lower: Rows::zeros(packed(size)),
            free,
            target,
            solution,
            ones,
            sample,
        }
    }

    pub(crate) fn grams_mut(&mut self) -> &mut [Row] {
        &mut self.grams
    }

    /// Adds each lane's Gh to `out`.
    pub(crate) fn add_products(&self, h: &[Row], out: &mut [Row]) {
        vectorize(
            #[inline(always)]
            || {
                for (k, out) in out.iter_mut().enumerate() {
                    let negated = subtract_gram_row(&self.grams, k, [0.0; LANES], h);
                    *out = build_lanes(|lane| out[lane] - negated[lane]);
                }
            },
        );
    }

    /// Moves each of these `lanes` of `h`, whose support is the first guess, to its minimum.
    pub(crate) fn solve<T: Real>(
        &mut self,
        target: &[Lanes<T>],
        h: &mut [Lanes<T>],
        lanes: &[usize],
    ) {
        let violations = if self.free.is_empty() {
            [1.0; LANES]
        } else {
            vectorize(
                #[inline(always)]
                || self.pivot(target, h, lanes),
            )
        };
        for &lane in lanes {
            if violations[lane] == 0.0 {
                h.iter_mut()
                    .zip(&*self.solution)
                    .for_each(|(row, solution)| row[lane] = T::from_f64_lossy(solution[lane]));
                continue;
            }
            // At a high rank one sample takes milliseconds.
            check_cancelled();
            if !self.is_shared {
                self.active_set.set_gram(h.len(), |k, l| self.grams[packed(k) + l][lane]);
            }
            let [own_target, own_h] = &mut self.sample;
            own_target.iter_mut().zip(target).for_each(|(value, row)| *value = row[lane].to_f64());
            own_h.iter_mut().zip(&*h).for_each(|(value, row)| *value = row[lane].to_f64());
            self.active_set.solve(own_target, own_h);
            h.iter_mut()
                .zip(&*own_h)
                .for_each(|(row, &value)| row[lane] = T::from_f64_lossy(value));
        }
    }

    /// Returns how many conditions each lane still breaks. An optimal lane repeats itself in later
    /// rounds, so its result does not depend on the others.
    #[inline(always)]
    fn pivot<T: Real>(&mut self, target: &[Lanes<T>], h: &[Lanes<T>], lanes: &[usize]) -> Row {
        for k in 0..h.len() {
            self.target[k] = build_lanes(|lane| target[k][lane].to_f64());
            self.free[k] = build_lanes(|lane| if h[k][lane] > T::ZERO { 1.0 } else { 0.0 });
        }
        let mut violations = [1.0; LANES];
        for _ in 0..MAX_PIVOTING_STEPS {
            self.factorize();
            let multipliers = self.solve_free();
            violations = self.exchange_variables(&multipliers);
            if lanes.iter().all(|&lane| violations[lane] == 0.0) {
                break;
            }
        }
        violations
    }

    #[inline(always)]
    fn factorize(&mut self) {
        for (k, free) in self.free.iter().enumerate() {
            let (above, row) = self.lower.split_at_mut(packed(k));
            let gram = &self.grams[packed(k)..][..=k];
            for l in 0..k {
                let other = &above[packed(l)..][..=l];
                let rest = subtract_products(gram[l], row[..l].iter().zip(other));
                row[l] = build_lanes(|lane| rest[lane] * other[l][lane]);
            }
            let pivot = subtract_products(gram[k], row[..k].iter().zip(&row[..k]));
            row[k] = build_lanes(|lane| {
                if pivot[lane] > ROUNDING_TOLERANCE * gram[k][lane] {
                    free[lane] / pivot[lane].sqrt()
                } else {
                    0.0
                }
            });
        }
    }

    /// Finds the minimum over the free variables, and returns the multipliers of the sum constraint.
    #[inline(always)]
    fn solve_free(&mut self) -> Row {
        self.solution.copy_from_slice(&self.target);
        solve_cholesky(&self.lower, &mut self.solution);
        if !self.sum_to_one {
            return [0.0; LANES];
        }
        self.ones.fill([1.0; LANES]);
        solve_cholesky(&self.lower, &mut self.ones);
        let (mut deficit, mut ones_sum) = ([1.0; LANES], [0.0; LANES]);
        for (solution, ones) in self.solution.iter().zip(&*self.ones) {
            (deficit, ones_sum) = (
                build_lanes(|lane| deficit[lane] - solution[lane]),
                build_lanes(|lane| ones_sum[lane] + ones[lane]),
            );
        }
        let multipliers = build_lanes(|lane| deficit[lane] / ones_sum[lane]);
        for (solution, ones) in self.solution.iter_mut().zip(&*self.ones) {
            *solution = build_lanes(|lane| solution[lane] + multipliers[lane] * ones[lane]);
        }
        multipliers
    }

    /// Binds the variables that went negative and frees those with a negative gradient. NaN is a violation.
    #[inline(always)]
    fn exchange_variables(&mut self, multipliers: &Row) -> Row {
        let mut violations = [0.0; LANES];
        for (k, free) in self.free.iter_mut().enumerate() {
            let (target, value) = (&self.target[k], &self.solution[k]);
            let negative_gradient = subtract_gram_row(&self.grams, k, *target, &self.solution);
            for lane in 0..LANES {
                let noise = ROUNDING_TOLERANCE
                    * (target[lane].abs() + (target[lane] - negative_gradient[lane]).abs());
                let is_optimal_at_bound =
                    (value[lane] == 0.0) & (negative_gradient[lane] + multipliers[lane] <= noise);
                let is_optimal = (value[lane] > 0.0) | is_optimal_at_bound;
                violations[lane] += if is_optimal { 0.0 } else { 1.0 };
                free[lane] = if is_optimal { free[lane] } else { 1.0 - free[lane] };
            }
        }
        violations
    }
}

/// `start − (Gh)ₖ`.
#[inline(always)]
fn subtract_gram_row(grams: &[Row], k: usize, start: Row, h: &[Row]) -> Row {
    let left = subtract_products(start, grams[packed(k)..][..=k].iter().zip(h));
    subtract_products(left, (k + 1..h.len()).map(|l| (&grams[packed(l) + k], &h[l])))
}

/// Solves LLᵀx = x in place. Bound variables come out as zeros.
#[inline(always)]
fn solve_cholesky(lower: &[Row], x: &mut [Row]) {
    for k in 0..x.len() {
        let row = &lower[packed(k)..][..=k];
        let rest = subtract_products(x[k], row[..k].iter().zip(&*x));
        x[k] = build_lanes(|lane| rest[lane] * row[k][lane]);
    }
    for k in (0..x.len()).rev() {
        let rest =
            subtract_products(x[k], (k + 1..x.len()).map(|l| (&lower[packed(l) + k], &x[l])));
        // A coordinate held at zero has a factor of 0, and adding 0 turns its −0 into +0.
        x[k] = build_lanes(|lane| rest[lane] * lower[packed(k) + k][lane] + 0.0);
    }
}
