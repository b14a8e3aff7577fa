//! An event loop's queue of tasks and its timers, and the wake-up that goes with them.
//!
//! One flag under the queue's lock, `awake`, says that the loop will look here again before it
//! blocks. Whoever sets it owes the loop a wake-up, and only the loop clears it, on finding the
//! queue empty. So a burst shares one wake-up, none is lost, and a loop that is busy with I/O
//! alone never touches the lock.

mod alarms;
mod task_list;

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::task::Waker;

use alarms::Alarms;
pub(crate) use alarms::{Alarm, Owner};

use crate::platform::with_thread_state;
use crate::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use crate::sync::{Mutex, MutexGuard};
use crate::time::Instant;
use crate::{Error, ErrorKind, Result};

pub(crate) type TaskList = task_list::TaskList<Inbox>;

/// What an idle loop keeps of each list's memory.
const IDLE_BYTES: usize = 1 << 20;

pub(crate) struct Inbox {
    pub(crate) name: String,
    pub(crate) duty: Duty,
    max_pending: u64,
    state: Apart<Mutex<State>>,
    /// How many users' tasks have started. Submitters read it only when near the limit.
    started: Apart<AtomicU64>,
    /// A copy of `closed` for the loop's own tasks, which can trust it: only the loop closes.
    closing: AtomicBool,
    alarms: Alarms,
    /// When a shutdown must be over. It passes the tasks, or a long queue would put it off.
    shutdown_deadline: AtomicU64,
}

/// What a loop is for, which decides whether code on it may block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Duty {
    /// It serves many sockets, and so must never block.
    Sockets,
    /// It serves a socket that has the thread to itself.
    OneSocket,
    Tasks,
}

