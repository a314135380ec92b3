//! A robust fit: minimizes Σ ρ(X − WH), where the scales of ρ are unknown too.
//!
//! Short stages of iteratively reweighted least squares alternate with new estimates of the
//! scales. These start as large as the initial residuals, where every loss is nearly convex, and
//! decrease as the fit improves. Once they converge they are held, and the last stage runs to the
//! tolerance.

use nmf_core::parallel::run_in_thread_pool;
use nmf_core::{Driver, Error, Factors, Problem, Real, Result, Stop};

use crate::extremes::find_mask_threshold;
use crate::initialization::rescale_initial_factors;
use crate::mixture::fit_mixture;
use crate::single_scale::fit_single_scale;
use crate::{FittedLoss, Kind};

/// The iterations between two estimates of the scales.
pub(crate) const ITERATIONS_PER_STAGE: usize = 6;
const MAX_STAGES: usize = 60;
/// A scale has converged once a stage changes it by less than this fraction.
const SCALE_TOLERANCE: f64 = 0.005;
/// The fewest observed entries for each entry of W and H that the mixture is used with. Below it,
/// the mixture loses up to 27 dB to a single scale on clean generated tables.
const MIN_ENTRIES_PER_PARAMETER: usize = 4;

/// The parameters of a loss that are not to be estimated, at the problem's unit scale.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct LossParameters {
    /// The residual at which the loss stops being quadratic.
    pub scale: Option<f64>,
    /// The residual beyond which the truncated Cauchy loss ignores an entry.
    pub cutoff: Option<f64>,
}

impl From<Option<f64>> for LossParameters {
    fn from(scale: Option<f64>) -> Self {
        Self { scale, cutoff: None }
    }
}

impl LossParameters {
    /// Validates these parameters, and multiplies them by `factor`.
    fn prepare(self, kind: Kind, factor: f64) -> Result<Self> {
        if let Some(cutoff) = self.cutoff.filter(|_| kind != Kind::TruncatedCauchy) {
            return Err(Error::parameter("cutoff", cutoff, format!("unset for the loss {kind}")));
        }
        // Beyond these bounds a scale's square would leave the range of f32.
        let convert = |name, value| {
            Error::check_positive(name, value).map(|()| (factor * value).clamp(1e-15, 1e15))
        };
        Ok(Self {
            scale: self.scale.map(|scale| convert("scale", scale)).transpose()?,
            cutoff: self.cutoff.map(|cutoff| convert("cutoff", cutoff)).transpose()?,
        })
    }
}

/// Builds the initial factors of a problem.
type Start<'s, T> = &'s (dyn Fn(&Problem<'_, T>) -> Result<Factors<T>> + Sync);

/// Fits `problem` under a robust loss. `parameters` may be just a scale, or `None`.
///
/// `start` is called once, on the problem with its [extreme values](crate::mask_extreme_values)
/// masked. The driver's trace is discontinuous wherever the scales changed.
pub fn fit<T: Real>(
    problem: &Problem<'_, T>,
    kind: Kind,
    parameters: impl Into<LossParameters>,
    start: Start<'_, T>,
    driver: &mut Driver<'_>,
) -> Result<(Factors<T>, FittedLoss)> {
    let Some(threshold) = find_mask_threshold(problem.data())? else {
        return fit_premasked(problem, kind, parameters.into(), start, driver);
    };
    // The extreme values have set the scale of `problem`, so the other entries need their own.
    let data = problem.data().mask_above(threshold).scaled(problem.data_scale());
    let masked = Problem::new(data, problem.rank())?.with_constraints(*problem.constraints())?;
    let scale_ratio = masked.data_scale() / problem.data_scale();
    let parameters = parameters.into().prepare(kind, 1.0 / scale_ratio)?;
    let (mut factors, loss) = fit_premasked(&masked, kind, parameters, start, driver)?;
    factors.components.scale(&vec![scale_ratio; problem.rank()]);
    Ok((factors, loss.scaled(scale_ratio)))
}

/// [`fit`] for a problem that was built on the result of [`crate::mask_extreme_values`].
pub fn fit_premasked<T: Real>(
    problem: &Problem<'_, T>,
    kind: Kind,
    parameters: LossParameters,
    start: Start<'_, T>,
    driver: &mut Driver<'_>,
) -> Result<(Factors<T>, FittedLoss)> {
    let parameters = parameters.prepare(kind, 1.0)?;
    let problem = &problem.clone().with_homogeneity_degree(kind.degree());
    let parameter_count = problem.rank() * (problem.data().features() + problem.data().samples());
    let uses_mixture = kind == Kind::TruncatedCauchy
        && parameters == LossParameters::default()
        && problem.statistics().observed_count() >= MIN_ENTRIES_PER_PARAMETER * parameter_count;
    run_in_thread_pool(problem.data().estimate_cost(problem.rank()), || {
        let factors = start(problem)?;
        problem.check_factors(&factors)?;
        let (factors, residuals) = rescale_initial_factors(problem, factors);
        if uses_mixture {
            fit_mixture(problem, factors, residuals, driver)
        } else {
            fit_single_scale(problem, kind, parameters, factors, residuals, driver)
        }
    })
}

/// Continues from the `factors` of an earlier fit, with its `loss` held fixed. Like
/// [`fit_premasked`], it masks no extreme values.
pub fn resume<T: Real>(
    problem: &Problem<'_, T>,
    loss: &FittedLoss,
    factors: Factors<T>,
    driver: &mut Driver<'_>,
) -> Result<Factors<T>> {
    problem.check_factors(&factors)?;
    loss.check_components(problem.data(), &factors.components)?;
    let problem = &problem.clone().with_homogeneity_degree(loss.kind.degree());
    run_in_thread_pool(problem.data().estimate_cost(problem.rank()), || match &loss.mixture {
        Some(mixture) => {
            let Factors { components, coefficients } = &factors;
            let samples = mixture.estimate_samples(problem.data(), components, coefficients);
            mixture.run_to_tolerance(problem, samples, factors, driver)
        }
        None => loss.run_stage(problem, None, factors, driver.stopping(), driver),
    })
}

pub(crate) fn has_scale_converged(previous: f64, current: f64) -> bool {
    (current - previous).abs() <= SCALE_TOLERANCE * current
}

pub(crate) fn is_last_stage(stage: usize, driver: &Driver<'_>) -> bool {
    stage == MAX_STAGES
        || driver.stop() == Stop::Interrupted
        || driver.trace().len() >= driver.stopping().max_iter
}
