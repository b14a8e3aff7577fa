//! Segments and acknowledgements.

use super::end::{End, Owner, State};
use super::timers::LEAST_RETRY;
use super::{EndKey, Signal};
use crate::world::chaos::Family;
use crate::world::choices::Class;
use crate::world::poller::Source;
use crate::world::trace::EventKind;
use crate::world::{Action, MICROSECOND, NEVER, Time, World};

/// What Nagle's rule takes for a full segment.
const SEGMENT: u64 = 1448;

/// The least time between the pieces of a split segment, in which the reader can run.
const PIECE_GAP: Time = 20 * MICROSECOND;

impl World {
    /// Sends a packet of `bytes` to the peer.
    #[inline]
    pub(super) fn send(&mut self, key: EndKey, signal: Signal, offset: u64, bytes: u64) {
        let (end, peer) = self.tcp.connections[key.connection].ends(key);
        let (from, to) = (end.host, peer.host);
        let is_cut = !self.links.is_open(from, to);
        if is_cut || self.choices.chance(Class::Packet, self.links.loss(from, to)) {
            self.tally.feel(if is_cut { Family::Partition } else { Family::Loss });
            if self.tracer.is_recording() {
                self.tap_packet(key, signal, (offset, bytes), self.now);
            }
            return self.lose_signal(key, signal);
        }
        let arrival = self.links.arrival(&mut self.choices, self.now, from, to, bytes);
        end.latency = (arrival - self.now).min(LEAST_RETRY);
        end.last_arrival = end.last_arrival.max(arrival);
        let arrival = end.last_arrival;
        self.agenda.add(arrival, Action::Tcp(key.peer(), signal, offset));
        if self.tracer.is_recording() {
            self.tap_packet(key, signal, (offset, bytes), arrival);
        }
    }

    /// Sends what the window and Nagle's rule allow.
    #[inline]
    pub(super) fn transmit(&mut self, key: EndKey) {
        let splitting = self.tcp.splitting;
        let end = self.tcp.end(key);
        // The end of the stream needs no room in the window.
        let limit = if end.data_end() <= end.window { end.written } else { end.window };
        let small = !end.options.no_delay
            && end.sent > end.acked
            && limit < end.sent + SEGMENT
            && !end.write_shut;
        let mut from = end.sent;
        if limit > from && !small && end.lost_since.is_none() {
            end.sent = limit;
            while limit - from > 1 && self.choices.chance(Class::Segmentation, splitting) {
                let piece = self.draw_piece(limit - from);
                from += piece;
                self.send(key, Signal::Segment, from, piece);
                let end = self.tcp.end(key);
                end.last_arrival = end.last_arrival.saturating_add(PIECE_GAP);
            }
            self.send(key, Signal::Segment, limit, limit - from);
        }
        let end = self.tcp.end(key);
        if end.awaits_ack() {
            self.await_ack(key);
        }
    }

    /// A length short of `whole`. Cuts near either end find the most bugs, so they are favoured.
    pub(super) fn draw_piece(&mut self, whole: u64) -> u64 {
        let piece = self.choices.magnitude(Class::Segmentation, 1, whole - 1);
        if self.choices.up_to(Class::Segmentation, 1) == 0 { piece } else { whole - piece }
    }

    /// Makes sure that an end that waits for its peer will hear from it, or give up.
    fn await_ack(&mut self, key: EndKey) {
        let end = self.tcp.connections[key.connection].ends(key).0;
        if end.ack.due != NEVER && !end.ack.on_agenda {
            end.ack.on_agenda = true;
            self.agenda.add(end.ack.due, Action::Tcp(key, Signal::Ack, 0));
        }
        if end.sent < end.written && end.retry_at == NEVER {
            self.start_retrying(key, self.now);
        }
    }

    #[inline]
    pub(super) fn segment_arrives(&mut self, key: EndKey, offset: u64) {
        let state = self.tcp.end(key).state;
        match state {
            State::Open => {}
            State::Opening if key.is_server && self.finish_handshake(key) => {}
            State::Opening => return,
            State::Unborn | State::Gone => return self.answer_for_the_gone(key, offset),
        }
        let connection = &mut self.tcp.connections[key.connection];
        let number = connection.number;
        let (end, peer) = connection.ends(key);
        let host = end.host;
        end.heard_at = self.now;
        let bytes = offset.min(peer.data_end()).saturating_sub(peer.arrived) as u32;
        // Nobody will ever read these.
        if bytes > 0 && (end.owner == Owner::Nobody || (end.read_shut && end.write_shut)) {
            return self.refuse_data(key);
        }
        let ended = offset > peer.data_end() && !end.at_eof;
        peer.arrived = peer.arrived.max(offset);
        end.at_eof |= ended;
        if bytes > 0 || ended {
            end.watch.edge(Source::Stream(key), &mut self.pollers, &mut self.scheduler);
        }
        if bytes > 0 {
            self.emit(host, EventKind::Arrived { connection: number, bytes });
        }
        self.acknowledge(key);
        if ended {
            self.emit(host, EventKind::EndArrived { connection: number });
            self.finish_if_done(key);
        }
    }

    /// Tells the peer what has arrived, and how much room there is.
    #[inline(always)]
    pub(super) fn acknowledge(&mut self, key: EndKey) {
        if self.tracer.is_recording() {
            self.tap_packet(key, Signal::Ack, (0, 0), self.now);
        }
        let (end, peer) = self.tcp.connections[key.connection].ends(key);
        if !self.links.is_open(end.host, peer.host) {
            self.tap_loss(key);
            return self.lose_packet(key.peer());
        }
        peer.settle(self.now);
        // One that is still on its way takes the news along.
        peer.ack.due = peer.ack.due.min(self.now + peer.latency);
        (peer.ack.acked, peer.ack.window) = (peer.arrived, end.window_for(peer));
        if peer.awaits_ack() && peer.state == State::Open {
            self.await_ack(key.peer());
        }
    }

    pub(super) fn ack_arrives(&mut self, key: EndKey) {
        let end = self.tcp.end(key);
        end.ack.on_agenda = false;
        if end.state != State::Open {
            return;
        }
        let progress = end.ack.acked > end.acked;
        end.take_ack();
        if end.lost_since.take().is_some() {
            end.retry_at = NEVER;
            // What was lost behind the packet that got through goes again.
            end.sent = end.acked;
        } else if progress {
            end.retry_interval = LEAST_RETRY;
        }
        if end.wants_room && end.has_room() {
            end.wants_room = false;
            self.edge(key);
        } else if progress && end.write_shut && end.acked == end.written {
            // Linux wakes pollers when the end of the stream is acknowledged.
            self.edge(key);
        }
        self.transmit(key);
        self.finish_if_done(key);
    }
}

impl End {
    /// How far `peer` may send.
    #[inline]
    pub(super) fn window_for(&self, peer: &Self) -> u64 {
        peer.taken + self.receive_buffer as u64
    }
}
