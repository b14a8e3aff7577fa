//! The connection pool.

use std::io;
use std::time::Duration;

use tickwire::bytes::Bytes;
use tickwire::sync::{Arc, Mutex};
use tickwire::{
    Client, Error, ErrorKind, EventLoopGroup, Lease, Pool, PoolBuilder, Result, Server, thread,
};
use tickwire_sim::Sim;
use tickwire_suite::*;

/// A pool, and the listener that plays its server.
struct Lending {
    server: PeerListener,
    pool: Pool,
    group: EventLoopGroup,
}

fn lending(settings: impl FnOnce(PoolBuilder) -> PoolBuilder) -> Result<Lending> {
    let (server, group) = (PeerListener::bind(LOOPBACK)?, EventLoopGroup::new(1)?);
    let patient = Pool::builder(&plain(&group), server.address());
    let pool = settings(patient.acquire_timeout(PATIENCE).idle_timeout(PATIENCE)).build()?;
    Ok(Lending { server, pool, group })
}

fn plain(group: &EventLoopGroup) -> Client {
    Client::builder(group).pipeline(|p| p)
}

/// Leased, idle, connecting and waiting.
fn counts(pool: &Pool) -> [usize; 4] {
    let stats = pool.stats();
    [stats.leased, stats.idle, stats.connecting, stats.waiting]
}

#[track_caller]
fn await_counts(pool: &Pool, expected: [usize; 4]) {
    eventually(&format!("the pool counts {expected:?}"), || counts(pool) == expected);
}

#[apply(on_both)]
fn a_lease_returns_itself_on_drop_and_the_last_returned_is_lent_first() -> Result<()> {
    let Lending { pool, server: _server, .. } = lending(|pool| pool)?;
    let (first, second) = (pool.acquire().wait()?, pool.acquire().wait()?);
    let ids = [second.id(), first.id()];
    assert!(ids[0] != ids[1] && !first.is_reused() && !second.is_reused());
    drop((first, second));
    assert_eq!(counts(&pool), [0, 2, 0, 0]);
    let again = [pool.acquire().wait()?, pool.acquire().wait()?];
    assert_eq!(again.map(|lease| (lease.id(), lease.is_reused())), ids.map(|id| (id, true)));
    Ok(())
}

#[apply(on_both)]
fn leases_and_connects_in_flight_stay_within_the_maximum() -> Result<()> {
    let Lending { pool, group, server: _server } = lending(|pool| pool.max_connections(3))?;
    let held = pool.acquire().wait()?;
    let gate = Gate::holding(group.next());
    let acquires: Vec<_> = (0..5).map(|_| pool.acquire()).collect();
    assert_eq!(counts(&pool), [1, 0, 2, 5]);
    gate.open();
    await_counts(&pool, [3, 0, 0, 3]);
    drop((acquires, held));
    await_counts(&pool, [0, 3, 0, 0]);
    Ok(())
}

#[apply(on_both)]
fn waiters_are_served_in_order() -> Result<()> {
    let Lending { pool, server: _server, .. } = lending(|pool| pool.max_connections(1))?;
    let (held, served) = (pool.acquire().wait()?, Transcript::default());
    for number in 0..20 {
        let served = served.clone();
        pool.acquire().finally(move |lease| served.push((number, lease.is_ok())));
    }
    drop(held);
    served.expect((0..20).map(|number| (number, true)));
    Ok(())
}

#[apply(on_both)]
fn by_default_16_are_lent_and_1024_may_wait() -> Result<()> {
    let Lending { pool, server: _server, .. } = lending(|pool| pool)?;
    let acquires: Vec<_> = (0..16 + 1024).map(|_| pool.acquire()).collect();
    let refusal =
        "the pool's 16 connections are taken, and 1024 acquires are waiting already (max_waiters)";
    assert_eq!(pool.acquire().cause(), Some(Error::new(ErrorKind::Overloaded, refusal)));
    await_counts(&pool, [16, 0, 0, 1024]);
    assert!(acquires[100].cancel());
    assert!(!pool.acquire().is_done());
    Ok(())
}

#[apply(on_both)]
fn with_no_waiters_allowed_an_acquire_can_still_wait_for_its_own_connect() -> Result<()> {
    let Lending { pool, server: _server, .. } = lending(|p| p.max_connections(1).max_waiters(0))?;
    let _held = pool.acquire().wait()?;
    assert_eq!(pool.acquire().wait().unwrap_err().kind(), ErrorKind::Overloaded);
    Ok(())
}

