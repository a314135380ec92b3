use std::ops::ControlFlow;
use std::path::PathBuf;

use nmf_data::metrics::accuracy;
use nmf_data::text::{Corpus, CorpusSettings};
use nmf_io::{ReadOptions, Value, mat};
use nmfkit::nalgebra::{DMatrix, dmatrix};
use nmfkit::nalgebra_sparse::CscMatrix;
use nmfkit::topics::{TopicFit, TopicNote, Topics};
use nmfkit::{Data, Real, Stop, with_threads};

fn compute_accuracy<T: Real>(found: &TopicFit<T>, classes: &[usize]) -> f64 {
    let labels: Vec<usize> =
        found.labels().iter().map(|label| label.unwrap_or(usize::MAX)).collect();
    accuracy(classes, &labels).unwrap()
}

fn generate_corpus() -> Corpus {
    CorpusSettings::default().generate(0).unwrap()
}

#[test]
fn varied_corpora_are_clustered_by_subject() {
    let defaults = CorpusSettings::default();
    let cases = [
        ("defaults", defaults, 0.95),
        ("short documents", CorpusSettings { length: 15.0, documents: 1500, ..defaults }, 0.55),
        ("unequal subjects", CorpusSettings { imbalance: 1.2, ..defaults }, 0.9),
        ("repetitive authors", CorpusSettings { burstiness: 2.0, length: 200.0, ..defaults }, 0.85),
        ("mostly stop words", CorpusSettings { background: 0.7, length: 200.0, ..defaults }, 0.9),
        ("every word everywhere", CorpusSettings { words: 100, length: 3000.0, ..defaults }, 0.95),
        ("many subjects", CorpusSettings { topics: 20, documents: 1200, ..defaults }, 0.85),
    ];
    let scores = cases.map(|(name, settings, minimum)| {
        let corpus = settings.generate(1).unwrap();
        (
            name,
            compute_accuracy(
                &Topics::new(settings.topics).run(&corpus.counts).unwrap(),
                &corpus.classes,
            ),
            minimum,
        )
    });
    assert!(scores.iter().all(|(_, score, minimum)| score >= minimum), "{scores:?}");
}

#[test]
fn each_anchor_belongs_to_one_true_topic() {
    let corpus = generate_corpus();
    let found = Topics::new(5).run(&corpus.counts).unwrap();
    let mut true_topics = Vec::new();
    for (topic, &anchor) in found.anchors.iter().enumerate() {
        let uses = corpus.topic_words.row(anchor).transpose();
        assert!(uses.max() > 0.8 * uses.sum(), "{uses}");
        assert!(found.top_words(topic, 30).contains(&anchor));
        true_topics.push(uses.argmax().0);
    }
    true_topics.sort_unstable();
    assert_eq!(true_topics, [0, 1, 2, 3, 4]);
    for sums in [found.topic_words.row_sum(), found.document_topics.row_sum()] {
        assert!(sums.add_scalar(-1.0).amax() < 1e-12);
    }
}

#[test]
fn a_rare_word_in_outlier_documents_forms_no_anchor_or_topic() {
    let corpus = generate_corpus();
    let (words, documents) = (corpus.counts.nrows(), corpus.counts.ncols());
    let mut counts = DMatrix::from(&corpus.counts).insert_row(words, 0.0);
    counts.columns_mut(0, 2).fill(0.0);
    counts.view_mut((words, 0), (1, 2)).fill(500.0);
    let found = Topics::new(5).run(&counts).unwrap();
    assert!(!found.anchors.contains(&words));
    assert!(compute_accuracy(&found, &corpus.classes) > 0.95 - 2.0 / documents as f64);
}

#[test]
fn result_is_invariant_to_storage_scale_and_thread_count() {
    let counts = generate_corpus().counts;
    let run = |data: Data<f64>, threads| {
        with_threads(Some(threads), || Topics::new(5).run(data)).unwrap().unwrap()
    };
    let expected = run((&counts).into(), 1);
    assert_eq!(run((&counts).into(), 2), expected);
    assert_eq!(run(DMatrix::from(&counts).into(), 1), expected);
    for units in [1e-12, 1e12] {
        let scaled = run(Data::from(&counts).scaled(units), 1);
        assert!((scaled.document_topics - &expected.document_topics).amax() < 1e-3);
    }
}

#[test]
fn empty_documents_and_unused_words_keep_their_indices() {
    let counts =
        dmatrix![0.0, 0.0, 0.0, 0.0, 0.0; 3.0, 0.0, 1.0, 0.0, 0.0; 0.0, 0.0, 0.0, 2.0, 2.0];
    let found = Topics::new(2).run(&CscMatrix::from(&counts)).unwrap();
    let anchors: Vec<_> =
        found.labels().iter().map(|label| label.map(|topic| found.anchors[topic])).collect();
    assert_eq!(anchors, [Some(1), None, Some(1), Some(2), Some(2)]);
    assert_eq!(found.topic_words.row(0).max(), 0.0);
    assert_eq!(found.notes, [TopicNote::UnassignedDocuments(1)]);
}

