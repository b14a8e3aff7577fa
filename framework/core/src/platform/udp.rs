//! Non-blocking UDP sockets, as a backend supplies them. They behave as Linux's do.

use std::io;
use std::net::SocketAddr;

use super::Source;

/// A bound UDP socket.
///
/// Once it is connected, a datagram that finds no socket at the peer leaves an error behind, which
/// the next send or receive returns in place of doing its work.
pub trait DatagramSocket: Source {
    /// Makes `peer` the default destination, and the only source that is heard from now on.
    fn connect(&self, peer: SocketAddr) -> io::Result<()>;

    /// Sends all of `bytes` as one datagram, to `to` or else to the peer.
    fn send(&self, bytes: &[u8], to: Option<SocketAddr>) -> io::Result<()>;

    /// Takes one datagram, and returns its whole length and its source. What does not fit in
    /// `buffer` is lost.
    fn receive(&self, buffer: &mut [u8]) -> io::Result<(usize, SocketAddr)>;

    /// Takes the pending error.
    fn take_error(&self) -> io::Result<Option<io::Error>>;

    /// The peer's address, or [`io::ErrorKind::NotConnected`].
    fn peer_addr(&self) -> io::Result<SocketAddr>;
}

/// The options of a UDP socket.
///
/// ```
/// # use tickwire::net::UdpOptions;
/// let options = UdpOptions { receive_buffer: Some(1 << 20), ..UdpOptions::default() };
/// assert!(!options.reuse_port);
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct UdpOptions {
    /// Let several sockets share a port, each hearing some of the senders (`SO_REUSEPORT`). Off by
    /// default.
    pub reuse_port: bool,
    /// Keep an IPv6 socket from using IPv4 too (`IPV6_V6ONLY`). Off by default.
    pub only_v6: bool,
    /// The kernel's send buffer in bytes (`SO_SNDBUF`).
    pub send_buffer: Option<usize>,
    /// The kernel's receive buffer in bytes (`SO_RCVBUF`). What arrives while it is full is dropped.
    pub receive_buffer: Option<usize>,
}
