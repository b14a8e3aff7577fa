//! Numbered frames, and the books on what has become of them.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::LazyLock;

use tickwire::Promise;
use tickwire::bytes::Bytes;
use tickwire_sim::Sim;

use crate::chaos::{Seen, magnitude};
use crate::pattern;

/// A handler is writer 0 through its context and 1 through its handle. Two threads are the others.
const WRITERS: usize = 4;
pub(super) const LONGEST_FRAME: usize = 2 + (1 << 17);

static FILLING: LazyLock<Vec<u8>> = LazyLock::new(|| pattern(LONGEST_FRAME).into());

/// What one end of a connection has written, and the other has read.
#[derive(Default)]
pub(super) struct Flow {
    succeeded: [u8; WRITERS],
    received: [u8; WRITERS],
    /// The reader has come to an orderly end of the stream.
    has_ended: bool,
    /// The writer has aborted or shut its output, so a write that it took may fail.
    pub(super) is_cut: bool,
}

/// Every flow, by the addresses of its writer and its reader.
#[derive(Clone, Default)]
pub(super) struct Books(Seen<BTreeMap<(SocketAddr, SocketAddr), Seen<Flow>>>);

impl Books {
    pub(super) fn flow(&self, from: SocketAddr, to: SocketAddr) -> Seen<Flow> {
        self.0.with(|flows| flows.entry((from, to)).or_default().clone())
    }
}

impl Flow {
    pub(super) fn receive(&mut self, frame: &[u8]) {
        let [writer, number, filling @ ..] = frame else { panic!("a frame is too short") };
        assert!(FILLING.starts_with(filling), "a frame is damaged");
        let next = &mut self.received[usize::from(*writer)];
        assert_eq!(number, next, "a frame is missing, repeated or out of order");
        *next += 1;
    }

    pub(super) fn end(&mut self) {
        self.has_ended = true;
        self.check();
    }

    /// Whether every write that has succeeded has been read.
    pub(super) fn is_whole(&self) -> bool {
        self.succeeded.iter().zip(self.received).all(|(sent, read)| *sent <= read)
    }

    fn check(&self) {
        assert!(
            self.is_whole() || !self.has_ended,
            "a stream has ended in order without a write that succeeded"
        );
    }
}

pub(super) struct Writer {
    index: u8,
    pub(super) flow: Seen<Flow>,
    pub(super) writes: Vec<Promise<()>>,
}

impl Writer {
    pub(super) fn new(index: u8, flow: Seen<Flow>) -> Self {
        Self { index, flow, writes: Vec::new() }
    }

    /// Gives the next frame to `write`.
    pub(super) fn write(&mut self, sim: &Sim, write: impl FnOnce(Bytes) -> Promise<()>) {
        let (index, number) = (self.index, u8::try_from(self.writes.len()).unwrap());
        let frame = [&[index, number], &FILLING[..magnitude(sim, 17) as usize]].concat();
        let (promise, earlier, flow) =
            (write(frame.into()), self.writes.last().cloned(), self.flow.clone());
        promise.listen(move |outcome| {
            if outcome.is_ok() {
                assert!(
                    earlier.is_none_or(|write| write.is_success()),
                    "a write has overtaken another"
                );
                flow.with(|flow| {
                    let succeeded = &mut flow.succeeded[usize::from(index)];
                    *succeeded = (number + 1).max(*succeeded);
                    flow.check();
                });
            }
        });
        self.writes.push(promise);
    }
}
