//! Anchor words: words that belong to one topic alone (Arora et al. 2013).
//!
//! Each row of the words × documents matrix is a mixture of the anchors' rows, so preconditioned SPA
//! finds them among the rows of UΣ, from one truncated SVD. Departure: rows are not scaled to sum
//! to one, which would amplify the noise of rare words.

use nalgebra::DMatrix;
use nmf_core::parallel::monitor::report_progress;
use nmf_core::parallel::run_detached;
use nmf_core::solvers::svd::{Accuracy, TruncatedSvd};
use nmf_core::{Data, Mixture, Result, linalg, nnls};
use nmf_separable::Method;

use super::corpus::Corpus;

/// A candidate occurs in at least this many documents, unless the corpus is tiny.
const MIN_DOCUMENT_COUNT: usize = 5;
/// A candidate occurs in at least this fraction of the mean number of documents per topic.
const MIN_DOCUMENT_FRACTION: f64 = 0.02;
/// The singular values of text decay slowly, so the SVD needs oversampling and many iterations.
pub(super) const OVERSAMPLING: usize = 8;
const SVD_ITERATIONS: usize = 12;
/// A word's score in a topic is weight·(weight / its total weight in all topics)^`PURITY_POWER`.
const PURITY_POWER: i32 = 4;

/// The words that are frequent enough to be anchors. There are at least `topic_count` of them.
pub(super) fn select_candidates(corpus: &Corpus, topic_count: usize) -> Vec<usize> {
    let per_topic = corpus.count_nonempty_documents() / topic_count;
    let threshold = MIN_DOCUMENT_COUNT
        .min(per_topic.div_ceil(2))
        .max((MIN_DOCUMENT_FRACTION * per_topic as f64) as usize);
    let mut descending = corpus.frequencies.clone();
    let threshold =
        threshold.min(*descending.select_nth_unstable_by(topic_count - 1, |a, b| b.cmp(a)).1);
    (0..corpus.frequencies.len()).filter(|&word| corpus.frequencies[word] >= threshold).collect()
}

/// The initial factors. Each topic's coefficients are its anchor's row, projected onto the SVD.
pub(super) fn initialize_factors(
    weighted: &Data<'_, f32>,
    candidates: &[usize],
    topic_count: usize,
    seed: u64,
) -> Result<(DMatrix<f32>, DMatrix<f32>)> {
    let directions = (topic_count + OVERSAMPLING).min(weighted.features()).min(weighted.samples());
    report_progress("reducing the dimension", 0, 0);
    let TruncatedSvd { left, values, right } =
        TruncatedSvd::from_data(weighted, directions, Accuracy::Iterations(SVD_ITERATIONS), seed)?;
    let get_coordinate = |k: usize, j: usize| values[k] * f64::from(left.get(candidates[j], k));
    let words = DMatrix::from_fn(topic_count, candidates.len(), get_coordinate);
    let anchors = nmf_separable::anchors(&words, topic_count, Method::Preconditioned)?.vertices;
    drop((left, words));

    report_progress("initializing", 0, 0);
    let documents =
        DMatrix::from_fn(weighted.samples(), topic_count, |j, k| f64::from(right.get(j, k)));
    drop(right);
    let documents = run_detached(documents.len() * topic_count / 4, move || {
        Ok(linalg::product(&documents, &anchors).map(|value| value.max(0.0) as f32))
    })?;
    let words = nnls(weighted.transposed(), &documents, Mixture::NonNegative)?;
    Ok((words.transpose(), documents.transpose()))
}

/// A distinct anchor for each fitted topic: the unused candidate with the highest score.
/// The refinement can move a topic far from the anchor that it started from.
pub(super) fn select_anchors(topics: &DMatrix<f32>, candidates: &[usize]) -> Vec<usize> {
    let totals = topics.column_sum();
    let (mut anchors, mut is_taken) = (Vec::new(), vec![false; topics.nrows()]);
    for topic in topics.column_iter() {
        let score =
            |word: usize| topic[word] * (topic[word] / totals[word]).max(0.0).powi(PURITY_POWER);
        let free = candidates.iter().copied().filter(|&word| !is_taken[word]);
        let best = free.min_by(|&a, &b| score(b).total_cmp(&score(a)));
        best.inspect(|&word| is_taken[word] = true);
        anchors.extend(best);
    }
    anchors
}
