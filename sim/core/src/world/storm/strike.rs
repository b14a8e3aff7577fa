//! One strike of chaos, and the fault and repair that it stands for.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::SHORT_OUTAGE;
use crate::world::chaos::Family;
use crate::world::disk::DiskFault;
use crate::world::fault::Fault;
use crate::world::host::HostId;
use crate::world::{MILLISECOND, Time, World};

/// A record names the hosts, so that it can tell when the program no longer has them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Strike<Host = String> {
    pub(crate) family: Family,
    pub(crate) host: Host,
    /// The far end, for a fault of a link.
    pub(crate) other: Host,
    /// The time since the activity that it follows.
    pub(crate) lag: Time,
    pub(crate) outage: Time,
    /// Which of the family's faults it is.
    pub(crate) variant: u64,
    /// How far a clock steps, how much room a disk keeps, and the like.
    pub(crate) size: u64,
}

impl Strike {
    pub(crate) const LAST_VARIANT: u64 = 5;
    pub(crate) const LARGEST: u64 = 1 << 20;

    /// In place of a host's name: whichever was last active.
    pub(crate) const ACTIVE: &str = "*";
}

impl<Host> Strike<Host> {
    pub(super) fn on<Other>(&self, host: Other, other: Other) -> Strike<Other> {
        let Self { family, lag, outage, variant, size, .. } = *self;
        Strike { family, host, other, lag, outage, variant, size }
    }
}

impl World {
    /// The fault of a strike and its repair, unless it has nothing to strike.
    pub(super) fn devise(&self, strike: &Strike<HostId>) -> Option<(Fault, Option<Fault>)> {
        use Fault::*;
        let Strike { family, host, other, outage, variant, size, .. } = *strike;
        let short = Duration::from_nanos(outage.min(SHORT_OUTAGE));
        let share = 1_000_000 * (variant as u32 + 1) / 6;
        let sign = if variant % 2 == 0 { 1 } else { -1 };
        Some(match family {
            Family::RarePaths => return None,
            _ if family.is_of_links() && host == other => return None,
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
            Family::Stall => (Stall(host, self.scheduler.running_number, short), None),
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

pub(super) fn same_repair(a: Fault, b: Fault) -> bool {
    match (a, b) {
        (Fault::LimitDescriptors(a, _), Fault::LimitDescriptors(b, _)) => a == b,
        (Fault::Bandwidth(a, b, _), Fault::Bandwidth(c, d, _)) => (a, b) == (c, d),
        _ => a == b,
    }
}
