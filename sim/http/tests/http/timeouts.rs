//! The default timeouts, in simulated time.

use std::pin::Pin;

use futures_util::{AsyncReadExt, AsyncWriteExt, FutureExt};
use hyper::Response;
use hyper::service::service_fn;
use tickwire::future::sleep;
use tickwire::time::Instant;
use tickwire::{EventLoopGroup, Result, Server, thread};
use tickwire_http_tests::{Protocol, block_on, fetch, serve_example, service};
use tickwire_hyper::{Connector, Http, TowerToHyperService};
use tickwire_sim::Sim;
use tickwire_suite::{LOOPBACK, Peer, PeerListener, Transcript, ms, secs};

use crate::server::read_response;
use crate::streams::pair;

const HTTP2_PREFACE: &str = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";

/// For how many whole seconds the server keeps its connections from now.
fn seconds_until_empty(server: &Server) -> usize {
    thread::sleep(ms(500));
    let is_open = |_: &_| {
        let is_open = server.connections() > 0;
        thread::sleep(secs(1));
        is_open
    };
    (0..1000).take_while(is_open).count()
}

#[tickwire_sim::test(seeds = 2)]
fn a_client_that_falls_silent_is_dropped_wherever_it_does_so() -> Result<()> {
    let group = EventLoopGroup::new(1)?;
    let server = serve_example(&group, LOOPBACK)?;
    let cases = [
        ("", 30),
        ("GET / HTTP/1.1\r\nhost:", 30),
        ("GET / HTTP/1.1\r\n\r\n", 30),
        (&HTTP2_PREFACE[..16], 30),
        ("POST /echo HTTP/1.1\r\ncontent-length: 9\r\n\r\nhalf", 330),
        (HTTP2_PREFACE, 330),
    ];
    for (said, seconds) in cases {
        let peer = Peer::connect(server.local_addr())?;
        peer.send(said)?;
        assert_eq!(seconds_until_empty(&server), seconds, "after {said:?}");
    }
    Ok(())
}

#[tickwire_sim::test(seeds = 2)]
fn a_head_that_trickles_gains_no_time_but_each_request_starts_afresh() -> Result<()> {
    let group = EventLoopGroup::new(1)?;
    let server = serve_example(&group, LOOPBACK)?;
    let peer = Peer::connect(server.local_addr())?;
    for _ in 0..20 {
        thread::sleep(secs(29));
        peer.send("GET / HTTP/1.1\r\n\r\n")?;
        assert_eq!(read_response(&peer)?.0, "HTTP/1.1 200 OK");
    }
    for piece in ["GET ", "/ ", "HTTP"] {
        thread::sleep(secs(9));
        peer.send(piece)?;
    }
    assert_eq!(seconds_until_empty(&server), 3);
    Ok(())
}

#[tickwire_sim::test(seeds = 2)]
fn a_request_that_is_never_answered_is_dropped_with_its_connection(sim: &Sim) -> Result<()> {
    let group = EventLoopGroup::new(1)?;
    let (completer, dropped) = group.next().promise::<()>();
    let completer = std::sync::Arc::new(tickwire::sync::Mutex::new(Some(completer)));
    let service = service_fn(move |_| {
        let held = completer.lock().take();
        std::future::pending::<Result<Response<String>>>().inspect(|_| drop(held))
    });
    let peer =
        Peer::connect(tickwire_hyper::serve(&group, LOOPBACK, service).wait()?.local_addr())?;
    // With a second request in hand, hyper does not read on.
    peer.send("GET / HTTP/1.1\r\n\r\n".repeat(2))?;
    let start = sim.elapsed();
    assert_eq!(dropped.wait().unwrap_err().kind(), tickwire::ErrorKind::Abandoned);
    assert_eq!((sim.elapsed() - start).as_secs(), 330);
    Ok(())
}

#[tickwire_sim::test(seeds = 2)]
fn a_byte_either_way_puts_the_silence_timeout_off(sim: &Sim) -> Result<()> {
    let group = EventLoopGroup::new(1)?;
    let (mut stream, peer) = pair(&group)?;
    stream.set_silence_timeout(secs(10));
    let silence = group.next().spawn(async move {
        for size in [1, 10_000, 1, 10_000] {
            sleep(secs(9)).await;
            stream.write_all(&vec![0; size]).await?;
        }
        stream.read_to_end(&mut Vec::new()).await
    });
    peer.receive(20_002)?;
    for _ in 0..3 {
        thread::sleep(secs(9));
        peer.send("x")?;
    }
    let start = sim.elapsed();
    assert!(silence.wait()?.unwrap_err().to_string().ends_with("10s (silence_timeout)"));
    assert!((secs(10)..ms(11_100)).contains(&(sim.elapsed() - start)));
    Ok(())
}

#[tickwire_sim::test(seeds = 2)]
fn the_client_gives_up_on_a_server_that_never_answers(sim: &Sim) -> Result<()> {
    let (group, listener) = (EventLoopGroup::new(1)?, PeerListener::bind(LOOPBACK)?);
    let uri = format!("http://{}/", listener.address());
    let cases = [
        (Protocol::Http1, 330, "(silence_timeout)"),
        (Protocol::Http2, 40, "keep-alive timed out"),
    ];
    for (protocol, seconds, cause) in cases {
        let (client, start) = (protocol.client(Connector::new(&group)), sim.elapsed());
        let error = group.next().spawn(fetch(&client, &uri, None)).wait()?.unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
        assert_eq!((sim.elapsed() - start).as_secs(), seconds);
    }
    Ok(())
}

#[tickwire_sim::test(seeds = 2)]
fn the_pool_reuses_a_connection_and_lets_go_of_it_before_the_server_would() -> Result<()> {
    let (group, http, accepted) = (EventLoopGroup::new(1)?, Http::new(), Transcript::new());
    let note = accepted.clone();
    let server = Server::builder(&group).pipeline(move |p| {
        note.note("a connection");
        http.serve(p, TowerToHyperService::new(service::routes()))
    });
    let uri = format!("http://{}/", server.bind(LOOPBACK).wait()?.local_addr());
    let client = tickwire_hyper::client(&group);
    for (pause, connections) in [(0, 1), (19, 0), (21, 1)] {
        thread::sleep(secs(pause));
        block_on(fetch(&client, &uri, None))?;
        assert_eq!(accepted.drain().len(), connections, "after {pause} s");
    }
    Ok(())
}

#[tickwire_sim::test(seeds = 2)]
fn a_sleep_can_be_put_off_brought_forward_and_used_again() -> Result<()> {
    let group = EventLoopGroup::new(1)?;
    let times = group.next().spawn(async {
        let (start, mut alarm, mut times) = (Instant::now(), sleep(secs(10)), Vec::new());
        assert!(Pin::new(&mut alarm).now_or_never().is_none());
        for (first, second) in [(10, 20), (90, 30), (40, 40)] {
            alarm.reset(start + secs(first));
            assert!(tickwire::future::timeout(secs(1), &mut alarm).await.is_err());
            alarm.reset(start + secs(second));
            (&mut alarm).await;
            times.push(start.elapsed().as_secs());
        }
        times
    });
    assert_eq!(times.wait()?, [20, 30, 40]);
    Ok(())
}
