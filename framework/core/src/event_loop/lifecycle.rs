//! A group's way from running, through shutting down, to terminated.

use std::sync::{Arc, Weak};
use std::time::Duration;

use super::{Call, EventLoop, Local, Rota};
use crate::inbox::{Serving, TaskList};
use crate::promise::{Completer, Promise};
use crate::sync::Mutex;
use crate::sync::primitive::atomic::{AtomicBool, Ordering};
use crate::thread::{self, JoinHandle};
use crate::time::Instant;
use crate::{Error, Result, platform, unwind};

/// What a group's handles and threads share.
pub(super) struct Lifecycle {
    pub(super) rota: Arc<Rota>,
    requested: Promise<()>,
    pub(super) shutting_down: Promise<()>,
    pub(super) terminated: Promise<()>,
    /// Whether a shutdown has begun. Reading it is no point of preemption: a simulated kill inside
    /// a destructor makes Rust leak what the function was returning.
    has_begun: AtomicBool,
    state: Mutex<State>,
}

struct State {
    begin: Option<Completer<()>>,
    drain: Option<Completer<()>>,
    end: Option<Completer<()>>,
    deadline: Instant,
    /// How many [`ShutdownDelay`]s there are.
    delays: usize,
    threads: Vec<JoinHandle<()>>,
    running: usize,
    failure: Option<Error>,
}

impl Lifecycle {
    pub(super) fn new(rota: Rota) -> Self {
        let loops = &rota.loops;
        let (begin, requested) = Promise::committed(loops[0].inbox());
        let (drain, shutting_down) = Promise::committed(loops[0].inbox());
        let (end, terminated) = Promise::committed(loops[0].inbox());
        let state = State {
            begin: Some(begin),
            drain: Some(drain),
            end: Some(end),
            deadline: Instant::NEVER,
            delays: 0,
            threads: Vec::new(),
            running: loops.len(),
            failure: None,
        };
        Self {
            rota: Arc::new(rota),
            requested,
            shutting_down,
            terminated,
            has_begun: AtomicBool::new(false),
            state: Mutex::new(state),
        }
    }

    pub(super) fn has_begun(&self) -> bool {
        self.has_begun.load(Ordering::Acquire)
    }

    /// Runs `serve` as the thread of `event_loop`.
    pub(super) fn start(
        self: &Arc<Self>,
        event_loop: &EventLoop,
        serve: impl FnOnce() -> Result<()> + Send + 'static,
    ) -> Result<()> {
        let guard = ReleaseIfKilled(self.clone(), event_loop.clone());
        let body = move || guard.0.loop_ended(unwind::logged("an event loop", serve).flatten());
        let thread = thread::Builder::new().name(event_loop.name()).spawn(body)?;
        self.state.lock().threads.push(thread);
        Ok(())
    }

    /// Begins to shut down, unless that has begun.
    pub(super) fn shut_down(self: &Arc<Self>, timeout: Duration) {
        let deadline = Instant::now() + timeout;
        let mut state = self.state.lock();
        let Some(begin) = state.begin.take() else { return };
        state.deadline = deadline;
        self.has_begun.store(true, Ordering::Release);
        let is_delayed = state.delays > 0 && !timeout.is_zero();
        drop(state);
        begin.succeed(());
        if !is_delayed {
            return self.drain();
        }
        // Each loop keeps the time, since any one of them may be stuck.
        for event_loop in &self.rota.loops {
            let this = self.clone();
            if event_loop.execute_after(timeout / 2, move || this.drain()).is_err() {
                self.drain();
            }
        }
    }

    /// Has the loops close their listeners and channels, unless they have been told to.
    fn drain(&self) {
        let mut state = self.state.lock();
        let (Some(drain), deadline) = (state.drain.take(), state.deadline) else { return };
        drop(state);
        drain.succeed(());
        for event_loop in &self.rota.loops {
            event_loop.inbox().set_shutdown_deadline(deadline);
            event_loop.inbox().push(|| Local::of_task().announce_shutdown());
        }
    }

    /// Counts a loop out. The last one waits for the group's other threads, and ends the group.
    pub(super) fn loop_ended(self: &Arc<Self>, outcome: Result<()>) {
        if platform::is_killed() {
            return;
        }
        if outcome.is_err() {
            self.shut_down(Duration::ZERO);
        }
        let mut state = self.state.lock();
        state.failure = state.failure.take().or(outcome.err());
        state.running -= 1;
        if state.running > 0 {
            return;
        }
        let me = thread::current().id();
        let others: Vec<_> = state.threads.extract_if(.., |t| t.thread().id() != me).collect();
        let (end, failure, deadline) = (state.end.take(), state.failure.take(), state.deadline);
        drop(state);
        others.into_iter().for_each(|thread| drop(thread.join()));
        let blocking = self.rota.loops[0].0.blocking.finish(deadline);
        if let Some(end) = end {
            end.complete(failure.map_or(blocking, Err));
        }
    }

    /// Blocks until the last thread has ended, unless the caller is one that must not wait.
    pub(super) fn join(&self) {
        let on_a_loop = Serving::current().inbox.borrow().is_some();
        if on_a_loop || platform::is_killed() || self.rota.loops[0].0.blocking.runs_caller() {
            return;
        }
        let me = thread::current().id();
        if self.state.lock().threads.iter().any(|thread| thread.thread().id() == me) {
            return;
        }
        let _ = self.terminated.clone().wait();
        let last = std::mem::take(&mut self.state.lock().threads);
        last.into_iter().for_each(|thread| drop(thread.join()));
    }
}

/// Keeps a group serving after it has been asked to shut down, until this is dropped; see
/// [`EventLoopGroup::delay_shutdown`](crate::EventLoopGroup::delay_shutdown).
#[derive(Debug)]
#[must_use = "the delay ends when this is dropped"]
pub struct ShutdownDelay {
    lifecycle: Weak<Lifecycle>,
    requested: Promise<()>,
}

impl ShutdownDelay {
    pub(super) fn new(lifecycle: &Arc<Lifecycle>) -> Self {
        lifecycle.state.lock().delays += 1;
        Self { lifecycle: Arc::downgrade(lifecycle), requested: lifecycle.requested.clone() }
    }

    /// Succeeds when the group is asked to shut down.
    pub fn requested(&self) -> Promise<()> {
        self.requested.clone()
    }
}

impl Drop for ShutdownDelay {
    fn drop(&mut self) {
        let Some(lifecycle) = self.lifecycle.upgrade().filter(|_| !platform::is_killed()) else {
            return;
        };
        let mut state = lifecycle.state.lock();
        state.delays -= 1;
        let is_due = state.delays == 0 && state.begin.is_none();
        drop(state);
        if is_due {
            lifecycle.drain();
        }
    }
}

/// Frees the listeners of a killed host's group, and the tasks of a loop that was killed before its
/// first turn. Both may well hold a handle to that group.
struct ReleaseIfKilled(Arc<Lifecycle>, EventLoop);

impl Drop for ReleaseIfKilled {
    fn drop(&mut self) {
        if platform::is_killed() {
            self.1.inbox().close();
            self.1.inbox().take(&mut TaskList::default());
            let mut state = self.0.state.lock();
            let _completers = (state.begin.take(), state.drain.take(), state.end.take());
            drop(state);
        }
    }
}

impl Local {
    fn announce_shutdown(&self) {
        self.shutdown_announced.set(true);
        self.drivers.keys().into_iter().for_each(|key| self.drive(key, Call::Shutdown));
    }
}
