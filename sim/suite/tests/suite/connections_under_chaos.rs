//! The reconnecting client and the pool, under every fault that the seed draws.

use std::time::Duration;

use tickwire::codec::Lines;
use tickwire::handlers::{Heartbeat, ReadTimeout};
use tickwire::sync::{Arc, Mutex, mpsc};
use tickwire::{
    Channel, Client, ConnectionState, Error, EventLoopGroup, Pool, ReconnectingClient, Result,
    Server, thread,
};
use tickwire_sim::{Chaos, Sim};
use tickwire_suite::*;

const STORM: Duration = secs(60);

fn heartbeat() -> Heartbeat<String> {
    Heartbeat::new("PING".into(), "PONG".into()).timeout(secs(3))
}

/// Notes each line, and sends it back. It closes a connection that has been idle for two seconds.
fn serve(heard: &Transcript) -> Result<()> {
    let (group, heard) = (EventLoopGroup::new(1)?, heard.clone());
    let server = Server::builder(&group).pipeline(move |p| {
        let heard = heard.clone();
        p.handler(ReadTimeout::new(secs(2))).codec(Lines::new(64)).on_read(move |ctx, line| {
            ctx.send(if line == "PING" { "PONG".into() } else { line.clone() });
            heard.push(line);
            Ok(())
        })
    });
    server.bind("0.0.0.0:7000").wait()?.closed().wait()
}

fn start_storm(sim: &Sim) -> Transcript {
    let heard = Transcript::new();
    let theirs = heard.clone();
    sim.host("server", move || serve(&theirs));
    sim.chaos(Chaos::default().crash(["server"]).calm_after(STORM));
    heard
}

/// Fails on any report that cannot follow the one before.
fn check_order() -> impl FnMut(&ConnectionState<String>) {
    use ConnectionState::{Closed, Connected, Connecting, Waiting};
    let mut before = None;
    move |state| match (before.replace(state.clone()), state) {
        (None | Some(Waiting { .. }), Connecting | Closed(_)) => {}
        (Some(Connecting), Connected(_) | Waiting { .. } | Closed(_)) => {}
        (Some(Connected(last)), Waiting { .. } | Closed(_)) => assert!(last.closed().is_done()),
        (before, state) => panic!("{state:?} cannot follow {before:?}"),
    }
}

#[tickwire_sim::test(seeds = 40)]
fn a_reconnecting_client_repeats_nothing_and_is_back_soon_after_the_storm(sim: &Sim) -> Result<()> {
    let (heard, sim) = (start_storm(sim), *sim);
    let user = move || {
        let group = EventLoopGroup::new(2)?;
        let client = Client::builder(&group).connect_timeout(secs(1));
        let client = client.pipeline(|p| p.codec(Lines::new(64)).handler(heartbeat()));
        let feed = ReconnectingClient::builder(&client, "server:7000");
        let (feed, at_rest) = (feed.on_change(check_order()).start()?, sim.stats("client"));
        let (mut accepted, mut number) = (Vec::new(), 0);
        // What the storm leaves: a stall or clog of 10 s, a heartbeat, a backoff and a connect.
        while sim.elapsed() < STORM + secs(20) {
            number += 1;
            accepted.extend(feed.send(number.to_string()).map(|()| number));
            assert!(sim.stats("client").descriptors <= at_rest.descriptors + 1);
            thread::sleep(ms(sim.random(1..1500)));
        }
        feed.send("0".into())?;
        feed.close().wait()?;
        Ok(accepted)
    };
    let accepted = sim.client("client", user).wait()?;
    let mut numbers: Vec<u32> = heard.until("0").iter().flat_map(|line| line.parse()).collect();
    numbers.retain(|number| *number > 0);
    numbers.sort_unstable();
    assert!(numbers.is_sorted_by(|a, b| a < b), "one was repeated: {numbers:?}");
    assert!(numbers.iter().all(|number| accepted.contains(number)), "a refused one was sent");
    Ok(())
}

/// Where a channel's replies go.
#[derive(Clone)]
struct Caller(mpsc::Sender<String>);

