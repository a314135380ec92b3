//! The caller's side of a task: requests as bytes, and handles to what the blocks keep.

use std::any::type_name;
use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bincode::config::standard;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::{Output, Task, View, lockstep};
use crate::error::{Error, Result};
use crate::parallel::monitor::check_cancelled;

/// Carries requests to the blocks, wherever they are.
pub trait Executor: Send + Sync {
    /// Runs a [`Request`](super::Request) on every block, and returns their replies, merged in
    /// block order and encoded. Calls do not overlap.
    fn execute(&self, request: &[u8]) -> Result<Vec<u8>>;

    /// Whether the blocks' coefficients are in this process. If not, no job gathers them.
    fn is_local(&self) -> bool {
        false
    }
}

/// The call that created a variable, and its index among that call's variables.
pub(crate) type Key = (u64, u32);

/// One task with its arguments.
#[derive(Serialize, Deserialize)]
pub(super) struct Call {
    pub(super) task_name: String,
    pub(super) id: u64,
    /// `None` if the task reads no data.
    pub(super) view: Option<View>,
    pub(super) arguments: ByteBuf,
}

/// The connection of some data to their blocks.
pub struct Session {
    executor: Mutex<Arc<dyn Executor>>,
    is_local: bool,
    call_count: AtomicU64,
    /// The variables whose handles were dropped since the last request.
    released: Mutex<Vec<Key>>,
}

impl Session {
    pub(super) fn new(executor: Arc<dyn Executor>) -> Self {
        let (is_local, executor) = (executor.is_local(), Mutex::new(executor));
        Self { executor, is_local, call_count: AtomicU64::new(0), released: Mutex::default() }
    }

    pub(super) fn is_local(&self) -> bool {
        self.is_local
    }

    pub(super) fn call<D, S, F: Task<D, S>>(
        self: &Arc<Self>,
        _task: F,
        view: Option<View>,
        arguments: F::Arguments<'_>,
    ) -> F::Output {
        match self.send(type_name::<F>(), view, encode(&arguments)).and_then(|bytes| decode(&bytes))
        {
            Ok(merged) => F::Output::from_merged(merged, self),
            Err(error) => F::Output::from_error(error),
        }
    }

    fn send(
        self: &Arc<Self>,
        name: &str,
        view: Option<View>,
        arguments: Vec<u8>,
    ) -> Result<ByteBuf> {
        check_cancelled();
        let id = self.call_count.fetch_add(1, Ordering::Relaxed);
        let call = Call { task_name: name.into(), id, view, arguments: arguments.into() };
        lockstep::submit(self, call).inspect_err(|_| check_cancelled())
    }

    /// The encoded result of each call, from one read of the blocks.
    pub(super) fn execute(&self, calls: Vec<Call>) -> Result<Vec<ByteBuf>> {
        let (call_count, released) = (calls.len(), std::mem::take(&mut *lock(&self.released)));
        let request = encode(&(env!("CARGO_PKG_VERSION"), released, calls));
        let results: Vec<ByteBuf> = decode(&lock(&self.executor).execute(&request)?)?;
        Error::check_length("results in a reply", call_count, results.len()).map(|()| results)
    }
}

/// A value that each block keeps, until this handle is dropped.
pub(crate) struct Variable {
    key: Key,
    session: Arc<Session>,
}

impl Variable {
    pub(crate) fn new(key: Key, session: &Arc<Session>) -> Self {
        Self { key, session: Arc::clone(session) }
    }

    pub(crate) fn key(&self) -> Key {
        self.key
    }

    /// Runs a task that reads no data on each block that holds this variable.
    pub(crate) fn call<S, F: Task<(), S>>(
        &self,
        task: F,
        arguments: F::Arguments<'_>,
    ) -> F::Output {
        self.session.call(task, None, arguments)
    }
}

impl Drop for Variable {
    fn drop(&mut self) {
        lock(&self.session.released).push(self.key);
    }
}

impl fmt::Debug for Variable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Variable{:?}", self.key)
    }
}

pub(super) fn lock<V>(mutex: &Mutex<V>) -> MutexGuard<'_, V> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(super) fn encode(value: &impl Serialize) -> Vec<u8> {
    bincode::serde::encode_to_vec(value, standard()).expect("plain data always encode")
}

pub(super) fn decode<V: DeserializeOwned>(bytes: &[u8]) -> Result<V> {
    let decoded = bincode::serde::borrow_decode_from_slice(bytes, standard());
    decoded
        .map(|(value, _)| value)
        .map_err(|cause| Error::Executor(format!("bad message: {cause}")))
}
