//! The typed events of a run. Every run hashes them; a recorded run keeps them too.

use std::collections::{BTreeMap, VecDeque};
use std::hash::{Hash, Hasher};
use std::io;
use std::net::SocketAddr;
use std::ops::Range;
use std::time::Duration;

use super::Time;
use super::disk::DiskEvent;
use super::fault::Fault;
use super::host::HostId;
use super::udp::UdpEvent;
use super::wire::{Flow, Origin, Packet, Transfer, Wire};

/// A recorded run keeps this many of its latest events.
const KEPT_EVENTS: usize = 1 << 20;

/// How much of each write is hashed and kept.
pub(super) const PAYLOAD_HEAD: usize = 64;

/// Something that happened in a run.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Event {
    /// The simulated time since the run began.
    pub at: Duration,
    /// Where it happened.
    pub host: HostId,
    /// The number of the thread that did it, counted from 1, or 0 if the world did.
    pub thread: u32,
    /// What happened.
    pub kind: EventKind,
    /// The text or payload, for the kinds that say so.
    pub data: Vec<u8>,
}

/// What an [`Event`] is. Connections are numbered from 1, in the order of their connects.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the fields are named for what they hold")]
pub enum EventKind {
    /// The host's process starts.
    Started,
    /// The process's main function has returned.
    Exited,
    /// A thread is started. The data is its name.
    Spawned { thread: u32 },
    /// The thread has ended.
    Finished,
    /// The thread is set aside though it could go on. In a report, the data says where.
    Preempted,
    /// A `buggify!` fires. The data is its name.
    Buggified,
    /// The thread panics. The data is the message.
    Panicked,
    /// A fault is injected or repaired.
    Fault(Fault),
    /// Chaos has ended.
    Calm,
    /// The test's own remark, which is the data.
    Note,
    /// A `tracing` event. The data is its text. It is no part of the digest.
    Log,
    /// A name, which is the data, is looked up.
    Resolved { addresses: u32 },
    /// A listener opens.
    Listening { address: SocketAddr },
    /// A listener closes.
    StoppedListening { address: SocketAddr },
    /// A Unix socket listens. The data is its path.
    ListeningAtPath,
    /// A Unix socket connects, which takes no time. The data is the path.
    ConnectedToPath { connection: u32 },
    /// A connect begins.
    Connecting { connection: u32, from: SocketAddr, to: SocketAddr },
    /// A connect succeeds.
    Connected { connection: u32 },
    /// The program accepts a connection.
    Accepted { connection: u32 },
    /// The program writes. The data is the start of what it wrote.
    Wrote { connection: u32, bytes: u32 },
    /// Bytes reach the host.
    Arrived { connection: u32, bytes: u32 },
    /// The end of the stream reaches the host.
    EndArrived { connection: u32 },
    /// The program reads.
    Read { connection: u32, bytes: u32 },
    /// The program shuts its writing side.
    ShutDown { connection: u32 },
    /// The program closes its socket.
    Closed { connection: u32 },
    /// A packet that the host sent, or its acknowledgement, is lost.
    Lost { connection: u32 },
    /// The connection is refused, is reset or times out.
    Broken { connection: u32, error: io::ErrorKind },
    /// Something happens to a UDP socket or a datagram.
    Udp(UdpEvent),
    /// Something happens on the disk.
    Disk(DiskEvent),
}

/// The events of a recorded run. It prints as a timeline.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Trace {
    pub(super) events: VecDeque<Event>,
    pub(super) omitted: u64,
    pub(crate) hosts: Vec<String>,
    pub(super) threads: Vec<String>,
    /// The host of each thread, by its number.
    pub(crate) homes: BTreeMap<u32, HostId>,
    pub(crate) wire: Wire,
}

impl Trace {
    /// The events in order: all of them, or the latest 2^20 of a longer run.
    pub fn events(&self) -> impl DoubleEndedIterator<Item = &Event> + ExactSizeIterator {
        self.events.iter()
    }

    /// How many earlier events were not kept.
    pub fn omitted(&self) -> u64 {
        self.omitted
    }

    /// The name of a host.
    pub fn host_name(&self, host: HostId) -> &str {
        &self.hosts[host.index()]
    }

    /// The name of a thread, by its number.
    pub fn thread_name(&self, thread: u32) -> Option<&str> {
        self.threads.get((thread as usize).checked_sub(1)?).map(String::as_str)
    }

    /// How many events there have been, kept or not.
    fn count(&self) -> u64 {
        self.omitted + self.events.len() as u64
    }
}

pub(crate) struct Tracer {
    digest: Digest,
    pub(super) trace: Option<Box<Trace>>,
}

impl Tracer {
    pub(crate) fn new(recording: bool) -> Self {
        Self { digest: Digest(0), trace: recording.then(Box::default) }
    }

