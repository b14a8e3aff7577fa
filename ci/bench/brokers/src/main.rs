//! Puts or takes tasks on a server, 100 at a time, and prints the rate.
//!
//! `brokers tickwire|plain put|take COUNT URL`

mod plain_rabbitmq;
mod plain_redis;

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use tickwire::{EventLoopGroup, Promise};
use tickwire_delay::{Put, Queue, Store, Task};

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

const IN_FLIGHT: u64 = 100;
const BODY_BYTES: usize = 100;

/// A client of a new queue.
trait Contestant {
    /// Puts tasks durably. They are due at once, or else in one to two hours.
    fn put(&mut self, count: u64, are_due: bool) -> Result;

    /// Takes tasks, checks each, and then removes it.
    fn take(&mut self, count: u64) -> Result;
}

fn main() -> Result {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [who, workload, count, url] = &arguments[..] else {
        return Err("expected tickwire|plain put|take COUNT URL".into());
    };
    let (count, name): (u64, _) = (count.parse()?, format!("{:016x}", tickwire::random::u64()));
    let mut client: Box<dyn Contestant> = match (&**who, url.strip_prefix("amqp://")) {
        ("tickwire", _) => {
            Box::new(Store::open(&EventLoopGroup::new(1)?, url).wait()?.queue(&name)?)
        }
        (_, Some(address)) => Box::new(plain_rabbitmq::Client::connect(address, name)?),
        (_, None) => Box::new(plain_redis::Client::connect(url, name)?),
    };
    // Declarations and connections are made before the clock starts.
    let takes = workload == "take";
    client.put(IN_FLIGHT + if takes { count } else { 0 }, takes)?;
    if takes {
        client.take(IN_FLIGHT)?;
    }
    let start = Instant::now();
    if takes {
        client.take(count)?
    } else {
        client.put(count, false)?
    }
    println!("{{\"units_per_s\":{}}}", count as f64 / start.elapsed().as_secs_f64());
    Ok(())
}

/// Task `n`'s, in milliseconds.
fn delay(n: u64, is_due: bool) -> u64 {
    const HOUR: u64 = 3_600_000;
    if is_due { 0 } else { HOUR + n.wrapping_mul(2_654_435_761) % HOUR }
}

impl Contestant for Queue {
    fn put(&mut self, count: u64, are_due: bool) -> Result {
        let check = |put: Promise<Put>| put.wait().map(|put| assert!(!put.is_duplicate));
        let mut window = VecDeque::new();
        for n in 0..count {
            if window.len() == IN_FLIGHT as usize {
                window.pop_front().map(check).transpose()?;
            }
            let delay = Duration::from_millis(delay(n, are_due));
            window.push_back(Queue::put(self, Task::new(vec![b'a'; BODY_BYTES]).due(delay)));
        }
        Ok(window.into_iter().try_for_each(check)?)
    }

    fn take(&mut self, mut count: u64) -> Result {
        let mut acks = Vec::new();
        while count > 0 {
            let tasks =
                self.claim(count.min(IN_FLIGHT) as usize, Duration::from_secs(30)).wait()?;
            assert!(tasks.iter().all(|task| task.body().len() == BODY_BYTES));
            count -= tasks.len() as u64;
            // As a worker does, it claims again without waiting for these.
            let earlier =
                std::mem::replace(&mut acks, tasks.iter().map(|task| task.ack()).collect());
            earlier.into_iter().try_for_each(|ack| ack.wait())?;
        }
        Ok(acks.into_iter().try_for_each(|ack| ack.wait())?)
    }
}
