//! Each kind of bad peer gives an error of its own.

use tickwire::tls::ServerTls;
use tickwire::{Blame, Client, ErrorKind, Result, TlsFailure};
use tickwire_production::Authority;
use tickwire_sim::Sim;
use tickwire_suite::{LOOPBACK, Peer, PeerListener, apply, ms, on_both, secs};

use crate::rig::{Rig, expect_failure};

#[apply(on_both)]
#[seeds(3)]
fn a_bad_certificate_fails_the_connect_and_the_server_hears_why() -> Result<()> {
    use TlsFailure::{BadCertificate, Expired, NotValidYet, UnknownIssuer, WrongName};
    let (root, here) = (Authority::new("root"), &["127.0.0.1"]);
    for (pem, failure, words, alert) in [
        (
            root.issue_for_years(here, 2001, 2002),
            Expired,
            "expired at 2002-01-01T00:00:00Z",
            "expired",
        ),
        (root.issue_for_years(here, 2098, 2099), NotValidYet, "until 2098-01-01", "not valid yet"),
        (
            root.issue(&["other.test"]),
            WrongName,
            "is not for \"127.0.0.1\", but for",
            "rejects our",
        ),
        (Authority::new("other").issue(here), UnknownIssuer, "unknown issuer", "does not trust"),
        (root.pem(), BadCertificate, "needs CA:FALSE", "rejects our"),
    ] {
        let rig = Rig::new(&ServerTls::new(pem.identity())?)?;
        let error = rig.connect(&root.client()).unwrap_err();
        let start =
            format!("cannot connect to {}: the TLS handshake failed: the peer's", rig.address);
        expect_failure(&error, failure, words);
        assert!(error.to_string().starts_with(&start) && error.blame() == Blame::Peer, "{error}");
        expect_failure(&rig.below.errors.next(), TlsFailure::Refused, alert);
        rig.above.sessions.expect_no_more();
    }
    Ok(())
}

#[apply(on_both)]
#[seeds(5)]
fn plain_text_on_a_tls_port_is_named_however_short_and_others_are_still_served() -> Result<()> {
    let root = Authority::new("root");
    let rig = Rig::new(&root.server())?;
    for text in ["GET / HTTP/1.1\r\n\r\n", "G"] {
        let peer = Peer::connect(rig.address)?;
        peer.send(text)?;
        expect_failure(&rig.below.errors.next(), TlsFailure::PlainText, "plain text, not TLS: \"G");
        peer.expect_last("");
    }
    rig.visit(&root.client()).map(drop)
}

#[apply(on_both)]
#[seeds(5)]
fn a_server_that_is_plain_or_hangs_up_fails_the_connect() -> Result<()> {
    let root = Authority::new("root");
    let (rig, listener) = (Rig::new(&root.server())?, PeerListener::bind(LOOPBACK)?);
    for (greeting, failure, words) in [
        ("220 ready\r\n", TlsFailure::PlainText, "plain text"),
        ("", TlsFailure::Truncated, "handshake failed: the peer closed the connection"),
    ] {
        let connect = rig.client(&root.client()).connect(listener.address());
        let peer = listener.accept()?;
        peer.send(greeting)?;
        peer.finish()?;
        expect_failure(&connect.wait().unwrap_err(), failure, words);
    }
    Ok(())
}

#[tickwire_sim::test(seeds = 1)]
fn a_handshake_that_trickles_is_cut_off_at_its_timeout(sim: &Sim) -> Result<()> {
    sim.exact(ms(0));
    let rig = Rig::new(&Authority::new("root").server())?;
    let peer = Peer::connect(rig.address)?;
    for byte in [0x16, 3, 1, 2, 0, 1, 0, 1, 0xfc] {
        peer.send([byte])?;
        tickwire::thread::sleep(secs(1));
    }
    let error = rig.below.errors.next();
    assert_eq!(
        error.to_string(),
        "the TLS handshake failed: timed out after 10s (handshake_timeout)"
    );
    assert_eq!(error.kind(), ErrorKind::TimedOut);
    assert!((secs(10)..=secs(10) + ms(1)).contains(&sim.elapsed()), "{:?}", sim.elapsed());
    Ok(())
}

#[tickwire_sim::test(seeds = 1)]
fn a_silent_server_costs_the_shorter_of_the_two_timeouts(sim: &Sim) -> Result<()> {
    sim.exact(ms(0));
    let root = Authority::new("root");
    let (rig, listener) = (Rig::new(&root.server())?, PeerListener::bind(LOOPBACK)?);
    for (limit, taken, setting) in [(30, 10, "(handshake_timeout)"), (3, 3, "(connect_timeout)")] {
        let (tls, start) = (root.client(), sim.elapsed());
        let client = Client::builder(&rig.group).connect_timeout(secs(limit));
        let error =
            client.pipeline(move |p| p.tls(&tls)).connect(listener.address()).wait().unwrap_err();
        assert!(
            error.kind() == ErrorKind::TimedOut && error.to_string().ends_with(setting),
            "{error}"
        );
        assert_eq!((sim.elapsed() - start).as_secs(), taken);
    }
    Ok(())
}

#[tickwire_sim::test(seeds = 2, time_limit = secs(86_400 * 366 * 25))]
fn a_certificate_expires_by_the_simulated_date() -> Result<()> {
    let root = Authority::new("root");
    let rig =
        Rig::new(&ServerTls::new(root.issue_for_years(&["127.0.0.1"], 2019, 2042).identity())?)?;
    rig.visit(&root.client())?;
    tickwire::thread::sleep(secs(86_400 * 366 * 23));
    expect_failure(&rig.connect(&root.client()).unwrap_err(), TlsFailure::Expired, "2042-01-01");
    Ok(())
}
