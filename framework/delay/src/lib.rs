//! Delayed tasks that survive a crash.
//!
//! A [`Store`] keeps them: in an embedded log, or on Redis or RabbitMQ when several machines share
//! the work. Producers put [`Task`]s in a [`Queue`], and a [`Worker`] runs a handler for each.
//!
//! ```
//! use std::time::Duration;
//! use tickwire::EventLoopGroup;
//! use tickwire_delay::{Store, Task};
//!
//! # let dir = tempfile::tempdir()?;
//! let group = EventLoopGroup::new(1)?;
//! let texts = Store::open(&group, dir.path()).wait()?.queue("texts")?;
//! texts.put(Task::new("your table is ready").due(Duration::from_millis(20))).wait()?;
//!
//! for task in texts.claim(10, Duration::from_secs(30)).wait()? {
//!     assert_eq!(task.body(), "your table is ready");
//!     task.ack().wait()?;
//! }
//! # Ok::<(), tickwire::Error>(())
//! ```
//!
//! A put succeeds only once it is durable. From then on the task is delivered at least once, and
//! never before it is due, through any crash.

#![forbid(unsafe_code)]

#[cfg(feature = "amqp")]
mod amqp;
mod backend;
mod delivery;
mod limits;
mod listing;
mod log;
mod queue;
#[cfg(feature = "redis")]
mod redis;
mod refusal;
#[cfg(any(feature = "redis", feature = "amqp"))]
mod remote;
mod store;
mod task;
mod worker;

pub use delivery::Delivery;
pub use limits::{MAX_BATCH, MAX_BODY, MAX_NAME};
pub use listing::{Cursor, Listed, Page, Requeued, State, Stats};
pub use log::LogOptions;
pub use queue::Queue;
#[cfg(feature = "redis")]
#[doc(hidden)] // for the fuzzer
pub use redis::resp;
pub use refusal::Refusal;
pub use store::{Abilities, Store};
pub use task::{Due, Put, Task};
pub use worker::{Outcome, Worker, WorkerBuilder};