fn ask(channel: &Channel<String>, question: &str, patience: Duration) -> Result<String> {
    let (sender, replies) = mpsc::channel();
    channel.set_attribute(Caller(sender));
    channel.send(question.into())?;
    replies.recv_timeout(patience).map_err(Error::other)
}

/// One call, by a user who may give up at any point. Every answer must be its own.
fn call(sim: &Sim, pool: &Pool<String>, question: &str, in_use: &Mutex<Vec<u64>>) -> Result<()> {
    let acquire = pool.acquire();
    let mut lease = match sim.random(0..6) {
        0 => acquire.timeout(ms(sim.random(0..30))).wait()?,
        1 => {
            thread::sleep(ms(sim.random(0..30)));
            acquire.cancel();
            return Ok(());
        }
        _ => acquire.wait()?,
    };
    let id = lease.id().into();
    assert!(!in_use.lock().contains(&id), "a connection is lent twice");
    in_use.lock().push(id);
    let stats = pool.stats();
    assert!(stats.leased + stats.idle + stats.connecting <= 3, "{stats:?}");
    lease.set_reusable(false);
    let answer = ask(&lease, question, ms(sim.random(5..200)));
    in_use.lock().retain(|other| *other != id);
    assert_eq!(answer?, question);
    lease.set_reusable(true);
    Ok(())
}

fn pool_of_three(sim: &Sim) -> Result<Pool<String>> {
    let client = Client::builder(&EventLoopGroup::new(2)?).connect_timeout(secs(1)).pipeline(|p| {
        p.codec(Lines::new(64)).on_read(|ctx, reply| {
            ctx.attribute().map(|Caller(caller)| caller.send(reply));
            Ok(())
        })
    });
    let pool = Pool::builder(&client, "server:7000").max_connections(3).max_waiters(2);
    let pool = pool.acquire_timeout(ms(800)).idle_timeout(secs(3));
    match sim.chance(0.5) {
        true => pool.health_check(ms(50), |channel| channel.event_loop().submit(|| ())).build(),
        false => pool.build(),
    }
}

#[tickwire_sim::test(seeds = 40)]
fn a_pool_crosses_no_replies_and_has_every_slot_after_the_storm(sim: &Sim) -> Result<()> {
    let (_heard, sim) = (start_storm(sim), *sim);
    let users = move || {
        let (pool, in_use) = (pool_of_three(&sim)?, Arc::new(Mutex::new(Vec::new())));
        let at_rest = sim.stats("client").descriptors;
        let user = |name| {
            let (pool, in_use) = (pool.clone(), in_use.clone());
            thread::spawn(move || {
                for number in (0..).take_while(|_| !sim.is_calm()) {
                    let _ = call(&sim, &pool, &format!("{name} {number}"), &in_use);
                    // Calls come in bursts, some just as the server closes an idle connection.
                    let pause = if sim.chance(0.3) { 1950..2050 } else { 0..5 };
                    thread::sleep(ms(sim.random(pause)));
                }
            })
        };
        ["a", "b", "c", "d", "e", "f"].map(user).into_iter().for_each(|user| user.join().unwrap());
        thread::sleep(secs(15));
        assert_eq!(pool.stats(), Default::default());
        let leases = [(); 3].map(|()| pool.acquire()).map(|acquire| acquire.wait().unwrap());
        leases.into_iter().for_each(|lease| assert_eq!(ask(&lease, "?", secs(1)).unwrap(), "?"));
        pool.close().wait()?;
        assert_eq!(sim.stats("client").descriptors, at_rest);
        Ok(())
    };
    sim.client("client", users).wait()
}

#[tickwire_sim::test(seeds = 100)]
fn a_request_that_crosses_the_servers_idle_close_is_on_a_reused_lease(sim: &Sim) -> Result<()> {
    sim.host("server", || serve(&Transcript::new()));
    thread::sleep(ms(1));
    let pool = pool_of_three(sim)?;
    for _ in 0..10 {
        let lease = pool.acquire().wait()?;
        assert!(ask(&lease, "?", secs(1)).is_ok() || lease.is_reused());
        drop(lease);
        thread::sleep(ms(sim.random(1980..2000)));
    }
    Ok(())
}
