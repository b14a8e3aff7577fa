//! The steps of listening and connecting that channels and blocking sockets share.

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use crate::platform::{self, Listener, SocketOptions, Stream};

/// A Unix socket whose backlog is full is tried again this often, since no event tells of room.
pub(crate) const BACKLOG_RETRY: Duration = Duration::from_millis(5);

/// One place that a stream socket can be bound or connected to.
#[derive(Clone)]
pub(crate) enum Target {
    Ip(SocketAddr),
    Unix(PathBuf),
}

impl Target {
    /// Starts to connect. If that would block, call it again after [`BACKLOG_RETRY`].
    pub(crate) fn connect(&self, options: &SocketOptions) -> io::Result<Box<dyn Stream>> {
        match self {
            Self::Ip(address) => platform::current().network.connect(*address, options),
            Self::Unix(path) => platform::current().network.connect_unix(path, options),
        }
    }
}

/// Listens on the first of `targets` that can be bound, or fails as the first did.
pub(crate) fn listen(targets: &[Target], options: &SocketOptions) -> io::Result<Box<dyn Listener>> {
    first_that_works(targets, |target| match target {
        Target::Ip(address) => platform::current().network.listen(address, options),
        Target::Unix(path) => platform::current().network.listen_unix(&path, options),
    })
}

/// Tries each of `addresses` in turn. If all fail, it fails as the first did.
pub(crate) fn first_that_works<A: Clone, T>(
    addresses: &[A],
    attempt: impl Fn(A) -> io::Result<T>,
) -> io::Result<T> {
    let (first, others) = addresses.split_first().expect("an address resolves to at least one");
    attempt(first.clone())
        .or_else(|error| others.iter().find_map(|a| attempt(a.clone()).ok()).ok_or(error))
}

/// Both addresses, once the connect has succeeded.
pub(crate) fn connect_progress(
    stream: &dyn Stream,
) -> io::Result<Option<(SocketAddr, SocketAddr)>> {
    if let Some(error) = stream.take_error()? {
        return Err(error);
    }
    match (stream.local_addr()?, stream.peer_addr()) {
        // With nothing listening on a local port, a socket that is given that very port as its own
        // connects to itself.
        (local, Ok(peer)) if local == peer && peer != platform::NO_ADDRESS => {
            Err(io::ErrorKind::ConnectionRefused.into())
        }
        (local, Ok(peer)) => Ok(Some((local, peer))),
        (_, Err(error)) if error.kind() == io::ErrorKind::NotConnected => Ok(None),
        (_, Err(error)) => Err(error),
    }
}
