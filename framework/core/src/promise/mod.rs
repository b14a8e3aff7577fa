//! The result of an operation that finishes later.

mod cancel;
mod cell;
mod combinators;
mod completer;
mod guard;
mod notify;

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

pub(crate) use cancel::Withdrawal;
use cell::Cell;
pub use completer::Completer;
pub use guard::CancelOnDrop;

use crate::inbox::{self, Duty, Inbox, Serving};
use crate::platform::{self, Wait};
use crate::thread::block_until;
use crate::time::Instant;
use crate::{Error, ErrorKind, Result};

/// The result of an operation that finishes later: a value, or an error.
///
/// There are three ways to get it: [`listen`](Self::listen), [`wait`](Self::wait) on a plain
/// thread, or `.await`. A promise leaves pending once, and keeps its first result. If its
/// [`Completer`] is dropped, it fails, so nobody waits for ever. Dropping a promise does not cancel
/// its operation.
///
/// A promise of a value that is `Clone` can itself be cloned, and each reader gets a copy. Any
/// other has one reader, which gets the value itself.
///
/// ```
/// let group = tickwire::EventLoopGroup::new(1)?;
/// let answer = group.next().submit(|| 6).map(|n| n * 7);
/// answer.listen(|result| println!("{result:?}"));
/// assert_eq!(answer.wait()?, 42);
/// # Ok::<(), tickwire::Error>(())
/// ```
pub struct Promise<T> {
    cell: Arc<Cell<T>>,
    /// Where this handle's waker is filed, once it has been polled.
    ticket: Option<cell::Ticket>,
}

/// Names a listener, for [`Promise::remove_listener`] on the same promise.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ListenerId(cell::Ticket);

