//! A reconnecting client whose server comes and goes.

use tickwire::handlers::Heartbeat;
use tickwire::time::Backoff;
use tickwire::{Client, ConnectionState, EventLoopGroup, ReconnectingClient, Result, thread};
use tickwire_sim::Sim;

use super::{STORM, Seen, magnitude, pick, start_storm, texts};
use crate::{ms, secs};

/// How the user is done with it.
#[derive(Clone, Copy, PartialEq)]
enum Ending {
    AfterTheStorm,
    Close,
    Drop,
    Shutdown,
    GiveUp,
}

type Report = Option<ConnectionState<String>>;

/// Fails on any report that cannot follow the one before.
fn check_order(latest: Seen<Report>) -> impl FnMut(&ConnectionState<String>) {
    use ConnectionState::{Closed, Connected, Connecting, Waiting};
    move |state| {
        let now = Some(state.clone());
        match (latest.with(|latest| std::mem::replace(latest, now)), state) {
            (None | Some(Waiting { .. }), Connecting | Closed(_)) => {}
            (Some(Connecting), Connected(_) | Waiting { .. } | Closed(_)) => {}
            (Some(Connected(last)), Waiting { .. }) => assert!(last.closed().is_done()),
            // Only a shutdown reports the end ahead of the last channel's.
            (Some(Connected(last)), Closed(cause)) => {
                assert!(last.closed().is_done() || cause.kind() == tickwire::ErrorKind::Shutdown)
            }
            (before, state) => panic!("{state:?} cannot follow {before:?}"),
        }
    }
}

/// Sends numbers until it is done, and gives those that were accepted.
fn feed_numbers(sim: Sim) -> Result<Vec<u32>> {
    use Ending::*;
    let ending = pick(&sim, &[AfterTheStorm, AfterTheStorm, Close, Drop, Shutdown, GiveUp]);
    let (group, latest) = (EventLoopGroup::new(2)?, Seen::default());
    let at_rest = sim.stats("client").descriptors;
    sim.invariant("there is one connection or attempt at a time", move || {
        sim.stats("client").descriptors <= at_rest + 1
    });
    let client = Client::builder(&group).connect_timeout(secs(1)).pipeline(|p| {
        texts(p).handler(Heartbeat::new("PING".into(), "PONG".into()).timeout(secs(3)))
    });
    let backoff = Backoff::default().max_attempts(if ending == GiveUp { 2 } else { u64::MAX });
    let feed = ReconnectingClient::builder(&client, "server:7000").backoff(backoff.jitter(0.5));
    let feed = feed.on_change(check_order(latest.clone())).start()?;

    // What the storm leaves: a stall or clog of 10 s, a heartbeat, a backoff and a connect.
    let end = match ending {
        AfterTheStorm | GiveUp => STORM + secs(20),
        Close | Drop | Shutdown => ms(magnitude(&sim, 16)),
    };
    let (mut accepted, mut waiters, mut number) = (Vec::new(), Vec::new(), 0);
    while sim.elapsed() < end {
        number += 1;
        accepted.extend(feed.send(number.to_string()).map(|()| number));
        waiters.extend(sim.chance(0.1).then(|| feed.connected()));
        thread::sleep(ms(sim.random(1..1500)).min(end.saturating_sub(sim.elapsed())));
    }
    let closed = feed.closed();
    match ending {
        AfterTheStorm => {
            feed.send("0".into())?;
            accepted.push(0);
            feed.close();
        }
        Close | GiveUp => {
            feed.close();
            assert!(feed.send("late".into()).is_err(), "a closed client takes a write");
        }
        Drop => drop(feed),
        Shutdown => drop(group.shutdown().wait()),
    }
    let outcome = closed.wait();
    assert!(outcome.is_ok() || ending == GiveUp, "it has given up: {outcome:?}");
    assert!(latest.with(|latest| matches!(latest, Some(ConnectionState::Closed(_)))));
    for waiter in waiters {
        let outcome = waiter.wait();
        assert!(outcome.is_ok() || ending != AfterTheStorm, "a waiter got {outcome:?}");
    }
    // A cancelled attempt is dropped by its own loop, which may be stalled.
    sim.calm();
    thread::sleep(secs(15));
    assert!(sim.stats("client").descriptors <= at_rest, "a closed client has a connection");
    Ok(accepted)
}

/// It reports each change in order, has one connection at a time, repeats nothing, is back soon
/// after the storm, and stops for good however it is ended.
pub fn reconnecting_client(sim: &Sim) -> Result<()> {
    let (heard, sim) = (start_storm(sim), *sim);
    let accepted = sim.client("client", move || feed_numbers(sim)).wait()?;
    let mut numbers: Vec<u32> =
        heard.with(|texts| texts.iter().flat_map(|text| text.parse()).collect());
    numbers.sort_unstable();
    assert!(numbers.is_sorted_by(|a, b| a < b), "one was repeated: {numbers:?}");
    assert!(numbers.iter().all(|number| accepted.contains(number)), "a refused one was sent");
    assert_eq!(numbers.contains(&0), accepted.contains(&0), "the last words were lost");
    Ok(())
}
