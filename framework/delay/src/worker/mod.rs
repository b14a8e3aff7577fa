//! Running a handler for each task, on a pool of threads.

mod crew;
mod shift;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use tickwire::thread::{self, ThreadId};
use tickwire::time::Backoff;
use tickwire::{Error, Promise, Result};

use self::crew::Crew;
use self::shift::Shift;
use crate::limits::{check_batch, check_lease, invalid};
use crate::{Delivery, Due, Queue};

/// Threads that run a handler for each task of a queue, as it falls due.
///
/// A task's lease is renewed while its handler runs. An error or a panic has the task tried again
/// after a backoff, and after its last attempt it is dead. A task can be handled twice, as when the
/// process dies just after its handler, so a handler should do no harm the second time.
///
/// Dropping the worker [stops](Self::stop) it and, except on an event loop, waits for that.
///
/// ```
/// # use tickwire::{EventLoopGroup, sync::mpsc};
/// # use tickwire_delay::{Store, Task};
/// # let dir = tempfile::tempdir()?;
/// # let (group, (outbox, sent)) = (EventLoopGroup::new(1)?, mpsc::channel());
/// let texts = Store::open(&group, dir.path()).wait()?.queue("texts")?;
/// let worker = texts.worker().threads(2).start(move |task| {
///     outbox.send(task.body().clone()).map_err(tickwire::Error::other)
/// })?;
/// texts.put(Task::new("hello")).wait()?;
/// assert_eq!(sent.recv().unwrap(), "hello");
/// worker.stop().wait()?;
/// # Ok::<(), tickwire::Error>(())
/// ```
#[must_use = "a worker stops when it is dropped"]
pub struct Worker {
    crew: Arc<Crew>,
    threads: Vec<ThreadId>,
    stopped: Promise<()>,
}

/// The settings of a [`Worker`].
#[derive(Clone, Debug)]
#[must_use]
pub struct WorkerBuilder {
    queue: Queue,
    threads: usize,
    batch: usize,
    lease: Duration,
    max_attempts: u32,
    backoff: Backoff,
}

/// What a handler wants done with its task. One that returns `Ok(())` means [`Done`](Self::Done).
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// Remove it.
    Done,
    /// Deliver it again at this time, in place of the backoff's, unless this was its last attempt.
    Retry(Due),
    /// Make it dead now, for this reason: no further attempt can help.
    Dead(String),
}

impl From<()> for Outcome {
    fn from((): ()) -> Self {
        Self::Done
    }
}

impl WorkerBuilder {
    pub(crate) fn new(queue: Queue) -> Self {
        let backoff = Backoff::exponential(Duration::from_secs(1), Duration::from_secs(3600));
        let (lease, backoff) = (Duration::from_secs(30), backoff.jitter(0.2));
        Self { queue, threads: 4, batch: 1, lease, max_attempts: 20, backoff }
    }

    /// How many handlers can run at once. 4 by default.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads, ..self }
    }

    /// How many due tasks a thread claims at once, to handle in turn. 1 by default. More is quicker
    /// for short handlers, but they wait for one another, and a crash costs each an attempt.
    pub fn batch(self, batch: usize) -> Self {
        Self { batch, ..self }
    }

    /// How long a task stays with a worker that has fallen silent. 30 s by default. It is renewed
    /// after each third of that.
    pub fn lease(self, lease: Duration) -> Self {
        Self { lease, ..self }
    }

    /// How many deliveries a task gets, those that a crash cut short included. 20 by default.
    pub fn max_attempts(self, max_attempts: u32) -> Self {
        Self { max_attempts, ..self }
    }

    /// The delays after failures. By default they double from 1 s to an hour, less up to a fifth.
    /// If the backoff gives up, the task is dead.
    pub fn backoff(self, backoff: Backoff) -> Self {
        Self { backoff, ..self }
    }

    /// Starts the threads, named `delay-worker-0` and so on. The handler may block.
    pub fn start<T: Into<Outcome>>(
        self,
        handler: impl Fn(&Delivery) -> Result<T> + Send + Sync + 'static,
    ) -> Result<Worker> {
        self.check()?;
        let (finished, stopped) = self.queue.store.backend().event_loop().promise();
        finished.commit();
        let (crew, threads) = (Arc::new(Crew::default()), Vec::new());
        let mut worker = Worker { crew: crew.clone(), threads, stopped };
        let handler = Arc::new(move |task: &Delivery| handler(task).map(Into::into));
        // The keeper ends with the last member, so this one stands in while the others start.
        let (_starting, lease) = (crew.join(), self.lease);
        let keeper = crew.clone();
        worker.spawn("delay-leases".into(), move || _ = finished.complete(keeper.keep(lease)))?;
        for index in 0..self.threads {
            let shift = Shift::new(self.clone(), crew.join(), handler.clone());
            worker.spawn(format!("delay-worker-{index}"), move || shift.run())?;
        }
        Ok(worker)
    }

    fn check(&self) -> Result<()> {
        if self.threads == 0 || self.max_attempts == 0 {
            return Err(invalid("a worker's threads and max_attempts must be at least 1"));
        }
        check_batch(self.batch).and(check_lease(self.lease))
    }
}

impl Worker {
    /// Stops claiming, lets the running handlers finish, gives back the tasks that have not started,
    /// and returns [`stopped`](Self::stopped).
    pub fn stop(&self) -> Promise<()> {
        self.crew.stop(Ok(()));
        self.stopped()
    }

    /// Finishes when the last handler has ended and the store has answered for its task. It fails
    /// if the worker stopped by itself, which it does when its store closes or stops.
    pub fn stopped(&self) -> Promise<()> {
        self.stopped.clone()
    }

    fn spawn(&mut self, name: String, body: impl FnOnce() + Send + 'static) -> Result<()> {
        let started = thread::Builder::new().name(name).spawn(body);
        let started =
            started.map_err(|error| Error::from(error).context("cannot start a worker"))?;
        self.threads.push(started.thread().id());
        Ok(())
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        let stopped = self.stop();
        if !self.threads.contains(&thread::current().id()) {
            let _ = stopped.wait();
        }
    }
}

impl fmt::Debug for Worker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Worker").field("stopped", &self.stopped).finish_non_exhaustive()
    }
}
