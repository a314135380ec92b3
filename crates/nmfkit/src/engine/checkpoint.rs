//! The last components of a running fit, from which it continues after a failure.
//!
//! They stay in memory for a cluster, which may lose a worker, and go to a file if one is named.
//! The coefficients are not kept, since they follow from the components.

use std::io::{self, Write};
use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use atomic_write_file::AtomicWriteFile;
use nalgebra::DMatrix;
use nmf_core::driver::Snapshot;
use nmf_core::{Data, Real, Result};

use super::builder::{InitialFactors, Nmf};
use super::settings::Settings;
use crate::checkpoint::{CheckpointFile, encode_frame, read_frame};

const MIN_WRITE_INTERVAL: Duration = Duration::from_secs(1);
/// The interval is also this many times as long as a write, which then takes 2% of a fit's time.
const INTERVAL_PER_WRITE_TIME: u32 = 50;

pub(super) struct Checkpoint {
    file: Option<CheckpointFile>,
    is_kept_in_memory: bool,
    /// The last snapshot, and when the file is next written.
    state: Mutex<(Option<Snapshot>, Instant)>,
}

impl Checkpoint {
    /// Fails if `nmf` names a file that belongs to other data, settings or given factors.
    pub(super) fn open<T: Real>(nmf: &Nmf, data: &Data<'_, T>) -> Result<Self> {
        let file = nmf.checkpoint.as_ref().map(|path| identify_fit(path, nmf, data)).transpose()?;
        let snapshot = file.as_ref().map(read_snapshot).transpose()?;
        let state = Mutex::new((snapshot.flatten(), Instant::now() + MIN_WRITE_INTERVAL));
        Ok(Self { file, is_kept_in_memory: data.is_remote(), state })
    }

    fn lock(&self) -> MutexGuard<'_, (Option<Snapshot>, Instant)> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn get_snapshot(&self) -> Option<Snapshot> {
        self.lock().0.clone()
    }

    pub(super) fn record(&self, build_snapshot: &dyn Fn() -> Snapshot) -> Result<()> {
        let ((snapshot, next_write), now) = (&mut *self.lock(), Instant::now());
        if self.is_kept_in_memory {
            *snapshot = Some(build_snapshot());
        }
        if let Some(file) = self.file.as_ref().filter(|_| now >= *next_write) {
            write_snapshot(file, &build_snapshot()).map_err(|cause| file.to_error(cause))?;
            *next_write = now + MIN_WRITE_INTERVAL.max(INTERVAL_PER_WRITE_TIME * now.elapsed());
        }
        Ok(())
    }
}

/// The statistics stand for the data, which a checksum would have to read again. They are rounded,
/// since their last digits depend on the blocks.
fn identify_fit<T: Real>(path: &Path, nmf: &Nmf, data: &Data<'_, T>) -> Result<CheckpointFile> {
    let statistics = data.compute_statistics()?;
    let sizes = [statistics.norm, statistics.mean_abs_nonzero].map(|size| format!("{size:.4e}"));
    let counts = [statistics.positive_count, statistics.negative_count, statistics.zero_count];
    let Settings { tol, max_iter, .. } = Settings::default();
    let settings = Settings { tol, max_iter, ..nmf.settings.clone() };
    let hash_matrix =
        |matrix: &DMatrix<f64>| crc32fast::hash(bytemuck::cast_slice(matrix.as_slice()));
    let start = nmf.initial_factors.as_deref().map(|factors| match factors {
        InitialFactors::Matrices { components, coefficients } => {
            (hash_matrix(components), coefficients.as_ref().map(hash_matrix))
        }
        InitialFactors::Model(model) => (crc32fast::hash(&model.to_bytes()), None),
    });
    let inputs =
        (data.shape(), sizes, counts, settings, nmf.fixed.as_deref().map(hash_matrix), start);
    Ok(CheckpointFile::new(path, "fit", &inputs))
}

fn read_snapshot(file: &CheckpointFile) -> Result<Option<Snapshot>> {
    let snapshot = file.open()?.as_mut().map(read_frame);
    snapshot.transpose().map_err(|cause| file.to_error(cause))
}

fn write_snapshot(file: &CheckpointFile, snapshot: &Snapshot) -> io::Result<()> {
    let mut writer = AtomicWriteFile::open(&file.path)?;
    writer.write_all(&file.header)?;
    writer.write_all(&encode_frame(snapshot))?;
    writer.commit()
}
