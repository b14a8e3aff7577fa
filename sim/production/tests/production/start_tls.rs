//! Starting TLS in mid-stream.

use tickwire::testing::TestChannel;
use tickwire::tls::Session;
use tickwire::{
    Client, Context, Edit, EventLoopGroup, OnRead, Pipeline, Result, Server, TlsFailure,
};
use tickwire_production::Authority;
use tickwire_suite::{LOOPBACK, Peer, Transcript, apply, on_both};

use crate::rig::{End, Witness, carry, converse, expect_failure, lines, noting};

type Ctx<'a> = Context<'a, OnRead<String, String>>;

fn agree(ctx: &mut Ctx, line: String) -> Result<()> {
    if line == "STARTTLS" {
        ctx.send("GO".into());
        ctx.start_tls();
    } else {
        ctx.forward(line);
    }
    Ok(())
}

/// It does not wait for the handshake, before it writes or before it closes.
fn log_in(ctx: &mut Ctx, line: String) -> Result<()> {
    assert_eq!(line, "GO");
    ctx.start_tls();
    ctx.send("password".into());
    ctx.close();
    Ok(())
}

fn ends() -> (End, End) {
    let root = Authority::new("root");
    let (client, server) = (root.client(), root.server());
    (
        TestChannel::new(|p: Pipeline| p.tls_on_request(&client).codec(lines()).on_read(log_in)),
        TestChannel::new(|p: Pipeline| p.tls_on_request(&server).codec(lines()).on_read(agree)),
    )
}

#[apply(on_both)]
fn what_is_written_after_the_request_arrives_despite_a_pause_and_a_close() -> Result<()> {
    let (root, group, seen) = (Authority::new("root"), EventLoopGroup::new(2)?, Transcript::new());
    let (server_tls, client_tls, heard) = (root.server(), root.client(), seen.clone());
    let server = Server::builder(&group).pipeline(move |p| {
        noting(p.tls_on_request(&server_tls).codec(lines()).on_read(agree), &heard)
    });
    let client = Client::builder(&group).pipeline(move |p| {
        p.tls_on_request(&client_tls).codec(lines()).on_read(|ctx, line| {
            ctx.pause_reading();
            log_in(ctx, line)
        })
    });
    let channel = client.connect(server.bind(LOOPBACK).wait()?.local_addr()).wait()?;
    channel.send("hello".into())?;
    channel.send("STARTTLS".into())?;
    seen.expect(["hello", "password"]);
    channel.closed().wait()
}

#[test]
fn a_write_in_the_same_callback_as_the_request_never_leaves_as_plain_text() {
    let (mut client, mut server) = ends();
    server.receive("STARTTLS\n".into());
    carry(&mut server, &mut client);
    let hello = client.take_sent().concat();
    assert!(!hello.windows(8).any(|bytes| bytes == b"password"));
    server.receive(hello.into());
    converse(&mut client, &mut server);
    assert!(server.take_events()[0].downcast_ref::<Session>().is_some());
    assert_eq!((server.take_forwarded(), server.take_errors()), (vec!["password".into()], vec![]));
}

#[test]
fn plain_text_behind_the_command_is_never_delivered_however_it_is_split() {
    for text in ["STARTTLS\nMAIL FROM:<evil>\n", "STARTTLS\nMAIL"] {
        for cut in 1..=text.len() {
            let (_, mut server) = ends();
            server.receive(text[..cut].into());
            server.receive(text[cut..].into());
            expect_failure(&server.take_errors()[0], TlsFailure::PlainText, "plain text");
            assert_eq!((server.take_forwarded(), server.is_closed()), (vec![], true));
        }
    }
}

#[test]
fn plain_text_behind_the_reply_fails_the_client_before_it_says_anything() {
    let (mut client, _) = ends();
    client.receive("GO\nWELCOME\n".into());
    expect_failure(
        &client.take_errors()[0],
        TlsFailure::PlainText,
        "8 bytes of plain text followed",
    );
    assert_eq!((client.take_sent(), client.is_closed()), (vec![], true));
}

#[test]
fn a_stage_that_an_edit_adds_has_the_same_guard() {
    let root = Authority::new("root");
    let upgradable = || {
        let tls = root.server();
        TestChannel::new(|p: Pipeline| {
            p.codec(lines()).named("lines").on_read(move |ctx, line| {
                let tls = tls.clone();
                match &*line {
                    "STARTTLS" => {
                        ctx.edit(Edit::insert_below("lines", move |p: Pipeline| p.tls(&tls)))
                    }
                    _ => ctx.forward(line),
                }
                Ok(())
            })
        })
    };
    let mut server = upgradable();
    server.receive("STARTTLS\nevil\n".into());
    expect_failure(&server.take_errors()[0], TlsFailure::PlainText, "5 bytes");
    assert_eq!(server.take_forwarded(), [""; 0]);

    let mut client = TestChannel::new(|p: Pipeline| p.tls(&root.client()).codec(lines()));
    let mut server = upgradable();
    server.receive("STARTTLS\n".into());
    client.send("good".into());
    converse(&mut client, &mut server);
    assert_eq!(server.take_forwarded(), ["good"]);
}

#[test]
fn a_request_with_no_stage_to_take_it_fails_the_channel_and_sends_nothing() {
    let mut client = TestChannel::new(|p: Pipeline| p.codec(lines()).on_read(log_in));
    client.receive("GO\n".into());
    assert!(client.take_errors()[0].to_string().contains("needs a tls_on_request stage"));
    assert_eq!((client.take_sent(), client.is_closed()), (vec![], true));
}

#[test]
fn a_second_request_fails_the_channel() {
    let root = Authority::new("root");
    let mut client = TestChannel::new(|p: Pipeline| p.tls(&root.client()).codec(lines()));
    let mut server =
        TestChannel::new(|p: Pipeline| p.tls(&root.server()).codec(lines()).on_read(agree));
    client.send("STARTTLS".into());
    converse(&mut client, &mut server);
    assert_eq!(server.take_errors()[0].to_string(), "TLS has been started already");
}

#[apply(on_both)]
#[seeds(10)]
fn a_request_that_would_change_loops_fails_the_channel() -> Result<()> {
    let (root, group) = (Authority::new("root"), EventLoopGroup::new(1)?);
    for is_offloaded in [false, true] {
        let away = EventLoopGroup::builder().threads(1).tasks_only().build()?;
        let (tls, seen, below) = (root.server(), Transcript::new(), Witness::default());
        let (heard, witness) = (seen.clone(), below.clone());
        let server = Server::builder(&group).pipeline(move |p| {
            let p = p.handler(witness.clone()).tls_on_request(&tls).codec(lines());
            let p = match is_offloaded {
                true => p.offload(&away, |p| p.on_read(agree)),
                false => p.offload(&away, |p| p).on_read(agree),
            };
            noting(p, &heard)
        });
        let peer = Peer::connect(server.bind(LOOPBACK).wait()?.local_addr())?;
        peer.send("STARTTLS\nMAIL FROM:<evil>\n")?;
        assert!(below.errors.next().to_string().contains("with no offload between them"));
        assert_eq!(seen.drain(), [""; 0]);
    }
    Ok(())
}
