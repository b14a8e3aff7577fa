//! Event loops, their tasks and their groups.

use tickwire::bytes::Bytes;
use tickwire::sync::Arc;
use tickwire::sync::atomic::{AtomicBool, Ordering};
use tickwire::{Client, ErrorKind, EventLoop, EventLoopGroup, Result, Server, thread};
use tickwire_sim::Sim;
use tickwire_suite::*;

#[apply(on_both)]
fn tasks_run_in_the_order_queued() -> Result<()> {
    let (group, seen) = (EventLoopGroup::new(1)?, Transcript::new());
    (0..50).try_for_each(|n| group.next().execute(seen.noting(n)))?;
    seen.expect((0..50).map(|n| n.to_string()));
    Ok(())
}

#[apply(on_both)]
fn a_task_queued_from_its_own_loop_does_not_run_inline() -> Result<()> {
    let (group, seen) = (EventLoopGroup::new(1)?, Transcript::new());
    let (inner, after) = (seen.noting("inner"), seen.noting("outer ends"));
    group.next().execute(move || {
        EventLoop::current().unwrap().execute(inner).unwrap();
        after();
    })?;
    seen.expect(["outer ends", "inner"]);
    Ok(())
}

#[apply(on_both)]
fn a_task_that_panics_is_logged_and_the_loop_goes_on() -> Result<()> {
    let (logs, group) = (Logs::capture(), EventLoopGroup::new(1)?);
    group.next().execute(panic_on_purpose)?;
    let error = group.next().submit(panic_on_purpose::<()>).wait().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Panicked);
    assert_eq!(group.next().submit(|| 42).wait()?, 42);
    assert_eq!(logs.containing("panicked"), ["ERROR a task panicked: on purpose"; 2]);
    Ok(())
}

#[apply(on_both)]
fn a_task_can_be_cancelled_until_it_starts() -> Result<()> {
    let (group, seen, gate) = (EventLoopGroup::new(1)?, Transcript::new(), Gate::new());
    let theirs = gate.clone();
    let running = group.next().submit(move || theirs.pass());
    let waiting = group.next().submit(seen.noting("ran"));
    gate.await_arrivals(1);
    assert_eq!((running.cancel(), waiting.cancel()), (false, true));
    gate.open();
    group.shutdown().wait()?;
    seen.expect_no_more();
    running.wait()
}

fn resubmit_until(stop: Arc<AtomicBool>) {
    if !stop.load(Ordering::Relaxed) {
        thread::sleep(ms(1));
        EventLoop::current().unwrap().execute(|| resubmit_until(stop)).unwrap();
    }
}

#[apply(on_both)]
fn endless_tasks_and_late_timers_starve_neither_each_other_nor_io() -> Result<()> {
    let (group, stop) = (EventLoopGroup::new(1)?, Arc::new(AtomicBool::new(false)));
    let server = echo_server(&group)?;
    let theirs = stop.clone();
    group.next().execute(|| resubmit_until(theirs))?;
    // It falls further behind with every run.
    let late = group.next().schedule_at_fixed_rate(ms(0), ms(1), |_| thread::sleep(ms(3)));
    let peer = Peer::connect(server.local_addr())?;
    for _ in 0..3 {
        peer.send("ping")?;
        peer.expect("ping");
        group.next().submit(|| ()).wait()?;
    }
    group.next().schedule(ms(1), || ()).wait()?;
    stop.store(true, Ordering::Relaxed);
    assert!(late.cancel());
    Ok(())
}

#[tickwire_sim::test(seeds = 20)]
fn a_turn_is_io_then_timers_then_tasks(sim: &Sim) -> Result<()> {
    let (group, seen) = (EventLoopGroup::new(1)?, Transcript::new());
    let theirs = seen.clone();
    let server = Server::builder(&group).pipeline(move |p| p.handler(Recorder::new(&theirs)));
    let peer = Peer::connect(server.bind(LOOPBACK).wait()?.local_addr())?;
    seen.expect(["active"]);
    group.next().schedule(ms(500), seen.noting("timer"));
    thread::sleep(ms(1));
    sim.stall("test", "loop-0", secs(1));
    group.next().execute(seen.noting("task"))?;
    peer.send("x")?;
    seen.expect(["read b\"x\"", "timer", "task"]);
    Ok(())
}

