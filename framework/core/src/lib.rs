//! A Netty-style network framework whose programs also run, unchanged, in a deterministic simulator.
//!
//! An [`EventLoopGroup`] runs [`Channel`]s, which a [`Server`] accepts or a [`Client`] connects.
//! Each has a typed [`Pipeline`] of [`codec`]s and [`Handler`]s, and whatever finishes later is a
//! [`Promise`]. Code that takes its threads, time and locks from [`thread`], [`time`] and [`sync`]
//! runs in the `tickwire-sim` crate's simulator as it does on the operating system.

mod bootstrap;
mod channel;
pub mod codec;
mod connections;
pub mod discovery;
mod error;
mod event_loop;
pub mod fs;
pub mod future;
pub mod handlers;
mod inbox;
mod marks;
pub mod net;
mod pipeline;
pub mod platform;
mod promise;
pub mod random;
pub mod signal;
pub mod stream;
pub mod sync;
pub mod testing;
pub mod thread;
pub mod time;
#[cfg(feature = "tls")]
pub mod tls;
mod unwind;

pub use bootstrap::{
    Client, ClientBuilder, Server, ServerBootstrap, ServerBuilder, Udp, UdpBuilder,
};
pub use bytes;
pub use channel::{Activity, Channel, ChannelId, ChannelLimits, Datagram, Hold, Message, Receipt};
pub use connections::{
    ChannelGroup, ConnectionState, GroupOutcome, Lease, Pool, PoolBuilder, PoolStats,
    ReconnectBuilder, ReconnectingClient,
};
pub use error::{Blame, Error, ErrorKind, Result, TlsFailure};
pub use event_loop::{EventLoop, EventLoopGroup, GroupBuilder, LoopStats, ShutdownDelay, Timer};
pub use pipeline::{Context, Edit, Handler, OnRead, Pipeline, UserEvent};
pub use promise::{CancelOnDrop, Completer, ListenerId, Promise};
