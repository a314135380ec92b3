//! The β-divergences: least squares at β = 2, Kullback-Leibler at 1 and Itakura-Saito at 0.

use serde::{Deserialize, Serialize};

use crate::data::blocks::TaskTable;
use crate::data::{Data, DataStatistics};
use crate::error::{Error, Result};
use crate::factors::{Factor, Moments};
use crate::kernels::Real;
use crate::losses::{
    Loss, Penalty, Problem, Squared, SubproblemTerms, TileLoss, compute_sample_losses,
    compute_total_loss,
};

/// The maximum of [`PreparedDivergence::floor`], at unit scale.
const MAX_FLOOR: f64 = 1e-12;
/// The ratio of the floor on predictions to the smallest entry.
const PREDICTION_MARGIN: f64 = 1e-4;

const WELL_CONDITIONED_BETAS: std::ops::RangeInclusive<f64> = -1.0..=3.0;

/// A β-divergence between non-negative data and their prediction.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Divergence {
    /// Which one. The loss grows as this power of the data's units.
    pub beta: f64,
}

impl Divergence {
    /// Σ x·ln(x/p) − x + p, for counts.
    pub const KULLBACK_LEIBLER: Self = Self { beta: 1.0 };
    /// ½Σ(x − p)².
    pub const FROBENIUS: Self = Self { beta: 2.0 };

    /// The divergence of WH from the data, at unit scale.
    pub fn compute_total<T: Real>(
        self,
        data: &Data<'_, T>,
        components: &Factor<T>,
        coefficients: &Factor<T>,
    ) -> Result<f64> {
        // Unlike `max`, `clamp` keeps NaN.
        Ok(self.compute_sample_losses(data, components, coefficients)?.sums()[0]
            .clamp(0.0, f64::INFINITY))
    }

    /// [`compute_total`](Self::compute_total), in `f64` where the terms of the loss could cancel in `f32`.
    pub fn compute_accurate_total<T: Real>(
        self,
        data: &Data<'_, T>,
        components: &Factor<T>,
        coefficients: &Factor<T>,
    ) -> Result<f64> {
        if self.beta == 1.0 || self.beta == 0.0 {
            // At unit scale each term is about one.
            let total = self.compute_total(data, components, coefficients)?;
            if total > 1e3 * T::EPSILON.to_f64() * data.compute_statistics()?.nonzero_count() as f64
            {
                return Ok(total);
            }
        }
        self.compute_total(&data.cast::<f64>(), &components.cast(), &coefficients.cast())
    }

    /// Each sample's divergence, at unit scale.
    pub fn compute_sample_losses<T: Real>(
        self,
        data: &Data<'_, T>,
        components: &Factor<T>,
        coefficients: &Factor<T>,
    ) -> Result<Factor<f64>> {
        if data.has_blocks() {
            return data.map_blocks(compute_divergences, (&self, components, coefficients));
        }
        let prepared = self.prepare(data)?;
        let mut losses =
            compute_sample_losses(&prepared.data, components, coefficients, &*prepared.loss);
        if prepared.omits_prediction_sum {
            let sums = components.sums();
            for (panel, losses) in losses.rows_mut().iter_mut().enumerate() {
                for (row, sum) in coefficients.panel(panel).iter().zip(&sums) {
                    losses.iter_mut().zip(row).for_each(|(loss, h)| *loss += sum * h.to_f64());
                }
            }
        }
        Ok(losses)
    }

    /// Whether precision `T` holds the weights p^(β−2) of data with these statistics, at unit scale.
    pub fn is_representable<T: Real>(self, statistics: &DataStatistics) -> bool {
        let (tiny, power) = (T::TINY.to_f64(), self.beta - 2.0);
        // From β = 1 on, an entry near zero adds next to nothing to the loss.
        let lowest =
            if self.beta < 1.0 { PREDICTION_MARGIN * statistics.min_abs_nonzero } else { 1.0 };
        lowest >= tiny && lowest.powf(power).max(statistics.max_abs.powf(power)) <= tiny.powi(-2)
    }

    /// The mean over all entries of the loss's curvature, if each prediction were the mean entry.
    pub fn compute_mean_curvature<T: Real>(self, problem: &Problem<'_, T>) -> f64 {
        problem.statistics().mean_abs().powf(self.beta - 2.0) * problem.statistics().mean_weight()
    }

    /// The [gain](Problem::with_relative_gain) of relative penalties under this loss. A penalty
    /// shrinks an entry x in proportion to x^(2−β), so the gain is Σx/Σx^(3−β).
    pub fn compute_relative_gain<T: Real>(self, data: &Data<'_, T>) -> Penalty {
        let sum = |exponent: f64| data.cast().map_blocks(sum_powers, (&exponent,));
        let gain = Some(sum(1.0) / sum(3.0 - self.beta)).filter(|gain| gain.is_normal());
        Penalty { l1: gain.unwrap_or(1.0), l2: gain.unwrap_or(1.0) }
    }

