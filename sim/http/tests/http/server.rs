//! hyper's server, as a client with no manners sees it.

use std::cell::Cell;
use std::convert::Infallible;
use std::rc::Rc;

use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper::{Request, Response, StatusCode};
use tickwire::{EventLoop, EventLoopGroup, Result, Server, future, thread};
use tickwire_http_tests::service::GREETING;
use tickwire_http_tests::{Protocol, block_on, fetch, serve_example};
use tickwire_hyper::{Connector, Http, Io};
use tickwire_sim::Sim;
use tickwire_suite::{LOOPBACK, Peer, apply, ms, on_both, panic_on_purpose, pattern};

use crate::streams::echo;

/// The status line and the body of the next response.
pub(crate) fn read_response(peer: &Peer) -> Result<(String, String)> {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        head.push((*peer.receive(1)?.first().expect("the response has a whole head")).into());
    }
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: "));
    let body = peer.receive(length.map_or(0, |length| length.parse().unwrap()))?;
    Ok((head.lines().next().unwrap().into(), String::from_utf8(body).unwrap()))
}

#[apply(on_both)]
fn pipelined_requests_are_answered_in_order() -> Result<()> {
    let group = EventLoopGroup::new(1)?;
    let peer = Peer::connect(serve_example(&group, LOOPBACK)?.local_addr())?;
    peer.send(
        ["/sleep/5", "/", "/none"].map(|path| format!("GET {path} HTTP/1.1\r\n\r\n")).concat(),
    )?;
    assert_eq!(read_response(&peer)?.1, "slept for 5 ms\n");
    assert_eq!(read_response(&peer)?.1, GREETING);
    assert_eq!(read_response(&peer)?.0, "HTTP/1.1 404 Not Found");
    Ok(())
}

#[tickwire_sim::test(seeds = 20)]
fn a_refusal_arrives_though_the_client_goes_on_sending(sim: &Sim) -> Result<()> {
    let _server = serve_example(&EventLoopGroup::new(1)?, "0.0.0.0:80")?;
    let client = sim.client("client", || {
        let peer = Peer::connect("test:80")?;
        // The server may stop listening, but not before its answer is acknowledged.
        let _ = peer.send([b"\x16\x03\x01 is no request", &pattern(300_000)[..]].concat());
        assert_eq!(read_response(&peer)?.0, "HTTP/1.1 400 Bad Request");
        Ok(())
    });
    client.wait()
}

#[tickwire_sim::test(seeds = 1)]
fn the_protocol_is_recognised_from_bytes_that_come_one_by_one() -> Result<()> {
    let server = serve_example(&EventLoopGroup::new(1)?, LOOPBACK)?;
    let trickle = |text: &str| {
        let peer = Peer::connect(server.local_addr())?;
        for byte in text.bytes() {
            peer.send([byte])?;
            thread::sleep(ms(1));
        }
        Result::<_>::Ok(peer)
    };
    const SETTINGS_FRAME: u8 = 4;
    assert_eq!(trickle("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n")?.receive(4)?[3], SETTINGS_FRAME);
    let post = trickle("POST /echo HTTP/1.1\r\ncontent-length: 2\r\n\r\nhi")?;
    assert_eq!(read_response(&post)?.1, "hi");
    Ok(())
}

#[apply(on_both)]
fn a_client_that_never_reads_its_responses_is_held_up() -> Result<()> {
    let (group, http) = (EventLoopGroup::new(1)?, Http::new());
    let answer = async |_| Ok::<_, Infallible>(Response::new("x".repeat(20_000)));
    let server = Server::builder(&group).options(Peer::small_buffers());
    let server =
        server.pipeline(move |p| http.serve(p, service_fn(answer))).bind(LOOPBACK).wait()?;
    let peer = Peer::connect_with(server.local_addr(), &Peer::small_buffers())?;
    let request = format!("GET /{} HTTP/1.1\r\n\r\n", "x".repeat(2000));
    let sent = peer.send_until_stuck(request.repeat(2000).as_bytes())?;
    assert!(sent < 1 << 20, "it took {sent} bytes");
    Ok(())
}

#[apply(on_both)]
fn connections_are_spread_over_the_group_and_a_service_need_not_be_send() -> Result<()> {
    let (group, http) = (EventLoopGroup::new(2)?, Http::new());
    let server = Server::builder(&group).pipeline(move |p| {
        let count = Rc::new(Cell::new(0));
        let service = service_fn(move |_| {
            let count = count.clone();
            async move {
                count.set(count.get() + 1);
                let text = format!("{} on {}", count.get(), EventLoop::current().unwrap().name());
                Ok::<_, Infallible>(Response::new(text))
            }
        });
        http.serve(p, service)
    });
    let address = server.bind(LOOPBACK).wait()?.local_addr();
    for expected in ["1 on loop-0", "1 on loop-1"] {
        let peer = Peer::connect(address)?;
        peer.send("GET / HTTP/1.1\r\n\r\n")?;
        assert_eq!(read_response(&peer)?.1, expected);
    }
    Ok(())
}

#[apply(on_both)]
fn a_panic_fails_its_request_alone() -> Result<()> {
    let group = EventLoopGroup::new(1)?;
    let service = service_fn(async |request: Request<Incoming>| match request.uri().path() {
        "/panic" => panic_on_purpose(),
        _ => Ok::<_, Infallible>(Response::new(String::from("fine"))),
    });
    let address = tickwire_hyper::serve(&group, LOOPBACK, service).wait()?.local_addr();
    for protocol in Protocol::ALL {
        let client = protocol.client(Connector::new(&group));
        assert!(block_on(fetch(&client, &format!("http://{address}/panic"), None)).is_err());
        assert_eq!(block_on(fetch(&client, &format!("http://{address}/"), None))?.body(), "fine");
    }
    Ok(())
}

#[apply(on_both)]
fn an_upgrade_hands_the_stream_over_and_a_shutdown_ends_it() -> Result<()> {
    let group = EventLoopGroup::new(1)?;
    let service = service_fn(async |request: Request<Incoming>| {
        future::spawn(async {
            let upgraded = hyper::upgrade::on(request).await.unwrap();
            let parts = hyper_util::server::conn::auto::upgrade::downcast::<Io>(upgraded).unwrap();
            echo(parts.io.into_inner()).await
        });
        Response::builder().status(StatusCode::SWITCHING_PROTOCOLS).body(String::new())
    });
    let peer =
        Peer::connect(tickwire_hyper::serve(&group, LOOPBACK, service).wait()?.local_addr())?;
    peer.send("GET / HTTP/1.1\r\nconnection: upgrade\r\nupgrade: echo\r\n\r\n")?;
    assert_eq!(read_response(&peer)?.0, "HTTP/1.1 101 Switching Protocols");
    peer.send("no longer HTTP")?;
    peer.expect("no longer HTTP");
    group.shutdown().wait()?;
    peer.expect_last("");
    Ok(())
}
