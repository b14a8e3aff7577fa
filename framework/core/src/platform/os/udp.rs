//! mio's UDP sockets.

use std::io;
use std::net::SocketAddr;

use mio::net::UdpSocket;
use socket2::{Domain, Socket, Type};

use super::options;
use crate::platform::{DatagramSocket, UdpOptions};

pub(super) fn bind(address: SocketAddr, options: &UdpOptions) -> io::Result<UdpSocket> {
    let socket = Socket::new(Domain::for_address(address), Type::DGRAM, None)?;
    socket.set_nonblocking(true)?;
    options::size_buffers(&socket, options.send_buffer, options.receive_buffer)?;
    if options.reuse_port {
        options::share_port(&socket)?;
    }
    if address.is_ipv6() {
        socket.set_only_v6(options.only_v6)?;
    }
    socket.bind(&address.into())?;
    Ok(UdpSocket::from_std(socket.into()))
}

impl DatagramSocket for UdpSocket {
    fn connect(&self, peer: SocketAddr) -> io::Result<()> {
        Self::connect(self, peer)
    }

    fn send(&self, bytes: &[u8], to: Option<SocketAddr>) -> io::Result<()> {
        match to {
            Some(to) => self.send_to(bytes, to).map(drop),
            None => Self::send(self, bytes).map(drop),
        }
    }

    #[cfg(target_os = "linux")]
    fn receive(&self, buffer: &mut [u8]) -> io::Result<(usize, SocketAddr)> {
        let (_, length, from) = rustix::net::recvfrom(self, buffer, rustix::net::RecvFlags::TRUNC)?;
        Ok((length, from.ok_or(io::ErrorKind::InvalidData)?.try_into()?))
    }

    // Only Linux tells the length of a datagram that did not fit.
    #[cfg(not(target_os = "linux"))]
    fn receive(&self, buffer: &mut [u8]) -> io::Result<(usize, SocketAddr)> {
        let mut whole = [0; 1 << 16];
        let (length, from) = self.recv_from(&mut whole)?;
        let kept = length.min(buffer.len());
        buffer[..kept].copy_from_slice(&whole[..kept]);
        Ok((length, from))
    }

    fn take_error(&self) -> io::Result<Option<io::Error>> {
        Self::take_error(self)
    }

    fn peer_addr(&self) -> io::Result<SocketAddr> {
        Self::peer_addr(self)
    }
}
