//! The system calls on a UDP socket, with Linux's results.

use std::io;
use std::net::{IpAddr, SocketAddr};

use super::{Datagram, Socket, Udp, UdpEvent, UdpKey};
use crate::world::poller::bad_descriptor;
use crate::world::trace::{EventKind, PAYLOAD_HEAD};
use crate::world::wire::Flow;
use crate::world::{World, names};

/// What the 16 bits of a packet's length leave after the headers.
const LONGEST_V4: usize = 65_507;
const LONGEST_V6: usize = 65_527;

pub(super) fn errno<T>(code: i32) -> io::Result<T> {
    Err(io::Error::from_raw_os_error(code))
}

impl Socket {
    /// The source and the destination of what it sends to `address`.
    fn route(&self, address: SocketAddr) -> io::Result<(SocketAddr, SocketAddr)> {
        let (bound, to) = (self.local.ip(), names::destination(address.ip()));
        match to {
            _ if address.is_ipv6() && !self.is_v6 => errno(libc::EAFNOSUPPORT),
            IpAddr::V6(_) if bound.is_ipv4() => errno(libc::EAFNOSUPPORT),
            IpAddr::V4(_) if bound.is_ipv6() && (self.only_v6 || !bound.is_unspecified()) => {
                errno(libc::ENETUNREACH)
            }
            IpAddr::V4(to) if to.is_broadcast() => errno(libc::EACCES),
            _ => {
                let from = if bound.is_unspecified() {
                    names::source_address(self.host, to)
                } else {
                    bound
                };
                let is_local = to.is_loopback() || to == names::source_address(self.host, to);
                if from.is_loopback() && !is_local {
                    return errno(libc::EINVAL);
                }
                Ok(((from, self.local.port()).into(), (to, address.port()).into()))
            }
        }
    }

    fn check_refused(&mut self) -> io::Result<()> {
        if std::mem::take(&mut self.refused) { errno(libc::ECONNREFUSED) } else { Ok(()) }
    }
}

impl Udp {
    fn socket(&mut self, key: UdpKey) -> io::Result<&mut Socket> {
        self.state().sockets.get_mut(key).ok_or_else(bad_descriptor)
    }

    pub(in crate::world) fn local_addr(&mut self, key: UdpKey) -> io::Result<SocketAddr> {
        self.socket(key).map(|socket| socket.shown(socket.local))
    }

    pub(in crate::world) fn peer_addr(&mut self, key: UdpKey) -> io::Result<SocketAddr> {
        let socket = self.socket(key)?;
        let peer = socket.peer.filter(|peer| peer.port() != 0);
        peer.map_or_else(|| errno(libc::ENOTCONN), |peer| Ok(socket.shown(peer)))
    }

    pub(in crate::world) fn take_error(&mut self, key: UdpKey) -> io::Result<Option<io::Error>> {
        Ok(self.socket(key)?.check_refused().err())
    }

    /// A socket that was bound to every interface is left with the one that leads to its peer.
    pub(in crate::world) fn connect(&mut self, key: UdpKey, peer: SocketAddr) -> io::Result<()> {
        let socket = self.socket(key)?;
        let (local, peer) = socket.route(peer)?;
        (socket.local, socket.peer) = (local, Some(peer));
        Ok(())
    }
}

impl World {
    pub(in crate::world) fn send_datagram(
        &mut self,
        key: UdpKey,
        bytes: &[u8],
        to: Option<SocketAddr>,
    ) -> io::Result<()> {
        let socket = self.udp.socket(key)?;
        let host = socket.host;
        self.hosts[host].stats.writes += 1;
        let (from, to) = match to.or(socket.peer) {
            None if bytes.len() > usize::from(u16::MAX) && !socket.is_v6 => {
                return errno(libc::EMSGSIZE);
            }
            None => return errno(libc::EDESTADDRREQ),
            Some(to) => socket.route(to)?,
        };
        if to.port() == 0 {
            return errno(libc::EINVAL);
        }
        if bytes.len() > if to.is_ipv4() { LONGEST_V4 } else { LONGEST_V6 } {
            return errno(libc::EMSGSIZE);
        }
        socket.check_refused()?;
        if socket.sending.used >= socket.sending.size {
            return errno(libc::EAGAIN);
        }
        let state = self.udp.state();
        state.sent = state.sent.wrapping_add(1);
        let datagram = Datagram { number: state.sent, from, to, bytes: bytes.into() };
        let sent = UdpEvent::Sent { datagram: datagram.number, to, bytes: bytes.len() as u32 };
        self.emit_with(host, EventKind::Udp(sent), &bytes[..bytes.len().min(PAYLOAD_HEAD)]);
        if self.tracer.is_recording() {
            self.tracer.keep_write(Flow::Datagram(datagram.number), 0, bytes.to_vec());
        }
        self.dispatch(key, host, datagram);
        Ok(())
    }

    pub(in crate::world) fn receive_datagram(
        &mut self,
        key: UdpKey,
        buffer: &mut [u8],
    ) -> io::Result<(usize, SocketAddr)> {
        let socket = self.udp.socket(key)?;
        let host = socket.host;
        self.hosts[host].stats.reads += 1;
        socket.check_refused()?;
        let Some(datagram) = socket.arrived.pop_front() else { return errno(libc::EAGAIN) };
        socket.receiving.used -= datagram.weight();
        let (length, from) = (datagram.bytes.len(), socket.shown(datagram.from));
        let kept = length.min(buffer.len());
        buffer[..kept].copy_from_slice(&datagram.bytes[..kept]);
        let (datagram, bytes, cut) = (datagram.number, kept as u32, (length - kept) as u32);
        self.emit(host, EventKind::Udp(UdpEvent::Read { datagram, bytes, cut }));
        self.tracer.keep_transfer(Flow::Datagram(datagram), 0..bytes.into());
        Ok((length, from))
    }
}
