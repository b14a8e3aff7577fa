//! Writing: the three verbs, results, order, and backpressure.

use tickwire::bytes::Bytes;
use tickwire::codec::Lines;
use tickwire::{ChannelLimits, ErrorKind, EventLoopGroup, Result, Server, thread};
use tickwire_sim::Sim;
use tickwire_suite::*;

#[apply(on_both)]
fn a_write_only_queues_and_a_flush_releases_what_was_queued_before_it() -> Result<()> {
    let rig = Rig::accepted(|p, _| p)?;
    let first = rig.channel.write_watched("one".into());
    settle(&rig.channel)?;
    rig.peer.expect_silence();
    assert_eq!((first.is_done(), rig.channel.pending_bytes()), (false, 3));
    rig.channel.flush();
    let second = rig.channel.write_watched("two".into());
    first.wait()?;
    rig.peer.expect("one");
    settle(&rig.channel)?;
    rig.peer.expect_silence();
    assert!(!second.is_done());
    Ok(())
}

#[apply(on_both)]
#[seeds(10)]
fn what_is_queued_behind_a_long_flushed_write_waits_for_its_own_flush() -> Result<()> {
    let rig = Rig::accepted(|p, _| p)?;
    rig.in_context(|ctx| {
        ctx.write(pattern(500_000));
        ctx.flush();
        ctx.write("held".into());
    });
    rig.peer.expect(pattern(500_000));
    settle(&rig.channel)?;
    rig.peer.expect_silence();
    rig.channel.flush();
    rig.peer.expect("held");
    Ok(())
}

#[tickwire_sim::test(seeds = 3)]
fn the_replies_to_a_pipelined_batch_cost_one_system_call(sim: &Sim) -> Result<()> {
    sim.exact(ms(0));
    let rig = Rig::accepted(|p, _| echo(p.codec(Lines::new(64))))?;
    let (requests, before) = ("request\n".repeat(100), sim.stats("test").writes);
    rig.peer.send(&requests)?;
    rig.peer.expect(&requests);
    assert_eq!(sim.stats("test").writes - before, 2, "one is the peer's");

    (0..100).try_for_each(|_| rig.channel.send("request".into()))?;
    rig.peer.expect(&requests);
    assert_eq!(sim.stats("test").writes - before, 3);
    Ok(())
}

#[apply(on_both)]
#[seeds(10)]
fn a_write_succeeds_when_the_kernel_has_its_last_byte_and_results_come_in_order() -> Result<()> {
    let rig = Rig::accepted(|p, _| p.codec(Lines::new(64)))?;
    let long = "x".repeat(500_000);
    for (n, line) in ["first", &long, "not\none line", "last"].into_iter().enumerate() {
        let seen = rig.seen.clone();
        let write = rig.channel.send_watched(line.into());
        assert!(!write.cancel());
        write.listen(move |result| seen.note(format_args!("{n} {}", result.is_ok())));
    }
    rig.seen.expect(["0 true"]);
    rig.peer.expect(format!("first\n{}", &long[..100_000]));
    settle(&rig.channel)?;
    rig.seen.expect_no_more();
    rig.peer.expect(format!("{}\nlast\n", &long[100_000..]));
    rig.seen.expect(["1 true", "2 false", "3 true"]);
    Ok(())
}

#[apply(on_both)]
#[seeds(10)]
fn writes_from_each_thread_keep_their_order_and_never_interleave() -> Result<()> {
    let rig = Rig::connected(|p, _| p)?;
    let record = |who: u8, n: usize| Bytes::from(format!("{who} {n} {}\n", "x".repeat(n * n * 20)));
    let writers = [0, 1, 2].map(|who| {
        let channel = rig.channel.clone();
        thread::spawn(move || (0..25).try_for_each(|n| channel.send(record(who, n))))
    });
    writers.into_iter().try_for_each(|writer| writer.join().unwrap())?;
    rig.channel.close();
    let mut counts = [0; 3];
    for line in rig.peer.receive_all()?.split_inclusive(|&byte| byte == b'\n') {
        let who = line[0] - b'0';
        assert!(line == record(who, counts[usize::from(who)]));
        counts[usize::from(who)] += 1;
    }
    assert_eq!(counts, [25; 3]);
    Ok(())
}

#[apply(on_both)]
fn a_channel_turns_unwritable_above_64_kib_with_one_event_for_each_change() -> Result<()> {
    let rig = Rig::accepted(|p, seen| p.handler(Recorder::new(seen)))?;
    let states = rig.in_context(|ctx| {
        [64 << 10, 1, 1].map(|length| {
            ctx.write(pattern(length));
            ctx.is_writable()
        })
    });
    assert_eq!(states, [true, false, false]);
    rig.seen.expect(["active", "writable false"]);
    let writable = rig.channel.writable();
    assert!(!rig.channel.is_writable() && !writable.is_done());
    rig.channel.flush();
    rig.peer.receive((64 << 10) + 2)?;
    writable.wait()?;
    rig.channel.close().wait()?;
    assert_eq!(rig.seen.drain(), ["writable true", "inactive"]);
    Ok(())
}

