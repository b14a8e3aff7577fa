//! The hashed, hierarchical timer wheel.
//!
//! A deadline's tick is read as digits in the base of the slot count. It is filed on the level of
//! the highest digit in which it differs from `elapsed`, in the slot that this digit names. So the
//! first slot in use on the lowest level in use holds the earliest timers. Each slot knows its
//! earliest deadline, and the wheel jumps straight there: nothing has to wake up to turn it.

mod slot;

use std::collections::{BTreeMap, VecDeque};
use std::fmt;
use std::time::Duration;

use slot::{Slot, Timer};

use super::Instant;
use super::instant::saturating_nanos;
use crate::{Error, ErrorKind, Result};

const MAX_SLOTS: usize = 1 << 16;

/// Values that fall due at deadlines, with constant-time insertion. A removal searches one slot.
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
    levels: Vec<Level<T>>,
    levels_in_use: u64,
    /// The timers of the tick `elapsed`, in order. The first has not been removed.
    due: VecDeque<Timer<T>>,
    /// Timers that were already due when inserted.
    overdue: BTreeMap<WheelKey, T>,
    spare: Option<Box<Slot<T>>>,
    len: usize,
    inserted: u64,
}

/// Names one timer of one [`Wheel`]. Once that has fired or been removed, it names none. Keys are
/// ordered as their timers fire.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct WheelKey {
    pub(crate) deadline: Instant,
    pub(crate) serial: u64,
}

struct Level<T> {
    /// As many as have been needed so far.
    slots: Vec<Option<Box<Slot<T>>>>,
    slots_in_use: Vec<u64>,
}

