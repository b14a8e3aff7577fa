//! Finding the bytes that a packet or an event carried.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::world::wire::{Flow, Wire};

/// The kept writes, by their flow and offset.
pub(super) struct Payloads<'a>(BTreeMap<(Flow, u64), &'a [u8]>);

impl<'a> Payloads<'a> {
    pub(super) fn new(wire: &'a Wire) -> Self {
        Self(wire.writes.iter().map(|(flow, at, bytes)| ((*flow, *at), &bytes[..])).collect())
    }

    /// The bytes of `range`, or none if its start was not kept.
    pub(super) fn get(&self, flow: Flow, range: Range<u64>) -> Vec<u8> {
        let mut found = Vec::new();
        let first = self.0.range((flow, 0)..=(flow, range.start)).next_back();
        let Some((first, _)) = first else { return found };
        for ((_, offset), bytes) in self.0.range(*first..=(flow, range.end)) {
            let within = |at: u64| bytes.len().min(at.saturating_sub(*offset) as usize);
            found.extend_from_slice(&bytes[within(range.start)..within(range.end)]);
        }
        found
    }
}
