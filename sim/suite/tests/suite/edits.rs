//! Changing the pipeline of a live channel.

use tickwire::bytes::Bytes;
use tickwire::codec::{ByteLines, LengthField, Lines, Utf8};
use tickwire::{Edit, ErrorKind, Pipeline, Result, thread};
use tickwire_suite::*;

#[apply(on_both)]
fn handlers_can_be_added_replaced_and_removed_by_name() -> Result<()> {
    let rig = Rig::connected(|p, _| p.codec(Lines::new(64)).named("lines"))?;
    let recorder = |name| Recorder::<String>::new(&rig.seen).named(name).with_membership();
    let [a, b, c, d] = ["a", "b", "c", "d"].map(recorder);
    rig.channel.edit(Edit::append(|p| p.handler(c).named("c"))).wait()?;
    rig.channel.edit(Edit::insert_above("lines", |p| p.handler(a).named("a"))).wait()?;
    rig.channel.edit(Edit::insert_below("c", |p| p.handler(b).named("b"))).wait()?;
    rig.seen.expect(["c: added", "c: active", "a: added", "a: active", "b: added", "b: active"]);
    rig.peer.send("1\n")?;
    rig.seen.expect([r#"a: read "1""#, r#"b: read "1""#, r#"c: read "1""#]);

    rig.channel.edit(Edit::replace("b", |p| p.handler(d).named("b"))).wait()?;
    rig.channel.edit(Edit::remove("a")).wait()?;
    rig.seen.expect(["b: removed", "d: added", "d: active", "a: removed"]);
    rig.peer.send("2\n")?;
    rig.seen.expect([r#"d: read "2""#, r#"c: read "2""#]);
    Ok(())
}

#[apply(on_both)]
fn a_login_stage_removes_itself_before_the_very_next_frame() -> Result<()> {
    let rig = Rig::accepted(|p, _| {
        echo(p.codec(Lines::new(64)).on_read(|ctx, user| {
            ctx.send(format!("welcome, {user}"));
            ctx.schedule(ms(0), |_, _| unreachable!("its timers go with it"));
            ctx.remove();
            Ok(())
        }))
    })?;
    rig.peer.send("ann\none\ntwo\n")?;
    rig.peer.finish()?;
    rig.peer.expect_last("welcome, ann\none\ntwo\n");
    Ok(())
}

#[apply(on_both)]
#[seeds(50)]
fn an_upgrade_hands_undecoded_bytes_to_the_new_codec_and_back_again() -> Result<()> {
    fn frames(p: Pipeline<'_>) -> Pipeline<'_, String> {
        p.codec(LengthField::new(64)).named("framing").convert(Utf8).named("text")
    }
    let rig = Rig::accepted(|p, _| {
        p.codec(Lines::new(64)).named("lines").on_read(|ctx, message| {
            match message.as_str() {
                "frames" => ctx.edit(Edit::replace("lines", frames)),
                "lines" => ctx.edit(Edit::replace_range("framing", "text", |p: Pipeline| {
                    p.codec(Lines::new(64)).named("lines")
                })),
                _ => {}
            }
            ctx.send(message);
            Ok(())
        })
    })?;
    let conversation = "one\nframes\n\0\0\0\x03a\nb\0\0\0\x05linestwo\nframes\n\0\0\0\x01c";
    rig.peer.send(conversation)?;
    rig.peer.expect(conversation);
    rig.channel.send("old handle".into())?;
    rig.peer.expect("\0\0\0\x0aold handle");
    Ok(())
}

#[apply(on_both)]
#[seeds(50)]
fn undecoded_bytes_wait_until_every_edit_of_a_callback_has_been_made() -> Result<()> {
    let rig = Rig::accepted(|p, _| {
        p.codec(ByteLines::new(64)).named("lines").on_read(|ctx, line| {
            assert_eq!(line, "tunnel");
            ctx.edit(Edit::remove("lines"));
            ctx.replace(echo);
            Ok(())
        })
    })?;
    rig.peer.send("tunnel\nraw\nbytes")?;
    rig.peer.finish()?;
    rig.peer.expect_last("raw\nbytes");
    Ok(())
}

#[apply(on_both)]
fn undecoded_bytes_wait_while_reading_is_paused() -> Result<()> {
    let rig = Rig::accepted(|p, seen| {
        let connect = p.codec(ByteLines::new(64)).named("lines").on_read(|ctx, _| {
            ctx.pause_reading();
            ctx.remove();
            ctx.edit(Edit::remove("lines"));
            ctx.send("wait".into());
            Ok(())
        });
        echo(connect.handler(Recorder::new(seen)))
    })?;
    rig.peer.send("connect\nearly")?;
    rig.peer.expect("wait\n");
    settle(&rig.channel)?;
    assert_eq!(rig.seen.drain(), ["active"]);
    rig.peer.send(" late")?;
    rig.peer.finish()?;
    rig.channel.resume_reading();
    rig.peer.expect_last("early late");
    Ok(())
}

#[apply(on_both)]
fn an_edit_that_does_not_fit_says_why_and_changes_nothing() -> Result<()> {
    let rig = Rig::accepted(|p, _| echo(p.codec(Lines::new(64)).named("lines")).named("echo"))?;
    let cases = [
        (Edit::remove("nobody"), r#"no stage is named "nobody""#),
        (Edit::remove("lines"), "its upper end needs alloc::string::String in"),
        (Edit::insert_below("echo", echo::<Bytes>), "its lower end needs alloc::string::String in"),
        (Edit::replace_range("echo", "lines", echo::<String>), "last stage is below its first"),
        (Edit::replace("echo", |p: Pipeline<String>| (panic_on_purpose::<()>(), p).1), "panicked"),
    ];
    for (edit, why) in cases {
        let error = rig.channel.edit(edit).wait().unwrap_err();
        assert!(error.to_string().contains(why), "{error}");
        rig.peer.send("same\n")?;
        rig.peer.expect("same\n");
    }
    rig.in_context(|ctx| ctx.edit(Edit::remove("nobody")));
    assert_eq!(rig.channel.closed().wait().unwrap_err().kind(), ErrorKind::InvalidInput);
    assert!(rig.channel.edit(Edit::remove("echo")).wait().is_err());
    Ok(())
}

#[apply(on_mio)]
fn a_protocol_can_switch_codecs_any_number_of_times_with_bytes_held_back() -> Result<()> {
    fn lines(p: Pipeline<'_>) -> Pipeline<'_, String> {
        p.codec(Lines::new(64)).named("lines")
    }
    let rig = Rig::connected(|p, _| {
        lines(p).on_read(|ctx, line| {
            // The first edit's undecoded bytes wait for the second.
            ctx.edit(Edit::replace("lines", lines));
            ctx.edit(Edit::replace("lines", lines));
            ctx.send(line);
            Ok(())
        })
    })?;
    let batch = "1\n2\n3\n4\n5\n".repeat(1000);
    for _ in 0..4 {
        rig.peer.send(&batch)?;
        rig.peer.expect(&batch);
    }
    Ok(())
}

#[tickwire_sim::test(seeds = 2)]
fn frames_that_edits_hold_back_are_decoded_before_more_is_read() -> Result<()> {
    let gate = Gate::new();
    let theirs = gate.clone();
    let rig = Rig::connected(move |p, _| {
        let (gate, mut count) = (theirs.clone(), 0);
        let meter = p.on_read(|ctx, bytes| {
            let before = ctx.attribute::<usize>().unwrap_or(0);
            ctx.set_attribute(before + bytes.len());
            ctx.forward(bytes);
            Ok(())
        });
        meter.codec(ByteLines::new(64)).named("lines").on_read(move |ctx, _| {
            ctx.edit(Edit::insert_below("lines", |p: Pipeline| p));
            thread::sleep(ms(1));
            count += 1;
            if count == 100 {
                gate.open();
                ctx.abort();
            }
            Ok(())
        })
    })?;
    let _ = rig.peer.send("x\n".repeat(1 << 20));
    gate.pass();
    let read = rig.channel.attribute::<usize>().unwrap();
    assert!(read < 70 << 10, "{read} bytes were read for 100 lines");
    Ok(())
}
