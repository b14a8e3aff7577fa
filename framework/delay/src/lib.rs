//! Delayed tasks that survive a crash.

#![forbid(unsafe_code)]
#![allow(dead_code)]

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
mod store;
mod task;

pub use delivery::Delivery;
pub use limits::{MAX_BATCH, MAX_BODY, MAX_NAME};
pub use listing::{Cursor, Listed, Page, Requeued, State, Stats};
pub use queue::Queue;
pub use refusal::Refusal;
pub use store::{Abilities, Store};
pub use task::{Due, Put, Task};
