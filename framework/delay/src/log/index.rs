//! What is kept in memory of each task: the same few bytes, however long its id and body are.
//!
//! A pending task has a slot of 56 bytes, an entry of 8 in the table of ids and one of 24 in the
//! order of due times. Its id is there only as a keyed hash of 128 bits.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;

use hashbrown::HashTable;
use siphasher::sip128::SipHasher13;
use slab::Slab;
use tickwire::random;

use super::record::{Standing, Stored};
use super::segments::Place;
use crate::State;
use crate::backend::QueueName;

pub(super) struct Index {
    pub(super) keys: Keys,
    /// Only those that have a task.
    pub(super) queues: BTreeMap<QueueName, Tasks>,
}

/// Hashes ids under a secret, so that nobody can choose two that collide.
pub(super) struct Keys(SipHasher13);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Key([u64; 2]);

/// One queue's tasks.
#[derive(Default)]
pub(super) struct Tasks {
    slots: Slab<Slot>,
    /// The pending ones, by key.
    pending: HashTable<Entry>,
    waiting: BTreeSet<Rank>,
    leased: BTreeSet<Rank>,
    dead: BTreeSet<Rank>,
    dead_by_key: BTreeMap<(Key, u64), SlotId>,
}

pub(super) type SlotId = u32;

#[derive(Clone, Copy, Debug)]
pub(super) struct Slot {
    pub(super) key: Key,
    pub(super) number: u64,
    pub(super) due: u64,
    pub(super) attempts: u32,
    pub(super) place: Place,
    pub(super) state: State,
}

/// A task's place in the order of delivery: by due time, and ties in the order put.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Rank {
    pub(super) due: u64,
    pub(super) number: u64,
    pub(super) slot: SlotId,
}

/// It has enough of the key for the table to grow without visiting the slots.
#[derive(Clone, Copy)]
struct Entry {
    short_key: u32,
    slot: SlotId,
}

impl Default for Keys {
    fn default() -> Self {
        Self(SipHasher13::new_with_keys(random::u64(), random::u64()))
    }
}

impl Keys {
    pub(super) fn of(&self, id: &str) -> Key {
        let hash = self.0.hash(id.as_bytes());
        Key([hash.h1, hash.h2])
    }
}

impl Key {
    fn entry(self, slot: SlotId) -> Entry {
        Entry { short_key: self.0[0] as u32, slot }
    }
}

impl Entry {
    /// The table takes its bucket from the low bits, and a tag from the high ones.
    fn hash(&self) -> u64 {
        u64::from(self.short_key) * 0x1_0000_0001
    }
}

impl Slot {
    pub(super) fn new(key: Key, task: &Stored<'_>, place: Place) -> Self {
        let Standing { number, due, attempts } = task.standing;
        let state = if task.reason.is_some() { State::Dead } else { State::Waiting };
        Self { key, number, due, attempts, place, state }
    }

    pub(super) fn standing(&self) -> Standing {
        Standing { number: self.number, due: self.due, attempts: self.attempts }
    }

    /// What a [`Record::Update`](super::record::Record::Update) does.
    pub(super) fn update(&mut self, standing: Standing) {
        (self.due, self.attempts, self.state) = (standing.due, standing.attempts, State::Waiting);
    }

    fn rank(&self, slot: SlotId) -> Rank {
        Rank { due: self.due, number: self.number, slot }
    }
}

impl Tasks {
    /// Orders waiting and dead tasks all at once. `None` if two that wait have one id.
    pub(super) fn from_slots(mut slots: Slab<Slot>) -> Option<Self> {
        slots.compact(|_, _, _| true);
        let (count, mut tasks) = (slots.len(), Self { slots, ..Self::default() });
        tasks.pending.reserve(count, Entry::hash);
        let mut waiting = Vec::with_capacity(count);
        for id in 0..count as SlotId {
            let slot = tasks.get(id);
            if slot.state == State::Dead {
                tasks.dead.insert(slot.rank(id));
            } else if tasks.find(slot.key).is_none() {
                waiting.push(slot.rank(id));
            } else {
                return None;
            }
            tasks.add_key(id, &slot);
        }
        waiting.sort_unstable();
        tasks.waiting = waiting.into_iter().collect();
        Some(tasks)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.slots.is_empty()
    }

