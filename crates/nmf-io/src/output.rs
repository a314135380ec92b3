//! The files that mark an output directory of the `nmf` command.

use std::path::{Component, Path, PathBuf};

use serde::Deserialize;

/// Present when the directory holds a complete result.
pub const SUMMARY_FILE: &str = "summary.json";
/// Present while a run uses the directory, and after that run is killed.
pub const LOCK_FILE: &str = ".nmf-lock";

/// The part of a summary that lists what a run wrote.
#[derive(Clone, Debug, Deserialize)]
pub struct Manifest {
    /// The subcommand, such as `fit`.
    pub job: String,
    /// Paths relative to the directory, and inside it. The summary is not listed.
    pub files: Vec<PathBuf>,
    command: String,
    stop: Option<String>,
}

impl Manifest {
    /// `None` if `directory` has no summary, or has one that another program wrote.
    pub fn read(directory: &Path) -> Option<Self> {
        let bytes = std::fs::read(directory.join(SUMMARY_FILE)).ok()?;
        let mut manifest: Self = serde_json::from_slice(&bytes).ok()?;
        manifest
            .files
            .retain(|file| file.components().all(|part| matches!(part, Component::Normal(_))));
        manifest.command.starts_with("nmf ").then_some(manifest)
    }

    /// Whether the run wrote a partial result after a signal.
    pub fn is_interrupted(&self) -> bool {
        self.stop.as_deref() == Some("interrupted")
    }
}

pub(crate) fn is_output_directory(directory: &Path) -> bool {
    directory.join(LOCK_FILE).exists() || Manifest::read(directory).is_some()
}
