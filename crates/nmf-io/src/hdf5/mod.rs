//! The HDF5 family: h5ad, 10x, loom, MAT v7.3, netCDF-4, and any data set by its path.
//!
//! A layout is recognized by its groups, not by the file's name.

#[cfg(feature = "h5ad")]
mod anndata;
mod deferred;
mod file;
mod labels;
mod loom;
mod mat;
mod netcdf;
mod node;
mod source;
mod tenx;

use std::path::Path;

use self::file::Hdf5File;
pub(crate) use self::mat::MatFile;
use self::node::{Node, NodeKind};
use crate::deferred::ShouldDefer;
use crate::directory::extension;
use crate::error::{ErrorKind, InFile, Result};
use crate::format::{Format, Signature};
use crate::matrix::LabelledMatrix;
use crate::options::{Entry, ReadOptions};
use crate::random_access::RandomAccessFile;

pub(crate) const FORMAT: Format = Format {
    name: "hdf5",
    signature: Signature::Binary(has_signature),
    matches_path: |path| {
        ["h5", "hdf5", "he5", "hdf", "loom", "nc", "nc4"].contains(&extension(path).as_str())
    },
    read,
    defer: Some(defer),
    list: Some(list_entries),
};

#[cfg(feature = "h5ad")]
pub(crate) const H5AD_FORMAT: Format =
    Format { name: "h5ad", matches_path: |path| extension(path) == "h5ad", ..FORMAT };

/// A convention for storing matrices and their labels.
struct Layout {
    /// The matrices, or none if the file has another layout.
    list: fn(&Hdf5File) -> Result<Vec<Node>, ErrorKind>,
    /// The index of the matrix with a name, or of the default one.
    select: fn(&[Node], Option<&str>) -> Result<usize, ErrorKind>,
    /// Reads the matrix at an index.
    read: fn(&Hdf5File, &[Node], usize) -> Result<LabelledMatrix, ErrorKind>,
    /// Whether `read` takes a dense matrix as it is stored, with no conversion.
    can_defer_dense: bool,
}

/// The last one applies to every file.
const LAYOUTS: &[Layout] = &[
    #[cfg(feature = "h5ad")]
    anndata::LAYOUT,
    loom::LAYOUT,
    tenx::LAYOUT,
    netcdf::LAYOUT,
];

/// The signature may follow a user block, as in a MAT file.
pub(crate) fn has_signature(prefix: &[u8]) -> bool {
    let has_magic = |offset| prefix.get(offset..offset + 8) == Some(b"\x89HDF\r\n\x1a\n");
    [0, 512, 1024, 2048].into_iter().any(has_magic)
}

fn detect_layout(file: &Hdf5File) -> Result<(&'static Layout, Vec<Node>), ErrorKind> {
    for layout in LAYOUTS {
        let nodes = (layout.list)(file)?;
        if !nodes.is_empty() {
            return Ok((layout, nodes));
        }
    }
    Err(ErrorKind::unsupported(
        "the HDF5 file has no data sets",
        "save the data as a numeric matrix",
    ))
}

fn list_entries(path: &Path) -> Result<Vec<Entry>> {
    let file = Hdf5File::open(RandomAccessFile::open(path)?).in_file(path)?;
    Ok(detect_layout(&file).in_file(path)?.1.iter().map(Node::to_entry).collect())
}

fn read(path: &Path, options: &ReadOptions) -> Result<LabelledMatrix> {
    let file = Hdf5File::open(RandomAccessFile::open(path)?).in_file(path)?;
    let (layout, nodes, index) = select_matrix(&file, options).in_file(path)?;
    (layout.read)(&file, &nodes, index).in_file(path)
}

fn defer(
    path: &Path,
    options: &ReadOptions,
    should_defer: ShouldDefer,
) -> Result<Option<LabelledMatrix>> {
    // `read` inflates a gzipped file, and reports a corrupt one.
    let Some(Ok(file)) = RandomAccessFile::open_streamed(path).map(Hdf5File::open) else {
        return Ok(None);
    };
    let (layout, nodes, index) = select_matrix(&file, options).in_file(path)?;
    let is_deferred = (layout.can_defer_dense || matches!(nodes[index].kind, NodeKind::Sparse(_)))
        && file.get_extent(&nodes[index]).is_some_and(|extent| should_defer(&extent));
    is_deferred.then(|| (layout.read)(&file, &nodes, index)).transpose().in_file(path)
}

/// The layout that reads the requested matrix, its nodes, and the index of that matrix.
fn select_matrix(
    file: &Hdf5File,
    options: &ReadOptions,
) -> Result<(&'static Layout, Vec<Node>, usize), ErrorKind> {
    let name = options.variable.as_deref().map(|name| name.trim_matches('/'));
    let (layout, nodes) = detect_layout(file)?;
    match ((layout.select)(&nodes, name), name.and_then(|path| file.describe(path))) {
        (Ok(index), _) => Ok((layout, nodes, index)),
        // A data set that the layout does not list, such as an embedding.
        (Err(_), Some(node)) => Ok((&netcdf::LAYOUT, vec![node], 0)),
        (Err(error), None) => Err(error),
    }
}

/// The index of the node at the first of `paths` that is listed.
fn find_node(nodes: &[Node], name: &str, paths: &[String]) -> Result<usize, ErrorKind> {
    let index = paths.iter().find_map(|path| nodes.iter().position(|node| node.path == *path));
    index.ok_or_else(|| {
        ErrorKind::unresolved_variable(Some(name), nodes.iter().map(Node::to_entry).collect())
    })
}
