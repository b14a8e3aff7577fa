//! The hashed, hierarchical timer wheel.
//!
//! A deadline's tick is read as digits in the base of the slot count. It is filed on the level of
//! the highest digit in which it differs from `elapsed`, in the slot that this digit names. So the
//! first slot in use on the lowest level in use holds the earliest timers. Each slot knows its
//! earliest tick, and the wheel jumps straight there: nothing has to wake up to turn it.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fmt;
use std::time::Duration;

use slab::Slab;

use super::Instant;
use super::instant::saturating_nanos;
use crate::{Error, ErrorKind, Result};

const MAX_SLOTS: usize = 1 << 16;

/// Up to this many timers in a slot, it pays to look for the earliest again after a removal.
const SMALL_SLOT: usize = 8;

/// Values that fall due at deadlines, with constant-time insertion and removal.
///
/// A value is due from the first tick at or after its deadline. Due values come out by deadline,
/// and ties in the order inserted. The wheel reads no clock and starts no thread.
///
/// ```
/// # use std::time::Duration;
/// # use tickwire::time::{Instant, Wheel};
/// let at = |ms| Instant::ORIGIN + Duration::from_millis(ms);
/// let mut wheel = Wheel::new(at(0), Duration::from_millis(10), 64)?;
/// wheel.insert(at(25), "ring");
/// assert_eq!(wheel.next_due(), Some(at(30)));
/// assert_eq!(wheel.pop_due(at(29)), None);
/// assert_eq!(wheel.pop_due(at(30)), Some("ring"));
/// # Ok::<(), tickwire::Error>(())
/// ```
pub struct Wheel<T> {
    origin: Instant,
    tick_nanos: u64,
    digit_bits: u32,
    /// A tick that has been reached. Every timer on a level is later.
    elapsed: u64,
    levels: Vec<Level>,
    levels_in_use: u64,
    /// The timers of the tick `elapsed`, latest first. Removed ones stay until they surface.
    due: Vec<Mark>,
    /// Timers that were already due when inserted.
    overdue: BinaryHeap<Reverse<Mark>>,
    entries: Slab<Entry<T>>,
    inserted: u64,
}

/// Names one timer of one [`Wheel`]. Once that has fired or been removed, it names none.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct WheelKey {
    pub(crate) serial: u64,
    pub(crate) index: usize,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Mark {
    deadline: Instant,
    key: WheelKey,
}

struct Entry<T> {
    value: T,
    serial: u64,
    place: Place,
}

#[derive(Clone, Copy)]
enum Place {
    Due,
    Filed { level: u8, slot: u16, position: u32 },
}

#[derive(Default)]
struct Level {
    /// Empty until the level is first used.
    slots: Vec<Slot>,
    slots_in_use: Vec<u64>,
}

#[derive(Clone, Default)]
struct Slot {
    marks: Vec<Mark>,
    /// No tick here is earlier. After a removal, none may be this early.
    earliest: u64,
}

impl<T> Wheel<T> {
    /// An empty wheel whose ticks count from `origin`. `slots`, on each level, is rounded up to a
    /// power of two. It fails if `tick` is zero, or `slots` is not from 1 to 65,536.
    pub fn new(origin: Instant, tick: Duration, slots: usize) -> Result<Self> {
        if tick.is_zero() {
            return Err(Error::new(ErrorKind::InvalidInput, "a wheel's tick cannot be zero"));
        }
        if !(1..=MAX_SLOTS).contains(&slots) {
            let message = format!("a wheel has 1 to {MAX_SLOTS} slots, not {slots}");
            return Err(Error::new(ErrorKind::InvalidInput, message));
        }
        Ok(Self {
            origin,
            tick_nanos: saturating_nanos(tick),
            digit_bits: slots.max(2).next_power_of_two().ilog2(),
            elapsed: 0,
            levels: Vec::new(),
            levels_in_use: 0,
            due: Vec::new(),
            overdue: BinaryHeap::new(),
            entries: Slab::new(),
            inserted: 0,
        })
    }

