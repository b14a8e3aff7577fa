//! The timer wheel against a sorted list.

use std::time::Duration;

use tickwire::time::{Instant, Wheel};

/// Values by deadline, ties in the order inserted. Each is due from the first tick at or after
/// its deadline.
#[derive(Debug)]
pub struct SortedList {
    origin: u128,
    tick: u128,
    entries: Vec<(Instant, usize)>,
}

impl SortedList {
    /// An empty list whose ticks count from `origin`.
    pub fn new(origin: Instant, tick: Duration) -> Self {
        Self { origin: origin.as_nanos().into(), tick: tick.as_nanos(), entries: Vec::new() }
    }

    /// Adds `value`, behind every other with its deadline.
    pub fn insert(&mut self, deadline: Instant, value: usize) {
        let place = self.entries.partition_point(|(other, _)| *other <= deadline);
        self.entries.insert(place, (deadline, value));
    }

    /// Takes `value` out, if it is there.
    pub fn remove(&mut self, value: usize) -> Option<usize> {
        let place = self.entries.iter().position(|(_, held)| *held == value)?;
        Some(self.entries.remove(place).1)
    }

    /// When the first value is due, if it ever is.
    pub fn next_due(&self) -> Option<Instant> {
        let deadline = u128::from(self.entries.first()?.0.as_nanos()).max(self.origin);
        let due = self.origin + (deadline - self.origin).next_multiple_of(self.tick);
        u64::try_from(due).ok().map(Instant::from_nanos).filter(|due| *due != Instant::NEVER)
    }

    /// Takes the first value, if it is due.
    pub fn pop_due(&mut self, now: Instant) -> Option<usize> {
        (self.next_due()? <= now).then(|| self.entries.remove(0).1)
    }

    /// The values, in order.
    pub fn values(&self) -> Vec<usize> {
        self.entries.iter().map(|(_, value)| *value).collect()
    }
}

/// A length of time from nothing to `Duration::MAX`: `ticks << shift` ticks, and `nanos` more or less.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
#[expect(missing_docs, reason = "the type's formula names them")]
pub struct Span {
    pub ticks: u8,
    #[cfg_attr(feature = "arbitrary", arbitrary(with = mostly_small))]
    pub shift: u8,
    pub nanos: i8,
}

impl Span {
    /// Its length with this `tick`.
    pub fn with_tick(self, tick: Duration) -> Duration {
        let nanos = tick.as_nanos().saturating_mul(u128::from(self.ticks) << (self.shift % 80));
        let nanos = nanos.saturating_add_signed(self.nanos.into());
        Duration::from_nanos_u128(nanos.min(Duration::MAX.as_nanos()))
    }
}

/// Something done to a wheel or its clock.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
pub enum Step {
    /// Inserts a timer this far ahead.
    Insert(Span),
    /// Inserts a timer this far in the past.
    InsertLate(Span),
    /// Removes the timer that was inserted this many before the last, though it may have gone.
    Remove(u8),
    /// Inserts this many timers this far ahead, so that one slot is crowded.
    Crowd(u8, Span),
    /// Removes every timer whose place in the order of insertion is a multiple of this.
    Thin(u8),
    /// Moves the clock on.
    Wait(Span),
    /// Moves the clock to when the first timer is due, or to a nanosecond before.
    WaitForFirst {
        /// Whether to stop short.
        almost: bool,
    },
    /// Pops up to this many timers.
    Pop(u8),
    /// Takes every timer out.
    Drain,
}

/// A wheel's settings, and its life.
#[derive(Clone, Debug)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
pub struct Case {
    /// The uptime at the first step, in nanoseconds.
    pub uptime: u64,
    /// How long after that the wheel's ticks start, in nanoseconds.
    pub origin: i16,
    /// The tick, in units of a nanosecond, and at least one.
    pub tick: Span,
    /// One less than the slots on a level.
    #[cfg_attr(feature = "arbitrary", arbitrary(with = mostly_small))]
    pub slots: u16,
    /// What happens.
    pub steps: Vec<Step>,
}

