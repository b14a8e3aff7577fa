//! A call, as its handler and the server's hooks see it.

use std::any::Any;
use std::net::SocketAddr;
use std::time::Duration;

use tickwire::{Channel, ChannelId, Promise};

use crate::wire::ApplicationError;
use crate::{Method, Outcome};

/// One call on a server: its method, and the connection that it came on.
#[derive(Clone, Debug)]
pub struct Request {
    pub(super) method: &'static Method,
    pub(super) seqid: i32,
    pub(super) channel: Channel<Vec<u8>>,
}

/// Runs around each call of a known method, on the thread that runs its handler.
///
/// Hooks' `before`s run in the order added, until one refuses. Every hook's `after` then runs, in
/// the reverse order, however the call has ended.
#[allow(unused_variables)]
pub trait ServerHook: Send + Sync + 'static {
    /// Runs before the arguments are decoded. An error is the call's answer, and its handler does
    /// not run. A panic refuses the call too.
    fn before(&self, request: &Request) -> Result<(), ApplicationError> {
        Ok(())
    }

    /// Runs before the reply is sent. `elapsed` leaves out the time that the call was queued.
    fn after(&self, request: &Request, outcome: Outcome<'_>, elapsed: Duration) {}
}

impl Request {
    /// One that all the calls of `channel` fill in, which saves each a clone of the handle.
    pub(super) fn blank(channel: Channel<Vec<u8>>) -> Self {
        Self { method: &Method { service: "", name: "", oneway: false }, seqid: 0, channel }
    }

    /// What is called.
    pub fn method(&self) -> &'static Method {
        self.method
    }

    /// The caller's number for the call. Some clients always send 0.
    pub fn seqid(&self) -> i32 {
        self.seqid
    }

    /// The caller's address.
    pub fn peer_addr(&self) -> SocketAddr {
        self.channel.peer_addr()
    }

    /// The address that was called.
    pub fn local_addr(&self) -> SocketAddr {
        self.channel.local_addr()
    }

    /// The id of the connection, as the log shows it.
    pub fn connection(&self) -> ChannelId {
        self.channel.id()
    }

    /// Finishes when the connection has closed. A handler is never cancelled, so one that waits
    /// long for an event should wait for this too.
    pub fn connection_closed(&self) -> Promise<()> {
        self.channel.closed()
    }

    /// A copy of the connection's attribute of type `A`.
    pub fn attribute<A: Any + Clone>(&self) -> Option<A> {
        self.channel.attribute()
    }

    /// Keeps `value` for the later calls on this connection, such as who has logged in. Returns
    /// the one before.
    pub fn set_attribute<A: Any + Send>(&self, value: A) -> Option<A> {
        self.channel.set_attribute(value)
    }

    /// Takes the connection's attribute of type `A`.
    pub fn remove_attribute<A: Any + Send>(&self) -> Option<A> {
        self.channel.remove_attribute()
    }
}
