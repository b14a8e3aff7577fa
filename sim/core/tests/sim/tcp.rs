//! TCP's results, errors and edges.

use std::collections::BTreeSet;
use std::io::ErrorKind::*;
use std::net::{Ipv6Addr, Shutdown};
use std::time::Duration;

use tickwire::Result;
use tickwire::platform::{self, KeepAlive, Poller, Readiness, SocketOptions, Source};
use tickwire::thread::{self, sleep};
use tickwire_sim::{Sim, Simulation};

use crate::wire::*;

fn watch(source: &mut dyn Source) -> Result<Box<dyn Poller>> {
    let mut poller = platform::current().network.poller()?;
    source.register(&mut *poller, 1)?;
    Ok(poller)
}

fn edges(poller: &mut dyn Poller) -> Vec<Readiness> {
    let mut events = Vec::new();
    poller.poll(&mut events, Some(ms(50))).unwrap();
    events.iter().map(|event| event.readiness).collect()
}

#[tickwire_sim::test]
fn a_stream_arrives_whole_and_in_order(sim: &Sim) -> Result<()> {
    sim.host("server", echo);
    let sent: Vec<u8> = (0..sim.random(1..100_000)).map(|at| (at % 251) as u8).collect();
    let wire = std::sync::Arc::new(Wire::connect("server")?);
    let (writer, bytes) = (wire.clone(), sent.clone());
    thread::spawn(move || writer.send(&bytes).unwrap());
    assert!(wire.receive_exactly(sent.len())? == sent);
    Ok(())
}

#[test]
fn some_seed_splits_a_stream_at_each_place() {
    let simulation = Simulation::new(|_| {
        let listener = listen()?;
        let near = Wire::connect("localhost")?;
        let far = accept(&*listener)?;
        near.send(b"abcde")?;
        Ok(far.receive()?.len())
    });
    let firsts: BTreeSet<_> = (0..400).map(|seed| simulation.run(seed).unwrap()).collect();
    assert_eq!(firsts, (1..=5).collect());
}

#[tickwire_sim::test(seeds = 1)]
fn full_buffers_block_the_writer_and_draining_gives_one_edge(sim: &Sim) -> Result<()> {
    let size = Some(30_000);
    let options = SocketOptions { send_buffer: size, receive_buffer: size, ..Default::default() };
    let (mut near, far) = pair_with(sim, options)?;
    assert_eq!(near.fill(), 120_000);
    let mut poller = watch(&mut *near.0)?;
    far.read(10_000)?;
    assert_eq!(edges(&mut *poller), []);
    far.read(25_000)?;
    assert_eq!(edges(&mut *poller), [Readiness::WRITABLE]);
    far.read(60_000)?;
    assert_eq!(edges(&mut *poller), []);
    Ok(())
}

#[tickwire_sim::test(seeds = 1)]
fn each_arrival_is_an_edge_and_unread_data_is_none(sim: &Sim) -> Result<()> {
    let (mut near, far) = pair(sim)?;
    let mut poller = watch(&mut *near.0)?;
    assert_eq!(edges(&mut *poller), [Readiness::WRITABLE]);
    for _ in 0..2 {
        far.send(b"x")?;
        assert_eq!(edges(&mut *poller), [Readiness::READABLE | Readiness::WRITABLE]);
        assert_eq!(edges(&mut *poller), []);
    }
    Ok(())
}

#[tickwire_sim::test(seeds = 1)]
fn a_closed_port_refuses_once(sim: &Sim) -> Result<()> {
    sim.host("server", forever);
    let mut wire = Wire::start((sim.address("server"), PORT).into(), &Default::default())?;
    assert_eq!(kind(wire.write(b"x")), Some(WouldBlock));
    let all = Readiness::READABLE
        | Readiness::WRITABLE
        | Readiness::READ_CLOSED
        | Readiness::WRITE_CLOSED
        | Readiness::ERROR;
    assert_eq!(edges(&mut *watch(&mut *wire.0)?), [all]);
    assert_eq!(wire.0.take_error()?.unwrap().kind(), ConnectionRefused);
    assert!(wire.0.take_error()?.is_none());
    Ok(())
}

#[tickwire_sim::test(seeds = 1)]
fn a_connect_to_a_host_without_power_times_out(sim: &Sim) {
    sim.host("server", echo);
    sim.power_cut("server");
    assert_eq!(kind(Wire::connect("server")), Some(TimedOut));
    assert_eq!(sim.elapsed(), secs(127));
}

