//! The application's end of a stream.

use std::io::{self, IoSlice};
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;
use std::{fmt, mem};

use bytes::{Buf, Bytes};

use super::Grace;
use super::pipe::{Pipe, State};
use crate::channel::{BYTES_PER_TURN, weight};
use crate::net::Address;
use crate::sync::MutexGuard;
use crate::{
    Channel, Client, ClientBuilder, Error, ErrorKind, EventLoop, EventLoopGroup, Pipeline, Promise,
};

/// A write of this size is worth a system call of its own, which saves copying it.
const WORTH_WRITING_THROUGH: usize = 8 << 10;

/// A connection that is read and written through `AsyncRead`, `AsyncBufRead` and `AsyncWrite`.
///
/// Any thread and any executor can poll it; a future on its own [loop](Self::event_loop) is
/// fastest. The two directions are independent, and a read or write that is dropped while it waits
/// has done nothing.
///
/// - **Reading** from the socket stops while more than the channel's
///   [`high_water`](crate::ChannelLimits::high_water) is unread. What arrived before an error is
///   delivered first, and only the peer's own end of input reads as the end.
/// - **A write** needs no flush: it leaves by the end of the loop's batch, with its neighbours. It
///   waits while the channel is unwritable and another `high_water` is held here.
/// - **A flush** waits until the kernel has every byte, and reports it if one was lost.
/// - **Closing** (tokio's `shutdown`) flushes and sends the end of the stream. Reading goes on.
/// - **Dropping** it closes the channel, which still sends what was written, within the
///   [`drain_timeout`](crate::ChannelLimits::drain_timeout).
/// - **A graceful shutdown** waits for it to be dropped, and meanwhile fails a read that would wait
///   with [`ErrorKind::Shutdown`], unless it has a [`Grace`].
///
/// An `io::Error` from it converts to the [`Error`] that it was.
pub struct Stream {
    pipe: Arc<Pipe>,
    channel: Channel,
    /// The input that has left the pipe, and is not yet consumed.
    front: Bytes,
    flush: Flush,
    /// The bytes written with no copy since it last gave way. None if it may not do that.
    written_through: Option<usize>,
}

enum Flush {
    Needless,
    Due,
    Begun(Promise<()>),
    /// The end of the stream has been sent, after everything else.
    Closed,
}

impl Stream {
    pub(super) fn new(pipe: Arc<Pipe>, channel: Channel, is_offloaded: bool) -> Self {
        let written_through = (!is_offloaded).then_some(0);
        Self { pipe, channel, front: Bytes::new(), flush: Flush::Needless, written_through }
    }

    /// Connects on the next loop of `group`, as a [`Client`] with the default settings does. The
    /// stream does not keep the group running.
    #[must_use = "the connection closes when its stream is dropped"]
    pub fn connect(group: &EventLoopGroup, address: impl Into<Address>) -> Promise<Self> {
        Self::connect_with(&Client::builder(group), group.next(), address, |p| p)
    }

