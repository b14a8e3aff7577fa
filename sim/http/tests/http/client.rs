//! hyper's client, against our server.

use hyper::Version;
use tickwire::stream::Stream;
use tickwire::{EventLoopGroup, Result};
use tickwire_http_tests::service::GREETING;
use tickwire_http_tests::{Protocol, block_on, fetch, serve_example};
use tickwire_hyper::{Connector, Executor, Io};
use tickwire_suite::{LOOPBACK, apply, on_both, pattern};

#[apply(on_both)]
#[seeds(5)]
fn large_bodies_cross_at_once_over_both_protocols() -> Result<()> {
    let group = EventLoopGroup::new(2)?;
    let uri = format!("http://{}/echo", serve_example(&group, LOOPBACK)?.local_addr());
    for (protocol, version) in Protocol::ALL.into_iter().zip([Version::HTTP_11, Version::HTTP_2]) {
        let client = protocol.client(Connector::new(&group));
        let bodies = [0, 1, 70_000, 1_500_000].map(pattern);
        let responses =
            bodies.clone().map(|body| group.next().spawn(fetch(&client, &uri, Some(body))));
        for (response, body) in responses.into_iter().zip(bodies) {
            let response = block_on(response)??;
            assert_eq!((response.status().as_u16(), response.version()), (200, version));
            assert!(*response.body() == body);
        }
    }
    Ok(())
}

#[apply(on_both)]
fn concurrent_http2_requests_from_a_plain_thread_share_a_connection() -> Result<()> {
    let group = EventLoopGroup::new(2)?;
    let server = serve_example(&group, LOOPBACK)?;
    let client = Protocol::Http2.client(Connector::new(&group).address(server.local_addr()));
    let get = || fetch(&client, "http://any.name.test/", None);
    let (first, second) = block_on(futures_util::future::try_join(get(), get()))?;
    assert_eq!([first.body(), second.body()], [GREETING; 2]);
    assert_eq!(server.connections(), 1);
    Ok(())
}

#[apply(on_both)]
fn hypers_own_connection_builder_works_with_the_parts() -> Result<()> {
    let group = EventLoopGroup::new(1)?;
    let stream = Stream::connect(&group, serve_example(&group, LOOPBACK)?.local_addr()).wait()?;
    let handshake = hyper::client::conn::http2::handshake(Executor::new(&group), Io::new(stream));
    let (mut sender, connection) = block_on(handshake).unwrap();
    group.next().spawn(connection);
    let request = hyper::Request::get("http://server/").body(String::new()).unwrap();
    assert_eq!(block_on(sender.send_request(request)).unwrap().status(), 200);
    Ok(())
}

#[tickwire_sim::test(seeds = 5)]
fn it_reaches_a_server_on_a_unix_socket() -> Result<()> {
    let group = EventLoopGroup::new(1)?;
    let server = serve_example(&group, "unix:/tmp/http.sock")?;
    for protocol in Protocol::ALL {
        let client = protocol.client(Connector::new(&group).address(server.address()));
        assert_eq!(block_on(fetch(&client, "http://localhost/", None))?.body(), GREETING);
    }
    Ok(())
}

#[tickwire_sim::test(seeds = 1)]
fn a_request_that_cannot_be_sent_says_why() -> Result<()> {
    let group = EventLoopGroup::new(1)?;
    let client = tickwire_hyper::client(&group);
    let cases = [
        ("ftp://test/", "the scheme is \"ftp\""),
        ("https://test/", "https needs Connector::tls"),
        ("http://test:65536/", "the URI's port is not a number"),
        ("http://:80/", "the URI has no host"),
        ("http://nowhere/", "cannot look up \"nowhere\""),
        ("http://test/", "cannot connect to test:80"),
        ("http://[::1]/", "cannot connect to [::1]:80"),
    ];
    for (uri, cause) in cases {
        let error = block_on(fetch(&client, uri, None)).unwrap_err();
        assert!(error.to_string().contains(cause), "{uri}: {error}");
    }
    group.shutdown().wait()?;
    let error = block_on(fetch(&client, "http://test/", None)).unwrap_err();
    assert!(error.to_string().contains("has shut down"), "{error}");
    Ok(())
}
