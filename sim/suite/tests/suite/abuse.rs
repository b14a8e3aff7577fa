//! Rude peers on real loopback sockets. The process stays up, its memory is bounded, nothing
//! spins, and others are served.

#![cfg(unix)]

use std::time::Duration;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use rustix::time::{ClockId, clock_gettime};
use tickwire::codec::{ByteLines, LengthField};
use tickwire::{ChannelLimits, EventLoopGroup, Result, Server, thread};
use tickwire_suite::*;

use crate::memory::Heap;

/// One loop, so that the rude peer and the bystander share it.
fn line_server() -> Result<Server> {
    let server = Server::builder(&EventLoopGroup::new(1)?);
    server.pipeline(|p| echo(p.codec(ByteLines::new(8192)))).bind(LOOPBACK).wait()
}

/// Waits for a stretch in which the process does next to no work. A spin would never give one,
/// unless other programs left it under a fiftieth of a core.
#[track_caller]
fn expect_rest() {
    let worked = || Duration::try_from(clock_gettime(ClockId::ProcessCPUTime)).unwrap();
    eventually("the process is at rest", || {
        let before = worked();
        thread::sleep(ms(250));
        worked() - before < ms(5)
    });
}

#[apply(on_mio)]
fn a_peer_that_never_reads() -> Result<()> {
    let (server, requests) = (line_server()?, "a request\n".repeat(4_000_000));
    let heap = Heap::watch();
    let deaf = Peer::connect_with(server.local_addr(), &Peer::small_buffers())?;
    let mut sent = deaf.send_until_stuck(requests.as_bytes())?;
    expect_rest();
    sent += deaf.send_until_stuck(&requests.as_bytes()[sent..])?;
    assert!(sent < requests.len(), "the server took everything");
    assert!(heap.growth() < 1 << 20, "{} bytes", heap.growth());
    served(&server)?;
    deaf.expect(&requests[..sent / 10 * 10]);
    Ok(())
}

#[apply(on_mio)]
fn a_peer_that_sends_a_byte_at_a_time() -> Result<()> {
    let (server, line) = (line_server()?, "x".repeat(8192));
    let (slow, bystander) = (Peer::connect(server.local_addr())?, served(&server)?);
    let heap = Heap::watch();
    for (count, byte) in line.bytes().enumerate() {
        slow.send([byte])?;
        if count % 4 == 0 {
            bystander.send("ping\n")?;
            bystander.expect("ping\n");
        }
    }
    expect_rest();
    assert!(heap.growth() < 64 << 10, "{} bytes", heap.growth());
    slow.send("\n")?;
    slow.expect(line + "\n");
    Ok(())
}

#[apply(on_mio)]
fn a_peer_that_half_closes_after_a_large_request() -> Result<()> {
    const SIZE: usize = 16 << 20;
    let limits = ChannelLimits { drain_timeout: 2 * PATIENCE, ..ChannelLimits::default() };
    let server = Server::builder(&EventLoopGroup::new(1)?).limits(limits);
    let server =
        server.pipeline(|p| echo(p.codec(LengthField::new(SIZE)))).bind(LOOPBACK).wait()?;
    let request = [&(SIZE as u32).to_be_bytes(), &pattern(SIZE)[..]].concat();
    let heap = Heap::watch();
    let peer = Peer::connect(server.local_addr())?;
    peer.send(&request)?;
    peer.finish()?;
    expect_rest();
    // A buffer that doubles can hold twice what has arrived.
    assert!(heap.growth() < 2 * SIZE + (1 << 20), "{} bytes", heap.growth());
    let bystander = Peer::connect(server.local_addr())?;
    bystander.send("\0\0\0\x02hi")?;
    bystander.expect("\0\0\0\x02hi");
    peer.expect_last(&request);
    eventually("the request is freed", || heap.growth() < 1 << 20);
    Ok(())
}

#[apply(on_mio)]
fn a_storm_of_resets() -> Result<()> {
    let (server, burst) = (line_server()?, "a request\n".repeat(2000));
    let (bystander, heap) = (served(&server)?, Heap::watch());
    for round in 0..2000 {
        let rude = Peer::connect(server.local_addr())?;
        // Before the accept, inside a line, with replies on their way, and after a half-close.
        match round % 4 {
            0 => {}
            1 => rude.send("half a li")?,
            2 => rude.send(&burst)?,
            _ => rude.send("ping\n").and_then(|()| rude.finish())?,
        }
        rude.reset()?;
        if round % 50 == 0 {
            bystander.send("ping\n")?;
            bystander.expect("ping\n");
        }
    }
    let _last = served(&server)?;
    eventually("the reset connections have gone", || server.connections() == 2);
    expect_rest();
    assert!(heap.growth() < 512 << 10, "{} bytes", heap.growth());
    Ok(())
}

#[apply(on_mio)]
fn running_out_of_descriptors() -> Result<()> {
    let (logs, server) = (Logs::capture(), line_server()?);
    let bystander = served(&server)?;
    // The test shares the server's descriptors: it takes them all, and gives one to its peer.
    setrlimit(Resource::Nofile, Rlimit { current: Some(64), ..getrlimit(Resource::Nofile) })
        .unwrap();
    let mut hoard: Vec<_> = (0..64).map_while(|_| std::fs::File::open("/dev/null").ok()).collect();
    let mut waiting = None;
    // An accept that finds no connection still holds a descriptor for a moment.
    eventually("the peer has connected", || {
        hoard.extend(std::fs::File::open("/dev/null"));
        hoard.pop();
        waiting = Peer::connect(server.local_addr()).ok();
        waiting.is_some()
    });
    let waiting = waiting.unwrap();
    waiting.send("let me in\n")?;
    logs.wait_for("cannot accept, and will keep trying: Too many open files");
    expect_rest();
    bystander.send("ping\n")?;
    bystander.expect("ping\n");

    drop(hoard);
    waiting.expect("let me in\n");
    served(&server).map(drop)
}
