//! Aligns the features or samples of two matrices by their labels. The command and the Python
//! package both use this rule.
//!
//! ```
//! use nmfkit::labels::{Alignment, match_labels};
//!
//! let expected = ["400", "500"].map(String::from);
//! let found = ["500.0", "400.0"].map(String::from);
//! let Alignment::ByName(selection) = match_labels(&expected, &found)? else { unreachable!() };
//! assert_eq!(selection.sources, [Some(1), Some(0)]);
//! # Ok::<(), nmfkit::labels::LabelError>(())
//! ```

use std::collections::{HashMap, HashSet};

pub use nmf_core::data::LABEL_SEPARATOR as SEPARATOR;
use unicode_normalization::UnicodeNormalization;

use crate::channels::{Channel, has_channels_in_rows};

/// How many labels a message lists.
const MAX_LISTED: usize = 8;

/// How to bring an axis into the expected order.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Alignment {
    /// The axis stays as it is: the labels are equal, or one side has only indices for labels.
    /// In the second case the caller must compare the lengths.
    ByPosition,
    /// The axis must be reordered or subset.
    ByName(Selection),
}

/// The result of matching by name.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Selection {
    /// For each expected label, its index among those found. Only [`match_vocabulary`] gives `None`.
    pub sources: Vec<Option<usize>>,
    /// The labels that were found but not expected.
    pub extra: Vec<String>,
}

impl std::fmt::Display for Selection {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.extra.is_empty() {
            true => write!(f, "Matched by name."),
            false => write!(f, "Matched by name, ignoring {}.", format_labels(&self.extra)),
        }
    }
}

/// Why two lists of labels cannot be aligned.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum LabelError {
    /// Some expected labels were not found.
    #[error("missing [{}]; found [{}]", format_labels(missing), format_labels(found))]
    Missing {
        /// Those labels.
        missing: Vec<String>,
        /// All the labels that were found.
        found: Vec<String>,
    },
    /// Some expected labels occur more than once on either side, and the lists differ.
    #[error(
        "the repeated labels [{}] are ambiguous; make them unique, or use the same labels in the \
         same order",
        format_labels(repeated)
    )]
    Ambiguous {
        /// Those labels.
        repeated: Vec<String>,
    },
}

/// Locates each `expected` label among those `found`.
///
/// Equal lists align by position, even if labels repeat. Otherwise each expected label must occur
/// exactly once on each side. If the exact text does not match, numbers are compared by value
/// (`400` and `400.0`, but not `007` and `7`), mutation channels in either spelling, and other text
/// in Unicode NFKC.
///
/// The labels `0`, `1`, `2`, … are what pandas and `nmf` give an unlabeled axis. They match by name
/// where that succeeds, and otherwise by position.
pub fn match_labels(expected: &[String], found: &[String]) -> Result<Alignment, LabelError> {
    if is_index_sequence(expected) && is_index_sequence(found) {
        return Ok(Alignment::ByPosition);
    }
    // The exact text goes first, since normalization merges distinct labels such as 1.1 and 1.10.
    let alignment = match_keys(expected, found, str::to_owned, false)
        .or_else(|_| match_keys(expected, found, normalize_label, false));
    let is_unlabeled = |error: &LabelError| {
        let are_disjoint =
            matches!(error, LabelError::Missing { missing, .. } if missing.len() == expected.len());
        is_index_sequence(found) || (is_index_sequence(expected) && are_disjoint)
    };
    match alignment {
        Err(error) if is_unlabeled(&error) => Ok(Alignment::ByPosition),
        other => other,
    }
}

/// As [`match_labels`], for the words of documents: a word that is not found has a count of zero,
/// so its source is `None`.
pub fn match_vocabulary(expected: &[String], found: &[String]) -> Result<Alignment, LabelError> {
    match_keys(expected, found, normalize_label, true)
}

/// The rows or the columns of a table.
#[derive(Clone, Copy, Debug)]
pub struct TableAxis<'a> {
    /// Their number.
    pub length: usize,
    /// Their labels, if they have any.
    pub labels: Option<&'a [String]>,
}

/// Whether a table of known components has the data's `features` as its rows, by its labels or
/// else by its shape.
pub fn has_features_in_rows(
    features: TableAxis<'_>,
    rows: TableAxis<'_>,
    columns: TableAxis<'_>,
) -> bool {
    needs_transpose(features.labels, rows.labels, columns.labels)
        || has_channels_in_rows(rows.labels)
        || (rows.length == features.length && columns.length < features.length)
}

