//! Non-blocking sockets and names, as a backend supplies them. They behave as Linux's do.

use std::io::{self, IoSlice};
use std::net::{IpAddr, Ipv4Addr, Shutdown, SocketAddr};
use std::path::{Path, PathBuf};

use super::{DatagramSocket, Poller, SocketOptions, UdpOptions, Wait};
use crate::time::Instant;

/// What a Unix socket gives for its own and its peer's IP address.
pub const NO_ADDRESS: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::UNSPECIFIED), 0);

/// What is known of a connection over a Unix socket.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct UnixPeer {
    /// The path that the server listens on.
    pub path: PathBuf,
    /// The user id of the process at the other end, as the kernel vouches for it. Linux only.
    pub user: Option<u32>,
}

impl UnixPeer {
    /// For a backend to make one.
    pub fn new(path: PathBuf, user: Option<u32>) -> Self {
        Self { path, user }
    }
}

/// Makes sockets and pollers, and looks up names.
pub trait Network: Sync {
    /// A new poller.
    fn poller(&self) -> io::Result<Box<dyn Poller>>;

    /// Binds and listens. Accepted streams inherit `options`.
    fn listen(&self, address: SocketAddr, options: &SocketOptions)
    -> io::Result<Box<dyn Listener>>;

    /// Starts to connect. The stream turns writable when that has finished, either way.
    fn connect(&self, address: SocketAddr, options: &SocketOptions) -> io::Result<Box<dyn Stream>>;

    /// Listens on a Unix socket, and removes its file when dropped. With `reuse_address`, it takes
    /// the place of a socket that nobody listens on. A path that starts with `@` is an abstract name.
    fn listen_unix(&self, _path: &Path, _options: &SocketOptions) -> io::Result<Box<dyn Listener>> {
        Err(io::ErrorKind::Unsupported.into())
    }

    /// Connects to a Unix socket, at once or not at all. While the listener's backlog is full it
    /// would block, and no event tells when to try again.
    fn connect_unix(&self, _path: &Path, _options: &SocketOptions) -> io::Result<Box<dyn Stream>> {
        Err(io::ErrorKind::Unsupported.into())
    }

    /// Binds a UDP socket.
    fn bind_udp(
        &self,
        address: SocketAddr,
        options: &UdpOptions,
    ) -> io::Result<Box<dyn DatagramSocket>>;

    /// The addresses of `host`, best first. It blocks.
    fn resolve(&self, host: &str) -> io::Result<Vec<IpAddr>>;

    /// The addresses of the interfaces that are up, in the system's order.
    fn interface_addresses(&self) -> io::Result<Vec<IpAddr>>;
}

/// One way through a socket.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// Reading or accepting.
    Read,
    /// Writing or connecting.
    Write,
}

/// What all sockets share. Dropping one closes it and takes it off its poller.
pub trait Source: Send + Sync {
    /// Has `poller`, which is of the same backend, report this socket in both directions.
    /// Readiness that it has already is reported too. Called at most once.
    fn register(&mut self, poller: &mut dyn Poller, token: usize) -> io::Result<()>;

    /// Blocks while the socket is not ready in `direction`, until `deadline`. It may return early.
    fn wait(&self, direction: Direction, deadline: Option<Instant>, wait: Wait) -> io::Result<()>;

    /// The address that it is bound to.
    fn local_addr(&self) -> io::Result<SocketAddr>;
}

/// A listening TCP or Unix socket.
pub trait Listener: Source {
    /// Takes a connection from the backlog, with its peer's address.
    fn accept(&self) -> io::Result<(Box<dyn Stream>, SocketAddr)>;
}

/// A connection of TCP or of a Unix socket.
pub trait Stream: Source {
    /// Appends received bytes to `buffer`, up to its capacity, and returns their number; zero is
    /// the end of the stream. A read that leaves room has taken all the bytes that had arrived.
    fn read(&self, buffer: &mut Vec<u8>) -> io::Result<usize>;

    /// Sends a prefix of the bytes in `parts`, and returns its length.
    fn write(&self, parts: &[IoSlice<'_>]) -> io::Result<usize>;

    /// Shuts one or both directions.
    fn shutdown(&self, how: Shutdown) -> io::Result<()>;

    /// Makes the coming close a reset, which discards what is unsent.
    fn reset_on_close(&self) -> io::Result<()>;

    /// How many written bytes the peer's system has yet to acknowledge, where the backend can tell.
    /// The end of the stream, once sent, counts as one.
    fn unacknowledged(&self) -> Option<usize>;

    /// Takes the pending error, such as that of a failed connect.
    fn take_error(&self) -> io::Result<Option<io::Error>>;

    /// The peer's address, or [`io::ErrorKind::NotConnected`] during a connect and after a reset.
    fn peer_addr(&self) -> io::Result<SocketAddr>;

    /// The options in force, as the system reports them. Linux doubles the buffer sizes.
    fn options(&self) -> io::Result<SocketOptions>;

    /// Who is at the other end, if this is a Unix socket.
    fn unix_peer(&self) -> io::Result<Option<UnixPeer>> {
        Ok(None)
    }
}