    pub(super) fn digest(&self) -> u64 {
        self.digest.finish()
    }

    #[inline(always)]
    pub(super) fn is_recording(&self) -> bool {
        self.trace.is_some()
    }

    #[inline(always)]
    pub(super) fn emit(
        &mut self,
        at: Time,
        host: HostId,
        thread: u32,
        kind: EventKind,
        data: &[u8],
    ) {
        // A copy stays in a register.
        let mut digest = Digest(self.digest.0);
        digest.write_u64(at);
        digest.write_u64((host.index() as u64) << 32 | u64::from(thread));
        // The commonest kinds take one word, and no call.
        let word = |tag: u64, connection, bytes| {
            (u64::from(connection) << 32 | u64::from(bytes)) ^ tag << 62
        };
        match kind {
            EventKind::Wrote { connection, bytes } => digest.write_u64(word(1, connection, bytes)),
            EventKind::Arrived { connection, bytes } => {
                digest.write_u64(word(2, connection, bytes))
            }
            EventKind::Read { connection, bytes } => digest.write_u64(word(3, connection, bytes)),
            _ => kind.hash(&mut digest),
        }
        digest.write(data);
        self.digest = digest;
        if self.trace.is_some() {
            self.keep(at, host, thread, kind, data);
        }
    }

    /// Gives the latest event data that is no part of the digest.
    #[cfg(glibc)]
    pub(super) fn annotate(&mut self, data: String) {
        if let Some(event) = self.trace.as_mut().and_then(|trace| trace.events.back_mut()) {
            event.data = data.into_bytes();
        }
    }

    /// Records an event without hashing it.
    #[cold]
    pub(super) fn keep(
        &mut self,
        at: Time,
        host: HostId,
        thread: u32,
        kind: EventKind,
        data: &[u8],
    ) {
        let Some(trace) = &mut self.trace else { return };
        if trace.events.len() == KEPT_EVENTS {
            trace.events.pop_front();
            trace.omitted += 1;
        }
        if let EventKind::Spawned { thread } = kind {
            trace.homes.insert(thread, host);
        }
        let at = Duration::from_nanos(at);
        trace.events.push_back(Event { at, host, thread, kind, data: data.to_vec() });
    }

    pub(super) fn keep_packet(&mut self, at: Time, thread: u32, packet: Packet) {
        if let Some(trace) = &mut self.trace {
            trace.wire.add_packet(Origin { at, thread, events: trace.count() }, packet);
        }
    }

    /// Notes that a packet of `flow` gets no further.
    pub(super) fn keep_loss(&mut self, flow: Flow, now: Time) {
        if let Some(trace) = &mut self.trace {
            trace.wire.lose(flow, now);
        }
    }

    /// Keeps the bytes that the latest event wrote.
    pub(super) fn keep_write(&mut self, flow: Flow, offset: u64, bytes: Vec<u8>) {
        self.keep_transfer(flow, offset..offset + bytes.len() as u64);
        if let Some(trace) = &mut self.trace {
            trace.wire.add_write(flow, offset, bytes);
        }
    }

    /// Notes which bytes the latest event wrote or read.
    pub(super) fn keep_transfer(&mut self, flow: Flow, bytes: Range<u64>) {
        if let Some(trace) = &mut self.trace {
            trace.wire.add_transfer(Transfer { event: trace.count() - 1, flow, bytes });
        }
    }
}

/// A hash that is the same in every process and build, at one multiplication a word. Each step is
/// a bijection of the state, so two runs that differ in a single word never collide.
struct Digest(u64);

impl Hasher for Digest {
    #[inline(always)]
    fn write_u64(&mut self, word: u64) {
        self.0 = (self.0.rotate_left(23) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    }

    #[inline(always)]
    fn write_u32(&mut self, word: u32) {
        self.write_u64(word.into());
    }

    #[inline(always)]
    fn write_usize(&mut self, word: usize) {
        self.write_u64(word as u64);
    }

    #[inline(always)]
    fn write(&mut self, bytes: &[u8]) {
        if let Ok(head) = <&[u8; PAYLOAD_HEAD]>::try_from(bytes) {
            // The same steps as below, unrolled.
            return head
                .as_chunks()
                .0
                .iter()
                .for_each(|word| self.write_u64(u64::from_le_bytes(*word)));
        }
        let (words, rest) = bytes.as_chunks();
        for word in words {
            self.write_u64(u64::from_le_bytes(*word));
        }
        if !rest.is_empty() {
            self.write_u64(rest.iter().fold(1, |word, byte| word << 8 | u64::from(*byte)));
        }
    }

    fn finish(&self) -> u64 {
        self.0 ^ self.0 >> 32
    }
}
