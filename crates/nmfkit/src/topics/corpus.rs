//! The counts of the words that occur in several documents, and their weighting.
//!
//! With xⱼ the tf-idf vector of document j at unit norm, the weighted document is xⱼ/√(Σᵢ xᵢᵀxⱼ).
//! This is the normalized-cut weighting of Xu, Liu and Gong (2003), which prevents one large
//! subject from taking most of the topics.

use nmf_core::backend::{LANES, TileReader, check_memory, panel_range};
use nmf_core::data::{CompressedMatrix, Major};
use nmf_core::parallel::monitor::check_cancelled;
use nmf_core::quantile::compute_median;
use nmf_core::{Data, Error, Real, Result};

/// A word that occurs in one document does not relate documents to each other.
const MIN_DOCUMENT_FREQUENCY: usize = 2;
/// Above this fraction of non-zero counts, document frequency is uninformative.
const MAX_DENSITY: f64 = 0.25;

/// How strongly rare words and unusual documents are upweighted.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Weighting {
    /// The exponent of the counts. Below 1 it damps repetitions of a word.
    pub(super) count_power: f32,
    /// Added to the inverse document frequency.
    idf_offset: f32,
    /// The lower bound on a document's summed similarity, as a fraction of the median.
    similarity_floor: f64,
    /// A topic with fewer effective documents than this is degenerate: it fits outliers.
    pub(super) min_topic_size: f32,
}

/// From the one that separates subjects best to the one least sensitive to outlier documents.
const WEIGHTINGS: [Weighting; 3] = [
    Weighting { count_power: 1.0, idf_offset: 0.0, similarity_floor: 0.0, min_topic_size: 6.0 },
    Weighting { count_power: 1.0, idf_offset: 0.3, similarity_floor: 0.5, min_topic_size: 3.0 },
    Weighting { count_power: 0.7, idf_offset: 0.5, similarity_floor: 1.0, min_topic_size: 0.0 },
];

pub(super) struct Corpus {
    /// A line for each document, with indices into `vocabulary`. Values are relative to the largest
    /// count, in `f32` since sampling noise far exceeds its rounding.
    pub(super) counts: CompressedMatrix<Vec<f32>>,
    /// The input row of each word.
    pub(super) vocabulary: Vec<usize>,
    /// The number of documents that contain each word.
    pub(super) frequencies: Vec<usize>,
}

impl Corpus {
    /// Keeps the words that reach `MIN_DOCUMENT_FREQUENCY`, or all if fewer than `topic_count` do.
    pub(super) fn new<T: Real>(counts: &Data<'_, T>, topic_count: usize) -> Result<Self> {
        let documents = collect_nonzero_counts(counts)?;
        let mut frequencies = vec![0; counts.features()];
        documents.iter().flatten().for_each(|&(word, _)| frequencies[word as usize] += 1);
        let select_words =
            |min| (0..frequencies.len()).filter(|&word| frequencies[word] >= min).collect();
        let frequent: Vec<usize> = select_words(MIN_DOCUMENT_FREQUENCY);
        let vocabulary = if frequent.len() >= topic_count { frequent } else { select_words(1) };

        let mut indices = vec![None; frequencies.len()];
        vocabulary.iter().zip(0..).for_each(|(&word, index)| indices[word] = Some(index));
        let lines = documents.into_iter().map(|document| {
            check_cancelled();
            document.into_iter().filter_map(|(word, count)| Some((indices[word as usize]?, count)))
        });
        let frequencies: Vec<_> = vocabulary.iter().map(|&word| frequencies[word]).collect();
        let counts =
            CompressedMatrix::from_lines(vocabulary.len(), frequencies.iter().sum(), lines);
        Ok(Self { counts, vocabulary, frequencies })
    }

    /// The peak of [`new`](Self::new) in bytes, which holds the `entry_count` non-zero counts twice.
    pub(super) fn estimate_memory((words, documents): (usize, usize), entry_count: usize) -> f64 {
        16.0 * entry_count as f64 + 56.0 * documents as f64 + 32.0 * words as f64
    }

    pub(super) fn count_nonempty_documents(&self) -> usize {
        self.counts.lines().filter(|entries| !entries.is_empty()).count()
    }

