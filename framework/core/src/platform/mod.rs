//! The seam between Tickwire and the world. Only authors of a backend need this module.
//!
//! A backend supplies a [`Platform`]: a [`Clock`], a [`Spawner`], a [`Network`] with its
//! [`Poller`], a [`Disk`], [`Entropy`], [`Signals`] and an [`Explorer`]. The platform in use is
//! ambient. It is the operating system, unless [`enter`] has put another one in charge of the
//! calling OS thread.

mod disk;
mod marks;
mod network;
mod options;
mod os;
mod poller;
mod spawner;
mod state;
mod udp;

use std::cell::Cell;
use std::time::SystemTime;
use std::{fmt, io};

pub use disk::{Disk, FileKind, Lock, Metadata, OpenFile, OpenMode};
#[doc(hidden)]
pub use inventory::submit as register;
pub use marks::{Explorer, Goal, Mark};
pub use network::{Direction, Listener, NO_ADDRESS, Network, Source, Stream, UnixPeer};
pub use options::{KeepAlive, SocketOptions};
pub use poller::{Event, Poller, Readiness};
pub use spawner::{Join, Spawner, Wait};
pub(crate) use state::with_thread_state;
pub use state::{ProcessState, ThreadState};
pub use udp::{DatagramSocket, UdpOptions};

use crate::time::Instant;

/// Everything that Tickwire asks of the world.
#[derive(Clone, Copy)]
pub struct Platform {
    /// Time.
    pub clock: &'static dyn Clock,
    /// Threads.
    pub spawner: &'static dyn Spawner,
    /// Sockets, pollers and names.
    pub network: &'static dyn Network,
    /// Files.
    pub disk: &'static dyn Disk,
    /// Randomness.
    pub entropy: &'static dyn Entropy,
    /// The request to terminate.
    pub signals: &'static dyn Signals,
    /// The marks in the program's code.
    pub explorer: &'static dyn Explorer,
}

/// The source of time.
pub trait Clock: Sync {
    /// Monotonic time. It never goes back.
    fn now(&self) -> Instant;

    /// The time of day. It can step either way.
    fn wall(&self) -> SystemTime;
}

/// The source of randomness.
pub trait Entropy: Sync {
    /// Fills `bytes` with random data.
    fn fill(&self, bytes: &mut [u8]);
}

/// The source of requests to terminate.
pub trait Signals: Sync {
    /// Has the next request call `handler`, on a thread of this process that may block, where it
    /// would have ended the process. A request after that one ends the process.
    fn on_termination(&self, handler: Box<dyn FnOnce() + Send>) -> io::Result<()>;
}

/// The operating system, whichever platform is in charge.
pub(crate) const OS: &Platform = &os::PLATFORM;

thread_local! {
    static ENTERED: Cell<Option<&'static Platform>> = const { Cell::new(None) };
}

/// The platform in charge of the calling thread.
#[inline]
pub fn current() -> &'static Platform {
    ENTERED.get().unwrap_or(OS)
}

/// Puts `platform` in charge of the calling OS thread while `body` runs.
///
/// An entered platform runs all of its threads on this OS thread, one at a time.
pub fn enter<T>(platform: &'static Platform, body: impl FnOnce() -> T) -> T {
    struct Restore(Option<&'static Platform>);
    impl Drop for Restore {
        fn drop(&mut self) {
            ENTERED.set(self.0);
        }
    }
    let _restore = Restore(ENTERED.replace(Some(platform)));
    body()
}

/// Whether a platform other than the operating system is in charge.
#[inline]
pub fn is_entered() -> bool {
    ENTERED.get().is_some()
}

/// Lets the platform run another thread here. The operating system needs no such offer.
#[inline]
pub(crate) fn preempt() {
    if let Some(platform) = ENTERED.get() {
        platform.spawner.preempt();
    }
}

/// See [`Spawner::set_polling`].
#[inline]
pub(crate) fn set_polling(is_polling: bool) {
    if let Some(platform) = ENTERED.get() {
        platform.spawner.set_polling(is_polling);
    }
}

/// See [`Spawner::is_killed`].
#[inline]
pub(crate) fn is_killed() -> bool {
    ENTERED.get().is_some_and(|platform| platform.spawner.is_killed())
}

impl fmt::Debug for Platform {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Platform").finish_non_exhaustive()
    }
}
