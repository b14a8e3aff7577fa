//! Tests that run against the stand-in and against real ZooKeeper, which keeps the stand-in honest.

mod operations;
mod publishing;
mod sessions;
mod subscribing;

use std::net::SocketAddr;

use tickwire::{EventLoopGroup, Promise, Result, random};
use tickwire_discovery_tests::Proxy;
use tickwire_suite::{PATIENCE, Transcript, secs};
use tickwire_zookeeper::{Code, State, ZooKeeper, ZooKeeperBuilder};

use crate::Backend;

/// A chroot of its own on a server, with a client that no fault touches.
struct Site {
    direct: ZooKeeper,
    chroot: String,
    proxy: Proxy,
    group: EventLoopGroup,
    backend: Backend,
}

impl Site {
    fn new() -> Result<Self> {
        let (backend, group) = (Backend::usual()?, EventLoopGroup::new(1)?);
        let chroot = format!("/tests/{:x}", random::u64());
        let direct = builder(backend.address(), &chroot).start(&group)?;
        direct.create_all("/").wait()?;
        Ok(Self { direct, chroot, proxy: Proxy::start(backend.address())?, group, backend })
    }

    /// A client that goes through the proxy.
    fn builder(&self) -> ZooKeeperBuilder {
        builder(self.proxy.address(), &self.chroot)
    }

    fn connect(&self, builder: ZooKeeperBuilder) -> Result<ZooKeeper> {
        let client = builder.start(&self.group)?;
        client.connected(PATIENCE).wait().map(|_| client)
    }

    fn client(&self) -> Result<ZooKeeper> {
        self.connect(self.builder())
    }

    /// A connected client, and its states from now on.
    fn watched(&self, builder: ZooKeeperBuilder) -> Result<(ZooKeeper, Transcript<State>)> {
        let states = Transcript::default();
        let theirs = states.clone();
        let client = self.connect(builder.on_change(move |state| theirs.push(state.clone())))?;
        skip_to_connected(&states);
        Ok((client, states))
    }

    fn children(&self, path: &str) -> Vec<String> {
        let mut names = self.direct.children(path).wait().unwrap_or_default();
        names.sort();
        names
    }
}

fn builder(server: SocketAddr, chroot: &str) -> ZooKeeperBuilder {
    ZooKeeper::builder(&format!("{server}{chroot}")).session_timeout(secs(30))
}

/// The states up to the next connection, less the failed attempts.
fn skip_to_connected(states: &Transcript<State>) -> Vec<State> {
    let mut seen = Vec::new();
    while !matches!(seen.last(), Some(State::Connected(_))) {
        seen.extend(Some(states.next()).filter(|it| !matches!(it, State::Disconnected(_))));
    }
    seen
}

fn code<T: Send + 'static>(operation: Promise<T>) -> Option<Code> {
    Code::of(&operation.wait().err()?)
}

fn address(port: u16) -> SocketAddr {
    ([192, 0, 2, 1], port).into()
}
