//! Topics of documents, from a words × documents matrix of counts.
//!
//! [`Topics`] weights the counts, finds an anchor word for each topic by preconditioned SPA, and
//! refines that start by least-squares NMF. Time and memory grow with the non-zero counts.
//!
//! ```
//! use nmfkit::nalgebra::dmatrix;
//! use nmfkit::topics::Topics;
//!
//! let counts = dmatrix![
//!     4.0, 2.0, 0.0, 0.0; // goal
//!     1.0, 3.0, 0.0, 1.0; // team
//!     0.0, 0.0, 5.0, 3.0; // vote
//! ];
//! let found = Topics::new(2).run(&counts)?;
//! let labels = found.labels();
//! assert!(labels[0] == labels[1] && labels[1] != labels[2] && labels[2] == labels[3]);
//! # Ok::<(), nmfkit::Error>(())
//! ```

mod anchors;
mod corpus;
mod memory;
mod model;

use std::ops::{ControlFlow, Range};

use nalgebra::DMatrix;
use nmf_core::backend::check_memory;
use nmf_core::parallel::monitor::{catch_cancellation, report_progress};
use nmf_core::parallel::run_in_thread_pool;
use nmf_core::{Data, Error, Observer, Real, Result, Stop};
use serde::{Deserialize, Serialize};

use crate::engine::{Fit, Nmf};
use crate::precision::precompiled;
use crate::ranking::find_largest;
use corpus::{Corpus, Weighting};
use memory::estimate_fit_memory;
pub use model::{DocumentTopics, TopicModel};

/// With fewer documents than this per topic, a small topic is not evidence of outliers.
const MIN_DOCUMENTS_PER_TOPIC: usize = 20;
const TYPICAL_DOCUMENT_COUNT: usize = 5;

/// Settings for finding topics.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[must_use]
pub struct Topics {
    count: usize,
    seed: u64,
}

/// A diagnostic of a [`TopicFit`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[serde(tag = "kind", content = "value", rename_all = "snake_case")]
#[non_exhaustive]
pub enum TopicNote {
    /// This many documents have no topic.
    #[strum(to_string = "{0} of the documents contain no word of any topic, and have all zeros.")]
    UnassignedDocuments(usize),
    /// This many topics have no document.
    #[strum(to_string = "{0} of the topics are empty; request fewer.")]
    EmptyTopics(usize),
    /// This many of the words of new documents are unknown to the model.
    #[strum(to_string = "{0} of the words are not in the model, and were ignored.")]
    UnknownWords(usize),
    /// The refinement did not converge.
    #[strum(to_string = "The refinement reached its iteration limit.")]
    IterationLimit,
}

/// Topics, largest first, and their proportions in each document. Serialization omits the matrices.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct TopicFit<T: Real> {
    /// Words × topics. Each column sums to one. These are tf-idf weights, so a word that
    /// occurs in all documents has a low weight.
    #[serde(skip)]
    pub topic_words: DMatrix<T>,
    /// Topics × documents. Each column sums to one, or is zero if the document fits no topic.
    #[serde(skip)]
    pub document_topics: DMatrix<T>,
    /// Each topic's anchor: a frequent word with little weight in the other topics.
    pub anchors: Vec<usize>,
    /// What [`transform`](Self::transform) applies to new documents.
    #[serde(skip)]
    pub model: TopicModel,
    /// For each topic, up to five documents that are most like it, the nearest first.
    pub typical_documents: Vec<Vec<usize>>,
    /// The relative error on the weighted counts. For text, 0.9 or more is usual.
    pub relative_error: f64,
    /// The iterations of the refinement.
    pub iterations: usize,
    /// Why the refinement stopped.
    pub stop: Stop,
    /// Diagnostics on the result.
    pub notes: Vec<TopicNote>,
}

impl Topics {
    /// Finds `count` topics, from seed 0.
    pub fn new(count: usize) -> Self {
        Self { count, seed: 0 }
    }

