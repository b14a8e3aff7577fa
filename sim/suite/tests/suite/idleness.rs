//! Idle detection, read and write timeouts, and the heartbeat.

use std::time::Duration;

use tickwire::bytes::Bytes;
use tickwire::codec::{LengthField, Lines};
use tickwire::handlers::{Beat, Heartbeat, Idle, IdleEvent, ReadTimeout, WriteTimeout};
use tickwire::testing::TestChannel;
use tickwire::{
    Client, Context, Error, ErrorKind, EventLoopGroup, Handler, Pipeline, Result, Server,
    UserEvent, thread,
};
use tickwire_sim::Sim;
use tickwire_suite::*;

/// Notes idle events and errors, with the simulated time to 10 ms. It takes the errors.
struct Witness(Transcript, Option<Sim>);

impl Witness {
    fn note(&self, what: impl std::fmt::Display) -> Result<()> {
        let rounded = |sim: Sim| format!("{:?} ", ms(sim.elapsed().as_millis() as u64 / 10 * 10));
        let at = self.1.map(rounded).unwrap_or_default();
        self.0.note(format_args!("{at}{what}"));
        Ok(())
    }
}

impl Handler for Witness {
    type In = Bytes;
    type Out = Bytes;

    fn user_event(&mut self, _: &mut Context<Self>, event: UserEvent) -> Result<()> {
        let IdleEvent { kind, first } = event.downcast().unwrap();
        self.note(format_args!("{kind:?}{}", if first { " first" } else { "" }))
    }

    fn error(&mut self, ctx: &mut Context<Self>, error: Error) -> Result<()> {
        if ctx.is_open() {
            ctx.send("last words".into());
        }
        self.note(error)
    }
}

fn witnessed(
    sim: &Sim,
    stages: impl Fn(Pipeline) -> Pipeline + Send + Sync + 'static,
) -> Result<Rig<Bytes>> {
    let sim = *sim;
    Rig::connected(move |p, seen| stages(p).handler(Witness(seen.clone(), Some(sim))))
}

fn heartbeat() -> Heartbeat<Bytes> {
    Heartbeat::new("?".into(), "!".into()).timeout(secs(3))
}

/// Everything that watches for a silent peer, each with a period of 3 s.
fn all_that_watch_reads(p: Pipeline) -> Pipeline {
    p.handler(Idle::new().reader(secs(3)).all(secs(3)))
        .handler(ReadTimeout::new(secs(3)))
        .codec(LengthField::new(1 << 20))
        .handler(heartbeat())
}

#[apply(on_both)]
fn the_idle_event_repeats_flags_the_first_and_closes_nothing() -> Result<()> {
    let rig = Rig::accepted(|p, seen| {
        p.handler(Idle::new().reader(ms(10))).handler(Witness(seen.clone(), None))
    })?;
    rig.seen.expect(["Reader first", "Reader", "Reader"]);
    rig.peer.send("awake")?;
    rig.seen.until("Reader first");
    assert!(rig.channel.is_open());
    Ok(())
}

#[tickwire_sim::test(seeds = 20)]
fn the_three_periods_are_independent(sim: &Sim) -> Result<()> {
    let rig =
        witnessed(sim, |p| p.handler(Idle::new().reader(secs(3)).writer(secs(5)).all(secs(7))))?;
    rig.seen.expect(["3s Reader first", "5s Writer first", "6s Reader", "7s All first"]);
    thread::sleep(ms(1500));
    rig.peer.send("x")?;
    rig.seen.expect(["10s Writer", "11.5s Reader first"]);
    thread::sleep(ms(500));
    rig.channel.send("y".into())?;
    rig.seen.expect(["14.5s Reader", "17s Writer first", "17.5s Reader", "19s All first"]);
    Ok(())
}

