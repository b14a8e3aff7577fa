//! Accepting streams.

use futures_util::FutureExt;
use tickwire::stream::Listener;
use tickwire::{ErrorKind, EventLoopGroup, Result, thread};
use tickwire_http_tests::block_on;

use tickwire_suite::{LOOPBACK, Peer, apply, eventually, ms, on_both};

use crate::streams::read_to_end;

#[apply(on_both)]
fn connections_go_to_the_loops_in_turn_and_an_abandoned_accept_loses_none() -> Result<()> {
    let group = EventLoopGroup::new(2)?;
    let mut listener = Listener::bind(&group, LOOPBACK).wait()?;
    for index in [0, 1, 0] {
        assert!(listener.accept().now_or_never().is_none());
        let peer = Peer::connect(listener.local_addr())?;
        let stream = block_on(listener.accept())?;
        assert_eq!(stream.event_loop().index(), index);
        assert_eq!(stream.peer_addr(), peer.stream().local_addr()?);
    }
    Ok(())
}

#[tickwire_sim::test(seeds = 3)]
fn connections_that_nobody_takes_wait_in_the_backlog() -> Result<()> {
    let group = EventLoopGroup::new(1)?;
    let mut listener = Listener::bind(&group, LOOPBACK).wait()?;
    for number in 0..200 {
        Peer::connect(listener.local_addr())?.send([number])?;
        thread::sleep(ms(1));
    }
    assert_eq!(listener.server().connections(), 64);
    for number in 0..200 {
        assert_eq!(read_to_end(&mut block_on(listener.accept())?)?, [number]);
    }
    Ok(())
}

#[apply(on_both)]
fn a_drop_closes_the_socket_and_the_waiting_connections_but_not_the_taken() -> Result<()> {
    let group = EventLoopGroup::new(1)?;
    let mut listener = Listener::bind(&group, LOOPBACK).wait()?;
    let server = listener.server().clone();
    let taken = Peer::connect(server.local_addr())?;
    let mut stream = block_on(listener.accept())?;
    let waiting = Peer::connect(server.local_addr())?;
    eventually("both are accepted", || server.connections() == 2);
    drop(listener);
    server.closed().wait()?;
    waiting.expect_last("");
    taken.send("still here")?;
    taken.finish()?;
    assert_eq!(read_to_end(&mut stream)?, b"still here");
    Ok(())
}

#[apply(on_both)]
fn closing_its_server_ends_an_accept() -> Result<()> {
    let group = EventLoopGroup::new(1)?;
    let mut listener = Listener::bind(&group, LOOPBACK).wait()?;
    let server = listener.server().clone();
    let accept = group.next().spawn(async move { listener.accept().await });
    server.close();
    assert_eq!(block_on(accept)?.unwrap_err().kind(), ErrorKind::Closed);
    Ok(())
}

#[apply(on_both)]
fn a_port_in_use_is_named() -> Result<()> {
    let group = EventLoopGroup::new(1)?;
    let first = Listener::bind(&group, LOOPBACK).wait()?;
    let error = Listener::bind(&group, first.local_addr()).wait().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Io(std::io::ErrorKind::AddrInUse));
    assert!(error.to_string().starts_with(&format!("cannot bind {}", first.local_addr())));
    Ok(())
}