#[tickwire_sim::test(seeds = 20)]
fn an_idle_loop_never_wakes(sim: &Sim) -> Result<()> {
    let group = EventLoopGroup::new(2)?;
    let server = echo_server(&group)?;
    let peer = Peer::connect(server.local_addr())?;
    peer.send("x")?;
    peer.expect("x");
    thread::sleep(secs(1));
    let before = sim.stats("test").polls;
    thread::sleep(secs(7 * 86_400));
    assert_eq!(sim.stats("test").polls, before);
    Ok(())
}

#[tickwire_sim::test(seeds = 20)]
fn the_poll_blocks_until_the_next_deadline_and_no_less(sim: &Sim) -> Result<()> {
    let group = EventLoopGroup::new(1)?;
    let timer = group.next().schedule(secs(86_400), || ());
    thread::sleep(secs(1));
    let before = sim.stats("test").polls;
    timer.wait()?;
    thread::sleep(secs(1));
    assert_eq!(sim.stats("test").polls, before + 1);
    Ok(())
}

#[tickwire_sim::test(seeds = 20)]
fn a_burst_of_submissions_shares_one_wake_up(sim: &Sim) -> Result<()> {
    let (group, seen) = (EventLoopGroup::new(1)?, Transcript::new());
    thread::sleep(secs(1));
    sim.stall("test", "loop-0", secs(1));
    let before = sim.stats("test").wakeups;
    (0..100).try_for_each(|n| group.next().execute(seen.noting(n)))?;
    seen.take(100);
    assert_eq!(sim.stats("test").wakeups, before + 1);
    Ok(())
}

#[apply(on_both)]
#[seeds(100)]
fn no_wake_up_is_lost_between_threads() -> Result<()> {
    for builder in [EventLoopGroup::builder(), EventLoopGroup::builder().tasks_only()] {
        let group = builder.threads(1).build()?;
        let submitters = [0, 1, 2].map(|_| {
            let event_loop = group.next().clone();
            thread::spawn(move || (0..10).map(|n| event_loop.submit(move || n).wait()).sum())
        });
        for submitter in submitters {
            let sum: Result<u32> = submitter.join().unwrap();
            assert_eq!(sum, Ok(45));
        }
    }
    Ok(())
}

#[apply(on_both)]
fn a_task_past_the_limit_is_refused_to_its_submitter() -> Result<()> {
    let group = EventLoopGroup::builder().threads(1).max_tasks(2).build()?;
    let (event_loop, seen) = (group.next(), Transcript::new());
    let gate = Gate::holding(event_loop);
    event_loop.execute(seen.noting(1))?;
    event_loop.execute(seen.noting(2))?;
    let refusal = event_loop.execute(seen.noting(3)).unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::Overloaded);
    assert_eq!(refusal.to_string(), "event loop loop-0 has 2 tasks waiting (max_tasks)");
    assert_eq!(event_loop.submit(seen.noting(4)).cause(), Some(refusal));
    gate.open();
    seen.expect(["1", "2"]);
    event_loop.execute(seen.noting(5))?;
    seen.expect(["5"]);
    Ok(())
}

#[apply(on_both)]
fn a_full_loop_still_takes_writes_listeners_wake_ups_cancels_and_closes() -> Result<()> {
    let group = EventLoopGroup::builder().threads(1).max_tasks(1).build()?;
    let (event_loop, listener) = (group.next(), PeerListener::bind(LOOPBACK)?);
    let channel = Client::builder(&group).pipeline(|p| p).connect(listener.address()).wait()?;
    let (completer, promise) = event_loop.promise();
    let future = event_loop.spawn(promise.clone());
    eventually("the future has started", || event_loop.submit(|| ()).wait().is_ok());
    let timer = event_loop.schedule(secs(3600), || ());
    eventually("the timer is set", || event_loop.submit(|| ()).wait().is_ok());

    let gate = Gate::holding(event_loop);
    event_loop.execute(|| ())?;
    assert!(event_loop.execute(|| ()).is_err());
    let mapped = promise.map(|n: u8| n + 1);
    completer.succeed(1);
    assert!(timer.cancel());
    channel.send(Bytes::from("last words"))?;
    let closed = channel.close();
    gate.open();

    assert_eq!((mapped.wait()?, future.wait()??), (2, 1));
    listener.accept()?.expect_last("last words");
    closed.wait()
}

#[apply(on_both)]
fn a_group_hands_out_its_loops_in_turn_and_can_be_iterated() -> Result<()> {
    let group = EventLoopGroup::builder().name("worker").threads(3).build()?;
    assert_eq!([(); 7].map(|()| group.next().index()), [0, 1, 2, 0, 1, 2, 0]);
    let name = || thread::current().name().unwrap().to_owned();
    let names: Result<Vec<_>> = (&group).into_iter().map(|l| l.submit(name).wait()).collect();
    assert_eq!(names?, ["worker-0", "worker-1", "worker-2"]);
    Ok(())
}

