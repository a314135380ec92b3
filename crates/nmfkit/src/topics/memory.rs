//! Estimates of the peak heap memory of a topics job, in bytes and without its input.
//!
//! `tests/memory.rs` compares them with a counting allocator.

use nmf_core::backend::{estimate_gram_memory, estimate_nnls_solver_memory};
use nmf_separable::AnchorSearch;
use nmf_separable::memory::Shape;

use super::anchors::OVERSAMPLING;
use super::corpus::Corpus;

/// The peak beside `corpus`. The result has `input_word_count` rows of `value_size` bytes.
pub(super) fn estimate_fit_memory(
    corpus: &Corpus,
    candidate_count: usize,
    topic_count: usize,
    (input_word_count, value_size): (usize, usize),
) -> f64 {
    let (word_count, document_count) = (corpus.vocabulary.len(), corpus.counts.major_dim());
    let (words, documents, rank) = (word_count as f64, document_count as f64, topic_count as f64);
    let direction_count = (topic_count + OVERSAMPLING).min(word_count).min(document_count);
    let (directions, longer_side) = (direction_count as f64, word_count.max(document_count));

    let subspace = 4.0 * directions * (2.0 * (words + documents) + words.min(documents))
        + estimate_gram_memory(longer_side, direction_count);
    let anchors = 4.0 * directions * (words + documents)
        + 8.0 * rank * candidate_count as f64
        + Shape::dense(topic_count, candidate_count)
            .estimate_anchors_memory(&AnchorSearch::new(topic_count));
    let start = rank * (20.0 * documents + 8.0 * words)
        + estimate_nnls_solver_memory(word_count, topic_count);
    // The start in `f64`, three iterates, the model, and padded copies for sparse products.
    let refinement = rank * (36.0 * words + 24.0 * documents)
        + 4.0 * topic_count.next_multiple_of(16) as f64 * (words + documents)
        + estimate_nnls_solver_memory(document_count, topic_count);
    let result = rank * (16.0 * words + 8.0 * documents + 4.0 * input_word_count as f64)
        + rank * value_size as f64 * (input_word_count as f64 + documents);
    // The weighted values, and a transposed copy of them with its indices.
    let weighted = 12.0 * corpus.counts.values().len() as f64 + 16.0 * (words + documents);
    (weighted + subspace.max(anchors).max(start).max(refinement)).max(result)
}
