//! What a call means: results, exceptions, oneway calls, inheritance and multiplexing.

use std::sync::Arc;

use tickwire::{ErrorKind, EventLoopGroup, Result};
use tickwire_services::clashes::{self, TouchyClient2, TouchyThrowError2};
use tickwire_services::lab::Denied;
use tickwire_services::mirror::basics::Refused;
use tickwire_services::mirror::*;
use tickwire_services::{Reflector, sample};
use tickwire_suite::{LOOPBACK, Logs, Peer, PeerListener, apply, on_both, pattern};
use tickwire_thrift::wire::{ApplicationErrorKind as Kind, Protocol};
use tickwire_thrift::{Client, Error, Model, Transport};

use crate::lab::*;
use crate::raw::{self, CALL, ONEWAY, REPLY};

#[apply(on_both)]
#[seeds(4)]
fn every_type_crosses_each_protocol_and_transport() -> Result<()> {
    for protocol in [Protocol::Binary, Protocol::Compact] {
        for transport in [Transport::Framed, Transport::Buffered] {
            let server = small(Model::Nonblocking).protocol(protocol).transport(transport);
            let server =
                server.service(MirrorProcessor::new(Reflector::default())).bind(LOOPBACK)?;
            let client = single().protocol(protocol).transport(transport);
            let mirror = MirrorClient::new(client.build(server.local_addr())?);
            let long = pattern(200_000);
            let (reflected, reversed) =
                (mirror.reflect(&sample()).start(), mirror.reverse(&long).start());
            assert_eq!(mirror.add(2, 3).wait(), Ok(5), "an inherited method");
            assert_eq!(reflected.wait(), Ok(sample()));
            assert!(reversed.wait()?.iter().eq(long.iter().rev()));

            assert_eq!(mirror.fail(0).wait(), Ok(()));
            let refused = Refused { why: "不行".into(), code: 403 };
            assert_eq!(mirror.fail(1).wait(), Err(refused.into()));
            let thrown = mirror.fail(2).wait();
            assert!(
                matches!(thrown, Err(Error::Declared(MirrorFailError::Missing(_)))),
                "{thrown:?}"
            );

            mirror.note("one").wait()?;
            mirror.note("two").wait()?;
            assert_eq!(mirror.take_notes().wait()?, ["one", "two"]);
        }
    }
    Ok(())
}

#[apply(on_both)]
#[seeds(3)]
fn a_handlers_failure_is_an_exception_and_the_connection_goes_on() -> Result<()> {
    let logs = Logs::capture();
    for (model, style) in arrangements() {
        let (server, _) = serve(small(model), style)?;
        let lab = lab(single(), server.local_addr())?;
        let connection = lab.whereabouts().wait()?.remove(0);
        assert_eq!(
            lab.misbehave("throw").wait(),
            Err(Error::Declared(Denied { why: "no".into() }))
        );
        assert_eq!(application(lab.misbehave("object").wait()).message, "I object");
        for how in ["panic", "leak"] {
            let error = application(lab.misbehave(how).wait());
            assert_eq!(error.kind, Kind::InternalError);
            assert_eq!(error.message, "Lab.misbehave failed; the server's log has the cause");
        }
        assert_eq!(lab.whereabouts().wait()?[0], connection);
    }
    assert_eq!(logs.containing("the secret is 42").len(), 10);
    logs.wait_for("misbehave panicked: on purpose");
    Ok(())
}

#[apply(on_both)]
fn absent_arguments_take_their_defaults_and_a_required_one_is_an_error() -> Result<()> {
    for style in [Style::Plain, Style::Async] {
        let (server, _) = serve(small(Model::Nonblocking), style)?;
        let lab = lab(single(), server.local_addr())?;
        assert_eq!(lab.spell("a", Some("b"), "z", Some(9)).wait()?, "a Some(\"b\") z Some(9)");

        let peer = Peer::connect(server.local_addr())?;
        // An unknown field, the first argument, and the third with the wrong type.
        let arguments =
            [&[2, 0, 99, 1, 11, 0, 1][..], &raw::sized(b"a"), &[3, 0, 3, 7, 0]].concat();
        peer.send(raw::framed(CALL, "spell", -5, &arguments))?;
        let result = [&[11, 0, 0][..], &raw::sized(b"a None c Some(4)"), &[0]].concat();
        peer.expect(raw::framed(REPLY, "spell", -5, &result));

        peer.send(raw::framed(CALL, "spell", 6, &[0]))?;
        let error = raw::receive(&peer)?.exception();
        assert_eq!(error.to_string(), "protocol error: the required argument 1 (first) is missing");
    }
    Ok(())
}