/// Whether a table must be transposed for its columns to be the `expected` features: most of its
/// `rows` are such features, and over twice as many as of its `columns`. Index labels are no evidence.
pub fn needs_transpose(
    expected: Option<&[String]>,
    rows: Option<&[String]>,
    columns: Option<&[String]>,
) -> bool {
    let expected: HashSet<_> = normalize_names(expected).collect();
    let count_matches =
        |labels| normalize_names(labels).filter(|key| expected.contains(key)).count();
    // The samples may be many, so they are compared only if the columns leave a doubt.
    let min_count = (2 * count_matches(columns)).max(rows.map_or(0, <[String]>::len) / 2);
    min_count < expected.len() && count_matches(rows) > min_count
}

fn normalize_names(labels: Option<&[String]>) -> impl Iterator<Item = String> {
    let names = labels.filter(|labels| !is_index_sequence(labels));
    names.into_iter().flatten().map(|label| normalize_label(label))
}

/// Whether `labels` are `0`, `1`, `2`, … in that order.
pub fn is_index_sequence(labels: &[String]) -> bool {
    labels.iter().enumerate().all(|(index, label)| *label == index.to_string())
}

fn match_keys(
    expected: &[String],
    found: &[String],
    make_key: fn(&str) -> String,
    allows_missing: bool,
) -> Result<Alignment, LabelError> {
    let [expected_keys, found_keys]: [Vec<_>; 2] =
        [expected, found].map(|labels| labels.iter().map(|label| make_key(label)).collect());
    if expected_keys == found_keys {
        return Ok(Alignment::ByPosition);
    }
    let (expected_indices, found_indices) = (index_keys(&expected_keys), index_keys(&found_keys));
    let filter_expected = |predicate: &dyn Fn(&str) -> bool| -> Vec<String> {
        let mut seen = HashSet::new();
        let pairs = expected.iter().zip(&expected_keys);
        let kept = pairs.filter(|(label, key)| predicate(key) && seen.insert(*label));
        kept.map(|(label, _)| label.clone()).collect()
    };
    let missing = filter_expected(&|key| !found_indices.contains_key(key));
    if !missing.is_empty() && !allows_missing {
        return Err(LabelError::Missing { missing, found: found.to_vec() });
    }
    let repeated = filter_expected(&|key| {
        expected_indices[key].is_none() || found_indices.get(key) == Some(&None)
    });
    if !repeated.is_empty() {
        return Err(LabelError::Ambiguous { repeated });
    }
    let sources = expected_keys.iter().map(|key| *found_indices.get(key.as_str())?).collect();
    let pairs = found.iter().zip(&found_keys);
    let extra = pairs.filter(|(_, key)| !expected_indices.contains_key(key.as_str()));
    let extra = extra.map(|(label, _)| label.clone()).collect();
    Ok(Alignment::ByName(Selection { sources, extra }))
}

/// The index of each key, or `None` if it is repeated.
fn index_keys(keys: &[String]) -> HashMap<&str, Option<usize>> {
    let mut indices = HashMap::with_capacity(keys.len());
    for (index, key) in keys.iter().enumerate() {
        indices.entry(key.as_str()).and_modify(|slot| *slot = None).or_insert(Some(index));
    }
    indices
}

fn normalize_label(label: &str) -> String {
    if let Some(channel) = Channel::parse(label) {
        return channel.to_string();
    }
    // Without a point or a signed exponent, `007` or `1E5` is an identifier.
    let is_float = |field: &str| ["e+", "e-", "E+", "E-", "."].iter().any(|s| field.contains(s));
    let normalize_field = |field: &str| match field.trim().parse::<f64>() {
        Ok(value) if is_float(field) => value.to_string(),
        _ => field.trim().nfkc().collect(),
    };
    label.split(SEPARATOR).map(normalize_field).collect::<Vec<_>>().join(SEPARATOR)
}

fn format_labels(labels: &[String]) -> String {
    let listed: Vec<_> = labels.iter().take(MAX_LISTED).map(|label| format!("{label:?}")).collect();
    match labels.len() - listed.len() {
        0 => listed.join(", "),
        more => format!("{} and {more} more", listed.join(", ")),
    }
}
