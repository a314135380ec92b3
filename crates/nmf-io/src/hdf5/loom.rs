//! The loom layout: genes × cells, which is transposed as scanpy does it.

use super::file::Hdf5File;
use super::node::Node;
use super::{Layout, find_node};
use crate::error::{ErrorKind, Result};
use crate::matrix::LabelledMatrix;
use crate::note::Note;

pub(super) const LAYOUT: Layout = Layout { list, select, read, can_defer_dense: true };

/// The attributes that loompy, velocyto and anndata write names to, in order of preference.
const CELL_ATTRIBUTES: [&str; 4] = ["CellID", "obs_names", "cell_names", "cell_id"];
const GENE_ATTRIBUTES: [&str; 5] = ["Gene", "var_names", "gene_names", "Name", "Accession"];

fn list(file: &Hdf5File) -> Result<Vec<Node>, ErrorKind> {
    if !(file.contains("row_attrs") && file.contains("col_attrs")) {
        return Ok(Vec::new());
    }
    let paths = ["matrix".to_owned()].into_iter().chain(file.list_members("layers")?);
    Ok(paths.filter_map(|path| file.describe(&path)).filter(|node| node.shape.len() == 2).collect())
}

fn select(nodes: &[Node], name: Option<&str>) -> Result<usize, ErrorKind> {
    let name = name.unwrap_or("matrix");
    find_node(nodes, name, &[name.to_owned(), format!("layers/{name}")])
}

fn read(file: &Hdf5File, nodes: &[Node], index: usize) -> Result<LabelledMatrix, ErrorKind> {
    let mut matrix = file.read_matrix(&nodes[index])?.swap_axes();
    matrix.add_note(Note::CellsAsRows { name: nodes[index].path.clone() });
    let [cell_count, gene_count] = matrix.shape();
    let cells = CELL_ATTRIBUTES.map(|name| format!("col_attrs/{name}"));
    let genes = GENE_ATTRIBUTES.map(|name| format!("row_attrs/{name}"));
    matrix.samples.labels = file.find_labels(cells, cell_count, &mut matrix.account);
    matrix.features.labels = file.find_labels(genes, gene_count, &mut matrix.account);
    Ok(matrix)
}
