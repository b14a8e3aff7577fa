//! Faults that the test scripts, and chaos.

use std::time::Duration;

use super::Sim;
use crate::world::chaos::Chaos;
use crate::world::choices::Odds;
use crate::world::fault::Fault;
use crate::world::host::HostId;
use crate::world::{World, nanos};

impl Sim {
    /// Has the seed draw faults from now on, in place of any earlier chaos.
    #[track_caller]
    pub fn chaos(&self, chaos: Chaos) {
        self.change(|world| world.start_chaos(&chaos));
    }

    /// Ends chaos now, and repairs what it has broken. A clog or a stall runs out within 10 s, and no
    /// `buggify!` fires any more.
    #[track_caller]
    pub fn calm(&self) {
        self.change(|world| {
            world.calm();
            Ok(())
        });
    }

    /// Whether no chaos is in progress.
    #[track_caller]
    pub fn is_calm(&self) -> bool {
        self.ask(|world| Ok(world.is_calm()))
    }

    /// Kills the host's process, as `SIGKILL` does. Its system closes its sockets.
    #[track_caller]
    pub fn kill(&self, host: &str) {
        self.end(host, Fault::Kill);
    }

    /// Cuts the host's power. Its peers hear nothing until it has restarted.
    #[track_caller]
    pub fn power_cut(&self, host: &str) {
        self.end(host, Fault::PowerCut);
    }

    /// Asks the host's process to terminate, as `SIGTERM` does. With no handler, that kills it.
    #[track_caller]
    pub fn terminate(&self, host: &str) {
        self.inject(|world| match world.names.host(host)? {
            HostId::TEST if !world.handles_termination(HostId::TEST) => Err(TEST_MUST_LIVE.into()),
            host => Ok(Fault::Terminate(host)),
        });
    }

    /// Runs the host's main function afresh, after a kill if it is running or a boot if it is off.
    #[track_caller]
    pub fn restart(&self, host: &str) {
        self.inject(|world| world.restartable(host).map(Fault::Restart));
    }

    /// Stops the host's threads, as `SIGSTOP` does. Its system still accepts and acknowledges.
    #[track_caller]
    pub fn pause(&self, host: &str) {
        self.on_host(host, Fault::Pause);
    }

    /// Ends a [`pause`](Self::pause).
    #[track_caller]
    pub fn resume(&self, host: &str) {
        self.on_host(host, Fault::Resume);
    }

    /// Keeps the host's threads of this name from running for `time`. The first is called `main`.
    #[track_caller]
    pub fn stall(&self, host: &str, thread: &str, time: Duration) {
        self.change(|world| {
            let host = world.names.host(host)?;
            for number in world.threads_named(host, thread)? {
                world.inject(Fault::Stall(host, number, time));
            }
            Ok(())
        });
    }

    /// Sets how many descriptors the host may have open; see [`Stats`](crate::Stats).
    #[track_caller]
    pub fn set_descriptor_limit(&self, host: &str, limit: usize) {
        self.on_host(host, |host| {
            Fault::LimitDescriptors(host, limit.try_into().unwrap_or(u32::MAX))
        });
    }

    /// Has the host's pollers report each of their sockets once, ready or not.
    #[track_caller]
    pub fn spurious_readiness(&self, host: &str) {
        self.on_host(host, Fault::Spurious);
    }

    /// Interrupts the current or next poll of each of the host's pollers, as a signal does.
    #[track_caller]
    pub fn interrupt_polls(&self, host: &str) {
        self.on_host(host, Fault::Interrupt);
    }

    /// Steps the host's wall clock forward. Its monotonic clock does not move.
    #[track_caller]
    pub fn step_clock_forward(&self, host: &str, step: Duration) {
        self.on_host(host, |host| Fault::StepClock(host, signed(step)));
    }

    /// Steps the host's wall clock back.
    #[track_caller]
    pub fn step_clock_back(&self, host: &str, step: Duration) {
        self.on_host(host, |host| Fault::StepClock(host, -signed(step)));
    }

    /// Makes both of the host's clocks run fast, or slow if negative, by up to 500,000 ppm.
    #[track_caller]
    pub fn set_drift(&self, host: &str, parts_per_million: i32) {
        self.inject(|world| match parts_per_million {
            -500_000..=500_000 => Ok(Fault::Drift(world.names.host(host)?, parts_per_million)),
            _ => Err(format!("a drift of {parts_per_million} ppm is beyond 500000 either way")),
        });
    }

