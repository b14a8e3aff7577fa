//! A stream's own way through a graceful shutdown.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use super::pipe::{Pipe, Waiter};
use crate::platform;
use crate::sync::atomic::Ordering;

/// While this lives, a graceful shutdown does not fail its [`Stream`](super::Stream)'s reads.
///
/// As a future it finishes when that shutdown begins, or the connection ends, and stays finished.
/// Its owner should then see the current requests out, and drop the stream.
#[must_use = "the grace ends when this is dropped"]
pub struct Grace {
    pipe: Arc<Pipe>,
    /// A copy of the pipe's waiter, since this is polled beside every read.
    registered: Option<Waker>,
}

impl Grace {
    pub(super) fn new(pipe: Arc<Pipe>) -> Self {
        let is_first = pipe.state.lock().grace.replace(Waiter::default()).is_none();
        assert!(is_first, "a stream has one Grace at a time");
        Self { pipe, registered: None }
    }
}

impl Future for Grace {
    type Output = ();

    #[inline]
    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<()> {
        if !self.registered.as_ref().is_some_and(|waker| waker.will_wake(context.waker())) {
            self.pipe.state.lock().grace.get_or_insert_default().set(context);
            self.registered = Some(context.waker().clone());
        }
        if self.pipe.ending.load(Ordering::Acquire) { Poll::Ready(()) } else { Poll::Pending }
    }
}

impl Drop for Grace {
    fn drop(&mut self) {
        if platform::is_killed() {
            return;
        }
        let mut state = self.pipe.state.lock();
        let _waiter = state.grace.take();
        let reader = if state.shutting_down { state.reader.take() } else { Waiter::default() };
        drop(state);
        reader.wake();
    }
}

impl fmt::Debug for Grace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Grace").finish_non_exhaustive()
    }
}
