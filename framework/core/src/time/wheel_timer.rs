//! A wheel with a thread of its own.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use super::{Instant, Wheel, WheelKey};
use crate::platform::{self, Wait};
use crate::sync::{Condvar, Mutex};
use crate::thread::{self, JoinHandle};
use crate::{Error, ErrorKind, Result, unwind};

/// A task of a [`WheelTimer`]. It is handed its timer, so that it can schedule itself again.
pub type TimerTask = Box<dyn FnOnce(&TimerHandle) + Send>;

/// A timer on its own thread, for coarse timeouts that belong to no event loop.
///
/// A task runs at the first tick at or after its deadline. Tasks run one at a time, by deadline,
/// and ties in the order scheduled; a panic is logged. Dropping the timer stops it.
///
/// ```
/// # use std::time::Duration;
/// # use tickwire::time::WheelTimer;
/// let timer = WheelTimer::new()?;
/// let timeout = timer.schedule(Duration::from_secs(60), |_| println!("too late"))?;
/// assert!(timeout.cancel());
/// assert!(timer.stop().is_empty());
/// # Ok::<(), tickwire::Error>(())
/// ```
#[derive(Debug)]
pub struct WheelTimer {
    handle: TimerHandle,
    thread: Option<JoinHandle<()>>,
}

/// The settings of a [`WheelTimer`].
#[derive(Clone, Debug)]
#[must_use]
pub struct WheelTimerBuilder {
    tick: Duration,
    slots: usize,
    max_pending: usize,
}

/// Schedules tasks on a [`WheelTimer`], from any thread. It does not keep the timer running.
#[derive(Clone)]
pub struct TimerHandle(Arc<Shared>);

/// One scheduled task of a [`WheelTimer`]. Dropping it does not cancel the task.
#[derive(Clone, Debug)]
pub struct Timeout {
    timer: TimerHandle,
    key: WheelKey,
}

struct Shared {
    state: Mutex<State>,
    changed: Condvar,
    max_pending: usize,
}

struct State {
    wheel: Wheel<TimerTask>,
    /// When the thread will look again unprompted, if it is waiting.
    asleep_until: Option<Instant>,
    stopped: bool,
}

impl WheelTimer {
    /// Starts a timer with the default settings.
    pub fn new() -> Result<Self> {
        Self::builder().build()
    }

    /// A tick of 100 ms, 512 slots, and room for 16,777,216 tasks.
    pub fn builder() -> WheelTimerBuilder {
        WheelTimerBuilder { tick: Duration::from_millis(100), slots: 512, max_pending: 1 << 24 }
    }

    /// A handle for other threads.
    pub fn handle(&self) -> TimerHandle {
        self.handle.clone()
    }

    /// Waits for a running task to end, and returns the tasks that have not run, earliest first.
    pub fn stop(mut self) -> Vec<TimerTask> {
        self.halt()
    }

    fn halt(&mut self) -> Vec<TimerTask> {
        let Some(thread) = self.thread.take() else { return Vec::new() };
        let mut state = self.handle.0.state.lock();
        state.stopped = true;
        let unfired = state.wheel.drain();
        drop(state);
        self.handle.0.changed.notify_one();
        if thread.thread().id() != thread::current().id() && !platform::is_killed() {
            let _ = thread.join();
        }
        unfired
    }
}

impl Deref for WheelTimer {
    type Target = TimerHandle;

    fn deref(&self) -> &TimerHandle {
        &self.handle
    }
}

impl Drop for WheelTimer {
    fn drop(&mut self) {
        self.halt();
    }
}

impl WheelTimerBuilder {
    /// The timer's resolution. A short tick costs nothing while no task is due.
    pub fn tick(self, tick: Duration) -> Self {
        Self { tick, ..self }
    }

    /// The slots on each level of the wheel, from 1 to 65,536, rounded up to a power of two.
    pub fn slots(self, slots: usize) -> Self {
        Self { slots, ..self }
    }

    /// How many tasks may wait. Past that, [`TimerHandle::schedule`] refuses.
    pub fn max_pending(self, max_pending: usize) -> Self {
        Self { max_pending, ..self }
    }

    /// Starts the timer. Its ticks count from now.
    pub fn build(self) -> Result<WheelTimer> {
        let wheel = Wheel::new(Instant::now(), self.tick, self.slots)?;
        let handle = TimerHandle(Arc::new(Shared {
            state: Mutex::new(State { wheel, asleep_until: None, stopped: false }),
            changed: Condvar::new(),
            max_pending: self.max_pending,
        }));
        let timer = handle.clone();
        let thread = thread::Builder::new().name("wheel-timer").spawn(move || timer.serve())?;
        Ok(WheelTimer { handle, thread: Some(thread) })
    }
}

impl TimerHandle {
    /// Runs `task` on the timer's thread after `delay`. Fails if the timer is full or has stopped.
    pub fn schedule(
        &self,
        delay: Duration,
        task: impl FnOnce(&TimerHandle) + Send + 'static,
    ) -> Result<Timeout> {
        let (deadline, task) = (Instant::now() + delay, Box::new(task));
        let mut state = self.0.state.lock();
        if state.stopped {
            return Err(Error::new(ErrorKind::Shutdown, "the wheel timer has stopped"));
        }
        let limit = self.0.max_pending;
        if state.wheel.len() >= limit {
            let message = format!("the wheel timer holds {limit} tasks already (max_pending)");
            return Err(Error::new(ErrorKind::Overloaded, message));
        }
        let key = state.wheel.insert(deadline, task);
        let oversleeping = state.asleep_until.take_if(|until| deadline < *until).is_some();
        drop(state);
        if oversleeping {
            self.0.changed.notify_one();
        }
        Ok(Timeout { timer: self.clone(), key })
    }

    /// How many tasks are waiting.
    pub fn pending(&self) -> usize {
        self.0.state.lock().wheel.len()
    }

    fn serve(&self) {
        let mut now = Instant::now();
        let mut state = self.0.state.lock();
        while !state.stopped {
            if let Some(task) = state.wheel.pop_due(now) {
                drop(state);
                let _ = unwind::logged("a timer task", || task(self));
                state = self.0.state.lock();
                continue;
            }
            let next = state.wheel.next_due().unwrap_or(Instant::NEVER);
            if next > Instant::now() {
                state.asleep_until = Some(next);
                state = self.0.changed.wait_until(state, next, Wait::new("a timer task")).0;
                state.asleep_until = None;
            }
            now = Instant::now();
        }
    }
}

impl Timeout {
    /// Withdraws the task and frees it. True once, and only if the task has not started.
    pub fn cancel(&self) -> bool {
        let task = self.timer.0.state.lock().wheel.remove(self.key);
        task.is_some()
    }

    /// Whether the task is still waiting.
    pub fn is_pending(&self) -> bool {
        self.timer.0.state.lock().wheel.get_mut(self.key).is_some()
    }
}

impl fmt::Debug for TimerHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TimerHandle").finish_non_exhaustive()
    }
}
