//! The packets and payloads of a recorded run, for the timeline page and the packet capture.
//!
//! They lie beside the events and are no part of the digest. A run that is not recorded keeps none.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::ops::Range;

use super::Time;
use super::host::HostId;

/// A recorded run keeps this many of its latest packets, and as many reads and writes.
const KEPT_PACKETS: usize = 1 << 20;

/// It keeps this much of the latest payload.
const KEPT_BYTES: usize = 64 << 20;

/// Bytes that belong together: one direction of a connection, or one datagram.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Flow {
    Stream { connection: u32, from_server: bool },
    Datagram(u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum PacketKind {
    Syn,
    SynAck,
    /// It carries bytes, or else only acknowledges.
    Segment,
    /// A segment that also ends the stream.
    Fin,
    Reset,
    Datagram,
    /// The ICMP answer to a datagram that found no socket.
    Refusal,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Packet {
    pub(crate) kind: PacketKind,
    pub(crate) flow: Flow,
    /// What it carries of its flow.
    pub(crate) bytes: Range<u64>,
    /// How much of the opposite stream has arrived, its end counting as a byte.
    pub(crate) acknowledged: u64,
    /// How much more of that stream its sender has room for.
    pub(crate) window: u64,
    pub(crate) from: (HostId, SocketAddr),
    /// The host is the sender's own if none has the address.
    pub(crate) to: (HostId, SocketAddr),
    /// When it arrives or is lost, which may be after the run has ended.
    pub(crate) until: Time,
    pub(crate) is_lost: bool,
}

/// When a packet was sent, and by whom.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Origin {
    pub(crate) at: Time,
    /// The running thread's number, or 0.
    pub(crate) thread: u32,
    /// How many events came before it.
    pub(crate) events: u64,
}

/// The bytes that one event wrote or read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Transfer {
    /// How many events came before that one.
    pub(crate) event: u64,
    pub(crate) flow: Flow,
    pub(crate) bytes: Range<u64>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Wire {
    /// In the order of their sends.
    pub(crate) packets: VecDeque<(Origin, Packet)>,
    pub(crate) transfers: VecDeque<Transfer>,
    /// What was written, with its flow and its offset in that.
    pub(crate) writes: VecDeque<(Flow, u64, Vec<u8>)>,
    written: usize,
}

impl Wire {
    pub(super) fn add_packet(&mut self, origin: Origin, packet: Packet) {
        push_bounded(&mut self.packets, (origin, packet));
    }

    /// Marks as lost a packet of `flow` whose way ends now.
    pub(super) fn lose(&mut self, flow: Flow, now: Time) {
        let mut packets = self.packets.iter_mut().rev().map(|(_, packet)| packet);
        if let Some(packet) = packets.find(|p| p.flow == flow && p.until == now && !p.is_lost) {
            packet.is_lost = true;
        }
    }

    pub(super) fn add_transfer(&mut self, transfer: Transfer) {
        push_bounded(&mut self.transfers, transfer);
    }

    pub(super) fn add_write(&mut self, flow: Flow, offset: u64, bytes: Vec<u8>) {
        self.written += bytes.len();
        self.writes.push_back((flow, offset, bytes));
        while self.written > KEPT_BYTES || self.writes.len() > KEPT_PACKETS {
            self.written -= self.writes.pop_front().map_or(0, |(.., bytes)| bytes.len());
        }
    }
}

fn push_bounded<T>(queue: &mut VecDeque<T>, item: T) {
    if queue.len() == KEPT_PACKETS {
        queue.pop_front();
    }
    queue.push_back(item);
}
