//! A TCP or Unix socket at the bottom of a pipeline.
//!
//! The poller is edge-triggered, so `readable` and `writable` remember readiness until the socket
//! itself denies it.

mod closing;

use std::io::{self, IoSlice};

use bytes::Bytes;

use super::{Connection, Core, Output, Phase, Receipt, Transport};
use crate::bootstrap::Seat;
use crate::event_loop::Driver;
use crate::pipeline::{Command, Down, Event, Inbound, Link};
use crate::platform::{Readiness, Stream};
use crate::{Error, buggify, sometimes};

const READ_SIZE: usize = 64 << 10;

/// A shorter read is copied out of the loop's buffer, so that a message that a handler keeps never
/// pins more than four times what arrived with it.
const WORTH_HANDING_OVER: usize = READ_SIZE / 4;

/// With less than this unacknowledged, progress says little: the system of a frozen peer goes on
/// acknowledging small writes for minutes.
const LONG_TRANSFER: usize = 4 << 10;

/// The most buffers in one system call.
const MAX_PARTS: usize = 128;

/// The most bytes that one channel sends before others get their turn.
pub(crate) const BYTES_PER_TURN: u32 = 1 << 20;

/// A read that leaves room has emptied the socket, and later bytes bring a new edge. mio on
/// Windows re-arms only after a call that would block.
const SHORT_READ_EMPTIES: bool = cfg!(unix);

pub(crate) struct Socket {
    stream: Box<dyn Stream>,
    /// Counts against its server's cap until dropped.
    _seat: Option<Seat>,
    watch: Option<Box<closing::Watch>>,
    /// Every byte that the kernel has taken.
    sent: u64,
    /// Its share of its loop's count of pending bytes.
    counted: u32,
    write_budget: u32,
    readable: bool,
    writable: bool,
    /// The end of input or an error follows the data, and has had its edge already.
    hung_up: bool,
    errored: bool,
    input_ended: bool,
    output_ended: bool,
    /// A write has failed. What had arrived is still delivered.
    broken: bool,
}

impl Socket {
    /// `readiness` is what the poller has reported so far.
    pub(crate) fn new(stream: Box<dyn Stream>, readiness: Readiness, seat: Option<Seat>) -> Self {
        let mut socket = Self {
            stream,
            _seat: seat,
            watch: None,
            sent: 0,
            counted: 0,
            write_budget: BYTES_PER_TURN,
            readable: false,
            writable: true,
            hung_up: false,
            errored: false,
            input_ended: false,
            output_ended: false,
            broken: false,
        };
        socket.note(readiness);
        socket
    }

    /// Out of line, or a generic caller would have the whole driver compiled again in the user's
    /// crate, where `cargo test` does not optimise.
    #[inline(never)]
    pub(crate) fn into_driver(self, core: Core, chain: Link<Bytes, Bytes>) -> Box<dyn Driver> {
        core.counters().connections.add(1);
        Box::new(Connection::new(core, self, chain))
    }

    #[inline]
    fn note(&mut self, readiness: Readiness) {
        let trouble = Readiness::ERROR | Readiness::WRITE_CLOSED;
        self.errored |= readiness.intersects(Readiness::ERROR);
        self.hung_up |= readiness.intersects(Readiness::READ_CLOSED | trouble);
        self.readable |=
            readiness.intersects(Readiness::READABLE | Readiness::READ_CLOSED | trouble);
        self.writable |= readiness.intersects(Readiness::WRITABLE | trouble);
    }

