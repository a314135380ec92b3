//! A matrix whose numbers are still in its file, and the pieces in which a format decodes them.

use std::fmt;
use std::sync::Arc;

use crate::array::{Array, Order, count_elements};
use crate::error::{ErrorKind, Result};
use crate::random_access::RandomAccessFile;
use crate::sparse::{Triplets, get_max_line_count};
use crate::values::{Dtype, Values};

/// Entries that must be sorted are decoded in this many pieces, which add little to the sort's memory.
pub(crate) const PIECES_PER_BLOCK: usize = 8;

/// The size of a matrix, as the header of its file declares it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Extent {
    /// The numbers of rows and columns, as stored.
    pub shape: [usize; 2],
    /// The type of the decoded numbers.
    pub dtype: Dtype,
    /// The number of stored entries, if the matrix is sparse.
    pub entry_count: Option<usize>,
    /// The estimated bytes that decoding the whole matrix takes besides its result.
    pub scratch_bytes: u128,
}

impl Extent {
    pub(crate) fn new(shape: [usize; 2], dtype: Dtype, entry_count: Option<usize>) -> Self {
        Self { shape, dtype, entry_count, scratch_bytes: 0 }
    }

    /// Adds `size` bytes of scratch memory for each stored entry.
    pub(crate) fn with_entry_scratch(self, size: usize) -> Self {
        let added = self.count_entries().saturating_mul(size as u128);
        Self { scratch_bytes: self.scratch_bytes.saturating_add(added), ..self }
    }

    /// Whether the matrix is neither empty nor far longer on both axes than its entries can fill.
    pub(crate) fn is_plausible(&self) -> bool {
        let max_length = self.entry_count.map_or(usize::MAX, get_max_line_count);
        (1..=max_length).contains(&self.shape[0].min(self.shape[1]))
    }

    fn count_entries(&self) -> u128 {
        self.entry_count.map_or(count_elements(&self.shape), |count| count as u128)
    }

    /// The bytes of the matrix in memory, with values of type `dtype`.
    pub fn estimate_memory(&self, dtype: Dtype) -> u128 {
        let index_size = if self.entry_count.is_some() { size_of::<u32>() } else { 0 };
        self.count_entries().saturating_mul((dtype.size() + index_size) as u128)
    }
}

/// Whether a matrix of this extent stays in its file, to be read in blocks.
pub(crate) type ShouldDefer<'a> = &'a dyn Fn(&Extent) -> bool;

/// Reads the next numbers of a flat array, given their count.
pub(crate) type ReadNext<'a, T = Values> = &'a mut dyn FnMut(usize) -> Result<T, ErrorKind>;

/// Receives a matrix in the order and the orientation of its file, through one of these methods.
pub(crate) trait Sink {
    /// The number of entries that a piece should not exceed.
    fn max_entries(&self) -> usize;

    /// A dense rectangle whose first entry is at `origin`. Tiles form a grid, and come in order.
    fn push_tile(&mut self, origin: [usize; 2], tile: Array) -> Result<(), ErrorKind>;

    /// A whole CSR or CSC matrix. `read_next` gives its indices and its values.
    fn push_compressed(
        &mut self,
        order: Order,
        offsets: &Values,
        read_next: ReadNext<'_, [Values; 2]>,
    ) -> Result<(), ErrorKind>;

    /// Entries in any order, which must lie within the matrix.
    fn push_triplets(&mut self, triplets: Triplets<f64>) -> Result<(), ErrorKind>;

    /// A whole dense matrix, from a flat array in `order`.
    fn push_flat(
        &mut self,
        shape: [usize; 2],
        order: Order,
        read_next: ReadNext<'_>,
    ) -> Result<(), ErrorKind> {
        let [line_count, line_length] = order.orient(shape);
        let step = (self.max_entries() / line_length).max(1);
        (0..line_count).step_by(step).try_for_each(|first| {
            let count = step.min(line_count - first);
            let values = read_next(count * line_length)?;
            let tile = Array::new(&order.orient([count, line_length]), order, values)?;
            self.push_tile(order.orient([first, 0]), tile)
        })
    }
}

type Decode = dyn Fn(&RandomAccessFile, &mut dyn Sink) -> Result<(), ErrorKind> + Send + Sync;

/// An open file, its decoder, and the changes to apply to what that decodes.
#[derive(Clone)]
pub(crate) struct Deferred {
    pub(crate) file: RandomAccessFile,
    pub(crate) extent: Extent,
    pub(crate) decode: Arc<Decode>,
    pub(crate) is_transposed: bool,
    /// For the rows and the columns after any transposition, the source of each selected index.
    pub(crate) selections: [Option<Vec<Option<usize>>>; 2],
}

impl Deferred {
    pub(crate) fn new(
        file: &RandomAccessFile,
        extent: Extent,
        decode: impl Fn(&RandomAccessFile, &mut dyn Sink) -> Result<(), ErrorKind>
        + Send
        + Sync
        + 'static,
    ) -> Self {
        let (file, decode) = (file.clone(), Arc::new(decode));
        Self { file, extent, decode, is_transposed: false, selections: [None, None] }
    }

    /// Converts a row and a column of the file to those after any transposition.
    pub(crate) fn orient<T>(&self, pair: [T; 2]) -> [T; 2] {
        if self.is_transposed { Order::ColumnMajor.orient(pair) } else { pair }
    }

    pub(crate) fn shape(&self) -> [usize; 2] {
        let stored = self.orient(self.extent.shape);
        [0, 1].map(|axis| self.selections[axis].as_ref().map_or(stored[axis], Vec::len))
    }

    pub(crate) fn has_selection(&self) -> bool {
        self.selections.iter().any(Option::is_some)
    }

    /// A selection from a sparse matrix is `float64`, as it is in memory.
    pub(crate) fn dtype(&self) -> Dtype {
        match self.extent.entry_count.is_some() && self.has_selection() {
            true => Dtype::F64,
            false => self.extent.dtype,
        }
    }

    pub(crate) fn transposed(mut self) -> Self {
        self.selections.reverse();
        Self { is_transposed: !self.is_transposed, ..self }
    }

    pub(crate) fn select_columns(mut self, sources: &[Option<usize>]) -> Self {
        let previous = self.selections[1].take();
        let resolve = |index: usize| previous.as_ref().map_or(Some(index), |first| first[index]);
        self.selections[1] = Some(sources.iter().map(|source| source.and_then(resolve)).collect());
        self
    }
}

impl fmt::Debug for Deferred {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Deferred").field("extent", &self.extent).finish_non_exhaustive()
    }
}
