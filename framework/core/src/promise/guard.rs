//! A promise that is cancelled when dropped, as futures usually are.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};

use super::Promise;
use crate::{Result, platform};

/// The future of [`Promise::cancel_on_drop`].
#[must_use = "the operation is cancelled when this is dropped"]
pub struct CancelOnDrop<T: Send + 'static>(Promise<T>);

impl<T: Send + 'static> Promise<T> {
    /// A future of the result that [cancels](Self::cancel) the operation if it is dropped first, as
    /// by a `select!` or a timeout.
    pub fn cancel_on_drop(self) -> CancelOnDrop<T> {
        CancelOnDrop(self)
    }
}

impl<T: Send + 'static> Future for CancelOnDrop<T> {
    type Output = Result<T>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<T>> {
        Pin::new(&mut self.0).poll(context)
    }
}

impl<T: Send + 'static> Drop for CancelOnDrop<T> {
    fn drop(&mut self) {
        if !platform::is_killed() {
            self.0.cancel();
        }
    }
}

impl<T: Send + 'static> fmt::Debug for CancelOnDrop<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("CancelOnDrop").field(&self.0).finish()
    }
}
