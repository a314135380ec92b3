//! What a block of samples contributes to the update of the components.

use nalgebra::DMatrix;
use serde::{Deserialize, Serialize};

use super::FactorState;
use super::sums::Query;
use crate::error::{Error, Result};
use crate::factors::{Factor, Moments, RUN_LENGTH};
use crate::kernels::{Real, Rows, for_lanes};
use crate::parallel::Pass;

/// Sums over the samples of a block. Their size does not depend on the number of samples.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(bound = "")]
pub struct Statistics<T: Real> {
    /// What `sums` and `totals` hold.
    pub query: Query,
    /// The moments of the updated coefficients.
    pub moments: Moments,
    /// Their weighted moments, for reweighted least squares.
    pub weighted_moments: Option<WeightedMoments>,
    /// For each feature, the rows of the query.
    pub sums: Factor<T>,
    /// For each feature, the loss and the weight of its [`Totals`](crate::backend::Totals).
    pub totals: Factor<f64>,
}

impl<T: Real> Statistics<T> {
    /// Statistics that hold `sums` over the samples of `block`, and totals of zero.
    pub fn new(block: &FactorState<T>, query: Query, sums: Factor<T>) -> Self {
        let totals = Factor::zeros(sums.len(), 2);
        Self { query, moments: block.moments().clone(), weighted_moments: None, sums, totals }
    }

    pub(super) fn check_query(&self, expected: Query) -> Result<()> {
        let is_complete = self.sums.rank() == expected.count_rows(self.moments.sums.len())
            && self.weighted_moments.is_some() == (expected == Query::Gradient);
        if self.query == expected && is_complete {
            return Ok(());
        }
        let requirement = format!("{expected:?}, with all of its sums");
        Err(Error::parameter("query", format!("{:?}", self.query), requirement))
    }

    /// The statistics of both blocks. Merging in block order gives the same bytes wherever the
    /// blocks were computed.
    pub fn merge(mut self, next: Self) -> Result<Self> {
        Error::check_length("features in a block", self.sums.len(), next.sums.len())?;
        Error::check_length("rank of a block", self.moments.sums.len(), next.moments.sums.len())?;
        next.check_query(self.query)?;
        self.moments = self.moments.merge(&next.moments);
        self.sums.add(&next.sums);
        self.totals.add(&next.totals);
        if let (Some(own), Some(next)) = (&mut self.weighted_moments, next.weighted_moments) {
            own.moments = own.moments.clone().merge(&next.moments);
            own.weight_sum += next.weight_sum;
            own.min_weight = own.min_weight.min(next.min_weight);
        }
        Ok(self)
    }
}

/// The moments of a factor B whose items have the weights u.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WeightedMoments {
    /// Those of diag(√u)·B.
    moments: Moments,
    pub(super) weight_sum: f64,
    /// The smallest weight above zero.
    pub(super) min_weight: f64,
}

impl WeightedMoments {
    /// With the mean weights of the factor's last update, which are one before the first.
    pub fn new<T: Real>(factor: &FactorState<T>) -> Self {
        let (point, weights) = (factor.point(), &factor.mean_weights);
        let (item_count, rank) = (point.len(), point.rank());
        if weights.is_empty() {
            let moments = factor.moments().clone();
            return Self { moments, weight_sum: item_count as f64, min_weight: 1.0 };
        }
        let positive = || weights.as_flattened().iter().copied().filter(|&weight| weight > 0.0);
        let weight_sum: f64 = positive().sum();
        // Weights relative to their mean stay in the range of `f32`.
        let mean = (weight_sum / item_count as f64).max(f64::MIN_POSITIVE);
        let parts = Pass::new(item_count, item_count * rank * rank).map(|panels| {
            let (mut moments, mut run) = (Moments::zeros(rank), Rows::zeros(RUN_LENGTH * rank));
            for first in panels.clone().step_by(RUN_LENGTH) {
                let count = RUN_LENGTH.min(panels.end - first);
                for (panel, scaled) in (first..first + count).zip(run.chunks_mut(rank)) {
                    let roots = weights[panel].map(|u| T::from_f64_lossy((u / mean).sqrt()));
                    for_lanes(scaled, point.panel(panel), |lane, _, value| value * roots[lane]);
                }
                moments.add_run(&run[..count * rank]);
            }
            moments
        });
        let mut moments = Moments::merge_all(parts, rank);
        moments.gram *= mean;
        Self { moments, weight_sum, min_weight: positive().fold(f64::MAX, f64::min) }
    }

    /// Bᵀ·diag(u)·B.
    pub(super) fn gram(&self) -> &DMatrix<f64> {
        &self.moments.gram
    }
}
