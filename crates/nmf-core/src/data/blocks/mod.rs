//! Data whose samples stay in blocks: in a file, or on other machines.
//!
//! Such data are read only by [tasks](Task). A task is an ordinary function of data in memory, which
//! each block runs on its own samples. Results that are sums over the samples are merged in block
//! order. A result for each sample stays with its block as a variable, and the caller gets a handle.

mod lockstep;
mod output;
mod session;
mod source;
mod store;
mod task;
mod worker;

use std::marker::PhantomData;
use std::sync::Arc;

pub use lockstep::map_in_lockstep;
pub use output::{Merge, Output, Sums};
use serde::{Deserialize, Serialize};
pub use session::{Executor, Session};
pub(crate) use session::{Key, Variable};
pub use source::{BlockSource, LocalExecutor};
pub use store::BlockStore;
pub use task::{Argument, Task, TaskTable};
pub(crate) use worker::get_variable;
pub use worker::{Block, BlockState, Reply, Request, SampleRange};

use super::{Absent, Data, DataStatistics, Entry, Storage};
use crate::error::{Error, Result};
use crate::kernels::Real;

/// The storage of data in blocks.
pub(super) struct Blocks {
    session: Arc<Session>,
    /// The data that a task derived, in place of the blocks' own.
    variable: Option<Variable>,
    pub(super) description: Description,
}

/// What is known of data without their values.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Description {
    pub(super) shape: (usize, usize),
    pub(super) stored_count: usize,
    pub(super) is_sparse: bool,
    declared_absent: Option<Absent>,
}

impl Merge for Description {
    fn merge(self, next: Self) -> Result<Self> {
        Error::check_length("features in a block", self.shape.0, next.shape.0)?;
        Ok(Self {
            shape: (self.shape.0, self.shape.1 + next.shape.1),
            stored_count: self.stored_count + next.stored_count,
            is_sparse: self.is_sparse || next.is_sparse,
            declared_absent: self.declared_absent.or(next.declared_absent),
        })
    }
}

/// How each block is to be seen.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct View {
    variable: Option<Key>,
    /// `None` keeps the block's own.
    absent: Option<Absent>,
    mask_threshold: f64,
    scale: f64,
    has_dense_iteration: bool,
    is_transposed: bool,
}

impl View {
    const IDENTITY: Self = Self {
        variable: None,
        absent: None,
        mask_threshold: f64::INFINITY,
        scale: 1.0,
        has_dense_iteration: false,
        is_transposed: false,
    };

    fn apply<'a>(&self, block: &Data<'a, f64>, state: &BlockState) -> Result<Data<'a, f64>> {
        let mut data = block.mask_above(self.mask_threshold);
        data = self.absent.into_iter().fold(data, Data::with_absent);
        data.has_dense_iteration = self.has_dense_iteration;
        // A source may build a new `Data` for each read. Passes are faster with known statistics.
        data.statistics = state.get_statistics((self.variable, data.absent, self.mask_threshold));
        data.compute_statistics()?;
        let data = data.scaled(self.scale);
        Ok(if self.is_transposed { data.transposed() } else { data })
    }
}

impl<T: Real> Data<'_, T> {
    /// The data whose blocks `executor` holds. It reads them once.
    pub fn from_executor(executor: Arc<dyn Executor>) -> Result<Self> {
        let session = Arc::new(Session::new(executor));
        let description =
            session.call::<PhantomData<f64>, _, _>(describe, Some(View::IDENTITY), ())?;
        Ok(Self::from_blocks(Blocks { session, variable: None, description }))
    }

    fn from_blocks(blocks: Blocks) -> Self {
        let declared_absent = blocks.description.declared_absent;
        let data = Self::new(Storage::Blocks(Arc::new(blocks)));
        declared_absent.into_iter().fold(data, Self::with_absent)
    }

    pub(super) fn blocks(&self) -> Option<&Blocks> {
        if let Storage::Blocks(blocks) = &self.values.storage { Some(blocks) } else { None }
    }

    /// Whether the samples stay in blocks. Fits, transforms and consensus take such data, and a
    /// routine that does not take them panics when it reads one of their tiles.
    pub fn has_blocks(&self) -> bool {
        self.blocks().is_some()
    }

    /// Whether the samples, and so their coefficients, are in other processes.
    pub fn is_remote(&self) -> bool {
        self.blocks().is_some_and(|blocks| !blocks.session.is_local())
    }

    /// Fails if the samples stay in blocks, which `method` cannot take.
    pub fn require_in_memory(&self, method: &'static str) -> Result<()> {
        if self.has_blocks() {
            Err(Error::Unsupported { method, input: "data in blocks" })
        } else {
            Ok(())
        }
    }

    /// Runs `task` on each block, and merges the results. Data in memory are one block.
    pub fn map_blocks<S, F: Task<PhantomData<T>, S>>(
        &self,
        task: F,
        arguments: F::Arguments<'_>,
    ) -> F::Output {
        let Some(blocks) = self.blocks() else { return task.call(Some(&self.cast()), arguments) };
        let view = View {
            variable: blocks.variable.as_ref().map(Variable::key),
            absent: Some(self.absent),
            mask_threshold: self.values.mask_threshold,
            scale: self.values.scale,
            has_dense_iteration: self.has_dense_iteration,
            is_transposed: self.values.transposed,
        };
        blocks.session.call(task, Some(view), arguments)
    }

    /// [`select_samples`](Self::select_samples) for data in blocks. The copy is in memory.
    pub(super) fn gather_samples(&self, samples: &[usize]) -> Result<Data<'static, T>> {
        if self.values.transposed {
            self.require_in_memory("a selection of features")?;
        }
        let range = SampleRange::new(self.samples());
        let mut selected = self.map_blocks(read_samples, (&range, samples));
        selected.sort_unstable_by_key(|&(index, _)| index);
        let entries = selected.into_iter().map(|(_, entries)| entries.into_iter());
        let sparse = Data::from_samples(self.features(), 0, entries);
        let is_sparse = self.blocks().is_some_and(|blocks| blocks.description.is_sparse);
        Ok(if is_sparse {
            sparse
        } else {
            sparse.columns(&Vec::from_iter(0..samples.len())).into()
        })
    }
}

fn describe(data: &Data<'_, f64>) -> Result<Description> {
    if data.has_weights() {
        return Err(Error::Unsupported { method: "a fit in blocks", input: "weights" });
    }
    Ok(Description {
        shape: data.shape(),
        stored_count: data.entry_count(),
        is_sparse: data.is_sparse(),
        declared_absent: data.declared_absent,
    })
}

/// The index in `samples` and the entries of each one that is in `range`.
fn read_samples<T: Real>(
    data: &Data<'_, T>,
    range: &SampleRange,
    samples: &[usize],
) -> Vec<(usize, Vec<Entry>)> {
    let read = |(index, sample)| {
        let mut entries = Vec::new();
        data.read_sample(sample, &mut entries);
        (index, entries)
    };
    range.locate(samples).map(read).collect()
}

pub(super) fn compute_block_statistics(data: &Data<'_, f64>) -> Result<DataStatistics> {
    data.compute_statistics()
}

pub(crate) fn register_tasks<T: Real>(table: &mut TaskTable) {
    table.add(describe).add(compute_block_statistics).add(read_samples::<T>);
}
