//! Building the index from records.

use std::collections::BTreeMap;

use hashbrown::HashTable;
use slab::Slab;
use tickwire::{Result, sometimes};

use super::directory::damaged;
use super::index::{Index, Keys, Slot, Tasks};
use super::record::Record;
use super::segments::Place;
use crate::backend::QueueName;

/// The tasks so far. Only the survivors are put in order, at the end.
#[derive(Default)]
pub(super) struct Replay {
    keys: Keys,
    names: BTreeMap<QueueName, u32>,
    queues: Vec<Slab<Slot>>,
    by_number: HashTable<Entry>,
}

struct Entry {
    number: u64,
    queue: u32,
    slot: u32,
}

impl Replay {
    /// A change to a task that is not there is no fault: its record was in a segment that
    /// compaction has deleted, and if it still lives, a full record follows.
    pub(super) fn apply(&mut self, record: Record<'_>, place: Place) {
        match record {
            Record::Synced => {}
            Record::Task(task) => {
                let number = task.standing.number;
                let replaced = self.remove(number);
                sometimes!(
                    replaced && task.reason.is_none(),
                    "recovery finds a compaction half done"
                );
                let queue = self.queue(task.queue);
                let slot = Slot::new(self.keys.of(task.id), &task, place);
                let slot = self.queues[queue as usize].insert(slot) as u32;
                let entry = Entry { number, queue, slot };
                self.by_number.insert_unique(spread(number), entry, |it| spread(it.number));
            }
            Record::Update(standing) => {
                let number = standing.number;
                if let Some(entry) = self.by_number.find(spread(number), |it| it.number == number) {
                    self.queues[entry.queue as usize][entry.slot as usize].update(standing);
                }
            }
            Record::Remove(number) => _ = self.remove(number),
        }
    }

    /// The index. `live` hears where each task's record lies.
    pub(super) fn finish(self, mut live: impl FnMut(Place)) -> Result<Index> {
        let Self { keys, names, mut queues, by_number } = self;
        drop(by_number);
        let mut index = Index { keys, queues: BTreeMap::new() };
        for (name, queue) in names {
            let slots = std::mem::take(&mut queues[queue as usize]);
            slots.iter().for_each(|(_, slot)| live(slot.place));
            if !slots.is_empty() {
                let clash = || damaged(format_args!("two pending tasks of {name:?} have one id"));
                let tasks = Tasks::from_slots(slots).ok_or_else(clash)?;
                index.queues.insert(name, tasks);
            }
        }
        Ok(index)
    }

    fn queue(&mut self, name: &str) -> u32 {
        self.names.get(name).copied().unwrap_or_else(|| {
            let queue = self.queues.len() as u32;
            self.queues.push(Slab::new());
            self.names.insert(name.into(), queue);
            queue
        })
    }

    /// False if there is no such task.
    fn remove(&mut self, number: u64) -> bool {
        let found = self.by_number.find_entry(spread(number), |it| it.number == number);
        let Ok((entry, _)) = found.map(|found| found.remove()) else { return false };
        self.queues[entry.queue as usize].remove(entry.slot as usize);
        true
    }
}

/// Numbers are the log's own, so they need no keyed hash.
fn spread(number: u64) -> u64 {
    number.wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(26)
}
