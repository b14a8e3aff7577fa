//! Chaos in progress: drawing faults, and repairing them.
//!
//! A fault at a uniform time almost never hits a window of a millisecond. So each family's next
//! strike comes just after some later piece of activity, on the hosts involved in it, or at a
//! drawn time if that comes first.
//!
//! Every strike takes the same number of choices, and the first says whether it happens. So one
//! fault can be taken out of a record without shifting the family's others.

use std::time::Duration;

use super::chaos::{Chaos, Family};
use super::choices::{Class, Odds};
use super::disk::DiskFault;
use super::fault::Fault;
use super::host::HostId;
use super::trace::EventKind;
use super::{Action, MICROSECOND, MILLISECOND, SECOND, Time, World, nanos};

/// The bound on most outages, and on every clog and stall, which a calm cannot call back.
const SHORT_OUTAGE: Time = 10 * SECOND;

#[derive(Clone, Copy)]
pub(super) enum Step {
    Strike(u32),
    Repair(u32),
    Calm(u32),
}

pub(super) struct Storm {
    fronts: Vec<Front>,
    /// Families of UDP and disks, which draw nothing until the run uses those.
    dormant: Vec<(Family, Option<Vec<HostId>>)>,
    repairs: Vec<(u32, Fault)>,
    /// Numbers each step on the agenda, so that one that no longer applies finds no match.
    tickets: u32,
    calm_ticket: Option<u32>,
    calm_at: Time,
    longest_outage: Time,
    activity: u64,
    /// The earliest of the fronts' triggers.
    next_trigger: u64,
    /// The hosts of the latest activity.
    focus: Option<(HostId, HostId)>,
}

/// A family that this seed has turned on.
struct Front {
    family: Family,
    hosts: Option<Vec<HostId>>,
    /// The odds that each strike is followed by another.
    persistence: Odds,
    /// The most activity that passes between strikes.
    reach: u64,
    trigger: u64,
    /// The time from the triggering activity to the strike.
    lag: Time,
    focus: Option<(HostId, HostId)>,
    ticket: u32,
}

/// The choices of one strike.
struct Strike {
    host: HostId,
    other: HostId,
    outage: Time,
    variant: u64,
    size: u64,
}

impl Default for Storm {
    fn default() -> Self {
        Self {
            fronts: Vec::new(),
            dormant: Vec::new(),
            repairs: Vec::new(),
            tickets: 0,
            calm_ticket: None,
            calm_at: 0,
            longest_outage: 0,
            activity: 0,
            next_trigger: u64::MAX,
            focus: None,
        }
    }
}

impl World {
    /// Starts chaos, in place of any that is in progress.
    pub(crate) fn start_chaos(&mut self, chaos: &Chaos) -> Result<(), String> {
        self.calm();
        self.storm.calm_at = self.now.saturating_add(nanos(chaos.duration));
        self.storm.longest_outage = nanos(chaos.longest_outage);
        self.storm.calm_ticket = Some(self.plan(self.storm.calm_at, Step::Calm));
        for (family, names) in &chaos.families {
            let find = |name: &String| match family.is_fatal() {
                true => self.restartable(name),
                false => self.names.host(name),
            };
            let hosts = names.as_ref().map(|names| names.iter().map(find).collect()).transpose()?;
            self.raise_front(*family, hosts);
        }
        Ok(())
    }

    /// Draws whether the family is on, and its rates.
    fn raise_front(&mut self, family: Family, hosts: Option<Vec<HostId>>) {
        let is_dormant = match family {
            Family::Duplicate | Family::Reorder => self.udp.is_unused(),
            Family::SlowDisk | Family::FullDisk | Family::DiskError => self.disks.is_unused(),
            _ => false,
        };
        if is_dormant {
            return self.storm.dormant.push((family, hosts));
        }
        let class = Class::Fault(family);
        if self.choices.chance(class, Odds::one_in(2)) {
            let persistence =
                self.choices.pick(class, &[500_000, 750_000, 900_000].map(Odds::per_million));
            let reach = self.choices.pick(class, &[4096, 256, 64, 16]);
            self.storm.fronts.push(Front {
                family,
                hosts,
                persistence,
                reach,
                trigger: u64::MAX,
                lag: 0,
                focus: None,
                ticket: 0,
            });
            self.aim(self.storm.fronts.len() - 1);
        }
    }

    pub(super) fn raise_dormant_fronts(&mut self) {
        for (family, hosts) in std::mem::take(&mut self.storm.dormant) {
            self.raise_front(family, hosts);
        }
    }

    pub(crate) fn restartable(&self, name: &str) -> Result<HostId, String> {
        let host = self.names.host(name)?;
        match self.hosts[host].main {
            Some(_) => Ok(host),
            None => {
                Err(format!("{name:?} runs once and cannot be restarted; make it with `Sim::host`"))
            }
        }
    }

