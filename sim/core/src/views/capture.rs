//! A run's packets as pcapng, as if each were captured where it leaves its host.
//!
//! So a lost packet is there, with a comment that says so, and its retransmission follows it.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::ops::Range;
use std::time::Duration;

use etherparse::{
    Icmpv4Type, Icmpv6Type, IpHeaders, PacketBuilder, PacketBuilderStep, TcpHeader,
    TcpOptionElement, icmpv4, icmpv6,
};
use pcap_file::DataLink;
use pcap_file::pcapng::blocks::enhanced_packet::{EnhancedPacketBlock, EnhancedPacketOption};
use pcap_file::pcapng::blocks::interface_description::{
    InterfaceDescriptionBlock, InterfaceDescriptionOption, InterfaceTsResolution,
};
use pcap_file::pcapng::blocks::name_resolution::{
    Ipv4Record, Ipv6Record, NameResolutionBlock, Record,
};
use pcap_file::pcapng::blocks::opt_common::CommonOption;
use pcap_file::pcapng::{PcapNgBlock, PcapNgWriter};

use super::payloads::Payloads;
use crate::world::names::{v4_address, v6_address};
use crate::world::wire::{Flow, Packet, PacketKind};
use crate::{EventKind, HostId, Trace};

/// The most of a stream in one packet, much as a host with segmentation offload shows it.
const LONGEST_SEGMENT: u16 = 65_000;
/// Enough for the largest simulated buffer.
const WINDOW_SCALE: u8 = 7;
const HOP_LIMIT: u8 = 64;

const FITS: &str = "a packet is within its protocol's limits, and memory takes every write";

pub(super) fn pcapng(trace: &Trace) -> Vec<u8> {
    let mut file = PcapNgWriter::new(Vec::new()).expect(FITS);
    let mut write = |block| file.write_block(&block).map(drop).expect(FITS);
    let options = vec![InterfaceDescriptionOption::IfTsResol(InterfaceTsResolution::NANO)];
    write(InterfaceDescriptionBlock { linktype: DataLink::RAW, snaplen: 0, options }.into_block());
    write(host_names(trace).into_block());

    let payloads = Payloads::new(&trace.wire);
    let faults = (trace.omitted()..).zip(trace.events());
    let mut faults = faults.filter(|(_, e)| matches!(e.kind, EventKind::Fault(_))).peekable();
    let mut furthest = BTreeMap::new();
    for (origin, packet) in &trace.wire.packets {
        for piece in pieces(packet, furthest.entry(packet.flow).or_default()) {
            let mut comments = Vec::new();
            while let Some((_, fault)) = faults.next_if(|(place, _)| *place < origin.events) {
                let (seconds, micros) = (fault.at.as_secs(), fault.at.subsec_micros());
                comments.push(format!("{seconds}.{micros:06} s: {:.1000}", trace.describe(fault)));
            }
            comments.extend(packet.is_lost.then(|| "lost on the way".to_owned()));
            let comment = |text: String| CommonOption::Comment(text.into());
            let (data, original_len) = frame(packet, piece, &payloads);
            let block = EnhancedPacketBlock {
                interface_id: 0,
                timestamp: Duration::from_nanos(origin.at),
                original_len,
                data: data.into(),
                options: comments
                    .into_iter()
                    .map(comment)
                    .map(EnhancedPacketOption::Common)
                    .collect(),
            };
            write(block.into_block());
        }
    }
    file.into_inner()
}

fn host_names(trace: &Trace) -> NameResolutionBlock<'_> {
    let named = HostId::all(trace.hosts.len()).flat_map(|host| {
        let loopback = [Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()];
        let loopback = loopback.map(|address| distinct(host, address));
        let addresses = [v4_address(host), v6_address(host)].into_iter().chain(loopback);
        addresses.map(move |address| (address, vec![trace.host_name(host).into()]))
    });
    let records = named.map(|(address, names)| match address {
        IpAddr::V4(ip_addr) => Record::Ipv4(Ipv4Record { ip_addr, names }),
        IpAddr::V6(ip_addr) => Record::Ipv6(Ipv6Record { ip_addr, names }),
    });
    NameResolutionBlock { records: records.collect(), options: Vec::new() }
}

/// Gives each host a loopback of its own, or their connections would be taken for one another's.
fn distinct(host: HostId, address: IpAddr) -> IpAddr {
    let index = host.index() as u16;
    match address.to_canonical() {
        IpAddr::V4(v4) if v4.is_loopback() => {
            Ipv4Addr::from_bits(v4.to_bits() ^ u32::from(index) << 8).into()
        }
        IpAddr::V6(v6) if v6.is_loopback() && index > 0 => {
            Ipv6Addr::new(0xfd7f, 0, 0, 0, 0, 0, index, 1).into()
        }
        address => address,
    }
}

