//! A pool whose users give up at any point.

use std::time::Duration;

use tickwire::sync::mpsc;
use tickwire::{Channel, Client, Error, EventLoopGroup, Pool, Result, thread};
use tickwire_sim::Sim;

use super::{STORM, Seen, magnitude, pick, serve_texts, start_storm, texts};
use crate::{ms, secs};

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
fn call(sim: &Sim, pool: &Pool<String>, question: &str, in_use: &Seen<Vec<u64>>) -> Result<()> {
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
    assert!(!in_use.with(|ids| ids.contains(&id)), "a connection is lent twice");
    in_use.with(|ids| ids.push(id));
    let stats = pool.stats();
    assert!(stats.leased + stats.idle + stats.connecting <= 3, "{stats:?}");
    lease.set_reusable(false);
    let answer = ask(&lease, question, ms(sim.random(5..200)));
    in_use.with(|ids| ids.retain(|other| *other != id));
    assert_eq!(answer?, question);
    lease.set_reusable(true);
    Ok(())
}

fn pool_of_three(sim: &Sim, group: &EventLoopGroup) -> Result<Pool<String>> {
    let client = Client::builder(group).connect_timeout(secs(1)).pipeline(|p| {
        texts(p).on_read(|ctx, reply| {
            ctx.attribute().map(|Caller(caller)| caller.send(reply));
            Ok(())
        })
    });
    let pool = Pool::builder(&client, "server:7000").max_connections(3).max_waiters(2);
    let pool = pool.acquire_timeout(ms(800)).idle_timeout(pick(sim, &[secs(3), secs(1)]));
    let (pool, sim) = (pool.max_lifetime(pick(sim, &[Duration::MAX, ms(100)])), *sim);
    // One check in 14 outlasts its timeout.
    let check = move |channel: &Channel<String>| {
        channel.event_loop().schedule(ms(magnitude(&sim, 6)), || ())
    };
    if sim.chance(0.5) { pool.health_check(ms(32), check).build() } else { pool.build() }
}

/// No reply is crossed and no connection lent twice. After the storm the pool has every slot, or,
/// if it is closed or its group shuts down in the middle of that, leaves nothing open.
pub fn pool(sim: &Sim) -> Result<()> {
    let (_heard, sim) = (start_storm(sim), *sim);
    let users = move || {
        let (group, in_use) = (EventLoopGroup::new(2)?, Seen::default());
        let (pool, at_rest) = (pool_of_three(&sim, &group)?, sim.stats("client").descriptors);
        let user = |name| {
            let (pool, in_use) = (pool.clone(), in_use.clone());
            thread::spawn(move || {
                for number in (0..30).take_while(|_| sim.elapsed() < STORM) {
                    let _ = call(&sim, &pool, &format!("{name} {number}"), &in_use);
                    // Calls come in bursts, some just as the server closes an idle connection.
                    let pause = if sim.chance(0.3) { 1950..2050 } else { 0..5 };
                    thread::sleep(ms(sim.random(pause)));
                }
            })
        };
        let users = ["a", "b", "c", "d", "e", "f"].map(user);
        let ending = sim.random(0..4);
        thread::sleep(ms(magnitude(&sim, 13)));
        match ending {
            2 => drop(pool.close()),
            3 => drop(group.shutdown()),
            _ => {}
        }
        users.into_iter().for_each(|user| user.join().unwrap());
        sim.calm();
        thread::sleep(secs(15));
        assert_eq!(pool.stats(), Default::default());
        if ending < 2 {
            let leases = [(); 3].map(|()| pool.acquire()).map(|acquire| acquire.wait().unwrap());
            for lease in leases {
                assert_eq!(ask(&lease, "?", secs(1)).unwrap(), "?");
            }
        } else {
            assert!(pool.acquire().wait().is_err(), "a pool that has ended lends a connection");
        }
        pool.close().wait()?;
        assert!(sim.stats("client").descriptors <= at_rest, "a closed pool has a connection");
        Ok(())
    };
    sim.client("client", users).wait()
}

/// With no fault, a request that crosses the server's close of an idle connection is on a lease
/// that says it is reused.
pub fn pool_and_idle_closes(sim: &Sim) -> Result<()> {
    sim.host("server", || serve_texts(&Seen::default()));
    thread::sleep(ms(1));
    let pool = pool_of_three(sim, &EventLoopGroup::new(2)?)?;
    for _ in 0..10 {
        let lease = pool.acquire().wait()?;
        assert!(ask(&lease, "?", secs(1)).is_ok() || lease.is_reused());
        drop(lease);
        thread::sleep(ms(sim.random(1980..2000)));
    }
    Ok(())
}
