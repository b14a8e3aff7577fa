//! A channel as other threads hold it.

use std::any::Any;
use std::fmt;
use std::marker::PhantomData;
use std::net::SocketAddr;
use std::sync::Arc;

use bytes::Bytes;

use super::{ChannelId, Control, Message, Receipt, Shared, weight};
use crate::net::UnixPeer;
use crate::pipeline::{Command, Edit, Entering, UserEvent};
use crate::sync::atomic::Ordering;
use crate::{Error, EventLoop, Promise, Result};

/// A handle to a connection whose pipeline accepts `T`, for any thread.
///
/// Every operation is queued as a task on the channel's loop, even from that loop, and enters the
/// pipeline at the application's end. So one thread's operations keep their order, and follow what
/// a running handler does through its [`Context`](crate::Context). Dropping a handle does not close
/// the channel.
pub struct Channel<T = Bytes> {
    shared: Arc<Shared>,
    accepts: PhantomData<fn(T)>,
}

/// Keeps a channel from closing at its peer's end of input, or in a graceful shutdown, until it is
/// dropped or the deadline passes. Whoever owes the peer a reply holds one.
#[must_use = "the channel is held open only until this is dropped"]
pub struct Hold(Arc<Shared>);

impl<T: Message> Channel<T> {
    /// Queues `message`, to be sent by a later flush.
    ///
    /// It fails, with the cause, once the channel has begun to close or is past its
    /// [`max_pending`](super::ChannelLimits::max_pending). A later failure goes to the handlers'
    /// error callbacks.
    #[inline]
    pub fn write(&self, message: T) -> Result<()> {
        self.post(message, Receipt::UNWATCHED, false)
    }

    /// As [`write`](Self::write), and flushes once at the end of the loop's batch of tasks.
    #[inline]
    pub fn send(&self, message: T) -> Result<()> {
        self.post(message, Receipt::UNWATCHED, true)
    }

    /// As [`write`](Self::write), with a promise that succeeds when the kernel has the last byte.
    #[must_use = "a failure shows only in the promise; `write` reports it to the handlers"]
    pub fn write_watched(&self, message: T) -> Promise<()> {
        self.post_watched(message, false)
    }

    /// As [`send`](Self::send), with a promise that succeeds when the kernel has the last byte.
    #[must_use = "a failure shows only in the promise; `send` reports it to the handlers"]
    pub fn send_watched(&self, message: T) -> Promise<()> {
        self.post_watched(message, true)
    }

    fn post_watched(&self, message: T, send: bool) -> Promise<()> {
        let (completer, promise) = self.event_loop().promise();
        // The receipt has the same error.
        let _ = self.post(message, completer.into(), send);
        promise
    }

    #[inline]
    fn post(&self, message: T, receipt: Receipt, send: bool) -> Result<()> {
        let weight = weight(&message);
        if let Err(refusal) = self.shared.admit_while_open(weight) {
            receipt.complete(Err(refusal.clone()));
            return Err(refusal);
        }
        let shared = self.shared.clone();
        let enter = move || {
            shared.arrived(weight);
            if let Some(unwanted) = shared.deliver(Entering { message, receipt, send }) {
                shared.turn_away(unwanted.receipt);
            }
        };
        match self.event_loop().inbox().push(enter) {
            true => Ok(()),
            false => Err(self.shared.refusal()),
        }
    }
}

impl<T> Channel<T> {
    pub(crate) fn new(shared: Arc<Shared>) -> Self {
        Self { shared, accepts: PhantomData }
    }

    #[inline]
    pub(crate) fn shared(&self) -> &Shared {
        &self.shared
    }

    /// Sends what was written before.
    pub fn flush(&self) {
        self.shared.control(Control::Command(Command::Flush));
    }

    /// Stops reading, sends everything written before, and closes, within the
    /// [`drain_timeout`](super::ChannelLimits::drain_timeout). Returns [`closed`](Self::closed).
    /// It can be repeated.
    pub fn close(&self) -> Promise<()> {
        self.end("closed", Control::Close(None))
    }

    /// Closes at once with a reset, discarding what is unsent. Returns [`closed`](Self::closed).
    pub fn abort(&self) -> Promise<()> {
        self.end("aborted", Control::Abort(None))
    }

    fn end(&self, how: &'static str, control: Control) -> Promise<()> {
        self.shared.refuse(how);
        self.shared.control(control);
        self.closed()
    }

    /// Sends everything written before, and then the end of the stream. Reading goes on.
    pub fn shutdown_output(&self) {
        self.shared.control(Control::Command(Command::ShutdownOutput));
    }

