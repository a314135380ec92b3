//! One step of the incremental fit: the block solver on one batch, with forgetting.
//!
//! The statistics of a batch define a function of W that bounds its loss from above. A step adds
//! them to a moving average, and lowers the average bound (Mairal, Bach, Ponce and Sapiro 2010 for
//! least squares; Lefèvre, Bach and Févotte 2011 for β-divergences). It costs an iteration of the
//! block solver on the batch, and an exact transform of a batch that has no coefficients yet.
//!
//! Departure: after t samples the average spans √(t·t₀) of them, where t₀ is the
//! [`compute_base_window`]. A constant span would never converge, and all t would keep the
//! statistics of the start for too long.

use nmf_core::backend::Query;
use nmf_core::data::DataStatistics;
use nmf_core::factors::Moments;
use nmf_core::losses::Side;
use nmf_core::solvers::{BlockSolver, FactorState, Hals, Multiplicative, SharedState, Statistics};
use nmf_core::{Data, Error, Factor, Factors, Penalty, Problem, Real, Result};
use serde::{Deserialize, Serialize};

use crate::engine::loss::Loss;
use crate::engine::objective::Objective;
use crate::engine::settings::Settings;

/// The non-zero entries in the base window for each entry of W. Of 1, 16 and 128, it gave the
/// lowest losses after 12 passes over two hyperspectral scenes and a corpus.
const ENTRIES_PER_PARAMETER: f64 = 16.0;
/// A multiplicative update cannot move a zero, and a batch lacks most rare features. So each entry
/// of W is raised to what this many of the non-zero entries seen so far would give it.
const PSEUDOCOUNT: f64 = 0.03;

/// The number of samples that determine `rank` components of data with these `statistics`.
pub(super) fn compute_base_window(statistics: &DataStatistics, rank: usize) -> f64 {
    let entries_per_sample = statistics.nonzero_count() as f64 / statistics.sample_count as f64;
    ENTRIES_PER_PARAMETER * statistics.feature_count as f64 * rank as f64 / entries_per_sample
}

/// How many earlier samples the statistics of a batch are averaged with.
#[derive(Clone, Copy)]
pub(super) enum Forgetting {
    /// √(t·t₀) with the batch, up to this many.
    Automatic { max_window: f64 },
    /// Their weight is multiplied by this for each `reference.sample_count` new samples.
    Factor(f64),
}

/// All that an incremental fit keeps between batches. Its size does not depend on the samples.
///
/// Its serialized form may change between releases; that of a [`Model`](crate::Model) does not.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MiniBatchState {
    loss: Loss,
    /// Of the first batch, or of all the data of a fit. They fix the scale and the penalties, and
    /// the averages are scaled to their number of samples.
    pub(super) reference: DataStatistics,
    relative_gain: Penalty,
    pub(super) is_single_precision: bool,
    pub(super) components: Factor<f64>,
    /// The index of each component in the first model, which later models keep.
    pub(super) permutation: Option<Vec<usize>>,
    /// The average sums, each multiplied by the power of W that makes it independent of W.
    sums: Option<Factor<f64>>,
    pub(super) coefficient_moments: Moments,
    pub(super) average_loss: f64,
    pub(super) average_squared_norm: f64,
    /// The number of samples that the averages span.
    pub(super) window: f64,
    pub(super) sample_count: usize,
    pub(super) step_count: usize,
}

impl MiniBatchState {
    /// The number of updates of the components.
    pub fn step_count(&self) -> usize {
        self.step_count
    }

    /// Whether an entry of the reference data is not zero.
    pub(super) fn has_data(&self) -> bool {
        self.reference.nonzero_count() > 0
    }

    /// The state before the first step, from the `factors` of a `subset` of the `reference` data.
    pub(super) fn new<T: Real>(
        settings: &Settings,
        reference: &Data<'_, T>,
        subset: &Problem<'_, T>,
        factors: &Factors<T>,
    ) -> Result<Self> {
        let problem = Problem::new(reference, settings.rank)?;
        let mut components = factors.components.cast();
        components.scale(&vec![subset.data_scale() / problem.data_scale(); settings.rank]);
        let gain = reference.samples() as f64 / factors.coefficients.len() as f64;
        let divergence =
            settings.loss.to_divergence().filter(|_| settings.constraints.is_penalised());
        Ok(Self {
            loss: settings.loss,
            reference: DataStatistics { empty_samples: vec![], ..reference.compute_statistics()? },
            relative_gain: divergence.map_or(Penalty { l1: 1.0, l2: 1.0 }, |divergence| {
                divergence.compute_relative_gain(problem.data())
            }),
            is_single_precision: size_of::<T>() == size_of::<f32>(),
            components,
            permutation: None,
            sums: None,
            coefficient_moments: scale_moments(Moments::from_factor(&factors.coefficients), gain),
            average_loss: 0.0,
            average_squared_norm: 0.0,
            window: 0.0,
            sample_count: 0,
            step_count: 0,
        })
    }