impl<T: Send + 'static> Promise<T> {
    #[inline]
    pub(crate) fn pending(home: &Arc<Inbox>) -> (Completer<T>, Self) {
        let cell = Arc::new(Cell::new(home.clone()));
        (Completer::new(cell.clone()), Self { cell, ticket: None })
    }

    /// As [`pending`](Self::pending), for an operation that can never be withdrawn.
    pub(crate) fn committed(home: &Arc<Inbox>) -> (Completer<T>, Self) {
        let (completer, promise) = Self::pending(home);
        completer.commit();
        (completer, promise)
    }

    pub(crate) fn ready(home: &Arc<Inbox>, result: Result<T>) -> Self {
        let (completer, promise) = Self::pending(home);
        completer.complete(result);
        promise
    }

    /// Fails the promise of a task that was not accepted, with a better reason than its dropped
    /// completer would give.
    pub(crate) fn unless_refused<F>(self, submission: Result<(), (Error, F)>) -> Self {
        if let Err((error, _task)) = submission {
            if error.kind() == ErrorKind::Overloaded {
                tracing::warn!("a task was refused: {error}");
            }
            self.cell.complete(Err(error));
        }
        self
    }

    pub(crate) fn home(&self) -> &Arc<Inbox> {
        &self.cell.home
    }

    /// Calls `listener` with a copy of the result.
    ///
    /// Listeners run once each, in the order added, from the queue of the promise's event loop:
    /// never inside this call or the completing one. A panic is logged and harms no other. Once the
    /// loop has gone, the thread that completes or adds runs them, still in order.
    #[inline]
    pub fn listen(&self, listener: impl FnOnce(Result<T>) + Send + 'static) -> ListenerId
    where
        T: Clone,
    {
        ListenerId(self.cell.add_listener(Box::new(listener), Some(T::clone)))
    }

    /// As [`listen`](Self::listen), giving up the promise, so that the value need not be `Clone`.
    #[inline]
    pub fn finally(self, listener: impl FnOnce(Result<T>) + Send + 'static) {
        self.cell.add_listener(Box::new(listener), None);
    }

    /// Removes a listener. True if it has not started, and so never will.
    pub fn remove_listener(&self, listener: ListenerId) -> bool {
        self.cell.remove_listener(listener.0)
    }

    /// Blocks until there is a result.
    ///
    /// On a loop that serves sockets, and on the promise's own loop, this always fails with
    /// [`ErrorKind::WouldBlockLoop`], finished or not, so that it cannot work by luck.
    #[track_caller]
    pub fn wait(self) -> Result<T> {
        self.wait_until(Instant::NEVER)?.ok_or_else(|| self.cell.home.gone())
    }

    /// As [`wait`](Self::wait), for at most `timeout`. After [`ErrorKind::TimedOut`] the operation
    /// goes on; [`timeout`](Self::timeout) cancels it.
    #[track_caller]
    pub fn wait_timeout(&self, timeout: Duration) -> Result<T>
    where
        T: Clone,
    {
        self.clone().wait_until(Instant::now() + timeout)?.ok_or_else(|| timed_out(timeout))
    }

    #[track_caller]
    fn wait_until(&self, deadline: Instant) -> Result<Option<T>> {
        if let Some(served) = Serving::current().inbox.borrow().as_ref()
            && (served.duty == Duty::Sockets || Arc::ptr_eq(served, self.home()))
        {
            return Err(inbox::would_block("waiting for a promise", served));
        }
        let waker = platform::current().spawner.unparker();
        let (mut ticket, mut result) = (None, None);
        block_until(deadline, Wait::new("a promise"), || {
            result = self.cell.poll(&mut ticket, &waker);
            result.is_some()
        });
        self.cell.remove_waker(ticket);
        result.transpose()
    }

    /// The result, if there is one yet.
    pub fn result(&self) -> Option<Result<T>>
    where
        T: Clone,
    {
        self.cell.peek()
    }

    /// Whether it has succeeded, failed or been cancelled.
    pub fn is_done(&self) -> bool {
        self.cell.status().is_some()
    }

    /// Whether it has a value.
    pub fn is_success(&self) -> bool {
        self.cell.status() == Some(Ok(()))
    }

    /// The error, if it has failed or been cancelled.
    pub fn cause(&self) -> Option<Error> {
        self.cell.status()?.err()
    }

    /// Whether it has been cancelled.
    pub fn is_cancelled(&self) -> bool {
        self.cause().is_some_and(|cause| cause.kind() == ErrorKind::Cancelled)
    }

    /// Whether [`cancel`](Self::cancel) would succeed now.
    pub fn is_cancellable(&self) -> bool {
        cancel::is_possible(self.cell.clone())
    }

    /// Withdraws the operation, from any thread, and fails the promise with
    /// [`ErrorKind::Cancelled`]. True once, and only while the operation can still be withdrawn.
    ///
    /// A promise made by a combinator cancels the operation that it is waiting for.
    pub fn cancel(&self) -> bool {
        cancel::cancel(&self.cell)
    }
}

pub(crate) fn timed_out(timeout: Duration) -> Error {
    Error::new(ErrorKind::TimedOut, format!("timed out after {timeout:?}"))
}

impl<T: Send + 'static> Future for Promise<T> {
    type Output = Result<T>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<T>> {
        let Self { cell, ticket } = self.get_mut();
        cell.poll(ticket, context.waker()).map_or(Poll::Pending, Poll::Ready)
    }
}

impl<T: Clone> Clone for Promise<T> {
    fn clone(&self) -> Self {
        self.cell.share(T::clone);
        Self { cell: self.cell.clone(), ticket: None }
    }
}

impl<T> Drop for Promise<T> {
    #[inline]
    fn drop(&mut self) {
        self.cell.remove_waker(self.ticket);
    }
}

impl<T> fmt::Debug for Promise<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.cell.status() {
            None => f.write_str("Promise(pending)"),
            Some(Ok(())) => f.write_str("Promise(succeeded)"),
            Some(Err(error)) => write!(f, "Promise(failed: {error})"),
        }
    }
}
