//! What a topics job learns from a corpus, and its application to new documents.

use nalgebra::DMatrix;
use nmf_core::data::{CompressedMatrix, Major};
use nmf_core::{Data, Error, Mixture, Real, Result, nnls};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::corpus::{Corpus, Weighting, collect_nonzero_counts, damp_count};
use super::{TopicNote, find_labels, normalize_columns};
use crate::labels::{Alignment, match_vocabulary};
use crate::precision::precompiled;

/// Topics, with the vocabulary and the weighting that they were fitted under. It is validated as it
/// is deserialized.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(remote = "Self", deny_unknown_fields)]
pub struct TopicModel {
    /// The number of words in the corpus.
    word_count: usize,
    /// The index of each word that the topics use.
    vocabulary: Vec<usize>,
    /// The inverse document frequency of each of those.
    idf: Vec<f32>,
    count_power: f32,
    /// Each topic's weights for those words, at unit norm.
    topics: Vec<Vec<f32>>,
    words: Option<Vec<String>>,
}

/// The topics of new documents. Serialization omits the matrix.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(bound = "")]
#[non_exhaustive]
pub struct DocumentTopics<T: Real> {
    /// Topics × documents. Each column sums to one, or is zero if the document fits no topic.
    #[serde(skip)]
    pub document_topics: DMatrix<T>,
    /// Diagnostics on the result.
    pub notes: Vec<TopicNote>,
}

impl<T: Real> DocumentTopics<T> {
    /// Each document's largest topic, or `None` if it fits no topic.
    pub fn labels(&self) -> Vec<Option<usize>> {
        find_labels(&self.document_topics)
    }
}

impl Serialize for TopicModel {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Self::serialize(self, serializer)
    }
}

impl<'de> Deserialize<'de> for TopicModel {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::deserialize(deserializer)?.validate().map_err(serde::de::Error::custom)
    }
}

impl TopicModel {
    pub(super) fn new(
        topics: &DMatrix<f32>,
        corpus: &Corpus,
        weighting: Weighting,
        word_count: usize,
    ) -> Self {
        Self {
            word_count,
            vocabulary: corpus.vocabulary.clone(),
            idf: corpus.compute_idf(weighting),
            count_power: weighting.count_power,
            topics: topics.as_slice().chunks(topics.nrows()).map(<[f32]>::to_vec).collect(),
            words: None,
        }
    }

    /// The number of topics.
    pub fn rank(&self) -> usize {
        self.topics.len()
    }

    /// The number of words in the corpus.
    pub fn word_count(&self) -> usize {
        self.word_count
    }

    /// The words of the corpus, if they were set.
    pub fn words(&self) -> Option<&[String]> {
        self.words.as_deref()
    }

    /// Sets the words of the corpus, by which those of new documents are matched.
    pub fn with_words(self, words: Option<Vec<String>>) -> Result<Self> {
        Self { words, ..self }.validate()
    }

    /// Words × topics: tf-idf weights. Each column sums to one.
    pub fn topic_words<T: Real>(&self) -> DMatrix<T> {
        let mut weights = DMatrix::zeros(self.word_count, self.rank());
        for (mut column, topic) in weights.column_iter_mut().zip(&self.topics) {
            self.vocabulary.iter().zip(topic).for_each(|(&word, &weight)| column[word] = weight);
        }
        normalize_columns(&weights)
    }

    /// The proportions of the topics in raw `counts`, with a document in each column.
    ///
    /// If both the model and the rows have `words`, they are matched by name, and unknown words are
    /// ignored. Otherwise the rows must be those of the model's corpus.
    pub fn transform<'a, T: Real>(
        &self,
        counts: impl Into<Data<'a, T>>,
        words: Option<&[String]>,
    ) -> Result<DocumentTopics<T>> {
        let transform = precompiled!(TopicModel::transform_data: fn(&TopicModel, &Data<'_, T>, Option<&[String]>) -> Result<DocumentTopics<T>>);
        transform(self, &counts.into(), words)
    }

    fn transform_data<T: Real>(
        &self,
        counts: &Data<'_, T>,
        words: Option<&[String]>,
    ) -> Result<DocumentTopics<T>> {
        let (indices, unknown_count) = self.match_words(counts.features(), words)?;
        let documents = collect_nonzero_counts(counts)?;
        let entry_count = documents.iter().map(Vec::len).sum();
        // A document's norm has no effect on its proportions.
        let lines = documents.into_iter().map(|document| {
            let weigh = |(row, count): (u32, f32)| {
                let index = indices[row as usize]?;
                Some((index, damp_count(count, self.count_power) * self.idf[index as usize]))
            };
            let mut entries: Vec<_> = document.into_iter().filter_map(weigh).collect();
            entries.sort_unstable_by_key(|&(index, _)| index);
            entries
        });
        let shape = (self.vocabulary.len(), counts.samples());
        let lines = CompressedMatrix::<Vec<f32>>::from_lines(shape.0, entry_count, lines);
        let (offsets, rows, values) = (lines.offsets(), lines.indices(), lines.values());
        let weighted = Data::<f32>::from_compressed(shape, Major::Samples, offsets, rows, values)?;
        let topics = DMatrix::from_vec(shape.0, self.rank(), self.topics.concat());
        let coefficients = nnls(&weighted, &topics, Mixture::NonNegative)?;
        let notes = [
            (unknown_count > 0).then_some(TopicNote::UnknownWords(unknown_count)),
            super::note_unassigned_documents(&coefficients),
        ];
        Ok(DocumentTopics {
            document_topics: normalize_columns(&coefficients),
            notes: notes.into_iter().flatten().collect(),
        })
    }

    /// For each of `row_count` rows its index in the vocabulary, and the number of unknown `words`.
    fn match_words(
        &self,
        row_count: usize,
        words: Option<&[String]>,
    ) -> Result<(Vec<Option<u32>>, usize)> {
        let alignment = match self.words().zip(words) {
            Some((expected, found)) => {
                Error::check_length("words for the counts", row_count, found.len())?;
                match_vocabulary(expected, found).map_err(|cause| {
                    Error::parameter("words", "ambiguous", format!("unique: {cause}"))
                })?
            }
            None => Alignment::ByPosition,
        };
        let (sources, unknown_count) = match alignment {
            Alignment::ByName(selection) => (selection.sources, selection.extra.len()),
            Alignment::ByPosition => {
                Error::check_length("words in the counts", self.word_count, row_count)?;
                ((0..row_count).map(Some).collect(), 0)
            }
        };
        let mut indices = vec![None; row_count];
        for (&word, index) in self.vocabulary.iter().zip(0..) {
            sources[word].into_iter().for_each(|row| indices[row] = Some(index));
        }
        Ok((indices, unknown_count))
    }

    fn validate(self) -> Result<Self> {
        Error::check_non_empty((self.vocabulary.len(), self.rank()))?;
        Error::check_positive("count_power", self.count_power.into())?;
        let last = self.vocabulary[self.vocabulary.len() - 1];
        let is_valid = self.vocabulary.is_sorted_by(|a, b| a < b) && last < self.word_count;
        let requirement = format!("ascending, and below the word count, {}", self.word_count);
        Error::check_parameter(is_valid, "vocabulary", format!("up to {last}"), requirement)?;
        for weights in self.topics.iter().chain([&self.idf]) {
            Error::check_length("weights of words", self.vocabulary.len(), weights.len())?;
            weights.iter().try_for_each(|&x| Error::check_non_negative("a weight", x.into()))?;
        }
        if let Some(words) = &self.words {
            Error::check_length("words", self.word_count, words.len())?;
        }
        Ok(self)
    }
}
