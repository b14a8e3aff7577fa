//! Pausing, closing, aborting, and the peer's end of input.

use std::io;

use tickwire::codec::Lines;
use tickwire::net::SocketOptions;
use tickwire::{Client, Context, ErrorKind, EventLoopGroup, Handler, Result, future, thread};
use tickwire_sim::Sim;
use tickwire_suite::*;

fn lines() -> Result<Rig<String>> {
    let rig = Rig::accepted(|p, seen| p.codec(Lines::new(64)).handler(Recorder::new(seen)))?;
    rig.seen.expect(["active"]);
    Ok(rig)
}

fn reply<H: Handler<Out = String>>(ctx: &mut Context<H>, text: &str) -> Result<()> {
    ctx.send(text.into());
    Ok(())
}

#[apply(on_both)]
fn a_pause_stops_the_decoder_at_the_next_frame_and_resuming_needs_no_new_bytes() -> Result<()> {
    let rig = Rig::accepted(|p, seen| {
        p.codec(Lines::new(64)).handler(Recorder::new(seen)).on_read(|ctx, _| {
            ctx.pause_reading();
            Ok(())
        })
    })?;
    rig.peer.send("a\nb\nc")?;
    rig.peer.finish()?;
    rig.seen.expect(["active"]);
    for line in ["a", "b", "c"] {
        rig.seen.expect([format!("read {line:?}")]);
        rig.group.next().schedule(ms(2), || ()).wait()?;
        rig.seen.expect_no_more();
        rig.channel.resume_reading();
    }
    rig.seen.expect(["input_closed", "inactive"]);
    Ok(())
}

#[apply(on_both)]
#[seeds(5)]
fn a_pause_stops_the_socket_too() -> Result<()> {
    let (rig, bytes) = (Rig::connected(|p, _| echo(p))?, pattern(2 << 20));
    rig.channel.pause_reading();
    settle(&rig.channel)?;
    let sent = rig.peer.send_until_stuck(&bytes)?;
    assert!(sent < 200 << 10, "{sent} bytes were taken");
    rig.peer.expect_silence();
    rig.channel.resume_reading();
    rig.peer.expect(&bytes[..sent]);
    Ok(())
}

#[apply(on_both)]
#[seeds(10)]
fn close_drains_queued_writes_and_unread_input_does_not_destroy_them() -> Result<()> {
    let rig = Rig::accepted(|p, _| p)?;
    rig.channel.pause_reading();
    settle(&rig.channel)?;
    rig.peer.send("never read")?;
    rig.channel.write(pattern(500_000))?;
    let closed = rig.channel.close();
    for piece in pattern(500_000).chunks(50_000) {
        rig.peer.send("nor this")?;
        rig.peer.expect(piece);
    }
    rig.peer.expect_last("");
    rig.peer.finish()?;
    closed.wait()
}

#[apply(on_both)]
#[seeds(10)]
fn a_peer_that_reads_only_after_its_long_upload_still_gets_an_early_refusal() -> Result<()> {
    let rig = Rig::accepted(|p, _| p)?;
    rig.channel.write(pattern(300_000))?;
    rig.channel.close();
    rig.peer.send(pattern(1 << 20))?;
    rig.peer.expect_last(pattern(300_000));
    Ok(())
}

#[tickwire_sim::test(seeds = 10)]
fn a_close_that_cannot_drain_ends_at_its_deadline_with_a_reset(sim: &Sim) -> Result<()> {
    let rig = Rig::accepted(|p, _| p)?;
    let write = rig.channel.write_watched(pattern(500_000));
    let error = rig.channel.close().wait().unwrap_err();
    assert!(error.to_string().ends_with("bytes unsent (drain_timeout)"), "{error}");
    assert_eq!((sim.elapsed(), write.wait()), (secs(30), Err(error)));
    rig.peer.expect_reset();
    Ok(())
}

#[apply(on_both)]
fn a_linger_option_never_blocks_the_loop_in_a_close() -> Result<()> {
    let options = SocketOptions {
        linger: Some(secs(3600)),
        send_buffer: Some(128 << 10),
        ..Peer::small_buffers()
    };
    let (group, listener) =
        (EventLoopGroup::new(1)?, PeerListener::bind_with(LOOPBACK, &Peer::small_buffers())?);
    let channel = Client::builder(&group)
        .options(options)
        .pipeline(|p| p)
        .connect(listener.address())
        .wait()?;
    let peer = listener.accept()?;
    // More than the peer's buffer holds, and less than both do.
    channel.send_watched(pattern(110_000)).wait()?;
    peer.finish()?;
    channel.closed().wait_timeout(PATIENCE / 4)?;
    peer.expect_last(pattern(110_000));
    Ok(())
}

