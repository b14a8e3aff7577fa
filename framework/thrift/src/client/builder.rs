//! A client's settings.

use std::fmt;
use std::time::Duration;

use tickwire::discovery::{Balancer, Fixed, Source};
use tickwire::net::{Address, SocketOptions};
use tickwire::time::Backoff;
use tickwire::{EventLoopGroup, Result};

use super::call::Login;
use super::engine::Engine;
use super::{Call, Client, ClientHook};
use crate::transport::Encoding;
use crate::wire::{Limits, Protocol};
use crate::{Transport, require_nonzero};

/// The settings of a [`Client`]. [`build`](Self::build) or
/// [`build_balanced`](Self::build_balanced) comes last.
#[must_use]
pub struct ClientBuilder {
    settings: Settings,
    group: Option<EventLoopGroup>,
    set_aside: Option<Backoff>,
}

pub(super) struct Settings {
    pub(super) encoding: Encoding,
    pub(super) timeout: Duration,
    pub(super) connect_timeout: Duration,
    pub(super) idle_timeout: Duration,
    pub(super) max_connections: usize,
    pub(super) max_pipelined: usize,
    pub(super) max_calls: usize,
    pub(super) retries: Backoff,
    pub(super) options: SocketOptions,
    pub(super) hooks: Vec<Box<dyn ClientHook>>,
    pub(super) login: Option<Box<MakeLogin>>,
    #[cfg(feature = "tls")]
    pub(super) tls: Option<tickwire::tls::ClientTls>,
}

type MakeLogin = dyn Fn(Client) -> Result<Login> + Send + Sync;

impl ClientBuilder {
    pub(super) fn new() -> Self {
        let retries = Backoff::exponential(Duration::from_millis(10), Duration::from_secs(1));
        let settings = Settings {
            encoding: Encoding::default(),
            timeout: Duration::from_secs(30),
            connect_timeout: Duration::from_secs(5),
            idle_timeout: Duration::from_secs(30),
            max_connections: 8,
            max_pipelined: 64,
            max_calls: 1 << 16,
            retries: retries.max_attempts(2),
            options: SocketOptions::default(),
            hooks: Vec::new(),
            login: None,
            #[cfg(feature = "tls")]
            tls: None,
        };
        Self { settings, group: None, set_aside: None }
    }

    fn set(mut self, change: impl FnOnce(&mut Settings)) -> Self {
        change(&mut self.settings);
        self
    }

    /// Runs the connections on `group`, and not on a thread of the client's own. When that shuts
    /// down, calls that have a connection finish, and others fail.
    pub fn group(self, group: &EventLoopGroup) -> Self {
        Self { group: Some(group.clone()), ..self }
    }

    /// Binary by default.
    pub fn protocol(self, protocol: Protocol) -> Self {
        self.set(|settings| settings.encoding.protocol = protocol)
    }

    /// Framed by default.
    pub fn transport(self, transport: Transport) -> Self {
        self.set(|settings| settings.encoding.transport = transport)
    }

    /// The bounds on each call and reply.
    pub fn limits(self, limits: Limits) -> Self {
        self.set(|settings| settings.encoding.limits = limits)
    }

    /// How long a call may take in all, with its connects and retries, unless it has
    /// [its own](Call::timeout). 30 s by default.
    pub fn timeout(self, timeout: Duration) -> Self {
        self.set(|settings| settings.timeout = timeout)
    }

    /// How long one connect may take before the call goes to another server. A
    /// [`login`](Self::login) has as long again. 5 s by default.
    pub fn connect_timeout(self, connect_timeout: Duration) -> Self {
        self.set(|settings| settings.connect_timeout = connect_timeout)
    }

    /// A connection that has had no call for this long is closed. 30 s by default.
    pub fn idle_timeout(self, idle_timeout: Duration) -> Self {
        self.set(|settings| settings.idle_timeout = idle_timeout)
    }

