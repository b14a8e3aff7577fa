//! A server's settings, and putting it together.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use tickwire::handlers::Idle;
use tickwire::net::{Address, KeepAlive, SocketOptions};
use tickwire::{ChannelLimits, Result};

use super::dispatch::Dispatcher;
use super::model::Plan;
use super::router::Router;
use super::session::Session;
use super::workers::Workers;
use super::{Model, Processor, Server, ServerHook};
use crate::transport::{Encoding, Messages};
use crate::wire::{Limits, Protocol};
use crate::{Transport, require_nonzero};

/// The settings of a [`Server`]. [`bind`](Self::bind) comes last.
#[must_use]
pub struct ServerBuilder {
    services: Vec<(Option<String>, Processor)>,
    hooks: Vec<Box<dyn ServerHook>>,
    encoding: Encoding,
    plan: Plan,
    concurrent_calls: usize,
    max_calls: usize,
    max_connections: usize,
    idle_timeout: Option<Duration>,
    shutdown_timeout: Duration,
    options: SocketOptions,
    channel_limits: ChannelLimits,
    #[cfg(feature = "tls")]
    tls: Option<tickwire::tls::ServerTls>,
}

impl ServerBuilder {
    pub(super) fn new() -> Self {
        // A caller that has lost its power would otherwise keep a thread of a pool for ever.
        let keep_alive = KeepAlive {
            idle: Duration::from_secs(30),
            interval: Duration::from_secs(10),
            probes: 3,
        };
        Self {
            services: Vec::new(),
            hooks: Vec::new(),
            encoding: Encoding::default(),
            plan: Plan::default(),
            concurrent_calls: 1,
            max_calls: 1 << 16,
            max_connections: usize::MAX,
            idle_timeout: None,
            shutdown_timeout: Duration::from_secs(15),
            options: SocketOptions { keep_alive: Some(keep_alive), ..SocketOptions::default() },
            channel_limits: ChannelLimits::default(),
            #[cfg(feature = "tls")]
            tls: None,
        }
    }

    /// Serves `processor` to clients that do not multiplex.
    pub fn service(mut self, processor: impl Into<Processor>) -> Self {
        self.services.push((None, processor.into()));
        self
    }

    /// Serves `processor` to clients that ask for `name`, as a `TMultiplexedProcessor` does.
    pub fn multiplexed(mut self, name: impl Into<String>, processor: impl Into<Processor>) -> Self {
        self.services.push((Some(name.into()), processor.into()));
        self
    }

    /// Adds a hook around each call.
    pub fn hook(mut self, hook: impl ServerHook) -> Self {
        self.hooks.push(Box::new(hook));
        self
    }

    /// Binary by default.
    pub fn protocol(self, protocol: Protocol) -> Self {
        Self { encoding: Encoding { protocol, ..self.encoding }, ..self }
    }

    /// Framed by default. Every model serves both.
    pub fn transport(self, transport: Transport) -> Self {
        Self { encoding: Encoding { transport, ..self.encoding }, ..self }
    }

    /// The bounds on each call and reply.
    pub fn limits(self, limits: Limits) -> Self {
        Self { encoding: Encoding { limits, ..self.encoding }, ..self }
    }

    /// The threaded selector by default.
    pub fn model(self, model: Model) -> Self {
        Self { plan: Plan { model, ..self.plan }, ..self }
    }

    /// How many threads serve connections: by default 64 in a thread pool, and one for each core
    /// in a threaded selector. The other models have one.
    pub fn threads(self, threads: usize) -> Self {
        Self { plan: Plan { threads: Some(threads), ..self.plan }, ..self }
    }

    /// How many threads run handlers, in the two models that have workers: four for each core by
    /// default. A threaded selector whose handlers are all async has none by default; give zero
    /// if they are plain but never block, which is several times faster.
    pub fn workers(self, workers: usize) -> Self {
        Self { plan: Plan { workers: Some(workers), ..self.plan }, ..self }
    }

