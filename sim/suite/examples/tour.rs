//! One program in two worlds: a small service on real sockets, and then in the simulator.
//!
//! ```sh
//! cargo run --release --example tour
//! ```
//!
//! The service is `sim/suite/src/dictation.rs`. Both worlds call its `serve` and `dictate`.

use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;
use tickwire::{Error, Result, thread};
use tickwire_sim::{Chaos, Family, Record, Simulation};
use tickwire_suite::dictation::{Build, dictate, serve};

const SEEDS: u64 = 1000;

const AUTHORS: [(&str, &str); 3] = [
    ("ann", "the quick brown fox jumps over the lazy dog"),
    ("bob", "pack my box with five dozen liquor jugs"),
    ("cyd", "how vexingly quick daft zebras jump"),
];

/// Runs a small service over loopback, then through simulated crashes and partitions, and then
/// finds and shrinks a planted bug.
#[derive(Parser)]
struct Args {
    /// Instead, print the whole timeline of this seed or record, with the bug switched on
    #[arg(long)]
    replay: Option<Record>,
}

fn main() -> ExitCode {
    let outcome = match Args::parse().replay {
        Some(record) => replay(&record),
        None => on_real_sockets().and_then(|()| in_the_simulator()).and_then(|()| with_a_bug()),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("tour: {error}");
            ExitCode::FAILURE
        }
    }
}

fn on_real_sockets() -> Result<()> {
    println!("1. On real sockets: three clients dictate to a server, a word at a time.\n");
    let server = serve("127.0.0.1:0", Build::Correct)?;
    let address = server.local_addr().to_string();
    println!("   listening on {address}");
    let clients = AUTHORS.map(|(author, sentence)| {
        let address = address.clone();
        thread::spawn(move || dictate(&address, author, sentence))
    });

    thread::sleep(Duration::from_millis(30));
    drop(server);
    println!("   the server stops in mid-sentence, and forgets everything");
    thread::sleep(Duration::from_millis(100));
    let _server = serve(&address, Build::Correct)?;
    println!("   the server is back");

    for ((author, sentence), client) in AUTHORS.into_iter().zip(clients) {
        let retries = client.join().map_err(|_| Error::other("a client panicked"))??;
        println!("   {author} is done after {retries} retries: {sentence}");
    }
    Ok(())
}

/// The same service on four simulated hosts. The seed draws the schedule, latencies and faults.
fn simulation(build: Build, chaos: Chaos) -> Simulation {
    Simulation::new(move |sim| {
        sim.host("server", move || serve("0.0.0.0:7000", build)?.closed().wait());
        let clients = AUTHORS.map(|(author, sentence)| {
            sim.client(author, move || dictate("server:7000", author, sentence))
        });
        sim.chaos(chaos.clone());
        clients.into_iter().try_for_each(|client| client.wait().map(drop))
    })
}

fn a_bad_minute() -> Chaos {
    Chaos::default().crash(["server"]).calm_after(Duration::from_secs(60))
}

fn in_the_simulator() -> Result<()> {
    println!("\n2. In the simulator: the same functions, in {SEEDS} worlds where things break.\n");
    let mut sweep = simulation(Build::Correct, a_bad_minute()).sweep(0..SEEDS);
    if let Some(failure) = sweep.failure.take() {
        return Err(Error::other(failure));
    }
    let [kills, cuts, partitions, resets] =
        [Family::Kill, Family::PowerCut, Family::Partition, Family::Reset]
            .map(|family| sweep.faults(family));
    println!("   {kills} kills, {cuts} power cuts, {partitions} partitions and {resets} resets");
    println!("   {} simulated minutes in {:.1?}", sweep.elapsed.as_secs() / 60, sweep.took);
    println!("   every sentence arrived intact on all {} seeds", sweep.passed);
    ensure(kills > 0 && partitions > 0, "the sweep met no crash, or no partition")
}

fn with_a_bug() -> Result<()> {
    println!("\n3. With a planted bug: the server no longer checks that a word is the next one.\n");
    let calm = simulation(Build::WithPlantedBug, Chaos::none()).sweep(0..100);
    ensure(calm.failure.is_none(), "the bug should hide while nothing breaks")?;
    println!("   while nothing breaks, it passes all {} seeds", calm.passed);

    let simulation = simulation(Build::WithPlantedBug, a_bad_minute());
    let sweep = simulation.sweep(0..SEEDS);
    let found = sweep.failure.ok_or_else(|| Error::other("no seed found the bug"))?;
    let mut failure = simulation.shrink(&found);
    ensure(failure.message.contains("but the server wrote"), &failure.to_string())?;
    let again = simulation.replay(&failure.record);
    let is_alike = again
        .result
        .as_ref()
        .is_err_and(|again| (again.at, &again.message) == (failure.at, &failure.message));
    ensure(is_alike, "the shrunk run did not fail again in the same way")?;
    println!(
        "   with faults, seed {} finds it. This is the report that a test would give:\n",
        failure.seed
    );

    failure.replay =
        Some(format!("cargo run --release --example tour -- --replay {}", failure.record));
    failure.to_string().lines().for_each(|line| println!("   | {line}"));
    let page = again.save(&std::env::current_exe()?.with_file_name("tour-timeline"))?;
    println!("\nAll three stages passed. The timeline of that failure is {}", page.display());
    Ok(())
}

fn replay(record: &Record) -> Result<()> {
    let run = simulation(Build::WithPlantedBug, a_bad_minute()).replay(record);
    print!("{}", run.trace.unwrap_or_default());
    run.result.map_err(|failure| Error::other(failure.message))
}

fn ensure(holds: bool, problem: &str) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::other(problem)) }
}
