//! Bytes that are not what they should be, through real servers and clients.

use tickwire::{ErrorKind, Result, random, thread};
use tickwire_suite::{LOOPBACK, Logs, Peer, PeerListener, apply, ms, on_both};
use tickwire_thrift::wire::{ApplicationErrorKind as Kind, Limits, Protocol};
use tickwire_thrift::{Model, Transport};

use crate::lab::*;
use crate::raw::{self, CALL, EXCEPTION, REPLY};

const DIALECTS: [(Protocol, Transport); 4] = [
    (Protocol::Binary, Transport::Framed),
    (Protocol::Binary, Transport::Buffered),
    (Protocol::Compact, Transport::Framed),
    (Protocol::Compact, Transport::Buffered),
];

fn spelled((protocol, transport): (Protocol, Transport)) -> String {
    let transport = if transport == Transport::Framed { "framed" } else { "unframed (buffered)" };
    format!("the {protocol} protocol over the {transport} transport")
}

/// An unknown field that holds structs 100,000 deep.
fn abyss() -> Vec<u8> {
    [12, 0, 99].repeat(100_000)
}

#[apply(on_both)]
#[seeds(8)]
fn a_mismatch_of_protocol_or_transport_is_named_at_both_ends() -> Result<()> {
    let logs = Logs::capture();
    for ours in DIALECTS {
        let server = small(Model::Nonblocking).protocol(ours.0).transport(ours.1);
        let (server, _) = serve(server, Style::Plain)?;
        for theirs in DIALECTS.into_iter().filter(|theirs| *theirs != ours) {
            let lab = lab(single().protocol(theirs.0).transport(theirs.1), server.local_addr())?;
            let words = format!("expected {}, but got {}", spelled(ours), spelled(theirs));
            says(not_run(lab.run(1, 0).wait()), &words);
            assert_eq!(logs.containing(&words).len(), 1);
        }
    }
    Ok(())
}

#[apply(on_both)]
#[seeds(3)]
fn a_stream_that_cannot_be_read_ends_after_the_replies_that_are_owed() -> Result<()> {
    let whole = raw::run(2, 0);
    let cases: [(&[u8], &str); 8] = [
        (b"\xff\xff\xff\xfe", "a frame's length is negative: -2"),
        (
            b"\x7f\xff\xff\xff",
            "a frame of 2147483647 bytes exceeds the limit of 16384000 (max_frame)",
        ),
        (b"GET / HTTP/1.1\r\n\r\n", "the peer has sent the text \"GET \""),
        (b"\x16\x03\x01\x02\x00\x01", "the peer seems to use TLS"),
        (b"\0\0\0\0", "a frame of 0 bytes"),
        (b"\0\0\0\x08\x80\x01\0\x01\xff\xff\xff\xff", "negative"),
        (&raw::framed(9, "run", 0, &[0]), "9 is not a kind of Thrift message"),
        (&whole[..20], "the input ended 20 bytes into a message"),
    ];
    for (model, style) in [(Model::ThreadedSelector, Style::Plain), (Model::Simple, Style::Async)] {
        let (server, _) = serve(small(model), style)?;
        for (bytes, why) in cases {
            let peer = Peer::connect(server.local_addr())?;
            peer.send([&raw::run(1, 2), bytes].concat())?;
            peer.finish()?;
            peer.expect(raw::ran(0, 1));
            says(raw::receive(&peer)?.exception(), why);
            peer.expect_last("");
        }
    }
    Ok(())
}

