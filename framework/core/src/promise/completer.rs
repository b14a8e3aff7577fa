//! The side of a promise that sets its result.

use std::fmt;
use std::sync::Arc;

use super::Promise;
use super::cancel::{Hook, Source, Withdrawal};
use super::cell::Cell;
use crate::{Error, ErrorKind, Result};

/// Sets the result of a [`Promise`], from any thread. If it is dropped first, the promise fails
/// with [`ErrorKind::Abandoned`], or [`ErrorKind::Shutdown`] once its loop has gone.
///
/// ```
/// let group = tickwire::EventLoopGroup::new(1)?;
/// let (completer, promise) = group.next().promise();
/// tickwire::thread::spawn(move || completer.succeed("done"));
/// assert_eq!(promise.wait()?, "done");
/// # Ok::<(), tickwire::Error>(())
/// ```
#[must_use = "the promise fails when its completer is dropped"]
pub struct Completer<T: Send + 'static>(Option<Arc<Cell<T>>>);

impl<T: Send + 'static> Completer<T> {
    /// A completer of no promise, for a result that nobody watches.
    pub(crate) const NONE: Self = Self(None);

    pub(super) fn new(cell: Arc<Cell<T>>) -> Self {
        Self(Some(cell))
    }

    /// Moves it out, leaving [`NONE`](Self::NONE).
    pub(crate) fn take(&mut self) -> Self {
        Self(self.0.take())
    }

    #[inline]
    pub(crate) fn is_watched(&self) -> bool {
        self.0.is_some()
    }

    /// Sets the result. False, and the result is dropped, if the promise was cancelled first.
    #[inline]
    pub fn complete(mut self, result: Result<T>) -> bool {
        self.0.take().is_some_and(|cell| cell.complete(result))
    }

    /// Completes with a value.
    #[inline]
    pub fn succeed(self, value: T) -> bool {
        self.complete(Ok(value))
    }

    /// Completes with an error.
    pub fn fail(self, error: Error) -> bool {
        self.complete(Err(error))
    }

    /// Marks the point after which the operation cannot be withdrawn. False if it has been.
    pub fn commit(&self) -> bool {
        self.0.as_ref().is_none_or(|cell| cell.commit())
    }

    /// Whether the promise has been cancelled.
    pub fn is_cancelled(&self) -> bool {
        self.0.as_ref().is_some_and(|cell| cell.status().is_some())
    }

    /// Joins `waiters`. Cancelled ones are dropped when the list is full, so it grows only with the live.
    pub fn wait_among(self, waiters: &mut Vec<Self>) {
        if waiters.len() == waiters.capacity() {
            waiters.retain(|waiter| !waiter.is_cancelled());
            // Or a list that is nearly full of live waiters would be searched at every call.
            waiters.reserve(waiters.len());
        }
        waiters.push(self);
    }

    /// Has a successful [`Promise::cancel`] call `hook`, on the cancelling thread; or calls it now,
    /// if that has happened. It replaces any earlier hook.
    pub fn on_cancel(&self, hook: impl FnOnce() + Send + 'static) {
        self.set_hook(Hook::Call(Box::new(hook)));
    }

    /// False, and the hook is never called, if the promise has been cancelled already.
    pub(crate) fn withdraw_with(&self, withdrawal: Withdrawal) -> bool {
        self.0.as_ref().is_none_or(|cell| cell.set_hook(Hook::Withdraw(withdrawal)).is_ok())
    }

    /// Passes a cancellation on to `source`, which decides.
    pub(crate) fn depend_on<S: Send + 'static>(&self, source: &Promise<S>) {
        let source: Arc<dyn Source> = source.cell.clone();
        self.set_hook(Hook::Upstream(Arc::downgrade(&source)));
    }

    fn set_hook(&self, hook: Hook) {
        if let Some(cell) = &self.0
            && let Err(Some(hook)) = cell.set_hook(hook)
        {
            hook.call(&cell.home);
        }
    }

    #[cold]
    fn abandon(cell: &Arc<Cell<T>>) {
        if cell.status().is_none() {
            let message = "the operation was dropped before it finished";
            cell.complete(Err(match cell.home.is_closed() {
                true => cell.home.gone(),
                false => Error::new(ErrorKind::Abandoned, message),
            }));
        }
    }
}

impl<T: Send + 'static> Drop for Completer<T> {
    #[inline]
    fn drop(&mut self) {
        if let Some(cell) = &self.0 {
            Self::abandon(cell);
        }
    }
}

impl<T: Send + 'static> fmt::Debug for Completer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Completer").finish_non_exhaustive()
    }
}
