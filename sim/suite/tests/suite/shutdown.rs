//! Graceful shutdown, and the request to terminate.

use std::io;

use tickwire::codec::Lines;
use tickwire::sync::Arc;
use tickwire::{Client, ErrorKind, EventLoop, EventLoopGroup, Result, Server, signal, thread};
use tickwire_sim::Sim;
use tickwire_suite::*;

#[apply(on_both)]
fn shutdown_stops_accepting_tells_handlers_and_closes_what_owes_nothing() -> Result<()> {
    let (group, seen) = (EventLoopGroup::new(2)?, Transcript::new());
    let theirs = seen.clone();
    let server = Server::builder(&group).pipeline(move |p| p.handler(Recorder::new(&theirs)));
    let server = server.bind(LOOPBACK).wait()?;
    let peer = Peer::connect(server.local_addr())?;
    seen.expect(["active"]);
    group.shutdown().wait()?;
    assert_eq!(seen.drain(), ["shutting_down", "inactive"]);
    assert!(server.closed().is_success());
    peer.expect_last("");
    let refusal = Peer::connect(server.local_addr()).unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::Io(io::ErrorKind::ConnectionRefused));
    Ok(())
}

#[apply(on_both)]
#[seeds(10)]
fn shutdown_waits_for_queued_writes_and_holds() -> Result<()> {
    let rig = Rig::accepted(|p, seen| p.handler(Recorder::new(seen)))?;
    let (hold, bytes) = (rig.channel.hold(), pattern(500_000));
    rig.channel.write(bytes.clone())?;
    let terminated = rig.group.shutdown_within(PATIENCE);
    rig.seen.until("shutting_down");
    rig.channel.write("late".into())?;
    assert!(!terminated.is_done());
    drop(hold);
    rig.peer.expect_last([&bytes[..], b"late"].concat());
    terminated.wait()
}

#[tickwire_sim::test(seeds = 20)]
fn shutdown_ends_as_soon_as_nothing_is_left(sim: &Sim) -> Result<()> {
    let rig = Rig::accepted(|p, _| p.codec(Lines::new(64)))?;
    rig.in_context(|ctx| {
        ctx.schedule(secs(4), |_, ctx| {
            ctx.send("owed".into());
            Ok(())
        });
        ctx.schedule_timeout(secs(9), |_, _| unreachable!());
        ctx.schedule_at_fixed_rate(secs(1), secs(1), |_, _| Ok(()));
    });
    let stray = rig.group.next().schedule(secs(10), || ());
    rig.group.shutdown().wait()?;
    assert_eq!(sim.elapsed().as_secs(), 4);
    assert_eq!(stray.wait().unwrap_err().kind(), ErrorKind::Shutdown);
    rig.peer.expect_last("owed\n");
    Ok(())
}

#[apply(on_both)]
fn shutdown_runs_the_queued_tasks_and_those_that_they_queue() -> Result<()> {
    let (group, seen) = (EventLoopGroup::new(1)?, Transcript::new());
    let (gate, nested) = (Gate::holding(group.next()), seen.noting("nested"));
    group.next().execute(|| EventLoop::current().unwrap().execute(nested).unwrap())?;
    group.next().execute(seen.noting("queued"))?;
    let terminated = group.shutdown_within(PATIENCE);
    gate.open();
    terminated.wait()?;
    assert_eq!(seen.drain(), ["queued", "nested"]);
    Ok(())
}

fn resubmit() {
    thread::sleep(ms(10));
    let _ = EventLoop::current().unwrap().execute(resubmit);
}

#[tickwire_sim::test(seeds = 3)]
fn the_timeout_of_fifteen_seconds_is_hard_against_a_task_that_resubmits_itself(
    sim: &Sim,
) -> Result<()> {
    let group = EventLoopGroup::new(1)?;
    group.next().execute(resubmit)?;
    let _ = group.shutdown().wait();
    assert!((secs(15)..=ms(15_010)).contains(&sim.elapsed()), "{:?}", sim.elapsed());
    Ok(())
}

#[apply(on_both)]
fn at_the_timeout_a_peer_that_does_not_read_is_reset_and_the_promise_says_so() -> Result<()> {
    let rig = Rig::accepted(|p, _| p)?;
    let write = rig.channel.send_watched(pattern(500_000));
    eventually("the socket is full", || rig.channel.pending_bytes() < 500_000);
    let error = rig.group.shutdown_within(ms(20)).wait().unwrap_err();
    assert!(error.to_string().starts_with("event loop loop-0 aborted 1 channels"), "{error}");
    assert_eq!(write.wait().unwrap_err().to_string(), "the shutdown timed out");
    rig.peer.expect_reset();
    Ok(())
}