#[apply(on_both)]
fn abort_discards_what_is_unsent_and_resets_even_in_the_middle_of_a_close() -> Result<()> {
    for closing in [false, true] {
        let rig = Rig::accepted(|p, _| p)?;
        let write = rig.channel.send_watched(pattern(500_000));
        closing.then(|| rig.channel.close());
        rig.channel.abort().wait()?;
        assert!(write.wait().unwrap_err().to_string().ends_with("was aborted"));
        rig.peer.expect_reset();
    }
    Ok(())
}

#[apply(on_both)]
fn close_and_abort_can_be_repeated_and_called_from_a_listener() -> Result<()> {
    let rig = lines()?;
    let (channel, again) = (rig.channel.clone(), rig.channel.clone());
    rig.channel.closed().listen(move |_| drop((again.close(), again.abort(), again.abort())));
    rig.channel
        .send_watched("bye".into())
        .listen(move |_| drop((channel.close(), channel.close())));
    rig.peer.expect_last("bye\n");
    rig.channel.closed().wait()?;
    rig.group.shutdown().wait()?;
    assert_eq!(rig.seen.drain(), ["inactive"]);
    Ok(())
}

#[apply(on_both)]
#[seeds(100)]
fn every_write_that_was_accepted_before_a_racing_close_is_delivered() -> Result<()> {
    let rig = lines()?;
    let channel = rig.channel.clone();
    let writer =
        thread::spawn(move || (0..30).take_while(|n| channel.write(n.to_string()).is_ok()).count());
    rig.in_context(|ctx| ctx.close());
    let accepted = writer.join().unwrap();
    rig.peer.expect_last((0..accepted).map(|n| format!("{n}\n")).collect::<String>());
    Ok(())
}

#[apply(on_both)]
fn at_the_end_of_input_a_channel_stays_for_its_tasks_timers_futures_and_holds() -> Result<()> {
    for owed in ["task", "timer", "future", "hold"] {
        let rig = Rig::accepted(move |p, _| {
            p.codec(Lines::new(64)).on_read(move |ctx, _| {
                match owed {
                    "task" => ctx.execute(move |_, ctx| reply(ctx, owed)),
                    "timer" => drop(ctx.schedule(ms(10), move |_, ctx| reply(ctx, owed))),
                    "future" => {
                        drop(ctx.spawn(future::sleep(ms(10)), move |_, ctx, ()| reply(ctx, owed)))
                    }
                    _ => {
                        let (hold, channel) = (ctx.hold(), ctx.channel());
                        thread::spawn(move || {
                            thread::sleep(ms(10));
                            channel.write(owed.into()).map(|()| drop(hold)).unwrap();
                        });
                    }
                }
                Ok(())
            })
        })?;
        // With no line ending, the request and the end of input reach the handler together.
        rig.peer.send("request")?;
        rig.peer.finish()?;
        rig.peer.expect_last(format!("{owed}\n"));
        rig.channel.closed().wait()?;
    }
    Ok(())
}

#[apply(on_both)]
fn periodic_timers_timeouts_and_cancelled_errands_are_not_owed() -> Result<()> {
    let rig = lines()?;
    let owed = rig.in_context(|ctx| {
        ctx.schedule_at_fixed_rate(ms(1), ms(1), |_, _| Ok(()));
        ctx.schedule_timeout(secs(3600), |_, _| unreachable!());
        ctx.schedule(secs(3600), |_, _| unreachable!())
    });
    rig.peer.finish()?;
    rig.seen.expect(["input_closed"]);
    assert!(rig.channel.is_open() && owed.cancel());
    rig.channel.closed().wait()
}

#[tickwire_sim::test(seeds = 10)]
fn what_is_owed_at_the_end_of_input_is_under_the_drain_deadline(sim: &Sim) -> Result<()> {
    let rig = lines()?;
    let _hold = rig.channel.hold();
    thread::sleep(secs(100));
    rig.peer.finish()?;
    let error = rig.channel.closed().wait().unwrap_err();
    assert_eq!(error.to_string(), "the close timed out after 30s with work owed (drain_timeout)");
    assert_eq!(sim.elapsed(), secs(130));
    Ok(())
}

