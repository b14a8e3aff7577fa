//! What a handshake settles.

use tickwire::tls::rustls::{self, ProtocolVersion};
use tickwire::tls::{ClientTls, ServerTls};
use tickwire::{Result, TlsFailure};
use tickwire_production::Authority;
use tickwire_suite::{apply, on_both, secs};

use crate::rig::{Rig, expect_failure};

#[apply(on_both)]
#[seeds(5)]
fn the_name_connected_to_is_asked_for_and_verified_through_an_intermediate() -> Result<()> {
    let root = Authority::new("root");
    let identity = root.intermediate("middle").issue(&["localhost"]).identity();
    let rig = Rig::new(&ServerTls::new(identity)?)?;
    let channel = rig.client(&root.client()).connect(("localhost", rig.address.port())).wait()?;
    rig.expect_echo(&channel)?;
    let session = rig.above.sessions.next();
    assert_eq!(
        (session.server_name(), session.version()),
        (Some("localhost"), ProtocolVersion::TLSv1_3)
    );
    Ok(())
}

#[apply(on_both)]
#[seeds(3)]
fn the_name_asked_for_chooses_the_certificate() -> Result<()> {
    let root = Authority::new("root");
    let tls = ServerTls::builder(root.issue(&["127.0.0.1", "first.test"]).identity())
        .identity(root.issue(&["*.shop.test"]).identity())
        .identity(root.issue(&["Pay.Shop.test"]).identity());
    let rig = Rig::new(&tls.build()?)?;
    for (asked, shown) in [
        ("a.shop.test", "*.shop.test"),
        ("PAY.shop.test", "pay.shop.test"),
        ("127.0.0.1", "first.test"),
    ] {
        let (client, _) = rig.visit(&root.client_builder().server_name(asked).build()?)?;
        assert_eq!(client.peer_names(), [shown]);
    }
    let stranger = rig.connect(&root.client_builder().server_name("a.b.shop.test").build()?);
    expect_failure(&stranger.unwrap_err(), TlsFailure::WrongName, "first.test");
    Ok(())
}

#[apply(on_both)]
#[seeds(3)]
fn the_server_picks_its_best_protocol_among_those_offered() -> Result<()> {
    let root = Authority::new("root");
    let tls = ServerTls::builder(root.issue(&["127.0.0.1"]).identity()).alpn(["h2", "http/1.1"]);
    let rig = Rig::new(&tls.build()?)?;
    let (client, server) = rig.visit(&root.client_builder().alpn(["http/1.1", "h2"]).build()?)?;
    assert_eq!([client.alpn(), server.alpn()], [Some(&b"h2"[..]); 2]);
    assert_eq!(rig.visit(&root.client())?.1.alpn(), None);
    let refusal = rig.connect(&root.client_builder().alpn(["smtp"]).build()?).unwrap_err();
    expect_failure(&refusal, TlsFailure::Refused, "speaks none of our application protocols");
    expect_failure(&rig.below.errors.next(), TlsFailure::Incompatible, "(alpn)");
    Ok(())
}

#[apply(on_both)]
#[seeds(5)]
fn only_clients_with_a_trusted_certificate_reach_the_handlers() -> Result<()> {
    let (root, staff) = (Authority::new("root"), Authority::new("staff"));
    let tls = ServerTls::builder(root.issue(&["127.0.0.1"]).identity());
    let rig = Rig::new(&tls.require_client_certificate(staff.roots()).build()?)?;
    let signed_by =
        |issuer: &Authority| root.client_builder().identity(issuer.issue(&["ann"]).identity());
    for (tls, failure, words) in [
        (root.client(), TlsFailure::NoCertificate, "requires a client certificate"),
        (signed_by(&root).build()?, TlsFailure::UnknownIssuer, "does not trust the issuer"),
    ] {
        // In TLS 1.3 the client has finished before the server has looked at its certificate.
        let channel = rig.connect(&tls)?;
        let _ = channel.send("let me in".into());
        expect_failure(&channel.closed().wait().unwrap_err(), TlsFailure::Refused, words);
        expect_failure(&rig.below.errors.next(), failure, "the TLS handshake failed");
    }
    rig.above.sessions.expect_no_more();
    rig.above.errors.expect_no_more();
    assert_eq!(rig.visit(&signed_by(&staff).build()?)?.1.peer_names(), ["ann"]);
    Ok(())
}

#[apply(on_both)]
#[seeds(2)]
fn a_requested_certificate_may_be_left_out() -> Result<()> {
    let root = Authority::new("root");
    let tls = ServerTls::builder(root.issue(&["127.0.0.1"]).identity());
    let rig = Rig::new(&tls.request_client_certificate(root.roots()).build()?)?;
    assert_eq!(rig.visit(&root.client())?.1.peer_certificates(), []);
    let ann = root.client_builder().identity(root.issue(&["ann"]).identity()).build()?;
    assert_eq!(rig.visit(&ann)?.1.peer_names(), ["ann"]);
    Ok(())
}

#[apply(on_both)]
#[seeds(5)]
fn a_replaced_certificate_serves_new_connections_and_ends_resumption() -> Result<()> {
    let root = Authority::new("root");
    let named = |name| ServerTls::new(root.issue(&["127.0.0.1", name]).identity());
    let (tls, client) = (named("old")?, root.client());
    let rig = Rig::new(&tls)?;
    let view = || rig.visit(&client).map(|(it, _)| (it.peer_names().concat(), it.is_resumed()));
    assert_eq!([view()?, view()?], [("old".into(), false), ("old".into(), true)]);
    let open = rig.connect(&client)?;
    rig.above.sessions.next();
    tls.replace(&named("new")?);
    assert_eq!(view()?, ("new".into(), false));
    rig.expect_echo(&open)
}

#[apply(on_both)]
#[seeds(3)]
fn a_configuration_of_rustls_can_speak_tls_1_2() -> Result<()> {
    use rustls::pki_types::{CertificateDer, pem::PemObject};
    let root = Authority::new("root");
    let mut store = rustls::RootCertStore::empty();
    store.add(CertificateDer::from_pem_slice(root.pem().chain.as_bytes()).unwrap()).unwrap();
    #[allow(deprecated, reason = "rustls prefers another provider to ring")]
    let config = rustls::ClientConfig::builder_with_protocol_versions(&[&rustls::version::TLS12])
        .with_root_certificates(store)
        .with_no_client_auth();
    let (_, server) =
        Rig::new(&root.server())?.visit(&ClientTls::from_rustls(config, None, secs(60)))?;
    assert_eq!(server.version(), ProtocolVersion::TLSv1_2);
    Ok(())
}