#[apply(on_both)]
#[seeds(3)]
fn bad_arguments_in_a_frame_cost_that_call_alone() -> Result<()> {
    let (server, probe) = serve(small(Model::HalfSyncHalfAsync), Style::Plain)?;
    let peer = Peer::connect(server.local_addr())?;
    let cases: [(u8, &str, &[u8], Kind, &str); 8] = [
        (CALL, "login", b"\x0b\0\x01\xff\xff\xff\xff\0", Kind::ProtocolError, "negative"),
        (CALL, "login", b"\x0b\0\x01\x7f\xff\xff\xff\0", Kind::ProtocolError, "2147483647"),
        (CALL, "login", b"\x0b\0\x01\0\0\0\x01\xff\0", Kind::ProtocolError, "UTF-8"),
        (
            CALL,
            "run",
            b"\x0f\0\x09\x0a\x7f\xff\xff\xff",
            Kind::ProtocolError,
            "field 9 of the arguments",
        ),
        (CALL, "run", &abyss(), Kind::ProtocolError, "(max_depth)"),
        (CALL, "run", b"", Kind::ProtocolError, "end"),
        (CALL, &"é".repeat(30_000), b"\0", Kind::UnknownMethod, "the server has no method"),
        (REPLY, "run", b"\0", Kind::InvalidMessageType, "expected a call"),
    ];
    for (seqid, (kind, name, body, expected, why)) in (1..).zip(cases) {
        peer.send(raw::framed(kind, name, seqid, body))?;
        let reply = raw::receive(&peer)?;
        assert_eq!(
            (reply.seqid, reply.name.as_str(), reply.exception().kind),
            (seqid, name, expected)
        );
        assert!(reply.body.len() < 300);
        says(reply.exception(), why);
    }
    // The old header: a name, a kind and a seqid, with no version.
    peer.send(raw::sized(
        &[&raw::sized(b"run")[..], &[CALL, 0, 0, 0, 9], &raw::token(5, 0)].concat(),
    ))?;
    peer.expect(raw::ran(9, 5));
    assert_eq!(probe.started(), [5]);
    Ok(())
}

#[apply(on_both)]
#[seeds(3)]
fn an_unframed_stream_ends_at_what_passes_a_limit() -> Result<()> {
    let (server, _) =
        serve(small(Model::Nonblocking).transport(Transport::Buffered), Style::Plain)?;
    let cases: [(&[u8], &str); 4] = [
        (b"\x0b\0\x01\x7f\xff\xff\xff", "(max_message)"),
        (b"\x0f\0\x01\x0a\x7f\xff\xff\xff", "(max_message)"),
        (b"\x0b\0\x01\xff\xff\xff\xff", "negative"),
        (&abyss()[..600], "(max_depth)"),
    ];
    for (body, why) in cases {
        let peer = Peer::connect(server.local_addr())?;
        peer.send(raw::unframed(CALL, "run", 0, body))?;
        says(peer.receive_all()?.escape_ascii(), why);
    }
    Ok(())
}

#[apply(on_both)]
#[seeds(5)]
fn a_message_past_a_limit_fails_alone_whichever_end_has_the_limit() -> Result<()> {
    let tight = Limits { max_frame: 1000, ..Limits::default() };
    let (strict, probe) = serve(small(Model::Nonblocking).limits(tight), Style::Plain)?;
    let client = lab(single(), strict.local_addr())?;
    let [before, long, after] =
        [(1, 0), (2, 5000), (3, 0)].map(|(n, ballast)| client.fill(n, &vec![0; ballast]).start());
    says(not_run(long.wait()), "the server cannot read the call: a frame of 5031 bytes");
    assert_eq!((before.wait()?.len(), after.wait()?.len(), probe.started()), (1, 3, vec![1, 3]));
    says(
        application(client.fill(5000, b"").wait()),
        "the reply cannot be sent: a frame of 5024 bytes",
    );

    let (lenient, probe) = serve(small(Model::Nonblocking), Style::Plain)?;
    let client = lab(single().limits(tight), lenient.local_addr())?;
    assert_eq!(not_run(client.fill(1, &[0; 5000]).wait()).kind(), ErrorKind::FrameTooLong);
    assert_eq!(failed(client.fill(5000, b"").idempotent().wait()).kind(), ErrorKind::FrameTooLong);
    assert_eq!((client.fill(2, b"").wait()?.len(), probe.started()), (2, vec![5000, 2]));
    Ok(())
}