    /// The weightings to try, in order.
    pub(super) fn select_weightings(&self) -> &'static [Weighting] {
        let size = self.count_nonempty_documents() as f64 * self.vocabulary.len() as f64;
        &WEIGHTINGS[usize::from(self.counts.values().len() as f64 / size > MAX_DENSITY)..]
    }

    /// The weighted value of each count.
    pub(super) fn apply_weighting(&self, weighting: Weighting) -> Vec<f32> {
        let (mut values, words) = (self.compute_tf_idf(weighting), self.counts.indices());
        check_cancelled();
        let mut document_sum = vec![0.0; self.vocabulary.len()];
        for (&word, &value) in words.iter().zip(&values) {
            document_sum[word as usize] += f64::from(value);
        }
        let multiply =
            |entry: usize| f64::from(values[entry]) * document_sum[words[entry] as usize];
        let similarities: Vec<f64> =
            self.counts.lines().map(|entries| entries.map(multiply).sum()).collect();
        let mut positive: Vec<_> = similarities.iter().copied().filter(|&sum| sum > 0.0).collect();
        let floor = weighting.similarity_floor * compute_median(&mut positive);
        for (entries, similarity) in self.counts.lines().zip(similarities) {
            let scale = (similarity.max(floor) as f32).sqrt().recip();
            values[entries].iter_mut().for_each(|value| *value *= scale);
        }
        values
    }

    /// ln((1 + documents)/frequency) + offset, for each word.
    pub(super) fn compute_idf(&self, weighting: Weighting) -> Vec<f32> {
        let document_count = self.count_nonempty_documents() as f32;
        let compute = |&frequency: &usize| {
            ((1.0 + document_count) / frequency as f32).ln() + weighting.idf_offset
        };
        self.frequencies.iter().map(compute).collect()
    }

    /// countᵖ·idf, with each document at unit norm.
    fn compute_tf_idf(&self, weighting: Weighting) -> Vec<f32> {
        let idf = self.compute_idf(weighting);
        let damp = |count: f32| damp_count(count, weighting.count_power);
        let entries = self.counts.indices().iter().zip(self.counts.values());
        let mut values: Vec<f32> =
            entries.map(|(&word, &count)| damp(count) * idf[word as usize]).collect();
        for entries in self.counts.lines() {
            let document = &mut values[entries];
            let norm = document.iter().map(|&value| f64::from(value).powi(2)).sum::<f64>().sqrt();
            document.iter_mut().for_each(|value| *value = (f64::from(*value) / norm) as f32);
        }
        values
    }

    /// The words × documents matrix with `values` in place of the counts.
    pub(super) fn view_with_values<'a>(&'a self, values: &'a [f32]) -> Result<Data<'a, f32>> {
        let counts = &self.counts;
        let shape = (counts.minor_dim(), counts.major_dim());
        Data::from_compressed(shape, Major::Samples, counts.offsets(), counts.indices(), values)
    }
}

pub(super) fn damp_count(count: f32, power: f32) -> f32 {
    if power == 1.0 { count } else { count.powf(power) }
}

/// Validates `counts`, and returns each document's words with their counts over the largest.
pub(super) fn collect_nonzero_counts<T: Real>(
    counts: &Data<'_, T>,
) -> Result<Vec<Vec<(u32, f32)>>> {
    counts.require_in_memory("topics")?;
    counts.require_complete("topics")?;
    let statistics = counts.require_non_negative("topics")?;
    if counts.is_weighted()? {
        return Err(Error::Unsupported { method: "topics", input: "weighted counts" });
    }
    check_memory(Corpus::estimate_memory(counts.shape(), statistics.positive_count) as u128)?;
    let max_count = statistics.max_abs;
    let groups = counts.build_pass(LANES).map(|panels| {
        let (mut reader, mut documents) = (TileReader::new(counts), Vec::new());
        for panel in panels {
            let mut lanes = vec![Vec::new(); panel_range(panel, counts.samples()).len()];
            reader.visit(panel, |tile| {
                tile.for_each(|entry, word, lane| {
                    let count = (tile.values[entry].to_f64() / max_count) as f32;
                    if count.is_normal() {
                        lanes[lane].push((word as u32, count));
                    }
                });
            });
            lanes.iter_mut().for_each(Vec::shrink_to_fit);
            documents.append(&mut lanes);
        }
        documents
    });
    Ok(groups.into_iter().flatten().collect())
}
