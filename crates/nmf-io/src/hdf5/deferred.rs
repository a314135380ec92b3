//! Decoding a data set or a sparse matrix in pieces.

use hdf5_pure::Layout;

use super::file::{Hdf5File, TO_INDICES, get_number_type, to_read_error};
use super::node::{Node, NodeKind, SPARSE_MEMBERS};
use crate::array::{Array, Order};
use crate::bytes::Bytes;
use crate::deferred::{Deferred, Extent, Sink};
use crate::error::{ErrorKind, Result};
use crate::matrix::LabelledMatrix;
use crate::sparse::check_shape;
use crate::values::Values;

impl Hdf5File {
    /// `None` unless `node` is a matrix of numbers.
    pub(super) fn get_extent(&self, node: &Node) -> Option<Extent> {
        let shape = node.shape[..].try_into().ok()?;
        match node.kind {
            NodeKind::Dense(dtype) => Some(Extent::new(shape, dtype, None)),
            NodeKind::Sparse(_) => {
                check_shape(shape).ok()?;
                let values = self.describe(&get_values_path(node))?;
                let NodeKind::Dense(dtype) = values.kind else { return None };
                Some(Extent::new(shape, dtype, Some(*values.shape.first()?)))
            }
            _ => None,
        }
    }

    /// The matrix at `node`, which is deferred if the file was opened for streaming.
    pub(super) fn read_matrix(&self, node: &Node) -> Result<LabelledMatrix, ErrorKind> {
        let Some(extent) = self.get_extent(node).filter(|_| self.source.is_streamed()) else {
            return self.read_node(node)?.into_matrix();
        };
        let node = node.clone();
        let deferred = Deferred::new(&self.source, extent, move |source, sink| {
            let file = Self::open(source.clone())?;
            match node.kind {
                NodeKind::Sparse(order) => file.decode_sparse(&node.path, order, sink),
                _ => file.decode_tiles(&node.path, extent.shape, sink),
            }
        });
        Ok(LabelledMatrix::from_deferred(deferred))
    }

    /// About `count` of the first stored values of the matrix at `node`.
    pub(super) fn read_leading_values(
        &self,
        node: &Node,
        count: usize,
    ) -> Result<Values, ErrorKind> {
        match node.kind {
            NodeKind::Sparse(_) => self.read_rows(&get_values_path(node), 0..count, None),
            _ => self.read_rows(&node.path, 0..count.div_ceil(node.shape[1]), None),
        }
    }

    fn decode_sparse(
        &self,
        group: &str,
        order: Order,
        sink: &mut dyn Sink,
    ) -> Result<(), ErrorKind> {
        let [offsets, indices, values] = SPARSE_MEMBERS.map(|name| format!("{group}/{name}"));
        let mut end = 0_usize;
        sink.push_compressed(order, &self.read_values(&offsets)?, &mut |count| {
            let entries = end..end.saturating_add(count);
            end = entries.end;
            let indices = self.read_rows(&indices, entries.clone(), Some(TO_INDICES))?;
            Ok([indices, self.read_rows(&values, entries, None)?])
        })
    }

    /// A tile is a whole number of chunks, so that none is decoded twice.
    fn decode_tiles(
        &self,
        path: &str,
        [height, width]: [usize; 2],
        sink: &mut dyn Sink,
    ) -> Result<(), ErrorKind> {
        let dataset = self.open_dataset(path)?;
        let [chunk_height, chunk_width] = match dataset.layout()? {
            Layout::Chunked { chunk_shape, .. } => {
                [0, 1].map(|axis| chunk_shape.get(axis).map_or(1, |&length| length.max(1) as usize))
            }
            _ => [1, width],
        };
        let max_entries = sink.max_entries();
        let fit_chunks = |other: usize, chunk: usize| (max_entries / other / chunk).max(1) * chunk;
        let tile_height = fit_chunks(width, chunk_height).min(height);
        let tile_width = match tile_height.saturating_mul(width) <= max_entries {
            true => width,
            false => fit_chunks(tile_height, chunk_width),
        };
        for row in (0..height).step_by(tile_height) {
            for column in (0..width).step_by(tile_width) {
                let shape = [tile_height.min(height - row), tile_width.min(width - column)];
                let values = if shape[1] == width {
                    self.read_rows(path, row..row + shape[0], None)?
                } else {
                    let [origin, shape] = [[row, column], shape].map(|pair| pair.map(|n| n as u64));
                    let bytes = dataset.read_raw_region(&origin, &shape);
                    let bytes = bytes.map_err(|error| to_read_error(path, error))?;
                    get_number_type(&dataset, path)?.decode(Bytes::new(bytes))
                };
                sink.push_tile([row, column], Array::new(&shape, Order::RowMajor, values)?)?;
            }
        }
        Ok(())
    }
}

fn get_values_path(sparse: &Node) -> String {
    format!("{}/{}", sparse.path, SPARSE_MEMBERS[2])
}
