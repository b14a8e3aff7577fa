//! The rows of the timeline: a run's events and messages in one order, each tied to its other end.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use super::lanes::Lanes;
use super::outages::{self, Effect};
use crate::world::wire::{Flow, Origin, Packet, PacketKind};
use crate::world::{Time, nanos};
use crate::{Event, EventKind, Failure, Fault, HostId, Trace, UdpEvent};

/// A page has this many of the latest rows, and the faults before them.
const SHOWN_ROWS: usize = 250_000;

pub(super) struct Row {
    pub(super) at: Time,
    pub(super) lane: usize,
    /// The page's name for its shape and colour.
    pub(super) kind: &'static str,
    pub(super) text: String,
    pub(super) payload: Option<(Flow, Range<u64>)>,
    /// The other lane of a message, or of a link's fault.
    pub(super) to: Option<usize>,
    /// When a message's way or an outage ends, if that is known.
    pub(super) until: Option<Time>,
    /// The row that ends it.
    pub(super) end: Option<usize>,
}

/// Where and when a packet arrives: its host, its time, and its connection or datagram.
type Arrival = (HostId, Time, Flow);

pub(super) struct Rows<'a> {
    trace: &'a Trace,
    pub(super) lanes: Lanes<'a>,
    pub(super) all: Vec<Row>,
    /// How many earlier events and messages have no row.
    pub(super) omitted: u64,
    in_flight: BTreeMap<Arrival, VecDeque<usize>>,
    /// The rows of faults in force, each with the repair that will end it.
    outages: Vec<(Fault, usize)>,
}

impl<'a> Rows<'a> {
    pub(super) fn new(trace: &'a Trace, failure: Option<&Failure>) -> Self {
        let mut rows = Self {
            trace,
            lanes: Lanes::new(trace),
            all: Vec::new(),
            omitted: trace.omitted(),
            in_flight: BTreeMap::new(),
            outages: Vec::new(),
        };
        let messages = trace.wire.packets.iter().filter(|(origin, packet)| {
            let only_acknowledges = packet.kind == PacketKind::Segment && packet.bytes.is_empty();
            !only_acknowledges && origin.events >= trace.omitted()
        });
        let total = trace.events().len() + messages.clone().count();
        let mut is_shown = (0..total).rev().map(|later| later < SHOWN_ROWS);
        let (mut messages, mut transfers) = (messages.peekable(), trace.wire.transfers.iter());
        let mut transfer = transfers.next();
        for (place, event) in (trace.omitted()..).zip(trace.events()) {
            while transfer.is_some_and(|transfer| transfer.event < place) {
                transfer = transfers.next();
            }
            let payload = transfer.filter(|t| t.event == place).map(|t| (t.flow, t.bytes.clone()));
            let lane = rows.lanes.follow(event);
            match is_shown.next() == Some(true) || matches!(event.kind, EventKind::Fault(_)) {
                true => rows.add_event(event, lane, payload),
                false => rows.omitted += 1,
            }
            while let Some((origin, packet)) = messages.next_if(|(o, _)| o.events <= place + 1) {
                match is_shown.next() == Some(true) {
                    true => rows.add_message(origin, packet),
                    false => rows.omitted += 1,
                }
            }
        }
        if let Some(Failure { at, host, thread, message, .. }) = failure {
            let lane = rows.lanes.named(host, thread);
            rows.all.push(Row::new(nanos(*at), lane, "failure", message.clone()));
        }
        rows
    }

    fn add_event(&mut self, event: &Event, lane: usize, payload: Option<(Flow, Range<u64>)>) {
        let (at, place) = (nanos(event.at), self.all.len());
        let mut row =
            Row { payload, ..Row::new(at, lane, kind(event), self.trace.describe(event)) };
        if let EventKind::Fault(fault) = event.kind {
            row.to = outages::other_host(fault).map(HostId::index);
            match outages::effect(fault) {
                Effect::Instant => {}
                Effect::Lasts(time) => row.until = Some(at.saturating_add(nanos(time))),
                Effect::Until(repair) => {
                    row.until = Some(Time::MAX);
                    self.outages.push((repair, place));
                }
                Effect::Repairs(repair) => {
                    row.kind = "repair";
                    for (_, outage) in self.outages.extract_if(.., |(due, _)| *due == repair) {
                        (self.all[outage].until, self.all[outage].end) = (Some(at), Some(place));
                    }
                }
            }
        }
        let arrived =
            arrival_of(event).and_then(|flow| self.in_flight.get_mut(&(event.host, at, flow)));
        if let Some(message) = arrived.and_then(VecDeque::pop_front) {
            self.all[message].end = Some(place);
            row.payload = self.all[message].payload.clone();
        }
        self.all.push(row);
    }

