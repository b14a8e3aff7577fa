//! Simulated threads: coroutines that take turns on one OS thread.
//!
//! Running takes no simulated time. A thread runs until it blocks or is preempted, and when none
//! can run, the clock jumps to the next thing on the agenda.

pub(crate) mod blocking;
mod fiber;
mod life;
mod schedule;
mod strategy;
pub(crate) mod watch;

use std::collections::VecDeque;
use std::path::Path;
use std::sync::Arc;
use std::task::Waker;

use slotmap::{SlotMap, new_key_type};
use tickwire::platform::{ProcessState, Wait};

pub(super) use fiber::{Fiber, Stack, Turn};
pub(crate) use fiber::{abandoned, is_simulated};

use super::choices::Choices;
use super::host::HostId;
use super::verdict::Waiting;
use super::{Action, NEVER, Time, World};
use strategy::Strategy;

new_key_type! { pub(crate) struct ThreadKey; }

pub(crate) struct Thread {
    pub(super) number: u32,
    pub(crate) name: String,
    pub(crate) host: HostId,
    pub(super) process: Option<Arc<ProcessState>>,
    /// Taken out while the thread runs.
    fiber: Option<Box<Fiber>>,
    state: State,
    priority: u64,
    deadline: Time,
    /// The times of its alarms on the agenda, latest first. A wait that ends early leaves its
    /// alarm for the next wait to use, so the agenda does not fill with dead ones.
    alarms: Vec<Time>,
    unparked: bool,
    pub(super) unparker: Option<Waker>,
    joiner: Option<ThreadKey>,
    pub(super) stalled_until: Time,
    pub(crate) killed: bool,
    /// Whether an unwind in progress may be this thread's. std counts them for the OS thread.
    pub(super) unwinding: bool,
    /// How often it has come back to the platform since it was killed.
    calls_since_killed: u32,
    /// While it polls a future: for how many more calls a kill lets it go on.
    reprieve: Option<u32>,
    /// The `tracing` spans that it has entered.
    pub(super) spans: Vec<u64>,
}

#[derive(Clone, Copy)]
enum State {
    /// Running, or in a queue of the scheduler.
    Runnable,
    Blocked(Wait),
    /// It could run, but it is stalled or its host is paused.
    Held,
}

pub(crate) struct Scheduler {
    pub(super) threads: SlotMap<ThreadKey, Thread>,
    pub(crate) running: ThreadKey,
    /// The running thread's number, or zero while the world acts by itself.
    pub(super) running_number: u32,
    pub(crate) running_host: HostId,
    /// Whether the running thread has been killed.
    pub(super) dying: bool,
    /// Whether some thread has stopped in the middle of an unwind, which std then takes for
    /// every thread's.
    unwind_suspended: bool,
    ready: VecDeque<ThreadKey>,
    /// How many of those each host has. Hosts share no memory, so a thread is preempted only when
    /// another of its own host could run.
    rivals: Vec<u32>,
    /// Killed threads that have yet to unwind. They go before all others.
    doomed: VecDeque<ThreadKey>,
    spawned: u32,
    strategy: Strategy,
    /// Calls to the platform so far.
    pub(crate) steps: u64,
    pub(super) watch: watch::Watch,
    /// The step at which the running thread next leaves the fast path.
    next_check: u64,
    next_review: u64,
    /// The step at which the world was last idle.
    last_idle: u64,
    /// The step at which std's clock was last read, and how often since a step of another kind.
    #[cfg(interpose)]
    clock_readings: (u64, u32),
    /// The step at which chaos means to stall whichever thread runs.
    ambush: Option<u64>,
}

impl Scheduler {
    pub(super) fn new(choices: &mut Choices) -> Self {
        Self {
            threads: SlotMap::with_capacity_and_key(8),
            running: ThreadKey::default(),
            running_number: 0,
            running_host: HostId::TEST,
            dying: false,
            unwind_suspended: false,
            ready: VecDeque::with_capacity(8),
            rivals: Vec::with_capacity(8),
            doomed: VecDeque::new(),
            spawned: 0,
            strategy: Strategy::new(choices),
            steps: 0,
            watch: watch::Watch::default(),
            next_check: 0,
            next_review: 0,
            last_idle: 0,
            #[cfg(interpose)]
            clock_readings: (0, 0),
            ambush: None,
        }
    }

    /// Ends the thread's wait, if it is in one.
    #[inline]
    pub(crate) fn wake(&mut self, key: ThreadKey) {
        if let Some(thread) = self.threads.get_mut(key)
            && let State::Blocked(_) = thread.state
        {
            thread.state = State::Runnable;
            let (host, killed) = (thread.host, thread.killed);
            if killed { self.doomed.push_back(key) } else { self.enqueue(key, host) }
        }
    }