#[tickwire_sim::test(seeds = 20)]
fn a_write_that_is_not_flushed_is_no_activity_and_no_stall(sim: &Sim) -> Result<()> {
    let rig = witnessed(sim, |p| {
        p.handler(WriteTimeout::new(secs(2))).handler(Idle::new().writer(secs(5)))
    })?;
    rig.channel.send(pattern(1 << 20))?;
    rig.peer.expect(pattern(1 << 20));
    thread::sleep(secs(1));
    rig.channel.write("held back".into())?;
    rig.seen.expect(["5s Writer first", "10s Writer"]);
    Ok(())
}

#[tickwire_sim::test(seeds = 20)]
fn each_byte_of_a_slow_frame_is_activity(sim: &Sim) -> Result<()> {
    let rig = witnessed(sim, all_that_watch_reads)?;
    for byte in b"\0\0\0\x10not all of it" {
        thread::sleep(ms(2900));
        rig.peer.send([*byte])?;
    }
    rig.seen.expect_no_more();
    Ok(())
}

#[tickwire_sim::test(seeds = 20)]
fn time_with_reads_paused_is_not_the_peers_silence(sim: &Sim) -> Result<()> {
    let rig = witnessed(sim, all_that_watch_reads)?;
    thread::sleep(ms(2500));
    rig.channel.pause_reading();
    thread::sleep(secs(100));
    rig.channel.resume_reading();
    rig.seen.expect(["105.5s Reader first"]);
    Ok(())
}

#[tickwire_sim::test(seeds = 20)]
fn a_slow_download_of_one_message_is_activity(sim: &Sim) -> Result<()> {
    let rig = witnessed(sim, |p| {
        p.handler(WriteTimeout::new(secs(3)))
            .handler(Idle::new().writer(secs(3)))
            .handler(heartbeat())
    })?;
    rig.channel.send(pattern(1 << 20))?;
    // So slowly that the socket turns writable less than once a period, and the last of it lies in
    // the kernel for several.
    // What the peer's own kernel holds, 64 KiB, is out of sight.
    for _ in 0..256 - 16 {
        thread::sleep(secs(1));
        rig.peer.receive(4 << 10)?;
    }
    rig.seen.expect_no_more();
    Ok(())
}

#[tickwire_sim::test(seeds = 20)]
fn a_write_timeout_aborts_a_channel_whose_peer_stops_reading(sim: &Sim) -> Result<()> {
    let rig = witnessed(sim, |p| p.handler(WriteTimeout::new(secs(3))))?;
    thread::sleep(secs(10));
    let write = rig.channel.send_watched(pattern(1 << 20));
    // Further flushes do not put it off.
    while rig.channel.send("more".into()).is_ok() {
        thread::sleep(ms(700));
    }
    let cause = write.wait().unwrap_err();
    assert!(cause.to_string().ends_with("flushed bytes for 3s (WriteTimeout)"), "{cause}");
    assert_eq!(cause.kind(), ErrorKind::TimedOut);
    assert_eq!(rig.channel.closed().wait(), Err(cause.clone()));
    // Bytes that were acknowledged just after the write count from the next look.
    let seen = rig.seen.drain();
    assert!(seen == [format!("13s {cause}")] || seen == [format!("13.75s {cause}")], "{seen:?}");
    Ok(())
}

#[apply(on_both)]
fn a_peer_that_never_reads_is_reset_at_the_write_timeout() -> Result<()> {
    let rig = Rig::accepted(|p, _| p.handler(WriteTimeout::new(ms(20))))?;
    let cause = rig.channel.send_watched(pattern(4 << 20)).wait().unwrap_err();
    assert_eq!(cause.kind(), ErrorKind::TimedOut);
    assert_eq!(rig.channel.closed().wait(), Err(cause));
    rig.peer.expect_reset();
    Ok(())
}

#[apply(on_both)]
fn a_read_timeout_closes_after_last_words_even_if_its_error_is_taken() -> Result<()> {
    let rig = Rig::accepted(|p, seen| {
        p.handler(ReadTimeout::new(ms(20))).handler(Witness(seen.clone(), None))
    })?;
    rig.peer.expect_last("last words");
    assert_eq!(rig.seen.drain(), ["the peer has sent nothing for 20ms (ReadTimeout)"]);
    Ok(())
}

