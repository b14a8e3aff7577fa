//! The client.
//!
//! The `protocol` decides what happens next, under a lock, and `shared` tells of it outside the
//! lock. The `keeper` picks servers, and a `connection` carries frames to and from one of them.

mod builder;
mod connection;
mod handshake;
mod keeper;
mod mailbox;
mod operations;
mod protocol;
mod queue;
mod shared;
mod state;
mod watches;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

pub use builder::ZooKeeperBuilder;
pub(crate) use mailbox::Mailbox;
pub(crate) use operations::Caller;
pub(crate) use shared::Shared;
pub use state::{Session, SessionId, State};
use tickwire::bytes::Bytes;
use tickwire::{EventLoopGroup, Promise, Result};
pub(crate) use watches::Watcher;

use crate::{Event, Mode, Node, Stat, path};

/// A client of one ZooKeeper ensemble.
///
/// It keeps a session alive, moves it to another server when a connection is lost, and opens a new
/// one when it has expired. Handles can be cloned and sent anywhere, and keep the group running.
/// Dropping the last one closes the session, and so does the group's shutdown.
///
/// Operations take effect in the order of their calls, and their promises belong to one loop of the
/// group. One that is made while there is no connection waits for one, for about a session timeout,
/// and can be cancelled meanwhile. None is ever sent twice; [`Code`](crate::Code) says how it failed.
///
/// A watch is the promise of one [`Event`]. It outlasts a lost connection, and fails when the
/// session ends. Cancel one that is no longer wanted.
///
/// ```no_run
/// use tickwire_zookeeper::{Mode, ZooKeeper};
///
/// let group = tickwire::EventLoopGroup::new(1)?;
/// let zookeeper = ZooKeeper::builder("zk1:2181,zk2:2181,zk3:2181").start(&group)?;
/// zookeeper.create("/motto", "hello", Mode::Persistent).wait()?;
/// let (node, watch) = zookeeper.watch_data("/motto").wait()?;
/// println!("{:?}, until {:?}", node.data, watch.wait()?);
/// # Ok::<(), tickwire::Error>(())
/// ```
#[derive(Clone)]
pub struct ZooKeeper(Arc<Owner>);

struct Owner {
    shared: Arc<Shared>,
    keeper: Promise<()>,
    group: EventLoopGroup,
}

impl ZooKeeper {
    /// A client of the servers in `connect_string`, as in `zk1:2181,zk2:2181/apps/shop`.
    ///
    /// A port can be left out if it is 2181. A path at the end is a chroot, which goes before
    /// every path that this client is given.
    pub fn builder(connect_string: &str) -> ZooKeeperBuilder {
        ZooKeeperBuilder::new(connect_string)
    }

    /// How things stand now.
    pub fn state(&self) -> State {
        self.0.shared.state()
    }

    /// Succeeds once there is a connection. After `timeout` it fails with the last attempt's cause,
    /// and the client goes on trying.
    pub fn connected(&self, timeout: Duration) -> Promise<Session> {
        self.0.shared.connected.wait(timeout)
    }

    /// Creates a node, and promises its path, with the number if it is sequential.
    pub fn create(&self, path: &str, data: impl Into<Bytes>, mode: Mode) -> Promise<String> {
        // Under a chroot, the number must not be added to the chroot's own name.
        let full = match mode.is_sequential() {
            true => path::check_prefix(path).map(|()| format!("{}{path}", self.chroot())),
            false => self.full_path(path),
        };
        let (data, chroot) = (data.into(), self.chroot().to_owned());
        let created = self.start(full, |caller, full| caller.create(full, data, mode));
        created.map(move |full| without_chroot(&chroot, &full))
    }

    /// Creates whichever are missing of `path` and its ancestors, the chroot included, as empty
    /// persistent nodes.
    pub fn create_all(&self, path: &str) -> Promise<()> {
        self.at(path, |caller, full| caller.create_all(&full))
    }

    /// Deletes a node that has no children; with a `version`, only if the node has that one.
    pub fn delete(&self, path: &str, version: Option<i32>) -> Promise<()> {
        self.at(path, |caller, full| caller.delete(full, version))
    }

