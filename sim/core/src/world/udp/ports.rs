//! Binding, and finding the socket that a datagram is for.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::net::SocketAddr;

use tickwire::platform::UdpOptions;

use super::calls::errno;
use super::{Buffer, Socket, State, UdpEvent, UdpKey};
use crate::world::World;
use crate::world::host::HostId;
use crate::world::names::{EPHEMERAL, covers};
use crate::world::poller::Watch;
use crate::world::tcp::{receive_buffer_for, send_buffer_for};
use crate::world::trace::EventKind;

/// Linux's usual `net.core.rmem_default` and `wmem_default`.
const BUFFER: usize = 212_992;

#[derive(Default)]
pub(super) struct Ports {
    bound: BTreeMap<u16, Vec<UdpKey>>,
    handed_out: usize,
}

impl Ports {
    pub(super) fn sockets(&self) -> Vec<UdpKey> {
        self.bound.values().flatten().copied().collect()
    }

    fn next_ephemeral(&mut self) -> Option<u16> {
        EPHEMERAL.into_iter().find_map(|_| {
            let port = EPHEMERAL.start() + (self.handed_out % EPHEMERAL.len()) as u16;
            self.handed_out += 1;
            (!self.bound.contains_key(&port)).then_some(port)
        })
    }
}

impl State {
    /// The socket of `host` that gets what `from` sends to `to`. The most particular one does, and
    /// among those that share a port, the sender's port chooses.
    pub(super) fn listener(
        &self,
        host: HostId,
        from: SocketAddr,
        to: SocketAddr,
    ) -> Option<UdpKey> {
        let rank = |key: &UdpKey| {
            let Socket { local, peer, only_v6, .. } = self.sockets[*key];
            (covers(local.ip(), only_v6, to.ip()) && peer.is_none_or(|peer| peer == from))
                .then(|| (!local.ip().is_unspecified(), peer.is_some(), local.is_ipv4()))
        };
        let bound = self.ports.get(&host)?.bound.get(&to.port())?;
        let best = bound.iter().filter_map(rank).max()?;
        let equals = bound.iter().filter(|key| rank(key) == Some(best));
        equals.clone().nth(usize::from(from.port()) % equals.count()).copied()
    }

    fn bind(&mut self, mut socket: Socket) -> io::Result<UdpKey> {
        let ports = self.ports.entry(socket.host).or_default();
        if socket.local.port() == 0 {
            let Some(port) = ports.next_ephemeral() else { return errno(libc::EADDRINUSE) };
            socket.local.set_port(port);
        }
        let clashes = |key: &UdpKey| {
            let other = &self.sockets[*key];
            let (ours, theirs) = (socket.local.ip(), other.local.ip());
            (covers(theirs, other.only_v6, ours) || covers(ours, socket.only_v6, theirs))
                && !(socket.reuse_port && other.reuse_port)
        };
        let sharers = ports.bound.entry(socket.local.port()).or_default();
        if sharers.iter().any(clashes) {
            return errno(libc::EADDRINUSE);
        }
        let key = self.sockets.insert(socket);
        sharers.push(key);
        Ok(key)
    }
}

impl World {
    pub(in crate::world) fn bind_udp(
        &mut self,
        address: SocketAddr,
        options: &UdpOptions,
    ) -> io::Result<UdpKey> {
        let (host, ip) = (self.scheduler.running_host, address.ip().to_canonical());
        let buffer = |size: Option<usize>| Buffer { size: size.unwrap_or(BUFFER), used: 0 };
        let socket = Socket {
            host,
            local: SocketAddr::new(ip, address.port()),
            peer: None,
            is_v6: address.is_ipv6(),
            only_v6: options.only_v6 && address.is_ipv6(),
            reuse_port: options.reuse_port,
            arrived: VecDeque::new(),
            receiving: buffer(options.receive_buffer.map(receive_buffer_for)),
            sending: buffer(options.send_buffer.map(send_buffer_for)),
            refused: false,
            watch: Watch::default(),
        };
        self.hosts[host].open_descriptor()?;
        let bound = match ip.is_unspecified() || self.route(host, ip) == Some(host) {
            true => self.udp.state().bind(socket),
            false => errno(libc::EADDRNOTAVAIL),
        };
        let key = bound.inspect_err(|_| self.hosts[host].close_descriptor())?;
        let address = self.udp.local_addr(key)?;
        self.emit(host, EventKind::Udp(UdpEvent::Bound { address }));
        self.raise_dormant_fronts();
        Ok(key)
    }

    pub(in crate::world) fn close_udp(&mut self, key: UdpKey) {
        let state = self.udp.state();
        let Some(socket) = state.sockets.remove(key) else { return };
        let (host, address) = (socket.host, socket.shown(socket.local));
        let bound = &mut state.ports.entry(host).or_default().bound;
        let sharers = bound.entry(address.port()).or_default();
        sharers.retain(|other| *other != key);
        if sharers.is_empty() {
            bound.remove(&address.port());
        }
        self.hosts[host].close_descriptor();
        self.emit(host, EventKind::Udp(UdpEvent::Closed { address }));
    }

    /// Closes the UDP sockets of a process that has ended.
    pub(in crate::world) fn close_udp_sockets(&mut self, host: HostId) {
        for key in self.udp.sockets_of(host) {
            self.close_udp(key);
        }
    }
}
