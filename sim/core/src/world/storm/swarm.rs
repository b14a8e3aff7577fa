//! Drawing strikes from a seed.
//!
//! Each seed turns whole families on or off, and gives each its own rates: a bug that needs three
//! crashes in a row, or one partition and nothing else, hides from an even mix of everything.

use super::{SHORT_OUTAGE, Step, Strike};
use crate::world::chaos::Family;
use crate::world::choices::{Class, Odds};
use crate::world::host::HostId;
use crate::world::{MICROSECOND, MILLISECOND, Time, World};

#[derive(Default)]
pub(super) struct Swarm {
    fronts: Vec<Front>,
    /// Families of UDP and disks, which draw nothing until the run uses those.
    dormant: Vec<Family>,
    /// The odds that a family is on.
    breadth: Odds,
}

/// A family that this seed has turned on.
struct Front {
    family: Family,
    /// The odds that each strike is followed by another.
    persistence: Odds,
    /// The most activity that passes between strikes.
    reach: u64,
    /// The odds that an outage is longer than [`SHORT_OUTAGE`].
    severity: Odds,
    /// The count of activity after which it strikes.
    trigger: u64,
    /// The time from that activity to the strike.
    lag: Time,
    focus: Option<(HostId, HostId)>,
    ticket: u32,
}

impl World {
    pub(super) fn raise_fronts(&mut self) {
        let breadths = [500_000, 500_000, 250_000, 750_000].map(Odds::per_million);
        self.storm.swarm.breadth = self.choices.pick(Class::Fault, &breadths);
        self.storm.swarm.dormant = self.storm.allowed.iter().map(|(family, _)| *family).collect();
        self.raise_dormant_fronts();
    }

    pub(in crate::world) fn raise_dormant_fronts(&mut self) {
        for family in std::mem::take(&mut self.storm.swarm.dormant) {
            let is_dormant = match family {
                Family::Duplicate | Family::Reorder => self.udp.is_unused(),
                Family::SlowDisk | Family::FullDisk | Family::DiskError => self.disks.is_unused(),
                _ => false,
            };
            if is_dormant {
                self.storm.swarm.dormant.push(family);
            } else if family != Family::RarePaths {
                self.tally.allow(family);
                self.raise_front(family);
            }
        }
    }

    /// Draws whether the family is on, and its rates.
    fn raise_front(&mut self, family: Family) {
        let choices = &mut self.choices;
        if !choices.chance(Class::Fault, self.storm.swarm.breadth) {
            return;
        }
        let persistences = [500_000, 750_000, 900_000].map(Odds::per_million);
        let severities = [Odds::NEVER, Odds::one_in(16), Odds::one_in(16), Odds::one_in(3)];
        self.storm.swarm.fronts.push(Front {
            family,
            persistence: choices.pick(Class::Fault, &persistences),
            reach: choices.pick(Class::Fault, &[4096, 256, 64, 16]),
            severity: choices.pick(Class::Fault, &severities),
            trigger: u64::MAX,
            lag: 0,
            focus: None,
            ticket: 0,
        });
        self.aim(self.storm.swarm.fronts.len() - 1);
    }

    /// Draws when a front strikes next: after some later activity, or at a time if that comes first.
    fn aim(&mut self, place: usize) {
        let (choices, reach) = (&mut self.choices, self.storm.swarm.fronts[place].reach);
        let trigger = self.storm.activity.total() + 1 + choices.up_to(Class::Fault, reach);
        let lag = choices.magnitude(Class::Fault, 16 * MICROSECOND, 16 * MILLISECOND);
        let at_once = choices.chance(Class::Fault, Odds::one_in(3));
        let wait = choices.magnitude(Class::Fault, 10 * MILLISECOND, self.storm.calm_at - self.now);
        let ticket = self.plan(self.now.saturating_add(wait), Step::Drawn);
        let front = &mut self.storm.swarm.fronts[place];
        (front.trigger, front.lag, front.ticket, front.focus) =
            (trigger, if at_once { 0 } else { lag }, ticket, None);
        self.storm.next_trigger = self.storm.next_trigger.min(trigger);
    }

    /// Plans the strikes whose activity has come, and gives the earliest trigger that is left.
    pub(super) fn trigger_fronts(&mut self) -> u64 {
        for place in 0..self.storm.swarm.fronts.len() {
            let front = &self.storm.swarm.fronts[place];
            if front.trigger <= self.storm.activity.total() {
                let ticket = self.plan(self.now + front.lag, Step::Drawn);
                let front = &mut self.storm.swarm.fronts[place];
                (front.ticket, front.trigger, front.focus) =
                    (ticket, u64::MAX, Some(self.storm.focus));
            }
        }
        self.storm.swarm.fronts.iter().map(|front| front.trigger).min().unwrap_or(u64::MAX)
    }

    pub(super) fn strike_from_front(&mut self, ticket: u32) {
        let fronts = &mut self.storm.swarm.fronts;
        let Some(place) = fronts.iter().position(|front| front.ticket == ticket) else { return };
        fronts[place].trigger = u64::MAX;
        let persistence = fronts[place].persistence;
        if let Some(strike) = self.draw_strike(place) {
            self.strike(strike);
        }
        if self.choices.chance(Class::Fault, persistence) {
            self.aim(place);
        }
    }

    fn draw_strike(&mut self, place: usize) -> Option<Strike<HostId>> {
        let Front { family, severity, focus, .. } = self.storm.swarm.fronts[place];
        let choices = &mut self.choices;
        let [swap, any, variant] = [1, u32::MAX.into(), Strike::LAST_VARIANT]
            .map(|most| choices.up_to(Class::Fault, most));
        let size = match family {
            Family::Stall => choices.up_to(Class::Fault, Strike::LARGEST),
            _ => choices.magnitude(Class::Fault, 1, Strike::LARGEST),
        };
        let longest = self.storm.longest_outage.min(self.storm.calm_at - self.now);
        let outage = match choices.chance(Class::Fault, severity) && longest > SHORT_OUTAGE {
            true => choices.magnitude(Class::Fault, SHORT_OUTAGE, longest),
            false => choices.magnitude(Class::Fault, MILLISECOND, longest.min(SHORT_OUTAGE)),
        };
        let active = focus.unwrap_or(self.storm.focus);
        let (host, other) = self.find_victim(family, active, swap == 1, any as usize)?;
        Some(Strike { family, host, other, lag: 0, outage, variant, size })
    }
}
