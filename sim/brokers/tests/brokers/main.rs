//! The stores on Redis and RabbitMQ, against scripted servers in the simulator.

mod plugin;
mod rabbitmq;
mod redis;
mod resp;
mod scripted_rabbitmq;
mod scripted_redis;

use std::time::Duration;

use tickwire::{EventLoopGroup, Result};
use tickwire_delay::{Queue, Store};
use tickwire_suite::secs;

/// A lease or a delay that no test outlasts.
const LONG: Duration = secs(3600);

/// It is in every URL, and must be in no error or log.
const PASSWORD: &str = "hunter2";

fn open(url: &str) -> Result<Queue> {
    Store::open(&EventLoopGroup::new(1)?, url).wait()?.queue("texts")
}

#[track_caller]
fn expect_error<T: std::fmt::Debug>(result: Result<T>, parts: &[&str]) {
    let error = format!("{:?}", result.expect_err("it must fail"));
    assert!(parts.iter().all(|part| error.contains(part)), "expected {parts:?}, and got: {error}");
    assert!(!error.contains(PASSWORD), "{error}");
}
