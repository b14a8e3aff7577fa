//! Sessions through lost connections, expiry and a wiped ensemble.

use tickwire::{ErrorKind, EventLoopGroup, Result};
use tickwire_discovery_tests::op;
use tickwire_suite::{PATIENCE, apply, eventually, secs};
use tickwire_zookeeper::{Access, Code, Event, Mode, State};

use super::*;
use crate::{Backend, on_each};

#[apply(on_each)]
fn the_servers_timeout_is_the_one_in_use() -> Result<()> {
    let site = Site::new()?;
    let client = site.connect(site.builder().session_timeout(secs(3600)))?;
    assert_eq!(client.connected(PATIENCE).wait()?.timeout, secs(40));
    Ok(())
}

#[apply(on_each)]
fn an_idle_client_pings_and_leaves_a_server_that_falls_silent() -> Result<()> {
    let site = Site::new()?;
    let (_client, states) = site.watched(site.builder().session_timeout(secs(3)))?;
    eventually("it pings", || site.proxy.take_operations().contains(&op::PING));
    site.proxy.mute();
    let State::Disconnected(cause) = states.next() else { panic!("it is not disconnected") };
    assert!(cause.to_string().contains("silent for 2s"), "{cause}");
    Ok(())
}

#[apply(on_each)]
fn a_lost_connection_keeps_the_session_its_nodes_its_login_and_its_watches() -> Result<()> {
    let site = Site::new()?;
    let (client, states) =
        site.watched(site.builder().digest("ann", "secret").access(Access::Private))?;
    let session = client.connected(PATIENCE).wait()?.id;
    client.create("/mine", "", Mode::Ephemeral).wait()?;
    for path in ["/changed", "/deleted", "/quiet", "/grown"] {
        site.direct.create(path, "", Mode::Persistent).wait()?;
    }
    let missed = [
        client.watch_data("/changed").wait()?.1,
        client.watch_data("/deleted").wait()?.1,
        client.watch_exists("/created").wait()?.1,
        client.watch_children("/grown").wait()?.1,
    ];
    let (_, quiet) = client.watch_data("/quiet").wait()?;

    site.proxy.block();
    assert!(matches!(states.next(), State::Disconnected(_)));
    site.direct.set_data("/changed", "", None).wait()?;
    site.direct.delete("/deleted", None).wait()?;
    site.direct.create("/created", "", Mode::Persistent).wait()?;
    site.direct.create("/grown/a", "", Mode::Persistent).wait()?;
    let waiting = client.data("/mine");
    site.proxy.take_operations();
    site.proxy.restore();

    assert_eq!(waiting.wait()?.stat.owner, Some(session));
    let mut operations = site.proxy.take_operations();
    operations.retain(|it| *it != op::SYNC);
    assert_eq!(operations, [op::AUTH, op::SET_WATCHES, op::READ]);
    let events = [Event::DataChanged, Event::Deleted, Event::Created, Event::ChildrenChanged];
    assert_eq!(missed.map(|it| it.wait().unwrap()), events);
    assert!(!quiet.is_done());
    site.direct.delete("/quiet", None).wait()?;
    assert_eq!(quiet.wait()?, Event::Deleted);
    Ok(())
}

#[apply(on_each)]
#[seeds(1)]
fn more_watches_than_fit_in_one_request_are_set_again() -> Result<()> {
    let site = Site::new()?;
    let (client, states) = site.watched(site.builder())?;
    let path = |number: usize| format!("/{number:04000}");
    let watches =
        site.group.next().all((0..300).map(|it| client.watch_exists(&path(it)))).wait()?;
    site.proxy.switch_to(site.backend.address());
    skip_to_connected(&states);
    for number in [0, 299] {
        site.direct.create(&path(number), "", Mode::Ephemeral).wait()?;
        assert_eq!(watches[number].1.clone().wait()?, Event::Created);
    }
    Ok(())
}

#[apply(on_each)]
fn a_request_in_flight_has_an_unknown_outcome_and_is_not_sent_again() -> Result<()> {
    let site = Site::new()?;
    let client = site.client()?;
    site.proxy.lose_reply(op::CREATE);
    assert_eq!(code(client.create("/n", "", Mode::Sequential)), Some(Code::ConnectionLoss));
    assert_eq!(client.children("/").wait()?, ["n0000000000"]);
    Ok(())
}

