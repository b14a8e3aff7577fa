//! What a recorded run keeps of TCP's packets and bytes. No other run calls this.

use super::{EndKey, Signal};
use crate::world::wire::{Flow, Packet, PacketKind};
use crate::world::{Time, World};

impl World {
    /// What this end sends.
    fn flow(&self, key: EndKey) -> Flow {
        Flow::Stream { connection: self.tcp.number(key), from_server: key.is_server }
    }

    /// Keeps a packet of this end that carries `length` up to `offset`, and arrives at `until`.
    #[cold]
    pub(super) fn tap_packet(
        &mut self,
        key: EndKey,
        signal: Signal,
        (offset, length): (u64, u64),
        until: Time,
    ) {
        let flow = self.flow(key);
        let (end, peer) = self.tcp.ends(key);
        let is_last = length > 0 && offset > end.data_end();
        let (kind, bytes) = match signal {
            Signal::Syn => (PacketKind::Syn, 0..0),
            Signal::SynAck => (PacketKind::SynAck, 0..0),
            Signal::Reset => (PacketKind::Reset, end.sent..end.sent),
            Signal::Ack => (PacketKind::Segment, end.sent..end.sent),
            _ if is_last => (PacketKind::Fin, offset - length..offset - 1),
            _ => (PacketKind::Segment, offset - length..offset),
        };
        let packet = Packet {
            kind,
            flow,
            bytes,
            acknowledged: peer.arrived,
            window: end.window_for(peer).saturating_sub(peer.arrived.min(peer.data_end())),
            from: (end.host, end.local),
            to: (peer.host, end.remote),
            until,
            is_lost: false,
        };
        self.tracer.keep_packet(self.now, self.scheduler.running_number, packet);
    }

    /// Notes that a packet of this end gets no further.
    pub(super) fn tap_loss(&mut self, key: EndKey) {
        self.tracer.keep_loss(self.flow(key), self.now);
    }

    /// Keeps the `count` bytes that the latest event wrote.
    #[cold]
    pub(super) fn tap_write(&mut self, key: EndKey, count: usize) {
        let flow = self.flow(key);
        let end = self.tcp.end(key);
        let bytes = end.bytes.range(end.bytes.len() - count..).copied().collect();
        self.tracer.keep_write(flow, end.written - count as u64, bytes);
    }

    /// Notes which `count` bytes the latest event read.
    #[cold]
    pub(super) fn tap_read(&mut self, key: EndKey, count: usize) {
        let (flow, taken) = (self.flow(key.peer()), self.tcp.end(key.peer()).taken);
        self.tracer.keep_transfer(flow, taken - count as u64..taken);
    }
}
