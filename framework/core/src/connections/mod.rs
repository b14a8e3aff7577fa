//! Looking after channels: keeping one up, lending several out, and writing to many.

mod dialer;
mod group;
mod pool;
mod reconnect;

pub use group::{ChannelGroup, GroupOutcome};
pub use pool::{Lease, Pool, PoolBuilder, PoolStats};
pub use reconnect::{ConnectionState, ReconnectBuilder, ReconnectingClient};
