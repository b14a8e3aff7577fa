//! The turn of an event loop, and its end.

use std::cell::RefCell;
use std::io;
use std::rc::Rc;
use std::sync::Weak;
use std::time::Duration;

use super::budget::Stopwatch;
use super::{Call, EventLoop, EventLoopGroup, GroupBuilder, Key, Local};
use crate::inbox::{Serving, TaskList};
use crate::platform::{self, Event, Poller, Wait, with_thread_state};
use crate::time::Instant;
use crate::{Error, ErrorKind, Result, buggify, sometimes, unwind};

/// The token of the inbox's waker. Drivers count up from zero.
pub(super) const WAKE_TOKEN: usize = usize::MAX >> 1;

const FEW_EVENTS: usize = 4;

/// How long the tasks accepted before a shutdown's deadline may run after it.
const LAST_TASKS: Duration = Duration::from_millis(100);

/// Turns a loop, and makes the calling thread that loop's for as long as it lives.
pub(crate) struct Runner {
    pub(crate) local: Rc<Local>,
    serving: Rc<Serving>,
    stopwatch: Stopwatch,
    events: Vec<Event>,
    keys: Vec<Key>,
    deferred: Vec<(Key, u64)>,
    tasks: TaskList,
}

impl Runner {
    pub(super) fn new(
        event_loop: EventLoop,
        poller: Option<Box<dyn Poller>>,
        settings: &GroupBuilder,
    ) -> Self {
        if poller.is_none() {
            event_loop.inbox().set_waker(platform::current().spawner.unparker());
        }
        let serving = Serving::current();
        serving.inbox.replace(Some(event_loop.inbox().clone()));
        serving.has_work.set(true);
        let stopwatch = Stopwatch::new(event_loop.name().to_owned(), settings.stall_warning);
        let local = Rc::new(Local {
            event_loop,
            poller: RefCell::new(poller),

            drivers: Default::default(),
            futures: Default::default(),

            shutdown_announced: Default::default(),
        });
        with_thread_state(|state| state.event_loop.replace(Some(local.clone())));
        let (events, keys, deferred, tasks) = Default::default();
        Self { local, serving, stopwatch, events, keys, deferred, tasks }
    }

    /// A loop with no thread, poller or group, which its owner turns.
    pub(crate) fn by_hand(name: &str) -> Self {
        let settings = EventLoopGroup::builder().name(name);
        Self::new(settings.rota(1, &Weak::new()).next().clone(), None, &settings)
    }

    /// Turns a loop that has no poller, until there is nothing to do at this time.
    pub(crate) fn run_until_idle(&mut self) {
        self.serving.has_work.set(true);
        while self.is_runnable() || self.next_deadline().is_some_and(|due| due <= Instant::now()) {
            self.run_phases();
        }
    }

    /// Turns until the loop has shut down. An error says what was cut short.
    pub(super) fn run(mut self) -> Result<()> {
        self.count_as_turn(Self::run_tasks);
        loop {
            let idle = || self.local.drivers.len() == 0 && !self.serving.has_work.get();
            if self.local.is_shutting_down() && idle() && self.local.inbox().close_if_empty() {
                return Ok(());
            }
            if self.stopwatch.now >= self.local.inbox().shutdown_deadline() {
                return self.abort(Error::new(ErrorKind::TimedOut, "the shutdown timed out"));
            }
            match self.poll() {
                Ok(()) => self.run_phases(),
                Err(_) if platform::is_killed() => return Ok(()),
                Err(error) => {
                    let error = Error::from(error).context("cannot poll");
                    return self.abort(error.clone()).and(Err(error));
                }
            }
        }
    }

    /// Whether a turn would have something to do without waiting.
    #[inline]
    fn is_runnable(&self) -> bool {
        let drivers = &self.local.drivers;
        self.serving.has_work.get()
            || !drivers.again.borrow().is_empty()
            || !drivers.deferred.borrow().is_empty()
    }

    #[inline]
    pub(crate) fn next_deadline(&self) -> Option<Instant> {
        let inbox = self.local.inbox();
        inbox.next_alarm().min(inbox.shutdown_deadline()).reachable()
    }

