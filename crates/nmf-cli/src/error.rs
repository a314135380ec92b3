//! A command's errors, and their exit statuses.

use std::path::Path;
use std::process::ExitCode;

pub(crate) type Result<T, E = CliError> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub(crate) enum CliError {
    /// The flags are invalid or inconsistent.
    #[error("{0}")]
    Usage(String),
    #[error("{}", .0.format_with(crate::arguments::name_flag))]
    File(#[from] nmf_io::Error),
    #[error(transparent)]
    Figure(#[from] nmf_io::figure::FigureError),
    #[error(transparent)]
    Numerical(#[from] nmfkit::Error),
    /// Anything else that is wrong with the data or the output directory.
    #[error("{0}")]
    Data(String),
}

impl CliError {
    pub(crate) fn from_path(path: &Path, cause: impl std::fmt::Display) -> Self {
        Self::Data(format!("{}: {cause}", path.display()))
    }

    /// Prefixes a numerical error with the path of the input, which the libraries do not know.
    pub(crate) fn with_path(self, path: &Path) -> Self {
        match self {
            Self::Numerical(nmfkit::Error::Interrupted) => self,
            Self::Numerical(cause) => Self::from_path(path, cause),
            other => other,
        }
    }

    pub(crate) fn exit_code(&self) -> ExitCode {
        ExitCode::from(match self {
            Self::Usage(_) => 2,
            Self::Numerical(nmfkit::Error::Interrupted) => crate::interrupt::EXIT_STATUS,
            _ => 1,
        })
    }
}
