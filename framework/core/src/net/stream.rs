//! A blocking connection.

use std::fmt;
use std::io::{self, IoSlice, Read, Write};
use std::net::{Shutdown, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use super::patience::{check_timeout, persist};
use super::{Address, BACKLOG_RETRY, SocketOptions, Target, UnixPeer, connect_progress};
use crate::platform::{Direction, Stream, Wait};
use crate::sync::Mutex;
use crate::time::Instant;
use crate::{Error, ErrorKind, Result, inbox};

/// The most that one read takes.
const LONGEST_READ: usize = 64 << 10;

/// A connection whose calls block, in place of `std::net::TcpStream`.
///
/// One thread can read while another writes, through `&TcpStream` or
/// [`try_clone`](Self::try_clone), and a [`shutdown`](Self::shutdown) ends the other's wait. On a
/// loop that serves sockets, connecting, reading and writing always fail.
///
/// Unlike std's, it has no-delay on, gives up a connect after 30 s, takes its options when it is
/// made, and reports a timeout as [`io::ErrorKind::TimedOut`] on every system. It takes the
/// [`Address`] of a Unix socket too.
pub struct TcpStream(Arc<Shared>);

struct Shared {
    socket: Box<dyn Stream>,
    timeouts: Mutex<Timeouts>,
}

#[derive(Default)]
struct Timeouts {
    read: Option<Duration>,
    write: Option<Duration>,
}

impl TcpStream {
    pub(super) fn new(socket: Box<dyn Stream>) -> Self {
        Self(Arc::new(Shared { socket, timeouts: Mutex::default() }))
    }

    /// Connects within 30 s. Each address is tried in turn, with an equal share of the time that
    /// is left. An error names the address and the cause.
    #[track_caller]
    pub fn connect(address: impl Into<Address>) -> io::Result<Self> {
        Self::connect_timeout(address, Duration::from_secs(30))
    }

    /// As [`connect`](Self::connect), within `timeout`. The look-up of a name counts towards that,
    /// but is not cut short.
    #[track_caller]
    pub fn connect_timeout(address: impl Into<Address>, timeout: Duration) -> io::Result<Self> {
        Self::connect_with(address, timeout, &SocketOptions::default())
    }

    /// As [`connect_timeout`](Self::connect_timeout), with options.
    #[track_caller]
    pub fn connect_with(
        address: impl Into<Address>,
        timeout: Duration,
        options: &SocketOptions,
    ) -> io::Result<Self> {
        inbox::check_may_block("a call on a blocking socket")?;
        let address = address.into();
        let socket = connect_to_any(&address, timeout, options, Wait::new("a connect"));
        Ok(Self::new(socket.map_err(|e| e.context(format_args!("cannot connect to {address}")))?))
    }

    /// How long a read may wait for its first byte; for ever by default. Zero is refused.
    pub fn set_read_timeout(&self, timeout: Option<Duration>) -> io::Result<()> {
        self.0.timeouts.lock().read = check_timeout(timeout)?;
        Ok(())
    }

    /// How long a write may wait for room; for ever by default. Zero is refused.
    pub fn set_write_timeout(&self, timeout: Option<Duration>) -> io::Result<()> {
        self.0.timeouts.lock().write = check_timeout(timeout)?;
        Ok(())
    }

    /// See [`set_read_timeout`](Self::set_read_timeout).
    pub fn read_timeout(&self) -> io::Result<Option<Duration>> {
        Ok(self.0.timeouts.lock().read)
    }

    /// See [`set_write_timeout`](Self::set_write_timeout).
    pub fn write_timeout(&self) -> io::Result<Option<Duration>> {
        Ok(self.0.timeouts.lock().write)
    }

    /// Shuts one or both directions.
    pub fn shutdown(&self, how: Shutdown) -> io::Result<()> {
        self.0.socket.shutdown(how)
    }

    /// Makes the coming close a reset, which discards what is unsent.
    pub fn reset_on_close(&self) -> io::Result<()> {
        self.0.socket.reset_on_close()
    }

    /// Another handle to the socket and its timeouts. The socket closes when the last is dropped.
    /// It never fails.
    pub fn try_clone(&self) -> io::Result<Self> {
        Ok(Self(self.0.clone()))
    }

    /// This end's address.
    pub fn local_addr(&self) -> io::Result<SocketAddr> {
        self.0.socket.local_addr()
    }

    /// The other end's address.
    pub fn peer_addr(&self) -> io::Result<SocketAddr> {
        self.0.socket.peer_addr()
    }

    /// Who is at the other end, if this is a Unix socket.
    pub fn unix_peer(&self) -> io::Result<Option<UnixPeer>> {
        self.0.socket.unix_peer()
    }

    /// Takes the socket's pending error.
    pub fn take_error(&self) -> io::Result<Option<io::Error>> {
        self.0.socket.take_error()
    }

    /// The options in force, as the system reports them.
    pub fn options(&self) -> io::Result<SocketOptions> {
        self.0.socket.options()
    }
}

fn connect_to_any(
    address: &Address,
    timeout: Duration,
    options: &SocketOptions,
    wait: Wait,
) -> Result<Box<dyn Stream>> {
    let deadline = Instant::now() + timeout;
    let found = address.targets()?;
    let mut failure = None;
    for (tried, target) in found.iter().enumerate() {
        let share = (deadline - Instant::now()) / (found.len() - tried) as u32;
        let attempt = begin_connect(target, options, deadline).and_then(|socket| {
            let connected = || connect_progress(&*socket)?.ok_or(io::ErrorKind::WouldBlock.into());
            persist(&*socket, Direction::Write, Some(share), wait, connected).map(|_| socket)
        });
        match attempt.map_err(Error::from) {
            Ok(socket) => return Ok(socket),
            // Its message would give the share, not the whole.
            Err(error) => failure = Some(error).filter(|e| e.kind() != ErrorKind::TimedOut),
        }
    }
    Err(failure.unwrap_or_else(|| crate::promise::timed_out(timeout)))
}

fn begin_connect(
    target: &Target,
    options: &SocketOptions,
    deadline: Instant,
) -> io::Result<Box<dyn Stream>> {
    while Instant::now() < deadline {
        match target.connect(options) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                crate::thread::sleep(BACKLOG_RETRY)
            }
            outcome => return outcome,
        }
    }
    Err(io::ErrorKind::TimedOut.into())
}

