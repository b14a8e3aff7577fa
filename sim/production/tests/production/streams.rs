//! A channel keeps its guarantees under TLS.

use tickwire::bytes::Bytes;
use tickwire::net::SocketOptions;
use tickwire::{
    Channel, ChannelLimits, Client, Context, EventLoopGroup, Handler, Pipeline, Result, Server,
    TlsFailure, UserEvent, thread,
};
use tickwire_production::Authority;
use tickwire_suite::{LOOPBACK, Recorder, Transcript, apply, echo, ms, on_both, pattern, secs};

use crate::rig::{Rig, Witness, expect_failure, lines};

/// Connects a client to a server, each with its stages above TLS and with small socket buffers.
fn pair<A, B, In, Out: 'static>(
    group: &EventLoopGroup,
    server: impl Fn(Pipeline<'_>) -> Pipeline<'_, A, B> + Send + Sync + 'static,
    client: impl Fn(Pipeline<'_>) -> Pipeline<'_, In, Out> + Send + Sync + 'static,
) -> Result<Channel<Out>> {
    let (root, small) = (Authority::new("root"), Some(32 << 10));
    let options = SocketOptions { send_buffer: small, receive_buffer: small, ..Default::default() };
    let (server_tls, client_tls) = (root.server(), root.client());
    let listener = Server::builder(group).options(options.clone());
    let listener = listener.pipeline(move |p| server(p.tls(&server_tls))).bind(LOOPBACK).wait()?;
    let client =
        Client::builder(group).options(options).pipeline(move |p| client(p.tls(&client_tls)));
    client.connect(listener.local_addr()).wait()
}

fn collecting<'a>(p: Pipeline<'a>, chunks: &Transcript<Bytes>) -> Pipeline<'a> {
    let chunks = chunks.clone();
    p.on_read(move |_, chunk| {
        chunks.push(chunk);
        Ok(())
    })
}

#[apply(on_both)]
#[seeds(10)]
fn writes_of_every_size_arrive_in_order_and_their_promises_finish_in_order() -> Result<()> {
    let (group, finished) = (EventLoopGroup::new(2)?, Transcript::<usize>::default());
    let (chunks, mut rest) = (Transcript::default(), pattern(300_000));
    let sink = chunks.clone();
    let channel = pair(&group, echo, move |p| collecting(p, &sink))?;
    for (number, size) in
        [1, 0, 16_383, 2, 16_384, 0, 16_385, 5, 100_000, 7].into_iter().enumerate()
    {
        channel.write(rest.split_to(3))?;
        let finished = finished.clone();
        let note = move |outcome: Result<()>| outcome.map(|()| finished.push(number)).unwrap();
        channel.send_watched(rest.split_to(size)).finally(note);
    }
    channel.write(rest)?;
    channel.shutdown_output();
    channel.closed().wait()?;
    assert!(chunks.drain().concat() == pattern(300_000));
    finished.expect(0..10);
    Ok(())
}

#[tickwire_sim::test(seeds = 5)]
fn a_peer_that_does_not_read_stops_the_writer_and_loses_nothing() -> Result<()> {
    let (group, chunks) = (EventLoopGroup::new(2)?, Transcript::default());
    let sink = chunks.clone();
    let channel = pair(&group, echo, move |p| collecting(p, &sink))?;
    channel.pause_reading();
    let mut sent = 0;
    while channel.writable().wait_timeout(secs(10)).is_ok() {
        channel.send(pattern(10_000))?;
        sent += 10_000;
        assert!(sent < 1 << 20, "the server keeps reading");
    }
    channel.shutdown_output();
    channel.resume_reading();
    channel.closed().wait()?;
    assert!(chunks.drain().concat() == pattern(10_000).repeat(sent / 10_000));
    Ok(())
}

