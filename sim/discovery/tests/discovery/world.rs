//! A simulated ensemble of three, with hosts that publish themselves.

use std::net::SocketAddr;

use tickwire::{EventLoopGroup, Result, Server};
use tickwire_sim::Sim;
use tickwire_zookeeper::stand_in::Ensemble;
use tickwire_zookeeper::{Format, ZooKeeper};

pub(crate) const KEEPERS: [&str; 3] = ["zk1", "zk2", "zk3"];
pub(crate) const CONNECT: &str = "zk1,zk2,zk3";
pub(crate) const PATH: &str = "/services/kv";

pub(crate) fn ensemble(sim: &Sim) -> Result<Ensemble> {
    let ensemble = Ensemble::new(CONNECT)?;
    for (index, name) in KEEPERS.into_iter().enumerate() {
        let ensemble = ensemble.clone();
        sim.host(name, move || ensemble.run(index));
    }
    Ok(ensemble)
}

/// A server's whole `main`: it listens on every interface, and is published until it is told to stop.
pub(crate) fn serve(format: Format) -> Result<()> {
    let group = EventLoopGroup::new(1)?;
    group.shutdown_on_signal()?;
    let server = Server::builder(&group).pipeline(|p| p).bind("0.0.0.0:9090").wait()?;
    let zookeeper = ZooKeeper::builder(CONNECT).start(&group)?;
    let _publication = zookeeper.publish(PATH, server.local_addr()).format(format).start()?;
    group.terminated().wait()
}

pub(crate) fn address_of(sim: &Sim, host: &str) -> String {
    SocketAddr::new(sim.address(host), 9090).to_string()
}
