//! Each host's disk: a tree of files that outlives its processes, and in part its power.
//!
//! Modelled: Linux's results for paths, files and `flock`; latency; a full disk; failed reads,
//! writes and syncs; and what a power cut leaves, which is no more than `fsync(2)` promises. Left
//! out: permissions, links, times, the corruption of synced data, and write-back after a time.
//!
//! Files and directories each have two states: what programs see, and what is stored. The changes
//! between the two wait in a queue, from which a sync stores some and a power cut draws.

mod content;
mod faults;
mod files;
mod journal;
mod names;
mod tree;

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::io;

use slotmap::SlotMap;

pub use faults::{DiskEvent, DiskFault};
pub(super) use files::FileKey;

use super::chaos::Family;
use super::choices::{Choices, Class};
use super::host::HostId;
use super::threads::ThreadKey;
use super::trace::EventKind;
use super::{MICROSECOND, MILLISECOND, Time, World};
use content::SECTOR;
use files::Descriptor;
use journal::Journal;
use tree::Node;

/// The size of a disk in sectors. It is held in memory, so a program that writes without end must
/// meet an error first.
const CAPACITY: u64 = (1 << 30) / SECTOR;

#[derive(Default)]
pub(crate) struct Disks {
    /// Made on first use.
    of: BTreeMap<HostId, Disk>,
    /// How long a sync takes, in a run without chance.
    exact: Option<Time>,
}

struct Disk {
    root: Node,
    journal: Journal,
    open: SlotMap<FileKey, Descriptor>,
    /// Threads that wait for any of its locks.
    waiters: Vec<ThreadKey>,
    /// The sectors of the files that have a name or are open.
    used: u64,
    capacity: u64,
    /// What a fault adds to each call.
    delay: Time,
    failing: Failing,
    /// The coming power cut keeps nothing that is unsynced.
    loses_all: bool,
}

#[derive(Default)]
struct Failing {
    reads: bool,
    writes: bool,
    syncs: bool,
}

fn errno<T>(code: i32) -> io::Result<T> {
    Err(io::Error::from_raw_os_error(code))
}

impl Disks {
    /// From now on a sync takes `time`, other calls take none, and listings are sorted.
    pub(crate) fn make_exact(&mut self, time: Time) {
        self.exact = Some(time);
    }

    pub(super) fn is_unused(&self) -> bool {
        self.of.is_empty()
    }

    pub(super) fn is_used_by(&self, host: HostId) -> bool {
        self.of.contains_key(&host)
    }
}

impl Disk {
    fn new() -> Self {
        let root = Node::directory();
        root.entries().seen.insert(OsStr::new("tmp").into(), Node::directory());
        let seen = root.entries().seen.clone();
        root.entries().stored = seen;
        Self {
            root,
            journal: Journal::default(),
            open: SlotMap::with_key(),
            waiters: Vec::new(),
            used: 0,
            capacity: CAPACITY,
            delay: 0,
            failing: Failing::default(),
            loses_all: false,
        }
    }

    fn free(&self) -> u64 {
        self.capacity.saturating_sub(self.used)
    }

    fn check_writable(&self) -> io::Result<()> {
        if self.failing.writes { errno(libc::EIO) } else { Ok(()) }
    }

    /// Frees the space of a file that has lost its name and its last descriptor.
    fn reclaim(&mut self, node: &Node) {
        if let Some(content) = node.content()
            && !content.named
            && !self.open.values().any(|open| open.node == *node)
        {
            self.used -= content.sectors();
        }
    }
}

/// What a power cut keeps of one queue of unsynced changes.
#[derive(Clone, Copy)]
enum Survivors {
    /// The first so many.
    Prefix(usize),
    /// Each at even odds. Of changes to a file's length, which keep their order, the first so many.
    Scattered(usize),
}

impl Survivors {
    fn draw(choices: &mut Choices, count: usize, loses_all: bool) -> Self {
        if loses_all || count == 0 {
            return Self::Prefix(0);
        }
        let shape = choices.up_to(Class::Disk, 5);
        let some = count - choices.up_to(Class::Disk, count as u64) as usize;
        match shape {
            0 => Self::Prefix(count),
            1 | 2 => Self::Prefix(0),
            3 => Self::Prefix(some),
            4 => Self::Scattered(count),
            _ => Self::Scattered(some),
        }
    }

