//! Time under loom, whose own timed waits never end.
//!
//! A clock thread jumps to the earliest deadline that a thread is waiting for. It is scheduled like
//! any other, so a timeout races with whatever else would end the wait.

use std::cell::{Cell, RefCell};
use std::cmp::Reverse;
use std::task::Waker;
use std::time::Duration;

use loom::sync::atomic::{AtomicU64, Ordering};
use loom::thread::{self, Thread};
use tickwire::time::Instant;

/// The clock stops here. Otherwise a shutdown's timeout would cover up a lost wake-up.
const HORIZON: Duration = Duration::from_secs(1);

/// loom switches threads only inside its own types, so plain cells do for the bookkeeping.
pub(crate) struct Clock {
    /// Relaxed throughout: reading the time must order nothing else.
    nanos: AtomicU64,
    alarms: RefCell<Vec<(Instant, Waker)>>,
    stopped: Cell<bool>,
    thread: Thread,
}

impl Clock {
    /// A clock for the calling thread to [`run`](Self::run).
    pub(crate) fn new() -> Self {
        let (nanos, alarms, stopped) = Default::default();
        Self { nanos, alarms, stopped, thread: thread::current() }
    }

    pub(crate) fn now(&self) -> Instant {
        Instant::from_nanos(self.nanos.load(Ordering::Relaxed))
    }

    /// An alarm cannot be withdrawn. A late one is a spurious wake-up, which callers must bear.
    pub(crate) fn wake_at(&self, deadline: Instant, waker: Waker) {
        if deadline < Instant::ORIGIN + HORIZON {
            let mut alarms = self.alarms.borrow_mut();
            alarms.push((deadline, waker));
            alarms.sort_by_key(|(deadline, _)| Reverse(*deadline));
            self.thread.unpark();
        }
    }

    pub(crate) fn stop(&self) {
        self.stopped.set(true);
        self.thread.unpark();
    }

    pub(crate) fn run(&self) {
        while !self.stopped.get() {
            let earliest = self.alarms.borrow_mut().pop();
            match earliest {
                Some((deadline, waker)) => {
                    self.nanos.fetch_max(deadline.as_nanos(), Ordering::Relaxed);
                    waker.wake();
                }
                None => thread::park(),
            }
        }
    }
}
