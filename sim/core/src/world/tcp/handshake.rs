//! Opening a connection.

use std::io;
use std::net::SocketAddr;
use std::rc::Rc;

use tickwire::platform::SocketOptions;

use super::end::{End, Owner, State};
use super::{Connection, EndKey, Signal};
use crate::world::names::mapped;
use crate::world::poller::Source;
use crate::world::trace::EventKind;
use crate::world::{NEVER, World, names};

impl World {
    /// Starts to connect, and gives the new end with its address.
    pub(in crate::world) fn connect(
        &mut self,
        address: SocketAddr,
        options: &SocketOptions,
    ) -> io::Result<(EndKey, SocketAddr)> {
        let host = self.scheduler.running_host;
        let ip = names::destination(address.ip());
        let to = SocketAddr::new(ip, address.port());
        let seen = |plain| if address.is_ipv6() { mapped(plain) } else { plain };
        let port = self.ephemeral_port(host, Some(seen(to)))?;
        self.hosts[host].open_descriptor()?;
        let from = SocketAddr::new(names::source_address(host, ip), port);

        let options = Rc::new(options.clone());
        let mut client = End::new(host, seen(from), seen(to), options.clone(), self.now);
        client.open(Owner::Program, self.tcp.default_buffers());
        let other = self.route(host, ip).unwrap_or(host);
        let server = End::new(other, to, from, options, self.now);
        let number = self.tcp.next_number();
        let connection = self.tcp.connections.insert(Connection { number, client, server });
        let key = EndKey { connection, is_server: false };
        self.hosts[host].ports.add(port, number, key);
        self.emit(host, EventKind::Connecting { connection: number, from, to });
        self.send_syn(key);
        self.activity(host, other);
        Ok((key, seen(from)))
    }

    pub(super) fn send_syn(&mut self, key: EndKey) {
        let end = self.tcp.end(key);
        let (host, ip) = (end.host, end.remote.ip().to_canonical());
        // The address may be that of a host that the test has yet to make.
        match self.route(host, ip) {
            Some(other) => {
                self.tcp.end(key.peer()).host = other;
                self.send(key, Signal::Syn, 0, 0);
            }
            None => {
                if self.tracer.is_recording() {
                    self.tap_packet(key, Signal::Syn, (0, 0), self.now);
                }
                self.lose_signal(key, Signal::Syn);
            }
        }
    }

    pub(super) fn syn_arrives(&mut self, key: EndKey) {
        let Some(listener) = self.listener_for(key) else {
            return self.send(key, Signal::Reset, 0, 0);
        };
        let listener = &self.tcp.listeners[listener];
        if listener.is_full() {
            return self.lose_signal(key.peer(), Signal::Syn);
        }
        let (options, is_v6) = (listener.options.clone(), listener.address.is_ipv6());
        let (buffers, number) = (self.tcp.default_buffers(), self.tcp.number(key));
        let (end, client) = self.tcp.ends(key);
        // A repeated SYN can find its first try forgotten, after a power cut.
        if end.state == State::Unborn
            || (end.state == State::Gone && client.state == State::Opening)
        {
            if is_v6 {
                (end.local, end.remote) = (mapped(end.local), mapped(end.remote));
            }
            end.options = options;
            end.open(Owner::Nobody, buffers);
            end.window = client.receive_buffer as u64;
            client.window = end.receive_buffer as u64;
            (end.ack.window, client.ack.window) = (end.window, client.window);
            self.hosts[end.host].ports.add(end.local.port(), number, key);
        }
        if client.state == State::Gone {
            return self.forget(key);
        }
        self.send(key, Signal::SynAck, 0, 0);
    }

    pub(super) fn syn_ack_arrives(&mut self, key: EndKey) {
        let end = self.tcp.end(key);
        match end.state {
            State::Opening => {
                (end.state, end.lost_since, end.retry_at) = (State::Open, None, NEVER);
                (end.progress_at, end.heard_at) = (self.now, self.now);
                let host = end.host;
                self.emit(host, EventKind::Connected { connection: self.tcp.number(key) });
                self.edge(key);
                self.send(key, Signal::Segment, 0, 0);
                self.start_keep_alive(key);
            }
            State::Gone => self.send(key, Signal::Reset, 0, 0),
            State::Unborn | State::Open => {}
        }
    }

    /// Puts a server end in its listener's backlog, at the handshake's last packet, if it can.
    #[cold]
    pub(super) fn finish_handshake(&mut self, key: EndKey) -> bool {
        let Some(listener_key) = self.listener_for(key) else {
            self.abort(key);
            return false;
        };
        let listener = &mut self.tcp.listeners[listener_key];
        if listener.is_full() {
            self.lose_signal(key.peer(), Signal::Segment);
            return false;
        }
        listener.backlog.push_back(key);
        listener.watch.edge(Source::Listener(listener_key), &mut self.pollers, &mut self.scheduler);
        let end = self.tcp.end(key);
        (end.state, end.owner, end.heard_at) = (State::Open, Owner::Listener, self.now);
        self.start_keep_alive(key);
        true
    }
}
