//! Two TLS stages joined by hand, so that a test can cut, split and damage what passes.

use tickwire::bytes::Bytes;
use tickwire::handlers::ReadTimeout;
use tickwire::testing::TestChannel;
use tickwire::{Context, Edit, Error, Handler, Pipeline, Result, TlsFailure};
use tickwire_production::Authority;
use tickwire_suite::{Recorder, Transcript, secs};

use crate::rig::{End, carry, converse, expect_failure, lines};

fn ends(above: impl FnOnce(Pipeline<String>) -> Pipeline<String>) -> (End, End) {
    let root = Authority::new("root");
    let client = TestChannel::new(|p: Pipeline| p.tls(&root.client()).named("tls").codec(lines()));
    (client, TestChannel::new(|p: Pipeline| above(p.tls(&root.server()).codec(lines()))))
}

fn secured(above: impl FnOnce(Pipeline<String>) -> Pipeline<String>) -> (End, End) {
    let (mut client, mut server) = ends(above);
    converse(&mut client, &mut server);
    (client, server)
}

#[test]
fn a_conversation_survives_being_carried_a_byte_at_a_time() {
    let (mut client, mut server) = ends(|p| p);
    let trickle = |from: &mut End, to: &mut End| {
        from.take_sent().concat().into_iter().for_each(|byte| to.receive(vec![byte].into()));
    };
    client.send("early".into());
    for _ in 0..2 {
        trickle(&mut client, &mut server);
        trickle(&mut server, &mut client);
    }
    client.handle().close();
    trickle(&mut client, &mut server);
    assert_eq!((server.take_forwarded(), server.take_errors()), (vec!["early".into()], vec![]));
    assert!(server.is_closed());
}

#[test]
fn a_handshake_takes_one_round_trip() {
    let (mut client, mut server) = ends(|p| p);
    client.send("first".into());
    carry(&mut client, &mut server);
    carry(&mut server, &mut client);
    carry(&mut client, &mut server);
    assert_eq!(server.take_forwarded(), ["first"]);
}

#[test]
fn the_sends_of_one_batch_share_a_record() {
    let (mut client, mut server) = secured(tickwire_suite::echo);
    (0..100).for_each(|_| client.send("secret".into()));
    carry(&mut client, &mut server);
    assert_eq!(carry(&mut server, &mut client), 100 * 7 + 22);
    assert_eq!(client.take_forwarded(), ["secret"; 100]);
}

#[test]
fn a_stream_that_is_cut_anywhere_is_an_error_and_its_last_line_is_no_line() {
    for (cut, words) in
        [(0, "it ended with no close_notify"), (9, "it ended 9 bytes into a record")]
    {
        let (root, seen) = (Authority::new("root"), Transcript::new());
        let mut client = TestChannel::new(|p: Pipeline| p.tls(&root.client()));
        let mut server = TestChannel::new(|p: Pipeline| {
            p.tls(&root.server()).codec(lines()).handler(Recorder::new(&seen).taking_errors())
        });
        let mut strict = TestChannel::new(|p: Pipeline| p.tls(&root.server()).codec(lines()));
        let mut other = TestChannel::new(|p: Pipeline| p.tls(&root.client()));
        for (client, server) in [(&mut client, &mut server), (&mut other, &mut strict)] {
            client.send("pay 1\npay 10".into());
            for _ in 0..2 {
                server.receive(client.take_sent().concat().into());
                client.receive(server.take_sent().concat().into());
            }
            client.send("00\n".into());
            server.receive(client.take_sent().concat()[..cut].to_vec().into());
            server.end_input();
            assert_eq!(server.take_forwarded(), ["pay 1"]);
            assert!(server.is_closed());
        }
        expect_failure(&strict.take_errors()[0], TlsFailure::Truncated, words);
        let ending = ["read \"pay 1\"", "error Tls(Truncated)", "input_closed", "inactive"];
        assert_eq!(seen.drain()[2..], ending);
    }
}

