//! Applies the library's label matching to matrices that were read from files.

use std::path::Path;

use nmf_io::{Axis, ErrorKind, LabelledMatrix};
use nmfkit::labels::{Alignment, match_labels, match_vocabulary};

use crate::error::{CliError, Result};

/// `matrix`, read from `path`, with its features in the order of `expected` if both have labels.
pub(crate) fn align_features(
    matrix: LabelledMatrix,
    expected: Option<&[String]>,
    path: &Path,
) -> Result<LabelledMatrix> {
    align_axis(matrix, expected, false).map_err(|cause| CliError::from_path(path, cause))
}

/// As [`align_features`], for the samples.
pub(crate) fn align_samples(
    matrix: LabelledMatrix,
    expected: Option<&[String]>,
    path: &Path,
) -> Result<LabelledMatrix> {
    align_axis(matrix, expected, true).map_err(|cause| CliError::from_path(path, cause))
}

fn get_axis(matrix: &mut LabelledMatrix, is_sample_axis: bool) -> &mut Axis {
    if is_sample_axis { &mut matrix.samples } else { &mut matrix.features }
}

fn align_axis(
    mut matrix: LabelledMatrix,
    expected: Option<&[String]>,
    is_sample_axis: bool,
) -> Result<LabelledMatrix, ErrorKind> {
    let name = if is_sample_axis { "samples" } else { "features" };
    let axis = get_axis(&mut matrix, is_sample_axis);
    let Some((expected, found)) = expected.zip(axis.labels.as_deref()) else {
        return Ok(matrix);
    };
    let match_axis = if axis.absent_is_zero { match_vocabulary } else { match_labels };
    let alignment = match_axis(expected, found)
        .map_err(|cause| ErrorKind::Mismatch(format!("the {name} do not match: {cause}")))?;
    match alignment {
        // The caller's shape check reports this.
        Alignment::ByPosition if expected.len() != found.len() => return Ok(matrix),
        Alignment::ByPosition => {}
        Alignment::ByName(selection) => {
            matrix = match is_sample_axis {
                true => matrix.select_samples(&selection.sources)?,
                false => matrix.select_features(&selection.sources)?,
            };
            matrix.account.notes.push(nmf_io::Note::Custom(selection.to_string()));
        }
    }
    get_axis(&mut matrix, is_sample_axis).labels = Some(expected.to_vec());
    Ok(matrix)
}
