//! The prior of each component, learned from the other samples of the cohort.
//!
//! A component is present with probability p, and its exposure is then exponential with mean s.
//! By Laplace's approximation, including it lowers −2·log of the posterior if its z² exceeds
//! 2·ln((1 − p)/p) + ln(s²·precision/2π).

use std::f64::consts::TAU;

use nalgebra::DVector;

/// Before any evidence, a sample has this many components, of equal size. Tumors have three to five.
const EXPECTED_COMPONENT_COUNT: f64 = 4.0;
/// The weight of that assumption, in samples.
const PSEUDOSAMPLE_COUNT: f64 = 2.0;
/// Akaike's penalty: however common a component is, a sample must show some evidence of it.
const MIN_PENALTY: f64 = 2.0;

pub(super) struct CohortPrior {
    sample_count: f64,
    /// For each component, the samples that have it.
    user_counts: DVector<f64>,
    /// For each component, the sum of its fractions of those samples.
    fraction_sums: DVector<f64>,
}

impl CohortPrior {
    /// `fractions` has a vector for each sample, which sums to one or is zero.
    pub(super) fn new(rank: usize, fractions: &[DVector<f64>]) -> Self {
        let zeros = DVector::zeros(rank);
        let mut prior =
            Self { sample_count: 0.0, user_counts: zeros.clone(), fraction_sums: zeros };
        for sample in fractions {
            prior.sample_count += f64::from(sample.sum() > 0.0);
            prior
                .user_counts
                .zip_apply(sample, |count, fraction| *count += f64::from(fraction > 0.0));
            prior.fraction_sums += sample;
        }
        prior
    }

    /// The penalty on a component and its precision, for a sample with this `total`. Its `own`
    /// fractions are left out, so that it is no evidence for itself.
    pub(super) fn build_penalty(
        &self,
        own: &DVector<f64>,
        total: f64,
    ) -> impl Fn(usize, f64) -> f64 {
        let base_rate = (EXPECTED_COMPONENT_COUNT / own.len() as f64).min(0.5);
        let other_count = self.sample_count - f64::from(own.sum() > 0.0);
        let factors = DVector::from_fn(own.len(), |k, _| {
            let user_count = self.user_counts[k] - f64::from(own[k] > 0.0);
            let rate =
                (user_count + PSEUDOSAMPLE_COUNT * base_rate) / (other_count + PSEUDOSAMPLE_COUNT);
            let fraction_sum = self.fraction_sums[k] - own[k] + 1.0 / EXPECTED_COMPONENT_COUNT;
            let mean_exposure = total * fraction_sum / (user_count + 1.0);
            ((1.0 - rate) / rate * mean_exposure).powi(2) / TAU
        });
        move |k, precision| (factors[k] * precision).ln().max(MIN_PENALTY)
    }
}