    /// How many calls of one connection may run at once. Replies keep the order of the requests
    /// regardless. It is 1 by default, so that each call sees what the one before has done.
    pub fn concurrent_calls(self, concurrent_calls: usize) -> Self {
        Self { concurrent_calls, ..self }
    }

    /// While this many calls wait for a worker, run on one or are pending futures, a further one
    /// is answered with an exception. A connection's calls count up to its
    /// [`concurrent_calls`](Self::concurrent_calls). 65,536 by default.
    pub fn max_calls(self, max_calls: usize) -> Self {
        Self { max_calls, ..self }
    }

    /// While this many connections are open, a further one is reset. There is no limit by default.
    pub fn max_connections(self, max_connections: usize) -> Self {
        Self { max_connections, ..self }
    }

    /// Closes a connection that has had no call in progress, and no byte, for this long. By
    /// default none is closed, since Apache's clients do not reconnect.
    pub fn idle_timeout(self, idle_timeout: Duration) -> Self {
        Self { idle_timeout: Some(idle_timeout), ..self }
    }

    /// How long a [shutdown](Server::shutdown) waits for calls. 15 s by default.
    pub fn shutdown_timeout(self, shutdown_timeout: Duration) -> Self {
        Self { shutdown_timeout, ..self }
    }

    /// The options of the sockets. By default keep-alive notices a vanished peer in a minute.
    pub fn options(self, options: SocketOptions) -> Self {
        Self { options, ..self }
    }

    /// The bounds on each connection's unsent replies.
    pub fn channel_limits(self, channel_limits: ChannelLimits) -> Self {
        Self { channel_limits, ..self }
    }

    /// Serves TLS alone. A client's certificate is in the [`Session`](tickwire::tls::Session) that
    /// [`Request::attribute`](crate::Request::attribute) gives.
    #[cfg(feature = "tls")]
    pub fn tls(self, tls: &tickwire::tls::ServerTls) -> Self {
        Self { tls: Some(tls.clone()), ..self }
    }

    /// Starts the threads and listens. It blocks until then, so it fails on an event loop.
    pub fn bind(self, address: impl Into<Address>) -> Result<Server> {
        let Self { encoding, concurrent_calls, max_calls, max_connections, idle_timeout, .. } =
            self;
        require_nonzero(&[
            ("concurrent_calls", concurrent_calls == 0),
            ("max_calls", max_calls == 0),
            ("max_connections", max_connections == 0),
            ("idle_timeout", idle_timeout == Some(Duration::ZERO)),
        ])?;
        let router = Arc::new(Router::new(self.services, self.hooks, encoding)?);
        let groups = self.plan.start(router.has_plain_handlers(), self.shutdown_timeout)?;
        let dispatcher = Arc::new(Dispatcher {
            blocks_connections: groups.one_connection_per_loop && router.has_plain_handlers(),
            router,
            workers: groups.workers.as_ref().map(Workers::new),
            concurrent_calls,
            max_calls,
            in_progress: Default::default(),
            is_shutting_down: Default::default(),
        });
        let shared = dispatcher.clone();
        let listener = groups.listener().options(self.options).limits(self.channel_limits);
        let listener = listener.max_connections(max_connections).pipeline(move |mut stream| {
            #[cfg(feature = "tls")]
            if let Some(tls) = &self.tls {
                stream = stream.tls(tls);
            }
            if let Some(timeout) = idle_timeout {
                stream = stream.handler(Idle::new().all(timeout));
            }
            stream.codec(Messages::new(encoding)).handler(Session::new(shared.clone()))
        });
        Ok(Server::new(listener.bind(address).wait()?, dispatcher, groups))
    }
}

impl fmt::Debug for ServerBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ServerBuilder")
            .field("services", &self.services)
            .field("encoding", &self.encoding)
            .field("plan", &self.plan)
            .finish_non_exhaustive()
    }
}
