//! Calls `getValue` through Tickwire's client with its default settings, and checks every value.

use std::time::{Duration, Instant};

use clap::Parser;
use tickwire::{EventLoopGroup, Result};
use tickwire_services::kv::KvServiceClient;
use tickwire_thrift::Client;

#[derive(Parser)]
struct Args {
    address: String,
    /// How many callers there are, each with one call in flight.
    callers: usize,
    /// Bytes in a value.
    size: usize,
    seconds: f64,
    /// Make each caller a thread that waits, and not a future on the client's loop.
    #[arg(long)]
    blocking: bool,
}

fn main() -> Result<()> {
    let Args { address, callers, size, seconds, blocking } = Args::parse();
    let group = EventLoopGroup::new(1)?;
    let kv = KvServiceClient::new(Client::builder().group(&group).build(address)?);
    let mut pairs = Vec::new();
    for caller in 0..callers {
        let key = format!("{caller:016}");
        let value: String = key.chars().cycle().take(size).collect();
        kv.set_value(&key, &value).wait()?;
        pairs.push((kv.clone(), key, value));
    }
    let (start, length) = (Instant::now(), Duration::from_secs_f64(seconds));
    let counts = if blocking {
        let threads = Vec::from_iter(pairs.into_iter().map(|(kv, key, value)| {
            std::thread::spawn(move || {
                let turns = (0..).take_while(|_| start.elapsed() < length);
                turns.inspect(|_| assert!(kv.get_value(&key).wait().unwrap() == value)).count()
            })
        }));
        threads.into_iter().map(|thread| thread.join().expect("every call succeeds")).collect()
    } else {
        let home = group.next();
        let tasks = pairs.into_iter().map(|(kv, key, value)| {
            home.spawn(async move {
                let mut calls = 0;
                while start.elapsed() < length {
                    assert!(kv.get_value(&key).await.unwrap() == value);
                    calls += 1;
                }
                calls
            })
        });
        home.all(tasks).wait()?
    };
    let calls: usize = counts.iter().sum();
    let rate = calls as f64 / start.elapsed().as_secs_f64();
    println!(r#"{{"units":{calls},"units_per_s":{rate:.1}}}"#);
    Ok(())
}