#[apply(on_both)]
#[seeds(3)]
fn a_oneway_call_is_never_answered() -> Result<()> {
    for (model, style) in arrangements() {
        let (server, probe) = serve(small(model), style)?;
        let peer = Peer::connect(server.local_addr())?;
        let calls = [
            raw::framed(ONEWAY, "post", 1, &raw::token(1, 3)),
            raw::framed(CALL, "post", 2, &raw::token(2, 0)),
            raw::framed(ONEWAY, "run", 3, &raw::token(3, 0)),
            raw::framed(ONEWAY, "unheardOf", 4, &[0]),
            raw::framed(CALL, "post", 5, &[99]),
            raw::run(6, 0),
            raw::framed(ONEWAY, "post", 7, &raw::token(7, 3)),
        ];
        peer.send(calls.concat())?;
        peer.finish()?;
        peer.expect_last(raw::ran(0, 6));
        assert_eq!(probe.finished(), [1, 2, 3, 6, 7]);
    }
    Ok(())
}

#[apply(on_both)]
fn multiplexed_services_share_a_connection_and_a_wrong_name_is_explained() -> Result<()> {
    let reflector = Arc::new(Reflector::default());
    let server = small(Model::Simple)
        .multiplexed("Mirror", MirrorProcessor::from_arc(reflector.clone()))
        .multiplexed("Greeter", GreeterProcessor::from_arc(reflector.clone()))
        .bind(LOOPBACK)?;
    let client = single().build(server.local_addr())?;
    assert_eq!(MirrorClient::new(client.multiplexed("Mirror")).add(1, 1).wait(), Ok(2));
    let greet = |client| GreeterClient::new(client).greet("you").wait();
    assert_eq!(greet(client.multiplexed("Greeter"))?, "hello, you");

    let plain =
        small(Model::Simple).service(GreeterProcessor::from_arc(reflector)).bind(LOOPBACK)?;
    let cases = [
        (client.multiplexed("Mirror"), "\"Mirror:greet\""),
        (client.multiplexed("Nobody"), "\"Nobody:greet\", nor a service of that name"),
        (client.clone(), "\"greet\"; it multiplexes, so the client must name a service"),
        (Client::new(plain.local_addr())?.multiplexed("G"), "\"G:greet\", and does not multiplex"),
    ];
    for (client, explanation) in cases {
        let error = application(greet(client));
        assert_eq!(error.kind, Kind::UnknownMethod);
        assert_eq!(error.message, format!("the server has no method {explanation}"));
    }
    Ok(())
}

#[apply(on_both)]
fn a_call_can_be_awaited_on_a_loop_but_not_waited_for() -> Result<()> {
    let (server, probe) = serve(small(Model::Nonblocking), Style::Async)?;
    let group = EventLoopGroup::new(1)?;
    let lab = lab(single().group(&group), server.local_addr())?;
    let calls = async move { (lab.run(1, 0).wait(), lab.run(2, 1).await) };
    let (waited, awaited) = group.next().spawn(calls).wait()?;
    assert_eq!(not_run(waited).kind(), ErrorKind::WouldBlockLoop);
    assert_eq!((awaited, probe.started()), (Ok(2), vec![2]));
    Ok(())
}

#[apply(on_both)]
fn a_service_whose_names_clash_with_generated_ones_keeps_its_own() -> Result<()> {
    let listener = PeerListener::bind(LOOPBACK)?;
    let touchy: TouchyClient2 = single().build(listener.address())?.into();
    let (thrown, _ping) = (touchy.throw(0).start(), touchy.ping_2().start());
    let peer = listener.accept()?;
    let call = raw::receive(&peer)?;
    assert_eq!(raw::receive(&peer)?.name, "Ping");
    peer.send(raw::framed(REPLY, "throw", call.seqid, &[12, 0, 2, 0, 0]))?;
    assert_eq!(thrown.wait(), Err(Error::Declared(TouchyThrowError2::Second(clashes::Result {}))));
    Ok(())
}
