//! A task on its way into a queue, and its due time.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use tickwire::Result;
use tickwire::bytes::Bytes;

use crate::limits::{self, invalid};

/// The last millisecond of the year 9999, which is as far as RFC 3339 goes.
pub(crate) const LAST_MILLIS: u64 = 253_402_300_799_999;

/// A task to put: a body, a due time and an id.
///
/// ```
/// # use std::time::Duration;
/// # use tickwire_delay::Task;
/// let reminder = Task::new("your table is ready").id("booking-17").due(Duration::from_secs(60));
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Task {
    /// Empty until the caller or the queue gives it one.
    pub(crate) id: String,
    pub(crate) is_named: bool,
    pub(crate) body: Bytes,
    pub(crate) due: Due,
}

/// When a task is due. Stores keep it as a time of day, rounded up to a millisecond.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Due {
    /// This long after the store accepts it, by the store's clock.
    After(Duration),
    /// At this time, which may have passed.
    At(SystemTime),
}

/// What became of a put.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Put {
    /// The task's id.
    pub id: String,
    /// Whether a task with this id was pending already, so that nothing changed. It is always false
    /// on a store that does not [de-duplicate](crate::Abilities::deduplicate).
    pub is_duplicate: bool,
}

impl Task {
    /// A task that is due at once, and gets a unique id when it is put.
    pub fn new(body: impl Into<Bytes>) -> Self {
        Self { id: String::new(), is_named: false, body: body.into(), due: Due::NOW }
    }

    /// Names it, so that it can be cancelled, rescheduled, and put again without harm.
    pub fn id(self, id: impl Into<String>) -> Self {
        Self { id: id.into(), is_named: true, ..self }
    }

    /// Sets when it is due: after a `Duration`, or at a `SystemTime`.
    pub fn due(self, due: impl Into<Due>) -> Self {
        Self { due: due.into(), ..self }
    }

    /// Checks it against the limits, as a put does.
    pub fn check(&self) -> Result<()> {
        if self.is_named {
            limits::check_name("id", &self.id)?;
        }
        limits::check_body(&self.body)?;
        self.due.check()
    }
}

impl Due {
    /// At once.
    pub const NOW: Self = Self::After(Duration::ZERO);

    /// Milliseconds since 1970 when the clock reads `now`, rounded up so as never to be early.
    pub(crate) fn millis(self, now: SystemTime) -> u64 {
        let time = match self {
            // No later clock reading is before it, so it need not wait for the next millisecond.
            Self::After(Duration::ZERO) => return whole_millis(now),
            Self::After(delay) => since_epoch(now).saturating_add(delay),
            Self::At(time) => since_epoch(time),
        };
        let part = u64::from(time.subsec_nanos().div_ceil(1_000_000));
        time.as_secs().saturating_mul(1000).saturating_add(part).min(LAST_MILLIS)
    }

    pub(crate) fn check(self) -> Result<()> {
        const MAX_DELAY: Duration = Duration::from_secs(1000 * 365 * 86_400);
        match self {
            Self::After(delay) if delay > MAX_DELAY => {
                Err(invalid("the delay is more than 1,000 years"))
            }
            Self::At(time) if since_epoch(time) > Duration::from_millis(LAST_MILLIS) => {
                Err(invalid("the due time is after the year 9999"))
            }
            _ => Ok(()),
        }
    }
}

impl From<Duration> for Due {
    fn from(delay: Duration) -> Self {
        Self::After(delay)
    }
}

impl From<SystemTime> for Due {
    fn from(time: SystemTime) -> Self {
        Self::At(time)
    }
}

fn since_epoch(time: SystemTime) -> Duration {
    time.duration_since(UNIX_EPOCH).unwrap_or_default()
}

/// The milliseconds since 1970 that have passed in full.
pub(crate) fn whole_millis(time: SystemTime) -> u64 {
    since_epoch(time).as_millis().min(LAST_MILLIS.into()) as u64
}

pub(crate) fn from_millis(millis: u64) -> SystemTime {
    UNIX_EPOCH + Duration::from_millis(millis.min(LAST_MILLIS))
}
