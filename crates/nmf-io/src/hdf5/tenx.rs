//! Cell Ranger's layout: one group called `matrix` or, before version 3, one for each genome.

use super::file::Hdf5File;
use super::node::{Node, NodeKind, SPARSE_MEMBERS};
use super::{Layout, find_node};
use crate::array::Order;
use crate::error::{ErrorKind, Result};
use crate::genes::select_genes;
use crate::matrix::LabelledMatrix;
use crate::note::Note;

pub(super) const LAYOUT: Layout = Layout { list, select, read, can_defer_dense: true };

fn list(file: &Hdf5File) -> Result<Vec<Node>, ErrorKind> {
    let mut nodes = Vec::new();
    for path in file.list_members("")? {
        let mut members = SPARSE_MEMBERS.iter().chain(&["shape", "barcodes"]);
        if members.all(|name| file.contains(&format!("{path}/{name}"))) {
            // CSC of genes × cells is CSR of cells × genes.
            let shape = file.read_values(&format!("{path}/shape"))?.prefix(2, "axis lengths")?;
            let shape = vec![shape.get(1) as usize, shape.get(0) as usize];
            nodes.push(Node { path, shape, kind: NodeKind::Sparse(Order::RowMajor) });
        }
    }
    Ok(nodes)
}

fn select(nodes: &[Node], name: Option<&str>) -> Result<usize, ErrorKind> {
    match (name, nodes) {
        (Some(name), _) => find_node(nodes, name, &[name.to_owned()]),
        (None, [_]) => Ok(0),
        _ => Err(ErrorKind::unresolved_variable(None, nodes.iter().map(Node::to_entry).collect())),
    }
}

fn read(file: &Hdf5File, nodes: &[Node], index: usize) -> Result<LabelledMatrix, ErrorKind> {
    let group = &nodes[index].path;
    let mut matrix = file.read_matrix(&nodes[index])?;
    matrix.add_note(Note::CellsAsRows { name: group.clone() });
    let [cell_count, gene_count] = matrix.shape();
    let mut find_labels = |names: &[&str], count| {
        let paths = names.iter().map(|name| format!("{group}/{name}"));
        file.find_labels(paths, count, &mut matrix.account)
    };
    let barcodes = find_labels(&["barcodes"], cell_count);
    let symbols = find_labels(&["features/name", "gene_names", "features/id", "genes"], gene_count);
    let types = find_labels(&["features/feature_type"], gene_count);
    matrix.samples.labels = barcodes;
    select_genes(matrix, symbols, &types.unwrap_or_default())
}