    /// Reads into the loop's buffer, and lends it to `take`. `None` if nothing has arrived.
    #[inline(always)]
    fn read<R>(&mut self, core: &mut Core, take: impl FnOnce(&mut Vec<u8>) -> R) -> Option<R> {
        let mut buffer = core.buffers.input.take();
        buffer.clear();
        buffer.reserve_exact(READ_SIZE);
        if buggify!("a read fills its buffer") {
            buffer = Vec::with_capacity(3);
        }
        let mut taken = None;
        match self.stream.read(&mut buffer) {
            Ok(0) => self.input_ended = true,
            Ok(count) => {
                self.readable = count == buffer.capacity() || self.hung_up || !SHORT_READ_EMPTIES;
                core.counters().bytes_read.add(count as u64);
                taken = Some(take(&mut buffer));
            }
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => self.readable = false,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => core.terminate(Some(lost(core, error))),
        }
        core.buffers.input.set(buffer);
        taken
    }

    fn flush(&mut self, core: &mut Core) {
        core.release_writes();
        self.resume_writing(core);
    }

    #[inline(never)]
    fn resume_writing(&mut self, core: &mut Core) {
        self.transmit(core);
    }

    /// Writes flushed bytes until the socket is full or the turn's budget is spent.
    #[inline(always)]
    fn transmit(&mut self, core: &mut Core) {
        let sent_before = self.sent;
        while let Some(outgoing) = core.outgoing.as_deref_mut().filter(|queue| queue.released > 0)
            && self.writable
            && self.write_budget > 0
        {
            let mut limit = outgoing.released;
            if buggify!("a channel's turn ends in the middle of its output") {
                (limit, self.write_budget) = (limit.div_ceil(2), 0);
            }
            match write_some(&*self.stream, &outgoing.output, limit) {
                Ok(count) => {
                    outgoing.advance(count);
                    let spent = count.try_into().unwrap_or(u32::MAX);
                    self.write_budget = self.write_budget.saturating_sub(spent);
                    self.sent += count as u64;
                }
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => self.writable = false,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => self.fail_writes(core, error),
            }
        }
        core.release_empty_queue();
        if self.sent > sent_before {
            core.counters().bytes_written.add(self.sent - sent_before);
            core.note_write();
        }
        if !core.writable {
            core.update_writability();
        }
    }

    /// A peer that answers and closes without reading all of a request resets the connection. Its
    /// answer is what the caller needs most, so input is read to its end before the channel fails.
    #[cold]
    fn fail_writes(&mut self, core: &mut Core, error: io::Error) {
        sometimes!("a write meets a reset");
        if core.misses_only_farewell(&error) {
            return core.terminate(None);
        }
        (self.broken, self.readable, self.hung_up) = (true, true, true);
        core.record(Some(lost(core, error)));
        core.extras().refusal_reported = true;
        core.shut_output();
        core.discard_writes();
    }

    /// Deals with a queue that is past its high water mark.
    fn relieve(&mut self, core: &mut Core) {
        // What was sent would be flushed shortly anyway, and the kernel may well have room.
        if core.sent {
            self.flush(core);
        }
        if let Some(outgoing) = &mut core.outgoing {
            outgoing.output.cut_long_tail();
        }
        core.update_writability();
    }

    #[inline(always)]
    fn count_pending(&mut self, core: &Core, pending: usize) {
        let pending = pending.try_into().unwrap_or(u32::MAX);
        if pending != self.counted {
            let before = std::mem::replace(&mut self.counted, pending);
            core.counters().pending_bytes.add(u64::from(pending).wrapping_sub(before.into()));
        }
    }

    /// Counts it as activity if the kernel is in the middle of a transfer that has moved on.
    fn probe(&mut self, core: &mut Core) {
        let in_kernel = self.stream.unacknowledged().unwrap_or(0);
        let acknowledged = self.sent.saturating_sub(in_kernel as u64);
        let before = std::mem::replace(&mut core.extras().activity.acknowledged, acknowledged);
        if acknowledged > before && (in_kernel >= LONG_TRANSFER || core.released() > 0) {
            core.note_delivery();
        }
    }
}

#[inline(always)]
fn write_some(stream: &dyn Stream, output: &Output, limit: usize) -> io::Result<usize> {
    match output.contiguous(limit) {
        Some(bytes) => stream.write(&[IoSlice::new(bytes)]),
        None => write_parts(stream, output, limit),
    }
}

