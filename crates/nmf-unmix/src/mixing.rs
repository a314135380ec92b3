//! The abundances of a batch of pixels, and the prior on their brightness.
//!
//! A pixel is x ≈ b·Ea, with fractions a and brightness b. A dark endmember trades off against b,
//! so with b free it absorbs any misfit; with b = 1, shade is mistaken for it. So a is the direction
//! of the h ≥ 0 that minimizes ‖x − Eh‖² + w²·(1 − Σh)², and b is then fitted to it. The prior has
//! heavy tails: a pixel that contradicts it takes w = 0.

use nalgebra::DMatrix;
use nmf_core::linalg::product;
use nmf_core::losses::SubproblemTerms;
use nmf_core::quantile::compute_median;
use nmf_core::solvers::solve_least_squares;
use nmf_core::{Data, Factor, Mixture, Result};
use serde::{Deserialize, Serialize};

/// A pixel takes w = 0 if that lowers its squared error by this multiple of the misfit's variance,
/// which grows as b² in a bright pixel. It is high, since the misfit of real scenes has heavy tails.
const MAX_PRIOR_COST: f64 = 64.0;
/// The largest w, over the largest endmember's norm. The sums are then one to about 1e-3.
const MAX_WEIGHT_RATIO: f64 = 30.0;
/// If brightness is constant, fixing the sum costs χ²₁ times the noise variance: a median of 0.45,
/// or about twice that where the fractions are on their bounds too.
const MAX_CONSTANT_COST: f64 = 1.5;
/// Otherwise the prior may cost the median shaded pixel this fraction of the misfit's variance. It
/// was set on Samson, Jasper Ridge, Apex and Urban.
const MAX_SHADED_COST: f64 = 0.04;
/// The search for w halves an interval of this many powers of two this many times.
const WEIGHT_OCTAVES: f64 = 32.0;
const BISECTION_COUNT: usize = 8;

/// The prior on brightness, in the units of the pixels.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct BrightnessPrior {
    /// w.
    pub(crate) weight: f64,
    /// The standard deviation of the pixels in the strongest direction that E does not explain.
    pub(crate) misfit_std: f64,
}

pub(crate) struct Mixtures {
    /// Rank × pixels.
    pub(crate) abundances: DMatrix<f64>,
    /// The factor of each pixel's abundances in its prediction.
    pub(crate) scales: Vec<f64>,
}

impl BrightnessPrior {
    /// The tightest prior that the shaded pixels of `sample` allow. Only they can tell shade from a
    /// dark material: if that explains them as well, the scene has no evidence of shade.
    pub(crate) fn estimate(
        sample: &DMatrix<f64>,
        endmembers: &DMatrix<f64>,
        noise_std: f64,
        misfit_std: f64,
    ) -> Result<Self> {
        let free = solve_with_weight(sample, endmembers, 0.0)?;
        let free_errors = compute_errors(sample, &product(endmembers, &free));
        let sums = free.row_sum();
        let median_sum = compute_median(sums.clone().as_mut_slice());
        let compute_cost = |weight: f64| -> Result<f64> {
            let coefficients = solve_with_weight(sample, endmembers, weight)?;
            let errors = compute_errors(sample, &product(endmembers, &coefficients));
            let shaded = (0..errors.len()).filter(|&j| sums[j] <= median_sum.max(1.0));
            Ok(compute_median(&mut shaded.map(|j| errors[j] - free_errors[j]).collect::<Vec<_>>()))
        };
        let max_norm = endmembers.column_iter().map(|x| x.norm()).fold(0.0, f64::max);
        let mut weight = MAX_WEIGHT_RATIO * max_norm;
        if compute_cost(weight)? > MAX_CONSTANT_COST * noise_std.powi(2) {
            let mut octaves = WEIGHT_OCTAVES;
            weight /= octaves.exp2();
            for _ in 0..BISECTION_COUNT {
                octaves /= 2.0;
                let trial = weight * octaves.exp2();
                if compute_cost(trial)? <= MAX_SHADED_COST * misfit_std.powi(2) {
                    weight = trial;
                }
            }
        }
        Ok(Self { weight, misfit_std })
    }

    /// The same prior for pixels that are multiplied by `factor`.
    pub(crate) fn scaled(self, factor: f64) -> Self {
        Self { weight: factor * self.weight, misfit_std: factor * self.misfit_std }
    }
}

/// Unmixes `pixels`, which may hold NaN.
pub(crate) fn solve_mixtures(
    pixels: &DMatrix<f64>,
    endmembers: &DMatrix<f64>,
    mixture: Mixture,
    prior: BrightnessPrior,
) -> Result<Mixtures> {
    let mut scales = vec![1.0; pixels.ncols()];
    let unconstrained = solve_nnls(pixels, endmembers, mixture == Mixture::SumToOne)?;
    if mixture != Mixture::Fractions {
        return Ok(Mixtures { abundances: unconstrained, scales });
    }
    let free_errors = compute_errors(pixels, &product(endmembers, &unconstrained));
    let mut abundances = solve_with_weight(pixels, endmembers, prior.weight)?;
    let predictions = product(endmembers, &abundances);
    for (j, (pixel, prediction)) in zip_columns(pixels, &predictions).enumerate() {
        let observed = || pixel.iter().zip(prediction).filter(|(value, _)| !value.is_nan());
        let (cross, square) =
            observed().fold((0.0, 0.0), |(cross, square), (x, y)| (cross + x * y, square + y * y));
        let mut scale = (cross / square).max(0.0);
        let error: f64 = observed().map(|(x, y)| (x - scale * y).powi(2)).sum();
        let mut column = abundances.column_mut(j);
        if error - free_errors[j] > MAX_PRIOR_COST * (prior.misfit_std * scale.max(1.0)).powi(2) {
            column.copy_from(&unconstrained.column(j));
            scale = 1.0;
        }
        let sum = column.sum();
        column /= sum.max(f64::MIN_POSITIVE);
        scales[j] = scale * sum;
    }
    Ok(Mixtures { abundances, scales })
}

fn zip_columns<'m>(
    first: &'m DMatrix<f64>,
    second: &'m DMatrix<f64>,
) -> impl Iterator<Item = (&'m [f64], &'m [f64])> {
    first.as_slice().chunks(first.nrows()).zip(second.as_slice().chunks(first.nrows()))
}

/// Each pixel's squared error over its observed entries.
fn compute_errors(pixels: &DMatrix<f64>, predictions: &DMatrix<f64>) -> Vec<f64> {
    let sum_squares = |(pixel, prediction): (&[f64], &[f64])| {
        let squares = pixel.iter().zip(prediction).map(|(x, y)| (x - y).powi(2));
        squares.filter(|square| !square.is_nan()).sum()
    };
    zip_columns(pixels, predictions).map(sum_squares).collect()
}

fn solve_with_weight(
    pixels: &DMatrix<f64>,
    endmembers: &DMatrix<f64>,
    weight: f64,
) -> Result<DMatrix<f64>> {
    let [pixels, endmembers] =
        [pixels, endmembers].map(|matrix| matrix.clone().insert_row(matrix.nrows(), weight));
    solve_nnls(&pixels, &endmembers, false)
}

fn solve_nnls(
    pixels: &DMatrix<f64>,
    endmembers: &DMatrix<f64>,
    sum_to_one: bool,
) -> Result<DMatrix<f64>> {
    let terms = SubproblemTerms { sum_to_one, ..SubproblemTerms::non_negative(endmembers.ncols()) };
    let components = Factor::from_columns(endmembers);
    Ok(solve_least_squares::<f64>(&Data::from(pixels), &components, &terms)?.to_rows())
}