#[apply(on_both)]
fn a_loop_knows_its_group_and_whether_it_runs_the_caller() -> Result<()> {
    let group = EventLoopGroup::new(2)?;
    let [first, second] = [0, 1].map(|index| group.loops()[index].clone());
    assert_eq!(first.group().as_ref(), Some(&group));
    assert_eq!((EventLoop::current(), first.is_current()), (None, false));
    let me = first.clone();
    let asked = first.submit(move || (EventLoop::current(), me.is_current(), second.is_current()));
    assert_eq!(asked.wait()?, (Some(first.clone()), true, false));
    drop(group);
    assert_eq!(first.group(), None);
    Ok(())
}

#[apply(on_both)]
fn a_channel_stays_on_one_loop_for_life() -> Result<()> {
    let (group, seen) = (EventLoopGroup::new(3)?, Transcript::default());
    let theirs = seen.clone();
    let server = Server::builder(&group).pipeline(move |p| {
        let seen = theirs.clone();
        p.on_read(move |ctx, _| {
            assert!(ctx.channel().event_loop().is_current());
            seen.push(EventLoop::current().unwrap().index());
            Ok(())
        })
    });
    let server = server.bind(LOOPBACK).wait()?;
    let peers = [(); 3].map(|()| Peer::connect(server.local_addr()).unwrap());
    let round = || peers.each_ref().map(|peer| peer.send("x").map(|()| seen.next()).unwrap());
    let mut homes = round();
    assert_eq!([round(), round()], [homes, homes]);
    homes.sort();
    assert_eq!(homes, [0, 1, 2]);
    Ok(())
}

#[tickwire_sim::test(seeds = 3)]
fn the_default_size_is_the_hosts_core_count(sim: &Sim) -> Result<()> {
    let host = sim.client("big", || Ok(EventLoopGroup::builder().build()?.loops().len()));
    sim.set_cores("big", 5);
    assert_eq!(host.wait()?, 5);
    Ok(())
}

#[apply(on_both)]
fn a_group_for_tasks_alone_runs_tasks_and_timers_but_serves_no_socket() -> Result<()> {
    let group = EventLoopGroup::builder().name("slow").threads(1).tasks_only().build()?;
    assert_eq!(group.next().schedule(ms(2), || 7).wait()?, 7);
    let why = "event loop slow-0 is for tasks alone, and serves no socket";
    let bind = Server::builder(&group).pipeline(|p| p).bind(LOOPBACK);
    assert_eq!(bind.wait().unwrap_err().to_string(), format!("cannot bind {LOOPBACK}: {why}"));
    let listener = PeerListener::bind(LOOPBACK)?;
    let connect = Client::builder(&group).pipeline(|p| p).connect(listener.address());
    assert!(connect.wait().unwrap_err().to_string().ends_with(why));
    Ok(())
}

#[apply(on_both)]
fn a_group_of_no_threads_is_refused() -> Result<()> {
    let error = EventLoopGroup::new(0).unwrap_err();
    assert_eq!(error.to_string(), "an event loop group's threads must be at least 1");
    Ok(())
}

#[tickwire_sim::test(seeds = 10)]
fn a_loop_that_is_held_too_long_logs_the_channel_or_the_phase() -> Result<()> {
    let (logs, group) = (Logs::capture(), EventLoopGroup::new(1)?);
    group.next().submit(|| thread::sleep(ms(999))).wait()?;
    group.next().submit(|| thread::sleep(secs(2))).wait()?;
    group.next().schedule(ms(1), || thread::sleep(secs(3))).wait()?;
    let server = Server::builder(&group).pipeline(|p| {
        p.on_read(|_, _| {
            thread::sleep(secs(4));
            Ok(())
        })
    });
    let peer = Peer::connect(server.bind(LOOPBACK).wait()?.local_addr())?;
    peer.send("x")?;
    thread::sleep(secs(5));
    let held = |rest: &str| format!("WARN event loop loop-0 was held for {rest}");
    let channel = format!("4.0s by channel 1 to {}", peer.stream().local_addr()?);
    assert_eq!(logs.containing("held"), ["2.0s by tasks", "3.0s by timers", &channel].map(held));
    Ok(())
}
