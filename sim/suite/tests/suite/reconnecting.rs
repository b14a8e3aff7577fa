//! The reconnecting client.

use std::io;

use tickwire::bytes::Bytes;
use tickwire::time::Backoff;
use tickwire::{
    Client, ConnectionState, Error, ErrorKind, EventLoopGroup, ReconnectBuilder,
    ReconnectingClient, Result, Server, thread,
};
use tickwire_sim::Sim;
use tickwire_suite::*;

const NOT_CONNECTED: ErrorKind = ErrorKind::Io(io::ErrorKind::NotConnected);

fn plain(group: &EventLoopGroup) -> Client {
    Client::builder(group).pipeline(|p| p)
}

/// Starts the client, with a transcript of its states.
fn observed(settings: ReconnectBuilder) -> Result<(ReconnectingClient, Transcript)> {
    let seen = Transcript::new();
    let theirs = seen.clone();
    let settings = settings.on_change(move |state| match state {
        ConnectionState::Connected(_) => theirs.note("connected"),
        ConnectionState::Waiting { delay, .. } => theirs.note(format_args!("waiting {delay:?}")),
        state => theirs.note(state),
    });
    Ok((settings.start()?, seen))
}

const CLOSED: &str = "stopped: the reconnecting client was closed";

#[apply(on_both)]
fn it_connects_again_and_reports_each_change_of_state() -> Result<()> {
    let (server, group) = (PeerListener::bind(LOOPBACK)?, EventLoopGroup::new(2)?);
    let settings = ReconnectingClient::builder(&plain(&group), server.address());
    let (client, seen) = observed(settings.backoff(Backoff::constant(ms(5))))?;
    seen.expect(["connecting", "connected"]);
    drop(server.accept()?);
    seen.expect(["waiting 5ms", "connecting", "connected"]);
    server.accept()?.reset()?;
    seen.expect(["waiting 5ms", "connecting", "connected"]);
    assert!(matches!(client.state(), ConnectionState::Connected(channel) if channel.is_open()));
    client.send("goodbye".into())?;
    client.close().wait()?;
    assert_eq!(seen.drain(), [CLOSED]);
    server.accept()?.expect_last("goodbye");
    Ok(())
}

#[apply(on_both)]
fn a_write_while_it_is_down_fails_and_nothing_is_replayed() -> Result<()> {
    let (server, group) = (PeerListener::bind(LOOPBACK)?, EventLoopGroup::new(1)?);
    let (plain, address, permits) = (plain(&group), server.address(), Transcript::default());
    let asks = permits.clone();
    let connect_when_permitted = move || {
        let ((permit, permitted), plain) = (plain.group().next().promise(), plain.clone());
        asks.push(permit);
        permitted.then(move |()| plain.connect(address))
    };
    let settings = ReconnectingClient::builder_with(&group, connect_when_permitted);
    let client = settings.backoff(Backoff::constant(ms(1))).start()?;
    assert_eq!(client.send("early".into()), Err(Error::new(NOT_CONNECTED, "not connected yet")));
    permits.next().succeed(());
    client.connected().wait()?.write("never flushed".into())?;
    client.channel()?.abort().wait()?;

    let permit = permits.next();
    let down =
        Error::new(NOT_CONNECTED, format!("not connected: the channel to {address} was aborted"));
    assert_eq!(client.send("lost".into()), Err(down.clone()));
    assert_eq!(client.send_watched("lost".into()).wait(), Err(down));
    let back = client.connected();
    permit.succeed(());
    back.wait()?;
    client.send_watched("fresh".into()).wait()?;
    client.close().wait()?;
    server.accept()?.expect_reset();
    server.accept()?.expect_last("fresh");
    Ok(())
}

