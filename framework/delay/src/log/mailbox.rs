//! The queue of requests to the log's thread.

use std::collections::VecDeque;
use std::time::Duration;

use tickwire::sync::{Condvar, Mutex};
use tickwire::time::Instant;
use tickwire::{Completer, Error, ErrorKind, Result, buggify};

use super::ledger::Ledger;
use crate::backend::{Claimed, QueueName};
use crate::{Put, Task};

/// Puts are refused once this many bytes wait. Other requests have twice as many, so that a flood
/// of puts cannot keep tasks from being finished.
const MAX_QUEUED_BYTES: usize = 256 << 20;

/// About what a request takes beside its bodies.
const OVERHEAD: usize = 256;

/// The most requests taken at once, so that due tasks are looked for between them.
const MAX_TAKEN: usize = 2048;

pub(super) enum Request {
    /// The commonest has no box.
    Put(QueueName, Task, Completer<Put>),
    Claim(QueueName, Claim),
    /// Anything else. It gives what to do when the log has been synced.
    Other(Box<dyn Operation>),
}

pub(super) struct Claim {
    pub(super) max: usize,
    pub(super) lease: Duration,
    pub(super) completer: Completer<Vec<Claimed>>,
}

/// Gives the answer, once it is known whether the sync worked.
pub(super) type Answer = Box<dyn FnOnce(Result<()>)>;

pub(super) trait Operation: Send {
    /// Does it, or fails it if the store has stopped.
    fn run(self: Box<Self>, ledger: Result<&mut Ledger>) -> Option<Answer>;
}

impl<T, F> Operation for (F, Completer<T>)
where
    T: Send + 'static,
    F: FnOnce(&mut Ledger) -> Result<T> + Send,
{
    fn run(self: Box<Self>, ledger: Result<&mut Ledger>) -> Option<Answer> {
        let (operation, completer) = *self;
        match ledger {
            Ok(ledger) if completer.commit() => {
                // A refusal waits too: it may rest on a change that is not durable yet.
                let result = operation(ledger);
                Some(Box::new(move |synced| _ = completer.complete(synced.and(result))))
            }
            Ok(_) => None,
            Err(error) => {
                completer.fail(error);
                None
            }
        }
    }
}

impl Request {
    pub(super) fn fail(self, error: Error) {
        match self {
            Self::Put(_, _, completer) => _ = completer.fail(error),
            Self::Claim(_, claim) => _ = claim.completer.fail(error),
            Self::Other(operation) => drop(operation.run(Err(error))),
        }
    }
}

#[derive(Default)]
pub(super) struct Mailbox {
    state: Mutex<State>,
    arrived: Condvar,
}

#[derive(Default)]
struct State {
    requests: VecDeque<(Request, usize)>,
    bytes: usize,
    /// While the thread sleeps, how many requests are worth waking it for.
    wake_at: Option<usize>,
    /// What later requests fail with.
    closed: Option<Error>,
}

impl Mailbox {
    /// Queues a request that adds `tasks`, or else fails it.
    pub(super) fn send(&self, request: Request, tasks: usize, body_bytes: usize) {
        let bytes = tasks.max(1) * OVERHEAD + body_bytes;
        let limit = if tasks > 0 { MAX_QUEUED_BYTES } else { 2 * MAX_QUEUED_BYTES };
        let is_urgent = matches!(request, Request::Claim(..));
        let mut state = self.state.lock();
        let refusal = state.closed.clone().or_else(|| (state.bytes >= limit).then(overloaded));
        if let Some(error) = refusal {
            drop(state);
            return request.fail(error);
        }
        state.bytes += bytes;
        state.requests.push_back((request, bytes));
        let count = state.requests.len();
        let wakes = state.wake_at.take_if(|wanted| is_urgent || count >= *wanted).is_some();
        drop(state);
        if wakes {
            self.arrived.notify_one();
        }
    }

    /// Moves requests to `taken`. If there are none, it first waits for `wanted` of them, or a
    /// claim, or the deadline. False once the mailbox is closed and empty.
    pub(super) fn receive(
        &self,
        taken: &mut Vec<Request>,
        wanted: usize,
        deadline: Instant,
    ) -> bool {
        let mut state = self.state.lock();
        if state.requests.is_empty() && state.closed.is_none() {
            let patience = deadline - Instant::now();
            if !patience.is_zero() {
                state.wake_at = Some(wanted);
                state = match deadline {
                    Instant::NEVER => self.arrived.wait(state),
                    _ => self.arrived.wait_timeout(state, patience).0,
                };
                state.wake_at = None;
            }
        }
        let State { requests, bytes: queued, closed, .. } = &mut *state;
        let most = if buggify!("the log takes one request at a time") { 1 } else { MAX_TAKEN };
        for (request, bytes) in requests.drain(..requests.len().min(most)) {
            *queued -= bytes;
            taken.push(request);
        }
        if requests.is_empty() {
            requests.shrink_to(MAX_TAKEN);
        }
        closed.is_none() || !taken.is_empty()
    }

    pub(super) fn len(&self) -> usize {
        self.state.lock().requests.len()
    }

    /// Fails later requests with `error`, unless it is closed already.
    pub(super) fn close(&self, error: Error) {
        self.state.lock().closed.get_or_insert(error);
        self.arrived.notify_one();
    }

    /// As [`close`](Self::close), and fails those that wait too.
    pub(super) fn abandon(&self, error: &Error) {
        self.close(error.clone());
        let requests = std::mem::take(&mut self.state.lock().requests);
        requests.into_iter().for_each(|(request, _)| request.fail(error.clone()));
    }
}

fn overloaded() -> Error {
    let mebibytes = MAX_QUEUED_BYTES >> 20;
    let message = format!("{mebibytes} MiB of requests wait for the disk; wait for earlier ones");
    Error::new(ErrorKind::Overloaded, message)
}