    /// Finishes once the handlers have been removed and the socket is closed. It succeeds after an
    /// orderly close from either side or an [`abort`](Self::abort), and otherwise fails with the
    /// cause.
    pub fn closed(&self) -> Promise<()> {
        self.shared.closed.clone()
    }

    /// Stops the socket and the decoders from delivering, until [`resume_reading`](Self::resume_reading).
    pub fn pause_reading(&self) {
        self.shared.control(Control::Pause(true));
    }

    /// Delivers again, starting with what has already arrived.
    pub fn resume_reading(&self) {
        self.shared.control(Control::Pause(false));
    }

    /// Sends a user event up the pipeline, from the socket's end.
    pub fn fire(&self, event: impl Any + Send) {
        self.shared.control(Control::Fire(UserEvent::new(event)));
    }

    /// Changes the pipeline. If the edit does not fit, the promise fails and nothing changes.
    #[must_use = "a failure shows only in the promise"]
    pub fn edit(&self, edit: Edit) -> Promise<()> {
        let (completer, promise) = Promise::committed(self.event_loop().inbox());
        self.shared.control(Control::Edit(edit, completer));
        promise
    }

    /// See [`Hold`].
    pub fn hold(&self) -> Hold {
        Hold::new(self.shared.clone())
    }

    /// Whether it accepts writes: no close has begun.
    pub fn is_open(&self) -> bool {
        self.shared.is_open()
    }

    /// Why it accepts no more writes, once it is not [open](Self::is_open).
    pub fn refusal(&self) -> Option<Error> {
        self.shared.check_open().err()
    }

    /// Whether it is open, and its pending bytes are within the water marks of its
    /// [`ChannelLimits`](super::ChannelLimits). A producer should stop while it is not.
    pub fn is_writable(&self) -> bool {
        self.shared.is_writable()
    }

    /// Succeeds once the channel is writable, and fails if it closes first.
    pub fn writable(&self) -> Promise<()> {
        let (completer, promise) = self.event_loop().promise();
        match self.shared.check_open() {
            Ok(()) if self.is_writable() => _ = completer.succeed(()),
            Ok(()) => self.shared.control(Control::WhenWritable(completer)),
            Err(refusal) => _ = completer.fail(refusal),
        }
        promise
    }

    /// The bytes that the kernel has yet to take, with writes still on their way to the loop.
    pub fn pending_bytes(&self) -> usize {
        self.shared.pending()
    }

    /// A copy of the channel's attribute of type `A`.
    pub fn attribute<A: Any + Clone>(&self) -> Option<A> {
        self.shared.attribute()
    }

    /// Stores `value` as the channel's attribute of its type, and returns the one before.
    pub fn set_attribute<A: Any + Send>(&self, value: A) -> Option<A> {
        self.shared.replace_attribute(Some(value))
    }

    /// Takes the channel's attribute of type `A`.
    pub fn remove_attribute<A: Any + Send>(&self) -> Option<A> {
        self.shared.replace_attribute(None)
    }

    /// Its id.
    pub fn id(&self) -> ChannelId {
        self.shared.endpoints.id
    }

    /// This end's address.
    pub fn local_addr(&self) -> SocketAddr {
        self.shared.endpoints.local
    }

    /// The other end's address.
    pub fn peer_addr(&self) -> SocketAddr {
        self.shared.endpoints.peer
    }

    /// The path and the peer's user, if this is a Unix socket. Both of its addresses are then `0.0.0.0:0`.
    pub fn unix_peer(&self) -> Option<&UnixPeer> {
        self.shared.endpoints.unix.as_deref()
    }

    /// The loop that serves it, for all of its life.
    pub fn event_loop(&self) -> &EventLoop {
        &self.shared.event_loop
    }
}

impl Hold {
    pub(crate) fn new(shared: Arc<Shared>) -> Self {
        shared.holds.fetch_add(1, Ordering::Relaxed);
        Self(shared)
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        // Whoever sees the last hold gone also sees the writes made under it.
        if self.0.holds.fetch_sub(1, Ordering::Release) == 1 {
            self.0.control(Control::Settle);
        }
    }
}

impl<T> Clone for Channel<T> {
    fn clone(&self) -> Self {
        Self::new(self.shared.clone())
    }
}

impl<T> PartialEq for Channel<T> {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.shared, &other.shared)
    }
}

impl<T> Eq for Channel<T> {}

impl<T> fmt::Display for Channel<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.shared.endpoints.fmt(f)
    }
}

impl<T> fmt::Debug for Channel<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Channel({self})")
    }
}

impl fmt::Debug for Hold {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Hold({})", self.0.endpoints)
    }
}
