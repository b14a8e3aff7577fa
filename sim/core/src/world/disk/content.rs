//! The bytes of one file: as they are read, as they are stored, and the changes in between.

use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;

use super::Survivors;
use crate::world::choices::Choices;

/// The unit that a disk writes whole or not at all.
pub(super) const SECTOR: u64 = 512;

/// Beyond this many unsynced changes, the oldest are stored, as a kernel short of memory does.
const MOST_UNSYNCED: usize = 1 << 17;

type Sector = Rc<[u8; SECTOR as usize]>;

/// A sparse file. What lies past its length is zero.
#[derive(Clone, Default)]
struct Image {
    sectors: BTreeMap<u64, Sector>,
    len: u64,
}

enum Change {
    Sector(u64, Sector),
    Length(u64),
}

#[derive(Default)]
pub(super) struct Content {
    seen: Image,
    stored: Image,
    unsynced: VecDeque<Change>,
    /// How many changes have left the queue.
    settled: u64,
    /// How many syncs have lost sectors. Each descriptor that is open at the time hears of it.
    pub(super) failures: u32,
    /// Whether a directory leads to it.
    pub(super) named: bool,
}

impl Image {
    fn apply(&mut self, change: Change) {
        match change {
            Change::Sector(index, bytes) => drop(self.sectors.insert(index, bytes)),
            Change::Length(len) => {
                if len < self.len {
                    self.clear_from(len);
                }
                self.len = len;
            }
        }
    }

    fn clear_from(&mut self, offset: u64) {
        self.sectors.split_off(&offset.div_ceil(SECTOR));
        if let Some(last) = self.sectors.get_mut(&(offset / SECTOR)) {
            Rc::make_mut(last)[(offset % SECTOR) as usize..].fill(0);
        }
    }
}

impl Content {
    pub(super) fn len(&self) -> u64 {
        self.seen.len
    }

    /// The space that it takes.
    pub(super) fn sectors(&self) -> u64 {
        self.seen.sectors.len() as u64
    }

    pub(super) fn read(&self, buffer: &mut [u8], offset: u64) -> usize {
        let count = self.seen.len.saturating_sub(offset).min(buffer.len() as u64);
        buffer[..count as usize].fill(0);
        let end = offset + count;
        for (index, sector) in self.seen.sectors.range(offset / SECTOR..end.div_ceil(SECTOR)) {
            let start = index * SECTOR;
            let (from, to) = (offset.max(start), end.min(start + SECTOR));
            buffer[(from - offset) as usize..(to - offset) as usize]
                .copy_from_slice(&sector[(from - start) as usize..(to - start) as usize]);
        }
        count as usize
    }

    /// Writes as much of `bytes` as `free` new sectors allow, and says how much that was.
    pub(super) fn write(&mut self, bytes: &[u8], offset: u64, mut free: u64) -> usize {
        let mut done = 0;
        while done < bytes.len() {
            let at = offset + done as u64;
            let (index, within) = (at / SECTOR, (at % SECTOR) as usize);
            let mut sector = match self.seen.sectors.get(&index) {
                Some(sector) => **sector,
                None if free == 0 => break,
                None => {
                    free -= 1;
                    [0; SECTOR as usize]
                }
            };
            let count = (bytes.len() - done).min(sector.len() - within);
            sector[within..][..count].copy_from_slice(&bytes[done..][..count]);
            let sector = Rc::new(sector);
            self.seen.sectors.insert(index, sector.clone());
            self.queue(Change::Sector(index, sector));
            done += count;
            self.set_len(self.seen.len.max(offset + done as u64));
        }
        done
    }

    pub(super) fn set_len(&mut self, len: u64) {
        if len != self.seen.len {
            self.seen.apply(Change::Length(len));
            self.queue(Change::Length(len));
        }
    }

    fn queue(&mut self, change: Change) {
        self.unsynced.push_back(change);
        if self.unsynced.len() > MOST_UNSYNCED {
            self.store(self.settled + 1);
        }
    }

    /// What a sync that begins now must store.
    pub(super) fn mark(&self) -> u64 {
        self.settled + self.unsynced.len() as u64
    }

    pub(super) fn store(&mut self, mark: u64) {
        while let Some(change) = self.next_before(mark) {
            self.stored.apply(change);
        }
    }

    /// Linux marks the pages of a failed sync as clean: they can be read, and are never written.
    pub(super) fn fail_to_store(&mut self, mark: u64) {
        self.failures += 1;
        while let Some(change) = self.next_before(mark) {
            if let Change::Length(_) = change {
                self.stored.apply(change);
            }
        }
    }

    fn next_before(&mut self, mark: u64) -> Option<Change> {
        self.unsynced.pop_front_if(|_| self.settled < mark).inspect(|_| self.settled += 1)
    }

    /// Keeps some of what is unsynced. If that differs from what could be read, it says in how
    /// many sectors.
    pub(super) fn crash(&mut self, choices: &mut Choices, loses_all: bool) -> Option<u64> {
        let survivors = Survivors::draw(choices, self.unsynced.len(), loses_all);
        self.settled = self.mark();
        for (place, change) in self.unsynced.drain(..).enumerate() {
            if match change {
                Change::Sector(..) => survivors.keeps(choices, place),
                Change::Length(_) => survivors.keeps_in_order(place),
            } {
                self.stored.apply(change);
            }
        }
        self.stored.clear_from(self.stored.len);
        self.named = true;
        let before = std::mem::replace(&mut self.seen, self.stored.clone());
        let differs =
            |(index, sector): &(&u64, &Sector)| self.seen.sectors.get(index) != Some(sector);
        let lost = before.sectors.iter().filter(differs).count() as u64;
        (lost > 0 || before.len != self.seen.len).then_some(lost)
    }
}