    /// The most connections to each server. 8 by default. With 1, a server gets the calls in the
    /// order that they were started, but for those that are sent again. A server of the
    /// [simple](crate::Model::Simple) model needs 1.
    pub fn max_connections(self, max_connections: usize) -> Self {
        self.set(|settings| settings.max_connections = max_connections)
    }

    /// The most calls that one connection has in flight; further ones wait. 64 by default.
    pub fn max_pipelined(self, max_pipelined: usize) -> Self {
        self.set(|settings| settings.max_pipelined = max_pipelined)
    }

    /// The most calls in progress, sent or waiting; a further one fails at once. 65,536 by default.
    pub fn max_calls(self, max_calls: usize) -> Self {
        self.set(|settings| settings.max_calls = max_calls)
    }

    /// A call that can be tried again goes at once to each server that it has not been to. This
    /// gives the pause before each further round: by default two rounds, after 10 and 20 ms. With a
    /// backoff that never gives up, a call waits for a server until its deadline.
    pub fn retries(self, retries: Backoff) -> Self {
        self.set(|settings| settings.retries = retries)
    }

    /// How long a server that has failed is passed over; see
    /// [`BalancerBuilder::backoff`](tickwire::discovery::BalancerBuilder::backoff).
    pub fn set_aside(self, backoff: Backoff) -> Self {
        Self { set_aside: Some(backoff), ..self }
    }

    /// The options of the sockets.
    pub fn options(self, options: SocketOptions) -> Self {
        self.set(|settings| settings.options = options)
    }

    /// Speaks TLS. The handshake is part of the connect, so a call that meets a bad certificate
    /// has not run. Servers that a source lists by IP address usually need a
    /// [`server_name`](tickwire::tls::ClientTlsBuilder::server_name).
    #[cfg(feature = "tls")]
    pub fn tls(self, tls: &tickwire::tls::ClientTls) -> Self {
        self.set(|settings| settings.tls = Some(tls.clone()))
    }

    /// Adds a hook around each call.
    pub fn hook(self, hook: impl ClientHook) -> Self {
        self.set(|settings| settings.hooks.push(Box::new(hook)))
    }

    /// Has each new connection begin with the call that `make` returns, for a server that keeps
    /// state for its connections. Unless that call returns, the connect fails with its error.
    /// `make` runs on an event loop, and must not start the call. Hooks do not see it.
    pub fn login<T: 'static, E: std::error::Error + Send + Sync + 'static>(
        self,
        make: impl Fn(Client) -> Call<T, E> + Send + Sync + 'static,
    ) -> Self {
        self.set(|settings| {
            settings.login = Some(Box::new(move |client| make(client).into_login()))
        })
    }

    /// A client of one server. A host name is looked up at each connect.
    pub fn build(self, address: impl Into<Address>) -> Result<Client> {
        self.build_balanced(Fixed::new([address]))
    }

    /// A client that spreads its calls over the servers that `source` lists, and follows it.
    pub fn build_balanced(self, source: impl Source) -> Result<Client> {
        let Self { settings, group, set_aside } = self;
        require_nonzero(&[
            ("timeout", settings.timeout.is_zero()),
            ("connect_timeout", settings.connect_timeout.is_zero()),
            ("max_connections", settings.max_connections == 0),
            ("max_pipelined", settings.max_pipelined == 0),
            ("max_calls", settings.max_calls == 0),
        ])?;
        let own = || EventLoopGroup::builder().name("thrift-client").threads(1).build();
        let group = group.map_or_else(own, Ok)?;
        let home = group.next();
        let balancer =
            set_aside.into_iter().fold(Balancer::builder(home), |b, aside| b.backoff(aside));
        let engine = Engine::new(settings, home, group.shutting_down(), balancer, source)?;
        Ok(Client::of(engine, group))
    }
}

impl fmt::Debug for ClientBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClientBuilder")
            .field("encoding", &self.settings.encoding)
            .finish_non_exhaustive()
    }
}