    /// A wheel that starts now, with the 1 ms tick of an event loop.
    pub(crate) fn of_milliseconds() -> Self {
        Self::new(Instant::now(), Duration::from_millis(1), 64).expect("the settings are valid")
    }

    /// Adds a timer.
    pub fn insert(&mut self, deadline: Instant, value: T) -> WheelKey {
        let key = self.next_key();
        self.inserted += 1;
        let mark = Mark { deadline, key };
        let place = self.file(mark);
        if let Place::Due = place {
            self.overdue.push(Reverse(mark));
        }
        self.entries.insert(Entry { value, serial: key.serial, place });
        key
    }

    /// The key that the next [`insert`](Self::insert) returns.
    pub(crate) fn next_key(&self) -> WheelKey {
        WheelKey { serial: self.inserted, index: self.entries.vacant_key() }
    }

    /// Takes a timer out, due or not.
    pub fn remove(&mut self, key: WheelKey) -> Option<T> {
        self.get_mut(key)?;
        let entry = self.entries.remove(key.index);
        match entry.place {
            Place::Due => self.discard_removed(),
            Place::Filed { level, slot, position } => self.unfile(level, slot, position),
        }
        Some(entry.value)
    }

    /// The value of a timer that is still in the wheel.
    pub fn get_mut(&mut self, key: WheelKey) -> Option<&mut T> {
        let entry = self.entries.get_mut(key.index)?;
        (entry.serial == key.serial).then_some(&mut entry.value)
    }

    /// Takes the earliest timer, if it is due at `now`. `now` must not go back between calls.
    pub fn pop_due(&mut self, now: Instant) -> Option<T> {
        while self.due.is_empty() && self.overdue.is_empty() {
            let (level, slot) = self.first_slot()?;
            let tick = self.levels[level].slots[slot].earliest;
            if self.start_of(tick).reachable()? > now {
                return None;
            }
            self.advance(tick, level, slot);
        }
        let mark = match (self.due.last(), self.overdue.peek()) {
            (Some(due), Some(Reverse(overdue))) if due < overdue => self.due.pop(),
            (_, None) => self.due.pop(),
            _ => self.overdue.pop().map(|Reverse(mark)| mark),
        }?;
        let entry = self.entries.remove(mark.key.index);
        self.discard_removed();
        Some(entry.value)
    }

    /// When to call [`pop_due`](Self::pop_due) next; no timer is due earlier. If the earliest of
    /// many close timers was removed, none may be due then either.
    #[inline]
    pub fn next_due(&self) -> Option<Instant> {
        if !self.due.is_empty() || !self.overdue.is_empty() {
            return Some(self.start_of(self.elapsed));
        }
        let (level, slot) = self.first_slot()?;
        self.start_of(self.levels[level].slots[slot].earliest).reachable()
    }

    /// Takes every timer out, in the order that they would have fired.
    pub fn drain(&mut self) -> Vec<T> {
        let mut marks = std::mem::take(&mut self.due);
        marks.extend(self.overdue.drain().map(|Reverse(mark)| mark));
        marks.extend(self.levels.drain(..).flat_map(|level| level.slots).flat_map(|s| s.marks));
        self.levels_in_use = 0;
        marks.retain(|mark| self.holds(mark));
        marks.sort_unstable();
        marks.iter().map(|mark| self.entries.remove(mark.key.index).value).collect()
    }

    /// How many timers it holds.
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// Whether it holds no timer.
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// The slots on each level, after rounding.
    pub fn slots(&self) -> usize {
        1 << self.digit_bits
    }

    fn tick_of(&self, deadline: Instant) -> u64 {
        deadline.as_nanos().saturating_sub(self.origin.as_nanos()).div_ceil(self.tick_nanos)
    }

    fn start_of(&self, tick: u64) -> Instant {
        let offset = tick.saturating_mul(self.tick_nanos);
        Instant::from_nanos(self.origin.as_nanos().saturating_add(offset))
    }

