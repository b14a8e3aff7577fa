//! The system calls on Unix sockets.

use std::collections::VecDeque;
use std::io::{self, IoSlice};
use std::net::Shutdown;
use std::path::{Path, PathBuf};

use tickwire::platform::SocketOptions;

use super::{End, Kind, Socket, UnixKey};
use crate::world::World;
use crate::world::host::HostId;
use crate::world::poller::{Source, Watch, bad_descriptor};
use crate::world::tcp::{LONGEST_BACKLOG, append, errno, send_buffer_for};
use crate::world::trace::EventKind;

/// The room in `sockaddr_un`, less the closing NUL.
const LONGEST_PATH: usize = 107;

fn is_abstract(path: &Path) -> bool {
    path.as_os_str().as_encoded_bytes().starts_with(b"@")
}

impl World {
    fn place_of(&self, path: &Path) -> io::Result<(HostId, PathBuf)> {
        if path.as_os_str().len() > LONGEST_PATH + usize::from(is_abstract(path)) {
            return Err(io::Error::new(
                io::ErrorKind::InvalidInput,
                "path must be shorter than SUN_LEN",
            ));
        }
        let host = self.scheduler.running_host;
        Ok((self.unix.machines.get(&host).copied().unwrap_or(host), path.into()))
    }

    fn open_unix(&mut self, options: &SocketOptions, kind: Kind) -> io::Result<UnixKey> {
        let host = self.scheduler.running_host;
        self.hosts[host].open_descriptor()?;
        let send_buffer = options.send_buffer.map_or(self.tcp.default_buffers().0, send_buffer_for);
        Ok(self.unix.sockets.insert(Socket { host, watch: Watch::default(), send_buffer, kind }))
    }

    fn unix_edge(&mut self, key: UnixKey) {
        if let Some(socket) = self.unix.sockets.get_mut(key) {
            socket.watch.edge(Source::Unix(key), &mut self.pollers, &mut self.scheduler);
        }
    }

    fn emit_unix(&mut self, host: HostId, kind: EventKind, path: &Path) {
        self.emit_with(host, kind, path.as_os_str().as_encoded_bytes());
    }

    pub(in crate::world) fn listen_unix(
        &mut self,
        path: &Path,
        options: &SocketOptions,
    ) -> io::Result<UnixKey> {
        let place = self.place_of(path)?;
        if self.unix.paths.get(&place).is_some_and(|live| live.is_some() || !options.reuse_address)
        {
            return errno(libc::EADDRINUSE);
        }
        let longest_backlog = options.backlog.min(LONGEST_BACKLOG) as usize;
        let listener =
            Kind::Listener { place: place.clone(), backlog: VecDeque::new(), longest_backlog };
        let key = self.open_unix(options, listener)?;
        self.unix.paths.insert(place, Some(key));
        self.emit_unix(self.scheduler.running_host, EventKind::ListeningAtPath, path);
        Ok(key)
    }

    pub(in crate::world) fn connect_unix(
        &mut self,
        path: &Path,
        options: &SocketOptions,
    ) -> io::Result<UnixKey> {
        let listener = match self.unix.paths.get(&self.place_of(path)?) {
            Some(Some(listener)) => *listener,
            None if !is_abstract(path) => return errno(libc::ENOENT),
            _ => return errno(libc::ECONNREFUSED),
        };
        let Socket { host: other, send_buffer, kind, .. } = &self.unix.sockets[listener];
        if matches!(kind, Kind::Listener { backlog, longest_backlog, .. } if backlog.len() > *longest_backlog)
        {
            return errno(libc::EAGAIN);
        }
        let (host, other, send_buffer) = (self.scheduler.running_host, *other, *send_buffer);
        let connection = self.tcp.next_number();
        let client = self.open_unix(
            options,
            Kind::Stream(End { connection, is_accepted: true, ..End::default() }),
        )?;
        let kind = Kind::Stream(End { connection, peer: client, ..End::default() });
        let server = self.unix.sockets.insert(Socket {
            host: other,
            watch: Watch::default(),
            send_buffer,
            kind,
        });
        self.unix.end(client)?.peer = server;
        if let Kind::Listener { backlog, .. } = &mut self.unix.sockets[listener].kind {
            backlog.push_back(server);
        }
        self.unix_edge(listener);
        self.emit_unix(host, EventKind::ConnectedToPath { connection }, path);
        self.activity(host, other);
        Ok(client)
    }

