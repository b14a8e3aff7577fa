//! A thread's identity, and parking.

use std::fmt;
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use super::block_until;
use crate::platform::{self, Wait, with_thread_state};
use crate::sync::Mutex;
use crate::sync::atomic::{AtomicU64, Ordering};
use crate::time::Instant;

/// A handle to a thread.
#[derive(Clone)]
pub struct Thread(Arc<Identity>);

struct Identity {
    id: ThreadId,
    name: Option<String>,
    parking: Mutex<Parking>,
}

/// Kept apart from the platform's own token, which every sleep and lock may use up.
#[derive(Default)]
struct Parking {
    unparked: bool,
    sleeper: Option<Waker>,
}

/// Tells a thread from the others of its process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ThreadId(u64);

#[derive(Default)]
struct ThreadCount(AtomicU64);

impl Thread {
    pub(super) fn new(name: Option<String>) -> Self {
        let count = platform::current().spawner.process().get::<ThreadCount>();
        let id = ThreadId(count.0.fetch_add(1, Ordering::Relaxed));
        Self(Arc::new(Identity { id, name, parking: Mutex::default() }))
    }

    /// The thread's id.
    pub fn id(&self) -> ThreadId {
        self.0.id
    }

    /// The name given to [`Builder::name`](super::Builder::name).
    pub fn name(&self) -> Option<&str> {
        self.0.name.as_deref()
    }

    /// Ends the thread's current [`park`], or else its next one.
    pub fn unpark(&self) {
        let mut parking = self.0.parking.lock();
        parking.unparked = true;
        let sleeper = parking.sleeper.take();
        drop(parking);
        if let Some(sleeper) = sleeper {
            sleeper.wake();
        }
    }
}

/// The calling thread.
pub fn current() -> Thread {
    with_thread_state(|state| state.thread.get_or_init(|| Thread::new(None)).clone())
}

/// Blocks until [`Thread::unpark`] is called, or returns at once if it has been since the last park.
#[track_caller]
pub fn park() {
    park_until(Instant::NEVER);
}

/// As [`park`], for at most `timeout`.
#[track_caller]
pub fn park_timeout(timeout: Duration) {
    park_until(Instant::now() + timeout);
}

#[track_caller]
fn park_until(deadline: Instant) {
    let thread = current();
    let mut sleeper = Some(platform::current().spawner.unparker());
    block_until(deadline, Wait::new("an unpark"), || {
        let mut parking = thread.0.parking.lock();
        if sleeper.is_some() {
            parking.sleeper = sleeper.take();
        }
        std::mem::take(&mut parking.unparked)
    });
}

impl fmt::Debug for Thread {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Thread").field("id", &self.id()).field("name", &self.name()).finish()
    }
}