#[tickwire_sim::test(seeds = 1)]
fn a_connect_across_a_partition_succeeds_at_the_retry_after_it_heals(sim: &Sim) -> Result<()> {
    sim.exact(ms(1));
    sim.host("server", echo);
    sim.partition("test", "server");
    let wire = Wire::start((sim.address("server"), PORT).into(), &Default::default())?;
    sleep(secs(4));
    sim.heal("test", "server");
    wire.established()?;
    assert_eq!(sim.elapsed(), ms(7002));
    Ok(())
}

#[tickwire_sim::test(seeds = 1)]
fn a_full_backlog_makes_further_connects_wait(sim: &Sim) -> Result<()> {
    let listener = listen_with(&SocketOptions { backlog: 1, ..Default::default() })?;
    let _within = [Wire::connect("localhost")?, Wire::connect("localhost")?];
    let beyond = Wire::start(([127, 0, 0, 1], PORT).into(), &Default::default())?;
    sleep(ms(500));
    assert_eq!(kind(beyond.0.peer_addr()), Some(NotConnected));
    accept(&*listener)?;
    beyond.established()?;
    assert_eq!(sim.elapsed(), secs(1));
    Ok(())
}

#[tickwire_sim::test(seeds = 1)]
fn old_connections_block_a_bind_only_without_reuse_address() -> Result<()> {
    let strict = SocketOptions { reuse_address: false, ..Default::default() };
    let listener = listen()?;
    assert_eq!(kind(listen()), Some(AddrInUse));
    let (near, far) = (Wire::connect("localhost")?, accept(&*listener)?);
    drop(listener);
    assert_eq!((kind(listen_with(&strict)), kind(listen())), (Some(AddrInUse), None));
    drop(far);
    sleep(ms(1));
    drop(near);
    sleep(secs(59));
    assert_eq!(kind(listen_with(&strict)), Some(AddrInUse));
    sleep(secs(2));
    assert_eq!(kind(listen_with(&strict)), None);
    Ok(())
}

#[tickwire_sim::test(seeds = 1)]
fn after_a_half_close_the_peer_can_still_reply(sim: &Sim) -> Result<()> {
    let (near, far) = pair(sim)?;
    near.0.shutdown(Shutdown::Write)?;
    assert_eq!(kind(near.write(b"x")), Some(BrokenPipe));
    assert_eq!(near.0.unacknowledged(), Some(1));
    assert_eq!(far.receive()?, b"");
    far.send(b"reply")?;
    assert_eq!(near.receive()?, b"reply");
    assert_eq!(near.0.unacknowledged(), Some(0));
    Ok(())
}

#[tickwire_sim::test(seeds = 1)]
fn a_close_delivers_what_is_queued(sim: &Sim) -> Result<()> {
    let (near, far) = pair(sim)?;
    let sent = near.fill();
    drop(near);
    assert_eq!(far.receive_exactly(sent)?.len(), 512 << 10);
    assert_eq!(far.receive()?, b"");
    Ok(())
}

#[tickwire_sim::test(seeds = 1)]
fn a_close_with_unread_data_resets_and_loses_what_is_queued(sim: &Sim) -> Result<()> {
    let (near, far) = pair(sim)?;
    far.send(b"unread")?;
    near.fill();
    drop(near);
    sleep(ms(5));
    assert_eq!(far.read(1 << 20)?.len(), 256 << 10);
    assert_eq!(kind(far.read(1)), Some(ConnectionReset));
    assert_eq!(far.read(1)?, b"");
    Ok(())
}

#[tickwire_sim::test(seeds = 1)]
fn the_second_write_to_a_closed_peer_is_a_broken_pipe(sim: &Sim) -> Result<()> {
    let (near, far) = pair(sim)?;
    drop(far);
    sleep(ms(5));
    assert_eq!(near.write(b"x")?, 1);
    sleep(ms(5));
    assert_eq!(kind(near.write(b"x")), Some(BrokenPipe));
    Ok(())
}

#[tickwire_sim::test(seeds = 1)]
fn linger_zero_makes_a_close_a_reset(sim: &Sim) -> Result<()> {
    let options = SocketOptions { linger: Some(Duration::ZERO), ..Default::default() };
    let (near, far) = pair_with(sim, options)?;
    drop(near);
    assert_eq!(kind(far.receive()), Some(ConnectionReset));
    Ok(())
}

