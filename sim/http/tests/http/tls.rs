//! TLS below a stream, as a stage, and above one, as `tokio-rustls`.

use std::sync::Arc;

use futures_util::{AsyncReadExt, AsyncWriteExt};
use hyper::Version;
use tickwire::stream::{Listener, Stream};
use tickwire::tls::rustls::crypto::ring;
use tickwire::tls::rustls::pki_types::CertificateDer;
use tickwire::tls::rustls::pki_types::pem::PemObject;
use tickwire::tls::rustls::{ClientConfig, RootCertStore};
use tickwire::tls::{ServerTls, Session};
use tickwire::{Client, EventLoopGroup, Result, Server, future};
use tickwire_http_tests::{block_on, fetch, service};
use tickwire_hyper::{Connector, Http, TowerToHyperService};
use tickwire_production::Authority;
use tickwire_suite::{LOOPBACK, apply, on_both, pattern};

use crate::streams::{echo, round_trip};

fn echo_server(group: &EventLoopGroup, root: &Authority) -> Result<Server> {
    let tls = root.server();
    let server = Server::builder(group)
        .pipeline(move |p| p.tls(&tls).stream(|s| _ = future::spawn(echo(s))));
    server.bind(LOOPBACK).wait()
}

fn connect(group: &EventLoopGroup, server: &Server, root: &Authority) -> Result<Stream> {
    let tls = root.client();
    Stream::connect_with(&Client::builder(group), group.next(), server.address(), move |p| {
        p.tls(&tls)
    })
    .wait()
}

#[apply(on_both)]
#[seeds(5)]
fn the_stage_carries_a_stream_with_its_half_close() -> Result<()> {
    let (group, root) = (EventLoopGroup::new(2)?, Authority::new("root"));
    let server = echo_server(&group, &root)?;
    let stream = connect(&group, &server, &root)?;
    assert!(stream.channel().attribute::<Session>().is_some());
    block_on(round_trip(stream, pattern(400_000)))?;
    let error = connect(&group, &server, &Authority::new("other")).unwrap_err();
    assert!(error.to_string().contains("certificate"), "{error}");
    Ok(())
}

#[apply(on_both)]
#[seeds(5)]
fn a_stock_client_runs_on_a_stream_and_a_cut_without_close_notify_is_an_error() -> Result<()> {
    let (group, root) = (EventLoopGroup::new(1)?, Authority::new("root"));
    let tls = root.server();
    let mut listener =
        Listener::bind_with(Server::builder(&group), LOOPBACK, move |p| p.tls(&tls)).wait()?;
    let mut roots = RootCertStore::empty();
    roots.add(CertificateDer::from_pem_slice(root.pem().chain.as_bytes()).unwrap()).unwrap();
    #[allow(deprecated, reason = "the tests build no provider but ring")]
    let config = ClientConfig::builder_with_provider(Arc::new(ring::default_provider()))
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_root_certificates(roots)
        .with_no_client_auth();
    let connector = tokio_rustls::TlsConnector::from(Arc::new(config));
    let connect = Stream::connect(&group, listener.local_addr());
    let client = group.next().spawn(async move {
        use tokio::io::{AsyncReadExt, AsyncWriteExt};
        let mut tls = connector.connect("localhost".try_into().unwrap(), connect.await?).await?;
        AsyncWriteExt::write_all(&mut tls, &pattern(200_000)).await?;
        AsyncWriteExt::flush(&mut tls).await?;
        Result::<_>::Ok(AsyncReadExt::read_u8(&mut tls).await?)
    });
    let (mut stream, mut heard) = (block_on(listener.accept())?, vec![0; 200_000]);
    block_on(stream.read_exact(&mut heard))?;
    assert!(heard == pattern(200_000));
    block_on(stream.write_all(b"!"))?;
    assert_eq!(client.wait()??, b'!');
    let error = block_on(stream.read(&mut [0])).unwrap_err();
    assert!(error.to_string().contains("close_notify"), "{error}");
    Ok(())
}

#[apply(on_both)]
#[seeds(5)]
fn https_speaks_the_protocol_that_alpn_settles() -> Result<()> {
    let (group, root, http) = (EventLoopGroup::new(2)?, Authority::new("root"), Http::new());
    let tls = ServerTls::builder(root.issue(&["127.0.0.1"]).identity())
        .alpn(["h2", "http/1.1"])
        .build()?;
    let app = TowerToHyperService::new(service::routes());
    let server = Server::builder(&group).pipeline(move |p| http.serve(p.tls(&tls), app.clone()));
    let uri = format!("https://{}/echo", server.bind(LOOPBACK).wait()?.local_addr());
    for (offer, version) in [("h2", Version::HTTP_2), ("http/1.1", Version::HTTP_11)] {
        let connector = Connector::new(&group).tls(root.client_builder().alpn([offer]).build()?);
        let client = connector.client_builder().build(connector);
        let response = block_on(fetch(&client, &uri, Some(pattern(100_000))))?;
        assert_eq!(response.version(), version);
        assert!(*response.body() == pattern(100_000));
    }
    Ok(())
}
