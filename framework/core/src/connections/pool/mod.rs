//! A pool of connections.
//!
//! The `ledger` decides what happens next, under a lock; `dispatch` does it, outside the lock.

mod dispatch;
mod lease;
mod ledger;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use dispatch::Shared;
pub use lease::Lease;
use ledger::Limits;

use super::dialer::Dialer;
use crate::net::Address;
use crate::{Channel, Client, Error, ErrorKind, EventLoopGroup, Promise, Result};

/// Lends out connections, each to one user at a time, and makes them as they are needed.
///
/// Leases and connects in flight together stay within the maximum. Waiters are served in order.
/// The connection used last is lent first, so that spare ones grow idle and are closed. Handles can
/// be cloned and sent anywhere, and keep the group running. Dropping the last closes the pool.
///
/// ```
/// # use tickwire::codec::Lines;
/// # use tickwire::{Client, EventLoopGroup, Pool, Server};
/// # let group = EventLoopGroup::new(1)?;
/// # let server = Server::builder(&group).pipeline(|p| p).bind("127.0.0.1:0").wait()?;
/// let client = Client::builder(&group).pipeline(|p| p.codec(Lines::new(8192)));
/// let pool = Pool::builder(&client, server.local_addr()).max_connections(4).build()?;
/// let lease = pool.acquire().wait()?;
/// lease.send("hello".into())?;
/// drop(lease);
/// assert!(pool.acquire().wait()?.is_reused());
/// # Ok::<(), tickwire::Error>(())
/// ```
pub struct Pool<Out: 'static = Bytes>(Arc<Owner<Out>>);

struct Owner<Out: 'static> {
    shared: Arc<Shared<Out>>,
    _group: EventLoopGroup,
}

/// The settings of a [`Pool`].
#[must_use]
pub struct PoolBuilder<Out = Bytes> {
    group: EventLoopGroup,
    dialer: Dialer<Out>,
    limits: Limits,
    health_check: Option<HealthCheck<Out>>,
}

type HealthCheck<Out> = Box<dyn Fn(&Channel<Out>) -> Promise<()> + Send + Sync>;

/// What a [`Pool`] holds at one moment.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct PoolStats {
    /// The connections that are lent out.
    pub leased: usize,
    /// The open connections that are not.
    pub idle: usize,
    /// The connects and health checks in flight.
    pub connecting: usize,
    /// The acquires that have no connection yet.
    pub waiting: usize,
}

impl<Out: 'static> Pool<Out> {
    /// A pool of connections to `address`, made by `client`.
    pub fn builder(client: &Client<Out>, address: impl Into<Address>) -> PoolBuilder<Out> {
        PoolBuilder::new(client.group(), Dialer::to(client, address.into()))
    }

    /// A pool whose every connection comes from a call of `connect`, on any thread: to choose among
    /// servers, or to log in first.
    ///
    /// The closure must not block. Its promise holds a slot, so it must finish in time; and it must
    /// leave no channel open if it fails or is cancelled.
    pub fn builder_with(
        group: &EventLoopGroup,
        connect: impl FnMut() -> Promise<Channel<Out>> + Send + 'static,
    ) -> PoolBuilder<Out> {
        PoolBuilder::new(group, Dialer::new(connect))
    }

    /// Promises a connection: an idle one, or else the first to be returned or made.
    ///
    /// It fails if too many are waiting, at the timeout, when the pool closes, or with the error of
    /// a connect that it was relying on. It can be cancelled until it succeeds. However it ends, and
    /// even if the promise is dropped, no slot is lost.
    #[must_use = "the lease is in the promise"]
    pub fn acquire(&self) -> Promise<Lease<Out>> {
        self.0.shared.acquire()
    }

    /// What it holds now.
    pub fn stats(&self) -> PoolStats {
        self.0.shared.ledger.lock().stats()
    }

    /// Fails the waiters and later acquires, cancels the connects, and closes each connection as
    /// soon as it is not lent out. Returns [`closed`](Self::closed). It can be repeated.
    pub fn close(&self) -> Promise<()> {
        self.0.shared.close(closed());
        self.closed()
    }

    /// Succeeds once the pool is closed, and so is every connection that it made.
    pub fn closed(&self) -> Promise<()> {
        self.0.shared.closed.clone()
    }
}

impl<Out: 'static> PoolBuilder<Out> {
    fn new(group: &EventLoopGroup, dialer: Dialer<Out>) -> Self {
        let limits = Limits {
            max_connections: 16,
            max_waiters: 1024,
            acquire_timeout: Duration::from_secs(30),
            idle_timeout: Duration::from_secs(30),
            max_lifetime: Duration::MAX,
            checks_health: false,
        };
        Self { group: group.clone(), dialer, limits, health_check: None }
    }

    /// The most leases and connects in flight, together. 16 by default.
    pub fn max_connections(self, max_connections: usize) -> Self {
        Self { limits: Limits { max_connections, ..self.limits }, ..self }
    }

    /// How many acquires may wait for a slot; a further one fails at once. 1,024 by default.
    pub fn max_waiters(self, max_waiters: usize) -> Self {
        Self { limits: Limits { max_waiters, ..self.limits }, ..self }
    }

    /// How long an acquire may take, with any connect. 30 s by default.
    pub fn acquire_timeout(self, acquire_timeout: Duration) -> Self {
        Self { limits: Limits { acquire_timeout, ..self.limits }, ..self }
    }

    /// A connection that has been idle for this long is closed. 30 s by default. Keep it well below
    /// the server's own, or a request can cross the server's close.
    pub fn idle_timeout(self, idle_timeout: Duration) -> Self {
        Self { limits: Limits { idle_timeout, ..self.limits }, ..self }
    }

    /// A connection this old is not lent again, so that a busy pool follows a name to its new
    /// addresses. There is no limit by default.
    pub fn max_lifetime(self, max_lifetime: Duration) -> Self {
        Self { limits: Limits { max_lifetime, ..self.limits }, ..self }
    }

    /// Has a connection pass `check` before each reuse. If its promise fails or outlasts `timeout`,
    /// the connection is aborted, and the waiter gets another. The closure runs on any thread, and
    /// must not block. By default a connection need only be open.
    pub fn health_check(
        self,
        timeout: Duration,
        check: impl Fn(&Channel<Out>) -> Promise<()> + Send + Sync + 'static,
    ) -> Self {
        let check: HealthCheck<Out> = Box::new(move |channel| check(channel).timeout(timeout));
        let limits = Limits { checks_health: true, ..self.limits };
        Self { limits, health_check: Some(check), ..self }
    }

    /// Makes the pool, which has no connection yet. It fails for text that is no address, and for
    /// a zero that would leave nothing to lend.
    pub fn build(self) -> Result<Pool<Out>> {
        let Self { group, dialer, limits, health_check } = self;
        dialer.check()?;
        limits.check()?;
        let shared = Shared::new(group.next().clone(), dialer, limits, health_check);
        Ok(Pool(Arc::new(Owner { shared, _group: group })))
    }
}

fn closed() -> Error {
    Error::new(ErrorKind::Closed, "the pool is closed")
}

impl<Out> Drop for Owner<Out> {
    fn drop(&mut self) {
        self.shared.close(closed());
        self.shared.dialer.release();
    }
}

impl<Out> Clone for Pool<Out> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<Out> fmt::Debug for Pool<Out> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Pool").field(&self.stats()).finish()
    }
}

impl<Out> fmt::Debug for PoolBuilder<Out> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("PoolBuilder").field(&self.limits).finish()
    }
}
