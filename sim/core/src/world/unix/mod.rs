//! Unix stream sockets, as Linux has them.
//!
//! A connect succeeds or fails at once, a write goes straight to the peer, and there is no reset.
//! Left out: the socket's file on the disk, with its folder and permissions; the overhead that Linux
//! charges to the buffer for each write; and passing descriptors.

mod calls;

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::path::PathBuf;

use slotmap::{SlotMap, new_key_type};
use tickwire::platform::Readiness;

use super::host::HostId;
use super::poller::{Source, Watch, bad_descriptor};

new_key_type! { pub(super) struct UnixKey; }

#[derive(Default)]
pub(crate) struct Unix {
    sockets: SlotMap<UnixKey, Socket>,
    /// Who listens at each machine's paths. A process that has died leaves its file, with nobody there.
    paths: BTreeMap<(HostId, PathBuf), Option<UnixKey>>,
    /// The hosts that see another's paths in place of their own.
    pub(crate) machines: BTreeMap<HostId, HostId>,
}

struct Socket {
    host: HostId,
    watch: Watch,
    send_buffer: usize,
    kind: Kind,
}

enum Kind {
    Listener { place: (HostId, PathBuf), backlog: VecDeque<UnixKey>, longest_backlog: usize },
    Stream(End),
}

#[derive(Default)]
struct End {
    connection: u32,
    /// It names no socket once the peer has closed.
    peer: UnixKey,
    is_accepted: bool,
    unread: VecDeque<u8>,
    read_shut: bool,
    write_shut: bool,
    /// Whether the peer closed with input unread, and the program has yet to hear of it.
    was_reset: bool,
}

impl Unix {
    fn end(&mut self, key: UnixKey) -> io::Result<&mut End> {
        match self.sockets.get_mut(key) {
            Some(Socket { kind: Kind::Stream(end), .. }) => Ok(end),
            _ => Err(bad_descriptor()),
        }
    }

    /// How many of the socket's bytes its peer has yet to read.
    fn queued(&mut self, key: UnixKey) -> usize {
        let peer = self.end(key).map(|end| end.peer).unwrap_or_default();
        self.end(peer).map_or(0, |peer| peer.unread.len())
    }

    /// Its watch, and what `unix_poll` gives, as mio reports it.
    #[inline(never)]
    pub(super) fn inspect(&mut self, key: UnixKey) -> Option<(&mut Watch, Readiness)> {
        let queued = self.queued(key);
        let Socket { watch, send_buffer, kind, .. } = self.sockets.get_mut(key)?;
        let when = |holds, readiness| if holds { readiness } else { Readiness::NONE };
        let readiness = match kind {
            Kind::Listener { backlog, .. } => when(!backlog.is_empty(), Readiness::READABLE),
            Kind::Stream(end) => {
                when(!end.unread.is_empty() || end.read_shut, Readiness::READABLE)
                    | when(end.read_shut, Readiness::READ_CLOSED)
                    | when(end.read_shut && end.write_shut, Readiness::WRITE_CLOSED)
                    | when(queued * 4 <= *send_buffer, Readiness::WRITABLE)
                    | when(end.was_reset, Readiness::ERROR)
            }
        };
        Some((watch, readiness))
    }

    pub(super) fn sources(&self, host: HostId) -> Vec<Source> {
        self.keys_of(host).into_iter().map(Source::Unix).collect()
    }

    fn keys_of(&self, host: HostId) -> Vec<UnixKey> {
        self.sockets.iter().filter(|(_, socket)| socket.host == host).map(|(key, _)| key).collect()
    }

    pub(super) fn take_error(&mut self, key: UnixKey) -> io::Result<Option<io::Error>> {
        let was_reset = std::mem::take(&mut self.end(key)?.was_reset);
        Ok(was_reset.then(|| io::Error::from_raw_os_error(libc::ECONNRESET)))
    }

    pub(super) fn send_buffer(&self, key: UnixKey) -> io::Result<usize> {
        self.sockets.get(key).map(|socket| socket.send_buffer).ok_or_else(bad_descriptor)
    }
}
