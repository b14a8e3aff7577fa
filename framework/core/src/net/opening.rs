//! The steps of listening and connecting that channels and blocking sockets share.

use std::io;
use std::net::SocketAddr;

use crate::platform::{self, Listener, SocketOptions, Stream};

/// Listens on the first of `addresses` that can be bound, or fails as the first did.
pub(crate) fn listen(
    addresses: &[SocketAddr],
    options: &SocketOptions,
) -> io::Result<Box<dyn Listener>> {
    first_that_works(addresses, |address| platform::current().network.listen(address, options))
}

/// Tries each of `addresses` in turn. If all fail, it fails as the first did.
pub(crate) fn first_that_works<T>(
    addresses: &[SocketAddr],
    attempt: impl Fn(SocketAddr) -> io::Result<T>,
) -> io::Result<T> {
    let (first, others) = addresses.split_first().expect("an address resolves to at least one");
    attempt(*first).or_else(|error| others.iter().find_map(|a| attempt(*a).ok()).ok_or(error))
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
        (local, Ok(peer)) if local == peer => Err(io::ErrorKind::ConnectionRefused.into()),
        (local, Ok(peer)) => Ok(Some((local, peer))),
        (_, Err(error)) if error.kind() == io::ErrorKind::NotConnected => Ok(None),
        (_, Err(error)) => Err(error),
    }
}
