//! What the tests of streams and of HTTP share.

#![forbid(unsafe_code)]

#[path = "../../../framework/hyper/examples/http_server/service.rs"]
pub mod service;

use std::fmt::Write;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};

use http_body_util::{BodyExt, Full};
use hyper::{Request, Response};
use tickwire::bytes::Bytes;
use tickwire::net::Address;
use tickwire::thread::{self, Thread};
use tickwire::time::Instant;
use tickwire::{Error, EventLoopGroup, Result, Server};
use tickwire_hyper::{Connector, TowerToHyperService};
use tickwire_suite::PATIENCE;

/// A client whose requests have their body in one piece.
pub type Client = tickwire_hyper::Client<Full<Bytes>>;

/// Which HTTP a client speaks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    /// HTTP/1.1.
    Http1,
    /// HTTP/2, with no negotiation.
    Http2,
}

impl Protocol {
    /// Both.
    pub const ALL: [Self; 2] = [Self::Http1, Self::Http2];

    /// A client of this protocol.
    pub fn client(self, connector: Connector) -> Client {
        connector.client_builder().http2_only(self == Self::Http2).build(connector)
    }
}

/// Serves the routes of the `http_server` example.
pub fn serve_example(group: &EventLoopGroup, address: impl Into<Address>) -> Result<Server> {
    tickwire_hyper::serve(group, address, TowerToHyperService::new(service::routes())).wait()
}

/// GETs `uri`, or POSTs to it if there is a `body`, and reads the whole response. An error's message
/// has all its causes.
pub fn fetch(
    client: &Client,
    uri: &str,
    body: Option<Bytes>,
) -> impl Future<Output = Result<Response<Bytes>>> + Send + use<> {
    let request = if body.is_some() { Request::post(uri) } else { Request::get(uri) };
    let response = client.request(request.body(Full::new(body.unwrap_or_default())).unwrap());
    async {
        let (head, body) = response.await.map_err(with_causes)?.into_parts();
        Ok(Response::from_parts(head, body.collect().await.map_err(with_causes)?.to_bytes()))
    }
}

fn with_causes(error: impl std::error::Error) -> Error {
    let mut message = error.to_string();
    for cause in std::iter::successors(error.source(), |cause| (*cause).source()) {
        write!(message, ": {cause}").unwrap();
    }
    Error::other(message)
}

/// Runs `future` on the calling thread, which is no event loop. It fails the test after [`PATIENCE`].
#[track_caller]
pub fn block_on<F: IntoFuture>(future: F) -> F::Output {
    struct Unpark(Thread);
    impl Wake for Unpark {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }
    }
    let (waker, start) = (Waker::from(Arc::new(Unpark(thread::current()))), Instant::now());
    let mut future = pin!(future.into_future());
    loop {
        if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
            return output;
        }
        thread::park_timeout(PATIENCE.saturating_sub(start.elapsed()));
        // Before the next poll, or that would hide a lost wake-up.
        assert!(start.elapsed() < PATIENCE, "the future did not finish");
    }
}

#[cfg(doctest)]
#[doc = include_str!("../../../docs/async.md")]
mod manual {}
