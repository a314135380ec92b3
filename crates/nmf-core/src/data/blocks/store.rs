//! Blocks in a temporary file, laid out as the solvers read them.
//!
//! The file has no name, so the system removes it even if the process is killed. A dense block is
//! its samples in turn. A sparse one is compressed twice, by sample and by feature.

use std::fs::File;
use std::io::{self, BufWriter, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

use bytemuck::{Pod, cast_slice};
use memmap2::{Mmap, MmapOptions};

use super::BlockSource;
use crate::data::{Absent, Data, Storage};
use crate::error::{Error, Result};
use crate::kernels::{LANES, Real, Rows};
use crate::parallel::panel_range;

/// Each array starts on a cache line.
const ALIGNMENT: usize = 64;
const BUFFER_BYTES: usize = 1 << 20;

/// Where the arrays of a block are.
struct Layout {
    start: u64,
    shape: (usize, usize),
    is_single_precision: bool,
    declared_absent: Option<Absent>,
    /// The values, or the offsets, indices and values of each compressed form, from `start`.
    arrays: Vec<Range<usize>>,
}

/// A [`BlockSource`] that maps one block at a time. The system caches as many as memory holds.
pub struct BlockStore {
    directory: PathBuf,
    file: File,
    layouts: Vec<Layout>,
}

impl BlockStore {
    /// An empty store on the file system of `directory`.
    pub fn new_in(directory: &Path) -> Result<Self> {
        let file = tempfile::tempfile_in(directory).map_err(|cause| to_error(directory, &cause))?;
        Ok(Self { directory: directory.into(), file, layouts: Vec::new() })
    }

    /// The number of samples so far.
    pub fn sample_count(&self) -> usize {
        self.layouts.iter().map(|layout| layout.shape.1).sum()
    }

    /// Appends the next samples, in precision `T`.
    pub fn push<T: Real>(&mut self, block: &Data<'_, T>) -> Result<()> {
        block.require_in_memory("a block")?;
        let features = super::describe(&block.cast())?.shape.0;
        let expected = self.layouts.first().map_or(features, |layout| layout.shape.0);
        Error::check_length("features in a block", expected, features)?;
        Error::check_non_empty((features, self.sample_count() + block.samples()))?;
        let layout = self.write(block).map_err(|cause| to_error(&self.directory, &cause))?;
        self.layouts.push(layout);
        Ok(())
    }

    fn write<T: Real>(&self, block: &Data<'_, T>) -> io::Result<Layout> {
        let mut file = BufWriter::with_capacity(BUFFER_BYTES, &self.file);
        let start = file.seek(SeekFrom::End(0))?.next_multiple_of(ALIGNMENT as u64);
        file.seek(SeekFrom::Start(start))?;
        let mut writer = ArrayWriter { file, position: 0, arrays: Vec::new() };
        match block.values.storage {
            Storage::Sparse(_) => {
                [block, &block.transposed()].iter().try_for_each(|view| writer.write_lines(view))?
            }
            _ => writer.write_dense(block)?,
        }
        writer.file.flush()?;
        Ok(Layout {
            start,
            shape: block.shape(),
            is_single_precision: size_of::<T>() == size_of::<f32>(),
            declared_absent: block.declared_absent,
            arrays: writer.arrays,
        })
    }

    #[allow(unsafe_code, reason = "no safe call maps a file")]
    fn map(&self, layout: &Layout) -> Result<Mmap> {
        let length = layout.arrays.last().map_or(0, |array| array.end);
        // SAFETY: the file has no name that another process could open, and is only appended to.
        let map = unsafe { MmapOptions::new().offset(layout.start).len(length).map(&self.file) };
        map.map_err(|cause| to_error(&self.directory, &cause))
    }
}

impl BlockSource for BlockStore {
    fn list_block_sizes(&self) -> Vec<usize> {
        self.layouts.iter().map(|layout| layout.shape.1).collect()
    }

    fn read_block(&self, index: usize, visit: &mut dyn FnMut(&Data<'_, f64>)) -> Result<()> {
        let layout = &self.layouts[index];
        visit(&layout.to_data(&self.map(layout)?));
        Ok(())
    }

    fn get_temporary_directory(&self) -> PathBuf {
        self.directory.clone()
    }
}

/// One block in a file of its own, which stays mapped and so needs no descriptor.
pub(super) struct MappedBlock(Layout, Mmap);

impl MappedBlock {
    pub(super) fn create<T: Real>(directory: &Path, block: &Data<'_, T>) -> Result<Self> {
        let mut store = BlockStore::new_in(directory)?;
        store.push(block)?;
        let map = store.map(&store.layouts[0])?;
        Ok(Self(store.layouts.remove(0), map))
    }

    pub(super) fn to_data(&self) -> Data<'_, f64> {
        self.0.to_data(&self.1)
    }
}

fn to_error(directory: &Path, cause: &io::Error) -> Error {
    Error::TemporaryFile { directory: directory.into(), cause: cause.to_string() }
}

impl Layout {
    fn to_data<'a>(&self, bytes: &'a [u8]) -> Data<'a, f64> {
        let data = match self.is_single_precision {
            true => self.view_arrays::<f32>(bytes).cast(),
            false => self.view_arrays::<f64>(bytes),
        };
        self.declared_absent.into_iter().fold(data, Data::with_absent)
    }

    fn view_arrays<'a, T: Real>(&self, bytes: &'a [u8]) -> Data<'a, T> {
        let get_array = |index: usize| &bytes[self.arrays[index].clone()];
        if self.arrays.len() == 1 {
            let values: &[T] = cast_slice(get_array(0));
            return Data::from_strided(values, self.shape, (1, self.shape.0))
                .expect("the store wrote every entry");
        }
        let get_lines = |first: usize| {
            let [offsets, indices, values] = [0, 1, 2].map(|index| get_array(first + index));
            (cast_slice(offsets), cast_slice(indices), cast_slice(values))
        };
        Data::from_canonical_lines([get_lines(0), get_lines(3)])
    }
}

