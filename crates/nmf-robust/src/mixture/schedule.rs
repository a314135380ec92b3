//! The schedules of a fit and of a transform under the mixture.
//!
//! Under the weight z alone, a wide γ with no outliers is a stable fixed point. So both begin with
//! a continuation under the weight z/u, which decreases with the residual at any outlier rate. The
//! refinement then uses z, which recovers least squares on the inliers.
//!
//! Only the refinement uses the neighbors and each sample's own outlier fraction. While residuals
//! are large, adjacent outliers predict each other, and a sample that is fitted late would be
//! classified as all outliers.

use nmf_core::factors::Moments;
use nmf_core::losses::SubproblemTerms;
use nmf_core::parallel::monitor::catch_cancellation;
use nmf_core::solvers::refine_coefficients;
use nmf_core::{
    Constraints, Data, Driver, Factor, Factors, Penalty, Problem, Real, Result, Stopping,
};

use super::em::MAX_OUTLIER_FRACTION;
use super::loss::ContinuationLoss;
use super::neighbors::check_target_memory;
use super::{INITIAL_OUTLIER_FRACTION, OrderStatistics, OutlierMixture, SampleParameters, to_odds};
use crate::fit::{ITERATIONS_PER_STAGE, has_scale_converged, is_last_stage};
use crate::initialization::refit_rejected_features;
use crate::penalty::{estimate_feature_floors, remove_relative_penalties, scale_penalties};
use crate::residuals::ResidualStatistics;
use crate::stage::Stage;
use crate::{FittedLoss, Kind, LossParameters};

/// The iterations between two estimates of the mixture during the continuation.
const CONTINUATION_ITERATIONS: usize = 3;
/// The continuation ends when a stage changes the global γ by less than this fraction.
const CONTINUATION_TOLERANCE: f64 = 0.02;
/// The bounds of an L2 penalty that halves at each stage of the continuation. Without it, weak
/// components fit outliers, and spectra with 30% impulses lose 13 dB.
const MAX_RIDGE: f64 = 0.1;
const MIN_RIDGE: f64 = 0.002;
/// A transform's steps over which γ decreases, after one at its initial value, and its steps under z.
const TRANSFORM_CONTINUATION_STEPS: usize = 7;
const TRANSFORM_REFINEMENT_STEPS: usize = 5;

/// After a cancellation the estimates stay as they are, and the driver takes no more steps.
pub(crate) fn fit_mixture<T: Real>(
    problem: &Problem<'_, T>,
    mut factors: Factors<T>,
    initial: ResidualStatistics,
    driver: &mut Driver<'_>,
) -> Result<(Factors<T>, FittedLoss)> {
    let data = &problem.data().with_dense_iteration();
    let mut mixture = OutlierMixture::new(problem, initial);
    let mut samples = mixture.build_average_samples(data);
    // Proportional to the start's squared error, so that a good start is left as it is.
    let mut ridge = (initial.noise_std / initial.median_entry).powi(2).min(MAX_RIDGE);
    for stage in 0.. {
        let previous = mixture.global_scale;
        _ = catch_cancellation(|| mixture.run_em(data, &factors, &mut samples, 0.0));
        let has_converged = (mixture.global_scale / previous - 1.0).abs() < CONTINUATION_TOLERANCE;
        if (stage > 1 && has_converged && ridge < MIN_RIDGE) || is_last_stage(stage, driver) {
            break;
        }
        let (problem, stopping) =
            (replace_penalties(problem, ridge)?, Stopping::after(CONTINUATION_ITERATIONS));
        factors = Stage::Continuation(mixture.clone(), samples.clone())
            .run(&problem, factors, stopping, driver)?;
        ridge /= 2.0;
    }
    catch_cancellation(|| refit_rejected_features(problem, &mut factors)).unwrap_or(Ok(()))?;
    let mut uses_neighbors = true;
    if mixture.detect_correlations(problem, &factors, &samples) {
        // An unconverged fit also has correlated residuals, and imputing those would hold it where
        // it is: Raman spectra lose up to 26 dB. So the test is repeated on a converged fit.
        let (mut independent, mut independent_samples) = (mixture.clone(), samples.clone());
        let refined = independent.refine(
            problem,
            &mut independent_samples,
            factors.clone(),
            false,
            driver,
        )?;
        let tol = driver.stopping().tol.max(Stopping::default().tol);
        let stopping = Stopping { tol, ..driver.stopping() };
        let converged =
            independent.run_stage(problem, &independent_samples, refined, stopping, driver)?;
        uses_neighbors = !is_last_stage(0, driver)
            && independent.detect_correlations(problem, &converged, &independent_samples);
        if uses_neighbors {
            check_target_memory(data)?;
        } else {
            (mixture, samples, factors) = (independent, independent_samples, converged);
        }
    }
    if uses_neighbors {
        factors = mixture.refine(problem, &mut samples, factors, true, driver)?;
    }
    let factors = mixture.run_to_tolerance(problem, samples, factors, driver)?;
    let residuals = catch_cancellation(|| ResidualStatistics::compute(problem.data(), &factors));
    let loss = FittedLoss::new(
        Kind::TruncatedCauchy,
        LossParameters::default(),
        residuals.unwrap_or(initial),
    );
    Ok((factors, FittedLoss { scale: mixture.global_scale, mixture: Some(mixture), ..loss }))
}

