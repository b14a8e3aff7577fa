//! A datagram's way from one socket to another.
//!
//! Each draws its own latency, so one can overtake another even with no fault.

use std::time::Duration;

use slotmap::new_key_type;

use super::{Datagram, Discard, Udp, UdpEvent, UdpKey};
use crate::world::chaos::Family;
use crate::world::choices::{Class, Odds};
use crate::world::host::HostId;
use crate::world::trace::EventKind;
use crate::world::wire::{self, Flow, PacketKind};
use crate::world::{Action, MILLISECOND, Time, World, nanos};

new_key_type! { pub(in crate::world) struct PacketKey; }

#[derive(Clone, Copy)]
pub(in crate::world) enum Step {
    /// A datagram of this weight leaves the socket's send buffer.
    Leave(UdpKey, u32),
    Arrive(PacketKey),
}

pub(super) struct Packet {
    from: HostId,
    to: HostId,
    datagram: Datagram,
    /// It is the ICMP answer to `datagram`, which found no socket.
    is_refusal: bool,
}

/// What one link does to datagrams alone.
#[derive(Clone, Copy, Default)]
pub(super) struct Disorder {
    duplication: Odds,
    holding: Odds,
    longest_hold: Time,
}

impl Udp {
    pub(in crate::world) fn set_duplication(&mut self, from: HostId, to: HostId, odds: Odds) {
        self.state().disorder.entry((from, to)).or_default().duplication = odds;
    }

    pub(in crate::world) fn set_reordering(
        &mut self,
        from: HostId,
        to: HostId,
        odds: Odds,
        longest: Duration,
    ) {
        let link = self.state().disorder.entry((from, to)).or_default();
        (link.holding, link.longest_hold) = (odds, nanos(longest));
    }
}

impl World {
    pub(super) fn dispatch(&mut self, key: UdpKey, from: HostId, datagram: Datagram) {
        let (number, weight) = (datagram.number, datagram.weight());
        let Some(to) = self.route(from, datagram.to.ip()) else {
            let packet = Packet { from, to: from, datagram, is_refusal: false };
            return self.lose_at_once(&packet, Discard::NoRoute);
        };
        let disorder = self.udp.state().disorder.get(&(from, to)).copied().unwrap_or_default();
        if self.choices.chance(Class::Packet, disorder.duplication) {
            self.tally.feel(Family::Duplicate);
            self.emit(from, EventKind::Udp(UdpEvent::Duplicated { datagram: number }));
            self.launch(
                Packet { from, to, datagram: datagram.clone(), is_refusal: false },
                disorder,
            );
        }
        self.launch(Packet { from, to, datagram, is_refusal: false }, disorder);
        self.udp.state().sockets[key].sending.used += weight;
        let leaving = Step::Leave(key, weight as u32);
        match self.links.busy_until(from, to) {
            leaves if leaves > self.now => self.agenda.add(leaves, Action::Udp(leaving)),
            _ => self.udp_step(leaving),
        }
        self.activity(from, to);
    }

    fn launch(&mut self, packet: Packet, disorder: Disorder) {
        let Packet { from, to, .. } = packet;
        if from == to {
            self.tap(&packet, self.now);
            return self.arrive(packet);
        }
        if !self.links.is_open(from, to) {
            self.tally.feel(Family::Partition);
            return self.lose_at_once(&packet, Discard::Partition);
        }
        if self.choices.chance(Class::Packet, self.links.loss(from, to)) {
            self.tally.feel(Family::Loss);
            return self.lose_at_once(&packet, Discard::Loss);
        }
        let bytes = if packet.is_refusal { 0 } else { packet.datagram.bytes.len() as u64 };
        let mut arrival = self.links.arrival(&mut self.choices, self.now, from, to, bytes);
        if self.choices.chance(Class::Packet, disorder.holding) {
            self.tally.feel(Family::Reorder);
            let longest = disorder.longest_hold;
            let hold = self.choices.magnitude(Class::Packet, longest.min(MILLISECOND), longest);
            let (datagram, time) = (packet.datagram.number, Duration::from_nanos(hold));
            self.emit(from, EventKind::Udp(UdpEvent::Held { datagram, time }));
            arrival = arrival.saturating_add(hold);
        }
        self.tap(&packet, arrival);
        let key = self.udp.state().in_flight.insert(packet);
        self.agenda.add(arrival, Action::Udp(Step::Arrive(key)));
    }

