//! The tour's service under every fault family. It is a binary of its own, to count allocations.

use std::alloc::System;
use std::time::Duration;

use stats_alloc::{INSTRUMENTED_SYSTEM, StatsAlloc};
use tickwire::{Result, thread};
use tickwire_sim::{Chaos, Family, Sim, Simulation, test_name};
use tickwire_suite::dictation::{Build, dictate, serve};

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

fn live_bytes() -> isize {
    let stats = ALLOCATOR.stats();
    stats.bytes_allocated as isize - stats.bytes_deallocated as isize
}

fn service(sim: &Sim) -> Result<()> {
    sim.host("server", || {
        loop {
            // It may start with no descriptor to spare.
            match serve("0.0.0.0:7000", Build::Correct) {
                Ok(server) => return server.closed().wait(),
                Err(_) => thread::sleep(Duration::from_millis(100)),
            }
        }
    });
    let clients = ["ann", "bob"].map(|author| {
        sim.client(author, move || dictate("server:7000", author, "one two three four five six"))
    });
    let chaos = Family::ALL.iter().copied().fold(Chaos::none(), Chaos::with);
    sim.chaos(chaos.on(Family::Descriptors, ["server"]).calm_after(Duration::from_secs(60)));
    clients.into_iter().try_for_each(|client| client.wait().map(drop))
}

/// On some seeds the server's bind is queued on a loop that has yet to run.
fn killed_while_starting(sim: &Sim) -> Result<()> {
    sim.host("server", || serve("0.0.0.0:7000", Build::Correct)?.closed().wait());
    for _ in 0..sim.random(1..6) {
        thread::yield_now();
    }
    sim.kill("server");
    Ok(())
}

#[test]
fn the_service_outlives_every_fault_and_no_run_leaves_memory_behind() {
    const WARM: u64 = 100;
    // The list of pooled stacks may still grow.
    const POOL_SLACK: isize = 2048;
    let simulation = Simulation::new(service).seeds(300);
    simulation.test(test_name!(the_service_outlives_every_fault_and_no_run_leaves_memory_behind));

    simulation.sweep(0..WARM).unwrap();
    let before = live_bytes();
    Simulation::new(killed_while_starting).sweep(0..100).unwrap();
    for seed in WARM..500 {
        simulation.run(seed).unwrap();
        let grown = live_bytes() - before;
        assert!(grown < POOL_SLACK, "{grown} bytes are left after seed {seed}");
    }
}
