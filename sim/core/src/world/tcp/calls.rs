//! The system calls on a connected socket, with Linux's results.

use std::collections::VecDeque;
use std::io::{self, IoSlice};
use std::net::{Shutdown, SocketAddr};
use std::time::Duration;

use tickwire::platform::SocketOptions;

use super::end::{End, State};
use super::{EndKey, Tcp};
use crate::world::choices::Class;
use crate::world::poller::bad_descriptor;
use crate::world::trace::{EventKind, PAYLOAD_HEAD};
use crate::world::{Time, World};

pub(in crate::world) fn errno<T>(code: i32) -> io::Result<T> {
    Err(io::Error::from_raw_os_error(code))
}

/// Queues the first `count` bytes of `parts`, and gives the start of them, for the trace.
#[inline(always)]
pub(in crate::world) fn append<'a>(
    queue: &mut VecDeque<u8>,
    parts: &'a [IoSlice<'_>],
    count: usize,
) -> &'a [u8] {
    let mut left = count;
    for part in parts {
        let part = &part[..left.min(part.len())];
        queue.extend(part);
        left -= part.len();
    }
    &parts[0][..parts[0].len().min(count).min(PAYLOAD_HEAD)]
}

impl Tcp {
    /// An end that the program holds, with its peer and their connection's number.
    #[inline(always)]
    fn owned(&mut self, key: EndKey) -> io::Result<(&mut End, &mut End, u32)> {
        let connection = self.connections.get_mut(key.connection).ok_or_else(bad_descriptor)?;
        let number = connection.number;
        let (end, peer) = connection.ends(key);
        if end.is_owned() { Ok((end, peer, number)) } else { Err(bad_descriptor()) }
    }

    pub(in crate::world) fn reset_on_close(&mut self, key: EndKey) -> io::Result<()> {
        self.owned(key).map(|(end, ..)| end.reset_on_close = true)
    }

    /// A reset leaves the count as it was, so it never reaches zero by the loss of bytes.
    pub(in crate::world) fn unacknowledged(&mut self, key: EndKey, now: Time) -> io::Result<usize> {
        let end = self.owned(key)?.0;
        end.settle(now);
        Ok(end.queued())
    }

    pub(in crate::world) fn take_error(&mut self, key: EndKey) -> io::Result<Option<io::Error>> {
        Ok(self.owned(key)?.0.error.take().map(io::Error::from_raw_os_error))
    }

    pub(in crate::world) fn peer_addr(&mut self, key: EndKey) -> io::Result<SocketAddr> {
        let end = self.owned(key)?.0;
        if end.state == State::Open { Ok(end.remote) } else { errno(libc::ENOTCONN) }
    }

    pub(in crate::world) fn options(&mut self, key: EndKey) -> io::Result<SocketOptions> {
        let end = self.owned(key)?.0;
        let asked = &*end.options;
        Ok(SocketOptions {
            backlog: SocketOptions::default().backlog,
            // These are set on listeners alone.
            reuse_address: key.is_server && asked.reuse_address,
            reuse_port: key.is_server && asked.reuse_port,
            only_v6: key.is_server && asked.only_v6 && end.local.is_ipv6(),
            send_buffer: Some(end.send_buffer),
            receive_buffer: Some(end.receive_buffer),
            linger: if end.reset_on_close { Some(Duration::ZERO) } else { asked.linger },
            ..asked.clone()
        })
    }
}

impl End {
    /// Called before anything is added to the send buffer.
    #[inline]
    pub(super) fn begin_sending(&mut self, now: Time) {
        self.settle(now);
        if self.acked == self.written {
            self.progress_at = now;
        }
    }
}