/// The parts of a packet's bytes that each make one IP packet. There is at least one, and none
/// mixes new bytes with those up to `furthest`, which were sent before.
fn pieces(packet: &Packet, furthest: &mut u64) -> Vec<Range<u64>> {
    let Range { start, end } = packet.bytes;
    if start == end || matches!(packet.flow, Flow::Datagram(_)) {
        return vec![packet.bytes.clone()];
    }
    let new = (*furthest).clamp(start, end);
    *furthest = end.max(*furthest);
    let cut = |Range { start, end }| {
        let starts = (start..end).step_by(LONGEST_SEGMENT.into());
        starts.map(move |start: u64| start..end.min(start + u64::from(LONGEST_SEGMENT)))
    };
    cut(start..new).chain(cut(new..end)).collect()
}

/// The kept bytes of an IP packet, and its whole length.
fn frame(packet: &Packet, piece: Range<u64>, payloads: &Payloads) -> (Vec<u8>, u32) {
    let [from, to] = [packet.from, packet.to]
        .map(|(host, address)| SocketAddr::new(distinct(host, address.ip()), address.port()));
    let mut payload = payloads.get(packet.flow, piece.clone());
    let length = (piece.end - piece.start) as usize;
    let mut missing = length - payload.len();
    payload.resize(length, 0);
    let mut frame = Vec::new();
    match packet.flow {
        Flow::Stream { connection, from_server } => {
            let header = tcp_header(packet, piece, connection, from_server);
            ip(from, to).tcp_header(header).write(&mut frame, &payload)
        }
        Flow::Datagram(_) if packet.kind == PacketKind::Refusal => {
            // It quotes the headers of the datagram that it answers.
            let mut quoted = Vec::new();
            ip(to, from).udp(to.port(), from.port()).write(&mut quoted, &payload).expect(FITS);
            quoted.truncate(quoted.len() - length);
            missing = 0;
            if from.is_ipv4() {
                let why = Icmpv4Type::DestinationUnreachable(icmpv4::DestUnreachableHeader::Port);
                ip(from, to).icmpv4(why).write(&mut frame, &quoted)
            } else {
                let why = Icmpv6Type::DestinationUnreachable(icmpv6::DestUnreachableCode::Port);
                ip(from, to).icmpv6(why).write(&mut frame, &quoted)
            }
        }
        Flow::Datagram(_) => ip(from, to).udp(from.port(), to.port()).write(&mut frame, &payload),
    }
    .expect(FITS);
    let whole = frame.len();
    frame.truncate(whole - missing);
    (frame, whole as u32)
}

fn ip(from: SocketAddr, to: SocketAddr) -> PacketBuilderStep<IpHeaders> {
    let v6 = |address| match address {
        IpAddr::V4(v4) => v4.to_ipv6_mapped().octets(),
        IpAddr::V6(v6) => v6.octets(),
    };
    match (from.ip(), to.ip()) {
        (IpAddr::V4(from), IpAddr::V4(to)) => {
            PacketBuilder::ipv4(from.octets(), to.octets(), HOP_LIMIT)
        }
        (from, to) => PacketBuilder::ipv6(v6(from), v6(to), HOP_LIMIT),
    }
}

fn tcp_header(packet: &Packet, piece: Range<u64>, connection: u32, from_server: bool) -> TcpHeader {
    use PacketKind::*;
    // Each direction starts at a number of its own, which tells a new use of a port from the last.
    let number = |from_server: bool, offset: u64| {
        let first = (connection << 1 | u32::from(from_server)).wrapping_mul(0x9e37_79b9);
        first.wrapping_add(offset as u32)
    };
    let syn = matches!(packet.kind, Syn | SynAck);
    let is_last = piece.end == packet.bytes.end;
    let window = if syn { packet.window } else { packet.window.div_ceil(1 << WINDOW_SCALE) };
    let mut header = TcpHeader::new(
        packet.from.1.port(),
        packet.to.1.port(),
        number(from_server, piece.start + u64::from(!syn)),
        window.try_into().unwrap_or(u16::MAX),
    );
    (header.syn, header.rst) = (syn, packet.kind == Reset);
    (header.fin, header.psh) = (is_last && packet.kind == Fin, is_last && !piece.is_empty());
    if packet.kind != Syn {
        header.ack = true;
        header.acknowledgment_number = number(!from_server, packet.acknowledged + 1);
    }
    if syn {
        use TcpOptionElement::*;
        let options = [MaximumSegmentSize(LONGEST_SEGMENT), Noop, WindowScale(WINDOW_SCALE)];
        header.set_options(&options).expect(FITS);
    }
    header
}
