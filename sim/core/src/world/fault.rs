//! Faults and their repairs, as data. The test's script and chaos both go through here.

use std::time::Duration;

use super::choices::Odds;
use super::disk::DiskFault;
use super::host::HostId;
use super::names::Resolver;
use super::trace::EventKind;
use super::{Action, World, nanos};

/// A fault or a repair. The [`Sim`](crate::Sim) method of the like name says what it does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Fault {
    /// The host's process is killed.
    Kill(HostId),
    /// The host loses power.
    PowerCut(HostId),
    /// The host's process is asked to terminate.
    Terminate(HostId),
    /// The host's process starts afresh.
    Restart(HostId),
    /// The host's threads stop.
    Pause(HostId),
    /// The host's threads go on.
    Resume(HostId),
    /// The host's thread of this number stops for a time.
    Stall(HostId, u32, Duration),
    /// The host may have this many descriptors open.
    LimitDescriptors(HostId, u32),
    /// The host's pollers report their sockets, ready or not.
    Spurious(HostId),
    /// The host's polls are interrupted.
    Interrupt(HostId),
    /// The host's wall clock steps by this many nanoseconds.
    StepClock(HostId, i64),
    /// The host's clocks run fast by this many parts per million.
    Drift(HostId, i32),
    /// The host's look-ups take this long.
    DelayLookups(HostId, Duration),
    /// The host's look-ups fail.
    FailLookups(HostId),
    /// The host's look-ups give first an address that nobody has.
    StaleRecords(HostId),
    /// The host's look-ups work, and at once.
    RestoreLookups(HostId),
    /// Nothing passes between two hosts.
    Partition(HostId, HostId),
    /// Nothing passes from the first host to the second.
    PartitionOneWay(HostId, HostId),
    /// The partition between two hosts ends.
    Heal(HostId, HostId),
    /// Nothing passes between the host and any other.
    Isolate(HostId),
    /// The host's isolation ends.
    Rejoin(HostId),
    /// Packets from the first host to the second are held up for a time.
    Clog(HostId, HostId, Duration),
    /// This many in a million packets from the first host to the second are lost.
    Loss(HostId, HostId, u32),
    /// The link from the first host to the second carries this many bytes a second, or any number.
    Bandwidth(HostId, HostId, Option<u64>),
    /// Every connection between two hosts is reset.
    Reset(HostId, HostId),
    /// This many in a million datagrams from the first host to the second arrive twice.
    Duplicate(HostId, HostId, u32),
    /// This many in a million datagrams from the first host to the second are held, up to a time.
    Reorder(HostId, HostId, u32, Duration),
    /// The host's disk fails, or is repaired.
    Disk(HostId, DiskFault),
}

impl Fault {
    /// The host that it strikes, or the first of two.
    pub fn host(self) -> HostId {
        use Fault::*;
        match self {
            Kill(host)
            | PowerCut(host)
            | Terminate(host)
            | Restart(host)
            | Pause(host)
            | Resume(host)
            | Stall(host, ..)
            | LimitDescriptors(host, _)
            | Spurious(host)
            | Interrupt(host)
            | StepClock(host, _)
            | Drift(host, _)
            | DelayLookups(host, _)
            | FailLookups(host)
            | StaleRecords(host)
            | Bandwidth(host, ..)
            | RestoreLookups(host)
            | Partition(host, _)
            | PartitionOneWay(host, _)
            | Heal(host, _)
            | Isolate(host)
            | Rejoin(host)
            | Clog(host, ..)
            | Loss(host, ..)
            | Duplicate(host, ..)
            | Reorder(host, ..)
            | Disk(host, _)
            | Reset(host, _) => host,
        }
    }
}

impl World {
    pub(crate) fn inject(&mut self, fault: Fault) {
        use Fault::*;
        let now = self.now;
        // A fault is the world's doing, whichever thread asked for it.
        let running = std::mem::take(&mut self.scheduler.running_number);
        self.emit(fault.host(), EventKind::Fault(fault));
        match fault {
            Kill(host) => self.end_process(host),
            PowerCut(host) => self.cut_power(host),
            Terminate(host) => self.request_termination(host),
            Restart(host) => {
                self.end_process(host);
                self.start_host(host);
            }
            Pause(host) => self.hosts[host].paused = self.hosts[host].process.is_some(),
            Resume(host) => {
                self.hosts[host].paused = false;
                self.release_held(host);
            }
            Stall(host, number, time) => self.stall(host, number, time),
            LimitDescriptors(host, limit) => self.hosts[host].descriptor_limit = limit,
            Spurious(host) => self.report_spuriously(host),
            Interrupt(host) => self.interrupt_polls(host),
            StepClock(host, nanos) => self.hosts[host].clock.step(nanos),
            Drift(host, drift) => {
                self.hosts[host].clock.set_drift(now, drift);
                // Their deadlines were worked out at the old rate.
                self.hosts[host].threads.iter().for_each(|thread| self.scheduler.wake(*thread));
            }
            DelayLookups(host, time) => self.hosts[host].resolver.delay = nanos(time),
            FailLookups(host) => self.hosts[host].resolver.failing = true,
            StaleRecords(host) => self.hosts[host].resolver.stale = true,
            RestoreLookups(host) => self.hosts[host].resolver = Resolver::default(),
            Partition(a, b) | Heal(a, b) => {
                for (from, to) in [(a, b), (b, a)] {
                    self.links.edit(from, to, |link| link.cut = matches!(fault, Partition(..)));
                }
            }
            PartitionOneWay(from, to) => self.links.edit(from, to, |link| link.cut = true),
            Isolate(host) => drop(self.links.isolated.insert(host)),
            Rejoin(host) => drop(self.links.isolated.remove(&host)),
            Clog(from, to, time) => self.links.edit(from, to, |link| {
                link.busy_until = link.busy_until.max(now.saturating_add(nanos(time)));
            }),
            Loss(from, to, ppm) => {
                self.links.edit(from, to, |link| link.loss = Odds::per_million(ppm))
            }
            Bandwidth(from, to, rate) => self.links.edit(from, to, |link| link.bandwidth = rate),
            Reset(a, b) => self.reset_connections(a, b),
            Duplicate(from, to, ppm) => self.udp.set_duplication(from, to, Odds::per_million(ppm)),
            Reorder(from, to, ppm, longest) => {
                self.udp.set_reordering(from, to, Odds::per_million(ppm), longest)
            }
            Disk(host, fault) => self.inject_on_disk(host, fault),
        }
        self.scheduler.running_number = running;
    }

    fn stall(&mut self, host: HostId, number: u32, time: Duration) {
        let until = self.now.saturating_add(nanos(time));
        for key in &self.hosts[host].threads {
            let thread = &mut self.scheduler.threads[*key];
            if thread.number == number {
                thread.stalled_until = thread.stalled_until.max(until);
            }
        }
        self.agenda.add(until, Action::Release(host));
    }

    /// The numbers of the host's threads that have this name.
    pub(crate) fn threads_named(&self, host: HostId, name: &str) -> Result<Vec<u32>, String> {
        let threads = || self.hosts[host].threads.iter().map(|key| &self.scheduler.threads[*key]);
        let numbers: Vec<_> =
            threads().filter(|thread| thread.name == name).map(|thread| thread.number).collect();
        if numbers.is_empty() {
            let known: Vec<_> = threads().map(|thread| &thread.name).collect();
            return Err(format!(
                "{} has no thread named {name:?}; it has {known:?}",
                self.hosts[host].name
            ));
        }
        Ok(numbers)
    }
}