    /// Fails if the loss of a typical entry, one at unit scale, is far below the rounding of another's.
    pub fn check_conditioning(self, statistics: &DataStatistics) -> Result<()> {
        let extreme = if self.beta < 0.0 { statistics.min_abs_nonzero } else { statistics.max_abs };
        let ratio = extreme.powf(self.beta);
        if WELL_CONDITIONED_BETAS.contains(&self.beta) || ratio * f64::EPSILON.powi(2) < 1.0 {
            return Ok(());
        }
        Err(Error::Numerical {
            quantity: "the base-10 logarithm of the largest term of the loss over a typical one",
            value: (self.beta * extreme.log10()).round(),
            cause: Some(self.describe_extreme_beta()),
        })
    }

    /// Fails if an extreme β has led to a fit that is no nearer to the data than zero is. Such a
    /// loss is flat at all but the smallest or the largest entries, whose predictions diverge.
    pub fn check_relative_error(self, value: f64) -> Result<()> {
        if WELL_CONDITIONED_BETAS.contains(&self.beta) || value < 0.999 {
            return Ok(());
        }
        let cause = Some(self.describe_extreme_beta());
        Err(Error::Numerical { quantity: "the relative error", value, cause })
    }

    fn describe_extreme_beta(self) -> String {
        let (low, high) = WELL_CONDITIONED_BETAS.into_inner();
        format!("beta = {} is too extreme for these data; try {low} to {high}", self.beta)
    }

    /// Checks the data, and chooses how to evaluate the divergence on them.
    pub(crate) fn prepare<'a, T: Real>(
        self,
        data: &Data<'a, T>,
    ) -> Result<PreparedDivergence<'a, T>> {
        self.prepare_block(data, &data.compute_statistics()?)
    }

    /// The same for one block of the data that have these `statistics`.
    pub(crate) fn prepare_block<'a, T: Real>(
        self,
        data: &Data<'a, T>,
        statistics: &DataStatistics,
    ) -> Result<PreparedDivergence<'a, T>> {
        let beta = self.beta;
        Error::check_parameter(beta.is_finite(), "beta", beta, "finite")?;
        data.require_non_negative(if beta == 1.0 { "the kl loss" } else { "a beta-divergence" })?;
        let zero_count = statistics.zero_count;
        let requirement = format_args!("above 0, since the data contain zeros ({zero_count})");
        Error::check_parameter(beta > 0.0 || zero_count == 0, "beta", beta, requirement)?;
        let omits_prediction_sum = beta == 1.0 && !statistics.is_weighted();
        let loss: Box<dyn TileLoss<T> + Send> = match beta {
            2.0 => Box::new(Squared),
            1.0 => Box::new(KullbackLeibler {
                slope: if omits_prediction_sum { T::ZERO } else { T::ONE },
            }),
            0.0 => Box::new(ItakuraSaito),
            _ => Box::new(Beta(T::from_f64_lossy(beta))),
        };
        Ok(PreparedDivergence {
            data: if omits_prediction_sum { data.clone() } else { data.with_dense_iteration() },
            loss,
            floor: T::from_f64_lossy(
                (PREDICTION_MARGIN * statistics.min_abs_nonzero).min(MAX_FLOOR),
            )
            .clamp_min(T::TINY),
            omits_prediction_sum,
            beta,
        })
    }
}

fn compute_divergences<T: Real>(
    data: &Data<'_, T>,
    divergence: &Divergence,
    components: &Factor<T>,
    coefficients: &Factor<T>,
) -> Result<Factor<f64>> {
    divergence.compute_sample_losses(data, components, coefficients)
}

fn sum_powers(data: &Data<'_, f64>, &exponent: &f64) -> f64 {
    let zeros = [data.features(), data.samples()].map(|len| Factor::zeros(len, 1));
    compute_total_loss(data, &zeros[0], &zeros[1], &Power(exponent))
}

pub(super) fn register_tasks<T: Real>(table: &mut TaskTable) {
    table.add(compute_divergences::<T>).add(sum_powers);
}

/// A divergence as it is evaluated on some data.
pub(crate) struct PreparedDivergence<'a, T> {
    pub(crate) data: Data<'a, T>,
    pub(crate) loss: Box<dyn TileLoss<T> + Send>,
    /// Factor entries in use stay above this: zero is a fixed point of multiplicative updates,
    /// and subnormal numbers are slow.
    pub(crate) floor: T,
    /// Whether `loss` leaves out Σp, which then comes from the factors' sums. A zero costs
    /// nothing else under Kullback-Leibler, so sparse data need only their stored entries.
    pub(crate) omits_prediction_sum: bool,
    pub(crate) beta: f64,
}

