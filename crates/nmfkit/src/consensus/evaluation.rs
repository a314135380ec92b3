//! One rank of a consensus: its replicates, their clusters, the refit and its scores.

use std::ops::ControlFlow;

use nalgebra::DMatrix;
use nmf_core::backend::{check_memory, create_rng};
use nmf_core::losses::compute_relative_error;
use nmf_core::parallel::monitor::{Event, report_event, run_as_step};
use nmf_core::{Data, Error, Observer, Real, Result};
use rand::RngExt;

use super::checkpoint::Checkpoint;
use super::clusters::{Clusters, cluster_components};
use super::cophenetic::{compute_cophenetic_correlation, select_subsample};
use super::gain::GainTest;
use super::replicate::Replicate;
use super::result::RankStability;
use super::{Consensus, ReplicateSource, Resample};
use crate::counts::resample;
use crate::engine::{Replicator, Scheduler, estimate_copy_memory};

const STAGE: &str = "fitting replicates";

/// What the ranks of one run share.
pub(super) struct Evaluator<'a, T: Real> {
    consensus: &'a Consensus,
    data: Data<'a, T>,
    checkpoint: Option<Checkpoint>,
    gain_test: GainTest<'a, T>,
}

pub(super) struct Evaluation {
    pub(super) scores: RankStability,
    pub(super) clusters: Clusters,
    /// The components of the refit from the clusters' centers, in their order.
    pub(super) components: DMatrix<f64>,
    pub(super) unconverged_count: usize,
    pub(super) resumed_count: usize,
}

impl<'a, T: Real> Evaluator<'a, T> {
    pub(super) fn new(consensus: &'a Consensus, data: &Data<'a, T>) -> Result<Self> {
        let replicates = &consensus.replicates;
        let settings = (consensus.build_nmf(1).settings().clone(), consensus.resample);
        let open_checkpoint = |path| Checkpoint::open(path, data, &settings);
        Ok(Self {
            consensus,
            data: data.clone(),
            checkpoint: replicates.checkpoint.as_deref().map(open_checkpoint).transpose()?,
            gain_test: GainTest::new(consensus.loss, data)?,
        })
    }

    /// Ranks must be evaluated in ascending order.
    pub(super) fn evaluate(
        &mut self,
        rank: usize,
        source: Option<ReplicateSource<'_>>,
    ) -> Result<Evaluation> {
        report_event(Event::Rank(rank));
        let (count, fits) =
            (self.consensus.replicates.count, RankFits::new(self.consensus, &self.data, rank)?);
        let indices = Vec::from_iter(0..count);
        let replicates = match source {
            Some(fit_replicates) => fit_replicates(rank, &indices)?,
            None => fits.fit_all(&indices, self.checkpoint.as_ref())?,
        };
        let (replicator, expected) = (fits.replicator, self.data.features() * rank * count);
        let found = replicates.iter().map(|replicate| replicate.components.len()).sum();
        Error::check_length("values in the replicates", expected, found)?;
        let count_stored = |checkpoint: &Checkpoint| checkpoint.count_stored(rank, count);
        let resumed_count = self.checkpoint.as_ref().map_or(0, count_stored);
        let unconverged_count =
            replicates.iter().filter(|replicate| !replicate.is_converged).count();
        let (components, labels): (Vec<_>, Vec<_>) = replicates
            .into_iter()
            .map(|replicate| (replicate.components, replicate.labels))
            .unzip();
        let stacked = DMatrix::from_vec(self.data.features(), rank * count, components.concat());
        drop(components);
        run_as_step(STAGE, count, count, || {
            let clusters = cluster_components(&stacked, rank)?;
            let factors = replicator.fit_from(clusters.centers.clone())?.factors;
            let scores = RankStability::new(
                &clusters.silhouettes,
                compute_cophenetic_correlation(&labels),
                compute_relative_error(&self.data, &factors)?,
                self.gain_test.compute_gain(&replicator, &factors)?,
            );
            Ok(Evaluation {
                scores,
                clusters,
                components: factors.components.to_columns().map(T::to_f64),
                unconverged_count,
                resumed_count,
            })
        })
    }
}

pub(super) fn fit_replicates<T: Real>(
    consensus: &Consensus,
    data: &Data<'_, T>,
    rank: usize,
    indices: &[usize],
) -> Result<Vec<Replicate>> {
    RankFits::new(consensus, data, rank)?.fit_all(indices, None)
}

/// What the replicates of one rank share.
struct RankFits<'a, T: Real> {
    consensus: &'a Consensus,
    data: Data<'a, T>,
    rank: usize,
    replicator: Replicator<'a, T>,
    subsample: Vec<usize>,
}

impl<'a, T: Real> RankFits<'a, T> {
    fn new(consensus: &'a Consensus, data: &Data<'a, T>, rank: usize) -> Result<Self> {
        let (nmf, replicates) = (consensus.build_nmf(rank), &consensus.replicates);
        let create_replicator = || Replicator::new(&nmf, data, consensus.resample.is_none());
        let replicator = run_as_step(STAGE, 0, replicates.count, create_replicator)?;
        let subsample = select_subsample(data.samples(), replicates.seed);
        Ok(Self { consensus, data: data.clone(), rank, replicator, subsample })
    }

    fn fit_all(
        &self,
        indices: &[usize],
        checkpoint: Option<&Checkpoint>,
    ) -> Result<Vec<Replicate>> {
        let (task_count, shares_blocks) = (indices.len(), self.data.has_blocks());
        let result_bytes =
            4 * (self.data.features() as u128 * self.rank as u128 + self.subsample.len() as u128);
        // Clustering makes one more copy.
        check_memory(2 * result_bytes * task_count as u128)?;
        let copy_bytes = self.consensus.resample.map_or(0, |_| estimate_copy_memory(&self.data));
        let peak_bytes = self.replicator.peak_bytes + copy_bytes;
        let run_task = |task: usize, _: Observer<'_>| {
            let fit = || self.fit_one(indices[task]);
            match checkpoint {
                Some(checkpoint) => checkpoint.read_or_insert((self.rank, indices[task]), fit),
                None => fit(),
            }
        };
        Scheduler { stage: STAGE, task_count, peak_bytes, result_bytes, shares_blocks }
            .run(&mut |_| ControlFlow::Continue(()), run_task)
            .collect()
    }

    fn fit_one(&self, index: usize) -> Result<Replicate> {
        let stream = (self.rank as u64) << 32 | index as u64;
        let (seed, resample_seed) = create_rng(self.consensus.replicates.seed, stream).random();
        let draw = |Resample::Multinomial| resample(&self.data, resample_seed);
        let resampled = self.consensus.resample.map(draw).transpose()?;
        let solution = self.replicator.fit_random(seed, resampled.as_ref())?;
        Ok(Replicate::new(&solution, self.consensus.loss, &self.subsample))
    }
}
