//! Read and write errors, each with its path, its location in the file and a remedy.

use std::io;
use std::path::{Path, PathBuf};

use crate::options::{Entry, Hint, format_hint};

/// The result of reading or writing a file.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// An [`ErrorKind`] and the path that caused it.
#[derive(Debug, thiserror::Error)]
#[error("{}", self.format_with(|hint| hint.to_string()))]
pub struct Error {
    /// The file or directory.
    pub path: PathBuf,
    /// The cause.
    pub kind: ErrorKind,
}

impl Error {
    /// Attaches `path` to a cause, such as an [`io::Error`].
    pub fn new(path: impl AsRef<Path>, kind: impl Into<ErrorKind>) -> Self {
        Self { path: path.as_ref().to_owned(), kind: kind.into() }
    }

    /// The message, with `name_option` naming the option that may resolve the error.
    pub fn format_with(&self, name_option: impl Fn(Hint) -> String) -> String {
        let hint = format_hint(self.kind.hint(), name_option);
        format!("{}: {}{hint}", self.path.display(), self.kind)
    }
}

/// Why a file could not be read or written. A `location` is text such as "line 3, column 2".
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message explains its fields")]
pub enum ErrorKind {
    /// An operating system error.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// The data would not fit in memory, or in a temporary file.
    #[error(transparent)]
    Memory(#[from] nmf_core::Error),
    /// A file that is read in blocks was written to after it was opened.
    #[error("the file changed while it was read; run again once nothing is writing to it")]
    Changed,
    /// A header declares more data than the file contains.
    #[error(
        "expected {expected} {unit} but found {actual}; the file is truncated or its header is \
         wrong, so copy or export it again"
    )]
    Truncated { unit: &'static str, expected: u128, actual: u128 },
    /// The contents violate the format.
    #[error("{location}: {cause}")]
    Malformed { location: String, cause: String },
    /// The contents are invalid under the detected settings, and may be valid under `hint`.
    #[error("{location}: {cause}")]
    Misdetected { location: String, cause: String, hint: Hint },
    /// The file is valid, but its contents cannot be converted to a matrix.
    #[error("{cause}; {suggestion}")]
    Unsupported { cause: String, suggestion: String },
    /// The file has several matrices, and none was requested.
    #[error("there are several matrices: {}", join_entries(.candidates))]
    AmbiguousVariable { candidates: Vec<Entry> },
    /// The requested variable does not exist.
    #[error("there is no variable named {name}; the file has {}", join_entries(.candidates))]
    UnknownVariable { name: String, candidates: Vec<Entry> },
    /// Two sizes that must be equal differ, such as those of two images.
    #[error("{0}")]
    Mismatch(String),
}

pub(crate) fn join_entries(entries: &[Entry]) -> String {
    match entries {
        [] => "no named matrices".to_owned(),
        _ => entries.iter().map(Entry::to_string).collect::<Vec<_>>().join(", "),
    }
}

impl ErrorKind {
    /// The option that may resolve the error.
    pub fn hint(&self) -> Option<Hint> {
        match self {
            Self::Misdetected { hint, .. } => Some(*hint),
            Self::AmbiguousVariable { .. } | Self::UnknownVariable { .. } => Some(Hint::Variable),
            _ => None,
        }
    }

    pub(crate) fn malformed(location: impl ToString, cause: impl ToString) -> Self {
        Self::Malformed { location: location.to_string(), cause: cause.to_string() }
    }

    pub(crate) fn misdetected(location: impl ToString, cause: impl ToString, hint: Hint) -> Self {
        Self::Misdetected { location: location.to_string(), cause: cause.to_string(), hint }
    }

    pub(crate) fn unsupported(cause: impl ToString, suggestion: impl ToString) -> Self {
        Self::Unsupported { cause: cause.to_string(), suggestion: suggestion.to_string() }
    }

    pub(crate) fn truncated(unit: &'static str, expected: u128, actual: usize) -> Self {
        Self::Truncated { unit, expected, actual: actual as u128 }
    }

    /// Prefixes the error's location, if it has one, with `container`, such as `sheet Results`.
    pub(crate) fn within(mut self, container: &str) -> Self {
        if let Self::Malformed { location, .. } | Self::Misdetected { location, .. } = &mut self {
            *location = format!("{container}, {location}");
        }
        self
    }

    /// The error for a request that does not select exactly one of `candidates`.
    pub(crate) fn unresolved_variable(name: Option<&str>, candidates: Vec<Entry>) -> Self {
        match name {
            Some(name) => Self::UnknownVariable { name: name.to_owned(), candidates },
            None => Self::AmbiguousVariable { candidates },
        }
    }
}

/// Adds the path to the error of a parser, which sees only bytes.
pub(crate) trait InFile<T> {
    fn in_file(self, path: &Path) -> Result<T>;
}

impl<T, E: Into<ErrorKind>> InFile<T> for Result<T, E> {
    fn in_file(self, path: &Path) -> Result<T> {
        self.map_err(|kind| Error::new(path, kind))
    }
}