#[tickwire_sim::test(seeds = 20)]
fn by_default_an_acquire_times_out_after_30_seconds_and_leaks_no_slot(sim: &Sim) -> Result<()> {
    let (server, group) = (PeerListener::bind(LOOPBACK)?, EventLoopGroup::new(1)?);
    let pool = Pool::builder(&plain(&group), server.address()).max_connections(1).build()?;
    let (held, first) = (pool.acquire().wait()?, pool.acquire());
    thread::sleep(secs(7));
    let second = pool.acquire();
    let message = "no connection within 30s, with 1 leased and 0 connecting (acquire_timeout)";
    for (acquire, at) in [(first, 30), (second, 37)] {
        assert_eq!(acquire.wait().unwrap_err(), Error::new(ErrorKind::TimedOut, message));
        assert_eq!(sim.elapsed(), secs(at));
    }
    drop(held);
    assert!(pool.acquire().wait()?.is_reused());
    Ok(())
}

#[tickwire_sim::test(seeds = 20)]
fn a_connect_that_outlasts_its_acquire_goes_to_the_next(sim: &Sim) -> Result<()> {
    sim.host("server", || {
        let group = EventLoopGroup::new(1)?;
        Server::builder(&group).pipeline(|p| p).bind("0.0.0.0:7000").wait()?.closed().wait()
    });
    sim.delay_lookups("test", secs(3));
    let pool = Pool::builder(&plain(&EventLoopGroup::new(1)?), "server:7000");
    let pool = pool.max_connections(1).acquire_timeout(secs(2)).build()?;
    assert_eq!(pool.acquire().wait().unwrap_err().kind(), ErrorKind::TimedOut);
    assert_eq!(counts(&pool), [0, 0, 1, 0]);
    assert!(pool.acquire().wait()?.is_open());
    Ok(())
}

#[apply(on_both)]
#[seeds(300)]
fn an_acquire_cancelled_just_as_its_connect_succeeds_leaks_no_slot() -> Result<()> {
    let Lending { pool, server, .. } = lending(|pool| pool.max_connections(1))?;
    let acquire = pool.acquire();
    let _peer = server.accept()?;
    let cancelled = acquire.cancel();
    assert_eq!(acquire.wait().is_err(), cancelled);
    await_counts(&pool, [0, 1, 0, 0]);
    Ok(())
}

#[apply(on_both)]
#[seeds(300)]
fn an_acquire_cancelled_just_as_a_lease_returns_leaks_no_slot() -> Result<()> {
    let Lending { pool, server: _server, .. } = lending(|pool| pool.max_connections(1))?;
    let (held, acquire, next) = (pool.acquire().wait()?, pool.acquire(), pool.acquire());
    let returner = thread::spawn(move || drop(held));
    let cancelled = acquire.cancel();
    assert_eq!(acquire.wait().is_err(), cancelled);
    assert!(next.wait()?.is_reused());
    returner.join().unwrap();
    await_counts(&pool, [0, 1, 0, 0]);
    Ok(())
}

#[apply(on_both)]
#[seeds(1)]
fn a_long_line_of_dropped_promises_leaks_no_slot_and_uses_no_stack() -> Result<()> {
    let Lending { pool, server: _server, .. } =
        lending(|pool| pool.max_connections(1).max_waiters(usize::MAX))?;
    let held = pool.acquire().wait()?;
    (0..10_000).for_each(|_| drop(pool.acquire()));
    let last = pool.acquire();
    drop(held);
    assert!(last.wait()?.is_reused());
    Ok(())
}

#[apply(on_both)]
fn a_connection_that_died_while_idle_or_lent_is_not_lent_again() -> Result<()> {
    let Lending { pool, server, .. } = lending(|pool| pool.max_connections(1))?;
    let idle = pool.acquire().wait()?.closed();
    drop(server.accept()?);
    idle.wait()?;
    assert_eq!(counts(&pool), [0; 4]);

    let (lent, waiter) = (pool.acquire().wait()?, pool.acquire());
    assert!(!lent.is_reused());
    server.accept()?.reset()?;
    assert!(lent.closed().wait().is_err());
    drop(lent);
    let replacement = waiter.wait()?;
    assert!(replacement.is_open() && !replacement.is_reused());
    Ok(())
}