impl Read for &TcpStream {
    #[track_caller]
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (socket, timeout) = (&*self.0.socket, self.read_timeout()?);
        // The platform fills a vector to its capacity, which `with_capacity` makes exact.
        let mut bytes = Vec::with_capacity(buffer.len().min(LONGEST_READ));
        let read = || if buffer.is_empty() { Ok(0) } else { socket.read(&mut bytes) };
        let count = persist(socket, Direction::Read, timeout, Wait::new("bytes to read"), read)?;
        buffer[..count].copy_from_slice(&bytes);
        Ok(count)
    }
}

impl Write for &TcpStream {
    #[track_caller]
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_vectored(&[IoSlice::new(bytes)])
    }

    #[track_caller]
    fn write_vectored(&mut self, parts: &[IoSlice<'_>]) -> io::Result<usize> {
        let (socket, timeout) = (&*self.0.socket, self.write_timeout()?);
        // Linux refuses more than `IOV_MAX` parts.
        let write = || socket.write(&parts[..parts.len().min(1024)]);
        persist(socket, Direction::Write, timeout, Wait::new("room to write"), write)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Read for TcpStream {
    #[track_caller]
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        (&*self).read(buffer)
    }
}

impl Write for TcpStream {
    #[track_caller]
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        (&*self).write(bytes)
    }

    #[track_caller]
    fn write_vectored(&mut self, parts: &[IoSlice<'_>]) -> io::Result<usize> {
        (&*self).write_vectored(parts)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl fmt::Debug for TcpStream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TcpStream")
            .field("local", &self.local_addr().ok())
            .field("peer", &self.peer_addr().ok())
            .finish()
    }
}
