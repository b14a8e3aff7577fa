//! UDP channels and blocking UDP sockets.

use std::io;
use std::net::SocketAddr;

use tickwire::codec::{Payload, Utf8};
use tickwire::net::{UdpOptions, UdpSocket};
use tickwire::thread::sleep;
use tickwire::{
    Channel, ChannelLimits, Context, Datagram, Edit, Error, ErrorKind, EventLoopGroup, Handler,
    Result, Udp, UdpBuilder,
};
use tickwire_sim::Sim;
use tickwire_suite::{
    Gate, LOOPBACK, Logs, PATIENCE, Transcript, apply, ms, on_both, panic_on_purpose, secs,
};

/// Notes what it hears, and takes every error.
struct Listen(Transcript);

impl Handler for Listen {
    type In = Datagram;
    type Out = Datagram;

    fn read(&mut self, _: &mut Context<Self>, datagram: Datagram) -> Result<()> {
        self.0.note(datagram.payload.escape_ascii());
        Ok(())
    }

    fn writability_changed(&mut self, _: &mut Context<Self>, writable: bool) -> Result<()> {
        self.0.note(format!("writable {writable}"));
        Ok(())
    }

    fn error(&mut self, _: &mut Context<Self>, error: Error) -> Result<()> {
        self.0.note(format!("{:?}", error.kind()));
        Ok(())
    }
}

fn listening(builder: UdpBuilder) -> (Udp, Transcript) {
    let seen = Transcript::new();
    let theirs = seen.clone();
    (builder.pipeline(move |p| p.handler(Listen(theirs.clone()))), seen)
}

fn shout(builder: UdpBuilder) -> Result<Channel<Datagram<String>>> {
    let udp = builder.pipeline(|p| {
        p.convert(Payload(Utf8)).on_read(|ctx, Datagram { peer, payload }| {
            if payload == "panic" {
                return panic_on_purpose();
            }
            ctx.send(Datagram::new(peer, payload.to_uppercase()));
            Ok(())
        })
    });
    udp.bind(LOOPBACK).wait()
}

fn socket() -> Result<(UdpSocket, SocketAddr)> {
    let socket = UdpSocket::bind(LOOPBACK)?;
    socket.set_read_timeout(Some(PATIENCE))?;
    let address = socket.local_addr()?;
    Ok((socket, address))
}

/// A port that refuses everyone, and that no other test can be given: its socket hears only itself.
fn closed_port() -> Result<(UdpSocket, SocketAddr)> {
    socket().and_then(|(socket, address)| Ok((socket.connect(address).map(|()| socket)?, address)))
}

fn receive(socket: &UdpSocket) -> Result<String> {
    let mut buffer = vec![0; 1 << 16];
    let length = socket.recv(&mut buffer)?;
    Ok(String::from_utf8_lossy(&buffer[..length]).into())
}

fn tight() -> ChannelLimits {
    ChannelLimits { low_water: 100, high_water: 200, max_pending: 300, ..Default::default() }
}

#[apply(on_both)]
fn one_channel_answers_each_peer_with_whole_datagrams() -> Result<()> {
    let group = EventLoopGroup::new(1)?;
    let server = shout(Udp::builder(&group))?.local_addr();
    let peers = [socket()?.0, socket()?.0];
    for (turn, text) in ["one", "", "two", &"x".repeat(65_507)].into_iter().enumerate() {
        peers[turn % 2].send_to(text.as_bytes(), server)?;
        assert_eq!(receive(&peers[turn % 2])?, text.to_uppercase());
    }
    Ok(())
}

