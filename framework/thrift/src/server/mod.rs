//! Servers.
//!
//! In every model a connection is a channel whose pipeline is the `transport` codec and a
//! `session`. The session has the `dispatch`er start its calls, and the `router` runs each through
//! the hooks and the `processor`. A `model` only chooses the threads.

mod builder;
mod dispatch;
mod model;
mod processor;
mod request;
mod router;
mod session;
mod workers;

use std::fmt;
use std::net::SocketAddr;
use std::sync::Arc;

pub use builder::ServerBuilder;
use dispatch::Dispatcher;
use model::Groups;
pub use model::Model;
pub use processor::Processor;
pub use request::{Request, ServerHook};
use tickwire::sync::atomic::Ordering;
use tickwire::{EventLoop, EventLoopGroup, Promise, Result, platform, signal};

/// A running Thrift server, with threads of its own.
///
/// Handles can be cloned. Dropping the last [shuts it down](Self::shutdown) and, unless that
/// happens on an event loop, waits for it.
#[derive(Clone)]
pub struct Server(Arc<Running>);

struct Running {
    listener: tickwire::Server,
    dispatcher: Arc<Dispatcher>,
    terminated: Promise<()>,
    groups: Groups,
}

impl Server {
    /// A threaded selector that speaks the binary protocol over the framed transport.
    pub fn builder() -> ServerBuilder {
        ServerBuilder::new()
    }

    fn new(listener: tickwire::Server, dispatcher: Arc<Dispatcher>, groups: Groups) -> Self {
        // Connections wait for their workers, so the workers must outlast them.
        let others: Vec<_> = groups.workers.iter().chain(&groups.acceptor).cloned().collect();
        let home = groups.io.loops()[0].clone();
        let terminated = groups.io.terminated().map_result(Ok).then(move |drained| {
            let ends = home.all(others.iter().map(EventLoopGroup::shutdown));
            ends.map_result(|ended| drained.and(ended.map(drop)))
        });
        Self(Arc::new(Running { listener, dispatcher, terminated, groups }))
    }

    /// The address that it listens on, with the real port if zero was asked for.
    pub fn local_addr(&self) -> SocketAddr {
        self.0.listener.local_addr()
    }

    /// How many connections it is serving.
    pub fn connections(&self) -> usize {
        self.0.listener.connections()
    }

    /// The loop that accepts, for timers and signals that should live as long as the server.
    pub fn event_loop(&self) -> &EventLoop {
        &self.0.groups.acceptor.as_ref().unwrap_or(&self.0.groups.io).loops()[0]
    }

    /// Begins a graceful shutdown, and returns [`terminated`](Self::terminated). It can be repeated.
    ///
    /// The server stops accepting and reading, and answers the calls that it has read. It then
    /// tells each client that no other call has run, and closes. A [`Client`](crate::Client) makes
    /// such calls again, elsewhere if it can.
    pub fn shutdown(&self) -> Promise<()> {
        self.0.shut_down();
        self.terminated()
    }

    /// Has SIGTERM or SIGINT begin the [`shutdown`](Self::shutdown). A second signal ends the
    /// process at once.
    pub fn shutdown_on_signal(&self) -> Result<()> {
        let server = Arc::downgrade(&self.0);
        signal::termination(self.event_loop())?.finally(move |request| {
            if let (Ok(()), Some(server)) = (request, server.upgrade()) {
                server.shut_down();
            }
        });
        Ok(())
    }

    /// Finishes once every thread has ended. It fails if the
    /// [`shutdown_timeout`](ServerBuilder::shutdown_timeout) cut anything short.
    pub fn terminated(&self) -> Promise<()> {
        self.0.terminated.clone()
    }
}

impl Running {
    fn shut_down(&self) {
        if !self.dispatcher.is_shutting_down.swap(true, Ordering::Relaxed) {
            let io = self.groups.io.clone();
            self.listener.close_after_backlog().finally(move |_| drop(io.shutdown()));
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if !platform::current().spawner.is_killed() {
            self.shut_down();
            if EventLoop::current().is_none() {
                let _ = self.terminated.clone().wait();
            }
        }
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Server").field(&self.local_addr()).finish()
    }
}