impl World {
    #[inline]
    pub(in crate::world) fn read(
        &mut self,
        key: EndKey,
        buffer: &mut Vec<u8>,
    ) -> io::Result<usize> {
        let (end, peer, connection) = self.tcp.owned(key)?;
        let host = end.host;
        self.hosts[host].stats.reads += 1;
        let unread = peer.unread();
        if unread == 0 {
            if end.at_eof {
                return Ok(0);
            }
            return match end.error.take() {
                Some(code) => errno(code),
                None if end.called_off => errno(libc::ENOTCONN),
                None if end.read_shut || end.state == State::Gone => Ok(0),
                None => errno(libc::EAGAIN),
            };
        }
        let count = unread.min(buffer.capacity() - buffer.len());
        let (front, back) = peer.bytes.as_slices();
        if let Some(rest) = count.checked_sub(front.len() + 1) {
            buffer.extend_from_slice(front);
            buffer.extend_from_slice(&back[..=rest]);
        } else {
            buffer.extend_from_slice(&front[..count]);
        }
        if count == peer.bytes.len() {
            peer.bytes.clear();
        } else {
            peer.bytes.drain(..count);
        }
        peer.taken += count as u64;
        // The peer hears of new room once it is worth a packet.
        let gain = end.window_for(peer) - peer.ack.window;
        if gain >= end.receive_buffer as u64 / 2 && end.state == State::Open {
            self.acknowledge(key);
        }
        self.emit(host, EventKind::Read { connection, bytes: count as u32 });
        if self.tracer.is_recording() {
            self.tap_read(key, count);
        }
        Ok(count)
    }

    #[inline]
    pub(in crate::world) fn write(
        &mut self,
        key: EndKey,
        parts: &[IoSlice<'_>],
    ) -> io::Result<usize> {
        let (end, peer, connection) = self.tcp.owned(key)?;
        let (host, other) = (end.host, peer.host);
        self.hosts[host].stats.writes += 1;
        if end.state != State::Open || end.write_shut {
            let otherwise = if end.state == State::Opening { libc::EAGAIN } else { libc::EPIPE };
            return errno(end.error.take().unwrap_or(otherwise));
        }
        end.begin_sending(self.now);
        let offered: usize = parts.iter().map(|part| part.len()).sum();
        let room = offered.min(end.send_buffer.saturating_sub(end.queued()));
        end.wants_room |= room < offered;
        if room == 0 {
            return if offered == 0 { Ok(0) } else { errno(libc::EAGAIN) };
        }
        let count = self.draw_write(room);
        let end = self.tcp.end(key);
        // Linux follows every short write with an edge, which programs may wait for.
        end.wants_room |= count < room;
        let head = append(&mut end.bytes, parts, count);
        end.written += count as u64;
        self.emit_with(host, EventKind::Wrote { connection, bytes: count as u32 }, head);
        if self.tracer.is_recording() {
            self.tap_write(key, count);
        }
        self.transmit(key);
        self.activity(host, other);
        Ok(count)
    }

    /// How much a write takes, of the `room` bytes that it could.
    #[inline(always)]
    pub(in crate::world) fn draw_write(&mut self, room: usize) -> usize {
        let is_short = room > 1 && self.choices.chance(Class::Segmentation, self.tcp.splitting);
        if is_short { self.draw_piece(room as u64) as usize } else { room }
    }

    pub(in crate::world) fn shutdown(&mut self, key: EndKey, how: Shutdown) -> io::Result<()> {
        let (end, _, connection) = self.tcp.owned(key)?;
        match end.state {
            State::Open => {}
            State::Opening => {
                end.called_off = true;
                self.break_off(key, libc::ECONNRESET);
                return Ok(());
            }
            State::Unborn | State::Gone => {
                // Linux wakes whoever polls the socket all the same.
                self.edge(key);
                return errno(libc::ENOTCONN);
            }
        }
        end.read_shut |= how != Shutdown::Write;
        if how != Shutdown::Read {
            let host = end.host;
            self.emit(host, EventKind::ShutDown { connection });
            self.shut_writing(key);
        }
        self.edge(key);
        Ok(())
    }
}
