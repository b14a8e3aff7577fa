//! The limits that hold on every store.

use std::time::Duration;

use tickwire::{Error, ErrorKind, Result};

/// The most bytes in a task's body: 1 MiB.
pub const MAX_BODY: usize = 1 << 20;

/// The most bytes in a queue's name or a task's id.
pub const MAX_NAME: usize = 255;

/// The most tasks in one put, claim or page.
pub const MAX_BATCH: usize = 10_000;

/// The most bytes kept of the reason why a task is dead.
pub(crate) const MAX_REASON: usize = 1024;

const LEASES: std::ops::RangeInclusive<Duration> =
    Duration::from_millis(1)..=Duration::from_secs(24 * 3600);

pub(crate) fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidInput, message)
}

pub(crate) fn check_name(what: &str, name: &str) -> Result<()> {
    match name.len() {
        0 => Err(invalid(format!("the {what} is empty"))),
        1..=MAX_NAME => Ok(()),
        len => Err(invalid(format!("the {what} has {len} bytes, and the limit is {MAX_NAME}"))),
    }
}

pub(crate) fn check_body(body: &[u8]) -> Result<()> {
    match body.len() {
        0..=MAX_BODY => Ok(()),
        len => Err(invalid(format!("the body has {len} bytes, and the limit is {MAX_BODY}"))),
    }
}

pub(crate) fn check_batch(count: usize) -> Result<()> {
    match count {
        1..=MAX_BATCH => Ok(()),
        _ => Err(invalid(format!("a batch has from 1 to {MAX_BATCH} tasks, not {count}"))),
    }
}

pub(crate) fn check_lease(lease: Duration) -> Result<()> {
    match LEASES.contains(&lease) {
        true => Ok(()),
        false => Err(invalid(format!("a lease lasts from 1 ms to 24 hours, not {lease:?}"))),
    }
}
