//! One connection, lent out.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use bytes::Bytes;

use super::dispatch::Shared;
use super::ledger::Pooled;
use crate::Channel;

/// The use of one of a [`Pool`](super::Pool)'s channels. Dropping it returns the channel, so keep
/// no clone of that.
///
/// A connection that still owes a reply must not be lent again, or the next user would get that
/// reply. A panic discards the connection. To be safe from early returns and dropped futures too,
/// bracket each exchange with [`set_reusable`](Self::set_reusable).
#[must_use = "the connection goes back to the pool when this is dropped"]
pub struct Lease<Out: 'static = Bytes> {
    pool: Arc<Shared<Out>>,
    /// There until the drop.
    connection: Option<Pooled<Out>>,
    reusable: bool,
}

impl<Out> Lease<Out> {
    pub(super) fn new(pool: Arc<Shared<Out>>, connection: Pooled<Out>) -> Self {
        Self { pool, connection: Some(connection), reusable: true }
    }

    /// Whether the connection has been lent before, or has lain idle. The server may have closed
    /// such a one just now, so a request that fails on it, and is safe to repeat, deserves another
    /// try.
    pub fn is_reused(&self) -> bool {
        self.connection().reused
    }

    /// Says whether the drop should return the connection, as it does at first, or abort it. Set it
    /// false before a request, and true once the whole reply is in.
    pub fn set_reusable(&mut self, reusable: bool) {
        self.reusable = reusable;
    }

    /// Aborts the connection, and frees its slot. To send what is queued first,
    /// [`close`](Channel::close) the channel and drop the lease.
    pub fn discard(mut self) {
        self.reusable = false;
    }

    fn connection(&self) -> &Pooled<Out> {
        self.connection.as_ref().expect("it is there until the drop")
    }
}

impl<Out> Deref for Lease<Out> {
    type Target = Channel<Out>;

    fn deref(&self) -> &Channel<Out> {
        &self.connection().channel
    }
}

impl<Out> Drop for Lease<Out> {
    fn drop(&mut self) {
        let Some(connection) = self.connection.take() else { return };
        if !self.reusable || std::thread::panicking() {
            connection.channel.abort();
        }
        self.pool.update(|ledger, now| ledger.take_back(connection, now));
    }
}

impl<Out> fmt::Debug for Lease<Out> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Lease({})", **self)
    }
}
