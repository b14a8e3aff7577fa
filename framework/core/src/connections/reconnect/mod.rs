//! A client that keeps one connection up.

mod keeper;

use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use bytes::Bytes;
use keeper::{Keeper, Shared};

use super::dialer::Dialer;
use crate::net::Address;
use crate::time::Backoff;
use crate::{Channel, Client, Error, ErrorKind, EventLoopGroup, Message, Promise, Result};

/// Keeps one connection up, connecting again with backoff whenever it is lost.
///
/// It has at most one attempt or connection at a time, and looks a name up afresh for each. A write
/// while it is down fails, and nothing is ever replayed: put what every connection must begin with
/// in a handler's [`active`](crate::Handler::active). Only a
/// [`Heartbeat`](crate::handlers::Heartbeat) or the like notices a peer that has vanished.
///
/// Handles can be cloned and sent anywhere, and keep the group running. Dropping the last closes it.
///
/// ```
/// # use tickwire::codec::Lines;
/// # use tickwire::{Client, EventLoopGroup, ReconnectingClient, Server};
/// # let group = EventLoopGroup::new(1)?;
/// # let server = Server::builder(&group).pipeline(|p| p).bind("127.0.0.1:0").wait()?;
/// let client = Client::builder(&group).pipeline(|p| p.codec(Lines::new(8192)));
/// let feed = ReconnectingClient::builder(&client, server.local_addr())
///     .on_change(|state| println!("{state}"))
///     .start()?;
/// feed.connected().wait()?;
/// feed.send("hello".into())?;
/// feed.close().wait()?;
/// # Ok::<(), tickwire::Error>(())
/// ```
pub struct ReconnectingClient<Out: 'static = Bytes>(Arc<Owner<Out>>);

struct Owner<Out: 'static> {
    shared: Arc<Shared<Out>>,
    _group: EventLoopGroup,
}

/// Where a [`ReconnectingClient`] stands.
#[non_exhaustive]
pub enum ConnectionState<Out = Bytes> {
    /// An attempt is under way.
    Connecting,
    /// It is up.
    Connected(Channel<Out>),
    /// An attempt has failed, or the connection has ended.
    Waiting {
        /// Why.
        cause: Error,
        /// The time from then to the next attempt.
        delay: Duration,
    },
    /// It has stopped for good: it was closed, its group shut down, or its backoff gave up.
    Closed(Error),
}

type Observer<Out> = Box<dyn FnMut(&ConnectionState<Out>) + Send>;

/// The settings of a [`ReconnectingClient`].
#[must_use]
pub struct ReconnectBuilder<Out = Bytes> {
    group: EventLoopGroup,
    dialer: Dialer<Out>,
    backoff: Backoff,
    stable_after: Duration,
    observers: Vec<Observer<Out>>,
}

impl<Out: 'static> ReconnectingClient<Out> {
    /// One that connects to `address` with `client`.
    pub fn builder(client: &Client<Out>, address: impl Into<Address>) -> ReconnectBuilder<Out> {
        ReconnectBuilder::new(client.group(), Dialer::to(client, address.into()))
    }

    /// One whose every attempt is a call of `connect`, on a loop of `group`: to take several
    /// servers in turn, or to count a login as part of the attempt.
    ///
    /// The closure must not block. Its promise must finish in time, with a channel of `group`, and
    /// leave no channel open if it fails or is cancelled.
    pub fn builder_with(
        group: &EventLoopGroup,
        connect: impl FnMut() -> Promise<Channel<Out>> + Send + 'static,
    ) -> ReconnectBuilder<Out> {
        ReconnectBuilder::new(group, Dialer::new(connect))
    }

    /// Where it stands now.
    pub fn state(&self) -> ConnectionState<Out> {
        self.0.shared.state()
    }

    /// The current channel. While it is down, the error is an [`io::ErrorKind::NotConnected`] that
    /// gives the last failure; once it has stopped, the cause of that.
    pub fn channel(&self) -> Result<Channel<Out>> {
        self.0.shared.channel()
    }

    /// The current channel, or else the next. It fails if the client stops first.
    pub fn connected(&self) -> Promise<Channel<Out>> {
        self.0.shared.connected()
    }

    /// Stops for good: cancels an attempt, or closes the channel as [`Channel::close`] does.
    /// Returns [`closed`](Self::closed). It can be repeated.
    pub fn close(&self) -> Promise<()> {
        self.0.shared.close();
        self.closed()
    }

    /// Finishes once it has stopped, has no connection left, and has reported that. It fails, with
    /// the last failure, if the backoff gave up.
    pub fn closed(&self) -> Promise<()> {
        self.0.shared.closed.clone()
    }
}