    /// Ends chaos, and repairs what it has broken.
    pub(crate) fn calm(&mut self) {
        if self.storm.calm_ticket.take().is_none() {
            return;
        }
        self.storm.fronts.clear();
        self.storm.dormant.clear();
        self.storm.next_trigger = u64::MAX;
        self.emit(HostId::TEST, EventKind::Calm);
        for (_, repair) in std::mem::take(&mut self.storm.repairs) {
            self.inject(repair);
        }
    }

    pub(crate) fn is_calm(&self) -> bool {
        self.storm.calm_ticket.is_none()
    }

    /// Notes that `host` has done something that involves `other`, which may be itself.
    #[inline]
    pub(super) fn activity(&mut self, host: HostId, other: HostId) {
        self.storm.activity += 1;
        self.storm.focus = Some((host, other));
        if self.storm.activity >= self.storm.next_trigger {
            self.trigger();
        }
    }

    #[cold]
    fn trigger(&mut self) {
        for place in 0..self.storm.fronts.len() {
            let front = &self.storm.fronts[place];
            if front.trigger <= self.storm.activity {
                let ticket = self.plan(self.now + front.lag, Step::Strike);
                let front = &mut self.storm.fronts[place];
                (front.ticket, front.trigger, front.focus) = (ticket, u64::MAX, self.storm.focus);
            }
        }
        self.storm.next_trigger =
            self.storm.fronts.iter().map(|front| front.trigger).min().unwrap_or(u64::MAX);
    }

    pub(super) fn storm_step(&mut self, step: Step) {
        match step {
            Step::Strike(ticket) => {
                let Some(place) = self.storm.fronts.iter().position(|front| front.ticket == ticket)
                else {
                    return;
                };
                self.strike(place);
                let front = &mut self.storm.fronts[place];
                front.trigger = u64::MAX;
                if self.choices.chance(Class::Fault(front.family), front.persistence) {
                    self.aim(place);
                }
            }
            Step::Repair(ticket) => {
                if let Some(place) = self.storm.repairs.iter().position(|(due, _)| *due == ticket) {
                    let (_, repair) = self.storm.repairs.remove(place);
                    self.inject(repair);
                }
            }
            Step::Calm(ticket) if self.storm.calm_ticket == Some(ticket) => self.calm(),
            Step::Calm(_) => {}
        }
    }

    pub(super) fn may_stall(&self, host: HostId) -> bool {
        self.storm
            .fronts
            .iter()
            .any(|front| front.family == Family::Stall && self.suits(front, host))
    }

    fn plan(&mut self, at: Time, step: fn(u32) -> Step) -> u32 {
        self.storm.tickets += 1;
        self.agenda.add(at, Action::Chaos(step(self.storm.tickets)));
        self.storm.tickets
    }

    /// Draws when a front strikes next.
    fn aim(&mut self, place: usize) {
        let Front { family, reach, .. } = self.storm.fronts[place];
        let class = Class::Fault(family);
        let trigger = self.storm.activity + 1 + self.choices.up_to(class, reach);
        let lag =
            self.choices.magnitude(class, 16 * MICROSECOND, 16 * MILLISECOND) - 16 * MICROSECOND;
        let at_once = self.choices.chance(class, Odds::one_in(3));
        let wait = self.choices.magnitude(class, 10 * MILLISECOND, self.storm.calm_at - self.now);
        let ticket = self.plan(self.now.saturating_add(wait), Step::Strike);
        let front = &mut self.storm.fronts[place];
        (front.trigger, front.lag, front.ticket, front.focus) =
            (trigger, if at_once { 0 } else { lag }, ticket, None);
        self.storm.next_trigger = self.storm.next_trigger.min(trigger);
    }

    fn suits(&self, front: &Front, host: HostId) -> bool {
        use Family::*;
        match (&front.hosts, front.family) {
            (_, Duplicate | Reorder) if !self.udp.is_used_by(host) => false,
            (_, SlowDisk | FullDisk | DiskError) if !self.disks.is_used_by(host) => false,
            (Some(hosts), _) => hosts.contains(&host),
            (None, Partition | Reset | Clog | Loss | Bandwidth | Duplicate | Reorder) => true,
            (None, family) if family.is_fatal() => self.hosts[host].main.is_some(),
            (None, _) => host != HostId::TEST,
        }
    }

    fn strike(&mut self, place: usize) {
        let family = self.storm.fronts[place].family;
        let Some(strike) = self.draw_strike(place) else { return };
        let Some((fault, repair)) = self.devise(family, &strike) else { return };
        if let Some(repair) = repair {
            // It is still suffering from an earlier strike.
            if self.storm.repairs.iter().any(|(_, pending)| same_repair(*pending, repair)) {
                return;
            }
            let ticket = self.plan(self.now + strike.outage, Step::Repair);
            self.storm.repairs.push((ticket, repair));
        }
        self.inject(fault);
    }