    fn keeps(self, choices: &mut Choices, place: usize) -> bool {
        match self {
            Self::Prefix(count) => place < count,
            Self::Scattered(_) => choices.up_to(Class::Disk, 1) == 0,
        }
    }

    fn keeps_in_order(self, place: usize) -> bool {
        let (Self::Prefix(count) | Self::Scattered(count)) = self;
        place < count
    }
}

impl World {
    fn disk(&mut self, host: HostId) -> &mut Disk {
        if self.disks.is_unused() {
            self.disks.of.insert(host, Disk::new());
            self.raise_dormant_fronts();
        }
        self.disks.of.entry(host).or_insert_with(Disk::new)
    }

    /// When a call that the host makes now has its turn at the disk.
    pub(super) fn disk_ready_at(&mut self, host: HostId, syncs: bool) -> Time {
        let usual = match (self.disks.exact, syncs) {
            (Some(time), true) => time,
            (Some(_), false) => 0,
            (None, true) => {
                self.choices.magnitude(Class::Disk, 200 * MICROSECOND, 20 * MILLISECOND)
            }
            (None, false) => {
                self.choices.magnitude(Class::Disk, 10 * MICROSECOND, 200 * MICROSECOND)
            }
        };
        let delay = self.disk(host).delay;
        if delay > 0 {
            self.tally.feel(Family::SlowDisk);
        }
        self.now.saturating_add(usual).saturating_add(delay)
    }

    /// Puts a call's outcome in the trace. Chaos aims just after those that change something.
    fn note_disk<T>(
        &mut self,
        host: HostId,
        outcome: io::Result<T>,
        event: impl FnOnce(&T) -> DiskEvent,
        data: &[u8],
    ) -> io::Result<T> {
        let event = match &outcome {
            Ok(value) => event(value),
            Err(error) => DiskEvent::Failed { errno: error.raw_os_error().unwrap_or(libc::EINVAL) },
        };
        self.emit_with(host, EventKind::Disk(event), data);
        match event {
            DiskEvent::Failed { errno: libc::ENOSPC } => self.tally.feel(Family::FullDisk),
            DiskEvent::Failed { errno: libc::EIO } => self.tally.feel(Family::DiskError),
            DiskEvent::Failed { .. } | DiskEvent::Read { .. } => {}
            _ => self.activity(host, host),
        }
        outcome
    }

    /// Closes the files of a process that has ended. What it wrote stays, synced or not.
    pub(super) fn close_files(&mut self, host: HostId) {
        let Some(disk) = self.disks.of.get_mut(&host) else { return };
        for key in disk.open.keys().collect::<Vec<_>>() {
            self.close_file(host, key);
        }
    }

    pub(crate) fn lose_all_at_power_cut(&mut self, host: HostId) {
        self.disks.of.entry(host).and_modify(|disk| disk.loses_all = true);
    }

    /// Leaves what a power cut does of the disk, whose files are closed.
    pub(super) fn crash_disk(&mut self, host: HostId) {
        let Some(disk) = self.disks.of.get_mut(&host) else { return };
        let loses_all = std::mem::take(&mut disk.loses_all);
        let undone = disk.journal.crash(&mut self.choices, loses_all);
        let mut losses: Vec<_> = undone.into_iter().map(|what| (DiskEvent::Undone, what)).collect();
        disk.used = 0;
        let mut unvisited = vec![(disk.root.clone(), String::new())];
        while let Some((node, path)) = unvisited.pop() {
            if let Some(mut content) = node.content() {
                let was = content.len();
                if let Some(sectors) = content.crash(&mut self.choices, loses_all) {
                    losses.push((DiskEvent::Torn { sectors, was, len: content.len() }, path));
                }
                disk.used += content.sectors();
                continue;
            }
            let entries = &mut *node.entries();
            entries.seen.clone_from(&entries.stored);
            let children = entries.seen.iter().rev();
            unvisited.extend(
                children.map(|(name, node)| (node.clone(), format!("{path}/{}", name.display()))),
            );
        }
        for (event, text) in losses {
            self.emit_with(host, EventKind::Disk(event), text.as_bytes());
        }
    }
}
