//! Exclusive use of an output directory. The operating system releases the lock of a process that
//! is killed, so a lock file that is left behind blocks nothing.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

use nmf_io::output::LOCK_FILE;
use same_file::Handle;

/// An attempt fails if the previous owner deletes the lock file or the directory during it.
const MAX_ATTEMPTS: usize = 8;

/// Dropping it deletes the lock file, and the directories that it created if they are empty.
pub(super) struct DirectoryLock {
    path: PathBuf,
    /// Innermost first.
    created_directories: Vec<PathBuf>,
    _locked_file: Handle,
}

impl DirectoryLock {
    /// Creates `directory` if necessary. Fails at once if another process holds its lock.
    pub(super) fn acquire(directory: &Path) -> io::Result<Self> {
        let mut attempts = 1;
        loop {
            match Self::try_acquire(directory) {
                Err(error)
                    if error.kind() == io::ErrorKind::NotFound && attempts < MAX_ATTEMPTS =>
                {
                    attempts += 1;
                }
                result => return result,
            }
        }
    }

    fn try_acquire(directory: &Path) -> io::Result<Self> {
        let absent = directory.ancestors().take_while(|ancestor| !ancestor.exists());
        let created_directories = absent.map(Path::to_owned).collect();
        fs::create_dir_all(directory)?;
        let path = directory.join(LOCK_FILE);
        let file = File::options().write(true).create(true).truncate(false).open(&path)?;
        file.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => io::Error::other(
                "the directory is locked by another nmf process; wait for it, or name another",
            ),
            TryLockError::Error(error) => error,
        })?;
        // A lock on a file that has since been deleted excludes no other process.
        let locked_file = Handle::from_file(file)?;
        if locked_file != Handle::from_path(&path)? {
            return Err(io::ErrorKind::NotFound.into());
        }
        Ok(Self { path, created_directories, _locked_file: locked_file })
    }
}

impl Drop for DirectoryLock {
    fn drop(&mut self) {
        fs::remove_file(&self.path).ok();
        for directory in &self.created_directories {
            fs::remove_dir(directory).ok();
        }
    }
}
