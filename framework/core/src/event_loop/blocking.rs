//! A group's threads for calls that block.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use super::{EventLoop, fulfil};
use crate::platform::Wait;
use crate::promise::Promise;
use crate::sync::{Condvar, Mutex};
use crate::thread::{self, JoinHandle};
use crate::time::Instant;
use crate::{Error, ErrorKind, Result, unwind};

/// A thread that has had no call for this long ends.
const KEEP_IDLE: Duration = Duration::from_secs(10);

type Job = Box<dyn FnOnce() + Send>;

pub(super) struct BlockingPool {
    name: String,
    max_threads: usize,
    max_queued: usize,
    state: Mutex<State>,
    work: Condvar,
    thread_ended: Condvar,
}

#[derive(Default)]
struct State {
    queue: VecDeque<Job>,
    threads: usize,
    idle: usize,
    /// Includes threads that have ended since the last one was started.
    handles: Vec<JoinHandle<()>>,
    closed: bool,
}

impl EventLoop {
    /// Runs `call`, which may block, on a thread that the group keeps for that, and promises its
    /// value on this loop. Calls start in order, and can be cancelled until they do.
    ///
    /// At most [`max_blocking_threads`](super::GroupBuilder::max_blocking_threads) run at once, and
    /// [`max_tasks`](super::GroupBuilder::max_tasks) wait; a further one fails its promise.
    pub fn spawn_blocking<T: Send + 'static>(
        &self,
        call: impl FnOnce() -> T + Send + 'static,
    ) -> Promise<T> {
        let (completer, promise) = self.promise();
        promise.unless_refused(self.0.blocking.submit(Box::new(|| fulfil(completer, call))))
    }
}

impl BlockingPool {
    pub(super) fn new(group: &str, max_threads: usize, max_queued: usize) -> Self {
        let (state, work, thread_ended) = Default::default();
        Self {
            name: format!("{group}-blocking"),
            max_threads,
            max_queued,
            state,
            work,
            thread_ended,
        }
    }

    fn submit(self: &Arc<Self>, job: Job) -> Result<(), (Error, Job)> {
        let Self { name, max_queued, .. } = &**self;
        let mut state = self.state.lock();
        if state.closed {
            return Err((Error::new(ErrorKind::Shutdown, format!("{name} has shut down")), job));
        }
        if state.queue.len() >= *max_queued {
            let message = format!("{name} has {max_queued} calls waiting (max_tasks)");
            return Err((Error::new(ErrorKind::Overloaded, message), job));
        }
        if state.queue.len() >= state.idle && state.threads < self.max_threads {
            let pool = self.clone();
            match thread::Builder::new().name(name).spawn(move || pool.serve()) {
                Ok(handle) => {
                    state.handles.retain(|handle| !handle.is_finished());
                    state.handles.push(handle);
                    state.threads += 1;
                }
                Err(error) if state.threads == 0 => return Err((error.into(), job)),
                Err(_) => {}
            }
        }
        state.queue.push_back(job);
        drop(state);
        self.work.notify_one();
        Ok(())
    }

    fn serve(&self) {
        let mut state = self.state.lock();
        loop {
            let (end, wait) = (Instant::now() + KEEP_IDLE, Wait::new("a blocking call to run"));
            let nothing_to_do = |state: &mut State| state.queue.is_empty() && !state.closed;
            state.idle += 1;
            state = self.work.wait_while_until(state, end, wait, nothing_to_do).0;
            state.idle -= 1;
            let Some(job) = state.queue.pop_front() else { break };
            drop(state);
            let _ = unwind::logged("a blocking call", job);
            state = self.state.lock();
        }
        state.threads -= 1;
        drop(state);
        self.thread_ended.notify_all();
    }

    pub(super) fn runs_caller(&self) -> bool {
        let me = thread::current().id();
        self.state.lock().handles.iter().any(|handle| handle.thread().id() == me)
    }

    /// Refuses further calls, and gives the accepted ones until `deadline`.
    pub(super) fn finish(&self, deadline: Instant) -> Result<()> {
        let mut state = self.state.lock();
        state.closed = true;
        if state.handles.is_empty() {
            return Ok(());
        }
        self.work.notify_all();
        let wait = Wait::new("blocking calls to end");
        let busy = |state: &mut State| state.threads > 0;
        state = self.thread_ended.wait_while_until(state, deadline, wait, busy).0;
        let unfinished = state.threads - state.idle + state.queue.len();
        let (_unstarted, handles) =
            (std::mem::take(&mut state.queue), std::mem::take(&mut state.handles));
        drop(state);
        if unfinished > 0 {
            let message = format!("the shutdown timed out with {unfinished} blocking calls left");
            return Err(Error::new(ErrorKind::TimedOut, message));
        }
        handles.into_iter().for_each(|handle| drop(handle.join()));
        Ok(())
    }
}
