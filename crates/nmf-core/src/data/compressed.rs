//! Compressed sparse storage (CSR or CSC) with 32-bit indices, and the counting sort that builds it.

use std::ops::Range;

use crate::error::{Error, Result};
use crate::kernels::Element;
use crate::parallel::monitor::run_unmonitored;
use crate::parallel::{Pass, count_threads};

/// Every thread scans all the unsorted entries, so more threads would not shorten the sort.
const MAX_SORT_THREADS: usize = 8;

/// A sequence of sparse lines: the rows of a CSR matrix, or the columns of a CSC matrix.
///
/// `V` holds the values and `I` the indices, so each can be owned, borrowed or mapped. Within a
/// line, indices may be unsorted or repeated.
#[derive(Clone, Debug)]
pub struct CompressedMatrix<V, I = Vec<u32>> {
    pub(super) offsets: Vec<usize>,
    pub(super) indices: I,
    pub(super) values: V,
    pub(super) minor_dim: usize,
}

impl<V, I: AsRef<[u32]>> CompressedMatrix<V, I> {
    /// Validates compressed arrays. `values` must have an element for each of `indices`.
    pub fn new(minor_dim: usize, offsets: Vec<usize>, indices: I, values: V) -> Result<Self> {
        let entry_count = indices.as_ref().len();
        if offsets.first() != Some(&0)
            || offsets.last() != Some(&entry_count)
            || !offsets.is_sorted()
        {
            let cause = format!("expected non-decreasing offsets from 0 to {entry_count}");
            return Err(Error::MalformedSparse(cause));
        }
        if indices.as_ref().iter().copied().max().is_some_and(|max| max as usize >= minor_dim) {
            return Err(Error::MalformedSparse(format!("an index is outside 0..{minor_dim}")));
        }
        Ok(Self { offsets, indices, values, minor_dim })
    }

    /// The number of lines.
    pub fn major_dim(&self) -> usize {
        self.offsets.len() - 1
    }

    /// The length of a line.
    pub fn minor_dim(&self) -> usize {
        self.minor_dim
    }

    /// The first entry of each line, and then the number of entries.
    pub fn offsets(&self) -> &[usize] {
        &self.offsets
    }

    /// Each entry's index within its line.
    pub fn indices(&self) -> &[u32] {
        self.indices.as_ref()
    }

    /// Each entry's value.
    pub fn values(&self) -> &V {
        &self.values
    }

    /// The entries of one line.
    pub fn line(&self, line: usize) -> Range<usize> {
        self.offsets[line]..self.offsets[line + 1]
    }

    /// The entries of each line.
    pub fn lines(&self) -> impl Iterator<Item = Range<usize>> + Clone + use<'_, V, I> {
        self.offsets.array_windows().map(|&[start, end]| start..end)
    }

    /// Moves the indices and the values into other containers. Their contents must not change.
    pub fn map_storage<U, J>(
        self,
        map_indices: impl FnOnce(I) -> J,
        map_values: impl FnOnce(V) -> U,
    ) -> CompressedMatrix<U, J> {
        let Self { offsets, indices, values, minor_dim } = self;
        let (indices, values) = (map_indices(indices), map_values(values));
        CompressedMatrix { offsets, indices, values, minor_dim }
    }

    /// The transpose of this pattern with `values`. Its lines are sorted. More than one thread
    /// needs sorted lines here too.
    pub(super) fn transpose<E: Element>(
        &self,
        values: &[E],
        thread_count: usize,
    ) -> CompressedMatrix<Vec<E>>
    where
        Self: Sync,
    {
        let mut counts = vec![0; self.minor_dim];
        self.indices().iter().for_each(|&index| counts[index as usize] += 1);
        sort_entries(&counts, self.major_dim(), thread_count, &|mut out| {
            let Range { start, end } = out.lines;
            for (entries, line) in self.lines().zip(0..) {
                let (indices, values) = (&self.indices()[entries.clone()], &values[entries]);
                let first = indices.partition_point(|&index| (index as usize) < start);
                let entries = indices[first..].iter().zip(&values[first..]);
                for (&index, &value) in entries.take_while(|&(&index, _)| (index as usize) < end) {
                    out.push(index, line, value);
                }
            }
        })
    }
}

