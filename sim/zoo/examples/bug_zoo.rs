//! Measures the simulator on the zoo: how soon it finds each bug, and how far it shrinks it.
//!
//! ```sh
//! cargo run --release --example bug_zoo -- --json --from 5000
//! ```

use std::process::ExitCode;

use clap::Parser;
use clap::builder::PossibleValuesParser;
use serde::Serialize;
use tickwire_zoo::{BUGS, Bug};

/// A bug that this many seeds do not find is given up.
const MOST_SEEDS: u64 = 100_000;

/// Finds and shrinks each bug of the zoo, and then sweeps its fix.
#[derive(Parser)]
struct Args {
    /// Only these bugs
    #[arg(value_parser = PossibleValuesParser::new(BUGS.iter().map(|bug| bug.name)))]
    names: Vec<String>,
    /// Print a line of JSON for each bug
    #[arg(long)]
    json: bool,
    /// The first seed
    #[arg(long, value_name = "SEED", default_value_t = 0)]
    from: u64,
    /// How many seeds each fix is to pass
    #[arg(long, value_name = "COUNT", default_value_t = 10_000)]
    fixed_seeds: u64,
    /// Find each bug this many times, each from the seed after the last, and print a line for each
    #[arg(long, value_name = "COUNT", default_value_t = 1)]
    times: u32,
    /// Print each shrunk report too, on standard error
    #[arg(long)]
    reports: bool,
}

#[derive(Serialize)]
struct Row {
    name: &'static str,
    seeds_to_find: u64,
    /// Faults and preemptions together, before shrinking and after.
    shrunk_from: u64,
    shrunk_to: u64,
    shrink_s: f64,
    fixed_seeds_passed: u64,
}

fn main() -> ExitCode {
    let args = Args::parse();
    if !args.json {
        println!("bug                 seeds to find  shrunk from  to  in seconds  fix passes");
    }
    let mut code = ExitCode::SUCCESS;
    for bug in BUGS
        .iter()
        .filter(|bug| args.names.is_empty() || args.names.iter().any(|name| name == bug.name))
    {
        if let Err(problem) = measure(*bug, &args) {
            eprintln!("{}: {problem}", bug.name);
            code = ExitCode::FAILURE;
        }
    }
    code
}

fn measure(bug: Bug, args: &Args) -> Result<(), String> {
    let seeds = |from: u64, count| from..from.saturating_add(count);
    let fixed = bug.simulation(true).sweep(seeds(args.from, args.fixed_seeds));
    let (buggy, mut from) = (bug.simulation(false), args.from);
    for _ in 0..args.times {
        let sweep = buggy.sweep(seeds(from, MOST_SEEDS));
        let found = sweep.failure.ok_or(format!("not found in {} seeds", sweep.passed))?;
        let start = std::time::Instant::now();
        let shrunk = buggy.shrink(&found);
        let row = Row {
            name: bug.name,
            seeds_to_find: sweep.passed + 1,
            shrunk_from: found.drawn_faults + found.preemptions,
            shrunk_to: shrunk.drawn_faults + shrunk.preemptions,
            shrink_s: start.elapsed().as_millis() as f64 / 1e3,
            fixed_seeds_passed: fixed.passed,
        };
        if let Some(other) =
            [&found, &shrunk].iter().find(|failure| !failure.message.contains(bug.symptom))
        {
            return Err(format!("it failed for another reason: {other}"));
        }
        row.print(args.json);
        if args.reports {
            eprintln!("\n{shrunk}\nrecord: {}\n", shrunk.record);
        }
        from = found.seed + 1;
    }
    fixed.failure.map_or(Ok(()), |failure| Err(format!("the fix fails: {failure}")))
}

impl Row {
    fn print(&self, json: bool) {
        let Self { name, seeds_to_find, shrunk_from, shrunk_to, shrink_s, fixed_seeds_passed } =
            self;
        match json {
            true => {
                println!("{}", serde_json::to_string(self).expect("it holds only text and numbers"))
            }
            false => println!(
                "{name:<19} {seeds_to_find:>13} {shrunk_from:>12} {shrunk_to:>3} {shrink_s:>11.2} {fixed_seeds_passed:>11}"
            ),
        }
    }
}
