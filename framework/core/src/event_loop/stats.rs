//! A loop's counters. Only its own thread writes them, with plain stores, and any thread reads.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::EventLoop;
use crate::time::Instant;

/// The longest turn is remembered for between one and two of these, in nanoseconds.
const WINDOW: u64 = 1_000_000_000;

/// What one event loop has now, and what it has done since it started.
///
/// The fields are read one by one while the loop runs, so they need not be of the same instant.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct LoopStats {
    /// Open connections, accepted or connected.
    pub connections: u64,
    /// The bytes read from its sockets, datagrams included.
    pub bytes_read: u64,
    /// The bytes that its sockets have taken.
    pub bytes_written: u64,
    /// The bytes that its connections have queued, and their sockets have yet to take.
    pub pending_bytes: u64,
    /// The tasks that have been submitted and have not started. These count against
    /// [`max_tasks`](crate::GroupBuilder::max_tasks).
    pub queued_tasks: u64,
    /// Pending timers, the framework's own included.
    pub timers: u64,
    /// How long ready work may have had to wait: the longest turn of the last second or two, or the
    /// turn in progress if that is longer. So it keeps growing while a handler blocks the loop.
    pub lag: Duration,
    /// The time of all its finished turns. Its growth over real time is the loop's load.
    pub busy: Duration,
}

#[derive(Default)]
pub(crate) struct Counters {
    pub(crate) connections: Counter,
    pub(crate) bytes_read: Counter,
    pub(crate) bytes_written: Counter,
    pub(crate) pending_bytes: Counter,
    busy: Counter,
    /// When the turn in progress began, plus one, or zero between turns.
    turn_began: Counter,
    /// The number of the window in which the latest turn ended.
    window: Counter,
    /// The longest turn of that window, and of the one before.
    longest: [Counter; 2],
}

/// Nothing is decided by one, so it is no point of preemption, and loom need not see it.
#[derive(Default)]
pub(crate) struct Counter(std::sync::atomic::AtomicU64);

impl Counter {
    #[inline(always)]
    fn peek(&self) -> u64 {
        self.0.load(Relaxed)
    }

    #[inline(always)]
    fn poke(&self, value: u64) {
        self.0.store(value, Relaxed);
    }

    #[inline(always)]
    pub(crate) fn add(&self, amount: u64) {
        self.poke(self.peek().wrapping_add(amount));
    }

    #[inline(always)]
    pub(crate) fn subtract(&self, amount: u64) {
        self.add(amount.wrapping_neg());
    }
}

impl Counters {
    #[inline(always)]
    pub(super) fn begin_turn(&self, now: Instant) {
        self.turn_began.poke(now.as_nanos() + 1);
    }

    #[inline(always)]
    pub(super) fn end_turn(&self, began: Instant, now: Instant) {
        let (length, window) = (now.as_nanos() - began.as_nanos(), now.as_nanos() / WINDOW);
        if window != self.window.peek() {
            self.longest[1].poke(self.longest_before(window));
            self.longest[0].poke(0);
            self.window.poke(window);
        }
        self.longest[0].poke(self.longest[0].peek().max(length));
        self.busy.add(length);
        self.turn_began.poke(0);
    }

    /// The longest turn of the window before `window`, which is not an earlier one than the latest.
    fn longest_before(&self, window: u64) -> u64 {
        match window.saturating_sub(self.window.peek()) {
            0 => self.longest[1].peek(),
            1 => self.longest[0].peek(),
            _ => 0,
        }
    }

    fn lag(&self) -> Duration {
        // In this order, or a turn that ended meanwhile would seem to have gone on.
        let now = Instant::now().as_nanos();
        let in_progress =
            self.turn_began.peek().checked_sub(1).map_or(0, |began| now.saturating_sub(began));
        let window = now / WINDOW;
        let current = if window <= self.window.peek() { self.longest[0].peek() } else { 0 };
        Duration::from_nanos(in_progress.max(current).max(self.longest_before(window)))
    }
}

impl EventLoop {
    /// A snapshot of its counters. Any thread can take one, even while the loop is held up.
    ///
    /// ```
    /// let group = tickwire::EventLoopGroup::new(2)?;
    /// let open: u64 = group.loops().iter().map(|one| one.stats().connections).sum();
    /// assert_eq!(open, 0);
    /// # Ok::<(), tickwire::Error>(())
    /// ```
    pub fn stats(&self) -> LoopStats {
        let counters = self.counters();
        LoopStats {
            connections: counters.connections.peek(),
            bytes_read: counters.bytes_read.peek(),
            bytes_written: counters.bytes_written.peek(),
            pending_bytes: counters.pending_bytes.peek(),
            queued_tasks: self.inbox().queued(),
            timers: self.inbox().alarms() as u64,
            lag: counters.lag(),
            busy: Duration::from_nanos(counters.busy.peek()),
        }
    }

    #[inline(always)]
    pub(crate) fn counters(&self) -> &Counters {
        &self.0.counters
    }
}
