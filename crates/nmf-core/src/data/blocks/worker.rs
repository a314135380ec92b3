//! The blocks' side of a task: decoding a request, running it, and merging the replies.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock};

use serde::de::{self, DeserializeOwned};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_bytes::ByteBuf;

use super::session::{Call, decode, encode, lock};
use super::store::MappedBlock;
use super::task::{Part, TableEntry};
use super::{Key, TaskTable};
use crate::data::{Absent, Data, DataStatistics};
use crate::error::{Error, Result};
use crate::kernels::Real;
use crate::parallel::map_independent;
use crate::parallel::monitor::{catch_cancellation, unwind_with_error};

type Variables = Arc<Mutex<HashMap<Key, Arc<dyn Any + Send + Sync>>>>;
type StatisticsCache = Arc<OnceLock<Result<DataStatistics>>>;
/// The variable, the absent entries and the mask threshold of a view.
type StatisticsKey = (Option<Key>, Absent, f64);

thread_local! {
    /// The block whose arguments are being decoded. serde passes no context of its own.
    static DECODING: RefCell<Option<(Variables, Range<usize>)>> = const { RefCell::new(None) };
}

/// What one block keeps between requests: its coefficients, and data that were derived from it.
pub struct BlockState {
    first_sample: usize,
    variables: Variables,
    statistics: Mutex<Vec<(StatisticsKey, StatisticsCache)>>,
    /// Where derived data are written, if they are not to stay in memory.
    pub(super) temporary_directory: Option<PathBuf>,
}

impl BlockState {
    /// The state of a block that `first_sample` samples precede.
    pub fn new(first_sample: usize) -> Self {
        let (variables, statistics) = Default::default();
        Self { first_sample, variables, statistics, temporary_directory: None }
    }

    pub(super) fn get_statistics(&self, key: StatisticsKey) -> StatisticsCache {
        let mut caches = lock(&self.statistics);
        match caches.iter().find(|(known, _)| *known == key) {
            Some((_, cache)) => Arc::clone(cache),
            None => Arc::clone(&caches.push_mut((key, Arc::default())).1),
        }
    }

    fn release(&self, keys: &[Key]) {
        keys.iter().for_each(|key| drop(lock(&self.variables).remove(key)));
        lock(&self.statistics).retain(|((key, ..), _)| key.is_none_or(|key| !keys.contains(&key)));
    }
}

fn find_variable<V: Any + Send + Sync>(variables: &Variables, key: Key) -> Result<Arc<V>> {
    let value = lock(variables).get(&key).cloned();
    value.and_then(|value| value.downcast().ok()).ok_or(Error::BlockLost)
}

/// The variable `key` of the block whose arguments are being decoded, if there is such a block.
pub(crate) fn get_variable<V: Any + Send + Sync>(key: Key) -> Option<Arc<V>> {
    let found = DECODING.with_borrow(|block| Some(find_variable(&block.as_ref()?.0, key)))?;
    Some(found.unwrap_or_else(|error| unwind_with_error(error)))
}

/// The samples of the block that a task runs on. The caller passes that of all samples.
#[derive(Clone, Debug)]
pub struct SampleRange {
    /// Their indices among all samples.
    pub samples: Range<usize>,
    /// The number of samples in all blocks.
    pub total: usize,
}

impl SampleRange {
    /// All of `total` samples.
    pub fn new(total: usize) -> Self {
        Self { samples: 0..total, total }
    }

    /// The index in `samples` and the index in the block of each one that the block holds.
    pub fn locate(&self, samples: &[usize]) -> impl Iterator<Item = (usize, usize)> {
        let own = samples.iter().enumerate().filter(|(_, sample)| self.samples.contains(sample));
        own.map(|(index, sample)| (index, sample - self.samples.start))
    }
}

impl Serialize for SampleRange {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.total.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for SampleRange {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let samples = DECODING.with_borrow(|block| Some(block.as_ref()?.1.clone()));
        let samples = samples.ok_or_else(|| de::Error::custom("a sample range needs a block"))?;
        Ok(Self { samples, total: usize::deserialize(deserializer)? })
    }
}

/// One block, during one call.
pub struct Block<'b> {
    state: &'b BlockState,
    sample_count: usize,
    data: Option<Data<'b, f64>>,
    call: &'b Call,
    variable_count: Cell<u32>,
}

