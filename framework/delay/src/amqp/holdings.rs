//! The messages that the broker has delivered on one session, and that are not yet acked.
//!
//! A broker has no leases. A message is ours until we end its session, so we keep the time.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use tickwire::time::Instant;

use super::message::Message;

#[derive(Default)]
pub(super) struct Holdings {
    by_tag: BTreeMap<u64, Held>,
    /// Those that no claim has had, oldest first.
    unclaimed: VecDeque<u64>,
    /// Those under a lease, by its end.
    leases: BTreeSet<(Instant, u64)>,
    /// How many have been claimed. One stays so after its lease, until its copy is confirmed.
    claimed: usize,
    /// How many of those count against the prefetch of the current subscription.
    claimed_on_credit: usize,
    subscription: u64,
}

struct Held {
    message: Message,
    /// Which subscription it came by.
    subscription: u64,
    is_claimed: bool,
    lease_end: Option<Instant>,
}

impl Holdings {
    /// Holds a message that is neither unclaimed nor leased. False if the tag is taken.
    pub(super) fn add(&mut self, tag: u64, message: Message, subscription: u64) -> bool {
        let held = Held { message, subscription, is_claimed: false, lease_end: None };
        self.by_tag.insert(tag, held).is_none()
    }

    pub(super) fn offer(&mut self, tag: u64) {
        self.unclaimed.push_back(tag);
    }

    pub(super) fn first_unclaimed(&self) -> Option<&Message> {
        self.unclaimed.front().map(|&tag| self.message(tag))
    }

    pub(super) fn pop_unclaimed(&mut self) -> Option<u64> {
        self.unclaimed.pop_front()
    }

    pub(super) fn message(&self, tag: u64) -> &Message {
        &self.by_tag[&tag].message
    }

    pub(super) fn lease(&mut self, tag: u64, end: Instant) {
        if let Some(held) = self.by_tag.get_mut(&tag) {
            held.lease_end = Some(end);
            self.leases.insert((end, tag));
            if !std::mem::replace(&mut held.is_claimed, true) {
                self.claimed += 1;
                self.claimed_on_credit += usize::from(held.subscription == self.subscription);
            }
        }
    }

    /// Ends a lease, and returns when it would have ended. The message is still held.
    pub(super) fn end_lease(&mut self, tag: u64) -> Option<Instant> {
        let held = self.by_tag.get_mut(&tag)?;
        let end = held.lease_end.take()?;
        self.leases.remove(&(end, tag));
        Some(end)
    }

    /// The lease that ends first.
    pub(super) fn first_lease(&self) -> Option<(Instant, u64)> {
        self.leases.first().copied()
    }

    pub(super) fn remove(&mut self, tag: u64) {
        self.end_lease(tag);
        if let Some(held) = self.by_tag.remove(&tag).filter(|held| held.is_claimed) {
            self.claimed -= 1;
            self.claimed_on_credit -= usize::from(held.subscription == self.subscription);
        }
    }

    /// Starts a subscription, which has a prefetch of its own, and returns its number.
    pub(super) fn next_subscription(&mut self) -> u64 {
        (self.subscription, self.claimed_on_credit) = (self.subscription + 1, 0);
        self.subscription
    }

    pub(super) fn lowest_tag(&self) -> Option<u64> {
        self.by_tag.keys().next().copied()
    }

    pub(super) fn unclaimed(&self) -> usize {
        self.unclaimed.len()
    }

    pub(super) fn leased(&self) -> usize {
        self.leases.len()
    }

    pub(super) fn claimed_on_credit(&self) -> usize {
        self.claimed_on_credit
    }

    /// How many no claim has had, with those that are being sent back.
    pub(super) fn spare(&self) -> usize {
        self.by_tag.len() - self.claimed
    }

    /// How many are neither unclaimed nor leased, and so wait for a copy to be confirmed.
    pub(super) fn in_transit(&self) -> usize {
        self.by_tag.len() - self.unclaimed() - self.leased()
    }
}