struct ArrayWriter<'f> {
    file: BufWriter<&'f File>,
    position: usize,
    arrays: Vec<Range<usize>>,
}

impl ArrayWriter<'_> {
    fn begin_array(&mut self) -> io::Result<()> {
        let start = self.position.next_multiple_of(ALIGNMENT);
        self.file.write_all(&[0; ALIGNMENT][..start - self.position])?;
        self.position = start;
        self.arrays.push(start..start);
        Ok(())
    }

    fn append(&mut self, values: &[impl Pod]) -> io::Result<()> {
        self.position += size_of_val(values);
        self.arrays.last_mut().expect("an array was begun").end = self.position;
        self.file.write_all(cast_slice(values))
    }

    fn write_dense<T: Real>(&mut self, block: &Data<'_, T>) -> io::Result<()> {
        self.begin_array()?;
        let (feature_count, sample_count) = block.shape();
        let (mut tile, mut buffer) = (Rows::zeros(LANES), vec![T::ZERO; LANES * feature_count]);
        for samples in (0..sample_count.div_ceil(LANES)).map(|p| panel_range(p, sample_count)) {
            let buffer = &mut buffer[..samples.len() * feature_count];
            for features in
                (0..feature_count.div_ceil(LANES)).map(|p| panel_range(p, feature_count))
            {
                block.read_transposed(features.clone(), samples.clone(), &mut tile);
                for (sample, row) in buffer.chunks_mut(feature_count).zip(tile.iter()) {
                    sample[features.clone()].copy_from_slice(&row[..features.len()]);
                }
            }
            self.append(buffer)?;
        }
        Ok(())
    }

    /// Writes sparse data compressed by sample.
    fn write_lines<T: Real>(&mut self, block: &Data<'_, T>) -> io::Result<()> {
        let Storage::Sparse(sparse) = &block.values.storage else { return Ok(()) };
        let lines = sparse.compressed_by_lane(block.values.transposed);
        self.begin_array()?;
        self.append(lines.offsets())?;
        self.begin_array()?;
        self.append(lines.indices())?;
        self.begin_array()?;
        let mut buffer = vec![T::ZERO; BUFFER_BYTES / size_of::<T>()];
        for first in (0..lines.indices().len()).step_by(buffer.len()) {
            let count = buffer.len().min(lines.indices().len() - first);
            lines.copy_values(first, block.values.scale, &mut buffer[..count]);
            block.values.apply_mask(&mut buffer[..count]);
            self.append(&buffer[..count])?;
        }
        Ok(())
    }
}
