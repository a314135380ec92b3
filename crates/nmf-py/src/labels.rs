//! The library's label matching.

use nmfkit::channels;
use nmfkit::labels::{self, Alignment};
use pyo3::prelude::*;

use crate::output::to_value_error;

/// The indices to select, and a warning if any label is ignored.
type Selection = (Vec<usize>, Option<String>);

/// `None` if the axis stays as it is.
#[pyfunction]
pub(crate) fn match_labels(
    expected: Vec<String>,
    found: Vec<String>,
) -> PyResult<Option<Selection>> {
    // Python's convention is single quotes.
    let alignment = labels::match_labels(&expected, &found)
        .map_err(|error| to_value_error(error.to_string().replace('"', "'")))?;
    let Alignment::ByName(selection) = alignment else {
        return Ok(None);
    };
    let warning = (!selection.extra.is_empty()).then(|| selection.to_string());
    Ok(Some((selection.sources.into_iter().flatten().collect(), warning)))
}

#[pyfunction]
pub(crate) fn is_index_sequence(labels: Vec<String>) -> bool {
    labels::is_index_sequence(&labels)
}

type Labels = Option<Vec<String>>;

/// Each argument is a length and its labels.
#[pyfunction]
pub(crate) fn has_features_in_rows(
    features: (usize, Labels),
    rows: (usize, Labels),
    columns: (usize, Labels),
) -> bool {
    let [features, rows, columns] = [&features, &rows, &columns]
        .map(|(length, labels)| labels::TableAxis { length: *length, labels: labels.as_deref() });
    labels::has_features_in_rows(features, rows, columns)
}

#[pyfunction]
pub(crate) fn has_channels_in_rows(rows: Labels) -> bool {
    channels::has_channels_in_rows(rows.as_deref())
}

/// For the 96 channels in the order of a plot: each one's index, context, substitution and color.
#[pyfunction]
pub(crate) fn sort_channels(
    labels: Vec<String>,
) -> Option<Vec<(usize, String, &'static str, &'static str)>> {
    let describe = |(channel, index): (channels::Channel, usize)| {
        let (substitution, color) = channels::SUBSTITUTIONS[channel.substitution()];
        (index, channel.context(), substitution, color)
    };
    Some(channels::sort_channels(&labels)?.into_iter().map(describe).collect())
}