#[test]
fn a_peer_that_has_finished_is_not_timed_out_while_its_reply_is_made() {
    let mut channel = TestChannel::new(|p: Pipeline| {
        p.handler(ReadTimeout::new(secs(3))).handler(heartbeat()).on_read(|ctx, _| {
            ctx.schedule(ms(9500), |_, ctx| {
                ctx.send("reply".into());
                Ok(())
            });
            Ok(())
        })
    });
    channel.receive("request".into());
    channel.end_input();
    channel.advance(secs(10));
    assert_eq!(channel.take_sent().concat(), b"?????????reply");
    assert_eq!((channel.take_errors(), channel.is_closed()), (vec![], true));
}

#[tickwire_sim::test(seeds = 50)]
fn a_stall_of_our_own_loop_is_not_blamed_on_the_peer(sim: &Sim) -> Result<()> {
    let rig = witnessed(sim, |p| {
        p.handler(ReadTimeout::new(secs(3))).on_read(|_, bytes| {
            // Timers follow I/O callbacks with no poll in between.
            thread::sleep(secs(if bytes == "s" { 10 } else { 0 }));
            Ok(())
        })
    })?;
    rig.peer.send("s")?;
    thread::sleep(secs(2));
    rig.peer.send("x")?;
    rig.seen.expect(["13s the peer has sent nothing for 3s (ReadTimeout)"]);
    Ok(())
}

#[tickwire_sim::test(seeds = 20)]
fn a_peer_is_not_blamed_for_a_ping_that_we_were_too_held_up_to_send(sim: &Sim) -> Result<()> {
    let rig = witnessed(sim, |p| p.handler(heartbeat()))?;
    rig.channel.event_loop().schedule(ms(500), || thread::sleep(secs(20)));
    for _ in 0..5 {
        rig.peer.expect("?");
        rig.peer.send("!")?;
    }
    rig.seen.expect_no_more();
    Ok(())
}

#[test]
fn a_heartbeat_answers_pings_and_keeps_both_from_the_application() {
    let mut channel = TestChannel::new(|p: Pipeline| {
        p.codec(Lines::new(64)).handler(Heartbeat::new("PING".into(), "PONG".into()))
    });
    channel.receive("one\nPING\nPONG\ntwo\n".into());
    assert_eq!(channel.take_forwarded(), ["one", "two"]);
    assert_eq!(channel.take_sent(), ["PONG\n"]);
}

#[test]
fn a_heartbeat_pings_only_while_one_direction_is_quiet() {
    let sort = |n: i32| if n < 0 { Beat::Pong } else { Beat::Other(n) };
    let heartbeat = Heartbeat::custom(|| -1, sort).interval(secs(2)).timeout(secs(60));
    let mut channel: TestChannel<i32> = TestChannel::new(|p| p.handler(heartbeat));
    let mut pings_in_ten_seconds = |reading, writing| {
        for _ in 0..10 {
            (0..reading).for_each(|n| channel.receive(n));
            (0..writing).for_each(|n| channel.send(n));
            channel.advance(secs(1));
        }
        channel.take_sent().into_iter().filter(|n| *n < 0).count()
    };
    assert_eq!([(1, 1), (0, 1), (1, 0)].map(|(r, w)| pings_in_ten_seconds(r, w)), [0, 5, 5]);
}

#[tickwire_sim::test(seeds = 20)]
fn a_heartbeat_finds_a_vanished_peer_though_the_socket_still_takes_writes(sim: &Sim) -> Result<()> {
    fn stages(p: Pipeline) -> Pipeline<String> {
        p.codec(Lines::new(64)).handler(Heartbeat::new("PING".into(), "PONG".into()))
    }
    sim.host("server", || {
        let group = EventLoopGroup::new(1)?;
        Server::builder(&group).pipeline(stages).bind("0.0.0.0:7000").wait()?.closed().wait()
    });
    thread::sleep(ms(1));
    let client = Client::builder(&EventLoopGroup::new(1)?).pipeline(stages);
    let channel = client.connect("server:7000").wait()?;
    thread::sleep(secs(300));
    sim.power_cut("server");
    let cut = sim.elapsed();
    while channel.send("anyone?".into()).is_ok() {
        thread::sleep(ms(100));
    }
    let cause = Error::new(ErrorKind::TimedOut, "the peer has been silent for 30s (Heartbeat)");
    assert_eq!(channel.closed().wait(), Err(cause));
    assert!((secs(19)..ms(30_300)).contains(&(sim.elapsed() - cut)));
    Ok(())
}

