//! The state of one end of a connection.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::rc::Rc;

use tickwire::platform::{Readiness, SocketOptions};

use super::Tcp;
use crate::world::host::HostId;
use crate::world::poller::Watch;
use crate::world::{NEVER, Time};

/// Linux's floors, after its doubling.
const LEAST_SEND_BUFFER: usize = 4608;
const LEAST_RECEIVE_BUFFER: usize = 2304;

/// Twice the usual `net.core.wmem_max` and `rmem_max`.
const MOST_BUFFER: usize = 425_984;

pub(in crate::world) fn send_buffer_for(asked: usize) -> usize {
    asked.saturating_mul(2).clamp(LEAST_SEND_BUFFER, MOST_BUFFER)
}

pub(in crate::world) fn receive_buffer_for(asked: usize) -> usize {
    asked.saturating_mul(2).clamp(LEAST_RECEIVE_BUFFER, MOST_BUFFER)
}

/// The system's side of an end.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum State {
    /// The server's end, before a SYN has reached a listener.
    Unborn,
    /// The handshake is under way.
    Opening,
    Open,
    /// The system has forgotten it, and answers its packets with a reset.
    Gone,
}

/// The program's side of an end.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Owner {
    /// It has not been accepted yet.
    Listener,
    Program,
    /// It has been closed.
    Nobody,
}

/// An acknowledgement on its way to this end. It goes on the agenda only if something waits for
/// it; otherwise the end takes it in when next it looks.
pub(super) struct Ack {
    pub(super) due: Time,
    pub(super) acked: u64,
    pub(super) window: u64,
    pub(super) on_agenda: bool,
}

/// Offsets count the bytes that this end sends, and the end of the stream as one more:
/// `written >= sent >= arrived >= acked`.
pub(super) struct End {
    pub(super) host: HostId,
    pub(super) state: State,
    pub(super) owner: Owner,
    pub(super) watch: Watch,

    /// What this end has written and the peer has not read.
    pub(super) bytes: VecDeque<u8>,
    pub(super) written: u64,
    pub(super) sent: u64,
    pub(super) arrived: u64,
    pub(super) acked: u64,
    /// How much of it the peer has read.
    pub(super) taken: u64,
    /// How far the peer has said that this end may send.
    pub(super) window: u64,
    pub(super) ack: Ack,
    /// When its latest packet arrives. No later one overtakes it.
    pub(super) last_arrival: Time,
    /// How long that packet takes, which its acknowledgement takes too.
    pub(super) latency: Time,
    pub(super) send_buffer: usize,
    pub(super) receive_buffer: usize,

    /// Whether `written` includes the end of the stream.
    pub(super) write_shut: bool,
    pub(super) read_shut: bool,
    /// Whether the peer's end of stream has arrived.
    pub(super) at_eof: bool,
    /// Whether the program has found it unwritable, and is owed an edge.
    pub(super) wants_room: bool,
    pub(super) reset_on_close: bool,
    /// Whether it shut first, and so lingers in TIME_WAIT.
    pub(super) shut_first: bool,
    /// Whether a shutdown called its connect off, which leaves it as if it had never begun one.
    pub(super) called_off: bool,
    /// An errno that the program has yet to see.
    pub(super) error: Option<i32>,

    /// When the peer last took bytes, or this end began to wait for that.
    pub(super) progress_at: Time,
    pub(super) heard_at: Time,
    /// Since when its packets have gone unanswered.
    pub(super) lost_since: Option<Time>,
    pub(super) retry_at: Time,
    pub(super) retry_interval: Time,
    pub(super) probes: u32,

    pub(super) local: SocketAddr,
    pub(super) remote: SocketAddr,
    pub(super) options: Rc<SocketOptions>,
}

