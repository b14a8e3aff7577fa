//! A blocking call made of a non-blocking one.

use std::io;
use std::time::Duration;

use crate::platform::{self, Direction, Source, Wait};
use crate::time::Instant;
use crate::{Error, ErrorKind, Result, inbox};

/// Repeats `attempt` for as long as it would block, and waits for `socket` in between.
pub(super) fn persist<T>(
    socket: &dyn Source,
    direction: Direction,
    timeout: Option<Duration>,
    wait: Wait,
    mut attempt: impl FnMut() -> io::Result<T>,
) -> io::Result<T> {
    inbox::check_may_block("a call on a blocking socket")?;
    let deadline = timeout.and_then(|timeout| (Instant::now() + timeout).reachable());
    loop {
        // Read first, so that a thread that was held up still finds what had arrived in time.
        let expired = deadline.is_some_and(|deadline| Instant::now() >= deadline);
        match attempt() {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            outcome => return outcome,
        }
        if expired || platform::is_killed() {
            let timeout = timeout.unwrap_or_default();
            let message = format!("timed out after {timeout:?} waiting for {}", wait.what);
            return Err(Error::new(ErrorKind::TimedOut, message).into());
        }
        socket.wait(direction, deadline, wait)?;
    }
}

pub(super) fn check_timeout(timeout: Option<Duration>) -> Result<Option<Duration>> {
    if timeout == Some(Duration::ZERO) {
        let message = "a socket's timeout cannot be zero; `None` waits for ever";
        return Err(Error::new(ErrorKind::InvalidInput, message));
    }
    Ok(timeout)
}
