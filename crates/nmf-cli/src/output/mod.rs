//! The output directory. A run locks it, writes to a hidden staging directory inside it, and moves
//! the files once they are complete, so a failure leaves nothing that resembles a result.

mod lock;

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use nmf_io::output::{LOCK_FILE, Manifest, SUMMARY_FILE};
use tempfile::TempDir;

use self::lock::DirectoryLock;
use crate::error::{CliError, Result};

const STAGING_PREFIX: &str = ".nmf-unfinished-";
/// A checkpoint outlives a run that fails or is killed, so that the next run resumes from it.
pub(crate) const FIT_CHECKPOINT: &str = "fit.checkpoint";
pub(crate) const REPLICATES_CHECKPOINT: &str = "replicates.checkpoint";

/// What must be removed before the process exits. The fields drop in this order.
struct Reservation {
    staging: TempDir,
    _lock: DirectoryLock,
    /// It is removed only once the results are complete.
    checkpoint: Option<PathBuf>,
}

/// Global, so that the signal handler can release it.
static RESERVATION: Mutex<Option<Reservation>> = Mutex::new(None);

fn lock_reservation() -> MutexGuard<'static, Option<Reservation>> {
    RESERVATION.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Discards the staged files and exits. A commit that is in progress completes first.
pub(crate) fn discard_and_exit(status: u8) -> ! {
    let mut reservation = lock_reservation();
    if let Some(path) = reservation
        .take()
        .and_then(|mut taken| taken.checkpoint.take())
        .filter(|path| path.exists())
    {
        let message = "Run the same command to resume. The checkpoint is";
        // The terminal may be closed, where `eprintln!` would panic.
        writeln!(io::stderr(), "\n{message} {}", path.display()).ok();
    }
    std::process::exit(status.into())
}

pub(crate) struct Output {
    target: PathBuf,
    force: bool,
    staging: PathBuf,
    /// The canonical paths of the files that were read, which even `--force` does not replace.
    inputs: Vec<PathBuf>,
}

impl Output {
    /// Fails at once if the directory is locked, is not empty without `force`, or is not writable.
    pub(crate) fn reserve(target: &Path, force: bool) -> Result<Self> {
        let with_path = |cause| CliError::from_path(target, cause);
        if target.exists() && !target.is_dir() {
            return Err(CliError::from_path(target, "this is a file, and -o names a directory"));
        }
        let mut reservation = lock_reservation();
        let lock = DirectoryLock::acquire(target).map_err(with_path)?;
        remove_stale_staging(target).map_err(with_path)?;
        if !force && has_contents(target).map_err(with_path)? {
            let cause = "the directory is not empty; name another, or pass --force";
            return Err(CliError::from_path(target, cause));
        }
        let staging = tempfile::Builder::new()
            .prefix(STAGING_PREFIX)
            .tempdir_in(target)
            .map_err(with_path)?;
        let path = staging.path().to_owned();
        *reservation = Some(Reservation { staging, _lock: lock, checkpoint: None });
        Ok(Self { target: target.to_owned(), force, staging: path, inputs: Vec::new() })
    }

    pub(crate) fn target(&self) -> &Path {
        &self.target
    }

    pub(crate) fn is_forced(&self) -> bool {
        self.force
    }

    /// The path of this run's checkpoint, which a complete result removes.
    pub(crate) fn reserve_checkpoint(&self, name: &str) -> PathBuf {
        let path = self.target.join(name);
        lock_reservation()
            .iter_mut()
            .for_each(|reservation| reservation.checkpoint = Some(path.clone()));
        path
    }

    /// Copies `source` to `destination` in the output directory, whole or not at all.
    pub(crate) fn copy_to_target(&self, source: &Path, destination: &Path) -> io::Result<()> {
        let mut copy = tempfile::NamedTempFile::new_in(&self.staging)?;
        io::copy(&mut fs::File::open(source)?, &mut copy)?;
        copy.persist(destination).map(drop).map_err(io::Error::from)
    }

    pub(crate) fn register_protected_input(&mut self, input: &Path) {
        self.inputs.extend(input.canonicalize());
    }

    /// Calls `writer` with the staging path of the result called `name`.
    pub(crate) fn write(
        &self,
        name: &str,
        writer: impl FnOnce(&Path) -> nmf_io::Result<()>,
    ) -> Result<()> {
        writer(&self.staging.join(name)).map_err(|error| {
            CliError::from_path(
                &self.target.join(name),
                format!("{}; nothing was written", error.kind),
            )
        })
    }

    pub(crate) fn write_bytes(&self, name: &str, contents: impl AsRef<[u8]>) -> Result<()> {
        self.write(name, |path| {
            fs::write(path, contents).map_err(|cause| nmf_io::Error::new(path, cause))
        })
    }

    /// The files written so far, relative to the directory.
    pub(crate) fn list_files(&self) -> Vec<PathBuf> {
        let entries =
            walkdir::WalkDir::new(&self.staging).sort_by_file_name().into_iter().flatten();
        let files = entries.filter(|entry| entry.file_type().is_file());
        files
            .filter_map(|file| Some(file.path().strip_prefix(&self.staging).ok()?.into()))
            .collect()
    }

