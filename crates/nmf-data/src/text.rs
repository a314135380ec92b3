//! Synthetic word counts with the traits that make real text hard: Zipf's law, stop words, unequal
//! subjects and lengths, and words that come in bursts.

use nalgebra::DMatrix;
use nmf_core::backend::SeededRng as Rng;
use nmf_core::nalgebra_sparse::{CooMatrix, CscMatrix};
use nmf_core::{Error, Result};
use rand::RngExt;
use rand::distr::weighted::WeightedIndex;
use rand_distr::StandardNormal;

use crate::random::{self, Stream};
use crate::validation::check_fraction;

/// The Dirichlet parameter that distributes a word over topics. Below one, a word favors few of them.
const WORD_CONCENTRATION: f64 = 0.2;
/// The fraction of a document's topical words that come from a topic drawn at random.
const OFF_TOPIC_FRACTION: f64 = 0.25;
/// The standard deviation of the logarithm of a document's length.
const LOG_LENGTH_STD: f64 = 0.5;

/// The settings of a [`Corpus`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CorpusSettings {
    /// The number of documents.
    pub documents: usize,
    /// The size of the vocabulary.
    pub words: usize,
    /// The number of topics.
    pub topics: usize,
    /// The median number of words drawn for a document.
    pub length: f64,
    /// The k-th topic has documents in proportion to k to the minus this power.
    pub imbalance: f64,
    /// The fraction of words drawn from the background distribution.
    pub background: f64,
    /// The mean number of times that a drawn word is repeated.
    pub burstiness: f64,
}

impl Default for CorpusSettings {
    fn default() -> Self {
        Self {
            documents: 500,
            words: 2000,
            topics: 5,
            length: 80.0,
            imbalance: 0.0,
            background: 0.4,
            burstiness: 0.3,
        }
    }
}

/// Documents with known subjects.
#[derive(Clone, Debug, PartialEq)]
pub struct Corpus {
    /// Words × documents.
    pub counts: CscMatrix<f64>,
    /// Each document's main topic.
    pub classes: Vec<usize>,
    /// Words × topics: how often each topic uses each word, up to scale.
    pub topic_words: DMatrix<f64>,
}

impl CorpusSettings {
    /// Generates the documents.
    pub fn generate(&self, seed: u64) -> Result<Corpus> {
        self.validate()?;
        let mut rng = Stream::Corpus.create_rng(seed);
        let zipf: Vec<f64> = (0..self.words).map(|word| 1.0 / (word as f64 + 10.0)).collect();
        let topic_fractions =
            random::sample_dirichlet(&vec![WORD_CONCENTRATION; self.topics], self.words, &mut rng);
        let topic_words = DMatrix::from_fn(self.words, self.topics, |word, topic| {
            zipf[word] * topic_fractions[(topic, word)]
        });
        let topics: Vec<_> =
            topic_words.as_slice().chunks(self.words).map(create_sampler).collect();
        let sizes: Vec<f64> = (1..=self.topics).map(|k| (k as f64).powf(-self.imbalance)).collect();
        let (background_words, subjects) = (create_sampler(&zipf), create_sampler(&sizes));

        let classes: Vec<usize> = (0..self.documents).map(|_| rng.sample(&subjects)).collect();
        let mut counts = CooMatrix::new(self.words, self.documents);
        for (document, &class) in classes.iter().enumerate() {
            let length =
                self.length * (LOG_LENGTH_STD * rng.sample::<f64, _>(StandardNormal)).exp();
            for _ in 0..length.ceil() as usize {
                let topic =
                    if rng.random_bool(OFF_TOPIC_FRACTION) { rng.sample(&subjects) } else { class };
                let source = if rng.random_bool(self.background) {
                    &background_words
                } else {
                    &topics[topic]
                };
                counts.push(rng.sample(source), document, self.sample_repeat_count(&mut rng));
            }
        }
        Ok(Corpus { counts: CscMatrix::from(&counts), classes, topic_words })
    }

    /// One occurrence, and a geometric number of repetitions.
    fn sample_repeat_count(&self, rng: &mut Rng) -> f64 {
        let repeat_probability = self.burstiness / (1.0 + self.burstiness);
        1.0 + ((1.0 - rng.random::<f64>()).ln() / repeat_probability.ln()).floor()
    }

    fn validate(&self) -> Result<()> {
        Error::check_parameter(self.words > 0, "words", self.words, "at least 1")?;
        Error::check_parameter(self.topics > 0, "topics", self.topics, "at least 1")?;
        check_fraction("background", self.background)?;
        Error::check_non_negative("length", self.length)?;
        Error::check_non_negative("imbalance", self.imbalance)?;
        Error::check_non_negative("burstiness", self.burstiness)
    }
}

fn create_sampler(weights: &[f64]) -> WeightedIndex<f64> {
    WeightedIndex::new(weights).expect("the weights are finite, and not all zero")
}
