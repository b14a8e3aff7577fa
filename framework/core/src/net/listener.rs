//! A blocking listener.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use super::patience::persist;
use super::{Address, SocketOptions, TcpStream, listen};
use crate::inbox;
use crate::platform::{Direction, Listener, Wait};

/// A listening socket whose calls block, in place of `std::net::TcpListener`.
///
/// It takes the [`Address`] of a Unix socket too.
///
/// Several threads can accept from one. On a loop that serves sockets, binding and accepting fail.
pub struct TcpListener(Arc<dyn Listener>);

impl TcpListener {
    /// Listens on the first of the addresses that can be bound. An error names the address.
    pub fn bind(address: impl Into<Address>) -> io::Result<Self> {
        Self::bind_with(address, &SocketOptions::default())
    }

    /// As [`bind`](Self::bind), with the options of the listener and its connections.
    pub fn bind_with(address: impl Into<Address>, options: &SocketOptions) -> io::Result<Self> {
        inbox::check_may_block("a call on a blocking socket")?;
        let address = address.into();
        let listener = address.targets().and_then(|found| Ok(listen(&found, options)?));
        Ok(Self(listener.map_err(|e| e.context(format_args!("cannot bind {address}")))?.into()))
    }

    /// Blocks until there is a connection, and returns it with its peer's address.
    #[track_caller]
    pub fn accept(&self) -> io::Result<(TcpStream, SocketAddr)> {
        self.accept_timeout(Duration::MAX)
    }

    /// As [`accept`](Self::accept), failing with [`io::ErrorKind::TimedOut`] after `timeout`.
    #[track_caller]
    pub fn accept_timeout(&self, timeout: Duration) -> io::Result<(TcpStream, SocketAddr)> {
        let wait = Wait::new("a connection to accept");
        let (stream, peer) =
            persist(&*self.0, Direction::Read, Some(timeout), wait, || self.0.accept())?;
        Ok((TcpStream::new(stream), peer))
    }

    /// Blocks for each connection in turn. It never ends.
    pub fn incoming(&self) -> impl Iterator<Item = io::Result<TcpStream>> {
        std::iter::repeat_with(|| Ok(self.accept()?.0))
    }

    /// The address that it listens on, with the real port if zero was asked for.
    pub fn local_addr(&self) -> io::Result<SocketAddr> {
        self.0.local_addr()
    }

    /// Another handle to the socket, which closes when the last is dropped. It never fails.
    pub fn try_clone(&self) -> io::Result<Self> {
        Ok(Self(self.0.clone()))
    }
}

impl fmt::Debug for TcpListener {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("TcpListener").field(&self.local_addr().ok()).finish()
    }
}
