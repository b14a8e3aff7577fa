//! A task in a consumer's hands.

use std::fmt;
use std::time::{Duration, SystemTime};

use tickwire::Promise;
use tickwire::bytes::Bytes;

use crate::backend::{Claimed, Settlement};
use crate::limits::{self, MAX_REASON};
use crate::{Due, Queue};

/// A task that has been claimed, and its lease.
///
/// Each call that ends the lease succeeds once that is durable. If the lease has ended already, it
/// fails with [`Refusal::StaleLease`](crate::Refusal) and changes nothing. A delivery that is only
/// dropped comes back when its lease runs out.
#[derive(Clone)]
pub struct Delivery {
    pub(crate) queue: Queue,
    pub(crate) task: Claimed,
}

impl Delivery {
    /// The task's id.
    pub fn id(&self) -> &str {
        &self.task.id
    }

    /// The task's body.
    pub fn body(&self) -> &Bytes {
        &self.task.body
    }

    /// Which delivery of the task this is, from 1.
    pub fn attempt(&self) -> u32 {
        self.task.attempt
    }

    /// When it was due.
    pub fn due(&self) -> SystemTime {
        self.task.due
    }

    /// The queue that it came from.
    pub fn queue(&self) -> &Queue {
        &self.queue
    }

    /// Extends the lease to `lease` from now.
    pub fn renew(&self, lease: Duration) -> Promise<()> {
        let check = limits::check_lease(lease);
        self.queue.checked(check, |store, queue| store.renew(queue, &self.task, lease))
    }

    /// Removes the task, as done.
    pub fn ack(&self) -> Promise<()> {
        self.settle(Ok(()), Settlement::Ack)
    }

    /// Has the task delivered again when it is `due`.
    pub fn retry(&self, due: impl Into<Due>) -> Promise<()> {
        let due = due.into();
        self.settle(due.check(), Settlement::Retry(due))
    }

    /// Gives the task back untried. It is due at once, and this attempt does not count.
    pub fn release(&self) -> Promise<()> {
        self.settle(Ok(()), Settlement::Release)
    }

    /// Makes the task dead. The first 1,024 bytes of `reason` are kept with it.
    pub fn bury(&self, reason: impl Into<String>) -> Promise<()> {
        let mut reason = reason.into();
        reason.truncate(reason.floor_char_boundary(MAX_REASON));
        self.settle(Ok(()), Settlement::Bury(reason))
    }

    fn settle(&self, check: tickwire::Result<()>, how: Settlement) -> Promise<()> {
        self.queue.checked(check, |store, queue| store.settle(queue, &self.task, how))
    }
}

impl fmt::Debug for Delivery {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Delivery")
            .field("queue", &self.queue.name())
            .field("id", &self.id())
            .field("attempt", &self.attempt())
            .finish_non_exhaustive()
    }
}
