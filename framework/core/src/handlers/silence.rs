//! Noticing that nothing has happened for a period.
//!
//! Traffic only stamps the channel's [`Activity`](crate::Activity). A timer looks at that once a
//! period, so no message has to move a timer.

use std::time::Duration;

use crate::time::Instant;
use crate::{Context, Error, ErrorKind, Handler, Result};

/// A timer that rings this late was held up, and so was whatever the peer sent meanwhile.
const HELD_UP: Duration = Duration::from_millis(10);

/// Rings after each period with no activity.
#[derive(Clone, Copy, Debug)]
pub(super) struct Silence {
    pub(super) period: Duration,
    pub(super) due: Instant,
    last_activity: Instant,
    /// How often it has rung since then.
    pub(super) rings: u64,
}

impl Silence {
    pub(super) fn new(period: Duration) -> Self {
        Self { period, due: Instant::NEVER, last_activity: Instant::ORIGIN, rings: 0 }
    }

    /// Counts from now. It fails, naming `setting`, if the period is zero.
    pub(super) fn start(&mut self, setting: &str) -> Result<()> {
        if self.period.is_zero() {
            return Err(Error::new(ErrorKind::InvalidInput, format!("{setting} cannot be zero")));
        }
        self.last_activity = Instant::now();
        self.due = self.last_activity + self.period;
        Ok(())
    }

    /// How long the loop has been held up past the end of the period, if it has.
    pub(super) fn delay(&self) -> Option<Duration> {
        held_up_past(self.due)
    }

    /// Whether a period has ended. Periods that were missed altogether are not made up.
    pub(super) fn has_rung(&mut self, last_activity: Instant) -> bool {
        if last_activity > self.last_activity {
            (self.last_activity, self.rings) = (last_activity, 0);
            self.due = self.due.max(last_activity + self.period);
        }
        let now = Instant::now();
        if now < self.due {
            return false;
        }
        let next = self.due + self.period;
        self.due = if next > now { next } else { now + self.period };
        self.rings += 1;
        true
    }
}

/// Calls `look` at `due`. If the loop was held up past that, the socket gets a turn first, so that
/// our own stall is not blamed on the peer.
pub(super) fn look_at<H: Handler>(
    ctx: &mut Context<H>,
    due: Instant,
    look: fn(&mut H, &mut Context<H>) -> Result<()>,
) {
    ctx.schedule_timeout(due - Instant::now(), move |handler, ctx| {
        if held_up_past(due).is_none() {
            return look(handler, ctx);
        }
        ctx.schedule_timeout(Duration::from_millis(1), look);
        Ok(())
    });
}

fn held_up_past(due: Instant) -> Option<Duration> {
    Some(due.elapsed()).filter(|delay| *delay >= HELD_UP)
}
