//! Sparse matrices in the element type of their file, on nmf-core's compressed storage.

use nalgebra::DMatrix;
use nmf_core::data::{CompressedMatrix, Element};

use crate::array::Order;
use crate::error::{ErrorKind, Result};
use crate::values::{Indices, Values};

/// A compressed axis needs an offset even for an empty line. Up to this length that is negligible.
const MAX_UNCHECKED_AXIS_LENGTH: usize = 1 << 20;
/// The limit on lines per stored entry for a longer axis, which bounds the allocation.
const MAX_LINES_PER_ENTRY: usize = 64;

/// A CSR or CSC matrix. As in SciPy, indices may be unsorted, and duplicate entries are summed.
#[derive(Clone, Debug)]
pub struct Sparse {
    pub(crate) order: Order,
    pub(crate) compressed: CompressedMatrix<Values, Indices>,
}

/// Entries in any order, as parallel arrays. A parser fills one for each chunk of a file.
#[derive(Default)]
pub(crate) struct Triplets<E> {
    pub(crate) rows: Vec<u32>,
    pub(crate) columns: Vec<u32>,
    pub(crate) values: Vec<E>,
}

impl<E> Triplets<E> {
    pub(crate) fn with_capacity(count: usize) -> Self {
        let (rows, columns) = (Vec::with_capacity(count), Vec::with_capacity(count));
        Self { rows, columns, values: Vec::with_capacity(count) }
    }

    #[inline]
    pub(crate) fn push(&mut self, row: u32, column: u32, value: E) {
        self.rows.push(row);
        self.columns.push(column);
        self.values.push(value);
    }

    /// Each entry, as (row, column, value).
    pub(crate) fn entries(&self) -> impl Iterator<Item = (u32, u32, E)>
    where
        E: Copy,
    {
        let positions = self.rows.iter().zip(&self.columns);
        positions.zip(&self.values).map(|((&row, &column), &value)| (row, column, value))
    }
}

impl Sparse {
    /// Validates the compressed arrays of a file. `indices` and `values` may have unused capacity.
    pub(crate) fn from_compressed(
        shape: [usize; 2],
        order: Order,
        offsets: &Values,
        indices: &Values,
        values: &Values,
    ) -> Result<Self, ErrorKind> {
        check_shape(shape)?;
        let [major_dim, minor_dim] = order.orient(shape);
        let offsets = offsets.to_indices().check_bound(u32::MAX as usize, "sparse offsets")?;
        let offsets: Vec<_> = offsets.as_ref().iter().map(|&offset| offset as usize).collect();
        check_offset_count(offsets.len(), major_dim)?;
        let indices = indices.prefix(offsets[major_dim], "indices")?.to_indices();
        let values = values.prefix(offsets[major_dim], "stored values")?;
        let compressed = CompressedMatrix::new(minor_dim, offsets, indices, values)
            .map_err(|cause| ErrorKind::malformed("sparse arrays", cause))?;
        Ok(Self { order, compressed })
    }

    /// Compresses entries that lie within `shape`.
    pub(crate) fn from_triplets<E: Element>(
        shape: [usize; 2],
        chunks: &[Triplets<E>],
    ) -> Result<Self, ErrorKind> {
        let order = select_order(shape, chunks)?;
        let compressed = compress_triplets(shape, order, chunks)
            .map_storage(|indices| Values::from(indices).to_indices(), Values::from);
        Ok(Self { order, compressed })
    }

    /// The numbers of rows and columns.
    pub fn shape(&self) -> [usize; 2] {
        self.order.orient([self.compressed.major_dim(), self.compressed.minor_dim()])
    }

    /// The indices are counted with the values, since both are mapped or neither is in most files.
    pub(crate) fn get_heap_size(&self) -> usize {
        match self.values().bytes().get_heap_size() {
            0 => 0,
            size => size + size_of_val(self.indices()),
        }
    }

    /// The stored values.
    pub fn values(&self) -> &Values {
        self.compressed.values()
    }

    /// The stored values, without their positions.
    pub fn into_values(self) -> Values {
        self.values().clone()
    }

    /// Which axis is compressed.
    pub fn order(&self) -> Order {
        self.order
    }