#[tickwire_sim::test(seeds = 20)]
fn the_backoff_starts_afresh_only_after_five_seconds_up(sim: &Sim) -> Result<()> {
    let (server, group) = (PeerListener::bind(LOOPBACK)?, EventLoopGroup::new(1)?);
    let _client = ReconnectingClient::builder(&plain(&group), server.address()).start()?;
    let (mut peer, mut gaps) = (server.accept()?, Vec::new());
    for stays_up in [0, 0, 0, 4999, 5000, 0] {
        thread::sleep(ms(stays_up));
        drop(peer);
        let dropped = sim.elapsed();
        peer = server.accept()?;
        gaps.push((sim.elapsed() - dropped).as_millis());
    }
    assert_eq!(gaps, [500, 1000, 1500, 2000, 500, 1000]);
    Ok(())
}

fn sink() -> Result<()> {
    let group = EventLoopGroup::new(1)?;
    Server::builder(&group).pipeline(|p| p).bind("0.0.0.0:7000").wait()?.closed().wait()
}

#[tickwire_sim::test(seeds = 20)]
fn each_attempt_looks_the_name_up_afresh(sim: &Sim) -> Result<()> {
    sim.host("old", sink);
    sim.host("new", sink);
    sim.set_records("service", [sim.address("old")]);
    let group = EventLoopGroup::new(1)?;
    let client = ReconnectingClient::builder(&plain(&group), "service:7000").start()?;
    let first = client.connected().wait()?;
    assert_eq!(first.peer_addr().ip(), sim.address("old"));
    sim.set_records("service", []);
    sim.kill("old");
    let _ = first.closed().wait();
    thread::sleep(secs(20));
    assert_eq!(client.channel().unwrap_err().kind(), NOT_CONNECTED);
    sim.set_records("service", [sim.address("new")]);
    assert_eq!(client.connected().wait()?.peer_addr().ip(), sim.address("new"));
    Ok(())
}

#[tickwire_sim::test(seeds = 20)]
fn no_attempt_starts_until_the_last_connection_has_finished_closing(sim: &Sim) -> Result<()> {
    let (server, group) = (PeerListener::bind(LOOPBACK)?, EventLoopGroup::new(1)?);
    let (client, seen) = observed(ReconnectingClient::builder(&plain(&group), server.address()))?;
    let (channel, _deaf) = (client.connected().wait()?, server.accept()?);
    channel.send(pattern(8 << 20))?;
    channel.close();
    assert_eq!(client.send("more".into()).unwrap_err().kind(), NOT_CONNECTED);
    seen.expect(["connecting", "connected", "waiting 500ms"]);
    assert_eq!((sim.elapsed(), channel.closed().is_done()), (secs(30), true));
    Ok(())
}

#[tickwire_sim::test(seeds = 20)]
fn a_close_cuts_short_an_attempt_or_a_wait_and_is_for_good(sim: &Sim) -> Result<()> {
    sim.host("server", sink);
    sim.partition("test", "server");
    let group = EventLoopGroup::new(1)?;
    for (after, states) in [(ms(100), 1), (ms(30_100), 2)] {
        let (client, seen) = observed(ReconnectingClient::builder(&plain(&group), "server:7000"))?;
        let waiter = client.connected();
        thread::sleep(after);
        let asked = sim.elapsed();
        client.close().wait()?;
        assert_eq!(sim.elapsed(), asked);
        assert_eq!(waiter.wait().unwrap_err().kind(), ErrorKind::Closed);
        sim.heal("test", "server");
        thread::sleep(secs(600));
        assert_eq!(seen.drain(), [&["connecting", "waiting 500ms"][..states], &[CLOSED]].concat());
        assert_eq!(client.send(Bytes::new()).unwrap_err().kind(), ErrorKind::Closed);
        assert_eq!(client.connected().wait().unwrap_err().kind(), ErrorKind::Closed);
        client.close().wait()?;
        sim.partition("test", "server");
    }
    assert_eq!(sim.stats("server").accepts, 0);
    Ok(())
}

