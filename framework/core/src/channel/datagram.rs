//! The messages of a UDP channel.

use std::net::SocketAddr;

use bytes::Bytes;

use super::Message;

/// One datagram, or what its bytes stand for, with the address at the other end.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Datagram<T = Bytes> {
    /// Where it came from, or where it is to go. A reply keeps it.
    pub peer: SocketAddr,
    /// What it carries.
    pub payload: T,
}

impl<T> Datagram<T> {
    /// A datagram for `peer`.
    pub fn new(peer: SocketAddr, payload: impl Into<T>) -> Self {
        Self { peer, payload: payload.into() }
    }
}

impl<T: Message> Message for Datagram<T> {
    fn size(&self) -> usize {
        self.payload.size()
    }
}
