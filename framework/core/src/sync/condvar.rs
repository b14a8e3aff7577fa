//! Waiting for a condition.

use std::collections::VecDeque;
use std::fmt;
use std::task::Waker;
use std::time::Duration;

use super::primitive::constructor;
use super::{Mutex, MutexGuard};
use crate::platform::{self, Wait};
use crate::thread::block_until;
use crate::time::Instant;

/// A condition variable. Waiters are notified oldest first.
pub struct Condvar {
    waiters: Mutex<Waiters>,
}

struct Waiters {
    /// In the order of their tickets. A notification takes a waiter out.
    queue: VecDeque<(u64, Waker)>,
    next_ticket: u64,
}

/// Whether a timed wait ended because its time was up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WaitTimeoutResult(bool);

impl WaitTimeoutResult {
    /// Whether the time was up.
    pub fn timed_out(self) -> bool {
        self.0
    }
}

impl Condvar {
    constructor! {
        /// A condition variable with no waiter.
        pub fn new() -> Self {
            Self { waiters: Mutex::new(Waiters { queue: VecDeque::new(), next_ticket: 0 }) }
        }
    }

    /// Unlocks the mutex, blocks until notified, and locks it again.
    #[track_caller]
    pub fn wait<'a, T>(&self, guard: MutexGuard<'a, T>) -> MutexGuard<'a, T> {
        self.wait_until(guard, Instant::NEVER, Wait::new("a condition variable")).0
    }

    /// As [`wait`](Self::wait), for at most `timeout`.
    #[track_caller]
    pub fn wait_timeout<'a, T>(
        &self,
        guard: MutexGuard<'a, T>,
        timeout: Duration,
    ) -> (MutexGuard<'a, T>, WaitTimeoutResult) {
        self.wait_until(guard, Instant::now() + timeout, Wait::new("a condition variable"))
    }

    /// Waits for as long as `condition` holds.
    #[track_caller]
    pub fn wait_while<'a, T>(
        &self,
        guard: MutexGuard<'a, T>,
        condition: impl FnMut(&mut T) -> bool,
    ) -> MutexGuard<'a, T> {
        self.wait_while_until(guard, Instant::NEVER, Wait::new("a condition variable"), condition).0
    }

    /// Waits for as long as `condition` holds, and for at most `timeout` in all.
    #[track_caller]
    pub fn wait_timeout_while<'a, T>(
        &self,
        guard: MutexGuard<'a, T>,
        timeout: Duration,
        condition: impl FnMut(&mut T) -> bool,
    ) -> (MutexGuard<'a, T>, WaitTimeoutResult) {
        let wait = Wait::new("a condition variable");
        self.wait_while_until(guard, Instant::now() + timeout, wait, condition)
    }

    /// Wakes the oldest waiter.
    pub fn notify_one(&self) {
        let oldest = self.waiters.lock().queue.pop_front();
        if let Some((_, waiter)) = oldest {
            waiter.wake();
        }
    }

    /// Wakes every waiter.
    pub fn notify_all(&self) {
        let all = std::mem::take(&mut self.waiters.lock().queue);
        all.into_iter().for_each(|(_, waiter)| waiter.wake());
    }

    pub(crate) fn wait_while_until<'a, T>(
        &self,
        mut guard: MutexGuard<'a, T>,
        deadline: Instant,
        wait: Wait,
        mut condition: impl FnMut(&mut T) -> bool,
    ) -> (MutexGuard<'a, T>, WaitTimeoutResult) {
        let mut last = WaitTimeoutResult(false);
        while condition(&mut guard) {
            if last.timed_out() {
                return (guard, last);
            }
            (guard, last) = self.wait_until(guard, deadline, wait);
        }
        (guard, WaitTimeoutResult(false))
    }

    pub(crate) fn wait_until<'a, T>(
        &self,
        guard: MutexGuard<'a, T>,
        deadline: Instant,
        wait: Wait,
    ) -> (MutexGuard<'a, T>, WaitTimeoutResult) {
        let ticket = self.waiters.lock().join(platform::current().spawner.unparker());
        let mutex = guard.mutex;
        drop(guard);
        let notified = block_until(deadline, wait, || self.waiters.lock().find(ticket).is_none())
            || !self.waiters.lock().leave(ticket);
        (mutex.lock(), WaitTimeoutResult(!notified))
    }
}

impl Waiters {
    fn join(&mut self, waker: Waker) -> u64 {
        self.next_ticket += 1;
        self.queue.push_back((self.next_ticket, waker));
        self.next_ticket
    }

    fn find(&self, ticket: u64) -> Option<usize> {
        self.queue.binary_search_by_key(&ticket, |(ticket, _)| *ticket).ok()
    }

    /// False if a notification took the waiter out first, which must then count as received.
    fn leave(&mut self, ticket: u64) -> bool {
        self.find(ticket).and_then(|place| self.queue.remove(place)).is_some()
    }
}

impl Default for Condvar {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Condvar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Condvar").finish_non_exhaustive()
    }
}
