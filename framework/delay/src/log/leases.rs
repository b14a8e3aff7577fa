//! Who holds which task, and until when.
//!
//! Leases are not in the log: only one process has it open, so none outlives that process. They run
//! on the monotonic clock, and no step of the wall clock ends one.

use std::collections::{BTreeMap, BTreeSet};

use tickwire::time::Instant;

use super::index::SlotId;
use crate::backend::QueueName;

#[derive(Default)]
pub(super) struct Leases {
    /// By the task's number.
    held: BTreeMap<u64, Lease>,
    by_end: BTreeSet<(Instant, u64)>,
    granted: u64,
}

pub(super) struct Lease {
    pub(super) queue: QueueName,
    pub(super) slot: SlotId,
    token: u128,
    end: Instant,
}

impl Leases {
    /// Leases task `number`, and returns the token.
    pub(super) fn grant(
        &mut self,
        queue: QueueName,
        slot: SlotId,
        number: u64,
        end: Instant,
    ) -> u128 {
        self.granted += 1;
        let token = u128::from(self.granted) << 64 | u128::from(number);
        self.held.insert(number, Lease { queue, slot, token, end });
        self.by_end.insert((end, number));
        token
    }

    /// The lease, unless it has ended.
    pub(super) fn get(&self, token: u128) -> Option<&Lease> {
        self.held.get(&(token as u64)).filter(|lease| lease.token == token)
    }

    /// False if the lease has ended.
    pub(super) fn extend(&mut self, token: u128, end: Instant) -> bool {
        let number = token as u64;
        let lease = self.held.get_mut(&number).filter(|lease| lease.token == token);
        lease.is_some_and(|lease| {
            self.by_end.remove(&(std::mem::replace(&mut lease.end, end), number));
            self.by_end.insert((end, number))
        })
    }

    pub(super) fn end(&mut self, number: u64) -> Option<Lease> {
        self.held.remove(&number).inspect(|lease| _ = self.by_end.remove(&(lease.end, number)))
    }

    pub(super) fn next_end(&self) -> Instant {
        self.by_end.first().map_or(Instant::NEVER, |(end, _)| *end)
    }

    pub(super) fn pop_expired(&mut self, now: Instant) -> Option<Lease> {
        let &(_, number) = self.by_end.first().filter(|(end, _)| *end <= now)?;
        self.end(number)
    }
}
