//! What can go wrong with a disk, and what the trace says of one.

use std::io;
use std::time::Duration;

use super::content::SECTOR;
use super::{CAPACITY, Failing};
use crate::world::chaos::Family;
use crate::world::host::HostId;
use crate::world::{World, nanos};

/// A fault or a repair of one host's disk. Each lasts through restarts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum DiskFault {
    /// Only this many bytes are left free.
    Fill(u64),
    /// It has all of its space again.
    Free,
    /// Each call takes this much longer. Zero is the repair.
    Delay(Duration),
    /// Reads fail.
    FailReads,
    /// Whatever would change it fails.
    FailWrites,
    /// Syncs fail, and lose the sectors that they were to store.
    FailSyncs,
    /// Nothing fails any more.
    Restore,
}

/// Something that happened on a disk. The event's data is the path, unless it says otherwise.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the fields are named for what they hold")]
pub enum DiskEvent {
    /// A file or directory is opened.
    Opened,
    /// A file or directory is made.
    Created,
    /// The program reads.
    Read { offset: u64, bytes: u64 },
    /// The program writes. The path is followed by a NUL, and the start of what it wrote.
    Wrote { offset: u64, bytes: u64 },
    /// A file is cut or extended.
    Resized { len: u64 },
    /// A sync has finished.
    Synced,
    /// A lock is taken.
    Locked,
    /// A file or directory is moved. The data names both paths.
    Renamed,
    /// A file or directory is removed.
    Removed,
    /// A call fails.
    Failed { errno: i32 },
    /// A power cut undoes a create, rename or removal, which the data describes.
    Undone,
    /// A power cut costs a file this many sectors, and changes its length from `was` to `len`.
    Torn { sectors: u64, was: u64, len: u64 },
}

impl DiskFault {
    /// The fault that chaos draws for a family, and its repair.
    pub(in crate::world) fn devise(
        family: Family,
        variant: u64,
        size: u64,
        outage: Duration,
    ) -> [Self; 2] {
        match (family, variant) {
            (Family::SlowDisk, _) => [Self::Delay(outage), Self::Delay(Duration::ZERO)],
            (Family::FullDisk, 0..3) => [Self::Fill(0), Self::Free],
            (Family::FullDisk, _) => [Self::Fill(size / 16), Self::Free],
            (_, 0..3) => [Self::FailSyncs, Self::Restore],
            (_, 3..5) => [Self::FailWrites, Self::Restore],
            (_, _) => [Self::FailReads, Self::Restore],
        }
    }

    pub(in crate::world) fn describe(self, host: &str) -> String {
        match self {
            Self::Fill(bytes) => format!("the disk of {host} has {bytes} B left"),
            Self::Free => format!("the disk of {host} has room again"),
            Self::Delay(Duration::ZERO) => format!("the disk of {host} is quick again"),
            Self::Delay(time) => format!("the disk of {host} takes {time:?} longer a call"),
            Self::FailReads => format!("reads from the disk of {host} fail"),
            Self::FailWrites => format!("writes to the disk of {host} fail"),
            Self::FailSyncs => format!("syncs of the disk of {host} fail"),
            Self::Restore => format!("the disk of {host} works again"),
        }
    }
}

impl DiskEvent {
    pub(in crate::world) fn describe(self, data: &[u8]) -> String {
        let mut parts = data.splitn(2, |byte| *byte == 0);
        let path = String::from_utf8_lossy(parts.next().unwrap_or_default());
        match self {
            Self::Opened => format!("opens {path}"),
            Self::Created => format!("creates {path}"),
            Self::Read { offset, bytes } => format!("reads {bytes} B at {offset} of {path}"),
            Self::Wrote { offset, bytes } => {
                let head = parts.next().unwrap_or_default();
                let more = if bytes > head.len() as u64 { "..." } else { "" };
                format!("writes {bytes} B at {offset} of {path} \"{}\"{more}", head.escape_ascii())
            }
            Self::Resized { len } => format!("resizes {path} to {len} B"),
            Self::Synced => format!("syncs {path}"),
            Self::Locked => format!("locks {path}"),
            Self::Renamed => format!("renames {path}"),
            Self::Removed => format!("removes {path}"),
            Self::Failed { errno } => {
                format!("fails on {path}: {}", io::Error::from_raw_os_error(errno))
            }
            Self::Undone => format!("loses {path}, as its directory was not synced"),
            Self::Torn { sectors, was, len } => {
                let plural = if sectors == 1 { "" } else { "s" };
                format!(
                    "loses {sectors} unsynced sector{plural} of {path}: {was} B before, {len} B now"
                )
            }
        }
    }
}

impl World {
    pub(in crate::world) fn inject_on_disk(&mut self, host: HostId, fault: DiskFault) {
        let disk = self.disk(host);
        match fault {
            DiskFault::Fill(bytes) => disk.capacity = CAPACITY.min(disk.used + bytes / SECTOR),
            DiskFault::Free => disk.capacity = CAPACITY,
            DiskFault::Delay(time) => disk.delay = nanos(time),
            DiskFault::FailReads => disk.failing.reads = true,
            DiskFault::FailWrites => disk.failing.writes = true,
            DiskFault::FailSyncs => disk.failing.syncs = true,
            DiskFault::Restore => disk.failing = Failing::default(),
        }
    }
}