    fn draw_strike(&mut self, place: usize) -> Option<Strike> {
        let front = &self.storm.fronts[place];
        let class = Class::Fault(front.family);
        let happens = self.choices.chance(class, Odds::ALWAYS);
        let [swap, any_host, any_other, variant] =
            [1, 0xffff, 0xffff, 5].map(|most| self.choices.up_to(class, most) as usize);
        let size = self.choices.magnitude(class, 1, 1 << 20);
        let longest = self.storm.longest_outage.min(self.storm.calm_at - self.now);
        let long = self.choices.chance(class, Odds::one_in(16));
        let most = if long { longest } else { longest.min(SHORT_OUTAGE) };
        let outage = self.choices.magnitude(class, MILLISECOND, most).min(longest);

        let active = front.focus.or(self.storm.focus).into_iter().flat_map(|(a, b)| match swap {
            0 => [(a, b), (b, a)],
            _ => [(b, a), (a, b)],
        });
        let count = self.hosts.len();
        let idle = (0..count)
            .map(|offset| (HostId::at((any_host + offset) % count), HostId::at(any_other % count)));
        let (host, other) = active.chain(idle).find(|(host, _)| self.suits(front, *host))?;
        happens.then_some(Strike { host, other, outage, variant: variant as u64, size })
    }

    /// The fault of a strike and its repair, unless it has nothing to strike.
    fn devise(&mut self, family: Family, strike: &Strike) -> Option<(Fault, Option<Fault>)> {
        use Fault::*;
        let Strike { host, other, outage, variant, size } = *strike;
        let short = Duration::from_nanos(outage.min(SHORT_OUTAGE));
        let share = 1_000_000 * (variant as u32 + 1) / 6;
        let sign = if variant % 2 == 0 { 1 } else { -1 };
        Some(match family {
            Family::Partition | Family::Reset | Family::Clog | Family::Loss if host == other => {
                return None;
            }
            Family::Partition if variant < 3 => {
                (Partition(host, other), Some(Heal(host.min(other), host.max(other))))
            }
            Family::Partition if variant < 5 => {
                (PartitionOneWay(host, other), Some(Heal(host.min(other), host.max(other))))
            }
            Family::Partition => (Isolate(host), Some(Rejoin(host))),
            Family::Reset => (Reset(host, other), None),
            Family::Clog => (Clog(host, other, short), None),
            Family::Loss => {
                (Loss(host, other, 50_000 * (variant as u32 + 1)), Some(Loss(host, other, 0)))
            }
            Family::Bandwidth | Family::Duplicate | Family::Reorder if host == other => {
                return None;
            }
            Family::Bandwidth => {
                let usual = self.links.bandwidth(host, other);
                let rate = (4 << 20 >> (2 * variant)).min(usual.unwrap_or(u64::MAX));
                (Bandwidth(host, other, Some(rate)), Some(Bandwidth(host, other, usual)))
            }
            Family::Duplicate => (Duplicate(host, other, share), Some(Duplicate(host, other, 0))),
            Family::Reorder => (
                Reorder(host, other, share, Duration::from_nanos(SHORT_OUTAGE)),
                Some(Reorder(host, other, 0, Duration::ZERO)),
            ),
            Family::SlowDisk | Family::FullDisk | Family::DiskError => {
                let [fault, repair] = DiskFault::devise(family, variant, size, short);
                (Disk(host, fault), Some(Disk(host, repair)))
            }
            _ if self.hosts[host].process.is_none() => return None,
            Family::Kill => (Kill(host), Some(Restart(host))),
            Family::PowerCut => (PowerCut(host), Some(Restart(host))),
            Family::Terminate => (Terminate(host), Some(Restart(host))),
            Family::Descriptors => (
                LimitDescriptors(host, 0),
                Some(LimitDescriptors(host, self.hosts[host].descriptor_limit)),
            ),
            Family::Lookup if variant < 3 => {
                (DelayLookups(host, short), Some(RestoreLookups(host)))
            }
            Family::Lookup => (FailLookups(host), Some(RestoreLookups(host))),
            Family::StaleRecords => (StaleRecords(host), Some(RestoreLookups(host))),
            Family::Pause => (Pause(host), Some(Resume(host))),
            Family::Stall => {
                self.lay_ambush(size % 32, nanos(short));
                return None;
            }
            Family::Clock if variant < 4 => {
                (StepClock(host, sign * (size * 10 * MILLISECOND) as i64), None)
            }
            Family::Clock => {
                (Drift(host, sign as i32 * (size % 500 + 1) as i32), Some(Drift(host, 0)))
            }
            Family::Spurious if variant < 3 => (Spurious(host), None),
            Family::Spurious => (Interrupt(host), None),
        })
    }
}

fn same_repair(a: Fault, b: Fault) -> bool {
    match (a, b) {
        (Fault::LimitDescriptors(a, _), Fault::LimitDescriptors(b, _)) => a == b,
        (Fault::Bandwidth(a, b, _), Fault::Bandwidth(c, d, _)) => (a, b) == (c, d),
        _ => a == b,
    }
}