#[apply(on_both)]
fn a_channel_turns_writable_again_only_below_32_kib() -> Result<()> {
    for (left, writable) in [(32 << 10, false), ((32 << 10) - 1, true)] {
        let rig = Rig::accepted(|p, _| p)?;
        let flushed = rig.in_context(move |ctx| {
            let flushed = ctx.write_watched(pattern(300_000));
            ctx.flush();
            ctx.write(pattern(left));
            flushed
        });
        rig.peer.expect(pattern(300_000));
        flushed.wait()?;
        let state = rig.in_context(|ctx| (ctx.pending_bytes(), ctx.is_writable()));
        assert_eq!(state, (left, writable));
    }
    Ok(())
}

#[apply(on_both)]
fn writes_on_their_way_from_other_threads_count() -> Result<()> {
    let rig = Rig::accepted(|p, seen| p.handler(Recorder::new(seen)))?;
    let gate = Gate::holding(rig.group.next());
    rig.channel.send(pattern(64 << 10))?;
    assert!(rig.channel.is_writable());
    rig.channel.send(pattern(100))?;
    assert_eq!((rig.channel.is_writable(), rig.channel.pending_bytes()), (false, (64 << 10) + 100));
    gate.open();
    rig.peer.receive((64 << 10) + 100)?;
    rig.seen.expect(["active", "writable false", "writable true"]);
    Ok(())
}

#[apply(on_both)]
#[seeds(10)]
fn a_producer_that_waits_for_writability_never_stalls_and_stays_near_the_mark() -> Result<()> {
    let (rig, bytes) = (Rig::connected(|p, _| p)?, pattern(1_000_000));
    let (channel, source) = (rig.channel.clone(), bytes.clone());
    let producer = thread::spawn(move || {
        source.chunks(20_000).try_for_each(|chunk| {
            channel.writable().wait()?;
            assert!(channel.pending_bytes() <= (64 << 10) + 40_000);
            channel.send(source.slice_ref(chunk))
        })
    });
    rig.peer.expect(&bytes);
    producer.join().unwrap()
}

#[apply(on_both)]
#[seeds(5)]
fn an_accepted_channel_stops_reading_while_its_peer_does_not_read() -> Result<()> {
    let (rig, bytes) = (Rig::accepted(|p, _| echo(p))?, pattern(2 << 20));
    let sent = rig.peer.send_until_stuck(&bytes)?;
    assert!(
        sent < 500 << 10 && rig.channel.pending_bytes() <= 128 << 10,
        "{sent} bytes were taken"
    );
    rig.peer.finish()?;
    rig.peer.expect_last(&bytes[..sent]);
    Ok(())
}

#[apply(on_both)]
fn unflushed_bytes_do_not_stop_reading() -> Result<()> {
    let rig = Rig::accepted(|p, _| echo(p))?;
    rig.channel.write(pattern(100_000))?;
    settle(&rig.channel)?;
    rig.peer.send("go")?;
    rig.peer.expect([&pattern(100_000)[..], b"go"].concat());
    Ok(())
}

#[apply(on_both)]
#[seeds(5)]
fn a_connecting_channel_keeps_reading_so_the_two_cannot_deadlock() -> Result<()> {
    let (group, received) = (EventLoopGroup::new(1)?, Transcript::<Bytes>::default());
    let server = Server::builder(&group).options(Peer::small_buffers()).pipeline(echo);
    let (server, sink) = (server.bind(LOOPBACK).wait()?, received.clone());
    let client =
        tickwire::Client::builder(&group).options(Peer::small_buffers()).pipeline(move |p| {
            let sink = sink.clone();
            p.on_read(move |_, bytes| {
                sink.push(bytes);
                Ok(())
            })
        });
    let channel = client.connect(server.local_addr()).wait()?;
    channel.send(pattern(2 << 20))?;
    channel.shutdown_output();
    channel.closed().wait()?;
    assert!(received.drain().concat() == pattern(2 << 20));
    Ok(())
}

fn capped() -> Result<Rig<Bytes>> {
    let limits = ChannelLimits { max_pending: 100_000, ..ChannelLimits::default() };
    Rig::accepted_with(limits, |p, seen| p.handler(Recorder::new(seen)))
}

