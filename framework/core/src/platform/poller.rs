//! Readiness, as a backend reports it.

use std::any::Any;
use std::io;
use std::ops::{BitOr, BitOrAssign};
use std::task::Waker;
use std::time::Duration;

/// Reports changes in the readiness of registered [`Source`](super::Source)s.
///
/// It is edge-triggered: readiness is reported when it arises, and not again while it lasts. An
/// event may be spurious.
pub trait Poller: Any + Send {
    /// Appends events to `events`, blocking until there is one or `timeout` has passed. It may
    /// return early with none, or with [`io::ErrorKind::Interrupted`].
    ///
    /// If the process is killed meanwhile, it may return an error in place of unwinding.
    fn poll(&mut self, events: &mut Vec<Event>, timeout: Option<Duration>) -> io::Result<()>;

    /// A waker, for any thread, that makes the current or next poll report `token` as readable.
    /// Called at most once.
    fn waker(&mut self, token: usize) -> io::Result<Waker>;
}

/// A source's readiness at the time of a poll.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Event {
    /// What the source was registered under.
    pub token: usize,
    /// What it is ready for.
    pub readiness: Readiness,
}

/// A set of conditions of a source.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Readiness(u8);

impl Readiness {
    /// No condition.
    pub const NONE: Self = Self(0);
    /// A read or an accept would not block.
    pub const READABLE: Self = Self(1);
    /// A write would not block, or a connect has finished.
    pub const WRITABLE: Self = Self(2);
    /// The peer will send no more.
    pub const READ_CLOSED: Self = Self(4);
    /// Both directions are shut.
    pub const WRITE_CLOSED: Self = Self(8);
    /// An error is waiting to be taken.
    pub const ERROR: Self = Self(16);

    /// Whether any condition of `other` is in this set.
    #[inline]
    pub const fn intersects(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }
}

impl BitOr for Readiness {
    type Output = Self;

    #[inline]
    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitOrAssign for Readiness {
    #[inline]
    fn bitor_assign(&mut self, other: Self) {
        self.0 |= other.0;
    }
}
