//! A loop's counters, and the ids in its log.

use tickwire::{Error, EventLoopGroup, Pipeline, Result, thread};
use tickwire_sim::Sim;
use tickwire_suite::{
    Gate, Logs, Rig, apply, echo_server, eventually, ms, on_both, pattern, secs, served,
};

#[apply(on_both)]
fn connections_and_bytes_are_counted_on_the_loop_that_serves_them() -> Result<()> {
    let group = EventLoopGroup::new(2)?;
    let server = echo_server(&group)?;
    let counts = || {
        let stats = group.loops().iter().map(|one| one.stats());
        stats
            .map(|stats| [stats.connections, stats.bytes_read, stats.bytes_written])
            .collect::<Vec<_>>()
    };
    let [first, _second, third] = [served(&server)?, served(&server)?, served(&server)?];
    eventually("three are counted", || counts() == [[2, 10, 10], [1, 5, 5]]);
    drop(first);
    third.reset()?;
    eventually("two have gone", || counts() == [[0, 10, 10], [1, 5, 5]]);
    Ok(())
}

#[apply(on_both)]
fn pending_bytes_are_what_the_socket_has_yet_to_take() -> Result<()> {
    const SIZE: usize = 1 << 20;
    let rig = Rig::accepted(|p: Pipeline, _: &_| p)?;
    let stats = || rig.group.next().stats();
    rig.channel.send(pattern(SIZE))?;
    eventually("most is pending", || {
        let stats = stats();
        stats.pending_bytes > SIZE as u64 / 2
            && stats.pending_bytes + stats.bytes_written == SIZE as u64
    });
    rig.peer.receive(SIZE)?;
    eventually("none is pending", || stats().pending_bytes == 0);
    rig.channel.send(pattern(SIZE))?;
    eventually("some is pending", || stats().pending_bytes > 0);
    rig.channel.abort();
    eventually("it has been discarded", || stats().pending_bytes == 0);
    Ok(())
}

#[apply(on_both)]
fn tasks_and_timers_can_be_counted_while_the_loop_is_held() -> Result<()> {
    let group = EventLoopGroup::builder().threads(1).tasks_only().build()?;
    let event_loop = group.next();
    let gate = Gate::holding(event_loop);
    (0..3).try_for_each(|_| event_loop.execute(|| ()))?;
    let timer = event_loop.execute_after(secs(3600), || ())?;
    thread::sleep(ms(20));
    let held = event_loop.stats();
    assert_eq!((held.queued_tasks, held.timers), (3, 1));
    assert!(held.lag >= ms(20), "{held:?}");
    timer.cancel();
    gate.open();
    event_loop.submit(|| ()).wait()?;
    assert_eq!((event_loop.stats().queued_tasks, event_loop.stats().timers), (0, 0));
    Ok(())
}

#[tickwire_sim::test]
fn lag_follows_a_long_turn_and_then_fades(sim: &Sim) -> Result<()> {
    let group = EventLoopGroup::new(1)?;
    let times = || (group.next().stats().lag, group.next().stats().busy);
    thread::sleep(ms(sim.random(0..2000)));
    group.next().execute(|| thread::sleep(ms(300)))?;
    thread::sleep(ms(100));
    assert_eq!(times(), (ms(100), ms(0)));
    for _ in 0..4 {
        thread::sleep(ms(300));
        group.next().submit(|| ()).wait()?;
        assert_eq!(times(), (ms(300), ms(300)));
    }
    thread::sleep(secs(1));
    assert_eq!(times(), (ms(0), ms(300)));
    Ok(())
}

#[apply(on_both)]
fn a_channels_events_carry_its_id_as_a_field() -> Result<()> {
    let logs = Logs::capture();
    let rig = Rig::accepted(|p: Pipeline, _: &_| p.on_read(|_, _| Err(Error::other("no thanks"))))?;
    rig.peer.send("x")?;
    rig.peer.finish()?;
    logs.wait_for("is closed");
    let (id, peer) = (rig.channel.id(), rig.channel.peer_addr());
    let expected = [
        format!("TRACE channel {id} to {peer} is open channel={id}"),
        format!("WARN closing channel {id} to {peer}: no thanks channel={id}"),
        format!("TRACE channel {id} to {peer} is closed channel={id} error=no thanks"),
    ];
    assert_eq!(logs.containing("channel="), expected);
    Ok(())
}
