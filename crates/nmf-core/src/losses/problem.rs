//! What is minimized: the data at unit scale, with the penalties and constraints on the factors.

use nalgebra::DMatrix;
use serde::{Deserialize, Serialize};

use super::{Constraints, Penalty, PenaltyScale, Side, SubproblemTerms};
use crate::data::{Data, DataStatistics};
use crate::error::{Error, Result};
use crate::factors::{Factor, Factors, Moments};
use crate::kernels::Real;
use crate::memory::check_memory;

/// Data and constraints, checked and ready for a solver.
///
/// Solvers see the data divided by [`data_scale`](Self::data_scale), so that nothing overflows and no
/// threshold depends on the data's units. W is in the same scale; H has no units.
#[derive(Clone, Debug)]
pub struct Problem<'a, T: Real> {
    data: Data<'a, T>,
    parameters: ProblemParameters,
}

/// A [`Problem`] without its data, from which each block builds its own.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ProblemParameters {
    pub(crate) statistics: DataStatistics,
    data_scale: f64,
    rank: usize,
    constraints: Constraints,
    homogeneity_degree: f64,
    relative_gain: Penalty,
}

impl ProblemParameters {
    /// The problem of a `block` that is at unit scale.
    pub(crate) fn to_problem<'a, T: Real>(&self, block: &Data<'a, T>) -> Problem<'a, T> {
        Problem { data: block.clone(), parameters: self.clone() }
    }
}

impl<'a, T: Real> Problem<'a, T> {
    /// Fails if the data are empty or hold infinity, or if the rank is zero.
    pub fn new(data: impl Into<Data<'a, T>>, rank: usize) -> Result<Self> {
        let data = data.into();
        // Every solver holds three copies of the factors, and some Gram matrices.
        let samples = if data.is_remote() { 0 } else { data.samples() };
        let (items, wide_rank) = (data.features() as u128 + samples as u128, rank as u128);
        check_memory(
            wide_rank.saturating_mul(3 * items * size_of::<T>() as u128 + 64 * wide_rank),
        )?;
        Self::from_statistics(&data, data.compute_statistics()?, rank)
    }

    /// The problem of one `block` of samples, given the merged `statistics` of all blocks.
    pub fn from_statistics(
        block: &Data<'a, T>,
        statistics: DataStatistics,
        rank: usize,
    ) -> Result<Self> {
        if rank == 0 {
            return Err(Error::ZeroRank);
        }
        let features = block.compute_statistics()?.feature_count;
        Error::check_length("features in a block", statistics.feature_count, features)?;
        let data_scale =
            Some(statistics.mean_abs_nonzero).filter(|&mean| mean > 0.0).unwrap_or(1.0);
        let parameters = ProblemParameters {
            statistics: statistics.scaled(1.0 / data_scale),
            data_scale,
            rank,
            constraints: Constraints::default(),
            homogeneity_degree: 2.0,
            relative_gain: Penalty { l1: 1.0, l2: 1.0 },
        };
        Ok(Self { data: block.scaled(1.0 / data_scale), parameters })
    }

    /// All but the data and the lists of empty items, which no step reads.
    pub(crate) fn to_parameters(&self) -> ProblemParameters {
        let (empty_features, empty_samples) = Default::default();
        let statistics =
            DataStatistics { empty_features, empty_samples, ..self.parameters.statistics };
        ProblemParameters { statistics, ..self.parameters }
    }

    /// Adds penalties and constraints.
    pub fn with_constraints(mut self, constraints: Constraints) -> Result<Self> {
        for Penalty { l1, l2 } in [constraints.components, constraints.coefficients] {
            Error::check_non_negative("l1", l1)?;
            Error::check_non_negative("l2", l2)?;
        }
        let requirement = format_args!("at most the rank, {}", self.parameters.rank);
        let is_valid = constraints.fixed <= self.parameters.rank;
        Error::check_parameter(is_valid, "fixed", constraints.fixed, requirement)?;
        self.parameters.constraints = constraints;
        Ok(self)
    }

    /// Says that the loss grows as this power of the data's units, rather than as their square.
    /// Absolute penalties and [`loss_scale`](Self::loss_scale) follow it.
    pub fn with_homogeneity_degree(mut self, homogeneity_degree: f64) -> Self {
        self.parameters.homogeneity_degree = homogeneity_degree;
        self
    }

    /// Multiplies the relative L1 and L2 penalties by `gain`. They are calibrated for least squares,
    /// and need that factor to shrink a fit as much under a loss of another curvature.
    pub fn with_relative_gain(mut self, gain: Penalty) -> Self {
        self.parameters.relative_gain = gain;
        self
    }

