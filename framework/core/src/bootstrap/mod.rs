//! Making channels: by accepting, by connecting, and by binding a UDP socket.

mod acceptor;
mod client;
mod connector;
mod server;
mod udp;

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

pub(crate) use acceptor::Seat;
use bytes::Bytes;
pub use client::{Client, ClientBuilder};
pub use server::{Server, ServerBootstrap, ServerBuilder};
pub use udp::{Udp, UdpBuilder};

use crate::channel::{Core, Endpoints, Role};
use crate::event_loop::{Key, Local};
use crate::net::{Address, SocketOptions};
use crate::pipeline::Link;
use crate::{ChannelLimits, Error, ErrorKind, EventLoop, Pipeline, Result};

/// How each channel of one server or client is made.
struct Recipe {
    options: SocketOptions,
    limits: Arc<ChannelLimits>,
    stages: Box<dyn Fn(Pipeline<'_>) + Send + Sync>,
}

impl Recipe {
    fn new<In, Out>(
        options: SocketOptions,
        limits: ChannelLimits,
        stages: impl Fn(Pipeline<'_>) -> Pipeline<'_, In, Out> + Send + Sync + 'static,
    ) -> Arc<Self> {
        let stages = Box::new(move |pipeline: Pipeline<'_>| _ = stages(pipeline));
        // A channel waits for its peer by itself. The kernel's wait would block the loop in `close`,
        // even on a non-blocking socket, for as long as the peer chose not to read.
        let options = SocketOptions { linger: options.linger.filter(Duration::is_zero), ..options };
        Arc::new(Self { options, limits: Arc::new(limits), stages })
    }

    fn assemble(
        &self,
        local: &Rc<Local>,
        key: Key,
        endpoints: Endpoints,
        role: Role,
    ) -> Result<(Core, Link<Bytes, Bytes>)> {
        let mut core = Core::new(local.clone(), key, endpoints, self.limits.clone(), role);
        let chain = Link::build(&mut core, &self.stages)?;
        Ok((core, chain))
    }
}

/// Calls `proceed` on the loop with the socket addresses, which are looked up off the loop if
/// there is a name. Returns a way to withdraw a look-up that has not started.
fn resolve_then<T: Send + 'static>(
    event_loop: &EventLoop,
    address: Address,
    resolve: fn(&Address) -> Result<T>,
    proceed: impl FnOnce(Rc<Local>, Result<T>) + Send + 'static,
) -> impl FnOnce() -> bool + 'static {
    let lookup = match address.host_name() {
        Some(_) => event_loop.spawn_blocking(move || resolve(&address)),
        None => event_loop.completed(Ok(resolve(&address))),
    };
    let (inbox, withdraw) = (event_loop.inbox().clone(), lookup.canceller());
    lookup.finally(move |addresses| {
        if let Some(local) = Local::behind(&inbox) {
            proceed(local, addresses.flatten());
        }
    });
    withdraw
}

pub(crate) fn shutting_down() -> Error {
    Error::new(ErrorKind::Shutdown, "the event loop group is shutting down")
}
