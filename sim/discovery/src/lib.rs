//! Fixtures for tests that run against both the stand-in ZooKeeper and the real one.

#![forbid(unsafe_code)]

mod follower;
mod proxy;

pub use follower::Follower;
pub use proxy::{Proxy, op};

#[cfg(doctest)]
#[doc = include_str!("../../../docs/discovery.md")]
mod manual {}