#[apply(on_both)]
fn an_error_that_no_handler_takes_is_logged_and_costs_one_datagram() -> Result<()> {
    let (logs, group) = (Logs::capture(), EventLoopGroup::new(1)?);
    let (channel, (peer, from)) = (shout(Udp::builder(&group).max_datagram(5))?, socket()?);
    for bad in [&b"123456"[..], b"\xff", b"panic"] {
        peer.send_to(bad, channel.local_addr())?;
        peer.send_to(b"fives", channel.local_addr())?;
        assert_eq!(receive(&peer)?, "FIVES");
    }
    logs.wait_for(&format!(
        "a datagram of 6 bytes from {from} exceeds the 5 bytes of max_datagram"
    ));
    assert!(channel.is_open());
    Ok(())
}

#[apply(on_both)]
fn a_datagram_that_cannot_be_sent_fails_alone() -> Result<()> {
    let (group, (peer, to)) = (EventLoopGroup::new(1)?, socket()?);
    let (udp, seen) = listening(Udp::builder(&group));
    let channel = udp.bind(LOOPBACK).wait()?;
    let huge = channel.write_watched(Datagram::new(to, vec![0; 65_508]));
    channel.write(Datagram::new((to.ip(), 0).into(), "to port zero"))?;
    channel.send_watched(Datagram::new(to, "next")).wait()?;
    let expected = format!("cannot send 65508 bytes to {to}: Message too long");
    assert!(huge.wait().unwrap_err().to_string().starts_with(&expected));
    assert_eq!(seen.until("Io(InvalidInput)").iter().filter(|it| it.starts_with("Io")).count(), 1);
    assert_eq!(receive(&peer)?, "next");
    Ok(())
}

#[apply(on_both)]
fn a_refusal_reaches_the_handlers_and_does_not_cost_the_next_datagram() -> Result<()> {
    let (group, (_held, to)) = (EventLoopGroup::new(1)?, closed_port()?);
    let (udp, seen) = listening(Udp::builder(&group));
    let channel = udp.connect(to).wait()?;
    assert_eq!(channel.peer_addr(), to);
    channel.write(Datagram::new(to, "first"))?;
    channel.send_watched(Datagram::new(to, "second")).wait()?;
    seen.expect(["Io(ConnectionRefused)"]);
    assert!(channel.is_open());
    Ok(())
}

#[apply(on_both)]
fn a_connected_channel_hears_only_its_peer() -> Result<()> {
    let (group, (peer, to), (stranger, _)) = (EventLoopGroup::new(1)?, socket()?, socket()?);
    let (udp, seen) = listening(Udp::builder(&group));
    let channel = udp.connect(to).wait()?;
    stranger.send_to(b"stranger", channel.local_addr())?;
    peer.send_to(b"peer", channel.local_addr())?;
    seen.expect(["peer"]);
    Ok(())
}

#[apply(on_both)]
fn a_full_queue_refuses_datagrams_and_then_takes_them_again() -> Result<()> {
    let (group, (peer, to)) = (EventLoopGroup::new(1)?, socket()?);
    let (udp, seen) = listening(Udp::builder(&group).limits(tight()));
    let (channel, logs) = (udp.bind(LOOPBACK).wait()?, Logs::capture());
    let gate = Gate::holding(channel.event_loop());
    let outcomes =
        ["a", "b", "c", "d", "e", "f"].map(|text| channel.write(Datagram::new(to, text)));
    assert_eq!(
        outcomes.map(|it| it.err().map(|e| e.kind()))[4..],
        [None, Some(ErrorKind::Overloaded)]
    );
    assert!(channel.is_open() && !channel.is_writable());
    logs.wait_for("drops datagrams from other threads");
    gate.open();
    channel.flush();
    channel.writable().wait()?;
    seen.expect(["writable false", "writable true"]);
    channel.send(Datagram::new(to, "g"))?;
    assert_eq!([(); 6].map(|()| receive(&peer).unwrap()), ["a", "b", "c", "d", "e", "g"]);
    Ok(())
}

