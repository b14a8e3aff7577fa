//! Listening sockets and their backlogs.

use std::collections::VecDeque;
use std::io;
use std::net::SocketAddr;
use std::rc::Rc;

use slotmap::new_key_type;
use tickwire::platform::{Readiness, SocketOptions};

use super::EndKey;
use super::end::Owner;
use crate::world::World;
use crate::world::host::HostId;
use crate::world::names::covers;
use crate::world::poller::{Watch, bad_descriptor};
use crate::world::trace::EventKind;

/// Linux's default `net.core.somaxconn`.
pub(in crate::world) const LONGEST_BACKLOG: u32 = 4096;

new_key_type! { pub(in crate::world) struct ListenerKey; }

pub(super) struct Listener {
    host: HostId,
    pub(super) address: SocketAddr,
    pub(super) options: Rc<SocketOptions>,
    pub(super) backlog: VecDeque<EndKey>,
    pub(super) watch: Watch,
}

impl Listener {
    pub(super) fn inspect(&mut self) -> (&mut Watch, Readiness) {
        (
            &mut self.watch,
            if self.backlog.is_empty() { Readiness::NONE } else { Readiness::READABLE },
        )
    }

    /// Linux lets one more wait than was asked for.
    pub(super) fn is_full(&self) -> bool {
        self.backlog.len() > self.options.backlog.min(LONGEST_BACKLOG) as usize
    }
}

impl World {
    pub(in crate::world) fn listen(
        &mut self,
        address: SocketAddr,
        options: &SocketOptions,
    ) -> io::Result<(ListenerKey, SocketAddr)> {
        let host = self.scheduler.running_host;
        self.hosts[host].open_descriptor()?;
        let address = self
            .bind(host, address, options)
            .inspect_err(|_| self.hosts[host].close_descriptor())?;
        let options = Rc::new(options.clone());
        let listener =
            Listener { host, address, options, backlog: VecDeque::new(), watch: Watch::default() };
        let key = self.tcp.listeners.insert(listener);
        self.hosts[host].ports.listeners.push(key);
        self.emit(host, EventKind::Listening { address });
        Ok((key, address))
    }

    fn bind(
        &mut self,
        host: HostId,
        address: SocketAddr,
        options: &SocketOptions,
    ) -> io::Result<SocketAddr> {
        let ip = address.ip().to_canonical();
        if !ip.is_unspecified() && self.route(host, ip) != Some(host) {
            return Err(io::Error::from_raw_os_error(libc::EADDRNOTAVAIL));
        }
        if address.port() == 0 {
            return Ok(SocketAddr::new(address.ip(), self.ephemeral_port(host, None)?));
        }
        let clashes = |key: &ListenerKey| {
            let other = &self.tcp.listeners[*key];
            let theirs = other.address.ip().to_canonical();
            other.address.port() == address.port()
                && (covers(theirs, other.options.only_v6, ip)
                    || covers(ip, options.only_v6, theirs))
                && !(options.reuse_port && other.options.reuse_port)
        };
        let reuse = options.reuse_address || options.reuse_port;
        if self.hosts[host].ports.listeners.iter().any(clashes)
            || self.is_held_by_connections(host, address, reuse)
        {
            return Err(io::Error::from_raw_os_error(libc::EADDRINUSE));
        }
        Ok(address)
    }

    /// The listener that takes this server end. Those that share a port are chosen by the client's.
    pub(super) fn listener_for(&mut self, key: EndKey) -> Option<ListenerKey> {
        let end = self.tcp.end(key);
        let (host, local, spread) = (end.host, end.local, usize::from(end.remote.port()));
        let matching = self.hosts[host].ports.listeners.iter().copied().filter(|key| {
            let Listener { address, options, .. } = &self.tcp.listeners[*key];
            address.port() == local.port()
                && covers(address.ip(), options.only_v6, local.ip().to_canonical())
        });
        matching.clone().nth(spread.checked_rem(matching.count())?)
    }

    pub(in crate::world) fn accept(
        &mut self,
        key: ListenerKey,
    ) -> io::Result<(EndKey, SocketAddr, SocketAddr)> {
        let listener = self.tcp.listeners.get_mut(key).ok_or_else(bad_descriptor)?;
        let id = listener.host;
        let host = &mut self.hosts[id];
        host.stats.accepts += 1;
        // Linux takes the descriptor first, so at the limit even an empty backlog gives that error.
        host.open_descriptor()?;
        let Some(key) = listener.backlog.pop_front() else {
            host.close_descriptor();
            return Err(io::Error::from_raw_os_error(libc::EAGAIN));
        };
        self.emit(id, EventKind::Accepted { connection: self.tcp.number(key) });
        let (end, peer) = self.tcp.ends(key);
        end.owner = Owner::Program;
        let (local, remote, other) = (end.local, end.remote, peer.host);
        self.activity(id, other);
        Ok((key, local, remote))
    }

    /// Closes a listener, which resets the connections that it has not handed out.
    pub(in crate::world) fn close_listener(&mut self, key: ListenerKey) {
        let Some(mut listener) = self.tcp.listeners.remove(key) else { return };
        let host = &mut self.hosts[listener.host];
        host.ports.listeners.retain(|other| *other != key);
        host.close_descriptor();
        self.emit(listener.host, EventKind::StoppedListening { address: listener.address });
        for key in listener.backlog.drain(..) {
            self.tcp.end(key).owner = Owner::Nobody;
            self.abort(key);
        }
    }
}
