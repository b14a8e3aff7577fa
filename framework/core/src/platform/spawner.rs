//! Threads, as a backend supplies them.

use std::io;
use std::num::NonZeroUsize;
use std::panic::Location;
use std::sync::Arc;
use std::task::Waker;

use super::ProcessState;
use crate::time::Instant;

/// Starts, blocks and wakes threads. Every lock, sleep and wait in Tickwire is built on this.
///
/// A backend that runs several threads on one OS thread also swaps their
/// [`ThreadState`](super::ThreadState) at each switch.
pub trait Spawner: Sync {
    /// Starts a thread in the caller's process.
    fn spawn(
        &self,
        name: &str,
        stack_size: Option<usize>,
        body: Box<dyn FnOnce() + Send>,
    ) -> io::Result<Box<dyn Join>>;

    /// A waker that ends the calling thread's current [`park`](Self::park), or else its next one.
    fn unparker(&self) -> Waker;

    /// Blocks until the thread is unparked or `deadline` has passed. It may return early.
    fn park(&self, deadline: Option<Instant>, wait: Wait);

    /// Parks until a lock's holder lets go. Unlike other waits, this one blocks in a killed process
    /// too, whose destructors cannot go on without the lock.
    fn park_for_lock(&self, wait: Wait) {
        self.park(None, wait);
    }

    /// Gives way to other threads: the caller is waiting for one of them in a loop.
    fn yield_now(&self);

    /// A point where another thread may run. Called before each operation of [`crate::sync`].
    fn preempt(&self) {}

    /// Whether the caller's process has been killed, and the thread runs only to free its memory.
    ///
    /// Tickwire then catches no unwind, waits for nothing, and calls no handler, task or listener.
    fn is_killed(&self) -> bool {
        false
    }

    /// Brackets the poll of a future, which a kill should let finish before it unwinds the thread.
    /// Async libraries hold std's locks there, and panic in their destructors if those are poisoned.
    fn set_polling(&self, _is_polling: bool) {}

    /// How many threads can run at once.
    fn cores(&self) -> NonZeroUsize;

    /// What the threads of the caller's process share.
    fn process(&self) -> Arc<ProcessState>;
}

/// A started thread. Dropping this lets the thread run on.
pub trait Join: Send + Sync {
    /// Blocks until the thread has ended.
    fn join(self: Box<Self>, wait: Wait);
}

/// Why a thread blocks, for the report of a deadlock.
#[derive(Clone, Copy, Debug)]
pub struct Wait {
    /// What it waits for, to follow the words "waiting for": "a promise", "a mutex".
    pub what: &'static str,
    /// The call that blocks.
    pub location: &'static Location<'static>,
}

impl Wait {
    /// A wait for `what`, at the caller's place in the source.
    #[track_caller]
    #[inline]
    pub fn new(what: &'static str) -> Self {
        Self { what, location: Location::caller() }
    }
}
