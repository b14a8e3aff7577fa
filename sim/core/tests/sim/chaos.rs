//! Faults drawn from the seed, and the repeatability of runs.

use std::collections::BTreeSet;
use std::net::Shutdown;
use std::sync::Arc;

use tickwire::Result;
use tickwire::platform::{self, KeepAlive, SocketOptions};
use tickwire::thread::sleep;
use tickwire_sim::{Chaos, EventKind, Family, Fault, Record, Sim, Simulation};

use crate::wire::*;

fn echo_with_retries() -> Result<()> {
    let keep_alive = Some(KeepAlive { idle: secs(5), interval: secs(1), probes: 3 });
    let options = SocketOptions { keep_alive, ..Default::default() };
    let mut done = 0;
    while done < 30 {
        let mut session = || -> Result<()> {
            let ip = platform::current().network.resolve("server")?[0];
            let wire = Wire::start((ip, PORT).into(), &options)?.established()?;
            while done < 30 {
                wire.send(&[done; 40])?;
                assert_eq!(wire.receive_exactly(40)?, [done; 40]);
                done += 1;
            }
            Ok(())
        };
        if session().is_err() {
            sleep(ms(500));
        }
    }
    Ok(())
}

pub(crate) fn service(sim: &Sim, chaos: Chaos) -> Result<()> {
    sim.host("server", || {
        while echo().is_err() {
            sleep(ms(100));
        }
        Ok(())
    });
    sim.chaos(chaos.calm_after(secs(60)));
    sim.client("client", echo_with_retries).wait()
}

pub(crate) fn everything() -> Chaos {
    Family::ALL.iter().copied().fold(Chaos::none(), Chaos::with)
}

fn faults_of(simulation: &Simulation, seed: u64) -> Vec<Fault> {
    let trace = simulation.record(seed).trace.unwrap();
    let fault = |kind| if let EventKind::Fault(fault) = kind { Some(fault) } else { None };
    trace.events().filter_map(|event| fault(event.kind)).collect()
}

#[tickwire_sim::test(seeds = 500)]
fn a_client_that_retries_outlives_every_fault(sim: &Sim) -> Result<()> {
    service(sim, everything())?;
    assert!(sim.elapsed() < secs(300));
    Ok(())
}

#[test]
fn each_family_draws_its_own_faults_and_no_others() {
    for (family, expected) in [
        (Family::Kill, "Kill Restart"),
        (Family::PowerCut, "PowerCut Restart"),
        (Family::Terminate, "Restart Terminate"),
        (Family::Descriptors, "LimitDescriptors"),
        (Family::Partition, "Heal Isolate Partition PartitionOneWay Rejoin"),
        (Family::Reset, "Reset"),
        (Family::Clog, "Clog"),
        (Family::Loss, "Loss"),
        (Family::Lookup, "DelayLookups FailLookups RestoreLookups"),
        (Family::Pause, "Pause Resume"),
        (Family::Stall, "Stall"),
        (Family::Clock, "Drift StepClock"),
        (Family::Spurious, "Interrupt Spurious"),
        (Family::Bandwidth, "Bandwidth"),
        (Family::StaleRecords, "RestoreLookups StaleRecords"),
    ] {
        let simulation = Simulation::new(move |sim| service(sim, Chaos::none().with(family)));
        let faults = (0..40).flat_map(|seed| faults_of(&simulation, seed));
        let name = |fault| format!("{fault:?}").split('(').next().unwrap().to_owned();
        let names: BTreeSet<_> = faults.map(name).collect();
        assert_eq!(Vec::from_iter(names).join(" "), expected);
    }
}

/// What `observe` gives over many seeds under one family, and then after the calm.
fn observed<T: Ord + Send + 'static>(
    family: Family,
    observe: fn(&Wire) -> Result<T>,
) -> [Vec<T>; 2] {
    let simulation = Simulation::new(move |sim| {
        sim.exact(ms(0));
        sim.host("server", echo);
        sim.set_bandwidth("test", "server", 1 << 20);
        sleep(ms(1));
        let wire = Wire::connect("server")?;
        sim.chaos(Chaos::none().on(family, ["test"]));
        let during = (0..30).map(|_| observe(&wire)).collect::<Result<Vec<_>>>()?;
        sim.calm();
        Ok((during, observe(&wire)?))
    });
    let (during, after): (Vec<_>, Vec<_>) =
        (0..120).map(|seed| simulation.run(seed).unwrap()).unzip();
    [BTreeSet::from_iter(during.into_iter().flatten()), BTreeSet::from_iter(after)]
        .map(Vec::from_iter)
}