    #[inline(never)]
    pub(in crate::world) fn udp_step(&mut self, step: Step) {
        let state = self.udp.state();
        match step {
            Step::Arrive(key) => {
                let packet = state.in_flight.remove(key).expect("a packet arrives once");
                self.arrive(packet);
            }
            Step::Leave(key, weight) => {
                let Some(socket) = state.sockets.get_mut(key) else { return };
                socket.sending.used -= weight as usize;
                // Linux gives an edge for every datagram that leaves, needed or not.
                if socket.has_room() {
                    self.udp_edge(key);
                }
            }
        }
    }

    fn arrive(&mut self, packet: Packet) {
        let Packet { from, to: host, .. } = packet;
        if !self.links.is_open(from, host) {
            return self.lose(&packet, Discard::Partition);
        }
        if !self.hosts[host].powered {
            return self.lose(&packet, Discard::NoPower);
        }
        let (state, datagram) = (self.udp.state(), packet.datagram);
        let number = datagram.number;
        if packet.is_refusal {
            let sender = state.listener(host, datagram.to, datagram.from);
            if let Some(key) = sender.filter(|key| state.sockets[*key].peer.is_some()) {
                state.sockets[key].refused = true;
                self.emit(host, EventKind::Udp(UdpEvent::Refused { datagram: number }));
                self.udp_edge(key);
            }
            return;
        }
        let Some(key) = state.listener(host, datagram.from, datagram.to) else {
            self.discard(host, number, Discard::NoSocket);
            let refusal = Packet { from: host, to: from, datagram, is_refusal: true };
            return self.launch(refusal, Disorder::default());
        };
        let socket = &mut state.sockets[key];
        let used = socket.receiving.used + datagram.weight();
        // An empty buffer takes one datagram of any size.
        if used > socket.receiving.size && !socket.arrived.is_empty() {
            return self.discard(host, number, Discard::FullBuffer);
        }
        socket.receiving.used = used;
        socket.arrived.push_back(datagram);
        self.emit(host, EventKind::Udp(UdpEvent::Arrived { datagram: number }));
        self.udp_edge(key);
    }

    /// Keeps the packet, if the run is recorded.
    #[inline]
    fn tap(&mut self, packet: &Packet, until: Time) {
        if !self.tracer.is_recording() {
            return;
        }
        let Datagram { number, from, to, ref bytes } = packet.datagram;
        let (kind, from, to) = match packet.is_refusal {
            true => (PacketKind::Refusal, to, from),
            false => (PacketKind::Datagram, from, to),
        };
        let kept = wire::Packet {
            kind,
            flow: Flow::Datagram(number),
            bytes: 0..bytes.len() as u64,
            acknowledged: 0,
            window: 0,
            from: (packet.from, from),
            to: (packet.to, to),
            until,
            is_lost: false,
        };
        self.tracer.keep_packet(self.now, self.scheduler.running_number, kept);
    }

    fn lose_at_once(&mut self, packet: &Packet, why: Discard) {
        self.tap(packet, self.now);
        self.lose(packet, why);
    }

    fn lose(&mut self, packet: &Packet, why: Discard) {
        self.tracer.keep_loss(Flow::Datagram(packet.datagram.number), self.now);
        if !packet.is_refusal {
            self.discard(packet.from, packet.datagram.number, why);
        }
    }

    fn discard(&mut self, host: HostId, datagram: u32, why: Discard) {
        self.emit(host, EventKind::Udp(UdpEvent::Dropped { datagram, why }));
    }
}
