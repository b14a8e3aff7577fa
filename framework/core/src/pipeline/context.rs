//! What a handler can do, in a callback.

use std::any::Any;
use std::fmt;
use std::net::SocketAddr;

use super::backlog::{Operation, Seat, Step};
use super::edit::Stages;
use super::splice::Change;
use super::{Command, Down, Event, Handler, Inbound, UserEvent};
use crate::channel::{Core, Hold};
use crate::net::UnixPeer;
use crate::{Activity, Channel, ChannelId, Completer, Error, EventLoop, Promise, Receipt};

/// A handler's view of its channel, during one callback.
///
/// **Order.** A write, flush or close starts at the stage below this handler, and travels at once.
/// What an inbound callback forwards is delivered right after it returns, and a write, flush, close
/// or edit after a forward waits behind that. So bytes reach the wire in the order that nested calls
/// would give, and no handler is ever re-entered. What an outbound callback forwards is delivered
/// once the stages above have returned. A pause, a resume and an abort never wait.
pub struct Context<'a, H: Handler> {
    pub(super) core: &'a mut Core,
    down: &'a mut dyn Down<H::Out>,
    pub(super) seat: &'a mut Seat<H::In, H::Out>,
    order: Order,
    /// The first thing forwarded, if that is a message. It needs no backlog.
    pub(super) first: Option<H::In>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Order {
    /// An inbound callback that has forwarded nothing yet.
    Direct,
    BehindForward,
    /// The stages above are on the stack, or have not started.
    UpperStagesWait,
}

impl<'a, H: Handler> Context<'a, H> {
    #[inline(always)]
    pub(super) fn new(
        core: &'a mut Core,
        down: &'a mut dyn Down<H::Out>,
        seat: &'a mut Seat<H::In, H::Out>,
        order: Order,
    ) -> Self {
        Self { core, down, seat, order, first: None }
    }

    /// Passes a message to the stage above.
    #[inline]
    pub fn forward(&mut self, message: H::In) {
        if self.order == Order::Direct {
            (self.order, self.first) = (Order::BehindForward, Some(message));
        } else {
            self.seat.defer(Step::Up(Inbound::Message(message)));
        }
    }

    /// Sends a user event to the stages above.
    pub fn fire(&mut self, event: impl Any + Send) {
        self.forward_event(UserEvent::new(event));
    }

    /// Passes a user event to the stage above.
    pub fn forward_event(&mut self, event: UserEvent) {
        self.pass_up(Event::User(event));
    }

    /// Passes an error to the stage above, without failing this callback.
    pub fn forward_error(&mut self, error: Error) {
        self.pass_up(Event::Error(error));
    }

    fn pass_up(&mut self, event: Event) {
        if self.order == Order::Direct {
            self.order = Order::BehindForward;
        }
        self.seat.defer(Step::Up(Inbound::Event(event)));
    }

    #[inline(always)]
    fn pass_down(&mut self, operation: Operation<H::Out>) {
        if self.order == Order::BehindForward {
            self.seat.defer(Step::Down(operation));
        } else {
            self.seat.perform(self.core, self.down, operation);
        }
    }

    #[cfg(feature = "tls")]
    pub(crate) fn command(&mut self, command: Command) {
        self.pass_down(Operation::Command(command));
    }

    pub(super) fn ask_for(&mut self, change: Change<dyn Stages>) {
        if self.order == Order::BehindForward {
            self.seat.defer(Step::Edit(Box::new(change)));
        } else {
            self.core.queue_edit(change, Completer::NONE);
        }
    }

    /// Queues a message, to be sent by a later flush. A failure goes to the error callbacks.
    #[inline]
    pub fn write(&mut self, message: H::Out) {
        self.write_with(message, Receipt::UNWATCHED);
    }

    /// Queues a message, and flushes once at the end of the current batch of reads, tasks or
    /// timers. So the replies to requests that arrived together cost one system call.
    #[inline]
    pub fn send(&mut self, message: H::Out) {
        self.pass_down(Operation::Send(message, Receipt::UNWATCHED));
    }

    /// As [`write`](Self::write), reporting the outcome to `receipt`.
    #[inline]
    pub fn write_with(&mut self, message: H::Out, receipt: Receipt) {
        self.pass_down(Operation::Write(message, receipt));
    }

    /// As [`write`](Self::write), with a promise that succeeds when the kernel has the last byte.
    /// Promises finish in the order of their writes.
    #[must_use = "a failure shows only in the promise; `write` reports it to the handlers"]
    pub fn write_watched(&mut self, message: H::Out) -> Promise<()> {
        let (completer, promise) = self.event_loop().promise();
        self.write_with(message, completer.into());
        promise
    }

