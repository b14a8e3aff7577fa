//! Which of a host's ports are taken.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::net::SocketAddr;
use std::ops::RangeInclusive;

use super::end::State;
use super::{ConnectionKey, EndKey, ListenerKey};
use crate::world::host::HostId;
use crate::world::names::EPHEMERAL;
use crate::world::poller::Source;
use crate::world::{SECOND, Time, World};

const TIME_WAIT: Time = 60 * SECOND;

#[derive(Default)]
pub(in crate::world) struct Ports {
    pub(super) listeners: Vec<ListenerKey>,
    /// Every end that the system or the program still has, by its port and connection number.
    ends: BTreeMap<(u16, u32, bool), ConnectionKey>,
    /// Until when a port is in TIME_WAIT, apart for those that allowed reuse and those that did not.
    waiting: BTreeMap<(u16, bool), Time>,
    handed_out: u32,
}

impl Ports {
    pub(super) fn add(&mut self, port: u16, number: u32, key: EndKey) {
        self.ends.insert((port, number, key.is_server), key.connection);
    }

    pub(super) fn remove(&mut self, port: u16, number: u32, key: EndKey) {
        self.ends.remove(&(port, number, key.is_server));
    }

    pub(super) fn start_time_wait(&mut self, port: u16, reusable: bool, now: Time) {
        self.waiting.insert((port, reusable), now + TIME_WAIT);
    }

    pub(super) fn forget_time_waits(&mut self) {
        self.waiting.clear();
    }

    pub(super) fn ends(&self) -> Vec<EndKey> {
        self.ends_on(0..=u16::MAX).collect()
    }

    fn ends_on(&self, ports: RangeInclusive<u16>) -> impl Iterator<Item = EndKey> {
        let range = (*ports.start(), 0, false)..=(*ports.end(), u32::MAX, true);
        self.ends
            .range(range)
            .map(|(&(_, _, is_server), &connection)| EndKey { connection, is_server })
    }

    pub(in crate::world) fn sources(&self) -> Vec<Source> {
        let listeners = self.listeners.iter().copied().map(Source::Listener);
        listeners.chain(self.ends_on(0..=u16::MAX).map(Source::Stream)).collect()
    }
}

impl World {
    /// The next ephemeral port that is free to connect to `remote`, or else to listen on.
    pub(super) fn ephemeral_port(
        &mut self,
        host: HostId,
        remote: Option<SocketAddr>,
    ) -> io::Result<u16> {
        let listening: BTreeSet<_> = self.hosts[host]
            .ports
            .listeners
            .iter()
            .map(|key| self.tcp.listeners[*key].address.port())
            .collect();
        for _ in EPHEMERAL {
            let ports = &mut self.hosts[host].ports;
            let port = EPHEMERAL.start() + (ports.handed_out % EPHEMERAL.len() as u32) as u16;
            ports.handed_out = ports.handed_out.wrapping_add(1);
            let clashes = |key| remote.is_none_or(|remote| self.tcp.end(key).remote == remote);
            if !listening.contains(&port) && !ports.ends_on(port..=port).any(clashes) {
                return Ok(port);
            }
        }
        Err(io::Error::from_raw_os_error(if remote.is_some() {
            libc::EADDRNOTAVAIL
        } else {
            libc::EADDRINUSE
        }))
    }

    /// Whether connections, live or in TIME_WAIT, keep a listener off `address`. Reuse takes the
    /// consent of both sides.
    pub(super) fn is_held_by_connections(
        &mut self,
        host: HostId,
        address: SocketAddr,
        reuse: bool,
    ) -> bool {
        let (ports, port) = (&self.hosts[host].ports, address.port());
        let waits =
            |reusable| ports.waiting.get(&(port, reusable)).is_some_and(|until| *until > self.now);
        waits(false)
            || (waits(true) && !reuse)
            || ports.ends_on(port..=port).any(|key| {
                let end = self.tcp.end(key);
                let overlaps = address.ip().is_unspecified() || address.ip() == end.local.ip();
                let shared = reuse && key.is_server && end.options.reuse_address;
                end.state != State::Gone && overlaps && !shared
            })
    }
}
