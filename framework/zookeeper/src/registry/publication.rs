//! A server's place among a service's members.

use std::fmt;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use tickwire::future::{sleep, timeout};
use tickwire::sync::Mutex;
use tickwire::{Completer, Error, ErrorKind, EventLoopGroup, Promise, Result};

use super::entry::{Format, is_reachable};
use super::publisher::{Notice, Progress, Publisher};
use crate::ZooKeeper;
use crate::client::without_chroot;

/// Keeps one server published, until it is [withdrawn](Self::withdraw) or dropped.
///
/// The node comes back by itself after its session has expired, or after somebody has deleted it,
/// and there are never two. A graceful shutdown of the client's group withdraws it first, and goes
/// on serving until that is done. It keeps the client running.
#[must_use = "the server is withdrawn when this is dropped"]
pub struct Publication {
    zookeeper: ZooKeeper,
    progress: Arc<Progress>,
    request: Request,
    withdrawn: Promise<()>,
}

/// The settings of a [`Publication`]. [`start`](Self::start) comes last.
#[derive(Clone, Debug)]
#[must_use]
pub struct PublicationBuilder {
    zookeeper: ZooKeeper,
    path: String,
    bound: SocketAddr,
    host: Option<String>,
    format: Format,
    linger: Duration,
    withdraw_timeout: Duration,
}

/// Asks for the withdrawal, once.
#[derive(Clone)]
struct Request(Arc<Mutex<Option<Completer<()>>>>);

impl ZooKeeper {
    /// Publishes the server that listens on `address`, as a child of `path`.
    ///
    /// In place of `0.0.0.0` or `::` it publishes the address that this host reaches ZooKeeper
    /// from. If that is a loopback one, it takes the first of the host's
    /// [own addresses](tickwire::net::own_addresses).
    pub fn publish(&self, path: &str, address: SocketAddr) -> PublicationBuilder {
        PublicationBuilder {
            zookeeper: self.clone(),
            path: path.into(),
            bound: address,
            host: None,
            format: Format::default(),
            linger: Duration::from_secs(1),
            withdraw_timeout: Duration::from_secs(5),
        }
    }
}

impl PublicationBuilder {
    /// How the node is written. Curator's way by default.
    pub fn format(self, format: Format) -> Self {
        Self { format, ..self }
    }

    /// The name or IP address to publish, for a server that others reach by another than its own.
    pub fn host(self, host: &str) -> Self {
        Self { host: Some(host.into()), ..self }
    }

    /// How long a withdrawal waits once the node is gone, for subscribers to hear of it and for
    /// their last calls to arrive. 1 s by default.
    pub fn linger(self, linger: Duration) -> Self {
        Self { linger, ..self }
    }

    /// How long a withdrawal waits for ZooKeeper. 5 s by default.
    pub fn withdraw_timeout(self, withdraw_timeout: Duration) -> Self {
        Self { withdraw_timeout, ..self }
    }

    /// Starts to publish, creating `path` if it is missing, and returns at once. It fails for a bad
    /// path, host or port; [`Publication::published`] tells of anything else.
    pub fn start(self) -> Result<Publication> {
        let notice = self.notice()?;
        let Self { zookeeper, linger, withdraw_timeout, .. } = self;
        let (shared, home) = (zookeeper.shared(), &zookeeper.shared().home);
        let progress = Progress::new(shared, &notice.parent);
        let gone = home.spawn(Publisher::new(shared, notice, progress.clone()).run());
        gone.cause().map_or(Ok(()), Err)?;

        let ((request, requested), theirs) = (home.promise(), progress.clone());
        let withdrawal = home.spawn(async move {
            let _ = requested.await;
            theirs.leave();
            let outcome = timeout(withdraw_timeout, gone).await.flatten().flatten();
            if outcome.is_ok() && theirs.was_ever_shown() {
                sleep(linger).await;
            }
            outcome.map_err(|error| error.context("cannot withdraw from ZooKeeper"))
        });
        let (completer, withdrawn) = home.promise();
        completer.commit();
        withdrawal.finally(|outcome| {
            let outcome = outcome.flatten().inspect_err(|error| tracing::warn!("{error}"));
            completer.complete(outcome);
        });

        let request = Request(Arc::new(Mutex::new(Some(request))));
        let publication = Publication { zookeeper, progress, request, withdrawn };
        publication.withdraw_before(publication.zookeeper.group());
        Ok(publication)
    }

    fn notice(&self) -> Result<Notice> {
        let parent = self.zookeeper.full_path(&self.path)?;
        let flaw = match &self.host {
            Some(host) if !is_reachable(host) => format!("{host:?} is not a host to connect to"),
            _ if self.bound.port() == 0 => "port 0 cannot be published; use `local_addr`".into(),
            host => {
                return Ok(Notice {
                    parent,
                    bound: self.bound,
                    host: host.clone(),
                    format: self.format,
                });
            }
        };
        Err(Error::new(ErrorKind::InvalidInput, flaw))
    }
}

impl Publication {
    /// Promises the node's path, once it exists. It fails at once if ZooKeeper refuses it, as for a
    /// wrong password, or else after `timeout`, with the cause. The attempts go on either way.
    pub fn published(&self, timeout: Duration) -> Promise<String> {
        let chroot = self.zookeeper.chroot().to_owned();
        self.progress.node.wait(timeout).map(move |full| without_chroot(&chroot, &full))
    }

    /// Deletes the node, and then [lingers](PublicationBuilder::linger). Once this has finished, a
    /// server can stop with no call lost. It can be repeated.
    ///
    /// It fails at the [timeout](PublicationBuilder::withdraw_timeout), and the node then goes when
    /// ZooKeeper can be reached again, or with its session.
    pub fn withdraw(&self) -> Promise<()> {
        self.request.make();
        self.withdrawn.clone()
    }

    /// Has a graceful shutdown of `group` [`withdraw`](Self::withdraw) first. That is for a server
    /// on another group than the client's.
    pub fn withdraw_before(&self, group: &EventLoopGroup) {
        let (delay, request) = (group.delay_shutdown(), self.request.clone());
        let listener = delay.requested().listen(move |_| request.make());
        self.withdrawn.listen(move |_| {
            delay.requested().remove_listener(listener);
        });
    }
}

impl Request {
    fn make(&self) {
        let completer = self.0.lock().take();
        completer.map(|completer| completer.succeed(()));
    }
}

impl Drop for Publication {
    fn drop(&mut self) {
        self.request.make();
    }
}

impl fmt::Debug for Publication {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Publication").field("withdrawn", &self.withdrawn).finish_non_exhaustive()
    }
}
