//! What the trace says of UDP.

use std::net::SocketAddr;
use std::time::Duration;

/// Something that happened to a UDP socket or a datagram. Datagrams are numbered from 1, in the
/// order of their sends, and a duplicate has the number of its original.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the fields are named for what they hold")]
pub enum UdpEvent {
    /// A socket is bound.
    Bound { address: SocketAddr },
    /// A socket is closed.
    Closed { address: SocketAddr },
    /// The program sends. The event's data is the start of the datagram.
    Sent { datagram: u32, to: SocketAddr, bytes: u32 },
    /// The network makes a second copy.
    Duplicated { datagram: u32 },
    /// The network holds it back, while later ones pass.
    Held { datagram: u32, time: Duration },
    /// It will never be read.
    Dropped { datagram: u32, why: Discard },
    /// It reaches a socket's buffer.
    Arrived { datagram: u32 },
    /// The program reads it, less the `cut` bytes that did not fit.
    Read { datagram: u32, bytes: u32, cut: u32 },
    /// Its connected sender hears that it found no socket.
    Refused { datagram: u32 },
}

/// Why a datagram was dropped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Discard {
    /// The link loses a share of its packets.
    Loss,
    /// The link is cut.
    Partition,
    /// No host has the address.
    NoRoute,
    /// The host is off.
    NoPower,
    /// No socket has the port, or it is connected to another peer.
    NoSocket,
    /// The socket's receive buffer is full.
    FullBuffer,
}

impl UdpEvent {
    pub(in crate::world) fn describe(self, data: &[u8]) -> String {
        match self {
            Self::Bound { address } => format!("binds UDP {address}"),
            Self::Closed { address } => format!("closes UDP {address}"),
            Self::Sent { datagram, to, bytes } => {
                let more = if bytes as usize > data.len() { "..." } else { "" };
                format!(
                    "sends datagram {datagram} to {to}: {bytes} B \"{}\"{more}",
                    data.escape_ascii()
                )
            }
            Self::Duplicated { datagram } => format!("datagram {datagram} is duplicated"),
            Self::Held { datagram, time } => format!("datagram {datagram} is held for {time:?}"),
            Self::Dropped { datagram, why } => {
                let why = match why {
                    Discard::Loss => "the link loses it",
                    Discard::Partition => "the link is cut",
                    Discard::NoRoute => "no host has the address",
                    Discard::NoPower => "the host is off",
                    Discard::NoSocket => "no socket takes it",
                    Discard::FullBuffer => "the receive buffer is full",
                };
                format!("datagram {datagram} is dropped: {why}")
            }
            Self::Arrived { datagram } => format!("receives datagram {datagram}"),
            Self::Read { datagram, cut: 0, .. } => format!("reads datagram {datagram}"),
            Self::Read { datagram, bytes, cut } => {
                format!("reads {bytes} B of datagram {datagram}, and loses {cut} B")
            }
            Self::Refused { datagram } => format!("datagram {datagram} is refused"),
        }
    }
}
