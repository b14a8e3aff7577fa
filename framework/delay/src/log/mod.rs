//! The embedded store: a log of records in a directory, an index in memory, and one thread that
//! owns both. `docs/delayed-tasks-log.md` gives the format, and why a crash loses nothing.

mod claims;
mod compaction;
mod directory;
mod engine;
mod index;
mod leases;
mod ledger;
mod mailbox;
mod record;
mod recovery;
mod replay;
mod segments;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use tickwire::thread::{self, ThreadId};
use tickwire::time::wall_clock;
use tickwire::{Completer, Error, EventLoop, EventLoopGroup, Promise, Result};

use self::engine::Engine;
use self::ledger::Ledger;
use self::mailbox::{Claim, Mailbox, Request};
use crate::backend::{Backend, Claimed, QueueName, Settlement};
use crate::limits::invalid;
use crate::{Abilities, Cursor, Due, Page, Put, Requeued, State, Stats, Task};

/// The settings of the embedded log, for [`Store::open_log`](crate::Store::open_log). They can
/// differ from one opening to the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct LogOptions {
    segment_size: u64,
}

impl LogOptions {
    const MAX_SEGMENT_SIZE: u64 = 256 << 20;

    /// The bytes after which a new file is begun, from 512 B to 256 MiB. Space is given back a file
    /// at a time. 16 MiB by default; a small one brings compaction into a short test.
    pub fn segment_size(self, segment_size: u64) -> Self {
        Self { segment_size }
    }

    fn check(self) -> Result<()> {
        match self.segment_size {
            512..=Self::MAX_SEGMENT_SIZE => Ok(()),
            size => Err(invalid(format!("a segment has from 512 B to 256 MiB, not {size} B"))),
        }
    }
}

impl Default for LogOptions {
    fn default() -> Self {
        Self { segment_size: 16 << 20 }
    }
}

/// The callers' side of an open log.
struct Embedded {
    event_loop: EventLoop,
    mailbox: Arc<Mailbox>,
    thread: ThreadId,
    closed: Promise<()>,
}

pub(crate) fn open(
    group: &EventLoopGroup,
    dir: &Path,
    options: LogOptions,
) -> Promise<Box<dyn Backend>> {
    let event_loop = group.next().clone();
    if dir.as_os_str().is_empty() {
        return event_loop.completed(Err(invalid("the store's location is empty")));
    }
    let ((completer, opened), dir) = (event_loop.promise(), dir.to_owned());
    let theirs = event_loop.clone();
    let started = options.check().and_then(|()| {
        let builder = thread::Builder::new().name("delay-log");
        let started = builder.spawn(move || run(theirs, dir, options, completer));
        started.map_err(|error| Error::from(error).context("cannot start the log's thread"))
    });
    started.map_or_else(|error| event_loop.completed(Err(error)), |_| opened)
}

fn run(
    event_loop: EventLoop,
    dir: PathBuf,
    options: LogOptions,
    opened: Completer<Box<dyn Backend>>,
) {
    let (log, index) = match recovery::open(&dir, options) {
        Ok(recovered) => recovered,
        Err(error) => {
            opened.fail(error.context(format_args!("cannot open the store in {dir:?}")));
            return;
        }
    };
    let (mailbox, (finished, closed)) = (Arc::<Mailbox>::default(), event_loop.promise());
    finished.commit();
    let thread = thread::current().id();
    opened.succeed(Box::new(Embedded { event_loop, mailbox: mailbox.clone(), thread, closed }));
    let engine = Engine::new(&mailbox, Ledger { log, index, leases: <_>::default() });
    let outcome = thread::catch_panic("the task log", || engine.run());
    let outcome = outcome.inspect_err(|panic| mailbox.abandon(&engine::stopped(panic)));
    finished.complete(outcome.flatten());
}

