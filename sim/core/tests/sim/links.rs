//! Link faults and names.

use std::io::ErrorKind::*;

use tickwire::thread::sleep;
use tickwire::{Result, platform};
use tickwire_sim::Sim;

use crate::wire::*;

#[tickwire_sim::test(seeds = 1)]
fn after_a_partition_everything_arrives_late_and_in_order(sim: &Sim) -> Result<()> {
    let (near, far) = pair(sim)?;
    let start = sim.elapsed();
    near.send(b"one ")?;
    sim.partition("test", "server");
    near.send(b"two")?;
    sleep(secs(1));
    assert_eq!(kind(far.read(9)), Some(WouldBlock));
    sim.heal("server", "test");
    assert_eq!(far.receive_exactly(7)?, b"one two");
    assert_eq!(sim.elapsed() - start, ms(200 + 400 + 800 + 1));
    Ok(())
}

#[tickwire_sim::test(seeds = 1)]
fn a_long_partition_times_out_only_the_end_with_unacknowledged_data(sim: &Sim) -> Result<()> {
    let (near, far) = pair(sim)?;
    sim.isolate("server");
    near.send(b"x")?;
    assert_eq!((kind(near.receive()), sim.elapsed().as_secs()), (Some(TimedOut), 924));
    sim.rejoin("server");
    assert_eq!(kind(far.read(1)), Some(WouldBlock));
    far.send(b"x")?;
    assert_eq!(kind(far.receive()), Some(ConnectionReset));
    Ok(())
}

#[tickwire_sim::test(seeds = 1)]
fn a_one_way_partition_lets_data_through_and_loses_its_acknowledgement(sim: &Sim) -> Result<()> {
    let (near, far) = pair(sim)?;
    sim.partition_one_way("server", "test");
    near.send(b"x")?;
    assert_eq!(far.receive()?, b"x");
    sleep(secs(1));
    assert_eq!(near.0.unacknowledged(), Some(1));
    sim.heal("server", "test");
    sleep(secs(1));
    assert_eq!((near.0.unacknowledged(), kind(far.read(1))), (Some(0), Some(WouldBlock)));
    Ok(())
}

#[tickwire_sim::test(seeds = 1)]
fn clogs_bandwidth_and_a_links_own_latency_delay_packets(sim: &Sim) -> Result<()> {
    let (near, far) = pair(sim)?;
    let trip = |bytes| -> Result<_> {
        let start = sim.elapsed();
        near.send(&vec![0; bytes])?;
        far.receive_exactly(bytes)?;
        Ok(sim.elapsed() - start)
    };
    sim.clog("test", "server", secs(3));
    assert_eq!(trip(1)?, ms(3001));
    sim.set_link_latency("test", "server", ms(40)..=ms(40));
    assert_eq!(trip(1)?, ms(40));
    sim.set_bandwidth("test", "server", 10_000);
    assert_eq!(trip(5000)?, ms(540));
    Ok(())
}

#[tickwire_sim::test(seeds = 20)]
fn loss_costs_time_and_no_bytes(sim: &Sim) -> Result<()> {
    sim.host("server", echo);
    sim.set_latency(ms(1)..=ms(1));
    sim.set_loss("test", "server", 0.2);
    sim.set_loss("server", "test", 0.2);
    let wire = Wire::connect("server")?;
    for round in 0..100 {
        wire.send(&[round; 3])?;
        assert_eq!(wire.receive_exactly(3)?, [round; 3]);
    }
    assert!(sim.elapsed() > secs(2));
    Ok(())
}

#[tickwire_sim::test(seeds = 1)]
fn a_reset_reaches_both_ends(sim: &Sim) -> Result<()> {
    let (near, far) = pair(sim)?;
    sim.reset("server", "test");
    assert_eq!([kind(near.read(1)), kind(far.write(b"x"))], [Some(ConnectionReset); 2]);
    Ok(())
}

#[tickwire_sim::test(seeds = 1)]
fn records_change_and_look_ups_can_be_slow_or_fail(sim: &Sim) -> Result<()> {
    let resolve = |name| platform::current().network.resolve(name);
    sim.host("a", forever);
    assert_eq!(resolve("A")?, [sim.address("a")]);
    assert!(resolve("service").unwrap_err().to_string().contains("not known"));
    let both = [sim.address_v6("a"), sim.address("a")];
    sim.set_records("service", both);
    sim.delay_lookups("test", secs(5));
    assert_eq!((resolve("service")?, sim.elapsed()), (both.to_vec(), secs(5)));
    sim.fail_lookups("test");
    assert!(resolve("service").unwrap_err().to_string().contains("Temporary failure"));
    sim.restore_lookups("test");
    assert_eq!((resolve("service")?, sim.elapsed()), (both.to_vec(), secs(10)));
    Ok(())
}

#[tickwire_sim::test(seeds = 1)]
fn losing_the_answer_to_a_repeated_syn_harms_no_connection(sim: &Sim) -> Result<()> {
    sim.exact(ms(1));
    sim.host("server", echo);
    sim.partition("test", "server");
    let wire = Wire::start((sim.address("server"), PORT).into(), &Default::default())?;
    sim.heal("test", "server");
    // The tries at 1 s and 3 s are both held up, the second until after the first is answered.
    sim.clog("test", "server", ms(3500));
    sleep(secs(2));
    sim.clog("test", "server", secs(2));
    let wire = wire.established()?;
    sim.partition_one_way("server", "test");
    sleep(secs(1));
    sim.heal("server", "test");
    wire.send(b"hi")?;
    assert_eq!(wire.receive_exactly(2)?, b"hi");
    Ok(())
}