/// A level, and a slot on it.
type Place = (usize, usize);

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
            due: VecDeque::new(),
            overdue: BTreeMap::new(),
            spare: None,
            len: 0,
            inserted: 0,
        })
    }

    /// A wheel that starts now, with the 1 ms tick of an event loop.
    pub(crate) fn of_milliseconds() -> Self {
        Self::new(Instant::now(), Duration::from_millis(1), 1024).expect("the settings are valid")
    }

    /// Adds a timer.
    #[inline]
    pub fn insert(&mut self, deadline: Instant, value: T) -> WheelKey {
        let key = self.next_key(deadline);
        self.inserted += 1;
        self.len += 1;
        match self.place_of(deadline) {
            Some(place) => self.file(place, Timer { key, value: Some(value) }),
            None => drop(self.overdue.insert(key, value)),
        }
        key
    }

    /// The key that the next [`insert`](Self::insert) returns.
    pub(crate) fn next_key(&self, deadline: Instant) -> WheelKey {
        WheelKey { deadline, serial: self.inserted }
    }

    /// Takes a timer out, due or not.
    pub fn remove(&mut self, key: WheelKey) -> Option<T> {
        let value = match self.place_of(key.deadline) {
            Some(place) => {
                let slot = self.slot(place)?;
                let value = slot.remove(key)?;
                if slot.is_empty() {
                    self.spare = self.vacate(place).filter(|slot| slot.is_worth_keeping());
                }
                value
            }
            None => self.overdue.remove(&key).or_else(|| find(&mut self.due, key)?.take())?,
        };
        self.note_departure();
        Some(value)
    }

    /// The value of a timer that is still in the wheel.
    pub fn get_mut(&mut self, key: WheelKey) -> Option<&mut T> {
        match self.place_of(key.deadline) {
            Some(place) => self.slot(place)?.find(key)?.as_mut(),
            None => self.overdue.get_mut(&key).or_else(|| find(&mut self.due, key)?.as_mut()),
        }
    }

    /// Takes the earliest timer, if it is due at `now`. `now` must not go back between calls.
    #[inline]
    pub fn pop_due(&mut self, now: Instant) -> Option<T> {
        while self.due.is_empty() && self.overdue.is_empty() {
            let (place, tick) = self.first_slot()?;
            if self.start_of(tick).reachable()? > now {
                return None;
            }
            self.advance(place, tick);
        }
        let value = match self.overdue.first_entry() {
            // The first tick counts as reached from the start, though the origin may lie ahead.
            Some(_) if now < self.origin => return None,
            Some(late) if self.due.front().is_none_or(|due| *late.key() < due.key) => late.remove(),
            _ => self.due.pop_front()?.value?,
        };
        self.note_departure();
        Some(value)
    }

    /// When to call [`pop_due`](Self::pop_due) next; no timer is due earlier. If the earliest of
    /// many close timers was removed, none may be due then either.
    #[inline]
    pub fn next_due(&self) -> Option<Instant> {
        if !self.due.is_empty() || !self.overdue.is_empty() {
            return Some(self.start_of(self.elapsed));
        }
        self.start_of(self.first_slot()?.1).reachable()
    }

    /// Takes every timer out, in the order that they would have fired.
    pub fn drain(&mut self) -> Vec<T> {
        let overdue = std::mem::take(&mut self.overdue).into_iter();
        let mut timers: Vec<_> = overdue.map(|(key, v)| Timer { key, value: Some(v) }).collect();
        timers.extend(self.due.drain(..));
        for mut slot in self.levels.drain(..).flat_map(|level| level.slots).flatten() {
            let mut filed = Vec::new();
            slot.empty_into(&mut filed);
            timers.append(&mut filed);
        }
        (self.levels_in_use, self.len) = (0, 0);
        timers.sort_unstable_by_key(|timer| timer.key);
        timers.into_iter().filter_map(|timer| timer.value).collect()
    }

    /// How many timers it holds.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether it holds no timer.
    pub fn is_empty(&self) -> bool {
        self.len == 0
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

    /// Where a timer belongs, unless it is due already. This holds for as long as the timer stays:
    /// `elapsed` moves only into the first slot, whose timers are then filed afresh.
    #[inline]
    fn place_of(&self, deadline: Instant) -> Option<Place> {
        let tick = Some(self.tick_of(deadline)).filter(|&tick| tick > self.elapsed)?;
        let depth = (tick ^ self.elapsed).ilog2() / self.digit_bits;
        Some((depth as usize, (tick >> (depth * self.digit_bits)) as usize & (self.slots() - 1)))
    }

    fn slot(&mut self, (depth, digit): Place) -> Option<&mut Slot<T>> {
        self.levels.get_mut(depth)?.slots.get_mut(digit)?.as_deref_mut()
    }

    /// The place of the earliest timers, and a tick that none precedes.
    #[inline]
    fn first_slot(&self) -> Option<(Place, u64)> {
        let depth = self.levels_in_use.trailing_zeros() as usize;
        let Level { slots, slots_in_use } = self.levels.get(depth)?;
        let word = slots_in_use.iter().position(|&word| word != 0)?;
        let digit = word * 64 + slots_in_use[word].trailing_zeros() as usize;
        Some(((depth, digit), self.tick_of(slots[digit].as_ref()?.earliest)))
    }

    #[inline]
    fn file(&mut self, place: Place, timer: Timer<T>) {
        match self.slot(place) {
            Some(slot) => slot.push(timer),
            None => self.occupy(place).push(timer),
        }
    }

    fn occupy(&mut self, (depth, digit): Place) -> &mut Slot<T> {
        if depth >= self.levels.len() {
            self.levels.resize_with(depth + 1, || Level { slots: vec![], slots_in_use: vec![] });
        }
        let level = &mut self.levels[depth];
        if digit >= level.slots.len() {
            level.slots.resize_with(digit + 1, || None);
            level.slots_in_use.resize(digit / 64 + 1, 0);
        }
        level.slots_in_use[digit / 64] |= 1 << (digit % 64);
        self.levels_in_use |= 1 << depth;
        level.slots[digit].insert(self.spare.take().unwrap_or_default())
    }

    fn vacate(&mut self, (depth, digit): Place) -> Option<Box<Slot<T>>> {
        let level = &mut self.levels[depth];
        level.slots_in_use[digit / 64] &= !(1 << (digit % 64));
        if level.slots_in_use.iter().all(|&word| word == 0) {
            self.levels_in_use &= !(1 << depth);
        }
        level.slots[digit].take()
    }

    /// Moves on to `tick`, the earliest of the first slot, and files that slot's timers afresh.
    /// The levels below are empty, so each slot there stays in the order of insertion.
    fn advance(&mut self, first: Place, tick: u64) {
        self.elapsed = tick;
        let Some(mut slot) = self.vacate(first) else { return };
        let mut timers = Vec::from(std::mem::take(&mut self.due));
        slot.empty_into(&mut timers);
        self.spare = Some(slot).filter(|slot| slot.is_worth_keeping());
        timers.retain_mut(|timer| {
            // A slot of the lowest level is one tick.
            let later = if first.0 == 0 { None } else { self.place_of(timer.key.deadline) };
            if let Some(place) = later
                && timer.value.is_some()
            {
                self.file(place, Timer { key: timer.key, value: timer.value.take() });
            }
            timer.value.is_some()
        });
        timers.sort_by_cached_key(|timer| timer.key.deadline);
        self.due = timers.into();
    }

    #[inline(always)]
    fn note_departure(&mut self) {
        self.len -= 1;
        while self.due.pop_front_if(|timer| timer.value.is_none()).is_some() {}
        if self.len == 0 {
            self.due.shrink_to(1024);
        }
    }
}

fn find<T>(due: &mut VecDeque<Timer<T>>, key: WheelKey) -> Option<&mut Option<T>> {
    let position = due.binary_search_by_key(&key, |timer| timer.key).ok()?;
    Some(&mut due[position].value)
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_is_due_before_the_origin() {
        let at = Instant::from_nanos;
        let mut wheel = Wheel::new(at(10), Duration::from_nanos(1), 2).unwrap();
        wheel.insert(at(5), "ring");
        assert_eq!(wheel.pop_due(at(4)), None);
        assert_eq!(wheel.pop_due(at(10)), Some("ring"));
    }
}
