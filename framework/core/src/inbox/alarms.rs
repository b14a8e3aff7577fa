//! An event loop's wheel. Any thread adds and removes timers under its lock, so a cancellation has
//! its answer at once, and a timer needs no state of its own to share.

use std::task::Waker;

use smallbox::SmallBox;
use smallbox::space::S2;

use super::Inbox;
use crate::sync::atomic::AtomicU64;
use crate::sync::{Mutex, MutexGuard};
use crate::time::{Instant, Wheel, WheelKey};
use crate::{Error, ErrorKind, Result};

/// What happens when a timer is due. A closure of up to two words is stored in line.
pub(crate) struct Alarm(SmallBox<dyn FnMut() + Send, S2>);

pub(super) struct Alarms {
    /// None once the loop has gone.
    wheel: Mutex<Option<Wheel<Alarm>>>,
    /// The wheel's `next_due`, so that a turn with no timer due takes no lock.
    next_due: AtomicU64,
    /// No alarm that is due after this has rung.
    rung_until: AtomicU64,
    max_timers: usize,
}

impl Alarm {
    #[inline]
    pub(crate) fn once(task: impl FnOnce() + Send + 'static) -> Self {
        let mut task = Some(task);
        Self::of(move || task.take().map_or((), |task| task()))
    }

    /// As [`once`](Self::once), with no room spent on remembering that it has run.
    #[inline]
    pub(crate) fn of(task: impl FnMut() + Send + 'static) -> Self {
        Self(smallbox::smallbox!(task))
    }

    pub(crate) fn waking(waker: Waker) -> Self {
        Self::of(move || waker.wake_by_ref())
    }

    #[inline]
    pub(crate) fn ring(mut self) {
        (self.0)();
    }
}

impl Alarms {
    pub(super) fn new(max_timers: usize) -> Self {
        let wheel = Mutex::new(Some(Wheel::of_milliseconds()));
        Self {
            wheel,
            next_due: AtomicU64::new(u64::MAX),
            rung_until: AtomicU64::new(0),
            max_timers,
        }
    }
}

/// Whether a timer counts against the limit. The framework has only a few for each channel or future.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Owner {
    User,
    Framework,
}

impl Inbox {
    /// Adds the alarm that `make` builds for its key. `make` runs under the lock, so the alarm
    /// cannot ring before it is complete; it is handed back unused with a refusal.
    #[inline]
    pub(crate) fn add_alarm<F: FnOnce(WheelKey) -> Alarm>(
        &self,
        deadline: Instant,
        owner: Owner,
        make: F,
    ) -> Result<WheelKey, (Error, F)> {
        let mut guard = self.alarms.wheel.lock();
        let Some(wheel) = guard.as_mut() else { return Err((self.gone(), make)) };
        if owner == Owner::User && wheel.len() >= self.alarms.max_timers {
            return Err((self.too_many_timers(), make));
        }
        let key = wheel.insert(deadline, make(wheel.next_key(deadline)));
        if deadline < self.next_alarm() && self.publish(guard) {
            self.wake_from_afar();
        }
        Ok(key)
    }

    pub(crate) fn remove_alarm(&self, key: WheelKey) -> Option<Alarm> {
        let mut guard = self.alarms.wheel.lock();
        let alarm = guard.as_mut()?.remove(key);
        self.publish(guard);
        alarm
    }

    pub(crate) fn alarms(&self) -> usize {
        self.alarms.wheel.lock().as_ref().map_or(0, Wheel::len)
    }

    pub(crate) fn has_alarm(&self, key: WheelKey) -> bool {
        self.alarms.wheel.lock().as_mut().is_some_and(|wheel| wheel.get_mut(key).is_some())
    }

    #[inline]
    pub(crate) fn pop_alarm(&self, now: Instant) -> Option<Alarm> {
        let mut guard = self.alarms.wheel.lock();
        let alarm = guard.as_mut()?.pop_due(now);
        self.alarms.rung_until.poke(now.as_nanos());
        self.publish(guard);
        alarm
    }

    /// No alarm is due before this.
    #[inline]
    pub(crate) fn next_alarm(&self) -> Instant {
        Instant::from_nanos(self.alarms.next_due.peek())
    }

    /// Whether the alarm at `key` is sure to ring yet, unless it is removed. It reads no clock.
    #[inline]
    pub(crate) fn has_yet_to_ring(&self, key: WheelKey) -> bool {
        self.alarms.rung_until.peek() < key.deadline.as_nanos()
    }

    /// Takes every alarm, and refuses further ones.
    pub(crate) fn close_alarms(&self) -> Vec<Alarm> {
        let wheel = self.alarms.wheel.lock().take();
        self.alarms.rung_until.poke(u64::MAX);
        wheel.map_or_else(Vec::new, |mut wheel| wheel.drain())
    }

    /// Says whether the next alarm is now earlier than it was.
    #[inline]
    fn publish(&self, wheel: MutexGuard<'_, Option<Wheel<Alarm>>>) -> bool {
        let (before, next) = (self.next_alarm(), wheel.as_ref().and_then(Wheel::next_due));
        let next = next.unwrap_or(Instant::NEVER);
        if next != before {
            self.alarms.next_due.poke(next.as_nanos());
        }
        next < before
    }

    #[cold]
    fn too_many_timers(&self) -> Error {
        let (name, limit) = (&self.name, self.alarms.max_timers);
        let message = format!("event loop {name} has {limit} timers already (max_timers)");
        Error::new(ErrorKind::Overloaded, message)
    }
}
