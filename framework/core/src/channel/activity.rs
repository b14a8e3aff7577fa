//! When bytes last moved. It is tracked only for a channel whose handlers ask.

use super::{Core, Halt, Role};
use crate::time::Instant;

/// When a channel last made progress, for idle detection and timeouts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Activity {
    /// When a byte last arrived, whether or not it completed a frame. Time in which the channel
    /// was not reading is not the peer's silence, and counts as activity. If it stopped only because
    /// the peer does not read, the peer must still send something, or take something.
    pub last_read: Instant,
    /// When a byte last left: for the kernel, or, in a long transfer, for the peer.
    pub last_write: Instant,
    /// When a look last found that the peer had taken more of a long transfer. A socket with room
    /// takes writes whether or not anyone is there; this shows that someone is.
    pub last_delivery: Instant,
}

#[derive(Default)]
pub(super) struct Tracker {
    latest: Option<Activity>,
    /// How many bytes the peer had acknowledged at the last look.
    pub(super) acknowledged: u64,
}

impl Core {
    /// Tracking starts with the first call.
    pub(crate) fn activity(&mut self) -> Activity {
        self.tracks_activity = true;
        if !self.may_read() && !self.is_held_up_by_peer() {
            self.note_read();
        }
        *self.latest_activity()
    }

    /// Whether all that stops the reading is a peer that does not take what it is sent.
    pub(super) fn is_held_up_by_peer(&self) -> bool {
        self.role == Role::Accepted && self.is_halted_only_by(Halt::Throttled)
    }

    #[inline]
    pub(crate) fn note_read(&mut self) {
        if self.tracks_activity {
            self.latest_activity().last_read = Instant::now();
        }
    }

    #[inline]
    pub(crate) fn note_write(&mut self) {
        if self.tracks_activity {
            self.latest_activity().last_write = Instant::now();
        }
    }

    pub(super) fn note_delivery(&mut self) {
        if self.is_held_up_by_peer() {
            self.note_read();
        }
        let (now, activity) = (Instant::now(), self.latest_activity());
        (activity.last_write, activity.last_delivery) = (now, now);
    }

    fn latest_activity(&mut self) -> &mut Activity {
        self.extras().activity.latest.get_or_insert_with(|| {
            let now = Instant::now();
            Activity { last_read: now, last_write: now, last_delivery: now }
        })
    }
}
