//! mio's TCP sockets.

use std::io::{self, IoSlice};
use std::net::{Shutdown, SocketAddr};
use std::time::Duration;

use mio::net::{TcpListener, TcpStream};
use rustix::fd::AsFd;
use rustix::io::Errno;
use rustix::net::{RecvFlags, SendFlags};
use socket2::{Domain, SockRef, Socket, Type};

use super::options;
use crate::platform::{Listener, SocketOptions, Stream};

/// A write to a closed peer must fail, not raise SIGPIPE in a program that has restored it.
#[cfg(target_os = "linux")]
const SEND_FLAGS: SendFlags = SendFlags::NOSIGNAL;
#[cfg(not(target_os = "linux"))]
const SEND_FLAGS: SendFlags = SendFlags::empty();

fn open(address: SocketAddr, options: &SocketOptions) -> io::Result<Socket> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    socket.set_nonblocking(true)?;
    options::apply(&socket, options)?;
    Ok(socket)
}

pub(super) fn listen(address: SocketAddr, options: &SocketOptions) -> io::Result<TcpListener> {
    let socket = open(address, options)?;
    options::apply_sharing(&socket, options)?;
    if address.is_ipv6() {
        socket.set_only_v6(options.only_v6)?;
    }
    socket.bind(&address.into())?;
    socket.listen(options.backlog.try_into().unwrap_or(i32::MAX))?;
    Ok(TcpListener::from_std(socket.into()))
}

pub(super) fn connect(address: SocketAddr, options: &SocketOptions) -> io::Result<TcpStream> {
    let socket = open(address, options)?;
    match rustix::net::connect(&socket, &address) {
        Ok(()) | Err(Errno::INPROGRESS) => {}
        Err(Errno::WOULDBLOCK) if cfg!(windows) => {}
        Err(errno) => return Err(errno.into()),
    }
    Ok(TcpStream::from_std(socket.into()))
}

#[inline]
pub(super) fn receive(socket: &impl AsFd, buffer: &mut Vec<u8>) -> io::Result<usize> {
    let room = rustix::buffer::spare_capacity(buffer);
    Ok(rustix::net::recv(socket, room, RecvFlags::empty())?.0)
}

#[inline]
pub(super) fn send(socket: &impl AsFd, parts: &[IoSlice<'_>]) -> io::Result<usize> {
    match parts {
        [part] => Ok(rustix::net::send(socket, part, SEND_FLAGS)?),
        _ => SockRef::from(socket).send_vectored_with_flags(parts, SEND_FLAGS.bits() as _),
    }
}

impl Listener for TcpListener {
    fn accept(&self) -> io::Result<(Box<dyn Stream>, SocketAddr)> {
        let (stream, peer) = Self::accept(self)?;
        Ok((Box::new(stream), peer))
    }
}

impl Stream for TcpStream {
    fn read(&self, buffer: &mut Vec<u8>) -> io::Result<usize> {
        self.try_io(|| receive(self, buffer))
    }

    fn write(&self, parts: &[IoSlice<'_>]) -> io::Result<usize> {
        self.try_io(|| send(self, parts))
    }

    fn shutdown(&self, how: Shutdown) -> io::Result<()> {
        Self::shutdown(self, how)
    }

    fn reset_on_close(&self) -> io::Result<()> {
        SockRef::from(self).set_linger(Some(Duration::ZERO))
    }

    #[cfg(target_os = "linux")]
    #[allow(unsafe_code)]
    fn unacknowledged(&self) -> Option<usize> {
        use rustix::ioctl::{Getter, Opcode, ioctl};
        // tcp(7) gives SIOCOUTQ as a synonym of TIOCOUTQ.
        const SIOCOUTQ: Opcode = libc::TIOCOUTQ as Opcode;
        // SAFETY: on a TCP socket, SIOCOUTQ writes one int through its argument.
        let bytes = unsafe { ioctl(self, Getter::<SIOCOUTQ, std::ffi::c_int>::new()) };
        bytes.ok()?.try_into().ok()
    }

    #[cfg(not(target_os = "linux"))]
    fn unacknowledged(&self) -> Option<usize> {
        None
    }

    fn take_error(&self) -> io::Result<Option<io::Error>> {
        Self::take_error(self)
    }

    fn peer_addr(&self) -> io::Result<SocketAddr> {
        Self::peer_addr(self)
    }

    fn options(&self) -> io::Result<SocketOptions> {
        options::read(&SockRef::from(self))
    }
}
