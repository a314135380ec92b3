//! The data sets and sparse matrices of a file, described without reading their values.

use hdf5_pure::{DType, Datatype};

use super::file::{Hdf5File, read_shape};
use crate::array::{Order, format_shape};
use crate::error::{ErrorKind, Result};
use crate::options::Entry;
use crate::values::{Dtype, NumberType};
use crate::variable::Value;

/// The limits of a search, which hard links could otherwise make endless.
const MAX_GROUP_DEPTH: usize = 8;
const MAX_VISITED_COUNT: usize = 10_000;
/// SciPy's names for the offsets, indices and values of a compressed matrix.
pub(super) const SPARSE_MEMBERS: [&str; 3] = ["indptr", "indices", "data"];

#[derive(Clone)]
pub(super) struct Node {
    pub(super) path: String,
    pub(super) shape: Vec<usize>,
    pub(super) kind: NodeKind,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum NodeKind {
    Dense(Dtype),
    Sparse(Order),
    Text,
    Other(&'static str),
}

impl Node {
    /// The shape, for numbers.
    pub(super) fn get_numeric_shape(&self) -> Option<Vec<usize>> {
        matches!(self.kind, NodeKind::Dense(_) | NodeKind::Sparse(_)).then(|| self.shape.clone())
    }

    pub(super) fn to_entry(&self) -> Entry {
        let kind = match self.kind {
            NodeKind::Dense(dtype) => &dtype.to_string(),
            NodeKind::Sparse(_) => "sparse",
            NodeKind::Text => "strings",
            NodeKind::Other(description) => description,
        };
        Entry { name: self.path.clone(), contents: format!("{} {kind}", format_shape(&self.shape)) }
    }
}

impl Hdf5File {
    /// A data set, or a group with the attributes that anndata or h5sparse gives a sparse matrix.
    pub(super) fn describe(&self, path: &str) -> Option<Node> {
        let Ok(dataset) = self.root.dataset(path) else {
            let attributes = self.read_attributes(path);
            let get = |names: [&str; 2]| names.into_iter().find_map(|name| attributes.get(name));
            let order = match get(["encoding-type", "h5sparse_format"])?.as_str()?.get(..3)? {
                "csr" => Order::RowMajor,
                "csc" => Order::ColumnMajor,
                _ => return None,
            };
            let shape: [u64; 2] = get(["shape", "h5sparse_shape"])?.to_u64s()?.try_into().ok()?;
            let shape = shape.map(|length| length as usize).to_vec();
            return Some(Node { path: path.to_owned(), shape, kind: NodeKind::Sparse(order) });
        };
        let datatype = dataset.datatype().ok()?;
        let kind = match (NumberType::parse(&datatype), dataset.dtype().ok()?) {
            (Some(number_type), _) => NodeKind::Dense(number_type.get_dtype()),
            (_, DType::String | DType::VariableLengthString) => NodeKind::Text,
            (_, DType::Compound(_)) => NodeKind::Other("records or complex numbers"),
            _ if matches!(datatype, Datatype::Complex(_)) => NodeKind::Other("complex numbers"),
            _ => NodeKind::Other("values that are not real numbers"),
        };
        Some(Node { path: path.to_owned(), shape: read_shape(&dataset).ok()?, kind })
    }

    /// Searches the file depth first. A member that `describe` gives no node for is searched in
    /// turn, if `is_searched` allows.
    pub(super) fn list_nodes(
        &self,
        describe: &dyn Fn(&str) -> Option<Node>,
        is_searched: &dyn Fn(&str) -> bool,
    ) -> Result<Vec<Node>, ErrorKind> {
        let (mut nodes, mut pending) = (Vec::new(), self.list_members("")?);
        pending.reverse();
        for _ in 0..MAX_VISITED_COUNT {
            let Some(path) = pending.pop() else { break };
            match describe(&path) {
                Some(node) => nodes.push(node),
                None if is_searched(&path) && path.matches('/').count() < MAX_GROUP_DEPTH => {
                    pending.extend(self.list_members(&path)?.into_iter().rev());
                }
                None => {}
            }
        }
        Ok(nodes)
    }

    pub(super) fn read_node(&self, node: &Node) -> Result<Value, ErrorKind> {
        Ok(match node.kind {
            NodeKind::Dense(_) => Value::Dense(self.read_array(&node.path)?),
            NodeKind::Sparse(order) => {
                let shape = [node.shape[0], node.shape[1]];
                Value::Sparse(self.read_sparse(&node.path, SPARSE_MEMBERS, shape, order)?)
            }
            NodeKind::Text => Value::Text(self.read_strings(&node.path)?),
            NodeKind::Other(description) => Value::Other(description.into()),
        })
    }
}