impl Case {
    /// Takes a wheel and a sorted list through the steps, and then fires whatever is left.
    pub fn check(&self) {
        let now = Instant::from_nanos(self.uptime);
        let origin = self.uptime.saturating_add_signed(self.origin.into()).min(u64::MAX - 1);
        let origin = Instant::from_nanos(origin);
        let tick = self.tick.with_tick(NANOSECOND).max(NANOSECOND);
        let wheel = Wheel::new(origin, tick, usize::from(self.slots) + 1).expect("it is valid");
        let list = SortedList::new(origin, tick);
        let mut pair = Pair { wheel, list, now, origin, tick, keys: Vec::new(), removed: false };
        self.steps.iter().for_each(|step| pair.take(*step));
        while pair.list.next_due().is_some() {
            for almost in [true, false] {
                pair.take(Step::WaitForFirst { almost });
                pair.take(Step::Pop(u8::MAX));
            }
        }
        pair.now = Instant::NEVER;
        pair.take(Step::Pop(1));
        pair.take(Step::Drain);
    }
}

/// Left uniform, nearly every timer would lie beyond the clock's range, and no level would wrap.
#[cfg(feature = "arbitrary")]
fn mostly_small<'a, T>(bytes: &mut arbitrary::Unstructured<'a>) -> arbitrary::Result<T>
where
    T: arbitrary::Arbitrary<'a> + std::ops::Shr<usize, Output = T>,
{
    Ok(bytes.arbitrary::<T>()? >> bytes.choose_index(8 * size_of::<T>())?)
}

const NANOSECOND: Duration = Duration::from_nanos(1);

/// Crowds stop here, since the list takes quadratic time.
const MOST_TIMERS: usize = 400;

struct Pair {
    wheel: Wheel<usize>,
    list: SortedList,
    now: Instant,
    origin: Instant,
    tick: Duration,
    /// A timer's value is its place here.
    keys: Vec<tickwire::time::WheelKey>,
    /// After a removal, the wheel may ask to be looked at sooner than it needs.
    removed: bool,
}

impl Pair {
    fn take(&mut self, step: Step) {
        match step {
            Step::Insert(span) => self.insert(self.now + span.with_tick(self.tick)),
            Step::InsertLate(span) => self.insert(self.now - span.with_tick(self.tick)),
            Step::Remove(back) => {
                if let Some(value) = (0..self.keys.len()).rev().cycle().nth(back.into()) {
                    self.remove(value);
                }
            }
            Step::Crowd(count, span) => {
                let room = MOST_TIMERS.saturating_sub(self.keys.len());
                (0..room.min(count.into()))
                    .for_each(|_| self.insert(self.now + span.with_tick(self.tick)));
            }
            Step::Thin(stride) => {
                (0..self.keys.len())
                    .step_by(stride.max(1).into())
                    .for_each(|value| self.remove(value));
            }
            Step::Wait(span) => self.now += span.with_tick(self.tick),
            Step::WaitForFirst { almost } => {
                let due = self.list.next_due().unwrap_or(self.now);
                self.now = self.now.max(due - NANOSECOND * almost.into());
            }
            Step::Pop(most) => self.pop(most),
            Step::Drain => {
                assert_eq!(self.wheel.drain(), self.list.values(), "drained");
                self.list.entries.clear();
            }
        }
        assert_eq!(self.wheel.len(), self.list.entries.len(), "timers held");
        self.check_next_due();
    }

    fn insert(&mut self, deadline: Instant) {
        self.list.insert(deadline, self.keys.len());
        self.keys.push(self.wheel.insert(deadline, self.keys.len()));
    }

    fn remove(&mut self, value: usize) {
        let (key, expected) = (self.keys[value], self.list.remove(value));
        assert_eq!(self.wheel.get_mut(key).copied(), expected, "found by key");
        assert_eq!(self.wheel.remove(key), expected, "removed");
        self.removed |= expected.is_some();
    }

    fn pop(&mut self, most: u8) {
        for _ in 0..most {
            let expected = self.list.pop_due(self.now);
            assert_eq!(self.wheel.pop_due(self.now), expected, "popped at {:?}", self.now);
            if expected.is_none() {
                let next = self.wheel.next_due();
                return assert!(next.is_none_or(|next| next > self.now), "its caller would spin");
            }
        }
    }

    fn check_next_due(&self) {
        let (asked, due) = (self.wheel.next_due(), self.list.next_due());
        let exact = !self.removed && due.is_none_or(|due| due > self.now.max(self.origin));
        if exact || self.wheel.is_empty() {
            assert_eq!(asked, due, "the next due time");
        } else if let Some(due) = due {
            let in_time = asked.is_some_and(|asked| asked <= due.max(self.now));
            assert!(in_time, "its caller would sleep until {asked:?}, past {due:?}");
        }
    }
}
