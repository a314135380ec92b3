//! AnnData's layout, old and current: `X`, `raw` or a layer, with the names of cells and genes.

use super::file::Hdf5File;
use super::labels::accept_labels;
use super::node::Node;
use super::{Layout, find_node};
use crate::error::{ErrorKind, Result};
use crate::matrix::{LabelledMatrix, Storage};
use crate::note::Note;
use crate::values::Values;

pub(super) const LAYOUT: Layout = Layout { list, select, read, can_defer_dense: true };

/// Values are centered if |Σx| < this × Σ|x|.
/// Scaling usually clips large values too, so the sum is not exactly zero.
const CENTERED_SUM_RATIO: f64 = 0.25;
/// The number of leading values in those sums.
const CENTERED_SAMPLE_SIZE: usize = 1 << 22;

fn list(file: &Hdf5File) -> Result<Vec<Node>, ErrorKind> {
    if !(file.contains("obs") && file.contains("var")) {
        return Ok(Vec::new());
    }
    // Before anndata 0.7, the members of `raw` were not in a group.
    let paths =
        ["X", "raw/X", "raw.X"].map(String::from).into_iter().chain(file.list_members("layers")?);
    Ok(paths.filter_map(|path| file.describe(&path)).filter(|node| node.shape.len() == 2).collect())
}

fn select(nodes: &[Node], name: Option<&str>) -> Result<usize, ErrorKind> {
    let name = name.unwrap_or("X");
    let paths = [
        name.to_owned(),
        format!("layers/{name}"),
        format!("{name}/X"),
        format!("{name}.X"),
        name.replace('.', "/"),
        name.replace('/', "."),
    ];
    find_node(nodes, name, &paths)
}

fn read(file: &Hdf5File, nodes: &[Node], index: usize) -> Result<LabelledMatrix, ErrorKind> {
    let (name, mut matrix) = (nodes[index].path.clone(), file.read_matrix(&nodes[index])?);
    let is_centered = match &matrix.storage {
        Storage::Dense(array) => is_centered(array.values()),
        Storage::Sparse(sparse) => is_centered(sparse.values()),
        _ => is_centered(&file.read_leading_values(&nodes[index], CENTERED_SAMPLE_SIZE)?),
    };
    matrix.add_note(Note::CellsAsRows { name: name.clone() });
    let [cell_count, gene_count] = matrix.shape();
    let genes = if name.starts_with("raw") { &name.replace('X', "var") } else { "var" };
    let mut read_labels =
        |frame, count| accept_labels(read_index(file, frame), count, frame, &mut matrix.account);
    (matrix.samples.labels, matrix.features.labels) =
        (read_labels("obs", cell_count), read_labels(genes, gene_count));
    if is_centered {
        let others = nodes.iter().filter(|node| node.path != name);
        let alternatives = others.map(|node| node.path.clone()).collect();
        matrix.add_note(Note::Centered { name, alternatives });
    }
    Ok(matrix)
}

/// The row names of a data frame, which before anndata 0.7 was a data set of records.
fn read_index(file: &Hdf5File, frame: &str) -> Result<Vec<String>, ErrorKind> {
    if file.describe(frame).is_some() {
        return file.read_strings(frame);
    }
    let attributes = file.read_attributes(frame);
    let column = attributes.get("_index").and_then(|name| name.as_str()).unwrap_or("_index");
    let path = format!("{frame}/{column}");
    let categorical = [
        (format!("{path}/codes"), format!("{path}/categories")),
        (path.clone(), format!("{frame}/__categories/{column}")),
    ];
    let Some((codes, categories)) = categorical.iter().find(|paths| file.contains(&paths.1)) else {
        return read_column(file, &path);
    };
    let categories = read_column(file, categories)?;
    // The code of a missing value is -1.
    let get_category = |&code: &u32| categories.get(code as usize).cloned().unwrap_or_default();
    Ok(file.read_values(codes)?.to_indices().as_ref().iter().map(get_category).collect())
}

/// A nullable column is a group, which holds the values beside a mask.
fn read_column(file: &Hdf5File, path: &str) -> Result<Vec<String>, ErrorKind> {
    let values = format!("{path}/values");
    file.read_strings(if file.contains(&values) { &values } else { path })
}

fn is_centered(values: &Values) -> bool {
    let numbers = (0..values.len().min(CENTERED_SAMPLE_SIZE)).map(|index| values.get(index));
    let (sum, abs_sum) = numbers
        .filter(|value| value.is_finite())
        .fold((0.0, 0.0), |(sum, abs_sum), value| (sum + value, abs_sum + value.abs()));
    f64::abs(sum) < CENTERED_SUM_RATIO * abs_sum
}