#[apply(on_each)]
fn a_waiting_request_can_be_cancelled_and_the_queue_has_a_limit() -> Result<()> {
    let site = Site::new()?;
    let (client, states) = site.watched(site.builder().max_requests(2))?;
    site.proxy.block();
    states.next();
    let [cancelled, kept, refused] =
        ["/a", "/b", "/c"].map(|it| client.create(it, "", Mode::Persistent));
    assert!(cancelled.cancel());
    assert_eq!(refused.wait().unwrap_err().kind(), ErrorKind::Overloaded);
    site.proxy.restore();
    kept.wait()?;
    assert_eq!(site.children("/"), ["b"]);
    Ok(())
}

#[apply(on_each)]
fn an_expired_session_fails_what_was_its_own_and_a_new_one_follows() -> Result<()> {
    let site = Site::new()?;
    let (client, states) = site.watched(site.builder())?;
    let old = client.connected(PATIENCE).wait()?.id;
    client.create("/mine", "", Mode::Ephemeral).wait()?;
    let (_, watch) = client.watch_exists("/never").wait()?;
    site.proxy.end_session()?;
    states.next();
    let waiting = client.create("/late", "", Mode::Persistent);
    site.proxy.restore();

    let seen = skip_to_connected(&states);
    assert!(
        matches!(&seen[..], [State::Expired(id), State::Connected(new)] if *id == old && new.id != old)
    );
    assert_eq!([code(watch), code(waiting)], [Some(Code::SessionExpired); 2]);
    assert_eq!(client.children("/").wait()?, [""; 0]);
    Ok(())
}

#[apply(on_each)]
fn a_silent_clients_node_goes_after_its_timeout() -> Result<()> {
    let site = Site::new()?;
    let client = site.connect(site.builder().session_timeout(secs(2)))?;
    client.create("/mine", "", Mode::Ephemeral).wait()?;
    let (_, watch) = site.direct.watch_data("/mine").wait()?;
    site.proxy.block();
    assert_eq!(watch.wait()?, Event::Deleted);
    Ok(())
}

#[apply(on_each)]
fn a_wiped_ensemble_gets_a_new_session() -> Result<()> {
    let (site, wiped) = (Site::new()?, Backend::unused()?);
    let (client, states) = site.watched(site.builder())?;
    // That puts the client's zxid past any that the other server has.
    site.group.next().all((0..100).map(|_| client.set_data("/", "", None))).wait()?;
    site.proxy.switch_to(wiped.address());
    states.next();
    let State::Disconnected(cause) = states.next() else { panic!("it was not refused") };
    assert!(cause.to_string().contains("hung up on the handshake"), "{cause}");
    assert!(matches!(skip_to_connected(&states)[..], [State::Expired(_), State::Connected(_)]));
    assert_eq!(client.exists("/").wait()?, None);
    Ok(())
}

#[apply(on_each)]
fn a_close_a_drop_and_a_shutdown_each_end_the_session_at_once() -> Result<()> {
    let site = Site::new()?;
    let closed = site.client()?;
    let (_, watch) = closed.watch_exists("/never").wait()?;
    let last = closed.create("/closed", "", Mode::Ephemeral);
    closed.close().wait()?;
    last.wait()?;
    for error in [watch.wait().unwrap_err(), closed.sync().wait().unwrap_err()] {
        assert_eq!(error.kind(), ErrorKind::Closed);
    }

    let group = EventLoopGroup::new(1)?;
    let dropped = site.builder().start(&group)?;
    dropped.create("/dropped", "", Mode::Ephemeral).wait()?;
    drop((dropped, group));

    let group = EventLoopGroup::new(1)?;
    let stopped = site.builder().start(&group)?;
    stopped.create("/stopped", "", Mode::Ephemeral).wait()?;
    group.shutdown().wait()?;
    stopped.closed().wait()?;
    assert_eq!(site.children("/"), [""; 0]);
    Ok(())
}
