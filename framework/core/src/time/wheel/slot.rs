//! The timers that share one slot of the wheel.

use super::WheelKey;
use crate::time::Instant;

/// Up to this many timers, it pays to tidy up after every removal.
const SMALL: usize = 8;

/// How many timers lie between two signposts.
const STRETCH: usize = 32;

pub(super) struct Timer<T> {
    pub(super) key: WheelKey,
    /// None once removed.
    pub(super) value: Option<T>,
}

/// Timers in the order inserted, stored in line so that moving on to them reads memory in order.
pub(super) struct Slot<T> {
    timers: Vec<Timer<T>>,
    /// The serial at the start of each stretch. Among a million timers these still fit in a cache.
    signposts: Vec<u64>,
    live: usize,
    /// No deadline here is earlier. After a removal, none may be this early.
    pub(super) earliest: Instant,
}

impl<T> Slot<T> {
    #[inline]
    pub(super) fn push(&mut self, timer: Timer<T>) {
        self.earliest = self.earliest.min(timer.key.deadline);
        self.live += 1;
        if self.timers.len().is_multiple_of(STRETCH) {
            self.signposts.push(timer.key.serial);
        }
        self.timers.push(timer);
    }

    pub(super) fn find(&mut self, key: WheelKey) -> Option<&mut Option<T>> {
        let serial = key.serial;
        let stretch = self.signposts.partition_point(|&first| first <= serial).checked_sub(1)?;
        // Serials are spread about evenly, so a guess lands next to the timer, for one cache miss.
        let (first, next) = (self.signposts[stretch], self.signposts.get(stretch + 1));
        let guess =
            next.map_or(0, |next| (serial - first).saturating_mul(STRETCH as u64) / (next - first));
        let timers = &mut self.timers[stretch * STRETCH..];
        debug_assert_eq!(timers[0].key.serial, first, "a signpost marks the start of its stretch");
        let mut position = guess as usize;
        while timers[position].key.serial > serial {
            position -= 1;
        }
        let timer = timers[position..].iter_mut().find(|timer| timer.key.serial >= serial)?;
        (timer.key == key).then_some(&mut timer.value)
    }

    /// Leaves a gap, and closes the gaps once they outnumber the timers.
    pub(super) fn remove(&mut self, key: WheelKey) -> Option<T> {
        let value = self.find(key)?.take()?;
        self.live -= 1;
        if self.timers.len() <= SMALL || self.timers.len() > 2 * self.live {
            self.timers.retain(|timer| timer.value.is_some());
            self.signposts.clear();
            self.signposts
                .extend(self.timers.iter().step_by(STRETCH).map(|timer| timer.key.serial));
            let deadlines = self.timers.iter().map(|timer| timer.key.deadline);
            self.earliest = deadlines.min().unwrap_or(Instant::NEVER);
        }
        Some(value)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.live == 0
    }

    /// Exchanges its timers, gaps and all, for the empty `vector`.
    pub(super) fn empty_into(&mut self, vector: &mut Vec<Timer<T>>) {
        self.signposts.clear();
        (self.live, self.earliest) = (0, Instant::NEVER);
        std::mem::swap(&mut self.timers, vector);
    }

    /// Whether an empty slot is small enough to keep for the next timer.
    pub(super) fn is_worth_keeping(&self) -> bool {
        self.timers.capacity() <= 1024
    }
}

impl<T> Default for Slot<T> {
    fn default() -> Self {
        Self { timers: Vec::new(), signposts: Vec::new(), live: 0, earliest: Instant::NEVER }
    }
}
