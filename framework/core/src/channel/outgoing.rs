//! A channel's queued writes, and the buffers that the channels of one loop share.

use std::cell::Cell;
use std::collections::VecDeque;

use super::{Output, Receipt};
use crate::{Error, Result};

/// The bytes that the socket has yet to take, and the promises that wait for that.
#[derive(Default)]
pub(super) struct Outgoing {
    pub(super) output: Output,
    /// The weight of a UDP socket's own queue, which stands in for `output`.
    pub(super) datagrams: usize,
    /// How many of the bytes have been flushed.
    pub(super) released: usize,
    /// How many bytes have left since the queue was last empty.
    pub(super) sent: u64,
    watched: VecDeque<Watched>,
}

struct Watched {
    /// The value of `sent` at which the write is over.
    end: u64,
    receipt: Receipt,
    outcome: Result<()>,
}

/// A channel borrows these while it reads or has something to write, so an idle one holds none.
#[derive(Default)]
pub(super) struct Buffers {
    pub(super) input: Cell<Vec<u8>>,
    outgoing: Cell<Option<Box<Outgoing>>>,
}

impl Outgoing {
    /// Has `receipt` get `outcome` once everything queued so far has left, so results keep their order.
    pub(super) fn watch(&mut self, receipt: Receipt, outcome: Result<()>) {
        let end = self.sent + self.output.len() as u64;
        self.watched.push_back(Watched { end, receipt, outcome });
        self.complete_finished();
    }

    #[inline(always)]
    pub(super) fn advance(&mut self, count: usize) {
        self.output.advance(count);
        self.released -= count;
        self.sent += count as u64;
        if !self.watched.is_empty() {
            self.complete_finished();
        }
    }

    fn complete_finished(&mut self) {
        while let Some(done) = self.watched.pop_front_if(|write| write.end <= self.sent) {
            done.receipt.complete(done.outcome);
        }
    }

    pub(super) fn fail(self, cause: &Error) {
        for write in self.watched {
            write.receipt.complete(write.outcome.and(Err(cause.clone())));
        }
    }
}

impl Buffers {
    #[inline]
    pub(super) fn lend_outgoing(&self) -> Box<Outgoing> {
        self.outgoing.take().unwrap_or_default()
    }

    #[inline]
    pub(super) fn take_back(&self, mut outgoing: Box<Outgoing>) {
        if outgoing.output.is_worth_keeping() && outgoing.watched.capacity() <= 1024 {
            outgoing.sent = 0;
            self.outgoing.set(Some(outgoing));
        }
    }
}