#[test]
fn tiny_corpora_are_fitted() {
    assert_eq!(Topics::new(1).run(dmatrix![2.0; 7.0]).unwrap().top_words(0, 5), [1, 0]);
    let disjoint = Topics::new(3).run(DMatrix::<f32>::identity(3, 3)).unwrap();
    assert_eq!(compute_accuracy(&disjoint, &[0, 1, 2]), 1.0);
}

#[test]
fn an_observer_can_cancel() {
    let found = Topics::new(5)
        .run_observed(&generate_corpus().counts, &mut |_| ControlFlow::Break(()))
        .unwrap();
    assert_eq!((found.stop, found.iterations), (Stop::Interrupted, 1));
}

#[test]
fn errors_name_the_invalid_input() {
    let message = |count, value: f64| {
        Topics::new(count).run(dmatrix![1.0, value; 2.0, 1.0]).unwrap_err().to_string()
    };
    assert!(message(0, 1.0).contains("rank is 0"));
    assert!(message(3, 1.0).contains("count is 3"));
    for value in [-1.0, f64::NAN, f64::INFINITY] {
        assert!(message(1, value).contains("sample 1, feature 0"));
    }
    assert!(Topics::new(1).run(DMatrix::<f64>::zeros(3, 3)).is_err());
}

/// The accuracy on the documents of a corpus's `topics` largest classes.
fn score_public_corpus(file: &str, [counts, classes]: [&str; 2], topics: usize) -> f64 {
    let path = PathBuf::from(std::env::var_os("NMF_DATA").unwrap()).join("text").join(file);
    let Value::Dense(classes) = mat::read_variable(&path, &[classes]).unwrap() else {
        panic!("no classes")
    };
    let classes: Vec<usize> =
        classes.values().to_vec::<f64>().into_iter().map(|class| class as usize).collect();
    let mut largest: Vec<usize> = (0..=*classes.iter().max().unwrap()).collect();
    largest.sort_by_key(|class| classes.iter().filter(|other| *other != class).count());
    let (documents, classes): (Vec<usize>, Vec<usize>) = classes
        .into_iter()
        .enumerate()
        .filter(|(_, class)| largest[..topics].contains(class))
        .unzip();

    let matrix = nmf_io::read(
        &path,
        &ReadOptions { variable: Some(counts.into()), ..ReadOptions::default() },
    )
    .unwrap();
    let counts = matrix.data::<f32>().unwrap().select_samples(&documents).unwrap();
    compute_accuracy(&Topics::new(topics).run(counts).unwrap(), &classes)
}

#[test]
#[ignore = "needs NMF_DATA"]
fn public_corpora_score_eight_points_above_plain_tf_idf() {
    const SCIKIT_LEARN: [f64; 3] = [0.987, 0.620, 0.477];
    let scores = [
        score_public_corpus("classic3.mat", ["A", "labels"], 3),
        score_public_corpus("tr45.mat", ["dtm", "classid"], 10),
        score_public_corpus("reuters21578.mat", ["fea", "gnd"], 10),
    ];
    println!("{scores:?}");
    let gain = (scores.iter().sum::<f64>() - SCIKIT_LEARN.iter().sum::<f64>()) / 3.0;
    assert!(gain >= 0.08, "{scores:?}");
}

#[test]
fn transform_reproduces_the_fit_and_assigns_new_documents() {
    let corpus =
        CorpusSettings { documents: 900, ..CorpusSettings::default() }.generate(3).unwrap();
    let counts = DMatrix::from(&corpus.counts);
    let (old, new) = (counts.columns(0, 600), counts.columns(600, 300));
    let found = Topics::new(CorpusSettings::default().topics).run(old).unwrap();
    assert!((found.transform(old).unwrap().document_topics - &found.document_topics).amax() < 1e-3);
    for (topic, documents) in found.typical_documents.iter().enumerate() {
        assert!(
            documents.len() == 5 && documents.iter().all(|&j| found.labels()[j] == Some(topic))
        );
    }
    let labels: Vec<_> = found.transform(new).unwrap().labels().into_iter().flatten().collect();
    assert!(accuracy(&corpus.classes[600..], &labels).unwrap() > 0.9);
    assert!(found.transform(counts.rows(1, 20)).unwrap_err().to_string().contains("found 20"));
}

#[test]
fn transform_matches_words_by_name_and_ignores_unknown_ones() {
    let to_names = |text: &str| text.split(' ').map(String::from).collect::<Vec<_>>();
    let counts = dmatrix![4.0, 2.0, 0.0, 0.0; 1.0, 3.0, 0.0, 0.0; 0.0, 0.0, 5.0, 3.0];
    let found = Topics::new(2).run(&counts).unwrap();
    let labels = found.labels();
    let model = found.model.with_words(Some(to_names("goal team vote"))).unwrap();
    let new = dmatrix![2.0, 0.0, 0.0; 7.0, 1.0, 3.0; 0.0, 2.0, 0.0];
    let result = model.transform(&new, Some(&to_names("vote piano goal"))).unwrap();
    assert_eq!(result.labels(), [labels[2], labels[0], None]);
    assert_eq!(result.notes, [TopicNote::UnknownWords(1), TopicNote::UnassignedDocuments(1)]);
}