#[test]
fn a_damaged_record_closes_the_channel_even_if_the_error_is_taken() {
    let seen = Transcript::new();
    let (mut client, mut server) = secured(|p| p.handler(Recorder::new(&seen).taking_errors()));
    client.send("pay 1".into());
    let mut record = client.take_sent().concat();
    record[9] ^= 1;
    server.receive(record.into());
    assert_eq!(seen.drain()[2..], ["error Tls(Corrupt)", "inactive"]);
    carry(&mut server, &mut client);
    expect_failure(&client.take_errors()[0], TlsFailure::Refused, "BadRecordMac");
}

#[test]
fn a_pause_holds_back_lines_and_the_end_that_arrived_with_them() {
    let (mut client, mut server) = secured(|p| {
        p.on_read(|ctx, line| {
            ctx.pause_reading();
            ctx.forward(line);
            Ok(())
        })
    });
    ["one", "two"].into_iter().for_each(|line| client.send(line.into()));
    client.handle().shutdown_output();
    carry(&mut client, &mut server);
    for line in ["one", "two"] {
        assert_eq!((server.take_forwarded(), server.is_closed()), (vec![line.into()], false));
        server.handle().resume_reading();
    }
    assert_eq!((server.is_closed(), server.take_errors()), (true, vec![]));
}

#[test]
fn writes_that_wait_for_the_handshake_are_bounded_and_fail_with_it() {
    let (mut client, _) = ends(|p| p);
    let write = client.handle().send_watched("x".repeat(100_000));
    client.run();
    assert!(!client.handle().is_writable() && !write.is_done());
    let mebibyte = "x".repeat(1 << 20);
    let refusal = (0..70).find_map(|_| {
        client.run();
        client.handle().send(mebibyte.clone()).err()
    });
    assert!(refusal.unwrap().to_string().contains("(max_pending)"));
    client.advance(secs(10));
    assert!(write.cause().unwrap().to_string().contains("(handshake_timeout)"));
    assert!(client.is_closed());
}

#[test]
fn a_hello_that_is_spread_thinly_over_records_is_cut_off() {
    let (_, mut server) = ends(|p| p);
    let (hello, errors) = ([&[1, 0, 0xff, 0][..], &[0; 30_000]].concat(), server.handle().closed());
    let records: Vec<u8> = hello.iter().flat_map(|byte| [0x16, 3, 1, 0, 1, *byte]).collect();
    records.chunks(60_000).for_each(|chunk| server.receive(Bytes::copy_from_slice(chunk)));
    expect_failure(&errors.cause().unwrap(), TlsFailure::Corrupt, "takes over 131072 bytes");
}

#[test]
fn removing_the_stage_fails_the_channel_and_sends_nothing_plain() {
    let (mut client, _) = secured(|p| p);
    drop(client.handle().edit(Edit::remove("tls")));
    client.send("secret".into());
    assert_eq!((client.take_sent(), client.is_closed()), (vec![], true));
}

#[test]
fn last_words_get_out_when_a_handler_below_closes() {
    struct Apologise;
    impl Handler for Apologise {
        type In = String;
        type Out = String;

        fn error(&mut self, ctx: &mut Context<Self>, _: Error) -> Result<()> {
            ctx.send("too slow".into());
            Ok(())
        }
    }
    let root = Authority::new("root");
    let mut client = TestChannel::new(|p: Pipeline| p.tls(&root.client()).codec(lines()));
    let mut server = TestChannel::new(|p: Pipeline| {
        p.handler(ReadTimeout::new(secs(5))).tls(&root.server()).codec(lines()).handler(Apologise)
    });
    converse(&mut client, &mut server);
    server.advance(secs(6));
    carry(&mut server, &mut client);
    assert_eq!(client.take_forwarded(), ["too slow"]);
}

#[test]
fn a_little_text_in_many_records_does_not_keep_a_large_buffer() {
    let root = Authority::new("root");
    let mut client = TestChannel::new(|p: Pipeline| p.tls(&root.client()));
    let mut server = TestChannel::new(|p: Pipeline| p.tls(&root.server()));
    server.receive(client.take_sent().concat().into());
    client.receive(server.take_sent().concat().into());
    (0..1000).for_each(|_| client.send("x".into()));
    server.receive(client.take_sent().concat().into());
    let text = server.take_forwarded().remove(0).try_into_mut().unwrap();
    assert_eq!(text.len(), 1000);
    assert!(text.capacity() <= 4000, "{}", text.capacity());
}
