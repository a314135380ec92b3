//! Matches components to those of a reference by their cosines.

use nalgebra::DMatrix;
use nmf_core::linalg::{normalize_columns, transpose_product};
use nmf_core::{Error, Result};
use serde::Serialize;

/// For each component, its match in the reference.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Matches {
    /// The column of the reference.
    pub indices: Vec<usize>,
    /// The cosine between the two.
    pub cosines: Vec<f64>,
}

/// Pairs the columns of `components` with distinct columns of `reference`, so that the sum of the
/// cosines is largest. If the reference has too few, each remaining component takes its nearest.
pub fn match_components(components: &DMatrix<f64>, reference: &DMatrix<f64>) -> Result<Matches> {
    Error::check_length("features in the reference", components.nrows(), reference.nrows())?;
    let normalize = |name, matrix: &DMatrix<f64>| {
        Error::check_non_empty(matrix.shape())?;
        match matrix.iter().find(|value| !value.is_finite()) {
            Some(value) => Err(Error::parameter(name, value, "finite in every entry")),
            None => Ok(normalize_columns(matrix / matrix.amax().max(f64::MIN_POSITIVE))),
        }
    };
    let cosines = transpose_product(
        &normalize("reference", reference)?,
        &normalize("components", components)?,
    );
    let indices = match_columns(&cosines);
    let get_cosine = |(k, &index): (usize, &usize)| cosines[(index, k)].min(1.0);
    Ok(Matches { cosines: indices.iter().enumerate().map(get_cosine).collect(), indices })
}

/// For each column of finite `similarities`, its row in the matching with the largest sum, or else
/// its largest row.
pub(crate) fn match_columns(similarities: &DMatrix<f64>) -> Vec<usize> {
    let mut rows: Vec<usize> = similarities.column_iter().map(|column| column.imax()).collect();
    let values = similarities.as_slice().to_vec();
    let (columns, matched) = lsap::solve(similarities.ncols(), similarities.nrows(), &values, true)
        .expect("finite similarities always have a matching");
    columns.into_iter().zip(matched).for_each(|(column, row)| rows[column] = row);
    rows
}
