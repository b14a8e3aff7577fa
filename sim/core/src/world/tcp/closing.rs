//! The ways in which a connection ends.

use std::io;

use super::end::{Owner, State};
use super::{EndKey, Signal};
use crate::world::World;
use crate::world::chaos::Family;
use crate::world::host::HostId;
use crate::world::poller::Source;
use crate::world::trace::EventKind;

impl World {
    /// The program closes its socket. The system sends on what is queued, unless input is unread.
    pub(in crate::world) fn close(&mut self, key: EndKey) {
        let Some(connection) = self.tcp.connections.get_mut(key.connection) else { return };
        let number = connection.number;
        let (end, peer) = connection.ends(key);
        if !end.is_owned() {
            return;
        }
        end.owner = Owner::Nobody;
        end.watch.edge(Source::Stream(key), &mut self.pollers, &mut self.scheduler);
        let (host, other) = (end.host, peer.host);
        let (state, abrupt) = (end.state, end.reset_on_close || peer.unread() > 0);
        self.hosts[host].close_descriptor();
        self.emit(host, EventKind::Closed { connection: number });
        match state {
            State::Open if abrupt => self.abort(key),
            State::Open => self.shut_writing(key),
            _ => self.forget(key),
        }
        self.activity(host, other);
    }

    pub(super) fn shut_writing(&mut self, key: EndKey) {
        let now = self.now;
        let end = self.tcp.end(key);
        if !end.write_shut {
            end.begin_sending(now);
            (end.write_shut, end.shut_first) = (true, !end.at_eof);
            end.written += 1;
            self.transmit(key);
        }
    }

    /// Ends a connection that is shut and acknowledged both ways.
    pub(super) fn finish_if_done(&mut self, key: EndKey) {
        let Some(connection) = self.tcp.connections.get_mut(key.connection) else { return };
        let end = connection.ends(key).0;
        if end.state == State::Open && end.at_eof && end.write_shut && end.acked == end.written {
            if end.shut_first {
                let reusable = key.is_server && end.options.reuse_address;
                self.hosts[end.host].ports.start_time_wait(end.local.port(), reusable, self.now);
            }
            self.forget(key);
        }
    }

    /// Answers a segment for an end that the system has dropped.
    #[cold]
    pub(super) fn answer_for_the_gone(&mut self, key: EndKey, offset: u64) {
        let (end, peer) = self.tcp.ends(key);
        // TIME_WAIT is there to acknowledge a repeated end of stream.
        if end.at_eof && end.write_shut && end.acked == end.written && offset <= peer.arrived {
            self.acknowledge(key);
        } else {
            self.send(key, Signal::Reset, 0, 0);
        }
    }

    #[cold]
    pub(super) fn refuse_data(&mut self, key: EndKey) {
        self.tcp.end(key).error = Some(libc::ECONNRESET);
        self.abort(key);
    }

    /// Drops the end, with what it has yet to send, and tells the peer.
    pub(super) fn abort(&mut self, key: EndKey) {
        if self.tcp.end(key).state != State::Gone {
            self.send(key, Signal::Reset, 0, 0);
        }
        self.forget(key);
    }

    pub(super) fn reset_arrives(&mut self, key: EndKey) {
        let end = self.tcp.end(key);
        let errno = match end.state {
            State::Unborn | State::Gone => return,
            State::Opening if key.is_server => return self.forget(key),
            State::Opening => libc::ECONNREFUSED,
            State::Open if end.at_eof && !end.write_shut => libc::EPIPE,
            State::Open => libc::ECONNRESET,
        };
        self.break_off(key, errno);
    }

    /// Fails the end with an error for the program.
    pub(super) fn break_off(&mut self, key: EndKey, errno: i32) {
        let end = self.tcp.end(key);
        end.error = Some(errno);
        let (host, error) = (end.host, io::Error::from_raw_os_error(errno).kind());
        self.emit(host, EventKind::Broken { connection: self.tcp.number(key), error });
        self.forget(key);
    }

    /// The system drops the end. The connection is freed once neither side has any use for it.
    pub(super) fn forget(&mut self, key: EndKey) {
        let Some(connection) = self.tcp.connections.get_mut(key.connection) else { return };
        let number = connection.number;
        let (end, peer) = connection.ends(key);
        end.state = State::Gone;
        end.watch.edge(Source::Stream(key), &mut self.pollers, &mut self.scheduler);
        if end.owner == Owner::Nobody {
            self.hosts[end.host].ports.remove(end.local.port(), number, key);
            if peer.owner == Owner::Nobody && peer.state != State::Open {
                self.hosts[peer.host].ports.remove(peer.local.port(), number, key.peer());
                self.tcp.connections.remove(key.connection);
            }
        }
    }

    /// Closes every socket of a process that has ended.
    pub(in crate::world) fn close_sockets(&mut self, host: HostId) {
        for key in self.hosts[host].ports.listeners.clone() {
            self.close_listener(key);
        }
        for key in self.hosts[host].ports.ends() {
            self.close(key);
        }
    }

    /// Drops every connection of a host that has lost power, without a word to the peers.
    pub(in crate::world) fn forget_connections(&mut self, host: HostId) {
        self.hosts[host].ports.forget_time_waits();
        for key in self.hosts[host].ports.ends() {
            if let Some(connection) = self.tcp.connections.get_mut(key.connection) {
                connection.ends(key).0.at_eof = false;
                self.forget(key);
            }
        }
    }

    /// Resets both ends of each open connection between two hosts, as a middlebox can.
    pub(in crate::world) fn reset_connections(&mut self, a: HostId, b: HostId) {
        for key in self.hosts[a].ports.ends() {
            for key in [key, key.peer()] {
                let Some(connection) = self.tcp.connections.get_mut(key.connection) else {
                    continue;
                };
                let (end, peer) = connection.ends(key);
                if end.state == State::Open && [(a, b), (b, a)].contains(&(end.host, peer.host)) {
                    if self.tracer.is_recording() {
                        self.tap_packet(key.peer(), Signal::Reset, (0, 0), self.now);
                    }
                    self.tally.feel(Family::Reset);
                    self.reset_arrives(key);
                }
            }
        }
    }
}