#[apply(on_both)]
#[seeds(3)]
fn a_client_names_what_is_wrong_with_a_reply() -> Result<()> {
    type Answer = fn(i32) -> Vec<u8>;
    let cases: [(Answer, &str); 13] = [
        (|_| vec![], "before any reply; does the server use the binary protocol over the framed"),
        (|id| raw::ran(id, 1)[..10].into(), "the input ended 10 bytes into a message"),
        (|_| b"\xff\xff\xff\xff".into(), "a frame's length is negative"),
        (|_| b"\x7f\xff\xff\xff".into(), "(max_frame)"),
        (|_| b"HTTP/1.1 400 Bad Request\r\n".into(), "the peer has sent the text \"HTTP\""),
        (|id| raw::ran(id, 1)[4..].into(), "but got the binary protocol over the unframed"),
        (|id| raw::ran(id + 1, 1), "and no call has"),
        (|id| raw::framed(REPLY, "other", id, &[0]), "wrong method name"),
        (|id| raw::framed(CALL, "run", id, &[0]), "invalid message type"),
        (|id| raw::framed(REPLY, "run", id, &[0]), "missing result"),
        (|id| raw::framed(REPLY, "run", id, &[10, 0, 0, 1]), "Lab.run: the reply.result"),
        (|id| raw::framed(REPLY, "run", id, &abyss()), "(max_depth)"),
        (|id| raw::framed(EXCEPTION, "run", id, &[99]), "99 is not the code of a Thrift type"),
    ];
    let listener = PeerListener::bind(LOOPBACK)?;
    for (answer, why) in cases {
        let reply = lab(single(), listener.address())?.run(1, 0).start();
        let peer = listener.accept()?;
        // The client may reset the connection before it has all of this.
        let _ = peer.send(answer(raw::receive(&peer)?.seqid));
        drop(peer);
        says(reply.wait().unwrap_err(), why);
    }
    Ok(())
}

#[apply(on_both)]
fn an_exception_that_only_a_newer_idl_declares_is_no_success() -> Result<()> {
    let listener = PeerListener::bind(LOOPBACK)?;
    let reply = lab(single(), listener.address())?.misbehave("").start();
    let peer = listener.accept()?;
    peer.send(raw::framed(REPLY, "misbehave", raw::receive(&peer)?.seqid, &[12, 0, 8, 0, 0]))?;
    says(application(reply.wait()), "the reply holds an undeclared exception");
    Ok(())
}

#[tickwire_sim::test(seeds = 40)]
fn damaged_calls_leave_a_server_standing() -> Result<()> {
    let pick = |bound: usize| random::below(bound as u64) as usize;
    let transport = DIALECTS[pick(2)].1;
    let (server, _) = serve(small(Model::ALL[pick(5)]).transport(transport), Style::Async)?;
    let arguments =
        [&[11, 0, 1][..], &raw::sized(b"first"), &[15, 0, 9, 12, 0, 0, 0, 1, 0, 0]].concat();
    let spell = if transport == Transport::Framed { raw::framed } else { raw::unframed };
    for _ in 0..10 {
        let mut bytes = spell(CALL, "spell", 1, &arguments).repeat(3);
        for _ in 0..=pick(3) {
            let at = pick(bytes.len());
            bytes[at] = [0, 0x7f, 0x80, 0xff, pick(17) as u8][pick(5)];
        }
        let peer = Peer::connect(server.local_addr())?;
        peer.send(&bytes)?;
        peer.finish()?;
        assert!(!peer.receive_all()?.is_empty());
        thread::sleep(ms(1));
    }
    assert_eq!(lab(single().transport(transport), server.local_addr())?.run(1, 0).wait(), Ok(1));
    Ok(())
}