    fn add_message(&mut self, origin: &Origin, packet: &Packet) {
        let Packet { flow, from: (from, _), to: (to, address), until, is_lost, .. } = *packet;
        let length = packet.bytes.end - packet.bytes.start;
        let what = match packet.kind {
            PacketKind::Syn => "SYN".into(),
            PacketKind::SynAck => "SYN-ACK".into(),
            PacketKind::Reset => "RST".into(),
            PacketKind::Refusal => "port unreachable".into(),
            PacketKind::Fin if length == 0 => "FIN".into(),
            PacketKind::Fin => format!("{length} B and FIN"),
            PacketKind::Segment | PacketKind::Datagram => format!("{length} B"),
        };
        let receiver = match from == to {
            true => address.to_string(),
            false => self.trace.host_name(to).to_owned(),
        };
        let (kind, fate) = if is_lost { ("lost", " (lost)") } else { ("message", "") };
        let text = match flow {
            Flow::Stream { connection, .. } => format!("#{connection} {what} to {receiver}{fate}"),
            Flow::Datagram(number) => format!("datagram {number}: {what} to {receiver}{fate}"),
        };
        // A SYN's arrival is no event.
        if !is_lost && packet.kind != PacketKind::Syn {
            let arrival = (to, until, either_way(flow));
            self.in_flight.entry(arrival).or_default().push_back(self.all.len());
        }
        let has_payload = length > 0 && packet.kind != PacketKind::Refusal;
        self.all.push(Row {
            payload: has_payload.then(|| (flow, packet.bytes.clone())),
            to: Some(to.index()),
            until: Some(until),
            ..Row::new(origin.at, self.lanes.of(from, origin.thread), kind, text)
        });
    }
}

impl Row {
    fn new(at: Time, lane: usize, kind: &'static str, text: String) -> Self {
        Self { at, lane, kind, text, payload: None, to: None, until: None, end: None }
    }
}

fn kind(event: &Event) -> &'static str {
    use EventKind::*;

    use crate::Fault::{Kill, Pause, PowerCut};
    match event.kind {
        Fault(Kill(_) | PowerCut(_) | Pause(_)) => "halt",
        Fault(_) | Buggified => "fault",
        Calm => "repair",
        Preempted => "preemption",
        Panicked | Broken { .. } => "error",
        Log if event.data.starts_with(b"ERROR") || event.data.starts_with(b"WARN") => "warning",
        Started | Exited | Spawned { .. } | Finished => "thread",
        Disk(_) => "disk",
        Resolved { .. } | Listening { .. } | StoppedListening { .. } | Udp(_) => "socket",
        ListeningAtPath | ConnectedToPath { .. } => "socket",
        Connecting { .. } | Connected { .. } | Accepted { .. } | ShutDown { .. } => "socket",
        Wrote { .. } | Arrived { .. } | EndArrived { .. } | Read { .. } => "socket",
        Closed { .. } | Lost { .. } => "socket",
        _ => "log",
    }
}

/// The connection or datagram whose packet's arrival this event is.
fn arrival_of(event: &Event) -> Option<Flow> {
    use EventKind::*;
    match event.kind {
        Connected { connection }
        | ConnectedToPath { connection }
        | Arrived { connection, .. }
        | EndArrived { connection }
        | Broken { connection, .. } => Some(Flow::Stream { connection, from_server: false }),
        Udp(
            UdpEvent::Arrived { datagram }
            | UdpEvent::Dropped { datagram, .. }
            | UdpEvent::Refused { datagram },
        ) => Some(Flow::Datagram(datagram)),
        _ => None,
    }
}

/// An event names its connection, but not the direction.
fn either_way(flow: Flow) -> Flow {
    match flow {
        Flow::Stream { connection, .. } => Flow::Stream { connection, from_server: false },
        datagram => datagram,
    }
}
