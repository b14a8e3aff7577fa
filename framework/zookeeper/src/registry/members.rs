//! A service's members as a source of addresses.

use std::time::Duration;

use tickwire::discovery::{Following, Observer, Source};
use tickwire::{EventLoop, Promise, Result};

use super::subscriber::Subscriber;
use crate::ZooKeeper;

/// The [`Source`] whose members are the children of a node, in either [`Format`](crate::Format).
///
/// The node need not exist yet. A child that does not parse is logged and skipped. One change costs
/// at most one listing and one read, however many members there are. While ZooKeeper is out of
/// reach, the last list stands. Whoever follows it keeps the client running.
#[derive(Clone, Debug)]
#[must_use]
pub struct Members {
    zookeeper: ZooKeeper,
    path: String,
    grace: Option<Duration>,
}

struct Subscription {
    task: Promise<()>,
    _zookeeper: ZooKeeper,
}

impl ZooKeeper {
    /// The members that are published under `path`.
    pub fn members(&self, path: &str) -> Members {
        Members { zookeeper: self.clone(), path: path.into(), grace: None }
    }
}

impl Members {
    /// For how long a missing member stays listed, in a new session or after an outage of over a
    /// third of the session timeout. That timeout by default.
    ///
    /// A long outage or a wiped ensemble often ends the servers' sessions. They are still serving,
    /// and need a moment to register again.
    pub fn grace(self, grace: Duration) -> Self {
        Self { grace: Some(grace), ..self }
    }
}

impl Source for Members {
    /// The observer is called on the client's loop.
    fn follow(&self, _: &EventLoop, observer: Observer) -> Result<Following> {
        let (shared, path) = (self.zookeeper.shared(), self.zookeeper.full_path(&self.path)?);
        let task = shared.home.spawn(Subscriber::new(shared, path, self.grace, observer).run());
        task.cause().map_or(Ok(()), Err)?;
        Ok(Following::new(Subscription { task, _zookeeper: self.zookeeper.clone() }))
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.task.cancel();
    }
}
