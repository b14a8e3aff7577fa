//! The handles that a program holds on simulated Unix sockets.

use std::io::{self, IoSlice};
use std::net::{Shutdown, SocketAddr};
use std::path::{Path, PathBuf};

use tickwire::platform::{
    Direction, Listener, NO_ADDRESS, Poller, SocketOptions, Source, Stream, UnixPeer, Wait,
};
use tickwire::time::Instant;

use super::sockets::{call, close, register, wait_for};
use crate::world::unix::UnixKey;
use crate::world::{RunId, World, poller, with};

/// Every simulated process is this user's.
const USER: u32 = 1000;

/// A listener or a connection.
pub(super) struct UnixHandle {
    run: RunId,
    key: UnixKey,
    path: PathBuf,
}

impl UnixHandle {
    pub(super) fn open(
        path: &Path,
        options: &SocketOptions,
        open: fn(&mut World, &Path, &SocketOptions) -> io::Result<UnixKey>,
    ) -> io::Result<Box<Self>> {
        let run = with(|world| world.id);
        let key = call(run, |world| open(world, path, options))?;
        Ok(Box::new(Self { run, key, path: path.into() }))
    }
}

impl Source for UnixHandle {
    fn register(&mut self, poller: &mut dyn Poller, token: usize) -> io::Result<()> {
        register(self.run, poller::Source::Unix(self.key), poller, token)
    }

    fn wait(&self, way: Direction, until: Option<Instant>, wait: Wait) -> io::Result<()> {
        wait_for(self.run, poller::Source::Unix(self.key), way, until, wait)
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        Ok(NO_ADDRESS)
    }
}

impl Drop for UnixHandle {
    fn drop(&mut self) {
        close(self.run, |world| world.close_unix(self.key));
    }
}

impl Listener for UnixHandle {
    fn accept(&self) -> io::Result<(Box<dyn Stream>, SocketAddr)> {
        let key = call(self.run, |world| world.accept_unix(self.key))?;
        Ok((Box::new(Self { run: self.run, key, path: self.path.clone() }), NO_ADDRESS))
    }
}

impl Stream for UnixHandle {
    fn read(&self, buffer: &mut Vec<u8>) -> io::Result<usize> {
        call(self.run, |world| world.read_unix(self.key, buffer))
    }

    fn write(&self, parts: &[IoSlice<'_>]) -> io::Result<usize> {
        call(self.run, |world| world.write_unix(self.key, parts))
    }

    fn shutdown(&self, how: Shutdown) -> io::Result<()> {
        call(self.run, |world| world.shutdown_unix(self.key, how))
    }

    fn reset_on_close(&self) -> io::Result<()> {
        Ok(())
    }

    fn unacknowledged(&self) -> Option<usize> {
        Some(0)
    }

    fn take_error(&self) -> io::Result<Option<io::Error>> {
        call(self.run, |world| world.unix.take_error(self.key))
    }

    fn peer_addr(&self) -> io::Result<SocketAddr> {
        Ok(NO_ADDRESS)
    }

    fn options(&self) -> io::Result<SocketOptions> {
        let send_buffer = Some(call(self.run, |world| world.unix.send_buffer(self.key))?);
        Ok(SocketOptions { send_buffer, ..SocketOptions::default() })
    }

    fn unix_peer(&self) -> io::Result<Option<UnixPeer>> {
        Ok(Some(UnixPeer::new(self.path.clone(), Some(USER))))
    }
}
