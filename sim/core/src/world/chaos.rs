//! Which faults a seed may draw.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// Faults that a seed turns on or off together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Family {
    /// A process is killed, and later restarted.
    Kill,
    /// A host loses power, and later boots.
    PowerCut,
    /// A process is asked to terminate. Later it is restarted, by force if need be.
    Terminate,
    /// A host can open no descriptor for a time.
    Descriptors,
    /// Two hosts are parted, one way or both, or one host is parted from all.
    Partition,
    /// The connections between two hosts are reset.
    Reset,
    /// A link holds its packets up.
    Clog,
    /// A link loses a share of its packets.
    Loss,
    /// A host's look-ups are slow, or fail.
    Lookup,
    /// All of a host's threads stop for a time.
    Pause,
    /// One thread stops for a time, in the middle of its work.
    Stall,
    /// A host's wall clock steps, or its clocks drift.
    Clock,
    /// Polls are interrupted, or report sockets that are not ready.
    Spurious,
    /// A link delivers a share of its datagrams twice.
    Duplicate,
    /// A link holds a share of its datagrams back, while later ones pass.
    Reorder,
    /// A host's disk is slow.
    SlowDisk,
    /// A host's disk is full, or nearly.
    FullDisk,
    /// A host's reads, writes or syncs fail.
    DiskError,
    /// A link carries from 4 KiB to 4 MiB a second.
    Bandwidth,
    /// A host's look-ups give first an address that nobody has any more.
    StaleRecords,
    /// Tickwire's own code takes the rare paths that it marks with [`buggify!`](tickwire::buggify).
    /// A program's own marks need no chaos.
    RarePaths,
}

impl Family {
    /// Every family.
    pub const ALL: &[Self] = &[
        Self::Kill,
        Self::PowerCut,
        Self::Terminate,
        Self::Descriptors,
        Self::Partition,
        Self::Reset,
        Self::Clog,
        Self::Loss,
        Self::Lookup,
        Self::Pause,
        Self::Stall,
        Self::Clock,
        Self::Spurious,
        Self::Duplicate,
        Self::Reorder,
        Self::SlowDisk,
        Self::FullDisk,
        Self::DiskError,
        Self::Bandwidth,
        Self::StaleRecords,
        Self::RarePaths,
    ];

    /// What records and summaries call it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Kill => "kill",
            Self::PowerCut => "power-cut",
            Self::Terminate => "terminate",
            Self::Descriptors => "descriptors",
            Self::Partition => "partition",
            Self::Reset => "reset",
            Self::Clog => "clog",
            Self::Loss => "loss",
            Self::Lookup => "lookup",
            Self::Pause => "pause",
            Self::Stall => "stall",
            Self::Clock => "clock",
            Self::Spurious => "spurious",
            Self::Duplicate => "duplicate",
            Self::Reorder => "reorder",
            Self::SlowDisk => "slow-disk",
            Self::FullDisk => "full-disk",
            Self::DiskError => "disk-error",
            Self::Bandwidth => "bandwidth",
            Self::StaleRecords => "stale-records",
            Self::RarePaths => "rare-paths",
        }
    }

    /// Whether it strikes between two hosts.
    pub(crate) fn is_of_links(self) -> bool {
        use Family::*;
        matches!(self, Partition | Reset | Clog | Loss | Bandwidth | Duplicate | Reorder)
    }

    /// Whether it ends a process, and so suits only a host that can be restarted.
    pub(crate) fn is_fatal(self) -> bool {
        matches!(self, Self::Kill | Self::PowerCut | Self::Terminate)
    }
}

/// The faults that [`Sim::chaos`](crate::Sim::chaos) may draw from the seed.
///
/// Each seed turns some of the allowed families on, and draws when, where and for how long
/// each strikes, mostly just after traffic. The default allows every family that a process lives
/// through, except those that make its own calls fail: [`Family::Descriptors`],
/// [`Family::FullDisk`] and [`Family::DiskError`]; and those whose harm can outlast the calm by
/// minutes: [`Family::Bandwidth`] and [`Family::StaleRecords`].
///
/// ```
/// # use std::time::Duration;
/// # use tickwire_sim::{Chaos, Family};
/// let everyday = Chaos::default().crash(["server"]).calm_after(Duration::from_secs(60));
/// let partitions_alone = Chaos::none().with(Family::Partition);
/// ```
#[derive(Clone, Debug)]
#[must_use = "chaos begins when it is passed to `Sim::chaos`"]
pub struct Chaos {
    /// With the hosts that each is confined to, if it is.
    pub(super) families: Vec<(Family, Option<Vec<String>>)>,
    pub(super) duration: Duration,
    pub(super) longest_outage: Duration,
}

impl Default for Chaos {
    fn default() -> Self {
        use Family::*;
        let harsh = [Descriptors, FullDisk, DiskError, Bandwidth, StaleRecords];
        let everyday = |family: &&Family| !family.is_fatal() && !harsh.contains(family);
        Family::ALL.iter().filter(everyday).copied().fold(Self::none(), Self::with)
    }
}

impl Chaos {
    /// No faults, to add families to.
    pub fn none() -> Self {
        let two_hours = Duration::from_secs(2 * 3600);
        Self { families: Vec::new(), duration: two_hours, longest_outage: two_hours }
    }

    /// Allows a family on every host that it suits. The test's own host meets only link faults.
    pub fn with(self, family: Family) -> Self {
        self.allow(family, None)
    }

    /// Allows a family on these hosts alone, or on their links. A second call adds to them.
    pub fn on(self, family: Family, hosts: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let earlier = self.families.iter().filter(|(allowed, _)| *allowed == family);
        let earlier = earlier.flat_map(|(_, named)| named.iter().flatten().cloned());
        let hosts = earlier.chain(hosts.into_iter().map(Into::into)).collect();
        self.allow(family, Some(hosts))
    }

    /// Rules a family out.
    pub fn without(mut self, family: Family) -> Self {
        self.families.retain(|(allowed, _)| *allowed != family);
        self
    }

    /// Allows kills and power cuts on these hosts, each followed by a restart.
    pub fn crash(self, hosts: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let hosts: Vec<String> = hosts.into_iter().map(Into::into).collect();
        self.on(Family::Kill, &hosts).on(Family::PowerCut, hosts)
    }

    /// Ends the chaos after this long, and repairs every fault then. Two hours by default.
    pub fn calm_after(mut self, duration: Duration) -> Self {
        self.duration = duration;
        self
    }

    /// Bounds how long any one fault lasts. By default most last up to 10 s, and some until the calm.
    pub fn longest_outage(mut self, duration: Duration) -> Self {
        self.longest_outage = duration;
        self
    }

    fn allow(self, family: Family, hosts: Option<Vec<String>>) -> Self {
        let mut chaos = self.without(family);
        chaos.families.push((family, hosts));
        chaos
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hosts_named_in_two_calls_add_up() {
        let twice = Chaos::none().crash(["a"]).crash(["b"]);
        assert_eq!(twice.families, Chaos::none().crash(["a", "b"]).families);
    }
}
