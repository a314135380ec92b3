//! The settings that every consensus job shares.

use std::path::PathBuf;

use nmf_core::{Error, Result};
use serde::{Deserialize, Serialize};

/// Which fits to run: how many at each rank, and from which seed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[must_use]
pub struct Replicates {
    pub(crate) count: usize,
    pub(crate) ranks: Option<Vec<usize>>,
    pub(crate) seed: u64,
    #[serde(skip_serializing)]
    pub(crate) checkpoint: Option<PathBuf>,
}

impl Default for Replicates {
    fn default() -> Self {
        Self { count: Self::DEFAULT_COUNT, ranks: None, seed: 0, checkpoint: None }
    }
}

impl Replicates {
    /// The default number of fits at each rank.
    pub const DEFAULT_COUNT: usize = 100;

    /// `count` fits at each rank.
    pub fn new(count: usize) -> Self {
        Self { count, ..Self::default() }
    }

    /// The ranks to choose from. By default they ascend from 1 until three in a row fit only noise
    /// or, from rank 20 on, are unstable.
    pub fn ranks(self, ranks: impl IntoIterator<Item = usize>) -> Self {
        Self { ranks: Some(ranks.into_iter().take(1 << 20).collect()), ..self }
    }

    /// The seed of every random choice. The default is 0.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// A file that each replicate is appended to as it finishes. A later run on the same data, with
    /// the same settings apart from the ranks and the count, reads those instead of fitting them.
    /// The caller removes the file.
    pub fn checkpoint(self, path: impl Into<PathBuf>) -> Self {
        Self { checkpoint: Some(path.into()), ..self }
    }

    pub(crate) fn validate(&self) -> Result<()> {
        Error::check_parameter(self.count > 1, "replicates", self.count, "at least 2")?;
        match self.ranks.as_deref() {
            Some([]) => Err(Error::parameter("ranks", "empty", "at least one rank")),
            Some(ranks) if ranks.contains(&0) => Err(Error::ZeroRank),
            _ => Ok(()),
        }
    }
}