#[apply(on_both)]
#[seeds(200)]
fn a_submission_that_races_with_shutdown_runs_or_is_refused() -> Result<()> {
    let (group, seen) = (EventLoopGroup::new(1)?, Transcript::new());
    let (event_loop, theirs) = (group.next().clone(), seen.clone());
    let submitter = thread::spawn(move || {
        (0..20).filter(|&n| event_loop.execute(theirs.noting(n)).is_ok()).count()
    });
    group.shutdown().wait()?;
    assert_eq!(submitter.join().unwrap(), seen.drain().len());
    let refusal = group.next().execute(|| ()).unwrap_err();
    assert_eq!(refusal.to_string(), "event loop loop-0 has shut down");
    Ok(())
}

#[apply(on_both)]
fn after_shutdown_every_operation_fails_and_none_hangs() -> Result<()> {
    let (group, listener) = (EventLoopGroup::new(1)?, PeerListener::bind(LOOPBACK)?);
    group.shutdown().wait()?;
    let event_loop = group.next();
    let client = Client::builder(&group).pipeline(|p| p);
    let operations = [
        event_loop.submit(|| ()),
        event_loop.schedule(ms(1), || ()),
        event_loop.schedule_at_fixed_rate(ms(1), ms(1), |_| ()),
        event_loop.spawn(async {}),
        event_loop.spawn_blocking(|| ()),
        client.connect(listener.address()).map(drop),
        Server::builder(&group).pipeline(|p| p).bind(LOOPBACK).map(drop),
    ];
    assert_eq!(operations.map(|op| op.wait().unwrap_err().kind()), [ErrorKind::Shutdown; 7]);
    Ok(())
}

#[tickwire_sim::test(seeds = 10)]
fn a_second_request_changes_nothing(sim: &Sim) -> Result<()> {
    let rig = Rig::accepted(|p, seen| p.handler(Recorder::new(seen)))?;
    let _hold = rig.channel.hold();
    let first = rig.group.shutdown_within(secs(5));
    let second = rig.group.shutdown_within(secs(0));
    assert_eq!(second.wait(), first.wait());
    assert_eq!(sim.elapsed(), secs(5));
    assert_eq!(rig.seen.drain(), ["active", "shutting_down", "error TimedOut", "inactive"]);
    Ok(())
}

fn use_every_kind_of_thread_and_descriptor() -> Result<()> {
    let group = EventLoopGroup::new(2)?;
    let server = echo_server(&group)?;
    let client = Client::builder(&group).pipeline(|p| p);
    client.connect(("localhost", server.local_addr().port())).wait()?.send("x".into())?;
    group.shutdown().wait()?;
    // The handles outlive the group, and must hold nothing.
    std::mem::forget((server, client));
    Ok(())
}

#[tickwire_sim::test(seeds = 50)]
fn after_termination_no_thread_or_descriptor_is_left(sim: &Sim) -> Result<()> {
    use_every_kind_of_thread_and_descriptor()?;
    assert_eq!(sim.stats("test").descriptors, 0);
    thread::sleep(std::time::Duration::from_nanos(1));
    assert_eq!(sim.stats("test").threads, 1);
    Ok(())
}

#[apply(on_mio)]
#[cfg(target_os = "linux")]
fn after_termination_no_real_thread_or_descriptor_is_left() -> Result<()> {
    let count = |kind| std::fs::read_dir(format!("/proc/self/{kind}")).unwrap().count();
    let (descriptors, threads) = (count("fd"), count("task"));
    use_every_kind_of_thread_and_descriptor()?;
    assert_eq!(count("fd"), descriptors);
    eventually("the last thread has ended", || count("task") == threads);
    Ok(())
}

#[apply(on_both)]
fn dropping_the_last_handle_waits_for_the_shutdown_and_frees_what_was_pending() -> Result<()> {
    let (group, seen, token) = (EventLoopGroup::new(2)?, Transcript::new(), Arc::new(()));
    let (for_timer, for_future) = (token.clone(), token.clone());
    group.next().schedule(secs(3600), move || drop(for_timer));
    group.next().spawn(async move {
        std::future::pending::<()>().await;
        drop(for_future)
    });
    group.next().execute(seen.noting("ran"))?;
    drop(group);
    assert_eq!((seen.drain(), Arc::strong_count(&token)), (vec!["ran".to_owned()], 1));
    Ok(())
}

#[apply(on_both)]
fn a_group_can_lose_its_last_handle_on_one_of_its_own_threads() -> Result<()> {
    for blocking in [false, true] {
        let (group, gate) = (EventLoopGroup::new(1)?, Gate::new());
        let (event_loop, terminated, theirs) =
            (group.next().clone(), group.terminated(), gate.clone());
        let release = move || (theirs.pass(), drop(group));
        let task =
            if blocking { event_loop.spawn_blocking(release) } else { event_loop.submit(release) };
        gate.open();
        task.wait()?;
        terminated.wait()?;
    }
    Ok(())
}

