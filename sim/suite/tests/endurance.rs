//! The tour's service under every fault family. It is a binary of its own, to count allocations.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicIsize, Ordering::Relaxed};
use std::time::Duration;

use tickwire::{Result, thread};
use tickwire_sim::{Chaos, Family, Sim, Simulation, test_name};
use tickwire_suite::dictation::{Build, dictate, serve};

struct Counting;

static LIVE_BYTES: AtomicIsize = AtomicIsize::new(0);

// SAFETY: the system's allocator does all the work.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        LIVE_BYTES.fetch_add(layout.size() as isize, Relaxed);
        // SAFETY: the caller's promises are passed on.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        LIVE_BYTES.fetch_sub(layout.size() as isize, Relaxed);
        // SAFETY: as above.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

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

#[test]
fn the_service_outlives_every_fault_and_no_run_leaves_memory_behind() {
    const WARM: u64 = 100;
    // The list of pooled stacks may still grow.
    const POOL_SLACK: isize = 2048;
    let simulation = Simulation::new(service).seeds(300);
    simulation.test(test_name!(the_service_outlives_every_fault_and_no_run_leaves_memory_behind));

    let seeds = std::env::var("ENDURANCE_SEEDS").map_or(500, |count| count.parse().unwrap());
    simulation.sweep(0..WARM).unwrap();
    let before = LIVE_BYTES.load(Relaxed);
    for seed in WARM..seeds {
        simulation.run(seed).unwrap();
        let grown = LIVE_BYTES.load(Relaxed) - before;
        assert!(grown < POOL_SLACK, "{grown} bytes are left after seed {seed}");
    }
}
