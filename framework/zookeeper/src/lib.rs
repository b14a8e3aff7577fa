//! A ZooKeeper client on Tickwire's channels, and service discovery on top of it.
//!
//! A server [publishes](ZooKeeper::publish) itself as a child of a node, and clients follow that
//! node's [members](ZooKeeper::members) through a [`Balancer`](tickwire::discovery::Balancer). Both
//! outlast lost connections and expired sessions by themselves. With the feature `stand-in`, the
//! `stand_in` module has servers to run all of it against in a simulation.
//!
//! ```no_run
//! use std::time::Duration;
//! use tickwire::discovery::Balancer;
//! use tickwire::{EventLoopGroup, Server};
//! use tickwire_zookeeper::ZooKeeper;
//!
//! let group = EventLoopGroup::new(2)?;
//! let zookeeper = ZooKeeper::builder("zk1:2181,zk2:2181,zk3:2181").start(&group)?;
//!
//! let server = Server::builder(&group).pipeline(|p| p).bind("0.0.0.0:9090").wait()?;
//! let _publication = zookeeper.publish("/services/kv", server.local_addr()).start()?;
//!
//! let balancer = Balancer::builder(group.next()).follow(zookeeper.members("/services/kv"), |_| ())?;
//! balancer.ready(Duration::from_secs(10)).wait()?;
//! println!("calling {}", balancer.pick()?.address());
//! # Ok::<(), tickwire::Error>(())
//! ```

#![forbid(unsafe_code)]

mod client;
mod code;
mod connect_string;
#[cfg(any(test, feature = "fuzzing"))]
#[doc(hidden)]
pub mod fuzzing;
mod node;
mod path;
mod readiness;
mod registry;
#[cfg(feature = "stand-in")]
pub mod stand_in;
mod wire;

pub use client::{Session, SessionId, State, ZooKeeper, ZooKeeperBuilder};
pub use code::Code;
pub use node::{Access, Event, Mode, Node, Stat};
pub use registry::{Format, Members, Publication, PublicationBuilder};
