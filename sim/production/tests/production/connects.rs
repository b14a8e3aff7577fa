//! A connect includes its handshake, for its own caller and for those built on it.

use tickwire::discovery::{Balancer, HostName};
use tickwire::time::Backoff;
use tickwire::tls::ServerTls;
use tickwire::{
    Client, ConnectionState, Edit, ErrorKind, Pipeline, Pool, ReconnectingClient, Result,
    TlsFailure,
};
use tickwire_production::Authority;
use tickwire_suite::{LOOPBACK, PeerListener, Transcript, apply, ms, on_both, secs};

use crate::rig::{Rig, expect_failure, lines, noting};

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

/// Whoever forges a look-up can have a true certificate for the address that it gives.
#[tickwire_sim::test(seeds = 3)]
fn a_member_of_a_host_name_must_prove_the_name_and_not_its_address() -> Result<()> {
    let root = Authority::new("root");
    let tls = ServerTls::new(root.issue(&["127.0.0.1"]).identity())?;
    let rig = Rig::new(&tls)?;
    let source = HostName::new(("localhost", rig.address.port()));
    let balancer = Balancer::builder(rig.group.next()).follow(source, |_| ())?;
    balancer.ready(secs(5)).wait()?;
    let mut addresses = balancer.members().into_iter().map(|member| member.address().clone());
    let address = addresses.find(|it| it.to_string() == rig.address.to_string()).unwrap();
    let connect = || rig.client(&root.client()).connect(&address).wait();
    expect_failure(&connect().unwrap_err(), TlsFailure::WrongName, "is not for \"localhost\"");
    tls.replace(&ServerTls::new(root.issue(&["localhost"]).identity())?);
    rig.expect_echo(&connect()?)?;
    assert_eq!(rig.above.sessions.next().server_name(), Some("localhost"));
    Ok(())
}

#[apply(on_both)]
#[seeds(3)]
fn a_stage_that_an_edit_adds_verifies_the_name_that_was_connected_to() -> Result<()> {
    let root = Authority::new("root");
    let rig = Rig::new(&ServerTls::new(root.issue(&["localhost"]).identity())?)?;
    let (tls, replies) = (root.client(), rig.replies.clone());
    let client = Client::builder(&rig.group)
        .pipeline(move |p| noting(p.codec(lines()).named("lines"), &replies));
    let channel = client.connect(("localhost", rig.address.port())).wait()?;
    channel.edit(Edit::insert_below("lines", move |p: Pipeline| p.tls(&tls))).wait()?;
    rig.expect_echo(&channel)?;
    assert_eq!(rig.above.sessions.next().server_name(), Some("localhost"));
    Ok(())
}
