//! Nodes, as a user sees them.

use tickwire::bytes::Bytes;

use crate::SessionId;

/// A node's data, and what the server knows about it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Node {
    /// Its bytes. Null data is empty.
    pub data: Bytes,
    /// Its versions, owner and times.
    pub stat: Stat,
}

/// What the server knows about a node. A zxid numbers a change among all of the ensemble's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stat {
    /// The zxid of its creation.
    pub created_zxid: i64,
    /// The zxid of the last change to its data.
    pub modified_zxid: i64,
    /// When it was created, in milliseconds since 1970.
    pub created_millis: i64,
    /// When its data last changed, likewise.
    pub modified_millis: i64,
    /// How often its data has changed.
    pub version: i32,
    /// How often its children have changed.
    pub children_version: i32,
    /// How often its access list has changed.
    pub acl_version: i32,
    /// The session that it will vanish with, if it is ephemeral.
    pub owner: Option<SessionId>,
    /// The length of its data.
    pub data_length: i32,
    /// How many children it has.
    pub children: i32,
    /// The zxid of the last change to its children.
    pub children_zxid: i64,
}

/// How long a node lasts, and whether the server numbers it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// Until it is deleted.
    Persistent = 0,
    /// Until its session ends. It cannot have children.
    Ephemeral = 1,
    /// Persistent, with ten digits added to its name that rise among its siblings.
    Sequential = 2,
    /// Ephemeral, and numbered likewise.
    EphemeralSequential = 3,
}

impl Mode {
    pub(crate) fn is_sequential(self) -> bool {
        matches!(self, Self::Sequential | Self::EphemeralSequential)
    }
}

/// Who may use the nodes that a client creates.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Anyone may do anything.
    Open,
    /// Anyone may read. Only the creator's user may change, or add and remove children.
    Readable,
    /// Only the creator's user may do anything.
    Private,
}

/// What fired a watch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    /// The node was created.
    Created = 1,
    /// The node was deleted.
    Deleted = 2,
    /// The node's data was set.
    DataChanged = 3,
    /// A child was created or deleted.
    ChildrenChanged = 4,
}
