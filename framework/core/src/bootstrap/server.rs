//! Servers.

use std::fmt;
use std::net::SocketAddr;
use std::sync::Arc;

use super::acceptor::{Acceptor, Admission, Listening};
use super::{Recipe, resolve_then};
use crate::net::{Address, SocketOptions};
use crate::{ChannelLimits, EventLoopGroup, Pipeline, Promise};

/// A listening socket, whose connections become channels on a group of workers.
///
/// It listens until it is closed or either of its groups shuts down. Handles can be cloned, and
/// each keeps those groups running.
///
/// ```
/// use tickwire::codec::Lines;
/// use tickwire::{EventLoopGroup, Server};
///
/// let workers = EventLoopGroup::new(2)?;
/// let server = Server::builder(&workers)
///     .pipeline(|p| {
///         p.codec(Lines::new(8192)).on_read(|ctx, line| {
///             ctx.send(line);
///             Ok(())
///         })
///     })
///     .bind("127.0.0.1:0")
///     .wait()?;
/// println!("listening on {}", server.local_addr());
/// server.close().wait()?;
/// # Ok::<(), tickwire::Error>(())
/// ```
#[derive(Clone)]
pub struct Server {
    listening: Arc<Listening>,
    _groups: [EventLoopGroup; 2],
}

/// The settings of a [`Server`]. [`pipeline`](Self::pipeline) comes last.
#[derive(Clone, Debug)]
#[must_use]
pub struct ServerBuilder {
    workers: EventLoopGroup,
    boss: EventLoopGroup,
    options: SocketOptions,
    limits: ChannelLimits,
    admission: Admission,
}

/// A server that is ready to [`bind`](Self::bind), to one address or several.
#[derive(Clone)]
#[must_use]
pub struct ServerBootstrap {
    workers: EventLoopGroup,
    boss: EventLoopGroup,
    admission: Admission,
    recipe: Arc<Recipe>,
}

impl Server {
    /// A server whose channels go to the loops of `workers` in turn.
    pub fn builder(workers: &EventLoopGroup) -> ServerBuilder {
        ServerBuilder {
            workers: workers.clone(),
            boss: workers.clone(),
            options: SocketOptions::default(),
            limits: ChannelLimits::default(),
            admission: Admission { max_connections: usize::MAX, one_per_loop: false },
        }
    }

    /// The address that it listens on, with the real port if zero was asked for. For a Unix socket it
    /// is `0.0.0.0:0`.
    pub fn local_addr(&self) -> SocketAddr {
        self.listening.address
    }

    /// What a client on this host connects to: [`local_addr`](Self::local_addr), or the path of a
    /// Unix socket.
    pub fn address(&self) -> Address {
        self.listening.place()
    }

    /// How many of its connections are open.
    pub fn connections(&self) -> usize {
        self.listening.connections()
    }

    /// Leaves further connections in the backlog, until [`resume_accepting`](Self::resume_accepting).
    /// Those that are on their way to a worker still arrive.
    pub fn pause_accepting(&self) {
        self.listening.set_paused(true);
    }

    /// Accepts again, starting with the backlog.
    pub fn resume_accepting(&self) {
        self.listening.set_paused(false);
    }

    /// Stops listening, and returns [`closed`](Self::closed). Its connections stay open.
    pub fn close(&self) -> Promise<()> {
        self.listening.close();
        self.closed()
    }

    /// As [`close`](Self::close), after accepting the connections that wait in the backlog, whose
    /// clients may have sent a request already. A plain close resets those. They are accepted even
    /// if [no loop is vacant](ServerBuilder::one_connection_per_loop).
    pub fn close_after_backlog(&self) -> Promise<()> {
        self.listening.close_after_backlog();
        self.closed()
    }

    /// Succeeds once the listening socket is closed.
    pub fn closed(&self) -> Promise<()> {
        self.listening.closed.clone()
    }
}

impl ServerBuilder {
    /// Accepts on a loop of `boss`, and not on one of the workers'.
    pub fn boss(self, boss: &EventLoopGroup) -> Self {
        Self { boss: boss.clone(), ..self }
    }

    /// The options of the listener and its connections.
    pub fn options(self, options: SocketOptions) -> Self {
        Self { options, ..self }
    }

    /// The bounds on each channel.
    pub fn limits(self, limits: ChannelLimits) -> Self {
        Self { limits, ..self }
    }

    /// While this many connections are open, a further one is reset at once. By default the
    /// process's limit on descriptors is the only cap, and further ones wait in the backlog.
    pub fn max_connections(self, max_connections: usize) -> Self {
        Self { admission: Admission { max_connections, ..self.admission }, ..self }
    }

    /// Gives each connection a loop to itself. While all are taken, further connections wait in
    /// the backlog. On loops that [`may_block`](crate::GroupBuilder::may_block), this is the
    /// classic server with a pool of threads.
    pub fn one_connection_per_loop(self) -> Self {
        Self { admission: Admission { one_per_loop: true, ..self.admission }, ..self }
    }

    /// Sets the closure that builds each channel's pipeline, on that channel's loop.
    pub fn pipeline<In, Out>(
        self,
        stages: impl Fn(Pipeline<'_>) -> Pipeline<'_, In, Out> + Send + Sync + 'static,
    ) -> ServerBootstrap {
        let Self { workers, boss, options, limits, admission } = self;
        ServerBootstrap { workers, boss, admission, recipe: Recipe::new(options, limits, stages) }
    }
}

impl ServerBootstrap {
    /// Listens on the first of the addresses that can be bound. An error names the address.
    #[must_use = "a failure to bind shows only in the promise"]
    pub fn bind(&self, address: impl Into<Address>) -> Promise<Server> {
        let (this, address) = (self.clone(), address.into());
        // Accepting beside the workers must not take a turn from the first of them.
        let boss = if self.boss == self.workers { &self.boss.loops()[0] } else { self.boss.next() };
        let (completer, promise) = boss.promise();
        let _ = resolve_then(boss, address.clone(), Address::targets, move |local, addresses| {
            if !completer.commit() {
                return;
            }
            let Self { workers, boss, admission, recipe } = this;
            let listening = addresses
                .and_then(|found| Acceptor::start(&local, &found, &workers, recipe, admission))
                .map_err(|error| error.context(format_args!("cannot bind {address}")));
            let _groups = [workers, boss];
            completer.complete(listening.map(|listening| Server { listening, _groups }));
        });
        promise
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Server").field(&format_args!("{}", self.address())).finish()
    }
}

impl fmt::Debug for ServerBootstrap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ServerBootstrap").field("workers", &self.workers).finish_non_exhaustive()
    }
}
