//! The links between hosts: latency, bandwidth, loss, clogs and partitions.
//!
//! A link has one direction. A host's traffic to itself takes no time and meets no fault.

use std::collections::{BTreeMap, BTreeSet};

use super::choices::{Choices, Class, Odds};
use super::host::HostId;
use super::{MILLISECOND, SECOND, Time};

/// One-way delays, uniform from `least` to `most`.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Latency {
    pub(crate) least: Time,
    pub(crate) most: Time,
    /// The odds that a packet takes up to ten times `most`.
    pub(crate) tail: Odds,
}

/// How a link differs from the rest.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Link {
    pub(crate) latency: Option<Latency>,
    /// Bytes a second.
    pub(crate) bandwidth: Option<u64>,
    pub(super) loss: Odds,
    pub(super) cut: bool,
    /// When what it holds already, or a clog, lets the next packet leave.
    pub(super) busy_until: Time,
}

pub(crate) struct Links {
    pub(crate) latency: Latency,
    special: BTreeMap<(HostId, HostId), Link>,
    pub(super) isolated: BTreeSet<HostId>,
    /// Whether a packet has waited for a clog, and for a limit on bandwidth.
    pub(super) has_clogged: bool,
    pub(super) has_throttled: bool,
}

impl Default for Links {
    fn default() -> Self {
        let latency =
            Latency { least: MILLISECOND, most: 10 * MILLISECOND, tail: Odds::one_in(256) };
        Self {
            latency,
            special: BTreeMap::new(),
            isolated: BTreeSet::new(),
            has_clogged: false,
            has_throttled: false,
        }
    }
}

impl Latency {
    #[inline(always)]
    fn draw(self, choices: &mut Choices) -> Time {
        let most =
            if choices.chance(Class::Latency, self.tail) { 10 * self.most } else { self.most };
        self.least + choices.up_to(Class::Latency, most - self.least)
    }
}

impl Links {
    pub(crate) fn edit(&mut self, from: HostId, to: HostId, change: impl FnOnce(&mut Link)) {
        let link = self.special.entry((from, to)).or_default();
        change(link);
        if *link == Link::default() {
            self.special.remove(&(from, to));
        }
    }

    /// Whether packets get through.
    #[inline]
    pub(super) fn is_open(&self, from: HostId, to: HostId) -> bool {
        (self.special.is_empty() && self.isolated.is_empty())
            || from == to
            || !self.is_cut(from, to)
    }

    fn is_cut(&self, from: HostId, to: HostId) -> bool {
        self.isolated.contains(&from)
            || self.isolated.contains(&to)
            || self.special.get(&(from, to)).is_some_and(|link| link.cut)
    }

    /// The odds that the link drops a packet.
    #[inline]
    pub(super) fn loss(&self, from: HostId, to: HostId) -> Odds {
        if self.special.is_empty() {
            return Odds::NEVER;
        }
        self.special.get(&(from, to)).map_or(Odds::NEVER, |link| link.loss)
    }

    pub(super) fn bandwidth(&self, from: HostId, to: HostId) -> Option<u64> {
        self.special.get(&(from, to))?.bandwidth
    }

    /// When the link has let go of all that it was given, which may be past.
    pub(super) fn busy_until(&self, from: HostId, to: HostId) -> Time {
        self.special.get(&(from, to)).map_or(0, |link| link.busy_until)
    }

    /// When a packet of `bytes` that is sent now arrives.
    #[inline(always)]
    pub(super) fn arrival(
        &mut self,
        choices: &mut Choices,
        now: Time,
        from: HostId,
        to: HostId,
        bytes: u64,
    ) -> Time {
        if from == to {
            return now;
        }
        let (mut leaves, mut latency) = (now, self.latency);
        if !self.special.is_empty()
            && let Some(link) = self.special.get_mut(&(from, to))
        {
            leaves = leaves.max(link.busy_until);
            self.has_clogged |= leaves > now;
            self.has_throttled |= link.bandwidth.is_some();
            if let Some(bandwidth) = link.bandwidth {
                leaves = leaves.saturating_add(bytes.saturating_mul(SECOND).div_ceil(bandwidth));
                link.busy_until = leaves;
            }
            latency = link.latency.unwrap_or(latency);
        }
        leaves.saturating_add(latency.draw(choices))
    }
}
