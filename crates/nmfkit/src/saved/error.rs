//! The errors of the model file.

use std::path::PathBuf;

/// The format version that is written.
pub(super) const VERSION: u32 = 2;

/// Why a model could not be saved or opened.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ModelError {
    /// The file could not be read or written.
    #[error("{}: {source}", path.display())]
    Io {
        /// The file.
        path: PathBuf,
        /// The cause.
        source: std::io::Error,
    },
    /// The bytes do not start with the magic number.
    #[error("this is not an nmfkit model file")]
    NotAModel,
    /// The format is one that a later release introduced.
    #[error(
        "the model file has format version {0}, and this nmfkit reads up to version {VERSION}; upgrade nmfkit"
    )]
    Newer(u32),
    /// The model has a part or a setting that a later release introduced.
    #[error("this nmfkit cannot read a part of the model file ({0}); upgrade nmfkit")]
    Unsupported(String),
    /// The file holds the model of another job, which [`SavedModel`](super::SavedModel) opens.
    #[error("the file holds a model of {found}; expected a model of {expected}")]
    Kind {
        /// The kind of model that was requested.
        expected: &'static str,
        /// The kind in the file.
        found: &'static str,
    },
    /// The file was truncated or corrupted.
    #[error("the model file is damaged: {0}")]
    Damaged(String),
}

impl ModelError {
    pub(crate) fn from_damage(cause: impl ToString) -> Self {
        Self::Damaged(cause.to_string())
    }
}