#[apply(on_both)]
fn past_the_hard_cap_a_write_fails_as_do_all_after_it_and_the_channel_closes() -> Result<()> {
    assert_eq!(ChannelLimits::default().max_pending, 64 << 20);
    let rig = capped()?;
    let writes = rig.in_context(|ctx| [100_000, 1, 1, 0].map(|n| ctx.write_watched(pattern(n))));
    rig.peer.expect_last([pattern(100_000), pattern(1)].concat());
    let overflow = rig.channel.closed().wait().unwrap_err();
    assert_eq!(overflow.to_string(), "more than 100000 bytes are waiting to be sent (max_pending)");
    assert_eq!(
        writes.map(|write| write.wait()),
        [Ok(()), Ok(()), Err(overflow.clone()), Err(overflow)]
    );
    Ok(())
}

#[apply(on_both)]
fn the_hard_cap_holds_for_writes_that_have_not_reached_the_loop() -> Result<()> {
    let rig = capped()?;
    let gate = Gate::holding(rig.group.next());
    let outcomes =
        [60_000, 60_000, 1, 1].map(|n| rig.channel.send(pattern(n)).map_err(|e| e.kind()));
    assert_eq!(outcomes, [Ok(()), Ok(()), Err(ErrorKind::Overloaded), Err(ErrorKind::Overloaded)]);
    gate.open();
    rig.peer.expect_last(pattern(60_000).repeat(2));
    assert_eq!(rig.channel.closed().wait().unwrap_err().kind(), ErrorKind::Overloaded);
    Ok(())
}

#[apply(on_both)]
fn a_context_write_cannot_follow_a_handles_write_that_the_hard_cap_refused() -> Result<()> {
    let rig = capped()?;
    let outcomes = rig.in_context(|ctx| {
        let channel = ctx.channel();
        let outcomes = [100_001, 1].map(|n| channel.send(pattern(n)).is_ok());
        ctx.execute(|_, ctx| {
            ctx.send("after the hole".into());
            Ok(())
        });
        outcomes
    });
    assert_eq!(outcomes, [true, false]);
    rig.peer.expect_last(pattern(100_001));
    Ok(())
}

#[tickwire_sim::test(seeds = 10)]
fn a_channel_that_is_unwritable_for_five_minutes_with_no_progress_closes(sim: &Sim) -> Result<()> {
    // Or a window probe can find a little room minutes after the last read, which is progress.
    sim.exact(ms(0));
    let rig = Rig::accepted(|p, _| p)?;
    rig.channel.send(pattern(1 << 20))?;
    for _ in 0..3 {
        thread::sleep(secs(290));
        rig.peer.receive(100_000)?;
    }
    let (last_progress, error) = (sim.elapsed(), rig.channel.closed().wait().unwrap_err());
    assert!(error.to_string().ends_with("pending bytes for 300s (stall_timeout)"), "{error}");
    let one_check = secs(300) / 64 + ms(100);
    assert!((secs(300)..secs(300) + one_check).contains(&(sim.elapsed() - last_progress)));
    rig.peer.expect_reset();
    Ok(())
}

#[apply(on_both)]
#[seeds(1)]
fn limits_that_make_no_sense_are_refused() -> Result<()> {
    let limits = ChannelLimits { low_water: 1 << 20, ..ChannelLimits::default() };
    let error = Rig::accepted_with(limits, |p, _| p).unwrap_err();
    assert!(error.to_string().contains("0 < low_water <= high_water <= max_pending"), "{error}");
    Ok(())
}

#[tickwire_sim::test(seeds = 200)]
fn a_write_on_its_way_to_the_loop_is_counted_exactly_once() -> Result<()> {
    let rig = Rig::accepted(|p, _| p)?;
    for written in 1..=3 {
        rig.channel.write(pattern(100))?;
        for _ in 0..20 {
            assert_eq!(rig.channel.pending_bytes(), 100 * written);
        }
    }
    Ok(())
}

#[tickwire_sim::test(seeds = 10)]
fn a_long_drain_timeout_does_not_keep_a_closing_channel_whose_peer_has_stalled(
    sim: &Sim,
) -> Result<()> {
    let limits = ChannelLimits { drain_timeout: secs(86_400), ..ChannelLimits::default() };
    let rig = Rig::accepted_with(limits, |p, _| p)?;
    rig.channel.send(pattern(1 << 20))?;
    let closed = rig.channel.close();
    thread::sleep(secs(290));
    rig.peer.receive(100_000)?;
    let error = closed.wait().unwrap_err();
    assert!(error.to_string().ends_with("(stall_timeout)"), "{error}");
    assert!((secs(590)..secs(600)).contains(&sim.elapsed()), "{:?}", sim.elapsed());
    Ok(())
}