    pub(in crate::world) fn accept_unix(&mut self, key: UnixKey) -> io::Result<UnixKey> {
        let Some(Socket { host, kind: Kind::Listener { backlog, .. }, .. }) =
            self.unix.sockets.get_mut(key)
        else {
            return Err(bad_descriptor());
        };
        let host = *host;
        self.hosts[host].stats.accepts += 1;
        self.hosts[host].open_descriptor()?;
        let Some(key) = backlog.pop_front() else {
            self.hosts[host].close_descriptor();
            return errno(libc::EAGAIN);
        };
        let end = self.unix.end(key)?;
        end.is_accepted = true;
        let connection = end.connection;
        self.emit(host, EventKind::Accepted { connection });
        self.activity(host, host);
        Ok(key)
    }

    pub(in crate::world) fn read_unix(
        &mut self,
        key: UnixKey,
        buffer: &mut Vec<u8>,
    ) -> io::Result<usize> {
        let (host, end) = (self.scheduler.running_host, self.unix.end(key)?);
        self.hosts[host].stats.reads += 1;
        if end.unread.is_empty() {
            let at_end = if end.read_shut { Ok(0) } else { errno(libc::EAGAIN) };
            return self.unix.take_error(key)?.map_or(at_end, Err);
        }
        let count = end.unread.len().min(buffer.capacity() - buffer.len());
        buffer.extend(end.unread.drain(..count));
        let End { connection, peer, .. } = *end;
        if self.unix.send_buffer(peer).is_ok_and(|room| self.unix.queued(peer) * 4 <= room) {
            self.unix_edge(peer);
        }
        self.emit(host, EventKind::Read { connection, bytes: count as u32 });
        Ok(count)
    }

    pub(in crate::world) fn write_unix(
        &mut self,
        key: UnixKey,
        parts: &[IoSlice<'_>],
    ) -> io::Result<usize> {
        let host = self.scheduler.running_host;
        self.hosts[host].stats.writes += 1;
        let End { connection, peer, write_shut, .. } = *self.unix.end(key)?;
        if write_shut {
            return errno(libc::EPIPE);
        }
        let offered: usize = parts.iter().map(|part| part.len()).sum();
        let room = self.unix.send_buffer(key)?.saturating_sub(self.unix.queued(key));
        if offered == 0 || room == 0 {
            return if offered == 0 { Ok(0) } else { errno(libc::EAGAIN) };
        }
        let count = self.draw_write(offered.min(room));
        if count < offered {
            // Linux follows every short write with an edge, which programs may wait for.
            self.unix_edge(key);
        }
        let head = append(&mut self.unix.end(peer)?.unread, parts, count);
        self.emit_with(host, EventKind::Wrote { connection, bytes: count as u32 }, head);
        self.unix_edge(peer);
        self.activity(host, self.unix.sockets[peer].host);
        Ok(count)
    }

    pub(in crate::world) fn shutdown_unix(
        &mut self,
        key: UnixKey,
        how: Shutdown,
    ) -> io::Result<()> {
        let (reading, writing) = (how != Shutdown::Write, how != Shutdown::Read);
        let End { connection, peer, .. } = *self.unix.end(key)?;
        if writing {
            self.emit(self.scheduler.running_host, EventKind::ShutDown { connection });
        }
        self.shut_unix(key, reading, writing);
        self.shut_unix(peer, writing, reading);
        Ok(())
    }

    fn shut_unix(&mut self, key: UnixKey, reading: bool, writing: bool) {
        if let Ok(end) = self.unix.end(key) {
            end.read_shut |= reading;
            end.write_shut |= writing;
            self.unix_edge(key);
        }
    }

    /// The program closes a socket. A listener removes its file.
    pub(in crate::world) fn close_unix(&mut self, key: UnixKey) {
        self.unix_edge(key);
        let Some(Socket { host, kind, .. }) = self.unix.sockets.remove(key) else { return };
        match kind {
            Kind::Listener { place, backlog, .. } => {
                self.hosts[host].close_descriptor();
                self.unix.paths.remove(&place);
                backlog.into_iter().for_each(|waiting| self.close_unix(waiting));
            }
            Kind::Stream(End { connection, peer, is_accepted, unread, .. }) => {
                if let Ok(peer) = self.unix.end(peer) {
                    peer.was_reset = !is_accepted || !unread.is_empty();
                }
                self.shut_unix(peer, true, true);
                if is_accepted {
                    self.hosts[host].close_descriptor();
                    self.emit(host, EventKind::Closed { connection });
                    self.activity(host, host);
                }
            }
        }
    }

    /// Closes the sockets of a process that has ended. Nobody removes its listeners' files.
    pub(in crate::world) fn close_unix_sockets(&mut self, host: HostId) {
        for key in self.unix.keys_of(host) {
            let left = match self.unix.sockets.get(key) {
                Some(Socket { kind: Kind::Listener { place, .. }, .. }) => Some(place.clone()),
                _ => None,
            };
            self.close_unix(key);
            let is_file = |(_, path): &(HostId, PathBuf)| !is_abstract(path);
            self.unix.paths.extend(left.filter(is_file).map(|place| (place, None)));
        }
    }
}
