//! The way of events and operations through a pipeline, and of its errors.

use std::io;

use tickwire::codec::{LengthField, Lines, Utf8};
use tickwire::{Context, Error, ErrorKind, EventLoopGroup, Handler, Receipt, Result, Server};
use tickwire_sim::Sim;
use tickwire_suite::*;

/// Implements no callback.
struct Silent;

impl Handler for Silent {
    type In = String;
    type Out = String;
}

fn two_recorders() -> Result<Rig<String>> {
    let rig = Rig::accepted(|p, seen| {
        let recorder = |name| Recorder::new(seen).named(name).with_outbound();
        p.codec(Lines::new(64)).handler(recorder("low")).handler(Silent).handler(recorder("high"))
    })?;
    rig.seen.expect(["low: active", "high: active"]);
    Ok(rig)
}

#[apply(on_both)]
fn inbound_events_go_up_and_outbound_operations_down_through_handlers_that_ignore_them()
-> Result<()> {
    let rig = two_recorders()?;
    rig.peer.send("in\n")?;
    rig.seen.expect([r#"low: read "in""#, r#"high: read "in""#]);
    rig.channel.fire(7u32);
    rig.seen.expect(["low: event u32", "high: event u32"]);
    rig.channel.send("out".into())?;
    rig.seen.expect([r#"high: write "out""#, r#"low: write "out""#, "high: flush", "low: flush"]);
    rig.channel.shutdown_output();
    rig.seen.expect(["high: shutdown_output", "low: shutdown_output"]);
    rig.peer.expect_last("out\n");
    rig.channel.close();
    rig.seen.expect(["high: close", "low: close", "low: inactive", "high: inactive"]);
    Ok(())
}

#[apply(on_both)]
fn an_operation_from_a_context_starts_at_that_handlers_neighbour() -> Result<()> {
    let rig = Rig::accepted(|p, seen| {
        let recorder = |name| Recorder::new(seen).named(name).with_outbound();
        let middle = p.codec(Lines::new(64)).handler(recorder("low")).on_read(|ctx, line| {
            ctx.write(line);
            ctx.flush();
            ctx.fire(());
            Ok(())
        });
        middle.handler(recorder("high"))
    })?;
    rig.peer.send("x\n")?;
    rig.seen.until(r#"low: read "x""#);
    rig.seen.expect([r#"low: write "x""#, "low: flush", "high: event ()"]);
    Ok(())
}

#[apply(on_both)]
fn bytes_reach_the_wire_in_the_order_that_nested_calls_would_give() -> Result<()> {
    let rig = Rig::accepted(|p, _| {
        echo(p.codec(Lines::new(64)).on_read(|ctx, line| {
            ctx.send("before".into());
            ctx.forward(format!("{line} 1"));
            ctx.send("between".into());
            ctx.forward(format!("{line} 2"));
            ctx.send("after".into());
            ctx.close();
            Ok(())
        }))
    })?;
    rig.peer.send("x\n")?;
    rig.peer.expect_last("before\nx 1\nbetween\nx 2\nafter\n");
    Ok(())
}

#[apply(on_both)]
fn a_handler_sees_each_stage_of_life_once_and_closed_completes_after_it() -> Result<()> {
    let rig = Rig::accepted(|p, seen| {
        p.codec(Lines::new(64)).handler(Recorder::new(seen).with_membership().with_batches())
    })?;
    let note = rig.seen.noting("closed");
    rig.channel.closed().listen(move |_| note());
    rig.seen.expect(["added", "active"]);
    for line in ["one", "two"] {
        // Neither a part of a line nor a writable socket is a batch for this handler.
        rig.peer.send(line)?;
        rig.channel.send_watched("x".into()).wait()?;
        rig.peer.send("\n")?;
        rig.seen.expect([format!("read {line:?}").as_str(), "read_complete"]);
    }
    rig.peer.finish()?;
    rig.seen.expect(["input_closed", "inactive", "removed", "closed"]);
    rig.channel.close().wait()?;
    rig.channel.abort().wait()?;
    rig.group.shutdown().wait()?;
    rig.seen.expect_no_more();
    Ok(())
}

#[apply(on_both)]
fn frames_that_arrive_together_share_one_read_complete() -> Result<()> {
    let rig = Rig::accepted(|p, seen| {
        p.codec(Lines::new(64)).handler(Recorder::new(seen).with_batches())
    })?;
    let gate = Gate::holding(rig.group.next());
    rig.peer.send("a\nb\n")?;
    eventually("it has arrived", || rig.peer.stream().unacknowledged().is_none_or(|n| n == 0));
    gate.open();
    rig.seen.expect(["active", r#"read "a""#, r#"read "b""#, "read_complete"]);
    Ok(())
}

#[tickwire_sim::test(seeds = 10)]
fn a_spurious_event_is_no_batch(sim: &Sim) -> Result<()> {
    let rig = Rig::accepted(|p, seen| p.handler(Recorder::new(seen).with_batches()))?;
    sim.spurious_readiness("test");
    sim.interrupt_polls("test");
    tickwire::thread::sleep(secs(1));
    assert_eq!(rig.seen.drain(), ["active"]);
    Ok(())
}

#[apply(on_both)]
fn closed_completes_after_inactive_whatever_the_cause() -> Result<()> {
    let reset = ErrorKind::Io(io::ErrorKind::ConnectionReset);
    for cause in ["close", "abort", "end of input", "reset", "bad frame", "shutdown"] {
        let Rig { peer, channel, seen, group } =
            Rig::accepted(|p, seen| p.codec(Lines::new(4)).handler(Recorder::new(seen)))?;
        let note = seen.noting("closed");
        channel.closed().listen(move |_| note());
        let failure = match cause {
            "close" => (channel.close(), None).1,
            "abort" => (channel.abort(), None).1,
            "end of input" => (peer.finish()?, None).1,
            "reset" => (peer.reset()?, Some(reset)).1,
            "bad frame" => (peer.send("far too long\n")?, Some(ErrorKind::FrameTooLong)).1,
            _ => (group.shutdown(), None).1,
        };
        assert_eq!(seen.until("inactive").iter().filter(|event| *event == "closed").count(), 0);
        seen.expect(["closed"]);
        assert_eq!(channel.closed().wait().err().map(|error| error.kind()), failure, "{cause}");
    }
    Ok(())
}

#[apply(on_both)]
fn a_channel_has_an_id_both_addresses_and_typed_attributes() -> Result<()> {
    #[derive(Clone, Debug, PartialEq)]
    struct User(&'static str);

    let (rig, other) = (Rig::accepted(|p, _| p)?, Rig::connected(|p, _| p)?);
    assert!(rig.channel.id() < other.channel.id());
    for rig in [&rig, &other] {
        assert_eq!(rig.channel.local_addr(), rig.peer.stream().peer_addr()?);
        assert_eq!(rig.channel.peer_addr(), rig.peer.stream().local_addr()?);
    }
    let channel = &rig.channel;
    assert_eq!((channel.set_attribute(User("ann")), channel.set_attribute(7u8)), (None, None));
    let inside = rig.in_context(|ctx| (ctx.id(), ctx.peer_addr(), ctx.set_attribute(User("bob"))));
    assert_eq!(inside, (channel.id(), channel.peer_addr(), Some(User("ann"))));
    assert_eq!((channel.remove_attribute(), channel.attribute()), (Some(User("bob")), Some(7u8)));
    assert_eq!((channel.attribute::<User>(), other.channel.attribute::<u8>()), (None, None));
    Ok(())
}

type Fault = fn() -> Result<()>;

/// Fails in the callback of this name.
struct Faulty(&'static str, Fault);

impl Faulty {
    fn run(&self, callback: &str) -> Result<()> {
        if self.0 == callback { (self.1)() } else { Ok(()) }
    }
}

impl Handler for Faulty {
    type In = String;
    type Out = String;

    fn added(&mut self, _: &mut Context<Self>) -> Result<()> {
        self.run("added")
    }

    fn active(&mut self, _: &mut Context<Self>) -> Result<()> {
        self.run("active")
    }

    fn read(&mut self, ctx: &mut Context<Self>, line: String) -> Result<()> {
        self.run("read").map(|()| ctx.forward(line))
    }

    fn read_complete(&mut self, _: &mut Context<Self>) -> Result<()> {
        self.run("read_complete")
    }

    fn write(&mut self, ctx: &mut Context<Self>, line: String, receipt: Receipt) -> Result<()> {
        self.run("write").map(|()| ctx.write_with(line, receipt))
    }

    fn flush(&mut self, ctx: &mut Context<Self>) -> Result<()> {
        self.run("flush").map(|()| ctx.flush())
    }

    fn input_closed(&mut self, _: &mut Context<Self>) -> Result<()> {
        self.run("input_closed")
    }

    fn close(&mut self, ctx: &mut Context<Self>) -> Result<()> {
        self.run("close").map(|()| ctx.close())
    }
}

#[apply(on_both)]
#[seeds(5)]
fn an_error_or_a_panic_in_any_callback_reaches_the_error_callbacks_and_closes() -> Result<()> {
    let faults: [(Fault, _); 2] =
        [(|| Err(Error::other("no")), ErrorKind::Other), (panic_on_purpose, ErrorKind::Panicked)];
    for callback in
        ["added", "active", "read", "read_complete", "write", "flush", "input_closed", "close"]
    {
        for (fault, kind) in faults {
            let rig = Rig::connected(move |p, seen| {
                echo(
                    p.codec(Lines::new(64))
                        .handler(Faulty(callback, fault))
                        .handler(Recorder::new(seen)),
                )
            })?;
            // The channel may have gone already.
            let _ = rig.peer.send("x\n").and_then(|()| rig.peer.finish());
            let seen = rig.seen.until("inactive");
            let errors: Vec<_> = seen.iter().filter(|event| event.starts_with("error")).collect();
            assert_eq!(errors, [&format!("error {kind:?}")], "in {callback}");
            assert_eq!(
                rig.channel.closed().wait().map_err(|e| e.kind()),
                Err(kind),
                "in {callback}"
            );
        }
    }
    Ok(())
}

#[apply(on_both)]
fn an_error_that_a_handler_takes_closes_nothing_and_is_not_logged() -> Result<()> {
    let logs = Logs::capture();
    let rig = Rig::accepted(|p, seen| {
        let faulty = Faulty("read", panic_on_purpose);
        p.codec(Lines::new(64)).handler(faulty).handler(Recorder::new(seen).taking_errors())
    })?;
    rig.peer.send("a\nb\n")?;
    rig.seen.expect(["active", "error Panicked", "error Panicked"]);
    rig.channel.send("still here".into())?;
    rig.peer.expect("still here\n");
    assert_eq!(logs.containing("closing"), [""; 0]);
    Ok(())
}

#[apply(on_both)]
fn a_failed_write_goes_to_its_watcher_or_else_to_the_error_callbacks() -> Result<()> {
    let rig = Rig::accepted(|p, seen| {
        p.codec(Lines::new(64)).handler(Recorder::new(seen).taking_errors())
    })?;
    let watched = rig.channel.send_watched("two\nlines".into());
    assert_eq!(watched.wait().unwrap_err().kind(), ErrorKind::InvalidInput);
    assert_eq!(rig.seen.drain(), ["active"]);
    rig.channel.send("two\nlines".into())?;
    rig.seen.expect(["error InvalidInput"]);
    rig.channel.send("one line".into())?;
    rig.peer.expect("one line\n");
    Ok(())
}

#[apply(on_both)]
fn bad_input_is_logged_with_its_cause_and_costs_that_connection_alone() -> Result<()> {
    let (logs, group) = (Logs::capture(), EventLoopGroup::new(1)?);
    let server = Server::builder(&group).pipeline(|p| {
        p.codec(LengthField::new(8)).convert(Utf8).on_read(|ctx, text| {
            assert!(text != "panic", "{ON_PURPOSE}");
            ctx.send(text);
            Ok(())
        })
    });
    let server = server.bind(LOOPBACK).wait()?;
    let bystander = Peer::connect(server.local_addr())?;
    let cases: [(&[u8], _); 4] = [
        (b"\0\0\0\x09", "a frame of 13 bytes exceeds the limit of 12 (max_frame)"),
        (b"\0\0\0\x02a\xff", "a frame is not valid UTF-8: it has 0xff at byte 1"),
        (b"\0\0\0\x05pan", "the input ended 7 bytes into a frame"),
        (b"\0\0\0\x05panic", "panicked: on purpose"),
    ];
    for (input, cause) in cases {
        let culprit = Peer::connect(server.local_addr())?;
        let address = culprit.stream().local_addr()?;
        culprit.send([b"\0\0\0\x02ok", input].concat())?;
        let _ = culprit.finish();
        culprit.expect_last("\0\0\0\x02ok");
        let line = logs.wait_for(cause);
        assert!(line.starts_with("WARN closing channel") && line.contains(&address.to_string()));
        bystander.send("\0\0\0\x02hi")?;
        bystander.expect("\0\0\0\x02hi");
    }
    Ok(())
}

#[apply(on_both)]
fn a_panic_while_a_pipeline_is_built_costs_that_connection_alone() -> Result<()> {
    let (logs, group) = (Logs::capture(), EventLoopGroup::new(1)?);
    let first = tickwire::sync::Mutex::new(Some(()));
    let server = Server::builder(&group).pipeline(move |p| {
        assert!(first.lock().take().is_none(), "{ON_PURPOSE}");
        echo(p)
    });
    let server = server.bind(LOOPBACK).wait()?;
    Peer::connect(server.local_addr())?.expect_last("");
    logs.wait_for("the closure that builds a pipeline panicked: on purpose");
    let _peer = served(&server)?;
    assert_eq!(server.connections(), 1);
    Ok(())
}
