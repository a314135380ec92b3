//! The starting factors of a fit. Each start is at the problem's unit scale, so none depends on the data's units.

use rand::RngExt;
use serde::{Deserialize, Serialize};

use crate::data::Data;
use crate::data::blocks::{SampleRange, Sums, TaskTable};
use crate::error::Result;
use crate::factors::{Factor, Factors};
use crate::kernels::{LANES, Lanes, Real, for_lanes_with};
use crate::losses::Problem;
use crate::random::create_rng;
use crate::solvers::svd::{Accuracy, TruncatedSvd};

/// Extra directions, which make the leading ones converge faster.
const OVERSAMPLING: usize = 8;

/// More iterations cost more time than the solver then saves.
pub(super) const SUBSPACE_ACCURACY: Accuracy = Accuracy::Iterations(2);

/// Uniform random factors, whose product is about as large as the data.
pub fn random<T: Real>(problem: &Problem<'_, T>, seed: u64) -> Factors<T> {
    let (data, rank) = (problem.data(), problem.rank());
    let uniform = Uniform {
        rank,
        seed,
        max_value: 2.0 * (problem.statistics().mean_abs() / rank as f64).sqrt(),
    };
    let components = uniform.draw(&SampleRange::new(data.features()), 0);
    let coefficients =
        data.map_blocks(draw_coefficients, (&SampleRange::new(data.samples()), &uniform));
    zero_empty_items(problem, Factors { components, coefficients })
}

#[derive(Clone, Serialize, Deserialize)]
struct Uniform {
    rank: usize,
    seed: u64,
    max_value: f64,
}

impl Uniform {
    /// Some items of a factor, which are the same however the items are divided into blocks.
    fn draw<T: Real>(
        &self,
        SampleRange { samples, total }: &SampleRange,
        stream: u64,
    ) -> Factor<T> {
        let first = samples.start / LANES * LANES;
        let (mut rng, end) = (create_rng(self.seed, stream), samples.end.next_multiple_of(LANES));
        rng.set_word_pos((first * self.rank) as u128);
        let panels = Factor::from_fn(end.min(*total) - first, self.rank, |_, _| {
            T::from_f64_lossy(self.max_value * f64::from(1.0 - rng.random::<f32>()))
        });
        if panels.len() == samples.len() {
            return panels;
        }
        Factor::from_fn(samples.len(), self.rank, |item, k| {
            panels.get(samples.start - first + item, k)
        })
    }
}

fn draw_coefficients<T: Real>(
    _: &Data<'_, T>,
    range: &SampleRange,
    uniform: &Uniform,
) -> Factor<T> {
    uniform.draw(range, 1)
}

/// The leading subspace, a little wider than the rank.
pub fn compute_subspace<T: Real>(problem: &Problem<'_, T>, seed: u64) -> Result<TruncatedSvd<T>> {
    TruncatedSvd::from_data(problem.data(), choose_subspace_width(problem), SUBSPACE_ACCURACY, seed)
}

pub(super) fn choose_subspace_width<T: Real>(problem: &Problem<'_, T>) -> usize {
    let (features, samples) = problem.data().shape();
    (problem.rank() + OVERSAMPLING).min(features).min(samples)
}

/// NNDSVD (Boutsidis and Gallopoulos 2008): from each pair of singular vectors, the larger of
/// their positive and negative parts. Components past the data's rank are zero.
pub fn nndsvd<T: Real>(problem: &Problem<'_, T>, seed: u64) -> Result<Factors<T>> {
    Ok(nndsvd_from_svd(problem, &compute_subspace(problem, seed)?))
}

/// [`nndsvd`] from a [`compute_subspace`] result that is known already.
pub fn nndsvd_from_svd<T: Real>(
    problem: &Problem<'_, T>,
    TruncatedSvd { left, values, right }: &TruncatedSvd<T>,
) -> Factors<T> {
    let (data, rank, count) = (problem.data(), problem.rank(), values.len());
    let (left_norms, right_norms) = (compute_signed_norms(left), compute_signed_norms(right));
    // Missing entries were read as zeros, which shrank every singular value alike.
    let observed_fraction = problem.statistics().observed_count() as f64
        / (data.features() as f64 * data.samples() as f64);
    let [mut left_scales, mut right_scales] = [(); 2].map(|()| vec![0.0; rank]);
    for k in 0..rank.min(count) {
        let (positive, negative) =
            (left_norms[k][0] * right_norms[k][0], left_norms[k][1] * right_norms[k][1]);
        let (part, sign) = if positive >= negative { (0, 1.0) } else { (1, -1.0) };
        let length = sign * (values[k] * positive.max(negative) / observed_fraction).sqrt();
        if length.abs() > 0.0 {
            left_scales[k] = length / left_norms[k][part];
            right_scales[k] = length / right_norms[k][part];
        }
    }
    Factors {
        components: compute_positive_part(left, &left_scales),
        coefficients: right.map_blocks(compute_positive_part, (right, &right_scales[..])),
    }
}

