//! The steps of listening and connecting that channels and blocking sockets share.

use std::io;
use std::net::SocketAddr;

use crate::platform::{self, Listener, SocketOptions, Stream};

/// Listens on the first of `addresses` that can be bound, or fails as the first did.
pub(crate) fn listen(
    addresses: &[SocketAddr],
    options: &SocketOptions,
) -> io::Result<Box<dyn Listener>> {
    let listen = |address: &SocketAddr| platform::current().network.listen(*address, options);
    let (first, others) = addresses.split_first().expect("an address resolves to at least one");
    listen(first).or_else(|error| others.iter().find_map(|a| listen(a).ok()).ok_or(error))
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
