//! An append-only file of finished replicates, so that a run that was killed can continue.
//!
//! Each frame after the header is a rank, an index and a [`Replicate`]. A truncated frame ends it.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use nmf_core::{Data, Real, Result};
use serde::Serialize;

use super::replicate::Replicate;
use crate::checkpoint::{CheckpointFile, encode_frame, read_frame};

/// A rank, and the index of a replicate.
type Key = (usize, usize);

pub(super) struct Checkpoint {
    file: CheckpointFile,
    /// The position of each frame that an earlier run wrote.
    offsets: HashMap<Key, u64>,
    /// It is opened with the first replicate, so that a run that fails early leaves no file.
    writer: Mutex<Option<File>>,
}

impl Checkpoint {
    /// Fails if the file exists and belongs to other `data` or `settings`.
    pub(super) fn open<T: Real>(
        path: &Path,
        data: &Data<'_, T>,
        settings: &impl Serialize,
    ) -> Result<Self> {
        let checksum = crc32fast::hash(bytemuck::cast_slice(&data.map_blocks(hash_samples, ())));
        // The weighted norm stands for the weights.
        let norm = data.has_weights().then_some(data.compute_statistics()?.norm as f32);
        let inputs = (data.shape(), size_of::<T>(), checksum, norm, settings);
        let file = CheckpointFile::new(path, "replicates", &inputs);
        let offsets = file.open()?.map(|reader| index_frames(reader, path)).transpose();
        let offsets = offsets.map_err(|cause| file.to_error(cause))?.unwrap_or_default();
        Ok(Self { file, offsets, writer: Mutex::new(None) })
    }

    /// The number of replicates that earlier runs finished.
    pub(super) fn count_stored(&self, rank: usize, count: usize) -> usize {
        (0..count).filter(|&index| self.offsets.contains_key(&(rank, index))).count()
    }

    /// The stored replicate, or else the result of `fit`, which is then stored.
    pub(super) fn read_or_insert(
        &self,
        key: Key,
        fit: impl FnOnce() -> Result<Replicate>,
    ) -> Result<Replicate> {
        if let Some(&offset) = self.offsets.get(&key) {
            return self.read(offset).map_err(|cause| self.file.to_error(cause));
        }
        let replicate = fit()?;
        let frame = encode_frame(&(key, &replicate));
        self.append(&frame).map_err(|cause| self.file.to_error(cause))?;
        Ok(replicate)
    }

    fn read(&self, offset: u64) -> io::Result<Replicate> {
        let mut reader = File::open(&self.file.path)?;
        reader.seek(SeekFrom::Start(offset))?;
        Ok(read_frame::<(Key, Replicate)>(&mut reader)?.1)
    }

    fn append(&self, frame: &[u8]) -> io::Result<()> {
        let mut slot = self.writer.lock().unwrap_or_else(PoisonError::into_inner);
        let writer = match &mut *slot {
            Some(writer) => writer,
            None => slot.insert(File::options().create(true).append(true).open(&self.file.path)?),
        };
        if writer.metadata()?.len() == 0 {
            writer.write_all(&self.file.header)?;
        }
        writer.write_all(frame)
    }
}

/// The position of each intact frame of `reader`. The file at `path` is truncated after the last.
fn index_frames(mut reader: File, path: &Path) -> io::Result<HashMap<Key, u64>> {
    let (mut offsets, mut offset) = (HashMap::new(), reader.stream_position()?);
    while let Ok(key) = read_frame(&mut reader) {
        offsets.insert(key, offset);
        offset = reader.stream_position()?;
    }
    File::options().write(true).open(path)?.set_len(offset)?;
    Ok(offsets)
}

pub(super) fn hash_samples<T: Real>(data: &Data<'_, T>) -> Vec<u32> {
    let hash_sample = |_, entries: &[(u32, f64)]| {
        let nonzero = entries.iter().filter(|&&(_, value)| value != 0.0);
        let words = nonzero.flat_map(|&(feature, value)| [feature.into(), value.to_bits()]);
        crc32fast::hash(bytemuck::cast_slice(&words.collect::<Vec<u64>>()))
    };
    data.map_samples(4, hash_sample)
}
