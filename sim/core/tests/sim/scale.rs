//! Large worlds.

use tickwire::Result;
use tickwire::thread::sleep;
use tickwire_sim::Simulation;

use crate::wire::*;

const HOSTS: usize = 1000;
const FAN_OUT: usize = 100;

/// Connects to the next hundred hosts, and checks a greeting from each of the hundred before.
fn greet_neighbours(me: usize) -> Result<usize> {
    let listener = listen()?;
    sleep(ms(1));
    let mut wires = Vec::new();
    for step in 1..=FAN_OUT {
        wires.push(Wire::connect(&format!("host{}", (me + step) % HOSTS))?);
        wires[step - 1].send(&[step as u8])?;
    }
    let mut total = 0;
    for _ in 0..FAN_OUT {
        let wire = accept(&*listener)?;
        total += usize::from(wire.receive()?[0]);
        wires.push(wire);
    }
    sleep(secs(60));
    Ok(total)
}

#[test]
fn a_thousand_hosts_hold_a_hundred_thousand_connections() {
    let simulation = Simulation::new(|sim| {
        let names: Vec<_> = (0..HOSTS).map(|index| format!("host{index}")).collect();
        let start = |(me, name): (usize, &String)| sim.client(name, move || greet_neighbours(me));
        let hosts: Vec<_> = names.iter().enumerate().map(start).collect();
        sleep(secs(30));
        let descriptors: usize = names.iter().map(|name| sim.stats(name).descriptors).sum();
        assert_eq!(descriptors, HOSTS + 2 * HOSTS * FAN_OUT);
        hosts.into_iter().map(|host| host.wait()).sum::<Result<usize>>()
    });
    assert_eq!(simulation.run(0).unwrap(), HOSTS * FAN_OUT * (FAN_OUT + 1) / 2);
}
