//! What the network does to datagrams.

use std::collections::BTreeSet;
use std::io::{self, ErrorKind};
use std::ops::Range;

use tickwire::Result;
use tickwire::net::{UdpOptions, UdpSocket};
use tickwire::sync::mpsc;
use tickwire::thread::sleep;
use tickwire_sim::{Chaos, EventKind, Family, Record, Sim, Simulation};

use crate::wire::*;

/// A socket that is connected to the host `server`, and the numbers that arrive there.
struct Link {
    socket: UdpSocket,
    arrived: mpsc::Receiver<u16>,
}

impl Link {
    fn new(sim: &Sim) -> Result<Self> {
        let (heard, arrived) = mpsc::channel();
        sim.host("server", move || {
            let (socket, mut number) = (UdpSocket::bind(("0.0.0.0", PORT))?, [0; 2]);
            loop {
                socket.recv(&mut number)?;
                let _ = heard.send(u16::from_be_bytes(number));
            }
        });
        sleep(ms(1));
        let socket = UdpSocket::bind("0.0.0.0:0")?;
        socket.connect((sim.address("server"), PORT))?;
        Ok(Self { socket, arrived })
    }

    fn exact(sim: &Sim) -> Result<Self> {
        sim.exact(ms(1));
        Self::new(sim)
    }

    fn send(&self, mut numbers: Range<u16>) -> io::Result<()> {
        numbers.try_for_each(|number| self.socket.send(&number.to_be_bytes()).map(drop))
    }

    fn arrivals(&self) -> Vec<u16> {
        sleep(secs(20));
        std::iter::from_fn(|| self.arrived.try_recv().ok()).collect()
    }
}

fn sorted(mut numbers: Vec<u16>) -> Vec<u16> {
    numbers.sort();
    numbers
}

#[tickwire_sim::test(seeds = 20)]
fn with_no_fault_each_datagram_arrives_once_in_any_order(sim: &Sim) -> Result<()> {
    let link = Link::new(sim)?;
    link.send(0..100)?;
    let arrivals = link.arrivals();
    assert!(!arrivals.is_sorted());
    assert_eq!(sorted(arrivals), Vec::from_iter(0..100));
    Ok(())
}

#[tickwire_sim::test(seeds = 20)]
fn a_lossy_link_drops_its_share_for_good(sim: &Sim) -> Result<()> {
    let link = Link::exact(sim)?;
    sim.set_loss("test", "server", 0.25);
    link.send(0..200)?;
    let arrivals = link.arrivals();
    assert!((120..180).contains(&arrivals.len()) && arrivals.is_sorted_by(|a, b| a < b));
    Ok(())
}

#[tickwire_sim::test(seeds = 1)]
fn a_link_can_repeat_datagrams(sim: &Sim) -> Result<()> {
    let link = Link::exact(sim)?;
    sim.set_duplication("test", "server", 1.0);
    link.send(0..2)?;
    sim.set_duplication("test", "server", 0.0);
    link.send(2..3)?;
    assert_eq!(link.arrivals(), [0, 0, 1, 1, 2]);
    Ok(())
}

#[tickwire_sim::test(seeds = 20)]
fn a_held_datagram_is_overtaken(sim: &Sim) -> Result<()> {
    let link = Link::exact(sim)?;
    sim.set_reordering("test", "server", 1.0, secs(5));
    link.send(0..1)?;
    sim.set_reordering("test", "server", 0.0, secs(5));
    link.send(1..3)?;
    assert_eq!(link.arrivals(), [1, 2, 0]);
    Ok(())
}

#[tickwire_sim::test(seeds = 1)]
fn a_partition_drops_what_is_sent_and_what_is_in_flight(sim: &Sim) -> Result<()> {
    let link = Link::exact(sim)?;
    link.send(0..1)?;
    sim.partition("test", "server");
    link.send(1..2)?;
    sleep(ms(5));
    sim.heal("test", "server");
    link.send(2..3)?;
    assert_eq!(link.arrivals(), [2]);
    Ok(())
}

#[tickwire_sim::test(seeds = 1)]
fn a_paused_host_keeps_what_its_buffer_holds(sim: &Sim) -> Result<()> {
    let link = Link::exact(sim)?;
    sim.pause("server");
    link.send(0..1000)?;
    sleep(ms(5));
    sim.resume("server");
    assert_eq!(link.arrivals(), Vec::from_iter(0..255));
    Ok(())
}

#[tickwire_sim::test(seeds = 1)]
fn a_clog_fills_the_send_buffer_and_loses_nothing(sim: &Sim) -> Result<()> {
    let link = Link::exact(sim)?;
    sim.clog("test", "server", secs(3));
    link.socket.set_write_timeout(Some(secs(1)))?;
    link.send(0..250)?;
    assert_eq!(kind(link.send(250..300)), Some(ErrorKind::TimedOut));
    assert!(link.arrivals().starts_with(&Vec::from_iter(0..250)));
    link.send(0..1).map_err(Into::into)
}

