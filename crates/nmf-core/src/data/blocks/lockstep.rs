//! Independent jobs that share each read of a block.

use std::cell::RefCell;
use std::panic::resume_unwind;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread;

use serde_bytes::ByteBuf;

use super::Session;
use super::session::Call;
use crate::error::{Error, Result};
use crate::parallel::monitor::{Context, catch_cancellation, fork_context};
use crate::parallel::run_single_threaded;

struct PendingCall {
    session: Arc<Session>,
    context: Context,
    call: Call,
    reply: Sender<Result<ByteBuf>>,
}

/// Sends a job's calls, and `None` when the job ends.
struct Queue(Sender<Option<PendingCall>>);

impl Drop for Queue {
    fn drop(&mut self) {
        _ = self.0.send(None);
    }
}

thread_local! {
    static QUEUE: RefCell<Option<Queue>> = const { RefCell::new(None) };
}

/// The encoded result of `call`, which waits for the other jobs if this one runs in lockstep.
pub(super) fn submit(session: &Arc<Session>, call: Call) -> Result<ByteBuf> {
    let Some(queue) = QUEUE.with_borrow(|queue| Some(queue.as_ref()?.0.clone())) else {
        return Ok(session.execute(vec![call])?.remove(0));
    };
    let ((reply, receiver), context) = (channel(), fork_context(Context::clone));
    _ = queue.send(Some(PendingCall { session: Arc::clone(session), context, call, reply }));
    receiver.recv().unwrap_or(Err(Error::Interrupted))
}

/// `job(index)` for each index below `count`, in order. The jobs must use the same data in blocks.
///
/// Each job has a thread. Once all of them wait for a task, their tasks go out as one request.
pub fn map_in_lockstep<R: Send>(count: usize, job: impl Fn(usize) -> R + Sync) -> Vec<R> {
    if count == 1 {
        return vec![job(0)];
    }
    let ((sender, receiver), job) = (channel(), &job);
    thread::scope(|scope| {
        let spawn = |index| {
            let queue = Queue(sender.clone());
            scope.spawn(move || {
                QUEUE.set(Some(queue));
                run_single_threaded(|| job(index))
            })
        };
        let threads: Vec<_> = (0..count).map(spawn).collect();
        dispatch_calls(receiver, count);
        threads
            .into_iter()
            .map(|thread| thread.join().unwrap_or_else(|panic| resume_unwind(panic)))
            .collect()
    })
}

fn dispatch_calls(receiver: Receiver<Option<PendingCall>>, mut job_count: usize) {
    loop {
        // Each job sends one call, or its end.
        let pending: Vec<_> = receiver.iter().take(job_count).flatten().collect();
        let Some(first) = pending.first() else { return };
        let (session, context) = (Arc::clone(&first.session), first.context.clone());
        let (calls, replies): (Vec<_>, Vec<_>) =
            pending.into_iter().map(|pending| (pending.call, pending.reply)).unzip();
        job_count = replies.len();
        match context.enter(|| catch_cancellation(|| session.execute(calls))).flatten() {
            Ok(results) => {
                replies.iter().zip(results).for_each(|(to, bytes)| _ = to.send(Ok(bytes)))
            }
            Err(error) => replies.iter().for_each(|to| _ = to.send(Err(error.clone()))),
        }
    }
}
