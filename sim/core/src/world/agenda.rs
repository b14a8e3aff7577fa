//! What the world will do, and when. Ties keep the order in which they were added.

use std::cmp::Ordering;
use std::collections::BinaryHeap;

use super::host::HostId;
use super::threads::ThreadKey;
use super::{NEVER, Time, storm, tcp};

/// Nothing is ever taken off the agenda: an action checks for itself that it still applies.
#[derive(Clone, Copy)]
pub(super) enum Action {
    Alarm(ThreadKey),
    /// A stall has ended on this host.
    Release(HostId),
    Tcp(tcp::EndKey, tcp::Signal, u64),
    Chaos(storm::Step),
}

pub(super) struct Agenda {
    entries: BinaryHeap<Entry>,
    added: u64,
    next: Time,
}

struct Entry {
    at: Time,
    order: u64,
    action: Action,
}

impl Agenda {
    pub(super) fn new() -> Self {
        Self { entries: BinaryHeap::with_capacity(16), added: 0, next: NEVER }
    }

    /// The time of the earliest action.
    #[inline]
    pub(super) fn next(&self) -> Time {
        self.next
    }

    #[inline]
    pub(super) fn add(&mut self, at: Time, action: Action) {
        self.added += 1;
        self.next = self.next.min(at);
        self.entries.push(Entry { at, order: self.added, action });
    }

    #[inline]
    pub(super) fn pop_due(&mut self, now: Time) -> Option<Action> {
        if self.next > now {
            return None;
        }
        let entry = self.entries.pop()?;
        self.next = self.entries.peek().map_or(NEVER, |entry| entry.at);
        Some(entry.action)
    }
}

impl Entry {
    #[inline]
    fn rank(&self) -> u128 {
        u128::from(self.at) << 64 | u128::from(self.order)
    }
}

impl Ord for Entry {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        other.rank().cmp(&self.rank())
    }
}

impl PartialOrd for Entry {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Entry {
    fn eq(&self, other: &Self) -> bool {
        self.order == other.order
    }
}

impl Eq for Entry {}
