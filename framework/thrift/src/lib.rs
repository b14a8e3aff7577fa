//! Apache Thrift servers and clients, which run unchanged in Tickwire's simulator.
//!
//! For each service of an IDL, `tickwire-thrift-build` generates a trait to implement, a processor
//! that a [`Server`] serves, and a client that makes each [`Call`] through a [`Client`]. The
//! protocols themselves are in [`wire`]. The manual's page on Thrift has a whole program.

#![forbid(unsafe_code)]

#[doc(hidden)]
#[allow(missing_docs)]
pub mod body;
mod client;
mod error;
mod farewell;
mod macros;
mod method;
mod server;
mod transport;
pub mod wire;

pub use client::{Call, Client, ClientBuilder, ClientHook, Reply};
pub use error::{Error, Exception, Result};
pub use method::{Method, Outcome};
pub use server::{Model, Processor, Request, Server, ServerBuilder, ServerHook};
pub use transport::Transport;

/// Fails for the first of the named settings that is zero.
fn require_nonzero(settings: &[(&str, bool)]) -> tickwire::Result<()> {
    settings.iter().find(|(_, is_zero)| *is_zero).map_or(Ok(()), |(name, _)| {
        let message = format!("{name} cannot be zero");
        Err(tickwire::Error::new(tickwire::ErrorKind::InvalidInput, message))
    })
}
