//! Reading a deferred matrix as consecutive blocks of samples, in bounded memory.

use std::ops::Range;
use std::path::Path;

use super::select::invert_selection;
use super::{LabelledMatrix, Storage};
use crate::array::{Array, Order};
use crate::deferred::{Deferred, PIECES_PER_BLOCK, ReadNext, Sink};
use crate::error::{ErrorKind, Result};
use crate::sparse::{Sparse, Triplets, check_offset_count, rebase_offsets};
use crate::spill::{DenseSpill, SparseSpill};
use crate::values::Values;

/// Sorting, or selecting features, takes this many times the memory of a plain block.
const SORTING_MEMORY_RATIO: usize = 2;

type Consume<'a> = &'a mut dyn FnMut(LabelledMatrix) -> Result<(), ErrorKind>;

impl LabelledMatrix {
    /// Whether the numbers are still in the file. See [`read_or_defer`](crate::read_or_defer).
    pub fn is_deferred(&self) -> bool {
        matches!(self.storage, Storage::Deferred(_))
    }

    /// Passes consecutive samples to `consume`, without labels, in blocks of up to `max_entries`
    /// stored entries or else of one sample. A matrix that is not deferred is one block.
    ///
    /// The file is decoded once. Unless it is stored sample by sample, it is reordered through a
    /// temporary file in `directory`. It is an error if the file changes before the last block.
    pub fn read_blocks(
        &self,
        max_entries: usize,
        directory: &Path,
        mut consume: impl FnMut(LabelledMatrix) -> Result<(), ErrorKind>,
    ) -> Result<(), ErrorKind> {
        let Storage::Deferred(deferred) = &self.storage else {
            return consume(Self::new(self.storage.clone()));
        };
        let ratio = if deferred.has_selection() { SORTING_MEMORY_RATIO } else { 1 };
        let mut builder = BlockBuilder {
            deferred,
            shape: [self.shape()[0], deferred.orient(deferred.extent.shape)[1]],
            max_entries: (max_entries / ratio).max(1),
            directory,
            consume: &mut consume,
            row_targets: deferred.selections[0]
                .as_ref()
                .map(|rows| invert_selection(rows, deferred.orient(deferred.extent.shape)[0])),
            has_emitted: false,
            pending: Vec::new(),
            pending_count: 0,
            dense: None,
            sparse: None,
        };
        let decoded = (deferred.decode)(&deferred.file, &mut builder);
        // A change is the cause of whatever error the decoder met.
        deferred.file.check_unchanged().and(decoded)?;
        builder.finish()
    }
}

struct BlockBuilder<'a> {
    deferred: &'a Deferred,
    /// After the selection of rows, and before that of columns.
    shape: [usize; 2],
    max_entries: usize,
    directory: &'a Path,
    consume: Consume<'a>,
    has_emitted: bool,
    row_targets: Option<Vec<Option<u32>>>,
    /// Entries that are not yet in `sparse`.
    pending: Vec<Triplets<f64>>,
    pending_count: usize,
    dense: Option<DenseSpill>,
    sparse: Option<SparseSpill>,
}

impl BlockBuilder<'_> {
    fn emit(&mut self, storage: Storage) -> Result<(), ErrorKind> {
        self.has_emitted = true;
        let mut block = LabelledMatrix::new(storage);
        if let Some(sources) = &self.deferred.selections[1] {
            block = block.select_features(sources)?;
        }
        (self.consume)(block)
    }

    fn flush_pending(&mut self) -> Result<(), ErrorKind> {
        let spill = match &mut self.sparse {
            Some(spill) => spill,
            empty => empty.insert(SparseSpill::create(
                self.directory,
                self.deferred.extent.dtype,
                self.shape,
            )?),
        };
        self.pending_count = 0;
        spill.push(std::mem::take(&mut self.pending))
    }

    /// Emits whatever could not be emitted as it was decoded.
    fn finish(mut self) -> Result<(), ErrorKind> {
        // A file of coordinates may have no entries at all.
        if self.deferred.extent.entry_count.is_some() && !self.has_emitted {
            self.flush_pending()?;
        }
        if let Some(spill) = self.sparse.take() {
            for rows in split_lines(&spill.offsets, self.max_entries) {
                self.emit(Storage::Sparse(spill.read_rows(rows)?))?;
            }
        }
        if let Some(spill) = self.dense.take() {
            let ([height, _], step) = (self.shape, (self.max_entries / self.shape[1]).max(1));
            for first in (0..height).step_by(step) {
                self.emit(Storage::Dense(spill.read_rows(first..height.min(first + step))?))?;
            }
        }
        Ok(())
    }
}