    /// Connects on `event_loop`, with the settings of `client`, and with `stages` below the stream.
    #[must_use = "the connection closes when its stream is dropped"]
    pub fn connect_with(
        client: &ClientBuilder,
        event_loop: &EventLoop,
        address: impl Into<Address>,
        stages: impl FnOnce(Pipeline<'_>) -> Pipeline<'_> + Send + 'static,
    ) -> Promise<Self> {
        let (completer, stream) = event_loop.promise();
        let connect = client.connect_with(event_loop, address, move |p| {
            stages(p).stream(|stream| _ = completer.succeed(stream))
        });
        connect.then(|_| stream)
    }

    /// This end's address.
    pub fn local_addr(&self) -> SocketAddr {
        self.channel.local_addr()
    }

    /// The other end's address.
    pub fn peer_addr(&self) -> SocketAddr {
        self.channel.peer_addr()
    }

    /// The loop that serves its socket.
    pub fn event_loop(&self) -> &EventLoop {
        self.channel.event_loop()
    }

    /// Its channel: for the id and attributes, to abort, or to wait until it has closed. A write
    /// through this can overtake the stream's own.
    pub fn channel(&self) -> &Channel {
        &self.channel
    }

    /// Has it close, and fail with [`ErrorKind::TimedOut`], once no byte has moved either way for
    /// `timeout`, or up to a tenth longer. By default it can be silent for ever.
    pub fn set_silence_timeout(&mut self, timeout: Duration) {
        let mut state = self.pipe.state.lock();
        state.new_silence_timeout = Some(timeout);
        self.call_bridge(state);
    }

    /// Lets reads go on in a graceful shutdown, for a protocol that winds down by itself.
    ///
    /// # Panics
    ///
    /// If the stream has a [`Grace`] already.
    pub fn grace(&mut self) -> Grace {
        Grace::new(self.pipe.clone())
    }

    pub(super) fn set_unclaimed(&self, unclaimed: bool) {
        self.pipe.state.lock().unclaimed = unclaimed;
    }

    #[inline]
    pub(super) fn poll_input(&mut self, context: &Context<'_>) -> Poll<io::Result<&[u8]>> {
        if self.front.is_empty() {
            self.front = ready!(self.poll_next_piece(context))?;
        }
        Poll::Ready(Ok(&self.front))
    }

    #[inline]
    pub(super) fn consume_input(&mut self, count: usize) {
        if count < self.front.len() {
            self.front.advance(count);
        } else {
            // An idle stream holds no buffer.
            self.front = Bytes::new();
        }
    }

    /// An empty piece is the end of the stream.
    fn poll_next_piece(&self, context: &Context<'_>) -> Poll<io::Result<Bytes>> {
        let mut state = self.pipe.state.lock();
        if let Some(bytes) = state.input.pop_front() {
            state.unread -= weight(&bytes);
            if state.paused && state.unread < self.channel.shared().limits.low_water {
                state.paused = false;
                self.call_bridge(state);
            }
            return Poll::Ready(Ok(bytes));
        }
        if let Some(end) = &state.end_of_input {
            let end = end.clone().map_err(|error| to_io(error, io::ErrorKind::ConnectionAborted));
            return Poll::Ready(end.map(|()| Bytes::new()));
        }
        if state.shutting_down && state.grace.is_none() {
            let error = Error::new(ErrorKind::Shutdown, "the stream's event loop is shutting down");
            return Poll::Ready(Err(to_io(error, io::ErrorKind::ConnectionAborted)));
        }
        state.reader.set(context);
        Poll::Pending
    }

    pub(super) fn poll_output(
        &mut self,
        context: &Context<'_>,
        parts: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        if matches!(self.flush, Flush::Closed) {
            let error = Error::new(ErrorKind::Closed, "the stream has been shut for writing");
            return Poll::Ready(Err(broken(error)));
        }
        let offered = parts.iter().fold(0, |sum: usize, part| sum.saturating_add(part.len()));
        if offered >= WORTH_WRITING_THROUGH
            && let count @ 1.. = ready!(self.poll_write_through(context, parts))
        {
            return Poll::Ready(Ok(count));
        }
        let mut state = self.pipe.state.lock();
        if let Some(refusal) = &state.refusal {
            return Poll::Ready(Err(broken(refusal.clone())));
        }
        if offered == 0 {
            return Poll::Ready(Ok(0));
        }
        let limit = self.channel.shared().limits.high_water;
        let count = offered.min(limit - state.output.len());
        if count == 0 {
            state.writer.set(context);
            return Poll::Pending;
        }
        let end = state.output.len() + count;
        state.output.reserve(count);
        for part in parts {
            let room = end - state.output.len();
            state.output.extend_from_slice(&part[..part.len().min(room)]);
        }
        self.call_bridge(state);
        self.flush = Flush::Due;
        Poll::Ready(Ok(count))
    }

    /// Gives the socket what it takes at once, if that can be done in order.
    fn poll_write_through(&mut self, context: &Context<'_>, parts: &[IoSlice<'_>]) -> Poll<usize> {
        let Some(written) = &mut self.written_through else { return Poll::Ready(0) };
        // With a fast peer it would never wait, and would have the loop to itself.
        if *written >= BYTES_PER_TURN as usize {
            *written = 0;
            context.waker().wake_by_ref();
            return Poll::Pending;
        }
        let mut state = self.pipe.state.lock();
        if !state.output.is_empty() || state.refusal.is_some() {
            return Poll::Ready(0);
        }
        state.wrote_through = true;
        drop(state);
        let count = self.channel.shared().try_write_now(parts);
        *written += count;
        Poll::Ready(count)
    }

    pub(super) fn poll_flushed(&mut self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        if matches!(self.flush, Flush::Due) {
            self.flush = Flush::Begun(self.begin_flush().map_err(broken)?);
        }
        if let Flush::Begun(flushed) = &mut self.flush {
            let outcome = ready!(Pin::new(flushed).poll(context));
            // After a failure, every later flush must fail too.
            self.flush = if outcome.is_ok() { Flush::Needless } else { Flush::Due };
            outcome.map_err(broken)?;
        }
        Poll::Ready(Ok(()))
    }

    fn begin_flush(&self) -> crate::Result<Promise<()>> {
        let (completer, flushed) = self.event_loop().promise();
        let mut state = self.pipe.state.lock();
        if let Some(refusal) = &state.refusal {
            return Err(refusal.clone());
        }
        let _superseded = state.receipt.replace(completer.into());
        self.call_bridge(state);
        self.channel.shared().try_flush_now();
        Ok(flushed)
    }

    pub(super) fn poll_closed(&mut self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(self.poll_flushed(context))?;
        if !matches!(mem::replace(&mut self.flush, Flush::Closed), Flush::Closed) {
            self.channel.shutdown_output();
        }
        Poll::Ready(Ok(()))
    }

    #[inline]
    fn call_bridge(&self, mut state: MutexGuard<'_, State>) {
        if !mem::replace(&mut state.bridge_called, true) {
            drop(state);
            self.channel.shared().flush_soon();
        }
    }
}

/// Libraries match on an `io::Error`'s kind, so an orderly close gets one that they know.
fn to_io(error: Error, closed: io::ErrorKind) -> io::Error {
    match error.kind() {
        ErrorKind::Closed | ErrorKind::Shutdown => io::Error::new(closed, error),
        _ => error.into(),
    }
}

fn broken(error: Error) -> io::Error {
    to_io(error, io::ErrorKind::BrokenPipe)
}

impl Drop for Stream {
    fn drop(&mut self) {
        if !crate::platform::is_killed() {
            self.channel.close();
        }
    }
}

impl fmt::Debug for Stream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Stream({})", self.channel)
    }
}
