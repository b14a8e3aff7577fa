//! Containing a panic in users' code.

use std::any::Any;
use std::panic::{self, AssertUnwindSafe};

use crate::platform;

/// Runs `body`, and catches its panic. The unwind that ends a killed host passes through.
#[inline(always)]
pub(crate) fn catch<T>(body: impl FnOnce() -> T) -> Result<T, Box<dyn Any + Send>> {
    panic::catch_unwind(AssertUnwindSafe(body)).map_err(unless_killed)
}

#[cold]
fn unless_killed(payload: Box<dyn Any + Send>) -> Box<dyn Any + Send> {
    if platform::is_killed() {
        panic::resume_unwind(payload);
    }
    payload
}