/// Data that a task returned.
enum DerivedData {
    InMemory(Data<'static, f64>),
    Mapped(MappedBlock),
}

impl Block<'_> {
    pub(super) fn data(&self) -> Option<&Data<'_, f64>> {
        self.data.as_ref()
    }

    pub(super) fn decode<A: DeserializeOwned>(&self, arguments: &[u8]) -> Result<A> {
        let samples = self.state.first_sample..self.state.first_sample + self.sample_count;
        DECODING.set(Some((Arc::clone(&self.state.variables), samples)));
        let decoded = catch_cancellation(|| decode(arguments));
        DECODING.set(None);
        decoded?
    }

    /// Whether the items that the task sees as samples are the features.
    pub(crate) fn is_transposed(&self) -> bool {
        self.call.view.is_some_and(|view| view.is_transposed)
    }

    pub(crate) fn store(&self, value: impl Any + Send + Sync) -> Key {
        let key = (self.call.id, self.variable_count.replace(self.variable_count.get() + 1));
        lock(&self.state.variables).insert(key, Arc::new(value));
        key
    }

    pub(super) fn store_data<T: Real>(&self, data: Data<'static, T>) -> Result<Key> {
        Ok(self.store(match &self.state.temporary_directory {
            Some(directory) => DerivedData::Mapped(MappedBlock::create(directory, &data)?),
            None => DerivedData::InMemory(data.cast()),
        }))
    }
}

/// The calls that an [`Executor`](super::Executor) runs on each block.
pub struct Request {
    released: Vec<Key>,
    calls: Vec<(Call, &'static TableEntry)>,
}

impl Request {
    /// Fails unless `bytes` come from the same version, and name only tasks in `table`.
    pub fn decode(bytes: &[u8], table: &'static TaskTable) -> Result<Self> {
        let (version, own) = (decode::<String>(bytes)?, env!("CARGO_PKG_VERSION"));
        if version != own {
            return Err(Error::Executor(format!("a worker has version {own}, and not {version}")));
        }
        let (_, released, calls): (String, _, Vec<Call>) = decode(bytes)?;
        let find_task = |call: Call| table.get(&call.task_name).map(|entry| (call, entry));
        Ok(Self { released, calls: calls.into_iter().map(find_task).collect::<Result<_>>()? })
    }

    /// Runs the calls on one block. It fails with [`Error::BlockLost`] if they need what an earlier
    /// request left in another `state`.
    pub fn run<T: Real>(&self, state: &BlockState, data: &Data<'_, T>) -> Result<Reply> {
        self.run_calls(state, data.samples(), Some(&data.cast()))
    }

    /// Whether any call reads the blocks' own data.
    pub(super) fn reads_data(&self) -> bool {
        self.calls.iter().any(|(call, _)| call.view.is_some_and(|view| view.variable.is_none()))
    }

    pub(super) fn run_calls(
        &self,
        state: &BlockState,
        sample_count: usize,
        data: Option<&Data<'_, f64>>,
    ) -> Result<Reply> {
        state.release(&self.released);
        let run_call = |index: usize| {
            let (call, entry) = &self.calls[index];
            let derived = call.view.and_then(|view| view.variable);
            let derived = derived.map(|key| find_variable(&state.variables, key)).transpose()?;
            let source = match derived.as_deref() {
                Some(DerivedData::InMemory(data)) => Some(data.clone()),
                Some(DerivedData::Mapped(block)) => Some(block.to_data()),
                None => data.cloned(),
            };
            let data = call.view.zip(source).map(|(view, data)| view.apply(&data, state));
            let (data, variable_count) = (data.transpose()?, Cell::new(0));
            let block = Block { state, sample_count, data, call, variable_count };
            Ok(((entry.run)(&block, &call.arguments)?, *entry))
        };
        let parts: Result<_> = map_independent(self.calls.len(), run_call).into_iter().collect();
        parts.map(Reply).map_err(|error| error.shift_sample(state.first_sample))
    }

    /// The inverse of [`Reply::encode`], for a reply to this request.
    pub fn decode_reply(&self, bytes: &[u8]) -> Result<Reply> {
        let parts: Vec<ByteBuf> = decode(bytes)?;
        Error::check_length("results in a reply", self.calls.len(), parts.len())?;
        let entries = self.calls.iter().map(|&(_, entry)| entry);
        let parts = entries.zip(parts).map(|(entry, part)| Ok(((entry.decode)(&part)?, entry)));
        parts.collect::<Result<_>>().map(Reply)
    }
}

/// The results of a [`Request`] on some consecutive blocks.
pub struct Reply(Vec<(Part, &'static TableEntry)>);

impl Reply {
    /// The reply of these blocks followed by those of `next`. Sums are rounded, so the same bytes
    /// need the same order of merges.
    pub fn merge(self, next: Self) -> Result<Self> {
        let pairs = self.0.into_iter().zip(next.0);
        let parts =
            pairs.map(|((total, entry), (next, _))| Ok(((entry.merge)(total, next)?, entry)));
        parts.collect::<Result<_>>().map(Self)
    }

    /// The bytes that an executor returns.
    pub fn encode(self) -> Vec<u8> {
        let parts = self.0.into_iter().map(|(part, entry)| ByteBuf::from((entry.encode)(part)));
        encode(&parts.collect::<Vec<_>>())
    }
}
