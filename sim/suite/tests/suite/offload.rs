//! Handlers that run on another group.

use std::collections::BTreeSet;

use tickwire::codec::{ByteLines, Lines};
use tickwire::{
    ChannelLimits, Error, ErrorKind, EventLoop, EventLoopGroup, Pipeline, Result, thread,
};
use tickwire_sim::Sim;
use tickwire_suite::*;

fn slow_group() -> Result<EventLoopGroup> {
    EventLoopGroup::builder().name("slow").threads(2).tasks_only().build()
}

#[apply(on_both)]
fn a_channel_keeps_one_thread_of_the_group_and_its_order() -> Result<()> {
    let slow = slow_group()?;
    let rig = Rig::accepted(move |p, seen| {
        let seen = seen.clone();
        p.codec(Lines::new(64)).offload(&slow, |p| {
            p.on_read(move |ctx, line| {
                seen.note(EventLoop::current().unwrap().name());
                ctx.send(line);
                Ok(())
            })
        })
    })?;
    let lines: String = (0..50).map(|n| format!("{n}\n")).collect();
    rig.peer.send(&lines)?;
    rig.peer.finish()?;
    rig.peer.expect_last(&lines);
    assert_eq!(BTreeSet::from_iter(rig.seen.drain()), ["slow-0".to_owned()].into());
    Ok(())
}

