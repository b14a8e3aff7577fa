//! hyper's pooling client, on connections of ours.

use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use hyper::Uri;
use hyper::body::Body;
use hyper_util::client::legacy;
use tickwire::net::Address;
use tickwire::stream::Stream;
#[cfg(feature = "tls")]
use tickwire::tls::ClientTls;
use tickwire::{ClientBuilder, Error, ErrorKind, EventLoopGroup, Result};

use crate::{Executor, Io, SILENCE_TIMEOUT, Timer};

/// Shorter than the 30 s of our servers, so that a request does not meet the server's close.
const POOL_IDLE_TIMEOUT: Duration = Duration::from_secs(20);

const MAX_IDLE_PER_HOST: usize = 256;

/// All requests to a host share one HTTP/2 connection, so a dead one must be found soon.
const PING_INTERVAL: Duration = Duration::from_secs(20);

/// hyper's pooling client, for requests whose body is a `B`. Any executor can await its futures.
pub type Client<B> = legacy::Client<Connector, B>;

/// A client with the default settings, whose connections are on `group`.
pub fn client<B: Body<Data: Send> + Send>(group: &EventLoopGroup) -> Client<B> {
    let connector = Connector::new(group);
    connector.client_builder().build(connector)
}

/// Makes the connections of a [`Client`], on the loop that its [`Executor`] picks. It keeps the
/// group running.
///
/// ```
/// # use std::time::Duration;
/// # let group = tickwire::EventLoopGroup::new(1)?;
/// let connector = tickwire_hyper::Connector::new(&group)
///     .configure(|tcp| tcp.connect_timeout(Duration::from_secs(2)));
/// let client: tickwire_hyper::Client<String> = connector.client_builder().http2_only(true).build(connector);
/// # Ok::<(), tickwire::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Connector {
    client: ClientBuilder,
    executor: Executor,
    address: Option<Address>,
    silence_timeout: Option<Duration>,
    #[cfg(feature = "tls")]
    tls: Option<ClientTls>,
}

impl Connector {
    /// The default settings.
    pub fn new(group: &EventLoopGroup) -> Self {
        Self {
            client: tickwire::Client::builder(group),
            executor: Executor::new(group),
            address: None,
            silence_timeout: Some(SILENCE_TIMEOUT),
            #[cfg(feature = "tls")]
            tls: None,
        }
    }

    /// Changes the connect timeout, the socket options or the channels' limits.
    pub fn configure(self, change: impl FnOnce(ClientBuilder) -> ClientBuilder) -> Self {
        Self { client: change(self.client), ..self }
    }

    /// Allows `https`. It speaks HTTP/2 if `tls` offers `h2` and the server agrees.
    #[cfg(feature = "tls")]
    pub fn tls(self, tls: ClientTls) -> Self {
        Self { tls: Some(tls), ..self }
    }

    /// Connects to `address`, such as a Unix socket, whatever host a request names. TLS then
    /// verifies this address, unless it has a `server_name`.
    pub fn address(self, address: impl Into<Address>) -> Self {
        Self { address: Some(address.into()), ..self }
    }

    /// Closes a connection on which no byte has moved either way for this long, and fails its
    /// requests. Five minutes by default.
    pub fn silence_timeout(self, timeout: impl Into<Option<Duration>>) -> Self {
        Self { silence_timeout: timeout.into(), ..self }
    }

    /// hyper's builder, with this connector's executor and a [`Timer`]. Its pool keeps up to 256
    /// idle connections to a host for 20 s. While it waits on HTTP/2, it pings every 20 s, and gives
    /// the connection up after another 20.
    pub fn client_builder(&self) -> legacy::Builder {
        let (mut builder, timer) = (legacy::Builder::new(self.executor.clone()), Timer::new());
        builder.timer(timer).pool_timer(timer);
        builder.pool_idle_timeout(POOL_IDLE_TIMEOUT).pool_max_idle_per_host(MAX_IDLE_PER_HOST);
        builder.http2_keep_alive_interval(PING_INTERVAL).http2_keep_alive_timeout(PING_INTERVAL);
        builder
    }

    async fn connect(self, uri: Uri) -> Result<Io> {
        let refuse = |problem| Error::new(ErrorKind::InvalidInput, problem);
        let is_secure = match uri.scheme_str().unwrap_or_default() {
            "http" => false,
            #[cfg(feature = "tls")]
            "https" if self.tls.is_some() => true,
            "https" => {
                return Err(refuse("https needs Connector::tls, of the feature `tls`".into()));
            }
            other => return Err(refuse(format!("the scheme is {other:?}, not http or https"))),
        };
        let default_port = if is_secure { 443 } else { 80 };
        let (host, port) = host_and_port(&uri).map_err(|problem| refuse(problem.into()))?;
        let address = self.address.unwrap_or_else(|| (host, port.unwrap_or(default_port)).into());
        let connect =
            Stream::connect_with(&self.client, self.executor.event_loop(), address, move |p| {
                #[cfg(feature = "tls")]
                if let Some(tls) = self.tls.filter(|_| is_secure) {
                    return p.tls(&tls);
                }
                p
            });
        let mut stream = connect.cancel_on_drop().await?;
        if let Some(timeout) = self.silence_timeout {
            stream.set_silence_timeout(timeout);
        }
        Ok(Io::new(stream))
    }
}

/// The host has no brackets. `Uri` takes a port that is out of range for none at all, which would
/// send the request to the default port.
fn host_and_port(uri: &Uri) -> Result<(&str, Option<u16>), &'static str> {
    let host = uri.host().filter(|host| !host.is_empty()).ok_or("the URI has no host")?;
    let authority = uri.authority().map_or("", |authority| authority.as_str());
    if uri.port().is_none() && !authority.trim_end_matches(':').ends_with(host) {
        return Err("the URI's port is not a number from 0 to 65535");
    }
    Ok((host.trim_matches(['[', ']']), uri.port_u16()))
}

impl tower_service::Service<Uri> for Connector {
    type Response = Io;
    type Error = Error;
    type Future = Pin<Box<dyn Future<Output = Result<Io>> + Send>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, uri: Uri) -> Self::Future {
        Box::pin(self.clone().connect(uri))
    }
}
