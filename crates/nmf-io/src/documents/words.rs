//! Splits documents into words, and counts them.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::LazyLock;

use icu_segmenter::{WordSegmenter, WordSegmenterBorrowed};
use rayon::prelude::*;
use unicode_normalization::UnicodeNormalization;

use crate::error::{ErrorKind, Result};
use crate::matrix::{LabelledMatrix, Storage};
use crate::note::Note;
use crate::options::ReadOptions;
use crate::sparse::{Sparse, Triplets};

const ENGLISH_STOP_WORDS: &str = include_str!("stop-words.txt");
/// In characters.
const EXCERPT_LENGTH: usize = 200;

/// Unicode's word boundaries, a dictionary of Chinese and Japanese, and models of Thai, Lao, Khmer
/// and Burmese.
static SEGMENTER: LazyLock<WordSegmenterBorrowed<'static>> =
    LazyLock::new(|| WordSegmenter::new_auto(Default::default()));

/// The distinct words of one document, each with its count.
pub(super) type WordCounts = Vec<(String, u32)>;

/// The segments of `text` that have a letter.
pub(crate) fn split_words(text: &str) -> impl Iterator<Item = &str> {
    let cut_segment = move |start: &mut usize, end| Some(&text[std::mem::replace(start, end)..end]);
    let segments = SEGMENTER.segment_str(text).scan(0, cut_segment);
    segments.filter(|segment| segment.chars().any(char::is_alphabetic))
}

/// A row of word counts for each of `documents`, each of which is a `unit` such as a line.
pub(crate) fn count_words(
    documents: &[&str],
    unit: &'static str,
    options: &ReadOptions,
) -> Result<LabelledMatrix, ErrorKind> {
    let counter = WordCounter::new(options);
    let counts: Vec<_> = documents.par_iter().map(|document| counter.count(document)).collect();
    let mut matrix = counter.build_matrix(&counts, unit)?;
    matrix.excerpts = Some(documents.iter().map(|document| cut_excerpt(document)).collect());
    Ok(matrix)
}

/// The beginning of `document`, on one line.
pub(super) fn cut_excerpt(document: &str) -> String {
    let characters = document.split_whitespace().flat_map(|word| " ".chars().chain(word.chars()));
    let mut characters = characters.skip(1);
    let excerpt: String = characters.by_ref().take(EXCERPT_LENGTH).collect();
    excerpt + characters.next().map_or("", |_| "…")
}

/// Lower case, with composed accents and one kind of apostrophe.
fn normalize_word(word: &str) -> Cow<'_, str> {
    if word.bytes().all(|byte| byte.is_ascii_lowercase()) {
        return word.into();
    }
    // NFKC splits the Thai vowel SARA AM, which is typed and printed as one character.
    let composed = word.nfkc().collect::<String>().replace("\u{e4d}\u{e32}", "\u{e33}");
    composed.to_lowercase().replace('’', "'").into()
}

pub(super) struct WordCounter {
    stop_words: HashSet<String>,
}

impl WordCounter {
    pub(super) fn new(options: &ReadOptions) -> Self {
        let text =
            options.stop_words.as_ref().map_or(ENGLISH_STOP_WORDS.into(), |words| words.join(" "));
        Self {
            stop_words: text.split_whitespace().map(|word| normalize_word(word).into()).collect(),
        }
    }

    pub(super) fn count(&self, document: &str) -> WordCounts {
        let normalized: Vec<_> = split_words(document).map(normalize_word).collect();
        // A single letter is not a word, unless it is a character of a script such as Chinese.
        let is_informative = |word: &&str| {
            (word.chars().count() > 1 || word.len() > 2) && !self.stop_words.contains(*word)
        };
        let words = normalized.iter().map(|word| word.strip_suffix("'s").unwrap_or(word));
        let mut words: Vec<_> = words.filter(is_informative).collect();
        words.sort_unstable();
        words.chunk_by(|a, b| a == b).map(|run| (run[0].to_owned(), run.len() as u32)).collect()
    }

    pub(super) fn build_matrix(
        &self,
        documents: &[WordCounts],
        unit: &'static str,
    ) -> Result<LabelledMatrix, ErrorKind> {
        let distinct: HashSet<&String> = documents.iter().flatten().map(|(word, _)| word).collect();
        let vocabulary: BTreeSet<&String> = distinct.into_iter().collect();
        if vocabulary.is_empty() {
            let suggestion = "give plain text, with words other than stop words";
            return Err(ErrorKind::unsupported("no words were found", suggestion));
        }
        let columns: HashMap<&String, u32> = vocabulary.iter().copied().zip(0..).collect();
        let mut counts = Triplets::default();
        for (document, row) in documents.iter().zip(0..) {
            for (word, count) in document {
                counts.push(row, columns[word], *count as f32);
            }
        }
        let sparse = Sparse::from_triplets([documents.len(), vocabulary.len()], &[counts])?;
        let mut matrix = LabelledMatrix::new(Storage::Sparse(sparse));
        matrix.features.labels = Some(vocabulary.into_iter().cloned().collect());
        matrix.features.absent_is_zero = true;
        matrix.add_note(Note::Documents { unit, stop_word_count: self.stop_words.len() });
        Ok(matrix)
    }
}
