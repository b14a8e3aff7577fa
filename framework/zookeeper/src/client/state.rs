//! How a client stands with its ensemble.

use std::fmt;
use std::net::SocketAddr;
use std::time::Duration;

use tickwire::Error;

/// The ensemble's number for a session. It is shown in hexadecimal, as in the server's log.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SessionId(pub i64);

/// A session, and the connection that carries it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Session {
    /// It stays the same from one connection to the next.
    pub id: SessionId,
    /// The timeout that the server granted.
    pub timeout: Duration,
    /// The server's end of the connection.
    pub server: SocketAddr,
    /// This end.
    pub local: SocketAddr,
}

/// How a [`ZooKeeper`](crate::ZooKeeper) client stands.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum State {
    /// The first attempt is under way.
    Connecting,
    /// Requests are being served.
    Connected(Session),
    /// A connection or an attempt has failed, and the next server is being tried. The session may
    /// live on or not; only a server can say.
    Disconnected(Error),
    /// The session has ended, with its ephemeral nodes and watches. A new one is being opened.
    Expired(SessionId),
    /// The client has stopped for good.
    Closed(Error),
}

impl fmt::Display for SessionId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#x}", self.0)
    }
}

impl fmt::Debug for SessionId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "SessionId({self})")
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Connecting => f.write_str("connecting"),
            Self::Connected(it) => write!(f, "connected to {} in session {}", it.server, it.id),
            Self::Disconnected(cause) => write!(f, "disconnected: {cause}"),
            Self::Expired(id) => write!(f, "session {id} has expired"),
            Self::Closed(cause) => write!(f, "closed: {cause}"),
        }
    }
}