/// `problem` with an L2 penalty of `ridge` in place of its own penalties.
fn replace_penalties<'a, T: Real>(problem: &Problem<'a, T>, ridge: f64) -> Result<Problem<'a, T>> {
    if ridge < MIN_RIDGE {
        return remove_relative_penalties(problem);
    }
    let Constraints { fixed, sum_to_one, .. } = *problem.constraints();
    let coefficients = Penalty { l1: 0.0, l2: ridge };
    let constraints = Constraints { coefficients, fixed, sum_to_one, ..Constraints::default() };
    problem.clone().with_constraints(constraints)
}

impl OutlierMixture {
    /// Alternates EM with short stages under the weight z, until γ converges.
    fn refine<T: Real>(
        &mut self,
        problem: &Problem<'_, T>,
        samples: &mut SampleParameters<T>,
        mut factors: Factors<T>,
        uses_neighbors: bool,
        driver: &mut Driver<'_>,
    ) -> Result<Factors<T>> {
        let data = &problem.data().with_dense_iteration();
        for stage in 0.. {
            let previous = self.global_scale;
            _ = catch_cancellation(|| {
                if uses_neighbors {
                    self.update_correlations(problem, &factors, samples);
                    self.update_targets(data, &factors.components, &factors.coefficients, samples);
                }
                self.run_em(data, &factors, samples, MAX_OUTLIER_FRACTION);
                let floors = estimate_feature_floors(problem, &factors);
                for (factor, floor) in self.feature_scales.iter_mut().zip(floors) {
                    *factor = factor.max(floor / self.global_scale);
                }
            });
            let has_converged = stage > 0 && has_scale_converged(previous, self.global_scale);
            if has_converged || is_last_stage(stage, driver) {
                break;
            }
            let stopping = Stopping::after(ITERATIONS_PER_STAGE);
            factors = self.run_stage(problem, samples, factors, stopping, driver)?;
        }
        Ok(factors)
    }

    /// The last stage. Targets are renewed once, from the converged factors.
    pub(crate) fn run_to_tolerance<T: Real>(
        &self,
        problem: &Problem<'_, T>,
        mut samples: SampleParameters<T>,
        mut factors: Factors<T>,
        driver: &mut Driver<'_>,
    ) -> Result<Factors<T>> {
        if samples.targets.is_some() {
            factors = self.run_stage(problem, &samples, factors, driver.stopping(), driver)?;
            let (data, Factors { components: w, coefficients: h }) =
                (problem.data().with_dense_iteration(), &factors);
            _ = catch_cancellation(|| self.update_targets(&data, w, h, &mut samples));
        }
        self.run_stage(problem, &samples, factors, driver.stopping(), driver)
    }

    fn run_stage<T: Real>(
        &self,
        problem: &Problem<'_, T>,
        samples: &SampleParameters<T>,
        factors: Factors<T>,
        stopping: Stopping,
        driver: &mut Driver<'_>,
    ) -> Result<Factors<T>> {
        let [w, h] = [&factors.components, &factors.coefficients].map(Moments::from_factor);
        let problem = scale_penalties(problem, 1.0, &w, &h);
        Stage::Mixture(self.clone(), samples.clone()).run(&problem, factors, stopping, driver)
    }

    /// Solves from zero. `initial_scale` is the first γ of a sample as large as the training data's,
    /// and `initial_terms` apply during the continuation.
    pub(crate) fn solve_coefficients<T: Real>(
        &self,
        data: &Data<'_, T>,
        components: &Factor<T>,
        [initial_terms, terms]: [&SubproblemTerms; 2],
        initial_scale: f64,
    ) -> Result<Factor<T>> {
        if self.has_correlations() {
            check_target_memory(data)?;
        }
        let mut h = Factor::zeros(data.samples(), components.rank());
        let statistics = OrderStatistics::compute(data, self.median_entry);
        // Inverse noise variances. Otherwise a few features in large units would determine a
        // sample's coefficients, and their outliers could be interpolated.
        let precisions: Vec<T> =
            self.feature_scales.iter().map(|x| T::from_f64_lossy(x.powi(-2))).collect();
        for step in 0..=TRANSFORM_CONTINUATION_STEPS {
            let progress = step as f64 / TRANSFORM_CONTINUATION_STEPS as f64;
            let factor = (initial_scale / self.global_scale).powf(1.0 - progress);
            // At the first step every prediction is zero, so no entry can be classified.
            let odds = if step == 0 { 0.0 } else { to_odds(self.outlier_fraction) };
            let samples = SampleParameters::from_fn(h.len(), |sample| {
                let size = statistics[sample].initial_scale;
                [factor * size, odds / size]
            });
            let mixture = self.build_loss(data, &samples);
            let loss = ContinuationLoss { mixture, feature_weights: Some(&precisions) };
            refine_coefficients(data, components, initial_terms, &loss, &mut h, 1);
        }
        // New samples may have far more outliers than the training data had.
        let odds = to_odds(INITIAL_OUTLIER_FRACTION);
        let mut samples =
            SampleParameters::from_fn(h.len(), |j| [statistics[j].initial_scale, odds]);
        for _ in 0..TRANSFORM_REFINEMENT_STEPS {
            self.run_sample_em(data, components, &h, &mut samples);
            refine_coefficients(
                data,
                components,
                terms,
                &self.build_loss(data, &samples),
                &mut h,
                1,
            );
        }
        Ok(h)
    }
}