#[test]
fn chaos_narrows_a_link_and_gives_it_back_its_own_bandwidth() {
    let [during, after] = observed(Family::Bandwidth, |wire| {
        let start = tickwire::time::Instant::now();
        wire.send(&[0; 4096])?;
        wire.receive_exactly(4096)?;
        Ok(start.elapsed().as_millis())
    });
    assert_eq!((during, after), (vec![3, 15, 62, 250, 1000], vec![3]));
}

#[test]
fn chaos_puts_a_stale_record_first() {
    let [during, after] = observed(Family::StaleRecords, |_| {
        sleep(ms(50));
        Ok(format!("{:?}", platform::current().network.resolve("server")?))
    });
    assert_eq!(during, ["[10.0.0.2]", "[192.0.2.1, 10.0.0.2]"]);
    assert_eq!(after, ["[10.0.0.2]"]);
}

/// Small buffers make windows shut and open throughout.
#[tickwire_sim::test(seeds = 300)]
fn streams_in_both_directions_arrive_whole_through_every_link_fault(sim: &Sim) -> Result<()> {
    fn exchange(wire: Wire) -> Result<()> {
        let bytes: Arc<[u8]> = (0..251).collect::<Vec<u8>>().repeat(400).into();
        let (wire, sent) = (Arc::new(wire), bytes.clone());
        let writing = wire.clone();
        let writer = tickwire::thread::spawn(move || {
            sent.chunks(3000).try_for_each(|chunk| writing.send(chunk))?;
            writing.0.shutdown(Shutdown::Write)
        });
        assert!(wire.receive_exactly(bytes.len())? == *bytes && wire.receive()?.is_empty());
        Ok(writer.join().unwrap()?)
    }
    let small = || SocketOptions {
        send_buffer: Some(4096),
        receive_buffer: Some(4096),
        ..Default::default()
    };
    let server = sim.client("server", move || exchange(accept(&*listen_with(&small())?)?));
    sleep(ms(1));
    let address = (sim.address("server"), PORT).into();
    let families =
        [Family::Partition, Family::Loss, Family::Clog, Family::Bandwidth, Family::Pause];
    sim.chaos(families.into_iter().fold(Chaos::none(), Chaos::with).calm_after(secs(50)));
    exchange(Wire::start(address, &small())?.established()?)?;
    server.wait()
}

/// The number changes with the model. Every build and machine must then give the new one.
#[test]
fn the_digest_is_the_same_in_every_build() {
    let sweep = Simulation::new(|sim| service(sim, everything())).sweep(0..50).unwrap();
    assert_eq!(format!("{:016x}", sweep.digest), "9ddebb2a2f9f6038");
}

#[tickwire_sim::test]
fn a_calm_repairs_everything(sim: &Sim) -> Result<()> {
    sim.host("server", echo);
    sim.chaos(Chaos::default().crash(["server"]));
    sleep(ms(sim.random(0..5000)));
    sim.calm();
    sleep(secs(11));
    let start = sim.elapsed();
    sim.client("client", echo_with_retries).wait()?;
    assert!(sim.is_calm() && sim.elapsed() - start < secs(3));
    Ok(())
}

#[test]
fn a_seed_and_its_record_both_repeat_the_run() {
    let simulation = Simulation::new(|sim| service(sim, everything()));
    let mut digests = BTreeSet::new();
    for seed in 0..50 {
        let (plain, recorded) = (simulation.run(seed), simulation.record(seed));
        assert_eq!(plain.digest, recorded.digest);
        assert_eq!(simulation.replay(&recorded.record.unwrap()).trace, recorded.trace);
        digests.insert(plain.digest);
    }
    assert_eq!(digests.len(), 50);
}

#[test]
fn a_record_of_zeros_has_no_fault_preemption_or_split() {
    let run = Simulation::new(|sim| service(sim, everything())).replay(&Record::default());
    let eventful = |kind| match kind {
        EventKind::Arrived { bytes, .. } => bytes != 40,
        kind => matches!(kind, EventKind::Fault(_) | EventKind::Preempted),
    };
    assert!(!run.trace.unwrap().events().any(|event| eventful(event.kind)));
    assert_eq!((run.result, run.elapsed), (Ok(()), ms(62)));
}
