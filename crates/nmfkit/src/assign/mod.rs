//! Sparse exposures of count data to known components.
//!
//! An exact fit gives every component a little of the noise, and an L1 penalty would remove counts
//! along with them. So each sample's components are selected by their posterior probability, under
//! a prior that is learned from the cohort and a model of its deviation from the reference. They are
//! then refitted with no penalty. A sample costs about 10·features·rank² multiply-adds.

mod deviation;
mod prior;
mod sample;
mod stepwise;

use deviation::Deviation;
use nalgebra::{DMatrix, DVector};
use nmf_core::backend::check_memory;
use nmf_core::data::Entry;
use nmf_core::parallel::monitor::report_progress;
use nmf_core::{Data, Error, Real, Result};
use prior::CohortPrior;
use sample::Sample;
use serde::Serialize;

use crate::counts::validate_counts;
use crate::engine::Note;

/// The first selection has no cohort prior. More rounds change under 1% of the choices.
const SELECTION_ROUNDS: usize = 3;
/// Steps of the estimate of the deviation. With an exact reference it is then zero.
const DEVIATION_ROUNDS: usize = 3;
/// The deviation has one parameter, so it is estimated from about this many samples at most.
const MAX_DEVIATION_SAMPLES: usize = 128;

/// Each sample's exposures to the reference's components, and the quality of its fit.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Assignment {
    /// Components × samples, in counts and mostly zero. Each column sums to its sample's total.
    #[serde(skip)]
    pub exposures: DMatrix<f64>,
    /// The cosine between each sample and its reconstruction, or 0 for an empty sample.
    #[serde(skip)]
    pub cosines: Vec<f64>,
    /// ‖X − WH‖/‖X‖.
    pub relative_error: f64,
    /// Diagnostics on the data and the result.
    pub notes: Vec<Note>,
}

/// Divides each sample of `counts` among a few columns of `reference`, whose scales do not matter.
///
/// The samples share a prior on how often each component occurs, so a sample's result depends on
/// the others.
///
/// ```
/// use nmfkit::nalgebra::{DMatrix, dmatrix};
///
/// let reference = dmatrix![0.8, 0.1; 0.1, 0.1; 0.1, 0.8];
/// let counts = DMatrix::from_vec(3, 1, vec![790.0, 105.0, 105.0]);
/// let exposures = nmfkit::assign(&counts, &reference)?.exposures;
/// assert_eq!(exposures.as_slice(), [1000.0, 0.0]);
/// # Ok::<(), nmfkit::Error>(())
/// ```
pub fn assign<'a, T: Real>(
    counts: impl Into<Data<'a, T>>,
    reference: &DMatrix<f64>,
) -> Result<Assignment> {
    assign_counts(&counts.into().cast(), reference)
}

fn assign_counts(counts: &Data<'_, f64>, reference: &DMatrix<f64>) -> Result<Assignment> {
    counts.require_in_memory("assignment")?;
    Error::check_length("features in the reference", counts.features(), reference.nrows())?;
    let (reference, totals) =
        (normalize_reference(reference)?, validate_counts(counts, "assignment")?);
    let (rank, sample_count) = (reference.ncols(), counts.samples());
    check_memory(32 * rank as u128 * (sample_count + rank * rayon::current_num_threads()) as u128)?;
    // Counts that no component can produce would be taken for overdispersion.
    let is_covered: Vec<bool> = reference.row_iter().map(|row| row.sum() > 0.0).collect();
    let is_explained = |&(feature, count): &Entry| is_covered[feature as usize] || count == 0.0;
    let read =
        |entries: &[Entry]| Sample::new(&reference, entries.iter().copied().filter(is_explained));
    let cost = rank * rank + 256;

    report_progress("assigning", 0, SELECTION_ROUNDS + 1);
    let dense_fits = counts.map_samples(cost, |_, entries| read(entries).fit_dense());
    let mut fractions = vec![DVector::zeros(rank); sample_count];
    // The cohort's prior would take a deviation that many samples share for a common component.
    let (mut deviation, prior) = (Deviation::new(&reference)?, CohortPrior::new(rank, &[]));
    let stride = sample_count.div_ceil(MAX_DEVIATION_SAMPLES);
    let indices = Vec::from_iter((0..sample_count).step_by(stride));
    let subset = counts.select_samples(&indices)?;
    for _ in 0..DEVIATION_ROUNDS {
        if deviation.is_zero() {
            break;
        }
        let scores = subset.map_samples(cost, |position, entries| {
            let index = indices[position];
            let mut regression = read(entries).build_regression(&dense_fits[index], &deviation);
            regression.select(prior.build_penalty(&fractions[index], totals[index]));
            regression.score_deviation()
        });
        deviation.update(&scores);
    }
    for round in 1..=SELECTION_ROUNDS {
        report_progress("assigning", round, SELECTION_ROUNDS + 1);
        let prior = CohortPrior::new(rank, &fractions);
        fractions = counts.map_samples(cost, |index, entries| {
            let (sample, dense) = (read(entries), &dense_fits[index]);
            let penalty = prior.build_penalty(&fractions[index], totals[index]);
            let mut exposures = sample.build_regression(dense, &deviation).select(penalty);
            if round == SELECTION_ROUNDS && exposures.sum() > 0.0 {
                sample.refit(dense, &mut exposures);
            }
            &exposures / exposures.sum().max(f64::MIN_POSITIVE)
        });
    }
    let exposures = DMatrix::from_fn(rank, sample_count, |k, j| fractions[j][k] * totals[j]);
    let cosines = counts.map_samples(rank, |index, entries| {
        compute_cosine(entries, &(&reference * exposures.column(index)))
    });
    let are_explained = counts.map_samples(1, |_, entries| entries.iter().all(is_explained));
    let unexplained: Vec<usize> = (0..sample_count).filter(|&j| !are_explained[j]).collect();
    let empty = counts.compute_statistics()?.empty_samples;
    let notes = [
        (!empty.is_empty()).then_some(Note::EmptySamples(empty)),
        (!unexplained.is_empty()).then_some(Note::UnexplainedCounts(unexplained)),
    ];
    let relative_error = nmf_core::relative_error(counts, &reference, &exposures)?;
    Ok(Assignment {
        exposures,
        cosines,
        relative_error,
        notes: notes.into_iter().flatten().collect(),
    })
}

/// Scales each column to sum to one.
fn normalize_reference(reference: &DMatrix<f64>) -> Result<DMatrix<f64>> {
    Error::check_non_empty(reference.shape())?;
    reference
        .iter()
        .try_for_each(|&value| Error::check_non_negative("an entry of reference", value))?;
    let mut normalized = reference.clone();
    for mut column in normalized.column_iter_mut() {
        let sum = column.sum();
        Error::check_positive("the sum of a component of reference", sum)?;
        column /= sum;
    }
    Ok(normalized)
}

fn compute_cosine(entries: &[Entry], predictions: &DVector<f64>) -> f64 {
    let product: f64 = entries.iter().map(|&(feature, x)| x * predictions[feature as usize]).sum();
    let norm = entries.iter().map(|(_, x)| x * x).sum::<f64>().sqrt();
    (product / (norm * predictions.norm()).max(f64::MIN_POSITIVE)).min(1.0)
}
