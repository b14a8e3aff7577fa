//! Ending a stream on which nothing moves. Traffic only clears a count, and reads no clock.

use std::time::Duration;

use crate::{Context, Error, ErrorKind, Handler, Promise, Result};

const CHECKS_PER_TIMEOUT: u32 = 10;

#[derive(Default)]
pub(super) struct Silence {
    timeout: Duration,
    /// The checks since a byte last moved.
    checks: u32,
    timer: Option<Promise<()>>,
}

impl Silence {
    /// Starts afresh, and has `check` called at intervals.
    pub(super) fn watch<H: Handler>(
        &mut self,
        ctx: &mut Context<H>,
        timeout: Duration,
        check: fn(&mut H, &mut Context<H>) -> Result<()>,
    ) {
        let interval = (timeout / CHECKS_PER_TIMEOUT).max(Duration::from_millis(1));
        let timer = ctx.schedule_with_fixed_delay(interval, interval, check);
        self.timer.replace(timer).inspect(|earlier| _ = earlier.cancel());
        (self.timeout, self.checks) = (timeout, 0);
    }

    #[inline]
    pub(super) fn interrupt(&mut self) {
        self.checks = 0;
    }

    pub(super) fn check(&mut self) -> Result<()> {
        self.checks += 1;
        // The first may have come right after a byte.
        if self.checks <= CHECKS_PER_TIMEOUT {
            return Ok(());
        }
        let message = format!("no byte has moved for {:?} (silence_timeout)", self.timeout);
        Err(Error::new(ErrorKind::TimedOut, message))
    }
}
