//! Non-blocking sockets and names, as a backend supplies them. They behave as Linux's do.

use std::io::{self, IoSlice};
use std::net::{IpAddr, Shutdown, SocketAddr};

use super::{DatagramSocket, Poller, SocketOptions, UdpOptions, Wait};
use crate::time::Instant;

/// Makes sockets and pollers, and looks up names.
pub trait Network: Sync {
    /// A new poller.
    fn poller(&self) -> io::Result<Box<dyn Poller>>;

    /// Binds and listens. Accepted streams inherit `options`.
    fn listen(&self, address: SocketAddr, options: &SocketOptions)
    -> io::Result<Box<dyn Listener>>;

    /// Starts to connect. The stream turns writable when that has finished, either way.
    fn connect(&self, address: SocketAddr, options: &SocketOptions) -> io::Result<Box<dyn Stream>>;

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

/// A listening TCP socket.
pub trait Listener: Source {
    /// Takes a connection from the backlog, with its peer's address.
    fn accept(&self) -> io::Result<(Box<dyn Stream>, SocketAddr)>;
}

/// A TCP connection.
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
}