#[apply(on_both)]
fn a_handler_that_overfills_the_queue_hears_of_it_once() -> Result<()> {
    let (group, (peer, _), seen) = (EventLoopGroup::new(1)?, socket()?, Transcript::new());
    let theirs = seen.clone();
    let udp = Udp::builder(&group).limits(tight()).pipeline(move |p| {
        let flood = p.on_read(|ctx, datagram| {
            (0..1000).for_each(|_| ctx.write(datagram.clone()));
            Ok(())
        });
        flood.handler(Listen(theirs.clone()))
    });
    let channel = udp.bind(LOOPBACK).wait()?;
    peer.send_to(b"go", channel.local_addr())?;
    seen.expect(["Overloaded", "writable false"]);
    channel.close().wait()?;
    assert!(!seen.drain().contains(&"Overloaded".into()));
    assert_eq!([(); 5].map(|()| receive(&peer).unwrap()), ["go"; 5]);
    Ok(())
}

#[apply(on_both)]
fn a_paused_channel_delivers_more_than_a_turn_of_datagrams_with_no_new_edge() -> Result<()> {
    let (group, (peer, to)) = (EventLoopGroup::new(1)?, socket()?);
    let (udp, seen) = listening(Udp::builder(&group));
    let channel = udp.bind(LOOPBACK).wait()?;
    channel.pause_reading();
    channel.send_watched(Datagram::new(to, "paused")).wait()?;
    for _ in 0..100 {
        peer.send_to(b"held", channel.local_addr())?;
    }
    seen.expect_no_more();
    channel.resume_reading();
    seen.expect(["held"; 100]);
    Ok(())
}

#[apply(on_both)]
fn a_close_sends_what_was_written_and_an_abort_fails_it() -> Result<()> {
    let (group, (peer, to)) = (EventLoopGroup::new(1)?, socket()?);
    let udp = Udp::builder(&group).pipeline(|p| p);
    let (aborted, closed) = (udp.bind(LOOPBACK).wait()?, udp.bind(LOOPBACK).wait()?);
    let lost = aborted.write_watched(Datagram::new(to, "lost"));
    aborted.abort().wait()?;
    assert_eq!(lost.wait().unwrap_err().kind(), ErrorKind::Closed);
    closed.write(Datagram::new(to, "last"))?;
    closed.close().wait()?;
    assert_eq!(receive(&peer)?, "last");
    let late = closed.send(Datagram::new(to, "late")).unwrap_err();
    assert_eq!(late.to_string(), format!("the channel on {} was closed", closed.local_addr()));
    Ok(())
}

#[apply(on_both)]
fn a_shutdown_closes_a_udp_channel_in_good_order() -> Result<()> {
    let group = EventLoopGroup::new(1)?;
    let channel = shout(Udp::builder(&group))?;
    group.shutdown().wait()?;
    channel.closed().wait()
}

#[apply(on_both)]
fn a_port_in_use_is_an_error_that_names_it() -> Result<()> {
    let (group, (_held, taken)) = (EventLoopGroup::new(1)?, socket()?);
    let error = Udp::builder(&group).pipeline(|p| p).bind(taken).wait().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Io(io::ErrorKind::AddrInUse));
    assert!(error.to_string().starts_with(&format!("cannot bind {taken}: ")));
    assert_eq!(Error::from(UdpSocket::bind(taken).unwrap_err()), error);
    Ok(())
}

#[apply(on_both)]
fn a_blocking_socket_reports_truncation_refusal_and_timeouts() -> Result<()> {
    let ((socket, address), (_held, closed)) = (socket()?, closed_port()?);
    socket.send_to(b"too long", address)?;
    let error = socket.recv(&mut [0; 7]).unwrap_err();
    assert_eq!(error.kind(), io::ErrorKind::InvalidData);
    let expected =
        format!("a datagram of 8 bytes from {address} exceeds the 7 bytes of the buffer");
    assert_eq!(error.to_string(), expected);
    socket.connect(closed)?;
    socket.send(b"anyone?")?;
    assert_eq!(socket.recv(&mut []).unwrap_err().kind(), io::ErrorKind::ConnectionRefused);
    socket.set_read_timeout(Some(ms(1)))?;
    assert_eq!(socket.recv(&mut []).unwrap_err().kind(), io::ErrorKind::TimedOut);
    Ok(())
}