impl<Out: Message> ReconnectingClient<Out> {
    /// [`Channel::send`] on the current [`channel`](Self::channel).
    pub fn send(&self, message: Out) -> Result<()> {
        self.channel()?.send(message)
    }

    /// [`Channel::send_watched`] on the current [`channel`](Self::channel).
    #[must_use = "a failure shows only in the promise"]
    pub fn send_watched(&self, message: Out) -> Promise<()> {
        match self.channel() {
            Ok(channel) => channel.send_watched(message),
            Err(error) => self.0.shared.home.completed(Err(error)),
        }
    }
}

impl<Out: 'static> ReconnectBuilder<Out> {
    fn new(group: &EventLoopGroup, dialer: Dialer<Out>) -> Self {
        let (group, stable_after) = (group.clone(), Duration::from_secs(5));
        Self { group, dialer, backoff: Backoff::default(), stable_after, observers: Vec::new() }
    }

    /// The delays from each failure to the next attempt. By default 500 ms more each time, up to
    /// 5 s, for ever. Many clients of one server should add [`jitter`](Backoff::jitter).
    pub fn backoff(self, backoff: Backoff) -> Self {
        Self { backoff, ..self }
    }

    /// How long a connection must stay up for the backoff to start afresh, so that a server that
    /// accepts and drops is not hammered. 5 s by default.
    pub fn stable_after(self, stable_after: Duration) -> Self {
        Self { stable_after, ..self }
    }

    /// Adds an observer of each change of state, from the first [`ConnectionState::Connecting`] to
    /// [`ConnectionState::Closed`]. Observers run in order on one loop of the group, and must not
    /// block. A panic is logged.
    pub fn on_change(
        mut self,
        observer: impl FnMut(&ConnectionState<Out>) + Send + 'static,
    ) -> Self {
        self.observers.push(Box::new(observer));
        self
    }

    /// Starts the first attempt. It fails for text that is no address, and if the group has gone.
    pub fn start(self) -> Result<ReconnectingClient<Out>> {
        self.dialer.check()?;
        let _group = self.group.clone();
        Ok(ReconnectingClient(Arc::new(Owner { shared: Keeper::start(self)?, _group })))
    }
}

fn not_connected(last_failure: Option<&Error>) -> Error {
    let message = match last_failure {
        Some(cause) => format!("not connected: {cause}"),
        None => "not connected yet".into(),
    };
    Error::new(ErrorKind::Io(io::ErrorKind::NotConnected), message)
}

impl<Out> Drop for Owner<Out> {
    fn drop(&mut self) {
        self.shared.close();
        self.shared.dialer.release();
    }
}

impl<Out> Clone for ReconnectingClient<Out> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<Out> Clone for ConnectionState<Out> {
    fn clone(&self) -> Self {
        match self {
            Self::Connecting => Self::Connecting,
            Self::Connected(channel) => Self::Connected(channel.clone()),
            Self::Waiting { cause, delay } => Self::Waiting { cause: cause.clone(), delay: *delay },
            Self::Closed(cause) => Self::Closed(cause.clone()),
        }
    }
}

impl<Out> fmt::Display for ConnectionState<Out> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Connecting => f.write_str("connecting"),
            Self::Connected(channel) => write!(f, "connected to {}", channel.peer_addr()),
            Self::Waiting { cause, delay } => write!(f, "trying again in {delay:?}: {cause}"),
            Self::Closed(cause) => write!(f, "stopped: {cause}"),
        }
    }
}

impl<Out> fmt::Debug for ConnectionState<Out> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ConnectionState({self})")
    }
}

impl<Out> fmt::Debug for ReconnectingClient<Out> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ReconnectingClient({})", self.state())
    }
}

impl<Out> fmt::Debug for ReconnectBuilder<Out> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ReconnectBuilder").field("backoff", &self.backoff).finish_non_exhaustive()
    }
}
