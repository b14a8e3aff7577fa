//! A platform whose clock moves only when it is told to. The rest is the operating system's.

use std::cell::Cell;
use std::io;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::task::Waker;
use std::time::SystemTime;

use crate::platform::{self, Clock, Join, OS, Platform, ProcessState, Spawner, ThreadState, Wait};
use crate::time::Instant;

static MANUAL: Platform = Platform { clock: &Manual, spawner: &Manual, ..*OS };

thread_local! {
    static NOW: Cell<Instant> = const { Cell::new(Instant::ORIGIN) };
}

struct Manual;

/// A clock and a thread's worth of state, which borrow the caller's thread now and then.
pub(super) struct World {
    pub(super) now: Instant,
    state: ThreadState,
}

impl World {
    pub(super) fn new() -> Self {
        Self { now: Instant::ORIGIN, state: ThreadState::default() }
    }

    pub(super) fn enter<T>(&mut self, body: impl FnOnce() -> T) -> T {
        struct Swapped<'a>(&'a mut World);
        impl Drop for Swapped<'_> {
            fn drop(&mut self) {
                self.0.swap();
            }
        }
        self.swap();
        let _swapped = Swapped(self);
        platform::enter(&MANUAL, body)
    }

    fn swap(&mut self) {
        self.state.swap();
        self.now = NOW.replace(self.now);
    }
}

impl Clock for Manual {
    fn now(&self) -> Instant {
        NOW.get()
    }

    fn wall(&self) -> SystemTime {
        SystemTime::UNIX_EPOCH + (NOW.get() - Instant::ORIGIN)
    }
}

impl Spawner for Manual {
    fn spawn(
        &self,
        _: &str,
        _: Option<usize>,
        _: Box<dyn FnOnce() + Send>,
    ) -> io::Result<Box<dyn Join>> {
        let message = "a TestChannel has no threads; test this handler in the simulator";
        Err(io::Error::new(io::ErrorKind::Unsupported, message))
    }

    fn unparker(&self) -> Waker {
        Waker::noop().clone()
    }

    fn park(&self, deadline: Option<Instant>, _: Wait) {
        match deadline {
            Some(deadline) => NOW.set(deadline.max(NOW.get())),
            // Only a real thread can end this wait.
            None => self.yield_now(),
        }
    }

    fn yield_now(&self) {
        OS.spawner.yield_now();
    }

    fn cores(&self) -> NonZeroUsize {
        NonZeroUsize::MIN
    }

    fn process(&self) -> Arc<ProcessState> {
        OS.spawner.process()
    }
}