    /// The seed of the randomized SVD, the only random step.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Finds topics in raw `counts`, sparse or dense, with a document in each column.
    ///
    /// Fails if a count is negative, missing or infinite, if the corpus has fewer independent
    /// documents or words than topics, or if memory is insufficient.
    pub fn run<'a, T: Real>(&self, counts: impl Into<Data<'a, T>>) -> Result<TopicFit<T>> {
        self.run_observed(counts, &mut |_| ControlFlow::Continue(()))
    }

    /// [`run`](Self::run), with an observer that sees each iteration and can cancel the job.
    pub fn run_observed<'a, T: Real>(
        &self,
        counts: impl Into<Data<'a, T>>,
        observer: Observer<'_>,
    ) -> Result<TopicFit<T>> {
        let run = precompiled!(Topics::run_data: fn(&Topics, &Data<'_, T>, Observer<'_>) -> Result<TopicFit<T>>);
        run(self, &counts.into(), observer)
    }

    /// The estimated peak heap memory of [`run`](Self::run) in bytes, without `counts` itself.
    /// It takes one pass over the counts.
    pub fn estimate_memory<'a, T: Real>(&self, counts: impl Into<Data<'a, T>>) -> Result<u128> {
        let counts = counts.into();
        let corpus = self.build_corpus(&counts)?;
        let candidate_count = anchors::select_candidates(&corpus, self.count).len();
        let result_shape = (counts.features(), size_of::<T>());
        let fit = estimate_fit_memory(&corpus, candidate_count, self.count, result_shape);
        let building =
            Corpus::estimate_memory(counts.shape(), counts.compute_statistics()?.positive_count);
        Ok(building.max(8.0 * corpus.counts.values().len() as f64 + fit) as u128)
    }

    fn run_data<T: Real>(
        &self,
        counts: &Data<'_, T>,
        observer: Observer<'_>,
    ) -> Result<TopicFit<T>> {
        run_in_thread_pool(counts.estimate_cost(self.count.min(counts.samples())), || {
            report_progress("counting words", 0, 0);
            let corpus = self.build_corpus(counts)?;
            let candidates = anchors::select_candidates(&corpus, self.count);
            let result_shape = (counts.features(), size_of::<T>());
            check_memory(
                estimate_fit_memory(&corpus, candidates.len(), self.count, result_shape) as u128
            )?;
            let (fit, weighting) = self.fit_corpus(&corpus, &candidates, observer)?;
            Ok(TopicFit::new(&fit, weighting, &corpus, &candidates, counts.features()))
        })
    }

    fn build_corpus<T: Real>(&self, counts: &Data<'_, T>) -> Result<Corpus> {
        if self.count == 0 {
            return Err(Error::ZeroRank);
        }
        let corpus = Corpus::new(counts, self.count)?;
        let (words, documents) = (corpus.vocabulary.len(), corpus.count_nonempty_documents());
        let requirement =
            format!("at most the number of usable documents ({documents}) and words ({words})");
        let is_valid = self.count <= words.min(documents);
        Error::check_parameter(is_valid, "count", self.count, requirement)?;
        Ok(corpus)
    }

    /// Fits each weighting in turn, until no topic is degenerate.
    fn fit_corpus(
        &self,
        corpus: &Corpus,
        candidates: &[usize],
        observer: Observer<'_>,
    ) -> Result<(Fit<f32>, Weighting)> {
        let mut fit_weighting = |weighting| {
            report_progress("weighting", 0, 0);
            let values = corpus.apply_weighting(weighting);
            let weighted = corpus.view_with_values(&values)?;
            let (w, h) = anchors::initialize_factors(&weighted, candidates, self.count, self.seed)?;
            Nmf::new(self.count).given(w, Some(h)).seed(self.seed).fit_observed(&weighted, observer)
        };
        let has_enough_documents =
            corpus.count_nonempty_documents() >= MIN_DOCUMENTS_PER_TOPIC * self.count;
        let weightings = corpus.select_weightings();
        let (mut fit, mut weighting) = (fit_weighting(weightings[0])?, weightings[0]);
        for &next_weighting in &weightings[1..] {
            let has_degenerate_topic = has_enough_documents
                && compute_min_topic_size(&fit.coefficients) < weighting.min_topic_size;
            if !has_degenerate_topic || fit.stop == Stop::Interrupted {
                break;
            }
            match catch_cancellation(|| fit_weighting(next_weighting)).flatten() {
                Err(Error::Interrupted) => fit.stop = Stop::Interrupted,
                next => (fit, weighting) = (next?, next_weighting),
            }
        }
        Ok((fit, weighting))
    }
}

/// The minimum effective number of documents, (Σh²)² / Σh⁴, among the topics that are in use.
fn compute_min_topic_size(coefficients: &DMatrix<f32>) -> f32 {
    let sizes = coefficients.row_iter().map(|topic| {
        let squares = topic.map(|value| value * value);
        squares.sum().powi(2) / squares.norm_squared()
    });
    sizes.fold(f32::INFINITY, f32::min)
}