    /// Publishes the results of `job`, and returns the directory that holds them. An interrupted
    /// run replaces no file: it goes to a new subdirectory if it would have to.
    pub(crate) fn commit(&self, job: &str, is_interrupted: bool) -> Result<PathBuf> {
        let mut reservation = lock_reservation();
        let files = self.list_files();
        let exists = |name: &PathBuf| self.target.join(name).symlink_metadata().is_ok();
        let directory = match is_interrupted && files.iter().any(exists) {
            true => self.move_to_subdirectory("interrupted"),
            false => self.move_to_target(files, job).map(|()| self.target.clone()),
        };
        let checkpoint = reservation.as_mut().and_then(|reservation| reservation.checkpoint.take());
        // `--resume` does not look for a result in a subdirectory.
        let is_in_target = directory.as_ref().is_ok_and(|directory| *directory == self.target);
        if let Some(path) = checkpoint.filter(|_| is_in_target) {
            fs::remove_file(path).ok();
        }
        directory.map_err(|cause| {
            reservation
                .iter_mut()
                .for_each(|reservation| reservation.staging.disable_cleanup(true));
            // The next run would remove them from the staging directory.
            let recovery_directory =
                self.move_to_subdirectory("unsaved").unwrap_or(self.staging.clone());
            let message =
                format!("{cause}; the new results are in {}", recovery_directory.display());
            CliError::from_path(&self.target, message)
        })
    }

    /// Renames the staging directory to the first unused one of `name`, `name-2` and so on.
    fn move_to_subdirectory(&self, name: &str) -> io::Result<PathBuf> {
        let (mut path, mut number) = (self.target.join(name), 1);
        while path.symlink_metadata().is_ok() {
            number += 1;
            path = self.target.join(format!("{name}-{number}"));
        }
        fs::rename(&self.staging, &path).map(|()| path)
    }

    fn move_to_target(&self, mut files: Vec<PathBuf>, job: &str) -> io::Result<()> {
        if !self.force && files.iter().any(|name| self.target.join(name).exists()) {
            return Err(io::Error::other("another program wrote to the directory during the run"));
        }
        if let Some(name) =
            files.iter().find(|name| self.is_input(name) || self.target.join(name).is_dir())
        {
            return Err(io::Error::other(format!(
                "{} is an input or a directory, and was not replaced",
                name.display()
            )));
        }
        // The summary marks a complete result, so it is removed first and added last. The files of
        // an previous run of the same job would be mistaken for part of this one.
        let previous = Manifest::read(&self.target).filter(|manifest| manifest.job == job);
        let previous_files = previous.into_iter().flat_map(|manifest| manifest.files);
        for name in std::iter::once(SUMMARY_FILE.into()).chain(previous_files) {
            if !self.is_input(&name) {
                fs::remove_file(self.target.join(name)).or_else(ignore_missing)?;
            }
        }
        files.sort_by_key(|name| name == Path::new(SUMMARY_FILE));
        for name in files {
            let destination = self.target.join(&name);
            fs::create_dir_all(destination.parent().unwrap_or(&self.target))?;
            fs::rename(self.staging.join(name), destination)?;
        }
        Ok(())
    }

    fn is_input(&self, name: &Path) -> bool {
        self.target.join(name).canonicalize().is_ok_and(|real| self.inputs.contains(&real))
    }
}

impl Drop for Output {
    fn drop(&mut self) {
        *lock_reservation() = None;
    }
}

fn is_staging(entry: &fs::DirEntry) -> bool {
    entry.file_name().to_string_lossy().starts_with(STAGING_PREFIX)
        && entry.file_type().is_ok_and(|kind| kind.is_dir())
}

/// A checkpoint is written under such a name, and then renamed.
fn is_unfinished_checkpoint(entry: &fs::DirEntry) -> bool {
    entry.file_name().to_string_lossy().starts_with(&format!(".{FIT_CHECKPOINT}."))
}

/// The caller holds the lock, so whatever is unfinished belongs to a process that was killed.
fn remove_stale_staging(directory: &Path) -> io::Result<()> {
    for entry in directory.read_dir()?.flatten() {
        if is_staging(&entry) {
            fs::remove_dir_all(entry.path())?;
        } else if is_unfinished_checkpoint(&entry) {
            fs::remove_file(entry.path())?;
        }
    }
    Ok(())
}

fn has_contents(directory: &Path) -> io::Result<bool> {
    let is_content = |entry: fs::DirEntry| {
        ![LOCK_FILE, FIT_CHECKPOINT, REPLICATES_CHECKPOINT]
            .iter()
            .any(|name| entry.file_name() == *name)
    };
    Ok(directory.read_dir()?.flatten().any(is_content))
}

fn ignore_missing(error: io::Error) -> io::Result<()> {
    if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) }
}
