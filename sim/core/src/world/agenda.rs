//! What the world will do, and when. Ties keep the order in which they were added.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use slab::Slab;

use super::host::HostId;
use super::threads::ThreadKey;
use super::{NEVER, Time, storm, tcp, udp};

/// Nothing is ever taken off the agenda: an action checks for itself that it still applies.
#[derive(Clone, Copy)]
pub(super) enum Action {
    Alarm(ThreadKey),
    /// A stall has ended on this host.
    Release(HostId),
    Tcp(tcp::EndKey, tcp::Signal, u64),
    Udp(udp::Step),
    Chaos(storm::Step),
}

/// How many bits of a rank name the action's slot.
const SLOT_BITS: u32 = 26;

pub(super) struct Agenda {
    /// The time, the order of addition and the slot, in one number that is quick to sift.
    ranks: BinaryHeap<Reverse<u128>>,
    actions: Slab<Action>,
    added: u64,
    next: Time,
}

impl Agenda {
    pub(super) fn new() -> Self {
        Self {
            ranks: BinaryHeap::with_capacity(16),
            actions: Slab::with_capacity(16),
            added: 0,
            next: NEVER,
        }
    }

    /// The time of the earliest action.
    #[inline]
    pub(super) fn next(&self) -> Time {
        self.next
    }

    #[inline]
    pub(super) fn add(&mut self, at: Time, action: Action) {
        let slot = self.actions.insert(action) as u64;
        assert!(slot >> SLOT_BITS == 0, "too many packets and timers are pending");
        self.added += 1 << SLOT_BITS;
        self.next = self.next.min(at);
        self.ranks.push(Reverse(u128::from(at) << 64 | u128::from(self.added | slot)));
    }

    #[inline]
    pub(super) fn pop_due(&mut self, now: Time) -> Option<Action> {
        if self.next > now {
            return None;
        }
        let Reverse(rank) = self.ranks.pop()?;
        self.next = self.ranks.peek().map_or(NEVER, |Reverse(rank)| (rank >> 64) as Time);
        Some(self.actions.remove(rank as usize & ((1 << SLOT_BITS) - 1)))
    }

    pub(super) fn clear(&mut self) {
        self.ranks.clear();
        self.next = NEVER;
    }
}
