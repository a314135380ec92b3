//! The interface that each file format implements.

use std::path::Path;

use crate::deferred::ShouldDefer;
use crate::error::Result;
use crate::matrix::LabelledMatrix;
use crate::options::{Entry, ReadOptions};

pub(crate) struct Format {
    /// The value of [`ReadOptions::format`] that selects it.
    pub(crate) name: &'static str,
    pub(crate) signature: Signature,
    /// Whether a path appears to have this format, where no signature decides.
    pub(crate) matches_path: fn(&Path) -> bool,
    pub(crate) read: fn(&Path, &ReadOptions) -> Result<LabelledMatrix>,
    /// For a format that can be read in blocks, the same matrix with its numbers left in the file.
    /// It gives `None` where `read` should be used.
    pub(crate) defer: Option<Defer>,
    /// For a format with several matrices, the candidates for [`ReadOptions::variable`].
    pub(crate) list: Option<ListEntries>,
}

type Defer = fn(&Path, &ReadOptions, ShouldDefer) -> Result<Option<LabelledMatrix>>;
type ListEntries = fn(&Path) -> Result<Vec<Entry>>;

/// A test of the first [`Signature::PREFIX_SIZE`] bytes of a file.
#[derive(Clone, Copy)]
pub(crate) enum Signature {
    None,
    /// The format is binary, so a text file does not have it, whatever its name.
    Binary(fn(&[u8]) -> bool),
    /// A file of the format may be text.
    Text(fn(&[u8]) -> bool),
}

impl Signature {
    pub(crate) const PREFIX_SIZE: usize = 4096;

    pub(crate) fn matches(self, prefix: &[u8]) -> bool {
        match self {
            Self::None => false,
            Self::Binary(matches) | Self::Text(matches) => matches(prefix),
        }
    }
}

/// The name of the first member of a zip archive.
pub(crate) fn get_first_zip_member(prefix: &[u8]) -> Option<&[u8]> {
    let header = prefix.strip_prefix(b"PK\x03\x04")?;
    let length = u16::from_le_bytes(*header.get(22..)?.first_chunk()?);
    header.get(26..)?.get(..length.into())
}
