//! Containing a panic in users' code.

use std::any::Any;
use std::panic::{self, AssertUnwindSafe};

use crate::{Error, ErrorKind, Result, platform};

type Payload = Box<dyn Any + Send>;

/// Runs `body`, and catches its panic. The unwind that ends a killed host passes through.
#[inline(always)]
pub(crate) fn catch<T>(body: impl FnOnce() -> T) -> Result<T, Payload> {
    panic::catch_unwind(AssertUnwindSafe(body)).map_err(unless_killed)
}

/// Runs `body`, and makes its panic an error that names `culprit`.
#[inline(always)]
pub(crate) fn contain<T>(culprit: &str, body: impl FnOnce() -> Result<T>) -> Result<T> {
    catch(body).unwrap_or_else(|payload| Err(describe(culprit, payload)))
}

/// As [`contain`], and logs the panic.
#[inline(always)]
pub(crate) fn logged<T>(culprit: &str, body: impl FnOnce() -> T) -> Result<T> {
    catch(body).map_err(|payload| log(describe(culprit, payload)))
}

#[cold]
fn unless_killed(payload: Payload) -> Payload {
    if platform::is_killed() {
        panic::resume_unwind(payload);
    }
    payload
}

#[cold]
fn describe(culprit: &str, payload: Payload) -> Error {
    let text = payload.downcast_ref::<String>().map(String::as_str);
    let text = text.or_else(|| payload.downcast_ref().copied()).unwrap_or("no message");
    Error::new(ErrorKind::Panicked, format!("{culprit} panicked: {text}"))
}

#[cold]
fn log(error: Error) -> Error {
    tracing::error!("{error}");
    error
}
