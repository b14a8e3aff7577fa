//! A point in monotonic time.

use std::fmt;
use std::ops::{Add, AddAssign, Sub, SubAssign};
use std::time::Duration;

use crate::platform;

/// A reading of the platform's monotonic clock, in place of `std::time::Instant`.
///
/// Its arithmetic saturates, so any delay can be added at any uptime. Readings from different
/// simulated hosts cannot be compared.
///
/// ```
/// # use std::time::Duration;
/// # use tickwire::time::Instant;
/// assert_eq!(Instant::now() + Duration::MAX, Instant::NEVER);
/// ```
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Instant(u64);

impl Instant {
    /// Where the clock started.
    pub const ORIGIN: Self = Self(0);

    /// The end of the clock's range, 584 years from its origin. No deadline there is reached.
    pub const NEVER: Self = Self(u64::MAX);

    /// The current time.
    #[inline]
    pub fn now() -> Self {
        platform::current().clock.now()
    }

    /// The instant `nanos` nanoseconds after the origin.
    #[inline]
    pub const fn from_nanos(nanos: u64) -> Self {
        Self(nanos)
    }

    /// The nanoseconds since the origin.
    #[inline]
    pub const fn as_nanos(self) -> u64 {
        self.0
    }

    /// The time that has passed since this instant.
    #[inline]
    pub fn elapsed(self) -> Duration {
        Self::now() - self
    }

    /// The time from `earlier` to this instant, or zero if it is not earlier.
    #[inline]
    pub fn duration_since(self, earlier: Self) -> Duration {
        Duration::from_nanos(self.0.saturating_sub(earlier.0))
    }

    /// This instant as the deadline of a wait, which has none if it is never reached.
    #[inline]
    pub(crate) fn reachable(self) -> Option<Self> {
        (self != Self::NEVER).then_some(self)
    }
}

#[inline]
pub(crate) fn saturating_nanos(duration: Duration) -> u64 {
    duration.as_nanos().try_into().unwrap_or(u64::MAX)
}

impl Add<Duration> for Instant {
    type Output = Self;

    #[inline]
    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(saturating_nanos(duration)))
    }
}

impl Sub<Duration> for Instant {
    type Output = Self;

    #[inline]
    fn sub(self, duration: Duration) -> Self {
        Self(self.0.saturating_sub(saturating_nanos(duration)))
    }
}

impl Sub for Instant {
    type Output = Duration;

    #[inline]
    fn sub(self, earlier: Self) -> Duration {
        self.duration_since(earlier)
    }
}

impl AddAssign<Duration> for Instant {
    fn add_assign(&mut self, duration: Duration) {
        *self = *self + duration;
    }
}

impl SubAssign<Duration> for Instant {
    fn sub_assign(&mut self, duration: Duration) {
        *self = *self - duration;
    }
}

impl fmt::Debug for Instant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Instant").field(&(*self - Self::ORIGIN)).finish()
    }
}
