//! Reorders a matrix by rows through a temporary file, in one write and one read of each entry.
//!
//! Each piece is written row by row. A block of rows is then one contiguous range of each piece.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

use nmf_core::backend::check_memory;

use crate::array::{Array, Order};
use crate::error::{ErrorKind, Result};
use crate::sparse::{Sparse, Triplets, compress_triplets, rebase_offsets};
use crate::values::{Dtype, Values};

/// A file without a name, which the system removes however the process ends.
struct TemporaryFile {
    file: File,
    directory: PathBuf,
}

impl TemporaryFile {
    fn create(directory: &Path) -> Result<Self, ErrorKind> {
        let file = tempfile::tempfile_in(directory).map_err(|cause| to_error(directory, cause))?;
        Ok(Self { file, directory: directory.to_owned() })
    }

    /// Returns the position of `bytes`.
    fn append(&mut self, bytes: &[u8]) -> Result<u64, ErrorKind> {
        let position = self.file.seek(SeekFrom::End(0));
        position
            .and_then(|position| self.file.write_all(bytes).map(|()| position))
            .map_err(|cause| to_error(&self.directory, cause))
    }

    /// The elements `range` of the array at `position`.
    fn read(&self, position: u64, dtype: Dtype, range: Range<usize>) -> Result<Values, ErrorKind> {
        Values::fill(dtype, range.len() as u128, |buffer| {
            let start = position + range.start as u64 * dtype.size() as u64;
            (&self.file)
                .seek(SeekFrom::Start(start))
                .and_then(|_| (&self.file).read_exact(buffer))
                .map_err(|cause| to_error(&self.directory, cause))
        })
    }
}

fn to_error(directory: &Path, cause: io::Error) -> ErrorKind {
    nmf_core::Error::TemporaryFile { directory: directory.into(), cause: cause.to_string() }.into()
}

/// The tiles of a dense matrix.
pub(crate) struct DenseSpill {
    file: TemporaryFile,
    dtype: Dtype,
    width: usize,
    /// The rows, the columns and the position of each tile.
    tiles: Vec<(Range<usize>, Range<usize>, u64)>,
}

impl DenseSpill {
    pub(crate) fn create(directory: &Path, dtype: Dtype, width: usize) -> Result<Self, ErrorKind> {
        Ok(Self { file: TemporaryFile::create(directory)?, dtype, width, tiles: Vec::new() })
    }

    pub(crate) fn push(&mut self, origin: [usize; 2], tile: Array) -> Result<(), ErrorKind> {
        let [rows, columns] = [0, 1].map(|axis| origin[axis]..origin[axis] + tile.shape()[axis]);
        let position = self.file.append(tile.into_row_major().values().bytes())?;
        self.tiles.push((rows, columns, position));
        Ok(())
    }

    pub(crate) fn read_rows(&self, rows: Range<usize>) -> Result<Array, ErrorKind> {
        let (shape, size) = ([rows.len(), self.width], self.dtype.size());
        let values = Values::fill(self.dtype, (shape[0] * shape[1]) as u128, |block| {
            for (tile_rows, columns, position) in &self.tiles {
                let (start, end) = (rows.start.max(tile_rows.start), rows.end.min(tile_rows.end));
                if start >= end {
                    continue;
                }
                let locate = |row: usize| (row - tile_rows.start) * columns.len();
                let part = self.file.read(*position, self.dtype, locate(start)..locate(end))?;
                let targets = block.chunks_exact_mut(self.width * size).skip(start - rows.start);
                for (target, source) in targets.zip(part.bytes().chunks(columns.len() * size)) {
                    target[columns.start * size..columns.end * size].copy_from_slice(source);
                }
            }
            Ok(())
        })?;
        Array::new(&shape, Order::RowMajor, values)
    }
}

/// The entries of a sparse matrix, as a sum of CSR matrices of its whole shape.
pub(crate) struct SparseSpill {
    file: TemporaryFile,
    dtype: Dtype,
    shape: [usize; 2],
    /// The positions of the offsets, the indices and the values of each term.
    terms: Vec<[u64; 3]>,
    /// The offsets of the sum.
    pub(crate) offsets: Vec<usize>,
}

impl SparseSpill {
    pub(crate) fn create(
        directory: &Path,
        dtype: Dtype,
        shape: [usize; 2],
    ) -> Result<Self, ErrorKind> {
        // The offsets of the sum and of a term, and the cursors of the sort.
        check_memory(3 * shape[0] as u128 * size_of::<usize>() as u128)?;
        let (file, offsets) = (TemporaryFile::create(directory)?, vec![0; shape[0] + 1]);
        Ok(Self { file, dtype, shape, terms: Vec::new(), offsets })
    }

    pub(crate) fn push(&mut self, chunks: Vec<Triplets<f64>>) -> Result<(), ErrorKind> {
        let term = compress_triplets(self.shape, Order::RowMajor, &chunks);
        drop(chunks);
        self.offsets.iter_mut().zip(term.offsets()).for_each(|(sum, offset)| *sum += offset);
        self.terms.push([
            self.file.append(rebase_offsets(term.offsets()).bytes())?,
            self.file.append(bytemuck::cast_slice(term.indices()))?,
            self.file.append(Values::from_f64(self.dtype, term.values()).bytes())?,
        ]);
        Ok(())
    }

    /// The entries of a row keep the order in which they were pushed.
    pub(crate) fn read_rows(&self, rows: Range<usize>) -> Result<Sparse, ErrorKind> {
        let offsets = rebase_offsets(&self.offsets[rows.start..=rows.end]);
        let gather = |member: usize, dtype: Dtype| {
            let (mut cursors, size) = (offsets.cast_slice::<u32>().to_vec(), dtype.size());
            Values::fill(dtype, cursors[rows.len()].into(), |block| {
                for term in &self.terms {
                    let bounds = self.file.read(term[0], Dtype::U32, rows.start..rows.end + 1)?;
                    let bounds = bounds.cast_slice::<u32>();
                    let entries = bounds[0] as usize..bounds[rows.len()] as usize;
                    let part = self.file.read(term[member], dtype, entries)?;
                    let mut rest = &part.bytes()[..];
                    for (cursor, &[start, end]) in cursors.iter_mut().zip(bounds.array_windows()) {
                        let line;
                        (line, rest) = rest.split_at((end - start) as usize * size);
                        block[*cursor as usize * size..][..line.len()].copy_from_slice(line);
                        *cursor += end - start;
                    }
                }
                Ok(())
            })
        };
        let (indices, values) = (gather(1, Dtype::U32)?, gather(2, self.dtype)?);
        let shape = [rows.len(), self.shape[1]];
        Sparse::from_compressed(shape, Order::RowMajor, &offsets, &indices, &values)
    }
}
