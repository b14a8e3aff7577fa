//! Event loops and their groups.
//!
//! [`EventLoop`] is the handle that any thread holds. [`Local`] is what the loop's own thread
//! holds, and `Runner` turns it.

mod blocking;
mod budget;
mod drivers;
mod futures;
mod group;
mod lifecycle;
mod local;
mod runner;
mod stats;
mod timers;

use std::fmt;
use std::sync::{Arc, Weak};

pub(crate) use drivers::{Call, Driver, Key, Life};
pub(crate) use futures::{FutureKey, contained};
pub(crate) use group::Rota;
pub use group::{EventLoopGroup, GroupBuilder};
pub use lifecycle::ShutdownDelay;
pub(crate) use local::Local;
pub(crate) use runner::Runner;
pub(crate) use stats::Counters;
pub use stats::LoopStats;
pub(crate) use timers::Period;
pub use timers::Timer;

use crate::inbox::{Duty, Inbox, Serving};
use crate::promise::{Completer, Promise};
use crate::{Error, ErrorKind, Result, unwind};

/// A handle to one event loop: a thread that serves channels, timers, tasks and futures.
///
/// Each turn of the loop polls, then runs I/O callbacks, due timers and tasks, each under a budget
/// so that none starves the others. With nothing to run, it sleeps until its next deadline.
/// The handle can be cloned and sent anywhere; it does not keep the loop running.
///
/// ```
/// let group = tickwire::EventLoopGroup::new(1)?;
/// let event_loop = group.next().clone();
/// assert!(!event_loop.is_current());
/// assert!(group.next().submit(move || event_loop.is_current()).wait()?);
/// # Ok::<(), tickwire::Error>(())
/// ```
#[derive(Clone)]
pub struct EventLoop(Arc<Identity>);

struct Identity {
    inbox: Arc<Inbox>,
    counters: Counters,
    index: usize,
    group: Weak<group::Owner>,
    blocking: Arc<blocking::BlockingPool>,
}

impl EventLoop {
    /// The loop that is running the caller.
    pub fn current() -> Option<Self> {
        Local::current().map(|local| local.event_loop.clone())
    }

    /// Whether this loop is running the caller.
    pub fn is_current(&self) -> bool {
        Serving::current().serves(self.inbox())
    }

    /// The name of its thread: the group's name and the loop's index, as in `loop-0`.
    pub fn name(&self) -> &str {
        &self.inbox().name
    }

    /// Its place in its group, from zero.
    pub fn index(&self) -> usize {
        self.0.index
    }

    /// Its group, unless every handle to that has been dropped.
    pub fn group(&self) -> Option<EventLoopGroup> {
        self.0.group.upgrade().map(group::Owner::handle)
    }

    /// Queues `task`. Tasks run one at a time, in the order queued, and never inside this call. A
    /// panic is logged.
    ///
    /// The task is refused if the loop has shut down, or has [`max_tasks`](GroupBuilder::max_tasks)
    /// waiting.
    #[inline]
    pub fn execute(&self, task: impl FnOnce() + Send + 'static) -> Result<()> {
        self.inbox().submit(task).map_err(|(error, _)| error)
    }

    /// As [`execute`](Self::execute), with a promise of the task's value. A refusal or a panic
    /// fails the promise, and it can be cancelled until the task starts.
    #[must_use = "a refusal shows only in the promise; `execute` returns it"]
    pub fn submit<T: Send + 'static>(
        &self,
        task: impl FnOnce() -> T + Send + 'static,
    ) -> Promise<T> {
        let (completer, promise) = self.promise();
        promise.unless_refused(self.inbox().submit(|| fulfil(completer, task)))
    }

    /// A pending promise whose listeners run on this loop, and the means to complete it.
    #[inline]
    pub fn promise<T: Send + 'static>(&self) -> (Completer<T>, Promise<T>) {
        Promise::pending(self.inbox())
    }

    /// A promise that has its result already.
    pub fn completed<T: Send + 'static>(&self, result: Result<T>) -> Promise<T> {
        Promise::ready(self.inbox(), result)
    }

    /// The promise of all the values, in the order given. The first failure fails it at once, and
    /// the other operations go on. It cannot be cancelled.
    pub fn all<T: Send + 'static>(
        &self,
        promises: impl IntoIterator<Item = Promise<T>>,
    ) -> Promise<Vec<T>> {
        Promise::gather(self.inbox(), promises.into_iter().collect())
    }

    pub(crate) fn check_does_io(&self) -> Result<()> {
        if self.inbox().duty != Duty::Tasks { Ok(()) } else { Err(self.serves_no_socket()) }
    }

    fn serves_no_socket(&self) -> Error {
        let message =
            format!("event loop {} is for tasks alone, and serves no socket", self.name());
        Error::new(ErrorKind::InvalidInput, message)
    }

    #[inline]
    pub(crate) fn inbox(&self) -> &Arc<Inbox> {
        &self.0.inbox
    }
}

/// Runs `task` for its promise, unless that has been cancelled.
fn fulfil<T: Send + 'static>(completer: Completer<T>, task: impl FnOnce() -> T) {
    if completer.commit() {
        completer.complete(unwind::logged("a task", task));
    }
}

impl PartialEq for EventLoop {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for EventLoop {}

impl fmt::Debug for EventLoop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("EventLoop").field(&self.name()).finish()
    }
}
