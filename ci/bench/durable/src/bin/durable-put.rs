//! Fills a new store with 100 puts in flight. The harness times the whole process.

use std::path::PathBuf;

use clap::Parser;
use tickwire::{EventLoopGroup, Result};
use tickwire_delay::Store;

#[derive(Parser)]
struct Arguments {
    dir: PathBuf,
    tasks: u64,
}

fn main() -> Result<()> {
    let Arguments { dir, tasks } = Arguments::parse();
    let queue = Store::open(&EventLoopGroup::new(1)?, dir).wait()?.queue("q")?;
    durable::put(&queue, (0..tasks).map(durable::task), 100)?;
    assert_eq!(queue.stats().wait()?.delayed, Some(tasks));
    queue.store().close().wait()
}
