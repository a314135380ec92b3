//! How the results of a task on each block become one result.

use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Block, Blocks, Description, Key, Session, Variable, describe};
use crate::data::{Data, DataStatistics};
use crate::error::{Error, Result};
use crate::kernels::{Real, add_to};
use crate::parallel::monitor::unwind_with_error;

/// A result that is sent from the blocks, and merged.
pub trait Merge: Serialize + DeserializeOwned + Send + 'static {
    /// The result for these samples followed by those of `next`.
    fn merge(self, next: Self) -> Result<Self>;
}

/// Numbers add.
impl Merge for f64 {
    fn merge(self, next: Self) -> Result<Self> {
        Ok(self + next)
    }
}

/// Lists are concatenated.
impl<E: Serialize + DeserializeOwned + Send + 'static> Merge for Vec<E> {
    fn merge(mut self, next: Self) -> Result<Self> {
        self.extend(next);
        Ok(self)
    }
}

impl<M: Merge> Merge for Option<M> {
    fn merge(self, next: Self) -> Result<Self> {
        self.zip(next).map(|(total, next)| total.merge(next)).transpose()
    }
}

impl Merge for DataStatistics {
    fn merge(self, next: Self) -> Result<Self> {
        DataStatistics::merge(self, &next)
    }
}

/// Numbers that add elementwise.
#[derive(Serialize, Deserialize)]
pub struct Sums(pub Vec<f64>);

impl Sums {
    /// The sum of `parts` in order, which have one length.
    pub fn from_parts<'p>(parts: impl IntoIterator<Item = &'p [f64]>) -> Self {
        let mut parts = parts.into_iter();
        let mut total = parts.next().unwrap_or_default().to_vec();
        parts.for_each(|part| add_to(&mut total, part));
        Self(total)
    }
}

impl Merge for Sums {
    fn merge(mut self, next: Self) -> Result<Self> {
        Error::check_length("sums of a block", self.0.len(), next.0.len())?;
        add_to(&mut self.0, &next.0);
        Ok(self)
    }
}

/// What a task returns: a [`Merge`], a factor or data that stay with the blocks, a pair of
/// outputs, or a `Result` of one.
pub trait Output: Sized {
    /// What each block sends.
    type Part: Merge;

    /// Converts one block's result, and leaves with `block` what stays there.
    fn into_part(self, block: &Block<'_>) -> Result<Self::Part>;

    /// The result for all blocks.
    fn from_merged(merged: Self::Part, session: &Arc<Session>) -> Self;

    /// The result of a failed request. Unless it is a `Result`, the job unwinds as if cancelled.
    fn from_error(error: Error) -> Self {
        unwind_with_error(error)
    }
}

impl<M: Merge> Output for M {
    type Part = M;

    fn into_part(self, _: &Block<'_>) -> Result<M> {
        Ok(self)
    }

    fn from_merged(merged: M, _: &Arc<Session>) -> M {
        merged
    }
}

impl<O: Output> Output for Result<O> {
    type Part = O::Part;

    fn into_part(self, block: &Block<'_>) -> Result<O::Part> {
        self?.into_part(block)
    }

    fn from_merged(merged: O::Part, session: &Arc<Session>) -> Self {
        Ok(O::from_merged(merged, session))
    }

    fn from_error(error: Error) -> Self {
        Err(error)
    }
}

#[derive(Serialize, Deserialize)]
pub struct Pair<A, B>(A, B);

impl<A: Merge, B: Merge> Merge for Pair<A, B> {
    fn merge(self, next: Self) -> Result<Self> {
        Ok(Self(self.0.merge(next.0)?, self.1.merge(next.1)?))
    }
}

impl<A: Output, B: Output> Output for (A, B) {
    type Part = Pair<A::Part, B::Part>;

    fn into_part(self, block: &Block<'_>) -> Result<Self::Part> {
        Ok(Pair(self.0.into_part(block)?, self.1.into_part(block)?))
    }

    fn from_merged(Pair(a, b): Self::Part, session: &Arc<Session>) -> Self {
        (A::from_merged(a, session), B::from_merged(b, session))
    }
}

#[derive(Serialize, Deserialize)]
pub struct StoredData(Key, Description);

impl Merge for StoredData {
    fn merge(self, next: Self) -> Result<Self> {
        Ok(Self(self.0, self.1.merge(next.1)?))
    }
}

impl<T: Real> Output for Data<'static, T> {
    type Part = StoredData;

    fn into_part(self, block: &Block<'_>) -> Result<StoredData> {
        let description = describe(&self.cast())?;
        Ok(StoredData(block.store_data(self)?, description))
    }

    fn from_merged(StoredData(key, description): StoredData, session: &Arc<Session>) -> Self {
        let variable = Some(Variable::new(key, session));
        Self::from_blocks(Blocks { session: Arc::clone(session), variable, description })
    }
}