#[tickwire_sim::test(seeds = 20)]
fn by_default_a_connection_idle_for_30_seconds_is_closed(sim: &Sim) -> Result<()> {
    let (server, group) = (PeerListener::bind(LOOPBACK)?, EventLoopGroup::new(1)?);
    let pool = Pool::builder(&plain(&group), server.address()).build()?;
    let (busy, spare) = (pool.acquire().wait()?, pool.acquire().wait()?);
    let peers = [server.accept()?, server.accept()?];
    drop((spare, busy));
    thread::sleep(secs(20));
    drop(pool.acquire().wait()?);
    for (peer, at) in [(&peers[1], 30), (&peers[0], 50)] {
        peer.expect_last("");
        assert_eq!(sim.elapsed(), secs(at));
    }
    assert_eq!(counts(&pool), [0; 4]);
    Ok(())
}

#[tickwire_sim::test(seeds = 20)]
fn a_connection_past_its_lifetime_is_replaced_but_never_taken_from_its_user() -> Result<()> {
    let Lending { pool, server, .. } = lending(|pool| pool.max_lifetime(secs(10)))?;
    let old = pool.acquire().wait()?;
    thread::sleep(secs(11));
    old.send("still mine".into())?;
    drop(old);
    assert!(!pool.acquire().wait()?.is_reused());
    server.accept()?.expect_last("still mine");
    Ok(())
}

#[apply(on_both)]
fn a_connection_left_in_the_middle_of_an_exchange_is_aborted() -> Result<()> {
    let Lending { pool, server, .. } = lending(|pool| pool.max_connections(1))?;
    let endings: [fn(Lease); 3] = [
        Lease::discard,
        |mut lease| lease.set_reusable(false),
        |lease| assert!(thread::spawn(|| (lease, panic_on_purpose::<()>())).join().is_err()),
    ];
    for end in endings {
        let (lease, peer) = (pool.acquire().wait()?, server.accept()?);
        assert!(!lease.is_reused());
        end(lease);
        peer.expect_reset();
        assert_eq!(counts(&pool), [0; 4]);
    }
    Ok(())
}

#[tickwire_sim::test(seeds = 20)]
fn only_a_connection_that_passes_its_health_check_is_lent_again(sim: &Sim) -> Result<()> {
    sim.expect_panic(ON_PURPOSE);
    let verdicts = Mutex::new(["pass", "fail", "hang", "panic"].into_iter());
    let Lending { pool, server: _server, .. } = lending(|pool| {
        pool.max_connections(1).health_check(secs(2), move |channel| {
            let verdict = verdicts.lock().next();
            match verdict.expect("a new connection is not checked") {
                "pass" => channel.event_loop().completed(Ok(())),
                "fail" => channel.event_loop().completed(Err(Error::other("unwell"))),
                "hang" => channel.event_loop().schedule(Duration::MAX, || ()),
                _ => panic_on_purpose(),
            }
        })
    })?;
    let acquire = || Ok((pool.acquire().wait()?.is_reused(), sim.elapsed().as_secs()));
    let seen = (0..5).map(|_| acquire()).collect::<Result<Vec<_>>>()?;
    assert_eq!(seen, [(false, 0), (true, 0), (false, 0), (false, 2), (false, 2)]);
    Ok(())
}

#[apply(on_both)]
fn a_failed_connect_fails_one_waiter_and_frees_its_slot() -> Result<()> {
    let (server, group) = (PeerListener::bind(LOOPBACK)?, EventLoopGroup::new(1)?);
    let (client, address, mut attempts) = (plain(&group), server.address(), 0);
    let connect = move || {
        attempts += 1;
        match attempts {
            1 => client.group().next().completed(Err(Error::other("no route"))),
            2 => panic_on_purpose(),
            _ => client.connect(address),
        }
    };
    let pool = Pool::builder_with(&group, connect).max_connections(1).build()?;
    let outcomes = [(); 3].map(|()| pool.acquire()).map(|acquire| acquire.wait().err());
    let panic = Error::new(ErrorKind::Panicked, "the closure that connects panicked: on purpose");
    assert_eq!(outcomes, [Some(Error::other("no route")), Some(panic), None]);
    Ok(())
}

