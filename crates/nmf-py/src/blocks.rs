//! The chunks of a Dask array as blocks. Python moves the requests and the replies as bytes.

use std::sync::Arc;

use nmfkit::blocks::{BlockState, Executor, Reply, Request, connect, decode_request};
use nmfkit::{Data, Error, Observer, Real, Result, check_memory, with_threads};
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

use crate::callback::Callback;
use crate::input::Observations;
use crate::output::to_value_error;
use crate::run::Runner;

pyo3::create_exception!(nmfkit._native, BlockLost, PyRuntimeError);

/// A chunk, and what it keeps between requests.
#[pyclass(frozen, weakref, module = "nmfkit._native")]
pub(crate) struct Block {
    state: BlockState,
    /// It borrows from `_arrays`, so it is declared, and dropped, first.
    data: Data<'static, f64>,
    _arrays: Py<PyAny>,
}

#[pymethods]
impl Block {
    #[new]
    fn new(arrays: Bound<'_, PyAny>, first_sample: usize) -> PyResult<Self> {
        let input: Observations<'_> = arrays.extract()?;
        let data = input.data::<f64>()?;
        // A sparse block gets a transposed copy, and the next chunk needs as much again.
        check_memory(8 * data.entry_count() as u128).map_err(to_value_error)?;
        // SAFETY: `data` borrows only the memory of NumPy arrays that the immutable tuple `arrays`
        // refers to. NumPy neither frees nor moves it while the block holds that tuple.
        #[allow(unsafe_code, reason = "a Python class cannot have a lifetime")]
        let data = unsafe { std::mem::transmute::<Data<'_, f64>, Data<'static, f64>>(data) };
        Ok(Self { state: BlockState::new(first_sample), data, _arrays: arrays.unbind() })
    }
}

/// The index of the first block, the number of blocks, and their merged reply.
type Subtree<R> = (usize, usize, R);

/// Merges the replies of blocks, given in order, into the largest complete subtrees of a binary
/// tree over the block indices. So the rounding does not depend on which worker has which block.
fn merge_subtrees(
    subtrees: impl IntoIterator<Item = Result<Subtree<Reply>>>,
) -> Result<Vec<Subtree<Reply>>> {
    let mut merged: Vec<Subtree<Reply>> = Vec::new();
    for subtree in subtrees {
        let (mut first, mut count, mut reply) = subtree?;
        while let Some((sibling, _, earlier)) =
            merged.pop_if(|last| last.1 == count && last.0 == first ^ count)
        {
            (first, count, reply) = (sibling, 2 * count, earlier.merge(reply)?);
        }
        merged.push((first, count, reply));
    }
    Ok(merged)
}

fn run_blocks(request: &Request, blocks: &[(usize, Py<Block>)]) -> Result<Vec<Subtree<Reply>>> {
    merge_subtrees(blocks.iter().map(|(index, block)| {
        let Block { state, data, .. } = block.get();
        Ok((*index, 1, request.run(state, data)?))
    }))
}

/// Runs `request` on a worker's `blocks`, which come with their indices in ascending order.
#[pyfunction]
pub(crate) fn run_request(
    py: Python<'_>,
    request: &[u8],
    blocks: Vec<(usize, Py<Block>)>,
    threads: usize,
) -> PyResult<Vec<Subtree<Vec<u8>>>> {
    let run = || {
        let subtrees = run_blocks(&decode_request(request)?, &blocks)?.into_iter();
        Ok(subtrees.map(|(first, count, reply)| (first, count, reply.encode())).collect())
    };
    py.detach(|| with_threads(Some(threads), run).flatten()).map_err(|error| match error {
        Error::BlockLost => BlockLost::new_err(error.to_string()),
        _ => to_value_error(error),
    })
}

#[derive(FromPyObject)]
enum Blocks {
    /// Each block with its index.
    Local(Vec<(usize, Py<Block>)>),
    /// Gives the results of [`run_request`] on all workers, in block order.
    Remote(Callback),
}

impl Executor for Blocks {
    fn execute(&self, bytes: &[u8]) -> Result<Vec<u8>> {
        let request = decode_request(bytes)?;
        let subtrees = match self {
            Self::Local(blocks) => run_blocks(&request, blocks)?,
            Self::Remote(execute) => {
                let replies: Vec<Subtree<PyBackedBytes>> = execute.call((bytes,))?;
                merge_subtrees(replies.iter().map(|(first, count, reply)| {
                    Ok((*first, *count, request.decode_reply(reply)?))
                }))?
            }
        };
        let replies = subtrees.into_iter().map(|(.., reply)| Ok(reply));
        let total = replies.reduce(|total: Result<Reply>, next| total?.merge(next?));
        Ok(total.expect("an array that is not empty has a block")?.encode())
    }
}

/// The data of a job that also runs on blocks.
#[derive(FromPyObject)]
pub(crate) enum Input<'py> {
    InMemory(Observations<'py>),
    InBlocks { blocks: Bound<'py, PyAny>, is_single_precision: bool },
}

impl Input<'_> {
    pub(crate) fn is_single_precision(&self) -> bool {
        match self {
            Self::InMemory(input) => input.matrix.is_single_precision,
            Self::InBlocks { is_single_precision, .. } => *is_single_precision,
        }
    }

    pub(crate) fn run<T: Real, R: Send>(
        &self,
        py: Python<'_>,
        runner: &Runner,
        job: impl FnOnce(Data<'_, T>, Observer<'_>) -> Result<R> + Send,
    ) -> PyResult<R> {
        let blocks: Arc<Blocks> = match self {
            Self::InMemory(input) => {
                let data = input.data()?;
                return runner.run(py, "initializing", |observer| job(data, observer));
            }
            Self::InBlocks { blocks, .. } => Arc::new(blocks.extract()?),
        };
        let result = runner
            .run(py, "loading the chunks", |observer| job(connect(blocks.clone())?, observer));
        match &*blocks {
            Blocks::Local(_) => result,
            Blocks::Remote(execute) => execute.restore_error(result),
        }
    }
}
