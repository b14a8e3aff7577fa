//! A connect includes its handshake, for its own caller and for those built on it.

use tickwire::time::Backoff;
use tickwire::{ConnectionState, ErrorKind, Pool, ReconnectingClient, Result, TlsFailure};
use tickwire_production::Authority;
use tickwire_suite::{LOOPBACK, PeerListener, Transcript, apply, ms, on_both};

use crate::rig::{Rig, expect_failure};

#[apply(on_both)]
#[seeds(10)]
fn a_connect_can_be_cancelled_or_shut_down_in_its_handshake() -> Result<()> {
    let root = Authority::new("root");
    let (rig, listener) = (Rig::new(&root.server())?, PeerListener::bind(LOOPBACK)?);
    let begin = || {
        let connect = rig.client(&root.client()).connect(listener.address());
        let peer = listener.accept()?;
        peer.expect([0x16]);
        Result::<_>::Ok((connect, peer))
    };
    let (connect, peer) = begin()?;
    assert!(connect.cancel());
    peer.expect_reset();
    let (connect, _peer) = begin()?;
    rig.group.shutdown();
    assert_eq!(connect.wait().unwrap_err().kind(), ErrorKind::Shutdown);
    Ok(())
}

#[apply(on_both)]
#[seeds(10)]
fn a_pool_lends_only_verified_connections() -> Result<()> {
    let (root, tls) = (Authority::new("root"), Authority::new("other").server());
    let rig = Rig::new(&tls)?;
    let pool =
        Pool::builder(&rig.client(&root.client()), rig.address).max_connections(1).build()?;
    expect_failure(
        &pool.acquire().wait().unwrap_err(),
        TlsFailure::UnknownIssuer,
        "unknown issuer",
    );
    tls.replace(&root.server());
    for is_reused in [false, true] {
        let lease = pool.acquire().wait()?;
        assert_eq!(lease.is_reused(), is_reused);
        rig.expect_echo(&lease)?;
    }
    Ok(())
}

#[apply(on_both)]
#[seeds(10)]
fn a_reconnecting_client_is_connected_only_once_the_certificate_is_good() -> Result<()> {
    let (root, tls) = (Authority::new("root"), Authority::new("other").server());
    let (rig, states) = (Rig::new(&tls)?, Transcript::<ConnectionState<String>>::default());
    let observed = states.clone();
    let client = ReconnectingClient::builder(&rig.client(&root.client()), rig.address)
        .backoff(Backoff::constant(ms(20)))
        .on_change(move |state| observed.push(state.clone()))
        .start()?;
    let [_, ConnectionState::Waiting { cause, .. }] = [states.next(), states.next()] else {
        panic!("it connected to a server that it does not trust");
    };
    expect_failure(&cause, TlsFailure::UnknownIssuer, "unknown issuer");
    tls.replace(&root.server());
    client.connected().wait()?;
    client.send("hello".into())?;
    rig.replies.expect(["hello"]);
    Ok(())
}