#[apply(on_both)]
#[seeds(10)]
fn a_reply_that_is_owed_follows_the_clients_close_notify() -> Result<()> {
    let (group, seen) = (EventLoopGroup::new(2)?, Transcript::new());
    let slow = EventLoopGroup::builder().threads(1).tasks_only().build()?;
    let heard = seen.clone();
    let channel = pair(
        &group,
        move |p| {
            p.codec(lines()).offload(&slow, |p| {
                p.on_read(|ctx, line| {
                    thread::sleep(ms(20));
                    ctx.send(line);
                    Ok(())
                })
            })
        },
        move |p| p.codec(lines()).handler(Recorder::new(&heard)),
    )?;
    channel.write("late".into())?;
    channel.shutdown_output();
    seen.expect(["active", "event Session", "read \"late\"", "input_closed", "inactive"]);
    assert!(channel.send("more".into()).is_err());
    channel.closed().wait()
}

#[apply(on_both)]
#[seeds(10)]
fn a_graceful_shutdown_ends_sessions_in_order_and_does_not_wait_for_handshakes() -> Result<()> {
    let root = Authority::new("root");
    let (rig, clients) = (Rig::new(&root.server())?, EventLoopGroup::new(1)?);
    let _stalled = tickwire_suite::Peer::connect(rig.address)?;
    let tls = root.client();
    let channel =
        Client::builder(&clients).pipeline(move |p| p.tls(&tls)).connect(rig.address).wait()?;
    rig.above.sessions.next();
    rig.group.shutdown().wait()?;
    channel.closed().wait()?;
    assert!(rig.below.errors.drain().iter().all(|error| !error.to_string().contains("timeout")));
    Ok(())
}

#[apply(on_both)]
#[seeds(5)]
fn an_offloaded_decoder_takes_no_truncated_line_for_a_line() -> Result<()> {
    let (root, group, seen) = (Authority::new("root"), EventLoopGroup::new(1)?, Transcript::new());
    let away = EventLoopGroup::builder().threads(1).tasks_only().build()?;
    let (server_tls, client_tls, heard) = (root.server(), root.client(), seen.clone());
    let server = Server::builder(&group).pipeline(move |p| {
        let recorder = Recorder::new(&heard).taking_errors();
        p.tls(&server_tls).offload(&away, |p| p.codec(lines()).handler(recorder))
    });
    // An end of output from below the stage has no `close_notify`.
    let client = Client::builder(&group).pipeline(move |p| p.handler(CutOnEvent).tls(&client_tls));
    let channel = client.connect(server.bind(LOOPBACK).wait()?.local_addr()).wait()?;
    channel.send_watched("pay 1\npay 10".into()).wait()?;
    channel.fire(());
    seen.expect(["active", "event Session", "read \"pay 1\""]);
    seen.expect(["error Tls(Truncated)", "input_closed", "inactive"]);
    Ok(())
}

struct CutOnEvent;

impl Handler for CutOnEvent {
    type In = Bytes;
    type Out = Bytes;

    fn user_event(&mut self, ctx: &mut Context<Self>, _: UserEvent) -> Result<()> {
        ctx.shutdown_output();
        Ok(())
    }
}

#[apply(on_both)]
#[seeds(5)]
fn a_stream_that_the_hard_cap_has_cut_does_not_end_as_a_whole_one() -> Result<()> {
    let (root, group, above) =
        (Authority::new("root"), EventLoopGroup::new(1)?, Witness::default());
    let (server_tls, client_tls, witness) = (root.server(), root.client(), above.clone());
    let server =
        Server::builder(&group).pipeline(move |p| p.tls(&server_tls).handler(witness.clone()));
    let limits = ChannelLimits { max_pending: 64 << 10, ..Default::default() };
    let client = Client::builder(&group).limits(limits).pipeline(move |p| p.tls(&client_tls));
    let channel = client.connect(server.bind(LOOPBACK).wait()?.local_addr()).wait()?;
    // None of these reaches the channel before the task returns.
    let flood = async move { (0..100).try_for_each(|_| channel.send(pattern(10_000))) };
    assert!(group.next().spawn(flood).wait()?.unwrap_err().to_string().contains("max_pending"));
    expect_failure(&above.errors.next(), TlsFailure::Truncated, "no close_notify");
    Ok(())
}