#[tickwire_sim::test(seeds = 20)]
fn a_heartbeat_finds_a_frozen_peer_though_its_system_still_acknowledges(sim: &Sim) -> Result<()> {
    sim.host("server", || {
        let _never_accepts = PeerListener::bind("0.0.0.0:7000")?;
        thread::sleep(Duration::MAX);
        Ok(())
    });
    thread::sleep(ms(1));
    let client = Client::builder(&EventLoopGroup::new(1)?).pipeline(|p| p.handler(heartbeat()));
    let (channel, start) = (client.connect("server:7000").wait()?, sim.elapsed());
    while channel.send("x".into()).is_ok() {
        thread::sleep(ms(5));
    }
    assert!((secs(3)..ms(3010)).contains(&(sim.elapsed() - start)));
    Ok(())
}

#[test]
fn periods_that_cannot_work_are_errors_on_the_channel() {
    fn problem(handler: impl Handler<In = Bytes, Out = Bytes>) -> String {
        TestChannel::new(|p: Pipeline| p.handler(handler)).take_errors().remove(0).to_string()
    }
    let zero = Duration::ZERO;
    assert_eq!(problem(Idle::new().all(zero)), "an idle period cannot be zero");
    assert_eq!(problem(ReadTimeout::new(zero)), "a read timeout cannot be zero");
    assert_eq!(problem(WriteTimeout::new(zero)), "a write timeout cannot be zero");
    assert_eq!(problem(heartbeat().timeout(zero)), "a heartbeat's timeout cannot be zero");
    assert_eq!(problem(heartbeat().interval(zero)), "a heartbeat's interval cannot be zero");
    let too_slow = "a heartbeat's interval (3s) must be below its timeout (3s)";
    assert_eq!(problem(heartbeat().interval(secs(3))), too_slow);
}

#[test]
fn the_longest_period_never_rings() {
    let mut channel = TestChannel::new(|p: Pipeline| {
        p.handler(Idle::new().all(Duration::MAX)).handler(ReadTimeout::new(Duration::MAX))
    });
    channel.advance(secs(100 * 365 * 86_400));
    assert!(channel.take_events().is_empty() && !channel.is_closed());
}

#[tickwire_sim::test(seeds = 20)]
fn a_heartbeat_finds_a_silent_peer_whose_backlog_has_stopped_our_reading(sim: &Sim) -> Result<()> {
    let rig = Rig::accepted(|p, _| p.handler(heartbeat()))?;
    rig.channel.send(pattern(1 << 20))?;
    let cause = Error::new(ErrorKind::TimedOut, "the peer has been silent for 3s (Heartbeat)");
    assert_eq!(rig.channel.closed().wait(), Err(cause));
    assert!(sim.elapsed() < secs(5), "{:?}", sim.elapsed());
    Ok(())
}

#[tickwire_sim::test(seeds = 10)]
fn a_peer_whose_backlog_has_stopped_our_reading_is_not_silent_while_it_sends_or_takes() -> Result<()>
{
    let rig = Rig::accepted(|p, _| all_that_watch_reads(p))?;
    rig.channel.send(pattern(1 << 20))?;
    for second in 0..40 {
        thread::sleep(secs(1));
        match second {
            0..20 => rig.peer.send([0; 4])?,
            // Enough to open its window. Less shows only at the next window probe.
            _ => drop(rig.peer.receive(32 << 10)?),
        }
    }
    assert_eq!(rig.channel.refusal(), None);
    Ok(())
}
