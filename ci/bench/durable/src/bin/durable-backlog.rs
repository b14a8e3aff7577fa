//! What a large backlog costs: memory, the time to reopen, and how late other tasks are.

use std::path::PathBuf;
use std::sync::mpsc;
use std::time::{Duration, Instant, SystemTime};

use clap::{Parser, Subcommand};
use tickwire::{Error, EventLoopGroup, Result};
use tickwire_delay::{Queue, Store};

#[derive(Parser)]
struct Arguments {
    dir: PathBuf,
    #[command(subcommand)]
    step: Step,
}

#[derive(Subcommand)]
enum Step {
    /// Puts tasks that are due in an hour or two
    Fill { tasks: u64 },
    /// Opens the store, and has a worker handle further tasks that fall due for three seconds
    Reopen {
        #[arg(long, default_value_t = 10_000)]
        per_second: u32,
        /// The worker's setting
        #[arg(long, default_value_t = 1)]
        batch: usize,
    },
}

fn main() -> Result<()> {
    let Arguments { dir, step } = Arguments::parse();
    let group = EventLoopGroup::new(1)?;
    let (before, start) = (memory("RssAnon")?, Instant::now());
    let queue = Store::open(&group, dir).wait()?.queue("q")?;
    println!("opened in {:.3} s", start.elapsed().as_secs_f64());
    if let Step::Fill { tasks } = step {
        durable::put(&queue, (0..tasks).map(durable::task), 1000)?;
        println!("filled in {:.3} s", start.elapsed().as_secs_f64());
    }
    let pending = queue.stats().wait()?.delayed.unwrap_or(0).max(1);
    let (now, peak) = ((memory("RssAnon")? - before) / pending, memory("VmHWM")? / pending);
    println!("{pending} pending: {now} B each, and the process's peak is {peak} B for each");
    if let Step::Reopen { per_second, batch } = step {
        let late = lateness(&queue, per_second, batch)?;
        let [median, p99, worst] =
            [500, 990, 1000].map(|part| late[(late.len() - 1) * part / 1000]);
        println!(
            "{} delivered, late by: median {median:.2?}, 99% {p99:.2?}, worst {worst:.2?}",
            late.len()
        );
    }
    queue.store().close().wait()
}

/// From each task's due time to the start of its handler, in order.
fn lateness(queue: &Queue, per_second: u32, batch: usize) -> Result<Vec<Duration>> {
    let (count, first) = (3 * per_second, SystemTime::now() + Duration::from_secs(1));
    let (sender, handled) = mpsc::channel();
    let _worker = queue.worker().batch(batch).start(move |task| {
        sender.send(task.due().elapsed().expect("it is not early")).map_err(Error::other)
    })?;
    // The order of the puts is not that of the due times, so bodies are read from all over.
    let due =
        |n: u32| first + Duration::from_secs(u64::from(n) * 7919 % u64::from(count)) / per_second;
    let task = |n| durable::task(n as u64).id(format!("soon-{n}")).due(due(n));
    durable::put(queue, (0..count).map(task), 1000)?;
    let mut late: Vec<_> = handled.iter().take(count as usize).collect();
    late.sort();
    Ok(late)
}

/// A figure of `/proc/self/status`, in bytes.
fn memory(name: &str) -> Result<u64> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let line = status.lines().find(|line| line.starts_with(name)).unwrap_or_default();
    let kibibytes = line.split_whitespace().nth(1).unwrap_or_default().parse::<u64>();
    Ok(1024 * kibibytes.map_err(Error::other)?)
}