    /// Makes each name look-up on the host take `time`.
    #[track_caller]
    pub fn delay_lookups(&self, host: &str, time: Duration) {
        self.on_host(host, |host| Fault::DelayLookups(host, time));
    }

    /// Makes each name look-up on the host fail.
    #[track_caller]
    pub fn fail_lookups(&self, host: &str) {
        self.on_host(host, Fault::FailLookups);
    }

    /// Makes look-ups on the host work again, and take no time.
    #[track_caller]
    pub fn restore_lookups(&self, host: &str) {
        self.on_host(host, Fault::RestoreLookups);
    }

    /// Drops every packet between two hosts, those in flight too.
    #[track_caller]
    pub fn partition(&self, a: &str, b: &str) {
        self.on_link(a, b, Fault::Partition);
    }

    /// Drops every packet from one host to another.
    #[track_caller]
    pub fn partition_one_way(&self, from: &str, to: &str) {
        self.on_link(from, to, Fault::PartitionOneWay);
    }

    /// Ends either kind of partition. What TCP holds arrives at its next retransmission.
    #[track_caller]
    pub fn heal(&self, a: &str, b: &str) {
        self.on_link(a, b, Fault::Heal);
    }

    /// Drops every packet between the host and all others.
    #[track_caller]
    pub fn isolate(&self, host: &str) {
        self.on_host(host, Fault::Isolate);
    }

    /// Ends an [`isolate`](Self::isolate).
    #[track_caller]
    pub fn rejoin(&self, host: &str) {
        self.on_host(host, Fault::Rejoin);
    }

    /// Holds up what one host sends to another for `time`, and loses none of it.
    #[track_caller]
    pub fn clog(&self, from: &str, to: &str, time: Duration) {
        self.on_link(from, to, |from, to| Fault::Clog(from, to, time));
    }

    /// Loses this share of the packets from one host to another. TCP sends them again, later.
    #[track_caller]
    pub fn set_loss(&self, from: &str, to: &str, probability: f64) {
        self.on_share(from, to, probability, Fault::Loss);
    }

    /// Resets both ends of every connection between two hosts. Name one twice for its loopback.
    #[track_caller]
    pub fn reset(&self, a: &str, b: &str) {
        self.inject(|world| Ok(Fault::Reset(world.names.host(a)?, world.names.host(b)?)));
    }

    #[track_caller]
    fn end(&self, host: &str, fault: fn(HostId) -> Fault) {
        self.inject(|world| match world.names.host(host)? {
            HostId::TEST => Err(TEST_MUST_LIVE.into()),
            host => Ok(fault(host)),
        });
    }

    #[track_caller]
    pub(super) fn on_host(&self, host: &str, fault: impl FnOnce(HostId) -> Fault) {
        self.inject(|world| world.names.host(host).map(fault));
    }

    #[track_caller]
    fn on_link(&self, from: &str, to: &str, fault: impl FnOnce(HostId, HostId) -> Fault) {
        self.inject(|world| link(world, from, to).map(|(from, to)| fault(from, to)));
    }

    /// Injects a fault of a link that strikes a share of its packets, in parts per million.
    #[track_caller]
    pub(super) fn on_share(
        &self,
        from: &str,
        to: &str,
        probability: f64,
        fault: impl FnOnce(HostId, HostId, u32) -> Fault,
    ) {
        self.inject(|world| {
            let (from, to) = link(world, from, to)?;
            Odds::new(probability).map(|_| fault(from, to, (probability * 1e6).round() as u32))
        });
    }

    #[track_caller]
    fn inject(&self, fault: impl FnOnce(&World) -> Result<Fault, String>) {
        self.change(|world| fault(world).map(|fault| world.inject(fault)));
    }
}

const TEST_MUST_LIVE: &str = "the host \"test\" runs the test itself, and cannot be killed";

pub(super) fn link(world: &World, from: &str, to: &str) -> Result<(HostId, HostId), String> {
    match (world.names.host(from)?, world.names.host(to)?) {
        (a, b) if a == b => Err(format!("a link joins two hosts, but both ends are {from:?}")),
        link => Ok(link),
    }
}

fn signed(step: Duration) -> i64 {
    nanos(step).try_into().unwrap_or(i64::MAX)
}
