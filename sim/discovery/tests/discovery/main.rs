//! Discovery against the stand-in ZooKeeper, on mio and in the simulator.

mod any_server;
mod bad_peers;
mod balancing;
mod chaos;
mod ensembles;
mod services;
mod world;

use std::net::SocketAddr;

use tickwire::Result;
use tickwire_suite::{LOOPBACK, ms};
use tickwire_zookeeper::stand_in::{Ensemble, StandIn};

/// Mounts the tests of `any_server`.
macro_rules! on_each {
    (#[seeds($seeds:expr)] $($test:tt)*) => { tickwire_suite::on_both!(#[seeds($seeds)] $($test)*); };
    ($($test:tt)*) => { tickwire_suite::on_both!(#[seeds(5)] $($test)*); };
}
use on_each;

/// A server for the tests of `any_server`.
struct Backend(StandIn);

impl Backend {
    fn usual() -> Result<Self> {
        Ensemble::new(LOOPBACK)?.tick(ms(100)).start(0).map(Self)
    }

    /// One that has seen next to no writes.
    fn unused() -> Result<Self> {
        Self::usual()
    }

    fn address(&self) -> SocketAddr {
        self.0.local_addr()
    }
}
