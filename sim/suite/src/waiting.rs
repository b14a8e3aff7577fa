//! Waiting for other threads, and making them wait.

use std::sync::Arc;
use std::time::Duration;

use tickwire::sync::{Condvar, Mutex};
use tickwire::time::Instant;
use tickwire::{EventLoop, thread};

/// How long a fixture waits for something that should happen, before it fails the test.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Milliseconds.
pub const fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

/// Seconds.
pub const fn secs(count: u64) -> Duration {
    Duration::from_secs(count)
}

/// Blocks until `condition` holds, for a state that announces itself by no event.
#[track_caller]
pub fn eventually(what: &str, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < PATIENCE, "waited in vain until {what}");
        thread::sleep((start.elapsed() / 8).clamp(ms(1), ms(100)));
    }
}

/// Holds threads up until the test opens it, which fixes an order with no sleep.
#[derive(Clone, Debug, Default)]
pub struct Gate(Arc<(Mutex<State>, Condvar)>);

#[derive(Debug, Default)]
struct State {
    open: bool,
    arrivals: usize,
}

impl Gate {
    /// A gate that is shut.
    pub fn new() -> Self {
        Self::default()
    }

    /// A gate at which `event_loop` is waiting, in a task, by the time that this returns.
    #[track_caller]
    pub fn holding(event_loop: &EventLoop) -> Self {
        let gate = Self::new();
        let theirs = gate.clone();
        event_loop.execute(move || theirs.pass()).expect("the loop takes a task");
        gate.await_arrivals(1);
        gate
    }

    /// Blocks until the gate is open.
    pub fn pass(&self) {
        let (state, changed) = &*self.0;
        state.lock().arrivals += 1;
        changed.notify_all();
        drop(changed.wait_while(state.lock(), |state| !state.open));
    }

    /// Lets everyone through, from now on.
    pub fn open(&self) {
        self.0.0.lock().open = true;
        self.0.1.notify_all();
    }

    /// How many calls of [`pass`](Self::pass) have begun.
    pub fn arrivals(&self) -> usize {
        self.0.0.lock().arrivals
    }

    /// Blocks until that is at least `count`.
    #[track_caller]
    pub fn await_arrivals(&self, count: usize) {
        let (state, changed) = &*self.0;
        let (state, _) = changed.wait_timeout_while(state.lock(), PATIENCE, |s| s.arrivals < count);
        assert!(state.arrivals >= count, "only {} of {count} reached the gate", state.arrivals);
    }
}