#[apply(on_both)]
fn an_error_in_an_offloaded_or_appended_handler_costs_one_datagram() -> Result<()> {
    let (group, business, (peer, _)) =
        (EventLoopGroup::new(1)?, EventLoopGroup::new(1)?, socket()?);
    fn picky(p: tickwire::Pipeline<Datagram>) -> tickwire::Pipeline<Datagram> {
        p.on_read(|ctx, datagram| match &*datagram.payload {
            b"bad" => Err(Error::other("bad")),
            _ => {
                ctx.send(datagram);
                Ok(())
            }
        })
    }
    let offloaded = Udp::builder(&group).pipeline(move |p| p.offload(&business, picky));
    let appended = Udp::builder(&group).pipeline(|p| p).bind(LOOPBACK).wait()?;
    appended.edit(Edit::append(picky)).wait()?;
    for channel in [offloaded.bind(LOOPBACK).wait()?, appended] {
        for text in ["one", "two"] {
            peer.send_to(b"bad", channel.local_addr())?;
            peer.send_to(text.as_bytes(), channel.local_addr())?;
            assert_eq!(receive(&peer)?, text);
        }
        channel.close().wait()?;
    }
    Ok(())
}

#[apply(on_both)]
fn channels_that_share_a_port_share_its_senders() -> Result<()> {
    let (group, seen) = (EventLoopGroup::new(2)?, Transcript::default());
    let (options, theirs) = (UdpOptions { reuse_port: true, ..Default::default() }, seen.clone());
    let udp = Udp::builder(&group).options(options).pipeline(move |p| {
        let seen = theirs.clone();
        p.on_read(move |ctx, _| {
            seen.push(ctx.id());
            Ok(())
        })
    });
    let first = udp.bind(LOOPBACK).wait()?;
    let second = udp.bind(first.local_addr()).wait()?;
    for _ in 0..64 {
        socket()?.0.send_to(b"", first.local_addr())?;
    }
    let hearers = seen.take(64);
    assert!(hearers.contains(&first.id()) && hearers.contains(&second.id()));
    Ok(())
}

#[tickwire_sim::test(seeds = 10)]
fn a_channel_waits_for_a_full_socket_and_loses_nothing(sim: &Sim) -> Result<()> {
    sim.exact(ms(1));
    let counter = sim.client("far", || {
        let socket = UdpSocket::bind("0.0.0.0:53")?;
        (0..2000).try_for_each(|n| receive(&socket).map(|text| assert_eq!(text, n.to_string())))
    });
    sim.set_bandwidth("test", "far", 1000);
    let group = EventLoopGroup::new(1)?;
    let (udp, seen) = listening(Udp::builder(&group));
    let channel = udp.connect("far:53").wait()?;
    (0..2000).try_for_each(|n| channel.send(Datagram::new(channel.peer_addr(), n.to_string())))?;
    sleep(ms(10));
    assert!(channel.pending_bytes() > 100_000 && sim.stats("test").polls < 50);
    counter.wait()?;
    seen.expect(["writable false", "writable true"]);
    Ok(())
}

#[tickwire_sim::test(seeds = 10)]
fn a_flood_of_bad_datagrams_is_logged_once_a_second(_: &Sim) -> Result<()> {
    let (logs, group, (peer, _)) = (Logs::capture(), EventLoopGroup::new(1)?, socket()?);
    let server = shout(Udp::builder(&group))?.local_addr();
    for _ in 0..2 {
        (0..50).try_for_each(|_| peer.send_to(b"\xff", server).map(drop))?;
        sleep(secs(1));
    }
    assert_eq!(logs.containing("a datagram from").len(), 2);
    logs.wait_for("(after 49 unlogged errors)");
    Ok(())
}