impl<T: Real> PreparedDivergence<'_, T> {
    /// `terms` with the gradient of Σp, if `loss` omits that.
    pub(crate) fn complete_terms(
        &self,
        mut terms: SubproblemTerms,
        other: &Moments,
    ) -> SubproblemTerms {
        if self.omits_prediction_sum {
            terms.l1.iter_mut().zip(&other.sums).for_each(|(l1, sum)| *l1 += sum);
        }
        terms
    }

    /// The divergence, from the total of `loss` and the moments of both factors.
    pub(crate) fn complete_loss(&self, loss: f64, [a, b]: [&Moments; 2]) -> f64 {
        let sum = a.sums.iter().zip(&b.sums).map(|(a, b)| a * b).sum();
        // Unlike `max`, `clamp` keeps NaN.
        (loss + if self.omits_prediction_sum { sum } else { 0.0 }).clamp(0.0, f64::INFINITY)
    }
}

#[inline(always)]
fn apply_floor<T: Real>(value: T) -> T {
    value.clamp_min(T::TINY)
}

/// x·ln(x/p) − x + `slope`·p.
#[derive(Clone, Copy)]
struct KullbackLeibler<T> {
    slope: T,
}

impl<T: Real> Loss<T> for KullbackLeibler<T> {
    #[inline(always)]
    fn value(&self, x: T, p: T) -> T {
        x * (x / apply_floor(p)).clamp_min(T::TINY * T::TINY).fast_ln() - x + self.slope * p
    }

    #[inline(always)]
    fn weight(&self, _: T, p: T) -> T {
        T::ONE / apply_floor(p)
    }

    #[inline(always)]
    fn derivatives(&self, x: T, p: T) -> (T, T) {
        let inverse = self.weight(x, p);
        (x * inverse - self.slope, x * inverse * inverse)
    }
}

/// The negative derivative and the curvature, which is held positive where the divergence is concave.
#[inline(always)]
fn derivatives<T: Real>(beta: T, weight: T, x: T, p: T) -> (T, T) {
    let curvature_factor = beta - T::ONE + (T::from_f64_lossy(2.0) - beta) * x / apply_floor(p);
    (
        weight * (x - p),
        (weight * curvature_factor.clamp_min(T::from_f64_lossy(0.05)))
            .clamp_max(T::ONE / (T::TINY * T::TINY)),
    )
}

#[derive(Clone, Copy)]
struct ItakuraSaito;

impl<T: Real> Loss<T> for ItakuraSaito {
    #[inline(always)]
    fn value(&self, x: T, p: T) -> T {
        let ratio = apply_floor(x) / apply_floor(p);
        ratio - ratio.fast_ln() - T::ONE
    }

    #[inline(always)]
    fn weight(&self, _: T, p: T) -> T {
        T::ONE / (apply_floor(p) * apply_floor(p))
    }

    #[inline(always)]
    fn derivatives(&self, x: T, p: T) -> (T, T) {
        derivatives(T::ZERO, self.weight(x, p), x, p)
    }
}

#[derive(Clone, Copy)]
struct Beta<T>(T);

#[inline(always)]
fn power<T: Real>(base: T, exponent: T) -> T {
    (exponent * apply_floor(base).fast_ln()).fast_exp()
}

impl<T: Real> Loss<T> for Beta<T> {
    #[inline(always)]
    fn value(&self, x: T, p: T) -> T {
        let (beta, beta_minus_one) = (self.0, self.0 - T::ONE);
        (x * power(x, beta_minus_one) + power(p, beta_minus_one) * (beta_minus_one * p - beta * x))
            / (beta * beta_minus_one)
    }

    #[inline(always)]
    fn weight(&self, _: T, p: T) -> T {
        power(p, self.0 - T::from_f64_lossy(2.0))
    }

    #[inline(always)]
    fn derivatives(&self, x: T, p: T) -> (T, T) {
        derivatives(self.0, self.weight(x, p), x, p)
    }
}

/// x to this power, and zero for a zero.
#[derive(Clone, Copy)]
struct Power(f64);

impl Loss<f64> for Power {
    #[inline(always)]
    fn value(&self, x: f64, _: f64) -> f64 {
        if x > 0.0 { power(x, self.0) } else { 0.0 }
    }

    #[inline(always)]
    fn weight(&self, _: f64, _: f64) -> f64 {
        0.0
    }
}
