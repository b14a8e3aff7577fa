//! Chaos in progress: striking, and repairing.
//!
//! A fault at a uniform time almost never hits a window of a millisecond. So strikes are placed by
//! the run's activity: its connects, accepts, writes, closes and syncs. The [`swarm`] draws them from
//! a seed, and a record may list them.

mod strike;
mod swarm;

pub(crate) use strike::Strike;

use super::chaos::{Chaos, Family};
use super::choices::{Anchor, Counter, Record, Spot, What};
use super::fault::Fault;
use super::host::HostId;
use super::trace::EventKind;
use super::{Action, SECOND, Time, World, nanos};

/// The bound on most outages, and on every clog and stall, which a calm cannot call back.
const SHORT_OUTAGE: Time = 10 * SECOND;

/// A stall waits for its host's threads to take up to this many steps, so it falls within their work.
const AMBUSH_STEPS: u64 = 64;

#[derive(Clone, Copy)]
pub(super) enum Step {
    /// The strike of the front that has this ticket.
    Drawn(u32),
    /// The record's strike at this place.
    Listed(u32),
    Repair(u32),
    Calm(u32),
}

pub(super) struct Storm {
    /// With the hosts that each is confined to, if it is.
    allowed: Vec<(Family, Option<Vec<HostId>>)>,
    swarm: swarm::Swarm,
    listed: Vec<(Anchor, Strike)>,
    /// How many of those have had their activity.
    cued: usize,
    /// A stall that waits for its step, and the activity that it followed.
    ambush: Option<(Spot, Strike<HostId>)>,
    repairs: Vec<(u32, Fault)>,
    /// Numbers each step on the agenda, so that one that no longer applies finds no match.
    tickets: u32,
    calm_ticket: Option<u32>,
    calm_at: Time,
    longest_outage: Time,
    pub(super) activity: Counter,
    /// The count of activity at which something may be due.
    next_trigger: u64,
    /// The hosts of the latest activity.
    focus: (HostId, HostId),
}