#[tickwire_sim::test(seeds = 20)]
fn a_server_that_refuses_or_drops_costs_one_connect_for_each_acquire() -> Result<()> {
    let (server, group) = (PeerListener::bind(LOOPBACK)?, EventLoopGroup::new(1)?);
    let (client, address, attempts) = (plain(&group), server.address(), Arc::new(Mutex::new(0)));
    let counted = attempts.clone();
    let dead_on_arrival = move || {
        *counted.lock() += 1;
        client.connect(address).then(|channel| channel.close().map(|()| channel))
    };
    let pool = Pool::<Bytes>::builder_with(&group, dead_on_arrival).build()?;
    assert_eq!(pool.acquire().wait().unwrap_err().kind(), ErrorKind::Closed);
    drop(server);
    let refused = ErrorKind::Io(io::ErrorKind::ConnectionRefused);
    assert_eq!(pool.acquire().wait().unwrap_err().kind(), refused);
    assert_eq!((*attempts.lock(), counts(&pool)), (2, [0; 4]));
    Ok(())
}

#[apply(on_both)]
fn closing_fails_every_waiter_and_closes_each_connection_once_it_is_back() -> Result<()> {
    let Lending { pool, server, .. } = lending(|pool| pool.max_connections(1))?;
    let (held, peer) = (pool.acquire().wait()?, server.accept()?);
    let waiters = [(); 3].map(|()| pool.acquire()).map(|acquire| thread::spawn(|| acquire.wait()));
    let (closed, refusal) = (pool.close(), Error::new(ErrorKind::Closed, "the pool is closed"));
    waiters.into_iter().for_each(|w| assert_eq!(w.join().unwrap().unwrap_err(), refusal));
    assert_eq!(pool.acquire().cause(), Some(refusal));
    held.send_watched("last words".into()).wait()?;
    assert!(!closed.is_done());
    drop(held);
    peer.expect_last("last words");
    closed.wait()
}

#[apply(on_both)]
#[seeds(300)]
fn a_close_that_races_with_connects_leaves_no_connection() -> Result<()> {
    let group = EventLoopGroup::new(2)?;
    let server = echo_server(&group)?;
    let pool = Pool::builder(&plain(&group), server.local_addr()).build()?;
    let theirs = pool.clone();
    let user = thread::spawn(move || [(); 3].map(|()| theirs.acquire()).map(|a| a.wait().err()));
    drop(pool.acquire());
    pool.close().wait()?;
    for error in user.join().unwrap().into_iter().flatten() {
        assert_eq!(error.to_string(), "the pool is closed");
    }
    await_counts(&pool, [0; 4]);
    eventually("the server has no connection", || server.connections() == 0);
    Ok(())
}

#[apply(on_both)]
fn dropping_the_last_handle_closes_the_idle_connections() -> Result<()> {
    let Lending { pool, server, group: _group } = lending(|pool| pool)?;
    drop(pool.acquire().wait()?);
    drop(pool);
    server.accept()?.expect_last("");
    Ok(())
}

#[apply(on_both)]
fn a_shutdown_of_the_group_fails_the_waiters() -> Result<()> {
    let Lending { pool, group, server: _server } = lending(|pool| pool.max_connections(1))?;
    let (_held, waiter) = (pool.acquire().wait()?, pool.acquire());
    group.shutdown().wait()?;
    assert_eq!(waiter.wait().unwrap_err().kind(), ErrorKind::Shutdown);
    assert_eq!(pool.acquire().wait().unwrap_err().kind(), ErrorKind::Shutdown);
    Ok(())
}

#[apply(on_both)]
fn settings_that_cannot_work_are_refused() -> Result<()> {
    let client = plain(&EventLoopGroup::new(1)?);
    let pool = |address| Pool::builder(&client, address);
    let cases = [
        (pool("db:1").max_connections(0), "a pool's max_connections cannot be zero"),
        (pool("db:1").acquire_timeout(secs(0)), "a pool's acquire_timeout cannot be zero"),
        (pool("db:1").idle_timeout(secs(0)), "a pool's idle_timeout cannot be zero"),
        (pool("db:1").max_lifetime(secs(0)), "a pool's max_lifetime cannot be zero"),
        (pool("db"), "\"db\" is not an address: it has no port; write HOST:PORT"),
    ];
    for (settings, problem) in cases {
        assert_eq!(settings.build().unwrap_err(), Error::new(ErrorKind::InvalidInput, problem));
    }
    Ok(())
}