    /// The same problem with every penalty multiplied by `factor`.
    pub(crate) fn scale_penalties(mut self, factor: f64) -> Self {
        for penalty in [
            &mut self.parameters.constraints.components,
            &mut self.parameters.constraints.coefficients,
        ] {
            *penalty = Penalty { l1: factor * penalty.l1, l2: factor * penalty.l2 };
        }
        self
    }

    /// The data, or this block of them, at unit scale.
    pub fn data(&self) -> &Data<'a, T> {
        &self.data
    }

    /// The statistics of all the data, at unit scale.
    pub fn statistics(&self) -> &DataStatistics {
        &self.parameters.statistics
    }

    /// The number of features or samples in all the data.
    pub fn count_items(&self, side: Side) -> usize {
        match side {
            Side::Components => self.parameters.statistics.feature_count,
            Side::Coefficients => self.parameters.statistics.sample_count,
        }
    }

    /// What the data were divided by: the mean magnitude of their non-zero entries.
    pub fn data_scale(&self) -> f64 {
        self.parameters.data_scale
    }

    /// What a loss at unit scale is multiplied by to be in the data's units.
    pub fn loss_scale(&self) -> f64 {
        self.parameters.data_scale.powf(self.parameters.homogeneity_degree)
    }

    /// About the loss of predicting zero, at unit scale: the size that rounding is relative to.
    pub(crate) fn estimate_null_loss(&self) -> f64 {
        if self.parameters.homogeneity_degree >= 2.0 {
            0.5 * self.parameters.statistics.norm.powi(2)
        } else {
            self.parameters.statistics.nonzero_count() as f64
        }
    }

    /// The number of components.
    pub fn rank(&self) -> usize {
        self.parameters.rank
    }

    /// The penalties and constraints.
    pub fn constraints(&self) -> &Constraints {
        &self.parameters.constraints
    }

    /// W and H in the data's units, as a solver's start. They must be finite and, but for fixed
    /// components, not negative.
    pub fn import<U: Real>(&self, w: &DMatrix<U>, h: &DMatrix<U>) -> Result<Factors<T>> {
        let factors =
            Factors { components: self.import_components(w)?, coefficients: Factor::from_rows(h) };
        self.check_factors(&factors)?;
        h.iter().try_for_each(|value| {
            Error::check_non_negative("a starting coefficient", value.to_f64())
        })?;
        Ok(Factors { coefficients: self.data.distribute(factors.coefficients), ..factors })
    }

    /// Components in the data's units, at unit scale.
    pub fn import_components<U: Real>(&self, w: &DMatrix<U>) -> Result<Factor<T>> {
        Error::check_length("features in the given components", self.data.features(), w.nrows())?;
        for (index, value) in w.iter().map(|value| value.to_f64()).enumerate() {
            let is_fixed = index / w.nrows() < self.parameters.constraints.fixed;
            Error::check_non_negative(
                "an entry of a given component",
                if is_fixed { value.abs() } else { value },
            )?;
        }
        Ok(Factor::from_fn(w.nrows(), w.ncols(), |i, k| {
            T::from_f64_lossy(w[(i, k)].to_f64() / self.parameters.data_scale)
        }))
    }

    /// W and H in the data's units.
    pub fn export(&self, factors: &Factors<T>) -> (DMatrix<T>, DMatrix<T>) {
        (
            factors.components.to_columns() * T::from_f64_lossy(self.parameters.data_scale),
            factors.coefficients.to_rows(),
        )
    }

    /// Fails unless `factors` have this problem's shape and rank.
    pub fn check_factors(&self, factors: &Factors<T>) -> Result<()> {
        let (w, h) = (&factors.components, &factors.coefficients);
        let DataStatistics { feature_count, sample_count, .. } = self.parameters.statistics;
        Error::check_length("features in the start", feature_count, w.len())?;
        Error::check_length("samples in the start", sample_count, h.len())?;
        Error::check_length("components in the start", self.parameters.rank, w.rank())?;
        Error::check_length("coefficients of a sample in the start", self.parameters.rank, h.rank())
    }

    /// The strengths on `side` at unit scale.
    pub(crate) fn compute_strengths(&self, side: Side) -> Penalty {
        let Penalty { l1, l2 } = self.parameters.constraints.penalty(side);
        match (self.parameters.constraints.scale, side) {
            (PenaltyScale::Relative, _) => Penalty {
                l1: self.parameters.relative_gain.l1 * l1 * self.parameters.statistics.norm
                    / (self.count_items(side) as f64).sqrt(),
                l2: self.parameters.relative_gain.l2 * l2,
            },
            (PenaltyScale::Absolute, Side::Components) => Penalty {
                l1: l1 * self.parameters.data_scale.powf(1.0 - self.parameters.homogeneity_degree),
                l2: l2 * self.parameters.data_scale.powf(2.0 - self.parameters.homogeneity_degree),
            },
            (PenaltyScale::Absolute, Side::Coefficients) => {
                Penalty { l1: l1 / self.loss_scale(), l2: l2 / self.loss_scale() }
            }
        }
    }

    /// Rescales each component and its coefficients inversely, to minimize the absolute penalties
    /// on both. The solvers' own steps find that balance only slowly.
    pub fn balance_scales(&self, factors: &mut Factors<T>) {
        let (on_w, on_h) =
            (self.compute_strengths(Side::Components), self.compute_strengths(Side::Coefficients));
        let is_free = self.parameters.constraints.scale == PenaltyScale::Absolute
            && !self.parameters.constraints.sum_to_one;
        if !is_free || on_w == Penalty::default() || on_h == Penalty::default() {
            return;
        }
        let (w, h) = (
            Moments::from_factor(&factors.components),
            Moments::from_factor(&factors.coefficients),
        );
        let best = |k: usize| {
            if k < self.parameters.constraints.fixed || w.sums[k] == 0.0 || h.sums[k] == 0.0 {
                return 1.0;
            }
            // The slope of a factor's penalty against the logarithm of its scale.
            let slope = |Penalty { l1, l2 }, own: &Moments, scale: f64| {
                scale * (l1 * own.sums[k] + l2 * own.gram[(k, k)] * scale)
            };
            let (mut low, mut high) = (1e-9f64, 1e9);
            for _ in 0..50 {
                let middle = (low * high).sqrt();
                *if slope(on_w, &w, middle) < slope(on_h, &h, 1.0 / middle) {
                    &mut low
                } else {
                    &mut high
                } = middle;
            }
            low
        };
        factors.rescale(&(0..self.parameters.rank).map(best).collect::<Vec<_>>());
    }

    /// The terms for updating `side`, whose moments are `own`.
    pub fn build_subproblem_terms(
        &self,
        side: Side,
        own: &Moments,
        other: &Moments,
    ) -> SubproblemTerms {
        /// Holds a component at zero, and still fits in `f32`.
        const MAX_PENALTY: f64 = 1e20;
        let (own_penalty, other_penalty) =
            (self.compute_strengths(side), self.compute_strengths(side.other()));
        let compute_strengths =
            (0..self.parameters.rank).map(|k| match self.parameters.constraints.scale {
                PenaltyScale::Absolute => {
                    (own_penalty.l1.min(MAX_PENALTY), own_penalty.l2.min(MAX_PENALTY))
                }
                PenaltyScale::Relative => {
                    // The other factor's L1 term holds this one's length: ‖a‖ ≤ ½(‖a‖²/n + n) for any n.
                    let length = other_penalty.l1 * other.sums[k].abs();
                    let bound =
                        if length > 0.0 { (length / own.norm(k)).min(MAX_PENALTY) } else { 0.0 };
                    (
                        own_penalty.l1 * other.norm(k),
                        (own_penalty.l2 + other_penalty.l2) * other.gram[(k, k)] + bound,
                    )
                }
            });
        let (l1, l2) = compute_strengths.unzip();
        let (fixed, sum_to_one) = match side {
            Side::Components => (self.parameters.constraints.fixed, false),
            Side::Coefficients => (0, self.parameters.constraints.sum_to_one),
        };
        SubproblemTerms { l1, l2, prior: None, fixed, sum_to_one }
    }

    /// The value of the penalties on both factors, where `own` are the moments of `side`.
    pub fn compute_penalty(&self, side: Side, own: &Moments, other: &Moments) -> f64 {
        if !self.parameters.constraints.is_penalised() {
            return 0.0;
        }
        let compute_side = |side: Side, own: &Moments, other: &Moments| {
            let Penalty { l1, l2 } = self.compute_strengths(side);
            let term = |k: usize| {
                let scale = if self.parameters.constraints.scale == PenaltyScale::Relative {
                    other.norm(k)
                } else {
                    1.0
                };
                l1 * scale * own.sums[k].abs() + 0.5 * l2 * (scale * own.norm(k)).powi(2)
            };
            (0..self.parameters.rank).map(term).sum::<f64>()
        };
        compute_side(side, own, other) + compute_side(side.other(), other, own)
    }
}