impl<T: Real> TopicFit<T> {
    fn new(
        fit: &Fit<f32>,
        weighting: Weighting,
        corpus: &Corpus,
        candidates: &[usize],
        word_count: usize,
    ) -> Self {
        // With topics of unit norm, a coefficient is the size of that topic's part of the document.
        let (mut topics, mut coefficients) =
            (fit.model.components::<f32>(), fit.coefficients.clone());
        for (mut topic, mut coefficients) in
            topics.column_iter_mut().zip(coefficients.row_iter_mut())
        {
            coefficients *= topic.try_normalize_mut(0.0).unwrap_or(0.0);
        }
        let model = TopicModel::new(&topics, corpus, weighting, word_count);
        Self {
            anchors: anchors::select_anchors(&topics, candidates)
                .into_iter()
                .map(|word| corpus.vocabulary[word])
                .collect(),
            typical_documents: find_typical_documents(&coefficients, corpus, weighting),
            notes: collect_notes(&coefficients, fit.stop),
            topic_words: model.topic_words(),
            model,
            document_topics: normalize_columns(&coefficients),
            relative_error: fit.relative_error,
            iterations: fit.iterations,
            stop: fit.stop,
        }
    }

    /// The `count` words of a topic with the largest positive weights, in descending order.
    ///
    /// # Panics
    /// If there is no such topic.
    pub fn top_words(&self, topic: usize, count: usize) -> Vec<usize> {
        find_largest(self.topic_words.column(topic).iter().map(|weight| weight.to_f64()), count)
    }

    /// Each document's largest topic, or `None` if it fits no topic.
    pub fn labels(&self) -> Vec<Option<usize>> {
        find_labels(&self.document_topics)
    }

    /// The proportions of these topics in new documents: [`TopicModel::transform`].
    pub fn transform<'a>(&self, counts: impl Into<Data<'a, T>>) -> Result<DocumentTopics<T>> {
        self.model.transform(counts, None)
    }
}

/// Ranks documents by the fraction of their norm along a topic, times their proportion of it. The
/// proportion alone is one for most short documents.
fn find_typical_documents(
    coefficients: &DMatrix<f32>,
    corpus: &Corpus,
    weighting: Weighting,
) -> Vec<Vec<usize>> {
    let (values, sums) = (corpus.apply_weighting(weighting), coefficients.row_sum());
    let compute_norm =
        |entries: Range<usize>| values[entries].iter().map(|x| x * x).sum::<f32>().sqrt();
    let norms: Vec<f32> = corpus.counts.lines().map(compute_norm).collect();
    let find_documents = |topic: usize| {
        let compute_score = |document: usize| {
            let divisor = (norms[document] * sums[document]).max(f32::MIN_POSITIVE);
            f64::from(coefficients[(topic, document)].powi(2) / divisor)
        };
        find_largest((0..norms.len()).map(compute_score), TYPICAL_DOCUMENT_COUNT)
    };
    (0..coefficients.nrows()).map(find_documents).collect()
}

fn find_labels<T: Real>(document_topics: &DMatrix<T>) -> Vec<Option<usize>> {
    let largest = document_topics.column_iter().map(|coefficients| coefficients.argmax());
    largest.map(|(topic, proportion)| (proportion > T::ZERO).then_some(topic)).collect()
}

fn normalize_columns<T: Real>(matrix: &DMatrix<f32>) -> DMatrix<T> {
    let sum_column =
        |column: &[f32]| column.iter().copied().map(f64::from).sum::<f64>().max(f64::MIN_POSITIVE);
    let sums: Vec<f64> = matrix.as_slice().chunks(matrix.nrows()).map(sum_column).collect();
    matrix.map_with_location(|_, column, value| T::from_f64_lossy(f64::from(value) / sums[column]))
}

fn note_unassigned_documents(coefficients: &DMatrix<f32>) -> Option<TopicNote> {
    let count = coefficients.column_iter().filter(|document| document.max() == 0.0).count();
    (count > 0).then_some(TopicNote::UnassignedDocuments(count))
}

fn collect_notes(coefficients: &DMatrix<f32>, stop: Stop) -> Vec<TopicNote> {
    let empty = coefficients.row_iter().filter(|topic| topic.max() == 0.0).count();
    let notes = [
        note_unassigned_documents(coefficients),
        (empty > 0).then_some(TopicNote::EmptyTopics(empty)),
        (stop == Stop::IterationLimit).then_some(TopicNote::IterationLimit),
    ];
    notes.into_iter().flatten().collect()
}