#[apply(on_both)]
#[seeds(300)]
fn a_close_that_races_with_a_connect_leaves_no_connection() -> Result<()> {
    let (server, group) = (PeerListener::bind(LOOPBACK)?, EventLoopGroup::new(2)?);
    let (client, seen) = observed(ReconnectingClient::builder(&plain(&group), server.address()))?;
    let peer = server.accept()?;
    client.close().wait()?;
    peer.expect_last("");
    let seen = seen.drain();
    assert!(seen == ["connecting", CLOSED] || seen == ["connecting", "connected", CLOSED]);
    Ok(())
}

#[apply(on_both)]
fn dropping_the_last_handle_closes_it() -> Result<()> {
    let (server, group) = (PeerListener::bind(LOOPBACK)?, EventLoopGroup::new(1)?);
    let (client, seen) = observed(ReconnectingClient::builder(&plain(&group), server.address()))?;
    client.clone().connected().wait()?;
    client.send("owed".into())?;
    drop((client, group));
    assert_eq!(seen.drain(), ["connecting", "connected", CLOSED]);
    server.accept()?.expect_last("owed");
    Ok(())
}

fn always_failing(group: &EventLoopGroup) -> ReconnectBuilder {
    let event_loop = group.next().clone();
    ReconnectingClient::builder_with(group, move || event_loop.completed(Err(Error::other("down"))))
}

#[apply(on_both)]
fn it_stops_with_the_last_failure_when_its_backoff_gives_up() -> Result<()> {
    let settings = always_failing(&EventLoopGroup::new(1)?).on_change(|_| panic_on_purpose());
    let (client, seen) = observed(settings.backoff(Backoff::constant(ms(1)).max_attempts(2)))?;
    let cause = Error::other("gave up reconnecting: down");
    assert_eq!(client.connected().wait().unwrap_err(), cause);
    assert_eq!(client.closed().wait(), Err(cause));
    let retry = ["connecting", "waiting 1ms"];
    let last = ["connecting", "stopped: gave up reconnecting: down"];
    assert_eq!(seen.drain(), [retry, retry, last].concat());
    Ok(())
}

#[apply(on_both)]
fn a_shutdown_of_its_group_stops_it_whether_it_is_up_or_down() -> Result<()> {
    let (server, group) = (PeerListener::bind(LOOPBACK)?, EventLoopGroup::new(2)?);
    let up = observed(ReconnectingClient::builder(&plain(&group), server.address()))?;
    let down = observed(always_failing(&group).backoff(Backoff::constant(secs(3600))))?;
    up.1.expect(["connecting", "connected"]);
    down.1.expect(["connecting", "waiting 3600s"]);
    group.shutdown().wait()?;
    for (client, seen) in [up, down] {
        client.closed().wait()?;
        assert_eq!(seen.drain(), ["stopped: the event loop group has shut down"]);
        assert_eq!(client.channel().unwrap_err().kind(), ErrorKind::Shutdown);
    }
    assert_eq!(always_failing(&group).start().unwrap_err().kind(), ErrorKind::Shutdown);
    Ok(())
}

#[tickwire_sim::test(seeds = 20)]
fn a_shutdown_lets_its_channel_on_another_loop_pay_what_it_owes() -> Result<()> {
    let (server, group) = (PeerListener::bind(LOOPBACK)?, EventLoopGroup::new(2)?);
    let client = ReconnectingClient::builder(&plain(&group), server.address()).start()?;
    let channel = client.connected().wait()?;
    assert_eq!(channel.event_loop().index(), 1);
    let (hold, terminated) = (channel.hold(), group.shutdown());
    thread::sleep(secs(5));
    assert!(!client.closed().is_done());
    channel.send("owed".into())?;
    drop(hold);
    server.accept()?.expect_last("owed");
    client.closed().wait().and(terminated.wait())
}

#[apply(on_both)]
fn text_that_is_no_address_is_refused_at_the_start() -> Result<()> {
    let settings = ReconnectingClient::builder(&plain(&EventLoopGroup::new(1)?), "server");
    assert!(settings.start().unwrap_err().to_string().contains("it has no port"));
    Ok(())
}
