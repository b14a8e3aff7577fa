//! Serving HTTP on a server's channels.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use hyper::body::{Body, Incoming};
use hyper::service::Service;
use hyper::{Request, Response};
use hyper_util::server::conn::auto;
use tickwire::net::Address;
use tickwire::stream::Stream;
use tickwire::{EventLoopGroup, Pipeline, Promise, Server, future};

use crate::{Io, LocalExecutor, SILENCE_TIMEOUT, Timer};

type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// How connections are served: HTTP/1, with upgrades, or HTTP/2, whichever the client speaks.
///
/// A client has 30 s to send the head of each HTTP/1 request, so an idle connection closes after
/// that long. When the group shuts down, idle connections close, and the others once their
/// requests are answered.
///
/// ```
/// # use std::convert::Infallible;
/// # use hyper::{Response, service::service_fn};
/// # use tickwire::{EventLoopGroup, Server};
/// # let group = EventLoopGroup::new(1)?;
/// let http = tickwire_hyper::Http::new().configure(|hyper| _ = hyper.http2().max_concurrent_streams(50));
/// let server = Server::builder(&group).max_connections(10_000).pipeline(move |p| {
///     let peer = p.peer_addr();
///     http.serve(p, service_fn(move |_| {
///         let text = format!("you are {peer}");
///         async { Ok::<_, Infallible>(Response::new(text)) }
///     }))
/// });
/// server.bind("127.0.0.1:0").wait()?;
/// # Ok::<(), tickwire::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Http {
    hyper: Arc<auto::Builder<LocalExecutor>>,
    silence_timeout: Option<Duration>,
}

/// Serves a clone of `service` on each connection to `address`, with the default settings.
/// Connections go to the loops of `group` in turn.
#[must_use = "a failure to bind shows only in the promise"]
pub fn serve<S, B>(
    group: &EventLoopGroup,
    address: impl Into<Address>,
    service: S,
) -> Promise<Server>
where
    S: Service<Request<Incoming>, Response = Response<B>, Error: Into<BoxError>>,
    S: Clone + Send + Sync + 'static,
    B: Body<Error: Into<BoxError>> + 'static,
{
    let http = Http::new();
    Server::builder(group).pipeline(move |p| http.serve(p, service.clone())).bind(address)
}

impl Http {
    /// The default settings.
    pub fn new() -> Self {
        let (mut hyper, timer) = (auto::Builder::new(LocalExecutor), Timer::new());
        hyper.http1().timer(timer).header_read_timeout(Duration::from_secs(30));
        hyper.http2().timer(timer);
        Self { hyper: Arc::new(hyper), silence_timeout: Some(SILENCE_TIMEOUT) }
    }

    /// Changes hyper's own settings.
    pub fn configure(mut self, change: impl FnOnce(&mut auto::Builder<LocalExecutor>)) -> Self {
        change(Arc::make_mut(&mut self.hyper));
        self
    }

    /// Closes a connection, an upgraded one too, on which no byte has moved either way for this
    /// long, and drops its requests. Five minutes by default.
    pub fn silence_timeout(self, timeout: impl Into<Option<Duration>>) -> Self {
        Self { silence_timeout: timeout.into(), ..self }
    }

    /// Ends `pipeline` in `service`. Nothing of it need be `Send`, since it stays on this loop.
    pub fn serve<'a, S, B>(&self, pipeline: Pipeline<'a>, service: S) -> Pipeline<'a>
    where
        S: Service<Request<Incoming>, Response = Response<B>, Error: Into<BoxError>> + 'static,
        B: Body<Error: Into<BoxError>> + 'static,
    {
        let Self { hyper, silence_timeout } = self.clone();
        pipeline.stream(move |mut stream| {
            if let Some(timeout) = silence_timeout {
                stream.set_silence_timeout(timeout);
            }
            future::spawn(converse(hyper, stream, service));
        })
    }
}

impl Default for Http {
    fn default() -> Self {
        Self::new()
    }
}

async fn converse<S, B>(hyper: Arc<auto::Builder<LocalExecutor>>, mut stream: Stream, service: S)
where
    S: Service<Request<Incoming>, Response = Response<B>, Error: Into<BoxError>> + 'static,
    B: Body<Error: Into<BoxError>> + 'static,
{
    let (mut grace, channel) = (stream.grace(), stream.channel().clone());
    let mut connection = pin!(hyper.serve_connection_with_upgrades(Io::new(stream), service));
    let outcome = poll_fn(|context| {
        // It is repeated, since the connection may turn out to be HTTP/2 only later.
        let is_ending = Pin::new(&mut grace).poll(context).is_ready();
        if is_ending {
            connection.as_mut().graceful_shutdown();
        }
        match connection.as_mut().poll(context) {
            // hyper does not notice while it neither reads nor writes, as in a handler that hangs.
            Poll::Pending if is_ending && !channel.is_open() => Poll::Ready(Ok(())),
            progress => progress,
        }
    });
    if let Err(error) = outcome.await {
        // Clients vanish and send nonsense all the time.
        tracing::debug!(channel = %channel.id(), "{channel} ended: {error:?}");
    }
}