impl Storm {
    pub(super) fn new(record: &Record) -> Self {
        Self {
            allowed: Vec::new(),
            swarm: swarm::Swarm::default(),
            listed: record.strikes.clone(),
            cued: 0,
            ambush: None,
            repairs: Vec::new(),
            tickets: 0,
            calm_ticket: None,
            calm_at: 0,
            longest_outage: 0,
            activity: Counter::default(),
            next_trigger: 0,
            focus: (HostId::TEST, HostId::TEST),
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
        self.marks
            .start_chaos(chaos.families.iter().any(|(family, _)| *family == Family::RarePaths));
        for (family, names) in &chaos.families {
            let find = |name: &String| match family.is_fatal() {
                true => self.restartable(name),
                false => self.names.host(name),
            };
            let hosts = names.as_ref().map(|names| names.iter().map(find).collect()).transpose()?;
            self.storm.allowed.push((*family, hosts));
        }
        // So every strike has some activity to follow.
        self.activity(HostId::TEST, HostId::TEST);
        self.raise_fronts();
        Ok(())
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
        self.marks.calm();
        if self.storm.calm_ticket.take().is_none() {
            return;
        }
        self.storm.allowed.clear();
        self.storm.swarm = swarm::Swarm::default();
        self.emit(HostId::TEST, EventKind::Calm);
        for (_, repair) in std::mem::take(&mut self.storm.repairs) {
            self.inject(repair);
        }
    }

    pub(crate) fn is_calm(&self) -> bool {
        self.storm.calm_ticket.is_none()
    }

    /// Notes that `host` has done something that involves `other`, which may be itself.
    #[inline(always)]
    pub(super) fn activity(&mut self, host: HostId, other: HostId) {
        self.storm.activity.advance(self.now);
        self.storm.focus = (host, other);
        if self.storm.activity.total() >= self.storm.next_trigger {
            self.trigger();
        }
    }

    #[cold]
    fn trigger(&mut self) {
        let spot = self.storm.activity.latest();
        while let Some((anchor, strike)) = self.storm.listed.get(self.storm.cued)
            && anchor.compare(spot).is_le()
        {
            let step = Step::Listed(self.storm.cued as u32);
            self.agenda.add(self.now.saturating_add(strike.lag), Action::Chaos(step));
            self.storm.cued += 1;
        }
        let next_drawn = self.trigger_fronts();
        let more_listed = self.storm.cued < self.storm.listed.len();
        self.storm.next_trigger = if more_listed { 0 } else { next_drawn };
    }

    pub(super) fn storm_step(&mut self, step: Step) {
        match step {
            Step::Drawn(ticket) => self.strike_from_front(ticket),
            Step::Listed(place) => {
                if let Some(strike) = self.find_hosts(&self.storm.listed[place as usize].1) {
                    self.strike(strike);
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

    fn plan(&mut self, at: Time, step: fn(u32) -> Step) -> u32 {
        self.storm.tickets += 1;
        self.agenda.add(at, Action::Chaos(step(self.storm.tickets)));
        self.storm.tickets
    }

    /// A record can make chaos do only what the test allows now.
    fn find_hosts(&self, strike: &Strike) -> Option<Strike<HostId>> {
        let (host, other) = match strike.host == Strike::ACTIVE {
            true => self.find_victim(strike.family, self.storm.focus, strike.size % 2 == 1, 0)?,
            false => (self.names.host(&strike.host).ok()?, self.names.host(&strike.other).ok()?),
        };
        self.suits(strike.family, host).then(|| strike.on(host, other))
    }

    /// The hosts to strike: the `active` pair, one way round or the other, or else any that suits.
    fn find_victim(
        &self,
        family: Family,
        (a, b): (HostId, HostId),
        swap: bool,
        any: usize,
    ) -> Option<(HostId, HostId)> {
        let active = if swap { [(b, a), (a, b)] } else { [(a, b), (b, a)] };
        let count = self.hosts.len();
        let idle = (0..count).map(|offset| {
            let host = (any + offset) % count;
            let other = host + 1 + any / count % (count.max(2) - 1);
            (HostId::at(host), HostId::at(other % count))
        });
        let mut pairs = active.into_iter().chain(idle);
        pairs.find(|(host, other)| {
            (host != other || !family.is_of_links()) && self.suits(family, *host)
        })
    }

    fn suits(&self, family: Family, host: HostId) -> bool {
        use Family::*;
        let Some((_, hosts)) = self.storm.allowed.iter().find(|(allowed, _)| *allowed == family)
        else {
            return false;
        };
        match (hosts, family) {
            (_, Duplicate | Reorder) if !self.udp.is_used_by(host) => false,
            (_, SlowDisk | FullDisk | DiskError) if !self.disks.is_used_by(host) => false,
            (Some(hosts), _) => hosts.contains(&host),
            (None, family) if family.is_of_links() => true,
            (None, family) if family.is_fatal() => self.hosts[host].main.is_some(),
            (None, _) => host != HostId::TEST,
        }
    }

    fn strike(&mut self, mut strike: Strike<HostId>) {
        let spot = self.storm.activity.latest();
        strike.lag = self.now - spot.at;
        strike.outage =
            strike.outage.min(self.storm.longest_outage).min(self.storm.calm_at - self.now);
        if strike.family == Family::Stall {
            self.lay_ambush(strike.size % AMBUSH_STEPS);
            self.storm.ambush = Some((spot, strike));
        } else {
            self.land(spot, &strike);
        }
    }

    /// Stalls the running thread, if chaos may.
    pub(super) fn spring_ambush(&mut self) {
        let host = self.scheduler.running_host;
        if let Some((spot, strike)) = self.storm.ambush.take()
            && self.suits(Family::Stall, host)
            && !self.scheduler.dying
        {
            self.land(spot, &strike.on(host, host));
        }
    }

    fn land(&mut self, spot: Spot, strike: &Strike<HostId>) {
        let Some((fault, repair)) = self.devise(strike) else { return };
        if let Some(repair) = repair {
            // It is still suffering from an earlier strike.
            if self.storm.repairs.iter().any(|(_, pending)| strike::same_repair(*pending, repair)) {
                return;
            }
            let ticket = self.plan(self.now + strike.outage, Step::Repair);
            self.storm.repairs.push((ticket, repair));
        }
        self.tally.count_strike(strike.family);
        if let Some(story) = self.choices.story() {
            let name = |host: HostId| self.hosts[host].name.clone();
            story.note(
                spot,
                What::Strike(Box::new(strike.on(name(strike.host), name(strike.other)))),
            );
        }
        self.before_intervention();
        self.inject(fault);
    }

    /// Notes how the run stood before anything intervened in it.
    pub(super) fn before_intervention(&mut self) {
        if let Some(story) = self.choices.story() {
            story.lead_up.get_or_insert_with(|| self.tracer.digest());
        }
    }
}
