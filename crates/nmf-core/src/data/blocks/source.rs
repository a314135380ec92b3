//! Blocks that one process reads in turn.

use std::path::PathBuf;

use super::{BlockState, Executor, Reply, Request, TaskTable};
use crate::data::Data;
use crate::error::{Error, Result};
use crate::kernels::Real;
use crate::parallel::monitor::check_cancelled;

/// A matrix as consecutive blocks of samples, of which one at a time needs to be in memory.
///
/// A fit reads each block about once an iteration. A sparse block is transposed whenever a new
/// `Data` is built for it, so copy a source that is slow to read into a [`BlockStore`](super::BlockStore).
pub trait BlockSource: Send + Sync {
    /// The number of samples in each block.
    fn list_block_sizes(&self) -> Vec<usize>;

    /// Calls `visit` with a block, which must be the same every time. [`Data::cast`] copies nothing.
    fn read_block(&self, index: usize, visit: &mut dyn FnMut(&Data<'_, f64>)) -> Result<()>;

    /// Where a job writes the data that it derives, such as a sketch or scaled genes.
    fn get_temporary_directory(&self) -> PathBuf {
        std::env::temp_dir()
    }
}

impl<T: Real> BlockSource for Vec<Data<'static, T>> {
    fn list_block_sizes(&self) -> Vec<usize> {
        self.iter().map(Data::samples).collect()
    }

    fn read_block(&self, index: usize, visit: &mut dyn FnMut(&Data<'_, f64>)) -> Result<()> {
        visit(&self[index].cast());
        Ok(())
    }
}

/// Runs each request on the blocks of a source, one after another.
pub struct LocalExecutor {
    source: Box<dyn BlockSource>,
    table: &'static TaskTable,
    /// The size and the state of each block.
    blocks: Vec<(usize, BlockState)>,
}

impl LocalExecutor {
    /// An executor of the tasks in `table`.
    pub fn new(source: Box<dyn BlockSource>, table: &'static TaskTable) -> Self {
        let mut first_sample = 0;
        let create_state = |size: usize| {
            let mut state = BlockState::new(first_sample);
            state.temporary_directory = Some(source.get_temporary_directory());
            first_sample += size;
            (size, state)
        };
        let blocks = source.list_block_sizes().into_iter().map(create_state).collect();
        Self { source, table, blocks }
    }

    fn run_block(&self, request: &Request, index: usize) -> Result<Reply> {
        check_cancelled();
        let (size, state) = &self.blocks[index];
        if !request.reads_data() {
            return request.run_calls(state, *size, None);
        }
        let mut reply = Err(Error::Executor(format!("the source did not give block {index}")));
        self.source.read_block(index, &mut |data| {
            reply = Error::check_length("samples in a block", *size, data.samples())
                .and_then(|()| request.run(state, data));
        })?;
        reply
    }
}

impl Executor for LocalExecutor {
    fn execute(&self, request: &[u8]) -> Result<Vec<u8>> {
        let request = Request::decode(request, self.table)?;
        let indices = (0..self.blocks.len()).filter(|&index| self.blocks[index].0 > 0);
        let mut replies = indices.map(|index| self.run_block(&request, index));
        let first = replies.next().ok_or(Error::Empty { features: 0, samples: 0 })??;
        Ok(replies.try_fold(first, |total, next| total.merge(next?))?.encode())
    }

    fn is_local(&self) -> bool {
        true
    }
}
