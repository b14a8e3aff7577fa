//! UDP, as Linux behaves.
//!
//! Modelled: binding and sharing ports, connected sockets and their refusals, both socket buffers,
//! truncation by a short read, and a network that loses, repeats and reorders. Left out: broadcast,
//! multicast, fragments, other ICMP errors, and the limit on their rate.
//!
//! Addresses are kept in their canonical form, and mapped to IPv6 only for a socket of that family.

mod calls;
mod events;
mod ports;
mod transit;

use std::collections::{BTreeMap, VecDeque};
use std::net::SocketAddr;
use std::rc::Rc;

use slotmap::{SlotMap, new_key_type};
use tickwire::platform::Readiness;

pub use events::{Discard, UdpEvent};
pub(super) use transit::Step;

use super::World;
use super::host::HostId;
use super::poller::{Source, Watch};
use transit::{Disorder, Packet, PacketKey};

/// What the kernel's own bookkeeping adds to each datagram in a buffer.
const OVERHEAD: usize = 832;

new_key_type! { pub(super) struct UdpKey; }

#[derive(Default)]
pub(crate) struct Udp {
    /// Made on first use.
    state: Option<Box<State>>,
}

#[derive(Default)]
struct State {
    sockets: SlotMap<UdpKey, Socket>,
    /// Has an entry for each host that has ever bound a socket.
    ports: BTreeMap<HostId, ports::Ports>,
    in_flight: SlotMap<PacketKey, Packet>,
    disorder: BTreeMap<(HostId, HostId), Disorder>,
    sent: u32,
}

struct Socket {
    host: HostId,
    local: SocketAddr,
    peer: Option<SocketAddr>,
    is_v6: bool,
    only_v6: bool,
    reuse_port: bool,
    arrived: VecDeque<Datagram>,
    receiving: Buffer,
    /// Holds datagrams while a clog or the link's bandwidth keeps them from leaving.
    sending: Buffer,
    refused: bool,
    watch: Watch,
}

struct Buffer {
    size: usize,
    used: usize,
}

#[derive(Clone)]
struct Datagram {
    /// What the trace calls it.
    number: u32,
    from: SocketAddr,
    to: SocketAddr,
    bytes: Rc<[u8]>,
}

impl Datagram {
    fn weight(&self) -> usize {
        self.bytes.len() + OVERHEAD
    }
}

impl Socket {
    /// Linux's test: under half of the send buffer is used.
    fn has_room(&self) -> bool {
        self.sending.used < self.sending.size / 2
    }

    /// How the program sees `address`.
    fn shown(&self, address: SocketAddr) -> SocketAddr {
        if self.is_v6 { super::names::mapped(address) } else { address }
    }
}

impl Udp {
    fn state(&mut self) -> &mut State {
        self.state.get_or_insert_default()
    }

    pub(super) fn is_unused(&self) -> bool {
        self.state.as_ref().is_none_or(|state| state.ports.is_empty())
    }

    pub(super) fn is_used_by(&self, host: HostId) -> bool {
        self.state.as_ref().is_some_and(|state| state.ports.contains_key(&host))
    }

    pub(super) fn sockets_of(&self, host: HostId) -> Vec<UdpKey> {
        let ports = self.state.as_ref().and_then(|state| state.ports.get(&host));
        ports.map_or_else(Vec::new, ports::Ports::sockets)
    }

    /// The watch of a socket that is still open, and what `udp_poll` gives, as mio reports it.
    #[inline(never)]
    pub(super) fn inspect(&mut self, key: UdpKey) -> Option<(&mut Watch, Readiness)> {
        let socket = self.state().sockets.get_mut(key)?;
        let (readable, writable) = (!socket.arrived.is_empty(), socket.has_room());
        let when = |set, readiness| if set { readiness } else { Readiness::NONE };
        let readiness = when(readable, Readiness::READABLE)
            | when(writable, Readiness::WRITABLE)
            | when(socket.refused, Readiness::ERROR)
            | when(socket.refused && (writable || !readable), Readiness::WRITE_CLOSED);
        Some((&mut socket.watch, readiness))
    }
}

impl World {
    fn udp_edge(&mut self, key: UdpKey) {
        let watch = &mut self.udp.state().sockets[key].watch;
        watch.edge(Source::Udp(key), &mut self.pollers, &mut self.scheduler);
    }
}
