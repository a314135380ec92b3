use std::assert_matches;

use nmfkit::channels::{Channel, has_channels_in_rows};
use nmfkit::labels::{Alignment, match_labels};
use nmfkit::signatures::Signatures;
use nmfkit::{Error, Note};

use crate::{compute_min_cosine, create_replicates, draw_counts, simulate};

#[test]
fn signatures_sum_to_one_and_exposures_to_each_total() {
    let mut truth = simulate(96, 50, 4, 0);
    truth.exposures.column_mut(3).scale_mut(500.0);
    truth.exposures.column_mut(7).fill(0.0);
    let catalog = draw_counts(&(&truth.components * &truth.exposures), 0);
    let fit = Signatures::new(create_replicates(3..=6)).run(&catalog).unwrap();
    let signatures = fit.model.components::<f64>();
    assert_eq!(fit.agreement.rank, 4);
    assert!(compute_min_cosine(&truth.components, &signatures) > 0.99);
    assert!(signatures.row_sum().iter().all(|sum| (sum - 1.0).abs() < 1e-12));
    for (exposures, counts) in fit.coefficients.column_iter().zip(catalog.column_iter()) {
        assert!(
            (exposures.sum() - counts.sum()).abs() <= 1e-6 * counts.sum(),
            "{exposures} for {}",
            counts.sum()
        );
    }
    assert!(fit.notes.contains(&Note::EmptySamples(vec![7])));
    assert!(fit.notes.contains(&Note::CappedSamples { samples: vec![3], cap: 9600 }));
}

#[test]
fn values_that_are_not_counts_are_rejected_with_their_position() {
    let run = |value| {
        let mut catalog = simulate(96, 10, 2, 0).counts;
        catalog[(5, 3)] = value;
        Signatures::new(create_replicates([2])).run(&catalog)
    };
    assert_matches!(run(-1.0), Err(Error::Negative { feature: 5, sample: 3, .. }));
    assert_matches!(run(0.5), Err(Error::NonInteger { feature: 5, sample: 3, .. }));
    assert_matches!(run(f64::NAN), Err(Error::Missing { feature: 5, sample: 3, .. }));
}

#[test]
fn channels_match_in_either_spelling() {
    for label in ["A[C>T]G", "C>T|ACG", "ACG|C>T", " C>T_ACG"] {
        assert_eq!(Channel::parse(label).unwrap().to_string(), "A[C>T]G");
    }
    for label in ["A[G>T]G", "C>T|ATG", "C>T", "AA[C>T]GG", "[C>T]", "é|C>T", ""] {
        assert_eq!(Channel::parse(label), None, "{label}");
    }
    let (joined, split) =
        (["A[C>A]A", "T[T>G]C"].map(String::from), ["T>G|TTC", "C>A|ACA"].map(String::from));
    assert_matches!(match_labels(&joined, &split), Ok(Alignment::ByName(found)) if found.sources == [Some(1), Some(0)]);
    assert!(
        has_channels_in_rows(Some(&split)) && !has_channels_in_rows(Some(&["PD4199a".to_owned()]))
    );
}