    /// Replaces a node's data; with a `version`, only if the node has that one.
    pub fn set_data(
        &self,
        path: &str,
        data: impl Into<Bytes>,
        version: Option<i32>,
    ) -> Promise<Stat> {
        self.at(path, |caller, full| caller.set_data(full, data.into(), version))
    }

    /// What the server knows about a node, or `None` if there is no such node.
    pub fn exists(&self, path: &str) -> Promise<Option<Stat>> {
        self.at(path, |caller, full| caller.exists(full, None))
    }

    /// Reads a node.
    pub fn data(&self, path: &str) -> Promise<Node> {
        self.at(path, |caller, full| caller.data(full, None))
    }

    /// The names of a node's children, in no order.
    pub fn children(&self, path: &str) -> Promise<Vec<String>> {
        self.at(path, |caller, full| caller.children(full, None))
    }

    /// As [`exists`](Self::exists), with a watch for the node's creation, change or deletion.
    pub fn watch_exists(&self, path: &str) -> Promise<(Option<Stat>, Promise<Event>)> {
        self.watching(path, Caller::exists)
    }

    /// As [`data`](Self::data), with a watch for the node's change or deletion.
    pub fn watch_data(&self, path: &str) -> Promise<(Node, Promise<Event>)> {
        self.watching(path, Caller::data)
    }

    /// As [`children`](Self::children), with a watch for a change of them, or the node's deletion.
    pub fn watch_children(&self, path: &str) -> Promise<(Vec<String>, Promise<Event>)> {
        self.watching(path, Caller::children)
    }

    /// Has the server catch up with its leader. Without this, a read may miss another client's
    /// latest writes.
    pub fn sync(&self) -> Promise<()> {
        self.at("/", |caller, _| caller.sync())
    }

    /// Ends the session after the requests made so far, which deletes its ephemeral nodes. Returns
    /// [`closed`](Self::closed), and can be repeated.
    pub fn close(&self) -> Promise<()> {
        self.0.close();
        self.closed()
    }

    /// Finishes once the client has stopped. It fails if the session could not be ended, in which
    /// case its ephemeral nodes stay until it expires.
    pub fn closed(&self) -> Promise<()> {
        self.0.shared.closed.clone()
    }

    pub(crate) fn shared(&self) -> &Arc<Shared> {
        &self.0.shared
    }

    pub(crate) fn group(&self) -> &EventLoopGroup {
        &self.0.group
    }

    pub(crate) fn chroot(&self) -> &str {
        &self.0.shared.settings.chroot
    }

    /// The server's name for `path`.
    pub(crate) fn full_path(&self, path: &str) -> Result<String> {
        path::check(path)?;
        Ok(match (self.chroot(), path) {
            ("", path) | (path, "/") => path.into(),
            (chroot, path) => format!("{chroot}{path}"),
        })
    }

    fn at<T: Send + 'static>(
        &self,
        path: &str,
        operation: impl FnOnce(&Caller, String) -> Promise<T>,
    ) -> Promise<T> {
        self.start(self.full_path(path), operation)
    }

    fn start<T: Send + 'static>(
        &self,
        full_path: Result<String>,
        operation: impl FnOnce(&Caller, String) -> Promise<T>,
    ) -> Promise<T> {
        match full_path {
            Ok(full) => operation(&Caller::in_any_session(self.shared()), full),
            Err(error) => self.0.shared.home.completed(Err(error)),
        }
    }

    fn watching<T: Send + 'static>(
        &self,
        path: &str,
        read: fn(&Caller, String, Option<Watcher>) -> Promise<T>,
    ) -> Promise<(T, Promise<Event>)> {
        let (completer, watch) = self.0.shared.home.promise();
        let read =
            self.at(path, |caller, full| read(caller, full, Some(Watcher::Promise(completer))));
        read.map(|value| (value, watch))
    }
}

pub(crate) fn without_chroot(chroot: &str, full: &str) -> String {
    match full.strip_prefix(chroot) {
        Some("") => "/".into(),
        rest => rest.unwrap_or(full).into(),
    }
}

impl Owner {
    fn close(&self) {
        if !self.shared.update(|protocol| protocol.close()) {
            self.keeper.cancel();
        }
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        self.close();
    }
}

impl fmt::Debug for ZooKeeper {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ZooKeeper").field(&self.state()).finish()
    }
}