#[inline(never)]
fn write_parts(stream: &dyn Stream, output: &Output, limit: usize) -> io::Result<usize> {
    let mut slices = [IoSlice::new(&[]); MAX_PARTS];
    let used = output.gather(limit, &mut slices);
    stream.write(&slices[..used])
}

fn lost(core: &Core, error: io::Error) -> Error {
    Error::from(error).context(format_args!("lost the connection {}", core.endpoints.place()))
}

impl Down<Bytes> for Socket {
    #[inline]
    fn write(&mut self, core: &mut Core, bytes: Bytes, receipt: Receipt) {
        let encode = |output: &mut Output| {
            output.put(bytes);
            Ok(())
        };
        if core.queue_write(receipt, encode) {
            self.relieve(core);
        }
    }

    fn command(&mut self, core: &mut Core, command: Command) {
        match command {
            Command::Flush => self.flush(core),
            Command::FlushBatch => core.release_writes(),
            Command::Relieve => self.relieve(core),
            Command::Probe => self.probe(core),
            Command::StartTls => core.refuse_tls(),
            Command::EndInput => self.input_ended = true,
            Command::ShutdownOutput => {
                core.shut_output();
                self.flush(core);
            }
            Command::Close => {
                core.enter(Phase::Draining);
                self.flush(core);
            }
        }
    }

    fn is_socket(&self) -> bool {
        true
    }
}

impl Transport for Socket {
    type In = Bytes;
    type Out = Bytes;

    #[inline]
    fn wake(&mut self, core: &mut Core, readiness: Readiness) {
        self.note(readiness);
        self.write_budget = BYTES_PER_TURN;
        if core.released() > 0 {
            if readiness.intersects(Readiness::READABLE) && core.is_held_up_by_peer() {
                core.note_read();
            }
            self.resume_writing(core);
        }
    }

    #[inline(always)]
    fn receive(&mut self, core: &mut Core) -> Option<Inbound<Bytes>> {
        if !self.readable || self.input_ended {
            return None;
        }
        let bytes = self.read(core, |buffer| match buffer.len() {
            WORTH_HANDING_OVER.. => std::mem::take(buffer).into(),
            _ => Bytes::copy_from_slice(buffer),
        });
        match bytes {
            Some(bytes) => {
                core.note_read();
                Some(Inbound::Message(bytes))
            }
            None => {
                (self.input_ended && !self.broken).then_some(Inbound::Event(Event::InputClosed))
            }
        }
    }

    fn write_through(&mut self, core: &mut Core, parts: &[IoSlice<'_>]) -> usize {
        if !self.writable || core.outgoing.is_some() || !core.is_writable() {
            return 0;
        }
        match self.stream.write(&parts[..parts.len().min(MAX_PARTS)]) {
            Ok(count) => {
                self.sent += count as u64;
                core.counters().bytes_written.add(count as u64);
                core.note_write();
                return count;
            }
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => self.writable = false,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => self.fail_writes(core, error),
        }
        0
    }

    #[inline]
    fn has_work(&self, core: &Core) -> bool {
        let wants_input = || core.wants_input() || core.phase == Phase::Draining;
        (self.readable && !self.input_ended && wants_input())
            || (self.writable && core.released() > 0)
    }

    #[inline(always)]
    fn sync(&mut self, core: &mut Core, checking: bool) {
        self.transmit(core);
        core.publish_queue();
        self.count_pending(core, core.outgoing.as_ref().map_or(0, |queue| queue.output.len()));
        if checking || core.output_shut || self.errored || !core.writable {
            self.supervise(core, checking);
        }
    }

    fn close(&mut self, core: &Core) {
        self.count_pending(core, 0);
        core.counters().connections.subtract(1);
        if core.reset {
            // If this fails, the connection is gone already.
            let _ = self.stream.reset_on_close();
        }
    }
}