    fn holds(&self, mark: &Mark) -> bool {
        self.entries.get(mark.key.index).is_some_and(|entry| entry.serial == mark.key.serial)
    }

    #[inline]
    fn first_slot(&self) -> Option<(usize, usize)> {
        let level = self.levels_in_use.trailing_zeros() as usize;
        let words = &self.levels.get(level)?.slots_in_use;
        let word = words.iter().position(|&word| word != 0)?;
        Some((level, word * 64 + words[word].trailing_zeros() as usize))
    }

    /// Puts `mark` in its slot, unless it is due already.
    #[inline]
    fn file(&mut self, mark: Mark) -> Place {
        let tick = self.tick_of(mark.deadline);
        if tick <= self.elapsed {
            return Place::Due;
        }
        let depth = (tick ^ self.elapsed).ilog2() / self.digit_bits;
        let digit = (tick >> (depth * self.digit_bits)) as usize & (self.slots() - 1);
        self.levels_in_use |= 1 << depth;
        let level = self.level(depth as usize);
        level.slots_in_use[digit / 64] |= 1 << (digit % 64);
        let slot = &mut level.slots[digit];
        slot.earliest = if slot.marks.is_empty() { tick } else { slot.earliest.min(tick) };
        let position = slot.marks.len().try_into().expect("a slot holds under 2^32 timers");
        slot.marks.push(mark);
        Place::Filed { level: depth as u8, slot: digit as u16, position }
    }

    fn level(&mut self, depth: usize) -> &mut Level {
        let count = self.slots();
        if depth >= self.levels.len() {
            self.levels.resize_with(depth + 1, Level::default);
        }
        let level = &mut self.levels[depth];
        if level.slots.is_empty() {
            level.slots.resize_with(count, Slot::default);
            level.slots_in_use.resize(count.div_ceil(64), 0);
        }
        level
    }

    fn unfile(&mut self, level: u8, slot: u16, position: u32) {
        let (depth, digit) = (usize::from(level), usize::from(slot));
        let marks = &mut self.levels[depth].slots[digit].marks;
        marks.swap_remove(position as usize);
        if let Some(moved) = marks.get(position as usize) {
            self.entries[moved.key.index].place = Place::Filed { level, slot, position };
        }
        if marks.len() <= SMALL_SLOT {
            match marks.iter().map(|mark| mark.deadline).min() {
                Some(deadline) => self.levels[depth].slots[digit].earliest = self.tick_of(deadline),
                None => drop(self.vacate(depth, digit)),
            }
        }
    }

    fn vacate(&mut self, depth: usize, digit: usize) -> Vec<Mark> {
        let level = &mut self.levels[depth];
        level.slots_in_use[digit / 64] &= !(1 << (digit % 64));
        if level.slots_in_use.iter().all(|&word| word == 0) {
            self.levels_in_use &= !(1 << depth);
        }
        std::mem::take(&mut level.slots[digit].marks)
    }

    /// Moves on to `tick`, the earliest of the first slot, and files that slot's timers afresh.
    fn advance(&mut self, tick: u64, depth: usize, digit: usize) {
        self.elapsed = tick;
        let mut marks = self.vacate(depth, digit);
        marks.retain(|&mark| {
            let place = self.file(mark);
            self.entries[mark.key.index].place = place;
            matches!(place, Place::Due)
        });
        marks.sort_unstable_by_key(|mark| Reverse((mark.deadline, mark.key.serial)));
        self.due = marks;
    }

    /// Keeps a live timer, or none, at the front of both lists.
    fn discard_removed(&mut self) {
        while self.due.last().is_some_and(|mark| !self.holds(mark)) {
            self.due.pop();
        }
        while self.overdue.peek().is_some_and(|Reverse(mark)| !self.holds(mark)) {
            self.overdue.pop();
        }
    }
}

impl<T> fmt::Debug for Wheel<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Wheel")
            .field("tick", &Duration::from_nanos(self.tick_nanos))
            .field("slots", &self.slots())
            .field("len", &self.len())
            .finish()
    }
}