    #[inline]
    fn poll(&mut self) -> io::Result<()> {
        let now = self.stopwatch.now;
        let waking = |due| if buggify!("a loop wakes early") { now + (due - now) / 2 } else { due };
        let deadline = if self.is_runnable() {
            Some(Instant::ORIGIN)
        } else {
            self.next_deadline().map(waking)
        };
        let timeout = deadline.map(|deadline| deadline - now);
        let mut poller = self.local.poller.borrow_mut();
        match poller.as_deref_mut() {
            Some(poller) => match poller.poll(&mut self.events, timeout) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => Ok(()),
                outcome => outcome,
            },
            None => {
                if timeout != Some(Duration::ZERO) {
                    platform::current().spawner.park(deadline, Wait::new("a task"));
                }
                // There is no event to say whether this was a wake-up.
                self.serving.has_work.set(true);
                Ok(())
            }
        }
    }

    /// The rest of a turn, after the poll.
    #[inline]
    fn run_phases(&mut self) {
        self.stopwatch.now = Instant::now();
        self.count_as_turn(|this| {
            this.run_io();
            if this.local.inbox().next_alarm() <= this.stopwatch.now {
                this.run_timers();
            }
            if this.serving.has_work.get() {
                this.run_tasks();
            }
        });
    }

    #[inline(always)]
    fn count_as_turn(&mut self, work: impl FnOnce(&mut Self)) {
        let began = self.stopwatch.now;
        self.local.event_loop.counters().begin_turn(began);
        work(self);
        self.local.event_loop.counters().end_turn(began, self.stopwatch.now);
    }

    #[inline]
    fn run_io(&mut self) {
        let Self { local, serving, stopwatch, events, keys, .. } = self;
        // A reading of the clock for each of many channels would show in a profile. So they share
        // one, until the loop has been held and it matters by whom.
        let singly = events.len() <= FEW_EVENTS || stopwatch.has_stalled;
        let mut lap = |key| {
            if singly {
                stopwatch.lap(|| local.drivers.describe(key).unwrap_or("a closing channel".into()));
            }
        };
        // Taken first, so that a driver that uses up its budget now waits for the next turn.
        std::mem::swap(keys, &mut local.drivers.again.borrow_mut());
        for event in events.drain(..) {
            if event.token == WAKE_TOKEN {
                serving.has_work.set(true);
            } else if let Some(key) = local.drivers.key_of(event.token) {
                local.drive_in_line(key, Call::Ready(event.readiness));
                lap(key);
            }
        }
        for key in keys.drain(..) {
            local.drive(key, Call::Again);
            lap(key);
        }
        if !singly {
            stopwatch.lap(|| "the callbacks of several channels");
        }
        self.end_batch();
    }

    fn run_timers(&mut self) {
        let (inbox, now) = (self.local.inbox(), self.stopwatch.now);
        self.stopwatch.spend("timers", || {
            inbox.pop_alarm(now).map(|alarm| unwind::logged("a timer", || alarm.ring())).is_some()
        });
        self.end_batch();
    }

    fn run_tasks(&mut self) {
        if self.tasks.is_empty() && !self.refill() {
            return;
        }
        self.spend_on_tasks();
        self.end_batch();
        // Looking now saves the next turn a poll that could not block.
        if self.tasks.is_empty() {
            self.refill();
        }
    }

    fn spend_on_tasks(&mut self) {
        let (tasks, inbox) = (&mut self.tasks, &**self.local.inbox());
        self.stopwatch.spend("tasks", || {
            let found = !tasks.is_empty();
            let _ = unwind::logged("a task", || tasks.run_next(inbox));
            found
        });
    }

    fn refill(&mut self) -> bool {
        let found = self.local.inbox().take(&mut self.tasks);
        self.serving.has_work.set(found);
        found
    }

    #[inline]
    fn end_batch(&mut self) {
        if !self.local.drivers.deferred.borrow().is_empty() {
            std::mem::swap(&mut self.deferred, &mut self.local.drivers.deferred.borrow_mut());
            self.deferred.drain(..).for_each(|(key, tag)| self.local.drive(key, Call::Tagged(tag)));
            self.stopwatch.lap(|| "flushes");
        }
        if !self.local.drivers.end_of_batch.borrow().is_empty() {
            std::mem::swap(&mut self.keys, &mut self.local.drivers.end_of_batch.borrow_mut());
            self.keys.drain(..).for_each(|key| self.local.drive(key, Call::EndOfBatch));
            self.stopwatch.lap(|| "flushes");
        }
    }

    /// Aborts every channel, refuses further tasks, and gives the accepted ones a last moment.
    fn abort(&mut self, cause: Error) -> Result<()> {
        let local = self.local.clone();
        let abort_drivers = || {
            let keys = local.drivers.keys();
            keys.iter().for_each(|&key| local.drive(key, Call::Abort(&cause)));
            keys.len()
        };
        let mut aborted = abort_drivers();
        local.inbox().close();
        let end = Instant::now() + LAST_TASKS;
        while self.stopwatch.now < end && (!self.tasks.is_empty() || self.refill()) {
            self.spend_on_tasks();
        }
        aborted += abort_drivers();
        let dropped = self.discard_tasks();
        sometimes!(aborted > 0, "a shutdown's deadline aborts channels");
        if aborted + dropped == 0 {
            return Ok(());
        }
        let name = local.event_loop.name();
        let error = cause.context(format_args!(
            "event loop {name} aborted {aborted} channels and dropped {dropped} tasks"
        ));
        tracing::warn!("{error}");
        Err(error)
    }

    fn discard_tasks(&mut self) -> usize {
        let mut dropped = 0;
        while !self.tasks.is_empty() || self.refill() {
            let _ = unwind::catch(|| self.tasks.discard_next());
            dropped += 1;
        }
        dropped
    }
}

// Also the end of a killed host's loop. What the loop holds points back at it, so it must let go.
impl Drop for Runner {
    fn drop(&mut self) {
        self.local.inbox().close();
        self.local.drivers.clear();
        self.discard_tasks();
        self.local.futures.clear();
        for alarm in self.local.inbox().close_alarms() {
            let _ = unwind::catch(|| drop(alarm));
        }
        self.local.poller.take();
        self.serving.inbox.take();
        with_thread_state(|state| state.event_loop.take());
    }
}