    /// As [`send`](Self::send), with the promise of [`write_watched`](Self::write_watched).
    #[must_use = "a failure shows only in the promise; `send` reports it to the handlers"]
    pub fn send_watched(&mut self, message: H::Out) -> Promise<()> {
        let (completer, promise) = self.event_loop().promise();
        self.pass_down(Operation::Send(message, completer.into()));
        promise
    }

    /// Hands what was written before to the socket now.
    #[inline]
    pub fn flush(&mut self) {
        self.pass_down(Operation::Command(Command::Flush));
    }

    /// Stops reading, sends everything written before, and closes, within the
    /// [`drain_timeout`](crate::ChannelLimits::drain_timeout). It can be repeated.
    pub fn close(&mut self) {
        self.pass_down(Operation::Command(Command::Close));
    }

    /// Sends everything written before, and then the end of the stream. Reading goes on.
    pub fn shutdown_output(&mut self) {
        self.pass_down(Operation::Command(Command::ShutdownOutput));
    }

    /// Closes at once with a reset, discarding what is unsent. No outbound callback sees it.
    pub fn abort(&mut self) {
        self.core.abort(None);
    }

    /// Closes at once, discarding what is unsent, for a peer that is not worth waiting for. The
    /// error callbacks hear of `cause`, and later writes and [`Channel::closed`] fail with it.
    pub fn abort_with(&mut self, cause: Error) {
        self.core.abort(Some(cause));
    }

    /// Stops the socket and the decoders from delivering, from the very next frame.
    pub fn pause_reading(&mut self) {
        self.core.pause(true);
    }

    /// Delivers again, starting with what has already arrived.
    pub fn resume_reading(&mut self) {
        self.core.pause(false);
    }

    /// Keeps the channel open after the peer's end of input, until it is closed or its output shut.
    pub fn keep_half_open(&mut self) {
        self.core.keep_half_open();
    }

    /// See [`Hold`].
    pub fn hold(&mut self) -> Hold {
        Hold::new(self.core.shared().clone())
    }

    /// A handle for other threads and other channels. Its writes enter at the last point where the
    /// pipeline accepts this handler's `Out`, which is the application's end unless a codec above
    /// changes the type.
    pub fn channel(&mut self) -> Channel<H::Out> {
        Channel::new(self.core.shared().clone())
    }

    /// Whether no close has begun.
    pub fn is_open(&self) -> bool {
        self.core.is_open()
    }

    /// Whether the channel is open, and its pending bytes are within the water marks. A producer
    /// should stop while it is not, and go on in [`Handler::writability_changed`].
    #[inline]
    pub fn is_writable(&self) -> bool {
        self.core.is_writable()
    }

    /// The bytes that the kernel has yet to take, flushed or not.
    pub fn pending_bytes(&self) -> usize {
        self.core.pending_bytes()
    }

    /// The pending bytes that have been flushed, and wait only for room in the socket. An offloaded
    /// handler always sees none.
    pub fn flushed_bytes(&self) -> usize {
        self.core.released()
    }

    /// When bytes last moved. The first call starts the tracking, and counts as activity.
    pub fn activity(&mut self) -> Activity {
        self.down.command(self.core, Command::Probe);
        self.core.activity()
    }

    /// A copy of the channel's attribute of type `A`.
    pub fn attribute<A: Any + Clone>(&self) -> Option<A> {
        self.core.existing_shared()?.attribute()
    }

    /// Stores `value` as the channel's attribute of its type, and returns the one before.
    pub fn set_attribute<A: Any + Send>(&mut self, value: A) -> Option<A> {
        self.core.shared().replace_attribute(Some(value))
    }

    /// Takes the channel's attribute of type `A`.
    pub fn remove_attribute<A: Any + Send>(&mut self) -> Option<A> {
        self.core.existing_shared()?.replace_attribute(None)
    }

    /// The channel's id.
    pub fn id(&self) -> ChannelId {
        self.core.endpoints.id
    }

    /// This end's address.
    pub fn local_addr(&self) -> SocketAddr {
        self.core.endpoints.local
    }

    pub(crate) fn endpoints(&self) -> &crate::channel::Endpoints {
        &self.core.endpoints
    }

    /// The other end's address.
    pub fn peer_addr(&self) -> SocketAddr {
        self.core.endpoints.peer
    }

    /// The path and the peer's user, if this is a Unix socket. Both of its addresses are then `0.0.0.0:0`.
    pub fn unix_peer(&self) -> Option<&UnixPeer> {
        self.core.endpoints.unix.as_deref()
    }

    /// The loop that runs this handler.
    pub fn event_loop(&self) -> &EventLoop {
        &self.core.local.event_loop
    }
}

impl<H: Handler> fmt::Debug for Context<'_, H> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Context({})", self.core.endpoints)
    }
}
