//! The timers that share one slot of the wheel.

use super::WheelKey;
use crate::time::Instant;

/// Up to this many timers, it pays to tidy up after every removal.
const SMALL: usize = 8;

pub(super) struct Timer<T> {
    pub(super) key: WheelKey,
    /// None once removed.
    pub(super) value: Option<T>,
}

/// Timers in the order inserted, stored in line so that moving on to them reads memory in order.
pub(super) struct Slot<T> {
    timers: Vec<Timer<T>>,
    /// Their serials again, packed so that a search touches few cache lines.
    serials: Vec<u64>,
    live: usize,
    /// No deadline here is earlier. After a removal, none may be this early.
    pub(super) earliest: Instant,
}

impl<T> Slot<T> {
    #[inline]
    pub(super) fn push(&mut self, timer: Timer<T>) {
        self.earliest = self.earliest.min(timer.key.deadline);
        self.live += 1;
        self.serials.push(timer.key.serial);
        self.timers.push(timer);
    }

    pub(super) fn find(&mut self, key: WheelKey) -> Option<&mut Option<T>> {
        let position = self.serials.binary_search(&key.serial).ok()?;
        Some(&mut self.timers[position].value)
    }

    /// Leaves a gap, and closes the gaps once they outnumber the timers.
    pub(super) fn remove(&mut self, key: WheelKey) -> Option<T> {
        let value = self.find(key)?.take()?;
        self.live -= 1;
        if self.timers.len() <= SMALL || self.timers.len() > 2 * self.live {
            self.timers.retain(|timer| timer.value.is_some());
            self.serials.clear();
            self.serials.extend(self.timers.iter().map(|timer| timer.key.serial));
            let deadlines = self.timers.iter().map(|timer| timer.key.deadline);
            self.earliest = deadlines.min().unwrap_or(Instant::NEVER);
        }
        Some(value)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.live == 0
    }

    /// Takes the timers out, in the order inserted.
    pub(super) fn drain(&mut self) -> impl Iterator<Item = Timer<T>> {
        self.serials.clear();
        (self.live, self.earliest) = (0, Instant::NEVER);
        self.timers.drain(..).filter(|timer| timer.value.is_some())
    }

    /// Whether an empty slot is small enough to keep for the next timer.
    pub(super) fn is_worth_keeping(&self) -> bool {
        self.timers.capacity() <= 1024
    }
}

impl<T> Default for Slot<T> {
    fn default() -> Self {
        Self { timers: Vec::new(), serials: Vec::new(), live: 0, earliest: Instant::NEVER }
    }
}
