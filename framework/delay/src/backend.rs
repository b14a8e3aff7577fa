//! What a store supplies.
//!
//! [`Queue`](crate::Queue) has checked every argument against the limits before a call arrives here.
//! A store knows nothing of backoff or of a limit on attempts: those are the worker's.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use tickwire::bytes::Bytes;
use tickwire::{EventLoop, Promise};

use crate::{Abilities, Cursor, Due, Page, Put, Requeued, State, Stats, Task};

/// A queue's name: any text of 1 to [`MAX_NAME`](crate::MAX_NAME) bytes.
pub(crate) type QueueName = Arc<str>;

/// One open store.
///
/// Calls come from any thread, loops included, and never block. A promise of a change succeeds only
/// once the change is durable. What a store cannot do fails with
/// [`Refusal::Unsupported`](crate::Refusal). Dropping a store closes it.
///
/// A task is *pending* while it waits or is leased.
pub(crate) trait Backend: Send + Sync {
    /// The loop that its promises belong to.
    fn event_loop(&self) -> &EventLoop;

    fn abilities(&self) -> Abilities;

    /// Adds tasks in order, each with a non-empty id. One whose id is pending changes nothing.
    fn put_all(&self, queue: &QueueName, tasks: Vec<Task>) -> Promise<Vec<Put>>;

    fn put(&self, queue: &QueueName, task: Task) -> Promise<Put> {
        self.put_all(queue, vec![task]).map(|mut puts| puts.remove(0))
    }

    /// Waits until a task is due, then leases from 1 to `max`, earliest first, and counts an attempt
    /// for each. A task whose lease has run out is due again.
    ///
    /// The promise can be cancelled while it waits. That must strand no task and cost no attempt:
    /// call `Completer::commit` before handing tasks over, and release them if it fails.
    fn claim(&self, queue: &QueueName, max: usize, lease: Duration) -> Promise<Vec<Claimed>>;

    /// Extends a lease to `lease` from now, or fails with `Refusal::StaleLease`.
    fn renew(&self, queue: &QueueName, task: &Claimed, lease: Duration) -> Promise<()>;

    /// Ends a lease, or fails with `Refusal::StaleLease` and changes nothing.
    fn settle(&self, queue: &QueueName, task: &Claimed, how: Settlement) -> Promise<()>;

    /// Removes a pending task, whose lease goes stale. False if there is none.
    fn cancel(&self, queue: &QueueName, id: &str) -> Promise<bool>;

    /// Has a pending task wait until `due`. Its lease goes stale, and its attempts stay counted.
    /// False if there is none.
    fn reschedule(&self, queue: &QueueName, id: &str, due: Due) -> Promise<bool>;

    /// Up to `max` tasks in one state, from after the cursor.
    fn list(
        &self,
        queue: &QueueName,
        state: State,
        after: Option<Cursor>,
        max: usize,
    ) -> Promise<Page>;

    fn stats(&self, queue: &QueueName) -> Promise<Stats>;

    /// Makes the dead tasks with this id, or all, due now with no attempt counted, oldest first.
    /// One whose id is pending stays dead. Several dead tasks can have one id, and all are kept.
    fn requeue(&self, queue: &QueueName, id: Option<&str>) -> Promise<Requeued>;

    /// Deletes the dead tasks with this id, or all, and counts them.
    fn discard(&self, queue: &QueueName, id: Option<&str>) -> Promise<u64>;

    /// Finishes the operations that it has accepted, fails waiting claims and later calls with
    /// `ErrorKind::Closed`, and lets go of its files or connections. It can be called twice.
    fn close(&self) -> Promise<()>;
}

/// A task under a lease.
#[derive(Clone, Debug)]
pub(crate) struct Claimed {
    pub(crate) id: String,
    pub(crate) body: Bytes,
    /// Which delivery this is, from 1.
    pub(crate) attempt: u32,
    pub(crate) due: SystemTime,
    /// Tells this lease from every other. Only its store knows what it means.
    pub(crate) token: u128,
}

/// How a lease ends.
#[derive(Clone, Debug)]
pub(crate) enum Settlement {
    /// The task is done, and is removed.
    Ack,
    /// It waits again. The attempt stays counted.
    Retry(Due),
    /// It was not tried: it is due again at once, and the attempt is not counted.
    Release,
    /// It is dead, for this reason of at most [`MAX_REASON`](crate::limits::MAX_REASON) bytes.
    Bury(String),
}
