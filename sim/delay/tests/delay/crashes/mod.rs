//! Nothing is lost: a busy store meets every fault of a disk, a process and a clock, at any moment.
//!
//! Segments are tiny, so that compaction is always at work. To sweep further:
//!
//! ```sh
//! TICKWIRE_SEEDS=100000 cargo test --release -p tickwire-delay-sim --test delay crashes::no_fault
//! ```

mod client;
mod oracle;

use std::sync::Arc;

use tickwire::sync::Mutex;
use tickwire::{EventLoopGroup, Result, fs, sometimes, thread};
use tickwire_delay::{LogOptions, Store};
use tickwire_sim::{Chaos, Family, Sim, Simulation};
use tickwire_suite::{ms, secs};

use self::client::Client;
use self::oracle::{Oracle, Phase};

const HOST: &str = "store";
const DIR: &str = "/var/lib/tasks";
const QUEUES: [&str; 2] = ["red", "blue"];

type Shared = Arc<Mutex<Oracle>>;

#[tickwire_sim::test(seeds = 20)]
fn no_fault_loses_hastens_or_revives_a_task(sim: &Sim) -> Result<()> {
    story(*sim)
}

#[test]
fn the_story_reaches_every_rare_path_of_the_log() {
    let sweep = Simulation::new(|sim| story(*sim)).sweep(100..160).unwrap();
    let ours = |module: &str| {
        module.starts_with("tickwire_delay::log") || module.starts_with(module_path!())
    };
    let missed = sweep.unreached().into_iter().filter(|mark| ours(mark.module));
    assert_eq!(missed.map(|mark| mark.name).collect::<Vec<_>>(), [""; 0]);
}

fn story(sim: Sim) -> Result<()> {
    let oracle = Shared::default();
    let theirs = oracle.clone();
    sim.host(HOST, move || serve(sim, &theirs));
    if sim.chance(0.5) {
        // Most calls are over in microseconds, and would hardly ever be struck.
        sim.delay_disk(HOST, ms(2));
    }
    if sim.chance(0.5) {
        // These strike just after a write or a sync, where the ones below strike at drawn times.
        let families = [Family::FullDisk, Family::DiskError, Family::Descriptors, Family::Stall];
        let chaos = families.into_iter().fold(Chaos::none(), |chaos, it| chaos.on(it, [HOST]));
        sim.chaos(chaos.with(Family::RarePaths).crash([HOST]).longest_outage(ms(200)));
    }
    for _ in 0..sim.random(1..12) {
        let longest = if sim.chance(0.5) { 600 } else { 60 };
        thread::sleep(ms(sim.random(0..longest)));
        strike(sim, &oracle);
    }
    sim.calm();
    sim.free_disk(HOST);
    sim.restore_disk(HOST);
    sim.power_cut(HOST);
    oracle.lock().is_draining = true;
    sim.restart(HOST);
    sim.wait_for_exit(HOST);
    oracle.lock().expect_empty();
    Ok(())
}

fn strike(sim: Sim, oracle: &Shared) {
    let outage = || thread::sleep(ms(sim.random(0..150)));
    match sim.random(0..10) {
        kind @ 0..4 => {
            let phase = oracle.lock().phase;
            sometimes!(phase == Phase::Opening, "a crash strikes during recovery");
            sometimes!(phase == Phase::Closing, "a crash strikes as the store closes");
            match kind {
                0 => sim.kill(HOST),
                1 => sim.power_cut_losing_all(HOST),
                _ => sim.power_cut(HOST),
            }
            sim.restart(HOST);
        }
        kind @ 4..8 => {
            match (kind, sim.chance(0.5)) {
                (4 | 5, _) => sim.fail_disk_syncs(HOST),
                (6, true) => sim.fail_disk_writes(HOST),
                (6, false) => sim.fail_disk_reads(HOST),
                _ => sim.fill_disk(HOST, sim.random(0..2000)),
            }
            outage();
            // A full disk is often left so, for the faults that follow.
            if kind != 7 || sim.chance(0.5) {
                sim.restore_disk(HOST);
                sim.free_disk(HOST);
            }
        }
        8 => sim.step_clock_forward(HOST, ms(sim.random(1..2000))),
        _ => {
            let (step, mut oracle) = (ms(sim.random(1..2000)), oracle.lock());
            oracle.stepped_back += step;
            sim.step_clock_back(HOST, step);
        }
    }
}

/// Uses the store, and opens it again whenever it stops or has been used for a while.
fn serve(sim: Sim, oracle: &Shared) -> Result<()> {
    let group = EventLoopGroup::builder().threads(1).tasks_only().build()?;
    loop {
        oracle.lock().phase = Phase::Opening;
        let options = LogOptions::default().segment_size(sim.random(512..3000));
        let store = match Store::open_log(&group, DIR, options).wait() {
            Ok(store) => store,
            Err(error) => {
                client::expect_disk_fault(&error);
                thread::sleep(ms(20));
                continue;
            }
        };
        oracle.lock().phase = Phase::Serving;
        let is_draining = oracle.lock().is_draining;
        let clients = QUEUES.map(|name| {
            let client = Client::new(sim, store.queue(name).unwrap(), oracle.clone());
            thread::spawn(move || if is_draining { client.drain() } else { client.work() })
        });
        let ended = clients.map(|client| client.join().unwrap());
        oracle.lock().phase = Phase::Closing;
        let closed = store.close().wait();
        if is_draining {
            ended.into_iter().chain([closed]).collect::<Result<()>>()?;
            return expect_shrunk(&group);
        }
        closed.inspect_err(client::expect_disk_fault).ok();
    }
}

/// With no task left, the log is down to a few records.
fn expect_shrunk(group: &EventLoopGroup) -> Result<()> {
    let store = Store::open_log(group, DIR, LogOptions::default().segment_size(512)).wait()?;
    thread::sleep(secs(1));
    store.close().wait()?;
    let sizes = fs::read_dir(DIR)?.map(|entry| Ok(entry?.metadata()?.len()));
    let sizes = sizes.collect::<Result<Vec<_>>>()?;
    assert!(sizes.len() == 2 && sizes.iter().sum::<u64>() < 200, "its files have {sizes:?} bytes");
    Ok(())
}
