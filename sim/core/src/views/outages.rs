//! Which faults last, and what ends them.

use std::time::Duration;

use crate::{DiskFault, Fault, HostId};

pub(super) enum Effect {
    /// It is over at once.
    Instant,
    Lasts(Duration),
    /// It lasts until this repair, which stands for all that do the same.
    Until(Fault),
    /// It is a repair, and this one stands for it.
    Repairs(Fault),
}

pub(super) fn effect(fault: Fault) -> Effect {
    use Fault::*;
    let repair = match fault {
        Stall(_, _, time) | Clog(_, _, time) => return Effect::Lasts(time),
        Kill(host) | PowerCut(host) | Terminate(host) | Restart(host) => Restart(host),
        Pause(host) | Resume(host) => Resume(host),
        Drift(host, _) => Drift(host, 0),
        DelayLookups(host, _) | FailLookups(host) | StaleRecords(host) | RestoreLookups(host) => {
            RestoreLookups(host)
        }
        Partition(a, b) | PartitionOneWay(a, b) => Heal(a.min(b), a.max(b)),
        Heal(a, b) => return Effect::Repairs(Heal(a.min(b), a.max(b))),
        Isolate(host) | Rejoin(host) => Rejoin(host),
        Loss(from, to, _) => Loss(from, to, 0),
        Bandwidth(from, to, _) => Bandwidth(from, to, None),
        Duplicate(from, to, _) => Duplicate(from, to, 0),
        Reorder(from, to, 0, _) => return Effect::Repairs(Reorder(from, to, 0, Duration::ZERO)),
        Reorder(from, to, ..) => Reorder(from, to, 0, Duration::ZERO),
        Disk(host, DiskFault::Fill(_) | DiskFault::Free) => Disk(host, DiskFault::Free),
        Disk(host, DiskFault::Delay(_)) => Disk(host, DiskFault::Delay(Duration::ZERO)),
        Disk(host, _) => Disk(host, DiskFault::Restore),
        _ => return Effect::Instant,
    };
    if repair == fault { Effect::Repairs(repair) } else { Effect::Until(repair) }
}

/// The far end of a fault of a link.
pub(super) fn other_host(fault: Fault) -> Option<HostId> {
    use Fault::*;
    match fault {
        Partition(_, other)
        | PartitionOneWay(_, other)
        | Heal(_, other)
        | Clog(_, other, _)
        | Loss(_, other, _)
        | Bandwidth(_, other, _)
        | Duplicate(_, other, _)
        | Reorder(_, other, ..)
        | Reset(_, other) => Some(other),
        _ => None,
    }
}