/// Keeps what one thread writes all the time off the cache lines that others read.
struct Apart<T>(T, #[expect(dead_code)] [u8; 64]);

#[derive(Default)]
struct State {
    tasks: TaskList,
    awake: bool,
    closed: bool,
    waker: Option<Waker>,
    submitted: u64,
    started_at_least: u64,
}

/// The inbox whose loop runs on this thread.
#[derive(Default)]
pub(crate) struct Serving {
    pub(crate) inbox: RefCell<Option<Arc<Inbox>>>,
    /// The loop's own copy of `awake`.
    pub(crate) has_work: Cell<bool>,
}

impl Serving {
    pub(crate) fn current() -> Rc<Self> {
        with_thread_state(|state| state.get())
    }

    pub(crate) fn serves(&self, inbox: &Inbox) -> bool {
        self.inbox.borrow().as_deref().is_some_and(|served| std::ptr::eq(served, inbox))
    }
}

impl Inbox {
    pub(crate) fn new(name: String, duty: Duty, max_pending: usize, max_timers: usize) -> Self {
        Self {
            name,
            duty,
            max_pending: max_pending as u64,
            // A loop looks at its inbox when it starts.
            state: Apart(Mutex::new(State { awake: true, ..State::default() }), [0; 64]),
            started: Apart(AtomicU64::new(0), [0; 64]),
            closing: AtomicBool::new(false),
            alarms: Alarms::new(max_timers),
            shutdown_deadline: AtomicU64::new(u64::MAX),
        }
    }

    /// Queues the framework's own work, which has no limit here. False, and the task is dropped,
    /// if the loop has gone.
    #[inline]
    pub(crate) fn push(&self, task: impl FnOnce() + Send + 'static) -> bool {
        self.push_with(|_| task())
    }

    #[inline]
    pub(crate) fn push_with(&self, task: impl FnOnce(&Self) + Send + 'static) -> bool {
        let state = self.state.0.lock();
        if state.closed {
            drop(state);
            return false;
        }
        self.enqueue(state, task);
        true
    }

    /// Queues a user's task. A refusal hands it back, so that its promise can fail with the
    /// reason before it is dropped.
    #[inline]
    pub(crate) fn submit<F>(&self, task: F) -> Result<(), (Error, F)>
    where
        F: FnOnce() + Send + 'static,
    {
        let mut state = self.state.0.lock();
        if state.submitted - state.started_at_least >= self.max_pending {
            state.started_at_least = state.started_at_least.max(self.started.0.peek());
        }
        if state.closed || state.submitted - state.started_at_least >= self.max_pending {
            return Err((if state.closed { self.gone() } else { self.full() }, task));
        }
        state.submitted += 1;
        self.enqueue(state, move |inbox| {
            let started = &inbox.started.0;
            started.poke(started.peek() + 1);
            task();
        });
        Ok(())
    }

    #[inline]
    fn enqueue(
        &self,
        mut state: MutexGuard<'_, State>,
        task: impl FnOnce(&Inbox) + Send + 'static,
    ) {
        state.tasks.push(task);
        if !state.awake {
            self.wake(state);
        }
    }

    fn wake(&self, mut state: MutexGuard<'_, State>) {
        state.awake = true;
        let serving = Serving::current();
        if serving.serves(self) {
            serving.has_work.set(true);
        } else if let Some(waker) = state.waker.clone() {
            drop(state);
            waker.wake();
        }
    }

    /// Has the loop look at its deadlines again. Its own thread does so before it blocks anyway.
    fn wake_from_afar(&self) {
        if !Serving::current().serves(self) {
            let state = self.state.0.lock();
            if !state.awake {
                self.wake(state);
            }
        }
    }

    /// The task that announces a shutdown comes after this, and wakes the loop.
    pub(crate) fn set_shutdown_deadline(&self, deadline: Instant) {
        self.shutdown_deadline.poke(deadline.as_nanos());
    }

    #[inline]
    pub(crate) fn shutdown_deadline(&self) -> Instant {
        Instant::from_nanos(self.shutdown_deadline.peek())
    }

    pub(crate) fn set_waker(&self, waker: Waker) {
        self.state.0.lock().waker = Some(waker);
    }

    /// Moves everything queued into the loop's own list, which must have been run. If there is
    /// nothing, returns false, and the next submission wakes the loop.
    pub(crate) fn take(&self, tasks: &mut TaskList) -> bool {
        tasks.recycle();
        let mut state = self.state.0.lock();
        std::mem::swap(&mut state.tasks, tasks);
        state.awake = !tasks.is_empty();
        if !state.awake {
            state.tasks.shrink_to(IDLE_BYTES);
            tasks.shrink_to(IDLE_BYTES);
        }
        state.awake
    }

    /// Refuses all further work, unless some is queued.
    pub(crate) fn close_if_empty(&self) -> bool {
        let mut state = self.state.0.lock();
        state.closed |= state.tasks.is_empty();
        state.closed
    }

    /// Refuses all further work, and lets go of the waker's descriptor.
    pub(crate) fn close(&self) {
        self.closing.store(true, Ordering::Relaxed);
        let mut state = self.state.0.lock();
        state.closed = true;
        let _waker = state.waker.take();
        drop(state);
    }

    #[inline]
    pub(crate) fn is_open_to_its_loop(&self) -> bool {
        !self.closing.load(Ordering::Relaxed)
    }

    /// How many users' tasks have yet to start.
    pub(crate) fn queued(&self) -> u64 {
        let state = self.state.0.lock();
        if state.closed && state.tasks.is_empty() {
            0
        } else {
            state.submitted - self.started.0.peek()
        }
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.state.0.lock().closed
    }

    #[cold]
    pub(crate) fn gone(&self) -> Error {
        Error::new(ErrorKind::Shutdown, format!("event loop {} has shut down", self.name))
    }

    #[cold]
    fn full(&self) -> Error {
        let Self { name, max_pending, .. } = self;
        let message = format!("event loop {name} has {max_pending} tasks waiting (max_tasks)");
        Error::new(ErrorKind::Overloaded, message)
    }
}

/// Fails on a thread that serves sockets: blocking there would stall them all.
pub(crate) fn check_may_block(call: &str) -> Result<()> {
    match Serving::current().inbox.borrow().as_deref() {
        Some(inbox) if inbox.duty == Duty::Sockets => Err(would_block(call, inbox)),
        _ => Ok(()),
    }
}

pub(crate) fn would_block(call: &str, inbox: &Inbox) -> Error {
    let name = &inbox.name;
    let message = format!("{call} would block event loop {name}; use a listener or `.await`");
    Error::new(ErrorKind::WouldBlockLoop, message)
}
