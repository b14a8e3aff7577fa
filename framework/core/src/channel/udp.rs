//! A UDP socket at the bottom of a pipeline.
//!
//! Datagrams stand alone, so whatever goes wrong costs one of them and leaves the socket open.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::io;
use std::rc::Rc;

use bytes::Bytes;

use super::{Core, Datagram, Phase, Receipt, Transport, weight};
use crate::pipeline::{Command, Down, Event, Inbound};
use crate::platform::{DatagramSocket, Readiness, with_thread_state};
use crate::{Error, buggify, net, sometimes};

/// No datagram is longer.
pub(crate) const LONGEST_DATAGRAM: usize = u16::MAX as usize;

/// The most datagrams that one channel sends before others get their turn.
const SENDS_PER_TURN: u32 = 256;

pub(crate) struct UdpTransport {
    socket: Box<dyn DatagramSocket>,
    max_datagram: usize,
    inbound: Rc<InboundBuffer>,
    queue: VecDeque<(Datagram, Receipt)>,
    /// The weight of the queue, and of the part at its front that has been flushed.
    queued: usize,
    released: usize,
    send_budget: u32,
    readable: bool,
    writable: bool,
    /// The handlers have heard that the queue is full, and it has taken nothing since.
    overflowing: bool,
}

/// The UDP channels of one loop share it.
struct InboundBuffer(RefCell<Vec<u8>>);

impl Default for InboundBuffer {
    fn default() -> Self {
        Self(RefCell::new(vec![0; LONGEST_DATAGRAM]))
    }
}

impl UdpTransport {
    pub(crate) fn new(socket: Box<dyn DatagramSocket>, max_datagram: usize) -> Self {
        Self {
            socket,
            max_datagram: max_datagram.min(LONGEST_DATAGRAM),
            inbound: with_thread_state(|state| state.get()),
            queue: VecDeque::new(),
            queued: 0,
            released: 0,
            send_budget: SENDS_PER_TURN,
            readable: false,
            writable: true,
            overflowing: false,
        }
    }

    fn flush(&mut self, core: &mut Core) {
        (core.sent, self.released) = (false, self.queued);
        self.transmit(core);
    }

    /// Sends flushed datagrams until the socket is full or the turn's budget is spent.
    fn transmit(&mut self, core: &mut Core) {
        while self.released > 0
            && self.writable
            && self.send_budget > 0
            && core.phase != Phase::Closed
            && let Some((Datagram { peer, payload }, _)) = self.queue.front()
        {
            self.send_budget -= 1;
            if buggify!("a channel's turn ends with datagrams unsent") {
                self.send_budget = 0;
            }
            // Some systems refuse an address on a connected socket, even that of its peer.
            let to = Some(*peer).filter(|peer| peer.port() == 0 || *peer != core.endpoints.peer);
            match self.socket.send(payload, to) {
                Ok(()) => {
                    core.counters().bytes_written.add(payload.len() as u64);
                    core.note_write();
                    self.pop().complete(Ok(()));
                }
                Err(error) => match error.kind() {
                    io::ErrorKind::WouldBlock => {
                        sometimes!("a datagram waits for room in the socket");
                        self.writable = false;
                    }
                    io::ErrorKind::Interrupted => {}
                    // That is news of an earlier datagram, and this one has yet to be tried.
                    io::ErrorKind::ConnectionRefused => {
                        sometimes!("a send hears that an earlier datagram was refused");
                        core.report(undelivered(core, error));
                    }
                    _ => {
                        let doing = format!("cannot send {} bytes to {peer}", payload.len());
                        core.fail_write(self.pop(), Error::from(error).context(doing));
                    }
                },
            }
        }
        core.count_datagrams(self.queued, self.released);
    }

    fn pop(&mut self) -> Receipt {
        let (datagram, receipt) = self.queue.pop_front().expect("its front was just sent");
        self.queued -= weight(&datagram);
        self.released -= weight(&datagram);
        receipt
    }
}

fn undelivered(core: &Core, error: io::Error) -> Error {
    Error::from(error).context(format_args!("{} lost a datagram", core.endpoints))
}

impl Down<Datagram> for UdpTransport {
    fn write(&mut self, core: &mut Core, datagram: Datagram, receipt: Receipt) {
        if core.output_shut {
            return core.refuse_write(receipt);
        }
        if self.queued > core.limits.max_pending {
            // One report stands for a run of them, or the errors would be a queue with no bound.
            if receipt.is_watched() || !std::mem::replace(&mut self.overflowing, true) {
                core.fail_write(receipt, core.limits.overflow());
            }
            return;
        }
        (self.queued, self.overflowing) = (self.queued + weight(&datagram), false);
        self.queue.push_back((datagram, receipt));
        // What was sent would be flushed shortly anyway, and the kernel may well have room.
        if core.sent && self.queued > core.limits.high_water {
            return self.flush(core);
        }
        core.count_datagrams(self.queued, self.released);
    }

    fn command(&mut self, core: &mut Core, command: Command) {
        match command {
            Command::Relieve | Command::Probe | Command::EndInput => return,
            Command::StartTls => return core.refuse_tls(),
            Command::Flush | Command::FlushBatch => {}
            Command::ShutdownOutput => core.shut_output(),
            Command::Close => core.enter(Phase::Draining),
        }
        self.flush(core);
    }
}

impl Transport for UdpTransport {
    type In = Datagram;
    type Out = Datagram;

    const READS_PER_TURN: usize = 32;

    fn wake(&mut self, core: &mut Core, readiness: Readiness) {
        self.readable |= readiness.intersects(Readiness::READABLE | Readiness::ERROR);
        self.writable |= readiness.intersects(Readiness::WRITABLE);
        self.send_budget = SENDS_PER_TURN;
        if self.released > 0 {
            self.transmit(core);
        }
    }

    fn receive(&mut self, core: &mut Core) -> Option<Inbound<Datagram>> {
        if !self.readable {
            return None;
        }
        let buffer = &mut self.inbound.0.borrow_mut()[..self.max_datagram];
        let error = match self.socket.receive(buffer) {
            Ok((length, peer)) if length <= buffer.len() => {
                core.note_read();
                core.counters().bytes_read.add(length as u64);
                let payload = Bytes::copy_from_slice(&buffer[..length]);
                return Some(Inbound::Message(Datagram { peer, payload }));
            }
            Ok((length, peer)) => net::oversized(length, peer, buffer.len(), "max_datagram"),
            Err(error) if error.kind() == io::ErrorKind::Interrupted => return None,
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                self.readable = false;
                return None;
            }
            Err(error) => undelivered(core, error),
        };
        Some(Inbound::Event(Event::Error(error)))
    }

    fn has_work(&self, core: &Core) -> bool {
        (self.readable && core.may_read()) || (self.writable && self.released > 0)
    }

    fn sync(&mut self, core: &mut Core, _: bool) {
        core.publish_queue();
        if self.queue.is_empty() {
            self.queue.shrink_to(SENDS_PER_TURN as usize);
            if core.phase == Phase::Draining {
                core.terminate(None);
            }
        }
    }

    fn close(&mut self, core: &Core) {
        self.queue.drain(..).for_each(|(_, receipt)| receipt.complete(Err(core.refusal())));
    }
}