    /// The start of each compressed row or column in [`values`](Self::values), then their end.
    pub fn offsets(&self) -> &[usize] {
        self.compressed.offsets()
    }

    /// The position of each value along the other axis.
    pub fn indices(&self) -> &[u32] {
        self.compressed.indices()
    }

    /// The transpose. Nothing is copied.
    pub fn transposed(self) -> Self {
        Self { order: self.order.reversed(), ..self }
    }

    /// The stored entries, as (row, column, value).
    pub fn entries(&self) -> impl Iterator<Item = (usize, usize, f64)> {
        let indices = self.compressed.indices();
        self.compressed.lines().enumerate().flat_map(move |(line, entries)| {
            entries.map(move |entry| {
                let [row, column] = self.order.orient([line, indices[entry] as usize]);
                (row, column, self.values().get(entry))
            })
        })
    }

    /// A dense copy, with the file's rows and columns.
    pub fn to_matrix<E: Element>(&self) -> DMatrix<E> {
        let [row_count, column_count] = self.shape();
        let mut dense = DMatrix::from_element(row_count, column_count, E::zeroed());
        for (row, column, value) in self.entries() {
            let entry = &mut dense[(row, column)];
            *entry = E::from_f64_lossy(entry.to_f64() + value);
        }
        dense
    }
}

pub(crate) fn compress_triplets<E: Element>(
    shape: [usize; 2],
    order: Order,
    chunks: &[Triplets<E>],
) -> CompressedMatrix<Vec<E>> {
    let batches: Vec<_> = chunks
        .iter()
        .map(|chunk| {
            let [lines, indices] = order.orient([&chunk.rows[..], &chunk.columns[..]]);
            (lines, indices, &chunk.values[..])
        })
        .collect();
    CompressedMatrix::from_coordinates(order.orient(shape), &batches)
}

/// The offsets of some consecutive lines, counted from the first of them.
pub(crate) fn rebase_offsets(offsets: &[usize]) -> Values {
    let rebase = |offset: &usize| u32::try_from(offset - offsets[0]).unwrap_or(u32::MAX);
    offsets.iter().map(rebase).collect::<Vec<_>>().into()
}

pub(crate) fn check_offset_count(count: usize, line_count: usize) -> Result<(), ErrorKind> {
    if count == line_count + 1 {
        return Ok(());
    }
    let cause = format!("expected {} values but found {count}", line_count + 1);
    Err(ErrorKind::malformed("sparse offsets", cause))
}

pub(crate) fn get_max_line_count(entry_count: usize) -> usize {
    MAX_UNCHECKED_AXIS_LENGTH.max(entry_count.saturating_mul(MAX_LINES_PER_ENTRY))
}

/// Prefers the axis by which the entries are already sorted, unless its offsets are too large.
fn select_order<E>(shape: [usize; 2], chunks: &[Triplets<E>]) -> Result<Order, ErrorKind> {
    let entry_count: usize = chunks.iter().map(|chunk| chunk.values.len()).sum();
    check_shape(shape).and(check_shape([entry_count, 1]))?;
    let is_sorted_by_column = chunks.iter().all(|chunk| chunk.columns.is_sorted());
    let preferred = if is_sorted_by_column { Order::ColumnMajor } else { Order::RowMajor };
    let is_within_limit = |order: &Order| order.orient(shape)[0] <= get_max_line_count(entry_count);
    [preferred, preferred.reversed()].into_iter().find(is_within_limit).ok_or_else(|| {
        ErrorKind::unsupported(
            format!(
                "the header declares {} × {} for only {entry_count} entries",
                shape[0], shape[1]
            ),
            "correct it, or remove the empty rows and columns",
        )
    })
}

pub(crate) fn check_shape(shape: [usize; 2]) -> Result<(), ErrorKind> {
    match shape.into_iter().find(|&length| length >= u32::MAX as usize) {
        None => Ok(()),
        Some(length) => Err(ErrorKind::unsupported(
            format!("the sparse matrix declares {length} rows, columns or entries"),
            format!("the limit is {}", u32::MAX - 1),
        )),
    }
}
