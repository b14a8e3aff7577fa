//! The client's tests against real servers, which `interop/zookeeper/run` starts.

#[path = "../discovery/any_server/mod.rs"]
mod any_server;

use std::env;
use std::net::SocketAddr;

use tickwire::{Error, Result};

/// Mounts the tests of `any_server`.
macro_rules! on_each {
    (#[seeds($seeds:expr)] $($test:tt)*) => { tickwire_suite::on_mio!($($test)*); };
    ($($test:tt)*) => { tickwire_suite::on_mio!($($test)*); };
}
use on_each;

/// A server for the tests of `any_server`.
struct Backend(SocketAddr);

impl Backend {
    fn usual() -> Result<Self> {
        Self::named_by("ZOOKEEPER")
    }

    /// One that has seen next to no writes.
    fn unused() -> Result<Self> {
        Self::named_by("UNUSED_ZOOKEEPER")
    }

    fn named_by(variable: &str) -> Result<Self> {
        let address = env::var(variable).map_err(|it| Error::other(it).context(variable))?;
        address.parse().map(Self).map_err(Error::other)
    }

    fn address(&self) -> SocketAddr {
        self.0
    }
}
