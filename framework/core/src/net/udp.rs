//! A blocking UDP socket.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use super::patience::{check_timeout, persist};
use super::{Address, UdpOptions, first_that_works, resolve};
use crate::platform::{self, DatagramSocket, Direction, Wait};
use crate::sync::Mutex;
use crate::{Error, ErrorKind, inbox};

/// A UDP socket whose calls block, in place of `std::net::UdpSocket`.
///
/// Threads can share one. On a loop that serves sockets, binding, sending and receiving fail: use
/// a [`Udp`](crate::Udp) channel there.
///
/// Unlike std's, it never cuts a datagram short in silence, and it reports a timeout as
/// [`io::ErrorKind::TimedOut`] on every system.
///
/// ```
/// use tickwire::net::UdpSocket;
///
/// let (near, far) = (UdpSocket::bind("127.0.0.1:0")?, UdpSocket::bind("127.0.0.1:0")?);
/// near.send_to(b"ping", far.local_addr()?)?;
/// let mut buffer = [0; 512];
/// assert_eq!(far.recv_from(&mut buffer)?, (4, near.local_addr()?));
/// # Ok::<(), std::io::Error>(())
/// ```
pub struct UdpSocket(Arc<Shared>);

struct Shared {
    socket: Box<dyn DatagramSocket>,
    read_timeout: Mutex<Option<Duration>>,
    write_timeout: Mutex<Option<Duration>>,
}

impl UdpSocket {
    /// Binds the first of the addresses that can be bound. An error names the address.
    pub fn bind(address: impl Into<Address>) -> io::Result<Self> {
        Self::bind_with(address, &UdpOptions::default())
    }

    /// As [`bind`](Self::bind), with options.
    pub fn bind_with(address: impl Into<Address>, options: &UdpOptions) -> io::Result<Self> {
        inbox::check_may_block("a call on a blocking socket")?;
        let address = address.into();
        let bind = |address| platform::current().network.bind_udp(address, options);
        let socket = resolve(&address)
            .and_then(|found| Ok(first_that_works(&found, bind)?))
            .map_err(|error| error.context(format_args!("cannot bind {address}")))?;
        let (read_timeout, write_timeout) = Default::default();
        Ok(Self(Arc::new(Shared { socket, read_timeout, write_timeout })))
    }

    /// Sets the peer for [`send`](Self::send), and hears no one else from now on. Nothing is sent.
    ///
    /// When a datagram then finds no socket at the peer, a later send or receive may fail with
    /// [`io::ErrorKind::ConnectionRefused`], in place of doing its work.
    pub fn connect(&self, address: impl Into<Address>) -> io::Result<()> {
        let address = address.into();
        let connect = |peer| self.0.socket.connect(peer);
        let connected = resolve(&address).and_then(|found| Ok(first_that_works(&found, connect)?));
        Ok(connected.map_err(|error| error.context(format_args!("cannot connect to {address}")))?)
    }

    /// Sends `bytes` as one datagram to the first of the addresses, and returns their number.
    #[track_caller]
    pub fn send_to(&self, bytes: &[u8], address: impl Into<Address>) -> io::Result<usize> {
        self.transmit(bytes, Some(resolve(address)?[0]))
    }

    /// As [`send_to`](Self::send_to), to the peer.
    #[track_caller]
    pub fn send(&self, bytes: &[u8]) -> io::Result<usize> {
        self.transmit(bytes, None)
    }

    #[track_caller]
    fn transmit(&self, bytes: &[u8], to: Option<SocketAddr>) -> io::Result<usize> {
        let (socket, timeout) = (&*self.0.socket, self.write_timeout()?);
        let send = || socket.send(bytes, to).map(|()| bytes.len());
        persist(socket, Direction::Write, timeout, Wait::new("room to send"), send)
    }

    /// Blocks for a datagram, and returns its length and its source.
    ///
    /// One that is longer than `buffer` is used up, and gives [`io::ErrorKind::InvalidData`].
    #[track_caller]
    pub fn recv_from(&self, buffer: &mut [u8]) -> io::Result<(usize, SocketAddr)> {
        let (socket, timeout) = (&*self.0.socket, self.read_timeout()?);
        let wait = Wait::new("a datagram");
        let (length, from) =
            persist(socket, Direction::Read, timeout, wait, || socket.receive(buffer))?;
        if length > buffer.len() {
            let error = oversized(length, from, buffer.len(), "the buffer");
            return Err(io::Error::new(io::ErrorKind::InvalidData, error));
        }
        Ok((length, from))
    }

    /// As [`recv_from`](Self::recv_from), without the source.
    #[track_caller]
    pub fn recv(&self, buffer: &mut [u8]) -> io::Result<usize> {
        Ok(self.recv_from(buffer)?.0)
    }

    /// How long a receive may wait; for ever by default. Zero is refused.
    pub fn set_read_timeout(&self, timeout: Option<Duration>) -> io::Result<()> {
        *self.0.read_timeout.lock() = check_timeout(timeout)?;
        Ok(())
    }

    /// How long a send may wait for room; for ever by default. Zero is refused.
    pub fn set_write_timeout(&self, timeout: Option<Duration>) -> io::Result<()> {
        *self.0.write_timeout.lock() = check_timeout(timeout)?;
        Ok(())
    }

    /// See [`set_read_timeout`](Self::set_read_timeout).
    pub fn read_timeout(&self) -> io::Result<Option<Duration>> {
        Ok(*self.0.read_timeout.lock())
    }

    /// See [`set_write_timeout`](Self::set_write_timeout).
    pub fn write_timeout(&self) -> io::Result<Option<Duration>> {
        Ok(*self.0.write_timeout.lock())
    }

    /// The address that it is bound to, with the real port if zero was asked for.
    pub fn local_addr(&self) -> io::Result<SocketAddr> {
        self.0.socket.local_addr()
    }

    /// The address that it is connected to.
    pub fn peer_addr(&self) -> io::Result<SocketAddr> {
        self.0.socket.peer_addr()
    }

    /// Takes the socket's pending error.
    pub fn take_error(&self) -> io::Result<Option<io::Error>> {
        self.0.socket.take_error()
    }

    /// Another handle to the socket and its timeouts. The socket closes when the last is dropped.
    /// It never fails.
    pub fn try_clone(&self) -> io::Result<Self> {
        Ok(Self(self.0.clone()))
    }
}

/// The error for a datagram that did not fit in the `room` that `limit` gave it.
pub(crate) fn oversized(length: usize, from: SocketAddr, room: usize, limit: &str) -> Error {
    let message =
        format!("a datagram of {length} bytes from {from} exceeds the {room} bytes of {limit}");
    Error::new(ErrorKind::FrameTooLong, message)
}

impl fmt::Debug for UdpSocket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("UdpSocket")
            .field("local", &self.local_addr().ok())
            .field("peer", &self.peer_addr().ok())
            .finish()
    }
}
