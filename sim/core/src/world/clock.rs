//! Each host's own clocks.

use super::choices::{Choices, Class};
use super::{NEVER, SECOND, Time, World};

const DAY: Time = 86_400 * SECOND;
const YEAR: Time = 365 * DAY;
const MILLION: u128 = 1_000_000;

/// A time of day from 2020 to 2040, in whole seconds.
pub(super) fn draw_epoch(choices: &mut Choices) -> Time {
    50 * YEAR + 12 * DAY + choices.up_to(Class::Setup, 20 * YEAR / SECOND) * SECOND
}

/// A monotonic clock that read `reading` at the world's time `since`, and a wall clock tied to it.
pub(super) struct Clock {
    since: Time,
    reading: Time,
    /// How much faster than the world's it runs, in parts per million.
    drift: i32,
    /// The wall clock less the monotonic one.
    wall_offset: i128,
}

impl Clock {
    /// The clock of a host that has been up for between a second and ten years.
    pub(super) fn draw(choices: &mut Choices, epoch: Time) -> Self {
        let reading = choices.magnitude(Class::Setup, 1, 10 * YEAR / SECOND) * SECOND;
        Self { since: 0, reading, drift: 0, wall_offset: i128::from(epoch) - i128::from(reading) }
    }

    #[inline]
    pub(super) fn read(&self, now: Time) -> Time {
        let passed = now - self.since;
        self.reading.saturating_add(if self.drift == 0 { passed } else { self.drifted(passed) })
    }

    #[cold]
    fn drifted(&self, passed: Time) -> Time {
        (u128::from(passed) * self.rate() / MILLION).try_into().unwrap_or(NEVER)
    }

    /// The world's first time at which this clock reads at least `reading`.
    #[inline]
    pub(super) fn when(&self, reading: Time) -> Time {
        if reading == NEVER {
            return NEVER;
        }
        let mut ahead = reading.saturating_sub(self.reading);
        if self.drift != 0 {
            ahead = (u128::from(ahead) * MILLION).div_ceil(self.rate()).try_into().unwrap_or(NEVER);
        }
        self.since.saturating_add(ahead)
    }

    /// The time of day, since 1970.
    pub(super) fn wall(&self, now: Time) -> Time {
        (i128::from(self.read(now)) + self.wall_offset).clamp(0, NEVER.into()) as Time
    }

    pub(super) fn step(&mut self, nanos: i64) {
        self.wall_offset += i128::from(nanos);
    }

    pub(super) fn set_drift(&mut self, now: Time, drift: i32) {
        (self.reading, self.since, self.drift) = (self.read(now), now, drift);
    }

    /// Starts the monotonic clock afresh. The wall clock has a battery.
    pub(super) fn reboot(&mut self, now: Time) {
        self.wall_offset += i128::from(self.read(now)) - i128::from(SECOND);
        (self.reading, self.since) = (SECOND, now);
    }

    fn rate(&self) -> u128 {
        MILLION.saturating_add_signed(self.drift.into())
    }
}

impl World {
    /// The monotonic clock of the running thread's host.
    #[inline]
    pub(super) fn local_now(&self) -> Time {
        self.hosts[self.scheduler.running_host].clock.read(self.now)
    }

    /// Its wall clock, since 1970.
    pub(super) fn local_wall(&self) -> Time {
        self.hosts[self.scheduler.running_host].clock.wall(self.now)
    }

    /// The world's time at which the running thread's host reads `reading`.
    #[inline]
    pub(super) fn when_local(&self, reading: Time) -> Time {
        self.hosts[self.scheduler.running_host].clock.when(reading)
    }
}
