//! Sharing a loop's time, and noticing who holds it too long.

use std::fmt;
use std::time::Duration;

use crate::buggify;
use crate::time::Instant;

/// The most timers, or tasks, that run before the loop polls again.
const STEPS_PER_PHASE: u32 = 1024;

/// Timers, or tasks, also give way once they have taken this long.
const TIME_PER_PHASE: Duration = Duration::from_millis(2);

/// A reading of the clock costs more than a small task, so a long run of them shares one.
const STEPS_PER_READING: u32 = 64;

/// A loop's latest reading of the clock.
pub(super) struct Stopwatch {
    pub(super) now: Instant,
    pub(super) has_stalled: bool,
    stall_warning: Duration,
    name: String,
}

impl Stopwatch {
    pub(super) fn new(name: String, stall_warning: Duration) -> Self {
        Self { now: Instant::now(), has_stalled: false, stall_warning, name }
    }

    /// Reads the clock, and logs it if `culprit` has held the loop too long since the last reading.
    #[inline]
    pub(super) fn lap<D: fmt::Display>(&mut self, culprit: impl FnOnce() -> D) {
        let start = std::mem::replace(&mut self.now, Instant::now());
        if self.now >= start + self.stall_warning {
            self.warn(self.now - start, &culprit());
        }
    }

    #[cold]
    fn warn(&mut self, held: Duration, culprit: &dyn fmt::Display) {
        self.has_stalled = true;
        tracing::warn!("event loop {} was held for {held:.1?} by {culprit}", self.name);
    }

    /// Repeats `step` until it returns false, or the phase has had its share of the turn.
    #[inline]
    pub(super) fn spend(&mut self, phase: &'static str, mut step: impl FnMut() -> bool) {
        let end = self.now + TIME_PER_PHASE;
        let most = if buggify!("a loop polls again after one task or timer") {
            1
        } else {
            STEPS_PER_PHASE
        };
        let mut steps: u32 = 0;
        let mut unmeasured = false;
        while steps < most && self.now < end && step() {
            steps += 1;
            unmeasured = !(steps.is_power_of_two() || steps.is_multiple_of(STEPS_PER_READING));
            if !unmeasured {
                self.lap(|| phase);
            }
        }
        if unmeasured {
            self.lap(|| phase);
        }
    }
}