#[tickwire_sim::test(seeds = 1)]
fn a_user_timeout_bounds_the_wait_for_an_acknowledgement(sim: &Sim) -> Result<()> {
    let options = SocketOptions { user_timeout: Some(secs(5)), ..Default::default() };
    let (near, _far) = pair_with(sim, options)?;
    sim.partition("test", "server");
    let start = sim.elapsed();
    near.send(b"x")?;
    assert_eq!((kind(near.receive()), sim.elapsed() - start), (Some(TimedOut), secs(5)));
    Ok(())
}

#[tickwire_sim::test(seeds = 1)]
fn keep_alive_spares_a_live_peer_and_notices_a_silent_one(sim: &Sim) -> Result<()> {
    let keep_alive = Some(KeepAlive { idle: secs(10), interval: secs(2), probes: 3 });
    let (near, _far) = pair_with(sim, SocketOptions { keep_alive, ..Default::default() })?;
    sleep(secs(101));
    assert_eq!(kind(near.read(1)), Some(WouldBlock));
    sim.power_cut("server");
    assert_eq!((kind(near.receive()), sim.elapsed().as_secs()), (Some(TimedOut), 116));
    Ok(())
}

#[tickwire_sim::test(seeds = 1)]
fn without_no_delay_a_small_write_waits_for_the_last_to_be_acknowledged(sim: &Sim) -> Result<()> {
    let (near, far) = pair_with(sim, SocketOptions { no_delay: false, ..Default::default() })?;
    sleep(ms(10));
    let start = sim.elapsed();
    near.send(b"a")?;
    near.send(b"b")?;
    assert_eq!((far.receive()?, sim.elapsed() - start), (b"a".to_vec(), ms(1)));
    assert_eq!((far.receive()?, sim.elapsed() - start), (b"b".to_vec(), ms(3)));
    Ok(())
}

#[tickwire_sim::test(seeds = 1)]
fn at_the_descriptor_limit_a_connection_stays_queued_with_no_new_edge(sim: &Sim) -> Result<()> {
    let mut listener = listen()?;
    let mut poller = watch(&mut *listener)?;
    let _near = Wire::connect("localhost")?;
    assert_eq!(edges(&mut *poller), [Readiness::READABLE]);
    sim.set_descriptor_limit("test", sim.stats("test").descriptors);
    assert_eq!(listener.accept().err().unwrap().raw_os_error(), Some(libc::EMFILE));
    sim.set_descriptor_limit("test", 100);
    assert_eq!(edges(&mut *poller), []);
    assert_eq!(kind(listener.accept()), None);
    Ok(())
}

#[tickwire_sim::test(seeds = 1)]
fn an_ipv6_listener_takes_ipv4_too_unless_told_not_to(sim: &Sim) -> Result<()> {
    let (network, any) = (platform::current().network, (Ipv6Addr::UNSPECIFIED, PORT).into());
    let listener = network.listen(any, &Default::default())?;
    let _near = Wire::connect("test")?;
    assert_eq!(accept(&*listener)?.0.peer_addr()?.ip().to_string(), "::ffff:10.0.0.1");
    drop(listener);
    let _listener = network.listen(any, &SocketOptions { only_v6: true, ..Default::default() })?;
    assert_eq!(kind(Wire::connect("test")), Some(ConnectionRefused));
    Wire::start((sim.address_v6("test"), PORT).into(), &Default::default())?.established()?;
    Ok(())
}

#[tickwire_sim::test(seeds = 1)]
fn polls_can_be_spurious_or_interrupted(sim: &Sim) -> Result<()> {
    let mut listener = listen()?;
    let mut poller = watch(&mut *listener)?;
    sim.spurious_readiness("test");
    assert_eq!((edges(&mut *poller).len(), kind(listener.accept())), (1, Some(WouldBlock)));
    sim.interrupt_polls("test");
    assert_eq!(kind(poller.poll(&mut Vec::new(), None)), Some(Interrupted));
    Ok(())
}

#[tickwire_sim::test(seeds = 1)]
fn the_acknowledgement_of_a_shutdown_brings_an_edge(sim: &Sim) -> Result<()> {
    let ((mut near, _far), mut events) = (pair(sim)?, Vec::new());
    let mut poller = platform::current().network.poller()?;
    // The handshake's last acknowledgement is still on its way, and would take the news along.
    sleep(ms(5));
    near.0.register(&mut *poller, 0)?;
    near.0.shutdown(Shutdown::Write)?;
    let start = sim.elapsed();
    (0..2).try_for_each(|_| poller.poll(&mut events, Some(secs(1))))?;
    assert_eq!((events.len(), sim.elapsed() - start), (2, ms(2)));
    Ok(())
}