    pub(super) fn get(&self, id: SlotId) -> Slot {
        self.slots[id as usize]
    }

    /// The pending task with this id.
    pub(super) fn find(&self, key: Key) -> Option<SlotId> {
        let sought = key.entry(0);
        let matches = |it: &Entry| it.short_key == sought.short_key && self.get(it.slot).key == key;
        self.pending.find(sought.hash(), matches).map(|entry| entry.slot)
    }

    /// The pending or dead task with this id and number.
    pub(super) fn find_numbered(&self, key: Key, number: u64) -> Option<SlotId> {
        let pending = self.find(key).filter(|id| self.get(*id).number == number);
        pending.or_else(|| self.dead_by_key.get(&(key, number)).copied())
    }

    /// The dead tasks with this id, or all, oldest first.
    pub(super) fn find_dead(&self, key: Option<Key>) -> Vec<SlotId> {
        let mut found: Vec<_> = match key {
            Some(key) => self.dead_by_key.range((key, 0)..=(key, u64::MAX)).collect(),
            None => self.dead_by_key.iter().collect(),
        };
        found.sort_unstable_by_key(|((_, number), _)| number);
        found.into_iter().map(|(_, id)| *id).collect()
    }

    /// The tasks in one state, in the order of delivery.
    pub(super) fn in_order(&self, state: State, after: Option<Rank>) -> impl Iterator<Item = Rank> {
        let start = after.map_or(Bound::Unbounded, Bound::Excluded);
        self.order(state).range((start, Bound::Unbounded)).copied()
    }

    pub(super) fn earliest(&self) -> Option<Rank> {
        self.waiting.first().copied()
    }

    pub(super) fn count(&self, state: State) -> u64 {
        self.order(state).len() as u64
    }

    pub(super) fn insert(&mut self, slot: Slot) {
        let id = self.slots.insert(slot) as SlotId;
        self.order_mut(slot.state).insert(slot.rank(id));
        self.add_key(id, &slot);
    }

    pub(super) fn remove(&mut self, id: SlotId) {
        let slot = self.slots.remove(id as usize);
        self.order_mut(slot.state).remove(&slot.rank(id));
        self.remove_key(id, &slot);
    }

    /// Changes anything about a task but its id and number.
    pub(super) fn replace(&mut self, id: SlotId, new: Slot) {
        let old = std::mem::replace(&mut self.slots[id as usize], new);
        if (old.state, old.due) != (new.state, new.due) {
            self.order_mut(old.state).remove(&old.rank(id));
            self.order_mut(new.state).insert(new.rank(id));
        }
        if (old.state == State::Dead) != (new.state == State::Dead) {
            self.remove_key(id, &old);
            self.add_key(id, &new);
        }
    }

    fn add_key(&mut self, id: SlotId, slot: &Slot) {
        if slot.state == State::Dead {
            self.dead_by_key.insert((slot.key, slot.number), id);
        } else {
            let entry = slot.key.entry(id);
            self.pending.insert_unique(entry.hash(), entry, Entry::hash);
        }
    }

    fn remove_key(&mut self, id: SlotId, slot: &Slot) {
        if slot.state == State::Dead {
            self.dead_by_key.remove(&(slot.key, slot.number));
        } else if let Ok(found) =
            self.pending.find_entry(slot.key.entry(id).hash(), |entry| entry.slot == id)
        {
            found.remove();
        }
    }

    fn order(&self, state: State) -> &BTreeSet<Rank> {
        match state {
            State::Waiting => &self.waiting,
            State::Leased => &self.leased,
            State::Dead => &self.dead,
        }
    }

    fn order_mut(&mut self, state: State) -> &mut BTreeSet<Rank> {
        match state {
            State::Waiting => &mut self.waiting,
            State::Leased => &mut self.leased,
            State::Dead => &mut self.dead,
        }
    }
}
