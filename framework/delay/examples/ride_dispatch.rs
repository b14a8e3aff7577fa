//! Ride dispatch: an order that finds no driver is tried again every two seconds, through any crash.
//!
//! ```sh
//! cargo run --example ride_dispatch -- /tmp/rides --order ann --order bo  # then `kill -9` it
//! cargo run --example ride_dispatch -- /tmp/rides --driver kim --driver lee
//! ```
//!
//! The second run is told of no order, and dispatches both.

use std::ffi::OsString;
use std::time::Duration;

use clap::Parser;
use tickwire::sync::Mutex;
use tickwire::{EventLoopGroup, Result, signal};
use tickwire_delay::{Outcome, Store, Task};

/// Finds drivers for orders, until it is interrupted.
#[derive(Parser)]
struct Arguments {
    /// A directory; or a redis:// or amqp:// URL, given that feature
    store: OsString,
    /// A rider who orders a car now
    #[arg(long = "order", value_name = "RIDER")]
    orders: Vec<String>,
    /// A driver who is free
    #[arg(long = "driver", value_name = "NAME")]
    drivers: Vec<String>,
    /// The pause between two searches
    #[arg(long, value_name = "MILLISECONDS", default_value_t = 2000)]
    every: u64,
}

fn main() -> Result<()> {
    let Arguments { store, orders, drivers, every } = Arguments::parse();
    let group = EventLoopGroup::new(1)?;
    let interrupted = signal::termination(group.next())?;
    let rides = Store::open(&group, store).wait()?.queue("rides")?;

    for rider in orders {
        // With the rider as its id, an order that is sent twice is taken once.
        let put = rides.put(Task::new("to the airport").id(&rider)).wait()?;
        println!("{rider}: {}", if put.is_duplicate { "ordered already" } else { "ordered" });
    }

    let (free, pause) = (Mutex::new(drivers), Duration::from_millis(every));
    let worker = rides.worker().max_attempts(1000).start(move |order| {
        let (rider, trip) = (order.id(), String::from_utf8_lossy(order.body()));
        let Some(driver) = free.lock().pop() else {
            println!("{rider}: search {} finds no driver", order.attempt());
            return Ok(Outcome::Retry(pause.into()));
        };
        println!("{rider}: {driver} drives {trip}");
        Ok(Outcome::Done)
    })?;

    // A worker also stops by itself, if its store does.
    let stopped = worker.stopped();
    interrupted.finally(move |_| drop(worker));
    stopped.wait()?;
    rides.store().close().wait()
}
