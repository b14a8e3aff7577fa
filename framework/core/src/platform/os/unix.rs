//! mio's Unix stream sockets.

use std::io::{self, IoSlice};
use std::net::{Shutdown, SocketAddr};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{self, Path, PathBuf};
use std::{ffi, fs};

use mio::net::UnixStream;
use socket2::{Domain, SockAddr, SockRef, Socket, Type};

use super::{options, poller, tcp};
use crate::platform::{
    Direction, Listener, NO_ADDRESS, Poller, SocketOptions, Source, Stream, UnixPeer, Wait,
};
use crate::time::Instant;

pub(super) struct UnixListener {
    socket: mio::net::UnixListener,
    path: PathBuf,
    /// The file that it made, with its device and inode. An abstract name has none.
    file: Option<(PathBuf, (u64, u64))>,
    options: SocketOptions,
}

pub(super) struct Connection {
    socket: UnixStream,
    path: PathBuf,
}

fn abstract_name(path: &Path) -> Option<&[u8]> {
    path.as_os_str().as_bytes().strip_prefix(b"@").filter(|_| cfg!(target_os = "linux"))
}

fn open(path: &Path, options: &SocketOptions) -> io::Result<(Socket, SockAddr)> {
    let address = match abstract_name(path) {
        Some(name) => SockAddr::unix(ffi::OsStr::from_bytes(&[b"\0", name].concat()))?,
        None => SockAddr::unix(path)?,
    };
    let socket = Socket::new(Domain::UNIX, Type::STREAM, None)?;
    socket.set_nonblocking(true)?;
    options::size_buffers(&socket, options.send_buffer, options.receive_buffer)?;
    Ok((socket, address))
}

pub(super) fn listen(path: &Path, options: &SocketOptions) -> io::Result<UnixListener> {
    let (socket, address) = open(path, options)?;
    if let Err(error) = socket.bind(&address) {
        if error.kind() != io::ErrorKind::AddrInUse || !options.reuse_address || !is_stale(path) {
            return Err(error);
        }
        fs::remove_file(path)?;
        socket.bind(&address)?;
    }
    socket.listen(options.backlog.try_into().unwrap_or(i32::MAX))?;
    let file = match abstract_name(path) {
        Some(_) => None,
        None => Some((path::absolute(path)?, identity(path)?)),
    };
    let socket = mio::net::UnixListener::from_std(socket.into());
    Ok(UnixListener { socket, path: path.into(), file, options: options.clone() })
}

/// Whether the path is a socket that a dead process has left. Any other file is refused as well,
/// and must not be taken for one.
fn is_stale(path: &Path) -> bool {
    let is_refused = |error: io::Error| error.kind() == io::ErrorKind::ConnectionRefused;
    abstract_name(path).is_none()
        && fs::symlink_metadata(path).is_ok_and(|file| file.file_type().is_socket())
        && connect(path, &SocketOptions::default()).is_err_and(is_refused)
}

fn identity(path: &Path) -> io::Result<(u64, u64)> {
    fs::symlink_metadata(path).map(|file| (file.dev(), file.ino()))
}

pub(super) fn connect(path: &Path, options: &SocketOptions) -> io::Result<Connection> {
    let (socket, address) = open(path, options)?;
    socket.connect(&address)?;
    Ok(Connection { socket: UnixStream::from_std(socket.into()), path: path.into() })
}

impl Drop for UnixListener {
    fn drop(&mut self) {
        // A successor may have put its own socket there.
        if let Some((path, ours)) = &self.file
            && identity(path).is_ok_and(|there| there == *ours)
        {
            let _ = fs::remove_file(path);
        }
    }
}

macro_rules! impl_source {
    ($($type:ty),*) => {$(
        impl Source for $type {
            fn register(&mut self, poller: &mut dyn Poller, token: usize) -> io::Result<()> {
                poller::register(&mut self.socket, poller, token)
            }

            fn wait(&self, way: Direction, deadline: Option<Instant>, _: Wait) -> io::Result<()> {
                poller::wait(&self.socket, way, deadline)
            }

            fn local_addr(&self) -> io::Result<SocketAddr> {
                Ok(NO_ADDRESS)
            }
        }
    )*};
}

impl_source!(UnixListener, Connection);

impl Listener for UnixListener {
    fn accept(&self) -> io::Result<(Box<dyn Stream>, SocketAddr)> {
        let (socket, _) = self.socket.accept()?;
        // Unlike TCP's, these are not inherited.
        let SocketOptions { send_buffer, receive_buffer, .. } = self.options;
        options::size_buffers(&SockRef::from(&socket), send_buffer, receive_buffer)?;
        Ok((Box::new(Connection { socket, path: self.path.clone() }), NO_ADDRESS))
    }
}

impl Stream for Connection {
    fn read(&self, buffer: &mut Vec<u8>) -> io::Result<usize> {
        self.socket.try_io(|| tcp::receive(&self.socket, buffer))
    }

    fn write(&self, parts: &[IoSlice<'_>]) -> io::Result<usize> {
        self.socket.try_io(|| tcp::send(&self.socket, parts))
    }

    fn shutdown(&self, how: Shutdown) -> io::Result<()> {
        self.socket.shutdown(how)
    }

    fn reset_on_close(&self) -> io::Result<()> {
        Ok(())
    }

    fn unacknowledged(&self) -> Option<usize> {
        // A write puts its bytes straight into the peer's queue.
        Some(0)
    }

    fn take_error(&self) -> io::Result<Option<io::Error>> {
        self.socket.take_error()
    }

    fn peer_addr(&self) -> io::Result<SocketAddr> {
        Ok(NO_ADDRESS)
    }

    fn options(&self) -> io::Result<SocketOptions> {
        let socket = SockRef::from(&self.socket);
        let (send_buffer, receive_buffer) =
            (Some(socket.send_buffer_size()?), Some(socket.recv_buffer_size()?));
        Ok(SocketOptions { send_buffer, receive_buffer, ..SocketOptions::default() })
    }

    fn unix_peer(&self) -> io::Result<Option<UnixPeer>> {
        #[cfg(target_os = "linux")]
        let user = Some(rustix::net::sockopt::socket_peercred(&self.socket)?.uid.as_raw());
        #[cfg(not(target_os = "linux"))]
        let user = None;
        Ok(Some(UnixPeer::new(self.path.clone(), user)))
    }
}