    /// Fails if a setting that the averages depend on has changed.
    pub(super) fn check_settings(&self, settings: &Settings) -> Result<()> {
        let (rank, loss) = (self.components.rank(), self.loss);
        let describe = |value: &dyn std::fmt::Display| format!("{value}, as in earlier batches");
        Error::check_parameter(settings.rank == rank, "rank", settings.rank, describe(&rank))?;
        Error::check_parameter(settings.loss == loss, "loss", settings.loss, describe(&loss))
    }

    pub(super) fn get_objective(&self) -> Objective {
        self.loss.to_divergence().map_or(Objective::LeastSquares, Objective::Divergence)
    }

    pub(super) fn build_problem<'a, T: Real>(
        &self,
        settings: &Settings,
        batch: &Data<'a, T>,
    ) -> Result<Problem<'a, T>> {
        Ok(Problem::from_statistics(batch, self.reference.clone(), settings.rank)?
            .with_constraints(settings.constraints)?
            .with_homogeneity_degree(self.loss.properties().degree)
            .with_relative_gain(self.relative_gain))
    }

    fn create_solver<'a, T: Real>(
        &self,
        problem: &Problem<'a, T>,
    ) -> Result<Box<dyn BlockSolver<T> + 'a>> {
        Ok(match self.loss.to_divergence() {
            Some(divergence) => Box::new(Multiplicative::new(problem, divergence)?),
            None => Box::new(Hals::new(problem)?),
        })
    }

    /// Replaces each unused component by a sample of `batch`, until a base window has been seen:
    /// the first batches may have too few samples for the rank.
    pub(super) fn replace_unused_components<T: Real>(&mut self, fixed: usize, batch: &Data<'_, T>) {
        let rank = self.components.rank();
        if self.sample_count as f64 >= compute_base_window(&self.reference, rank) {
            return;
        }
        let sums = self.components.sums();
        let unused = (fixed..rank).filter(|&k| sums[k] * self.coefficient_moments.sums[k] == 0.0);
        for (k, sample) in unused.zip(0..batch.samples()) {
            for (feature, value) in batch.columns(&[sample]).iter().enumerate() {
                let value = value.to_f64().max(0.0) / self.reference.mean_abs_nonzero;
                self.components.set(feature, k, value);
            }
        }
    }

    /// Updates the `coefficients` of `batch`, or solves for them, and then the components. Returns
    /// the coefficients, and the objective before the second update if all samples were like these.
    pub(super) fn update<T: Real>(
        &mut self,
        settings: &Settings,
        forgetting: Forgetting,
        batch: &Data<'_, T>,
        coefficients: Option<Factor<T>>,
    ) -> Result<(Factor<T>, f64)> {
        let problem = self.build_problem(settings, batch)?;
        let mut solver = self.create_solver(&problem)?;
        let weight = self.advance_window(forgetting, batch.samples());
        if self.loss.requires_non_negative() {
            self.apply_entry_floor(settings.constraints.fixed);
        }
        let h = &self.coefficient_moments;
        let shared = SharedState::new(self.components.cast(), h.clone(), None);
        let w = shared.components.moments();
        let mut block = FactorState::new(match coefficients {
            Some(coefficients) => coefficients,
            None => {
                let terms = problem.build_subproblem_terms(Side::Coefficients, h, w);
                self.get_objective().solve_coefficients(problem.data(), &self.components, &terms)?
            }
        });
        let Statistics { query, moments, sums, totals, .. } =
            solver.update_block(&shared, &mut block)?;

        let (sums, squared_norm) = (sums.cast(), problem.data().compute_statistics()?.norm.powi(2));
        let loss = match query {
            Query::Cross => {
                let cross_term = compute_inner_product(&self.components, &sums);
                (0.5 * (squared_norm + w.gram.dot(&moments.gram)) - cross_term).max(0.0)
            }
            _ => solver.compute_objective(totals.sums()[0], 0.0, [w, &moments]),
        };
        let gain = self.reference.sample_count as f64 / batch.samples() as f64;
        let moments = scale_moments(moments, gain);
        let objective = gain * loss + problem.compute_penalty(Side::Components, w, &moments);
        Error::check_finite("the objective of a batch", objective)?;

        let average = |old: f64, new: f64| old + weight * (new - old);
        self.average_loss = average(self.average_loss, gain * loss);
        self.average_squared_norm = average(self.average_squared_norm, gain * squared_norm);
        self.coefficient_moments = combine_moments(&self.coefficient_moments, &moments, average);
        let sums = self.average_sums(sums, |old, new| average(old, gain * new));
        let moments = self.coefficient_moments.clone();
        let statistics = Statistics { query, moments, weighted_moments: None, sums, totals };
        self.update_components(settings, &batch.cast(), statistics)?;
        Ok((block.point().clone(), objective))
    }

    /// Counts a batch, and returns its weight in the averages.
    fn advance_window(&mut self, forgetting: Forgetting, batch_size: usize) -> f64 {
        self.sample_count += batch_size;
        self.step_count += 1;
        let batch_size = batch_size as f64;
        self.window = match forgetting {
            Forgetting::Factor(factor) => {
                let exponent = batch_size / self.reference.sample_count as f64;
                self.window * factor.powf(exponent) + batch_size
            }
            Forgetting::Automatic { max_window } => {
                let base_window = compute_base_window(&self.reference, self.components.rank());
                let limit = (self.sample_count as f64 * base_window).sqrt().min(max_window);
                (self.window + batch_size).min(limit).max(batch_size)
            }
        };
        batch_size / self.window
    }

    fn apply_entry_floor(&mut self, fixed: usize) {
        let base_window = compute_base_window(&self.reference, self.components.rank());
        let fraction = PSEUDOCOUNT * base_window / ENTRIES_PER_PARAMETER / self.sample_count as f64;
        let (sums, feature_count) = (self.components.sums(), self.components.len() as f64);
        let scale = fraction.min(0.5) / feature_count;
        self.components
            .update(|_, k, value| if k < fixed { value } else { value.max(scale * sums[k]) });
    }

    /// Adds the `sums` of a batch to the averages, and returns those as sums at the current W.
    ///
    /// At an entry w of W, the bound that was taken at w₀ has the numerator N·(w/w₀)^(min(β, 2) − 2)
    /// and the denominator D·(w/w₀)^(max(β, 1) − 1).
    fn average_sums(
        &mut self,
        mut sums: Factor<f64>,
        average: impl Fn(f64, f64) -> f64,
    ) -> Factor<f64> {
        let (beta, rank) = (self.loss.properties().degree, self.components.rank());
        let (exponents, row_count) = ([2.0 - beta.min(2.0), 1.0 - beta.max(1.0)], sums.rank());
        let averages = self.sums.get_or_insert_with(|| Factor::zeros(sums.len(), row_count));
        for (index, (row, averages)) in
            sums.rows_mut().iter_mut().zip(averages.rows_mut()).enumerate()
        {
            let (panel, k) = (index / row_count, index % row_count);
            let components = self.components.panel(panel)[k % rank];
            let powers = match exponents[k / rank] {
                0.0 => components.map(|_| 1.0),
                1.0 => components,
                exponent => components.map(|w| if w > 0.0 { w.powf(exponent) } else { 0.0 }),
            };
            for ((sum, total), power) in row.iter_mut().zip(averages).zip(powers) {
                *total = average(*total, *sum * power);
                *sum = if power > 0.0 { *total / power } else { 0.0 };
            }
        }
        sums
    }

    /// It runs in `f64`, in which the weight of one batch is not lost to rounding.
    fn update_components(
        &mut self,
        settings: &Settings,
        batch: &Data<'_, f64>,
        statistics: Statistics<f64>,
    ) -> Result<()> {
        let mut solver = self.create_solver(&self.build_problem(settings, batch)?)?;
        let components = std::mem::replace(&mut self.components, Factor::zeros(0, 0));
        let mut shared = SharedState::new(components, statistics.moments.clone(), None);
        // These solvers ask for another round only for their objective, after they have updated W.
        solver.update_components(&mut shared, statistics)?;
        self.components = shared.components.point().clone();
        Ok(())
    }
}

fn scale_moments(Moments { gram, sums }: Moments, gain: f64) -> Moments {
    Moments { gram: gram * gain, sums: sums.iter().map(|sum| sum * gain).collect() }
}

/// `combine` of each pair of values.
fn combine_moments(a: &Moments, b: &Moments, combine: impl Fn(f64, f64) -> f64) -> Moments {
    let sums = a.sums.iter().zip(&b.sums).map(|(&a, &b)| combine(a, b)).collect();
    Moments { gram: a.gram.zip_map(&b.gram, combine), sums }
}

fn compute_inner_product(a: &Factor<f64>, b: &Factor<f64>) -> f64 {
    let [a, b] = [a, b].map(|factor| nalgebra::DVectorView::from(factor.rows().as_flattened()));
    a.dot(&b)
}
