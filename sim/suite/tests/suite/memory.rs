//! What the framework allocates and keeps. Each test has a process, and so a heap, to itself.

use std::alloc::System;

use stats_alloc::{INSTRUMENTED_SYSTEM, Region, StatsAlloc};
use tickwire::bytes::Bytes;
use tickwire::codec::{ByteLines, LengthField};
use tickwire::{EventLoopGroup, Pipeline, Result, Server};
use tickwire_suite::*;

#[global_allocator]
static HEAP: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

/// Watches the heap from its creation on.
pub(crate) struct Heap(Region<'static, System>);

impl Heap {
    pub(crate) fn watch() -> Self {
        Self(Region::new(HEAP))
    }

    /// How many more bytes are in use.
    pub(crate) fn growth(&self) -> usize {
        let change = self.0.change();
        change.bytes_allocated.saturating_sub(change.bytes_deallocated)
    }

    fn allocations_of(work: impl FnOnce()) -> usize {
        let heap = Self::watch();
        work();
        heap.0.change().allocations
    }
}

#[apply(on_mio)]
fn an_unwatched_write_allocates_no_promise() -> Result<()> {
    const WRITES: usize = 1000;
    let (rig, byte) = (Rig::accepted(|p, _| p)?, || Bytes::from_static(b"x"));
    let [unwatched, watched] = rig.in_context(move |ctx| {
        [
            Heap::allocations_of(|| (0..WRITES).for_each(|_| ctx.write(byte()))),
            Heap::allocations_of(|| (0..WRITES).for_each(|_| drop(ctx.write_watched(byte())))),
        ]
    });
    let from_a_handle = Heap::allocations_of(|| {
        (0..WRITES).for_each(|_| rig.channel.write(byte()).unwrap());
        settle(&rig.channel).unwrap();
    });
    // The few are the queues' own, and those of the test's waiting.
    assert!(unwatched < 20 && from_a_handle < 20, "{unwatched} and {from_a_handle}");
    assert!(watched >= WRITES, "the count misses promises: {watched}");
    Ok(())
}

#[apply(on_mio)]
fn a_message_passes_a_codec_and_handlers_with_no_allocation_of_its_own() -> Result<()> {
    fn forward(p: Pipeline<'_>) -> Pipeline<'_> {
        p.on_read(|ctx, frame| {
            ctx.forward(frame);
            Ok(())
        })
    }
    let rig = Rig::accepted(|p, _| echo(forward(forward(p.codec(LengthField::new(64))))))?;
    let batch = b"\0\0\0\x04ping".repeat(1000);
    let allocations = Heap::allocations_of(|| {
        for _ in 0..50 {
            rig.peer.send(&batch).unwrap();
            rig.peer.expect(&batch);
        }
    });
    assert!(allocations < 500, "{allocations} allocations for 50 batches of 1,000 messages");
    Ok(())
}

const CONNECTIONS: usize = 200;

/// What each connection to a frame server holds, after `talk` has had its way with it.
fn bytes_for_each_connection(talk: impl Fn(&Peer) -> Result<()>) -> Result<usize> {
    let group = EventLoopGroup::new(1)?;
    let server = Server::builder(&group).pipeline(|p| echo(p.codec(LengthField::new(16 << 20))));
    let server = server.bind(LOOPBACK).wait()?;
    let connect = || Peer::connect(server.local_addr()).and_then(|peer| talk(&peer).map(|()| peer));
    let heap = Heap::watch();
    let _peers = (0..CONNECTIONS).map(|_| connect()).collect::<Result<Vec<_>>>()?;
    group.next().submit(|| ()).wait()?;
    Ok(heap.growth() / CONNECTIONS)
}

/// With its share of the buffers that the loop keeps for all.
const IDLE_CONNECTION: usize = 2048;

#[apply(on_mio)]
fn an_idle_connection_holds_no_buffer() -> Result<()> {
    for size in [10u32, 3000, 200_000] {
        let frame = [&size.to_be_bytes(), &pattern(size as usize)[..]].concat();
        let held =
            bytes_for_each_connection(|peer| peer.send(&frame).map(|()| peer.expect(&frame)))?;
        assert!(held < IDLE_CONNECTION, "{held} bytes after a frame of {size}");
    }
    Ok(())
}

#[apply(on_mio)]
fn memory_follows_the_bytes_received_and_not_the_length_announced() -> Result<()> {
    let held = bytes_for_each_connection(|peer| {
        // The echo of the first frame shows that the start of the second has been decoded.
        peer.send(b"\0\0\0\x01a\x01\0\0\0the start of 16 MiB").map(|()| peer.expect("\0\0\0\x01a"))
    })?;
    assert!(held < IDLE_CONNECTION, "{held} bytes");
    Ok(())
}

#[apply(on_mio)]
fn an_oversized_frame_is_skipped_unbuffered() -> Result<()> {
    let lines = Rig::accepted(|p, seen| {
        p.codec(ByteLines::new(64)).handler(Recorder::new(seen).taking_errors())
    })?;
    let frames = Rig::accepted(|p, seen| {
        p.codec(LengthField::new(64)).handler(Recorder::new(seen).taking_errors())
    })?;
    let megabyte = vec![b'x'; 1 << 20];
    for (rig, start, end) in [(lines, "", "\nok\n"), (frames, "\x01\0\0\0", "\0\0\0\x02ok")] {
        let heap = Heap::watch();
        rig.peer.send(start)?;
        for _ in 0..16 {
            rig.peer.send(&megabyte)?;
            assert!(heap.growth() < 300 << 10, "{} bytes", heap.growth());
        }
        rig.peer.send(end)?;
        rig.seen.expect(["active", "error FrameTooLong", r#"read b"ok""#]);
    }
    Ok(())
}

#[apply(on_mio)]
fn a_frame_that_comes_a_byte_at_a_time_is_not_copied_over_and_over() -> Result<()> {
    const LENGTH: usize = 20_000;
    let mut channel =
        tickwire::testing::TestChannel::new(|p: Pipeline| p.codec(ByteLines::new(LENGTH)));
    let heap = Heap::watch();
    (0..LENGTH).for_each(|_| channel.receive(Bytes::from_static(b"x")));
    let allocated = heap.0.change().bytes_allocated;
    assert!(allocated < 100 * LENGTH, "{allocated} bytes");
    channel.receive(Bytes::from_static(b"\n"));
    assert_eq!(channel.take_forwarded(), ["x".repeat(LENGTH)]);
    Ok(())
}

#[apply(on_mio)]
fn cancelled_timers_and_finished_futures_leave_nothing_behind() -> Result<()> {
    let group = EventLoopGroup::new(1)?;
    let round = || {
        for _ in 0..2000 {
            assert!(group.next().schedule(secs(3600), || ()).cancel());
            group
                .next()
                .spawn(tickwire::future::timeout(secs(3600), tickwire::future::yield_now()));
        }
        group.next().spawn(tickwire::future::sleep(ms(1))).wait()
    };
    round()?;
    let heap = Heap::watch();
    (0..20).try_for_each(|_| round())?;
    // The loop's queues may grow to the largest burst, but not with the number of rounds.
    eventually("the memory is free", || heap.growth() < 1 << 20);
    Ok(())
}