impl<E: Element> CompressedMatrix<Vec<E>> {
    /// Collects lines of (index, value) pairs, with space reserved for `entry_capacity` pairs.
    /// Every index must be below `minor_dim`.
    pub fn from_lines(
        minor_dim: usize,
        entry_capacity: usize,
        lines: impl IntoIterator<Item: IntoIterator<Item = (u32, E)>>,
    ) -> Self {
        let mut entries = (Vec::with_capacity(entry_capacity), Vec::with_capacity(entry_capacity));
        let mut offsets = vec![0];
        for line in lines {
            entries.extend(line);
            offsets.push(entries.0.len());
        }
        Self { offsets, indices: entries.0, values: entries.1, minor_dim }
    }

    /// Compresses batches of (lines, indices, values) in parallel. Every entry must lie within
    /// `shape` = [major_dim, minor_dim]. The entries of a line keep their order.
    pub fn from_coordinates(shape: [usize; 2], batches: &[(&[u32], &[u32], &[E])]) -> Self {
        let mut counts = vec![0; shape[0]];
        for run in batches.iter().flat_map(|(lines, ..)| lines.chunk_by(u32::eq)) {
            counts[run[0] as usize] += run.len();
        }
        let thread_count = count_threads().min(MAX_SORT_THREADS);
        sort_entries(&counts, shape[1], thread_count, &|mut out| {
            let (Range { start, end }, mut own_entries) = (out.lines.clone(), Vec::new());
            for (lines, indices, values) in batches {
                // A branchless filter: on unsorted entries a branch is mispredicted half the time.
                own_entries.resize(lines.len(), 0);
                let mut own_count = 0;
                for (entry, &line) in lines.iter().enumerate() {
                    own_entries[own_count] = entry as u32;
                    own_count += usize::from((line as usize).wrapping_sub(start) < end - start);
                }
                for entry in own_entries[..own_count].iter().map(|&entry| entry as usize) {
                    out.push(lines[entry], indices[entry], values[entry]);
                }
            }
        })
    }
}

/// The part of a matrix that one thread of a sort fills.
struct LineWriter<'w, E> {
    lines: Range<usize>,
    /// The next entry of each line.
    cursors: Vec<usize>,
    indices: &'w mut [u32],
    values: &'w mut [E],
}

impl<E> LineWriter<'_, E> {
    #[inline(always)]
    fn push(&mut self, line: u32, index: u32, value: E) {
        let cursor = &mut self.cursors[line as usize - self.lines.start];
        let entry = std::mem::replace(cursor, *cursor + 1);
        (self.indices[entry], self.values[entry]) = (index, value);
    }
}

/// A stable counting sort, given the `counts` of the lines. Each call of `scatter` pushes the
/// entries of the writer's lines.
fn sort_entries<E: Element>(
    counts: &[usize],
    minor_dim: usize,
    thread_count: usize,
    scatter: &(dyn Fn(LineWriter<'_, E>) + Sync),
) -> CompressedMatrix<Vec<E>> {
    let mut offsets = vec![0; counts.len() + 1];
    for (line, count) in counts.iter().enumerate() {
        offsets[line + 1] = offsets[line] + count;
    }
    let entry_count = offsets[counts.len()];
    let (mut indices, mut values) = (vec![0; entry_count], vec![E::zeroed(); entry_count]);
    let (mut unassigned, mut start) = ((&mut indices[..], &mut values[..]), 0);
    let create_writer = |thread: usize| {
        let limit = entry_count * thread / thread_count;
        let end = offsets.partition_point(|&offset| offset <= limit) - 1;
        let lines = std::mem::replace(&mut start, end)..end;
        let length = offsets[end] - offsets[lines.start];
        LineWriter {
            cursors: offsets[lines.clone()].iter().map(|o| o - offsets[lines.start]).collect(),
            indices: unassigned.0.split_off_mut(..length).unwrap_or_default(),
            values: unassigned.1.split_off_mut(..length).unwrap_or_default(),
            lines,
        }
    };
    let writers: Vec<_> = (1..=thread_count).map(create_writer).collect();
    let pass = Pass::from_groups(thread_count);
    run_unmonitored(|| pass.map_with(writers, |_, writer| scatter(writer)));
    CompressedMatrix { offsets, indices, values, minor_dim }
}
