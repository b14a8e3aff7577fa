//! The handle that a program holds on a simulated UDP socket.

use std::io;
use std::net::SocketAddr;

use tickwire::platform::{DatagramSocket, Direction, Poller, Source, UdpOptions, Wait};
use tickwire::time::Instant;

use super::sockets::{call, close, register, wait_for};
use crate::world::udp::UdpKey;
use crate::world::{RunId, poller, with};

struct UdpHandle(RunId, UdpKey);

pub(super) fn bind(
    address: SocketAddr,
    options: &UdpOptions,
) -> io::Result<Box<dyn DatagramSocket>> {
    let run = with(|world| world.id);
    Ok(Box::new(UdpHandle(run, call(run, |world| world.bind_udp(address, options))?)))
}

impl Source for UdpHandle {
    fn register(&mut self, poller: &mut dyn Poller, token: usize) -> io::Result<()> {
        register(self.0, poller::Source::Udp(self.1), poller, token)
    }

    fn wait(&self, direction: Direction, deadline: Option<Instant>, wait: Wait) -> io::Result<()> {
        wait_for(self.0, poller::Source::Udp(self.1), direction, deadline, wait)
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        call(self.0, |world| world.udp.local_addr(self.1))
    }
}

impl DatagramSocket for UdpHandle {
    fn connect(&self, peer: SocketAddr) -> io::Result<()> {
        call(self.0, |world| world.udp.connect(self.1, peer))
    }

    fn send(&self, bytes: &[u8], to: Option<SocketAddr>) -> io::Result<()> {
        call(self.0, |world| world.send_datagram(self.1, bytes, to))
    }

    fn receive(&self, buffer: &mut [u8]) -> io::Result<(usize, SocketAddr)> {
        call(self.0, |world| world.receive_datagram(self.1, buffer))
    }

    fn take_error(&self) -> io::Result<Option<io::Error>> {
        call(self.0, |world| world.udp.take_error(self.1))
    }

    fn peer_addr(&self) -> io::Result<SocketAddr> {
        call(self.0, |world| world.udp.peer_addr(self.1))
    }
}

impl Drop for UdpHandle {
    fn drop(&mut self) {
        close(self.0, |world| world.close_udp(self.1));
    }
}
