//! Streams and HTTP connections in a graceful shutdown.

use std::convert::Infallible;

use futures_util::{AsyncReadExt, AsyncWriteExt};
use hyper::Response;
use hyper::service::service_fn;
use tickwire::stream::Listener;
use tickwire::{Error, ErrorKind, EventLoopGroup, Result, thread};
use tickwire_http_tests::{Protocol, block_on, fetch, serve_example};
use tickwire_hyper::Connector;
use tickwire_sim::Sim;
use tickwire_suite::{LOOPBACK, Peer, Transcript, apply, eventually, ms, on_both, pattern, secs};

use crate::server::read_response;
use crate::streams::{pair, read_to_end};

#[apply(on_both)]
fn a_read_that_would_wait_fails_and_the_reply_still_goes_out() -> Result<()> {
    let group = EventLoopGroup::new(1)?;
    let (mut stream, peer) = pair(&group)?;
    group.next().spawn(async move {
        let error = Error::from(stream.read(&mut [0]).await.unwrap_err());
        assert_eq!(error.kind(), ErrorKind::Shutdown);
        tickwire::future::sleep(ms(5)).await;
        stream.write_all(&pattern(300_000)).await.unwrap();
    });
    let terminated = group.shutdown();
    peer.expect_last(pattern(300_000));
    terminated.wait()
}

#[apply(on_both)]
fn a_grace_tells_of_the_shutdown_and_lets_reads_go_on_until_it_is_dropped() -> Result<()> {
    let group = EventLoopGroup::new(1)?;
    let (mut stream, peer) = pair(&group)?;
    let (mut grace, seen) = (stream.grace(), Transcript::new());
    let (heard, terminated) = (seen.noting("heard"), group.shutdown());
    block_on(&mut grace);
    let reader = thread::spawn(move || {
        block_on(stream.read_exact(&mut [0; 4])).unwrap();
        heard();
        read_to_end(&mut stream)
    });
    peer.send("more")?;
    seen.expect(["heard"]);
    drop(grace);
    assert_eq!(reader.join().unwrap().unwrap_err().kind(), ErrorKind::Shutdown);
    terminated.wait()
}

#[apply(on_both)]
fn a_stream_that_nobody_has_taken_does_not_hold_it_up() -> Result<()> {
    let group = EventLoopGroup::new(1)?;
    let listener = Listener::bind(&group, LOOPBACK).wait()?;
    let peer = Peer::connect(listener.local_addr())?;
    eventually("it is accepted", || listener.server().connections() == 1);
    group.shutdown().wait()?;
    peer.expect_last("");
    Ok(())
}

#[tickwire_sim::test(seeds = 10)]
fn a_stream_that_is_kept_is_aborted_at_the_timeout(sim: &Sim) -> Result<()> {
    let group = EventLoopGroup::new(1)?;
    let ((mut stream, _peer), start) = (pair(&group)?, sim.elapsed());
    let error = group.shutdown().wait().unwrap_err();
    assert!(error.to_string().contains("aborted 1 channels"), "{error}");
    assert_eq!((sim.elapsed() - start).as_secs(), 15);
    assert_eq!(read_to_end(&mut stream).unwrap_err().kind(), ErrorKind::TimedOut);
    assert!(block_on(stream.write(b"late")).is_err());
    Ok(())
}

#[apply(on_both)]
fn requests_in_progress_are_answered() -> Result<()> {
    for protocol in Protocol::ALL {
        let (group, clients) = (EventLoopGroup::new(2)?, EventLoopGroup::new(1)?);
        let ((open, gate), seen) = (clients.next().promise::<()>(), Transcript::new());
        let arrivals = seen.clone();
        let service = service_fn(move |_| {
            arrivals.note("arrived");
            let gate = gate.clone();
            async { Ok::<_, Infallible>(Response::new(format!("{:?}", gate.await))) }
        });
        let server = tickwire_hyper::serve(&group, LOOPBACK, service).wait()?;
        let (client, uri) =
            (protocol.client(Connector::new(&clients)), format!("http://{}/", server.local_addr()));
        let responses = [(); 3].map(|()| clients.next().spawn(fetch(&client, &uri, None)));
        seen.expect(["arrived"; 3]);
        let terminated = group.shutdown();
        server.closed().wait()?;
        assert!(!terminated.is_done());
        open.succeed(());
        for response in responses {
            assert_eq!(block_on(response)??.body(), "Ok(())");
        }
        terminated.wait()?;
    }
    Ok(())
}

#[apply(on_both)]
fn an_upload_in_progress_can_finish() -> Result<()> {
    let group = EventLoopGroup::new(1)?;
    let peer = Peer::connect(serve_example(&group, LOOPBACK)?.local_addr())?;
    peer.send("POST /echo HTTP/1.1\r\ncontent-length: 4\r\nexpect: 100-continue\r\n\r\n")?;
    peer.expect("HTTP/1.1 100 Continue\r\n\r\n");
    let terminated = group.shutdown();
    thread::sleep(ms(20));
    peer.send("body")?;
    assert_eq!(read_response(&peer)?, ("HTTP/1.1 200 OK".into(), "body".into()));
    peer.expect_last("");
    terminated.wait()
}

#[tickwire_sim::test(seeds = 20)]
fn idle_connections_close_at_once(sim: &Sim) -> Result<()> {
    let (group, clients) = (EventLoopGroup::new(2)?, EventLoopGroup::new(1)?);
    let address = serve_example(&group, LOOPBACK)?.local_addr();
    let silent = Peer::connect(address)?;
    let pools = Protocol::ALL.map(|protocol| protocol.client(Connector::new(&clients)));
    for client in &pools {
        block_on(fetch(client, &format!("http://{address}/"), None))?;
    }
    let start = sim.elapsed();
    group.shutdown().wait()?;
    // The client's group, too, though its pools live on.
    clients.shutdown().wait()?;
    assert!(sim.elapsed() - start < secs(1));
    silent.expect_last("");
    Ok(())
}
