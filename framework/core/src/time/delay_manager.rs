//! A delay queue with threads that run what falls due.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::{DelayKey, DelayQueue};
use crate::sync::Mutex;
use crate::thread::{self, JoinHandle};
use crate::{Error, ErrorKind, Result, inbox, platform, unwind};

/// A task of a [`DelayManager`] that runs closures.
pub type DelayedTask = Box<dyn FnOnce() + Send>;

/// Runs the items of a [`DelayQueue`] on a fixed pool of threads, as they fall due.
///
/// An item stays in the queue until a worker is free, so it can be removed or reset until it
/// starts. A panic is logged, and its worker goes on. Dropping the manager shuts it down.
///
/// ```
/// # use std::time::Duration;
/// # use tickwire::time::DelayManager;
/// let manager = DelayManager::new(4)?;
/// manager.schedule(Duration::from_secs(1800), || println!("the order has expired"))?;
/// assert_eq!(manager.pending(), 1);
/// assert_eq!(manager.shutdown().len(), 1);
/// # Ok::<(), tickwire::Error>(())
/// ```
pub struct DelayManager<T = DelayedTask> {
    queue: DelayQueue<T>,
    workers: Vec<JoinHandle<()>>,
}

impl DelayManager {
    /// Starts `workers` threads, named `delay-0` and so on, that run closures.
    pub fn new(workers: usize) -> Result<Self> {
        Self::serve(DelayQueue::new(), workers, |task| task())
    }

    /// Runs `task` on a worker after `delay`. It fails if the queue is full or closed.
    pub fn schedule(
        &self,
        delay: Duration,
        task: impl FnOnce() + Send + 'static,
    ) -> Result<DelayKey> {
        self.queue.put(Box::new(task), delay)
    }
}

impl<T: Send + 'static> DelayManager<T> {
    /// Starts `workers` threads that give each due item of `queue` to `run`. Unlike closures, the
    /// items that a [`shutdown`](Self::shutdown) returns can be looked at and saved.
    ///
    /// If not every thread can be started, it fails, and the queue stays open with its items.
    pub fn serve(
        queue: DelayQueue<T>,
        workers: usize,
        run: impl Fn(T) + Send + Sync + 'static,
    ) -> Result<Self> {
        if workers == 0 {
            let message = "a delay manager's workers must be at least 1";
            return Err(Error::new(ErrorKind::InvalidInput, message));
        }
        let run = Arc::new(run);
        // Held until all have started. Workers that then find it false leave.
        let gate = Arc::new(Mutex::new(false));
        let mut all_started = gate.lock();
        let start = |index| {
            let (queue, run, gate) = (queue.clone(), run.clone(), gate.clone());
            thread::Builder::new().name(format!("delay-{index}")).spawn(move || {
                let wanted = *gate.lock();
                while wanted && let Ok(item) = queue.take() {
                    let _ = unwind::logged("a delayed task", || run(item));
                }
            })
        };
        let workers = (0..workers).map(start).collect::<Result<_, _>>();
        let workers = workers.map_err(|e| Error::from(e).context("cannot start a delay worker"))?;
        *all_started = true;
        Ok(Self { queue, workers })
    }
}

impl<T> DelayManager<T> {
    /// Its queue, to put, remove and reset items. A clone lets a task schedule another.
    pub fn queue(&self) -> &DelayQueue<T> {
        &self.queue
    }

    /// How many items have not started.
    pub fn pending(&self) -> usize {
        self.queue.len()
    }

    /// Closes the queue, and returns the items that have not started, earliest first. It waits for
    /// those that are running, unless it is called on a loop that serves sockets.
    pub fn shutdown(mut self) -> Vec<T> {
        self.halt()
    }

    fn halt(&mut self) -> Vec<T> {
        let (unrun, workers) = (self.queue.close(), std::mem::take(&mut self.workers));
        if !platform::is_killed() && inbox::check_may_block("a shutdown").is_ok() {
            let me = thread::current().id();
            let others = workers.into_iter().filter(|worker| worker.thread().id() != me);
            others.for_each(|worker| drop(worker.join()));
        }
        unrun
    }
}

impl<T> Drop for DelayManager<T> {
    fn drop(&mut self) {
        if !self.workers.is_empty() {
            self.halt();
        }
    }
}

impl<T> fmt::Debug for DelayManager<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DelayManager").field("workers", &self.workers.len()).finish_non_exhaustive()
    }
}