/// The positive part of each of the first vectors, times its entry of `scales`.
fn compute_positive_part<T: Real>(vectors: &Factor<T>, scales: &[f64]) -> Factor<T> {
    let mut factor = Factor::zeros(vectors.len(), scales.len());
    let write_panel = |(): &mut (), panel: usize, rows: &mut [Lanes<T>]| {
        for_lanes_with(rows, vectors.panel(panel), scales, |&scale, _, _, value| {
            (value * T::from_f64_lossy(scale)).clamp_min(T::ZERO)
        });
    };
    factor.for_panels(factor.build_pass(), || (), write_panel);
    factor
}

/// The lengths of the positive and the negative part of each vector.
fn compute_signed_norms<T: Real>(vectors: &Factor<T>) -> Vec<[f64; 2]> {
    let (Sums(positive), Sums(negative)) = vectors.map_blocks(sum_signed_squares, (vectors,));
    positive.into_iter().zip(negative).map(|sums| <[f64; 2]>::from(sums).map(f64::sqrt)).collect()
}

fn sum_signed_squares<T: Real>(vectors: &Factor<T>) -> (Sums, Sums) {
    let positive = vectors.sum_terms(vectors, |x, _| x.clamp_min(0.0) * x);
    (Sums(positive), Sums(vectors.sum_terms(vectors, |x, _| x.clamp_max(0.0) * x)))
}

/// Gives each component that is all zeros, in either factor, small random values there. A solver
/// could never move one that is zero in both.
pub fn reinitialize_zero_components<T: Real>(
    problem: &Problem<'_, T>,
    mut factors: Factors<T>,
    seed: u64,
) -> Factors<T> {
    let rank = problem.rank();
    let uniform = Uniform {
        rank,
        seed,
        max_value: 0.1 * (problem.statistics().mean_abs() / rank as f64).sqrt(),
    };
    let Factors { components, coefficients } = &mut factors;
    for (factor, fixed, stream) in
        [(components, problem.constraints().fixed, 2), (coefficients, 0, 3)]
    {
        let sums = factor.sums();
        let zeros: Vec<usize> = (fixed..rank).filter(|&k| sums[k] == 0.0).collect();
        if !zeros.is_empty() {
            let arguments =
                (&*factor, &zeros[..], &SampleRange::new(factor.len()), &uniform, &stream);
            *factor = factor.map_blocks(redraw_components, arguments);
        }
    }
    zero_empty_items(problem, factors)
}

fn redraw_components<T: Real>(
    factor: &Factor<T>,
    components: &[usize],
    range: &SampleRange,
    uniform: &Uniform,
    &stream: &u64,
) -> Factor<T> {
    let mut drawn = uniform.draw(range, stream);
    drawn
        .update(|item, k, value| if components.contains(&k) { value } else { factor.get(item, k) });
    drawn
}

/// Raises every entry to at least `fraction` of its component's mean. Multiplicative updates need
/// this, since they are slow to move an entry that starts near zero.
pub fn apply_entry_floor<T: Real>(
    problem: &Problem<'_, T>,
    mut factors: Factors<T>,
    fraction: f64,
) -> Factors<T> {
    for (factor, fixed) in
        [(&mut factors.components, problem.constraints().fixed), (&mut factors.coefficients, 0)]
    {
        let compute_floor = |sum: &f64| T::from_f64_lossy(fraction * sum / factor.len() as f64);
        let floors: Vec<T> = factor.sums().iter().map(compute_floor).collect();
        *factor = factor.map_blocks(raise_to_floors, (&*factor, &floors[..], &fixed));
    }
    zero_empty_items(problem, factors)
}

fn raise_to_floors<T: Real>(factor: &Factor<T>, floors: &[T], &fixed: &usize) -> Factor<T> {
    let mut raised = factor.clone();
    raised.update(|_, k, value| if k < fixed { value } else { value.clamp_min(floors[k]) });
    raised
}

/// Zeroes the features and samples that have no non-zero entry, which no gradient would move. Under
/// sum-to-one such a sample starts at the center of the simplex.
fn zero_empty_items<T: Real>(problem: &Problem<'_, T>, mut factors: Factors<T>) -> Factors<T> {
    let (statistics, rank) = (problem.statistics(), problem.rank());
    for &feature in &statistics.empty_features {
        (problem.constraints().fixed..rank)
            .for_each(|k| factors.components.set(feature, k, T::ZERO));
    }
    if !statistics.empty_samples.is_empty() {
        let value = if problem.constraints().sum_to_one { 1.0 / rank as f64 } else { 0.0 };
        let (h, samples) = (&factors.coefficients, &statistics.empty_samples[..]);
        factors.coefficients =
            h.map_blocks(fill_items, (h, &SampleRange::new(h.len()), samples, &value));
    }
    factors
}

fn fill_items<T: Real>(
    factor: &Factor<T>,
    range: &SampleRange,
    items: &[usize],
    &value: &f64,
) -> Factor<T> {
    let mut filled = factor.clone();
    for (_, item) in range.locate(items) {
        (0..factor.rank()).for_each(|k| filled.set(item, k, T::from_f64_lossy(value)));
    }
    filled
}

pub(crate) fn register_tasks<T: Real>(table: &mut TaskTable) {
    table
        .add(draw_coefficients::<T>)
        .add_without_data(compute_positive_part::<T>)
        .add_without_data(sum_signed_squares::<T>)
        .add_without_data(redraw_components::<T>)
        .add_without_data(raise_to_floors::<T>)
        .add_without_data(fill_items::<T>);
}
