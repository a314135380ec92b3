//! MAT v7.3 files, which give the same variables as older ones. An array's axes are stored reversed.

use hdf5_pure::Object;

use super::file::{Hdf5File, read_shape};
use super::node::{Node, NodeKind};
use crate::array::{Order, count_elements};
use crate::error::{ErrorKind, Result};
use crate::matrix::LabelledMatrix;
use crate::options::Entry;
use crate::random_access::RandomAccessFile;
use crate::sparse::Sparse;
use crate::values::{Dtype, Values};
use crate::variable::{Value, Variable, select_entry, select_variable};

pub(crate) struct MatFile {
    file: Hdf5File,
    nodes: Vec<Node>,
}

impl MatFile {
    pub(crate) fn open(source: RandomAccessFile) -> Result<Self, ErrorKind> {
        let file = Hdf5File::open(source)?;
        // `#refs#` and `#subsystem#` hold the members of cells and objects.
        let nodes =
            file.list_nodes(&|path| describe(&file, path), &|path| !path.starts_with('#'))?;
        Ok(Self { file, nodes })
    }

    pub(crate) fn list_entries(&self) -> Vec<Entry> {
        let to_entry = |node: &Node| Entry { name: get_name(node), ..node.to_entry() };
        self.nodes.iter().map(to_entry).collect()
    }

    pub(crate) fn read_variables(&self) -> Result<Vec<Variable>, ErrorKind> {
        self.nodes.iter().map(|node| self.read_variable(node)).collect()
    }

    /// Reads one matrix, and of the other variables only those that can annotate it.
    pub(crate) fn read_matrix(&self, name: Option<&str>) -> Result<LabelledMatrix, ErrorKind> {
        let shapes: Vec<_> = self.nodes.iter().map(Node::get_numeric_shape).collect();
        let name = name.map(|name| name.trim_matches('/').replace('/', "."));
        let chosen = &self.nodes[select_entry(self.list_entries(), &shapes, name.as_deref(), 2)?];
        let is_annotation =
            |node: &&Node| node.kind == NodeKind::Text || count_elements(&node.shape) == 1;
        let annotations = self.nodes.iter().filter(is_annotation);
        let mut variables = vec![self.read_variable(chosen)?];
        variables.extend(annotations.filter_map(|node| self.read_variable(node).ok()));
        select_variable(&variables, Some(&variables[0].name))
    }

    fn read_variable(&self, node: &Node) -> Result<Variable, ErrorKind> {
        let Node { path, shape, kind } = node;
        let value = match *kind {
            NodeKind::Dense(_) => Value::Dense(self.file.read_array(path)?.transposed()),
            NodeKind::Sparse(order) if self.file.contains(&format!("{path}/data")) => {
                let members = ["jc", "ir", "data"];
                Value::Sparse(self.file.read_sparse(path, members, [shape[0], shape[1]], order)?)
            }
            // A matrix of zeros has only its offsets.
            NodeKind::Sparse(order) => {
                let (offsets, empty) = (
                    self.file.read_values(&format!("{path}/jc"))?,
                    Values::from_f64(Dtype::F64, &[]),
                );
                Value::Sparse(Sparse::from_compressed(
                    [shape[0], shape[1]],
                    order,
                    &offsets,
                    &empty,
                    &empty,
                )?)
            }
            NodeKind::Text => self.read_text(path)?,
            NodeKind::Other(description) => Value::Other(description.into()),
        };
        Ok(Variable { name: get_name(node), value })
    }

    /// The rows of a character matrix, or the strings of a cell array.
    fn read_text(&self, path: &str) -> Result<Value, ErrorKind> {
        let dataset = self.file.open_dataset(path)?;
        let Ok(cells) = dataset.dereference() else {
            let characters = self.file.read_array(path)?;
            let row_count = characters.shape().last().copied().unwrap_or(1);
            let units = characters.values().to_vec::<u16>();
            let decode_row = |row: usize| {
                let units: Vec<_> = units[row..].iter().step_by(row_count).copied().collect();
                String::from_utf16_lossy(&units).trim_end().to_owned()
            };
            return Ok(Value::Text((0..row_count.min(units.len())).map(decode_row).collect()));
        };
        let read_cell = |cell: Object| {
            let Object::Dataset(cell) = cell else { return None };
            let attributes = cell.attrs().ok()?;
            if attributes.contains_key("MATLAB_empty") {
                return Some(String::new());
            }
            let is_string = attributes.get("MATLAB_class")?.as_str()? == "char"
                && count_elements(&read_shape(&cell).ok()?) <= self.file.source.size() as u128;
            Some(String::from_utf16_lossy(&is_string.then(|| cell.read_u16())?.ok()?))
        };
        let strings: Option<_> = cells.into_iter().map(read_cell).collect();
        Ok(strings.map_or(Value::Other("a cell array".into()), Value::Text))
    }
}

/// A field of a structure is `structure.field`.
fn get_name(node: &Node) -> String {
    node.path.replace('/', ".")
}

/// A variable in MATLAB's shape, or `None` for a structure.
fn describe(file: &Hdf5File, path: &str) -> Option<Node> {
    let attributes = file.read_attributes(path);
    if let Some(row_count) = attributes.get("MATLAB_sparse").and_then(|count| count.as_u64()) {
        let offset_count = count_elements(&file.describe(&format!("{path}/jc"))?.shape) as usize;
        let kind = match file.describe(&format!("{path}/data")).map(|data| data.kind) {
            Some(NodeKind::Other(_)) => NodeKind::Other("complex numbers"),
            _ => NodeKind::Sparse(Order::ColumnMajor),
        };
        let shape = vec![row_count as usize, offset_count.saturating_sub(1)];
        return Some(Node { path: path.to_owned(), shape, kind });
    }
    let mut node = file.describe(path)?;
    node.shape.reverse();
    node.kind = match attributes.get("MATLAB_class").and_then(|class| class.as_str()) {
        _ if attributes.contains_key("MATLAB_empty") => {
            node.shape = vec![0];
            NodeKind::Other("values")
        }
        _ if attributes.contains_key("MATLAB_object_decode") => {
            NodeKind::Other("MATLAB object, such as a table or string")
        }
        Some("char" | "cell") => NodeKind::Text,
        _ => node.kind,
    };
    Some(node)
}
