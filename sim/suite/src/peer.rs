//! The other end of a connection, with no event loop and no manners.
//!
//! It is written on the platform's own sockets, so it runs on both backends and shares no code with
//! the channel under test.

use std::fmt;
use std::io::{self, IoSlice};
use std::net::{Shutdown, SocketAddr};

use tickwire::Result;
use tickwire::bytes::Bytes;
use tickwire::net::{self, Address, SocketOptions};
use tickwire::platform::{self, Direction, Listener, Source, Stream, Wait};
use tickwire::time::Instant;

use crate::PATIENCE;

/// A blocking TCP connection. A call that makes no progress for [`PATIENCE`] fails the test.
pub struct Peer(Box<dyn Stream>);

/// A blocking listener.
pub struct PeerListener(Box<dyn Listener>);

/// `length` bytes in which a lost, repeated or misplaced stretch shows.
pub fn pattern(length: usize) -> Bytes {
    // A prime period, so that it divides no buffer's size.
    let period: Vec<u8> = (0..4099u32).map(|n| (n.wrapping_mul(0x9e37_79b1) >> 24) as u8).collect();
    Bytes::from(period.repeat(length.div_ceil(period.len()))).slice(..length)
}

#[track_caller]
fn blocking<T>(
    socket: &dyn Source,
    direction: Direction,
    mut attempt: impl FnMut() -> io::Result<T>,
) -> Result<T> {
    let deadline = Instant::now() + PATIENCE;
    loop {
        match attempt() {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            outcome => return Ok(outcome?),
        }
        assert!(Instant::now() < deadline, "the peer waited in vain to {direction:?}");
        socket.wait(direction, Some(deadline), Wait::new("the peer's socket"))?;
    }
}

impl Peer {
    /// Options with small buffers, so that a peer that does not read soon holds the writer up.
    pub fn small_buffers() -> SocketOptions {
        let size = Some(32 << 10);
        SocketOptions { send_buffer: size, receive_buffer: size, ..SocketOptions::default() }
    }

    /// Connects to the first address.
    #[track_caller]
    pub fn connect(address: impl Into<Address>) -> Result<Self> {
        Self::connect_with(address, &SocketOptions::default())
    }

    /// As [`connect`](Self::connect), with options.
    #[track_caller]
    pub fn connect_with(address: impl Into<Address>, options: &SocketOptions) -> Result<Self> {
        let stream = platform::current().network.connect(net::resolve(address)?[0], options)?;
        blocking(&*stream, Direction::Write, || match stream.peer_addr() {
            Ok(_) => Ok(()),
            Err(_) => Err(stream.take_error()?.unwrap_or(io::ErrorKind::WouldBlock.into())),
        })?;
        Ok(Self(stream))
    }

    /// Writes all of `bytes`.
    #[track_caller]
    pub fn send(&self, bytes: impl AsRef<[u8]>) -> Result<()> {
        let mut left = bytes.as_ref();
        while !left.is_empty() {
            let write = || self.0.write(&[IoSlice::new(left)]);
            left = &left[blocking(&*self.0, Direction::Write, write)?..];
        }
        Ok(())
    }

    /// Writes what fits now, and says how much that was.
    pub fn offer(&self, bytes: &[u8]) -> Result<usize> {
        match self.0.write(&[IoSlice::new(bytes)]) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => Ok(0),
            outcome => Ok(outcome?),
        }
    }

    /// Offers `bytes` until none has been taken for a tenth of a second, and says how many were.
    /// On a loaded machine that can be too few, but never too many.
    pub fn send_until_stuck(&self, bytes: &[u8]) -> Result<usize> {
        let (mut sent, mut refusals) = (0, 0);
        while sent < bytes.len() && refusals < 20 {
            match self.offer(&bytes[sent..])? {
                0 => {
                    refusals += 1;
                    tickwire::thread::sleep(crate::ms(5));
                }
                taken => (sent, refusals) = (sent + taken, 0),
            }
        }
        Ok(sent)
    }

    /// Reads `count` bytes, or fewer if the stream ends first.
    #[track_caller]
    pub fn receive(&self, count: usize) -> Result<Vec<u8>> {
        let mut received = Vec::new();
        while received.len() < count {
            let mut piece = Vec::with_capacity((count - received.len()).min(64 << 10));
            if blocking(&*self.0, Direction::Read, || self.0.read(&mut piece))? == 0 {
                break;
            }
            received.append(&mut piece);
        }
        Ok(received)
    }

    /// Reads to the end of the stream.
    #[track_caller]
    pub fn receive_all(&self) -> Result<Vec<u8>> {
        self.receive(usize::MAX)
    }

    /// Reads as many bytes as `expected` has, which must be those.
    #[track_caller]
    pub fn expect(&self, expected: impl AsRef<[u8]>) {
        let expected = expected.as_ref();
        compare(&self.receive(expected.len()).expect("the connection failed"), expected);
    }

    /// Reads to the end of the stream, which must be `expected` and end in order.
    #[track_caller]
    pub fn expect_last(&self, expected: impl AsRef<[u8]>) {
        compare(&self.receive_all().expect("the connection failed"), expected.as_ref());
    }

    /// Reads until the connection is reset, which it must be.
    #[track_caller]
    pub fn expect_reset(&self) {
        let outcome = self.receive_all().map(|bytes| bytes.len()).map_err(|error| error.kind());
        assert_eq!(outcome, Err(tickwire::ErrorKind::Io(io::ErrorKind::ConnectionReset)));
    }

    /// Fails if anything has arrived: bytes, the end of the stream or a reset.
    #[track_caller]
    pub fn expect_silence(&self) {
        let outcome = self.0.read(&mut Vec::with_capacity(64)).map_err(|error| error.kind());
        assert_eq!(outcome, Err(io::ErrorKind::WouldBlock));
    }

    /// Sends the end of the stream, and can still read.
    pub fn finish(&self) -> Result<()> {
        Ok(self.0.shutdown(Shutdown::Write)?)
    }

    /// Closes with a reset.
    pub fn reset(self) -> Result<()> {
        Ok(self.0.reset_on_close()?)
    }

    /// The socket itself.
    pub fn stream(&self) -> &dyn Stream {
        &*self.0
    }
}

#[track_caller]
fn compare(received: &[u8], expected: &[u8]) {
    if received != expected {
        let same = received.iter().zip(expected).take_while(|(a, b)| a == b).count();
        let near = |bytes: &[u8]| {
            Bytes::from_iter(bytes[same.saturating_sub(40)..].iter().take(120).copied())
        };
        panic!(
            "received {} bytes and expected {}; they part at byte {same}\nreceived {:?}\nexpected {:?}",
            received.len(),
            expected.len(),
            near(received),
            near(expected),
        );
    }
}

impl PeerListener {
    /// Listens on the first address.
    pub fn bind(address: impl Into<Address>) -> Result<Self> {
        Self::bind_with(address, &SocketOptions::default())
    }

    /// As [`bind`](Self::bind), with options.
    pub fn bind_with(address: impl Into<Address>, options: &SocketOptions) -> Result<Self> {
        Ok(Self(platform::current().network.listen(net::resolve(address)?[0], options)?))
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.0.local_addr().expect("a listener has an address")
    }

    /// Waits for a connection.
    #[track_caller]
    pub fn accept(&self) -> Result<Peer> {
        blocking(&*self.0, Direction::Read, || self.0.accept()).map(|(stream, _)| Peer(stream))
    }
}

impl fmt::Debug for Peer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Peer").field(&self.0.local_addr()).finish()
    }
}

impl fmt::Debug for PeerListener {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("PeerListener").field(&self.address()).finish()
    }
}