impl Embedded {
    fn ask<T: Send + 'static>(
        &self,
        operation: impl FnOnce(&mut Ledger) -> Result<T> + Send + 'static,
    ) -> Promise<T> {
        let (completer, promise) = self.event_loop.promise();
        self.mailbox.send(Request::Other(Box::new((operation, completer))), 0, 0);
        promise
    }
}

impl Backend for Embedded {
    fn event_loop(&self) -> &EventLoop {
        &self.event_loop
    }

    fn abilities(&self) -> Abilities {
        Abilities::ALL
    }

    fn put(&self, queue: &QueueName, task: Task) -> Promise<Put> {
        let ((completer, promise), bytes) = (self.event_loop.promise(), task.body.len());
        self.mailbox.send(Request::Put(queue.clone(), task, completer), 1, bytes);
        promise
    }

    fn put_all(&self, queue: &QueueName, tasks: Vec<Task>) -> Promise<Vec<Put>> {
        let (count, bytes) = (tasks.len(), tasks.iter().map(|task| task.body.len()).sum());
        let ((completer, promise), queue) = (self.event_loop.promise(), queue.clone());
        let put_all = move |ledger: &mut Ledger| {
            let now = wall_clock();
            tasks.into_iter().map(|task| ledger.put(&queue, task, now)).collect()
        };
        self.mailbox.send(Request::Other(Box::new((put_all, completer))), count, bytes);
        promise
    }

    fn claim(&self, queue: &QueueName, max: usize, lease: Duration) -> Promise<Vec<Claimed>> {
        let (completer, promise) = self.event_loop.promise();
        self.mailbox.send(Request::Claim(queue.clone(), Claim { max, lease, completer }), 0, 0);
        promise
    }

    fn renew(&self, _queue: &QueueName, task: &Claimed, lease: Duration) -> Promise<()> {
        let token = task.token;
        self.ask(move |ledger| ledger.renew(token, lease))
    }

    fn settle(&self, _queue: &QueueName, task: &Claimed, how: Settlement) -> Promise<()> {
        let token = task.token;
        self.ask(move |ledger| ledger.settle(token, how))
    }

    fn cancel(&self, queue: &QueueName, id: &str) -> Promise<bool> {
        let (queue, id) = (queue.clone(), id.to_owned());
        self.ask(move |ledger| ledger.cancel(&queue, &id))
    }

    fn reschedule(&self, queue: &QueueName, id: &str, due: Due) -> Promise<bool> {
        let (queue, id) = (queue.clone(), id.to_owned());
        self.ask(move |ledger| ledger.reschedule(&queue, &id, due))
    }

    fn list(
        &self,
        queue: &QueueName,
        state: State,
        after: Option<Cursor>,
        max: usize,
    ) -> Promise<Page> {
        let queue = queue.clone();
        self.ask(move |ledger| ledger.list(&queue, state, after.as_ref(), max))
    }

    fn stats(&self, queue: &QueueName) -> Promise<Stats> {
        let queue = queue.clone();
        self.ask(move |ledger| Ok(ledger.stats(&queue)))
    }

    fn requeue(&self, queue: &QueueName, id: Option<&str>) -> Promise<Requeued> {
        let (queue, id) = (queue.clone(), id.map(String::from));
        self.ask(move |ledger| ledger.requeue(&queue, id.as_deref()))
    }

    fn discard(&self, queue: &QueueName, id: Option<&str>) -> Promise<u64> {
        let (queue, id) = (queue.clone(), id.map(String::from));
        self.ask(move |ledger| ledger.discard(&queue, id.as_deref()))
    }

    fn close(&self) -> Promise<()> {
        self.mailbox.close(engine::closed());
        self.closed.clone()
    }
}

/// It waits where it may, so that a `main` that returns has finished its puts, and so that the
/// directory can be opened again at once.
impl Drop for Embedded {
    fn drop(&mut self) {
        let closed = self.close();
        if thread::current().id() != self.thread {
            let _ = closed.wait();
        }
    }
}
