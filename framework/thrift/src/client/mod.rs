//! Clients.
//!
//! A `call` becomes a `job`, which the balancer sends to one server's `pool`. The pool's `ledger`
//! puts it on a connection, whose `link` reports back. If that fails, the job decides what is next.

mod builder;
mod call;
mod engine;
mod job;
mod ledger;
mod link;
mod pool;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

pub use builder::ClientBuilder;
pub use call::{Call, Reply};
use engine::Engine;
use tickwire::discovery::Source;
use tickwire::net::Address;
use tickwire::{EventLoopGroup, Promise};

use crate::body::{Arguments, Returns, Throws, WriteArguments};
use crate::wire::{MessageHeader, MessageKind};
use crate::{Method, Outcome};

/// Connections to the servers of one service, for a generated client to make its calls on.
///
/// It connects when a call needs it, and again after a failure. A call takes an idle connection,
/// or else a new one, or at the cap is pipelined behind others. Handles can be cloned and sent
/// anywhere, and share the connections. Those close once the last handle and call have gone.
#[derive(Clone)]
pub struct Client {
    owner: Arc<Owner>,
    /// The name that the server multiplexes by.
    service: Option<Arc<str>>,
}

// The engine's calls outlive the handles, and must not keep the group that runs them.
struct Owner {
    engine: Arc<Engine>,
    _group: EventLoopGroup,
}

/// Runs once around each call, however often that is tried. It must not block.
///
/// Hooks' `before`s run in the order added, until one refuses. Every hook's `after` then runs, in
/// the reverse order, however the call has ended.
#[allow(unused_variables)]
pub trait ClientHook: Send + Sync + 'static {
    /// Runs on the thread that starts the call. An error fails it, unsent.
    fn before(&self, method: &Method) -> tickwire::Result<()> {
        Ok(())
    }

    /// Runs on any thread, before the caller has the result and before that is decoded. `server`
    /// is the last that was tried.
    fn after(
        &self,
        method: &Method,
        server: Option<&Address>,
        outcome: Outcome<'_>,
        elapsed: Duration,
    ) {
    }
}

impl Client {
    /// A client of the server at `address`, with the default settings. It has yet to connect.
    pub fn new(address: impl Into<Address>) -> tickwire::Result<Self> {
        Self::builder().build(address)
    }

    /// As [`new`](Self::new), for the servers that `source` lists.
    pub fn balanced(source: impl Source) -> tickwire::Result<Self> {
        Self::builder().build_balanced(source)
    }

    /// A client that speaks the binary protocol over the framed transport, on a thread of its own.
    pub fn builder() -> ClientBuilder {
        ClientBuilder::new()
    }

    fn of(engine: Arc<Engine>, group: EventLoopGroup) -> Self {
        Self { owner: Arc::new(Owner { engine, _group: group }), service: None }
    }

    /// A handle to the same connections, whose calls go to the service that the server multiplexes
    /// as `name`.
    #[must_use]
    pub fn multiplexed(&self, name: &str) -> Self {
        Self { owner: self.owner.clone(), service: Some(name.into()) }
    }

    /// Refuses further calls through any handle. The promise succeeds once the calls in progress
    /// have ended and the connections have closed.
    pub fn close(&self) -> Promise<()> {
        self.owner.engine.close()
    }

    #[doc(hidden)]
    pub fn call<const ID: i16, A: WriteArguments, T: Returns, E: Throws<ID>>(
        &self,
        method: &'static Method,
        arguments: A,
    ) -> Call<T, E> {
        let engine = &self.owner.engine;
        let qualified = self.service.as_ref().map(|service| format!("{service}:{}", method.name));
        let header = MessageHeader {
            name: qualified.as_deref().unwrap_or(method.name),
            kind: if method.oneway { MessageKind::Oneway } else { MessageKind::Call },
            seqid: engine.next_seqid(),
        };
        let message = engine.settings.encoding.message(header, &Arguments(arguments));
        Call::new::<ID>(self.owner.clone(), method, header.seqid, message)
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Client").field(&self.owner.engine.balancer).finish()
    }
}
