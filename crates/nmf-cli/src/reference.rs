//! Files of known components, for `--fixed`, `--start-from` and `--reference`.

use std::path::Path;

use nmf_io::{Axis, LabelledMatrix, ReadOptions};
use nmfkit::labels::{TableAxis, has_features_in_rows};
use nmfkit::nalgebra::DMatrix;
use nmfkit::{channels, match_components};

use crate::error::{CliError, Result};
use crate::job::{Job, get_label};
use crate::labels::align_features;

/// Components for `input`, one per row. A file that has them in columns is transposed.
pub(crate) fn read_components(
    job: &mut Job,
    path: &Path,
    input: &LabelledMatrix,
) -> Result<LabelledMatrix> {
    let mut components = nmf_io::read(path, &ReadOptions::default())?;
    let ([row_count, column_count], feature_count) = (components.shape(), input.shape()[1]);
    let features = TableAxis { length: feature_count, labels: input.features.labels.as_deref() };
    let rows = TableAxis { length: row_count, labels: components.samples.labels.as_deref() };
    let columns = TableAxis { length: column_count, labels: components.features.labels.as_deref() };
    if has_features_in_rows(features, rows, columns) {
        components = components.transposed();
    }
    let components = align_features(components, input.features.labels.as_deref(), path)?;
    if components.shape()[1] != feature_count {
        let cause =
            format!("expected {feature_count} features as in the input, found {components}");
        return Err(CliError::from_path(path, cause));
    }
    job.log_input(path, &components, &components.account);
    Ok(components)
}

/// Reads a mutation catalog as the main input, with its samples as rows.
pub(crate) fn read_catalog(job: &mut Job, path: &Path) -> Result<LabelledMatrix> {
    job.read_oriented(path, |matrix| {
        channels::has_channels_in_rows(matrix.samples.labels.as_deref())
    })
}

/// Matches `components` to `reference`, writes matches.csv, and returns each one's match in words.
pub(crate) fn write_matches(
    job: &mut Job,
    names: &Axis,
    components: &DMatrix<f64>,
    reference: &LabelledMatrix,
) -> Result<Vec<String>> {
    let matches = match_components(components, &reference.to_columns())?;
    let matched_names: Vec<_> =
        matches.indices.iter().map(|&index| get_label(&reference.samples, index)).collect();
    let format_row = |k: usize| {
        vec![get_label(names, k), matched_names[k].clone(), format!("{:.4}", matches.cosines[k])]
    };
    let rows = || (0..components.ncols()).map(format_row);
    let header = ["", "reference", "cosine"].map(String::from).to_vec();
    job.output.write("matches.csv", |path| {
        nmf_io::table::write_records(path, [header].into_iter().chain(rows()))
    })?;
    let caption = "Each component is paired with a different one of the reference. Above a cosine of 0.9, the two are usually the same.";
    job.report
        .add_section("Matches to the reference", caption)
        .add_table(&["Component", "Reference", "Cosine"], rows());
    job.record("matches", serde_json::json!({ "names": matched_names, "indices": matches.indices, "cosines": matches.cosines }));
    let describe = |(name, cosine)| format!("{name}, cosine {cosine:.2}");
    Ok(matched_names.iter().zip(&matches.cosines).map(describe).collect())
}