impl End {
    pub(super) fn new(
        host: HostId,
        local: SocketAddr,
        remote: SocketAddr,
        options: Rc<SocketOptions>,
        now: Time,
    ) -> Self {
        Self {
            host,
            state: State::Unborn,
            owner: Owner::Nobody,
            watch: Watch::default(),
            bytes: VecDeque::new(),
            written: 0,
            sent: 0,
            arrived: 0,
            acked: 0,
            taken: 0,
            window: 0,
            ack: Ack { due: NEVER, acked: 0, window: 0, on_agenda: false },
            last_arrival: now,
            latency: 0,
            send_buffer: 0,
            receive_buffer: 0,
            write_shut: false,
            read_shut: false,
            at_eof: false,
            wants_room: false,
            reset_on_close: false,
            shut_first: false,
            called_off: false,
            error: None,
            progress_at: now,
            heard_at: now,
            lost_since: None,
            retry_at: NEVER,
            retry_interval: 0,
            probes: 0,
            local,
            remote,
            options,
        }
    }

    /// Begins the handshake, with the given buffers unless the options have others.
    pub(super) fn open(&mut self, owner: Owner, (send, receive): (usize, usize)) {
        self.send_buffer = self.options.send_buffer.map_or(send, send_buffer_for);
        self.receive_buffer = self.options.receive_buffer.map_or(receive, receive_buffer_for);
        self.reset_on_close = self.options.linger.is_some_and(|linger| linger.as_secs() == 0);
        (self.state, self.owner) = (State::Opening, owner);
    }

    #[inline]
    pub(super) fn is_owned(&self) -> bool {
        self.owner == Owner::Program
    }

    /// The offset after its last byte, which leaves out the end of the stream.
    #[inline]
    pub(super) fn data_end(&self) -> u64 {
        self.written - u64::from(self.write_shut)
    }

    /// How many of its bytes lie in the peer's receive buffer.
    #[inline]
    pub(super) fn unread(&self) -> usize {
        (self.arrived.min(self.data_end()) - self.taken) as usize
    }

    /// How many bytes lie in its send buffer.
    #[inline]
    pub(super) fn queued(&self) -> usize {
        (self.written - self.acked) as usize
    }

    /// Linux's test: at least a third of the send buffer is free.
    #[inline]
    pub(super) fn has_room(&self) -> bool {
        self.send_buffer.saturating_sub(self.queued()) >= self.queued() / 2
    }

    /// Whether anything would happen at once if an acknowledgement came.
    #[inline]
    pub(super) fn awaits_ack(&self) -> bool {
        self.sent < self.written
            || self.write_shut
            || self.wants_room
            || self.lost_since.is_some()
            || !self.has_room()
    }

    /// Takes in an acknowledgement that has arrived unannounced.
    #[inline]
    pub(super) fn settle(&mut self, now: Time) {
        if self.ack.due <= now && !self.ack.on_agenda {
            self.take_ack();
        }
    }

    #[inline]
    pub(super) fn take_ack(&mut self) {
        if self.ack.acked > self.acked {
            self.progress_at = self.ack.due;
        }
        self.heard_at = self.heard_at.max(self.ack.due);
        (self.acked, self.window, self.ack.due) = (self.ack.acked, self.ack.window, NEVER);
    }

    /// What `tcp_poll` gives, as mio reports it.
    #[inline]
    pub(super) fn readiness(&mut self, peer: &Self, now: Time) -> Readiness {
        let mut readiness = Readiness::NONE;
        if self.state == State::Opening {
            return readiness;
        }
        let gone = self.state == State::Gone;
        let (read_closed, write_closed) =
            (gone || self.at_eof || self.read_shut, gone || self.write_shut);
        if read_closed {
            readiness |= Readiness::READ_CLOSED;
            if !self.called_off {
                readiness |= Readiness::READABLE;
            }
            if write_closed {
                readiness |= Readiness::WRITE_CLOSED;
            }
            if self.error.is_some() {
                readiness |= Readiness::ERROR;
            }
        } else if peer.unread() > 0 {
            readiness |= Readiness::READABLE;
        }
        self.settle(now);
        if write_closed || self.has_room() {
            readiness |= Readiness::WRITABLE;
        } else {
            self.wants_room = true;
        }
        readiness
    }
}

impl Tcp {
    pub(in crate::world) fn default_buffers(&self) -> (usize, usize) {
        (self.send_buffer, self.receive_buffer)
    }
}
