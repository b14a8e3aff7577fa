//! TCP, byte by byte, as Linux behaves.
//!
//! Modelled: the handshake and its retries, backlogs, both socket buffers and the window between
//! them, Nagle's rule, retransmission with backoff, keep-alive, user timeout, half-close, resets,
//! orphans and TIME_WAIT. Left out: congestion control, delayed acknowledgements, buffer tuning,
//! urgent data, and a close that blocks for a non-zero linger.
//!
//! A connection holds both of its ends, and each direction's bytes lie in one queue from the write
//! to the read. Packets carry only offsets into it.

mod calls;
mod closing;
mod end;
mod handshake;
mod listener;
mod ports;
mod tap;
mod timers;
mod transfer;

use slotmap::{SlotMap, new_key_type};
use tickwire::platform::Readiness;

pub(super) use calls::{append, errno};
pub(super) use end::{receive_buffer_for, send_buffer_for};
pub(super) use listener::{LONGEST_BACKLOG, ListenerKey};
pub(super) use ports::Ports;

use super::choices::{Choices, Class, Odds};
use super::poller::{Source, Watch};
use super::{Time, World};
use end::End;
use listener::Listener;

/// The size of a socket buffer in the dullest run.
const BUFFER: usize = 256 << 10;

new_key_type! { struct ConnectionKey; }

/// One end of a connection.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct EndKey {
    connection: ConnectionKey,
    is_server: bool,
}

/// What happens to an end later. It comes with an offset or a time.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Signal {
    Syn,
    SynAck,
    /// The peer's stream has arrived up to the offset.
    Segment,
    Ack,
    Reset,
    RetryTimer,
    KeepAliveTimer,
}

pub(crate) struct Tcp {
    connections: SlotMap<ConnectionKey, Connection>,
    listeners: SlotMap<ListenerKey, Listener>,
    opened: u32,
    /// The sizes of buffers that the program does not set.
    send_buffer: usize,
    receive_buffer: usize,
    /// The odds that a write is cut short, or a segment split.
    splitting: Odds,
}

struct Connection {
    /// What the trace calls it.
    number: u32,
    client: End,
    server: End,
}

impl EndKey {
    #[inline]
    fn peer(self) -> Self {
        Self { is_server: !self.is_server, ..self }
    }
}

impl Connection {
    /// The end of this key, and its peer.
    #[inline(always)]
    fn ends(&mut self, key: EndKey) -> (&mut End, &mut End) {
        if key.is_server {
            (&mut self.server, &mut self.client)
        } else {
            (&mut self.client, &mut self.server)
        }
    }
}

impl Tcp {
    pub(super) fn new(choices: &mut Choices) -> Self {
        let sizes = [BUFFER, BUFFER, 64 << 10, 16 << 10, 1 << 20];
        let rates = [Odds::NEVER, Odds::NEVER, Odds::one_in(32), Odds::one_in(4)];
        Self {
            connections: SlotMap::with_key(),
            listeners: SlotMap::with_key(),
            opened: 0,
            send_buffer: choices.pick(Class::Setup, &sizes),
            receive_buffer: choices.pick(Class::Setup, &sizes),
            splitting: choices.pick(Class::Setup, &rates),
        }
    }

    /// From now on nothing is split, and buffers have their usual size.
    pub(crate) fn make_plain(&mut self) {
        (self.send_buffer, self.receive_buffer, self.splitting) = (BUFFER, BUFFER, Odds::NEVER);
    }

    /// The watch and the readiness of an end that is still open.
    #[inline(always)]
    pub(super) fn inspect_stream(
        &mut self,
        key: EndKey,
        now: Time,
    ) -> Option<(&mut Watch, Readiness)> {
        let (end, peer) = self.connections.get_mut(key.connection)?.ends(key);
        let readiness = end.readiness(peer, now);
        end.is_owned().then_some((&mut end.watch, readiness))
    }

    pub(super) fn inspect_listener(&mut self, key: ListenerKey) -> Option<(&mut Watch, Readiness)> {
        self.listeners.get_mut(key).map(Listener::inspect)
    }

    #[inline(always)]
    fn ends(&mut self, key: EndKey) -> (&mut End, &mut End) {
        self.connections[key.connection].ends(key)
    }

    #[inline(always)]
    fn end(&mut self, key: EndKey) -> &mut End {
        self.ends(key).0
    }

    /// The number of a new connection, of TCP or of a Unix socket.
    pub(super) fn next_number(&mut self) -> u32 {
        self.opened += 1;
        self.opened
    }

    fn number(&self, key: EndKey) -> u32 {
        self.connections[key.connection].number
    }
}

impl World {
    #[inline]
    pub(super) fn tcp_signal(&mut self, key: EndKey, signal: Signal, value: u64) {
        let Some(connection) = self.tcp.connections.get_mut(key.connection) else { return };
        let (end, peer) = connection.ends(key);
        let reached = self.links.is_open(peer.host, end.host) && self.hosts[end.host].powered;
        match signal {
            Signal::Ack => self.ack_arrives(key),
            Signal::RetryTimer => self.retry(key, value),
            Signal::KeepAliveTimer => self.keep_alive(key),
            _ if !reached => self.lose_signal(key.peer(), signal),
            Signal::Syn => self.syn_arrives(key),
            Signal::SynAck => self.syn_ack_arrives(key),
            Signal::Segment => self.segment_arrives(key, value),
            Signal::Reset => self.reset_arrives(key),
        }
    }

    /// Tells whoever watches the end that its readiness has changed.
    #[inline]
    fn edge(&mut self, key: EndKey) {
        self.tcp.end(key).watch.edge(Source::Stream(key), &mut self.pollers, &mut self.scheduler);
    }
}