impl Sink for BlockBuilder<'_> {
    fn max_entries(&self) -> usize {
        self.max_entries
    }

    fn push_tile(&mut self, origin: [usize; 2], tile: Array) -> Result<(), ErrorKind> {
        if self.row_targets.is_some() {
            let cause = "the samples of a dense matrix cannot be selected as it is read in blocks";
            return Err(ErrorKind::unsupported(cause, "read it whole"));
        }
        self.deferred.file.check_unchanged()?;
        let tile = if self.deferred.is_transposed { tile.transposed() } else { tile };
        let (dtype, width) = (tile.values().dtype(), self.shape[1]);
        if tile.shape()[1] == width {
            return self.emit(Storage::Dense(tile));
        }
        let spill = match &mut self.dense {
            Some(spill) => spill,
            empty => empty.insert(DenseSpill::create(self.directory, dtype, width)?),
        };
        spill.push(self.deferred.orient(origin), tile)
    }

    fn push_compressed(
        &mut self,
        order: Order,
        offsets: &Values,
        read_next: ReadNext<'_, [Values; 2]>,
    ) -> Result<(), ErrorKind> {
        let [line_count, line_length] = order.orient(self.deferred.extent.shape);
        check_offset_count(offsets.len(), line_count)?;
        let offsets: Vec<_> = offsets.to_vec::<i64>().into_iter().map(|n| n as usize).collect();
        if offsets[0] != 0 || !offsets.is_sorted() {
            let cause = "expected non-decreasing offsets from 0";
            return Err(ErrorKind::malformed("sparse offsets", cause));
        }
        let has_samples_in_order =
            (order == Order::RowMajor) != self.deferred.is_transposed && self.row_targets.is_none();
        let piece_count = if has_samples_in_order { 1 } else { PIECES_PER_BLOCK };
        for lines in split_lines(&offsets, self.max_entries / piece_count) {
            let [indices, values] = read_next(offsets[lines.end] - offsets[lines.start])?;
            let bounds = rebase_offsets(&offsets[lines.start..=lines.end]);
            let shape = [lines.len(), line_length];
            let piece =
                Sparse::from_compressed(shape, Order::RowMajor, &bounds, &indices, &values)?;
            drop((indices, values));
            self.deferred.file.check_unchanged()?;
            if has_samples_in_order {
                self.emit(Storage::Sparse(piece))?;
                continue;
            }
            let mut majors = Vec::with_capacity(piece.indices().len());
            for (line, entries) in lines.zip(piece.compressed.lines()) {
                majors.resize(entries.end, line as u32);
            }
            let [rows, columns] = order.orient([majors, piece.indices().to_vec()]);
            self.push_triplets(Triplets { rows, columns, values: piece.values().to_vec() })?;
        }
        Ok(())
    }

    fn push_triplets(&mut self, triplets: Triplets<f64>) -> Result<(), ErrorKind> {
        let [rows, columns] = self.deferred.orient([triplets.rows, triplets.columns]);
        let mut triplets = Triplets { rows, columns, values: triplets.values };
        if let Some(targets) = &self.row_targets {
            let mut selected = Triplets::default();
            for (row, column, value) in triplets.entries() {
                targets[row as usize].inspect(|&target| selected.push(target, column, value));
            }
            triplets = selected;
        }
        let count = triplets.values.len();
        if self.pending_count > 0
            && (self.pending_count + count) * SORTING_MEMORY_RATIO > self.max_entries
        {
            self.flush_pending()?;
        }
        self.pending.push(triplets);
        self.pending_count += count;
        Ok(())
    }
}

/// Consecutive ranges of lines, each with up to `max_entries` entries and lines, or of one line.
fn split_lines(offsets: &[usize], max_entries: usize) -> impl Iterator<Item = Range<usize>> {
    let mut start = 0;
    std::iter::from_fn(move || {
        let ends = offsets.get(start + 1..).filter(|ends| !ends.is_empty())?;
        let count = ends.partition_point(|&end| end - offsets[start] <= max_entries);
        let lines = start..start + count.min(max_entries).max(1);
        start = lines.end;
        Some(lines)
    })
}
