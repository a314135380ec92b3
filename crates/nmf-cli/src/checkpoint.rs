//! The checkpoint of a long job, which stays in its output directory until the result is complete.

use std::fs;
use std::path::{Path, PathBuf};

use crate::error::{CliError, Result};
use crate::job::Job;

/// Whether the argument of `--resume` is a checkpoint, and not a model.
pub(crate) fn is_checkpoint(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "checkpoint")
}

pub(crate) struct Checkpoint {
    pub(crate) path: PathBuf,
    /// Whether the user asked to resume, so that even `--force` must not discard the file.
    is_requested: bool,
    /// The checkpoint elsewhere to continue from, which is left unchanged.
    source: Option<PathBuf>,
}

impl Checkpoint {
    /// The file `name` in the output directory. `resume` is the flag and its optional argument.
    pub(crate) fn reserve(job: &Job, name: &str, resume: Option<Option<&Path>>) -> Result<Self> {
        let path = job.output.reserve_checkpoint(name);
        // A run that was itself resumed from elsewhere has the later state.
        let source = resume.flatten().filter(|_| !path.exists());
        if let Some(source) = source {
            fs::File::open(source).map_err(|cause| CliError::from_path(source, cause))?;
        }
        Ok(Self { is_requested: resume.is_some(), source: source.map(Path::to_owned), path })
    }

    /// Says so if `--resume` has nothing to continue from, as when the kill came in the first seconds.
    pub(crate) fn report_if_missing(&self, job: &Job) {
        if self.is_requested && self.source.is_none() && !self.path.exists() {
            job.print_status(
                "There is no checkpoint to resume, so the job starts at the beginning.",
            );
        }
    }

    /// Calls `run`, which must use [`path`](Self::path) as its checkpoint.
    pub(crate) fn run<R>(
        &self,
        job: &mut Job,
        run: impl Fn(&Job) -> nmfkit::Result<R>,
    ) -> Result<R> {
        let with_path = |cause| CliError::from_path(&self.path, cause);
        if let Some(source) = &self.source {
            job.output.copy_to_target(source, &self.path).map_err(with_path)?;
        }
        let existed = self.path.exists();
        match run(job) {
            Err(nmfkit::Error::ForeignCheckpoint { path }) if self.is_requested => {
                if self.source.is_some() {
                    fs::remove_file(&path).map_err(with_path)?;
                }
                let error =
                    nmfkit::Error::ForeignCheckpoint { path: self.source.clone().unwrap_or(path) };
                Err(CliError::Data(format!(
                    "{error}; --resume needs the input and the flags of the run that wrote it"
                )))
            }
            Err(nmfkit::Error::ForeignCheckpoint { path }) if job.output.is_forced() => {
                fs::remove_file(path).map_err(with_path)?;
                Ok(run(job)?)
            }
            Err(error @ nmfkit::Error::ForeignCheckpoint { .. }) => Err(CliError::Data(format!(
                "{error}; name another directory, or pass --force to discard it"
            ))),
            result => {
                job.add_notes(existed.then_some("The job continued from a checkpoint."));
                Ok(result?)
            }
        }
    }
}