#[apply(on_both)]
fn a_server_stops_listening_when_its_workers_shut_down_though_its_boss_runs() -> Result<()> {
    let (boss, workers) = (EventLoopGroup::new(1)?, EventLoopGroup::new(1)?);
    let server = Server::builder(&workers).boss(&boss).pipeline(echo).bind(LOOPBACK).wait()?;
    let peer = served(&server)?;
    workers.shutdown();
    peer.expect_last("");
    server.closed().wait()?;
    boss.next().submit(|| ()).wait()
}

#[tickwire_sim::test(seeds = 30)]
fn on_the_termination_signal_a_server_delivers_what_it_owes_and_exits(sim: &Sim) -> Result<()> {
    sim.host("server", || {
        let group = EventLoopGroup::new(2)?;
        group.shutdown_on_signal()?;
        let server = Server::builder(&group).pipeline(|p| {
            p.codec(Lines::new(64)).on_read(|ctx, line| {
                ctx.schedule(secs(5), move |_, ctx| {
                    ctx.send(line);
                    Ok(())
                });
                Ok(())
            })
        });
        server.bind("0.0.0.0:7000").wait()?.closed().wait()
    });
    thread::sleep(secs(1));
    let peer = Peer::connect("server:7000")?;
    peer.send("owed\n")?;
    thread::sleep(secs(1));
    sim.terminate("server");
    thread::sleep(secs(1));
    assert!(Peer::connect("server:7000").is_err());
    peer.expect_last("owed\n");
    sim.wait_for_exit("server");
    assert_eq!(sim.elapsed().as_secs(), 6);
    Ok(())
}

#[tickwire_sim::test(seeds = 10)]
fn the_first_signal_reaches_every_watcher_and_the_second_ends_the_process(sim: &Sim) {
    let seen = Transcript::new();
    let theirs = seen.clone();
    sim.host("stubborn", move || {
        let group = EventLoopGroup::new(1)?;
        let early = [signal::termination(group.next())?, signal::termination(group.next())?];
        group.next().all(early).wait()?;
        signal::termination(group.next())?.wait()?;
        theirs.note("all three heard");
        thread::sleep(secs(3600));
        Ok(())
    });
    thread::sleep(secs(1));
    sim.terminate("stubborn");
    seen.expect(["all three heard"]);
    assert!(sim.is_running("stubborn"));
    sim.terminate("stubborn");
    assert!(!sim.is_running("stubborn"));
}

#[tickwire_sim::test(seeds = 30)]
fn main_waits_for_a_shutdown_though_its_handlers_hold_clients_of_the_group(
    sim: &Sim,
) -> Result<()> {
    sim.host("server", || {
        let group = EventLoopGroup::new(2)?;
        group.shutdown_on_signal()?;
        let backend = Client::builder(&group).pipeline(|p| p);
        let server = Server::builder(&group).pipeline(move |p| {
            let backend = backend.clone();
            p.on_read(move |ctx, request| {
                let _ = backend.group();
                ctx.schedule(secs(5), move |_, ctx| {
                    ctx.send(request);
                    Ok(())
                });
                Ok(())
            })
        });
        server.bind("0.0.0.0:7000").wait()?.closed().wait()
    });
    thread::sleep(secs(1));
    let peer = Peer::connect("server:7000")?;
    peer.send("owed")?;
    thread::sleep(secs(1));
    sim.terminate("server");
    peer.expect_last("owed");
    Ok(())
}

#[apply(on_both)]
fn a_delayed_shutdown_goes_on_accepting_until_the_last_delay_is_dropped() -> Result<()> {
    let group = EventLoopGroup::builder().threads(2).shutdown_timeout(PATIENCE * 4).build()?;
    let server = Server::builder(&group).pipeline(|p| p).bind(LOOPBACK).wait()?;
    let (first, second) = (group.delay_shutdown(), group.delay_shutdown());
    let terminated = group.shutdown();
    first.requested().wait()?;
    drop(first);
    let peer = Peer::connect(server.local_addr())?;
    eventually("it accepts", || server.connections() == 1);
    drop((peer, second));
    terminated.wait()
}

#[tickwire_sim::test]
fn a_delay_gets_half_of_the_shutdowns_time(sim: &Sim) -> Result<()> {
    let group = EventLoopGroup::new(2)?;
    let _delay = group.delay_shutdown();
    group.shutdown_within(secs(10)).wait()?;
    assert_eq!(sim.elapsed().as_secs(), 5);
    Ok(())
}