    #[inline(always)]
    fn enqueue(&mut self, key: ThreadKey, host: HostId) {
        self.rivals[host.index()] += 1;
        self.ready.push_back(key);
    }

    #[inline(always)]
    fn has_rival(&self) -> bool {
        !self.ready.is_empty() && self.rivals[self.running_host.index()] > 0
    }

    pub(super) fn add_host(&mut self) {
        self.rivals.push(0);
    }

    /// Ends the thread's park, or else its next one.
    pub(super) fn unpark(&mut self, key: ThreadKey) {
        if let Some(thread) = self.threads.get_mut(key) {
            thread.unparked = true;
            self.wake(key);
        }
    }
}

impl World {
    #[inline]
    pub(crate) fn running(&self) -> &Thread {
        &self.scheduler.threads[self.scheduler.running]
    }

    #[inline]
    pub(super) fn running_mut(&mut self) -> &mut Thread {
        &mut self.scheduler.threads[self.scheduler.running]
    }

    /// Whether the running thread itself is unwinding.
    #[inline(always)]
    fn is_unwinding(&self) -> bool {
        std::thread::panicking() && (!self.scheduler.unwind_suspended || self.running().unwinding)
    }

    /// As [`Self::is_unwinding`], for a thread that is about to stop.
    #[inline(always)]
    fn note_unwind(&mut self) -> bool {
        let panicking = std::thread::panicking();
        let unwinding = panicking && self.is_unwinding();
        self.scheduler.unwind_suspended = panicking;
        unwinding
    }

    /// Marks the running thread as waiting. It must then call [`blocking::suspend`].
    #[inline]
    pub(super) fn block(&mut self, deadline: Time, wait: Wait) {
        if self.scheduler.watch.is_looking {
            self.refuse_wait(wait);
        }
        let (key, unwinding) = (self.scheduler.running, self.note_unwind());
        let thread = &mut self.scheduler.threads[key];
        thread.state = State::Blocked(wait);
        thread.deadline = deadline;
        thread.unwinding = unwinding;
        if deadline != NEVER {
            self.set_alarm(key);
        }
    }

    fn set_alarm(&mut self, key: ThreadKey) {
        let thread = &mut self.scheduler.threads[key];
        if thread.deadline < thread.alarms.last().copied().unwrap_or(NEVER) {
            thread.alarms.push(thread.deadline);
            self.agenda.add(thread.deadline, Action::Alarm(key));
        }
    }

    pub(super) fn ring_alarm(&mut self, key: ThreadKey) {
        let Some(thread) = self.scheduler.threads.get_mut(key) else { return };
        thread.alarms.pop();
        if thread.deadline <= self.now {
            self.scheduler.wake(key);
        } else {
            self.set_alarm(key);
        }
    }

    /// Lets the host's held threads try again. Those that must still wait are held anew.
    pub(super) fn release_held(&mut self, host: HostId) {
        for key in &self.hosts[host].threads {
            let thread = &mut self.scheduler.threads[*key];
            if let State::Held = thread.state {
                thread.state = State::Runnable;
                self.scheduler.enqueue(*key, host);
            }
        }
    }

    /// Whether time alone would let some thread run.
    pub(super) fn is_any_thread_due(&self) -> bool {
        self.scheduler.threads.values().any(|thread| match thread.state {
            State::Blocked(_) => thread.deadline != NEVER,
            State::Runnable | State::Held => thread.stalled_until > self.now,
        })
    }

    pub(super) fn waiting_threads(&self) -> Vec<Waiting> {
        let sources = Path::new(file!()).ancestors().nth(2).expect("this is in world/threads");
        let describe = |key: &ThreadKey| {
            let thread = &self.scheduler.threads[*key];
            let state = match thread.state {
                State::Runnable => "is running".into(),
                State::Held => "is paused or stalled".into(),
                // A place in the simulator itself would tell nothing.
                State::Blocked(Wait { what, location })
                    if Path::new(location.file()).starts_with(sources) =>
                {
                    format!("waits for {what}")
                }
                State::Blocked(wait) => format!("waits for {} at {}", wait.what, wait.location),
            };
            Waiting {
                host: self.hosts[thread.host].name.clone(),
                thread: thread.name.clone(),
                state,
            }
        };
        self.hosts.iter().flat_map(|host| &host.threads).map(describe).collect()
    }
}