#[tickwire_sim::test(seeds = 1)]
fn a_killed_peer_refuses_after_a_round_trip_and_one_without_power_is_silent(
    sim: &Sim,
) -> Result<()> {
    let link = Link::exact(sim)?;
    link.socket.set_read_timeout(Some(secs(1)))?;
    sim.kill("server");
    link.send(0..1)?;
    assert_eq!(kind(link.socket.recv(&mut [])), Some(ErrorKind::ConnectionRefused));
    assert_eq!(sim.elapsed(), ms(3));
    sim.power_cut("server");
    link.send(1..2)?;
    assert_eq!(kind(link.socket.recv(&mut [])), Some(ErrorKind::TimedOut));
    sim.restart("server");
    link.send(2..3)?;
    assert_eq!(link.arrivals(), [2]);
    Ok(())
}

#[tickwire_sim::test(seeds = 1)]
fn an_ipv6_socket_hears_both_families_unless_it_is_told_not_to(sim: &Sim) -> Result<()> {
    let (both, old) = (UdpSocket::bind("[::]:1")?, UdpSocket::bind("0.0.0.0:2")?);
    assert_eq!(kind(UdpSocket::bind("0.0.0.0:1")), Some(ErrorKind::AddrInUse));
    old.send_to(b"", (sim.address("test"), 1))?;
    assert_eq!(both.recv_from(&mut [])?.1.to_string(), "[::ffff:10.0.0.1]:2");
    let only = UdpSocket::bind_with("[::]:2", &UdpOptions { only_v6: true, ..Default::default() })?;
    only.send_to(b"", "[::1]:1")?;
    assert_eq!(both.recv_from(&mut [])?.1.to_string(), "[::1]:2");
    assert_eq!(kind(only.send_to(b"", "127.0.0.1:1")), Some(ErrorKind::NetworkUnreachable));
    assert_eq!(kind(UdpSocket::bind("10.0.0.9:1")), Some(ErrorKind::AddrNotAvailable));
    Ok(())
}

#[test]
fn the_trace_follows_each_datagram() {
    let simulation = Simulation::new(|sim| {
        let socket = UdpSocket::bind("127.0.0.1:9")?;
        socket.send_to(b"hello", "127.0.0.1:9").and(socket.send_to(b"", "127.0.0.1:8"))?;
        assert_eq!(kind(socket.recv(&mut [0; 2])), Some(ErrorKind::InvalidData));
        drop(socket);
        Ok(sim.stats("test").descriptors)
    });
    let run = simulation.record(0);
    let trace = run.trace.unwrap();
    let of_udp = trace.events().filter(|event| matches!(event.kind, EventKind::Udp(_)));
    assert_eq!(
        of_udp.map(|event| trace.describe(event)).collect::<Vec<_>>(),
        [
            "binds UDP 127.0.0.1:9",
            "sends datagram 1 to 127.0.0.1:9: 5 B \"hello\"",
            "receives datagram 1",
            "sends datagram 2 to 127.0.0.1:8: 0 B \"\"",
            "datagram 2 is dropped: no socket takes it",
            "reads 2 B of datagram 1, and loses 3 B",
            "closes UDP 127.0.0.1:9",
        ]
    );
    assert_eq!(run.result, Ok(0));
}

fn under(chaos: Chaos) -> Simulation<Vec<u16>> {
    Simulation::new(move |sim| {
        sim.exact(ms(1));
        sim.chaos(chaos.clone());
        let link = Link::new(sim)?;
        for number in 0..100 {
            link.send(number..number + 1)?;
            sleep(ms(5));
        }
        Ok(link.arrivals())
    })
}

#[test]
fn each_family_does_its_own_harm() {
    let all = Vec::from_iter(0..100);
    for (family, expected) in
        [(Family::Loss, "lost"), (Family::Duplicate, "repeated"), (Family::Reorder, "reordered")]
    {
        let (simulation, mut harms) = (under(Chaos::none().with(family)), BTreeSet::new());
        for arrivals in (0..60).map(|seed| simulation.run(seed).unwrap()) {
            let distinct = BTreeSet::from_iter(&arrivals).len();
            harms.extend((distinct < all.len()).then_some("lost"));
            harms.extend((distinct < arrivals.len()).then_some("repeated"));
            harms.extend((!arrivals.is_sorted()).then_some("reordered"));
        }
        assert_eq!(Vec::from_iter(harms), [expected]);
    }
    let simulation = under(Chaos::default());
    assert_eq!(simulation.replay(&Record::default()).unwrap(), all);
    for run in (0..20).map(|seed| simulation.record(seed)) {
        assert_eq!(simulation.replay(&run.record.unwrap()).trace, run.trace);
    }
}

#[test]
fn a_run_with_no_udp_and_no_files_draws_nothing_for_them() {
    use Family::*;
    let families = [Duplicate, Reorder, SlowDisk, FullDisk, DiskError];
    let simulation = Simulation::new(move |sim| {
        sim.chaos(families.into_iter().fold(Chaos::none(), Chaos::with));
        sim.host("server", echo);
        Ok(Wire::connect("server")?.send(b"hello")?)
    });
    let sweep = simulation.sweep(0..20).unwrap();
    assert_eq!(families.map(|family| sweep.faults(family)), [0; 5]);
    assert_eq!(sweep.without_effect(), []);
}