#[apply(on_both)]
fn an_offloaded_handler_sees_the_whole_life_of_its_channel_before_closed_completes() -> Result<()> {
    let slow = slow_group()?;
    let rig = Rig::accepted(move |p, seen| {
        let recorder = Recorder::new(seen).with_membership().with_batches().with_outbound();
        p.codec(Lines::new(64)).offload(&slow, |p| p.handler(recorder))
    })?;
    rig.peer.send("in\n")?;
    rig.seen.expect(["added", "active", r#"read "in""#, "read_complete"]);
    rig.channel.fire(7u32);
    rig.channel.send_watched("out".into()).wait()?;
    rig.seen.expect(["event u32", r#"write "out""#, "flush"]);
    rig.peer.finish()?;
    rig.channel.closed().wait()?;
    assert_eq!(rig.seen.drain(), ["input_closed", "close", "inactive", "removed"]);
    rig.peer.expect_last("out\n");
    Ok(())
}

#[apply(on_both)]
#[seeds(5)]
fn reading_pauses_while_the_backlog_is_full_and_loses_nothing() -> Result<()> {
    let (slow, gate) = (slow_group()?, Gate::new());
    let theirs = gate.clone();
    let rig = Rig::accepted(move |p, _| {
        let gate = theirs.clone();
        p.offload(&slow, |p| {
            p.on_read(move |ctx, bytes| {
                gate.pass();
                ctx.send(bytes);
                Ok(())
            })
        })
    })?;
    let bytes = pattern(2 << 20);
    let sent = rig.peer.send_until_stuck(&bytes)?;
    assert!(sent < 600 << 10, "{sent} bytes were taken");
    gate.open();
    rig.peer.expect(&bytes[..sent]);
    rig.peer.send("more")?;
    rig.peer.expect("more");
    Ok(())
}

/// Echoes lines from the other group, but lets `on_stop` deal with the line `stop`.
fn stopping(
    on_stop: fn(&mut tickwire::Context<tickwire::OnRead<String, String>>) -> Result<()>,
) -> Result<Rig<String>> {
    let slow = slow_group()?;
    let rig = Rig::accepted(move |p, seen| {
        let seen = seen.clone();
        p.codec(Lines::new(8)).offload(&slow, move |p| {
            p.on_read(move |ctx, line| {
                seen.note(&line);
                if line == "stop" { on_stop(ctx) } else { Ok(()) }
            })
        })
    })?;
    Ok(rig)
}

#[apply(on_both)]
fn nothing_more_is_read_once_an_offloaded_handler_has_closed_or_aborted() -> Result<()> {
    for rig in [
        stopping(|ctx| Ok(()).map(|()| ctx.close()))?,
        stopping(|ctx| Ok(()).map(|()| ctx.abort()))?,
    ] {
        rig.peer.send("one\nstop\ntwo\n")?;
        rig.channel.closed().wait()?;
        assert_eq!(rig.seen.drain(), ["one", "stop"]);
    }
    Ok(())
}

#[apply(on_both)]
fn nothing_more_is_read_after_an_error_that_no_handler_takes() -> Result<()> {
    let cases = [("stop", ErrorKind::Other, 2), ("far too long", ErrorKind::FrameTooLong, 1)];
    for (culprit, kind, lines_read) in cases {
        let rig = stopping(|_| Err(Error::other("wrong password")))?;
        rig.peer.send(format!("one\n{culprit}\ndelete\n"))?;
        assert_eq!(rig.channel.closed().wait().unwrap_err().kind(), kind);
        assert_eq!(rig.seen.drain(), ["one", "stop"][..lines_read]);
    }
    Ok(())
}

#[apply(on_both)]
fn reading_goes_on_in_order_after_errors_that_a_later_handler_takes() -> Result<()> {
    let slow = slow_group()?;
    let rig = Rig::accepted(move |p, seen| {
        p.codec(Lines::new(4)).offload(&slow, |p| p).handler(Recorder::new(seen).taking_errors())
    })?;
    rig.peer.send("too long\n1\n2\n3\n4\n5\n".repeat(3))?;
    rig.peer.finish()?;
    let round = || {
        ["error FrameTooLong".to_owned()]
            .into_iter()
            .chain((1..=5).map(|n| format!("read \"{n}\"")))
    };
    rig.seen.expect(["active"]);
    rig.seen.expect(round().chain(round()).chain(round()));
    rig.seen.expect(["input_closed", "inactive"]);
    rig.channel.closed().wait()
}

#[apply(on_both)]
fn the_channel_stays_open_for_the_errands_of_an_offloaded_handler() -> Result<()> {
    let rig = stopping(|ctx| {
        ctx.schedule(ms(20), |_, ctx| {
            ctx.send("late".into());
            Ok(())
        });
        Ok(())
    })?;
    rig.peer.send("stop\n")?;
    rig.peer.finish()?;
    rig.peer.expect_last("late\n");
    Ok(())
}

#[apply(on_both)]
#[seeds(5)]
fn an_offloaded_write_past_the_hard_cap_is_an_error_that_handlers_hear() -> Result<()> {
    let slow = slow_group()?;
    let limits = ChannelLimits { max_pending: 64 << 10, ..ChannelLimits::default() };
    let rig = Rig::accepted_with(limits, move |p, seen| {
        let recorder = Recorder::new(seen);
        p.offload(&slow, |p| {
            p.on_read(|ctx, _| {
                (0..20).for_each(|_| ctx.send(pattern(50_000)));
                Ok(())
            })
            .handler(recorder)
        })
    })?;
    rig.peer.send("x")?;
    rig.seen.until("error Overloaded");
    let received = rig.peer.receive_all()?;
    assert_eq!(received, pattern(50_000).repeat(received.len() / 50_000));
    assert_eq!(rig.channel.closed().wait().unwrap_err().kind(), ErrorKind::Overloaded);
    Ok(())
}

#[apply(on_both)]
fn shutting_down_either_group_first_delivers_the_reply_in_progress() -> Result<()> {
    for slow_first in [true, false] {
        let (slow, gate) = (slow_group()?, Gate::new());
        let (group, theirs) = (slow.clone(), gate.clone());
        let rig = Rig::accepted(move |p, _| {
            let gate = theirs.clone();
            p.codec(Lines::new(64)).offload(&group, |p| {
                p.on_read(move |ctx, line| {
                    gate.pass();
                    ctx.send(line);
                    Ok(())
                })
            })
        })?;
        rig.peer.send("owed\n")?;
        gate.await_arrivals(1);
        let terminated = if slow_first { &slow } else { &rig.group }.shutdown_within(PATIENCE);
        gate.open();
        rig.peer.expect_last("owed\n");
        terminated.wait()?;
    }
    Ok(())
}

#[apply(on_both)]
fn a_channel_whose_offload_group_has_gone_fails_with_that_cause() -> Result<()> {
    let slow = slow_group()?;
    slow.shutdown().wait()?;
    let rig = Rig::connected(move |p, _| p.offload(&slow, echo))?;
    assert_eq!(
        rig.channel.closed().wait().unwrap_err().to_string(),
        "event loop slow-0 has shut down"
    );
    Ok(())
}

#[apply(on_both)]
fn offloaded_stages_can_follow_one_another() -> Result<()> {
    let slow = slow_group()?;
    let rig = Rig::accepted(move |p, _| {
        p.offload(&slow, |p| p.codec(Lines::new(64))).offload(&slow, echo)
    })?;
    rig.peer.send("one\ntwo")?;
    rig.peer.finish()?;
    rig.peer.expect_last("one\ntwo\n");
    rig.channel.closed().wait()
}

#[tickwire_sim::test(seeds = 5)]
fn offloading_from_offloaded_stages_is_an_error_that_names_the_way_out(sim: &Sim) -> Result<()> {
    sim.expect_panic("cannot offload again");
    let slow = slow_group()?;
    let rig = Rig::connected(move |p, _| {
        let inner = slow.clone();
        p.offload(&slow, move |p| p.offload(&inner, echo))
    })?;
    let error = rig.channel.closed().wait_timeout(PATIENCE).unwrap_err();
    assert!(error.to_string().ends_with("put one `offload` after the other"), "{error}");
    Ok(())
}

#[apply(on_both)]
fn a_handler_above_offloaded_stages_reads_nothing_after_its_close_or_error() -> Result<()> {
    for fails in [false, true] {
        let slow = slow_group()?;
        let rig = Rig::accepted(move |p, seen| {
            let seen = seen.clone();
            p.offload(&slow, |p| p.codec(Lines::new(64))).on_read(move |ctx, line| {
                seen.note(&line);
                match line.as_str() {
                    "stop" if fails => return Err(Error::other("wrong password")),
                    "stop" => ctx.close(),
                    _ => {}
                }
                Ok(())
            })
        })?;
        rig.peer.send("one\nstop\ndelete\n")?;
        assert_eq!(rig.channel.closed().wait().is_err(), fails);
        assert_eq!(rig.seen.drain(), ["one", "stop"]);
    }
    Ok(())
}

#[apply(on_both)]
fn a_close_below_offloaded_stages_loses_no_message_that_was_ahead_of_it() -> Result<()> {
    let slow = slow_group()?;
    let rig = Rig::accepted(move |p, seen| {
        let quit = p.codec(Lines::new(64)).on_read(|ctx, line| {
            ctx.forward(line);
            ctx.channel().close();
            Ok(())
        });
        quit.offload(&slow, |p| p).handler(Recorder::new(seen))
    })?;
    rig.peer.send("last\n")?;
    assert_eq!(rig.seen.until("inactive"), ["active", r#"read "last""#, "inactive"]);
    Ok(())
}

#[apply(on_both)]
fn a_second_offload_does_not_count_as_taking_an_error_of_the_first() -> Result<()> {
    for taken in [false, true] {
        let slow = slow_group()?;
        let rig = Rig::accepted(move |p, seen| {
            let (seen, taker) = (seen.clone(), Recorder::new(&Transcript::new()).taking_errors());
            let login = p.codec(Lines::new(64)).offload(&slow, move |p| {
                p.on_read(move |_, line| {
                    seen.note(&line);
                    if line == "stop" { Err(Error::other("wrong password")) } else { Ok(()) }
                })
            });
            login.offload(&slow, move |p| if taken { p.handler(taker) } else { p })
        })?;
        rig.peer.send("stop\ndelete\n")?;
        rig.peer.finish()?;
        assert_eq!(rig.channel.closed().wait().is_ok(), taken);
        assert_eq!(rig.seen.drain(), ["stop", "delete"][..1 + usize::from(taken)]);
    }
    Ok(())
}

#[tickwire_sim::test(seeds = 50)]
fn a_shutdown_answers_every_request_that_an_offloaded_handler_is_given() -> Result<()> {
    let (slow, gate) = (slow_group()?, Gate::new());
    let theirs = gate.clone();
    let rig = Rig::accepted(move |p, seen| {
        let gate = theirs.clone();
        p.codec(Lines::new(64)).handler(Recorder::new(seen)).offload(&slow, |p| {
            p.on_read(move |ctx, line| {
                if line == "first" {
                    gate.pass();
                    return Ok(());
                }
                thread::sleep(ms(5));
                ctx.schedule(ms(20), |_, ctx| {
                    ctx.send(line);
                    Ok(())
                });
                Ok(())
            })
        })
    })?;
    rig.peer.send("first\n")?;
    gate.await_arrivals(1);
    let terminated = rig.group.shutdown();
    rig.seen.until("shutting_down");
    rig.peer.send("second\n")?;
    rig.seen.until(r#"read "second""#);
    gate.open();
    rig.peer.expect_last("second\n");
    terminated.wait()
}

#[apply(on_both)]
#[seeds(5)]
fn requests_in_the_backlog_wait_while_the_peer_is_slow_to_take_large_replies() -> Result<()> {
    for decoder_is_offloaded in [false, true] {
        let slow = slow_group()?;
        let limits = ChannelLimits { max_pending: 512 << 10, ..ChannelLimits::default() };
        let rig = Rig::accepted_with(limits, move |p, _| {
            fn download(p: Pipeline<'_>) -> Pipeline<'_> {
                p.on_read(|ctx, _| {
                    ctx.send(vec![b'x'; 50_000].into());
                    Ok(())
                })
            }
            match decoder_is_offloaded {
                true => p.offload(&slow, |p| download(p.codec(ByteLines::new(64)))),
                false => p.codec(ByteLines::new(64)).offload(&slow, download),
            }
        })?;
        rig.peer.send("get\n".repeat(30))?;
        rig.peer.finish()?;
        thread::sleep(ms(50));
        rig.peer.expect_last(("x".repeat(50_000) + "\n").repeat(30));
    }
    Ok(())
}

#[apply(on_both)]
fn a_handler_below_offloaded_stages_reads_on_only_if_its_error_is_taken() -> Result<()> {
    for taken in [false, true] {
        let slow = slow_group()?;
        let rig = Rig::accepted(move |p, seen| {
            let (seen, taker) = (seen.clone(), Recorder::new(&Transcript::new()).taking_errors());
            let login = p.codec(Lines::new(64)).on_read(move |_, line| {
                seen.note(&line);
                if line == "guess" { Err(Error::other("wrong password")) } else { Ok(()) }
            });
            login.offload(&slow, move |p| if taken { p.handler(taker) } else { p })
        })?;
        rig.peer.send("guess\nanother guess\n")?;
        rig.peer.finish()?;
        assert_eq!(rig.channel.closed().wait().is_ok(), taken);
        assert_eq!(rig.seen.drain(), ["guess", "another guess"][..1 + usize::from(taken)]);
    }
    Ok(())
}

#[tickwire_sim::test(seeds = 20)]
fn a_channel_that_overflows_as_it_closes_does_not_report_an_orderly_close() -> Result<()> {
    let slow = slow_group()?;
    let limits = ChannelLimits { max_pending: 64 << 10, ..ChannelLimits::default() };
    let rig = Rig::accepted_with(limits, move |p, _| {
        p.offload(&slow, |p| {
            p.on_read(|ctx, _| {
                thread::sleep(ms(2));
                ctx.close();
                Ok(())
            })
        })
    })?;
    // The handler's close waits for the channel's loop, with two writes behind it.
    rig.peer.send("bye")?;
    thread::sleep(ms(1));
    let gate = Gate::holding(rig.channel.event_loop());
    thread::sleep(ms(2));
    let writes = [10, 100 << 10].map(|size| rig.channel.send_watched(pattern(size)));
    gate.open();
    let outcome = rig.channel.closed().wait().map_err(|error| error.kind());
    assert_eq!(writes.map(|write| write.wait().map_err(|error| error.kind())), [outcome; 2]);
    Ok(())
}

#[apply(on_both)]
fn one_message_larger_than_the_hard_cap_passes_offloaded_stages() -> Result<()> {
    for offloads in [1, 2] {
        let slow = slow_group()?;
        let limits = ChannelLimits { max_pending: 64 << 10, ..ChannelLimits::default() };
        let rig = Rig::accepted_with(limits, move |p, _| {
            (0..offloads).fold(p, |p, _| p.offload(&slow, |p| p))
        })?;
        rig.channel.send(pattern(70 << 10))?;
        let closed = rig.channel.close();
        rig.peer.expect_last(pattern(70 << 10));
        closed.wait()?;
    }
    Ok(())
}
