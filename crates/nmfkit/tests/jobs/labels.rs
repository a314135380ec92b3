use nmfkit::labels::{Alignment, LabelError, match_labels, match_vocabulary};

fn split(labels: &str) -> Vec<String> {
    labels.split(' ').map(String::from).collect()
}

/// The source of each expected label, or `None` for a match by position.
fn find_sources(expected: &str, found: &str) -> Result<Option<Vec<usize>>, LabelError> {
    Ok(match match_labels(&split(expected), &split(found))? {
        Alignment::ByPosition => None,
        Alignment::ByName(selection) => Some(selection.sources.into_iter().flatten().collect()),
    })
}

#[test]
fn labels_match_by_text_and_then_by_value() {
    for (expected, found) in [
        ("a b", "b a c c"),
        ("400 500", "500.0 4e+02"),
        ("x|400 x|500", "x|500.0 x|400.0"),
        ("1.1 1.10", "1.10 1.1"),
        ("caf\u{e9} b", "b cafe\u{301}"),
        ("0 1", "1 0"),
        ("1 0", "0 1"),
    ] {
        assert_eq!(find_sources(expected, found), Ok(Some(vec![1, 0])), "{expected}");
    }
}

#[test]
fn equal_lists_and_index_sequences_match_by_position() {
    for (expected, found) in [
        ("a a b", "a a b"),
        ("4 4", "4.0 4.0"),
        ("a b", "0 1"),
        ("0 1", "a b"),
        ("5 1", "0 1"),
        ("0 1", "0 1 2"),
    ] {
        assert_eq!(find_sources(expected, found), Ok(None), "{expected}");
    }
}

#[test]
fn repeated_labels_in_different_lists_are_ambiguous() {
    for (expected, found) in [("a a b", "a b a"), ("a b", "a b a"), ("a a b", "a b")] {
        assert_eq!(
            find_sources(expected, found),
            Err(LabelError::Ambiguous { repeated: split("a") })
        );
    }
}

#[test]
fn a_missing_label_is_an_error_unless_it_is_a_word() {
    for (expected, found, missing) in [("a 7", "007 a", "7"), ("0 1", "1 9", "0")] {
        let error = LabelError::Missing { missing: split(missing), found: split(found) };
        assert_eq!(find_sources(expected, found), Err(error));
    }
    let Ok(Alignment::ByName(selection)) = match_vocabulary(&split("a b"), &split("b c")) else {
        panic!("the words must match by name");
    };
    assert_eq!((selection.sources, selection.extra), (vec![None, Some(0)], split("c")));
}

#[test]
fn only_clear_evidence_transposes_a_table() {
    let number =
        |range: std::ops::RangeInclusive<usize>| range.map(|n| n.to_string()).collect::<Vec<_>>();
    let (features, others) = (number(1..=10), number(901..=905));
    let needs_transpose = |rows: &[String], columns: &[String]| {
        nmfkit::labels::needs_transpose(Some(&features), Some(rows), Some(columns))
    };
    assert!(needs_transpose(&features, &others));
    // Numbered samples include the numbers of the features, here with one feature or all missing.
    assert!(!needs_transpose(&number(1..=12), &number(1..=9)));
    assert!(!needs_transpose(&number(1..=500), &others));
}