#[apply(on_both)]
fn a_handler_can_keep_a_channel_half_open_until_it_shuts_the_output() -> Result<()> {
    let rig = lines()?;
    rig.in_context(|ctx| ctx.keep_half_open());
    rig.peer.finish()?;
    rig.seen.expect(["input_closed"]);
    rig.channel.send_watched("still here".into()).wait()?;
    rig.channel.shutdown_output();
    rig.peer.expect_last("still here\n");
    rig.channel.closed().wait()
}

#[tickwire_sim::test(seeds = 10)]
fn a_half_open_channel_has_no_deadline_even_if_it_was_kept_after_the_end_of_input() -> Result<()> {
    let rig = lines()?;
    let hold = rig.channel.hold();
    rig.peer.finish()?;
    rig.seen.expect(["input_closed"]);
    rig.in_context(|ctx| ctx.keep_half_open());
    drop(hold);
    thread::sleep(secs(3600));
    rig.channel.send("an hour later".into())?;
    rig.peer.expect("an hour later\n");
    Ok(())
}

#[apply(on_both)]
fn a_channel_can_shut_only_its_output_and_go_on_reading() -> Result<()> {
    let rig = lines()?;
    rig.channel.write("request".into())?;
    rig.channel.shutdown_output();
    rig.peer.expect_last("request\n");
    assert!(
        rig.channel.send("more".into()).unwrap_err().to_string().ends_with("was shut for writing")
    );
    rig.peer.send("reply\n")?;
    rig.peer.finish()?;
    rig.seen.expect([r#"read "reply""#, "input_closed", "inactive"]);
    rig.channel.closed().wait()
}

#[apply(on_both)]
fn a_write_after_close_fails_with_the_cause_of_the_close() -> Result<()> {
    type End = fn(&Rig<String>);
    let ends: [(End, _); 5] = [
        (|rig| drop(rig.channel.close()), "was closed"),
        (|rig| drop(rig.channel.abort()), "was aborted"),
        (|rig| rig.peer.finish().unwrap(), "was closed by the peer"),
        (|rig| drop(rig.group.shutdown()), "was closed by a shutdown"),
        (|rig| rig.peer.send([0xff, b'\n']).unwrap(), "it has 0xff at byte 0"),
    ];
    for (end, cause) in ends {
        let rig = lines()?;
        end(&rig);
        let _ = rig.channel.closed().wait();
        let error = rig.channel.send("late".into()).unwrap_err();
        assert!(error.to_string().ends_with(cause), "{error}");
        assert_eq!(rig.channel.send_watched("late".into()).wait(), Err(error.clone()));
        assert_eq!(rig.channel.writable().wait(), Err(error));
    }
    Ok(())
}

#[apply(on_both)]
fn a_reset_gives_an_error_then_inactive_whatever_the_channel_is_doing() -> Result<()> {
    for state in ["idle", "paused", "blocked in a write"] {
        let Rig { peer, channel, seen, group: _group } = lines()?;
        if state == "paused" {
            channel.pause_reading();
        } else if state != "idle" {
            channel.send("x".repeat(500_000))?;
            seen.expect(["writable false"]);
        }
        settle(&channel)?;
        peer.reset()?;
        let error = channel.closed().wait().unwrap_err();
        assert_eq!(seen.drain(), ["error Io(ConnectionReset)", "inactive"], "when {state}");
        assert!(
            error
                .to_string()
                .starts_with(&format!("lost the connection to {}", channel.peer_addr()))
        );
        assert_eq!(
            channel.send("late".into()).unwrap_err().kind(),
            ErrorKind::Io(io::ErrorKind::ConnectionReset)
        );
    }
    Ok(())
}

#[apply(on_both)]
fn an_answer_that_arrived_before_a_reset_is_delivered_though_a_write_fails_first() -> Result<()> {
    let Rig { peer, channel, seen, group } =
        Rig::connected(|p, seen| p.codec(Lines::new(64)).handler(Recorder::new(seen)))?;
    channel.send("x".repeat(500_000))?;
    seen.expect(["active", "writable false"]);
    let gate = Gate::holding(group.next());
    peer.send("too large\n")?;
    thread::sleep(ms(1));
    peer.reset()?;
    gate.open();
    assert_eq!(
        seen.until("inactive"),
        [r#"read "too large""#, "error Io(ConnectionReset)", "inactive"]
    );
    Ok(())
}
